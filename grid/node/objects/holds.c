#include "holds.h"

#include <stdlib.h>

#include "copies.h"

/* Time for a node to connect again, or for its clients to move to another. */
enum { LINGER_MS = 15000 };

struct hold {
    struct grid_table_entry entry;
    struct grid_list link; /* among its session's, or those that linger */
    uint64_t until_ms;     /* while it lingers */
    struct grid_object *object;
};

void grid_object_add_hold(struct grid_object *object)
{
    assert(object->pin_count > 0);
    if (object->hold_count++ == 0)
        grid_copy_hold(object);
}

void grid_object_end_hold(struct grid_object *object)
{
    assert(object->hold_count > 0);
    object->pin_count++;
    if (--object->hold_count == 0)
        grid_copy_release(object);
    grid_object_unpin(object);
}

static uint64_t key_of(const struct grid_objects *objects, const struct grid_session *session,
                       uint64_t number)
{
    return grid_table_pair(&objects->holds, session->token, number);
}

static struct hold *find(const struct grid_objects *objects, const struct grid_session *session,
                         uint64_t number)
{
    return grid_table_get(&objects->holds, key_of(objects, session, number), struct hold, entry);
}

struct grid_object *grid_holds_find(const struct grid_objects *objects,
                                    const struct grid_session *session, uint64_t number)
{
    const struct hold *hold = find(objects, session, number);
    return hold ? hold->object : NULL;
}

enum grid_status grid_holds_add(struct grid_object *object, struct grid_session *session,
                                uint64_t number)
{
    struct grid_objects *objects = object->objects;
    if (find(objects, session, number))
        return grid_fail(GRID_ERR_INVALID, "the session has a hold of this number already");
    struct hold *hold = malloc(sizeof *hold);
    if (!hold)
        return grid_fail_memory();
    hold->object = object;
    grid_table_add(&objects->holds, &hold->entry, key_of(objects, session, number));
    grid_list_append(&grid_objects_session(objects, session)->holds, &hold->link);
    grid_object_add_hold(object);
    return GRID_OK;
}

static void drop(struct hold *hold, bool is_unmapped)
{
    struct grid_object *object = hold->object;
    grid_table_remove(&object->objects->holds, &hold->entry);
    grid_list_remove(&hold->link);
    free(hold);
    object->writer = is_unmapped ? object->writer : 0;
    grid_object_end_hold(object);
}

void grid_holds_drop(struct grid_objects *objects, const struct grid_session *session,
                     uint64_t number, bool is_unmapped)
{
    struct hold *hold = find(objects, session, number);
    if (hold)
        drop(hold, is_unmapped);
}

void grid_holds_drop_all(struct grid_objects *objects, const struct grid_session *session)
{
    bool is_node = grid_role_may(session->identity.role, GRID_RIGHT_SERVE);
    grid_list_each (hold, &grid_objects_session(objects, session)->holds, struct hold, link) {
        if (!is_node) {
            drop(hold, false);
            continue;
        }
        hold->until_ms = grid_now_ms() + LINGER_MS;
        grid_list_move_to_end(&objects->lingering_holds, &hold->link);
        grid_timer_set_by(&objects->runtime->timers, &objects->timer, hold->until_ms);
    }
}

uint64_t grid_holds_end_lingering(struct grid_objects *objects, uint64_t now_ms)
{
    grid_list_each (hold, &objects->lingering_holds, struct hold, link) {
        if (hold->until_ms > now_ms)
            return hold->until_ms;
        drop(hold, false);
    }
    return GRID_NEVER;
}
