/* Queues and jobs as people and scripts see them. */
#include "job/job.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "wire/cbor.h"

static const char *const state_names[] = {
    [GRID_JOB_OPEN] = "open",          [GRID_JOB_DELAYED] = "delayed", [GRID_JOB_QUEUED] = "queued",
    [GRID_JOB_RUNNING] = "running",    [GRID_JOB_DONE] = "done",       [GRID_JOB_FAILED] = "failed",
    [GRID_JOB_CANCELLED] = "cancelled"};

enum { FULLEST_MAX = 100 };

static void put_queue(struct grid_buffer *out, const struct grid_queue *queue)
{
    static const char *const setting_names[GRID_QUEUE_VOLATILE] = {
        "max_count", "max_size", "attempts", "backoff_ms", "ttl_ms", "key_window_ms"};
    grid_cbor_begin_object(out);
    grid_cbor_field_text(out, "channel", queue->name);
    grid_cbor_field_u64(out, "ready", queue->counts[GRID_READY]);
    grid_cbor_field_u64(out, "delayed", queue->counts[GRID_DELAYED]);
    grid_cbor_field_u64(out, "leased", queue->counts[GRID_LEASED]);
    grid_cbor_field_u64(out, "dead", queue->counts[GRID_DEAD]);
    grid_cbor_field_u64(out, "size", queue->size);
    grid_cbor_field_u64(out, "takers", queue->wait_count);
    grid_cbor_field_u64(out, "put", queue->put_count);
    grid_cbor_field_u64(out, "acked", queue->ack_count);
    grid_cbor_field_u64(out, "expired", queue->expired_count);
    for (enum grid_queue_setting setting = 0; setting < GRID_QUEUE_VOLATILE; setting++)
        grid_cbor_field_limit(out, setting_names[setting], grid_queue_setting(queue, setting));
    grid_cbor_field_bool(out, "volatile", queue->settings[GRID_QUEUE_VOLATILE]);
    grid_cbor_field_bool(out, "paused", queue->settings[GRID_QUEUE_PAUSED]);
    grid_cbor_field_text(out, "task", queue->task[0] ? queue->task : NULL);
    grid_cbor_field_text(out, "blocked", queue->blocked);
    grid_cbor_end(out);
}

static bool list_queue(struct grid_broker *broker, const struct grid_list *link, const void *filter)
{
    (void)filter;
    put_queue(&broker->scratch, GRID_OWNER(link, struct grid_queue, link));
    return true;
}

enum grid_status grid_serve_queue_list(struct grid_broker *broker, const struct grid_packet *packet)
{
    if (packet->queue_list.channel.size > 0) {
        struct grid_queue *queue;
        GRID_TRY(grid_queue_open(broker, packet->queue_list.channel, &queue));
        put_queue(&broker->scratch, queue);
        grid_queue_forget_if_unused(broker, queue);
        return GRID_OK;
    }
    return grid_page_put(broker,
                         &(struct grid_pager){&broker->queues, &broker->queues_by_number,
                                              offsetof(struct grid_queue, by_number),
                                              .most = UINT64_MAX, .put = list_queue},
                         packet);
}

static struct grid_word time_until(const struct grid_broker *broker,
                                   const struct grid_broker_timer *timer)
{
    return grid_duration_text(timer->entry.key - GRID_MIN(timer->entry.key, broker->now_ms));
}

/* For a job that could start. */
static void explain_queueing(const struct grid_broker *broker, const struct grid_job *job,
                             char *text, size_t size)
{
    const struct grid_queued *first = grid_ready_queue_first(job->ready_queue);
    struct grid_work next;
    if (broker->blocked_reason)
        snprintf(text, size, "%s", broker->blocked_reason);
    else if (grid_results_block_work(broker))
        snprintf(text, size, "other jobs' results wait for room in the store");
    else if (broker->check_spec && broker->check_spec(broker->owner, job->spec) != GRID_OK)
        snprintf(text, size, "no node that is up can run it: %s", grid_last_error());
    else if (grid_work_peek(broker, &next) && grid_queued_rank(next.queued) > job->rank)
        snprintf(text, size, "it waits for a free slot, behind work of higher priority");
    else
        snprintf(text, size, "it waits for a free slot%s",
                 first && first->job != job ? ", behind older jobs" : "");
}

/* Leaves the text empty for a job that runs or has ended. */
static void explain_wait(const struct grid_broker *broker, const struct grid_job *job, char *text,
                         size_t size)
{
    enum grid_job_state state = grid_job_state(job);
    text[0] = '\0';
    if (grid_results_wait_their_turn(broker, job))
        snprintf(text, size,
                 "later results wait for item %" PRIu32 ", for which the store's room is kept",
                 job->ordered_count + 1);
    else if (job->unstored_count > 0)
        snprintf(text, size,
                 "its results wait for room in the store, which has %s: read or remove jobs, take "
                 "or purge messages, or free some space",
                 grid_size_text(grid_broker_room(broker)).text);
    else if (job->spec->is_held_back && job->ready_queue->is_runnable &&
             job->counts[GRID_READY] > 0)
        snprintf(text, size,
                 "it is held back, as the node has its --max-waiting of waiting workers");
    else if (state >= GRID_JOB_DONE || job->counts[GRID_LEASED] > 0)
        return;
    else if (state == GRID_JOB_OPEN)
        snprintf(text, size, "its items are still being submitted");
    else if (job->timer.entry.place)
        snprintf(text, size, "it is delayed for another %s", time_until(broker, &job->timer).text);
    else if (state == GRID_JOB_DELAYED && job->count == 1 && job->items[0].queued->detail)
        snprintf(text, size, "attempt %u failed, and the next is in %s",
                 job->items[0].queued->attempts,
                 time_until(broker, &job->items[0].queued->detail->timer).text);
    else if (state == GRID_JOB_DELAYED)
        snprintf(text, size, "%zu items are backing off before their next attempt",
                 job->counts[GRID_DELAYED]);
    else
        explain_queueing(broker, job, text, size);
}

/* Ids are text, since JSON's numbers cannot hold them all. */
static void field_identity(const struct grid_broker *broker, struct grid_buffer *out,
                           const struct grid_job *job)
{
    char text[2 * GRID_NAME_MAX + 2];
    snprintf(text, sizeof text, "%" PRIu64, grid_broker_job_id(broker, job->by_serial.key));
    grid_cbor_field_text(out, "id", text);
    snprintf(text, sizeof text, "%s.%s", job->spec->module, job->spec->task);
    grid_cbor_field_text(out, "task", text);
    grid_cbor_field_text(out, "version", job->spec->version);
    grid_cbor_field_text(out, "key", job->key[0] ? job->key : NULL);
    if (job->has_fingerprint)
        grid_cbor_field_text(out, "fingerprint", grid_fingerprint_text(&job->fingerprint).text);
    grid_cbor_field_text(out, "reply_to", job->reply_to[0] ? job->reply_to : NULL);
    grid_cbor_field(out, "priority");
    grid_cbor_put_i64(out, (int64_t)job->rank - GRID_RANK_ZERO);
}

static void put_job(const struct grid_broker *broker, struct grid_buffer *out,
                    const struct grid_job *job)
{
    struct grid_job_summary standing = grid_job_standing(job);
    bool ended = standing.state >= GRID_JOB_DONE;
    char waiting[GRID_MESSAGE_SIZE];
    explain_wait(broker, job, waiting, sizeof waiting);
    grid_cbor_begin_object(out);
    field_identity(broker, out, job);
    grid_cbor_field_text(out, "state", state_names[standing.state]);
    grid_cbor_field_text(out, "waiting", waiting[0] ? waiting : NULL);
    grid_cbor_field_text(out, "error", job->halt && standing.failed ? job->halt_reason : NULL);
    grid_cbor_field_bool(out, "batch", standing.flags);
    grid_cbor_field_u64(out, "items", job->count);
    grid_cbor_field_u64(out, "done", job->counts[GRID_DONE]);
    uint64_t failed = job->halt == GRID_ERR_CANCELLED ? job->counts[GRID_DEAD] : standing.failed;
    grid_cbor_field_u64(out, "failed", failed);
    grid_cbor_field_u64(out, "cancelled", standing.failed - failed);
    grid_cbor_field_u64(out, "running", job->counts[GRID_LEASED]);
    if (!standing.flags && job->count == 1)
        grid_cbor_field_u64(out, "attempts",
                            job->items[0].is_done ? job->items[0].attempts
                                                  : job->items[0].queued->attempts);
    grid_cbor_field_u64(out, "max_attempts", job->attempts);
    grid_cbor_field_limit(out, "timeout_ms", job->timeout_ms);
    grid_cbor_field_text(out, "submitted", grid_time_text(job->created_at / 1000).text);
    grid_cbor_field_text(out, "ended", ended ? grid_time_text(job->ended_at / 1000).text : NULL);
    uint64_t kept_until = ended ? grid_job_kept_until(broker, job) : 0;
    grid_cbor_field_u64(out, "size", job->size);
    grid_cbor_field_bool(out, "read", ended && job->counts_as_read);
    grid_cbor_field_text(out, "kept_until",
                         kept_until ? grid_time_text(kept_until / 1000).text : NULL);
    grid_cbor_end(out);
}

enum grid_status grid_serve_job_show(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_job *job;
    GRID_TRY(grid_job_need(broker, packet->job_show.job, &job));
    put_job(broker, &broker->scratch, job);
    return GRID_OK;
}

static bool is_of_task(const struct grid_job *job, struct grid_bytes name)
{
    return name.size == 0 || (grid_bytes_skip(&name, job->spec->module) &&
                              (name.size == 0 || (grid_bytes_skip(&name, ".") &&
                                                  grid_bytes_are(name, job->spec->task))));
}

struct job_filter {
    size_t state; /* past the last for any */
    struct grid_bytes task;
    uint64_t submitted_from;
};

static bool list_job(struct grid_broker *broker, const struct grid_list *link, const void *context)
{
    const struct job_filter *filter = context;
    const struct grid_job *job = GRID_OWNER(link, struct grid_job, link);
    if ((filter->state < GRID_COUNT(state_names) && grid_job_state(job) != filter->state) ||
        job->created_at < filter->submitted_from || !is_of_task(job, filter->task) ||
        (job->flags & GRID_JOB_IS_DISCARDED))
        return false;
    put_job(broker, &broker->scratch, job);
    return true;
}

enum grid_status grid_serve_job_list(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_bytes wanted = packet->job_list.state;
    uint64_t since_ms = grid_tail_number(packet->tail, GRID_TAG_SINCE);
    struct job_filter filter = {0, packet->job_list.task,
                                since_ms ? broker->wall_ms - GRID_MIN(since_ms, broker->wall_ms)
                                         : 0};
    while (filter.state < GRID_COUNT(state_names) &&
           !grid_bytes_are(wanted, state_names[filter.state]))
        filter.state++;
    if (wanted.size > 0 && filter.state == GRID_COUNT(state_names))
        return grid_fail(GRID_ERR_INVALID,
                         "unknown state '%.*s': expected open, delayed, queued, running, done, "
                         "failed or cancelled",
                         GRID_SHOW(wanted));
    return grid_page_put(broker,
                         &(struct grid_pager){&broker->jobs, &broker->jobs_by_serial,
                                              offsetof(struct grid_job, by_serial), true,
                                              packet->job_list.most, list_job, &filter},
                         packet);
}

static void field_counts(struct grid_buffer *out, const char *name, const size_t *counts)
{
    static const char *const names[] = {"ready", "delayed", "dead", "leased"};
    grid_cbor_field(out, name);
    grid_cbor_begin_object(out);
    for (enum grid_phase phase = GRID_READY; phase < GRID_DONE; phase++)
        grid_cbor_field_u64(out, names[phase], counts[phase]);
    grid_cbor_end(out);
}

/* Returns how many it has now. */
static size_t rank_queue(const struct grid_queue **fullest, size_t count,
                         const struct grid_queue *queue)
{
    size_t place = count;
    for (; place > 0 && fullest[place - 1]->depth < queue->depth; place--)
        fullest[place] = fullest[place - 1];
    fullest[place] = queue;
    return count + (count < FULLEST_MAX);
}

/* Among very many, those that are within a factor of two of each other may stand in for each other.
 */
static void field_fullest(const struct grid_broker *broker, struct grid_buffer *out)
{
    const struct grid_queue *fullest[FULLEST_MAX + 1];
    size_t count = 0, visit_count = 0;
    for (size_t class = GRID_DEPTH_CLASS_COUNT; class -- > 0 && count < FULLEST_MAX;)
        grid_list_each (queue, &broker->queues_by_depth[class], struct grid_queue, depth_link) {
            if (visit_count++ == GRID_STEP_MAX)
                break;
            count = rank_queue(fullest, count, queue);
        }
    grid_cbor_field(out, "queues");
    grid_cbor_put_array(out, count);
    for (size_t i = 0; i < count; i++)
        put_queue(out, fullest[i]);
}

void grid_broker_report_backlog(const struct grid_broker *broker, struct grid_buffer *out)
{
    grid_cbor_begin_object(out);
    field_counts(out, "jobs", broker->item_counts);
    field_counts(out, "messages", broker->message_counts);
    field_fullest(broker, out);
    grid_cbor_end(out);
}
