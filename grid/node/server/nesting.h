/* What a request takes over from the task that made it: its depth, its module and its data sets. */
#pragma once

#include "router.h"

/* The running call that made the request, or NULL. */
static inline struct grid_call *grid_incoming_parent(const struct grid_incoming *incoming)
{
    struct grid_worker *worker = incoming->session->worker;
    return worker ? grid_worker_running(worker, incoming->packet.envelope.parent) : NULL;
}

/* How deeply it is nested. Depth is priority, so only another node's word is taken. */
unsigned grid_incoming_depth(const struct grid_incoming *incoming);

/* What a task attaches to its calls and jobs, unless it says, is what it has itself. */
struct grid_bytes grid_session_inherit_data(const struct grid_session *session,
                                            struct grid_bytes data);

/* Fails for a job from a task that has returned, if its worker has other data sets by now. */
enum grid_status grid_incoming_check_inherited(const struct grid_incoming *incoming);

/* To a task, its own module's name means the build that it is part of. Gives that, or NULL. */
struct grid_pool *grid_session_own_pool(const struct grid_session *session,
                                        const struct grid_task_name *name);

/* A task's name with its build's hash for a version, which means the same to every node. */
struct grid_pinned_name {
    char text[GRID_TASK_NAME_MAX + 1];
};

struct grid_bytes grid_pin_name(const struct grid_pool *pool, struct grid_bytes task,
                                bool is_by_chance, struct grid_pinned_name *room);

/* Pins a name if it means the task's own module. The result may lie in `room`. */
struct grid_bytes grid_session_pin_own(const struct grid_session *session, struct grid_bytes text,
                                       struct grid_pinned_name *room);
