/* Messages in the application's hands: fetching them, and ending their leases. */
#include "message.h"

#include <stdlib.h>

static const char *place(char **room, struct grid_bytes text)
{
    char *start = *room;
    grid_bytes_to_array(text, start, text.size);
    start[text.size] = '\0';
    *room += text.size + 1;
    return start;
}

static struct grid_held *hold(struct grid_client *client, const struct grid_delivery *delivery)
{
    struct grid_held *held = malloc(sizeof *held + delivery->body.size + delivery->reason.size +
                                    delivery->reply_to.size + delivery->correlation.size + 4);
    if (!held)
        return NULL;
    char *room = held->bytes;
    *held = (struct grid_held){.message = {.priority = (int)delivery->rank - GRID_RANK_ZERO,
                                           .key = "",
                                           .id = delivery->id,
                                           .attempts = (unsigned)delivery->attempts,
                                           .status = (enum grid_status)delivery->status},
                               .client = client,
                               .token = delivery->token};
    held->message.body = grid_bytes_of(place(&room, delivery->body), delivery->body.size);
    held->message.reason = place(&room, delivery->reason);
    held->message.reply_to = place(&room, delivery->reply_to);
    held->message.correlation = place(&room, delivery->correlation);
    grid_list_init(&held->link);
    if (held->token)
        grid_list_append(&client->leases, &held->link);
    client->future_count++;
    return held;
}

/* Under the lock, so that no reclaim can come between a lease's arrival and its listing. */
static void on_fetched(void *owner, struct grid_future *future)
{
    struct grid_fetch *fetch = owner;
    struct grid_cursor list = grid_cursor_over(
        future->status == GRID_OK ? grid_buffer_bytes(&future->bytes) : GRID_NO_BYTES);
    for (struct grid_delivery delivery;
         grid_codec_next(&list, GRID_LAYOUT(GRID_DELIVERY), &delivery);) {
        bool is_damaged = future->type == GRID_QUEUE_TAKE && delivery.status == GRID_ERR_DAMAGED &&
                          !delivery.token;
        struct grid_held *held = is_damaged ? NULL : hold(future->client, &delivery);
        if (held)
            grid_list_append(&fetch->messages, &held->taken_link);
        fetch->is_damaged |= is_damaged;
        future->client->owes_reclaim |= !held && !is_damaged;
    }
    future->client->owes_reclaim |=
        future->status == GRID_ERR_UNKNOWN || future->status == GRID_ERR_NO_MEMORY;
}

enum grid_status grid_fetch_start(struct grid_client *client, const struct grid_packet *request,
                                  struct grid_fetch *fetch)
{
    GRID_TRY(grid_client_lock(client));
    *fetch = (struct grid_fetch){0};
    grid_list_init(&fetch->messages);
    enum grid_status status = grid_future_new(client, request, &fetch->future);
    if (status == GRID_OK) {
        client->has_taken |= request->type == GRID_QUEUE_TAKE;
        fetch->future->on_answered = on_fetched;
        fetch->future->owner = fetch;
        fetch->future->harmless =
            request->type != GRID_QUEUE_TAKE || !(request->queue_take.flags & GRID_TAKE_CONFIRM);
        grid_future_queue(fetch->future, 0);
    }
    grid_client_unlock(client);
    return status;
}

enum grid_status grid_fetch_collect(struct grid_client *client, struct grid_fetch *fetch,
                                    struct grid_message **messages, size_t *count)
{
    GRID_TRY(grid_client_lock(client));
    grid_drive_await(fetch->future, GRID_FOREVER);
    enum grid_status status = grid_future_settle(fetch->future, NULL);
    fetch->future = NULL;
    grid_client_unlock(client);
    *count = 0;
    grid_list_each (held, &fetch->messages, struct grid_held, taken_link)
        messages[(*count)++] = &held->message;
    if (status != GRID_OK || *count > 0)
        return status;
    return fetch->is_damaged
               ? grid_fail(GRID_ERR_DAMAGED,
                           "the next message is damaged in the store: run grid store check")
               : grid_fail_memory();
}

void grid_leases_reclaim(struct grid_client *client)
{
    struct grid_buffer tokens = {0}, takes = {0};
    grid_list_each (held, &client->leases, struct grid_held, link)
        grid_codec_append(&tokens, "n", &held->token);
    grid_list_each (future, &client->sent, struct grid_future, link)
        if (future->type == GRID_QUEUE_TAKE)
            grid_codec_append(&takes, "n", &future->sequence);
    client->owes_reclaim = tokens.failed || takes.failed;
    if (!client->owes_reclaim)
        grid_link_tell(client, &(struct grid_packet){.type = GRID_RECLAIM,
                                                     .reclaim = {grid_buffer_bytes(&tokens),
                                                                 grid_buffer_bytes(&takes)}});
    grid_buffer_fini(&tokens);
    grid_buffer_fini(&takes);
}

void grid_held_drop(struct grid_message *message, enum grid_status status)
{
    struct grid_held *held = grid_held_of(message);
    struct grid_client *client = held->client;
    if (client->fork_count != grid_fork_count)
        return; /* the lease is the parent's */
    pthread_mutex_lock(&client->lock);
    grid_list_remove(&held->link);
    client->owes_reclaim |= held->token && status != GRID_OK && status != GRID_ERR_EXPIRED;
    client->future_count--;
    grid_client_unlock(client);
    free(held);
}

enum grid_status grid_settle_start(struct grid_message **messages, size_t count,
                                   enum grid_verdict verdict, uint64_t duration_ms,
                                   const char *reason, struct grid_future **future)
{
    struct grid_client *client = grid_held_of(messages[0])->client;
    struct grid_buffer tokens = {0};
    for (size_t i = 0; i < count; i++)
        if (grid_held_of(messages[i])->client != client || !grid_held_of(messages[i])->token)
            return grid_fail(GRID_ERR_INVALID,
                             "a message has no lease, or belongs to another client");
    for (size_t i = 0; i < count; i++)
        grid_codec_append(&tokens, "n", &grid_held_of(messages[i])->token);
    struct grid_bytes why = grid_bytes_text(reason);
    why.size = GRID_MIN(why.size, GRID_MESSAGE_SIZE);
    struct grid_packet request = {
        .type = GRID_QUEUE_SETTLE,
        .queue_settle = {verdict, duration_ms, why, grid_buffer_bytes(&tokens)}};
    if (verdict == GRID_VERDICT_FAIL || verdict == GRID_VERDICT_REJECT) {
        request.queue_settle.reply_to = grid_bytes_text(messages[0]->reply_to);
        request.queue_settle.correlation = grid_bytes_text(messages[0]->correlation);
    }
    enum grid_status status =
        tokens.failed ? grid_fail_memory() : grid_request_start(client, &request, NULL, future);
    if (status == GRID_OK)
        grid_client_flush(client);
    grid_buffer_fini(&tokens);
    return status;
}

static enum grid_status settle(struct grid_message **messages, size_t count,
                               enum grid_verdict verdict, uint64_t duration_ms, const char *reason)
{
    struct grid_future *future;
    if (count == 0)
        return GRID_OK;
    enum grid_status status =
        grid_settle_start(messages, count, verdict, duration_ms, reason, &future);
    if (status == GRID_OK)
        status = grid_future_collect(future, NULL);
    for (size_t i = 0; i < count && verdict != GRID_VERDICT_EXTEND; i++)
        grid_held_drop(messages[i], status);
    return status;
}

enum grid_status grid_message_ack(struct grid_message *message)
{
    return settle(&message, 1, GRID_VERDICT_ACK, 0, NULL);
}

enum grid_status grid_message_ack_batch(struct grid_message **messages, size_t count)
{
    return settle(messages, count, GRID_VERDICT_ACK, 0, NULL);
}

enum grid_status grid_message_release(struct grid_message *message, uint64_t delay_ms)
{
    return settle(&message, 1, GRID_VERDICT_RELEASE, delay_ms, NULL);
}

enum grid_status grid_message_fail(struct grid_message *message, const char *reason)
{
    return settle(&message, 1, GRID_VERDICT_FAIL, 0, reason);
}

enum grid_status grid_message_reject(struct grid_message *message, const char *reason)
{
    return settle(&message, 1, GRID_VERDICT_REJECT, 0, reason);
}

enum grid_status grid_message_extend(struct grid_message *message, uint64_t lease_ms)
{
    return settle(&message, 1, GRID_VERDICT_EXTEND, lease_ms, NULL);
}

void grid_message_free(struct grid_message *message)
{
    struct grid_future *future;
    struct grid_outcome earlier; /* this is often called on the way out with an error */
    if (!message)
        return;
    if (!grid_held_of(message)->token) {
        grid_held_drop(message, GRID_OK);
        return;
    }
    grid_outcome_keep(&earlier, GRID_ERR_TASK);
    enum grid_status status =
        grid_settle_start(&message, 1, GRID_VERDICT_RELEASE, 0, NULL, &future);
    if (status == GRID_OK)
        grid_future_free(future);
    grid_held_drop(message, status);
    grid_outcome_raise(&earlier);
}
