#include "maps.h"

#include <stdlib.h>

#include "chunks.h"
#include "node/modules/loaded.h"
#include "task_names.h"

enum { MARK_EVERY = 4 << 20 };

static void cancel_map(struct grid_request *request)
{
    struct grid_open_map *map = GRID_OWNER(request, struct grid_open_map, request);
    struct grid_calls *calls = map->calls;
    for (struct grid_client_call *item;
         (item = grid_list_last(&map->items, struct grid_client_call, link));)
        grid_call_cancel(&item->call);
    grid_list_remove(&map->link);
    assert(map->item_count == 0);
    grid_list_remove(&map->session_link);
    grid_timer_set(&calls->runtime->timers, &map->timer, GRID_NEVER);

    grid_request_reply(request, GRID_ERR_CANCELLED, grid_bytes_text("the map was closed"));
    grid_map_score_fini(&map->score);
    grid_pool_release(map->pool);
    free(map);
}

struct grid_open_map *grid_maps_find(const struct grid_session *session, uint64_t sequence)
{
    struct grid_request *request = grid_request_find(session, sequence);
    return request && request->cancel == cancel_map
               ? GRID_OWNER(request, struct grid_open_map, request)
               : NULL;
}

static bool is_awaited(const struct grid_client_call *item, uint64_t sequence)
{
    const struct grid_open_map *map = item->map;
    return sequence < map->awaited ||
           (sequence == map->awaited && item->place <= map->awaited_place);
}

enum grid_status grid_maps_submit_item(struct grid_client_call *item, uint64_t sequence)
{
    struct grid_open_map *map = item->map;
    GRID_TRY(grid_call_submit(
        &item->call, is_awaited(item, sequence) ? &map->awaited_caller : &map->caller, map->pool));
    grid_list_append(&map->items, &item->link);
    map->item_count++;
    return GRID_OK;
}

/* All of a map's results come from one build, so the first settles which. */
static void note_ending(struct grid_open_map *map, enum grid_status status)
{
    if (status == GRID_OK)
        grid_list_remove(&map->link);
    else
        grid_timer_set(&map->calls->runtime->timers, &map->timer, 0);
}

static void count_result(struct grid_open_map *map, size_t size)
{
    const struct grid_session *session = map->request.session;
    assert(map->item_count > 0);
    map->item_count--;
    if ((map->unmarked_size += size) < MARK_EVERY)
        return;
    map->earlier_mark = map->mark;
    map->mark = session->confirmed + grid_session_backlog(session);
    map->unmarked_size = 0;
}

enum grid_status grid_maps_end_item(struct grid_client_call *item, enum grid_status status,
                                    struct grid_bytes *body)
{
    struct grid_open_map *map = item->map;
    grid_map_score_add(&map->score, item->call.pool, status);
    if (grid_list_linked(&map->link))
        note_ending(map, status);
    if (map->pool != item->call.pool && status == GRID_OK) {
        status = GRID_ERR_TASK;
        *body =
            grid_bytes_text("its result is dropped, as it ran on a canary that the map has left");
    }
    count_result(map, body->size);
    return status;
}

/* A client that has sent many items expects small results. It must take all that are on their way
 * before it can tell otherwise, so those are kept few. */
static bool is_ahead_of_client(const struct grid_open_map *map)
{
    const struct grid_session *session = map->request.session;
    return session->confirmed < map->earlier_mark &&
           map->item_count > 2 * map->calls->cluster->slot_count + 2;
}

static bool review_pause(struct grid_open_map *map)
{
    struct grid_session *session = map->request.session;
    struct grid_exec *exec = &map->calls->runtime->exec;
    bool was_paused = map->caller.paused;
    grid_caller_pause(exec, &map->awaited_caller, session->caller.paused);
    grid_caller_pause(exec, &map->caller,
                      session->caller.paused || map->awaited || is_ahead_of_client(map));
    return map->caller.paused != was_paused;
}

bool grid_maps_review_pause(struct grid_calls *calls, struct grid_session *session)
{
    bool changed = false;
    grid_list_each (map, &grid_calls_session(calls, session)->maps, struct grid_open_map,
                    session_link) {
        map->awaited = session->connection ? map->awaited : 0;
        changed |= review_pause(map);
    }
    return changed;
}

enum grid_status grid_handle_pause(struct grid_incoming *incoming)
{
    struct grid_open_map *map = grid_maps_find(incoming->session, incoming->packet.pause.map);
    if (!map)
        return GRID_OK;
    map->awaited = incoming->packet.pause.awaited;
    map->awaited_place = incoming->packet.pause.place;
    grid_list_each (item, &map->items, struct grid_client_call, link) {
        if (!is_awaited(item, (item->chunk ? &item->chunk->request : &item->request)->entry.key))
            break;
        grid_call_transfer(&item->call, &map->awaited_caller);
    }
    review_pause(map);
    return GRID_OK;
}

/* An item that is under way may yet give it a result, unless others have failed already. */
static bool may_move(const struct grid_open_map *map)
{
    grid_list_each (item, &map->items, struct grid_client_call, link)
        if (!map->score.has_failure && grid_call_has_started(&item->call))
            return false;
    return grid_list_linked(&map->link);
}

static void leave_bad_canary(struct grid_timer *timer)
{
    struct grid_open_map *map = GRID_OWNER(timer, struct grid_open_map, timer);
    struct grid_calls *calls = map->calls;
    const struct grid_build *fallback =
        grid_map_score_wants_move(&map->score)
            ? grid_canaries_active(calls->modules, &map->pool->hash)
            : grid_canaries_fallback(calls->modules, &map->pool->hash);
    struct grid_pool *pool;
    if (!fallback || !may_move(map) || !grid_manifest_find_like(&fallback->manifest, map->task) ||
        grid_modules_resolve_hash(calls->modules, &fallback->hash,
                                  grid_bytes_text(map->pool->data.text), &pool) != GRID_OK ||
        pool == map->pool)
        return;
    grid_list_remove(&map->link);
    grid_map_score_note_move(&map->score, map->pool);
    grid_list_each (item, &map->items, struct grid_client_call, link)
        item->call.flags |= GRID_CALL_BY_CHANCE;
    grid_pool_pass_on(map->pool, pool, &map->caller);
    grid_pool_pass_on(map->pool, pool, &map->awaited_caller);
    map->task = grid_manifest_find_like(&pool->manifest, map->task);
    pool->hold_count++;
    grid_pool_release(map->pool);
    map->pool = pool;
}

void grid_maps_review_canaries(struct grid_calls *calls)
{
    grid_list_each (map, &calls->canary_maps, struct grid_open_map, link)
        grid_timer_set(&calls->runtime->timers, &map->timer, 0);
}

enum grid_status grid_handle_map(struct grid_incoming *incoming)
{
    struct grid_calls *calls = incoming->layer;
    const struct grid_packet *packet = &incoming->packet;
    struct grid_open_map opened = {
        .request = {.cancel = cancel_map, .cost = grid_incoming_cost(incoming)},
        .calls = calls,
        .flags = ((unsigned)packet->map.flags & GRID_CALL_FLAGS) | GRID_CALL_UNSCORED,
        .item_timeout_ms = packet->map.item_timeout_ms,
        .caller = incoming->session->caller,
        .awaited_caller = incoming->session->caller,
        .timer.on_due = leave_bad_canary};
    struct grid_peer *peer;
    GRID_TRY(grid_calls_resolve(calls, incoming->session, packet->map.task,
                                grid_session_inherit_data(incoming->session, packet->map.data),
                                &opened.pool, &opened.task));
    if (packet->map.node.size > 0) {
        GRID_TRY(grid_peer_need(calls->cluster, packet->map.node, &peer));
        opened.node = peer->connection.address;
    }
    struct grid_open_map *map = malloc(sizeof *map);
    if (!map)
        return grid_fail_memory();
    *map = opened;
    map->pool->hold_count++;
    grid_list_init(&map->items);
    grid_list_init(&map->caller.flows);
    grid_list_init(&map->awaited_caller.flows);
    grid_list_append(&grid_calls_session(calls, incoming->session)->maps, &map->session_link);
    grid_list_init(&map->link);
    /* With an earlier session, it may be a map that has had results there. */
    if (incoming->session->generation == 0 &&
        grid_calls_is_by_chance(calls, incoming->session, packet->map.task, &map->pool->hash))
        grid_list_append(&calls->canary_maps, &map->link);
    grid_incoming_defer(incoming, &map->request);
    return GRID_ERR_PENDING;
}
