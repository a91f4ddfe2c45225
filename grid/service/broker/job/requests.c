/* The requests that make and change jobs: submit, append, cancel and retry; and the one that
 * fetches a failed item for `grid replay`. */
#include "job.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DEFAULT_ATTEMPTS = 3, ITEMS_MAX = 1 << 30 };

static struct grid_job *find_by_key(const struct grid_broker *broker,
                                    const struct grid_task_spec *spec, struct grid_bytes key)
{
    const struct grid_table *table = &broker->jobs_by_key;
    struct grid_job *job =
        key.size ? grid_table_get(table, grid_table_key(table, key), struct grid_job, by_key)
                 : NULL;
    for (; job; job = grid_table_get_next(job, struct grid_job, by_key))
        if (grid_bytes_are(key, job->key) && !(job->flags & GRID_JOB_IS_DISCARDED) &&
            strcmp(job->spec->module, spec->module) == 0 &&
            strcmp(job->spec->task, spec->task) == 0)
            return job;
    return NULL;
}

static enum grid_status check_items(struct grid_bytes items, size_t *count)
{
    struct grid_cursor list = grid_cursor_over(items);
    *count = 0;
    for (struct grid_job_item item; grid_codec_next(&list, GRID_LAYOUT(GRID_JOB_ITEM), &item);
         ++*count) {
        GRID_TRY(grid_check_size("the argument", item.input.size, GRID_BODY_MAX));
        GRID_TRY(grid_check_size("an item's label", item.label.size, GRID_LABEL_MAX));
    }
    if (list.failed || *count > GRID_STEP_MAX)
        return grid_fail(GRID_ERR_INVALID, "the list of items is malformed, or has over %d",
                         GRID_STEP_MAX);
    return GRID_OK;
}

/* An item is also promised a state, and with a reply channel the reply that reports its failure. */
static enum grid_status take_room(struct grid_broker *broker, uint64_t size, size_t count,
                                  size_t address_size)
{
    GRID_TRY(grid_broker_check_backlog(broker));
    return grid_room_take(broker,
                          size + count * (GRID_RECORD_OVERHEAD + grid_reply_room(address_size)));
}

static uint64_t record_size(const struct grid_stored_job *stored, const struct grid_task_spec *spec)
{
    enum { NAMES_SIZE = 256 }; /* of its build and task, at the most */
    return GRID_RECORD_OVERHEAD + NAMES_SIZE + stored->key.size + stored->reply_to.size +
           stored->correlation.size + stored->note.size + strlen(spec->data.text);
}

static void add_to_fingerprint(struct grid_fingerprint *fingerprint, struct grid_bytes items)
{
    struct grid_cursor list = grid_cursor_over(items);
    for (struct grid_job_item item; grid_codec_next(&list, GRID_LAYOUT(GRID_JOB_ITEM), &item);)
        grid_fingerprint_add(fingerprint, item.input);
}

/* A batch's items are yet to come, so it is for its client to compare those. */
static enum grid_status check_repeat(const struct grid_broker *broker, const struct grid_job *job,
                                     const struct grid_task_spec *spec,
                                     const struct grid_packet *packet)
{
    struct grid_fingerprint fingerprint = {0};
    bool is_batch = packet->job_submit.flags & GRID_SUBMIT_BATCH;
    const char *difference = NULL;
    add_to_fingerprint(&fingerprint, packet->job_submit.items);
    if (is_batch != (bool)(job->flags & GRID_SUBMIT_BATCH))
        difference = is_batch ? "one item, not as a batch" : "a batch of items";
    else if (!grid_attachments_equal(job->spec->data.text, spec->data.text))
        difference = "other data sets, or other contents in them";
    else if (!is_batch && job->has_fingerprint &&
             memcmp(&fingerprint, &job->fingerprint, sizeof fingerprint) != 0)
        difference = "other arguments";
    if (!difference)
        return GRID_OK;
    return grid_fail(GRID_ERR_CONFLICT, GRID_KEY_CONFLICT_FORMAT,
                     (unsigned long long)grid_broker_job_id(broker, job->by_serial.key),
                     difference);
}

static void add_items(struct grid_broker *broker, struct grid_job *job, struct grid_bytes items)
{
    struct grid_cursor list = grid_cursor_over(items);
    if (job->has_fingerprint)
        add_to_fingerprint(&job->fingerprint, items);
    for (struct grid_job_item item; grid_codec_next(&list, GRID_LAYOUT(GRID_JOB_ITEM), &item);)
        grid_queued_add(broker, NULL, job,
                        (struct grid_stored_message){.job = job->by_serial.key,
                                                     .rank = job->rank,
                                                     .correlation = item.label,
                                                     .body = item.input});
}

enum grid_status grid_job_check(const struct grid_stored_job *stored)
{
    if (stored->rank > GRID_RANK_MAX)
        return grid_fail(GRID_ERR_INVALID, "the priority is out of range");
    if (stored->attempts > UINT16_MAX)
        return grid_fail(GRID_ERR_LIMIT, "%" PRIu64 " attempts are over the limit of %d",
                         stored->attempts, UINT16_MAX);
    GRID_TRY(grid_label_check(stored->key, "the key", GRID_KEY_MAX));
    GRID_TRY(grid_label_check(stored->reply_to, "the reply channel's name", GRID_CHANNEL_MAX));
    GRID_TRY(grid_label_check(stored->correlation, "the correlation id", GRID_CHANNEL_MAX - 12));
    return grid_label_check(stored->note, "the note", GRID_CHANNEL_MAX);
}

static enum grid_status acknowledge(struct grid_broker *broker, const struct grid_job *job,
                                    bool duplicate)
{
    struct grid_accepted accepted = {grid_broker_job_id(broker, job->by_serial.key), duplicate};
    grid_codec_append(&broker->scratch, GRID_LAYOUT(GRID_ACCEPTED), &accepted);
    return GRID_OK;
}

enum grid_status grid_serve_submit(struct grid_broker *broker, const struct grid_packet *packet)
{
    const struct grid_request_context *context = broker->context;
    bool is_batch = packet->job_submit.flags & GRID_SUBMIT_BATCH;
    uint64_t delay_ms = GRID_MIN(packet->job_submit.delay_ms, GRID_DURATION_MAX_MS);
    struct grid_stored_job stored = {
        .flags = (packet->job_submit.flags & GRID_SUBMIT_FRESH) |
                 (is_batch ? GRID_SUBMIT_BATCH | GRID_JOB_IS_OPEN : 0) |
                 (context->is_by_chance ? GRID_JOB_IS_BY_CHANCE : 0),
        .rank = packet->job_submit.rank,
        .attempts = packet->job_submit.attempts ? packet->job_submit.attempts : DEFAULT_ATTEMPTS,
        .timeout_ms = packet->job_submit.timeout_ms,
        .created_at = broker->wall_ms,
        .due_at = delay_ms ? broker->wall_ms + delay_ms + 1 : 0,
        .key = packet->job_submit.key,
        .reply_to = packet->job_submit.reply_to,
        .correlation = packet->job_submit.correlation,
        .note = packet->job_submit.note,
        .tail = packet->tail};
    size_t count;
    GRID_TRY(grid_job_check(&stored));
    struct grid_job *job = find_by_key(broker, context->spec, stored.key);
    if (job && !(job->flags & GRID_JOB_IS_OPEN)) {
        GRID_TRY(check_repeat(broker, job, context->spec, packet));
        return acknowledge(broker, job, true);
    }
    GRID_TRY(check_items(packet->job_submit.items, &count));
    if (!is_batch && count != 1)
        return grid_fail(GRID_ERR_INVALID, "a single job has one item");
    GRID_TRY(grid_jobs_check_unread(broker));
    GRID_TRY(take_room(broker, record_size(&stored, context->spec) + packet->job_submit.items.size,
                       count,
                       stored.reply_to.size ? stored.reply_to.size + stored.correlation.size : 0));
    if (job) /* its writer may have died, and its id would then lead nowhere */
        grid_job_discard(broker, job);

    job = grid_job_make(broker, broker->next_job++, &stored, context->spec,
                        is_batch ? context->client : NULL);
    if (!job)
        return grid_fail_memory();
    broker->counters_changed = true;
    job->has_fingerprint = stored.key.size > 0;
    add_items(broker, job, packet->job_submit.items);
    grid_job_write(broker, job);
    grid_job_update(broker, job);
    return acknowledge(broker, job, false);
}

enum grid_status grid_serve_append(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_job *job;
    size_t count;
    if (grid_job_need(broker, packet->job_append.job, &job) != GRID_OK ||
        job->writer != broker->context->client)
        return grid_fail(GRID_ERR_CONFLICT, "the batch was discarded, as its client was away or "
                                            "another took its key: submit it again");
    GRID_TRY(check_items(packet->job_append.items, &count));
    if (job->count + count > ITEMS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "a batch may hold %d items at most", ITEMS_MAX);
    if (packet->job_append.total && packet->job_append.total != job->count + count + 1)
        return grid_fail(GRID_ERR_CONFLICT, "some of the batch's items were refused");
    if (count > 0)
        GRID_TRY(
            take_room(broker, packet->job_append.items.size, count, grid_job_address_size(job)));
    add_items(broker, job, packet->job_append.items);
    if (packet->job_append.total) {
        job->flags &= ~(unsigned)GRID_JOB_IS_OPEN;
        job->writer = NULL;
        grid_list_remove(&job->open_link);
    }
    if (packet->job_append.total || job->has_fingerprint)
        grid_job_write(broker, job);
    grid_job_update(broker, job);
    return GRID_OK;
}

enum grid_status grid_serve_cancel(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_job *job;
    GRID_TRY(grid_job_need(broker, packet->job_cancel.job, &job));
    enum grid_job_state state = grid_job_state(job);
    if (state == GRID_JOB_DONE || state == GRID_JOB_FAILED)
        return grid_fail(GRID_ERR_CONFLICT, "job %" PRIu64 " has already ended: it %s",
                         packet->job_cancel.job, state == GRID_JOB_DONE ? "is done" : "failed");
    if (state == GRID_JOB_OPEN)
        grid_job_discard(broker, job);
    else
        grid_job_halt(broker, job, GRID_ERR_CANCELLED, "the job was cancelled");
    return GRID_OK;
}

/* Lifts a halt, and moves it to another version. Returns how many items the halt had held. */
static enum grid_status lift_halt(struct grid_broker *broker, struct grid_job *job,
                                  const struct grid_task_spec *model, uint64_t *count)
{
    uint64_t id = grid_broker_job_id(broker, job->by_serial.key);
    if (!job->halt && job->counts[GRID_DEAD] == 0)
        return grid_fail(GRID_ERR_CONFLICT,
                         "job %" PRIu64 " has no failed or cancelled item to run again", id);
    if (job->halt && job->counts[GRID_LEASED] > 0)
        return grid_fail(GRID_ERR_CONFLICT, "job %" PRIu64 " is still stopping: try again", id);
    if (strcmp(model->signature, job->spec->signature) != 0)
        return grid_fail(GRID_ERR_CONFLICT, "%s.%s has other types in version %s", model->module,
                         model->task, model->version);
    GRID_TRY(grid_room_take_to_repeat(broker, job->reply_to[0]));
    GRID_TRY(grid_job_repin(broker, job, model));
    *count = job->halt ? job->counts[GRID_READY] + job->counts[GRID_DELAYED] : 0;
    free(job->halt_reason);
    job->halt_reason = NULL;
    grid_job_count_items(broker, job, -1);
    job->halt = GRID_OK;
    grid_job_count_items(broker, job, 1);
    job->read_at = job->read_count = job->dropped_count = 0;
    grid_job_set_ended(broker, job, false);
    grid_job_write(broker, job);
    grid_job_log(broker, job, grid_bytes_text("[asked to run again]\n"));
    return GRID_OK;
}

/* Replies with how many will run again, and the item to go on from, or zero at the end. */
enum grid_status grid_serve_retry(struct grid_broker *broker, const struct grid_packet *packet)
{
    enum { VISITS_MAX = 1 << 20 };
    struct grid_job *job;
    uint64_t counts[2] = {0}, at = packet->job_retry.next_item, retried = 0;
    GRID_TRY(grid_job_need(broker, packet->job_retry.job, &job));
    if (at == 0)
        GRID_TRY(lift_halt(broker, job, broker->context->spec, &counts[0]));
    for (uint64_t end = at + VISITS_MAX; at < GRID_MIN(end, job->count) && retried < GRID_STEP_MAX;
         at++) {
        struct grid_queued *item = job->items[at].is_done ? NULL : job->items[at].queued;
        if (!item || item->phase == GRID_LEASED ||
            (item->phase == GRID_READY && item->attempts == 0))
            continue;
        counts[0] += item->phase == GRID_DEAD;
        item->attempts = item->status = 0;
        grid_queued_drop_state(broker, item);
        grid_queued_move(broker, item, GRID_READY, GRID_NEVER);
        retried++;
    }
    counts[1] = at < job->count ? at : 0;
    job->ordered_size = job->ordered_count = 0;
    grid_job_update(broker, job);
    grid_codec_append(&broker->scratch, "nn", counts);
    return GRID_OK;
}

/* Items count from one, and zero stands for the first that has failed. */
enum grid_status grid_serve_case(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_job *job;
    uint64_t id = packet->job_case.job, item = packet->job_case.item;
    GRID_TRY(grid_job_need(broker, id, &job));
    for (size_t i = 0; item == 0 && job->counts[GRID_DEAD] > 0 && i < job->count; i++)
        item = grid_item_phase(&job->items[i]) == GRID_DEAD ? i + 1 : 0;
    if (item == 0)
        return grid_fail(GRID_ERR_CONFLICT, "job %" PRIu64 " has no item that has failed for good",
                         id);
    if (item > job->count || grid_item_phase(&job->items[item - 1]) != GRID_DEAD)
        return grid_fail(GRID_ERR_CONFLICT, "job %" PRIu64 " has no failed item %" PRIu64, id,
                         item);
    const struct grid_task_spec *spec = job->spec;
    grid_effects_add_struct(broker, GRID_LAYOUT(GRID_FAILURE_RECORD),
                            &(struct grid_failure_record){{&spec->hash, sizeof spec->hash},
                                                          grid_bytes_text(spec->module),
                                                          grid_bytes_text(spec->version),
                                                          grid_bytes_text(spec->task),
                                                          grid_bytes_text(spec->data.text),
                                                          job->timeout_ms});
    grid_effects_add_message(broker, job->items[item - 1].queued, (struct grid_delivery){0},
                             GRID_FETCH_BODY | GRID_FETCH_REASON);
    grid_effects_conclude(broker, broker->context, GRID_OK, GRID_NO_BYTES);
    return GRID_ERR_PENDING;
}
