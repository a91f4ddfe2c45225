/* Storing the results of work, and sending them to their channels. How large one is shows only when
 * it comes. If it then has no room it waits in memory, its item counts as running still, and the
 * rest of its job is held back.
 *
 * Results are read in order, and are evicted only once they are read. So an early one, which lies
 * behind an unfinished item, must leave room for that item's. */
#include "job.h"

#include <stdlib.h>

#include "base/units.h"
#include "wire/scalar.h"

enum {
    SMALL_SIZE = 4 << 10,
    EARLY_SHARE = 8, /* in a store that is nearly full, early results get one part in so many */
    REPLY_OVERHEAD = GRID_RECORD_OVERHEAD + GRID_STATE_ROOM + 2 * GRID_CHANNEL_MAX
};

#define DROPPED_REASON "its result was read, and has made way for later ones in a full store"

/* With its reply, if it has a channel for one. */
struct result {
    struct grid_bytes body, correlation;
    bool has_reply;
    enum grid_status reply_status;
    struct grid_bytes reply;
};

struct unstored {
    struct grid_list link;
    struct grid_queued *queued;
    struct result result; /* in `bytes` */
    size_t size;
    char bytes[];
};

/* A result takes the place of its input and its state. */
static uint64_t growth(const struct grid_queued *queued, const struct result *result)
{
    uint64_t size = (grid_queued_job(queued) ? result->body.size : 0) +
                    (result->has_reply ? result->reply.size + REPLY_OVERHEAD : 0);
    return size - GRID_MIN(size, (uint64_t)queued->size + GRID_STATE_ROOM);
}

/* Large ones leave something over, so that one batch does not shut out every small put. */
static uint64_t room_needed(const struct grid_queued *queued, const struct result *result)
{
    uint64_t size = growth(queued, result);
    return size > SMALL_SIZE ? size + GRID_SPARE_ROOM : size;
}

void grid_results_count_early(struct grid_broker *broker, struct grid_job *job, bool is_unfinished)
{
    for (; job->ordered_count < job->count; job->ordered_count++) {
        const struct grid_item *item = &job->items[job->ordered_count];
        if (!item->is_done && item->queued->phase != GRID_DEAD)
            break;
        job->ordered_size += item->is_done ? item->size : 0;
    }
    assert(broker->early_size >= job->early_size);
    broker->early_size -= job->early_size;
    job->early_size = is_unfinished ? job->results_size - job->ordered_size : 0;
    broker->early_size += job->early_size;
}

static bool is_early(const struct grid_queued *queued)
{
    return grid_queued_job(queued) && queued->index > queued->job->ordered_count;
}

/* The item that a reader waits for is not running, though it could. */
static bool is_first_ready(const struct grid_job *job)
{
    return job->ordered_count < job->count &&
           grid_item_phase(&job->items[job->ordered_count]) == GRID_READY;
}

bool grid_results_block_job(const struct grid_job *job)
{
    return job->unstored_count > 0 && !is_first_ready(job);
}

static bool waits_its_turn(const struct grid_broker *broker, const struct grid_queued *queued,
                           const struct result *result)
{
    if (!is_early(queued))
        return false;
    uint64_t size = growth(queued, result);
    uint64_t room = grid_room_expected(broker) + broker->read.size + queued->job->ordered_size;
    return size > 0 && room < size + GRID_FRAME_MAX + GRID_SPARE_ROOM &&
           room < (broker->early_size + size) * EARLY_SHARE;
}

bool grid_results_wait_their_turn(const struct grid_broker *broker, const struct grid_job *job)
{
    if (job->unstored_count == 0)
        return false;
    grid_list_each (unstored, &broker->unstored, struct unstored, link)
        if (grid_queued_job(unstored->queued) == job &&
            !waits_its_turn(broker, unstored->queued, &unstored->result))
            return false;
    return true;
}

static bool may_store(const struct grid_broker *broker, const struct grid_queued *queued,
                      const struct result *result)
{
    return room_needed(queued, result) <= grid_broker_room(broker) &&
           !waits_its_turn(broker, queued, result);
}

/* Fails if no reading or removing would make room for it. */
static enum grid_status check_capacity(const struct grid_broker *broker,
                                       const struct grid_queued *queued,
                                       const struct result *result)
{
    uint64_t size = room_needed(queued, result);
    const struct grid_job *job = grid_queued_job(queued);
    bool is_next = job && !is_early(queued) && job->ever_read_count <= queued->index;
    uint64_t behind = is_next ? job->early_size : 0; /* which cannot be read before it */
    if (!broker->capacity || size + behind <= broker->capacity)
        return GRID_OK;
    return grid_fail(GRID_ERR_LIMIT,
                     "its result needs %s%s, and the whole store holds %s: raise --store-size, "
                     "and etcd's quota to four times that",
                     grid_size_text(size + behind).text,
                     behind ? " with the later ones that are stored" : "",
                     grid_size_text(broker->capacity).text);
}

static void write_result(struct grid_broker *broker, struct grid_queued *item,
                         struct grid_stored_message stored)
{
    stored.job = item->job->by_serial.key;
    stored.rank = item->job->rank;
    stored.finished_at = broker->wall_ms;
    stored.attempts = item->attempts;
    grid_queued_write(broker, item, stored);
}

static void store(struct grid_broker *broker, struct grid_queued *queued,
                  const struct result *result)
{
    assert(queued->phase == GRID_LEASED || broker->records.failed);
    struct grid_job *job = grid_queued_job(queued);
    grid_room_spend(broker, growth(queued, result));
    if (!job) {
        grid_queued_reply(broker, queued, result->reply_status, result->reply);
        grid_queued_ack(broker, queued);
        return;
    }
    grid_job_reply(broker, job, queued, result->reply_status, result->reply);
    grid_queued_drop_state(broker, queued);
    write_result(
        broker, queued,
        (struct grid_stored_message){.correlation = result->correlation, .body = result->body});
    grid_job_note_end(queued, broker->wall_ms);
    grid_queued_complete(broker, queued);
}

static void keep(struct grid_broker *broker, struct grid_queued *queued,
                 const struct result *result)
{
    size_t size = result->body.size + result->correlation.size + result->reply.size + 3;
    struct unstored *unstored = grid_broker_allocate(broker, sizeof *unstored + size);
    if (!unstored)
        return;
    *unstored = (struct unstored){.queued = queued, .result = *result, .size = size};
    char *room = unstored->bytes;
    unstored->result.body.data = grid_bytes_place(&room, result->body);
    unstored->result.correlation.data = grid_bytes_place(&room, result->correlation);
    unstored->result.reply.data = grid_bytes_place(&room, result->reply);
    grid_list_append(&broker->unstored, &unstored->link);
    broker->unstored_size += size;
    if (grid_queued_job(queued))
        queued->job->unstored_count++;
}

/* On a channel a function's result is text, which any program can read. */
void grid_result_add(struct grid_broker *broker, struct grid_queued *queued,
                     const struct grid_work_outcome *outcome)
{
    const struct grid_job *job = grid_queued_job(queued);
    struct grid_buffer text = {0};
    struct result result = {outcome->body, outcome->correlation,
                            job ? job->reply_to[0] != '\0' : queued->flags & GRID_QUEUED_REQUEST};
    if (result.has_reply && outcome->signature[0]) {
        result.reply_status = grid_result_as_body(outcome->body, outcome->signature, &text);
        result.reply = result.reply_status == GRID_OK ? grid_buffer_bytes(&text)
                                                      : grid_bytes_text(grid_last_error());
    } else if (result.has_reply) {
        result.reply = outcome->body;
    }
    if (may_store(broker, queued, &result))
        store(broker, queued, &result);
    else
        keep(broker, queued, &result);
    grid_buffer_fini(&text);
}

/* Memory is full of results that wait for an item which cannot then begin. */
static bool is_in_the_way(const struct grid_broker *broker, const struct grid_queued *queued)
{
    return is_early(queued) && is_first_ready(queued->job) && grid_results_block_work(broker);
}

/* Returns whether its wait is over. */
static bool end_wait(struct grid_broker *broker, const struct unstored *unstored, bool gives_up)
{
    struct grid_queued *queued = unstored->queued;
    if (may_store(broker, queued, &unstored->result))
        store(broker, queued, &unstored->result);
    else if (gives_up || grid_work_is_halted(queued) || is_in_the_way(broker, queued))
        grid_queued_release(broker, queued, 0);
    else if (check_capacity(broker, queued, &unstored->result) != GRID_OK)
        grid_work_fail(broker, queued, GRID_ERR_LIMIT, grid_bytes_text(grid_last_error()));
    else
        return false;
    return true;
}

static bool end_waits(struct grid_broker *broker, bool gives_up)
{
    bool has_ended_any = false;
    grid_list_each (unstored, &broker->unstored, struct unstored, link) {
        struct grid_job *job = grid_queued_job(unstored->queued);
        if (!end_wait(broker, unstored, gives_up))
            continue;
        has_ended_any = true;
        grid_list_remove(&unstored->link);
        assert(broker->unstored_size >= unstored->size && (!job || job->unstored_count > 0));
        broker->unstored_size -= unstored->size;
        free(unstored);
        if (job) {
            job->unstored_count--;
            grid_job_after_attempt(broker, job);
        }
    }
    return has_ended_any;
}

/* One that is stored may give an older one its turn. */
void grid_results_tick(struct grid_broker *broker, bool gives_up)
{
    while (end_waits(broker, gives_up))
        continue;
}

uint64_t grid_results_wanted(const struct grid_broker *broker)
{
    grid_list_each (unstored, &broker->unstored, struct unstored, link)
        if (!waits_its_turn(broker, unstored->queued, &unstored->result))
            return room_needed(unstored->queued, &unstored->result);
    return 0;
}

/* Returns false if there is no other that has been read. */
static bool drop_next(struct grid_broker *broker, struct grid_job *job)
{
    if (job->dropped_count >= (job->reply_to[0] ? job->ordered_count : job->ever_read_count))
        return false;
    bool is_read = job->reply_to[0] || job->items[job->dropped_count].is_read;
    struct grid_queued item = grid_job_item(job, job->dropped_count++);
    if (!is_read || item.phase != GRID_DONE || item.size <= sizeof DROPPED_REASON)
        return true;
    struct grid_drop drop = {job->by_serial.key, item.index, item.size - strlen(DROPPED_REASON)};
    broker->freeing_size += drop.size;
    grid_note_cleanup(broker, item.size);
    grid_effects_add_drop(broker, &item, &drop);
    return true;
}

void grid_result_drop(struct grid_broker *broker, const struct grid_drop *drop,
                      struct grid_bytes label)
{
    struct grid_job *job = grid_job_by_serial(broker, drop->job);
    broker->freeing_size -= drop->size;
    if (!job || job->ended.place || (job->flags & GRID_JOB_IS_DISCARDED) ||
        job->items[drop->index].size <= sizeof DROPPED_REASON)
        return;
    struct grid_queued item = grid_job_item(job, drop->index);
    write_result(broker, &item,
                 (struct grid_stored_message){.status = GRID_ERR_EXPIRED,
                                              .correlation = label,
                                              .body = grid_bytes_text(DROPPED_REASON)});
    broker->totals.deleted += drop->size;
    job->items[item.index].size = item.size;
    job->results_size -= drop->size;
    job->ordered_size -= item.index < job->ordered_count ? drop->size : 0;
    grid_job_update(broker, job);
}

void grid_results_evict_read(struct grid_broker *broker)
{
    uint64_t wanted = 0;
    grid_list_each (unstored, &broker->unstored, struct unstored, link) {
        struct grid_job *job = grid_queued_job(unstored->queued);
        if (!job || waits_its_turn(broker, unstored->queued, &unstored->result))
            continue;
        wanted += room_needed(unstored->queued, &unstored->result);
        while (grid_may_clean_up(broker) &&
               grid_room_expected(broker) + broker->read.size < wanted && drop_next(broker, job))
            continue;
    }
}

bool grid_results_block_work(const struct grid_broker *broker)
{
    return broker->unstored_size > 0 &&
           (broker->unstored_size >= GRID_STEP_SIZE + (uint64_t)GRID_FRAME_MAX ||
            grid_broker_room(broker) < SMALL_SIZE);
}

void grid_results_free(struct grid_broker *broker)
{
    grid_list_each (unstored, &broker->unstored, struct unstored, link)
        free(unstored);
}
