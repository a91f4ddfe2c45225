/* Objects that another node has: watching for their end, holding them there, and fetching them. */
#pragma once

#include "objects.h"

/* Fails as a lost object does, unless that node is another and is up. */
enum grid_status grid_copy_find_peer(const struct grid_objects *objects, uint64_t node,
                                     struct grid_peer **peer);

/* For a new record. */
void grid_copy_watch(struct grid_object *object, struct grid_peer *peer);

/* Its first hold here has begun, or its last has ended. */
void grid_copy_hold(struct grid_object *object);
void grid_copy_release(struct grid_object *object);

/* A peer has given this node a hold unasked, with a result. The caller adds a hold next. */
void grid_copy_adopt_hold(struct grid_object *object, struct grid_peer *peer, uint64_t number);

/* Ends the hold of this number at a peer, if there is one. */
void grid_peer_release(struct grid_peer *peer, uint64_t number);

struct grid_object_waiter {
    void (*on_ready)(struct grid_object_waiter *waiter, enum grid_status status);
    uint64_t size;
    struct grid_list link;
};

/* Calls on_ready, perhaps at once, when this node has so many of its first bytes and its hold has
 * been confirmed, or when that has failed. The caller keeps a pin until then. */
void grid_object_await(struct grid_object *object, struct grid_object_waiter *waiter);
