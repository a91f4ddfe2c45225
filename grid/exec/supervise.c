/* Starting and stopping workers, and deciding which call fails when one dies. */
#include "internal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"

enum {
    TEARDOWN_MS = 5000,
    EXPLAIN_MS = 3000,
    BUSY_AUDIT_MS = 250,
    IDLE_AUDIT_MS = 5000,
    CLAIM_MS = 5000,
    UNMEASURED_SIZE = 1 << 20
};

static void set_kill_timer(struct grid_worker *worker, uint64_t after_ms)
{
    grid_timer_set(worker->pool->exec->timers, &worker->kill_timer,
                   grid_deadline(grid_now_ms(), after_ms));
}

/* Closes all that ties it to its process. */
static void disconnect(struct grid_worker *worker)
{
    struct grid_exec *exec = worker->pool->exec;
    grid_timer_set(exec->timers, &worker->kill_timer, GRID_NEVER);
    grid_timer_set(exec->timers, &worker->audit_timer, GRID_NEVER);
    grid_timer_set(exec->timers, &worker->memory.timer, GRID_NEVER);
    grid_poller_close(&worker->wake_poller);
    grid_poller_close(&worker->output_poller);
    grid_fd_close(&worker->ring.wake_fd);
    grid_child_close(&worker->child);
    if (worker->scratch)
        grid_scratch_release(worker->scratch);
    if (worker->owner)
        exec->on_worker_ended(worker->owner);
    worker->scratch = worker->owner = NULL;
}

static void destroy(struct grid_worker *worker)
{
    worker->leaving = true;
    worker->ring.head = worker->ring.tail;
    grid_worker_update(worker);
    disconnect(worker);
    grid_list_remove(&worker->link);
    assert(worker->pool->exec->worker_count > 0 && !worker->busy && worker->slots_held == 0);
    worker->pool->exec->worker_count--;
    grid_pool_remove_worker(worker->pool);
    grid_ring_fini(&worker->ring);
    grid_buffer_fini(&worker->cause);
    free(worker);
}

void grid_worker_retire(struct grid_worker *worker)
{
    assert(!worker->busy);
    worker->leaving = true;
    grid_worker_update(worker);
    worker->ring.control->retiring = 1;
    grid_ring_wake_worker(&worker->ring);
    set_kill_timer(worker, TEARDOWN_MS);
}

void grid_worker_wind_down(struct grid_worker *worker)
{
    if (worker->leaving)
        return;
    worker->single_use = true;
    worker->busy ? grid_worker_take_back(worker, 1) : grid_worker_retire(worker);
}

void grid_worker_kill(struct grid_worker *worker, enum grid_status status, const char *format, ...)
{
    if (worker->dead || worker->cause_status != GRID_OK)
        return;
    char text[GRID_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    grid_buffer_append(&worker->cause, grid_bytes_text(text));
    worker->cause_status = status;
    worker->leaving = true;
    grid_worker_update(worker);
    grid_child_kill(&worker->child);
}

void grid_worker_fail_running(struct grid_worker *worker)
{
    assert(worker->dead);
    struct grid_call **place = grid_worker_call(worker, worker->ring.head);
    struct grid_call *call = *place;
    if (!call)
        return;
    *place = NULL;
    struct grid_exec *exec = worker->pool->exec;
    grid_ring_describe_task(&worker->ring, &worker->cause);
    if (worker->cause_status == GRID_ERR_CRASHED && call->task && exec->on_crash)
        exec->on_crash(exec, call, &worker->cause);
    const char *cause = grid_buffer_text(&worker->cause);
    exec->crashed_count += worker->cause_status == GRID_ERR_CRASHED;
    grid_log(GRID_LOG_WARN, "%s %s %s %s", worker->pool->manifest.name,
             worker->pool->manifest.version, call->task ? call->task->name : "on trial", cause);
    grid_call_fail(call, worker->cause_status, "%s", cause);
}

static void on_explained(void *owner, int events)
{
    (void)events;
    struct grid_worker *worker = owner;
    siginfo_t end;
    if (!grid_child_reap(&worker->child, &end))
        return;
    char frames[GRID_MESSAGE_SIZE];
    ssize_t size = read(worker->child.output_fd, frames, sizeof frames);
    if (size > 0 && end.si_code == CLD_EXITED && end.si_status == 0)
        grid_buffer_append(&worker->cause, grid_bytes_of(frames, (size_t)size));
    grid_worker_fail_running(worker);
    destroy(worker);
}

static void find_cause(struct grid_worker *worker, const struct grid_crash *crash,
                       const siginfo_t *end)
{
    const struct grid_ring_control *control = worker->ring.control;
    if (worker->cause_status != GRID_OK)
        return;
    worker->cause_status = worker->serving ? GRID_ERR_CRASHED : GRID_ERR_MODULE;
    if (!worker->serving && control->phase == GRID_RING_FAILED) {
        grid_buffer_printf(&worker->cause, "cannot load: %.*s", (int)sizeof control->failure,
                           control->failure);
        return;
    }
    grid_buffer_printf(&worker->cause, worker->serving ? "crashed: " : "crashed as it loaded: ");
    grid_crash_describe(crash, end, grid_pool_memory(worker->pool), &worker->cause);
}

/* Whether it died because the machine lacked a resource, before any of its module's code had
 * run. */
static bool find_fault(struct grid_worker *worker, const siginfo_t *end)
{
    const struct grid_ring_control *control = worker->ring.control;
    if (worker->serving || worker->cause_status != GRID_OK || worker->abandoned ||
        (control->phase != GRID_RING_STARTING && !control->shortage))
        return false;
    worker->cause_status = GRID_ERR_SYSTEM;
    if (control->phase == GRID_RING_FAILED) {
        grid_buffer_printf(&worker->cause, "could not start: %.*s", (int)sizeof control->failure,
                           control->failure);
    } else {
        grid_buffer_printf(&worker->cause, "could not start: ");
        grid_crash_describe(&(struct grid_crash){0}, end, 0, &worker->cause);
    }
    grid_fail(GRID_ERR_SYSTEM, "a worker %s", grid_buffer_text(&worker->cause));
    grid_exec_note_fault(worker->pool->exec);
    return true;
}

/* Only the running call fails. If none had started, the first does, unless the worker had finished
 * others: otherwise a module that dies between tasks would be restarted for ever. Those behind it
 * can have started only if the ring is corrupt, and then they must not run again. */
static void requeue_unstarted(struct grid_worker *worker)
{
    struct grid_ring *ring = &worker->ring;
    bool is_head_unstarted =
        grid_ring_head_state(ring) == GRID_ENTRY_QUEUED && worker->served_count > 0;
    while (grid_worker_entry_count(worker) > (is_head_unstarted ? 0 : 1)) {
        bool unstarted = grid_ring_take_back(ring);
        ring->tail -= !unstarted;
        struct grid_call *call = *grid_worker_call(worker, ring->tail);
        *grid_worker_call(worker, ring->tail) = NULL;
        if (call && unstarted)
            grid_call_requeue(call);
        else if (call)
            grid_call_fail(call, GRID_ERR_UNKNOWN,
                           "may or may not have run: another task spoilt its worker's memory");
    }
}

/* The worker keeps its slot until the crash is explained, which bounds the explainers. */
static void on_worker_exit(void *owner, int events)
{
    (void)events;
    struct grid_worker *worker = owner;
    siginfo_t end;
    if (!grid_child_reap(&worker->child, &end))
        return;
    worker->leaving = true;
    worker->pool->exec->now_ns = grid_now_ns();
    grid_worker_drain_output(worker);
    grid_worker_collect(worker);
    if (find_fault(worker, &end))
        grid_worker_take_back(worker, 0);
    worker->dead = true;
    requeue_unstarted(worker);
    grid_worker_update(worker);

    struct grid_crash crash = worker->ring.control->crash;
    find_cause(worker, &crash, &end);
    disconnect(worker);
    if (*grid_worker_call(worker, worker->ring.head) && crash.frame_count > 0 &&
        worker->pool->error.status == GRID_OK &&
        grid_child_start_explainer(worker, &crash, on_explained) == GRID_OK) {
        set_kill_timer(worker, EXPLAIN_MS);
        return;
    }
    grid_worker_fail_running(worker);
    destroy(worker);
}

static void on_kill_timer(struct grid_timer *timer)
{
    struct grid_worker *worker = GRID_OWNER(timer, struct grid_worker, kill_timer);
    uint64_t limit_ms = worker->pool->exec->settings->start_timeout_ms;
    if (worker->abandoned || worker->leaving) {
        worker->leaving = true;
        grid_worker_update(worker);
        grid_child_kill(&worker->child);
    } else if (worker->ring.control->phase != GRID_RING_SERVING) {
        grid_worker_kill(
            worker, GRID_ERR_MODULE,
            "cannot load: a constructor or its init hook timed out after %s (the node's "
            "--start-timeout)",
            grid_duration_text(limit_ms).text);
    }
}

/* It has been stopped or frozen between two tasks. One that is stopped within a task is left to
 * whoever may be debugging it, and to the task's time limit. */
static void replace_if_stuck(struct grid_worker *worker)
{
    if (!worker->serving || grid_ring_head_state(&worker->ring) > GRID_ENTRY_QUEUED)
        return;
    bool is_late = worker->busy && grid_exec_now_ms(worker->pool->exec) >=
                                       worker->head_since_ns / 1000000 + CLAIM_MS;
    if (!is_late && !grid_child_is_stopped(&worker->child))
        return;
    grid_worker_take_back(worker, 0);
    if (worker->busy)
        return;
    grid_log(GRID_LOG_WARN, "worker %d of %s takes no work, and is replaced", worker->child.pid,
             worker->pool->manifest.name);
    grid_worker_kill(worker, GRID_ERR_SYSTEM, "was killed: it took no work");
}

static void on_audit_timer(struct grid_timer *timer)
{
    struct grid_worker *worker = GRID_OWNER(timer, struct grid_worker, audit_timer);
    struct grid_exec *exec = worker->pool->exec;
    uint64_t now_ms = grid_exec_now_ms(exec);
    uint64_t retire_ms =
        grid_deadline(worker->head_since_ns / 1000000, exec->settings->idle_timeout_ms);
    if (!worker->leaving)
        replace_if_stuck(worker);
    if (worker->leaving)
        return;
    if (!worker->busy && now_ms >= retire_ms) {
        grid_worker_retire(worker);
        return;
    }
    grid_scratch_audit(worker->scratch);
    grid_timer_set(exec->timers, timer,
                   worker->busy ? now_ms + BUSY_AUDIT_MS
                                : GRID_MIN(now_ms + IDLE_AUDIT_MS, retire_ms));
}

void grid_worker_audit_soon(struct grid_worker *worker)
{
    struct grid_exec *exec = worker->pool->exec;
    uint64_t at_ms = grid_exec_now_ms(exec) + BUSY_AUDIT_MS;
    if (grid_timer_time(&worker->audit_timer) > at_ms)
        grid_timer_set(exec->timers, &worker->audit_timer, at_ms);
}

/* The worker shares this descriptor's flags and could make it blocking, hence RWF_NOWAIT. */
static void on_wake(void *owner, int events)
{
    (void)events;
    struct grid_worker *worker = owner;
    eventfd_t count;
    if (preadv2(worker->ring.wake_fd, &(struct iovec){&count, sizeof count}, 1, -1, RWF_NOWAIT) <
            0 &&
        errno != EAGAIN)
        grid_worker_kill(worker, GRID_ERR_SYSTEM, "was killed: its wake-ups cannot be read");
}

/* `fds` gets the worker's ends of the ring and the sockets, which are the caller's to close. */
static enum grid_status launch(struct grid_worker *worker, int fds[3])
{
    struct grid_exec *exec = worker->pool->exec;
    int sockets[2];
    GRID_TRY(grid_ring_create(&worker->ring, &fds[0]));
    worker->ring.wake_fd = eventfd(0, EFD_CLOEXEC);
    if (worker->ring.wake_fd < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return grid_fail_errno("cannot make a worker's descriptors");
    fds[1] = sockets[1];
    GRID_TRY(exec->on_worker_started(exec, worker, sockets[0], &worker->owner));
    if (exec->open_descriptor_socket)
        GRID_TRY(exec->open_descriptor_socket(exec, worker->owner, &fds[2]));
    GRID_TRY(
        grid_poller_new(exec->loop, worker->ring.wake_fd, on_wake, worker, &worker->wake_poller));
    GRID_TRY(grid_scratch_new(worker, &worker->scratch));
    GRID_TRY(grid_child_start_worker(
        worker, (int[]){worker->pool->fd, fds[0], worker->ring.wake_fd, fds[2], fds[1]},
        grid_scratch_path(worker->scratch), on_worker_exit));
    return grid_poller_new(exec->loop, worker->child.output_fd, grid_worker_on_output, worker,
                           &worker->output_poller);
}

static enum grid_status start(struct grid_pool *pool, unsigned slots, struct grid_worker **started)
{
    struct grid_exec *exec = pool->exec;
    GRID_TRY(grid_exec_check_machine(exec));
    struct grid_worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return grid_fail_memory();
    grid_pool_add_worker(pool, worker);
    worker->size = UNMEASURED_SIZE;
    worker->slots = slots;
    worker->child.pid_fd = worker->child.output_fd = worker->ring.wake_fd = -1;
    worker->kill_timer.on_due = on_kill_timer;
    worker->audit_timer.on_due = on_audit_timer;
    grid_list_init(&worker->state_link);
    grid_list_init(&worker->pool_link);
    grid_list_append(&exec->workers, &worker->link);
    exec->worker_count++;
    exec->started_count++;

    int fds[] = {-1, -1, -1};
    enum grid_status status = launch(worker, fds);
    for (size_t i = 0; i < GRID_COUNT(fds); i++)
        grid_fd_close(&fds[i]);
    if (status != GRID_OK) {
        destroy(worker);
        return status;
    }
    grid_log(GRID_LOG_DEBUG, "started worker %d for %s %s", worker->child.pid, pool->manifest.name,
             pool->manifest.version);
    set_kill_timer(worker, exec->settings->start_timeout_ms);
    *started = worker;
    return GRID_OK;
}

enum grid_status grid_worker_start(struct grid_pool *pool, unsigned slots,
                                   struct grid_worker **started)
{
    enum grid_status status = start(pool, slots, started);
    if (status != GRID_OK)
        grid_exec_note_fault(pool->exec);
    return status;
}
