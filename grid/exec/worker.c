/* A live worker: its entries, its slots and what it prints. */
#include "internal.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"

enum {
    STOP_GRACE_MS = 500, /* between the cancel flag and the kill */
    ESTIMATE_MIN_NS = 20,
    PREFETCH_AHEAD = 4,
    OUTPUT_PIECE_SIZE = 32 << 10
};

static void become_idle(struct grid_worker *worker)
{
    assert(!worker->leaving && grid_worker_entry_count(worker) == 0);
    struct grid_exec *exec = worker->pool->exec;
    grid_list_append(&exec->idle, &worker->state_link);
    grid_list_append(&worker->pool->idle, &worker->pool_link);
    exec->idle_count++;
    exec->idle_size += worker->size;
    worker->head_since_ns = exec->now_ns;
    if (worker->single_use)
        grid_worker_retire(worker);
}

static void set_waiting(struct grid_worker *worker, bool waiting)
{
    worker->pool->exec->waiting_count += (size_t)waiting - worker->waiting;
    worker->waiting = waiting;
}

static void set_muted(struct grid_worker *worker, bool muted)
{
    worker->muted = muted;
    if (worker->output_poller)
        grid_poller_watch(worker->output_poller, muted ? 0 : UV_READABLE);
}

void grid_worker_update(struct grid_worker *worker)
{
    struct grid_exec *exec = worker->pool->exec;
    bool busy = grid_worker_entry_count(worker) > 0, idle = !busy && !worker->leaving;
    if (!busy) {
        set_waiting(worker, false);
        set_muted(worker, false);
        if (worker->abandoned && !worker->leaving)
            grid_timer_set(exec->timers, &worker->kill_timer, GRID_NEVER);
        worker->abandoned = false;
    }
    assert(exec->slots_used >= worker->slots_held);
    unsigned slots = busy && !worker->waiting ? worker->slots : 0;
    exec->slots_used += (uint64_t)slots - worker->slots_held;
    worker->slots_held = slots;

    bool was_idle = grid_list_linked(&worker->pool_link);
    if (busy == worker->busy && idle == was_idle)
        return;
    assert(exec->idle_count >= was_idle && exec->busy_count >= worker->busy);
    assert(exec->idle_count + exec->busy_count <= exec->worker_count);
    exec->idle_count -= was_idle;
    exec->idle_size -= was_idle ? worker->size : 0;
    grid_list_remove(&worker->state_link);
    grid_list_remove(&worker->pool_link);
    exec->busy_count += (size_t)busy - worker->busy;
    worker->busy = busy;
    if (busy) {
        grid_list_append(&exec->busy, &worker->state_link);
        grid_worker_audit_soon(worker);
        grid_memory_measure_soon(worker);
    } else if (idle) {
        become_idle(worker);
    }
}

static void begin_head(struct grid_worker *worker)
{
    worker->head_since_ns = worker->pool->exec->now_ns;
    struct grid_call *call = *grid_worker_call(worker, worker->ring.head);
    if (call && worker->serving)
        grid_call_begin(call);
}

/* Jobs, and calls that came through a task or another node, share a grid_caller among many. */
static uint32_t caller_of(const struct grid_call *call)
{
    return call->depth > 0 || call->work || (call->flags & GRID_CALL_PLACED)
               ? 0
               : call->flow->key.caller->serial;
}

bool grid_worker_offer(struct grid_worker *worker, struct grid_call *call)
{
    assert(!worker->dead && !call->worker && call->pool == worker->pool);
    struct grid_order order = {.task = GRID_RING_NO_TASK, .flags = (uint16_t)call->flags};
    if (call->task) {
        order.task = (uint16_t)(call->task - call->pool->manifest.tasks);
        order.caller = caller_of(call);
    }
    uint64_t entry = worker->ring.tail;
    if (call->attempt.number)
        grid_ring_note_attempt(&worker->ring, &order, &call->attempt);
    if (!grid_ring_offer(&worker->ring, order, call->input))
        return false;
    *grid_worker_call(worker, entry) = call;
    call->worker = worker;
    call->entry = entry;
    worker->needs_waking = true;
    if (entry == worker->ring.head)
        begin_head(worker);
    return true;
}

/* A trial has no flow to go back to. */
void grid_worker_take_back(struct grid_worker *worker, size_t keep)
{
    while (!worker->dead && grid_worker_entry_count(worker) > keep) {
        struct grid_call **call = grid_worker_call(worker, worker->ring.tail - 1);
        if (!*call || !(*call)->flow || !grid_ring_take_back(&worker->ring))
            break;
        grid_call_requeue(*call);
        *call = NULL;
    }
    grid_worker_update(worker);
}

void grid_worker_abandon(struct grid_worker *worker, struct grid_call *call)
{
    struct grid_exec *exec = worker->pool->exec;
    *grid_worker_call(worker, call->entry) = NULL;
    worker->abandoned = true;
    worker->ring.control->cancelled = call->entry;
    if (!worker->leaving)
        grid_timer_set(exec->timers, &worker->kill_timer, grid_now_ms() + STOP_GRACE_MS);
}

/* Rises fast and falls slowly, since too low a guess costs more than too high a one. */
static void learn(uint64_t *estimate_ns, uint64_t sample_ns)
{
    sample_ns = GRID_MAX(sample_ns, ESTIMATE_MIN_NS);
    *estimate_ns = *estimate_ns == 0          ? sample_ns
                   : sample_ns > *estimate_ns ? (*estimate_ns + sample_ns) / 2
                                              : (3 * *estimate_ns + sample_ns) / 4;
}

static struct grid_call *call_at(struct grid_worker *worker, uint64_t entry)
{
    return entry >= worker->ring.head && entry < worker->ring.tail
               ? *grid_worker_call(worker, entry)
               : NULL;
}

static void pass_on_progress(struct grid_worker *worker)
{
    struct grid_ring_control *control = worker->ring.control;
    if (atomic_load_explicit(&control->progress_entry, memory_order_relaxed) == 0)
        return;
    struct grid_call *call = call_at(worker, atomic_exchange(&control->progress_entry, 0));
    if (call && (call->flags & GRID_CALL_PROGRESS))
        call->hooks->on_progress(call, control->progress_done, control->progress_total);
}

/* A failure that the machine caused, or that follows a child's transient failure, is worth a
 * retry. */
static void fail(struct grid_worker *worker, struct grid_call *call, enum grid_status status,
                 struct grid_bytes body)
{
    errno = worker->ring.control->shortage;
    if (errno != 0) {
        grid_note_errno("a task of %s ran short", worker->pool->manifest.name);
        grid_exec_note_fault(worker->pool->exec);
    }
    grid_call_fail(call,
                   status == GRID_ERR_TASK && call->has_transient_failure ? GRID_ERR_RETRY : status,
                   "failed: %.*s", GRID_SHOW(body));
}

/* Returns its task, or NULL if there is nothing to learn from this entry. */
static const struct grid_manifest_task *finish_head(struct grid_worker *worker,
                                                    enum grid_status status, struct grid_bytes body)
{
    struct grid_call **place = grid_worker_call(worker, worker->ring.head++);
    struct grid_call *call = *place;
    const struct grid_call *later = *grid_worker_call(worker, worker->ring.head + PREFETCH_AHEAD);
    if (later) /* and what its owner keeps after it */
        grid_prefetch(later, sizeof *later + 64);
    *place = NULL;
    worker->served_count++;
    if (!call)
        return NULL;
    const struct grid_manifest_task *task = call->task;
    if (status == GRID_OK)
        grid_call_finish(call, status, body);
    else
        fail(worker, call, status, body);
    return task;
}

static void note_serving(struct grid_worker *worker)
{
    worker->serving = true;
    if (!worker->leaving && !worker->abandoned)
        grid_timer_set(worker->pool->exec->timers, &worker->kill_timer, GRID_NEVER);
    begin_head(worker);
}

static struct grid_call *call_printing(struct grid_worker *worker)
{
    /* What a module prints as it loads goes to the call that it is loading for. */
    const struct grid_ring_control *control = worker->ring.control;
    struct grid_call *call = call_at(
        worker, control->phase == GRID_RING_SERVING ? control->output_entry : worker->ring.head);
    return call && (call->flags & GRID_CALL_OUTPUT) ? call : NULL;
}

static bool has_room_for_output(struct grid_worker *worker)
{
    struct grid_call *call = call_printing(worker);
    return !call || call->hooks->has_room_for_output(call);
}

/* A task has left its process unfit, or met a shortage on the machine, so it will start no
 * other. */
static void retire_early(struct grid_worker *worker)
{
    worker->single_use = true;
    grid_worker_take_back(worker, 0);
    if (!worker->busy && !worker->leaving)
        grid_worker_retire(worker);
}

static void finish_done(struct grid_worker *worker)
{
    struct grid_ring *ring = &worker->ring;
    uint64_t first = ring->head;
    const struct grid_manifest_task *task = NULL;
    enum grid_entry_state state;
    enum grid_status status;
    struct grid_bytes body;
    while ((state = grid_ring_head_state(ring)) == GRID_ENTRY_DONE &&
           grid_ring_result(ring, &status, &body))
        task = finish_head(worker, status, body);
    if (state == GRID_ENTRY_DONE || (state == GRID_ENTRY_EMPTY && ring->head < ring->tail))
        grid_worker_kill(worker, GRID_ERR_CRASHED,
                         "crashed: it overwrote memory that is not its own");
    if (ring->head == first)
        return;

    grid_ring_release(ring);
    if (task) {
        const struct grid_pool *pool = worker->pool;
        uint64_t count = ring->head - first,
                 each_ns = (pool->exec->now_ns - worker->head_since_ns) / count;
        ptrdiff_t place = task - pool->manifest.tasks;
        learn(&pool->task_ns[place], each_ns);
        grid_task_metrics_add_time(pool->metrics[place], each_ns, count);
    }
    set_waiting(worker, false);
    begin_head(worker);
    grid_worker_update(worker);
}

void grid_worker_collect(struct grid_worker *worker)
{
    const struct grid_ring_control *control = worker->ring.control;
    if (worker->dead)
        return;
    if (!worker->serving && control->phase == GRID_RING_SERVING)
        note_serving(worker);
    if (worker->muted && has_room_for_output(worker))
        set_muted(worker, false);
    pass_on_progress(worker);
    bool is_retiring = control->retiring; /* which comes after its last result */
    finish_done(worker);
    if (is_retiring && !worker->leaving)
        retire_early(worker);
}

struct grid_pool *grid_worker_pool(const struct grid_worker *worker)
{
    return worker->pool;
}

struct grid_call *grid_worker_running(struct grid_worker *worker, uint64_t entry)
{
    return call_at(worker, entry);
}

void grid_worker_set_waiting(struct grid_worker *worker, bool waiting)
{
    if (waiting == worker->waiting || worker->dead)
        return;
    if (waiting) {
        grid_worker_collect(worker);
        grid_worker_take_back(worker, 1);
    }
    set_waiting(worker, waiting);
    grid_worker_update(worker);
}

/* Returns whether there may be more. */
static bool read_output(struct grid_worker *worker)
{
    char text[OUTPUT_PIECE_SIZE];
    grid_ring_begin_output(&worker->ring);
    ssize_t size = read(worker->child.output_fd, text, sizeof text);
    bool ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    struct grid_call *call = call_printing(worker);
    grid_ring_end_output(&worker->ring);

    if (size > 0 && call)
        call->hooks->on_output(call, grid_bytes_of(text, (size_t)size));
    else if (size > 0)
        grid_log(GRID_LOG_DEBUG, "%s printed: %.*s", worker->pool->manifest.name, (int)size, text);
    if (ended)
        grid_poller_close(&worker->output_poller);
    return size > 0;
}

void grid_worker_on_output(void *worker, int events)
{
    (void)events;
    if (has_room_for_output(worker))
        read_output(worker);
    else
        set_muted(worker, true);
}

/* A pipe holds 64 KiB. The bound is for a process that an unconfined task left behind. */
void grid_worker_drain_output(struct grid_worker *worker)
{
    for (int i = 0; i < 8 && read_output(worker); i++)
        continue;
}
