/* A min-heap whose entries lie inside their owners. It is a pairing heap, so it never allocates
 * and cannot fail. A zeroed heap is empty, and a zeroed entry is in none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct grid_heap_entry {
    struct grid_heap_entry *child, *next;
    struct grid_heap_entry **place; /* the pointer that leads here; NULL outside a heap */
    uint64_t key;
};

struct grid_heap {
    struct grid_heap_entry *least;
};

/* Adds the entry, or moves it if it is in the heap already. */
void grid_heap_set(struct grid_heap *heap, struct grid_heap_entry *entry, uint64_t key);

/* Adds an entry whose key is no less than that of `earlier`, which is in a heap. Entries that are
 * added in order this way also leave in constant time. */
void grid_heap_add_after(struct grid_heap_entry *earlier, struct grid_heap_entry *entry,
                         uint64_t key);

/* Does nothing to an entry that is in no heap. */
void grid_heap_remove(struct grid_heap *heap, struct grid_heap_entry *entry);

/* For a heap of deadlines, in which UINT64_MAX is never: sets the entry, or for that removes it. */
static inline void grid_heap_schedule(struct grid_heap *heap, struct grid_heap_entry *entry,
                                      uint64_t key)
{
    if (key != UINT64_MAX)
        grid_heap_set(heap, entry, key);
    else if (entry->place)
        grid_heap_remove(heap, entry);
}

/* Removes and returns the least entry if its key is at most `key`, else NULL. */
struct grid_heap_entry *grid_heap_pop_due(struct grid_heap *heap, uint64_t key);

/* Moves every entry of `from` into `heap`, in constant time. */
void grid_heap_merge(struct grid_heap *heap, struct grid_heap *from);

/* The least key, or UINT64_MAX. */
static inline uint64_t grid_heap_least(const struct grid_heap *heap)
{
    return heap->least ? heap->least->key : UINT64_MAX;
}
