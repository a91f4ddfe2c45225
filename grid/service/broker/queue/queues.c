/* Queues: finding, making and forgetting them, and their settings. */
#include "queue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/did_you_mean.h"

#define QUEUE(NUMBER, BYTES) BYTES(name) BYTES(settings) BYTES(task)

struct stored_queue {
    GRID_MEMBERS(QUEUE)
};

#define SETTING_MAX (GRID_NEVER / 8)

enum { IDLE_MS = 600000, QUEUES_MAX = 1 << 20 };

static struct grid_queue *find(const struct grid_broker *broker, struct grid_bytes name)
{
    uint64_t key = grid_table_key(&broker->queues_by_name, name);
    struct grid_queue *queue =
        grid_table_get(&broker->queues_by_name, key, struct grid_queue, entry);
    while (queue && !grid_bytes_are(name, queue->name))
        queue = grid_table_get_next(queue, struct grid_queue, entry);
    return queue;
}

enum grid_status grid_queue_need(const struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_queue **queue)
{
    enum { OFFERS_MAX = 2000 };
    if ((*queue = find(broker, name)))
        return GRID_OK;
    struct grid_guess guess = {.wrong = name};
    size_t count = 0;
    grid_list_each (other, &broker->queues, struct grid_queue, link) {
        if (count++ == OFFERS_MAX)
            break;
        grid_guess_offer(&guess, other->name);
    }
    return grid_fail(GRID_ERR_EMPTY, "there is nothing on the channel '%.*s'%s%s", GRID_SHOW(name),
                     guess.nearest[0] ? ": " : "", grid_guess_text(&guess, ""));
}

static uint64_t cost(const struct grid_queue *queue)
{
    enum { OVERHEAD = 192 }; /* the allocator's and the tables', as tests/bench measures it */
    return sizeof *queue + strlen(queue->name) + OVERHEAD;
}

static size_t class_of(size_t depth)
{
    return depth ? 64 - (size_t)__builtin_clzll(depth) : 0;
}

void grid_queue_set_depth(struct grid_broker *broker, struct grid_queue *queue, size_t depth)
{
    if (class_of(depth) != class_of(queue->depth))
        grid_list_move_to_end(&broker->queues_by_depth[class_of(depth)], &queue->depth_link);
    queue->depth = depth;
}

void grid_queue_free(struct grid_broker *broker, struct grid_queue *queue)
{
    for (struct grid_queued_detail *detail;
         (detail = grid_list_pop(&queue->running, struct grid_queued_detail, lease.link));)
        grid_queued_free(broker, detail->queued);
    for (size_t i = 0; i < GRID_COUNT(queue->by_phase); i++)
        while (grid_ready_queue_first(&queue->by_phase[i]))
            grid_queued_free(broker, grid_ready_queue_first(&queue->by_phase[i]));
    assert(queue->depth == 0 && queue->size == 0 && queue->wait_count == 0);
    grid_list_remove(&queue->link);
    grid_list_remove(&queue->dirty_link);
    grid_list_remove(&queue->blocked_link);
    grid_list_remove(&queue->depth_link);
    grid_broker_timer_set(broker, &queue->idle_timer, GRID_NEVER);
    grid_table_remove(&broker->queues_by_name, &queue->entry);
    grid_table_remove(&broker->queues_by_number, &queue->by_number);
    broker->backlog_size -= cost(queue);
    free(queue->blocked);
    free(queue);
}

static bool is_in_use(const struct grid_queue *queue)
{
    return queue->depth > 0 || queue->wait_count > 0 || queue->record_id;
}

/* Those that are empty but in use go behind, so that the next request looks at others. */
void grid_queues_evict_idle(struct grid_broker *broker)
{
    struct grid_list *empty = &broker->queues_by_depth[0];
    for (size_t left = GRID_MIN(broker->queues_by_name.count, GRID_STEP_MAX / 8);
         broker->backlog_size >= broker->settings.backlog_size && left > 0; left--) {
        struct grid_queue *queue = grid_list_pop(empty, struct grid_queue, depth_link);
        if (!queue)
            return;
        if (is_in_use(queue))
            grid_list_append(empty, &queue->depth_link);
        else
            grid_queue_free(broker, queue);
    }
}

void grid_queue_forget_if_unused(struct grid_broker *broker, struct grid_queue *queue)
{
    if (!is_in_use(queue) && queue->put_count + queue->ack_count == 0)
        grid_queue_free(broker, queue);
}

/* An empty queue with no settings has no record, and is forgotten after a while. */
static void on_idle_check(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    struct grid_queue *queue = GRID_OWNER(timer, struct grid_queue, idle_timer);
    bool had_puts = queue->put_count != queue->checked_put_count;
    queue->checked_put_count = queue->put_count;
    if (is_in_use(queue) || had_puts)
        grid_broker_timer_set(broker, timer, grid_broker_after(broker, IDLE_MS));
    else
        grid_queue_free(broker, queue);
}

enum grid_status grid_queue_find_or_make(struct grid_broker *broker, struct grid_bytes name,
                                         struct grid_queue **opened)
{
    if ((*opened = find(broker, name)))
        return GRID_OK;
    GRID_TRY(grid_name_check(name, "the channel's name"));
    struct grid_queue *queue = *opened =
        grid_broker_allocate(broker, sizeof *queue + name.size + 1);
    if (!queue)
        return grid_fail_memory();
    memcpy(queue->name, name.data, name.size);
    grid_list_init(&queue->dirty_link);
    grid_list_init(&queue->blocked_link);
    grid_list_init(&queue->takers);
    grid_list_init(&queue->dirty_groups);
    grid_list_init(&queue->running);
    grid_list_append(&broker->queues, &queue->link);
    grid_table_add(&broker->queues_by_name, &queue->entry,
                   grid_table_key(&broker->queues_by_name, name));
    grid_table_add(&broker->queues_by_number, &queue->by_number, broker->next_number++);
    grid_list_append(&broker->queues_by_depth[0], &queue->depth_link);
    broker->backlog_size += cost(queue);
    queue->idle_timer.on_due = on_idle_check;
    grid_broker_timer_set(broker, &queue->idle_timer, grid_broker_after(broker, IDLE_MS));
    return GRID_OK;
}

enum grid_status grid_queue_open(struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_queue **opened)
{
    if (broker->queues_by_name.count >= QUEUES_MAX && !find(broker, name))
        return grid_fail(GRID_ERR_LIMIT, "there are %d channels, which is the limit", QUEUES_MAX);
    return grid_queue_find_or_make(broker, name, opened);
}

uint64_t grid_queue_setting(const struct grid_queue *queue, enum grid_queue_setting setting)
{
    static const uint64_t defaults[GRID_QUEUE_SETTING_COUNT] = {
        [GRID_QUEUE_ATTEMPTS] = 5,
        [GRID_QUEUE_BACKOFF_MS] = GRID_DEFAULT_BACKOFF_MS,
        [GRID_QUEUE_KEY_WINDOW_MS] = 3600000};
    if (queue->settings[setting])
        return queue->settings[setting];
    /* Nobody else would ever take the reply to a request that was given up on. */
    return setting == GRID_QUEUE_TTL_MS && strcmp(queue->name, GRID_REPLY_CHANNEL) == 0
               ? 600000
               : defaults[setting];
}

void grid_queue_mark_dirty(struct grid_broker *broker, struct grid_queue *queue,
                           struct grid_correlation_group *group)
{
    if (queue->wait_count == 0)
        return;
    if (group && !grid_list_empty(&group->takers) && !grid_list_linked(&group->link))
        grid_list_append(&queue->dirty_groups, &group->link);
    if (!grid_list_linked(&queue->dirty_link))
        grid_list_append(&broker->dirty_queues, &queue->dirty_link);
}

void grid_queue_update(struct grid_broker *broker, struct grid_queue *queue)
{
    queue->by_phase[GRID_READY].is_runnable =
        queue->task[0] && !queue->blocked && !queue->settings[GRID_QUEUE_PAUSED];
    grid_ready_queue_update(broker, &queue->by_phase[GRID_READY]);
    grid_queue_mark_dirty(broker, queue, NULL);
}

void grid_queue_block(struct grid_broker *broker, struct grid_queue *queue, const char *reason)
{
    free(queue->blocked);
    queue->blocked = reason ? grid_broker_copy_text(broker, grid_bytes_text(reason)) : NULL;
    grid_list_remove(&queue->blocked_link);
    if (reason)
        grid_list_append(&broker->blocked_queues, &queue->blocked_link);
    grid_queue_update(broker, queue);
}

static bool are_possible(const uint64_t *settings)
{
    for (size_t i = 0; i < GRID_QUEUE_SETTING_COUNT; i++)
        if (settings[i] > (i == GRID_QUEUE_ATTEMPTS ? UINT16_MAX : SETTING_MAX))
            return false;
    return true;
}

enum grid_status grid_queue_replay(struct grid_broker *broker, struct grid_record record)
{
    struct stored_queue stored;
    struct grid_queue *queue;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(QUEUE), &stored));
    GRID_TRY(grid_queue_find_or_make(broker, stored.name, &queue));
    if (queue->record_id || stored.settings.size > sizeof queue->settings ||
        grid_label_check(stored.task, "the task's name", GRID_TASK_NAME_MAX) != GRID_OK ||
        !grid_bytes_to_text(stored.task, queue->task, sizeof queue->task))
        return grid_record_fail(record);
    grid_bytes_to_array(stored.settings, queue->settings, stored.settings.size);
    if (!are_possible(queue->settings))
        return grid_record_fail(record);
    queue->record_id = record.id;
    grid_queue_update(broker, queue);
    return GRID_OK;
}

static void write_queue(struct grid_broker *broker, struct grid_queue *queue)
{
    static const uint64_t none[GRID_QUEUE_SETTING_COUNT];
    if (!queue->record_id)
        queue->record_id = grid_record_id(GRID_RECORD_QUEUE, grid_broker_serial(broker));
    if (!queue->task[0] && memcmp(queue->settings, none, sizeof none) == 0) {
        grid_records_delete(&broker->records, queue->record_id);
        queue->record_id = 0;
        return;
    }
    struct stored_queue stored = {grid_bytes_text(queue->name),
                                  {queue->settings, sizeof queue->settings},
                                  grid_bytes_text(queue->task)};
    grid_records_put(&broker->records, queue->record_id, GRID_LAYOUT(QUEUE), &stored);
}

/* A queue may be paused though all is full, as that can be the way to set it right. */
static enum grid_status check_first_setting(struct grid_broker *broker, uint64_t setting,
                                            struct grid_bytes name)
{
    const struct grid_queue *queue = find(broker, name);
    uint64_t size = GRID_RECORD_OVERHEAD + name.size + sizeof queue->settings + sizeof queue->task;
    if (queue && (queue->record_id || setting == GRID_QUEUE_PAUSED))
        return GRID_OK;
    if (!queue)
        GRID_TRY(grid_broker_check_backlog(broker));
    return grid_room_take(broker, size);
}

enum grid_status grid_serve_configure(struct grid_broker *broker, const struct grid_packet *packet)
{
    uint64_t setting = packet->queue_configure.setting, value = packet->queue_configure.value;
    struct grid_queue *queue;
    if (setting == GRID_QUEUE_ATTEMPTS && value > UINT16_MAX)
        return grid_fail(GRID_ERR_LIMIT, "%" PRIu64 " attempts are over the limit of %d", value,
                         UINT16_MAX);
    GRID_TRY(grid_label_check(packet->queue_configure.task, "the task's name", GRID_TASK_NAME_MAX));
    GRID_TRY(check_first_setting(broker, setting, packet->queue_configure.channel));
    GRID_TRY(grid_queue_open(broker, packet->queue_configure.channel, &queue));
    if (setting == GRID_QUEUE_BINDING) {
        grid_bytes_to_text(packet->queue_configure.task, queue->task, sizeof queue->task);
        grid_queue_block(broker, queue, NULL);
    } else {
        queue->settings[setting] = GRID_MIN(value, SETTING_MAX);
    }
    write_queue(broker, queue);
    grid_queue_update(broker, queue);
    if (setting == GRID_QUEUE_PAUSED && !value)
        grid_takers_mark_all_dirty(broker);
    return GRID_OK;
}
