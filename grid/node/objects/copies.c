#include "copies.h"

#include <stdlib.h>

#include "storage.h"

enum { PIECES_IN_FLIGHT = 4 };

#define REFERENCE_OF(object) grid_bytes_of(&(object)->reference, sizeof(object)->reference)

struct piece {
    struct grid_rpc rpc;
    struct grid_object_io io;
};

enum grid_status grid_copy_find_peer(const struct grid_objects *objects, uint64_t node,
                                     struct grid_peer **peer)
{
    *peer = grid_peer_find(objects->cluster, node);
    if (*peer == objects->cluster->self)
        return grid_fail(GRID_ERR_EXPIRED,
                         GRID_LOST_TEXT ": its last holder has freed it, or has disconnected");
    if (!*peer || !grid_peer_is_up(*peer))
        return grid_fail(GRID_ERR_EXPIRED, GRID_LOST_TEXT ": the node that had it has stopped");
    return GRID_OK;
}

static bool is_ready(const struct grid_object *object, const struct grid_object_waiter *waiter)
{
    return object->is_lost || (object->filled_size >= waiter->size && !object->hold.connection);
}

/* With a failure it wakes them all. The caller has a pin. */
static void wake_waiters(struct grid_object *object, enum grid_status status)
{
    struct grid_outcome failure;
    grid_outcome_keep(&failure, status);
    grid_list_each (waiter, &object->waiters, struct grid_object_waiter, link) {
        if (status == GRID_OK && !is_ready(object, waiter))
            continue;
        grid_list_remove(&waiter->link);
        waiter->on_ready(waiter, status == GRID_OK ? grid_object_check(object)
                                                   : grid_outcome_raise(&failure));
    }
}

/* A whole copy outlives its owner, for as long as anything here uses it. */
static void note_failure(struct grid_object *object, enum grid_status status,
                         struct grid_bytes reason)
{
    if (grid_object_is_whole(object)) {
        grid_rpc_cancel(&object->watch);
        object->reference.node = object->objects->runtime->instance;
    } else {
        grid_fail(status, "%s%.*s", status == GRID_ERR_EXPIRED ? "" : GRID_LOST_TEXT ": ",
                  GRID_SHOW(reason));
        grid_object_lose(object, status == GRID_ERR_UNKNOWN || status == GRID_ERR_UNREACHABLE);
        grid_copy_release(object);
    }
}

static void on_answer(struct grid_object *object, enum grid_status status, struct grid_bytes body)
{
    grid_list_remove(&object->link);
    object->pin_count++;
    if (status != GRID_OK)
        note_failure(object, status, body);
    wake_waiters(object, GRID_OK);
    grid_object_unpin(object);
}

static void on_watch_ended(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    on_answer(GRID_OWNER(rpc, struct grid_object, watch), status ? status : GRID_ERR_PROTOCOL,
              body);
}

/* The open request also keeps the connection up, without which the peer would drop our holds. */
void grid_copy_watch(struct grid_object *object, struct grid_peer *peer)
{
    object->watch.on_reply = on_watch_ended;
    grid_rpc_start(&peer->connection, &object->watch,
                   GRID_REQUEST(GRID_OBJECT_WATCH, .object_watch = {REFERENCE_OF(object)}));
}

static void on_held(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    on_answer(GRID_OWNER(rpc, struct grid_object, hold), status, body);
}

void grid_copy_hold(struct grid_object *object)
{
    if (object->hold_number || !object->watch.connection)
        return;
    object->hold.on_reply = on_held;
    grid_rpc_start(object->watch.connection, &object->hold,
                   GRID_REQUEST(GRID_OBJECT_HOLD, .object_hold = {REFERENCE_OF(object)}));
    object->hold_node = object->reference.node;
    object->hold_number = object->hold.entry.key;
}

void grid_peer_release(struct grid_peer *peer, uint64_t number)
{
    struct grid_rpc rpc = {0};
    if (!peer || peer->connection.end.state == GRID_CLIENT_END_DOWN ||
        grid_member_level(&peer->member) < grid_packet_level(GRID_REQUEST(GRID_OBJECT_RELEASE)))
        return;
    grid_rpc_start(&peer->connection, &rpc,
                   GRID_REQUEST(GRID_OBJECT_RELEASE, .object_release = {number, true}));
    grid_rpc_forget(&rpc);
}

/* A node that stops leaves its holds to linger, for its clients to take up from another node. */
void grid_copy_release(struct grid_object *object)
{
    if (!object->hold_number)
        return;
    if (object->objects->runtime->state == GRID_NODE_SERVING)
        grid_peer_release(grid_peer_find(object->objects->cluster, object->hold_node),
                          object->hold_number);
    object->hold_number = 0;
    grid_rpc_forget(&object->hold);
    wake_waiters(object, GRID_OK);
}

void grid_copy_adopt_hold(struct grid_object *object, struct grid_peer *peer, uint64_t number)
{
    if (grid_object_is_own(object) || object->hold_number) {
        grid_peer_release(peer, number);
        return;
    }
    object->hold_node = peer->member.instance;
    object->hold_number = number;
}

static enum grid_status fetch(struct grid_object *object);

static void end_piece(struct piece *piece, enum grid_status status, struct grid_bytes reason)
{
    struct grid_object *object = piece->io.object;
    if (status == GRID_OK) {
        object->filled_size += piece->io.size;
        object->objects->fetched_size += piece->io.size;
    } else {
        note_failure(object, status, reason);
    }
    object->piece_count--;
    grid_buffer_fini(&piece->io.bytes);
    free(piece);
    wake_waiters(object, GRID_OK);
    if ((object->hold_count > 0 || !grid_list_empty(&object->waiters)) &&
        (status = fetch(object)) != GRID_OK)
        wake_waiters(object, status);
    grid_object_unpin(object);
}

static void on_written(struct grid_object_io *io, enum grid_status status)
{
    struct grid_outcome outcome;
    if (status == GRID_OK && io->offset != io->object->filled_size)
        status = grid_fail(GRID_ERR_PROTOCOL, "its pieces came out of order");
    grid_outcome_keep(&outcome, status);
    end_piece(GRID_OWNER(io, struct piece, io), status, grid_bytes_text(outcome.message));
}

static void on_piece(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    struct piece *piece = GRID_OWNER(rpc, struct piece, rpc);
    if (status != GRID_OK) {
        end_piece(piece, status, body);
    } else if (body.size != piece->io.size) {
        end_piece(piece, GRID_ERR_PROTOCOL, grid_bytes_text("a piece has the wrong size"));
    } else {
        grid_buffer_append(&piece->io.bytes, body);
        grid_storage_write(&piece->io);
    }
}

static enum grid_status fetch(struct grid_object *object)
{
    uint64_t size = object->reference.size;
    if (object->watch.connection && object->storage == GRID_STORED_NOWHERE)
        GRID_TRY(grid_storage_take(object, size, 0, true));
    while (object->watch.connection && object->requested_size < size &&
           object->piece_count < PIECES_IN_FLIGHT) {
        struct piece *piece = malloc(sizeof *piece);
        if (!piece)
            return grid_fail_memory();
        uint64_t offset = object->requested_size;
        *piece = (struct piece){
            {on_piece},
            {on_written, object, offset, GRID_MIN(size - offset, GRID_OBJECT_PIECE_SIZE)}};
        object->requested_size += piece->io.size;
        object->piece_count++;
        object->pin_count++;
        grid_rpc_start(object->watch.connection, &piece->rpc,
                       GRID_REQUEST(GRID_OBJECT_READ,
                                    .object_read = {offset, piece->io.size, REFERENCE_OF(object)}));
    }
    return GRID_OK;
}

void grid_object_await(struct grid_object *object, struct grid_object_waiter *waiter)
{
    assert(object->pin_count > 0 && waiter->size <= object->reference.size);
    enum grid_status status = GRID_OK;
    if (!object->is_lost && object->filled_size < waiter->size)
        status = grid_object_is_own(object)
                     ? grid_fail(GRID_ERR_INVALID, "the object has not been written yet")
                     : fetch(object);
    if (status == GRID_OK && !is_ready(object, waiter))
        grid_list_append(&object->waiters, &waiter->link);
    else
        waiter->on_ready(waiter, status == GRID_OK ? grid_object_check(object) : status);
}
