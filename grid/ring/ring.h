/* The shared memory through which a node hands tasks to one worker and gets their results.
 *
 * Entries are numbered from 1, and each has one atomic word that holds its number and state. The
 * worker swaps queued for running, and the node swaps queued for empty to take an entry back, so
 * exactly one of them wins. The words also tell the node which task a dead worker was running.
 *
 * To the node all of it is untrusted: the size is sealed, and each length is read once and checked.
 * The worker maps orders and inputs read-only, so a stray write cannot spoil a later task's. */
#pragma once

#include <stdatomic.h>

#include "base/spin.h"
#include "crash.h"
#include "sandbox_denials.h"

enum {
    GRID_RING_ENTRIES = 1024,
    GRID_RING_AREA_SIZE = GRID_BODY_MAX + (64 << 10),
    GRID_RING_DATA_SIZE = 1088,
    GRID_RING_SPIN_NS =
        200000, /* over a round trip between idle cores, or spinning never catches on */
    GRID_RING_NO_TASK = 0xffff /* an order that only shows that the module loads */
};

/* The descriptors that a worker starts with. */
enum {
    GRID_FD_MODULE = 3,
    GRID_FD_RING,
    GRID_FD_WAKE,
    GRID_FD_FILES,
    GRID_FD_CLIENT,
    GRID_FD_COUNT
};

enum grid_entry_state { GRID_ENTRY_EMPTY, GRID_ENTRY_QUEUED, GRID_ENTRY_RUNNING, GRID_ENTRY_DONE };

enum grid_ring_phase {
    GRID_RING_STARTING, /* the worker's own code has yet to run */
    GRID_RING_LOADING,
    GRID_RING_SERVING,
    GRID_RING_FAILED
};

/* One attempt at a job's item, or with no job at a bound queue's message. All zero for a call. */
struct grid_attempt {
    uint64_t job, item, number;
};
#define GRID_ATTEMPT_LAYOUT "nnn"

/* Beside an order's grid_call_flag bits. */
enum { GRID_ORDER_HAS_ATTEMPT = 1 << 15 };

struct grid_order {
    uint32_t offset, size; /* of the input */
    uint16_t task;
    uint16_t flags;  /* grid_call_flag */
    uint32_t caller; /* the same in the orders of one caller; zero if it could be anyone */
};

struct grid_ring_entry {
    _Atomic uint64_t word;
    _Atomic uint64_t result; /* its offset, size and status, packed to be read at once */
};

/* Each group has a cache line to itself, by who writes it and how often. */
struct grid_ring_control {
    _Alignas(64) _Atomic uint32_t worker_asleep; /* a futex */
    _Alignas(64) _Atomic uint32_t node_asleep;
    _Atomic uint64_t awaited;                /* the results of entries below this do not wake it */
    _Alignas(64) _Atomic uint64_t collected; /* entries below this have given up their results */

    _Alignas(64) _Atomic uint64_t cancelled; /* the entry that should stop */
    _Atomic uint32_t retiring;
    _Atomic uint32_t may_spin;
    _Atomic uint32_t move_count;  /* how often the node has given it other data sets, in `data` */
    _Atomic uint32_t output_turn; /* a futex; odd while the node holds output that it has read */

    _Alignas(64) _Atomic uint32_t phase;
    _Atomic uint32_t wants_room;
    _Atomic int shortage; /* the errno of what the machine lacked, for which the worker ends */
    _Atomic uint64_t output_entry; /* whose output is in the pipe; zero if nobody listens */
    _Atomic uint64_t progress_entry, progress_done, progress_total;
    struct grid_crash crash;
    struct grid_denials denials; /* of loading, and of the running task */
    char failure[2048];          /* why it could not start, or why the running task has failed */
    _Atomic uint32_t data_seen;  /* what its module may remember: see attached_data_sets.h */
    char data[GRID_RING_DATA_SIZE];

    _Alignas(64) struct grid_ring_entry entries[GRID_RING_ENTRIES];
};

/* Where one side has put the bodies that the other has not finished with. */
struct grid_arena {
    uint32_t starts[GRID_RING_ENTRIES], ends[GRID_RING_ENTRIES];
};

/* One side's view. */
struct grid_ring {
    struct grid_ring_control *control;
    struct grid_order *orders;
    struct grid_attempt *attempts;
    uint8_t *inputs, *results;
    struct grid_arena arena;
    uint64_t head; /* the node's oldest uncollected entry; the worker's current or next one */
    uint64_t tail; /* the node's next entry; the oldest that may hold a result of the worker's */
    int wake_fd;   /* an eventfd that wakes the node; borrowed */
    bool calls_are_close;
    struct grid_spin spin;
    /* The worker's, and optional. It runs before a sleep, and says until when that may last. */
    uint64_t (*on_idle)(struct grid_ring *ring);
};

void grid_ring_fini(struct grid_ring *ring);

/* The node's side */

/* *fd is for the worker, and the caller's to close. */
enum grid_status grid_ring_create(struct grid_ring *ring, int *fd);

/* Queues an entry at the tail, unless there is no room. An empty ring always has room. */
bool grid_ring_offer(struct grid_ring *ring, struct grid_order order, struct grid_bytes input);

/* For the order that is offered next. */
static inline void grid_ring_note_attempt(struct grid_ring *ring, struct grid_order *order,
                                          const struct grid_attempt *attempt)
{
    ring->attempts[ring->tail % GRID_RING_ENTRIES] = *attempt;
    order->flags |= GRID_ORDER_HAS_ATTEMPT;
}

/* Takes back the newest entry, unless the worker has started it. */
bool grid_ring_take_back(struct grid_ring *ring);

/* The state of the head entry; empty if there is none, or if its word is nonsense. */
enum grid_entry_state grid_ring_head_state(const struct grid_ring *ring);

/* Reads a head that is done. False if the worker wrote nonsense. The worker can still change the
 * bytes, so copy them before parsing. */
bool grid_ring_result(const struct grid_ring *ring, enum grid_status *status,
                      struct grid_bytes *body);

/* After advancing the head: gives the worker back the room. */
void grid_ring_release(struct grid_ring *ring);

/* Wakes the worker if it sleeps. Call after offers, and after setting `retiring`. */
void grid_ring_wake_worker(struct grid_ring *ring);

/* For one that has no entries. */
static inline bool grid_ring_is_worker_spinning(const struct grid_ring *ring)
{
    return ring->control->may_spin && !ring->control->worker_asleep;
}

/* Asks to be woken, though not for a result until that of the entry `awaited`. Returns false if
 * that has come already. Look at the rest of the ring once more after this, and before sleeping. */
bool grid_ring_node_sleeps(struct grid_ring *ring, uint64_t awaited);

static inline void grid_ring_node_wakes(struct grid_ring *ring)
{
    atomic_store_explicit(&ring->control->node_asleep, 0, memory_order_relaxed);
}

/* Appends lines on what happened to the running task before it was cut short: a failure that it had
 * reported, and what the sandbox refused it. */
void grid_ring_describe_task(const struct grid_ring *ring, struct grid_buffer *out);

/* Bracket reading the worker's output and deciding whose it is. */
void grid_ring_begin_output(struct grid_ring *ring);
void grid_ring_end_output(struct grid_ring *ring);

/* The worker's side */

enum grid_status grid_ring_attach(struct grid_ring *ring, int fd, int wake_fd);

/* Waits for the next entry and claims it. False when it is time to retire. */
bool grid_ring_next(struct grid_ring *ring, struct grid_order *order);

/* Gives up the entry that it has claimed and not begun, for the node to take back. */
void grid_ring_unclaim(struct grid_ring *ring);

/* Room for the current entry's result, in place of any earlier. It may wait for the node. */
uint8_t *grid_ring_reserve(struct grid_ring *ring, size_t size);

/* Ends the current entry with the `size` bytes last reserved. */
void grid_ring_finish(struct grid_ring *ring, enum grid_status status, size_t size);

void grid_ring_wake_node(struct grid_ring *ring);

/* Waits until the node has read and placed all that was written to the pipe `fd`. */
void grid_ring_await_output(struct grid_ring *ring, int fd);
