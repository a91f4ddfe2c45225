/* The memory cap, on what a worker has touched. The kernel's limits count what is only mapped, and
 * a cgroup takes privileges that a node does not have, so the node measures. The nearer a busy
 * worker is to its cap the sooner it looks again, which bounds how far past it one can get. */
#include "internal.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/sanitizer.h"
#include "base/units.h"

enum {
    GROWTH_PER_MS = 4 << 20, /* more than one core can touch */
    INTERVAL_MIN_MS = 2,
    INTERVAL_MAX_MS = 250,
    IDLE_INTERVAL_MS = 1000,
    THREAD_COST = 256 << 10 /* for the kernel's share, and so that the cap bounds their number */
};

static uint64_t field(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    return line ? strtoull(line + strlen(name), NULL, 10) : 0;
}

/* Files that it has mapped do not count, and the ring is in *shared. Zero if the thread has ended.
 */
static uint64_t read_use(const char *path, uint64_t *shared)
{
    struct grid_buffer file = {0};
    grid_file_read(path, GRID_SMALL_FILE_MAX, &file);
    const char *status = grid_buffer_text(&file);
    uint64_t kib =
        field(status, "\nRssAnon:") + field(status, "\nVmSwap:") + field(status, "\nVmPTE:");
    uint64_t used = kib ? (kib << 10) + field(status, "\nThreads:") * THREAD_COST : 0;
    *shared = field(status, "\nRssShmem:") << 10;
    grid_buffer_fini(&file);
    return used;
}

/* Any thread has the figures of all, and the first may have ended before the others. */
static uint64_t measure(pid_t pid, uint64_t *shared)
{
    char path[48];
    glob_t threads;
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    uint64_t used = read_use(path, shared);
    snprintf(path, sizeof path, "/proc/%d/task/*/status", pid);
    if (used || glob(path, GLOB_NOSORT, NULL, &threads) != 0)
        return used;
    for (size_t i = 0; i < threads.gl_pathc && !used; i++)
        used = read_use(threads.gl_pathv[i], shared);
    globfree(&threads);
    return used;
}

static void kill_for_memory(struct grid_worker *worker)
{
    bool is_loading = worker->ring.control->phase != GRID_RING_SERVING;
    grid_worker_kill(worker, is_loading ? GRID_ERR_MODULE : GRID_ERR_CRASHED,
                     "%s: it ran out of memory (the cap is %s: raise it with GRID_NEEDS_MEMORY)",
                     is_loading ? "cannot load" : "crashed",
                     grid_size_text(grid_pool_memory(worker->pool)).text);
}

/* The running task is killed only if it is the one that took too much. If an earlier one may have,
 * the worker retires after this task instead, unless that takes more. */
static void on_timer(struct grid_timer *timer)
{
    struct grid_worker *worker = GRID_OWNER(timer, struct grid_worker, memory.timer);
    struct grid_memory_use *memory = &worker->memory;
    uint64_t shared, used = measure(worker->child.pid, &shared),
                     cap = grid_pool_memory(worker->pool);
    bool same_task = worker->served_count == memory->served_count &&
                     grid_ring_head_state(&worker->ring) != GRID_ENTRY_DONE;
    if (used > cap && same_task && used > memory->used)
        kill_for_memory(worker);
    else if (used > cap)
        grid_worker_wind_down(worker);

    uint64_t room_ms = (cap - GRID_MIN(used, cap)) / GROWTH_PER_MS / worker->slots;
    memory->used = used;
    memory->served_count = worker->served_count;
    memory->interval_ms = GRID_MIN(GRID_MAX(room_ms, INTERVAL_MIN_MS), INTERVAL_MAX_MS);
    grid_timer_set(worker->pool->exec->timers, timer,
                   grid_now_ms() +
                       (worker->busy || used > cap ? memory->interval_ms : IDLE_INTERVAL_MS));
    grid_worker_note_size(worker, used + shared);
}

void grid_memory_measure_soon(struct grid_worker *worker)
{
    struct grid_exec *exec = worker->pool->exec;
    struct grid_memory_use *memory = &worker->memory;
    uint64_t at_ms = grid_exec_now_ms(exec) + GRID_MAX(memory->interval_ms, INTERVAL_MIN_MS);
    memory->timer.on_due = on_timer;
    if (!GRID_SANITIZED && !worker->dead && grid_timer_time(&memory->timer) > at_ms)
        grid_timer_set(exec->timers, &memory->timer, at_ms);
}
