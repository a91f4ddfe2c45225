/* The keys that keep a message from being put twice. One lasts for its window, or for as long as
 * its message does if that is longer. */
#include "queue.h"

#include <stdlib.h>

#define KEY(NUMBER, BYTES) BYTES(text) NUMBER(id) NUMBER(expires_at)

struct stored_key {
    GRID_MEMBERS(KEY)
};

/* Its text is the channel, a zero byte, and the key. */
struct key {
    struct grid_list link;
    struct grid_table_entry entry, by_serial;
    struct grid_broker_timer timer; /* set only while it has no message */
    uint64_t expires_ms;
    uint64_t record_id; /* zero if it is volatile */
    uint64_t id;
    size_t size;
    char text[];
};

struct key_text {
    char bytes[GRID_CHANNEL_MAX + 1 + GRID_KEY_MAX];
};

static struct grid_bytes name_key(struct key_text *text, const struct grid_queue *queue,
                                  struct grid_bytes key)
{
    char *end = mempcpy(stpcpy(text->bytes, queue->name) + 1, key.data, key.size);
    return grid_bytes_of(text->bytes, (size_t)(end - text->bytes));
}

uint64_t grid_key_find(const struct grid_broker *broker, const struct grid_queue *queue,
                       struct grid_bytes key)
{
    struct key_text memory;
    if (key.size == 0)
        return 0;
    struct grid_bytes text = name_key(&memory, queue, key);
    const struct grid_table *table = &broker->keys_by_text;
    struct key *found = grid_table_get(table, grid_table_key(table, text), struct key, entry);
    while (found && !grid_bytes_equal(text, grid_bytes_of(found->text, found->size)))
        found = grid_table_get_next(found, struct key, entry);
    return found ? found->id : 0;
}

static uint64_t *budget_of(struct grid_broker *broker, const struct key *key)
{
    return key->record_id ? &broker->backlog_size : &broker->volatile_size;
}

static uint64_t cost(const struct key *key)
{
    return sizeof *key + key->size + 2 * GRID_TABLE_OVERHEAD;
}

static void forget(struct grid_broker *broker, struct key *key)
{
    if (key->record_id)
        grid_records_delete(&broker->records, key->record_id);
    *budget_of(broker, key) -= cost(key);
    grid_list_remove(&key->link);
    grid_table_remove(&broker->keys_by_text, &key->entry);
    grid_table_remove(&broker->keys_by_serial, &key->by_serial);
    free(key);
}

static void on_expired(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    struct key *key = GRID_OWNER(timer, struct key, timer);
    if (key->record_id)
        grid_note_cleanup(broker, 0);
    forget(broker, key);
}

static struct key *remember(struct grid_broker *broker, uint64_t record_id, uint64_t serial,
                            const struct stored_key *stored)
{
    struct key *key = grid_broker_allocate(broker, sizeof *key + stored->text.size);
    if (!key)
        return NULL;
    *key = (struct key){.timer.on_due = on_expired,
                        .expires_ms = grid_broker_from_wall(broker, stored->expires_at),
                        .record_id = record_id,
                        .id = stored->id,
                        .size = stored->text.size};
    grid_bytes_to_array(stored->text, key->text, key->size);
    *budget_of(broker, key) += cost(key);
    grid_list_append(&broker->keys, &key->link);
    grid_table_add(&broker->keys_by_text, &key->entry,
                   grid_table_key(&broker->keys_by_text, stored->text));
    grid_table_add(&broker->keys_by_serial, &key->by_serial, serial);
    return key;
}

enum grid_status grid_key_replay(struct grid_broker *broker, struct grid_record record)
{
    struct stored_key stored;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(KEY), &stored));
    if (stored.text.size > sizeof(struct key_text) || stored.id == 0 || stored.expires_at == 0)
        return grid_record_fail(record);
    struct key *key = remember(broker, record.id, grid_record_serial(record.id), &stored);
    if (key)
        grid_expiry_set(broker, &key->timer, key->expires_ms);
    return GRID_OK;
}

static struct key *key_of(const struct grid_broker *broker, const struct grid_queued *queued)
{
    return grid_table_get(&broker->keys_by_serial, grid_queued_serial(queued), struct key,
                          by_serial);
}

void grid_key_hold(struct grid_broker *broker, struct grid_queued *queued)
{
    struct key *key = key_of(broker, queued);
    if (!key)
        return;
    queued->flags |= GRID_QUEUED_HAS_KEY;
    grid_expiry_set(broker, &key->timer, GRID_NEVER);
}

void grid_key_release(struct grid_broker *broker, const struct grid_queued *queued)
{
    struct key *key = key_of(broker, queued);
    assert(key);
    grid_expiry_set(broker, &key->timer, key->expires_ms);
}

void grid_key_withdraw(struct grid_broker *broker, struct grid_queued *queued)
{
    if (queued->flags & GRID_QUEUED_HAS_KEY)
        forget(broker, key_of(broker, queued));
    queued->flags &= ~GRID_QUEUED_HAS_KEY;
}

void grid_keys_free(struct grid_broker *broker)
{
    for (struct key *key; (key = grid_list_pop(&broker->keys, struct key, link));)
        free(key);
}

/* The key of a volatile message goes with it, or a put after a restart would add nothing. */
void grid_key_add(struct grid_broker *broker, struct grid_queued *queued, struct grid_bytes key,
                  uint64_t id)
{
    struct key_text memory;
    struct stored_key stored = {name_key(&memory, queued->queue, key), id,
                                broker->wall_ms +
                                    grid_queue_setting(queued->queue, GRID_QUEUE_KEY_WINDOW_MS)};
    uint64_t record_id = queued->flags & GRID_QUEUED_VOLATILE
                             ? 0
                             : grid_record_id(GRID_RECORD_KEY, grid_queued_serial(queued));
    if (record_id)
        grid_records_put(&broker->records, record_id, GRID_LAYOUT(KEY), &stored);
    if (remember(broker, record_id, grid_queued_serial(queued), &stored))
        queued->flags |= GRID_QUEUED_HAS_KEY;
}
