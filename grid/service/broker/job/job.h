/* Jobs: their items, results and logs, and the attempts that the grid makes at them. */
#pragma once

#include "service/broker/queue/queue.h"
#include "wire/fingerprint.h"

enum grid_job_flag {
    GRID_JOB_IS_OPEN = 1 << 8,
    GRID_JOB_IS_DISCARDED = 1 << 9,
    GRID_JOB_IS_BY_CHANCE = 1 << 10
}; /* and grid_submit_flag */

struct grid_log_chunk {
    uint64_t serial, size;
};

/* Once an item is done, this is all that memory holds of it. */
struct grid_item {
    union {
        struct grid_queued *queued;
        uint64_t serial;
    };
    uint32_t size;
    uint16_t attempts;
    bool is_done, is_read;
};

struct grid_job {
    struct grid_list link, dirty_link, newly_read_link, spec_link;
    struct grid_list open_link; /* among its writer's jobs, or the discarded ones */
    struct grid_table_entry by_serial, by_key;
    struct grid_task_spec *spec;
    uint64_t abort_count;              /* it is aborted while this lags its task spec's */
    struct grid_broker_client *writer; /* while it is open */
    unsigned flags, rank, attempts;
    uint64_t timeout_ms, keep_ms; /* zero for none; for the node's results-ttl */
    bool has_fingerprint;
    struct grid_fingerprint fingerprint;
    uint64_t created_at, due_at, ended_at, read_at; /* by the wall clock */
    enum grid_status halt;                          /* why its unfinished items will not run */
    char *halt_reason;

    struct grid_ready_queue own_queue, *ready_queue;
    struct grid_broker_timer timer; /* for its delay */
    struct grid_item *items, only_item;
    size_t count, capacity, counts[GRID_PHASE_COUNT];
    uint64_t size;         /* what keeping it counts for */
    uint64_t backlog_size; /* its part of the broker's */
    uint64_t done, total;
    uint32_t label_size;                 /* of its longest */
    uint32_t filled_count;               /* of the results that are not empty */
    uint32_t read_count, dropped_count;  /* of its first results: read; and then given up */
    uint32_t ever_read_count;            /* which a retry does not undo */
    uint32_t ordered_count;              /* of its first items, which have all finished */
    uint64_t results_size, ordered_size; /* of all its results; of those items' */
    uint64_t early_size;                 /* its part of the broker's */
    uint32_t unstored_count;

    /* Once it has ended. */
    struct grid_usage kept;
    bool counts_as_read;
    struct grid_heap_entry ended; /* among the read or the unread */
    struct grid_broker_timer expiry;

    struct grid_buffer log; /* of grid_log_chunk */
    uint64_t log_size, log_dropped;
    struct grid_list watchers;
    const char *key, *reply_to, *correlation, *note; /* in `texts` */
    char texts[];
};

/* Only to look at, and for grid_effects_add_message: one that is done has no struct of its own. */
static inline struct grid_queued grid_job_item(struct grid_job *job, size_t index)
{
    const struct grid_item *item = &job->items[index];
    if (!item->is_done)
        return *item->queued;
    return (struct grid_queued){
        .entry.key = (uint64_t)(GRID_RANK_MAX - job->rank) << GRID_SERIAL_BITS | item->serial,
        .job = job,
        .size = item->size,
        .index = (uint32_t)index,
        .attempts = item->attempts,
        .phase = GRID_DONE,
        .flags = GRID_QUEUED_JOB};
}

static inline enum grid_phase grid_item_phase(const struct grid_item *item)
{
    return item->is_done ? GRID_DONE : (enum grid_phase)item->queued->phase;
}

static inline size_t grid_job_address_size(const struct grid_job *job)
{
    return job->reply_to[0] ? strlen(job->reply_to) + strlen(job->correlation) : 0;
}

grid_broker_handler grid_serve_submit, grid_serve_append, grid_serve_watch, grid_serve_cancel,
    grid_serve_retry, grid_serve_remove, grid_serve_case;

/* jobs.c */

/* clang-format off */
#define GRID_STORED_JOB(NUMBER, BYTES)                                                            \
    BYTES(hash) BYTES(module) BYTES(version) BYTES(task) BYTES(signature) NUMBER(flags)           \
    NUMBER(rank) NUMBER(attempts) NUMBER(timeout_ms) NUMBER(created_at) NUMBER(due_at)            \
    NUMBER(halted_at) NUMBER(halt) BYTES(halt_reason) NUMBER(writer) BYTES(key) BYTES(reply_to)   \
    BYTES(correlation) BYTES(note) BYTES(data)
#define GRID_STORED_JOB_LAYOUT GRID_LAYOUT(GRID_STORED_JOB) "t"

/* A key holds no zero byte. So it is stored with one and the job's fingerprint after it, and with
 * no tail: using a key then raises no level. */
struct grid_stored_job { GRID_MEMBERS(GRID_STORED_JOB) struct grid_bytes tail; };
/* clang-format on */

/* `writer` is the client of a batch that is open. NULL for no memory. */
struct grid_job *grid_job_make(struct grid_broker *broker, uint64_t serial,
                               const struct grid_stored_job *stored,
                               const struct grid_task_spec *spec,
                               struct grid_broker_client *writer);
void grid_job_write(struct grid_broker *broker, const struct grid_job *job);
enum grid_status grid_job_repin(struct grid_broker *broker, struct grid_job *job,
                                const struct grid_task_spec *model);

enum grid_status grid_job_replay(struct grid_broker *broker, struct grid_record record);
void grid_job_finish_replay(struct grid_broker *broker, struct grid_job *job);
struct grid_job *grid_job_by_serial(const struct grid_broker *broker, uint64_t serial);
enum grid_status grid_job_need(const struct grid_broker *broker, uint64_t id,
                               struct grid_job **job);
enum grid_job_state grid_job_state(const struct grid_job *job);
bool grid_job_adopt(struct grid_broker *broker, struct grid_job *job, struct grid_queued *item);

/* Adds its items to the broker's counts, or with -1 takes them out: around a change of its halt. */
void grid_job_count_items(struct grid_broker *broker, const struct grid_job *job, int sign);

/* A halted job's items are no longer waiting. */
static inline bool grid_job_counts_phase(const struct grid_job *job, enum grid_phase phase)
{
    return phase < GRID_DONE && !(job->flags & GRID_JOB_IS_DISCARDED) &&
           (!job->halt || phase >= GRID_DEAD);
}

/* An item has come to its end, at this time by the wall clock. */
static inline void grid_job_note_end(const struct grid_queued *item, uint64_t at)
{
    item->job->ended_at = GRID_MAX(item->job->ended_at, at);
}

/* After any change: puts it in the right ready queue, ends it if it is over, and wakes its
 * watchers. */
void grid_job_update(struct grid_broker *broker, struct grid_job *job);

/* The same, when an item has stopped running. A halted job sends its failure once none runs. */
void grid_job_after_attempt(struct grid_broker *broker, struct grid_job *job);
void grid_job_halt(struct grid_broker *broker, struct grid_job *job, enum grid_status status,
                   const char *reason);

static inline bool grid_job_is_aborted(const struct grid_job *job)
{
    return job->abort_count != job->spec->abort_count;
}

/* A step's worth of them. */
void grid_jobs_halt_aborted(struct grid_broker *broker);
void grid_job_free(struct grid_broker *broker, struct grid_job *job);

/* Sends an item's outcome, or with NULL the whole job's, to its reply channel if it has one. */
void grid_job_reply(struct grid_broker *broker, struct grid_job *job,
                    const struct grid_queued *item, enum grid_status status,
                    struct grid_bytes body);

/* requests.c */

enum grid_status grid_job_check(const struct grid_stored_job *stored);

/* retention.c */

/* Counts it among the ended jobs, as read or unread, or takes it out. */
void grid_job_set_ended(struct grid_broker *broker, struct grid_job *job, bool has_ended);

/* By the wall clock, or zero if it is kept until it is read. */
uint64_t grid_job_kept_until(const struct grid_broker *broker, const struct grid_job *job);

/* A client has read the results from `first` up to `end`. */
void grid_job_note_read(struct grid_broker *broker, struct grid_job *job, uint64_t first,
                        uint64_t end);
void grid_jobs_write_newly_read(struct grid_broker *broker);

/* Fails with GRID_ERR_FULL if unread results have all their space. */
enum grid_status grid_jobs_check_unread(const struct grid_broker *broker);

/* Adds to the last error what there is to remove, if anything, and returns GRID_ERR_FULL. */
enum grid_status grid_jobs_name_unread(const struct grid_broker *broker);

void grid_job_discard(struct grid_broker *broker, struct grid_job *job);

/* Deletes discarded jobs, and evicts read ones if room is needed. Returns when there is next
 * something to do. */
uint64_t grid_jobs_clean_up(struct grid_broker *broker);

/* results.c */

/* Stores it and sends its reply, or keeps it until there is room for that. */
void grid_result_add(struct grid_broker *broker, struct grid_queued *queued,
                     const struct grid_work_outcome *outcome);

/* Stores those that now have room. With `gives_up`, the rest get their attempts back. */
void grid_results_tick(struct grid_broker *broker, bool gives_up);

/* Brings up to date which of a job's results are early. Only an unfinished job has any. */
void grid_results_count_early(struct grid_broker *broker, struct grid_job *job, bool is_unfinished);

/* Whether a job's next item must not begin. */
bool grid_results_block_job(const struct grid_job *job);

/* Whether some of a job's results wait, and all only for an earlier item. */
bool grid_results_wait_their_turn(const struct grid_broker *broker, const struct grid_job *job);

/* The room that the oldest of them needs, or zero. */
uint64_t grid_results_wanted(const struct grid_broker *broker);

/* The last resort: drops results that have been read, of jobs that cannot go on without. */
void grid_results_evict_read(struct grid_broker *broker);
void grid_result_drop(struct grid_broker *broker, const struct grid_drop *drop,
                      struct grid_bytes label);

/* Whether so many wait that no work should begin. */
bool grid_results_block_work(const struct grid_broker *broker);
void grid_results_free(struct grid_broker *broker);

/* work.c */

static inline struct grid_job *grid_queued_job(const struct grid_queued *queued)
{
    return queued->flags & GRID_QUEUED_JOB ? queued->job : NULL;
}

void grid_work_describe(const struct grid_broker *broker, struct grid_queued *queued,
                        struct grid_work *work);
void grid_work_deliver(struct grid_broker *broker, const struct grid_queued *queued);

/* It is tried again if the cause is one that may pass. */
void grid_work_fail(struct grid_broker *broker, struct grid_queued *queued, enum grid_status cause,
                    struct grid_bytes reason);

/* recovery_window.c */

void grid_work_finish_replay(struct grid_broker *broker);

/* watches.c */

struct grid_job_summary grid_job_standing(const struct grid_job *job);

/* It is left out if there is no room. */
void grid_job_log(struct grid_broker *broker, struct grid_job *job, struct grid_bytes text);
enum grid_status grid_job_replay_log(struct grid_broker *broker, struct grid_record record);

/* Deletes the oldest chunk. False if there is none. */
bool grid_job_drop_log(struct grid_broker *broker, struct grid_job *job);
void grid_job_watchers_serve(struct grid_broker *broker);
