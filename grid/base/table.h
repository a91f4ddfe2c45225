/* A hash table whose entries lie inside their owners, found by a 64-bit key. An owner known by
 * bytes uses grid_table_key for its key and compares the bytes itself. Both steps are keyed at
 * random, so a peer cannot choose names or numbers that collide. */
#pragma once

#include "status.h"

struct grid_table_entry {
    struct grid_table_entry *next;
    uint64_t key;
};

/* What an entry takes of its table, as that grows. */
enum { GRID_TABLE_OVERHEAD = 12 };

struct grid_table {
    struct grid_table_entry **buckets; /* `size` chains, which any add or remove may rearrange */
    size_t count, size, mask;
    uint64_t multiplier;
    uint8_t secret[16];
};

enum grid_status grid_table_init(struct grid_table *table);
void grid_table_fini(struct grid_table *table);

uint64_t grid_table_key(const struct grid_table *table, struct grid_bytes bytes);

/* The key of a thing that is known by two numbers, of which either may be a key. */
static inline uint64_t grid_table_pair(const struct grid_table *table, uint64_t a, uint64_t b)
{
    return grid_table_key(table, grid_bytes_of((const uint64_t[]){a, b}, 2 * sizeof a));
}

/* Cannot fail: a table that finds no memory to grow only gets slower. */
void grid_table_add(struct grid_table *table, struct grid_table_entry *entry, uint64_t key);

/* The entry must be in the table. */
void grid_table_remove(struct grid_table *table, struct grid_table_entry *entry);

/* Starts to load the entry that a find of this key would look at first. */
void grid_table_prefetch(const struct grid_table *table, uint64_t key);

/* An entry with this key, and then each other one; NULL at the end. */
struct grid_table_entry *grid_table_find(const struct grid_table *table, uint64_t key);
struct grid_table_entry *grid_table_find_next(const struct grid_table_entry *entry);
