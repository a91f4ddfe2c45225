/* Deciding which worker gets which calls.
 *
 * Quick tasks are queued in a worker's ring by the hundred, since each hand-over costs more than
 * they do. That rests on a guess at how long they take, and a wrong guess is put right by taking
 * the unstarted ones back. */
#include "internal.h"

enum {
    WAKE_NS = 50000,       /* work too small to be worth waking another worker for */
    BATCH_NS = 1000000,    /* the most that is queued for one worker, and so a turn */
    PREFETCH_NS = 10000000 /* a task shorter than this has its successor ready and waiting */
};

/* An unknown task is taken to be slow. */
static uint64_t estimate_ns(const struct grid_call *call)
{
    uint64_t known_ns = grid_pool_task_ns(call->pool, call->task);
    return known_ns ? known_ns : PREFETCH_NS;
}

static uint64_t backlog_ns(const struct grid_worker *worker)
{
    return grid_worker_entry_count(worker) * worker->task_ns;
}

static uint64_t head_age_ns(const struct grid_exec *exec, const struct grid_worker *worker)
{
    return exec->now_ns - GRID_MIN(worker->head_since_ns, exec->now_ns);
}

/* Its oldest entry is taking much longer than was guessed. */
static bool is_stalled(const struct grid_exec *exec, const struct grid_worker *worker)
{
    return head_age_ns(exec, worker) > GRID_MAX(BATCH_NS, 4 * worker->task_ns);
}

static bool wants_more(const struct grid_worker *worker, uint64_t budget_ns)
{
    return backlog_ns(worker) + worker->task_ns <= budget_ns;
}

/* Only similar calls are batched: never a child behind its parent, nor a slow task among quick
 * ones. */
static bool fits_behind(const struct grid_worker *worker, const struct grid_call *call)
{
    return worker->serving && !worker->single_use && !(call->flags & GRID_CALL_FRESH) &&
           worker->slots == grid_pool_slots(call->pool, call->task) &&
           worker->depth == call->depth && estimate_ns(call) < PREFETCH_NS &&
           worker->task_ns < PREFETCH_NS;
}

static struct grid_worker *least_busy(struct grid_exec *exec, const struct grid_call *call)
{
    struct grid_worker *best = NULL;
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link) {
        if (worker->pool != call->pool || worker->waiting || worker->abandoned || worker->leaving ||
            !fits_behind(worker, call) || is_stalled(exec, worker))
            continue;
        size_t count = grid_worker_entry_count(worker);
        bool has_room =
            count == 1 || (wants_more(worker, BATCH_NS) && count < GRID_RING_ENTRIES - 1);
        if (has_room && (!best || backlog_ns(worker) < backlog_ns(best)))
            best = worker;
    }
    return best;
}

/* A retiring worker holds no slot but still its memory, for as long as its teardown takes. */
static bool has_too_many_retiring(const struct grid_exec *exec)
{
    return exec->worker_count - exec->idle_count - exec->busy_count > 2 * exec->settings->slots + 2;
}

/* An idle or new worker, or NULL if there can be none yet. */
static struct grid_worker *add_worker(struct grid_exec *exec, struct grid_call *call,
                                      unsigned slots)
{
    bool fresh = call->flags & GRID_CALL_FRESH;
    struct grid_worker *worker = fresh ? NULL : grid_idle_find(call->pool, slots);
    if (!worker &&
        (has_too_many_retiring(exec) || grid_worker_start(call->pool, slots, &worker) != GRID_OK))
        return NULL;
    worker->single_use = fresh;
    return worker;
}

/* A part of the flow that leaves as much for each slot that is still free. */
static uint64_t budget_ns(const struct grid_exec *exec, const struct grid_worker *worker,
                          const struct grid_flow *flow)
{
    uint64_t total_ns = backlog_ns(worker) + flow->queued_count * worker->task_ns;
    uint64_t part_ns = total_ns / (1 + grid_exec_free_slots(exec) / worker->slots);
    return GRID_MIN(GRID_MAX(part_ns, WAKE_NS), BATCH_NS);
}

static bool give(struct grid_worker *worker, struct grid_call *call)
{
    grid_prefetch(GRID_OWNER(call->link.next, struct grid_call, link), sizeof *call);
    if (!grid_worker_offer(worker, call))
        return false;
    grid_call_dequeue(call);
    worker->depth = call->depth;
    worker->task_ns = estimate_ns(call);
    return true;
}

static bool feed(struct grid_exec *exec, struct grid_worker *worker, struct grid_flow *flow)
{
    struct grid_call *call = grid_flow_first(flow);
    if (!give(worker, call))
        return false;
    grid_worker_update(worker);
    uint64_t budget = budget_ns(exec, worker, flow);
    while ((call = grid_flow_first(flow)) && !exec->offloads_all && wants_more(worker, budget) &&
           fits_behind(worker, call) && give(worker, call))
        continue;
    return true;
}

enum placement {
    PLACED,
    PASSED, /* it may not start yet, and holds up nothing */
    HELD,   /* the same, for a reason that its task's other calls have too */
    WIDE,   /* the same, as it needs several slots */
    FULL    /* it is to have the next slot */
};

static enum placement place(struct grid_exec *exec, struct grid_flow *flow, struct grid_call *call,
                            unsigned slots)
{
    if (grid_call_is_for_others(call))
        return PASSED;
    if (exec->waiting_count >= exec->settings->max_waiting && grid_waiting_holds_back(exec, call))
        return HELD;
    if (exec->reservation.flow && exec->reservation.flow != flow &&
        !grid_reservation_allows(exec, estimate_ns(call)))
        return PASSED;
    struct grid_worker *busy =
        exec->slots_used <= exec->settings->slots ? least_busy(exec, call) : NULL;
    bool fits = slots <= grid_exec_free_slots(exec);
    if (busy && (wants_more(busy, WAKE_NS) || !fits) && feed(exec, busy, flow))
        return PLACED;
    if (!fits)
        return slots > 1 ? WIDE : FULL;
    struct grid_worker *worker = add_worker(exec, call, slots);
    if (!worker && !grid_exec_fault(exec))
        return PASSED;
    worker = worker ? worker : busy;
    return worker && feed(exec, worker, flow) ? PLACED : HELD;
}

/* Unless it says PASSED or FULL, the flow may be gone, and its share too. */
static enum placement serve_flow(struct grid_exec *exec, struct grid_flow *flow, bool *is_idle)
{
    struct grid_call *call = grid_flow_first(flow);
    assert(call && call->flow == flow);
    if (grid_outcome_raise(&call->pool->error) != GRID_OK) {
        grid_call_fail(call, call->pool->error.status, "could not start: %s", grid_last_error());
        return PLACED;
    }
    unsigned slots = grid_pool_slots(call->pool, call->task);
    enum placement placement = place(exec, flow, call, slots);
    if (placement == PLACED) {
        flow->share->deadlock_ms = GRID_NEVER;
        exec->reservation.flow = exec->reservation.flow == flow ? NULL : exec->reservation.flow;
        grid_flow_end_turn(flow);
    }
    if (placement != HELD && placement != WIDE)
        return placement;
    if (grid_call_set_aside(call))
        return placement;
    if (placement == WIDE)
        grid_reserve(exec, flow, slots);
    *is_idle |= placement == HELD && slots <= grid_exec_free_slots(exec);
    return PASSED;
}

static enum placement serve_share(struct grid_exec *exec, struct grid_share *share, bool *is_idle)
{
    grid_list_each (flow, &share->ready, struct grid_flow, ready_link) {
        enum placement placement = serve_flow(exec, flow, is_idle);
        if (placement != PASSED)
            return placement;
    }
    return PASSED;
}

/* A reservation lapses if its call has the slots and still may not start. */
static void serve_reservation(struct grid_exec *exec, bool *is_idle)
{
    serve_flow(exec, exec->reservation.flow, is_idle);
    if (exec->reservation.slots <= grid_exec_free_slots(exec))
        exec->reservation.flow = NULL;
}

static void assign_calls(struct grid_exec *exec)
{
    struct grid_list passed;
    bool is_idle = false;
    grid_list_init(&passed);
    if (exec->reservation.flow)
        serve_reservation(exec, &is_idle);
    for (struct grid_share *share;
         (share = grid_list_first(&exec->ready, struct grid_share, link));) {
        enum placement placement = serve_share(exec, share, &is_idle);
        if (placement == FULL)
            break;
        if (placement == PASSED)
            grid_list_move_to_end(&passed, &share->link);
    }
    grid_put_back(&exec->ready, &passed);
    exec->idle_since_ms = is_idle && grid_exec_free_slots(exec) > 0
                              ? GRID_MIN(exec->idle_since_ms, grid_exec_now_ms(exec))
                              : GRID_NEVER;
}

static void take_back_misplaced(struct grid_exec *exec)
{
    bool slot_unused = grid_exec_free_slots(exec) > 0 && grid_list_empty(&exec->ready);
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link) {
        if (grid_worker_entry_count(worker) > 1 &&
            (is_stalled(exec, worker) || (slot_unused && backlog_ns(worker) > 2 * WAKE_NS)))
            grid_worker_take_back(worker, 1);
    }
}

/* Quick calls that come close together, each for another worker, find those asleep. Were the node
 * to sleep as well, every call would wake two idle cores. */
static bool is_worth_awaiting(const struct grid_exec *exec, const struct grid_worker *worker)
{
    const struct grid_worker *last = grid_list_last(&exec->idle, struct grid_worker, state_link);
    return last && head_age_ns(exec, last) < GRID_RING_SPIN_NS && worker->task_ns < WAKE_NS &&
           worker->ring.control->worker_asleep;
}

static void wake_workers(struct grid_exec *exec)
{
    /* A worker may spin for its next task only on a core that nobody else could use. */
    uint64_t taken = exec->slots_used + (exec->busy_count ? grid_idle_count_spinning(exec) : 0);
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link) {
        uint32_t may_spin = taken + worker->waiting < exec->cores;
        _Atomic uint32_t *flag = &worker->ring.control->may_spin;
        if (atomic_load_explicit(flag, memory_order_relaxed) != may_spin)
            atomic_store_explicit(flag, may_spin, memory_order_relaxed);
        if (worker->needs_waking && may_spin && is_worth_awaiting(exec, worker))
            exec->spin_until_ns = exec->now_ns + WAKE_NS;
        if (worker->needs_waking)
            grid_ring_wake_worker(&worker->ring);
        worker->needs_waking = false;
        if (grid_worker_entry_count(worker) > 1 && grid_exec_free_slots(exec) > 0)
            exec->recheck_ms =
                GRID_MIN(exec->recheck_ms, grid_exec_now_ms(exec) + BATCH_NS / 1000000);
    }
}

void grid_schedule(struct grid_exec *exec)
{
    exec->recheck_ms = GRID_NEVER;
    take_back_misplaced(exec);
    assign_calls(exec);
    wake_workers(exec);
}
