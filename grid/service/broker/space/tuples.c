/* One tuple: its records, its place in the index, its time to live, and the lease of a take. */
#include "space.h"

#include <stdlib.h>

/* clang-format off */
#define TUPLE(NUMBER, BYTES) BYTES(space) NUMBER(expires_at) NUMBER(owner) BYTES(body)
#define STATE(NUMBER, BYTES)                                                                      \
    NUMBER(expires_at) NUMBER(owner) NUMBER(attempts) NUMBER(token) NUMBER(lease_ms) NUMBER(holder)

/* A tuple that has been renewed or taken also has a state, so that its body is written once. */
struct stored_tuple { GRID_MEMBERS(TUPLE) };
struct stored_state { GRID_MEMBERS(STATE) };
/* clang-format on */

#define TASK_OWNER UINT64_MAX /* as a stored owner: no client will have it */

static uint64_t record_id(const struct grid_space_tuple *tuple, enum grid_record_kind kind)
{
    return grid_record_id(kind, tuple->by_serial.key);
}

struct grid_space_tuple *grid_tuple_by_serial(const struct grid_broker *broker, uint64_t serial)
{
    return grid_table_get(&broker->tuples_by_serial, serial, struct grid_space_tuple, by_serial);
}

uint64_t grid_tuple_cost(size_t size, size_t key_count)
{
    return sizeof(struct grid_space_tuple) + 2 * sizeof(size_t) + GRID_TABLE_OVERHEAD + size +
           key_count * (sizeof(struct grid_index_entry) + GRID_TABLE_OVERHEAD);
}

static uint64_t cost(const struct grid_space_tuple *tuple)
{
    return grid_tuple_cost(tuple->size, tuple->entry_count);
}

void grid_tuple_unref(struct grid_broker *broker, struct grid_space_tuple *tuple)
{
    assert(tuple->hold_count > 0);
    if (--tuple->hold_count > 0)
        return;
    assert(tuple->is_gone && broker->spaces.size >= cost(tuple));
    broker->spaces.size -= cost(tuple);
    grid_space_release(broker, tuple->space);
    free(tuple);
}

static void end_lease(struct grid_broker *broker, struct grid_tuple_detail *detail)
{
    detail->tuple->space->taken_count -= detail->lease.holder != NULL;
    grid_lease_forget(broker, &detail->lease);
}

void grid_tuple_remove(struct grid_broker *broker, struct grid_space_tuple *tuple)
{
    assert(!tuple->is_gone && tuple->space->count > 0);
    struct grid_tuple_detail *detail = tuple->detail;
    if (detail) {
        end_lease(broker, detail);
        grid_expiry_set(broker, &detail->timer, GRID_NEVER);
        grid_list_remove(&detail->owner_link);
        broker->spaces.size -= sizeof *detail;
        free(detail);
    }
    tuple->detail = NULL;
    tuple->is_gone = true;
    broker->promised -= !tuple->is_volatile && !tuple->has_state ? GRID_STATE_ROOM : 0;
    grid_scans_pass(tuple);
    assert(tuple->cursor_count == 0);
    for (size_t i = 0; i < tuple->entry_count; i++)
        grid_index_remove(&broker->index, &tuple->entries[i]);
    grid_table_remove(&broker->tuples_by_serial, &tuple->by_serial);
    tuple->space->count--;
    tuple->space->size -= cost(tuple);
    grid_tuple_unref(broker, tuple);
}

void grid_tuple_end(struct grid_broker *broker, struct grid_space_tuple *tuple,
                    enum grid_event_kind kind)
{
    if (!tuple->is_volatile) {
        grid_records_delete(&broker->records, record_id(tuple, GRID_RECORD_TUPLE));
        broker->totals.deleted += tuple->size + GRID_RECORD_OVERHEAD;
    }
    if (tuple->has_state)
        grid_records_delete(&broker->records, record_id(tuple, GRID_RECORD_TUPLE_STATE));
    grid_event_add(broker, kind, tuple);
    grid_tuple_remove(broker, tuple);
}

static struct stored_state describe(struct grid_broker *broker,
                                    const struct grid_space_tuple *tuple)
{
    const struct grid_tuple_detail *detail = tuple->detail;
    struct stored_state state = {.attempts = tuple->attempts};
    if (!detail)
        return state;
    state.expires_at = grid_broker_to_wall(broker, detail->expires_ms);
    if (detail->owner)
        state.owner = detail->owner->is_task ? TASK_OWNER
                                             : grid_broker_client_reference(broker, detail->owner);
    if (detail->lease.holder) {
        state.token = detail->lease.entry.key;
        state.lease_ms = detail->lease.duration_ms;
        state.holder = grid_broker_client_reference(broker, detail->lease.holder);
    }
    return state;
}

static void write_state(struct grid_broker *broker, struct grid_space_tuple *tuple)
{
    if (tuple->is_volatile)
        return;
    struct stored_state state = describe(broker, tuple);
    grid_records_put(&broker->records, record_id(tuple, GRID_RECORD_TUPLE_STATE),
                     GRID_LAYOUT(STATE), &state);
    if (!tuple->has_state) {
        broker->promised -= GRID_STATE_ROOM;
        grid_room_spend(broker, GRID_STATE_ROOM);
    }
    tuple->has_state = true;
}

/* A time to live that runs out during a take counts only if the tuple comes back. */
static void on_expired(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    struct grid_tuple_detail *detail = GRID_OWNER(timer, struct grid_tuple_detail, timer);
    if (detail->lease.holder)
        return;
    if (!detail->tuple->is_volatile)
        grid_note_cleanup(broker, detail->tuple->size);
    grid_tuple_end(broker, detail->tuple, GRID_EVENT_EXPIRY);
}

static void on_lapse(struct grid_broker *broker, struct grid_lease *lease, uint64_t detach_id)
{
    struct grid_tuple_detail *detail = GRID_OWNER(lease, struct grid_tuple_detail, lease);
    (void)detach_id;
    bool has_expired = detail->expires_ms <= broker->now_ms;
    end_lease(broker, detail);
    if (has_expired && grid_may_clean_up(broker)) {
        on_expired(broker, &detail->timer);
        return;
    }
    write_state(broker, detail->tuple);
    if (has_expired)
        grid_expiry_set(broker, &detail->timer, detail->expires_ms);
    else
        grid_event_add(broker, GRID_EVENT_RETURN, detail->tuple);
}

static void on_settle(struct grid_broker *broker, struct grid_lease *lease,
                      const struct grid_packet *packet)
{
    struct grid_space_tuple *tuple = GRID_OWNER(lease, struct grid_tuple_detail, lease)->tuple;
    if (packet->settle.ack_mode == GRID_ACK_MODE_ACK) {
        grid_tuple_end(broker, tuple, GRID_EVENT_TAKE);
    } else if (packet->settle.ack_mode == GRID_ACK_MODE_EXTEND) {
        write_state(broker, tuple);
    } else {
        tuple->attempts--;
        on_lapse(broker, lease, 0);
    }
}

/* Makes it if there is none. NULL for no memory. */
static struct grid_tuple_detail *need_detail(struct grid_broker *broker,
                                             struct grid_space_tuple *tuple)
{
    static const struct grid_lease_kind kind = {on_settle, on_lapse};
    struct grid_tuple_detail *detail = tuple->detail;
    if (detail || !(detail = tuple->detail = grid_broker_allocate(broker, sizeof *detail)))
        return detail;
    *detail =
        (struct grid_tuple_detail){tuple, .timer.on_due = on_expired, .expires_ms = GRID_NEVER};
    grid_lease_init(&detail->lease, &kind);
    grid_list_init(&detail->owner_link);
    broker->spaces.size += sizeof *detail;
    return detail;
}

static void set_lifetime(struct grid_broker *broker, struct grid_space_tuple *tuple,
                         struct grid_broker_client *owner, uint64_t expires_ms)
{
    struct grid_tuple_detail *detail =
        owner || expires_ms != GRID_NEVER ? need_detail(broker, tuple) : tuple->detail;
    if (!detail)
        return;
    detail->owner = owner;
    detail->expires_ms = expires_ms;
    grid_expiry_set(broker, &detail->timer, expires_ms);
    grid_list_remove(&detail->owner_link);
    if (owner)
        grid_list_append(&owner->tuples, &detail->owner_link);
}

static void set_ttl(struct grid_broker *broker, struct grid_space_tuple *tuple, uint64_t ttl_ms)
{
    if (ttl_ms == 0 || ttl_ms == GRID_WHILE_CONNECTED)
        set_lifetime(broker, tuple, ttl_ms ? broker->context->client : NULL, GRID_NEVER);
    else
        set_lifetime(broker, tuple, NULL,
                     grid_broker_after(broker, GRID_MIN(ttl_ms, GRID_DURATION_MAX_MS)));
}

/* One that is taken stays for now, so its store must know that its time is over. */
void grid_tuple_orphan(struct grid_broker *broker, struct grid_broker_client *client)
{
    assert(!grid_list_empty(&client->tuples));
    struct grid_tuple_detail *detail =
        GRID_OWNER(client->tuples.next, struct grid_tuple_detail, owner_link);
    set_lifetime(broker, detail->tuple, NULL, broker->now_ms);
    if (detail->lease.holder)
        write_state(broker, detail->tuple);
}

void grid_tuple_renew(struct grid_broker *broker, struct grid_space_tuple *tuple, uint64_t ttl_ms)
{
    assert(!tuple->is_gone);
    set_ttl(broker, tuple, ttl_ms);
    write_state(broker, tuple);
    grid_event_add(broker, GRID_EVENT_RENEWAL, tuple);
}

uint64_t grid_tuple_lease(struct grid_broker *broker, struct grid_space_tuple *tuple,
                          const struct grid_request_context *context, uint64_t lease_ms)
{
    assert(grid_tuple_is_free(broker, tuple));
    struct grid_tuple_detail *detail = need_detail(broker, tuple);
    if (!detail)
        return 0;
    grid_lease_grant(broker, &detail->lease, context, lease_ms);
    if (tuple->attempts < UINT16_MAX)
        tuple->attempts++;
    tuple->space->taken_count++;
    write_state(broker, tuple);
    return detail->lease.entry.key;
}

static struct grid_space_tuple *make(struct grid_broker *broker, struct grid_space *space,
                                     uint64_t serial, struct grid_bytes body)
{
    const uint64_t *keys = grid_buffer_bytes(&broker->spaces.keys).data;
    uint32_t count = (uint32_t)(grid_buffer_size(&broker->spaces.keys) / sizeof *keys);
    struct grid_space_tuple *tuple =
        grid_broker_allocate(broker, sizeof *tuple + count * sizeof *tuple->entries + body.size);
    if (!tuple)
        return NULL;
    *tuple = (struct grid_space_tuple){
        .space = space, .size = (uint32_t)body.size, .entry_count = count, .hold_count = 1};
    memcpy(tuple->entries + count, body.data, body.size);
    for (uint32_t i = 0; i < count; i++) {
        tuple->entries[i].place = i;
        grid_index_add(&broker->index, &tuple->entries[i], keys[i]);
    }
    grid_table_add(&broker->tuples_by_serial, &tuple->by_serial, serial);
    space->use_count++;
    space->count++;
    space->size += cost(tuple);
    broker->spaces.size += cost(tuple);
    return tuple;
}

void grid_tuple_add(struct grid_broker *broker, struct grid_space *space, struct grid_bytes body,
                    uint64_t ttl_ms, bool is_volatile)
{
    struct grid_space_tuple *tuple = make(broker, space, grid_broker_serial(broker), body);
    if (!tuple)
        return;
    tuple->is_volatile = is_volatile;
    set_ttl(broker, tuple, ttl_ms);
    if (!is_volatile) {
        broker->promised += GRID_STATE_ROOM;
        struct stored_state lifetime = describe(broker, tuple);
        grid_records_put(&broker->records, record_id(tuple, GRID_RECORD_TUPLE), GRID_LAYOUT(TUPLE),
                         &(struct stored_tuple){grid_bytes_text(space->name), lifetime.expires_at,
                                                lifetime.owner, body});
    }
    grid_event_add(broker, GRID_EVENT_WRITE, tuple);
}

static void restore_lifetime(struct grid_broker *broker, struct grid_space_tuple *tuple,
                             uint64_t owner, uint64_t expires_at)
{
    struct grid_broker_client *client = owner ? grid_broker_client_by_serial(broker, owner) : NULL;
    set_lifetime(broker, tuple, client,
                 owner && !client ? broker->now_ms : grid_broker_from_wall(broker, expires_at));
}

enum grid_status grid_tuple_replay(struct grid_broker *broker, struct grid_record record)
{
    struct stored_tuple stored;
    struct grid_space *space;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(TUPLE), &stored));
    GRID_TRY(grid_space_hold(broker, stored.space, &space));
    enum grid_status status = grid_tuple_keys(&broker->index, space->entry.key, stored.body,
                                              &broker->spaces.scratch, &broker->spaces.keys);
    struct grid_space_tuple *tuple =
        status == GRID_OK ? make(broker, space, grid_record_serial(record.id), stored.body) : NULL;
    if (tuple) {
        broker->promised += GRID_STATE_ROOM;
        restore_lifetime(broker, tuple, stored.owner, stored.expires_at);
    }
    grid_space_release(broker, space);
    return status == GRID_OK || status == GRID_ERR_NO_MEMORY ? status : grid_record_fail(record);
}

enum grid_status grid_tuple_replay_state(struct grid_broker *broker, struct grid_record record)
{
    struct stored_state state;
    struct grid_space_tuple *tuple = grid_tuple_by_serial(broker, grid_record_serial(record.id));
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(STATE), &state));
    if (!tuple || state.attempts > UINT16_MAX)
        return grid_record_fail(record);
    broker->promised -= GRID_STATE_ROOM;
    tuple->has_state = true;
    tuple->attempts = (uint16_t)state.attempts;
    restore_lifetime(broker, tuple, state.owner, state.expires_at);
    struct grid_broker_client *holder = grid_broker_client_by_serial(broker, state.holder);
    if (holder && need_detail(broker, tuple)) {
        grid_lease_hold(broker, &tuple->detail->lease, holder, state.token, state.lease_ms);
        tuple->space->taken_count++;
    }
    return GRID_OK;
}
