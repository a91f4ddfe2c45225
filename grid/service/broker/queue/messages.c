/* One message: its records, its phase, and the ready queue that it stands in. */
#include "service/broker/job/job.h"

#include <stdlib.h>

enum { TURN_BITS = 41, STORED_FLAGS = GRID_QUEUED_IN_ORDER | GRID_QUEUED_REQUEUED };

void grid_ready_queue_update(struct grid_broker *broker, struct grid_ready_queue *ready_queue)
{
    const struct grid_queued *first =
        ready_queue->is_runnable ? grid_ready_queue_first(ready_queue) : NULL;
    if (!first) {
        grid_heap_remove(&broker->runnable, &ready_queue->turn);
        return;
    }
    if (!ready_queue->turn.place)
        ready_queue->turn_number = broker->next_turn++;
    uint64_t class = (uint64_t)(GRID_DEPTH_MAX - ready_queue->depth) << 16 |
                     first->entry.key >> GRID_SERIAL_BITS;
    uint64_t key = class << TURN_BITS | (ready_queue->turn_number & ((1ULL << TURN_BITS) - 1));
    if (!ready_queue->turn.place || ready_queue->turn.key != key)
        grid_heap_set(&broker->runnable, &ready_queue->turn, key);
}

void grid_ready_queue_add(struct grid_broker *broker, struct grid_ready_queue *ready_queue,
                          struct grid_queued *queued)
{
    assert(!queued->entry.place);
    if (ready_queue->last && ready_queue->last->entry.key < queued->entry.key) {
        grid_heap_add_after(&ready_queue->last->entry, &queued->entry, queued->entry.key);
    } else {
        grid_heap_set(&ready_queue->heap, &queued->entry, queued->entry.key);
        grid_ready_queue_update(broker, ready_queue);
    }
    ready_queue->last = queued;
}

void grid_ready_queue_remove(struct grid_broker *broker, struct grid_ready_queue *ready_queue,
                             struct grid_queued *queued)
{
    assert(queued->entry.place);
    if (ready_queue->last == queued)
        ready_queue->last = NULL;
    grid_heap_remove(&ready_queue->heap, &queued->entry);
    grid_ready_queue_update(broker, ready_queue);
}

static bool is_job(const struct grid_queued *queued)
{
    return queued->flags & GRID_QUEUED_JOB;
}

static bool is_in_ready_queue(const struct grid_queued *queued)
{
    return is_job(queued) ? queued->phase == GRID_READY : queued->phase < GRID_LEASED;
}

static struct grid_ready_queue *ready_queue_of(const struct grid_queued *queued)
{
    return is_job(queued) ? queued->job->ready_queue : &queued->queue->by_phase[queued->phase];
}

static struct grid_bytes reply_channel_of(const struct grid_queued *request)
{
    return grid_bytes_text((const char *)(request + 1));
}

static struct grid_bytes correlation_of(const struct grid_queued *request)
{
    return grid_bytes_text((const char *)(request + 1) + reply_channel_of(request).size + 1);
}

void grid_queued_reply(struct grid_broker *broker, const struct grid_queued *queued,
                       enum grid_status status, struct grid_bytes body)
{
    if (queued->flags & GRID_QUEUED_REQUEST)
        grid_put_reply(broker, NULL, reply_channel_of(queued), correlation_of(queued), status,
                       body);
}

/* A job answers for its items, and what is volatile has a budget of its own. */
static bool is_in_backlog(const struct grid_queued *queued)
{
    return !(queued->flags & (GRID_QUEUED_JOB | GRID_QUEUED_VOLATILE));
}

static size_t address_size_of(const struct grid_queued *queued)
{
    if (queued->flags & GRID_QUEUED_REQUEST)
        return reply_channel_of(queued).size + correlation_of(queued).size;
    return is_job(queued) ? grid_job_address_size(queued->job) : 0;
}

static size_t cost(const struct grid_queued *queued)
{
    return GRID_QUEUED_COST + address_size_of(queued);
}

/* The room for a state that it has not got yet, and for the reply that reports its failure. */
static uint64_t promise(const struct grid_queued *queued)
{
    if (queued->flags & GRID_QUEUED_VOLATILE)
        return 0;
    return (queued->flags & GRID_QUEUED_HAS_STATE ? 0 : GRID_STATE_ROOM) +
           grid_reply_room(address_size_of(queued));
}

/* Few messages are ever asked for by id, so only those have an entry, apart from themselves. */
struct id_entry {
    struct grid_table_entry entry;
    struct grid_queued *queued;
};

static struct id_entry *find_id_entry(const struct grid_broker *broker, uint64_t serial)
{
    return grid_table_get(&broker->messages_by_serial, serial, struct id_entry, entry);
}

static void set_findable(struct grid_broker *broker, struct grid_queued *queued, bool is_findable)
{
    enum { COST = sizeof(struct id_entry) + sizeof(size_t) + GRID_TABLE_OVERHEAD };
    if (is_findable == (bool)(queued->flags & GRID_QUEUED_FINDABLE))
        return;
    struct id_entry *id_entry = is_findable ? grid_broker_allocate(broker, sizeof *id_entry)
                                            : find_id_entry(broker, grid_queued_serial(queued));
    if (!id_entry)
        return;
    queued->flags ^= GRID_QUEUED_FINDABLE;
    if (is_findable) {
        id_entry->queued = queued;
        grid_table_add(&broker->messages_by_serial, &id_entry->entry, grid_queued_serial(queued));
        broker->backlog_size += is_in_backlog(queued) ? COST : 0;
    } else {
        grid_table_remove(&broker->messages_by_serial, &id_entry->entry);
        free(id_entry);
        broker->backlog_size -= is_in_backlog(queued) ? COST : 0;
    }
}

struct grid_queued *grid_queued_find(const struct grid_broker *broker,
                                     const struct grid_queue *queue, uint64_t id)
{
    const struct id_entry *id_entry = find_id_entry(broker, id & GRID_SERIAL_MASK);
    return id_entry && grid_broker_id(broker, id_entry->entry.key) == id &&
                   (!queue || id_entry->queued->queue == queue)
               ? id_entry->queued
               : NULL;
}

static void count(struct grid_broker *broker, const struct grid_queued *queued, int sign)
{
    if (!is_job(queued)) {
        queued->queue->counts[queued->phase] += (size_t)sign;
        broker->message_counts[queued->phase] += (size_t)sign;
        return;
    }
    queued->job->counts[queued->phase] += (size_t)sign;
    if (grid_job_counts_phase(queued->job, queued->phase))
        broker->item_counts[queued->phase] += (size_t)sign;
}

static void on_due(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    struct grid_queued_detail *detail = GRID_OWNER(timer, struct grid_queued_detail, timer);
    struct grid_queued *queued = detail->queued;
    if (grid_queued_has_expired(broker, queued)) {
        grid_queued_expire(broker, queued);
    } else {
        assert(queued->phase == GRID_DELAYED);
        grid_queued_move(broker, queued, GRID_READY, GRID_NEVER);
        if (is_job(queued))
            grid_job_update(broker, queued->job);
    }
}

struct grid_queued_detail *grid_queued_need_detail(struct grid_broker *broker,
                                                   struct grid_queued *queued)
{
    if (!queued->detail &&
        (queued->detail = grid_broker_allocate(broker, sizeof *queued->detail))) {
        broker->backlog_size += is_in_backlog(queued) ? sizeof *queued->detail : 0;
        queued->detail->queued = queued;
        queued->detail->timer.on_due = on_due;
        queued->detail->expires_ms = GRID_NEVER;
        grid_lease_init(&queued->detail->lease, &grid_message_lease);
    }
    return queued->detail;
}

static void free_detail(struct grid_broker *broker, struct grid_queued *queued)
{
    broker->backlog_size -= is_in_backlog(queued) ? sizeof *queued->detail : 0;
    free(queued->detail);
    queued->detail = NULL;
}

static void leave(struct grid_broker *broker, struct grid_queued *queued)
{
    assert((is_job(queued) ? queued->job->counts : queued->queue->counts)[queued->phase] > 0);
    struct grid_queued_detail *detail = queued->detail;
    if (is_in_ready_queue(queued))
        grid_ready_queue_remove(broker, ready_queue_of(queued), queued);
    count(broker, queued, -1);
    if (!is_job(queued) && queued->phase != GRID_DEAD)
        queued->queue->size -= queued->size;
    if (is_job(queued) && queued->phase == GRID_DEAD)
        queued->job->size -= queued->reason_size;
    if (!detail)
        return;
    grid_broker_timer_set(broker, &detail->timer, GRID_NEVER);
    grid_lease_forget(broker, &detail->lease);
    if (detail->group)
        grid_heap_remove(&detail->group->ready, &detail->group_entry);
}

/* A time to live runs out only while it waits. */
static void set_timer(struct grid_broker *broker, struct grid_queued *queued, uint64_t due_ms)
{
    struct grid_queued_detail *detail =
        due_ms == GRID_NEVER ? queued->detail : grid_queued_need_detail(broker, queued);
    if (!detail)
        return;
    uint64_t at_ms = queued->phase <= GRID_DELAYED ? GRID_MIN(due_ms, detail->expires_ms) : due_ms;
    grid_broker_timer_set(broker, &detail->timer, at_ms);
    if (at_ms == GRID_NEVER && queued->phase != GRID_LEASED && !detail->group &&
        !(queued->flags & GRID_QUEUED_VOLATILE))
        free_detail(broker, queued);
}

static void enter(struct grid_broker *broker, struct grid_queued *queued, enum grid_phase phase,
                  uint64_t due_ms)
{
    queued->phase = (uint8_t)phase;
    if (is_in_ready_queue(queued))
        grid_ready_queue_add(broker, ready_queue_of(queued), queued);
    set_timer(broker, queued, due_ms);
    count(broker, queued, 1);
    if (is_job(queued)) {
        queued->job->size += phase == GRID_DEAD ? queued->reason_size : 0;
        return;
    }

    struct grid_correlation_group *group = queued->detail ? queued->detail->group : NULL;
    queued->queue->size += phase != GRID_DEAD ? queued->size : 0;
    set_findable(broker, queued, phase == GRID_DEAD || (queued->flags & GRID_QUEUED_REQUEST));
    if (phase == GRID_READY && group)
        grid_heap_set(&group->ready, &queued->detail->group_entry, queued->entry.key);
    if (phase == GRID_READY)
        grid_queue_mark_dirty(broker, queued->queue, group);
}

void grid_queued_move(struct grid_broker *broker, struct grid_queued *queued, enum grid_phase phase,
                      uint64_t due_ms)
{
    assert(phase != GRID_DONE && (phase == GRID_DELAYED || due_ms == GRID_NEVER));
    leave(broker, queued);
    enter(broker, queued, phase, due_ms);
}

/* A volatile message keeps what the store would have. */
static void keep(struct grid_broker *broker, struct grid_bytes *kept, const char *layout,
                 const void *fields)
{
    uint8_t *memory = layout ? malloc(grid_codec_bound(layout, fields)) : NULL;
    broker->records.failed |= layout && !memory;
    broker->volatile_size -= kept->size;
    broker->volatile_count -= kept->size > 0;
    free((void *)kept->data);
    *kept = grid_bytes_of(memory,
                          memory ? (size_t)(grid_codec_put(memory, layout, fields) - memory) : 0);
    broker->volatile_size += kept->size;
    broker->volatile_count += kept->size > 0;
}

static uint64_t record_id(const struct grid_queued *queued, enum grid_record_kind kind)
{
    return grid_record_id(kind, grid_queued_serial(queued));
}

void grid_queued_write(struct grid_broker *broker, struct grid_queued *queued,
                       struct grid_stored_message stored)
{
    stored.size = stored.body.size;
    if (queued->flags & GRID_QUEUED_VOLATILE) {
        keep(broker, &queued->detail->record, GRID_LAYOUT(GRID_STORED_MESSAGE), &stored);
        return;
    }
    if (stored.size > GRID_INLINE_MAX) {
        grid_records_add(&broker->records,
                         (struct grid_record){record_id(queued, GRID_RECORD_BODY), stored.body});
        stored.body = GRID_NO_BYTES;
    } else if (queued->size > GRID_INLINE_MAX) {
        grid_records_delete(&broker->records, record_id(queued, GRID_RECORD_BODY));
    }
    grid_records_put(&broker->records, record_id(queued, GRID_RECORD_MESSAGE),
                     GRID_LAYOUT(GRID_STORED_MESSAGE), &stored);
    if (is_job(queued))
        queued->job->size += stored.size - queued->size;
    queued->size = (uint32_t)stored.size;
}

void grid_queued_write_state(struct grid_broker *broker, struct grid_queued *queued,
                             struct grid_stored_state state)
{
    state.phase = queued->phase;
    state.flags = queued->flags & STORED_FLAGS;
    state.attempts = queued->attempts;
    if (!(queued->flags & GRID_QUEUED_VOLATILE)) {
        if (!(queued->flags & GRID_QUEUED_HAS_STATE)) {
            broker->promised -= GRID_STATE_ROOM;
            grid_room_spend(broker, GRID_STATE_ROOM);
        }
        queued->flags |= GRID_QUEUED_HAS_STATE;
        grid_records_put(&broker->records, record_id(queued, GRID_RECORD_STATE),
                         GRID_LAYOUT(GRID_STORED_STATE), &state);
    } else if (queued->phase == GRID_DEAD) {
        keep(broker, &queued->detail->state, GRID_LAYOUT(GRID_STORED_STATE), &state);
    }
}

void grid_queued_drop_state(struct grid_broker *broker, struct grid_queued *queued)
{
    if (!(queued->flags & GRID_QUEUED_HAS_STATE))
        return;
    grid_records_delete(&broker->records, record_id(queued, GRID_RECORD_STATE));
    queued->flags &= ~GRID_QUEUED_HAS_STATE;
    broker->promised += GRID_STATE_ROOM;
}

void grid_queued_free(struct grid_broker *broker, struct grid_queued *queued)
{
    struct grid_queued_detail *detail = queued->detail;
    leave(broker, queued);
    if (detail) {
        if (detail->group)
            grid_correlation_group_release(broker, detail->group);
        keep(broker, &detail->record, NULL, NULL);
        keep(broker, &detail->state, NULL, NULL);
        free_detail(broker, queued);
    }
    if (queued->flags & GRID_QUEUED_HAS_KEY)
        grid_key_release(broker, queued);
    set_findable(broker, queued, false);
    if (!is_job(queued))
        grid_queue_set_depth(broker, queued->queue, queued->queue->depth - 1);
    broker->backlog_size -= is_in_backlog(queued) ? cost(queued) : 0;
    broker->promised -= promise(queued);
    free(queued);
}

void grid_queued_complete(struct grid_broker *broker, struct grid_queued *queued)
{
    assert(is_job(queued) && queued->job->items[queued->index].queued == queued);
    struct grid_job *job = queued->job;
    job->items[queued->index] = (struct grid_item){.serial = grid_queued_serial(queued),
                                                   .size = queued->size,
                                                   .attempts = queued->attempts,
                                                   .is_done = true};
    job->counts[GRID_DONE]++;
    job->filled_count += queued->size > 0;
    job->results_size += queued->size;
    grid_queued_free(broker, queued);
}

void grid_queued_delete_records(struct grid_broker *broker, const struct grid_queued *queued)
{
    assert(!(queued->flags & GRID_QUEUED_VOLATILE));
    if (queued->flags & GRID_QUEUED_HAS_STATE)
        grid_records_delete(&broker->records, record_id(queued, GRID_RECORD_STATE));
    grid_records_delete(&broker->records, record_id(queued, GRID_RECORD_MESSAGE));
    if (queued->size > GRID_INLINE_MAX)
        grid_records_delete(&broker->records, record_id(queued, GRID_RECORD_BODY));
    broker->totals.deleted += queued->size + GRID_RECORD_OVERHEAD;
}

void grid_queued_delete(struct grid_broker *broker, struct grid_queued *queued)
{
    if (!(queued->flags & GRID_QUEUED_VOLATILE))
        grid_queued_delete_records(broker, queued);
    grid_queued_free(broker, queued);
}

/* Only a reply is found by its correlation id. A request merely carries one. */
static bool add_detail(struct grid_broker *broker, struct grid_queued *queued,
                       const struct grid_stored_message *stored)
{
    bool is_reply = !is_job(queued) && stored->correlation.size > 0 && stored->reply_to.size == 0;
    bool expires = stored->expires_at && !(queued->flags & GRID_QUEUED_REQUEUED);
    if (!is_reply && !expires && !(queued->flags & GRID_QUEUED_VOLATILE))
        return true;
    if (!grid_queued_need_detail(broker, queued))
        return false;
    queued->detail->expires_ms =
        expires ? grid_broker_from_wall(broker, stored->expires_at) : GRID_NEVER;
    queued->detail->group =
        is_reply ? grid_correlation_group_hold(broker, queued->queue, stored->correlation) : NULL;
    return true;
}

/* A request can die with nobody holding it, so where its reply goes must be in memory. */
static struct grid_queued *allocate(struct grid_broker *broker, struct grid_queued model,
                                    const struct grid_stored_message *stored)
{
    size_t address_size =
        stored->reply_to.size > 0 ? stored->reply_to.size + stored->correlation.size + 2 : 0;
    struct grid_queued *queued = grid_broker_allocate(broker, sizeof *queued + address_size);
    if (!queued)
        return NULL;
    *queued = model;
    if (address_size > 0) {
        char *room = (char *)(queued + 1);
        queued->flags |= GRID_QUEUED_REQUEST;
        grid_bytes_place(&room, stored->reply_to);
        grid_bytes_place(&room, stored->correlation);
    }
    return queued;
}

/* `model` has the owner, flags and attempts. */
static struct grid_queued *make(struct grid_broker *broker, struct grid_queued model,
                                uint64_t serial, const struct grid_stored_message *stored)
{
    struct grid_queued *queued = allocate(broker, model, stored);
    if (!queued)
        return NULL;
    queued->entry.key =
        (GRID_RANK_MAX - (stored->rank & GRID_RANK_MAX)) << GRID_SERIAL_BITS | serial;
    queued->size = (uint32_t)stored->size;
    if (is_job(queued) ? !grid_job_adopt(broker, queued->job, queued)
                       : !add_detail(broker, queued, stored)) {
        free(queued);
        return NULL;
    }
    if (is_job(queued)) {
        struct grid_job *job = queued->job;
        job->size += GRID_RECORD_OVERHEAD + stored->size + stored->correlation.size;
        job->label_size = GRID_MAX(job->label_size, (uint32_t)stored->correlation.size);
    } else {
        grid_queue_set_depth(broker, queued->queue, queued->queue->depth + 1);
    }
    broker->promised += promise(queued);
    broker->backlog_size += is_in_backlog(queued) ? cost(queued) : 0;
    return queued;
}

static void enter_waiting(struct grid_broker *broker, struct grid_queued *queued, uint64_t due_at)
{
    bool delayed = due_at > broker->wall_ms;
    enter(broker, queued, delayed ? GRID_DELAYED : GRID_READY,
          delayed ? grid_broker_from_wall(broker, due_at) : GRID_NEVER);
}

struct grid_queued *grid_queued_add(struct grid_broker *broker, struct grid_queue *queue,
                                    struct grid_job *job, struct grid_stored_message stored)
{
    struct grid_queued model = {.job = job, .flags = GRID_QUEUED_JOB};
    stored.size = stored.body.size;
    if (queue) {
        /* The grid's own replies cannot be refused, so past the budget they go to disk. */
        bool is_volatile = queue->settings[GRID_QUEUE_VOLATILE] && !job &&
                           stored.size < grid_broker_volatile_room(broker);
        model =
            (struct grid_queued){.queue = queue, .flags = is_volatile ? GRID_QUEUED_VOLATILE : 0};
        stored.channel = grid_bytes_text(queue->name);
    }
    struct grid_queued *queued = make(broker, model, grid_broker_serial(broker), &stored);
    if (queued) {
        grid_queued_write(broker, queued, stored);
        enter_waiting(broker, queued, stored.due_at);
    }
    return queued;
}

/* Its record claims a body that it lacks, so it is damaged still if it is requeued. */
struct grid_queued *grid_queued_recall(struct grid_broker *broker, const struct grid_damage *damage)
{
    const struct grid_delivery *lost = &damage->delivery;
    struct grid_stored_message stored = {.channel = damage->channel,
                                         .rank = lost->rank,
                                         .size = 1,
                                         .reply_to = lost->reply_to,
                                         .correlation = lost->correlation};
    struct grid_queued model = {.attempts = (uint16_t)lost->attempts};
    if (grid_queue_find_or_make(broker, damage->channel, &model.queue) != GRID_OK)
        return NULL;
    struct grid_queued *queued = make(broker, model, lost->id & GRID_SERIAL_MASK, &stored);
    if (queued) {
        grid_records_put(&broker->records, record_id(queued, GRID_RECORD_MESSAGE),
                         GRID_LAYOUT(GRID_STORED_MESSAGE), &stored);
        enter(broker, queued, GRID_DEAD, GRID_NEVER);
    }
    return queued;
}

/* States are scanned first, and wait for their messages, which come in the same order. */
#define REPLAYED_STATE GRID_LAYOUT(GRID_STORED_STATE) "n"
struct replayed_state {
    struct grid_stored_state state; /* without its reason */
    uint64_t reason_size;
};

enum grid_status grid_queued_replay_state(struct grid_broker *broker, struct grid_record record)
{
    struct replayed_state replayed;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(GRID_STORED_STATE), &replayed.state));
    if (replayed.state.phase >= GRID_DONE || replayed.state.status >= GRID_STATUS_COUNT ||
        (replayed.state.flags & ~(uint64_t)STORED_FLAGS) || replayed.state.attempts > UINT16_MAX ||
        replayed.state.reason.size > GRID_MESSAGE_SIZE)
        return grid_record_fail(record);
    replayed.reason_size = replayed.state.reason.size;
    replayed.state.reason = GRID_NO_BYTES;
    grid_records_put(&broker->replayed_states, grid_record_serial(record.id), REPLAYED_STATE,
                     &replayed);
    return grid_buffer_status(&broker->replayed_states);
}

static bool take_replayed_state(struct grid_broker *broker, uint64_t serial,
                                struct replayed_state *replayed)
{
    struct grid_cursor states = grid_cursor_over(grid_buffer_bytes(&broker->replayed_states));
    struct grid_record record;
    if (!grid_records_next(&states, &record) || record.id != serial)
        return false;
    grid_buffer_consume(&broker->replayed_states,
                        grid_buffer_size(&broker->replayed_states) - states.left);
    return grid_record_read(record, REPLAYED_STATE, replayed) == GRID_OK;
}

/* Only an item is ever finished, and only a queue's message expires, has a holder or is a request.
 */
static bool is_possible(const struct grid_job *job, const struct grid_stored_message *stored,
                        const struct grid_stored_state *state)
{
    if (stored->status >= GRID_STATUS_COUNT || stored->size > GRID_FRAME_MAX ||
        stored->rank > GRID_RANK_MAX || stored->attempts > UINT16_MAX ||
        stored->body.size > GRID_INLINE_MAX)
        return false;
    if (!stored->job)
        return !stored->finished_at &&
               grid_reply_address_check(stored->reply_to, stored->correlation) == GRID_OK;
    return job && !stored->expires_at && !state->holder && stored->reply_to.size == 0 &&
           stored->correlation.size <= GRID_LABEL_MAX &&
           (!stored->finished_at || state->phase == GRID_DONE) &&
           (job->count == 0 || (job->flags & GRID_SUBMIT_BATCH));
}

enum grid_status grid_queued_replay(struct grid_broker *broker, struct grid_record record)
{
    struct grid_stored_message stored;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(GRID_STORED_MESSAGE), &stored));
    struct replayed_state replayed = {
        {.phase = stored.finished_at ? GRID_DONE : GRID_READY,
         .attempts = stored.attempts,
         .at = stored.finished_at ? stored.finished_at : stored.due_at}};
    bool has_state = take_replayed_state(broker, grid_record_serial(record.id), &replayed);
    struct grid_stored_state state = replayed.state;
    struct grid_queued model = {.attempts = (uint16_t)state.attempts,
                                .reason_size = (uint16_t)replayed.reason_size,
                                .status = (uint8_t)state.status,
                                .flags = (uint8_t)(state.flags |
                                                   (has_state ? GRID_QUEUED_HAS_STATE : 0) |
                                                   (stored.job ? GRID_QUEUED_JOB : 0))};
    model.job = grid_job_by_serial(broker, stored.job);
    if (!is_possible(model.job, &stored, &state))
        return grid_record_fail(record);
    if (!stored.job)
        GRID_TRY(grid_queue_find_or_make(broker, stored.channel, &model.queue));

    struct grid_queued *queued = make(broker, model, grid_record_serial(record.id), &stored);
    if (!queued)
        return grid_fail_memory();
    if (!stored.job)
        grid_key_hold(broker, queued);
    if (state.phase <= GRID_DELAYED)
        enter_waiting(broker, queued, state.at);
    else
        enter(broker, queued, (enum grid_phase)state.phase, GRID_NEVER);
    if (state.phase == GRID_LEASED)
        grid_queued_restore_lease(broker, queued, &state);
    else if (stored.job && state.phase >= GRID_DEAD)
        grid_job_note_end(queued, state.at);
    if (state.phase == GRID_DONE)
        grid_queued_complete(broker, queued);
    return GRID_OK;
}
