/* The cache's requests for one key, or for a whole channel. */
#include "requests.h"

#include <stdlib.h>

#include "pubsub/subscription.h"

/* To send a value from where it lies costs one more write. */
enum { WORTH_BORROWING = 128 << 10 };

void grid_entry_free(const struct grid_entry *entry)
{
    struct grid_copy *copy = entry ? GRID_OWNER(entry, struct grid_copy, entry) : NULL;
    if (copy && atomic_fetch_sub_explicit(&copy->hold_count, 1, memory_order_acq_rel) == 1)
        free(copy);
}

/* Its time to live counts from `asked_ms`, so that no copy outlasts the node's. */
const struct grid_entry *grid_entry_make(const struct grid_future *get, struct grid_bytes reply,
                                         struct grid_bytes channel, struct grid_bytes key,
                                         uint64_t asked_ms)
{
    struct grid_cursor cursor = grid_cursor_over(reply);
    struct grid_cached cached;
    grid_codec_get(&cursor, GRID_LAYOUT(GRID_CACHED), &cached);
    uint64_t ttl_ms = cached.life - 1;
    struct grid_near *near = asked_ms && ttl_ms ? grid_near_find(get->client, channel) : NULL;
    size_t size = sizeof(struct grid_copy) + cached.value.size + 1 + (near ? key.size + 1 : 0);
    struct grid_copy *copy = grid_cursor_done(&cursor) ? malloc(size) : NULL;
    if (!copy)
        return NULL;
    grid_advise_huge_pages(copy, size);
    char *room = copy->bytes;
    *copy = (struct grid_copy){{{copy->bytes, cached.value.size}, cached.stamp}, .hold_count = 1};
    grid_bytes_place(&room, cached.value);
    if (near) {
        grid_bytes_place(&room, key);
        copy->key_size = (uint16_t)key.size;
        copy->expires_ms = grid_deadline(asked_ms, ttl_ms - 1);
        grid_near_fill(near, copy, get->sequence);
    }
    return &copy->entry;
}

/* To zero the whole packet would be a tenth of the cost of a pipelined get. */
void grid_cache_prepare_get(struct grid_packet *request, const char *channel, struct grid_bytes key,
                            const struct grid_get_options *options)
{
    request->type = GRID_CACHE_GET;
    request->cache_get.channel = grid_bytes_text(channel);
    request->cache_get.key = key;
    request->cache_get.ttl_ms = options ? options->ttl_ms : 0;
    request->cache_get.loader = grid_bytes_text(options ? options->loader : NULL);
    request->tail.size = 0;
}

enum grid_status grid_cache_get_start(struct grid_client *client, const char *channel,
                                      struct grid_bytes key, const struct grid_get_options *options,
                                      struct grid_future **future)
{
    struct grid_packet request;
    grid_cache_prepare_get(&request, channel, key, options);
    *future = NULL;
    return grid_request_start(client, &request,
                              options ? &(struct grid_call_options){options->timeout_ms} : NULL,
                              future);
}

enum grid_status grid_cache_collect(struct grid_future *future, const struct grid_entry **entry)
{
    *entry = NULL;
    GRID_TRY(grid_future_lock(future));
    struct grid_client *client = future->client;
    grid_drive_await(future, GRID_FOREVER);
    if (future->status == GRID_OK)
        *entry = grid_entry_make(future, grid_buffer_bytes(&future->bytes), GRID_NO_BYTES,
                                 GRID_NO_BYTES, 0);
    enum grid_status status = grid_future_settle(future, NULL);
    grid_client_unlock(client);
    return status == GRID_OK && !*entry ? grid_fail_memory() : status;
}

static enum grid_status new_put(struct grid_client *client, const struct grid_packet *request,
                                bool is_awaited, struct grid_future **future)
{
    struct grid_bytes value = request->cache_put.value, expected = request->cache_put.expected;
    GRID_TRY(grid_check_size(expected.size ? "the value with the expected one" : "the value",
                             value.size + expected.size, GRID_BODY_MAX));
    if (!is_awaited || value.size < WORTH_BORROWING)
        return grid_future_new(client, request, future);
    struct grid_packet head = *request;
    head.cache_put.value.size = 0;
    return grid_future_new_borrowing(client, &head, value, future);
}

/* Every change starts with its channel, and all but a clear go on with the key. */
enum grid_status grid_cache_queue_change(struct grid_client *client,
                                         const struct grid_packet *request, bool is_awaited,
                                         struct grid_future **future)
{
    struct grid_near *near = grid_near_find(client, request->cache_clear.channel);
    *future = NULL;
    GRID_TRY(request->type == GRID_CACHE_PUT ? new_put(client, request, is_awaited, future)
                                             : grid_future_new(client, request, future));
    grid_future_queue(*future, 0);
    if (near)
        grid_near_note_change(
            near, request->type == GRID_CACHE_CLEAR ? GRID_NO_BYTES : request->cache_get.key,
            request->type == GRID_CACHE_INVALIDATE ? request->cache_invalidate.older_than : 0);
    return GRID_OK;
}

static enum grid_status start_change(struct grid_client *client, const struct grid_packet *request,
                                     struct grid_future **future)
{
    *future = NULL;
    GRID_TRY(grid_client_lock(client));
    enum grid_status status = grid_cache_queue_change(client, request, false, future);
    if (status == GRID_OK)
        grid_drive_send_soon(client);
    grid_client_unlock(client);
    return status;
}

static enum grid_status change(struct grid_client *client, const struct grid_packet *request)
{
    struct grid_future *future;
    GRID_TRY(grid_client_lock(client));
    enum grid_status status = grid_cache_queue_change(client, request, true, &future);
    if (status == GRID_OK) {
        grid_drive_await(future, GRID_FOREVER);
        status = grid_future_settle(future, NULL);
    }
    grid_client_unlock(client);
    return status;
}

enum grid_status grid_cache_extract_start(struct grid_client *client, const char *channel,
                                          struct grid_bytes key, struct grid_future **future)
{
    return start_change(
        client, GRID_PACKET(GRID_CACHE_EXTRACT, .cache_extract = {grid_bytes_text(channel), key}),
        future);
}

enum grid_status grid_cache_extract(struct grid_client *client, const char *channel,
                                    struct grid_bytes key, const struct grid_entry **entry)
{
    struct grid_future *future;
    *entry = NULL;
    GRID_TRY(grid_cache_extract_start(client, channel, key, &future));
    return grid_cache_collect(future, entry);
}

void grid_cache_prepare_put(struct grid_packet *request, const char *channel, struct grid_bytes key,
                            struct grid_bytes value, const struct grid_put_options *options)
{
    struct grid_put_options chosen = options ? *options : (struct grid_put_options){0};
    if (chosen.condition != GRID_PUT_IF_EQUAL)
        chosen.expected = GRID_NO_BYTES;
    *request = (struct grid_packet){
        GRID_CACHE_PUT, .cache_put = {grid_bytes_text(channel), key, chosen.ttl_ms, chosen.stamp,
                                      chosen.condition, chosen.expected, value}};
}

enum grid_status grid_cache_put_start(struct grid_client *client, const char *channel,
                                      struct grid_bytes key, struct grid_bytes value,
                                      const struct grid_put_options *options,
                                      struct grid_future **future)
{
    struct grid_packet request;
    grid_cache_prepare_put(&request, channel, key, value, options);
    return start_change(client, &request, future);
}

enum grid_status grid_cache_put(struct grid_client *client, const char *channel,
                                struct grid_bytes key, struct grid_bytes value,
                                const struct grid_put_options *options)
{
    struct grid_packet request;
    grid_cache_prepare_put(&request, channel, key, value, options);
    return change(client, &request);
}

enum grid_status grid_cache_invalidate(struct grid_client *client, const char *channel,
                                       struct grid_bytes key, uint64_t older_than)
{
    return change(client,
                  GRID_PACKET(GRID_CACHE_INVALIDATE,
                              .cache_invalidate = {grid_bytes_text(channel), key, older_than}));
}

enum grid_status grid_cache_clear(struct grid_client *client, const char *channel)
{
    return change(client, GRID_PACKET(GRID_CACHE_CLEAR, .cache_clear = {grid_bytes_text(channel)}));
}

enum grid_status grid_cache_listen(struct grid_client *client, const char *channel,
                                   const struct grid_listen_options *options,
                                   struct grid_listener **listener)
{
    return grid_listener_open(
        client,
        GRID_PACKET(GRID_LISTEN, .listen = {0, GRID_EVENT_INVALIDATION, grid_bytes_text(channel)}),
        options, listener);
}

enum grid_status grid_cache_stats(struct grid_client *client, const char *channel,
                                  struct grid_reply **report)
{
    if (channel && !*channel)
        return grid_fail(GRID_ERR_INVALID, "the channel's name is empty");
    return grid_request(
        client, GRID_PACKET(GRID_CACHE_STATS, .cache_stats = {grid_bytes_text(channel)}), report);
}
