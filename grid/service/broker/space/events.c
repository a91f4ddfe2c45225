/* Changes to tuples, on their way to the watches or the searches that they might match.
 *
 * Searches get their offers in the order that they came. But while a space has a backlog of
 * events for a hot key, later events go to all other searches first, and then join that backlog. */
#include "space.h"

#include <stdlib.h>

enum { HOT_KEY_SIZE = 64 };

struct tuple_event {
    struct grid_list link;
    enum grid_event_kind kind;
    bool is_for_watches, is_for_hot_keys, has_passed_hot_keys;
    struct grid_space_tuple *tuple;
    uint64_t number;
    uint64_t last; /* the observer that it has been offered to */
};

static void add(struct grid_broker *broker, enum grid_event_kind kind,
                struct grid_space_tuple *tuple, bool is_for_watches)
{
    struct grid_space *space = tuple->space;
    struct tuple_event *event = grid_broker_allocate(broker, sizeof *event);
    if (!event)
        return;
    *event = (struct tuple_event){.kind = kind,
                                  .is_for_watches = is_for_watches,
                                  .tuple = tuple,
                                  .number = ++space->event_count};
    tuple->hold_count++;
    broker->spaces.size += sizeof *event;
    grid_list_append(is_for_watches ? &space->for_watches : &space->for_searches, &event->link);
    grid_space_mark_dirty(broker, space);
}

void grid_event_add(struct grid_broker *broker, enum grid_event_kind kind,
                    struct grid_space_tuple *tuple)
{
    if (tuple->space->watch_count > 0)
        add(broker, kind, tuple, true);
    if (tuple->space->search_count > 0 && (kind == GRID_EVENT_WRITE || kind == GRID_EVENT_RETURN))
        add(broker, kind, tuple, false);
}

static void finish(struct grid_broker *broker, struct tuple_event *event)
{
    broker->spaces.size -= sizeof *event;
    grid_list_remove(&event->link);
    grid_tuple_unref(broker, event->tuple);
    free(event);
}

void grid_events_drop(struct grid_broker *broker, struct grid_space *space)
{
    grid_list_splice(&space->for_watches, &space->for_searches);
    grid_list_splice(&space->for_watches, &space->for_hot_keys);
    grid_list_each (event, &space->for_watches, struct tuple_event, link)
        finish(broker, event);
}

static struct grid_observer *observer_of(struct grid_index_entry *entry)
{
    return GRID_OWNER(entry, struct grid_observer, entry);
}

/* Under each of the tuple's keys that has any, the first observer that came after `last`. */
struct cursors {
    struct grid_index_entry **items;
    size_t count;
    bool has_hot_key;
};

static struct cursors find_observers(struct grid_broker *broker, const struct grid_table *index,
                                     const struct grid_space_tuple *tuple, uint64_t last,
                                     bool passes_hot_keys)
{
    struct cursors cursors = {(void *)grid_buffer_reserve(
        &broker->spaces.cursors, tuple->entry_count * sizeof(struct grid_index_entry *))};
    broker->records.failed |= !cursors.items;
    for (size_t i = 0; i < tuple->entry_count && cursors.items; i++) {
        struct grid_index_entry *entry = grid_index_first(index, tuple->entries[i].entry.key);
        bool is_hot_key = entry && entry->count > HOT_KEY_SIZE;
        cursors.has_hot_key |= is_hot_key;
        if (is_hot_key && passes_hot_keys)
            continue;
        while (entry && observer_of(entry)->number <= last)
            entry = grid_index_next(entry);
        if (entry)
            cursors.items[cursors.count++] = entry;
    }
    broker->spaces.effort -= tuple->entry_count;
    return cursors;
}

static struct grid_observer *take_earliest(struct cursors *cursors)
{
    assert(cursors->count > 0);
    struct grid_index_entry **earliest = cursors->items;
    for (size_t i = 1; i < cursors->count; i++)
        if (observer_of(cursors->items[i])->number < observer_of(*earliest)->number)
            earliest = &cursors->items[i];
    struct grid_observer *observer = observer_of(*earliest);
    if (!(*earliest = grid_index_next(*earliest)))
        *earliest = cursors->items[--cursors->count];
    return observer;
}

enum progress { OFFERED, UNFINISHED, LEFT_FOR_HOT_KEYS };

/* It always makes some progress. */
static enum progress offer(struct grid_broker *broker, struct tuple_event *event)
{
    struct grid_space_tuple *tuple = event->tuple;
    bool to_watches = event->is_for_watches;
    bool may_leave = !to_watches && !event->is_for_hot_keys;
    bool passes_hot_keys = may_leave && !grid_list_empty(&tuple->space->for_hot_keys);
    /* Those that it has passed must not be taken for those that it has been offered to. */
    if (event->has_passed_hot_keys && !passes_hot_keys)
        event->last = 0;
    struct cursors cursors =
        find_observers(broker, to_watches ? &broker->watch_index : &broker->search_index, tuple,
                       event->last, passes_hot_keys);
    event->has_passed_hot_keys =
        passes_hot_keys && (event->has_passed_hot_keys || cursors.has_hot_key);
    while (cursors.count > 0 && (to_watches || grid_tuple_is_free(broker, tuple))) {
        broker->spaces.effort -= (int64_t)cursors.count;
        struct grid_observer *observer = take_earliest(&cursors);
        event->last = observer->number;
        if (observer->since < event->number)
            observer->on_offer(broker, observer, event->kind, tuple);
        if (broker->spaces.effort <= 0 && cursors.count > 0)
            return may_leave && !passes_hot_keys && cursors.has_hot_key ? LEFT_FOR_HOT_KEYS
                                                                        : UNFINISHED;
    }
    return event->has_passed_hot_keys && grid_tuple_is_free(broker, tuple) ? LEFT_FOR_HOT_KEYS
                                                                           : OFFERED;
}

bool grid_events_offer(struct grid_broker *broker, struct grid_list *list)
{
    for (struct tuple_event *event; (event = grid_list_pop(list, struct tuple_event, link));) {
        enum progress progress = broker->spaces.effort > 0 ? offer(broker, event) : UNFINISHED;
        if (progress == UNFINISHED) {
            grid_list_prepend(list, &event->link);
            return false;
        }
        if (progress == LEFT_FOR_HOT_KEYS) {
            event->is_for_hot_keys = true;
            grid_list_append(&event->tuple->space->for_hot_keys, &event->link);
        } else {
            finish(broker, event);
        }
    }
    return true;
}
