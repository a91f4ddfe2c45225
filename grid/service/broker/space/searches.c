/* Reading, taking and counting. A search scans the tuples under its template's rarest key, oldest
 * first and a part at a time. What comes or comes back behind its cursor is offered to it. */
#include "space.h"

#include <stdlib.h>

enum phase { NOT_BEGUN, SCANNING, WAITING };

struct search {
    struct grid_broker_wait wait; /* its link is among the space's scans, until it waits */
    struct grid_observer observer;
    enum grid_find_mode mode;
    enum phase phase;
    uint64_t most, lease_ms, after, until_ms;
    struct grid_index_entry *cursor; /* the next to look at, or NULL at the end */
    uint64_t found_count, found_size;
};

static void move_cursor(struct search *search, struct grid_index_entry *entry)
{
    if (search->cursor)
        grid_tuple_of(search->cursor)->cursor_count--;
    if ((search->cursor = entry))
        grid_tuple_of(entry)->cursor_count++;
}

void grid_scans_pass(struct grid_space_tuple *tuple)
{
    grid_list_each (search, &tuple->space->scans, struct search, wait.base.link) {
        if (tuple->cursor_count == 0)
            return;
        if (search->cursor && grid_tuple_of(search->cursor) == tuple)
            move_cursor(search, grid_index_next(search->cursor));
    }
}

static void destroy(struct grid_broker *broker, struct search *search)
{
    move_cursor(search, NULL);
    grid_wait_unlink(&search->wait.base);
    grid_observer_fini(broker, &search->observer);
    free(search);
}

/* What it has found has been added to the effects already. */
static void reply(struct grid_broker *broker, struct search *search, enum grid_status status)
{
    uint8_t count[10];
    struct grid_bytes body = GRID_NO_BYTES;
    if (status == GRID_OK && search->mode == GRID_FIND_COUNT)
        body = grid_bytes_of(count,
                             (size_t)(grid_codec_put(count, "n", &search->found_count) - count));
    else if (status == GRID_OK && search->found_count == 0)
        status = grid_fail(GRID_ERR_EMPTY, "no tuple of the space '%s' matches",
                           search->observer.space->name);
    grid_effects_conclude(broker, &search->wait.context, status, body);
    destroy(broker, search);
}

static void hand_over(struct grid_broker *broker, struct search *search,
                      struct grid_space_tuple *tuple)
{
    search->found_count++;
    if (search->mode == GRID_FIND_COUNT)
        return;
    struct grid_delivery delivery = {.id = grid_broker_id(broker, tuple->by_serial.key),
                                     .attempts = tuple->attempts + (search->mode != GRID_FIND_READ),
                                     .body = grid_tuple_body(tuple)};
    if (search->mode == GRID_FIND_TAKE)
        delivery.token = grid_tuple_lease(broker, tuple, &search->wait.context, search->lease_ms);
    grid_effects_add_struct(broker, GRID_LAYOUT(GRID_DELIVERY), &delivery);
    search->found_size += tuple->size;
    broker->spaces.effort -= tuple->size / GRID_BYTES_A_STEP;
    if (search->mode == GRID_FIND_CONFIRM)
        grid_tuple_end(broker, tuple, GRID_EVENT_TAKE);
}

static enum grid_status match(struct grid_broker *broker, const struct search *search,
                              const struct grid_space_tuple *tuple)
{
    broker->spaces.effort--;
    if (tuple->by_serial.key <= search->after || !grid_tuple_is_free(broker, tuple))
        return GRID_ERR_EMPTY;
    return grid_template_match(&search->observer.pattern, grid_tuple_body(tuple),
                               &broker->spaces.effort);
}

/* One that has read up to a tuple goes on from there, if that is still under the same key. */
static void begin(struct grid_broker *broker, struct search *search)
{
    struct grid_bytes keys = grid_buffer_bytes(&search->observer.pattern.keys);
    uint64_t key = grid_index_rarest(&broker->index, keys.data, keys.size / sizeof key);
    struct grid_index_entry *first = grid_index_first(&broker->index, key);
    struct grid_space_tuple *last =
        search->after ? grid_tuple_by_serial(broker, search->after) : NULL;
    for (size_t i = 0; last && i < last->entry_count; i++)
        first = last->entries[i].entry.key == key ? &last->entries[i] : first;
    move_cursor(search, first);
    search->phase = SCANNING;
    search->found_count = 0;
}

static bool has_found(const struct search *search)
{
    return search->mode != GRID_FIND_COUNT && search->found_count > 0;
}

/* A part that has found anything is the last, since what it found cannot be held for later. It
 * goes on somewhat longer instead. Returns GRID_ERR_PENDING if there is to be another. */
static enum grid_status scan(struct grid_broker *broker, struct search *search)
{
    assert(search->phase != WAITING);
    enum { OVERTIME = 100000 + GRID_REPLY_TARGET / GRID_BYTES_A_STEP };
    if (search->phase == NOT_BEGUN)
        begin(broker, search);
    while (search->cursor) {
        if (has_found(search) &&
            (search->found_count == search->most || search->found_size >= GRID_REPLY_TARGET ||
             broker->spaces.effort <= -OVERTIME))
            break;
        if (!has_found(search) && broker->spaces.effort <= 0)
            return GRID_ERR_PENDING;
        struct grid_space_tuple *tuple = grid_tuple_of(search->cursor);
        enum grid_status status = match(broker, search, tuple);
        move_cursor(search, grid_index_next(search->cursor));
        if (status == GRID_OK)
            hand_over(broker, search, tuple);
        else if (status != GRID_ERR_EMPTY)
            return has_found(search) ? GRID_OK : status;
    }
    return GRID_OK;
}

static bool would_wait(const struct grid_broker *broker, const struct search *search)
{
    return search->found_count == 0 && search->until_ms > broker->now_ms;
}

static enum grid_status start_waiting(struct search *search)
{
    assert(search->phase == SCANNING && !search->cursor);
    if (!search->wait.context.may_wait)
        return grid_fail_too_many_waiting();
    search->phase = WAITING;
    grid_list_remove(&search->wait.base.link);
    grid_wait_set_deadline(&search->wait.base, search->until_ms);
    return GRID_ERR_PENDING;
}

/* It will begin again when its client is back. */
static void set_aside(struct search *search)
{
    move_cursor(search, NULL);
    search->phase = NOT_BEGUN;
    grid_list_remove(&search->wait.base.link);
    grid_wait_set_deadline(&search->wait.base, GRID_NEVER);
}

static void on_back(struct grid_broker *broker, struct grid_broker_wait *wait)
{
    struct search *search = GRID_OWNER(wait, struct search, wait);
    if (search->phase != NOT_BEGUN)
        return;
    grid_list_move_to_end(&search->observer.space->scans, &wait->base.link);
    grid_space_mark_dirty(broker, search->observer.space);
}

void grid_scans_step(struct grid_broker *broker, struct grid_space *space)
{
    struct search *search = grid_list_first(&space->scans, struct search, wait.base.link);
    if (!search)
        return;
    if (search->wait.context.client->away) {
        set_aside(search);
        return;
    }
    grid_list_move_to_end(&space->scans, &search->wait.base.link);
    enum grid_status status = scan(broker, search);
    if (status == GRID_OK && would_wait(broker, search))
        status = start_waiting(search);
    if (status != GRID_ERR_PENDING)
        reply(broker, search, status);
}

static void on_offer(struct grid_broker *broker, struct grid_observer *observer,
                     enum grid_event_kind kind, struct grid_space_tuple *tuple)
{
    struct search *search = GRID_OWNER(observer, struct search, observer);
    (void)kind;
    if (search->phase == NOT_BEGUN || search->mode == GRID_FIND_COUNT ||
        (search->cursor && grid_tuple_of(search->cursor)->by_serial.key <= tuple->by_serial.key))
        return;
    if (search->wait.context.client->away) {
        set_aside(search);
        return;
    }
    enum grid_status status = match(broker, search, tuple);
    if (status == GRID_OK)
        hand_over(broker, search, tuple);
    if (status != GRID_ERR_EMPTY)
        reply(broker, search, status);
}

static void on_end(void *broker, struct grid_wait *wait, enum grid_status status)
{
    reply(broker, GRID_OWNER(wait, struct search, wait.base), status);
}

/* Most searches end at once, and are never registered. */
static enum grid_status start(struct grid_broker *broker, struct search *search)
{
    struct grid_space *space = search->observer.space;
    struct grid_broker_client *client = search->wait.context.client;
    enum grid_status status =
        grid_events_offer(broker, &space->for_searches) ? scan(broker, search) : GRID_ERR_PENDING;
    if (status != GRID_ERR_PENDING && (status != GRID_OK || !would_wait(broker, search)))
        return status;
    GRID_TRY(grid_observer_register(broker, &search->observer));
    GRID_TRY(grid_broker_client_check_waits(client));
    grid_wait_begin(&search->wait.base, &client->waiter, &space->scans, GRID_NEVER);
    if (status == GRID_OK)
        return start_waiting(search);
    grid_space_mark_dirty(broker, space);
    return GRID_ERR_PENDING;
}

static enum grid_status check(const struct grid_packet *packet)
{
    if (packet->space_find.count == 0)
        return grid_fail(GRID_ERR_INVALID, "a read or take must be for one tuple at least");
    if (packet->envelope.resent && packet->space_find.mode == GRID_FIND_CONFIRM)
        return grid_fail(GRID_ERR_UNKNOWN, "outcome unknown: the node was lost, and may have "
                                           "confirmed a tuple that never arrived");
    return GRID_OK;
}

enum grid_status grid_serve_find(struct grid_broker *broker, const struct grid_packet *packet)
{
    GRID_TRY(check(packet));
    struct search *search = grid_broker_allocate(broker, sizeof *search);
    if (!search)
        return grid_fail_memory();
    search->wait = (struct grid_broker_wait){{.on_end = on_end}, *broker->context, on_back};
    search->observer.on_offer = on_offer;
    search->mode = (enum grid_find_mode)packet->space_find.mode;
    search->most = GRID_MIN(packet->space_find.count, GRID_TUPLE_BATCH_MAX);
    search->lease_ms = packet->space_find.lease_ms;
    search->after = packet->space_find.after & GRID_SERIAL_MASK;
    uint64_t wait_ms = grid_wait_left(packet, packet->space_find.wait_ms);
    if (wait_ms && search->mode != GRID_FIND_COUNT)
        search->until_ms = grid_broker_after(broker, wait_ms);
    enum grid_status status = grid_observer_init(
        broker, &search->observer, packet->space_find.space, packet->space_find.pattern);
    if (status == GRID_OK)
        status = start(broker, search);
    if (status != GRID_ERR_PENDING)
        reply(broker, search, status);
    return GRID_ERR_PENDING;
}
