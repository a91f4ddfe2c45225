/* Jobs that have ended. One is kept until it has been read or removed, unless its submitter gave it
 * a time. From its first read it lasts for the results' time to live, or until its room is wanted.
 */
#include "job.h"

#include <inttypes.h>

#include "base/units.h"

enum {
    /* Reads are written down together, as one that is lost only keeps its job for longer. */
    NEWLY_READ_MS = 20,
    /* A job is not evicted this soon, or one that needs no reading could not be waited for. */
    GRACE_MS = 1000
};

/* Nobody need come for results that are empty, or that have been sent to a channel. */
static bool needs_reading(const struct grid_job *job)
{
    return !job->reply_to[0] && (job->filled_count > 0 || job->counts[GRID_DEAD] > 0 ||
                                 grid_job_state(job) == GRID_JOB_FAILED);
}

/* By the wall clock, or zero. */
static uint64_t first_read(const struct grid_job *job)
{
    return needs_reading(job) ? job->read_at : job->ended_at;
}

uint64_t grid_job_kept_until(const struct grid_broker *broker, const struct grid_job *job)
{
    if (job->keep_ms)
        return job->ended_at + GRID_MIN(job->keep_ms, GRID_DURATION_MAX_MS);
    uint64_t ttl_ms = GRID_MIN(broker->settings.results_ttl_ms, GRID_DURATION_MAX_MS);
    return first_read(job) ? first_read(job) + ttl_ms : 0;
}

static void on_expired(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    grid_job_discard(broker, GRID_OWNER(timer, struct grid_job, expiry));
}

static uint64_t memory_of(const struct grid_job *job)
{
    return sizeof *job + job->log.capacity + job->count * sizeof *job->items +
           (job->count - job->counts[GRID_DONE]) * GRID_QUEUED_COST;
}

static void count_usage(struct grid_broker *broker, const struct grid_job *job, int sign)
{
    struct grid_usage *usage = job->counts_as_read ? &broker->read : &broker->unread;
    assert(sign > 0 || usage->job_count > 0);
    usage->job_count += (uint64_t)sign;
    usage->size += (uint64_t)sign * job->kept.size;
    usage->memory += (uint64_t)sign * job->kept.memory;
}

static struct grid_heap *heap_of(struct grid_broker *broker, const struct grid_job *job)
{
    return job->counts_as_read ? &broker->read_jobs : &broker->unread_jobs;
}

static void keep(struct grid_broker *broker, struct grid_job *job)
{
    job->ended_at = job->ended_at ? job->ended_at : GRID_MAX(job->created_at, 1); /* no items */
    job->kept = (struct grid_usage){1, job->size, memory_of(job)};
    job->counts_as_read = first_read(job) > 0;
    count_usage(broker, job, 1);
    uint64_t until = grid_job_kept_until(broker, job);
    grid_heap_set(heap_of(broker, job), &job->ended, job->counts_as_read ? until : ~job->size);
    job->expiry.on_due = on_expired;
    grid_expiry_set(broker, &job->expiry, grid_broker_from_wall(broker, until));
}

void grid_job_set_ended(struct grid_broker *broker, struct grid_job *job, bool has_ended)
{
    if (has_ended == (job->ended.place != NULL))
        return;
    if (has_ended) {
        keep(broker, job);
        return;
    }
    count_usage(broker, job, -1);
    grid_heap_remove(heap_of(broker, job), &job->ended);
    grid_expiry_set(broker, &job->expiry, GRID_NEVER);
}

void grid_job_note_read(struct grid_broker *broker, struct grid_job *job, uint64_t first,
                        uint64_t end)
{
    if (first <= job->read_count && job->read_count < end && end <= job->count) {
        job->dropped_count = GRID_MIN(job->dropped_count, job->read_count);
        for (; job->read_count < end; job->read_count++)
            job->items[job->read_count].is_read = job->items[job->read_count].is_done;
        job->ever_read_count = GRID_MAX(job->ever_read_count, job->read_count);
    }
    if (job->read_count < job->count || !job->ended.place || job->counts_as_read)
        return;
    grid_job_set_ended(broker, job, false);
    job->read_at = broker->wall_ms;
    grid_job_set_ended(broker, job, true);
    grid_list_move_to_end(&broker->newly_read_jobs, &job->newly_read_link);
    broker->newly_read_due_ms = GRID_MIN(broker->newly_read_due_ms, broker->now_ms + NEWLY_READ_MS);
}

void grid_jobs_write_newly_read(struct grid_broker *broker)
{
    for (struct grid_job *job;
         (job = grid_list_pop(&broker->newly_read_jobs, struct grid_job, newly_read_link));)
        grid_job_write(broker, job);
    broker->newly_read_due_ms = GRID_NEVER;
}

static uint64_t memory_limit(const struct grid_broker *broker)
{
    return broker->settings.backlog_size / 2;
}

enum grid_status grid_jobs_name_unread(const struct grid_broker *broker)
{
    if (!broker->unread_jobs.least)
        return GRID_ERR_FULL;
    const struct grid_job *largest = GRID_OWNER(broker->unread_jobs.least, struct grid_job, ended);
    uint64_t id = grid_broker_job_id(broker, largest->by_serial.key);
    return grid_fail(GRID_ERR_FULL,
                     "%s. Unread results take %s in %" PRIu64 " %s, and the largest is job %" PRIu64
                     " of %s.%s with %s. Read it with grid job wait %" PRIu64
                     ", or drop it with grid job remove %" PRIu64
                     "; grid job remove --state done drops all that are done",
                     grid_last_error(), grid_size_text(broker->unread.size).text,
                     broker->unread.job_count, broker->unread.job_count == 1 ? "job" : "jobs", id,
                     largest->spec->module, largest->spec->task,
                     grid_size_text(largest->kept.size).text, id, id);
}

enum grid_status grid_jobs_check_unread(const struct grid_broker *broker)
{
    if (broker->unread.size >= broker->settings.results_size)
        grid_fail(GRID_ERR_FULL, "the coordinator's --results-size of %s is full",
                  grid_size_text(broker->settings.results_size).text);
    else if (broker->unread.memory >= memory_limit(broker))
        grid_fail(
            GRID_ERR_FULL,
            "the memory for ended jobs is full, at half the coordinator's --backlog-size of %s",
            grid_size_text(broker->settings.backlog_size).text);
    else
        return GRID_OK;
    return grid_jobs_name_unread(broker);
}

static void delete_last_item(struct grid_broker *broker, struct grid_job *job)
{
    struct grid_queued item = grid_job_item(job, --job->count);
    if (item.phase == GRID_DONE)
        grid_queued_delete_records(broker, &item);
    else
        grid_queued_delete(broker, job->items[job->count].queued);
    uint64_t freed = GRID_MIN(job->kept.size, item.size + (uint64_t)GRID_RECORD_OVERHEAD);
    job->kept.size -= freed;
    broker->freeing_size -= freed;
    grid_note_cleanup(broker, item.size);
}

/* Deletes a step's worth of its records, its own last. Returns whether it is gone. */
static bool delete_some(struct grid_broker *broker, struct grid_job *job)
{
    assert(job->flags & GRID_JOB_IS_DISCARDED);
    while (job->count > 0 && grid_may_clean_up(broker))
        delete_last_item(broker, job);
    for (uint64_t size = job->log_size; grid_may_clean_up(broker) && grid_job_drop_log(broker, job);
         size = job->log_size)
        grid_note_cleanup(broker, size - job->log_size);
    if (job->count > 0 || job->log_size > 0)
        return false;
    broker->freeing_size -= job->kept.size;
    broker->totals.deleted += job->kept.size;
    grid_note_cleanup(broker, 0);
    grid_records_delete(&broker->records, grid_record_id(GRID_RECORD_JOB, job->by_serial.key));
    grid_job_free(broker, job);
    return true;
}

/* A large one goes in steps, so its record first says that it is going. */
void grid_job_discard(struct grid_broker *broker, struct grid_job *job)
{
    if (!grid_list_empty(&job->watchers))
        grid_waits_end_all(&job->watchers,
                           grid_fail(GRID_ERR_EXPIRED, "the job has been discarded"));
    grid_job_count_items(broker, job, -1);
    job->flags |= GRID_JOB_IS_DISCARDED;
    job->writer = NULL;
    grid_list_remove(&job->open_link);
    grid_job_update(broker, job);
    broker->freeing_size += job->kept.size = job->size;
    if (delete_some(broker, job))
        return;
    grid_job_write(broker, job);
    grid_list_append(&broker->discarded_jobs, &job->open_link);
}

enum grid_status grid_serve_remove(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_job *job;
    GRID_TRY(grid_job_need(broker, packet->job_remove.job, &job));
    if (!job->ended.place)
        return grid_fail(GRID_ERR_CONFLICT,
                         "job %" PRIu64 " has not ended: stop it first, with grid job cancel",
                         packet->job_remove.job);
    grid_job_discard(broker, job);
    return GRID_OK;
}

/* Only when the others fill the space by themselves, so that a job which is larger than all of it
 * can be collected again. */
static bool is_crowded_out(const struct grid_broker *broker, const struct grid_job *job)
{
    return broker->read.size + broker->unread.size - job->kept.size >=
               broker->settings.results_size ||
           broker->read.memory + broker->unread.memory - job->kept.memory >= memory_limit(broker);
}

/* Nothing goes for the sake of a result that would not fit anyway. */
static uint64_t room_to_make(const struct grid_broker *broker)
{
    uint64_t for_requests = grid_room_wanted(broker), for_results = grid_results_wanted(broker);
    if (for_results > grid_room_expected(broker) + broker->read.size)
        for_results = 0;
    return GRID_MAX(GRID_MAX(for_requests, for_results), GRID_SPARE_ROOM);
}

/* Once a step's worth is done, the owner ticks again when that is committed. */
uint64_t grid_jobs_clean_up(struct grid_broker *broker)
{
    for (struct grid_job *job;
         grid_may_clean_up(broker) &&
         (job = grid_list_pop(&broker->discarded_jobs, struct grid_job, open_link));)
        if (!delete_some(broker, job))
            grid_list_prepend(&broker->discarded_jobs, &job->open_link);
    grid_results_evict_read(broker);
    for (uint64_t wanted = room_to_make(broker);
         broker->read_jobs.least && grid_may_clean_up(broker);) {
        struct grid_job *job = GRID_OWNER(broker->read_jobs.least, struct grid_job, ended);
        if (grid_room_expected(broker) >= wanted && !is_crowded_out(broker, job))
            break;
        uint64_t age_ms = broker->wall_ms - first_read(job); /* huge if the clock has gone back */
        if (age_ms < GRACE_MS)
            return broker->now_ms + GRACE_MS - age_ms;
        grid_job_discard(broker, job);
    }
    return GRID_NEVER;
}
