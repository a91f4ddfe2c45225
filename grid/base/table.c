/* Linear hashing: the table grows and shrinks by a bucket at a time, so no one change is slow. */
#include "table.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>

enum { FIRST_SIZE = 16, KEPT_SIZE = 1 << 16, CACHE_LINE_SIZE = 64 };

enum grid_status grid_table_init(struct grid_table *table)
{
    *table = (struct grid_table){.size = FIRST_SIZE, .mask = FIRST_SIZE - 1};
    table->buckets = calloc(FIRST_SIZE, sizeof(struct grid_table_entry *));
    if (!table->buckets)
        return grid_fail_memory();
    randombytes_buf(table->secret, sizeof table->secret);
    table->multiplier = grid_table_key(table, grid_bytes_text("multiplier")) | 1;
    return GRID_OK;
}

void grid_table_fini(struct grid_table *table)
{
    free(table->buckets);
    table->buckets = NULL;
}

uint64_t grid_table_key(const struct grid_table *table, struct grid_bytes bytes)
{
    uint64_t key;
    crypto_shorthash((uint8_t *)&key, bytes.size ? bytes.data : "", bytes.size, table->secret);
    return key;
}

/* Runs of eight keys share a cache line, since sequence numbers come and go in order. */
static struct grid_table_entry **bucket(const struct grid_table *table, uint64_t key)
{
    uint64_t mixed = (key >> 3) * table->multiplier;
    mixed = (mixed ^ (mixed >> 32)) * table->multiplier;
    size_t place = ((mixed >> 32) ^ (key & 7)) & table->mask;
    return &table->buckets[place < table->size ? place : place & table->mask / 2];
}

static void link_entry(struct grid_table *table, struct grid_table_entry *entry)
{
    struct grid_table_entry **head = bucket(table, entry->key);
    entry->next = *head;
    *head = entry;
}

static void relink(struct grid_table *table, size_t place)
{
    struct grid_table_entry *entry = table->buckets[place];
    table->buckets[place] = NULL;
    for (struct grid_table_entry *next; entry; entry = next) {
        next = entry->next;
        link_entry(table, entry);
    }
}

static bool set_capacity(struct grid_table *table, size_t capacity)
{
    struct grid_table_entry **buckets =
        realloc(table->buckets, capacity * sizeof(struct grid_table_entry *));
    table->buckets = buckets ? buckets : table->buckets;
    return buckets != NULL;
}

static bool split(struct grid_table *table)
{
    if (table->size > table->mask) {
        if (!set_capacity(table, 2 * table->size))
            return false;
        table->mask = 2 * table->size - 1;
    }
    size_t added = table->size++;
    table->buckets[added] = NULL;
    relink(table, added & table->mask / 2);
    return true;
}

static void merge(struct grid_table *table)
{
    relink(table, --table->size);
    if (table->size - 1 == table->mask / 2) {
        table->mask /= 2;
        set_capacity(table, table->size);
    }
}

void grid_table_add(struct grid_table *table, struct grid_table_entry *entry, uint64_t key)
{
    table->count++;
    while (2 * table->size < 3 * table->count && split(table))
        continue;
    entry->key = key;
    link_entry(table, entry);
}

void grid_table_remove(struct grid_table *table, struct grid_table_entry *entry)
{
    assert(table->count > 0);
    struct grid_table_entry **place = bucket(table, entry->key);
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
    table->count--;
    while (table->size > KEPT_SIZE && table->size > 4 * table->count)
        merge(table);
}

void grid_table_prefetch(const struct grid_table *table, uint64_t key)
{
    const char *entry = (const char *)*bucket(table, key);
    if (!entry)
        return;
    __builtin_prefetch(entry);
    __builtin_prefetch(entry + CACHE_LINE_SIZE);
}

static struct grid_table_entry *search(struct grid_table_entry *entry, uint64_t key)
{
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

struct grid_table_entry *grid_table_find(const struct grid_table *table, uint64_t key)
{
    return search(*bucket(table, key), key);
}

struct grid_table_entry *grid_table_find_next(const struct grid_table_entry *entry)
{
    return search(entry->next, entry->key);
}
