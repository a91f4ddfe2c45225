/* Queues and their messages. A job's item is a message too, so jobs are built on this. */
#pragma once

#include "service/broker/internal.h"

/* The numbers are part of the store's format. A queue keeps its messages in order in each of the
 * first three. */
enum grid_phase { GRID_READY, GRID_DELAYED, GRID_DEAD, GRID_LEASED, GRID_DONE, GRID_PHASE_COUNT };

enum grid_queued_flag {
    GRID_QUEUED_JOB = 1,
    GRID_QUEUED_VOLATILE = 2,
    GRID_QUEUED_HAS_STATE = 4, /* it has a state record */
    GRID_QUEUED_IN_ORDER = 8,  /* of its lease: see GRID_TAKE_IN_ORDER */
    GRID_QUEUED_REQUEUED = 16, /* so its time to live no longer applies */
    GRID_QUEUED_REQUEST = 32,  /* its reply channel and correlation id follow it, as strings */
    GRID_QUEUED_HAS_KEY = 64,
    GRID_QUEUED_FINDABLE = 128 /* by its id */
};

/* A message or a job's item. This is all that a waiting one takes, so it is kept small. */
struct grid_queued {
    struct grid_heap_entry entry; /* its key is its inverted rank above its serial */
    union {
        struct grid_queue *queue;
        struct grid_job *job;
    };
    struct grid_queued_detail *detail;
    uint32_t size, index;
    uint16_t attempts;
    uint16_t reason_size; /* while it is dead */
    uint8_t phase, flags, status;
};

/* The replies on one channel that carry one correlation id, and those who wait for them. */
struct grid_correlation_group {
    struct grid_table_entry entry;
    struct grid_heap ready;
    struct grid_list takers;
    struct grid_list link; /* among its queue's dirty ones */
    struct grid_queue *queue;
    size_t use_count;
    size_t size;
    char correlation[];
};

/* What only some messages need, and most only for a while. */
struct grid_queued_detail {
    struct grid_queued *queued;
    struct grid_broker_timer timer; /* for its delay or its time to live */
    uint64_t expires_ms;            /* or GRID_NEVER */
    struct grid_lease lease;

    struct grid_correlation_group *group;
    struct grid_heap_entry group_entry;

    struct grid_bytes record, state; /* of a volatile one; owned */
};

struct grid_queue {
    struct grid_list link, dirty_link, blocked_link, depth_link;
    struct grid_table_entry entry, by_number;
    struct grid_ready_queue by_phase[GRID_LEASED];
    size_t depth; /* its messages in any phase */
    size_t counts[GRID_PHASE_COUNT];
    uint64_t size; /* of the bodies that are not dead */
    struct grid_list takers, dirty_groups;
    struct grid_list running;       /* the details of those that the grid has leased */
    size_t taker_count, wait_count; /* in `takers`; with those in correlation groups */
    struct grid_broker_timer idle_timer;
    uint64_t checked_put_count; /* as of that timer's last turn */
    uint64_t charged_detach_id; /* the last detach that cost a message an attempt */
    uint64_t put_count, ack_count, expired_count;

    uint64_t record_id; /* zero until it has a setting */
    uint64_t settings[GRID_QUEUE_SETTING_COUNT];
    char task[GRID_TASK_NAME_MAX + 1];
    char *blocked; /* why that task cannot run, or NULL */
    char name[];
};

static inline uint64_t grid_queued_serial(const struct grid_queued *queued)
{
    return queued->entry.key & GRID_SERIAL_MASK;
}

static inline unsigned grid_queued_rank(const struct grid_queued *queued)
{
    return GRID_RANK_MAX - (unsigned)(queued->entry.key >> GRID_SERIAL_BITS);
}

/* The most that it can add to a reply, with its texts and a reason. */
static inline uint64_t grid_queued_reply_size(const struct grid_queued *queued)
{
    return queued->size + (queued->phase == GRID_DEAD ? GRID_MESSAGE_SIZE : 0) +
           2 * GRID_CHANNEL_MAX + 100;
}

/* Its time to live is over, though it may not have been dropped yet. For one that waits. */
static inline bool grid_queued_has_expired(const struct grid_broker *broker,
                                           const struct grid_queued *queued)
{
    return queued->detail && queued->detail->expires_ms <= broker->now_ms;
}

static inline struct grid_queued *grid_ready_queue_first(const struct grid_ready_queue *ready_queue)
{
    return ready_queue->heap.least ? GRID_OWNER(ready_queue->heap.least, struct grid_queued, entry)
                                   : NULL;
}

grid_broker_handler grid_serve_put, grid_serve_take, grid_serve_configure, grid_serve_peek,
    grid_serve_sweep;

/* messages.c */

/* clang-format off */
#define GRID_STORED_MESSAGE(NUMBER, BYTES)                                                        \
    BYTES(channel) NUMBER(job) NUMBER(rank) NUMBER(due_at) NUMBER(expires_at) NUMBER(finished_at) \
    NUMBER(attempts) NUMBER(status) NUMBER(size) BYTES(reply_to) BYTES(correlation) BYTES(body)
#define GRID_STORED_STATE(NUMBER, BYTES)                                                          \
    NUMBER(phase) NUMBER(flags) NUMBER(attempts) NUMBER(at) NUMBER(token) NUMBER(lease_ms)        \
    NUMBER(holder) NUMBER(status) BYTES(reason)
#define GRID_STORED_LOG(NUMBER, BYTES) NUMBER(job) NUMBER(number) BYTES(text)

/* An item that is done has its result in place of its input, and a finished_at. */
struct grid_stored_message { GRID_MEMBERS(GRID_STORED_MESSAGE) };
struct grid_stored_state { GRID_MEMBERS(GRID_STORED_STATE) };
struct grid_stored_log { GRID_MEMBERS(GRID_STORED_LOG) };
/* clang-format on */

/* Makes and stores a message of the queue, an item of the job, or with both the job's reply. That
 * is never volatile, or a taker could see a result which does not stand. NULL for no memory. */
struct grid_queued *grid_queued_add(struct grid_broker *broker, struct grid_queue *queue,
                                    struct grid_job *job, struct grid_stored_message stored);

/* Brings back, without its body, a damaged one that was deleted as it was taken. NULL for no
 * memory. */
struct grid_queued *grid_queued_recall(struct grid_broker *broker,
                                       const struct grid_damage *damage);
enum grid_status grid_queued_replay(struct grid_broker *broker, struct grid_record record);
enum grid_status grid_queued_replay_state(struct grid_broker *broker, struct grid_record record);

void grid_queued_write(struct grid_broker *broker, struct grid_queued *queued,
                       struct grid_stored_message stored);

/* Fills in the phase, flags and attempts. */
void grid_queued_write_state(struct grid_broker *broker, struct grid_queued *queued,
                             struct grid_stored_state state);
void grid_queued_drop_state(struct grid_broker *broker, struct grid_queued *queued);

/* `due_ms` is when a delay ends. */
void grid_queued_move(struct grid_broker *broker, struct grid_queued *queued, enum grid_phase phase,
                      uint64_t due_ms);

/* Makes it if there is none. NULL for no memory. */
struct grid_queued_detail *grid_queued_need_detail(struct grid_broker *broker,
                                                   struct grid_queued *queued);

/* Puts its outcome on its reply channel, if it is a request. */
void grid_queued_reply(struct grid_broker *broker, const struct grid_queued *queued,
                       enum grid_status status, struct grid_bytes body);

/* Deletes its records too, or only frees it. */
void grid_queued_delete(struct grid_broker *broker, struct grid_queued *queued);
void grid_queued_free(struct grid_broker *broker, struct grid_queued *queued);

/* Deletes the records of one that is durable, or of an item that is done. */
void grid_queued_delete_records(struct grid_broker *broker, const struct grid_queued *queued);

/* Frees an item whose result has been written, leaving its job what it needs. */
void grid_queued_complete(struct grid_broker *broker, struct grid_queued *queued);

/* A dead letter or a request, of this queue unless that is NULL. NULL if there is none. */
struct grid_queued *grid_queued_find(const struct grid_broker *broker,
                                     const struct grid_queue *queue, uint64_t id);

void grid_ready_queue_add(struct grid_broker *broker, struct grid_ready_queue *ready_queue,
                          struct grid_queued *queued);
void grid_ready_queue_remove(struct grid_broker *broker, struct grid_ready_queue *ready_queue,
                             struct grid_queued *queued);

/* Brings its place among the runnable ready queues up to date. */
void grid_ready_queue_update(struct grid_broker *broker, struct grid_ready_queue *ready_queue);

/* expiry.c */

/* Both free it now, and have its records deleted in their turn. The first is for one whose time to
 * live is over, and the second for any other of a queue's. */
void grid_queued_expire(struct grid_broker *broker, struct grid_queued *queued);
void grid_queued_delete_later(struct grid_broker *broker, struct grid_queued *queued);

/* For one that is in a request's way. False if it has to wait for a later turn. */
bool grid_queued_try_expire(struct grid_broker *broker, struct grid_queued *queued);

/* Does a step of what has expired, and returns when more will have. */
uint64_t grid_expiries_tick(struct grid_broker *broker);

/* attempts.c */

extern const struct grid_lease_kind grid_message_lease;

/* NULL unless it is a lease on a message. */
struct grid_queued *grid_lease_message(struct grid_lease *lease);

/* Counts an attempt and returns the token. With no `context`, the grid itself has it. */
uint64_t grid_queued_lease(struct grid_broker *broker, struct grid_queued *queued,
                           const struct grid_request_context *context, uint64_t lease_ms);
void grid_queued_restore_lease(struct grid_broker *broker, struct grid_queued *queued,
                               const struct grid_stored_state *state);

unsigned grid_queued_max_attempts(const struct grid_queued *queued);

void grid_queued_ack(struct grid_broker *broker, struct grid_queued *queued);
void grid_queued_release(struct grid_broker *broker, struct grid_queued *queued, uint64_t delay_ms);

enum grid_retry { GRID_RETRY_NEVER, GRID_RETRY_AT_ONCE, GRID_RETRY_LATER };

/* The attempt has failed. Returns whether that made it a dead letter, of which a requester is
 * told. */
bool grid_queued_fail(struct grid_broker *broker, struct grid_queued *queued, enum grid_retry retry,
                      enum grid_status status, struct grid_bytes reason);

/* queues.c */

enum grid_status grid_queue_need(const struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_queue **queue);

/* Both find or make it. The second, for what was accepted before, has no limit on channels. */
enum grid_status grid_queue_open(struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_queue **opened);
enum grid_status grid_queue_find_or_make(struct grid_broker *broker, struct grid_bytes name,
                                         struct grid_queue **opened);
enum grid_status grid_queue_replay(struct grid_broker *broker, struct grid_record record);
void grid_queue_free(struct grid_broker *broker, struct grid_queue *queue);
void grid_queue_forget_if_unused(struct grid_broker *broker, struct grid_queue *queue);
uint64_t grid_queue_setting(const struct grid_queue *queue, enum grid_queue_setting setting);
void grid_queue_set_depth(struct grid_broker *broker, struct grid_queue *queue, size_t depth);

/* With why its task cannot run, or NULL. */
void grid_queue_block(struct grid_broker *broker, struct grid_queue *queue, const char *reason);

/* Forgets idle queues early, for as long as the backlog is full. */
void grid_queues_evict_idle(struct grid_broker *broker);

/* Its takers may have something to take. */
void grid_queue_mark_dirty(struct grid_broker *broker, struct grid_queue *queue,
                           struct grid_correlation_group *group);

/* After a change of its task, or of whether it is paused or blocked. */
void grid_queue_update(struct grid_broker *broker, struct grid_queue *queue);

/* correlation_groups.c */

/* Adds a use, which grid_correlation_group_release ends. NULL for no memory. */
struct grid_correlation_group *grid_correlation_group_hold(struct grid_broker *broker,
                                                           struct grid_queue *queue,
                                                           struct grid_bytes correlation);
void grid_correlation_group_release(struct grid_broker *broker,
                                    struct grid_correlation_group *group);

/* puts.c */

enum grid_status grid_reply_address_check(struct grid_bytes channel, struct grid_bytes correlation);

/* Puts the grid's own reply, for a job or with NULL for a message. No cap refuses it, and its room
 * has been taken or promised. The body is a failure's message if it is one. */
void grid_put_reply(struct grid_broker *broker, struct grid_job *job, struct grid_bytes channel,
                    struct grid_bytes correlation, enum grid_status status, struct grid_bytes body);

/* dedup_keys.c */

/* The id of the message that was first put with it, or zero. */
uint64_t grid_key_find(const struct grid_broker *broker, const struct grid_queue *queue,
                       struct grid_bytes key);
void grid_key_add(struct grid_broker *broker, struct grid_queued *queued, struct grid_bytes key,
                  uint64_t id);

/* A key outlasts its window for as long as a message that has been replayed holds it. */
void grid_key_hold(struct grid_broker *broker, struct grid_queued *queued);
void grid_key_release(struct grid_broker *broker, const struct grid_queued *queued);

/* Forgets its key at once, if it has one. */
void grid_key_withdraw(struct grid_broker *broker, struct grid_queued *queued);
enum grid_status grid_key_replay(struct grid_broker *broker, struct grid_record record);
void grid_keys_free(struct grid_broker *broker);

/* takes.c */

void grid_takers_serve(struct grid_broker *broker);
void grid_takers_mark_all_dirty(struct grid_broker *broker);
