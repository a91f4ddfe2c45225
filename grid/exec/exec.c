#include "internal.h"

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
    return grid_ring_head_state(&worker->ring) == GRID_ENTRY_DONE ||
           (!worker->serving && control->phase == GRID_RING_SERVING) ||
           control->progress_entry != 0 || (control->retiring && !worker->single_use);
}

uint64_t grid_exec_before_sleep(struct grid_exec *exec)
{
    if (exec->busy_count > 0 && exec->now_ns < exec->spin_until_ns &&
        grid_spin_on(&exec->spin, exec->spin_until_ns))
        return 0;
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link) {
        if (worker->dead)
            continue;
        grid_ring_node_sleeps(&worker->ring);
        if (needs_collecting(worker) && !worker->leaving)
            return 0;
    }
    return exec->is_held ? GRID_NEVER : exec->recheck_ms;
}

void grid_exec_after_sleep(struct grid_exec *exec)
{
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link)
        grid_ring_node_wakes(&worker->ring);
}
