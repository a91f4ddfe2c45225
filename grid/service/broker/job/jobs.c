/* A job's life: submitted, queued and ended. A single job waits in the ready queue that they all
 * share. A batch has its own, and ready queues of one priority take turns. */
#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"

enum {
    JOB_COST = 1024, /* about what a job takes in memory and on disk, besides its items */
    STORED_FLAGS = GRID_SUBMIT_BATCH | GRID_SUBMIT_FRESH | GRID_JOB_IS_OPEN |
                   GRID_JOB_IS_DISCARDED | GRID_JOB_IS_BY_CHANCE,
    /* Above its stored flags is the second in which it was first read, rounded up. The first level
     * drops those bits, which makes it unread, so reading a result raises no level. */
    READ_AT_SHIFT = 32
};

static struct grid_task_spec *hold_spec(struct grid_broker *broker,
                                        const struct grid_task_spec *model)
{
    struct grid_task_spec *found = NULL;
    grid_list_each (spec, &broker->specs, struct grid_task_spec, link)
        if (grid_hash_equal(&spec->hash, &model->hash) && strcmp(spec->task, model->task) == 0 &&
            strcmp(spec->data.text, model->data.text) == 0)
            found = spec;
    if (!found && (found = grid_broker_allocate(broker, sizeof *found))) {
        *found = *model;
        found->job_count = 0;
        found->abort_reason = NULL;
        found->is_held_back = false;
        grid_list_init(&found->jobs);
        found->bypassed = (struct grid_ready_queue){.is_runnable = true};
        grid_list_append(&broker->specs, &found->link);
    }
    if (found)
        found->job_count++;
    return found;
}

static void release_spec(struct grid_broker *broker, struct grid_task_spec *spec)
{
    assert(spec->job_count > 0);
    if (--spec->job_count > 0)
        return;
    assert(grid_list_empty(&spec->jobs) && !spec->bypassed.heap.least);
    grid_list_remove(&spec->link);
    free(spec->abort_reason);
    free(spec);
    broker->spec_dropped = true;
}

/* It is not aborted, or no longer. */
static void join_spec(struct grid_job *job)
{
    job->abort_count = job->spec->abort_count;
    grid_list_move_to_end(&job->spec->jobs, &job->spec_link);
}

/* Only a single job ever changes its ready queue. */
static void move_to_ready_queue(struct grid_broker *broker, struct grid_job *job,
                                struct grid_ready_queue *ready_queue)
{
    if (ready_queue != job->ready_queue && job->counts[GRID_READY] > 0) {
        assert(job->count == 1);
        grid_ready_queue_remove(broker, job->ready_queue, job->only_item.queued);
        grid_ready_queue_add(broker, ready_queue, job->only_item.queued);
    }
    job->ready_queue = ready_queue;
}

enum grid_status grid_job_repin(struct grid_broker *broker, struct grid_job *job,
                                const struct grid_task_spec *model)
{
    struct grid_task_spec *spec = hold_spec(broker, model);
    if (!spec)
        return grid_fail_memory();
    if (job->ready_queue == &job->spec->bypassed)
        move_to_ready_queue(broker, job, &job->own_queue);
    grid_list_remove(&job->spec_link);
    release_spec(broker, job->spec);
    job->spec = spec;
    join_spec(job);
    return GRID_OK;
}

struct stored_key {
    char bytes[GRID_KEY_MAX + 1 + sizeof(struct grid_fingerprint)];
};

static struct grid_bytes join_key(const struct grid_job *job, struct stored_key *room)
{
    if (!job->has_fingerprint)
        return grid_bytes_text(job->key);
    char *end =
        mempcpy(stpcpy(room->bytes, job->key) + 1, &job->fingerprint, sizeof job->fingerprint);
    return grid_bytes_of(room->bytes, (size_t)(end - room->bytes));
}

/* Leaves *key the key alone, and gives what followed it. */
static struct grid_bytes split_key(struct grid_bytes *key)
{
    struct grid_bytes whole = *key;
    key->size = whole.size ? strnlen(whole.data, whole.size) : 0;
    return grid_bytes_from(whole, GRID_MIN(key->size + 1, whole.size));
}

void grid_job_write(struct grid_broker *broker, const struct grid_job *job)
{
    const struct grid_task_spec *spec = job->spec;
    struct stored_key key;
    struct grid_buffer tail = {0};
    grid_tail_add_number(&tail, GRID_TAG_KEEP, job->keep_ms);
    struct grid_stored_job stored = {
        .hash = {&spec->hash, sizeof spec->hash},
        .module = grid_bytes_text(spec->module),
        .version = grid_bytes_text(spec->version),
        .task = grid_bytes_text(spec->task),
        .signature = grid_bytes_text(spec->signature),
        .flags = job->flags | (job->read_at + 999) / 1000 << READ_AT_SHIFT,
        .rank = job->rank,
        .attempts = job->attempts,
        .timeout_ms = job->timeout_ms,
        .created_at = job->created_at,
        .due_at = job->due_at,
        .halted_at = job->ended_at,
        .halt = job->halt,
        .halt_reason = grid_bytes_text(job->halt_reason),
        .writer = job->writer ? grid_broker_client_reference(broker, job->writer) : 0,
        .key = join_key(job, &key),
        .reply_to = grid_bytes_text(job->reply_to),
        .correlation = grid_bytes_text(job->correlation),
        .note = grid_bytes_text(job->note),
        .data = grid_bytes_text(spec->data.text),
        .tail = grid_buffer_bytes(&tail)};
    grid_records_put(&broker->records, grid_record_id(GRID_RECORD_JOB, job->by_serial.key),
                     GRID_STORED_JOB_LAYOUT, &stored);
    broker->records.failed |= tail.failed;
    grid_buffer_fini(&tail);
}

static void on_delay_over(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    grid_job_update(broker, GRID_OWNER(timer, struct grid_job, timer));
}

static void link_job(struct grid_broker *broker, struct grid_job *job, uint64_t serial)
{
    grid_list_init(&job->dirty_link);
    grid_list_init(&job->open_link);
    grid_list_init(&job->newly_read_link);
    grid_list_init(&job->spec_link);
    grid_list_init(&job->watchers);
    join_spec(job);
    grid_list_append(&broker->jobs, &job->link);
    grid_table_add(&broker->jobs_by_serial, &job->by_serial, serial);
    if (job->key[0])
        grid_table_add(&broker->jobs_by_key, &job->by_key,
                       grid_table_key(&broker->jobs_by_key, grid_bytes_text(job->key)));
    if (job->writer)
        grid_list_append(&job->writer->open_jobs, &job->open_link);
    if (job->due_at > broker->wall_ms)
        grid_broker_timer_set(broker, &job->timer, grid_broker_from_wall(broker, job->due_at));
}

struct grid_job *grid_job_make(struct grid_broker *broker, uint64_t serial,
                               const struct grid_stored_job *stored,
                               const struct grid_task_spec *spec, struct grid_broker_client *writer)
{
    size_t texts_size =
        stored->key.size + stored->reply_to.size + stored->correlation.size + stored->note.size + 4;
    struct grid_job *job = grid_broker_allocate(broker, sizeof *job + texts_size);
    if (!job || !(job->spec = hold_spec(broker, spec))) {
        free(job);
        return NULL;
    }
    char *room = job->texts;
    job->key = grid_bytes_place(&room, stored->key);
    job->reply_to = grid_bytes_place(&room, stored->reply_to);
    job->correlation = grid_bytes_place(&room, stored->correlation);
    job->note = grid_bytes_place(&room, stored->note);
    job->writer = writer;
    job->flags = (unsigned)stored->flags;
    job->rank = (unsigned)stored->rank;
    job->attempts = (unsigned)stored->attempts;
    job->timeout_ms = stored->timeout_ms;
    job->keep_ms = grid_tail_number(stored->tail, GRID_TAG_KEEP);
    job->created_at = stored->created_at;
    job->due_at = stored->due_at;
    job->ready_queue = &job->own_queue;
    job->timer.on_due = on_delay_over;
    job->items = &job->only_item;
    job->capacity = 1;
    job->size = JOB_COST + texts_size;
    broker->promised += GRID_STATE_ROOM; /* for its halt, and the mark that it has been read */
    link_job(broker, job, serial);
    return job;
}

enum grid_status grid_job_replay(struct grid_broker *broker, struct grid_record record)
{
    struct grid_stored_job stored;
    struct grid_task_spec spec;
    GRID_TRY(grid_record_read(record, GRID_STORED_JOB_LAYOUT, &stored));
    struct grid_bytes fingerprint = split_key(&stored.key);
    if (!grid_record_tail_is_sound(stored.tail) || grid_job_check(&stored) != GRID_OK ||
        ((uint32_t)stored.flags & ~(uint32_t)STORED_FLAGS) || stored.attempts == 0 ||
        (stored.writer && !(stored.flags & GRID_SUBMIT_BATCH)) ||
        !grid_bytes_to_array(stored.hash, &spec.hash, sizeof spec.hash) ||
        !grid_bytes_to_text(stored.module, spec.module, sizeof spec.module) ||
        !grid_bytes_to_text(stored.version, spec.version, sizeof spec.version) ||
        !grid_bytes_to_text(stored.task, spec.task, sizeof spec.task) ||
        !grid_bytes_to_text(stored.signature, spec.signature, sizeof spec.signature) ||
        !grid_bytes_to_text(stored.data, spec.data.text, sizeof spec.data.text) ||
        stored.halt >= GRID_STATUS_COUNT || stored.halt_reason.size > GRID_MESSAGE_SIZE)
        return grid_record_fail(record);
    struct grid_job *job = grid_job_make(broker, grid_record_serial(record.id), &stored, &spec,
                                         grid_broker_client_by_serial(broker, stored.writer));
    if (!job)
        return grid_fail_memory();
    job->has_fingerprint =
        grid_bytes_to_array(fingerprint, &job->fingerprint, sizeof job->fingerprint);
    job->ended_at = stored.halted_at;
    job->read_at = GRID_MIN((stored.flags >> READ_AT_SHIFT) * 1000, broker->wall_ms);
    job->halt = (enum grid_status)stored.halt;
    job->halt_reason = job->halt ? grid_broker_copy_text(broker, stored.halt_reason) : NULL;
    return GRID_OK;
}

void grid_job_finish_replay(struct grid_broker *broker, struct grid_job *job)
{
    if ((job->flags & GRID_JOB_IS_DISCARDED) || ((job->flags & GRID_JOB_IS_OPEN) && !job->writer))
        grid_job_discard(broker, job);
    else
        grid_job_update(broker, job);
}

bool grid_job_adopt(struct grid_broker *broker, struct grid_job *job, struct grid_queued *item)
{
    if (job->count == job->capacity) {
        bool first = job->items == &job->only_item;
        struct grid_item *items =
            reallocarray(first ? NULL : job->items, 2 * job->capacity, sizeof *items);
        broker->records.failed |= !items;
        if (!items)
            return false;
        items[0] = first ? job->only_item : items[0];
        job->items = items;
        job->capacity *= 2;
    }
    item->index = (uint32_t)job->count;
    job->items[job->count++] = (struct grid_item){.queued = item};
    return true;
}

struct grid_job *grid_job_by_serial(const struct grid_broker *broker, uint64_t serial)
{
    return grid_table_get(&broker->jobs_by_serial, serial, struct grid_job, by_serial);
}

enum grid_status grid_job_need(const struct grid_broker *broker, uint64_t id, struct grid_job **job)
{
    uint64_t serial = id & GRID_SERIAL_MASK;
    if (serial == 0 || serial >= broker->next_job || grid_broker_job_id(broker, serial) != id)
        return grid_fail(GRID_ERR_NOT_FOUND,
                         "job %" PRIu64 " is unknown: grid job list shows those that there are",
                         id);
    *job = grid_job_by_serial(broker, serial);
    if (*job && !((*job)->flags & GRID_JOB_IS_DISCARDED))
        return GRID_OK;
    return grid_fail(
        GRID_ERR_EXPIRED,
        "job %" PRIu64 " has expired or been removed, or its submit was given up. A job is kept "
        "for its own --keep, or else until it is read, and then for %s (--results-ttl) or until "
        "its room is needed",
        id, grid_duration_text(broker->settings.results_ttl_ms).text);
}

const struct grid_task_spec *grid_broker_find_spec(const struct grid_broker *broker,
                                                   uint64_t job_id)
{
    struct grid_job *job;
    return grid_job_need(broker, job_id, &job) == GRID_OK ? job->spec : NULL;
}

enum grid_job_state grid_job_state(const struct grid_job *job)
{
    const size_t *counts = job->counts;
    if (job->flags & GRID_JOB_IS_OPEN)
        return GRID_JOB_OPEN;
    if (counts[GRID_DONE] == job->count)
        return GRID_JOB_DONE;
    if (counts[GRID_LEASED] > 0)
        return GRID_JOB_RUNNING;
    if (job->halt || counts[GRID_DONE] + counts[GRID_DEAD] == job->count)
        return job->halt == GRID_ERR_CANCELLED ? GRID_JOB_CANCELLED : GRID_JOB_FAILED;
    if (job->timer.entry.place || counts[GRID_READY] == 0)
        return GRID_JOB_DELAYED;
    return counts[GRID_READY] < job->count ? GRID_JOB_RUNNING : GRID_JOB_QUEUED;
}

static void choose_ready_queue(struct grid_broker *broker, struct grid_job *job)
{
    bool is_runnable = !(job->flags & (GRID_JOB_IS_OPEN | GRID_JOB_IS_DISCARDED)) && !job->halt &&
                       !job->timer.entry.place && !grid_results_block_job(job);
    bool shares = is_runnable && !(job->flags & GRID_SUBMIT_BATCH) && job->own_queue.depth == 0;
    struct grid_ready_queue *ready_queue = !shares ? &job->own_queue
                                           : job->ready_queue == &job->spec->bypassed
                                               ? job->ready_queue
                                               : &broker->single_jobs;
    move_to_ready_queue(broker, job, ready_queue);
    job->own_queue.is_runnable = is_runnable;
    grid_ready_queue_update(broker, &job->own_queue);
}

void grid_job_count_items(struct grid_broker *broker, const struct grid_job *job, int sign)
{
    for (enum grid_phase phase = GRID_READY; phase < GRID_DONE; phase++)
        if (grid_job_counts_phase(job, phase))
            broker->item_counts[phase] += (size_t)sign * job->counts[phase];
}

/* Once it has ended, it counts among the results instead. */
static void set_in_backlog(struct grid_broker *broker, struct grid_job *job, bool is_in_backlog)
{
    assert(broker->backlog_size >= job->backlog_size);
    broker->backlog_size -= job->backlog_size;
    job->backlog_size = is_in_backlog ? JOB_COST + job->count * GRID_QUEUED_COST : 0;
    broker->backlog_size += job->backlog_size;
}

void grid_job_update(struct grid_broker *broker, struct grid_job *job)
{
    bool is_kept = !(job->flags & GRID_JOB_IS_DISCARDED);
    bool has_ended = grid_job_state(job) >= GRID_JOB_DONE;
    grid_results_count_early(broker, job, is_kept && !has_ended);
    choose_ready_queue(broker, job);
    grid_job_set_ended(broker, job, is_kept && has_ended);
    set_in_backlog(broker, job, is_kept && !has_ended);
    if (!grid_list_empty(&job->watchers) && !grid_list_linked(&job->dirty_link))
        grid_list_append(&broker->dirty_jobs, &job->dirty_link);
}

void grid_job_reply(struct grid_broker *broker, struct grid_job *job,
                    const struct grid_queued *item, enum grid_status status, struct grid_bytes body)
{
    char correlation[GRID_CHANNEL_MAX + 24];
    if (!job->reply_to[0])
        return;
    int size = job->correlation[0]
                   ? snprintf(correlation, sizeof correlation, "%s", job->correlation)
                   : snprintf(correlation, sizeof correlation, "%" PRIu64,
                              grid_broker_job_id(broker, job->by_serial.key));
    if (item && (job->flags & GRID_SUBMIT_BATCH))
        snprintf(correlation + size, sizeof correlation - (size_t)size, ".%" PRIu32,
                 item->index + 1);
    grid_put_reply(broker, job, grid_bytes_text(job->reply_to), grid_bytes_text(correlation),
                   status, body);
}

/* What runs as its job is halted may yet succeed, so only then is it known what is left undone. */
void grid_job_after_attempt(struct grid_broker *broker, struct grid_job *job)
{
    const size_t *counts = job->counts;
    if (job->halt && counts[GRID_LEASED] == 0 && counts[GRID_READY] + counts[GRID_DELAYED] > 0)
        grid_job_reply(broker, job, NULL, job->halt, grid_bytes_text(job->halt_reason));
    grid_job_update(broker, job);
}

/* Its items stay as they are, so this costs the same for a batch of any size. */
void grid_job_halt(struct grid_broker *broker, struct grid_job *job, enum grid_status status,
                   const char *reason)
{
    assert(status != GRID_OK);
    if (job->halt || grid_job_state(job) >= GRID_JOB_DONE ||
        (job->flags & (GRID_JOB_IS_OPEN | GRID_JOB_IS_DISCARDED)))
        return;
    grid_job_count_items(broker, job, -1);
    job->halt = status;
    grid_job_count_items(broker, job, 1);
    job->halt_reason =
        grid_broker_copy_text(broker, grid_room_fit_reason(broker, grid_bytes_text(reason)));
    job->ended_at = broker->wall_ms;
    broker->has_outdated_work |= job->counts[GRID_LEASED] > 0;
    grid_job_write(broker, job);
    grid_job_after_attempt(broker, job);
}

void grid_jobs_halt_aborted(struct grid_broker *broker)
{
    for (struct grid_job *job;
         grid_may_step(broker) &&
         (job = grid_list_pop(&broker->aborted_jobs, struct grid_job, spec_link));) {
        size_t records_before = broker->records.end;
        join_spec(job);
        grid_job_halt(broker, job, job->spec->abort_status, job->spec->abort_reason);
        grid_note_step(broker, records_before);
    }
}

void grid_job_free(struct grid_broker *broker, struct grid_job *job)
{
    assert(grid_list_empty(&job->watchers));
    while (job->count > 0)
        if (!job->items[--job->count].is_done)
            grid_queued_free(broker, job->items[job->count].queued);
    grid_job_set_ended(broker, job, false);
    grid_list_remove(&job->newly_read_link);
    grid_broker_timer_set(broker, &job->timer, GRID_NEVER);
    grid_list_remove(&job->link);
    grid_list_remove(&job->dirty_link);
    grid_list_remove(&job->open_link);
    grid_list_remove(&job->spec_link);
    broker->promised -= GRID_STATE_ROOM;
    grid_table_remove(&broker->jobs_by_serial, &job->by_serial);
    if (job->key[0])
        grid_table_remove(&broker->jobs_by_key, &job->by_key);
    release_spec(broker, job->spec);
    if (job->items != &job->only_item)
        free(job->items);
    grid_buffer_fini(&job->log);
    free(job->halt_reason);
    free(job);
}
