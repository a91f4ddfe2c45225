/* The grid as a taker: of jobs' items, and of the messages of bound queues. Its leases have no end,
 * since the node itself knows whether a task still runs. */
#include "broker_internal.h"

#include <inttypes.h>
#include <stdlib.h>

#include "wire/scalar.h"

static struct grid_job *job_of(const struct grid_queued *queued)
{
    return queued->flags & GRID_QUEUED_JOB ? queued->job : NULL;
}

bool grid_work_peek(const struct grid_broker *broker, struct grid_work *work)
{
    if (!broker->runnable.least)
        return false;
    const struct grid_line *line = GRID_OWNER(broker->runnable.least, struct grid_line, turn);
    struct grid_queued *queued = grid_line_first(line);
    const struct grid_job *job = job_of(queued);
    *work = (struct grid_work){
        .queued = queued,
        .recipe = job ? job->recipe : NULL,
        .bound_task = job ? NULL : queued->queue->task,
        .class = (uint64_t)line->depth << 16 | grid_queued_rank(queued),
        .depth = line->depth,
        /* What failed may have spoilt its worker, or been spoilt by it. */
        .fresh = queued->attempts > 0 || (job && (job->flags & GRID_SUBMIT_FRESH)),
        .is_last_attempt = queued->attempts + 1U >= grid_queued_max_attempts(queued),
        .timeout_ms = job ? job->timeout_ms : 0,
        .size = queued->size};
    return true;
}

void grid_work_begin(struct grid_broker *broker, struct grid_queued *queued)
{
    struct grid_job *job = job_of(queued);
    (job ? job->line : &queued->queue->lines[GRID_READY])->turn_number = broker->next_turn++;
    grid_queued_lease(broker, queued, NULL, 0);
    grid_effects_add_message(broker, queued, (struct grid_delivery){0}, GRID_FETCH_BODY);
    grid_effects_reply(broker, 0, 0, GRID_OK, GRID_NO_BYTES);
    if (job)
        job->done = job->total = 0;
}

void grid_work_refuse(struct grid_broker *broker, struct grid_queued *queued,
                      enum grid_status status)
{
    if (job_of(queued)) {
        grid_job_halt(broker, queued->job, status, grid_last_error());
        return;
    }
    queued->queue->blocked = grid_broker_copy_text(broker, grid_bytes_text(grid_last_error()));
    grid_queue_update(broker, queued->queue);
}

void grid_work_unblock(struct grid_broker *broker)
{
    grid_list_each (queue, &broker->queues, struct grid_queue, link) {
        free(queue->blocked);
        queue->blocked = NULL;
        grid_queue_update(broker, queue);
    }
}

void grid_work_condemn(struct grid_broker *broker, const struct grid_recipe *recipe,
                       enum grid_status status)
{
    struct grid_outcome verdict;
    grid_outcome_keep(&verdict, status);
    grid_list_each (job, &broker->jobs, struct grid_job, link)
        if (job->recipe == recipe)
            grid_job_halt(broker, job, status, verdict.message);
}

bool grid_work_is_halted(const struct grid_queued *queued)
{
    return job_of(queued) && queued->job->halt;
}

unsigned grid_work_depth(const struct grid_queued *queued)
{
    return job_of(queued) ? queued->job->own_line.depth : 0;
}

/* A log must not use up the room that results need. */
void grid_work_log(struct grid_broker *broker, struct grid_queued *queued, struct grid_bytes text)
{
    if (job_of(queued) && grid_broker_take_room(broker, text.size) == GRID_OK)
        grid_job_log(broker, queued->job, text);
}

void grid_work_progress(struct grid_queued *queued, uint64_t done, uint64_t total)
{
    if (job_of(queued)) {
        queued->job->done = done;
        queued->job->total = total;
    }
}

void grid_work_give_back(struct grid_broker *broker, struct grid_queued *queued)
{
    grid_queued_release(broker, queued, 0);
    if (job_of(queued))
        grid_job_update(broker, queued->job);
}

/* On a channel a function's result is text, which any program can read. */
static void send_reply(struct grid_broker *broker, const struct grid_queued *queued,
                       const struct grid_work_outcome *outcome, enum grid_status status)
{
    const struct grid_job *job = job_of(queued);
    struct grid_buffer text = {0};
    struct grid_bytes body = outcome->body;
    if (job ? !job->reply_to[0] : outcome->reply_to.size == 0)
        return;
    if (status == GRID_OK && outcome->signature[0]) {
        status = grid_result_print(body, outcome->signature, &text);
        body = status == GRID_OK ? grid_bytes_of(text.memory, text.end - 1)
                                 : grid_bytes_text(grid_last_error());
    }
    if (job)
        grid_job_reply(broker, job, queued, status, body);
    else
        grid_put_reply(broker, outcome->reply_to, outcome->correlation, status, body);
    grid_buffer_fini(&text);
}

static void succeed(struct grid_broker *broker, struct grid_queued *queued,
                    const struct grid_work_outcome *outcome)
{
    send_reply(broker, queued, outcome, GRID_OK);
    if (!job_of(queued)) {
        grid_queued_ack(broker, queued);
        return;
    }
    grid_queued_drop_state(broker, queued);
    grid_queued_write(broker, queued,
                      (struct grid_stored_message){.job = queued->job->by_serial.key,
                                                   .rank = queued->job->rank,
                                                   .finished_at = broker->wall_ms,
                                                   .attempts = queued->attempts,
                                                   .correlation = outcome->correlation,
                                                   .body = outcome->body});
    grid_queued_move(broker, queued, GRID_DONE, GRID_NEVER);
    grid_job_note_end(queued, broker->wall_ms);
}

/* What the task did not bring on itself is tried again, and so is what it asks to have tried again.
 */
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

static void log_setback(struct grid_broker *broker, struct grid_queued *item,
                        struct grid_bytes reason)
{
    struct grid_buffer line = {0};
    if (item->job->flags & GRID_SUBMIT_BATCH)
        grid_buffer_printf(&line, "[item %" PRIu32 ", ", item->index + 1);
    grid_buffer_printf(&line, "%sattempt %u of %u, to be retried] %.*s\n", line.end ? "" : "[",
                       item->attempts, item->job->attempts, GRID_SHOW(reason));
    grid_work_log(broker, item, grid_buffer_bytes(&line));
    grid_buffer_fini(&line);
}

static void fail(struct grid_broker *broker, struct grid_queued *queued,
                 const struct grid_work_outcome *outcome)
{
    enum grid_status status = outcome->status == GRID_ERR_RETRY ? GRID_ERR_TASK : outcome->status;
    bool dead = grid_queued_fail(broker, queued, retry_for(outcome->status), status, outcome->body);
    if (dead)
        send_reply(broker, queued, outcome, status);
    if (dead && job_of(queued))
        grid_job_note_end(queued, broker->wall_ms);
    else if (job_of(queued))
        log_setback(broker, queued, outcome->body);
}

void grid_work_finish(struct grid_broker *broker, struct grid_queued *queued,
                      const struct grid_work_outcome *outcome)
{
    struct grid_job *job = job_of(queued);
    if (outcome->status == GRID_OK)
        succeed(broker, queued, outcome);
    else if (grid_work_is_halted(queued))
        grid_queued_release(broker, queued, 0);
    else
        fail(broker, queued, outcome);
    if (job)
        grid_job_update(broker, job);
}
