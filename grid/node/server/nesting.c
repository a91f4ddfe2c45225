#include "nesting.h"

#include <stdio.h>

unsigned grid_incoming_depth(const struct grid_incoming *incoming)
{
    if (incoming->session->proxy || grid_session_is_peer(incoming->session))
        return (unsigned)GRID_MIN(incoming->packet.envelope.depth, GRID_DEPTH_MAX + 1);
    const struct grid_call *parent = grid_incoming_parent(incoming);
    return parent ? parent->depth + 1 : 0;
}

struct grid_bytes grid_session_inherit_data(const struct grid_session *session,
                                            struct grid_bytes data)
{
    return data.size > 0 || !session->worker
               ? data
               : grid_bytes_text(grid_worker_pool(session->worker)->data.text);
}

enum grid_status grid_incoming_check_inherited(const struct grid_incoming *incoming)
{
    const struct grid_worker *worker = incoming->session->worker;
    return worker && incoming->packet.type == GRID_JOB_SUBMIT &&
                   grid_worker_has_moved_since(worker, incoming->packet.envelope.parent)
               ? grid_fail(GRID_ERR_CANCELLED, "the task that submitted this job has ended")
               : GRID_OK;
}

/* A push's trial has a pool with no serial, which must get no work, since a revocation would not
 * find its workers. */
struct grid_pool *grid_session_own_pool(const struct grid_session *session,
                                        const struct grid_task_name *name)
{
    struct grid_pool *pool = session->worker ? grid_worker_pool(session->worker) : NULL;
    return pool && pool->serial && name->version.size == 0 &&
                   grid_bytes_are(name->module, pool->manifest.name)
               ? pool
               : NULL;
}

struct grid_bytes grid_pin_name(const struct grid_pool *pool, struct grid_bytes task,
                                bool is_by_chance, struct grid_pinned_name *room)
{
    snprintf(room->text, sizeof room->text, "%s@%s%s.%.*s", pool->manifest.name,
             is_by_chance ? "~" : "", grid_hash_text(&pool->hash).text, GRID_SHOW(task));
    return grid_bytes_text(room->text);
}

struct grid_bytes grid_session_pin_own(const struct grid_session *session, struct grid_bytes text,
                                       struct grid_pinned_name *room)
{
    struct grid_task_name name;
    const struct grid_pool *pool =
        grid_task_name_parse(text, &name) == GRID_OK ? grid_session_own_pool(session, &name) : NULL;
    return pool ? grid_pin_name(pool, name.task, false, room) : text;
}
