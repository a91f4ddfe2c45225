/* Requests, from queued through sent to answered, and what becomes of them across a reconnect.
 * Sequence numbers rise in the order of queueing, and requests leave in that order. */
#include "queues/lease.h"

#include <stdlib.h>

#include "base/units.h"
#include "objects/ref.h"

enum {
    SPARE_MAX = 8192,
    SPARE_BUFFER_MAX = 2048,
    ENVELOPE_MAX = 64,
    OUTBOX_TARGET = 256 << 10,
    /* The node reports a timeout best, as it knows whether the task had started. */
    TIMEOUT_GRACE_MS = 100
};

static void recycle(struct grid_future *future)
{
    struct grid_client *client = future->client;
    if (future->result.is_listed)
        grid_result_unlist(&future->result);
    if (future->ref || future->loaded)
        grid_result_fini(future);
    client->future_count--;
    if (client->closed || client->spare_count == SPARE_MAX) {
        grid_buffer_fini(&future->bytes);
        free(future);
        return;
    }
    grid_buffer_clear(&future->bytes);
    grid_buffer_trim(&future->bytes, SPARE_BUFFER_MAX);
    grid_list_prepend(&client->spare, &future->link);
    client->spare_count++;
}

/* Whether it changes nothing that outlasts its session. */
static bool is_safe_to_repeat(const struct grid_packet *request)
{
    switch (request->type) {
    case GRID_QUEUE_TAKE:
        return !(request->queue_take.flags & GRID_TAKE_CONFIRM);
    case GRID_SPACE_FIND:
        return request->space_find.mode != GRID_FIND_CONFIRM;
    case GRID_QUEUE_PEEK:
    case GRID_JOB_WATCH:
    case GRID_CACHE_GET:
    case GRID_PACK:
    case GRID_DATA_GET:
    case GRID_MODULE_GET:
    case GRID_CRASH_CASE:
    case GRID_JOB_CASE:
    case GRID_AUDIT_LIST:
    case GRID_LISTEN:
    case GRID_POLL:
    case GRID_SPACE_NOTIFY:
    case GRID_SPACE_POLL:
    case GRID_OBJECT_CREATE:
    case GRID_OBJECT_WRITE:
    case GRID_OBJECT_READ:
    case GRID_OBJECT_HOLD:
    case GRID_OBJECT_RELEASE:
        return true;
    default:
        return grid_packet_kinds[request->type].right == GRID_RIGHT_LOOK;
    }
}

static enum grid_status allocate(struct grid_client *client, enum grid_packet_type type,
                                 struct grid_future **future)
{
    struct grid_future *made = grid_list_pop(&client->spare, struct grid_future, link);
    if (made) {
        client->spare_count--;
        memset(&made->type, 0, sizeof *made - offsetof(struct grid_future, type));
    } else if ((made = calloc(1, sizeof *made))) {
        grid_list_init(&made->link);
        made->client = client;
    } else {
        return grid_fail_memory();
    }
    client->future_count++;
    made->type = type;
    made->parent = client->parent;
    grid_list_init(&made->unsettled_link);
    *future = made;
    return GRID_OK;
}

static enum grid_status make(struct grid_client *client, enum grid_packet_type type,
                             struct grid_future **future)
{
    return client->closed ? grid_fail(GRID_ERR_CANCELLED, "the client is disconnected")
                          : allocate(client, type, future);
}

enum grid_status grid_future_new_answered(struct grid_client *client, enum grid_status status,
                                          struct grid_bytes body, struct grid_future **future)
{
    GRID_TRY(allocate(client, GRID_REPLY, future));
    struct grid_future *made = *future;
    made->state = GRID_FUTURE_ANSWERED;
    made->status = status;
    grid_buffer_append(&made->bytes, body);
    if (!made->bytes.failed) {
        made->bytes.memory[body.size] = '\0';
        return GRID_OK;
    }
    recycle(made);
    return grid_fail_memory();
}

static enum grid_status check_made(struct grid_future *made, struct grid_future **future)
{
    enum grid_status status =
        made->bytes.failed ? grid_fail_memory()
                           : grid_check_size("the request", made->bytes.end + made->borrowed.size,
                                             GRID_FRAME_MAX - ENVELOPE_MAX);
    if (status == GRID_OK)
        *future = made;
    else
        recycle(made);
    return status;
}

enum grid_status grid_future_new(struct grid_client *client, const struct grid_packet *request,
                                 struct grid_future **future)
{
    struct grid_future *made;
    GRID_TRY(make(client, request->type, &made));
    made->is_safe_to_repeat = is_safe_to_repeat(request);
    made->needs_level = request->tail.size > 0 || grid_packet_level(request) > GRID_FIRST_LEVEL;
    grid_fields_append(&made->bytes, request);
    return check_made(made, future);
}

enum grid_status grid_future_new_borrowing(struct grid_client *client,
                                           const struct grid_packet *request,
                                           struct grid_bytes borrowed, struct grid_future **future)
{
    struct grid_future *made;
    GRID_TRY(grid_future_new(client, request, &made));
    assert(!made->needs_level && made->bytes.memory[made->bytes.end - 1] == 0);
    made->bytes.end--;
    grid_codec_append(&made->bytes, "n", &(uint64_t){borrowed.size});
    made->borrowed = borrowed;
    return check_made(made, future);
}

void grid_future_recycle_if_unused(struct grid_future *future)
{
    if (future->abandoned && grid_future_finished(future) && future->running_callback_count == 0)
        recycle(future);
}

static size_t cost(const struct grid_future *future)
{
    return grid_buffer_size(&future->bytes) + future->borrowed.size +
           (1 + future->packed_count + future->item_count) * GRID_REQUEST_OVERHEAD;
}

enum grid_status grid_future_rewrite(struct grid_future *future, const struct grid_packet *request,
                                     size_t item_count)
{
    assert(future->state == GRID_FUTURE_QUEUED && future->type == request->type);
    future->client->queued_cost -= cost(future);
    grid_buffer_clear(&future->bytes);
    grid_fields_append(&future->bytes, request);
    future->item_count = item_count;
    future->client->queued_cost += cost(future);
    return grid_buffer_status(&future->bytes);
}

static void unlist(struct grid_future *future)
{
    struct grid_client *client = future->client;
    if (future->state == GRID_FUTURE_QUEUED) {
        client->queued_cost -= cost(future);
    } else if (future->state == GRID_FUTURE_SENT) {
        client->sent_cost -= cost(future);
        grid_table_remove(&client->sent_by_sequence, &future->entry);
    }
    grid_list_remove(&future->link);
}

void grid_future_queue(struct grid_future *future, uint64_t timeout_ms)
{
    struct grid_client *client = future->client;
    future->sequence = ++client->last_sequence;
    if (future->packed_count > 0) { /* aligned, so that each of its numbers leads to it */
        future->sequence += -future->sequence % GRID_PACK_MAX;
        client->last_sequence = future->sequence + future->packed_count - 1;
    }
    if (future->type == GRID_CALL || future->type == GRID_JOB_SUBMIT)
        client->last_bindable = future->sequence;
    future->state = GRID_FUTURE_QUEUED;
    client->queued_cost += cost(future);
    grid_list_append(&client->queued, &future->link);
    if (grid_packet_kinds[future->type].resend == GRID_RESEND_ONCE)
        grid_list_append(&client->unsettled, &future->unsettled_link);
    if (timeout_ms > 0)
        grid_future_set_timeout(future, timeout_ms);
}

void grid_future_set_timeout(struct grid_future *future, uint64_t timeout_ms)
{
    future->deadline_ms = grid_deadline(grid_now_ms(), timeout_ms);
    grid_heap_set(&future->client->timers, &future->timer,
                  grid_deadline(future->deadline_ms, TIMEOUT_GRACE_MS));
}

void grid_future_make_shared(struct grid_future *shared)
{
    assert(shared->state == GRID_FUTURE_NEW);
    grid_list_init(&shared->parts);
    shared->abandoned = true;
}

enum grid_status grid_future_join(struct grid_future *shared, size_t size, uint8_t **room,
                                  struct grid_future **part)
{
    assert(shared->parts.next && shared->state <= GRID_FUTURE_QUEUED);
    *room = grid_buffer_reserve(&shared->bytes, size);
    shared->bytes.failed = false; /* what it held is intact */
    GRID_TRY(*room ? make(shared->client, shared->type, part) : grid_fail_memory());
    (*part)->state = GRID_FUTURE_JOINED;
    grid_list_append(&shared->parts, &(*part)->link);
    grid_buffer_commit(&shared->bytes, size);
    shared->client->queued_cost += shared->state == GRID_FUTURE_QUEUED ? size : 0;
    return GRID_OK;
}

static void settle_references(struct grid_future *future, enum grid_status status,
                              struct grid_bytes body)
{
    if (future->ref)
        grid_result_resolve(future, status, body);
    if (future->inputs)
        grid_inputs_release(future);
}

static void conclude(struct grid_future *future, enum grid_status status, struct grid_bytes body)
{
    bool is_shared = future->parts.next;
    assert(future->state != GRID_FUTURE_ANSWERED);
    if (future->borrowed.size > 0 && future->end_offset > future->client->link.written)
        grid_link_stop_borrowing(&future->client->link);
    unlist(future);
    grid_list_remove(&future->unsettled_link);
    grid_heap_remove(&future->client->timers, &future->timer);
    future->state = GRID_FUTURE_ANSWERED;
    if (future->abandoned && !is_shared) {
        settle_references(future, status, body);
        future->client->owes_reclaim |=
            status == GRID_OK ? future->is_take : future->type == GRID_SETTLE;
        grid_future_recycle_if_unused(future);
        return;
    }
    grid_buffer_clear(&future->bytes);
    if (future->bytes.capacity / 2 > GRID_MAX(body.size, SPARE_BUFFER_MAX))
        grid_buffer_fini(&future->bytes);
    grid_buffer_append(&future->bytes, body);
    grid_buffer_text(&future->bytes);
    future->status = future->bytes.failed ? GRID_ERR_NO_MEMORY : status;
    if (future->is_take && future->status == GRID_OK)
        grid_list_append(&future->client->uncollected, &future->link);
    future->client->owes_reclaim |= future->is_take && (future->status == GRID_ERR_UNKNOWN ||
                                                        future->status == GRID_ERR_NO_MEMORY);
    settle_references(future, future->status, grid_buffer_bytes(&future->bytes));
    if (future->on_answered)
        future->on_answered(future->owner, future);
    if (future->abandoned) { /* it is shared, or its owner has just let go of it */
        recycle(future);
        return;
    }
    if (future->options.on_done)
        grid_callbacks_add_done(future);
    grid_drive_notify(future);
}

static void answer(struct grid_future *future, enum grid_status status, struct grid_bytes body)
{
    for (struct grid_future *part;
         future->parts.next && (part = grid_list_pop(&future->parts, struct grid_future, link));)
        conclude(part, status, status == GRID_OK ? GRID_NO_BYTES : body);
    conclude(future, status, body);
}

void grid_future_answer(struct grid_future *future, enum grid_status status, const char *text)
{
    assert(future->state == GRID_FUTURE_NEW);
    answer(future, status, grid_bytes_text(text));
}

static void answer_unknown(struct grid_future *future, const char *cause)
{
    struct grid_buffer text = {0};
    grid_buffer_printf(&text, "outcome unknown, so it may or may not have run: %s", cause);
    answer(future, GRID_ERR_UNKNOWN, grid_buffer_bytes(&text));
    grid_buffer_fini(&text);
}

static void answer_unsent(struct grid_future *future, enum grid_status status, const char *text)
{
    if (future->may_have_run && !future->is_safe_to_repeat)
        answer_unknown(future, "its node was lost");
    else
        answer(future, status, grid_bytes_text(text));
}

static void answer_cancelled(struct grid_future *future)
{
    answer_unsent(future, GRID_ERR_CANCELLED, "cancelled before it started");
}

void grid_future_request_cancel(struct grid_future *future)
{
    /* A settlement goes on though nobody waits for it, or its lease would be left to run out. */
    if (future->state == GRID_FUTURE_ANSWERED || future->state == GRID_FUTURE_JOINED ||
        future->cancelled || future->type == GRID_SETTLE)
        return;
    future->cancelled = true;
    if (future->state == GRID_FUTURE_SENT && !future->is_parked)
        grid_link_send(future->client, GRID_PACKET(GRID_CANCEL, .cancel = {future->sequence}));
    else
        answer_cancelled(future);
}

void grid_future_cancel_now(struct grid_future *future)
{
    grid_future_request_cancel(future);
    if (future->state != GRID_FUTURE_ANSWERED)
        answer(future, GRID_ERR_CANCELLED, grid_bytes_text("cancelled"));
}

void grid_future_release(struct grid_future *future)
{
    struct grid_client *client = future->client;
    bool has_callbacks =
        future->options.on_done || future->options.on_output || future->options.on_progress;
    future->options = (struct grid_call_options){0};
    future->on_answered = NULL;
    while (has_callbacks && future->running_callback_count > 0 &&
           !pthread_equal(client->callback_thread, pthread_self()))
        pthread_cond_wait(&client->callback_over, &client->lock);
    future->abandoned = true;
    if (future->state != GRID_FUTURE_ANSWERED) {
        if (!future->ref || future->ref->use_count == 1)
            grid_future_request_cancel(future);
        return;
    }
    client->owes_reclaim |= grid_list_linked(&future->link);
    grid_list_remove(&future->link);
    grid_future_recycle_if_unused(future);
}

enum grid_status grid_future_settle(struct grid_future *future, struct grid_reply **reply)
{
    enum grid_status status = future->status;
    if (status == GRID_OK && reply && future->is_by_reference &&
        (status = grid_result_load(future)) != GRID_OK) {
        grid_future_release(future);
        return status;
    }
    if (status == GRID_OK && reply) {
        *reply = GRID_OWNER(future, struct grid_reply, future);
        future->options.on_done =
            NULL; /* freeing a reply must not wait for the callback that made it */
        future->options.on_output = NULL;
        future->options.on_progress = NULL;
        if (future->result.type)
            grid_result_list(&future->result, grid_reply_bytes(*reply));
        return GRID_OK;
    }
    if (future->bytes.failed)
        grid_fail_memory();
    else if (status != GRID_OK)
        grid_fail(status, "%.*s", GRID_SHOW(grid_buffer_bytes(&future->bytes)));
    grid_future_release(future);
    return status;
}

static void note_sent(struct grid_future *future)
{
    struct grid_client *client = future->client;
    future->end_offset = client->link.written + grid_link_backlog(&client->link);
    unlist(future);
    future->state = GRID_FUTURE_SENT;
    client->sent_cost += cost(future);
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
    client->queued_cost -= cost(future);
    enum grid_status status = grid_fields_fit(future->type, future->bytes.memory,
                                              &future->bytes.end, client->link.level, "the node");
    client->queued_cost += cost(future);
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
            answer_unsent(future, GRID_ERR_TIMEOUT, "timed out before it could be sent");
            return;
        }
        envelope.timeout_ms = GRID_MAX(future->deadline_ms - now_ms - 1, 1);
    }
    if (future->needs_level && fit_to_node(future, &envelope) != GRID_OK) {
        answer_unsent(future, GRID_ERR_INVALID, grid_last_error());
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
            answer_unsent(future, status, grid_last_error());
        else if (client->sent_cost + cost(future) <= GRID_BUFFER_MAX)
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
        answer(future, status, body);
    else if (future->on_reply(future->owner, sequence - future->sequence, status, body))
        answer(future, GRID_OK, GRID_NO_BYTES);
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
        answer_cancelled(future);
    else if (future)
        future->is_parked = true;
    return GRID_OK;
}

void grid_requests_expire(struct grid_client *client, uint64_t now_ms)
{
    for (struct grid_heap_entry *due; (due = grid_heap_pop_due(&client->timers, now_ms));) {
        struct grid_future *future = GRID_OWNER(due, struct grid_future, timer);
        answer(future, GRID_ERR_TIMEOUT,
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
        answer_cancelled(future);
        return;
    }
    unlist(future);
    future->state = GRID_FUTURE_QUEUED;
    future->is_parked = false;
    client->queued_cost += cost(future);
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
        unlist(pack);
        grid_future_queue(pack, 0);
    } else {
        answer_unknown(pack, "the connection was lost");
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
            answer_unknown(future, "the node restarted, or the connection was down too long");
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
            answer_unknown(future, cause);
        else
            answer(future, status, grid_bytes_text(cause));
    }
    assert(client->queued_cost == 0 && client->sent_cost == 0);
    assert(client->sent_by_sequence.count == 0 && grid_list_empty(&client->unsettled));
}
