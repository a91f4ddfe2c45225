/* What the files of this folder share. exec.h defines the terms. */
#pragma once

#include <assert.h>

#include "base/process.h"
#include "exec.h"
#include "loop/poller.h"
#include "wire/requests.h"

/* The flows of one tree, which have one turn between them. */
struct grid_share {
    struct grid_table_entry entry; /* its key is their tree */
    struct grid_list link;         /* among the ready */
    struct grid_list flows, ready; /* all; those with a call that may start, the deepest first */
    uint64_t deadlock_ms;          /* when nested work that is held back starts anyway */
};

struct grid_flow_key {
    struct grid_caller *caller;
    struct grid_pool *pool;
    uint64_t tree, destination;
    unsigned depth;
    const struct grid_manifest_task *aside; /* if it has only this task's calls, set aside */
};

struct grid_flow {
    struct grid_flow_key key;
    struct grid_share *share;
    struct grid_list ready_link, caller_link, share_link, pool_link;
    struct grid_list calls; /* those that no worker has */
    size_t queued_count, offloaded_count;
    size_t call_count; /* with those that workers have */
};

/* A child process, and the pipe that it prints to. */
struct grid_child {
    pid_t pid; /* zero once it has been reaped */
    int pid_fd, output_fd;
    struct grid_poller *exit_poller;
};

struct grid_scratch;

struct grid_memory_use {
    struct grid_timer timer;
    uint64_t interval_ms;
    uint64_t used, served_count; /* as it was last measured */
};

struct grid_worker {
    struct grid_list link;       /* among all */
    struct grid_list state_link; /* among the busy or the idle */
    struct grid_list pool_link;  /* among its pool's idle */
    struct grid_pool *pool;
    void *owner;

    struct grid_child child; /* the worker, and after a crash the process that explains it */
    struct grid_poller *wake_poller, *output_poller;
    struct grid_scratch *scratch;
    struct grid_timer kill_timer, audit_timer;
    struct grid_memory_use memory;
    uint64_t size; /* the memory that retiring it would free */

    bool serving;    /* it has loaded its module */
    bool single_use; /* it retires after one call */
    bool waiting;
    bool abandoned; /* its running call has ended without it */
    bool leaving;   /* it gets no more work */
    bool dead;
    bool muted;        /* its output is not being read */
    bool needs_waking; /* it has entries that it may not have been woken for */
    bool busy;

    unsigned slots, slots_held; /* what each of its tasks fills, and what it counts for now */
    unsigned depth;
    uint64_t task_ns;       /* the estimate for its entries */
    uint64_t head_since_ns; /* when its oldest entry became the oldest, or it fell idle */
    uint64_t served_count;
    uint64_t moved_at; /* its first entry in this pool, or zero if it has had no other */

    struct grid_buffer cause; /* why it was killed, or how it died */
    enum grid_status cause_status;

    struct grid_ring ring;
    struct grid_call *calls[GRID_RING_ENTRIES]; /* NULL where a call has ended early */
};

static inline uint64_t grid_exec_now_ms(const struct grid_exec *exec)
{
    return exec->now_ns / 1000000;
}

static inline struct grid_call *grid_flow_first(const struct grid_flow *flow)
{
    return grid_list_first(&flow->calls, struct grid_call, link);
}

/* Those that were passed over keep their places at the front. */
static inline void grid_put_back(struct grid_list *list, struct grid_list *passed)
{
    for (struct grid_list *front = list; !grid_list_empty(passed); front = front->next)
        grid_list_prepend(front, grid_list_shift(passed));
}

static inline size_t grid_worker_entry_count(const struct grid_worker *worker)
{
    return worker->ring.tail - worker->ring.head;
}

static inline struct grid_call **grid_worker_call(struct grid_worker *worker, uint64_t entry)
{
    return &worker->calls[entry % GRID_RING_ENTRIES];
}

/* pool.c */

uint64_t grid_pool_memory(const struct grid_pool *pool);
unsigned grid_pool_slots(const struct grid_pool *pool, const struct grid_manifest_task *task);

/* Each worker holds its pool. */
void grid_pool_add_worker(struct grid_pool *pool, struct grid_worker *worker);
void grid_pool_remove_worker(struct grid_pool *pool);

/* fair_queue.c */

enum grid_status grid_flows_init(struct grid_exec *exec);
void grid_flows_fini(struct grid_exec *exec);

/* Finds or makes it, and a call must then enter it. NULL if there is no memory. */
struct grid_flow *grid_flow_provide(const struct grid_flow_key *key);
void grid_flow_enter(struct grid_flow *flow, struct grid_call *call);
void grid_flow_leave(struct grid_call *call);

/* Puts the flow last among its share's ready ones, or takes it out, as its state demands. */
void grid_flow_update(struct grid_flow *flow);

/* Puts it, and its share, behind the others. */
void grid_flow_end_turn(struct grid_flow *flow);

void grid_call_dequeue(struct grid_call *call);

/* Moves a call that may not start yet out of the way of its flow's other tasks. Returns whether it
 * has moved, which it does once. */
bool grid_call_set_aside(struct grid_call *call);

/* call.c */

/* Returns a call that a worker never started to the front of its flow. */
void grid_call_requeue(struct grid_call *call);

/* Gives one that waits in its flow to another build, if that has such a task. */
void grid_call_move(struct grid_call *call, struct grid_pool *pool);

/* It is now the one that its worker runs, so its run time counts from here. */
void grid_call_begin(struct grid_call *call);

/* The worker, if it had one, must have let go of it. */
void grid_call_finish(struct grid_call *call, enum grid_status status, struct grid_bytes body);

/* The same with a message, which gets the task's name in front. */
void grid_call_fail(struct grid_call *call, enum grid_status status, const char *format, ...)
    GRID_PRINTF(3, 4);

/* offload.c */

void grid_call_end_offload(struct grid_call *call);

/* schedule.c */

void grid_schedule(struct grid_exec *exec);

/* blocked_workers.c */

/* For a node that is past its cap on waiting workers. */
bool grid_waiting_holds_back(struct grid_exec *exec, const struct grid_call *call);

/* reservation.c */

/* Has the flow's first call go before others, unless another's does already. */
void grid_reserve(struct grid_exec *exec, struct grid_flow *flow, unsigned slots);

/* Whether a call of another flow may start, if it takes so long. */
bool grid_reservation_allows(struct grid_exec *exec, uint64_t task_ns);

/* exhaustion.c */

/* Fails if a worker is not to be started. */
enum grid_status grid_exec_check_machine(const struct grid_exec *exec);

/* worker.c: a live worker and its entries */

/* False if its ring has no room. */
bool grid_worker_offer(struct grid_worker *worker, struct grid_call *call);

/* Finishes the calls that are done, and passes on the progress of the one that runs. */
void grid_worker_collect(struct grid_worker *worker);

/* Requeues the entries that it has not started, but for the oldest `keep`. */
void grid_worker_take_back(struct grid_worker *worker, size_t keep);

/* Lets go of a call that it has started, asks the task to stop, and kills it if it does not. */
void grid_worker_abandon(struct grid_worker *worker, struct grid_call *call);

/* Brings its lists and slots in line with its entries and flags. */
void grid_worker_update(struct grid_worker *worker);

void grid_worker_on_output(void *worker, int events);

/* Reads what is left in the pipe of a worker that has died. */
void grid_worker_drain_output(struct grid_worker *worker);

/* idle_workers.c */

/* The one that ran last, whose caches are warmest: of the pool's own, or else of those that can
 * move to it. NULL if there is none. */
struct grid_worker *grid_idle_find(struct grid_pool *pool, unsigned slots);

unsigned grid_idle_count_spinning(const struct grid_exec *exec);

/* Retires those that have been idle longest, until the rest are within the node's limits. */
void grid_idle_limit(struct grid_exec *exec);

void grid_worker_note_size(struct grid_worker *worker, uint64_t size);

/* supervise.c: starting workers, and handling their exits */

/* Libraries size their thread pools as they load, so a worker runs tasks of one number of slots.
 * A failure is noted as a fault of the machine. */
enum grid_status grid_worker_start(struct grid_pool *pool, unsigned slots,
                                   struct grid_worker **started);

/* Lets it run its teardown hook and exit. It must have no entries. */
void grid_worker_retire(struct grid_worker *worker);

/* Has it retire once its oldest entry, if it has any, is done. */
void grid_worker_wind_down(struct grid_worker *worker);

/* Its running call, if any, will fail with this status and text. */
void grid_worker_kill(struct grid_worker *worker, enum grid_status status, const char *format, ...)
    GRID_PRINTF(3, 4);

/* Fails the call that a dead worker was running, with as much of the cause as is known by now. */
void grid_worker_fail_running(struct grid_worker *worker);

/* Has its scratch folder measured soon, now that it has work. */
void grid_worker_audit_soon(struct grid_worker *worker);

/* spawn.c */

/* `fds` are the descriptors from GRID_FD_MODULE on. Even on failure the child is for closing. */
enum grid_status grid_child_start_worker(struct grid_worker *worker, const int *fds,
                                         const char *scratch, grid_poller_callback *on_exit);
enum grid_status grid_child_start_explainer(struct grid_worker *worker,
                                            const struct grid_crash *crash,
                                            grid_poller_callback *on_exit);
void grid_child_kill(const struct grid_child *child);

bool grid_child_is_stopped(const struct grid_child *child);

/* `scratch` may be NULL. */
void grid_child_make_environment(struct grid_argv *environment, const char *scratch);

/* False if it has not ended yet. */
bool grid_child_reap(struct grid_child *child, siginfo_t *end);
void grid_child_close(struct grid_child *child);

/* memory.c */

/* Has its memory measured soon, now that it has work, and from then on. */
void grid_memory_measure_soon(struct grid_worker *worker);

/* scratch.c */

/* Chooses the folder, which the worker itself makes. */
enum grid_status grid_scratch_new(struct grid_worker *worker, struct grid_scratch **scratch);
const char *grid_scratch_path(const struct grid_scratch *scratch);

/* Measures it off the loop, and kills the worker if it is over the cap. */
void grid_scratch_audit(struct grid_scratch *scratch);

/* Removes the folder and frees the struct, in its own time. */
void grid_scratch_release(struct grid_scratch *scratch);
