#include "inbound.h"

#include <stdlib.h>

#include "node/cluster/revocation.h"
#include "node/modules/loaded.h"
#include "node/server/nesting.h"

enum {
    TICK_MS = 1000,
    KEPT_TICKS = 12, /* counted only while there is a coordinator that could adopt it */
    KEPT_SIZE_MAX = 128 << 20,
    KEPT_OVERHEAD = 512,
    LARGE_SIZE = 16 << 10,
    PROMISED_SIZE_MAX = 8 << 20,
    LOADING_CHECK_MS = 10
};

struct inbound {
    struct grid_request request; /* without a session while nobody waits for it */
    struct grid_call call;
    struct grid_calls *calls;
    struct grid_timer timer;  /* when it is given back, if it has not started */
    struct grid_buffer bytes; /* the input, and then for a job the outcome */
    bool is_given_back;

    /* For a job. */
    struct grid_list link;
    struct grid_table_entry entry;
    uint64_t epoch;
    unsigned unclaimed_ticks;
    bool is_done, is_dropped, is_superseded;
    enum grid_status status;
};

static struct inbound *owner_of(struct grid_call *call)
{
    return GRID_OWNER(call, struct inbound, call);
}

static void destroy(struct inbound *inbound)
{
    struct grid_calls *calls = inbound->calls;
    if (inbound->call.work) {
        grid_list_remove(&inbound->link);
        grid_table_remove(&calls->inbound.jobs_by_work, &inbound->entry);
    }
    assert(!inbound->request.session && grid_timer_time(&inbound->timer) == GRID_NEVER);
    calls->inbound.kept_size -= inbound->is_done ? KEPT_OVERHEAD + inbound->bytes.end : 0;
    grid_call_objects_free(&inbound->call);
    grid_buffer_fini(&inbound->bytes);
    free(inbound);
}

static void report(struct inbound *inbound, enum grid_status status, struct grid_bytes body,
                   uint64_t task_ns)
{
    struct grid_session *session = inbound->request.session;
    struct grid_reference reference;
    unsigned type = inbound->call.objects
                        ? grid_call_objects_end(&inbound->call, session, inbound->request.entry.key,
                                                &status, &body, &reference)
                        : 0;
    if (session)
        grid_session_send(session,
                          GRID_REQUEST(GRID_RAN,
                                       .ran = {inbound->request.entry.key, status, body, task_ns},
                                       .tail = GRID_NUMBER_TAIL(GRID_TAG_REFERENCE, type)));
    grid_request_close(&inbound->request);
}

/* The coordinator may die before it has stored the outcome. */
static void keep(struct inbound *inbound, enum grid_status status, struct grid_bytes body)
{
    struct grid_calls *calls = inbound->calls;
    grid_buffer_fini(&inbound->bytes);
    grid_buffer_append(&inbound->bytes, body);
    assert(inbound->call.work && !inbound->is_done);
    inbound->is_done = true;
    inbound->status = inbound->bytes.failed ? GRID_ERR_NO_MEMORY : status;
    inbound->unclaimed_ticks = 0;
    calls->inbound.kept_size += KEPT_OVERHEAD + inbound->bytes.end;
    grid_list_move_to_end(&calls->inbound.kept_jobs, &inbound->link);
    while (calls->inbound.kept_size > KEPT_SIZE_MAX)
        destroy(grid_list_pop(&calls->inbound.kept_jobs, struct inbound, link));
}

static void on_cancel(struct grid_request *request);

/* Its sender offloads quick calls by the thousand, and must take whatever comes back. So when
 * results turn out large, the calls like this one that can be given back are, but for a few. */
static void limit_results(const struct inbound *inbound, size_t size)
{
    size_t promised = 0;
    grid_list_each (request, &inbound->request.session->requests, struct grid_request, link) {
        struct inbound *other = GRID_OWNER(request, struct inbound, request);
        if (request->cancel == on_cancel && other->call.task == inbound->call.task &&
            other->call.tree == inbound->call.tree &&
            grid_timer_time(&other->timer) != GRID_NEVER && (promised += size) > PROMISED_SIZE_MAX)
            grid_timer_set(&inbound->calls->runtime->timers, &other->timer, 0);
    }
}

static void on_done(struct grid_call *call, enum grid_status status, struct grid_bytes body)
{
    struct inbound *inbound = owner_of(call);
    grid_timer_set(&inbound->calls->runtime->timers, &inbound->timer, GRID_NEVER);
    bool is_ours = status == GRID_ERR_CANCELLED && (inbound->is_given_back || inbound->is_dropped);
    if (is_ours && inbound->is_given_back)
        grid_request_reply(&inbound->request, GRID_ERR_PENDING,
                           grid_bytes_text("it has no slot now"));
    if (body.size >= LARGE_SIZE && inbound->request.session)
        limit_results(inbound, body.size);
    report(inbound, status, body, grid_pool_task_ns(call->pool, call->task));
    if (call->work && !is_ours)
        keep(inbound, status, body);
    else
        destroy(inbound);
}

/* A job's output is lost while it has no coordinator, since it could be waiting for long. */
static bool has_room_for_output(struct grid_call *call)
{
    const struct grid_request *request = &owner_of(call)->request;
    return !request->session ||
           (grid_stream_has_credit(&request->stream) && !request->session->caller.paused);
}

static void on_output(struct grid_call *call, struct grid_bytes text)
{
    if (owner_of(call)->request.session)
        grid_request_emit(&owner_of(call)->request, GRID_ITEM_OUTPUT, 0, text);
}

static void on_progress(struct grid_call *call, uint64_t done, uint64_t total)
{
    if (owner_of(call)->request.session)
        grid_request_emit_progress(&owner_of(call)->request, 0, done, total);
}

static void drop(struct inbound *inbound)
{
    inbound->is_dropped = true;
    grid_call_cancel(&inbound->call);
}

/* If its sender is lost, or this node is going, no reply must say that it was cancelled. */
static void on_cancel(struct grid_request *request)
{
    struct inbound *inbound = GRID_OWNER(request, struct inbound, request);
    bool is_lost = request->session->is_ending;
    if (is_lost)
        grid_request_close(request);
    if (!is_lost || !inbound->call.work)
        drop(inbound);
}

static void on_start_limit(struct grid_timer *timer)
{
    struct inbound *inbound = GRID_OWNER(timer, struct inbound, timer);
    const struct grid_pool *pool = inbound->call.pool;
    if (!inbound->request.session)
        return;
    if ((pool->fd < 0 || pool->is_held_back) && !grid_exec_fault(pool->exec)) {
        grid_timer_set(&inbound->calls->runtime->timers, timer, grid_now_ms() + LOADING_CHECK_MS);
    } else if (grid_call_withdraw(&inbound->call)) {
        inbound->is_given_back = true;
        grid_call_cancel(&inbound->call);
    }
}

enum grid_status grid_inbound_resolve(struct grid_calls *calls, struct grid_bytes hash_bytes,
                                      struct grid_bytes data, struct grid_pool **pool)
{
    struct grid_hash hash;
    if (calls->runtime->state != GRID_NODE_SERVING)
        return grid_fail(GRID_ERR_UNREACHABLE, "the node at %s is stopping",
                         calls->runtime->address.text);
    if (!grid_bytes_to_array(hash_bytes, &hash, sizeof hash))
        return grid_fail(GRID_ERR_INVALID, "the module's hash is malformed");
    GRID_TRY(grid_cluster_check_trust(calls->cluster));
    return grid_modules_resolve_hash(calls->modules, &hash, data, pool);
}

static enum grid_status submit(struct inbound *inbound, struct grid_incoming *incoming)
{
    static const struct grid_call_hooks hooks = {on_done, has_room_for_output, on_output,
                                                 on_progress};
    const struct grid_packet *packet = &incoming->packet;
    struct grid_pool *pool;
    GRID_TRY(grid_inbound_resolve(inbound->calls, packet->run.hash, packet->run.data, &pool));
    GRID_TRY(grid_outcome_raise(&pool->unschedulable));
    if (packet->run.task >= pool->manifest.task_count)
        return grid_fail(GRID_ERR_INVALID, "the module has no such task");
    grid_buffer_append(&inbound->bytes, packet->run.input);
    GRID_TRY(grid_buffer_status(&inbound->bytes));
    GRID_TRY(grid_check_size("the argument", packet->run.input.size, GRID_BODY_MAX));
    inbound->call = (struct grid_call){.hooks = &hooks,
                                       .task = &pool->manifest.tasks[packet->run.task],
                                       .input = grid_buffer_bytes(&inbound->bytes),
                                       .flags = ((unsigned)packet->run.flags & GRID_CALL_FLAGS) |
                                                GRID_CALL_PLACED | GRID_CALL_REMOTE,
                                       .depth = grid_incoming_depth(incoming),
                                       .run_limit_ms = packet->run.run_limit_ms,
                                       .work = packet->run.work,
                                       .tree = grid_tail_number(packet->tail, GRID_TAG_CALLER)};
    struct grid_cursor attempt = grid_cursor_over(grid_tail_find(packet->tail, GRID_TAG_ATTEMPT));
    if (attempt.left > 0)
        grid_codec_get(&attempt, GRID_ATTEMPT_LAYOUT, &inbound->call.attempt);
    GRID_TRY(grid_call_take_inputs(inbound->calls->objects, &inbound->call, packet->tail,
                                   &inbound->bytes));
    return grid_call_submit(
        &inbound->call,
        packet->run.work ? &inbound->calls->inbound.job_caller : &incoming->session->caller, pool);
}

static void open_request(struct inbound *inbound, struct grid_incoming *incoming)
{
    grid_request_reply(&inbound->request, GRID_ERR_CANCELLED,
                       grid_bytes_text("it has been adopted"));
    inbound->request =
        (struct grid_request){.cancel = on_cancel, .cost = grid_incoming_cost(incoming)};
    inbound->epoch = incoming->packet.run.epoch;
    inbound->unclaimed_ticks = 0;
    grid_incoming_defer(incoming, &inbound->request);
    if (inbound->is_done)
        report(inbound, inbound->status, grid_buffer_bytes(&inbound->bytes), 0);
}

static void tick_soon(struct grid_calls *calls)
{
    grid_timer_set_by(&calls->runtime->timers, &calls->inbound.timer, grid_now_ms() + TICK_MS);
}

/* A RUN of a job with no time limit for starting is an adoption. Any other with a number that is
 * known is for a job that has been retried by hand, or restored. */
static struct inbound *find_adopted(const struct grid_calls *calls,
                                    const struct grid_packet *packet)
{
    for (struct grid_table_entry *entry =
             packet->run.work && packet->run.max_wait_ms == 0
                 ? grid_table_find(&calls->inbound.jobs_by_work, packet->run.work)
                 : NULL;
         entry; entry = grid_table_find_next(entry))
        if (!GRID_OWNER(entry, struct inbound, entry)->is_superseded)
            return GRID_OWNER(entry, struct inbound, entry);
    return NULL;
}

static void register_job(struct inbound *inbound)
{
    struct grid_calls *calls = inbound->calls;
    for (struct grid_table_entry *entry =
             grid_table_find(&calls->inbound.jobs_by_work, inbound->call.work);
         entry; entry = grid_table_find_next(entry))
        GRID_OWNER(entry, struct inbound, entry)->is_superseded = true;
    grid_list_append(&calls->inbound.running_jobs, &inbound->link);
    grid_table_add(&calls->inbound.jobs_by_work, &inbound->entry, inbound->call.work);
    tick_soon(inbound->calls);
}

enum grid_status grid_handle_run(struct grid_incoming *incoming)
{
    struct grid_calls *calls = incoming->layer;
    const struct grid_packet *packet = &incoming->packet;
    if (packet->run.work && incoming->session->identity.role != GRID_ROLE_COORDINATOR)
        return grid_fail(GRID_ERR_DENIED, "only a coordinator hands out jobs");
    struct inbound *inbound = find_adopted(calls, packet);
    if (inbound) {
        open_request(inbound, incoming);
        return GRID_ERR_PENDING;
    }
    if (packet->run.max_wait_ms && grid_exec_fault(&calls->runtime->exec)) {
        grid_session_reply(incoming->session, packet->envelope.sequence, GRID_ERR_PENDING,
                           grid_bytes_text(grid_exec_fault(&calls->runtime->exec)));
        return GRID_ERR_PENDING;
    }
    if (!(inbound = malloc(sizeof *inbound)))
        return grid_fail_memory();
    *inbound = (struct inbound){.calls = calls, .timer.on_due = on_start_limit};
    enum grid_status status = submit(inbound, incoming);
    if (status != GRID_OK) {
        inbound->call.work = 0;
        destroy(inbound);
        return status;
    }
    if (inbound->call.work)
        register_job(inbound);
    if (packet->run.max_wait_ms)
        grid_timer_set(&calls->runtime->timers, &inbound->timer,
                       grid_deadline(grid_now_ms(), packet->run.max_wait_ms));
    open_request(inbound, incoming);
    return GRID_ERR_PENDING;
}

static void list_attempts(struct grid_list *list, uint64_t epoch, struct grid_buffer *attempts)
{
    grid_list_each (inbound, list, struct inbound, link) {
        if (inbound->epoch >= epoch || inbound->is_superseded)
            continue;
        grid_request_close(&inbound->request);
        inbound->unclaimed_ticks = 0;
        grid_codec_append(attempts, "n", &inbound->call.work);
    }
}

void grid_inbound_list_attempts(struct grid_calls *calls, struct grid_buffer *attempts)
{
    list_attempts(&calls->inbound.running_jobs, calls->cluster->epoch, attempts);
    list_attempts(&calls->inbound.kept_jobs, calls->cluster->epoch, attempts);
}

/* Dropping one may finish others, so each time it starts again. */
static void drop_unclaimed(struct grid_calls *calls, unsigned ticks)
{
    for (bool has_dropped = true; has_dropped;) {
        has_dropped = false;
        grid_list_each (inbound, &calls->inbound.running_jobs, struct inbound, link)
            if ((has_dropped = inbound->unclaimed_ticks >= ticks)) {
                drop(inbound);
                break;
            }
    }
    grid_list_each (inbound, &calls->inbound.kept_jobs, struct inbound, link)
        if (inbound->unclaimed_ticks >= ticks)
            destroy(inbound);
}

static void on_tick(struct grid_timer *timer)
{
    struct grid_calls *calls = GRID_OWNER(timer, struct grid_calls, inbound.timer);
    struct grid_cluster *cluster = calls->cluster;
    grid_list_each (running, &calls->inbound.running_jobs, struct inbound, link)
        running->unclaimed_ticks += cluster->coordinator && !running->request.session;
    grid_list_each (kept, &calls->inbound.kept_jobs, struct inbound, link)
        kept->unclaimed_ticks += cluster->coordinator != NULL;
    drop_unclaimed(calls, KEPT_TICKS);
    if (calls->inbound.jobs_by_work.count > 0)
        tick_soon(calls);
}

void grid_inbound_stop(struct grid_calls *calls)
{
    drop_unclaimed(calls, 0);
}

enum grid_status grid_inbound_init(struct grid_calls *calls)
{
    grid_caller_init(&calls->inbound.job_caller);
    calls->inbound.job_caller.serial = 0;
    grid_list_init(&calls->inbound.running_jobs);
    grid_list_init(&calls->inbound.kept_jobs);
    grid_list_init(&calls->inbound.room_requests);
    calls->inbound.timer.on_due = on_tick;
    calls->inbound.room_timer.on_due = grid_timer_ignore;
    return grid_table_init(&calls->inbound.jobs_by_work);
}
