#include "internal.h"

/* How long results may wait for others: as far as can be foreseen, and in any case. */
enum { GATHER_NS = 100000, GATHER_MS = 2, GATHER_BACKLOG_MIN = 32 };

unsigned grid_core_count(void)
{
    return uv_available_parallelism();
}

enum grid_status grid_exec_init(struct grid_exec *exec, uv_loop_t *loop, struct grid_timers *timers,
                                const struct grid_exec_settings *settings)
{
    exec->settings = settings;
    exec->loop = loop;
    exec->timers = timers;
    exec->cores = grid_core_count();
    exec->spare_fd_count = SIZE_MAX;
    exec->now_ns = grid_now_ns();
    exec->recheck_ms = exec->idle_since_ms = GRID_NEVER;
    grid_metrics_init(&exec->metrics);
    grid_list_init(&exec->workers);
    grid_list_init(&exec->busy);
    grid_list_init(&exec->idle);
    GRID_TRY(grid_flows_init(exec));
    return grid_background_init(&exec->thread, loop);
}

bool grid_exec_wind_down(struct grid_exec *exec)
{
    for (struct grid_worker *idle;
         (idle = grid_list_first(&exec->idle, struct grid_worker, state_link));)
        grid_worker_retire(idle);
    grid_timer_set(exec->timers, &exec->fault.timer, GRID_NEVER);
    return exec->worker_count == 0 && exec->thread.open_count == 0;
}

void grid_exec_close(struct grid_exec *exec)
{
    assert(exec->worker_count == 0 && exec->slots_used == 0);
    grid_background_close(&exec->thread);
    grid_metrics_fini(&exec->metrics);
    grid_flows_fini(exec);
}

void grid_exec_step(struct grid_exec *exec)
{
    exec->now_ns = grid_now_ns();
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link)
        grid_worker_collect(worker);
    grid_timers_fire(exec->timers, grid_exec_now_ms(exec));
    if (!exec->is_held)
        grid_schedule(exec);
    grid_idle_limit(exec);
}

uint64_t grid_exec_idle_wait_ms(const struct grid_exec *exec)
{
    uint64_t now_ms = grid_now_ms();
    return now_ms - GRID_MIN(exec->idle_since_ms, now_ms);
}

static bool needs_collecting(const struct grid_worker *worker)
{
    const struct grid_ring_control *control = worker->ring.control;
    return (!worker->serving && control->phase == GRID_RING_SERVING) ||
           control->progress_entry != 0 || (control->retiring && !worker->single_use);
}

/* Waking costs as much as a hundred quick tasks, so the node lets the results of a backlog gather.
 * The rest of it keeps the worker busy meanwhile. */
static uint64_t unawaited_count(const struct grid_worker *worker)
{
    size_t backlog = grid_worker_entry_count(worker);
    return backlog < GATHER_BACKLOG_MIN
               ? 0
               : GRID_MIN(backlog / 2, GATHER_NS / GRID_MAX(worker->task_ns, 1));
}

uint64_t grid_exec_before_sleep(struct grid_exec *exec)
{
    if (exec->busy_count > 0 && exec->now_ns < exec->spin_until_ns &&
        grid_spin_on(&exec->spin, exec->spin_until_ns))
        return 0;
    uint64_t due_ms = exec->is_held ? GRID_NEVER : exec->recheck_ms;
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link) {
        if (worker->dead)
            continue;
        uint64_t count = unawaited_count(worker);
        bool may_sleep = grid_ring_node_sleeps(&worker->ring, worker->ring.head + count);
        if ((!may_sleep || needs_collecting(worker)) && !worker->leaving)
            return 0;
        if (count > 0) /* in case one of them is slow */
            due_ms = GRID_MIN(due_ms, grid_exec_now_ms(exec) + GATHER_MS);
    }
    return due_ms;
}

void grid_exec_after_sleep(struct grid_exec *exec)
{
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link)
        grid_ring_node_wakes(&worker->ring);
}
