#include "table.h"

#include <sodium.h>
#include <stdlib.h>

enum { FIRST_BITS = 4 };

enum grid_status grid_table_init(struct grid_table *table)
{
    *table = (struct grid_table){.bits = FIRST_BITS};
    table->buckets = calloc(1U << FIRST_BITS, sizeof(struct grid_table_entry *));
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
    return &table->buckets[(mixed >> (64 - table->bits)) ^ (key & 7)];
}

static void link_entry(struct grid_table *table, struct grid_table_entry *entry)
{
    struct grid_table_entry **head = bucket(table, entry->key);
    entry->next = *head;
    *head = entry;
}

static void grow(struct grid_table *table)
{
    size_t old_count = (size_t)1 << table->bits;
    struct grid_table_entry **old = table->buckets;
    struct grid_table_entry **buckets = calloc(old_count * 2, sizeof(struct grid_table_entry *));
    if (!buckets)
        return;
    table->buckets = buckets;
    table->bits++;
    for (size_t i = 0; i < old_count; i++) {
        for (struct grid_table_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(table, entry);
        }
    }
    free(old);
}

void grid_table_add(struct grid_table *table, struct grid_table_entry *entry, uint64_t key)
{
    if (++table->count > (size_t)1 << (table->bits - 1))
        grow(table);
    entry->key = key;
    link_entry(table, entry);
}

void grid_table_remove(struct grid_table *table, struct grid_table_entry *entry)
{
    struct grid_table_entry **place = bucket(table, entry->key);
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
    table->count--;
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
