/* Tuple spaces: finding them, those who observe them, and sharing out the work among them. */
#include "space.h"

#include <stdlib.h>

#include "base/units.h"
#include "wire/cbor.h"

enum {
    TICK_EFFORT = 50000,      /* steps of matching in a tick, for what is left over */
    REQUEST_EFFORT = 5000,    /* as a request comes */
    REQUESTS_EFFORT = 250000, /* for all the requests between two ticks */
    EFFECTS_MAX = 64 << 20
};

enum grid_status grid_space_hold(struct grid_broker *broker, struct grid_bytes name,
                                 struct grid_space **space)
{
    uint64_t key = grid_table_key(&broker->spaces_by_name, name) | 1;
    *space = grid_table_get(&broker->spaces_by_name, key, struct grid_space, entry);
    while (*space && !grid_bytes_are(name, (*space)->name))
        *space = grid_table_get_next(*space, struct grid_space, entry);
    if (*space) {
        (*space)->use_count++;
        return GRID_OK;
    }
    GRID_TRY(grid_name_check(name, "the space's name"));
    struct grid_space *made = *space = grid_broker_allocate(broker, sizeof *made + name.size + 1);
    if (!made)
        return grid_fail_memory();
    made->use_count = 1;
    memcpy(made->name, name.data, name.size);
    grid_list_init(&made->dirty_link);
    grid_list_init(&made->for_watches);
    grid_list_init(&made->for_searches);
    grid_list_init(&made->for_hot_keys);
    grid_list_init(&made->scans);
    grid_list_append(&broker->spaces.all, &made->link);
    grid_table_add(&broker->spaces_by_name, &made->entry, key);
    grid_table_add(&broker->spaces_by_number, &made->by_number, broker->next_number++);
    broker->spaces.size += sizeof *made + name.size;
    return GRID_OK;
}

void grid_space_release(struct grid_broker *broker, struct grid_space *space)
{
    assert(space->use_count > 0);
    if (--space->use_count > 0)
        return;
    assert(space->count == 0 && space->search_count == 0 && space->watch_count == 0);
    broker->spaces.size -= sizeof *space + strlen(space->name);
    grid_list_remove(&space->link);
    grid_list_remove(&space->dirty_link);
    grid_table_remove(&broker->spaces_by_name, &space->entry);
    grid_table_remove(&broker->spaces_by_number, &space->by_number);
    free(space);
}

enum grid_status grid_spaces_check_room(const struct grid_broker *broker, uint64_t size)
{
    if (broker->spaces.size + size <= broker->settings.space_size)
        return GRID_OK;
    return grid_fail(GRID_ERR_FULL,
                     "the spaces are full: they hold %s, and %s more would pass the node's "
                     "--space-size of %s",
                     grid_size_text(broker->spaces.size).text, grid_size_text(size).text,
                     grid_size_text(broker->settings.space_size).text);
}

enum grid_status grid_observer_init(struct grid_broker *broker, struct grid_observer *observer,
                                    struct grid_bytes space, struct grid_bytes pattern)
{
    GRID_TRY(grid_space_hold(broker, space, &observer->space));
    return grid_template_init(&observer->pattern, pattern, &broker->index,
                              observer->space->entry.key);
}

/* A small template is let in though the spaces are full, or nobody could wait to empty them. */
enum grid_status grid_observer_register(struct grid_broker *broker, struct grid_observer *observer)
{
    assert(!observer->number);
    enum { SMALL_SIZE = 16 << 10 };
    struct grid_table *index = observer->is_watch ? &broker->watch_index : &broker->search_index;
    struct grid_bytes keys = grid_buffer_bytes(&observer->pattern.keys);
    size_t size = grid_template_size(&observer->pattern), count = keys.size / sizeof(uint64_t);
    if (size > SMALL_SIZE)
        GRID_TRY(grid_spaces_check_room(broker, size));
    broker->spaces.size += size;
    grid_index_add(index, &observer->entry,
                   grid_index_rarest(index, keys.data, GRID_MAX(count - 1, 1)));
    observer->number = ++broker->spaces.observer_count;
    observer->since = observer->space->event_count;
    ++*(observer->is_watch ? &observer->space->watch_count : &observer->space->search_count);
    return GRID_OK;
}

void grid_observer_fini(struct grid_broker *broker, struct grid_observer *observer)
{
    if (observer->number) {
        broker->spaces.size -= grid_template_size(&observer->pattern);
        grid_index_remove(observer->is_watch ? &broker->watch_index : &broker->search_index,
                          &observer->entry);
        --*(observer->is_watch ? &observer->space->watch_count : &observer->space->search_count);
    }
    grid_template_fini(&observer->pattern);
    if (observer->space)
        grid_space_release(broker, observer->space);
}

void grid_space_mark_dirty(struct grid_broker *broker, struct grid_space *space)
{
    if (!grid_list_linked(&space->dirty_link))
        grid_list_append(&broker->spaces.dirty, &space->dirty_link);
}

/* A space that still has work goes behind the others. Each kind of its work goes first in turn. */
static void serve(struct grid_broker *broker)
{
    for (struct grid_space *space;
         broker->spaces.effort > 0 && broker->effects.end < EFFECTS_MAX &&
         (space = grid_list_pop(&broker->spaces.dirty, struct grid_space, dirty_link));) {
        space->use_count++;
        if (++space->turn % 3 > 0)
            grid_events_offer(broker,
                              space->turn % 3 == 1 ? &space->for_watches : &space->for_hot_keys);
        if (grid_events_offer(broker, &space->for_searches))
            grid_scans_step(broker, space);
        if (!grid_events_offer(broker, &space->for_watches) ||
            !grid_events_offer(broker, &space->for_hot_keys) ||
            !grid_list_empty(&space->for_searches) || !grid_list_empty(&space->scans))
            grid_space_mark_dirty(broker, space);
        grid_space_release(broker, space);
    }
}

void grid_spaces_begin_request(struct grid_broker *broker)
{
    struct grid_spaces *spaces = &broker->spaces;
    bool has_room = spaces->spent < REQUESTS_EFFORT && broker->effects.end < EFFECTS_MAX;
    spaces->effort = has_room ? REQUEST_EFFORT : 0;
    spaces->spent += spaces->effort;
    spaces->was_dirty = !grid_list_empty(&spaces->dirty);
}

/* Work that was left over from before waits for the tick, so that requests do not pay for it. */
void grid_spaces_end_request(struct grid_broker *broker)
{
    if (!broker->spaces.was_dirty)
        serve(broker);
    broker->spaces.spent -= broker->spaces.effort;
}

bool grid_spaces_tick(struct grid_broker *broker)
{
    broker->spaces.spent = 0;
    broker->spaces.effort = TICK_EFFORT;
    serve(broker);
    return !grid_list_empty(&broker->spaces.dirty) && broker->effects.end < EFFECTS_MAX;
}

void grid_spaces_fini(struct grid_broker *broker)
{
    grid_list_each (client, &broker->clients, struct grid_broker_client, link)
        grid_watches_drop(broker, client);
    grid_list_each (space, &broker->spaces.all, struct grid_space, link) {
        space->use_count++;
        grid_events_drop(broker, space);
        for (struct grid_index_entry *first;
             (first = grid_index_first(&broker->index, space->entry.key));)
            grid_tuple_remove(broker, grid_tuple_of(first));
        grid_space_release(broker, space);
    }
    grid_buffer_fini(&broker->spaces.keys);
    grid_buffer_fini(&broker->spaces.scratch);
    grid_buffer_fini(&broker->spaces.cursors);
}

static bool list_space(struct grid_broker *broker, const struct grid_list *link, const void *filter)
{
    const struct grid_space *space = GRID_OWNER(link, struct grid_space, link);
    struct grid_buffer *out = &broker->scratch;
    (void)filter;
    grid_cbor_begin_object(out);
    grid_cbor_field_text(out, "space", space->name);
    grid_cbor_field_u64(out, "tuples", space->count - space->taken_count);
    grid_cbor_field_u64(out, "taken", space->taken_count);
    grid_cbor_field_u64(out, "size", space->size);
    grid_cbor_field_u64(out, "waiters", space->search_count);
    grid_cbor_field_u64(out, "listeners", space->watch_count);
    grid_cbor_end(out);
    return true;
}

enum grid_status grid_serve_space_list(struct grid_broker *broker, const struct grid_packet *packet)
{
    return grid_page_put(broker,
                         &(struct grid_pager){&broker->spaces.all, &broker->spaces_by_number,
                                              offsetof(struct grid_space, by_number),
                                              .most = UINT64_MAX, .put = list_space},
                         packet);
}
