#include "calls.h"

#include "capacity_requests.h"
#include "chunks.h"
#include "crashes.h"
#include "inbound.h"
#include "maps.h"
#include "placement.h"
#include "requests.h"
#include "task_names.h"
#include "version_pins.h"

static const struct grid_route routes[] = {
    {GRID_CALL, grid_handle_call},
    {GRID_MAP, grid_handle_map},
    {GRID_PAUSE, grid_handle_pause},
    {GRID_DESCRIBE, grid_handle_describe},
    {GRID_BIND, grid_handle_bind},
    {GRID_CRASH_CASE, grid_handle_crash_case},
    {GRID_PREPARE, grid_handle_prepare},
    {GRID_RUN, grid_handle_run},
    {GRID_ROOM, grid_handle_room},
    {GRID_CHUNK, grid_handle_chunk},
    {0},
};

static struct grid_calls *owner_of(struct grid_session_observer *observer)
{
    return GRID_OWNER(observer, struct grid_calls, sessions);
}

static void on_session_opened(struct grid_session_observer *observer, struct grid_session *session)
{
    struct grid_calls_session *part = grid_session_part(session, observer);
    grid_list_init(&part->maps);
    grid_list_init(&part->bindings);
}

static bool on_session_flushed(struct grid_session_observer *observer, struct grid_session *session)
{
    return grid_maps_review_pause(owner_of(observer), session);
}

static void on_session_changed(struct grid_session_observer *observer, struct grid_session *session)
{
    on_session_flushed(observer, session);
}

static void on_session_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    assert(grid_list_empty(&grid_calls_session(owner_of(observer), session)->maps));
    grid_bindings_drop(owner_of(observer), session, UINT64_MAX);
}

enum grid_status grid_calls_init(struct grid_calls *calls, struct grid_modules *modules,
                                 struct grid_objects *objects)
{
    calls->runtime = modules->runtime;
    calls->server = modules->cluster->server;
    calls->cluster = modules->cluster;
    calls->forwarder = modules->forwarder;
    calls->modules = modules;
    calls->objects = objects;
    calls->sessions =
        (struct grid_session_observer){sizeof(struct grid_calls_session), on_session_opened,
                                       on_session_changed, on_session_ended, on_session_flushed};
    grid_sessions_observe(calls->server, &calls->sessions);
    grid_server_add_routes(calls->server, routes, calls);
    calls->server->bind = (struct grid_route){.handle = grid_bindings_serve, .layer = calls};
    grid_list_init(&calls->spare_calls);
    grid_list_init(&calls->canary_maps);
    grid_chunks_init(calls);
    grid_crashes_init(calls);
    GRID_TRY(grid_placement_init(calls));
    return grid_inbound_init(calls);
}

void grid_calls_fini(struct grid_calls *calls)
{
    assert(grid_list_empty(&calls->canary_maps) && calls->inbound.kept_size == 0);
    grid_calls_trim(calls);
    grid_crashes_fini(calls);
    grid_table_fini(&calls->placement.readiness);
    grid_table_fini(&calls->inbound.jobs_by_work);
}

void grid_calls_step(struct grid_calls *calls)
{
    grid_availability_step(calls);
    grid_placement_step(calls);
}
