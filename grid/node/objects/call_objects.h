/* The objects of a call: those that are its inputs, and the one that is its result. A call that has
 * neither has no struct, and its owner must end one that has with grid_call_objects_end. */
#pragma once

#include "objects.h"

struct grid_call_objects {
    struct grid_object *inputs[GRID_PLACE_COUNT]; /* by place, each with a pin; or NULL */
    struct grid_object *result;                   /* with a hold; or NULL */
    uint64_t input_size;
    uint64_t stays_until_ms; /* how long it waits for a slot at the node that has its inputs */
};

/* Takes the references in a request's tail. The call's input is all of `input`, which gets them at
 * its end for the worker. After a failure the call has no objects. */
enum grid_status grid_call_take_inputs(struct grid_objects *objects, struct grid_call *call,
                                       struct grid_bytes tail, struct grid_buffer *input);

/* The other node that has most of its inputs' bytes, if that is more than this one has; or zero. */
uint64_t grid_call_find_holder(const struct grid_call *call);

/* Its input less the references, which are appended to a request's tail. */
struct grid_bytes grid_call_add_references(const struct grid_call *call, struct grid_buffer *tail);

/* Whether its objects are only large arguments, which could as well have been sent whole. */
bool grid_call_has_only_arguments(const struct grid_call *call);

/* Appends its input with the objects put in. Fails unless they are in memory here, and fit. */
enum grid_status grid_call_inline_inputs(const struct grid_call *call, struct grid_buffer *out);

/* It is the result if the call then succeeds with its reference for a body. */
enum grid_status grid_call_set_result(struct grid_call *call, struct grid_object *object);

/* The same for the body of a peer's reply to the request `number`. It points *body to that
 * reference as this node has it. */
enum grid_status grid_call_adopt_result(struct grid_objects *objects, struct grid_call *call,
                                        struct grid_peer *peer, uint64_t number,
                                        struct grid_bytes *body);

/* Settles what to reply. If that is a reference, it lies in `room`, the session gets a hold of this
 * number unless it is NULL, and this returns the type for GRID_TAG_REFERENCE. Otherwise zero. */
unsigned grid_call_objects_end(struct grid_call *call, struct grid_session *session, uint64_t hold,
                               enum grid_status *status, struct grid_bytes *body,
                               struct grid_reference *room);

/* For a call that was never submitted. It does nothing for one that has no objects. */
void grid_call_objects_free(struct grid_call *call);
