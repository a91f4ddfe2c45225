/* What the broker's queues, jobs and spaces share. Each of those has a header in its folder.
 *
 * Running out of memory part-way through a change marks the records as failed, and the broker is
 * then thrown away. So a change need only avoid crashing, and has nothing to undo. */
#pragma once

#include "base/clock.h"
#include "broker.h"
#include "service/common/names.h"

enum {
    GRID_SERIAL_BITS = 48,
    GRID_INLINE_MAX = 16 << 10,  /* a larger body has a record of its own */
    GRID_REPLY_TARGET = 8 << 20, /* a reply takes no further message once it is this large */
    GRID_STEP_MAX = 8192,        /* messages that one request or tick deals with */
    GRID_STEP_SIZE = 8 << 20,    /* bytes that it deletes, unless that is one message */
    GRID_DELETE_COST = GRID_STEP_SIZE / GRID_STEP_MAX, /* of a record, beside its bytes */
    GRID_RECORD_OVERHEAD = 128,    /* of room: a record's fields and row, and its receipt */
    GRID_STATE_ROOM = 80,          /* promised to whatever may come to have a state */
    GRID_SPARE_ROOM = 256 << 10,   /* kept free: large results wait, and read ones are evicted */
    GRID_BROKER_CLIENT_ROOM = 256, /* for its record, with a few receipts */
    GRID_SHORT_REASON_SIZE = 48,   /* which fits in the room of a state */
    GRID_VOLATILE_OVERHEAD = 350,
    GRID_QUEUED_COST = 80, /* of memory, with the allocator's own */
    GRID_DEFAULT_BACKOFF_MS = 500
};

#define GRID_SERIAL_MASK ((1ULL << GRID_SERIAL_BITS) - 1)
#define GRID_DURATION_MAX_MS (100ULL * 365 * 86400000) /* keeps sums of times from wrapping */
#define GRID_NODE_LOST_REASON "its node was lost while it ran"
#define GRID_DAMAGED_REASON "the stored message is damaged: run grid store check"

struct grid_broker_timer {
    struct grid_heap_entry entry;
    void (*on_due)(struct grid_broker *broker, struct grid_broker_timer *timer);
};

/* A client's hold on a message or a tuple. */
struct grid_lease {
    const struct grid_lease_kind *kind;
    struct grid_table_entry entry; /* its key is the token */
    struct grid_list link;
    struct grid_broker_client *holder; /* NULL while there is none, or if the grid itself has it */
    uint64_t duration_ms, take_sequence;
    struct grid_broker_timer timer;
};

struct grid_lease_kind {
    /* Carries out a SETTLE. An extension has only to be written down. */
    void (*settle)(struct grid_broker *broker, struct grid_lease *lease,
                   const struct grid_packet *packet);
    /* It has expired, or with a `detach_id` its holder has been detached. */
    void (*lapse)(struct grid_broker *broker, struct grid_lease *lease, uint64_t detach_id);
};

struct grid_broker_client {
    struct grid_list link, changed_link, deferring_link, releasing_link;
    struct grid_table_entry by_id, by_serial;
    uint8_t id[GRID_CLIENT_NAME_SIZE];
    bool is_task, away, stored, is_detached;
    bool is_gone;              /* it was detached for good */
    bool must_last;            /* a resend of one of its requests could take effect again */
    bool is_overdrawn;         /* its record had no room */
    uint64_t detach_id;        /* rises with each detach; zero unless one is in progress */
    uint64_t suspended_serial; /* the broker's next, when it was last suspended */
    uint64_t highest_sequence, searched_size, stored_size;
    uint64_t paid_size; /* of room, by the requests whose receipts are not written yet */
    uint64_t settled; /* every request below this has been answered, and its receipt may be gone */
    struct grid_buffer receipts;
    struct grid_waiter waiter; /* its listeners are its watches of spaces */
    struct grid_list leases, open_jobs, tuples, deferred;
    struct grid_list unclaimed; /* leases that it does not know of, to be released */
    struct grid_broker_timer timer;
};

/* A request that is waiting. */
struct grid_broker_wait {
    struct grid_wait base;
    struct grid_request_context context;
    /* Optional: its client is no longer away. */
    void (*on_back)(struct grid_broker *broker, struct grid_broker_wait *wait);
    /* Optional, before the end: its client has cancelled it, or has gone. */
    void (*on_given_up)(struct grid_broker *broker, struct grid_broker_wait *wait, bool may_return);
};

/* broker.c */

/* Zeroed memory, or NULL with the records marked as failed. */
void *grid_broker_allocate(struct grid_broker *broker, size_t size);
char *grid_broker_copy_text(struct grid_broker *broker, struct grid_bytes text);

/* For a message, a token or another record. */
uint64_t grid_broker_serial(struct grid_broker *broker);
uint64_t grid_broker_id(const struct grid_broker *broker, uint64_t serial);
uint64_t grid_broker_job_id(const struct grid_broker *broker, uint64_t serial);

/* GRID_NEVER clears it. */
void grid_broker_timer_set(struct grid_broker *broker, struct grid_broker_timer *timer,
                           uint64_t at_ms);

/* The same for a timer that deletes, which is late if the store is busy with such work. */
void grid_expiry_set(struct grid_broker *broker, struct grid_broker_timer *timer, uint64_t at_ms);

/* Between monotonic time and the wall clock. GRID_NEVER is stored as zero. */
uint64_t grid_broker_to_wall(const struct grid_broker *broker, uint64_t at_ms);
uint64_t grid_broker_from_wall(const struct grid_broker *broker, uint64_t wall_ms);

static inline uint64_t grid_broker_after(const struct grid_broker *broker, uint64_t duration_ms)
{
    return duration_ms < GRID_NEVER / 4 ? grid_deadline(broker->now_ms, duration_ms) : GRID_NEVER;
}

/* Fails with GRID_ERR_FULL once the backlog has all its memory, which one request may thus pass. */
enum grid_status grid_broker_check_backlog(const struct grid_broker *broker);

static inline uint64_t grid_broker_volatile_room(const struct grid_broker *broker)
{
    uint64_t held = broker->volatile_size + GRID_VOLATILE_OVERHEAD * broker->volatile_count;
    return broker->settings.volatile_size - GRID_MIN(held, broker->settings.volatile_size);
}

/* Never leaves the broker: grid_broker_serve returns false instead. */
#define GRID_ERR_DEFERRED ((enum grid_status)GRID_STATUS_COUNT)

/* For a handler that has done nothing, and is to be called again once there is so much room. */
static inline enum grid_status grid_broker_defer(struct grid_broker *broker, uint64_t needed)
{
    broker->needed = needed;
    return GRID_ERR_DEFERRED;
}

/* A handler serves a packet in broker->context. It returns the status for its reply, whose body it
 * has left in broker->scratch. Or it sees to the reply itself, and returns GRID_ERR_PENDING. */
typedef enum grid_status grid_broker_handler(struct grid_broker *broker,
                                             const struct grid_packet *packet);
grid_broker_handler grid_serve_settle;                                               /* leases.c */
grid_broker_handler grid_serve_queue_list, grid_serve_job_show, grid_serve_job_list; /* reports.c */

/* validation.c */

/* Fails if a request has a flag, or a value of an enum, that this release does not know. */
enum grid_status grid_request_check(const struct grid_packet *packet);

/* room.c */

/* For a request. Fails with GRID_ERR_FULL or GRID_ERR_DEFERRED. */
enum grid_status grid_room_take(struct grid_broker *broker, uint64_t size);

/* For a write that is skipped if there is no room. */
bool grid_room_try(struct grid_broker *broker, uint64_t size);

/* For what has been promised its room, or checked for it. */
static inline void grid_room_spend(struct grid_broker *broker, uint64_t size)
{
    broker->room -= GRID_MIN(size, broker->room);
    broker->totals.written += size;
}

/* For the reply that reports a failure, given the size of its channel and correlation id. */
static inline uint64_t grid_reply_room(size_t address_size)
{
    return address_size ? GRID_RECORD_OVERHEAD + GRID_STATE_ROOM + address_size : 0;
}

/* Whether so much is waiting to be committed that no large write should be added. */
bool grid_room_is_behind(const struct grid_broker *broker);

/* Whether so much is being read that requests for more are deferred, with GRID_NEEDS_READ. */
bool grid_reads_are_behind(const struct grid_broker *broker);
enum { GRID_NEEDS_READ = 1 };

/* What there will be once all that is being deleted has gone. */
uint64_t grid_room_expected(const struct grid_broker *broker);

/* The most that a deferred request needs. */
uint64_t grid_room_wanted(const struct grid_broker *broker);

/* Cleanup deletes a step's worth at a time, and then waits for that to be committed. */
static inline bool grid_may_clean_up(const struct grid_broker *broker)
{
    return broker->totals.cleaned - broker->committed.cleaned < GRID_STEP_SIZE;
}

static inline void grid_note_cleanup(struct grid_broker *broker, uint64_t size)
{
    broker->totals.cleaned += size + GRID_DELETE_COST;
}

/* Long work goes on one step at a time while this holds, and the next tick continues it. */
static inline bool grid_may_step(const struct grid_broker *broker)
{
    return broker->step_left > 0 && grid_may_clean_up(broker);
}

/* What has changed only memory need not wait for a commit. */
static inline void grid_note_step(struct grid_broker *broker, size_t records_before)
{
    broker->step_left -= broker->step_left > 0;
    if (broker->records.end > records_before)
        grid_note_cleanup(broker, broker->records.end - records_before);
}

/* For a retry or a requeue, after which the work may send its replies again. */
enum grid_status grid_room_take_to_repeat(struct grid_broker *broker, bool has_replies);

/* Cuts a failure's reason to what there is room for, in a record and in any reply. */
struct grid_bytes grid_room_fit_reason(struct grid_broker *broker, struct grid_bytes reason);

void grid_broker_client_fail_deferred(struct grid_broker_client *client);

/* pages.c */

/* The things on a list, in rising order of a number that each has in a table. */
struct grid_pager {
    const struct grid_list *list;
    const struct grid_table *by_number;
    size_t entry_offset;  /* from a thing's link to its entry in that table */
    bool is_newest_first; /* as jobs are, whose numbers are stored; the others' are this broker's */
    uint64_t most;
    /* Appends its row to broker->scratch, or returns false if it is not wanted. */
    bool (*put)(struct grid_broker *broker, const struct grid_list *link, const void *filter);
    const void *filter;
};

/* Leaves the page that the request asks for in broker->scratch, or if it names none, the whole. */
enum grid_status grid_page_put(struct grid_broker *broker, const struct grid_pager *pager,
                               const struct grid_packet *packet);

/* effects.c. A reply's body is whatever was added since the reply before. */

void grid_effects_add_struct(struct grid_broker *broker, const char *layout, const void *fields);

enum grid_fetch { GRID_FETCH_BODY = 1, GRID_FETCH_REASON = 2, GRID_FETCH_CONFIRMED = 4 };

/* Adds a delivery. If that has a status, it and its reason stand in for the message's own. */
void grid_effects_add_message(struct grid_broker *broker, const struct grid_queued *queued,
                              struct grid_delivery delivery, unsigned fetch);
void grid_effects_add_log(struct grid_broker *broker, uint64_t serial);

/* A result that is to be evicted. */
struct grid_drop {
    uint64_t job, index, size; /* its job's serial; the bytes that it frees */
};

/* Reads its label, which only the store has, and then calls grid_result_drop. */
void grid_effects_add_drop(struct grid_broker *broker, const struct grid_queued *item,
                           const struct grid_drop *drop);
void grid_effects_reply(struct grid_broker *broker, uint64_t address, uint64_t sequence,
                        enum grid_status status, struct grid_bytes more);

/* Replies to a request with `more`, or with a failure and the last error. */
static inline void grid_effects_conclude(struct grid_broker *broker,
                                         const struct grid_request_context *context,
                                         enum grid_status status, struct grid_bytes more)
{
    grid_effects_reply(broker, context->address, context->sequence, status,
                       status == GRID_OK ? more : grid_bytes_text(grid_last_error()));
}

/* leases.c */

void grid_lease_init(struct grid_lease *lease, const struct grid_lease_kind *kind);

/* Gives it a new token, and starts its time. A duration of zero is the default. */
void grid_lease_grant(struct grid_broker *broker, struct grid_lease *lease,
                      const struct grid_request_context *context, uint64_t duration_ms);

/* For a stored one, whose time starts again once the replay is over. */
void grid_lease_hold(struct grid_broker *broker, struct grid_lease *lease,
                     struct grid_broker_client *holder, uint64_t token, uint64_t duration_ms);
void grid_lease_restart(struct grid_broker *broker, struct grid_lease *lease);

/* Unlinks it. Safe to repeat. */
void grid_lease_forget(struct grid_broker *broker, struct grid_lease *lease);
struct grid_lease *grid_lease_find(const struct grid_broker *broker, uint64_t token);

/* Fails with GRID_ERR_EXPIRED unless the request's client holds it. */
enum grid_status grid_lease_need(const struct grid_broker *broker, uint64_t token,
                                 struct grid_lease **lease);
void grid_lease_settle(struct grid_broker *broker, struct grid_lease *lease,
                       enum grid_ack_mode ack_mode);

/* clients.c */

enum grid_status grid_broker_client_replay(struct grid_broker *broker, struct grid_record record);
struct grid_broker_client *grid_broker_client_by_serial(const struct grid_broker *broker,
                                                        uint64_t serial);
void grid_broker_client_free(struct grid_broker *broker, struct grid_broker_client *client);

/* For a record that names it. Zero for a task, which does not outlive a restart. */
uint64_t grid_broker_client_reference(struct grid_broker *broker,
                                      struct grid_broker_client *client);

/* Fails unless the request being served is still to take effect. If it has a receipt, this sends
 * that as its reply and returns GRID_ERR_PENDING. */
enum grid_status grid_receipts_check(struct grid_broker *broker, const struct grid_packet *packet);
void grid_broker_client_keep_receipt(struct grid_broker *broker,
                                     const struct grid_request_context *context, uint64_t settled,
                                     enum grid_status status, struct grid_bytes body);

/* Has the receipt of a request written with its records, for which it took or freed `paid`. */
void grid_broker_client_store_receipt(struct grid_broker *broker, struct grid_broker_client *client,
                                      enum grid_packet_type type, size_t body_size, uint64_t paid);

/* Releases its unclaimed leases, and during a detach everything else that it holds, in steps. */
void grid_broker_client_release_held(struct grid_broker *broker, struct grid_broker_client *client);
void grid_broker_clients_tick(struct grid_broker *broker);
void grid_broker_clients_write(struct grid_broker *broker);
void grid_broker_clients_finish_replay(struct grid_broker *broker);

/* waits.c */

void grid_broker_client_end_waits(struct grid_broker_client *client);

/* A request that is resent has done some of its waiting. */
static inline uint64_t grid_wait_left(const struct grid_packet *packet, uint64_t wait_ms)
{
    return wait_ms - GRID_MIN(wait_ms, packet->envelope.resent);
}

/* What a task gets that is past the cap on waiting. */
enum grid_status grid_fail_too_many_waiting(void);

/* Fails if it may have no more requests waiting. */
enum grid_status grid_broker_client_check_waits(const struct grid_broker_client *client);
