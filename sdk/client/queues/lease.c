#include "lease.h"

enum { RELEASE_WAIT_MS = 2000 };

static uint64_t count_asked(const struct grid_packet *request)
{
    return request->type == GRID_QUEUE_TAKE   ? request->queue_take.count
           : request->type == GRID_QUEUE_PEEK ? request->queue_peek.count
                                              : request->space_find.count;
}

enum grid_status grid_fetch_start(struct grid_client *client, const struct grid_packet *request,
                                  struct grid_future **future)
{
    GRID_TRY(grid_client_lock(client));
    *future = NULL;
    enum grid_status status = grid_future_new(client, request, future);
    if (status == GRID_OK) {
        (*future)->is_take =
            request->type == GRID_QUEUE_TAKE ||
            (request->type == GRID_SPACE_FIND && request->space_find.mode == GRID_FIND_TAKE);
        (*future)->fetch_count = count_asked(request);
        client->has_taken |= (*future)->is_take;
        grid_future_queue(*future, 0);
        grid_drive_send_soon(client);
    }
    grid_client_unlock(client);
    return status;
}

static void lease_init(struct grid_lease *lease, struct grid_client *client, uint64_t token)
{
    *lease = (struct grid_lease){.client = client, .token = token};
    grid_list_init(&lease->link);
    if (token)
        grid_list_append(&client->leases, &lease->link);
    client->future_count++;
}

/* What a take could not make is left to a reclaim. A read stops there, so that it skips nothing. */
static enum grid_status unpack(struct grid_future *future, grid_fetch_maker *make, void *items,
                               size_t *count)
{
    enum grid_status status = GRID_OK;
    struct grid_cursor list = grid_cursor_over(grid_buffer_bytes(&future->bytes));
    bool is_read = future->is_safe_to_repeat && !future->is_take;
    for (struct grid_delivery delivery;
         (status == GRID_OK || !is_read) &&
         grid_codec_next(&list, GRID_LAYOUT(GRID_DELIVERY), &delivery);) {
        struct grid_lease *lease;
        enum grid_status made =
            *count == future->fetch_count
                ? grid_fail(GRID_ERR_PROTOCOL, "the node sent more than was asked for")
            : future->type == GRID_QUEUE_TAKE && delivery.status == GRID_ERR_DAMAGED &&
                    !delivery.token
                ? grid_fail(GRID_ERR_DAMAGED,
                            "the next message is damaged in the store: run grid store check")
                : make(items, *count, &delivery, &lease);
        if (made == GRID_OK)
            lease_init(lease, future->client, delivery.token);
        else
            status = made;
        *count += made == GRID_OK;
        future->client->owes_reclaim |= made != GRID_OK && delivery.token;
    }
    grid_list_remove(&future->link);
    return *count > 0 ? GRID_OK : status;
}

enum grid_status grid_fetch_collect(struct grid_future **future, grid_fetch_maker *make,
                                    void *items, size_t *count)
{
    struct grid_future *fetch = *future;
    *count = 0;
    GRID_TRY(grid_future_lock(fetch));
    struct grid_client *client = fetch->client;
    grid_drive_await(fetch, GRID_FOREVER);
    *future = NULL;
    enum grid_status status =
        fetch->status == GRID_OK ? unpack(fetch, make, items, count) : GRID_OK;
    enum grid_status outcome = grid_future_settle(fetch, NULL);
    grid_client_unlock(client);
    return outcome != GRID_OK ? outcome : status;
}

void grid_leases_reclaim(struct grid_client *client)
{
    struct grid_buffer tokens = {0}, takes = {0};
    grid_list_each (lease, &client->leases, struct grid_lease, link)
        grid_codec_append(&tokens, "n", &lease->token);
    grid_list_each (taken, &client->uncollected, struct grid_future, link) {
        struct grid_cursor list = grid_cursor_over(grid_buffer_bytes(&taken->bytes));
        for (struct grid_delivery delivery;
             grid_codec_next(&list, GRID_LAYOUT(GRID_DELIVERY), &delivery);)
            grid_codec_append(&tokens, "n", &delivery.token);
    }
    grid_list_each (future, &client->sent, struct grid_future, link)
        if (future->is_take)
            grid_codec_append(&takes, "n", &future->sequence);
    client->owes_reclaim = tokens.failed || takes.failed;
    if (!client->owes_reclaim)
        grid_link_send(client, GRID_PACKET(GRID_RECLAIM, .reclaim = {grid_buffer_bytes(&tokens),
                                                                     grid_buffer_bytes(&takes)}));
    grid_buffer_fini(&tokens);
    grid_buffer_fini(&takes);
}

void grid_settlement_admit(struct grid_settlement *settlement, const struct grid_lease *lease)
{
    settlement->is_invalid |=
        !lease->token || (settlement->client && settlement->client != lease->client);
    settlement->client = lease->client;
}

void grid_settlement_add(struct grid_settlement *settlement, const struct grid_lease *lease)
{
    grid_settlement_admit(settlement, lease);
    grid_codec_append(&settlement->tokens, "n", &lease->token);
}

enum grid_status grid_settlement_queue(struct grid_settlement *settlement,
                                       struct grid_future **future)
{
    settlement->request.type = GRID_SETTLE;
    settlement->request.settle.tokens = grid_buffer_bytes(&settlement->tokens);
    enum grid_status status =
        settlement->is_invalid
            ? grid_fail(GRID_ERR_INVALID, "a message or tuple has no lease, or is another client's")
            : grid_buffer_status(&settlement->tokens);
    if (status == GRID_OK && (status = grid_client_lock(settlement->client)) == GRID_OK) {
        if ((status = grid_future_new(settlement->client, &settlement->request, future)) == GRID_OK)
            grid_future_queue(*future, 0);
        grid_client_unlock(settlement->client);
    }
    grid_buffer_fini(&settlement->tokens);
    return status;
}

enum grid_status grid_settlement_start(struct grid_settlement *settlement,
                                       struct grid_future **future)
{
    GRID_TRY(grid_settlement_queue(settlement, future));
    grid_client_flush(settlement->client);
    return GRID_OK;
}

enum grid_status grid_settlement_run(struct grid_settlement *settlement)
{
    struct grid_future *future;
    if (!settlement->client)
        return GRID_OK;
    GRID_TRY(grid_settlement_start(settlement, &future));
    return grid_future_collect(future, NULL);
}

bool grid_lease_drop(struct grid_lease *lease, enum grid_status status)
{
    struct grid_client *client = lease->client;
    if (client->fork_count != grid_fork_count)
        return false;
    pthread_mutex_lock(&client->lock);
    grid_list_remove(&lease->link);
    if (lease->token && status != GRID_OK && status != GRID_ERR_EXPIRED && !client->closed) {
        client->owes_reclaim = true;
        grid_drive_send_soon(client);
    }
    assert(client->future_count > 0);
    client->future_count--;
    grid_client_unlock(client);
    return true;
}

/* This is often called on the way out with an error. */
bool grid_lease_release(struct grid_lease *lease)
{
    if (!lease->token)
        return grid_lease_drop(lease, GRID_OK);
    struct grid_settlement release = {.request.settle.ack_mode = GRID_ACK_MODE_RELEASE};
    struct grid_future *future;
    struct grid_outcome earlier;
    grid_outcome_keep(&earlier, GRID_ERR_TASK);
    grid_settlement_add(&release, lease);
    enum grid_status status = grid_settlement_start(&release, &future);
    if (status == GRID_OK)
        grid_future_free(future);
    bool is_ours = grid_lease_drop(lease, status);
    grid_outcome_raise(&earlier);
    return is_ours;
}

static struct grid_future *first_release(struct grid_client *client)
{
    grid_list_each (future, &client->unsettled, struct grid_future, unsettled_link)
        if (future->type == GRID_SETTLE && future->abandoned)
            return future;
    return NULL;
}

void grid_leases_await_releases(struct grid_client *client)
{
    bool is_answering = true;
    for (struct grid_future *release; is_answering &&
                                      client->link.end.state == GRID_CLIENT_END_UP &&
                                      (release = first_release(client));) {
        release->abandoned = false;
        is_answering =
            grid_drive_await(release, RELEASE_WAIT_MS) && release->status != GRID_ERR_CANCELLED;
        grid_future_release(release);
    }
}
