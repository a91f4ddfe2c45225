/* Putting, taking, requests and replies, and managing queues. */
#include "message.h"

#include <sodium.h>

#include "requests/pagination.h"

enum grid_status grid_priority_rank(int priority, uint64_t *rank)
{
    if (priority < GRID_PRIORITY_MIN || priority > GRID_PRIORITY_MAX)
        return grid_fail(GRID_ERR_INVALID, "invalid priority %d: expected %d to %d", priority,
                         GRID_PRIORITY_MIN, GRID_PRIORITY_MAX);
    *rank = (unsigned)(priority + GRID_RANK_ZERO);
    return GRID_OK;
}

static enum grid_status encode(struct grid_buffer *put_entries, const struct grid_message *messages,
                               size_t count)
{
    uint64_t size = 0;
    for (const struct grid_message *message = messages; message < messages + count; message++) {
        struct grid_put_entry put_entry = {.delay_ms = message->delay_ms,
                                           .ttl_ms = message->ttl_ms,
                                           .key = grid_bytes_text(message->key),
                                           .reply_to = grid_bytes_text(message->reply_to),
                                           .correlation = grid_bytes_text(message->correlation),
                                           .body = message->body};
        GRID_TRY(grid_priority_rank(message->priority, &put_entry.rank));
        GRID_TRY(grid_check_size(count == 1 ? "the message" : "the batch",
                                 size += message->body.size, GRID_BODY_MAX));
        grid_codec_append(put_entries, GRID_LAYOUT(GRID_PUT_ENTRY), &put_entry);
    }
    return grid_buffer_status(put_entries);
}

static enum grid_status start_put(struct grid_client *client, uint64_t ack, const char *channel,
                                  const struct grid_message *messages, size_t count,
                                  struct grid_future **future)
{
    struct grid_buffer put_entries = {0};
    *future = NULL;
    enum grid_status status = encode(&put_entries, messages, count);
    if (status == GRID_OK)
        status = grid_request_start(
            client,
            GRID_PACKET(GRID_QUEUE_PUT, .queue_put = {ack, grid_bytes_text(channel),
                                                      grid_buffer_bytes(&put_entries)}),
            NULL, future);
    grid_buffer_fini(&put_entries);
    return status;
}

static enum grid_status put(struct grid_client *client, uint64_t ack, const char *channel,
                            struct grid_message *messages, size_t count)
{
    struct grid_future *future;
    struct grid_reply *reply;
    GRID_TRY(start_put(client, ack, channel, messages, count, &future));
    GRID_TRY(grid_future_collect(future, &reply));
    struct grid_cursor list = grid_cursor_over(grid_reply_bytes(reply));
    for (size_t i = 0; i < count; i++) {
        struct grid_accepted accepted;
        grid_codec_get(&list, GRID_LAYOUT(GRID_ACCEPTED), &accepted);
        messages[i].id = accepted.id;
        messages[i].duplicate = accepted.duplicate;
    }
    grid_reply_free(reply);
    return grid_cursor_done(&list) ? GRID_OK : grid_fail_malformed();
}

enum grid_status grid_queue_put_start(struct grid_client *client, const char *channel,
                                      const struct grid_message *messages, size_t count,
                                      struct grid_future **future)
{
    return start_put(client, 0, channel, messages, count, future);
}

enum grid_status grid_queue_put_batch(struct grid_client *client, const char *channel,
                                      struct grid_message *messages, size_t count)
{
    return put(client, 0, channel, messages, count);
}

enum grid_status grid_queue_put(struct grid_client *client, const char *channel,
                                struct grid_message *message)
{
    return put(client, 0, channel, message, 1);
}

enum grid_status grid_message_ack_and_put(struct grid_message *message, const char *channel,
                                          struct grid_message *next)
{
    const struct grid_held_message *held = grid_held_of(message);
    enum grid_status status = held->lease.token
                                  ? put(held->lease.client, held->lease.token, channel, next, 1)
                                  : grid_fail(GRID_ERR_INVALID, "the message has no lease");
    if (status == GRID_OK || status == GRID_ERR_EXPIRED)
        grid_message_drop(message, status);
    else
        grid_message_free(message);
    return status;
}

enum grid_status grid_message_reply(struct grid_message *message, struct grid_bytes body)
{
    if (!message->reply_to[0])
        return grid_message_ack(message);
    return grid_message_ack_and_put(
        message, message->reply_to,
        &(struct grid_message){.body = body, .correlation = message->correlation});
}

static enum grid_status fetch(struct grid_client *client, const struct grid_packet *request,
                              struct grid_message **messages, size_t *count)
{
    struct grid_future *future;
    *count = 0;
    GRID_TRY(grid_fetch_start(client, request, &future));
    return grid_fetch_collect(&future, grid_message_make, messages, count);
}

static struct grid_packet take_request(const char *channel, const struct grid_take_options *options,
                                       size_t capacity)
{
    struct grid_take_options chosen = options ? *options : (struct grid_take_options){0};
    return (struct grid_packet){
        GRID_QUEUE_TAKE,
        .queue_take = {.count = capacity,
                       .wait_ms = chosen.wait_ms < 0 ? GRID_NEVER : (uint64_t)chosen.wait_ms,
                       .lease_ms = chosen.lease_ms,
                       .flags = chosen.confirm ? GRID_TAKE_CONFIRM : 0,
                       .channel = grid_bytes_text(channel),
                       .correlation = grid_bytes_text(chosen.correlation)}};
}

enum grid_status grid_queue_take_batch(struct grid_client *client, const char *channel,
                                       const struct grid_take_options *options,
                                       struct grid_message **messages, size_t capacity,
                                       size_t *count)
{
    struct grid_packet request = take_request(channel, options, capacity);
    return fetch(client, &request, messages, count);
}

enum grid_status grid_queue_take(struct grid_client *client, const char *channel,
                                 const struct grid_take_options *options,
                                 struct grid_message **message)
{
    size_t count;
    *message = NULL;
    return grid_queue_take_batch(client, channel, options, message, 1, &count);
}

/* After an ack that failed. What the take has got is released, at no cost of an attempt. */
static enum grid_status give_up_take(struct grid_future *take, enum grid_status status)
{
    struct grid_outcome failure;
    grid_outcome_keep(&failure, status);
    grid_future_free(take);
    return grid_outcome_raise(&failure);
}

/* A take with no lease cannot be undone, so it does not start until the ack has succeeded. */
enum grid_status grid_queue_ack_and_take_batch(struct grid_client *client, const char *channel,
                                               const struct grid_take_options *options,
                                               struct grid_message **messages, size_t capacity,
                                               size_t *count)
{
    struct grid_packet request = take_request(channel, options, capacity);
    struct grid_future *ack, *take = NULL;
    size_t held_count = *count;
    *count = 0;
    if (held_count == 0 || held_count > GRID_ACK_PART_MAX || (options && options->confirm) ||
        grid_held_of(messages[0])->lease.client != client) {
        GRID_TRY(grid_message_ack_batch(messages, held_count));
        return fetch(client, &request, messages, count);
    }
    enum grid_status status = grid_ack_queue(messages, held_count, &ack), started = GRID_OK;
    if (status == GRID_OK) {
        started = grid_fetch_start(client, &request, &take);
        status = grid_future_collect(ack, NULL);
    }
    for (size_t i = 0; i < held_count; i++)
        grid_message_drop(messages[i], status);
    if (status != GRID_OK || started != GRID_OK)
        return give_up_take(take, status != GRID_OK ? status : started);
    return grid_fetch_collect(&take, grid_message_make, messages, count);
}

enum grid_status grid_queue_ack_and_take(struct grid_client *client, const char *channel,
                                         const struct grid_take_options *options,
                                         struct grid_message **message)
{
    size_t count = *message != NULL;
    enum grid_status status =
        grid_queue_ack_and_take_batch(client, channel, options, message, 1, &count);
    if (status != GRID_OK)
        *message = NULL;
    return status;
}

/* The node withdraws the request if this take gives up, or its client goes. A repeat of a key is
 * another's request, and stays. */
static enum grid_status take_reply(struct grid_client *client, const struct grid_message *request,
                                   int64_t wait_ms, struct grid_message **reply)
{
    size_t count;
    struct grid_packet take = {
        GRID_QUEUE_TAKE,
        .queue_take = {.count = 1,
                       .wait_ms = wait_ms < 0 ? GRID_NEVER : (uint64_t)wait_ms,
                       .channel = grid_bytes_text(request->reply_to),
                       .correlation = grid_bytes_text(request->correlation)},
        .tail = GRID_NUMBER_TAIL(GRID_TAG_REQUEST, request->duplicate ? 0 : request->id)};
    return fetch(client, &take, reply, &count);
}

/* The reply is taken under a lease, so that a restart of the node cannot lose it. */
static enum grid_status await_reply(struct grid_client *client, const struct grid_message *request,
                                    int64_t wait_ms, struct grid_message **reply)
{
    struct grid_future *ack;
    enum grid_status status = take_reply(client, request, wait_ms, reply);
    if (status == GRID_ERR_EMPTY)
        return grid_fail(GRID_ERR_TIMEOUT,
                         "no reply came in time, and the request may still be served");
    GRID_TRY(status);
    if (grid_settle_start(*reply, GRID_ACK_MODE_ACK, NULL, &ack) == GRID_OK)
        grid_future_collect(ack, NULL);
    pthread_mutex_lock(&client->lock);
    grid_list_remove(&grid_held_of(*reply)->lease.link);
    grid_held_of(*reply)->lease.token = 0;
    pthread_mutex_unlock(&client->lock);
    return (*reply)->status == GRID_OK ? GRID_OK
                                       : grid_fail((*reply)->status, "%s", (*reply)->reason);
}

enum grid_status grid_queue_request(struct grid_client *client, const char *channel,
                                    const struct grid_message *request, int64_t wait_ms,
                                    struct grid_message **reply)
{
    uint8_t random[16];
    char correlation[2 * sizeof random + 1];
    struct grid_message sent = *request;
    *reply = NULL;
    randombytes_buf(random, sizeof random);
    if (!sent.correlation || !sent.correlation[0])
        sent.correlation = sodium_bin2hex(correlation, sizeof correlation, random, sizeof random);
    if (!sent.reply_to || !sent.reply_to[0])
        sent.reply_to = GRID_REPLY_CHANNEL;
    GRID_TRY(grid_queue_put(client, channel, &sent));
    if (sent.duplicate && sent.correlation == correlation)
        return grid_fail(GRID_ERR_CONFLICT, "a request with that key was made before: to wait for "
                                            "its reply, give both the same correlation id");
    enum grid_status status = await_reply(client, &sent, wait_ms, reply);
    if (status != GRID_OK) {
        grid_message_free(*reply);
        *reply = NULL;
    }
    return status;
}

enum grid_status grid_queue_set(struct grid_client *client, const char *channel,
                                enum grid_queue_setting setting, uint64_t value)
{
    return grid_request(client,
                        GRID_PACKET(GRID_QUEUE_CONFIGURE,
                                    .queue_configure = {setting, value, grid_bytes_text(channel)}),
                        NULL);
}

enum grid_status grid_queue_bind(struct grid_client *client, const char *channel, const char *task)
{
    if (task && !*task)
        return grid_fail(GRID_ERR_INVALID, "the task's name is empty");
    return grid_request(
        client,
        GRID_PACKET(GRID_QUEUE_CONFIGURE,
                    .queue_configure = {GRID_QUEUE_BINDING, 0, grid_bytes_text(channel),
                                        grid_bytes_text(task)}),
        NULL);
}

enum grid_status grid_queue_stats(struct grid_client *client, const char *channel,
                                  struct grid_reply **report)
{
    if (!channel)
        return grid_listing_join(client, &(struct grid_listing_request){{GRID_QUEUE_LIST}}, report);
    if (!*channel)
        return grid_fail(GRID_ERR_INVALID, "the channel's name is empty");
    return grid_request(
        client, GRID_PACKET(GRID_QUEUE_LIST, .queue_list = {grid_bytes_text(channel)}), report);
}

enum grid_status grid_queue_list(struct grid_client *client, uint64_t *cursor,
                                 struct grid_reply **page)
{
    struct grid_listing_request listing = {{GRID_QUEUE_LIST}, .cursor = *cursor};
    GRID_TRY(grid_listing_next(client, &listing, page));
    *cursor = listing.cursor;
    return GRID_OK;
}

enum grid_status grid_queue_peek(struct grid_client *client, const char *channel, bool dead,
                                 struct grid_message **messages, size_t capacity, size_t *count)
{
    return fetch(
        client,
        GRID_PACKET(GRID_QUEUE_PEEK, .queue_peek = {capacity, dead, grid_bytes_text(channel)}),
        messages, count);
}

/* It stops at as many as there were at first, though more may arrive meanwhile. */
static enum grid_status sweep(struct grid_client *client, const char *channel, enum grid_sweep kind,
                              uint64_t id, uint64_t *count)
{
    *count = 0;
    for (uint64_t most = UINT64_MAX; most > 0;) {
        struct grid_reply *reply;
        struct {
            uint64_t swept, left;
        } step;
        enum grid_status status =
            grid_request(client,
                         GRID_PACKET(GRID_QUEUE_SWEEP,
                                     .queue_sweep = {kind, id, most, grid_bytes_text(channel)}),
                         &reply);
        if (status == GRID_ERR_EMPTY && !id)
            break;
        GRID_TRY(status);
        GRID_TRY(grid_reply_read(reply, "nn", &step));
        *count += step.swept;
        most = GRID_MIN(most - step.swept, step.left);
    }
    return GRID_OK;
}

enum grid_status grid_queue_purge(struct grid_client *client, const char *channel, bool dead,
                                  uint64_t *count)
{
    return sweep(client, channel, dead ? GRID_SWEEP_DEAD : GRID_SWEEP_WAITING, 0, count);
}

enum grid_status grid_queue_requeue(struct grid_client *client, const char *channel, uint64_t id,
                                    uint64_t *count)
{
    return sweep(client, channel, GRID_SWEEP_REQUEUE, id, count);
}
