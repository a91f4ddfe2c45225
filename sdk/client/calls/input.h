/* A call's arguments, made ready for its request. None of these is called with the lock held. */
#pragma once

#include "internal.h"

/* Zero it, and set the first two, and for a call the third. */
struct grid_call_input {
    struct grid_client *client;
    const char *task;
    uint64_t timeout_ms; /* what is left of it */

    struct grid_bytes bytes;
    struct grid_ref *refs[GRID_PLACE_COUNT]; /* that stand in it */
    struct grid_ref *own[GRID_PLACE_COUNT];  /* those of them that were made for large arguments */

    struct grid_buffer encoded;
    size_t place, size; /* the argument that is being encoded, and the bytes before it */
};

/* For an input that is encoded already, which it borrows. `signature` may be NULL. */
enum grid_status grid_call_input_of_bytes(struct grid_call_input *input, const char *signature,
                                          struct grid_bytes bytes,
                                          const struct grid_call_options *options);
enum grid_status grid_call_input_of_scalars(struct grid_call_input *input, const char *signature,
                                            const union grid_scalar *scalars,
                                            const struct grid_call_options *options);

bool grid_call_input_has_refs(const struct grid_call_input *input);

/* A request that has been given the references keeps them. */
void grid_call_input_fini(struct grid_call_input *input);
