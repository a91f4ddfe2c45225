/* libgrid: for a binding in another language, which encodes arguments itself, as
 * docs/internals/protocol.md says, and for which each call into C is dear. */
#ifndef GRID_BINDING_H
#define GRID_BINDING_H

#include <grid/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As grid_function_start, with the arguments encoded. An empty signature is a bytes task's. */
GRID_SIZED_API(grid_encoded_start,
               (struct grid_client *client, const char *task, const char *signature,
                struct grid_bytes arguments, const struct grid_call_options *options,
                struct grid_future **future),
               (client, task, signature, arguments, options, future), options, 1);

/* As grid_ref_put, with the value encoded, in pieces of which the first has its head. An array
 * of numbers must be encoded as the type `array` is. */
GRID_API enum grid_status grid_encoded_put(struct grid_client *client, enum grid_type type,
                                           const struct grid_bytes *pieces, size_t count,
                                           struct grid_ref **ref);

/* The same for an argument of one call of `task`. If that is better sent with the call, and has at
 * most `size_max` bytes, *ref is NULL. What it takes of the call's timeout, it subtracts. */
GRID_API enum grid_status grid_encoded_share(struct grid_client *client, const char *task,
                                             const struct grid_bytes *pieces, size_t count,
                                             size_t size_max, uint64_t *timeout_ms,
                                             struct grid_ref **ref);

/* The size of a finished future's result if that is an object, and otherwise zero. */
GRID_API uint64_t grid_future_object_size(const struct grid_future *future);

/* The type of the value from grid_ref_get, or zero if that is a bytes task's result. */
GRID_API enum grid_type grid_reply_type(const struct grid_reply *reply);

/* As grid_map_put, with references for this item alone. None of them may be pending. */
GRID_API enum grid_status grid_map_put_encoded(struct grid_map *map, struct grid_bytes input,
                                               struct grid_ref *const *refs);

/* From now on, whenever this thread has waited on a node for 300 ms, it asks `is_interrupted`, and
 * if so gives up: the request ends as GRID_ERR_CANCELLED, though it may have run. NULL ends that.
 */
GRID_API void grid_thread_interrupt_by(bool (*is_interrupted)(void));

/* One argument of the type value. The caller passes its `data` to free(). */
GRID_API enum grid_status grid_encoded_value(struct grid_value value, struct grid_bytes *encoded);

/* Puts inputs that lie end to end, until the window is full, and says how many. */
GRID_API enum grid_status grid_map_put_many(struct grid_map *map, const void *inputs,
                                            const size_t *sizes, size_t count, size_t *put_count);

/* Takes the next results, end to end, for as long as they are ready, are no failures and fit.
 * Returns how many. It never waits. */
GRID_API size_t grid_map_take_ready(struct grid_map *map, void *room, size_t room_size,
                                    size_t *sizes, size_t capacity);

/* The same for any items that have finished, with the index of each. If `indices` is NULL, it takes
 * them in order. */
GRID_API size_t grid_map_take_unordered(struct grid_map *map, void *room, size_t room_size,
                                        size_t *sizes, uint64_t *indices, size_t capacity);

/* Puts an item that has failed already, as when it could not be encoded, so that it keeps its place
 * and its index. Taking it gives this status and message. */
GRID_API enum grid_status grid_map_put_failure(struct grid_map *map, enum grid_status failure,
                                               const char *message);

#ifdef __cplusplus
}
#endif

#endif
