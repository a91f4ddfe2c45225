/* An index: any number of entries under each key, in the order that they were added. Entries lie
 * inside their owners, and the first under a key stands for them all in a table. */
#pragma once

#include "base/list.h"
#include "base/table.h"

struct grid_index_entry {
    struct grid_table_entry entry;
    struct grid_list ring;
    uint32_t count; /* under this key, in the first; zero in the others */
    uint32_t place; /* the owner's */
};

void grid_index_add(struct grid_table *index, struct grid_index_entry *entry, uint64_t key);
void grid_index_remove(struct grid_table *index, struct grid_index_entry *entry);

/* Both give NULL at the end. */
static inline struct grid_index_entry *grid_index_first(const struct grid_table *index,
                                                        uint64_t key)
{
    return grid_table_get(index, key, struct grid_index_entry, entry);
}

static inline struct grid_index_entry *grid_index_next(const struct grid_index_entry *entry)
{
    struct grid_index_entry *next = GRID_OWNER(entry->ring.next, struct grid_index_entry, ring);
    return next->count == 0 ? next : NULL;
}

/* Which of these keys has the fewest entries; the first, of equals. */
uint64_t grid_index_rarest(const struct grid_table *index, const uint64_t *keys, size_t count);
