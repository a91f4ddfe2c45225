#include "segments.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"

enum { RETRY_MS = 100, STEP_SIZE = 32 << 20 };

static enum grid_status fail_socket(struct grid_segments *segments)
{
    if (segments->timeout_ms >= 0) /* a late reply would pass for the next one */
        grid_fd_close(&segments->fd);
    return grid_fail(GRID_ERR_UNREACHABLE, "the node does not answer on its descriptor socket");
}

/* With the lock. */
static enum grid_status exchange(struct grid_segments *segments,
                                 const struct grid_descriptor_request *request,
                                 struct grid_descriptor_reply *reply, int *fd)
{
    struct pollfd socket = {segments->fd, POLLIN, 0};
    *fd = -1;
    if (!grid_datagram_send(segments->fd, grid_bytes_of(request, sizeof *request), -1))
        return fail_socket(segments);
    while (poll(&socket, 1, segments->timeout_ms) < 0 && errno == EINTR)
        continue;
    if (grid_datagram_receive(segments->fd, reply, sizeof *reply, fd) != sizeof *reply)
        return fail_socket(segments);
    return reply->status == GRID_OK ? GRID_OK
                                    : grid_fail((enum grid_status)reply->status, "%.*s",
                                                (int)sizeof reply->message, reply->message);
}

static enum grid_status ask(struct grid_segments *segments,
                            const struct grid_descriptor_request *request,
                            struct grid_descriptor_reply *reply, int *fd)
{
    pthread_mutex_lock(&segments->lock);
    enum grid_status status = exchange(segments, request, reply, fd);
    pthread_mutex_unlock(&segments->lock);
    return status;
}

/* Closes the descriptor. */
static enum grid_status map(int fd, int protection, int flags, struct grid_mapping *mapping)
{
    if (fd < 0) /* the kernel drops one for which there is no room */
        return grid_fail(GRID_ERR_SYSTEM, "cannot map an object: too many open files");
    void *memory = mmap(NULL, mapping->capacity, protection, flags, fd, 0);
    enum grid_status status =
        memory == MAP_FAILED ? grid_fail_errno("cannot map an object") : GRID_OK;
    mapping->memory = status == GRID_OK ? memory : NULL;
    grid_fd_close(&fd);
    return status;
}

void grid_mapping_close(struct grid_mapping *mapping)
{
    if (mapping->memory)
        munmap(mapping->memory, mapping->capacity);
    *mapping = (struct grid_mapping){0};
}

static struct grid_mapping take_at(struct grid_segments *segments, size_t place)
{
    struct grid_mapping taken = segments->kept[place];
    memmove(segments->kept + place, segments->kept + place + 1,
            (--segments->kept_count - place) * sizeof taken);
    return taken;
}

static bool take(struct grid_segments *segments, uint64_t segment, bool is_writable,
                 struct grid_mapping *mapping)
{
    for (size_t i = 0; i < segments->kept_count; i++) {
        if (segments->kept[i].segment == segment && segments->kept[i].is_writable == is_writable) {
            *mapping = take_at(segments, i);
            return true;
        }
    }
    return false;
}

static void drop_oldest(struct grid_segments *segments)
{
    struct grid_mapping oldest = take_at(segments, 0);
    grid_mapping_close(&oldest);
}

void grid_segments_keep(struct grid_segments *segments, struct grid_mapping *mapping)
{
    if (!mapping->memory)
        return;
    pthread_mutex_lock(&segments->lock);
    if (segments->kept_count == GRID_MAPPINGS_MAX)
        drop_oldest(segments);
    mapping->unused_ms = grid_now_ms();
    segments->kept[segments->kept_count++] = *mapping;
    pthread_mutex_unlock(&segments->lock);
    *mapping = (struct grid_mapping){0};
}

uint64_t grid_segments_trim(struct grid_segments *segments, uint64_t size_max)
{
    if (pthread_mutex_trylock(&segments->lock) != 0)
        return grid_now_ms() + RETRY_MS;
    uint64_t size = 0, due_ms = GRID_NEVER;
    for (size_t i = 0; i < segments->kept_count; i++)
        size += segments->kept[i].capacity;
    for (; segments->kept_count > 0; due_ms = GRID_NEVER) {
        due_ms = segments->kept[0].unused_ms + grid_spare_ms(segments->kept[0].capacity);
        if (size <= size_max && due_ms > grid_now_ms())
            break;
        size -= segments->kept[0].capacity;
        drop_oldest(segments);
    }
    pthread_mutex_unlock(&segments->lock);
    return due_ms;
}

static enum grid_status create(struct grid_segments *segments,
                               struct grid_descriptor_request *request, uint64_t readers,
                               struct grid_mapping *mapping)
{
    struct grid_descriptor_reply reply;
    int fd;
    pthread_mutex_lock(&segments->lock);
    for (size_t i = segments->kept_count, count = 0; i-- > 0;)
        if (segments->kept[i].is_writable && segments->kept[i].readers == readers)
            request->segments[count++] = segments->kept[i].segment;
    enum grid_status status = exchange(segments, request, &reply, &fd);
    bool is_kept = status == GRID_OK && take(segments, reply.segment, true, mapping);
    pthread_mutex_unlock(&segments->lock);
    GRID_TRY(status);
    request->reference = reply.reference;
    if (is_kept)
        return GRID_OK;
    *mapping = (struct grid_mapping){NULL, reply.capacity, reply.segment, true, readers};
    GRID_TRY(map(fd, PROT_READ | PROT_WRITE, MAP_SHARED, mapping));
    madvise(mapping->memory, mapping->capacity, MADV_DONTFORK);
    return GRID_OK;
}

/* Populating takes the faults in bulk, and makes a full disk an error and not a SIGBUS. What an
 * earlier object left is wiped, since this one's readers can see all of the segment. */
static enum grid_status fill(struct grid_mapping *mapping, struct grid_pieces pieces, size_t size)
{
    size_t end = GRID_MAX(size, mapping->dirty_size);
    for (size_t at = 0; at < end; at += STEP_SIZE) {
        size_t count = GRID_MIN(end - at, STEP_SIZE);
        if (at + count > mapping->dirty_size &&
            madvise(mapping->memory + at, count, MADV_POPULATE_WRITE) != 0 && errno != EINVAL)
            return grid_fail(GRID_ERR_FULL, "the node's machine has no room for the object");
        grid_pieces_copy(pieces, at, count, mapping->memory + at);
    }
    mapping->dirty_size = size;
    return GRID_OK;
}

/* A result is protected from the stray writes of the tasks that follow in its worker. */
enum grid_status grid_segments_write(struct grid_segments *segments,
                                     struct grid_descriptor_request *request, uint64_t readers,
                                     struct grid_pieces pieces, struct grid_mapping *mapping)
{
    bool is_result = request->flags & GRID_CREATE_RESULT;
    size_t size = request->reference.size = grid_pieces_object_size(pieces);
    request->verb = GRID_DESCRIPTOR_CREATE;
    GRID_TRY(create(segments, request, readers, mapping));
    enum grid_status status =
        is_result && mprotect(mapping->memory, mapping->capacity, PROT_READ | PROT_WRITE) != 0
            ? grid_fail_errno("cannot write an object")
            : fill(mapping, pieces, size);
    if (status == GRID_OK && is_result && mprotect(mapping->memory, mapping->capacity, PROT_READ))
        status = grid_fail_errno("cannot protect an object");
    if (status != GRID_OK)
        grid_mapping_close(mapping);
    return status;
}

enum grid_status grid_segments_map_input(struct grid_segments *segments,
                                         const struct grid_input_reference *input,
                                         struct grid_mapping *mapping)
{
    struct grid_descriptor_request request = {GRID_DESCRIPTOR_OPEN, GRID_OPEN_WAITS,
                                              input->reference};
    struct grid_descriptor_reply reply;
    int fd;
    pthread_mutex_lock(&segments->lock);
    bool is_kept = take(segments, input->segment, false, mapping);
    pthread_mutex_unlock(&segments->lock);
    if (is_kept)
        return GRID_OK;
    GRID_TRY(ask(segments, &request, &reply, &fd));
    *mapping = (struct grid_mapping){NULL, reply.capacity, reply.segment};
    return map(fd, PROT_READ, MAP_SHARED, mapping);
}

enum grid_status grid_segments_map_private(struct grid_segments *segments,
                                           const struct grid_reference *reference,
                                           struct grid_mapping *mapping)
{
    struct grid_descriptor_request request = {GRID_DESCRIPTOR_OPEN, .reference = *reference};
    struct grid_descriptor_reply reply;
    int fd;
    GRID_TRY(ask(segments, &request, &reply, &fd));
    *mapping = (struct grid_mapping){NULL, reference->size, reply.segment};
    return map(fd, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, mapping);
}

enum grid_status grid_segments_return(struct grid_segments *segments,
                                      const struct grid_reference *reference, uint64_t entry)
{
    struct grid_descriptor_request request = {GRID_DESCRIPTOR_RETURN, 0, *reference, entry};
    struct grid_descriptor_reply reply;
    int fd;
    return ask(segments, &request, &reply, &fd);
}

int grid_segments_open_data_set(struct grid_segments *segments, const struct grid_hash *hash)
{
    struct grid_descriptor_request request = {GRID_DESCRIPTOR_DATA_SET, .data_set = *hash};
    struct grid_descriptor_reply reply;
    int fd;
    return ask(segments, &request, &reply, &fd) == GRID_OK ? fd : -1;
}
