/* A client's requests on their way: sending them in the order of their queue, taking their replies,
 * and what becomes of them across a reconnect. */
#include "future.h"

#include "objects/ref.h"
#include "queues/lease.h"

enum { OUTBOX_TARGET = 256 << 10 };

static void note_sent(struct grid_future *future)
{
    struct grid_client *client = future->client;
    future->end_offset = client->link.written + grid_link_backlog(&client->link);
    grid_future_unlist(future);
    future->state = GRID_FUTURE_SENT;
    client->sent_cost += grid_future_cost(future);
    grid_list_append(&client->sent, &future->link);
    grid_table_add(&client->sent_by_sequence, &future->entry, future->sequence);
}

/* A node that cannot limit a call's running time limits its whole time, which is the stricter. */
static enum grid_status fit_to_node(struct grid_future *future, struct grid_envelope *envelope)
{
    struct grid_client *client = future->client;
    if (client->link.level < grid_tag_level(GRID_TAG_RUN_LIMIT))
        envelope->timeout_ms =
            grid_stricter_limit(envelope->timeout_ms, future->options.run_limit_ms);
    client->queued_cost -= grid_future_cost(future);
    enum grid_status status = grid_fields_fit(future->type, future->bytes.memory,
                                              &future->bytes.end, client->link.level, "the node");
    client->queued_cost += grid_future_cost(future);
    return status;
}

static void encode_pack(const struct grid_future *future)
{
    struct grid_packet pack = {future->type};
    struct grid_cursor fields = grid_cursor_over(grid_buffer_bytes(&future->bytes));
    grid_fields_get(&fields, &pack);
    grid_pack_send(future, &pack);
}

static void encode_request(const struct grid_future *future, const struct grid_envelope *envelope)
{
    struct grid_link *link = &future->client->link;
    if (future->borrowed.size > 0)
        grid_link_stop_borrowing(link);
    grid_request_encode(&link->outbox, future->type, envelope, grid_buffer_bytes(&future->bytes),
                        future->borrowed.size);
    if (future->borrowed.size > 0) {
        link->borrowed = future->borrowed;
        link->borrowed_at = grid_buffer_size(&link->outbox);
    }
}

static void transmit(struct grid_future *future)
{
    struct grid_client *client = future->client;
    struct grid_envelope envelope = {
        .sequence = future->sequence, .parent = future->parent, .resent = future->may_have_run};
    if (grid_packet_kinds[future->type].route == GRID_ROUTE_COORDINATOR) {
        uint64_t now_ms = grid_now_ms();
        future->first_sent_ms = future->first_sent_ms ? future->first_sent_ms : now_ms;
        envelope.resent += future->may_have_run ? now_ms - future->first_sent_ms : 0;
    }
    if (grid_list_linked(&future->unsettled_link))
        envelope.settled =
            GRID_OWNER(client->unsettled.next, struct grid_future, unsettled_link)->sequence;
    if (future->deadline_ms) {
        uint64_t now_ms = grid_now_ms();
        if (now_ms >= future->deadline_ms) {
            grid_future_answer_unsent(future, GRID_ERR_TIMEOUT,
                                      "timed out before it could be sent");
            return;
        }
        envelope.timeout_ms = GRID_MAX(future->deadline_ms - now_ms - 1, 1);
    }
    if (future->needs_level && fit_to_node(future, &envelope) != GRID_OK) {
        grid_future_answer_unsent(future, GRID_ERR_INVALID, grid_last_error());
        return;
    }
    future->is_parked = grid_failover_parks(future);
    if (future->packed_count > 0)
        encode_pack(future);
    else if (!future->is_parked)
        encode_request(future, &envelope);
    note_sent(future);
}

/* Sends the first that is queued, or a pack of them, and returns how many. */
static size_t transmit_next(struct grid_future *first)
{
    struct grid_client *client = first->client;
    size_t count = grid_packing_encode(client);
    if (count == 0)
        transmit(first);
    for (size_t i = 0; i < count; i++)
        note_sent(GRID_OWNER(client->queued.next, struct grid_future, link));
    return GRID_MAX(count, 1);
}

/* Its map may have been closed. */
static bool has_chunk(const struct grid_future *future)
{
    return future->type == GRID_CHUNK && future->on_answered;
}

void grid_requests_transmit(struct grid_client *client)
{
    struct grid_future *future;
    if (grid_failover_holds_requests(client))
        return;
    if (client->owes_reclaim)
        grid_leases_reclaim(client);
    size_t count = 0;
    while ((future = grid_list_first(&client->queued, struct grid_future, link)) &&
           grid_link_backlog(&client->link) < OUTBOX_TARGET &&
           (!future->needs_level || client->link.level > 0)) {
        if (future->inputs)
            grid_inputs_refresh(future);
        enum grid_status status =
            has_chunk(future) ? grid_chunk_write_request(future->owner) : GRID_OK;
        if (status != GRID_OK)
            grid_future_answer_unsent(future, status, grid_last_error());
        else if (client->sent_cost + grid_future_cost(future) <= GRID_BUFFER_MAX)
            count += transmit_next(future);
        else
            break;
    }
    if (count > 0)
        client->burst_count = count;
}

static struct grid_future *find_sent(struct grid_client *client, uint64_t sequence)
{
    struct grid_table_entry *entry = grid_table_find(&client->sent_by_sequence, sequence);
    return entry ? GRID_OWNER(entry, struct grid_future, entry) : NULL;
}

static void grant_credit(struct grid_future *future)
{
    grid_link_send(future->client,
                   GRID_PACKET(GRID_CREDIT, .credit = {future->sequence, future->stream.limit}));
}

void grid_requests_consume(struct grid_client *client, uint64_t stream)
{
    struct grid_future *future = find_sent(client, stream);
    if (future && grid_stream_consume(&future->stream))
        grant_credit(future);
}

static enum grid_status receive_item(struct grid_client *client, const struct grid_packet *packet)
{
    struct grid_future *stream = find_sent(client, packet->item.stream);
    struct grid_future *subject = find_sent(client, packet->item.subject);
    /* Only progress is ever skipped, and the next report makes up for it. */
    if (stream)
        grid_stream_receive(&stream->stream, packet->item.index);
    if (subject)
        return grid_callbacks_add_item(subject, packet);
    grid_requests_consume(client, packet->item.stream);
    return GRID_OK;
}

/* The future that has this number, either as its own or as one of its pack's. */
static struct grid_future *find_numbered(struct grid_client *client, uint64_t sequence)
{
    uint64_t offset = sequence % GRID_PACK_MAX;
    struct grid_future *future = find_sent(client, sequence);
    if (future)
        return future;
    future = find_sent(client, sequence - offset);
    return future && offset < future->packed_count ? future : NULL;
}

static void answer_numbered(struct grid_future *future, uint64_t sequence, enum grid_status status,
                            struct grid_bytes body)
{
    if (!future->on_reply)
        grid_future_conclude(future, status, body);
    else if (future->on_reply(future->owner, sequence - future->sequence, status, body))
        grid_future_conclude(future, GRID_OK, GRID_NO_BYTES);
}

/* A hit's body is its entry in the list, less the first field. */
static enum grid_status receive_found(struct grid_client *client, const struct grid_packet *packet)
{
    struct grid_cursor list = grid_cursor_over(packet->found.lookups);
    struct grid_future *pack = NULL; /* the latest, which its batch keeps until it has the lock */
    for (uint64_t sequence = packet->found.sequence; list.left > 0; sequence++) {
        struct grid_cached cached;
        bool is_ok = grid_cursor_varint(&list) == GRID_LOOKUP_OK;
        const uint8_t *start = list.at;
        grid_codec_get(&list, GRID_LAYOUT(GRID_CACHED), &cached);
        bool is_in_pack = pack && sequence - pack->sequence < pack->packed_count &&
                          pack->state == GRID_FUTURE_SENT;
        struct grid_future *future = is_in_pack ? pack : find_numbered(client, sequence);
        pack = future && future->packed_count > 0 ? future : NULL;
        enum grid_packet_type type = future ? future->type : GRID_CACHE_GET;
        bool is_get = type == GRID_CACHE_GET || type == GRID_PACK;
        if (list.failed ||
            !(is_get || (is_ok && (type == GRID_CACHE_PUT || type == GRID_PUT_PACK))))
            return grid_fail_malformed();
        if (future && is_ok)
            answer_numbered(future, sequence, GRID_OK,
                            grid_bytes_of(start, is_get ? (size_t)(list.at - start) : 0));
        else if (future)
            answer_numbered(future, sequence, GRID_ERR_EMPTY, grid_bytes_text(GRID_MISS_TEXT));
    }
    return GRID_OK;
}

static enum grid_status receive_for_chunk(struct grid_client *client, uint64_t sequence,
                                          const struct grid_packet *packet)
{
    struct grid_future *future = find_sent(client, sequence);
    if (future && future->type != GRID_CHUNK)
        return grid_fail_stray(packet);
    if (future && has_chunk(future))
        return grid_chunk_receive(future->owner, packet);
    return packet->type == GRID_OUTCOME
               ? grid_result_take_reference(client, NULL, packet->outcome.body, packet->tail,
                                            grid_item_hold(sequence, packet->outcome.place))
               : GRID_OK;
}

enum grid_status grid_requests_receive(struct grid_client *client, const struct grid_packet *packet)
{
    switch (packet->type) {
    case GRID_ITEM:
        return receive_item(client, packet);
    case GRID_RESULTS:
        return receive_for_chunk(client, packet->results.sequence, packet);
    case GRID_OUTCOME:
        return receive_for_chunk(client, packet->outcome.sequence, packet);
    case GRID_FOUND:
        return receive_found(client, packet);
    case GRID_RECLAIM:
        client->owes_reclaim = true;
        return GRID_OK;
    case GRID_LEAVING:
        grid_failover_begin(client);
        return GRID_OK;
    default:
        return grid_fail_stray(packet);
    }
}

enum grid_status grid_requests_receive_reply(struct grid_client *client,
                                             const struct grid_packet *packet)
{
    if (packet->reply.status >= GRID_STATUS_COUNT)
        return grid_fail_stray(packet);
    if (packet->reply.sequence == GRID_LEVEL_SEQUENCE)
        grid_level_note(&client->link, packet->reply.body);
    /* With no future, it is the late reply to a request that timed out here. */
    struct grid_future *future = find_numbered(client, packet->reply.sequence);
    enum grid_status status = (enum grid_status)packet->reply.status;
    if (packet->tail.size > 0 && status == GRID_OK)
        GRID_TRY(
            grid_result_take_reference(client, future && future->type == GRID_CALL ? future : NULL,
                                       packet->reply.body, packet->tail, packet->reply.sequence));
    if (future && !grid_failover_is_handed_back(future, status))
        answer_numbered(future, packet->reply.sequence, status, packet->reply.body);
    else if (future && future->cancelled)
        grid_future_answer_cancelled(future);
    else if (future)
        future->is_parked = true;
    return GRID_OK;
}

void grid_requests_expire(struct grid_client *client, uint64_t now_ms)
{
    for (struct grid_heap_entry *due; (due = grid_heap_pop_due(&client->timers, now_ms));) {
        struct grid_future *future = GRID_OWNER(due, struct grid_future, timer);
        grid_future_conclude(future, GRID_ERR_TIMEOUT,
                             grid_bytes_text(future->state == GRID_FUTURE_NEW
                                                 ? "timed out while it waited for an argument"
                                                 : "timed out with no answer from the node"));
    }
}

static struct grid_future *last_sent(struct grid_client *client)
{
    return grid_list_last(&client->sent, struct grid_future, link);
}

/* Puts the last one sent back at the front of the queue. */
static void requeue(struct grid_future *future)
{
    struct grid_client *client = future->client;
    assert(future->state == GRID_FUTURE_SENT);
    if (future->cancelled) {
        grid_future_answer_cancelled(future);
        return;
    }
    grid_future_unlist(future);
    future->state = GRID_FUTURE_QUEUED;
    future->is_parked = false;
    client->queued_cost += grid_future_cost(future);
    grid_list_prepend(&client->queued, &future->link);
}

void grid_requests_interrupt(struct grid_client *client)
{
    struct grid_future *future;
    while ((future = last_sent(client)) && future->end_offset > client->link.written)
        requeue(future);
    grid_list_each (sent, &client->sent, struct grid_future, link)
        sent->end_offset = 0;
}

/* The node has taken only its first requests. Gets can all go again, under new numbers. */
static void resume_cut_pack(struct grid_future *pack)
{
    if (pack->is_safe_to_repeat) {
        grid_future_unlist(pack);
        grid_future_queue(pack, 0);
    } else {
        grid_future_answer_unknown(pack, "the connection was lost");
    }
}

void grid_requests_resume(struct grid_client *client, uint64_t last_sequence)
{
    struct grid_future *future;
    while ((future = last_sent(client)) && future->sequence > last_sequence)
        requeue(future);
    if (future && future->sequence + future->packed_count > last_sequence + 1)
        resume_cut_pack(future);

    /* These may have been lost with the connection, and are safe to repeat. */
    client->owes_reclaim |= client->has_taken;
    grid_list_each (sent, &client->sent, struct grid_future, link) {
        if (sent->cancelled)
            grid_link_send(client, GRID_PACKET(GRID_CANCEL, .cancel = {sent->sequence}));
        else if (sent->stream.limit > 0)
            grant_credit(sent);
    }
}

void grid_requests_restart(struct grid_client *client)
{
    client->owes_reclaim = client->has_taken || client->batch_count > 0;
    for (struct grid_future *future; (future = last_sent(client));) {
        future->may_have_run |= !future->is_parked;
        grid_stream_restart(&future->stream);
        if (grid_packet_kinds[future->type].resend == GRID_RESEND_NEVER &&
            future->type != GRID_PACK)
            grid_future_answer_unknown(future,
                                       "the node restarted, or the connection was down too long");
        else
            requeue(future);
    }
    assert(client->sent_cost == 0);
    grid_refs_hold_again(client);
}

void grid_requests_fail(struct grid_client *client, enum grid_status status, const char *cause)
{
    /* An answer may queue a map's next item, which then fails in its turn. */
    for (struct grid_future *future;
         (future = grid_list_pop(&client->sent, struct grid_future, link)) ||
         (future = grid_list_pop(&client->queued, struct grid_future, link));) {
        bool seen =
            future->may_have_run || (future->state == GRID_FUTURE_SENT && !future->is_parked);
        if (status != GRID_ERR_CANCELLED && seen && !future->is_safe_to_repeat)
            grid_future_answer_unknown(future, cause);
        else
            grid_future_conclude(future, status, grid_bytes_text(cause));
    }
    assert(client->queued_cost == 0 && client->sent_cost == 0);
    assert(client->sent_by_sequence.count == 0 && grid_list_empty(&client->unsettled));
}
