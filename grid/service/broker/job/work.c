/* Leasing work to the grid's own workers: jobs' items, and the messages of bound queues. These
 * leases have no end, since the node itself knows whether a task still runs. */
#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct grid_ready_queue *ready_queue_of(const struct grid_queued *queued)
{
    return grid_queued_job(queued) ? queued->job->ready_queue
                                   : &queued->queue->by_phase[GRID_READY];
}

void grid_work_describe(const struct grid_broker *broker, struct grid_queued *queued,
                        struct grid_work *work)
{
    const struct grid_ready_queue *ready_queue = ready_queue_of(queued);
    const struct grid_job *job = grid_queued_job(queued);
    *work = (struct grid_work){
        .queued = queued,
        .spec = job ? job->spec : NULL,
        .bound_task = job ? NULL : queued->queue->task,
        .class = (uint64_t)ready_queue->depth << 16 | grid_queued_rank(queued),
        .depth = ready_queue->depth,
        /* The failure may have corrupted its worker, or been caused by it. */
        .fresh = queued->attempts > 0 || (job && (job->flags & GRID_SUBMIT_FRESH)),
        .is_again = queued->attempts > 0,
        .may_move = job && (job->flags & GRID_JOB_IS_BY_CHANCE) && job->counts[GRID_DONE] == 0,
        .is_void = job ? grid_job_is_aborted(job) : grid_queued_has_expired(broker, queued),
        .serial = grid_queued_serial(queued),
        .is_last_attempt = queued->attempts + 1U >= grid_queued_max_attempts(queued),
        .item = queued->index,
        .attempt = queued->attempts + (queued->phase != GRID_LEASED),
        .timeout_ms = job ? job->timeout_ms : 0,
        .size = queued->size};
}

uint64_t grid_work_job_id(const struct grid_broker *broker, const struct grid_queued *queued)
{
    return grid_queued_job(queued) ? grid_broker_job_id(broker, queued->job->by_serial.key) : 0;
}

bool grid_work_peek(const struct grid_broker *broker, struct grid_work *work)
{
    if (!broker->runnable.least || grid_room_is_behind(broker) || grid_results_block_work(broker))
        return false;
    grid_work_describe(
        broker,
        grid_ready_queue_first(GRID_OWNER(broker->runnable.least, struct grid_ready_queue, turn)),
        work);
    return true;
}

void grid_work_deliver(struct grid_broker *broker, const struct grid_queued *queued)
{
    grid_effects_add_message(broker, queued, (struct grid_delivery){0}, GRID_FETCH_BODY);
    grid_effects_reply(broker, 0, 0, GRID_OK, GRID_NO_BYTES);
}

void grid_work_begin(struct grid_broker *broker, struct grid_queued *queued)
{
    struct grid_job *job = grid_queued_job(queued);
    ready_queue_of(queued)->turn_number = broker->next_turn++;
    grid_queued_lease(broker, queued, NULL, 0);
    grid_work_deliver(broker, queued);
    if (job)
        job->done = job->total = 0;
    if (job && job->unstored_count > 0)
        grid_job_update(broker, job);
}

/* Single jobs share a ready queue, so one that must wait moves to a ready queue of its own
 * task's. */
bool grid_work_pass(struct grid_broker *broker, struct grid_queued *queued)
{
    assert(queued->phase == GRID_READY);
    struct grid_ready_queue *ready_queue = ready_queue_of(queued);
    if (ready_queue == &broker->single_jobs) {
        grid_ready_queue_remove(broker, ready_queue, queued);
        grid_ready_queue_add(broker, queued->job->ready_queue = &queued->job->spec->bypassed,
                             queued);
        return true;
    }
    if (broker->passed_count < GRID_PASSED_MAX) {
        broker->passed[broker->passed_count++] = ready_queue;
        grid_heap_remove(&broker->runnable, &ready_queue->turn);
    }
    return broker->passed_count < GRID_PASSED_MAX;
}

void grid_work_restore_passed(struct grid_broker *broker)
{
    for (size_t i = 0; i < broker->passed_count; i++)
        grid_ready_queue_update(broker, broker->passed[i]);
    broker->passed_count = 0;
}

bool grid_work_move(struct grid_broker *broker, struct grid_queued *queued,
                    const struct grid_hash *hash, const char *version)
{
    assert(queued->flags & GRID_QUEUED_JOB);
    struct grid_job *job = queued->job;
    struct grid_task_spec model = *job->spec;
    model.hash = *hash;
    snprintf(model.version, sizeof model.version, "%s", version);
    if (job->counts[GRID_LEASED] > 0 || grid_job_repin(broker, job, &model) != GRID_OK)
        return false;
    job->flags &= ~(unsigned)GRID_JOB_IS_BY_CHANCE;
    grid_job_write(broker, job);
    grid_job_update(broker, job);
    return true;
}

uint64_t grid_work_key(const struct grid_queued *queued)
{
    const struct grid_job *job = grid_queued_job(queued);
    uint64_t build;
    if (!job)
        return 0;
    /* A restore uses serials again, and a retry attempts. */
    memcpy(&build, &job->spec->hash, sizeof build);
    return (grid_queued_serial(queued) << 16 | queued->attempts) ^ (build * (job->created_at | 1));
}

bool grid_work_refuse(struct grid_broker *broker, struct grid_queued *queued,
                      enum grid_status status)
{
    size_t records_before = broker->records.end;
    if (!grid_queued_job(queued)) {
        grid_queue_block(broker, queued->queue, grid_last_error());
        return true;
    }
    if (!grid_may_clean_up(broker))
        return false;
    grid_job_halt(broker, queued->job, status, grid_last_error());
    grid_note_step(broker, records_before);
    return true;
}

void grid_work_unblock(struct grid_broker *broker)
{
    grid_list_each (queue, &broker->blocked_queues, struct grid_queue, blocked_link)
        grid_queue_block(broker, queue, NULL);
}

void grid_work_fail_all(struct grid_broker *broker, struct grid_task_spec *spec,
                        enum grid_status status)
{
    free(spec->abort_reason);
    spec->abort_reason = grid_broker_copy_text(broker, grid_bytes_text(grid_last_error()));
    spec->abort_status = status;
    spec->abort_count++;
    broker->has_outdated_work = true;
    grid_list_splice(&broker->aborted_jobs, &spec->jobs);
    grid_jobs_halt_aborted(broker);
}

bool grid_work_is_halted(const struct grid_queued *queued)
{
    const struct grid_job *job = grid_queued_job(queued);
    return job && (job->halt || grid_job_is_aborted(job));
}

unsigned grid_work_depth(const struct grid_queued *queued)
{
    return grid_queued_job(queued) ? queued->job->own_queue.depth : 0;
}

void grid_work_log(struct grid_broker *broker, struct grid_queued *queued, struct grid_bytes text)
{
    if (grid_queued_job(queued))
        grid_job_log(broker, queued->job, text);
}

void grid_work_progress(struct grid_queued *queued, uint64_t done, uint64_t total)
{
    if (grid_queued_job(queued)) {
        queued->job->done = done;
        queued->job->total = total;
    }
}

void grid_work_note_held_back(struct grid_queued *queued, bool is_held_back)
{
    if (grid_queued_job(queued))
        queued->job->spec->is_held_back = is_held_back;
}

void grid_work_give_back(struct grid_broker *broker, struct grid_queued *queued)
{
    grid_queued_release(broker, queued, 0);
    if (grid_queued_job(queued))
        grid_job_after_attempt(broker, queued->job);
}

/* A failure that is not the task's own is retried, and so is one for which the task asks that. */
static enum grid_retry retry_for(enum grid_status status)
{
    switch (status) {
    case GRID_ERR_UNKNOWN:
        return GRID_RETRY_AT_ONCE;
    case GRID_ERR_CRASHED:
    case GRID_ERR_RETRY:
    case GRID_ERR_MODULE:
    case GRID_ERR_SYSTEM:
    case GRID_ERR_NO_MEMORY:
        return GRID_RETRY_LATER;
    default:
        return GRID_RETRY_NEVER;
    }
}

static void log_retry(struct grid_broker *broker, struct grid_queued *item,
                      struct grid_bytes reason)
{
    struct grid_buffer text = {0};
    if (item->job->flags & GRID_SUBMIT_BATCH)
        grid_buffer_printf(&text, "[item %" PRIu32 ", ", item->index + 1);
    grid_buffer_printf(&text, "%sattempt %u of %u, to be retried] %.*s\n", text.end ? "" : "[",
                       item->attempts, item->job->attempts, GRID_SHOW(reason));
    grid_work_log(broker, item, grid_buffer_bytes(&text));
    grid_buffer_fini(&text);
}

void grid_work_fail(struct grid_broker *broker, struct grid_queued *queued, enum grid_status cause,
                    struct grid_bytes reason)
{
    enum grid_status status = cause == GRID_ERR_RETRY ? GRID_ERR_TASK : cause;
    bool dead = grid_queued_fail(broker, queued, retry_for(cause), status, reason);
    if (!grid_queued_job(queued))
        return;
    if (!dead) {
        log_retry(broker, queued, reason);
        return;
    }
    grid_job_reply(broker, queued->job, queued, status,
                   grid_bytes_of(reason.data, queued->reason_size));
    grid_job_note_end(queued, broker->wall_ms);
}

void grid_work_finish(struct grid_broker *broker, struct grid_queued *queued,
                      const struct grid_work_outcome *outcome)
{
    assert(queued->phase == GRID_LEASED || broker->records.failed);
    struct grid_job *job = grid_queued_job(queued);
    if (outcome->status == GRID_OK)
        grid_result_add(broker, queued, outcome);
    else if (grid_work_is_halted(queued))
        grid_queued_release(broker, queued, 0);
    else if (outcome->status == GRID_ERR_UNREACHABLE) /* it lacked its module or data to start */
        grid_queued_release(broker, queued, GRID_DEFAULT_BACKOFF_MS);
    else
        grid_work_fail(broker, queued, outcome->status, outcome->body);
    if (job)
        grid_job_after_attempt(broker, job);
}
