/* The broker as a whole: its ids, its timers, replay, and the dispatch of requests. */
#include "job/job.h"
#include "space/space.h"

#include <stdlib.h>

#include "base/units.h"

#define COUNTERS(NUMBER, BYTES) NUMBER(serial_limit) NUMBER(next_job) BYTES(incarnations)

struct stored_counters {
    GRID_MEMBERS(COUNTERS)
};

enum {
    COUNTERS_SERIAL = 1,
    RESTORED_SERIAL = 2,
    TAG_MAX = 1 << 15,
    /* Serials are reserved this far ahead, so that a volatile put need wait for no commit. */
    SERIAL_BLOCK = 1 << 22
};

void *grid_broker_allocate(struct grid_broker *broker, size_t size)
{
    void *memory = malloc(size); /* glibc's calloc passes its quick cache by */
    broker->records.failed |= !memory;
    return memory ? memset(memory, 0, size) : NULL;
}

char *grid_broker_copy_text(struct grid_broker *broker, struct grid_bytes text)
{
    char *copy = grid_broker_allocate(broker, text.size + 1);
    if (copy)
        grid_bytes_to_array(text, copy, text.size);
    return copy;
}

enum grid_status grid_broker_new(const struct grid_broker_settings *settings, uint64_t seed,
                                 struct grid_broker **made)
{
    struct grid_broker *broker = *made = calloc(1, sizeof *broker);
    if (!broker)
        return grid_fail_memory();
    broker->settings = *settings;
    broker->random = seed | 1;
    broker->next_serial = broker->next_job = broker->incarnation_count = 1;
    broker->first_number = broker->next_number = (seed & UINT32_MAX) << 30 | 1;
    broker->newly_read_due_ms = GRID_NEVER;
    broker->read_max = GRID_REPLY_TARGET;
    broker->step_left = GRID_STEP_MAX;
    broker->single_jobs.is_runnable = true;
    for (size_t i = 0; i < GRID_DEPTH_CLASS_COUNT; i++)
        grid_list_init(&broker->queues_by_depth[i]);
    grid_list_init(&broker->deferring_clients);
    grid_list_init(&broker->blocked_queues);
    grid_list_init(&broker->newly_read_jobs);
    grid_list_init(&broker->unstored);
    grid_list_init(&broker->specs);
    grid_list_init(&broker->queues);
    grid_list_init(&broker->dirty_queues);
    grid_list_init(&broker->keys);
    grid_list_init(&broker->clients);
    grid_list_init(&broker->changed_clients);
    grid_list_init(&broker->releasing_clients);
    grid_list_init(&broker->jobs);
    grid_list_init(&broker->aborted_jobs);
    grid_list_init(&broker->dirty_jobs);
    grid_list_init(&broker->discarded_jobs);
    grid_list_init(&broker->spaces.all);
    grid_list_init(&broker->spaces.dirty);
    grid_feeds_init(&broker->spaces.feeds);
    broker->waits.service = broker;
    enum grid_status status = grid_table_init(&broker->waits.listeners);
    for (size_t i = 0; i < GRID_BROKER_TABLE_COUNT && status == GRID_OK; i++)
        status = grid_table_init(&broker->tables[i]);
    if (status != GRID_OK) {
        grid_broker_free(broker);
        *made = NULL;
    }
    return status;
}

void grid_broker_free(struct grid_broker *broker)
{
    if (!broker)
        return;
    grid_broker_end_waits(broker);
    grid_spaces_fini(broker);
    grid_results_free(broker);
    for (struct grid_broker_client *client;
         (client = grid_list_pop(&broker->clients, struct grid_broker_client, link));)
        grid_broker_client_free(broker, client);
    for (struct grid_job *job; (job = grid_list_pop(&broker->jobs, struct grid_job, link));)
        grid_job_free(broker, job);
    for (struct grid_queue *queue;
         (queue = grid_list_pop(&broker->queues, struct grid_queue, link));)
        grid_queue_free(broker, queue);
    grid_keys_free(broker);
    for (size_t i = 0; i < GRID_BROKER_TABLE_COUNT; i++)
        grid_table_fini(&broker->tables[i]);
    grid_table_fini(&broker->waits.listeners);
    grid_buffer_fini(&broker->records);
    grid_buffer_fini(&broker->effects);
    grid_buffer_fini(&broker->prompt_effects);
    grid_buffer_fini(&broker->replayed_states);
    grid_buffer_fini(&broker->scratch);
    grid_buffer_fini(&broker->expired);
    grid_buffer_fini(&broker->recovering);
    free(broker);
}

static void write_counters(struct grid_broker *broker)
{
    struct stored_counters stored = {
        broker->serial_limit,
        broker->next_job,
        {broker->incarnations, broker->incarnation_count * sizeof *broker->incarnations}};
    grid_records_put(&broker->records, grid_record_id(GRID_RECORD_COUNTERS, COUNTERS_SERIAL),
                     GRID_LAYOUT(COUNTERS), &stored);
    broker->counters_changed = false;
}

static void reserve_serials(struct grid_broker *broker)
{
    if (broker->next_serial + SERIAL_BLOCK / 2 < broker->serial_limit)
        return;
    broker->serial_limit = broker->next_serial + SERIAL_BLOCK;
    write_counters(broker);
}

uint64_t grid_broker_serial(struct grid_broker *broker)
{
    reserve_serials(broker);
    return broker->next_serial++;
}

uint64_t grid_broker_id(const struct grid_broker *broker, uint64_t serial)
{
    const struct grid_incarnation *incarnation =
        &broker->incarnations[broker->incarnation_count - 1];
    while (incarnation > broker->incarnations && serial < incarnation->first_serial)
        incarnation--;
    return incarnation->tag << GRID_SERIAL_BITS | serial;
}

uint64_t grid_broker_job_id(const struct grid_broker *broker, uint64_t serial)
{
    const struct grid_incarnation *incarnation =
        &broker->incarnations[broker->incarnation_count - 1];
    while (incarnation > broker->incarnations && serial < incarnation->first_job)
        incarnation--;
    return incarnation->tag << GRID_SERIAL_BITS | serial;
}

void grid_broker_mark_restored(const struct grid_broker *broker, uint64_t random,
                               struct grid_buffer *records)
{
    uint64_t tag = random % TAG_MAX;
    for (size_t i = 0; i < broker->incarnation_count || tag == 0;) {
        bool taken = tag == 0 || broker->incarnations[i].tag == tag;
        tag = taken ? (tag + 1) % TAG_MAX : tag;
        i = taken ? 0 : i + 1;
    }
    grid_records_put(records, grid_record_id(GRID_RECORD_COUNTERS, RESTORED_SERIAL), "n", &tag);
}

static enum grid_status replay_restored(struct grid_broker *broker, struct grid_record record)
{
    uint64_t tag;
    GRID_TRY(grid_record_read(record, "n", &tag));
    if (broker->incarnation_count == GRID_INCARNATIONS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "the store descends from over %d restores",
                         GRID_INCARNATIONS_MAX - 1);
    broker->incarnations[broker->incarnation_count++] =
        (struct grid_incarnation){tag, broker->next_serial, broker->next_job};
    grid_records_delete(&broker->records, record.id);
    return GRID_OK;
}

/* In a record, zero stands for no client or no job. */
static bool is_serial(uint64_t number)
{
    return number > 0 && number <= GRID_SERIAL_MASK;
}

static enum grid_status replay_counters(struct grid_broker *broker, struct grid_record record)
{
    struct stored_counters stored;
    if (grid_record_serial(record.id) == RESTORED_SERIAL)
        return replay_restored(broker, record);
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(COUNTERS), &stored));
    size_t count = stored.incarnations.size / sizeof *broker->incarnations;
    if (count == 0 || count > GRID_INCARNATIONS_MAX || !is_serial(stored.serial_limit) ||
        !is_serial(stored.next_job))
        return grid_record_fail(record);
    memcpy(broker->incarnations, stored.incarnations.data, count * sizeof *broker->incarnations);
    broker->incarnation_count = count;
    broker->next_serial = stored.serial_limit;
    broker->next_job = stored.next_job;
    return GRID_OK;
}

enum grid_status grid_broker_replay(struct grid_broker *broker, struct grid_record record)
{
    static enum grid_status (*const replayers[])(struct grid_broker *, struct grid_record) = {
        [GRID_RECORD_COUNTERS] = replay_counters,
        [GRID_RECORD_QUEUE] = grid_queue_replay,
        [GRID_RECORD_KEY] = grid_key_replay,
        [GRID_RECORD_CLIENT] = grid_broker_client_replay,
        [GRID_RECORD_JOB] = grid_job_replay,
        [GRID_RECORD_LOG] = grid_job_replay_log,
        [GRID_RECORD_STATE] = grid_queued_replay_state,
        [GRID_RECORD_TUPLE] = grid_tuple_replay,
        [GRID_RECORD_TUPLE_STATE] = grid_tuple_replay_state,
        [GRID_RECORD_MESSAGE] = grid_queued_replay};
    enum grid_record_kind kind = grid_record_kind(record.id);
    if (kind >= GRID_COUNT(replayers) || !replayers[kind] ||
        !is_serial(grid_record_serial(record.id)))
        return grid_record_fail(record);
    GRID_TRY(replayers[kind](broker, record));
    return grid_buffer_status(&broker->records);
}

void grid_broker_finish_replay(struct grid_broker *broker)
{
    grid_buffer_fini(&broker->replayed_states);
    reserve_serials(broker);
    grid_broker_clients_finish_replay(broker);
    grid_list_each (job, &broker->jobs, struct grid_job, link)
        grid_job_finish_replay(broker, job);
    grid_work_finish_replay(broker);
}

void grid_broker_timer_set(struct grid_broker *broker, struct grid_broker_timer *timer,
                           uint64_t at_ms)
{
    grid_heap_schedule(&broker->timers, &timer->entry, at_ms);
}

void grid_expiry_set(struct grid_broker *broker, struct grid_broker_timer *timer, uint64_t at_ms)
{
    grid_heap_schedule(&broker->expiries, &timer->entry, at_ms);
}

uint64_t grid_broker_to_wall(const struct grid_broker *broker, uint64_t at_ms)
{
    return at_ms == GRID_NEVER ? 0 : broker->wall_ms + (at_ms - GRID_MIN(at_ms, broker->now_ms));
}

uint64_t grid_broker_from_wall(const struct grid_broker *broker, uint64_t wall_ms)
{
    return wall_ms == 0 ? GRID_NEVER
                        : broker->now_ms + (wall_ms - GRID_MIN(wall_ms, broker->wall_ms));
}

enum grid_status grid_broker_check_backlog(const struct grid_broker *broker)
{
    uint64_t limit = broker->settings.backlog_size;
    if (broker->backlog_size < limit)
        return GRID_OK;
    return grid_fail(GRID_ERR_FULL,
                     "the backlog is full: channels, messages, keys and unfinished jobs take the "
                     "coordinator's --backlog-size of %s. Take, purge or cancel some",
                     grid_size_text(limit).text);
}

/* What waits for a commit is not due, as the owner ticks again after each. */
static bool has_steps_due(const struct grid_broker *broker)
{
    return grid_may_clean_up(broker) &&
           !(grid_list_empty(&broker->releasing_clients) && grid_list_empty(&broker->aborted_jobs));
}

uint64_t grid_broker_tick(struct grid_broker *broker)
{
    struct grid_heap_entry *due;
    broker->step_left = GRID_STEP_MAX;
    grid_broker_clients_tick(broker);
    grid_jobs_halt_aborted(broker);
    for (int i = 0; i < GRID_STEP_MAX && (due = grid_heap_pop_due(&broker->timers, broker->now_ms));
         i++) {
        struct grid_broker_timer *timer = GRID_OWNER(due, struct grid_broker_timer, entry);
        timer->on_due(broker, timer);
    }
    grid_waits_expire(&broker->waits, broker->now_ms);
    grid_takers_serve(broker);
    grid_results_tick(broker, false);
    grid_job_watchers_serve(broker); /* before what they wait for can go */
    if (broker->newly_read_due_ms <= broker->now_ms)
        grid_jobs_write_newly_read(broker);
    uint64_t due_ms = grid_expiries_tick(broker);
    uint64_t cleanup_ms = grid_jobs_clean_up(broker);
    due_ms = GRID_MIN(GRID_MIN(due_ms, cleanup_ms), broker->newly_read_due_ms);
    if (grid_spaces_tick(broker) || has_steps_due(broker))
        return 0;
    due_ms = GRID_MIN(due_ms, grid_heap_least(&broker->waits.deadlines));
    return GRID_MIN(due_ms, grid_heap_least(&broker->timers));
}

void grid_broker_wind_down(struct grid_broker *broker)
{
    broker->step_left = GRID_STEP_MAX;
    grid_results_tick(broker, true);
    grid_jobs_write_newly_read(broker);
}

bool grid_broker_is_idle(const struct grid_broker *broker)
{
    return broker->records.end == 0 && grid_list_empty(&broker->deferring_clients) &&
           grid_list_empty(&broker->unstored) && grid_list_empty(&broker->newly_read_jobs);
}

struct grid_totals grid_broker_seal(struct grid_broker *broker)
{
    grid_takers_serve(broker);
    grid_job_watchers_serve(broker);
    grid_waits_end_all(&broker->spaces.feeds.dirty, GRID_OK);
    grid_broker_clients_write(broker);
    if (broker->counters_changed)
        write_counters(broker);
    return broker->totals;
}

static grid_broker_handler *const handlers[GRID_TYPE_COUNT] = {
    [GRID_QUEUE_PUT] = grid_serve_put,         [GRID_QUEUE_TAKE] = grid_serve_take,
    [GRID_SETTLE] = grid_serve_settle,         [GRID_QUEUE_CONFIGURE] = grid_serve_configure,
    [GRID_QUEUE_LIST] = grid_serve_queue_list, [GRID_QUEUE_PEEK] = grid_serve_peek,
    [GRID_QUEUE_SWEEP] = grid_serve_sweep,     [GRID_JOB_SUBMIT] = grid_serve_submit,
    [GRID_JOB_APPEND] = grid_serve_append,     [GRID_JOB_WATCH] = grid_serve_watch,
    [GRID_JOB_SHOW] = grid_serve_job_show,     [GRID_JOB_LIST] = grid_serve_job_list,
    [GRID_JOB_CANCEL] = grid_serve_cancel,     [GRID_JOB_RETRY] = grid_serve_retry,
    [GRID_JOB_CASE] = grid_serve_case,         [GRID_SPACE_WRITE] = grid_serve_write,
    [GRID_SPACE_FIND] = grid_serve_find,       [GRID_SPACE_RENEW] = grid_serve_renew,
    [GRID_SPACE_NOTIFY] = grid_serve_notify,   [GRID_SPACE_POLL] = grid_serve_space_poll,
    [GRID_SPACE_LIST] = grid_serve_space_list, [GRID_JOB_REMOVE] = grid_serve_remove,
};

bool grid_broker_serves(enum grid_packet_type type)
{
    return handlers[type] != NULL;
}

static bool reads_bodies(enum grid_packet_type type)
{
    return type == GRID_QUEUE_TAKE || type == GRID_QUEUE_PEEK || type == GRID_JOB_WATCH ||
           type == GRID_JOB_CASE || type == GRID_SPACE_FIND;
}

static enum grid_status handle(struct grid_broker *broker, const struct grid_packet *packet)
{
    bool is_once = grid_packet_kinds[packet->type].resend == GRID_RESEND_ONCE;
    if (is_once)
        GRID_TRY(grid_receipts_check(broker, packet));
    GRID_TRY(broker->context->refusal);
    GRID_TRY(grid_request_check(packet));
    if (reads_bodies(packet->type) && grid_reads_are_behind(broker))
        return grid_broker_defer(broker, GRID_NEEDS_READ);
    grid_queues_evict_idle(broker);
    GRID_TRY(handlers[packet->type](broker, packet));
    /* A request that has taken effect must not be reported as failed, and yet committed. */
    broker->records.failed |= broker->scratch.failed && is_once;
    return grid_buffer_status(&broker->scratch);
}

static uint64_t turnover(const struct grid_broker *broker)
{
    return broker->totals.written + broker->totals.deleted + broker->freeing_size;
}

bool grid_broker_serve(struct grid_broker *broker, const struct grid_request_context *context,
                       const struct grid_packet *packet)
{
    size_t records_before = broker->records.end, effects_before = broker->effects.end;
    uint64_t turnover_before = turnover(broker), read_before = broker->totals.read;
    grid_buffer_clear(&broker->scratch);
    broker->context = context;
    broker->only_volatile = false;
    grid_spaces_begin_request(broker);
    enum grid_status status = handle(broker, packet);
    broker->totals.read_for_requests += broker->totals.read - read_before;
    bool is_deferred = status == GRID_ERR_DEFERRED;
    assert(!is_deferred || broker->records.end == records_before);
    if (status != GRID_ERR_PENDING && !is_deferred) {
        struct grid_bytes body = status == GRID_OK ? grid_buffer_bytes(&broker->scratch)
                                                   : grid_bytes_text(grid_last_error());
        bool has_receipt =
            grid_packet_kinds[packet->type].resend == GRID_RESEND_ONCE && !context->client->is_task;
        if (has_receipt)
            grid_broker_client_keep_receipt(broker, context, packet->envelope.settled, status,
                                            body);
        if (has_receipt && broker->records.end > records_before)
            grid_broker_client_store_receipt(broker, context->client, packet->type, body.size,
                                             turnover(broker) - turnover_before);
        grid_effects_reply(broker, context->address, context->sequence, status, body);
    }
    grid_takers_serve(broker);

    if (broker->only_volatile && broker->records.end == records_before) {
        grid_buffer_append(&broker->prompt_effects,
                           grid_bytes_from(grid_buffer_bytes(&broker->effects), effects_before));
        broker->effects.end = effects_before;
    }
    grid_spaces_end_request(broker);
    broker->context = NULL;
    return !is_deferred;
}
