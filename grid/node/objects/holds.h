/* Holds on objects. A session knows each of its own by a number, which is the sequence number of
 * the request that got it. So a release that is repeated, or comes too late, does no harm. */
#pragma once

#include "objects.h"

/* The caller has a pin. Ending a hold may free the object. */
void grid_object_add_hold(struct grid_object *object);
void grid_object_end_hold(struct grid_object *object);

enum grid_status grid_holds_add(struct grid_object *object, struct grid_session *session,
                                uint64_t number);

/* The object that a session holds under this number, or NULL. */
struct grid_object *grid_holds_find(const struct grid_objects *objects,
                                    const struct grid_session *session, uint64_t number);

/* Unless the holder says that it has unmapped the object, its segment is never filled again. */
void grid_holds_drop(struct grid_objects *objects, const struct grid_session *session,
                     uint64_t number, bool is_unmapped);
void grid_holds_drop_all(struct grid_objects *objects, const struct grid_session *session);

/* A node's holds outlast its session for a while. This ends those that are due, and returns when
 * the next is. */
uint64_t grid_holds_end_lingering(struct grid_objects *objects, uint64_t now_ms);
