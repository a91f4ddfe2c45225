/* Getting an object's bytes to its node and back: through shared memory if the client is local, and
 * otherwise a piece at a time. */
#include "ref.h"

#include <fcntl.h>
#include <stdlib.h>

#include "requests/transfer_window.h"

/* Only a client that has large values connects. After a failure the exchange fails too. */
static void connect_segments(struct grid_client *client)
{
    struct grid_segments *segments = client->segments;
    pthread_mutex_lock(&segments->lock);
    if (segments->fd < 0 && client->link.folder) {
        int folder_fd = open(client->link.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct sockaddr_un address = grid_address_in_folder(folder_fd, GRID_DESCRIPTOR_SOCKET_NAME);
        segments->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (connect(segments->fd, (const struct sockaddr *)&address, sizeof address) != 0)
            grid_fd_close(&segments->fd);
        grid_fd_close(&folder_fd);
    }
    pthread_mutex_unlock(&segments->lock);
}

/* The node may have made the object even if this fails, so then its hold is released. */
static enum grid_status share(struct grid_ref *ref, uint64_t flags, uint64_t readers,
                              struct grid_pieces pieces)
{
    struct grid_client *client = ref->client;
    struct grid_descriptor_request request = {.flags = flags};
    struct grid_mapping mapping = {0};
    pthread_mutex_lock(&client->lock);
    request.number = ++client->last_sequence;
    request.session = client->link.end.session;
    memcpy(request.client_id, client->link.end.id, sizeof request.client_id);
    pthread_mutex_unlock(&client->lock);

    connect_segments(client);
    struct grid_outcome outcome;
    grid_outcome_keep(&outcome,
                      grid_segments_write(client->segments, &request, readers, pieces, &mapping));
    if (!ref->is_argument)
        grid_mapping_close(&mapping);
    pthread_mutex_lock(&client->lock);
    ref->argument = mapping;
    if (outcome.status == GRID_OK)
        grid_ref_set_object(ref, &request.reference, request.number);
    else if (client->link.level >= grid_packet_level(GRID_PACKET(GRID_OBJECT_RELEASE)))
        grid_hold_release(client, request.number, false);
    pthread_mutex_unlock(&client->lock);
    return grid_outcome_raise(&outcome);
}

static enum grid_status create(struct grid_ref *ref, uint64_t size)
{
    struct grid_future *future;
    struct grid_reply *reply;
    struct grid_reference reference;
    struct grid_call_options options = {0};
    if (ref->deadline_ms)
        options.timeout_ms = 1 + (uint64_t)grid_timeout_until(ref->deadline_ms, grid_now_ms());
    GRID_TRY(grid_request_start(
        ref->client, GRID_PACKET(GRID_OBJECT_CREATE, .object_create = {size}), &options, &future));
    pthread_mutex_lock(&ref->client->lock);
    grid_ref_set_object(ref, &(struct grid_reference){.size = size}, future->sequence);
    pthread_mutex_unlock(&ref->client->lock);
    GRID_TRY(grid_future_collect(future, &reply));
    enum grid_status status = grid_reference_read(grid_reply_bytes(reply), &reference);
    grid_reply_free(reply);
    GRID_TRY(status);
    ref->reference = reference;
    return GRID_OK;
}

static enum grid_status send_pieces(struct grid_ref *ref, struct grid_pieces pieces, uint64_t size,
                                    uint8_t *room, struct grid_window *window)
{
    GRID_TRY(room ? create(ref, size) : grid_fail_memory());
    for (uint64_t offset = 0; offset < size; offset += GRID_OBJECT_PIECE_SIZE) {
        struct grid_bytes piece = {room, GRID_MIN(size - offset, GRID_OBJECT_PIECE_SIZE)};
        grid_pieces_copy(pieces, offset, piece.size, room);
        GRID_TRY(grid_window_send(
            window, ref->client,
            GRID_PACKET(GRID_OBJECT_WRITE, .object_write = {ref->hold, offset, piece}), NULL));
    }
    return grid_window_drain(window);
}

static enum grid_status upload(struct grid_ref *ref, struct grid_pieces pieces)
{
    struct grid_window window = {.deadline_ms = ref->deadline_ms};
    uint8_t *room = malloc(GRID_OBJECT_PIECE_SIZE);
    enum grid_status status =
        send_pieces(ref, pieces, grid_pieces_object_size(pieces), room, &window);
    grid_window_fini(&window);
    free(room);
    return status;
}

enum grid_status grid_object_write(struct grid_ref *ref, struct grid_pieces pieces)
{
    enum grid_status status = grid_client_is_local(ref->client)
                                  ? share(ref, GRID_CREATE_MAY_SPILL, 0, pieces)
                                  : GRID_ERR_UNREACHABLE;
    return status == GRID_ERR_UNREACHABLE ? upload(ref, pieces) : status;
}

/* A worker keeps its mapping, so a segment that one module has read is filled only for that one. */
enum grid_status grid_object_write_argument(struct grid_ref *ref, const char *task,
                                            struct grid_pieces pieces, bool is_needed)
{
    struct grid_client *client = ref->client;
    struct grid_bytes module = {task, task ? strcspn(task, ".@") : 0};
    ref->is_argument = true;
    enum grid_status status =
        grid_client_is_local(client)
            ? share(ref, GRID_CREATE_ARGUMENT | (is_needed ? GRID_CREATE_MAY_SPILL : 0),
                    grid_table_key(&client->sent_by_sequence, module), pieces)
            : GRID_ERR_UNREACHABLE;
    return !is_needed ? GRID_OK : status == GRID_ERR_UNREACHABLE ? upload(ref, pieces) : status;
}

static struct grid_packet make_read(const struct grid_reference *reference, uint64_t offset)
{
    return (struct grid_packet){
        GRID_OBJECT_READ,
        .object_read = {offset, GRID_MIN(reference->size - offset, GRID_OBJECT_PIECE_SIZE),
                        grid_bytes_of(reference, sizeof *reference)}};
}

static enum grid_status receive_pieces(struct grid_client *client,
                                       const struct grid_reference *reference,
                                       struct grid_buffer *bytes, struct grid_window *window)
{
    if (!grid_buffer_reserve(bytes, reference->size))
        return grid_fail_memory();
    for (uint64_t offset = 0; grid_buffer_size(bytes) < reference->size;) {
        struct grid_packet request = make_read(reference, offset);
        struct grid_reply *reply = NULL;
        GRID_TRY(offset < reference->size ? grid_window_send(window, client, &request, &reply)
                                          : grid_window_take(window, &reply));
        offset += request.object_read.size;
        if (!reply)
            continue;
        size_t size = GRID_MIN(reference->size - grid_buffer_size(bytes), GRID_OBJECT_PIECE_SIZE);
        bool is_whole = grid_reply_bytes(reply).size == size;
        grid_buffer_append(bytes, grid_reply_bytes(reply));
        grid_reply_free(reply);
        GRID_TRY(is_whole ? grid_buffer_status(bytes) : grid_fail_malformed());
    }
    return GRID_OK;
}

/* Reading nothing at its end waits until the node has fetched all of it. */
static enum grid_status map(struct grid_client *client, const struct grid_reference *reference,
                            struct grid_mapping *mapping)
{
    struct grid_packet await = make_read(reference, reference->size);
    connect_segments(client);
    enum grid_status status = grid_segments_map_private(client->segments, reference, mapping);
    if (status != GRID_ERR_PENDING)
        return status;
    GRID_TRY(grid_request(client, &await, NULL));
    return grid_segments_map_private(client->segments, reference, mapping);
}

enum grid_status grid_object_read(struct grid_client *client,
                                  const struct grid_reference *reference,
                                  struct grid_mapping *mapping, struct grid_buffer *bytes)
{
    struct grid_window window = {0};
    enum grid_status status =
        grid_client_is_local(client) ? map(client, reference, mapping) : GRID_ERR_UNREACHABLE;
    if (status != GRID_ERR_UNREACHABLE)
        return status;
    status = receive_pieces(client, reference, bytes, &window);
    grid_window_fini(&window);
    return status;
}
