#include "requests.h"

#include <stdlib.h>

#include "chunks.h"
#include "handover.h"
#include "maps.h"
#include "node/cluster/revocation.h"
#include "task_names.h"
#include "wire/retry.h"

enum { SPARE_MAX = 16384, SPARE_BUFFER_MAX = 2048 };

static struct grid_client_call *owner_of(struct grid_call *call)
{
    return GRID_OWNER(call, struct grid_client_call, call);
}

static void recycle(struct grid_calls *calls, struct grid_client_call *call)
{
    grid_list_remove(&call->link);
    if (!call->chunk) {
        grid_buffer_clear(&call->input);
        grid_buffer_trim(&call->input, SPARE_BUFFER_MAX);
    }
    if (calls->spare_count == SPARE_MAX) {
        grid_buffer_fini(&call->input);
        free(call);
        return;
    }
    grid_list_prepend(&calls->spare_calls, &call->link);
    calls->spare_count++;
}

void grid_calls_trim(struct grid_calls *calls)
{
    for (struct grid_client_call *call;
         (call = grid_list_pop(&calls->spare_calls, struct grid_client_call, link));) {
        calls->server->freed_size += sizeof *call + call->input.capacity;
        grid_buffer_fini(&call->input);
        free(call);
    }
    calls->spare_count = 0;
}

/* One that is handed back gets no answer, so that its chunk's reply stands for it. */
static void leave_chunk(struct grid_client_call *item, enum grid_status status,
                        struct grid_bytes body)
{
    struct grid_chunk *chunk = item->chunk;
    struct grid_reference reference;
    unsigned type =
        item->call.objects
            ? grid_call_objects_end(&item->call, chunk->request.session,
                                    grid_item_hold(chunk->request.entry.key, item->place), &status,
                                    &body, &reference)
            : 0;
    if (item->is_handed_back)
        chunk->has_handed_back = true;
    else if (type)
        grid_session_send(
            chunk->request.session,
            GRID_REQUEST(GRID_OUTCOME,
                         .outcome = {chunk->request.entry.key, item->place, status, body},
                         .tail = GRID_NUMBER_TAIL(GRID_TAG_REFERENCE, type)));
    else
        grid_chunk_answer(chunk, item->place, status, body);
    chunk->items[item->place] = NULL;
    grid_chunk_release(chunk);
}

static void reply(struct grid_client_call *call, enum grid_status status, struct grid_bytes body)
{
    struct grid_request *request = &call->request;
    struct grid_reference reference;
    if (!call->call.objects) {
        grid_request_reply(request, status, body);
        return;
    }
    unsigned type = grid_call_objects_end(&call->call, request->session, request->entry.key,
                                          &status, &body, &reference);
    if (request->session)
        grid_session_send(request->session,
                          GRID_REQUEST(GRID_REPLY, .reply = {request->entry.key, status, body},
                                       .tail = GRID_NUMBER_TAIL(GRID_TAG_REFERENCE, type)));
    grid_request_close(request);
}

static void on_done(struct grid_call *finished, enum grid_status status, struct grid_bytes body)
{
    struct grid_client_call *call = owner_of(finished);
    if (call->map)
        status = grid_maps_end_item(call, status, &body);
    status = status == GRID_ERR_RETRY ? GRID_ERR_TASK : status;
    if (call->chunk)
        leave_chunk(call, status, body);
    else
        reply(call, call->is_handed_back ? GRID_ERR_NODE_LEAVING : status, body);
    recycle(call->calls, call);
}

static struct grid_request *stream_of(struct grid_client_call *call)
{
    return call->map ? &call->map->request : &call->request;
}

static uint64_t subject_of(const struct grid_client_call *call)
{
    return call->chunk ? call->map->request.entry.key : call->request.entry.key;
}

static void on_output(struct grid_call *call, struct grid_bytes text);

/* A nested call's output goes to the nearest caller above it that listens, or to a job's log. */
static struct grid_call *find_listener(struct grid_call *call)
{
    while (call && call->hooks->on_output == on_output && !owner_of(call)->listens)
        call = call->parent;
    return call;
}

static bool has_room_for_output(struct grid_call *call)
{
    struct grid_call *listener = find_listener(call);
    if (listener && listener->hooks != call->hooks)
        return listener->hooks->has_room_for_output(listener);
    return !listener || (grid_stream_has_credit(&stream_of(owner_of(listener))->stream) &&
                         !stream_of(owner_of(listener))->session->caller.paused);
}

static void on_output(struct grid_call *call, struct grid_bytes text)
{
    struct grid_call *listener = find_listener(call);
    if (listener && listener->hooks != call->hooks)
        listener->hooks->on_output(listener, text);
    else if (listener)
        grid_request_emit(stream_of(owner_of(listener)), GRID_ITEM_OUTPUT,
                          subject_of(owner_of(listener)), text);
}

static void on_progress(struct grid_call *running, uint64_t done, uint64_t total)
{
    struct grid_client_call *call = owner_of(running);
    grid_request_emit_progress(stream_of(call), subject_of(call), done, total);
}

static const struct grid_call_hooks hooks = {on_done, has_room_for_output, on_output, on_progress};

static void cancel_call(struct grid_request *request)
{
    grid_call_cancel(&GRID_OWNER(request, struct grid_client_call, request)->call);
}

/* Cancelling one that waits in its flow touches no other. */
static void hand_back(struct grid_client_call *call)
{
    if (!(call->call.flags & GRID_CALL_PLACED) && !grid_call_has_started(&call->call)) {
        call->is_handed_back = true;
        grid_call_cancel(&call->call);
    }
}

static void hand_back_items(struct grid_chunk *chunk)
{
    chunk->hold_count++;
    for (size_t place = 0; place < chunk->count; place++)
        if (chunk->items[place])
            hand_back(chunk->items[place]);
    grid_chunk_release(chunk);
}

void grid_calls_hand_back(struct grid_session *session)
{
    grid_list_each (request, &session->requests, struct grid_request, link) {
        if (request->cancel == cancel_call)
            hand_back(GRID_OWNER(request, struct grid_client_call, request));
        else if (grid_chunk_of(request))
            hand_back_items(grid_chunk_of(request));
    }
}

/* What a CALL asks for, once its names have been looked up. */
struct target {
    struct grid_pool *pool;
    const struct grid_manifest_task *task;
    struct grid_open_map *map;
    struct grid_call *parent;
    struct grid_peer *peer; /* if it names a node */
    bool is_remote;         /* its session is */
};

static enum grid_status find_task(struct grid_incoming *incoming, const struct grid_packet *packet,
                                  struct target *target)
{
    struct grid_calls *calls = incoming->layer;
    if (packet->type == GRID_CALL && packet->call.map == 0)
        return grid_calls_resolve(calls, incoming->session, packet->call.task,
                                  grid_session_inherit_data(incoming->session, packet->call.data),
                                  &target->pool, &target->task);
    if (!(target->map = grid_maps_find(incoming->session, packet->call.map)))
        return grid_fail(GRID_ERR_NOT_FOUND, "the item's map is not open");

    target->pool = target->map->pool;
    target->task = target->map->task;
    return GRID_OK;
}

/* A draining node still takes nested calls, since accepted ones cannot finish without them. */
static enum grid_status find_target(struct grid_incoming *incoming,
                                    const struct grid_packet *packet, struct target *target)
{
    struct grid_calls *calls = incoming->layer;
    struct grid_session *session = incoming->session;
    target->is_remote = session->is_remote;
    if (session->worker) {
        target->parent = grid_incoming_parent(incoming);
        if (!target->parent || !target->parent->task)
            return grid_fail(GRID_ERR_CANCELLED, "the task that made this call has ended");
    } else if (calls->runtime->state != GRID_NODE_SERVING) {
        return grid_fail(grid_handover_covers(calls, session) ? GRID_ERR_NODE_LEAVING
                                                              : GRID_ERR_UNREACHABLE,
                         "the node is stopping, so the call did not run");
    }
    GRID_TRY(grid_cluster_check_trust(calls->cluster));
    GRID_TRY(find_task(incoming, packet, target));
    struct grid_bytes address =
        target->map ? grid_bytes_text(target->map->node.text) : packet->call.node;
    if (address.size > 0)
        GRID_TRY(grid_peer_need(calls->cluster, address, &target->peer));
    GRID_TRY(grid_calls_check_signature(packet->call.signature, target->pool, target->task));
    return grid_check_size("the argument", packet->call.input.size, GRID_BODY_MAX);
}

/* `packet` has the fields of a CALL. */
static enum grid_status admit(struct grid_incoming *incoming, const struct grid_packet *packet,
                              struct target *target)
{
    enum grid_status status = find_target(incoming, packet, target);
    if (status != GRID_OK && target->parent)
        grid_call_note_child(target->parent, status);
    GRID_TRY(status);
    if (packet->envelope.resent && !(target->task->flags & GRID_IDEMPOTENT))
        return grid_fail(GRID_ERR_UNKNOWN, "only a GRID_IDEMPOTENT task is run again");
    return GRID_OK;
}

static enum grid_status new_call(struct grid_calls *calls, struct grid_chunk *chunk, size_t place,
                                 struct grid_client_call **made)
{
    struct grid_client_call *call = *made =
        grid_list_pop(&calls->spare_calls, struct grid_client_call, link);
    if (call) {
        assert(calls->spare_count > 0);
        calls->spare_count--;
    } else if ((call = *made = calloc(1, sizeof *call))) {
        grid_list_init(&call->link);
        call->calls = calls;
        call->request.cancel = cancel_call;
        call->call.hooks = &hooks;
    } else {
        return grid_fail_memory();
    }
    call->chunk = chunk;
    call->place = place;
    return GRID_OK;
}

static void describe_call(struct grid_client_call *call, const struct grid_packet *packet,
                          const struct target *target)
{
    const struct grid_call *parent = target->parent;
    unsigned flags =
        target->map ? target->map->flags : (unsigned)packet->call.flags & GRID_CALL_FLAGS;
    call->map = target->map;
    call->is_handed_back = false;
    call->listens = flags & GRID_CALL_OUTPUT;
    call->call.task = target->task;
    call->call.input = call->chunk ? packet->call.input : grid_buffer_bytes(&call->input);
    call->call.flags = flags | (target->is_remote ? GRID_CALL_REMOTE : 0) |
                       (parent ? parent->flags & (GRID_CALL_OUTPUT | GRID_CALL_FILLING) : 0);
    /* What works for a fill of the cache stays on its node, which can so tell if fills wait for
     * each other. */
    if (target->peer ||
        ((call->call.flags & GRID_CALL_FILLING) && target->pool->unschedulable.status == GRID_OK))
        call->call.flags |= GRID_CALL_PLACED;
    call->call.depth = parent ? parent->depth + 1 : 0;
    call->call.timeout_ms = packet->envelope.timeout_ms;
    call->call.run_limit_ms = target->map ? target->map->item_timeout_ms
                              : packet->tail.size
                                  ? grid_tail_number(packet->tail, GRID_TAG_RUN_LIMIT)
                                  : 0;
    call->call.parent = target->parent;
    call->call.tree = parent ? parent->tree : 0;
    call->call.attempt = parent ? parent->attempt : (struct grid_attempt){0};
    call->call.destination = target->peer && target->peer != call->calls->cluster->self
                                 ? target->peer->member.instance
                                 : 0;
}

static enum grid_status take_inputs(struct grid_client_call *call, struct grid_bytes tail)
{
    GRID_TRY(grid_call_take_inputs(call->calls->objects, &call->call, tail, &call->input));
    if (call->call.objects && !(call->call.flags & GRID_CALL_PLACED) &&
        (call->call.destination = grid_call_find_holder(&call->call)))
        call->call.flags |= GRID_CALL_PREFERS;
    return GRID_OK;
}

enum grid_status grid_handle_call(struct grid_incoming *incoming)
{
    struct grid_calls *calls = incoming->layer;
    struct grid_session *session = incoming->session;
    const struct grid_packet *packet = &incoming->packet;
    struct target target = {0};
    GRID_TRY(admit(incoming, packet, &target));

    struct grid_client_call *call;
    GRID_TRY(new_call(calls, NULL, 0, &call));
    grid_buffer_append(&call->input, packet->call.input);
    describe_call(call, packet, &target);
    if (!target.map &&
        grid_calls_is_by_chance(calls, session, packet->call.task, &target.pool->hash))
        call->call.flags |= GRID_CALL_BY_CHANCE;
    enum grid_status status = grid_buffer_status(&call->input);
    if (status == GRID_OK && packet->tail.size > 0)
        status = take_inputs(call, packet->tail);
    if (status == GRID_OK)
        status = target.map ? grid_maps_submit_item(call, packet->envelope.sequence)
                            : grid_call_submit(&call->call, &session->caller, target.pool);
    if (status != GRID_OK) {
        grid_call_objects_free(&call->call);
        recycle(calls, call);
        return status;
    }

    call->request.cost = grid_incoming_cost(incoming);
    grid_incoming_defer(incoming, &call->request);
    return GRID_ERR_PENDING;
}

static enum grid_status submit_item(struct grid_chunk *chunk, size_t place,
                                    const struct grid_packet *packet, const struct target *target)
{
    struct grid_client_call *item;
    GRID_TRY(new_call(chunk->calls, chunk, place, &item));
    const struct grid_client_call *next =
        grid_list_first(&chunk->calls->spare_calls, struct grid_client_call, link);
    if (next)
        grid_prefetch(&next->call, sizeof next->call);
    describe_call(item, packet, target);
    enum grid_status status = grid_maps_submit_item(item, packet->envelope.sequence);
    if (status != GRID_OK) {
        recycle(chunk->calls, item);
        return status;
    }
    chunk->items[place] = item;
    chunk->hold_count++;
    return GRID_OK;
}

static bool is_skipped(struct grid_bytes skipped, size_t place)
{
    return place / 8 < skipped.size && ((const uint8_t *)skipped.data)[place / 8] >> place % 8 & 1;
}

enum grid_status grid_handle_chunk(struct grid_incoming *incoming)
{
    struct grid_packet item = {GRID_CHUNK, incoming->packet.envelope,
                               .call = {.map = incoming->packet.chunk.map}};
    struct target target = {0};
    struct grid_chunk *chunk;
    GRID_TRY(admit(incoming, &item, &target));
    GRID_TRY(grid_chunk_open(incoming, &chunk));

    struct grid_cursor inputs = grid_cursor_over(chunk->inputs);
    for (size_t place = 0; grid_codec_next(&inputs, "b", &item.call.input); place++) {
        enum grid_status status = is_skipped(incoming->packet.chunk.skipped, place)
                                      ? GRID_OK
                                      : submit_item(chunk, place, &item, &target);
        if (status != GRID_OK)
            grid_chunk_answer(chunk, place, status, grid_bytes_text(grid_last_error()));
    }
    grid_chunk_release(chunk);
    return GRID_ERR_PENDING;
}
