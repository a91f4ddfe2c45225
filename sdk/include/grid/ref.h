/* libgrid: references to values that stay on the grid.
 *
 * A reference stands for a value that was put, or for a call's result, even before that is ready.
 * Give it to a call in the `refs` of its options. A large value is then an *object*: it lies in a
 * node's shared memory, and tasks read it in place.
 *
 * An object lasts until each reference to it is freed, or its client or task has ended. If its node
 * stops first, then whatever needs it fails with GRID_ERR_EXPIRED. Threads may share a reference,
 * but it serves only the client that made it. */
#ifndef GRID_REF_H
#define GRID_REF_H

#include <grid/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Copies a value of any size. `value` points to a variable of the type's C type. */
GRID_API enum grid_status grid_ref_put(struct grid_client *client, enum grid_type type,
                                       const void *value, struct grid_ref **ref);

/* Does not wait. A call that is given this reference starts when the result is ready, or else fails
 * as the future does. Freeing the future no longer cancels its call while the reference is used. */
GRID_API enum grid_status grid_future_ref(struct grid_future *future, struct grid_ref **ref);

/* Waits for the value, and gives it as a call would. Read it in place with grid_reply_view. */
GRID_API enum grid_status grid_ref_get(struct grid_ref *ref, struct grid_reply **reply);

#define GRID_REF_NAME_SIZE 80

/* Waits for the value, and gives a text by which any client or task can open it while it lasts. The
 * name cannot be guessed, and whoever has it can read the value. */
GRID_API enum grid_status grid_ref_name(struct grid_ref *ref, char name[GRID_REF_NAME_SIZE]);
GRID_API enum grid_status grid_ref_open(struct grid_client *client, const char *name,
                                        struct grid_ref **ref);

/* Waits for the value, which must be bytes, a text or an array, and stores those bytes or elements
 * as grid_data_put_bytes does. `pinned` may be NULL. */
GRID_API enum grid_status grid_ref_publish(struct grid_ref *ref, const char *name, char *pinned);

/* Calls that were given it, and replies that came from it, are not affected. */
GRID_API void grid_ref_free(struct grid_ref *ref);

#ifdef __cplusplus
}
#endif

#endif
