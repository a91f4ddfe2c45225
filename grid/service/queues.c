/* Queues: finding, making and forgetting them, and their settings. */
#include "broker_internal.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/guess.h"

#define QUEUE(NUMBER, BYTES) BYTES(name) BYTES(settings) BYTES(task)

struct stored_queue {
    GRID_MEMBERS(QUEUE)
};

enum { IDLE_MS = 600000, QUEUES_MAX = 1 << 20 };

static struct grid_queue *find(const struct grid_broker *broker, struct grid_bytes name)
{
    const struct grid_table *table = &broker->queues_by_name;
    for (struct grid_table_entry *entry = grid_table_find(table, grid_table_key(table, name));
         entry; entry = grid_table_find_next(entry)) {
        struct grid_queue *queue = GRID_OWNER(entry, struct grid_queue, entry);
        if (grid_bytes_are(name, queue->name))
            return queue;
    }
    return NULL;
}

enum grid_status grid_queue_need(const struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_queue **queue)
{
    enum { OFFERS_MAX = 2000 };
    if ((*queue = find(broker, name)))
        return GRID_OK;
    struct grid_guess guess = {.wrong = name};
    size_t count = 0;
    grid_list_each (other, &broker->queues, struct grid_queue, link)
        if (count++ < OFFERS_MAX)
            grid_guess_offer(&guess, other->name);
    return grid_fail(GRID_ERR_EMPTY, "there is nothing on the channel '%.*s'%s%s", GRID_SHOW(name),
                     guess.nearest[0] ? ": " : "", grid_guess_text(&guess, ""));
}

void grid_queue_free(struct grid_broker *broker, struct grid_queue *queue)
{
    for (struct grid_detail *detail;
         (detail = grid_list_pop(&queue->running, struct grid_detail, lease.link));)
        grid_queued_free(broker, detail->queued);
    for (size_t i = 0; i < GRID_COUNT(queue->lines); i++)
        while (grid_line_first(&queue->lines[i]))
            grid_queued_free(broker, grid_line_first(&queue->lines[i]));
    grid_list_remove(&queue->link);
    grid_list_remove(&queue->stirred_link);
    grid_timer_set(broker, &queue->idle_timer, GRID_NEVER);
    grid_table_remove(&broker->queues_by_name, &queue->entry);
    free(queue->blocked);
    free(queue);
}

static bool is_in_use(const struct grid_queue *queue)
{
    size_t count = queue->wait_count;
    for (size_t phase = 0; phase < GRID_PHASE_COUNT; phase++)
        count += queue->counts[phase];
    return count > 0 || queue->record_id;
}

void grid_queue_forget_if_unused(struct grid_broker *broker, struct grid_queue *queue)
{
    if (!is_in_use(queue) && queue->put_count + queue->ack_count == 0)
        grid_queue_free(broker, queue);
}

/* An empty queue with no settings has no record, and is forgotten after a while. */
static void on_idle_check(struct grid_broker *broker, struct grid_timer *timer)
{
    struct grid_queue *queue = GRID_OWNER(timer, struct grid_queue, idle_timer);
    bool had_puts = queue->put_count != queue->checked_put_count;
    queue->checked_put_count = queue->put_count;
    if (is_in_use(queue) || had_puts)
        grid_timer_set(broker, timer, grid_broker_after(broker, IDLE_MS));
    else
        grid_queue_free(broker, queue);
}

enum grid_status grid_queue_provide(struct grid_broker *broker, struct grid_bytes name,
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
    grid_list_init(&queue->stirred_link);
    grid_list_init(&queue->takers);
    grid_list_init(&queue->stirred_threads);
    grid_list_init(&queue->running);
    grid_list_append(&broker->queues, &queue->link);
    grid_table_add(&broker->queues_by_name, &queue->entry,
                   grid_table_key(&broker->queues_by_name, name));
    queue->idle_timer.on_due = on_idle_check;
    grid_timer_set(broker, &queue->idle_timer, grid_broker_after(broker, IDLE_MS));
    return GRID_OK;
}

enum grid_status grid_queue_open(struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_queue **opened)
{
    if (broker->queues_by_name.count >= QUEUES_MAX && !find(broker, name))
        return grid_fail(GRID_ERR_LIMIT, "there are %d channels, which is the limit", QUEUES_MAX);
    return grid_queue_provide(broker, name, opened);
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

void grid_queue_stir(struct grid_broker *broker, struct grid_queue *queue,
                     struct grid_thread *thread)
{
    if (queue->wait_count == 0)
        return;
    if (thread && !grid_list_empty(&thread->takers) && !grid_list_linked(&thread->link))
        grid_list_append(&queue->stirred_threads, &thread->link);
    if (!grid_list_linked(&queue->stirred_link))
        grid_list_append(&broker->stirred_queues, &queue->stirred_link);
}

void grid_queue_update(struct grid_broker *broker, struct grid_queue *queue)
{
    queue->lines[GRID_READY].runs =
        queue->task[0] && !queue->blocked && !queue->settings[GRID_QUEUE_PAUSED];
    grid_line_update(broker, &queue->lines[GRID_READY]);
    grid_queue_stir(broker, queue, NULL);
}

enum grid_status grid_queue_load(struct grid_broker *broker, struct grid_record record)
{
    struct stored_queue stored;
    struct grid_queue *queue;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(QUEUE), &stored));
    GRID_TRY(grid_queue_provide(broker, stored.name, &queue));
    if (stored.settings.size > sizeof queue->settings ||
        !grid_bytes_to_text(stored.task, queue->task, sizeof queue->task))
        return grid_record_fail(record);
    grid_bytes_to_array(stored.settings, queue->settings, stored.settings.size);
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

enum grid_status grid_serve_configure(struct grid_broker *broker, const struct grid_asker *asker,
                                      const struct grid_packet *packet)
{
    (void)asker;
    uint64_t setting = packet->queue_configure.setting, value = packet->queue_configure.value;
    struct grid_queue *queue;
    if (setting >= GRID_QUEUE_SETTING_COUNT && setting != GRID_QUEUE_BINDING)
        return grid_fail(GRID_ERR_INVALID, "unknown setting %" PRIu64, setting);
    if (setting == GRID_QUEUE_ATTEMPTS && value > UINT16_MAX)
        return grid_fail(GRID_ERR_LIMIT, "%" PRIu64 " attempts are over the limit of %d", value,
                         UINT16_MAX);
    GRID_TRY(grid_label_check(packet->queue_configure.task, "the task's name", GRID_TASK_NAME_MAX));
    GRID_TRY(grid_queue_open(broker, packet->queue_configure.channel, &queue));
    if (setting == GRID_QUEUE_BINDING) {
        grid_bytes_to_text(packet->queue_configure.task, queue->task, sizeof queue->task);
        free(queue->blocked);
        queue->blocked = NULL;
    } else {
        queue->settings[setting] = GRID_MIN(value, GRID_NEVER / 8);
    }
    write_queue(broker, queue);
    grid_queue_update(broker, queue);
    if (setting == GRID_QUEUE_PAUSED && !value)
        grid_takers_stir_all(broker);
    return GRID_OK;
}
