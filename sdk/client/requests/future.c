/* A future's own life: made, queued, answered or cancelled, and recycled. Sequence numbers rise in
 * the order of queueing. */
#include "future.h"

#include <stdlib.h>

#include "base/units.h"
#include "objects/ref.h"

enum {
    SPARE_MAX = 8192,
    SPARE_BUFFER_MAX = 2048,
    ENVELOPE_MAX = 64,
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

size_t grid_future_cost(const struct grid_future *future)
{
    return grid_buffer_size(&future->bytes) + future->borrowed.size +
           (1 + future->packed_count + future->item_count) * GRID_REQUEST_OVERHEAD;
}

enum grid_status grid_future_rewrite(struct grid_future *future, const struct grid_packet *request,
                                     size_t item_count)
{
    assert(future->state == GRID_FUTURE_QUEUED && future->type == request->type);
    future->client->queued_cost -= grid_future_cost(future);
    grid_buffer_clear(&future->bytes);
    grid_fields_append(&future->bytes, request);
    future->item_count = item_count;
    future->client->queued_cost += grid_future_cost(future);
    return grid_buffer_status(&future->bytes);
}

void grid_future_unlist(struct grid_future *future)
{
    struct grid_client *client = future->client;
    if (future->state == GRID_FUTURE_QUEUED) {
        client->queued_cost -= grid_future_cost(future);
    } else if (future->state == GRID_FUTURE_SENT) {
        client->sent_cost -= grid_future_cost(future);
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
    client->queued_cost += grid_future_cost(future);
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
    grid_future_unlist(future);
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

void grid_future_conclude(struct grid_future *future, enum grid_status status,
                          struct grid_bytes body)
{
    for (struct grid_future *part;
         future->parts.next && (part = grid_list_pop(&future->parts, struct grid_future, link));)
        conclude(part, status, status == GRID_OK ? GRID_NO_BYTES : body);
    conclude(future, status, body);
}

void grid_future_answer(struct grid_future *future, enum grid_status status, const char *text)
{
    assert(future->state == GRID_FUTURE_NEW);
    grid_future_conclude(future, status, grid_bytes_text(text));
}

void grid_future_answer_unknown(struct grid_future *future, const char *cause)
{
    struct grid_buffer text = {0};
    grid_buffer_printf(&text, "outcome unknown, so it may or may not have run: %s", cause);
    grid_future_conclude(future, GRID_ERR_UNKNOWN, grid_buffer_bytes(&text));
    grid_buffer_fini(&text);
}

void grid_future_answer_unsent(struct grid_future *future, enum grid_status status,
                               const char *text)
{
    if (future->may_have_run && !future->is_safe_to_repeat)
        grid_future_answer_unknown(future, "its node was lost");
    else
        grid_future_conclude(future, status, grid_bytes_text(text));
}

void grid_future_answer_cancelled(struct grid_future *future)
{
    grid_future_answer_unsent(future, GRID_ERR_CANCELLED, "cancelled before it started");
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
        grid_future_answer_cancelled(future);
}

void grid_future_cancel_now(struct grid_future *future)
{
    grid_future_request_cancel(future);
    if (future->state != GRID_FUTURE_ANSWERED)
        grid_future_conclude(future, GRID_ERR_CANCELLED, grid_bytes_text("cancelled"));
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
