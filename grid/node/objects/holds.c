#include "holds.h"

#include <stdlib.h>

#include "copies.h"

struct hold {
    struct grid_table_entry entry;
    struct grid_list link; /* among its session's */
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
    struct grid_table_entry *entry =
        grid_table_find(&objects->holds, key_of(objects, session, number));
    return entry ? GRID_OWNER(entry, struct hold, entry) : NULL;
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
    grid_list_each (hold, &grid_objects_session(objects, session)->holds, struct hold, link)
        drop(hold, false);
}
