/* Results as references, and references as replies. */
#include "ref.h"

#include <grid/binding.h>
#include <grid/data.h>

#include <stdlib.h>

#include "wire/encoded.h"

/* A process may have only so many mappings, and one that has this many is collecting results. */
enum { MAPPED_COUNT_MAX = 1024 };

/* What a reply is read from, other than its future's own bytes. */
struct grid_loaded_result {
    struct grid_mapping mapping;
    unsigned fork_count;
    struct grid_bytes bytes; /* NULL for data, unless the result is a reference's value */
    struct grid_holding held;
};

static enum grid_status provide_ref(struct grid_future *future)
{
    if (future->ref)
        return GRID_OK;
    GRID_TRY(grid_ref_new(future->client, future->result.type, &future->ref));
    future->ref->status = GRID_ERR_PENDING;
    future->ref->future = future;
    return GRID_OK;
}

enum grid_status grid_result_take_reference(struct grid_client *client, struct grid_future *future,
                                            struct grid_bytes body, struct grid_bytes tail,
                                            uint64_t hold)
{
    struct grid_reference reference;
    int type = (uint8_t)grid_tail_number(tail, GRID_TAG_REFERENCE);
    if (type == 0)
        return GRID_OK;
    enum grid_status status = grid_reference_read(body, &reference);
    if (status != GRID_OK || !future || (status = provide_ref(future)) != GRID_OK) {
        grid_hold_release(client, hold, true);
        return status;
    }
    future->ref->type = future->result.type = type;
    grid_ref_set_object(future->ref, &reference, hold);
    future->is_by_reference = true;
    if (future->state == GRID_FUTURE_ANSWERED)
        grid_result_resolve(future, GRID_OK, body);
    return GRID_OK;
}

static enum grid_status keep_value(struct grid_ref *ref, struct grid_bytes result)
{
    struct grid_encoded_bytes room;
    struct grid_pieces pieces;
    GRID_TRY(grid_encode_result(&room, ref->type, result, &pieces));
    return grid_ref_set_value(ref, pieces);
}

void grid_result_resolve(struct grid_future *future, enum grid_status status,
                         struct grid_bytes body)
{
    struct grid_ref *ref = future->ref;
    if (status == GRID_OK && !grid_ref_is_object(ref) && (status = keep_value(ref, body)))
        body = grid_bytes_text(grid_last_error());
    if (status != GRID_OK)
        grid_buffer_append(&ref->bytes, body);
    ref->status = status;
    ref->future = NULL;
    grid_inputs_notify(ref);
}

static enum grid_status take_ref(struct grid_future *future, struct grid_ref **ref)
{
    bool is_new = !future->ref;
    if (future->type != GRID_CALL)
        return grid_fail(GRID_ERR_INVALID, "only the future of a call has a reference");
    GRID_TRY(provide_ref(future));
    if (is_new && future->state == GRID_FUTURE_ANSWERED)
        grid_result_resolve(future, future->status, grid_buffer_bytes(&future->bytes));
    (*ref = future->ref)->use_count++;
    return GRID_OK;
}

enum grid_status grid_future_ref(struct grid_future *future, struct grid_ref **ref)
{
    *ref = NULL;
    GRID_TRY(grid_future_lock(future));
    enum grid_status status = take_ref(future, ref);
    grid_client_unlock(future->client);
    return status;
}

static enum grid_status provide_loaded(struct grid_future *future)
{
    if (!future->loaded && !(future->loaded = calloc(1, sizeof *future->loaded)))
        return grid_fail_memory();
    return GRID_OK;
}

/* Each reply has its own copy or private mapping, so a change to one reaches no other. */
static enum grid_status read_object(struct grid_future *future, struct grid_reference reference,
                                    bool may_stay_mapped)
{
    struct grid_mapping *mapping = &future->loaded->mapping;
    if (reference.size == 0)
        grid_buffer_append(&future->bytes, grid_buffer_bytes(&future->ref->bytes));
    else
        GRID_TRY(grid_object_read(future->client, &reference, mapping, &future->bytes));
    if (mapping->memory && !may_stay_mapped) {
        grid_buffer_append(&future->bytes, grid_bytes_of(mapping->memory, mapping->capacity));
        grid_mapping_close(mapping);
    }
    struct grid_bytes value;
    GRID_TRY(grid_buffer_status(&future->bytes));
    GRID_TRY(grid_object_value(mapping->memory ? grid_bytes_of(mapping->memory, mapping->capacity)
                                               : grid_buffer_bytes(&future->bytes),
                               &value));
    return grid_encoded_as_result(value, future->result.type, &future->loaded->bytes);
}

enum grid_status grid_result_load(struct grid_future *future)
{
    struct grid_client *client = future->client;
    struct grid_reference reference = future->ref->reference;
    bool may_stay_mapped = client->mapped_count < MAPPED_COUNT_MAX;
    GRID_TRY(provide_loaded(future));
    GRID_TRY(grid_ref_check(future->ref));
    if (client->closed && reference.size > 0)
        return grid_fail(GRID_ERR_EXPIRED, "the result is lost: its client has disconnected");
    future->loaded->fork_count = grid_forks_made();
    grid_buffer_clear(&future->bytes);
    pthread_mutex_unlock(&client->lock);
    enum grid_status status = read_object(future, reference, may_stay_mapped);
    pthread_mutex_lock(&client->lock);
    if (future->loaded->mapping.memory) {
        client->mapped_count++;
    } else {
        grid_ref_release(future->ref);
        future->ref = NULL;
        grid_drive_send_soon(client);
    }
    return status;
}

void grid_result_fini(struct grid_future *future)
{
    struct grid_loaded_result *loaded = future->loaded;
    if (loaded && loaded->mapping.memory) {
        future->client->mapped_count--;
        future->ref->is_mapped_by_child |= loaded->fork_count != grid_forks_made();
        grid_mapping_close(&loaded->mapping);
    }
    if (loaded)
        grid_buffer_fini(&loaded->held.memory);
    free(loaded);
    if (future->ref)
        grid_ref_release(future->ref);
}

struct grid_bytes grid_reply_bytes(const struct grid_reply *reply)
{
    const struct grid_future *future = &reply->future;
    return future->is_by_reference ? future->loaded->bytes : grid_buffer_bytes(&future->bytes);
}

uint64_t grid_future_object_size(const struct grid_future *future)
{
    return future && future->is_by_reference ? future->ref->reference.size : 0;
}

enum grid_type grid_reply_type(const struct grid_reply *reply)
{
    int type = reply->future.result.type;
    return (enum grid_type)(type == GRID_OF_BYTES_TASK ? 0 : type);
}

static enum grid_status view(struct grid_bytes bytes, enum grid_type type,
                             struct grid_holding *held, union grid_scalar *scalar)
{
    struct grid_ndarray array;
    held->ndarrays = GRID_NDARRAYS_IN_PLACE;
    if (!grid_type_dtype(type) || grid_result_view_numbers(bytes, type, &array) != GRID_OK ||
        !grid_ndarray_is_aligned(&array))
        return grid_result_hold(bytes, type, held, scalar);
    held->structure.bytes =
        grid_bytes_of(array.data, grid_ndarray_bytes(&array).size / grid_type_item_size(type));
    return GRID_OK;
}

enum grid_status grid_reply_view(struct grid_reply *reply, enum grid_type type, void *result)
{
    struct grid_future *future = &reply->future;
    GRID_TRY(grid_result_check(grid_reply_bytes(reply), type));
    GRID_TRY(provide_loaded(future));
    union grid_scalar scalar = {0};
    GRID_TRY(view(grid_reply_bytes(reply), type, &future->loaded->held, &scalar));
    grid_holding_export(&future->loaded->held, type, scalar, result);
    return GRID_OK;
}

static enum grid_status get(struct grid_ref *ref, struct grid_reply **reply)
{
    struct grid_future *future;
    GRID_TRY(grid_future_new(ref->client, GRID_PACKET(GRID_NOTHING), &future));
    future->state = GRID_FUTURE_ANSWERED;
    future->is_by_reference = true;
    future->result.type = ref->type;
    (future->ref = ref)->use_count++;
    return grid_future_settle(future, reply);
}

enum grid_status grid_ref_get(struct grid_ref *ref, struct grid_reply **reply)
{
    *reply = NULL;
    GRID_TRY(grid_ref_await(ref));
    pthread_mutex_lock(&ref->client->lock);
    enum grid_status status = get(ref, reply);
    grid_client_unlock(ref->client);
    return status;
}

enum grid_status grid_ref_publish(struct grid_ref *ref, const char *name, char *pinned)
{
    struct grid_reply *reply;
    GRID_TRY(grid_ref_get(ref, &reply));
    struct grid_bytes contents = grid_reply_bytes(reply);
    enum grid_status status =
        ref->type == GRID_OF_BYTES_TASK ? GRID_OK : grid_encoded_contents(contents, &contents);
    if (status == GRID_OK)
        status = grid_data_put_bytes(ref->client, name, contents, pinned);
    grid_reply_free(reply);
    return status;
}
