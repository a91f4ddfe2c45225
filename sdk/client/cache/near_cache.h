/* Near caches: a client's own copies of what it has got from a channel of the cache.
 *
 * One stays true because invalidations come on the same connection as values, in the node's order,
 * and are applied as they arrive. Everything here is called with the lock held. */
#pragma once

#include <grid/cache.h>

#include <stdatomic.h>

#include "internal.h"

/* An entry, shared by the application and a near cache. */
struct grid_copy {
    struct grid_entry entry;
    atomic_uint hold_count;
    bool was_used;
    uint16_t key_size;
    uint64_t expires_ms;
    struct grid_table_entry by_key;
    struct grid_list link;
    _Alignas(16) char bytes[]; /* the value, a zero and the key */
};

struct grid_near;

/* NULL if the channel has none. */
struct grid_near *grid_near_find(const struct grid_client *client, struct grid_bytes channel);

/* Gives the caller a hold on what it finds. */
const struct grid_entry *grid_near_get(struct grid_near *near, struct grid_bytes key);

/* As the reply to the get with this sequence number arrives. */
void grid_near_fill(struct grid_near *near, struct grid_copy *copy, uint64_t sequence);

/* This client has queued a change of the key, or with an empty one of the whole channel. */
void grid_near_note_change(struct grid_near *near, struct grid_bytes key, uint64_t older_than);

/* The client is closed. */
void grid_nears_free(struct grid_client *client);
