/* References, inside libgrid. Each function is called with the lock held unless it says otherwise.
 */
#pragma once

#include "internal.h"

#include <grid/ref.h>

struct grid_ref {
    struct grid_client *client;
    size_t use_count;        /* by the application, by calls, and by the future that it came from */
    int type;                /* as a grid_typed_result's */
    enum grid_status status; /* GRID_ERR_PENDING until its future is answered */
    struct grid_future *future;  /* until then */
    struct grid_list dependents; /* the inputs of calls that wait for it */

    /* A small value is kept here, laid out as an object is. So is a failure's message. */
    struct grid_buffer bytes;

    struct grid_reference reference; /* its size is zero unless it is an object */
    uint64_t hold;
    struct grid_list held_link;   /* among its client's objects */
    uint64_t deadline_ms;         /* of sending it, or zero */
    struct grid_mapping argument; /* of a large argument: the mapping that it was written through */
    bool is_argument;
    bool is_mapped_by_child; /* a fork has copied a mapping that this process cannot take back */
};

static inline bool grid_ref_is_object(const struct grid_ref *ref)
{
    return ref->reference.size > 0;
}

static inline enum grid_status grid_ref_check_client(const struct grid_ref *ref,
                                                     const struct grid_client *client)
{
    return !ref || ref->client == client
               ? GRID_OK
               : grid_fail(GRID_ERR_INVALID, "a reference belongs to another client: open it by "
                                             "its name, from grid_ref_name");
}

/* Fails if its call has, or it has expired. */
static inline enum grid_status grid_ref_check(const struct grid_ref *ref)
{
    return ref->status == GRID_OK || ref->status == GRID_ERR_PENDING
               ? GRID_OK
               : grid_fail(ref->status, "%.*s", GRID_SHOW(grid_buffer_bytes(&ref->bytes)));
}

/* ref.c */

/* It has one use, and is neither pending nor anything else yet. */
enum grid_status grid_ref_new(struct grid_client *client, int type, struct grid_ref **ref);
void grid_ref_set_object(struct grid_ref *ref, const struct grid_reference *reference,
                         uint64_t hold);
enum grid_status grid_ref_set_value(struct grid_ref *ref, struct grid_pieces pieces);

/* Ends one use. The caller sees to it that the link is flushed. */
void grid_ref_release(struct grid_ref *ref);

/* Has the node end the hold of this number, if there is one. */
void grid_hold_release(struct grid_client *client, uint64_t hold, bool is_unmapped);

/* In a new session, holds all its objects again. They may well be on other nodes. */
void grid_refs_hold_again(struct grid_client *client);

/* Without the lock: waits until it is not pending, and fails if its call has. */
enum grid_status grid_ref_await(struct grid_ref *ref);

/* transfer.c, without the lock */

/* Whether the client shares memory with its node. */
static inline bool grid_client_is_local(const struct grid_client *client)
{
    return client->link.folder || client->is_in_task;
}

/* Makes the reference an object, in shared memory if it can and otherwise by sending it. */
enum grid_status grid_object_write(struct grid_ref *ref, struct grid_pieces pieces);

/* The same for a large argument of a task. Unless `is_needed`, it does so only if that is quicker
 * than sending it with the call, and otherwise leaves the reference as it was. */
enum grid_status grid_object_write_argument(struct grid_ref *ref, const char *task,
                                            struct grid_pieces pieces, bool is_needed);

/* Maps it, or else copies it to `bytes`. */
enum grid_status grid_object_read(struct grid_client *client,
                                  const struct grid_reference *reference,
                                  struct grid_mapping *mapping, struct grid_buffer *bytes);

/* results.c */

/* Takes the reference in a successful outcome, if its tail says so. `future` may be NULL. */
enum grid_status grid_result_take_reference(struct grid_client *client, struct grid_future *future,
                                            struct grid_bytes body, struct grid_bytes tail,
                                            uint64_t hold);

/* A future that has a reference is being answered. */
void grid_result_resolve(struct grid_future *future, enum grid_status status,
                         struct grid_bytes body);

/* Makes a result that is an object readable. This releases the lock. */
enum grid_status grid_result_load(struct grid_future *future);

/* For a future that is being recycled. */
void grid_result_fini(struct grid_future *future);

/* dependent_calls.c */

/* Gives a new request the references of its places. */
enum grid_status grid_inputs_attach(struct grid_future *future,
                                    struct grid_ref *const refs[GRID_PLACE_COUNT]);

/* Queues it as soon as they are ready, or answers it as soon as one has failed. */
void grid_inputs_start(struct grid_future *future);

/* For one whose owner queues it instead. None may be pending, and it fails if one has. */
enum grid_status grid_inputs_encode(struct grid_future *future);

/* Before a request is sent: a large argument of an earlier session is put back into it. */
void grid_inputs_refresh(struct grid_future *future);

/* The request has been answered. */
void grid_inputs_release(struct grid_future *future);

/* It is no longer pending, so the requests that wait for it go on. */
void grid_inputs_notify(struct grid_ref *ref);

/* Cancels a future whose result nobody wants any more. */
void grid_inputs_cancel_source(struct grid_future *future);
