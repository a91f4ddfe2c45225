#include "requests.h"

#include <stdlib.h>

#include "copies.h"
#include "holds.h"
#include "node/server/router.h"
#include "storage.h"

/* A request that waits for an object or for its storage. It runs on if its session ends. */
struct open_request {
    struct grid_request request;
    struct grid_object_waiter waiter;
    struct grid_object_io io;
};

static void conclude(struct grid_object_io *io, enum grid_status status)
{
    struct open_request *open = GRID_OWNER(io, struct open_request, io);
    grid_request_conclude(&open->request, status, &io->bytes);
    grid_object_unpin(io->object);
    grid_buffer_fini(&io->bytes);
    free(open);
}

/* Takes the pin, even on failure. */
static enum grid_status open_request(struct grid_incoming *incoming, struct grid_object *object,
                                     size_t reply_size, struct open_request **made)
{
    size_t cost = grid_incoming_cost(incoming) + reply_size;
    enum grid_status status = grid_session_check_room(incoming->session, cost);
    if (status == GRID_OK && !(*made = malloc(sizeof **made)))
        status = grid_fail_memory();
    if (status != GRID_OK) {
        grid_object_unpin(object);
        return status;
    }
    **made = (struct open_request){.request.cost = cost, .io = {conclude, object}};
    grid_incoming_defer(incoming, &(*made)->request);
    return GRID_OK;
}

static enum grid_status handle_create(struct grid_incoming *incoming)
{
    struct grid_descriptor_request request = {
        .flags = GRID_CREATE_MAY_SPILL, .reference.size = incoming->packet.object_create.size};
    struct grid_object *object;
    GRID_TRY(grid_object_create(incoming->layer, &request, incoming->session, &object));
    enum grid_status status =
        grid_holds_add(object, incoming->session, incoming->packet.envelope.sequence);
    grid_buffer_append(incoming->report,
                       grid_bytes_of(&object->reference, sizeof object->reference));
    grid_object_unpin(object);
    return status;
}

static void on_written(struct grid_object_io *io, enum grid_status status)
{
    if (status == GRID_OK && io->offset == io->object->filled_size)
        io->object->filled_size += io->size;
    grid_buffer_fini(&io->bytes);
    conclude(io, status);
}

/* Nobody else has the reference before the last piece is written, and then none can follow. */
static enum grid_status handle_write(struct grid_incoming *incoming)
{
    const struct grid_packet *packet = &incoming->packet;
    struct grid_bytes piece = packet->object_write.piece;
    struct grid_object *object =
        grid_holds_find(incoming->layer, incoming->session, packet->object_write.hold);
    if (!object)
        return grid_fail(GRID_ERR_EXPIRED, GRID_LOST_TEXT ": its session ended as it was written");
    if (!grid_object_is_own(object) || grid_object_is_whole(object) ||
        packet->object_write.offset != object->requested_size ||
        piece.size >
            GRID_MIN(object->reference.size - object->requested_size, GRID_OBJECT_PIECE_SIZE))
        return grid_fail(GRID_ERR_INVALID, "the piece is not the object's next");
    struct open_request *open;
    object->pin_count++;
    GRID_TRY(open_request(incoming, object, 0, &open));
    open->io.on_done = on_written;
    open->io.offset = object->requested_size;
    object->requested_size += piece.size;
    grid_buffer_append(&open->io.bytes, piece);
    grid_storage_write(&open->io);
    return GRID_ERR_PENDING;
}

static void on_ready(struct grid_object_waiter *waiter, enum grid_status status)
{
    struct open_request *open = GRID_OWNER(waiter, struct open_request, waiter);
    if (status == GRID_OK && open->io.size > 0)
        grid_storage_read(&open->io);
    else
        conclude(&open->io, status);
}

/* Replies with the `size` bytes at `offset`, once this node has all up to their end. */
static enum grid_status reply_when_ready(struct grid_incoming *incoming, struct grid_object *object,
                                         uint64_t offset, uint64_t size)
{
    struct open_request *open;
    GRID_TRY(open_request(incoming, object, size, &open));
    object->objects->active_ms = grid_now_ms();
    open->io.offset = offset;
    open->io.size = size;
    open->waiter = (struct grid_object_waiter){on_ready, offset + size};
    grid_object_await(object, &open->waiter);
    return GRID_ERR_PENDING;
}

static enum grid_status handle_read(struct grid_incoming *incoming)
{
    uint64_t offset = incoming->packet.object_read.offset, size = incoming->packet.object_read.size;
    struct grid_reference reference;
    struct grid_object *object;
    GRID_TRY(grid_reference_read(incoming->packet.object_read.reference, &reference));
    if (offset > reference.size || size > GRID_MIN(reference.size - offset, GRID_OBJECT_PIECE_SIZE))
        return grid_fail(GRID_ERR_INVALID, "the piece is too large, or is not in the object");
    GRID_TRY(grid_object_find(incoming->layer, &reference, &object));
    return reply_when_ready(incoming, object, offset, size);
}

static enum grid_status handle_hold(struct grid_incoming *incoming)
{
    struct grid_object *object;
    GRID_TRY(
        grid_object_find_encoded(incoming->layer, incoming->packet.object_hold.reference, &object));
    enum grid_status status =
        grid_holds_add(object, incoming->session, incoming->packet.envelope.sequence);
    if (status == GRID_OK)
        return reply_when_ready(incoming, object, 0, 0);
    grid_object_unpin(object);
    return status;
}

static enum grid_status handle_release(struct grid_incoming *incoming)
{
    grid_holds_drop(incoming->layer, incoming->session, incoming->packet.object_release.hold,
                    incoming->packet.object_release.is_unmapped);
    return GRID_OK;
}

void grid_watcher_end(struct grid_watcher *watcher, const char *reason)
{
    grid_request_reply(&watcher->request, GRID_ERR_EXPIRED, grid_bytes_text(reason));
    grid_list_remove(&watcher->link);
    free(watcher);
}

static void cancel_watch(struct grid_request *request)
{
    grid_watcher_end(GRID_OWNER(request, struct grid_watcher, request),
                     GRID_LOST_TEXT ": the node that had it has stopped");
}

static enum grid_status handle_watch(struct grid_incoming *incoming)
{
    struct grid_object *object;
    GRID_TRY(grid_object_find_encoded(incoming->layer, incoming->packet.object_watch.reference,
                                      &object));
    struct grid_watcher *watcher = malloc(sizeof *watcher);
    if (watcher) {
        watcher->request =
            (struct grid_request){.cancel = cancel_watch, .cost = grid_incoming_cost(incoming)};
        grid_list_append(&object->watchers, &watcher->link);
        grid_incoming_defer(incoming, &watcher->request);
    }
    enum grid_status status = watcher ? GRID_ERR_PENDING : grid_fail_memory();
    grid_object_unpin(object);
    return status;
}

const struct grid_route grid_object_routes[] = {
    {GRID_OBJECT_CREATE, handle_create},
    {GRID_OBJECT_WRITE, handle_write},
    {GRID_OBJECT_READ, handle_read},
    {GRID_OBJECT_HOLD, handle_hold},
    {GRID_OBJECT_WATCH, handle_watch},
    {GRID_OBJECT_RELEASE, handle_release},
    {0},
};
