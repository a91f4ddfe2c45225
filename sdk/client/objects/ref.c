/* Making, naming and freeing references. */
#include "ref.h"

#include <grid/binding.h>
#include <grid/host.h>

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "wire/encoded.h"

#define NAME_PREFIX "object:"
#define SPACES " \t\r\n"

enum grid_status grid_ref_new(struct grid_client *client, int type, struct grid_ref **ref)
{
    if (!(*ref = malloc(sizeof **ref)))
        return grid_fail_memory();
    **ref = (struct grid_ref){client, 1, type};
    grid_list_init(&(*ref)->dependents);
    grid_list_init(&(*ref)->held_link);
    client->future_count++;
    return GRID_OK;
}

void grid_ref_set_object(struct grid_ref *ref, const struct grid_reference *reference,
                         uint64_t hold)
{
    assert(!grid_ref_is_object(ref));
    ref->reference = *reference;
    ref->hold = hold;
    grid_list_append(&ref->client->held, &ref->held_link);
}

enum grid_status grid_ref_set_value(struct grid_ref *ref, struct grid_pieces pieces)
{
    size_t size = grid_pieces_object_size(pieces);
    uint8_t *room = grid_buffer_reserve(&ref->bytes, size);
    if (!room)
        return grid_fail_memory();
    grid_pieces_copy(pieces, 0, size, room);
    grid_buffer_commit(&ref->bytes, size);
    return GRID_OK;
}

/* Queues a request whose reply nobody reads. Returns its number, or zero. */
static uint64_t tell(struct grid_client *client, const struct grid_packet *request)
{
    struct grid_future *future;
    if (client->closed || grid_future_new(client, request, &future) != GRID_OK)
        return 0;
    future->abandoned = true;
    grid_future_queue(future, 0);
    return future->sequence;
}

void grid_hold_release(struct grid_client *client, uint64_t hold, bool is_unmapped)
{
    tell(client, GRID_PACKET(GRID_OBJECT_RELEASE, .object_release = {hold, is_unmapped}));
}

/* An argument is put back into its call instead, and one with no key is still being made. The
 * request for the old hold may itself be waiting for this session, so that hold is released. */
void grid_refs_hold_again(struct grid_client *client)
{
    grid_list_each (ref, &client->held, struct grid_ref, held_link) {
        if (ref->is_argument || !ref->reference.node)
            continue;
        struct grid_bytes reference = {&ref->reference, sizeof ref->reference};
        uint64_t old_hold = ref->hold;
        ref->hold = tell(client, GRID_PACKET(GRID_OBJECT_HOLD, .object_hold = {reference}));
        grid_hold_release(client, old_hold, false);
    }
}

void grid_host_leave(struct grid_client *client)
{
    pthread_mutex_lock(&client->lock);
    bool has_holds = !grid_list_empty(&client->held);
    for (struct grid_ref *ref; (ref = grid_list_pop(&client->held, struct grid_ref, held_link));) {
        grid_hold_release(client, ref->hold, false);
        ref->reference.size = 0;
        ref->status = GRID_ERR_EXPIRED;
        grid_buffer_clear(&ref->bytes);
        grid_buffer_printf(&ref->bytes, "the object is lost: the task that held it has ended");
    }
    if (has_holds)
        grid_link_flush(client);
    pthread_mutex_unlock(&client->lock);
}

void grid_ref_release(struct grid_ref *ref)
{
    struct grid_client *client = ref->client;
    assert(ref->use_count > 0);
    if (--ref->use_count == 1 && ref->future && ref->future->abandoned) {
        grid_inputs_cancel_source(ref->future);
        return;
    }
    if (ref->use_count > 0)
        return;
    if (grid_ref_is_object(ref)) {
        grid_list_remove(&ref->held_link);
        grid_hold_release(client, ref->hold, !ref->is_mapped_by_child);
    }
    if (client->closed)
        grid_mapping_close(&ref->argument);
    grid_segments_keep(client->segments, &ref->argument);
    grid_buffer_fini(&ref->bytes);
    client->future_count--;
    free(ref);
}

void grid_ref_free(struct grid_ref *ref)
{
    struct grid_client *client = ref ? ref->client : NULL;
    if (!client || grid_client_lock(client) != GRID_OK)
        return;
    uint64_t last_sequence = client->last_sequence;
    bool was_pending = ref->future;
    grid_ref_release(ref);
    if (was_pending || client->last_sequence != last_sequence)
        grid_drive_send_soon(client);
    grid_client_unlock(client);
}

static enum grid_status make(struct grid_client *client, int type, struct grid_ref **ref)
{
    *ref = NULL;
    GRID_TRY(grid_client_lock(client));
    enum grid_status status = grid_ref_new(client, type, ref);
    grid_client_unlock(client);
    return status;
}

/* Frees it unless all has gone well. */
static enum grid_status finish(struct grid_ref **ref, enum grid_status status)
{
    if (status != GRID_OK) {
        grid_ref_free(*ref);
        *ref = NULL;
    }
    return status;
}

enum grid_status grid_encoded_put(struct grid_client *client, enum grid_type type,
                                  const struct grid_bytes *pieces, size_t count,
                                  struct grid_ref **ref)
{
    struct grid_pieces value = {pieces, count};
    GRID_TRY(make(client, (int)type, ref));
    return finish(ref, grid_pieces_object_size(value) < GRID_OBJECT_MIN
                           ? grid_ref_set_value(*ref, value)
                           : grid_object_write(*ref, value));
}

enum grid_status grid_encoded_share(struct grid_client *client, const char *task,
                                    const struct grid_bytes *pieces, size_t count, size_t size_max,
                                    uint64_t *timeout_ms, struct grid_ref **ref)
{
    struct grid_pieces value = {pieces, count};
    uint64_t size = grid_pieces_size(value);
    *ref = NULL;
    if (size <= size_max && (size < GRID_OBJECT_MIN || !client || !grid_client_is_local(client)))
        return GRID_OK;
    GRID_TRY(make(client, 0, ref));
    uint64_t deadline_ms = *timeout_ms ? grid_deadline(grid_now_ms(), *timeout_ms) : 0;
    (*ref)->deadline_ms = deadline_ms;
    GRID_TRY(finish(ref, grid_object_write_argument(*ref, task, value, size > size_max)));
    uint64_t now_ms = grid_now_ms();
    if (deadline_ms)
        *timeout_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 1;
    if (!grid_ref_is_object(*ref))
        finish(ref, GRID_ERR_EMPTY);
    return GRID_OK;
}

struct put {
    struct grid_client *client;
    struct grid_ref **ref;
};

static enum grid_status put_pieces(struct grid_pieces pieces, const struct grid_source *source)
{
    const struct put *put = source->context;
    return grid_encoded_put(put->client, source->type, pieces.items, pieces.count, put->ref);
}

enum grid_status grid_ref_put(struct grid_client *client, enum grid_type type, const void *value,
                              struct grid_ref **ref)
{
    union grid_scalar scalar = {.structure = (void *)value};
    struct grid_buffer out = {0};
    struct put put = {client, ref};
    *ref = NULL;
    if (!value || !grid_signature_valid((const char[]){(char)type, 0}))
        return grid_fail(GRID_ERR_INVALID, "expected a grid_type, and a pointer to such a value");
    if (!grid_type_is_structure(type))
        memcpy(&scalar, value, type == GRID_BOOL ? sizeof scalar.boolean : sizeof scalar);
    enum grid_status status =
        grid_source_share(&(struct grid_encoder){&out, "the value", GRID_ENCODED_MAX},
                          &(struct grid_source){type, &scalar, NULL, put_pieces, &put});
    grid_buffer_fini(&out);
    return status;
}

/* A request that depends on it does the waiting, so that any number of threads can wait. */
static enum grid_status await(struct grid_ref *ref)
{
    struct grid_future *future;
    if (ref->status != GRID_ERR_PENDING)
        return grid_ref_check(ref);
    GRID_TRY(grid_future_new(ref->client, GRID_PACKET(GRID_NOTHING), &future));
    enum grid_status status =
        grid_inputs_attach(future, (struct grid_ref *[GRID_PLACE_COUNT]){ref});
    if (status != GRID_OK) {
        grid_future_release(future);
        return status;
    }
    grid_drive_await(future, GRID_FOREVER);
    return grid_future_settle(future, NULL);
}

enum grid_status grid_ref_await(struct grid_ref *ref)
{
    if (!ref)
        return grid_fail(GRID_ERR_INVALID, "there is no reference: making it failed");
    GRID_TRY(grid_client_lock(ref->client));
    enum grid_status status = await(ref);
    grid_client_unlock(ref->client);
    return status;
}

enum grid_status grid_host_inspect(struct grid_ref *ref, int *type, struct grid_reference *object)
{
    GRID_TRY(grid_ref_await(ref));
    pthread_mutex_lock(&ref->client->lock);
    *type = ref->type;
    *object = ref->reference;
    pthread_mutex_unlock(&ref->client->lock);
    return GRID_OK;
}

/* Two threads may get here with one reference. The second then frees what it has made. */
static enum grid_status make_object(struct grid_ref *ref, struct grid_reference *reference)
{
    struct grid_ref *made;
    struct grid_bytes bytes = grid_buffer_bytes(&ref->bytes);
    GRID_TRY(make(ref->client, ref->type, &made));
    bytes.size--; /* the zero, which is added again */
    GRID_TRY(finish(&made, grid_object_write(made, (struct grid_pieces){&bytes, 1})));
    pthread_mutex_lock(&ref->client->lock);
    if (!grid_ref_is_object(ref)) {
        grid_ref_set_object(ref, &made->reference, made->hold);
        grid_list_remove(&made->held_link);
        made->reference.size = 0;
    }
    *reference = ref->reference;
    pthread_mutex_unlock(&ref->client->lock);
    grid_ref_free(made);
    return GRID_OK;
}

enum grid_status grid_ref_name(struct grid_ref *ref, char name[GRID_REF_NAME_SIZE])
{
    struct grid_reference reference;
    char digits[2 * sizeof reference + 1];
    int type;
    name[0] = '\0';
    GRID_TRY(grid_host_inspect(ref, &type, &reference));
    if (reference.size == 0)
        GRID_TRY(make_object(ref, &reference));
    snprintf(name, GRID_REF_NAME_SIZE, NAME_PREFIX "%s%02x",
             sodium_bin2hex(digits, sizeof digits, (const uint8_t *)&reference, sizeof reference),
             (unsigned)type & UINT8_MAX);
    return GRID_OK;
}

static enum grid_status hold(struct grid_ref *ref, const struct grid_reference *reference)
{
    struct grid_future *future;
    struct grid_packet request = {GRID_OBJECT_HOLD,
                                  .object_hold = {{reference, sizeof *reference}}};
    GRID_TRY(grid_request_start(ref->client, &request, NULL, &future));
    pthread_mutex_lock(&ref->client->lock);
    grid_ref_set_object(ref, reference, future->sequence);
    pthread_mutex_unlock(&ref->client->lock);
    return grid_future_collect(future, NULL);
}

enum grid_status grid_ref_open(struct grid_client *client, const char *name, struct grid_ref **ref)
{
    struct grid_reference reference;
    struct grid_bytes digits = grid_bytes_text(name ? name + strspn(name, SPACES) : NULL);
    uint8_t bytes[sizeof reference + 1];
    size_t size;
    *ref = NULL;
    if (!grid_bytes_skip(&digits, NAME_PREFIX) ||
        sodium_hex2bin(bytes, sizeof bytes, digits.data, digits.size, SPACES, &size, NULL) != 0 ||
        size != sizeof bytes ||
        grid_reference_read(grid_bytes_of(bytes, sizeof reference), &reference) != GRID_OK)
        return grid_fail(GRID_ERR_INVALID, "'%.100s' is not the name of an object",
                         name ? name : "");
    GRID_TRY(make(client, bytes[sizeof reference], ref));
    return finish(ref, hold(*ref, &reference));
}
