/* A task's inputs and its result, where those are objects in shared memory. */
#pragma once

#include "host.h"
#include "wire/encoded.h"

/* Maps the objects that the entry's input ends in, and gives each place's value in `values`. The
 * input becomes what is left of it. */
enum grid_status grid_inputs_map(struct grid_host *host, struct grid_bytes *input,
                                 struct grid_bytes values[GRID_PLACE_COUNT]);

/* Once the task has ended. */
void grid_inputs_unmap(struct grid_host *host);

/* For a signal handler. A task can write to a small argument, so one that writes to an object gets
 * a copy in its place. Returns whether the address is in such a copy. */
bool grid_inputs_make_writable(struct grid_host *host, const void *address);

/* Makes an object of a result, and replies with that. It declines with GRID_ERR_EMPTY if the result
 * is better copied. */
enum grid_status grid_reply_with_object(struct grid_host *host, struct grid_pieces pieces);

enum grid_status grid_reply_with_ref(struct grid_task *task, struct grid_ref *ref);

/* Lets go of the mappings that have long been unused. Returns when to call it again. */
uint64_t grid_objects_on_idle(struct grid_ring *ring);
