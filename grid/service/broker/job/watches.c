/* A job's log, and those who wait for its log, its results or its end. A watch says where it has
 * got to, so it goes on as well after a restart or from another client. */
#include "job.h"

#include <stdlib.h>

enum {
    LOG_SIZE_MAX = 1 << 20, /* beyond this the oldest part goes, since the end tells most */
    CHUNK_COST = 64,
    CHUNKS_A_REPLY = 1024
};

struct watch {
    struct grid_job *job;
    uint64_t flags, next_item, next_log;
    bool confirms_reads; /* else what it is sent counts as read */
};

struct watcher {
    struct grid_broker_wait wait;
    struct watch watch;
};

static size_t chunk_count(const struct grid_job *job)
{
    return grid_buffer_size(&job->log) / sizeof(struct grid_log_chunk);
}

static struct grid_log_chunk chunk_at(const struct grid_job *job, size_t place)
{
    assert(place < chunk_count(job));
    return ((const struct grid_log_chunk *)grid_buffer_bytes(&job->log).data)[place];
}

static void add_chunk(struct grid_broker *broker, struct grid_job *job, struct grid_log_chunk chunk)
{
    grid_buffer_append(&job->log, grid_bytes_of(&chunk, sizeof chunk));
    broker->records.failed |= job->log.failed;
    job->log_size += chunk.size + CHUNK_COST;
    job->size += chunk.size + CHUNK_COST;
}

bool grid_job_drop_log(struct grid_broker *broker, struct grid_job *job)
{
    if (chunk_count(job) == 0)
        return false;
    struct grid_log_chunk oldest = chunk_at(job, 0);
    grid_records_delete(&broker->records, grid_record_id(GRID_RECORD_LOG, oldest.serial));
    grid_buffer_consume(&job->log, sizeof oldest);
    job->log_size -= oldest.size + CHUNK_COST;
    job->size -= oldest.size + CHUNK_COST;
    job->log_dropped++;
    return true;
}

void grid_job_log(struct grid_broker *broker, struct grid_job *job, struct grid_bytes text)
{
    if (!grid_room_try(broker, text.size + CHUNK_COST))
        return;
    struct grid_log_chunk chunk = {grid_broker_serial(broker), text.size};
    struct grid_stored_log stored = {job->by_serial.key, job->log_dropped + chunk_count(job), text};
    grid_records_put(&broker->records, grid_record_id(GRID_RECORD_LOG, chunk.serial),
                     GRID_LAYOUT(GRID_STORED_LOG), &stored);
    add_chunk(broker, job, chunk);
    while (job->log_size > LOG_SIZE_MAX && grid_job_drop_log(broker, job))
        continue;
    grid_job_update(broker, job);
}

enum grid_status grid_job_replay_log(struct grid_broker *broker, struct grid_record record)
{
    struct grid_stored_log stored;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(GRID_STORED_LOG), &stored));
    struct grid_job *job = grid_job_by_serial(broker, stored.job);
    if (!job || stored.text.size > GRID_FRAME_MAX)
        return grid_record_fail(record);
    if (chunk_count(job) == 0)
        job->log_dropped = stored.number;
    add_chunk(broker, job,
              (struct grid_log_chunk){grid_record_serial(record.id), stored.text.size});
    return GRID_OK;
}

static bool is_finished(const struct grid_job *job, uint64_t index)
{
    if (index >= job->count)
        return false;
    enum grid_phase phase = grid_item_phase(&job->items[index]);
    return phase == GRID_DONE || phase == GRID_DEAD || (job->halt && phase != GRID_LEASED);
}

static bool has_update(const struct watch *watch)
{
    const struct grid_job *job = watch->job;
    return grid_job_state(job) >= GRID_JOB_DONE ||
           ((watch->flags & GRID_WATCH_RESULTS) && is_finished(job, watch->next_item)) ||
           ((watch->flags & GRID_WATCH_LOG) &&
            watch->next_log < job->log_dropped + chunk_count(job));
}

struct grid_job_summary grid_job_standing(const struct grid_job *job)
{
    const size_t *counts = job->counts;
    bool is_batch = job->flags & GRID_SUBMIT_BATCH;
    uint64_t failed =
        counts[GRID_DEAD] + (job->halt ? counts[GRID_READY] + counts[GRID_DELAYED] : 0);
    uint64_t finished = counts[GRID_DONE] + failed;
    return (struct grid_job_summary){.state = grid_job_state(job),
                                     .flags = job->flags & GRID_SUBMIT_BATCH,
                                     .count = job->count,
                                     .finished = finished,
                                     .failed = failed,
                                     .done = is_batch ? finished : job->done,
                                     .total = is_batch ? job->count : job->total,
                                     .signature = grid_bytes_text(job->spec->signature),
                                     .note = grid_bytes_text(job->note)};
}

static void add_result(struct grid_broker *broker, const struct grid_job *job,
                       const struct grid_queued *item)
{
    struct grid_delivery delivery = {.id = item->index};
    if (item->phase <= GRID_DELAYED) {
        delivery.status = job->halt;
        delivery.reason = grid_bytes_text(job->halt_reason);
    }
    grid_effects_add_message(broker, item, delivery,
                             item->phase == GRID_DONE   ? GRID_FETCH_BODY
                             : item->phase == GRID_DEAD ? GRID_FETCH_REASON
                                                        : 0);
}

/* Only the first may be large, and then only in a reply that has no log. */
static void add_results(struct grid_broker *broker, const struct watch *watch, bool is_alone)
{
    struct grid_job *job = watch->job;
    uint64_t size = 0, count = 0, most = watch->flags & GRID_WATCH_ONE ? 1 : GRID_STEP_MAX / 2;
    for (; count < most && is_finished(job, watch->next_item + count); count++) {
        struct grid_queued item = grid_job_item(job, watch->next_item + count);
        size +=
            job->label_size + (item.phase == GRID_DONE   ? item.size
                               : item.phase == GRID_DEAD ? item.reason_size
                                                         : grid_bytes_text(job->halt_reason).size);
        if ((count > 0 || !is_alone) && size > GRID_REPLY_TARGET)
            break;
        add_result(broker, job, &item);
    }
    if (!watch->confirms_reads)
        grid_job_note_read(broker, job, watch->next_item, watch->next_item + count);
}

/* A result never comes before the log that led up to it. */
static void answer(struct grid_broker *broker, const struct grid_request_context *context,
                   const struct watch *watch)
{
    const struct grid_job *job = watch->job;
    struct grid_job_summary standing = grid_job_standing(job);
    uint64_t end = job->log_dropped + chunk_count(job);
    uint64_t first = watch->flags & GRID_WATCH_LOG
                         ? GRID_MIN(GRID_MAX(watch->next_log, job->log_dropped), end)
                         : end;
    standing.log_skipped = (watch->flags & GRID_WATCH_LOG) && first > watch->next_log;
    standing.log_count = GRID_MIN(end - first, CHUNKS_A_REPLY);
    standing.next_log = first + standing.log_count;
    standing.log_left = end - standing.next_log;

    grid_effects_add_struct(broker, GRID_LAYOUT(GRID_JOB_SUMMARY), &standing);
    for (uint64_t i = first; i < standing.next_log; i++)
        grid_effects_add_log(broker, chunk_at(job, i - job->log_dropped).serial);
    if ((watch->flags & GRID_WATCH_RESULTS) && standing.log_left == 0)
        add_results(broker, watch, standing.log_count == 0);
    grid_effects_conclude(broker, context, GRID_OK, GRID_NO_BYTES);
}

static void end_watcher(void *broker, struct grid_wait *wait, enum grid_status status)
{
    struct watcher *watcher = GRID_OWNER(wait, struct watcher, wait.base);
    if (status == GRID_OK)
        answer(broker, &watcher->wait.context, &watcher->watch);
    else
        grid_effects_conclude(broker, &watcher->wait.context, status, GRID_NO_BYTES);
    free(watcher);
}

void grid_job_watchers_serve(struct grid_broker *broker)
{
    for (struct grid_job *job;
         (job = grid_list_pop(&broker->dirty_jobs, struct grid_job, dirty_link));)
        grid_list_each (watcher, &job->watchers, struct watcher, wait.base.link)
            if (has_update(&watcher->watch))
                grid_wait_end(&watcher->wait.base, GRID_OK);
}

/* A job that a task waits for runs as that task's child would, ahead of shallower work. Otherwise
 * parents could fill the node while their children stood behind more parents. */
static enum grid_status deepen(struct grid_broker *broker, struct grid_job *job, unsigned depth)
{
    if (depth > GRID_DEPTH_MAX)
        return grid_fail(GRID_ERR_LIMIT, "waits are nested %u deep, over the depth limit of %d",
                         depth, GRID_DEPTH_MAX);
    broker->has_outdated_work |= depth > job->own_queue.depth && job->counts[GRID_LEASED] > 0;
    job->own_queue.depth = GRID_MAX(job->own_queue.depth, depth);
    grid_job_update(broker, job);
    return GRID_OK;
}

enum grid_status grid_serve_watch(struct grid_broker *broker, const struct grid_packet *packet)
{
    const struct grid_request_context *context = broker->context;
    struct watch watch = {.flags = packet->job_watch.flags,
                          .next_item = GRID_MIN(packet->job_watch.next_item, UINT32_MAX),
                          .next_log = packet->job_watch.next_log};
    uint64_t read = grid_tail_number(packet->tail, GRID_TAG_READ);
    uint64_t wait_ms = grid_wait_left(packet, packet->job_watch.wait_ms);
    GRID_TRY(grid_job_need(broker, packet->job_watch.job, &watch.job));
    if ((watch.confirms_reads = read > 0) && read - 1 <= watch.next_item)
        grid_job_note_read(broker, watch.job, watch.next_item - (read - 1), watch.next_item);
    if (has_update(&watch) || wait_ms == 0) {
        answer(broker, context, &watch);
        return GRID_ERR_PENDING;
    }
    if (!context->may_watch)
        return grid_fail_too_many_waiting();
    GRID_TRY(deepen(broker, watch.job, context->depth));
    GRID_TRY(grid_broker_client_check_waits(context->client));
    struct watcher *watcher = grid_broker_allocate(broker, sizeof *watcher);
    if (!watcher)
        return grid_fail_memory();
    *watcher = (struct watcher){{{.on_end = end_watcher}, *context}, watch};
    grid_wait_begin(&watcher->wait.base, &context->client->waiter, &watch.job->watchers,
                    grid_broker_after(broker, wait_ms));
    return GRID_ERR_PENDING;
}
