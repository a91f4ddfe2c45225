/* Tuple spaces. */
#include <grid/space.h>

#include <stdlib.h>

#include "pubsub/subscription.h"
#include "queues/lease.h"
#include "requests/pagination.h"
#include "wire/value.h"

struct held_tuple {
    struct grid_tuple tuple;
    struct grid_lease lease;
    struct grid_buffer memory;
};

static struct held_tuple *held_of(struct grid_tuple *tuple)
{
    return GRID_OWNER(tuple, struct held_tuple, tuple);
}

static void destroy(struct held_tuple *held)
{
    grid_buffer_fini(&held->memory);
    free(held);
}

static enum grid_status make_tuple(void *tuples, size_t place, const struct grid_delivery *delivery,
                                   struct grid_lease **lease)
{
    struct held_tuple *held = malloc(sizeof *held);
    if (!held)
        return grid_fail_memory();
    *held = (struct held_tuple){
        .tuple = {.id = delivery->id, .attempts = (unsigned)delivery->attempts}};
    enum grid_status status = grid_value_decode(delivery->body, &held->memory, &held->tuple.value);
    if (status != GRID_OK) {
        destroy(held);
        return status;
    }
    ((struct grid_tuple **)tuples)[place] = &held->tuple;
    *lease = &held->lease;
    return GRID_OK;
}

static enum grid_status encode(struct grid_buffer *list, struct grid_buffer *one,
                               const struct grid_value *tuples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        grid_buffer_clear(one);
        GRID_TRY(grid_tuple_encode(one, tuples[i], "the tuple", GRID_TUPLE_MAX));
        struct grid_bytes encoded = grid_buffer_bytes(one);
        grid_codec_append(list, "b", &encoded);
        GRID_TRY(grid_check_size("the batch", list->end, GRID_BATCH_SIZE_MAX));
    }
    return grid_buffer_status(list);
}

/* A tuple that lives by the connection needs the client to come back after a restart. */
static void note_ttl(struct grid_client *client, uint64_t ttl_ms)
{
    if (ttl_ms != GRID_WHILE_CONNECTED || grid_client_lock(client) != GRID_OK)
        return;
    client->has_connection_tuples = client->has_taken = true;
    grid_client_unlock(client);
}

static enum grid_status start_write(struct grid_client *client, uint64_t ack, const char *space,
                                    const struct grid_value *tuples, size_t count,
                                    const struct grid_write_options *options,
                                    struct grid_future **future)
{
    struct grid_write_options chosen = options ? *options : (struct grid_write_options){0};
    struct grid_buffer list = {0}, one = {0};
    *future = NULL;
    note_ttl(client, chosen.ttl_ms);
    enum grid_status status = encode(&list, &one, tuples, count);
    if (status == GRID_OK)
        status = grid_request_start(
            client,
            GRID_PACKET(GRID_SPACE_WRITE,
                        .space_write = {ack, chosen.ttl_ms, chosen.is_volatile,
                                        grid_bytes_text(space), grid_buffer_bytes(&list)}),
            NULL, future);
    grid_buffer_fini(&list);
    grid_buffer_fini(&one);
    return status;
}

enum grid_status grid_space_write_start(struct grid_client *client, const char *space,
                                        const struct grid_value *tuples, size_t count,
                                        const struct grid_write_options *options,
                                        struct grid_future **future)
{
    return start_write(client, 0, space, tuples, count, options, future);
}

enum grid_status grid_space_write_batch(struct grid_client *client, const char *space,
                                        const struct grid_value *tuples, size_t count,
                                        const struct grid_write_options *options, uint64_t *ids)
{
    struct grid_future *future;
    struct grid_reply *reply;
    uint64_t first_id;
    GRID_TRY(start_write(client, 0, space, tuples, count, options, &future));
    GRID_TRY(grid_future_collect(future, &reply));
    GRID_TRY(grid_reply_read(reply, "n", &first_id));
    for (size_t i = 0; ids && i < count; i++)
        ids[i] = first_id + i;
    return GRID_OK;
}

enum grid_status grid_space_write(struct grid_client *client, const char *space,
                                  struct grid_value tuple, const struct grid_write_options *options,
                                  uint64_t *id)
{
    return grid_space_write_batch(client, space, &tuple, 1, options, id);
}

enum grid_status grid_space_renew(struct grid_client *client, const char *space, uint64_t id,
                                  uint64_t ttl_ms)
{
    note_ttl(client, ttl_ms);
    return grid_request(
        client,
        GRID_PACKET(GRID_SPACE_RENEW, .space_renew = {id, ttl_ms, false, grid_bytes_text(space)}),
        NULL);
}

enum grid_status grid_space_cancel(struct grid_client *client, const char *space, uint64_t id)
{
    return grid_request(
        client, GRID_PACKET(GRID_SPACE_RENEW, .space_renew = {id, 0, true, grid_bytes_text(space)}),
        NULL);
}

static struct grid_packet find_request(enum grid_find_mode mode, const char *space,
                                       const struct grid_find_options *options, size_t count)
{
    struct grid_find_options chosen = options ? *options : (struct grid_find_options){0};
    return (struct grid_packet){
        GRID_SPACE_FIND,
        .space_find = {.mode = mode == GRID_FIND_TAKE && chosen.confirm ? GRID_FIND_CONFIRM : mode,
                       .count = count,
                       .wait_ms = chosen.wait_ms < 0 ? GRID_NEVER : (uint64_t)chosen.wait_ms,
                       .lease_ms = chosen.lease_ms,
                       .space = grid_bytes_text(space)}};
}

static enum grid_status start_find(struct grid_client *client, struct grid_packet request,
                                   struct grid_value pattern, struct grid_future **future)
{
    struct grid_buffer encoded = {0};
    *future = NULL;
    enum grid_status status = grid_tuple_encode(&encoded, pattern, "the template", GRID_TUPLE_MAX);
    request.space_find.pattern = grid_buffer_bytes(&encoded);
    if (status == GRID_OK)
        status = grid_fetch_start(client, &request, future);
    grid_buffer_fini(&encoded);
    return status;
}

enum grid_status grid_space_read_start(struct grid_client *client, const char *space,
                                       struct grid_value pattern,
                                       const struct grid_find_options *options, size_t capacity,
                                       struct grid_future **future)
{
    return start_find(client, find_request(GRID_FIND_READ, space, options, capacity), pattern,
                      future);
}

enum grid_status grid_space_take_start(struct grid_client *client, const char *space,
                                       struct grid_value pattern,
                                       const struct grid_find_options *options, size_t capacity,
                                       struct grid_future **future)
{
    return start_find(client, find_request(GRID_FIND_TAKE, space, options, capacity), pattern,
                      future);
}

enum grid_status grid_space_collect(struct grid_future *future, struct grid_tuple **tuples,
                                    size_t *count)
{
    return grid_fetch_collect(&future, make_tuple, tuples, count);
}

enum grid_status grid_space_read(struct grid_client *client, const char *space,
                                 struct grid_value pattern, const struct grid_find_options *options,
                                 struct grid_tuple **tuple)
{
    struct grid_future *future;
    size_t count;
    *tuple = NULL;
    GRID_TRY(grid_space_read_start(client, space, pattern, options, 1, &future));
    return grid_space_collect(future, tuple, &count);
}

enum grid_status grid_space_take_batch(struct grid_client *client, const char *space,
                                       struct grid_value pattern,
                                       const struct grid_find_options *options,
                                       struct grid_tuple **tuples, size_t capacity, size_t *count)
{
    struct grid_future *future;
    *count = 0;
    GRID_TRY(grid_space_take_start(client, space, pattern, options, capacity, &future));
    return grid_space_collect(future, tuples, count);
}

enum grid_status grid_space_take(struct grid_client *client, const char *space,
                                 struct grid_value pattern, const struct grid_find_options *options,
                                 struct grid_tuple **tuple)
{
    size_t count;
    *tuple = NULL;
    return grid_space_take_batch(client, space, pattern, options, tuple, 1, &count);
}

enum grid_status
grid_space_read_all(struct grid_client *client, const char *space, struct grid_value pattern,
                    enum grid_status (*on_tuple)(void *context, const struct grid_tuple *tuple),
                    void *context)
{
    enum { PAGE_COUNT = 1024 };
    struct grid_tuple *tuples[PAGE_COUNT];
    struct grid_packet request = find_request(GRID_FIND_READ, space, NULL, PAGE_COUNT);
    for (;;) {
        struct grid_future *future;
        size_t count;
        GRID_TRY(start_find(client, request, pattern, &future));
        enum grid_status status = grid_space_collect(future, tuples, &count);
        if (status == GRID_ERR_EMPTY)
            return GRID_OK;
        for (size_t i = 0; i < count; i++) {
            request.space_find.after = tuples[i]->id;
            status = status == GRID_OK ? on_tuple(context, tuples[i]) : status;
            grid_tuple_free(tuples[i]);
        }
        GRID_TRY(status);
    }
}

enum grid_status grid_space_count(struct grid_client *client, const char *space,
                                  struct grid_value pattern, uint64_t *count)
{
    struct grid_future *future;
    struct grid_reply *reply;
    *count = 0;
    GRID_TRY(start_find(client, find_request(GRID_FIND_COUNT, space, NULL, 1), pattern, &future));
    GRID_TRY(grid_future_collect(future, &reply));
    return grid_reply_read(reply, "n", count);
}

static void drop(struct grid_tuple *tuple, enum grid_status status)
{
    if (grid_lease_drop(&held_of(tuple)->lease, status))
        destroy(held_of(tuple));
}

static enum grid_status settle(struct grid_tuple **tuples, size_t count, enum grid_ack_mode mode,
                               uint64_t duration_ms)
{
    struct grid_settlement settlement = {.request.settle = {mode, duration_ms}};
    for (size_t i = 0; i < count; i++)
        grid_settlement_add(&settlement, &held_of(tuples[i])->lease);
    enum grid_status status = grid_settlement_run(&settlement);
    for (size_t i = 0; i < count && mode != GRID_ACK_MODE_EXTEND; i++)
        drop(tuples[i], status);
    return status;
}

enum grid_status grid_tuple_confirm(struct grid_tuple *tuple)
{
    return settle(&tuple, 1, GRID_ACK_MODE_ACK, 0);
}

enum grid_status grid_tuple_confirm_batch(struct grid_tuple **tuples, size_t count)
{
    return settle(tuples, count, GRID_ACK_MODE_ACK, 0);
}

enum grid_status grid_tuple_release(struct grid_tuple *tuple)
{
    return settle(&tuple, 1, GRID_ACK_MODE_RELEASE, 0);
}

enum grid_status grid_tuple_extend(struct grid_tuple *tuple, uint64_t lease_ms)
{
    return settle(&tuple, 1, GRID_ACK_MODE_EXTEND, lease_ms);
}

enum grid_status grid_tuple_confirm_and_write(struct grid_tuple *tuple, const char *space,
                                              struct grid_value result,
                                              const struct grid_write_options *options)
{
    const struct grid_lease *lease = &held_of(tuple)->lease;
    struct grid_future *future = NULL;
    enum grid_status status =
        lease->token
            ? start_write(lease->client, lease->token, space, &result, 1, options, &future)
            : grid_fail(GRID_ERR_INVALID,
                        "the tuple has no lease: it was read, or taken with the option confirm");
    if (status == GRID_OK)
        status = grid_future_collect(future, NULL);
    drop(tuple, status);
    return status;
}

void grid_tuple_free(struct grid_tuple *tuple)
{
    if (tuple && grid_lease_release(&held_of(tuple)->lease))
        destroy(held_of(tuple));
}

enum grid_status grid_space_notify(struct grid_client *client, const char *space,
                                   struct grid_value pattern, unsigned kinds,
                                   const struct grid_listen_options *options,
                                   struct grid_listener **listener)
{
    struct grid_buffer encoded = {0};
    *listener = NULL;
    enum grid_status status = grid_tuple_encode(&encoded, pattern, "the template", GRID_TUPLE_MAX);
    if (status == GRID_OK)
        status = grid_listener_open(
            client,
            GRID_PACKET(GRID_SPACE_NOTIFY, .space_notify = {0, kinds, grid_bytes_text(space),
                                                            grid_buffer_bytes(&encoded)}),
            options, listener);
    grid_buffer_fini(&encoded);
    return status;
}

enum grid_status grid_space_list(struct grid_client *client, struct grid_reply **report)
{
    return grid_listing_join(client, &(struct grid_listing_request){{GRID_SPACE_LIST}}, report);
}
