/* Running calls on this node: slots, the order of work, and the worker processes.
 *
 * - A pool is one build of a module with one choice of data sets, and its workers. An idle worker
 *   may move to another pool of its build.
 * - A caller is a source of calls, such as a client's session or the job dispatcher.
 * - A tree is all that one client or job has asked for, with the calls that those tasks have made
 *   in turn. A call's depth is how deeply it is nested there.
 * - A flow, as in fair queueing, is the queue of one caller's calls to one pool, at one depth of
 *   one tree.
 * - A share holds the flows of one tree. Shares take turns, round-robin. Within a share deeper
 *   flows go first, and those of one depth take turns.
 * - A call that waits for more than a free slot is set aside: it moves to a flow that has only its
 *   task's calls, so that it does not block those behind it.
 *
 * Nothing is scheduled as it arrives. The node calls grid_exec_step once each turn of its loop, so
 * that work is handed over in batches. */
#pragma once

#include "base/spin.h"
#include "base/table.h"
#include "loop/background.h"
#include "loop/timer.h"
#include "metrics.h"
#include "module/attached_data_sets.h"
#include "ring/ring.h"

struct grid_call;
struct grid_flow;
struct grid_worker;

struct grid_exec_settings {
    uint64_t slots;
    uint64_t max_waiting;
    uint64_t memory, max_memory;
    uint64_t idle_memory, max_idle; /* the size and the number of idle workers */
    uint64_t scratch_size;
    uint64_t start_timeout_ms, idle_timeout_ms;
    bool no_sandbox, allow_network;
    struct grid_texts read_grants, write_grants, tags;
    const char *scratch_folder, *blob_folder, *worker_path;
};

/* reservation.c */
struct grid_reservation {
    struct grid_flow *flow; /* NULL if there is none */
    unsigned slots;
    uint64_t made_ns, drain_ns;
};

/* exhaustion.c */
struct grid_fault {
    struct grid_outcome cause;
    uint64_t since_ms, checked_ms;
    struct grid_timer timer;
    struct grid_background_work background;
};

struct grid_exec {
    /* The owner's. A worker's socket is the owner's from the call on, whatever it returns. */
    enum grid_status (*on_worker_started)(struct grid_exec *exec, struct grid_worker *worker,
                                          int fd, void **owner);
    void (*on_worker_ended)(void *owner);
    /* Optional. Makes the worker's descriptor socket, whose end *fd the executor then closes. */
    enum grid_status (*open_descriptor_socket)(struct grid_exec *exec, void *owner, int *fd);
    void (*on_recall)(void *outbound); /* its call is ending without it */
    /* Optional. It may add to the cause, which the call is about to fail with. */
    void (*on_crash)(struct grid_exec *exec, const struct grid_call *call,
                     struct grid_buffer *cause);

    bool is_held;          /* it starts nothing */
    bool offloads_all;     /* it starts only what is nested or placed here, and offloads the rest */
    bool has_peers;        /* which could take its work */
    size_t spare_fd_count; /* that clients could have and do not; idle workers may take half */

    const struct grid_exec_settings *settings;
    uv_loop_t *loop;
    struct grid_timers *timers;
    struct grid_background thread; /* measures and removes scratch folders */
    uint64_t now_ns;               /* as of this turn */
    unsigned cores;

    struct grid_table shares;
    struct grid_list ready; /* shares with a call that may start, in the order of their turns */
    struct grid_list unschedulable; /* flows whose calls can start only on another node */
    struct grid_list spare_flows, spare_shares;
    struct grid_reservation reservation;

    struct grid_list workers, busy, idle; /* all; those with entries; those without, oldest first */
    size_t worker_count, busy_count, idle_count, waiting_count, call_count, offloaded_count;
    uint64_t slots_used, idle_size;
    uint64_t started_count, finished_count, crashed_count, root_count;
    struct grid_metrics metrics;
    uint64_t recheck_ms;    /* when time alone may have changed what can be scheduled */
    uint64_t idle_since_ms; /* since when work has waited beside free slots, or GRID_NEVER */
    struct grid_fault fault;
    struct grid_spin spin;
    uint64_t spin_until_ns; /* for the result of a worker that had to be woken */
};

/* What the pools of one build share. */
struct grid_image {
    int fd; /* its verified, sealed file, or -1 */
    size_t pool_count;
    bool has_passed_trial; /* the owner's */
};

struct grid_pool {
    struct grid_exec *exec;
    struct grid_hash hash;
    struct grid_manifest manifest;
    struct grid_image *image;
    int fd; /* its image's; -1 until its calls may start */
    size_t worker_count;
    size_t hold_count;                  /* by its owners, flows and workers */
    uint64_t *task_ns;                  /* how long each task has been taking, or zero */
    struct grid_task_metrics **metrics; /* each task's, once it has run */
    uint64_t endings[GRID_ENDING_COUNT];
    struct grid_list flows, idle;
    struct grid_outcome error;         /* set for good by grid_pool_fail */
    struct grid_outcome unschedulable; /* a failure while it cannot run on this node */
    bool is_held_back;                 /* its calls wait, though it has its file */
    struct grid_attachments data;

    /* The owner's. */
    uint64_t serial; /* zero until it is listed */
    bool was_tried;
    size_t promised_count; /* of calls that are about to be submitted */
};

/* Where calls come from. */
struct grid_caller {
    struct grid_list flows;

    /* Its owner sets this to zero if the calls come from many clients. Each is then the root of a
     * tree, though all have one share. */
    uint32_t serial;
    uint64_t tree; /* of its calls that name none; the same number on every node */
    bool paused;
    bool offloads_all; /* as in grid_exec, for this caller alone */
};

struct grid_call_hooks {
    /* Called once, and must not cancel other calls. The body is the result or a message, and a
     * worker may still be changing it. The call is then the owner's again. */
    void (*on_done)(struct grid_call *call, enum grid_status status, struct grid_bytes body);

    /* While the first says no, a task that goes on printing is made to wait. */
    bool (*has_room_for_output)(struct grid_call *call);
    void (*on_output)(struct grid_call *call, struct grid_bytes text);
    void (*on_progress)(struct grid_call *call, uint64_t done, uint64_t total);
};

struct grid_call {
    /* The owner sets these. */
    const struct grid_call_hooks *hooks;
    const struct grid_manifest_task *task;
    struct grid_bytes input;
    unsigned flags; /* grid_call_flag */
    unsigned depth;
    uint64_t timeout_ms;   /* from now to the result, or zero */
    uint64_t run_limit_ms; /* from its start, or zero */
    struct grid_call *parent;
    uint64_t work;                     /* the attempt at a job that it is, or zero */
    uint64_t tree;                     /* zero for its caller's */
    uint64_t destination;              /* the only other node that may run it, or zero */
    struct grid_attempt attempt;       /* that it is, or is part of */
    struct grid_call_objects *objects; /* or NULL */

    struct grid_pool *pool;
    struct grid_flow *flow;
    struct grid_list link; /* in the flow, until a worker has it */
    struct grid_worker *worker;
    uint64_t entry;
    void *outbound;        /* while it is offloaded */
    unsigned return_count; /* how often it has been offloaded in vain */
    uint64_t deadline_ms;
    struct grid_timer timer;
    struct grid_list children, sibling;
    bool orphaned;
    bool has_transient_failure; /* of a child, which a retry might not meet */
};

/* A map's window of calls is larger than a core's cache, and waiting for one to be fetched takes
 * longer than all that is done with it. So each loop over calls asks for a later one's memory. */
static inline void grid_prefetch(const void *memory, size_t size)
{
    for (size_t at = 0; at < size + 63; at += 64)
        __builtin_prefetch((const char *)memory + at, 1);
}

/* Set the owner's callbacks first. The settings and timers are borrowed. */
enum grid_status grid_exec_init(struct grid_exec *exec, uv_loop_t *loop, struct grid_timers *timers,
                                const struct grid_exec_settings *settings);

/* With no call left: retires the workers, and returns whether all is now gone. */
bool grid_exec_wind_down(struct grid_exec *exec);
void grid_exec_close(struct grid_exec *exec);

/* Each turn of the loop: collect results, fire the timers, and hand out work. Then, just before
 * the loop sleeps, ask the workers to wake it; that returns when it must turn again at the latest.
 * After the sleep, spare them the trouble. */
void grid_exec_step(struct grid_exec *exec);
uint64_t grid_exec_before_sleep(struct grid_exec *exec);
void grid_exec_after_sleep(struct grid_exec *exec);

/* The slots that no running task fills. Whoever asks whether a slot is free asks this. */
static inline uint64_t grid_exec_free_slots(const struct grid_exec *exec)
{
    return exec->settings->slots - GRID_MIN(exec->slots_used, exec->settings->slots);
}

/* Why this node cannot start workers, or NULL if it can. */
static inline const char *grid_exec_fault(const struct grid_exec *exec)
{
    return exec->fault.cause.status == GRID_OK ? NULL : exec->fault.cause.message;
}

/* The last error is a fault of the machine. It lasts until the executor finds that it is over. */
void grid_exec_note_fault(struct grid_exec *exec);

/* How long work has waited though there were slots enough for it. Zero if none does now. */
uint64_t grid_exec_idle_wait_ms(const struct grid_exec *exec);

/* The descriptors that the node holds for each worker. */
enum { GRID_FDS_A_WORKER = 5 };

/* The usable processors. */
unsigned grid_core_count(void);

/* Pools (pool.c) */

/* What a node has to offer. */
struct grid_resources {
    uint64_t slots, max_memory;
    bool network;
    const struct grid_texts *tags;
};

/* Paths are not among them, since only a worker can judge those. */
enum grid_status grid_resources_check(const struct grid_resources *resources,
                                      const struct grid_manifest *manifest);

/* Copies the manifest, and starts with one hold. A need that this node cannot meet is why it is
 * unschedulable. */
enum grid_status grid_pool_new(struct grid_exec *exec, const struct grid_hash *hash,
                               const struct grid_manifest *manifest, struct grid_pool **pool);

/* Gives a new pool the image of another of its build. */
void grid_pool_share_image(struct grid_pool *pool, const struct grid_pool *other);

/* Takes the descriptor, which may be -1 if the image has its file, and lets the calls start. */
void grid_pool_provide(struct grid_pool *pool, int fd);

/* Call after a change of why it is unschedulable, or of whether it is held back. */
void grid_pool_update(struct grid_pool *pool);

/* How many of a caller's calls to it neither a worker nor another node has yet. */
size_t grid_pool_queued_count(const struct grid_pool *pool, const struct grid_caller *caller);

/* Whether any of its workers has a task that is not waiting. */
bool grid_pool_is_running(const struct grid_pool *pool);

/* The calls that they are running fail with the last error. */
void grid_pool_kill_workers(struct grid_pool *pool, enum grid_status status);

/* The same, and all its other calls fail too, now and from now on. */
void grid_pool_fail(struct grid_pool *pool, enum grid_status status);

/* Moves to the fallback the unstarted calls that a canary's random draw gave this pool: one
 * caller's, or with NULL all. */
void grid_pool_pass_on(struct grid_pool *pool, struct grid_pool *fallback,
                       const struct grid_caller *caller);

void grid_pool_release(struct grid_pool *pool);

static inline uint64_t grid_pool_task_ns(const struct grid_pool *pool,
                                         const struct grid_manifest_task *task)
{
    return pool->task_ns[task - pool->manifest.tasks];
}

/* Adopts another node's estimate. Zero means that it has none. */
static inline void grid_pool_note_task_ns(struct grid_pool *pool,
                                          const struct grid_manifest_task *task, uint64_t task_ns)
{
    if (task_ns)
        pool->task_ns[task - pool->manifest.tasks] = task_ns;
}

/* Callers (fair_queue.c) */

void grid_caller_init(struct grid_caller *caller);

/* Whether only other nodes may start its calls, but for those that are nested or placed here. */
static inline bool grid_caller_offloads_all(const struct grid_exec *exec,
                                            const struct grid_caller *caller)
{
    return exec->offloads_all || caller->offloads_all;
}

/* How many of its calls, at this depth or deeper, wait only for their turn. */
size_t grid_caller_queued_count(const struct grid_caller *caller, unsigned depth);

/* How many of its calls are set aside: those of one task at one depth, or with NULL all. */
size_t grid_caller_aside_count(const struct grid_caller *caller,
                               const struct grid_manifest_task *task, unsigned depth);

/* Whether any other caller's calls are waiting for a slot. */
bool grid_exec_has_backlog(const struct grid_exec *exec, const struct grid_caller *caller);

bool grid_tree_has_backlog(const struct grid_exec *exec, uint64_t tree);

/* None of a paused caller's calls start. */
void grid_caller_pause(struct grid_exec *exec, struct grid_caller *caller, bool paused);

/* Calls (call.c) */

/* On failure on_done is not called. */
enum grid_status grid_call_submit(struct grid_call *call, struct grid_caller *caller,
                                  struct grid_pool *pool);

/* The same for a call with no task, which loads the module in a throwaway worker. It takes no slot,
 * so that a push need not wait for long tasks. */
enum grid_status grid_call_submit_trial(struct grid_call *call, struct grid_pool *pool);

/* Ends the call before it returns: with its own outcome if it had finished, else as cancelled. */
void grid_call_cancel(struct grid_call *call);

/* Lets one that waits in its flow start on any node. Returns false if there is no memory. */
bool grid_call_drop_destination(struct grid_call *call);

/* Makes it another caller's, wherever it is. If there is no memory, it stays as it was. */
void grid_call_transfer(struct grid_call *call, struct grid_caller *caller);

/* A child of this call has ended with this status, or was refused. If that failure is transient and
 * the task then fails, it counts as having asked for a retry. */
void grid_call_note_child(struct grid_call *call, enum grid_status status);

/* Whether a task is known to have begun, or it may have on another node. */
bool grid_call_has_started(const struct grid_call *call);

/* Offloading (offload.c) */

/* Is given a flow's first call, and how many wait there. Returns whether it offloaded or ended
 * it. */
typedef bool grid_offloader(void *context, struct grid_call *call, size_t queued_count);

/* Offers what still waits after a step, in the order in which it would start here. */
void grid_exec_offload(struct grid_exec *exec, grid_offloader *offload_somewhere, void *context);

void grid_call_offload(struct grid_call *call, void *outbound);

/* How many calls of its flow are offloaded. */
size_t grid_call_offloaded_count(const struct grid_call *call);

/* For one that is offloaded and did not start: returns it to the front of its flow. */
void grid_call_take_back(struct grid_call *call);

/* For one that no worker has. */
void grid_call_end(struct grid_call *call, enum grid_status status, struct grid_bytes body);

/* Gets it back from behind another call in a worker. Returns whether it is then in its flow. */
bool grid_call_withdraw(struct grid_call *call);

/* For one in its flow: whether it may start only on another node, since this one offloads all. */
bool grid_call_is_for_others(const struct grid_call *call);

/* Whether no worker is expected to finish what it runs within a millisecond. */
bool grid_exec_is_stalled(const struct grid_exec *exec);

/* The unused slots that other nodes may be offered: none during a fault, or while the node drains
 * for a reservation. */
uint64_t grid_exec_offered_slots(const struct grid_exec *exec);

/* For a worker, which cannot open the node's files. -1 unless it is one of the pool's data sets. */
int grid_pool_open_data(const struct grid_pool *pool, const struct grid_hash *hash);

/* Workers (worker.c) */

struct grid_pool *grid_worker_pool(const struct grid_worker *worker);

/* The call that a worker is running as this entry, or NULL. */
struct grid_call *grid_worker_running(struct grid_worker *worker, uint64_t entry);

/* Whether it has changed pools since it had that entry. */
bool grid_worker_has_moved_since(const struct grid_worker *worker, uint64_t entry);

/* A task that waits on the grid gives up its slots. It gets them back at once when it goes on, even
 * if they are taken; nothing new then starts until the node is within its slots again. */
void grid_worker_set_waiting(struct grid_worker *worker, bool waiting);
