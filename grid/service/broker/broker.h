/* The broker: queues, tuple spaces, and jobs, which are messages whose taker is the grid itself.
 *
 * It is a state machine with no I/O or clock. Requests and the time come in; a list of records and
 * a list of effects come out. Its memory changes at once, so the owner must commit the records
 * before it applies the effects, and must throw the broker away if a commit fails.
 *
 * Messages' bodies are not kept in memory. The records include reads, and the effects take what
 * those found. */
#pragma once

#include <grid/job.h>

#include "base/heap.h"
#include "base/list.h"
#include "base/table.h"
#include "module/attached_data_sets.h"
#include "service/common/records.h"
#include "service/common/waits.h"
#include "wire/packet.h"

struct grid_queued;
struct grid_job;

/* A client, for as long as it holds leases or may resend a request, across restarts too. */
struct grid_broker_client;

enum {
    GRID_CLIENT_NAME_SIZE = 32,
    GRID_RECLAIM_MS = 10000,  /* how long clients have to reclaim their leases after a restart */
    GRID_RECEIPT_MS = 600000, /* how long after its first sending a request can be resent */
    GRID_INCARNATIONS_MAX = 1024,
    GRID_BROKER_TABLE_COUNT = 17,
    GRID_DEPTH_CLASS_COUNT = 65,
    GRID_PASSED_MAX = 64
};

struct grid_broker_settings {
    uint64_t results_ttl_ms, results_size, volatile_size, space_size;
    uint64_t backlog_size; /* of memory, for channels, durable messages, keys and unfinished jobs */
};

/* Messages in the order that they leave: by priority, and then oldest first. */
struct grid_ready_queue {
    struct grid_heap heap;
    struct grid_queued *last;    /* the latest to join, while it is here */
    struct grid_heap_entry turn; /* in broker->runnable, where those of one priority take turns */
    uint64_t turn_number;
    bool is_runnable;
    unsigned depth;
};

/* A task that jobs are pinned to. Its module's file and its data must be kept while this is listed.
 */
struct grid_task_spec {
    struct grid_list link;
    size_t job_count;
    bool is_held_back; /* calls of its task were held back by max-waiting, when last seen */
    struct grid_hash hash;
    char module[GRID_NAME_MAX + 1], version[GRID_VERSION_MAX + 1], task[GRID_NAME_MAX + 1];
    char signature[GRID_ARGUMENT_MAX + 2];
    struct grid_attachments data;
    struct grid_ready_queue bypassed; /* its single jobs that could not start in their turn */

    /* See grid_work_fail_all. */
    struct grid_list jobs; /* that are not aborted */
    uint64_t abort_count;
    enum grid_status abort_status;
    char *abort_reason;
};

/* Ids carry the tag of the incarnation that gave them out, so that a restore repeats none. */
struct grid_incarnation {
    uint64_t tag, first_serial, first_job;
};

struct grid_spaces {
    struct grid_list all, dirty;
    struct grid_feeds feeds;
    uint64_t size, observer_count;
    int64_t effort, spent; /* steps of matching: left for now; taken by requests since the tick */
    bool was_dirty;
    struct grid_buffer keys, scratch, cursors;
};

/* Running totals of bytes: written, deleted, the cost of cleanup, which is rate-limited, and the
 * bodies that are read for replies. */
struct grid_totals {
    uint64_t written, deleted, cleaned, read;
    uint64_t read_for_requests, read_for_takers; /* limited apart, so that neither starves */
};

/* What ended jobs take, of the store and of memory. */
struct grid_usage {
    uint64_t job_count, size, memory;
};

struct grid_broker {
    /* The owner keeps these current. */
    uint64_t now_ms, wall_ms;
    uint64_t pending_size; /* of the records that the store has been handed, and not committed */
    uint64_t pending_effects_size; /* of the effects that wait for those */
    /* Optional: fails, saying why, if no node that is up can run it. */
    enum grid_status (*check_spec)(void *owner, const struct grid_task_spec *spec);
    void *owner;
    const char *blocked_reason; /* why the grid starts no job now, or NULL */
    uint64_t read_max;    /* how much may be on its way from the store; the owner may lower it */
    bool awaits_attempts; /* set before replay: attempts may still be running on other nodes */

    /* The owner takes these. Prompt effects depend on no record, and may be applied at once. If any
     * has failed for lack of memory, it counts as a failed commit. */
    struct grid_buffer records, effects, prompt_effects;
    bool spec_dropped, has_outdated_work; /* for the owner to act on and clear */
    struct grid_list specs;

    struct grid_broker_settings settings;
    uint64_t random;
    uint64_t next_serial, serial_limit, next_job;
    struct grid_incarnation incarnations[GRID_INCARNATIONS_MAX];
    size_t incarnation_count;
    bool counters_changed;
    const struct grid_request_context *context; /* of the request being served */
    bool only_volatile;                         /* that request concerns a volatile queue */

    size_t step_left;                  /* how many more things long work may change this turn */
    struct grid_heap timers, expiries; /* the second are the timers that delete */
    struct grid_waits waits;
    union {
        struct grid_table tables[GRID_BROKER_TABLE_COUNT];
        struct {
            struct grid_table queues_by_name, keys_by_text, correlation_groups, leases;
            struct grid_table clients_by_id, clients_by_serial, jobs_by_serial, jobs_by_key;
            struct grid_table spaces_by_name, tuples_by_serial;
            struct grid_table index, search_index, watch_index;
            struct grid_table messages_by_serial, keys_by_serial;
            struct grid_table queues_by_number, spaces_by_number;
        };
    };

    /* room.c */
    uint64_t room, promised; /* bytes free in the store, and how many of those are reserved */
    struct grid_totals totals, committed;
    uint64_t freeing_size; /* of what is yet to be deleted */
    struct grid_buffer expired;
    struct grid_list deferring_clients;
    uint64_t needed; /* by the request being served, if it is to be deferred */

    uint64_t first_number, next_number; /* of queues and spaces, for listing them */
    struct grid_list queues, dirty_queues, blocked_queues, keys;
    struct grid_list queues_by_depth[GRID_DEPTH_CLASS_COUNT]; /* by the depth's count of bits */
    size_t message_counts[4], item_counts[4];                 /* by phase, short of done */
    uint64_t volatile_size, volatile_count;
    uint64_t backlog_size;

    struct grid_list clients, changed_clients, releasing_clients;

    struct grid_list jobs, dirty_jobs, discarded_jobs, aborted_jobs;
    struct grid_ready_queue single_jobs;
    struct grid_heap runnable;
    uint64_t next_turn;
    struct grid_heap read_jobs, unread_jobs; /* by expiry; the largest first */
    struct grid_usage read, unread;
    struct grid_list newly_read_jobs; /* whose records do not say so yet */
    uint64_t newly_read_due_ms;
    struct grid_list unstored; /* results that wait for room */
    uint64_t unstored_size;
    uint64_t early_size; /* of stored results that lie behind an unfinished item */
    uint64_t capacity;   /* the owner's to set: the most that the store can ever hold, or zero */
    struct grid_buffer recovering;                    /* see recovery_window.c */
    struct grid_ready_queue *passed[GRID_PASSED_MAX]; /* see grid_work_pass */
    size_t passed_count;

    struct grid_spaces spaces;
    struct grid_buffer replayed_states, scratch;
};

/* `seed` is for the jitter of retries. Set the time before replay. */
enum grid_status grid_broker_new(const struct grid_broker_settings *settings, uint64_t seed,
                                 struct grid_broker **made);
void grid_broker_free(struct grid_broker *broker);

/* Replay: give it every stored record of its kinds, in order of id. Finishing yields records, which
 * must be committed before it serves. */
enum grid_status grid_broker_replay(struct grid_broker *broker, struct grid_record record);
void grid_broker_finish_replay(struct grid_broker *broker);

/* For a restore: a record that makes the next replay start an incarnation that this one has not
 * had. */
void grid_broker_mark_restored(const struct grid_broker *broker, uint64_t random,
                               struct grid_buffer *records);

/* Does a bounded part of what is due, and returns when more will be. */
uint64_t grid_broker_tick(struct grid_broker *broker);

/* Adds the records that are written once for each commit. Call it just before taking the records.
 */
struct grid_totals grid_broker_seal(struct grid_broker *broker);

/* The records of that seal are committed, and the store could then take on so many bytes. */
void grid_broker_note_commit(struct grid_broker *broker, struct grid_totals sealed, uint64_t room);

/* The memory of what is on its way to and from the store. */
uint64_t grid_broker_size_in_flight(const struct grid_broker *broker);

/* What a writer can have now. */
static inline uint64_t grid_broker_room(const struct grid_broker *broker)
{
    return broker->room - GRID_MIN(broker->promised, broker->room);
}

/* For a node that is stopping: writes what it had put off, and gives back the attempts whose
 * results have no room. */
void grid_broker_wind_down(struct grid_broker *broker);

/* Whether it has nothing to commit, and nothing that it has put off. */
bool grid_broker_is_idle(const struct grid_broker *broker);

/* Clients */

/* Finds or makes it. A task's has no `id`, since it cannot come back. */
enum grid_status grid_broker_client_attach(struct grid_broker *broker, const uint8_t *id,
                                           struct grid_broker_client **client);

/* Ends its waits, and its leases in steps. If it is attached again meanwhile, it keeps the rest.
 * With `for_good` it will resend nothing either. */
void grid_broker_client_detach(struct grid_broker *broker, struct grid_broker_client *client,
                               bool for_good);

/* Ends its waits, but gives it GRID_RECLAIM_MS to come back for its leases, by any node. */
void grid_broker_client_suspend(struct grid_broker *broker, struct grid_broker_client *client);

/* While it is away, its takes get nothing. */
void grid_broker_client_set_away(struct grid_broker *broker, struct grid_broker_client *client,
                                 bool away);

/* Releases the leases that it does not know of: all but those of these tokens, and those of the
 * takes with these sequence numbers, whose replies may be on their way. */
void grid_broker_client_reclaim(struct grid_broker *broker, struct grid_broker_client *client,
                                struct grid_bytes tokens, struct grid_bytes open_takes);

/* Ends one of its waiting requests, if that is still waiting. */
void grid_broker_client_cancel(struct grid_broker *broker, struct grid_broker_client *client,
                               uint64_t sequence);

/* Requests */

struct grid_request_context {
    struct grid_broker_client *client;
    uint64_t address, sequence;        /* which its reply carries */
    unsigned depth;                    /* zero unless a task asks */
    bool may_wait;                     /* for a message; false for a task past the cap on waiting */
    bool may_watch;                    /* for a job; false only far past it */
    const struct grid_task_spec *spec; /* for a submit or a retry: what to run */
    bool is_by_chance;        /* the grid chose a canary at random, so another build would do */
    enum grid_status refusal; /* fails it with the last error, unless it has a receipt */
};

bool grid_broker_serves(enum grid_packet_type type);

/* Its reply comes as an effect, now or later. Or else it returns false, having done nothing: the
 * store is behind, room is being made, or expired messages are in the way, and the owner is to
 * defer the request. */
bool grid_broker_serve(struct grid_broker *broker, const struct grid_request_context *context,
                       const struct grid_packet *packet);

/* A request that waits for room in the store, or for a commit. Its client's later ones must be
 * deferred behind it. */
struct grid_deferred {
    struct grid_list link;
    uint64_t needed;
    /* Serves the request again, or replies with `status` if that is a failure. Returns false if it
     * was deferred again, and otherwise must have called grid_deferred_remove. */
    bool (*resume)(struct grid_deferred *deferred, enum grid_status status);
};

bool grid_broker_client_has_deferred(const struct grid_broker_client *client);
void grid_broker_client_defer(struct grid_broker *broker, struct grid_broker_client *client,
                              struct grid_deferred *deferred);

static inline void grid_deferred_remove(struct grid_deferred *deferred)
{
    grid_list_remove(&deferred->link);
}

/* Resumes those that need wait no longer, and returns whether there were any. */
bool grid_broker_resume(struct grid_broker *broker);

/* What a job runs, or NULL if there is no such job. */
const struct grid_task_spec *grid_broker_find_spec(const struct grid_broker *broker,
                                                   uint64_t job_id);

/* An object in CBOR: the items of all jobs, the messages of all queues, and the fullest queues. */
void grid_broker_report_backlog(const struct grid_broker *broker, struct grid_buffer *out);

/* Effects */

/* A message that could not be read. */
struct grid_damage {
    struct grid_delivery delivery; /* with a token if it is leased */
    struct grid_bytes channel;     /* if a take has confirmed it */
};

struct grid_effect_sink {
    void (*reply)(struct grid_effect_sink *sink, uint64_t address, uint64_t sequence,
                  enum grid_status status, struct grid_bytes body);
    void (*damaged)(struct grid_effect_sink *sink, const struct grid_damage *damage);
    struct grid_buffer body;
};

/* Takes from `found` a record for each read, empty if that failed. */
void grid_effects_apply(struct grid_bytes effects, struct grid_cursor *found,
                        struct grid_effect_sink *sink);

/* Gives each reply this failure and the last error instead. */
void grid_effects_fail(struct grid_bytes effects, enum grid_status status,
                       struct grid_effect_sink *sink);

/* Adds a reply for every waiting request, as the broker is about to go. */
void grid_broker_end_waits(struct grid_broker *broker);

/* Makes a dead letter of it, if it was taken. */
void grid_broker_dead_letter_damaged(struct grid_broker *broker, const struct grid_damage *damage);

/* Work: the messages that the grid runs, which are jobs' items and those of bound queues. */

struct grid_work {
    struct grid_queued *queued;
    const struct grid_task_spec *spec; /* of a job */
    const char *bound_task;            /* or else this */
    uint64_t class;                    /* equal for work of one depth and priority */
    unsigned depth;
    bool fresh, is_again, is_last_attempt;
    bool may_move; /* its job was sent to a canary at random, and has no result yet */
    bool is_void;  /* it has expired or is aborted, so pass over it until it is removed */
    uint64_t serial;
    uint64_t item;    /* of a job, from 0 */
    unsigned attempt; /* from 1: the one that is to begin, or has */
    uint64_t timeout_ms;
    size_t size;
};

/* Zero for a bound queue's message. */
uint64_t grid_work_job_id(const struct grid_broker *broker, const struct grid_queued *queued);

/* False if there is none, or while the store is behind or has no room for results. */
bool grid_work_peek(const struct grid_broker *broker, struct grid_work *work);

/* Counts an attempt. Its delivery comes as a reply to address zero, after those begun before. */
void grid_work_begin(struct grid_broker *broker, struct grid_queued *queued);

/* Lets the work behind it be peeked, until grid_work_restore_passed. False if too much has been
 * passed. */
bool grid_work_pass(struct grid_broker *broker, struct grid_queued *queued);
void grid_work_restore_passed(struct grid_broker *broker);

/* For one that may move: gives its job to another build. Fails while any of it is running. */
bool grid_work_move(struct grid_broker *broker, struct grid_queued *queued,
                    const struct grid_hash *hash, const char *version);

/* Names one attempt at a job's item, across restarts too. Zero for a bound queue's message. */
uint64_t grid_work_key(const struct grid_queued *queued);

/* If the broker `awaits_attempts`, what was running is in the recovery window. An attempt can be
 * adopted once, and its delivery then comes as if it had been begun. Ending the recovery window
 * counts the rest as lost. */
bool grid_work_find_recovering(const struct grid_broker *broker, uint64_t key,
                               struct grid_work *work);
void grid_work_adopt(struct grid_broker *broker, struct grid_queued *queued);
void grid_work_end_recovery_window(struct grid_broker *broker);

/* Instead of beginning it: its task cannot run, for the last error. A job ends so; a bound queue
 * waits for grid_work_unblock. False if the store is busy with such work, and it is to be passed.
 */
bool grid_work_refuse(struct grid_broker *broker, struct grid_queued *queued,
                      enum grid_status status);
void grid_work_unblock(struct grid_broker *broker);

/* Ends the unfinished jobs of a task spec, with the last error. That goes in steps, but their work
 * counts as void or halted at once. */
void grid_work_fail_all(struct grid_broker *broker, struct grid_task_spec *spec,
                        enum grid_status status);

/* Whether its job has been cancelled or aborted since it began. */
bool grid_work_is_halted(const struct grid_queued *queued);

/* It rises when a task comes to wait for its job. */
unsigned grid_work_depth(const struct grid_queued *queued);

void grid_work_log(struct grid_broker *broker, struct grid_queued *queued, struct grid_bytes text);
void grid_work_progress(struct grid_queued *queued, uint64_t done, uint64_t total);

/* For the report of why its job waits. */
void grid_work_note_held_back(struct grid_queued *queued, bool is_held_back);

struct grid_work_outcome {
    enum grid_status status;
    struct grid_bytes body; /* the result, followed by a zero byte, or the failure's message */
    const char *signature;
    struct grid_bytes correlation; /* as it was delivered */
};

/* One of these two ends what was begun, and may free it. The second gives back the attempt. */
void grid_work_finish(struct grid_broker *broker, struct grid_queued *queued,
                      const struct grid_work_outcome *outcome);
void grid_work_give_back(struct grid_broker *broker, struct grid_queued *queued);
