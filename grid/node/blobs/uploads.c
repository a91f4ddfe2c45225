#include "uploads.h"

#include <stdlib.h>

#include "garbage.h"
#include "standbys.h"

struct piece {
    struct grid_request request; /* unused by the last, whose request outlives it */
    struct grid_background_work background;
    struct grid_upload *upload;
    size_t size;
    char bytes[];
};

void grid_upload_close(struct grid_upload *upload)
{
    grid_list_remove(&upload->link);
    if (upload->request_count == 0)
        upload->sink->destroy(upload);
}

static void on_session_opened(struct grid_session_observer *observer, struct grid_session *session)
{
    grid_list_init(grid_session_part(session, observer));
}

static void on_session_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    struct grid_list *uploads = grid_session_part(session, observer);
    grid_list_each (upload, uploads, struct grid_upload, link)
        grid_upload_close(upload);
}

void grid_uploads_init(struct grid_blobs *blobs)
{
    blobs->uploaders = (struct grid_session_observer){sizeof(struct grid_list), on_session_opened,
                                                      .on_ended = on_session_ended};
    grid_sessions_observe(blobs->cluster->server, &blobs->uploaders);
}

static enum grid_status fail_interrupted(const struct grid_upload_sink *sink)
{
    return grid_fail(sink->interrupted_status, "%s", sink->interrupted_message);
}

enum grid_status grid_upload_find(struct grid_blobs *blobs, const struct grid_session *session,
                                  const struct grid_upload_sink *sink, uint64_t id,
                                  struct grid_upload **found)
{
    struct grid_list *uploads = grid_session_part(session, &blobs->uploaders);
    grid_list_each (upload, uploads, struct grid_upload, link) {
        *found = upload;
        if (upload->sink == sink && upload->id == id)
            return GRID_OK;
    }
    return fail_interrupted(sink);
}

enum grid_status grid_upload_reach(struct grid_blobs *blobs, struct grid_incoming *incoming,
                                   const struct grid_upload_sink *sink, uint64_t id,
                                   uint64_t offset, struct grid_upload **found)
{
    if (offset > 0) {
        GRID_TRY(grid_upload_find(blobs, incoming->session, sink, id, found));
        return (*found)->received == offset ? GRID_OK : fail_interrupted(sink);
    }
    struct grid_list *uploads = grid_session_part(incoming->session, &blobs->uploaders);
    size_t count = 0;
    grid_list_each (other, uploads, struct grid_upload, link)
        count += other->sink == sink;
    GRID_TRY(sink->open(incoming, count, found));
    struct grid_upload *upload = *found;
    upload->sink = sink;
    upload->blobs = blobs;
    upload->thread = upload->thread ? upload->thread : &blobs->thread;
    upload->id = id;
    grid_list_prepend(uploads, &upload->link); /* so that it hides an earlier one of its id */
    return GRID_OK;
}

static enum grid_status write_piece(struct grid_background_work *background)
{
    struct piece *piece = GRID_OWNER(background, struct piece, background);
    struct grid_upload *upload = piece->upload;
    if (upload->failure.status == GRID_OK)
        grid_outcome_keep(&upload->failure,
                          upload->sink->write(upload, grid_bytes_of(piece->bytes, piece->size)));
    return grid_outcome_raise(&upload->failure);
}

static void on_piece_written(struct grid_background_work *background, enum grid_status status)
{
    struct piece *piece = GRID_OWNER(background, struct piece, background);
    struct grid_upload *upload = piece->upload;
    assert(upload->request_count > 0);
    if (piece->size == 0) {
        upload->sink->on_written(upload, status);
    } else {
        grid_request_conclude(&piece->request, status, upload->answer);
        upload->request_count--;
        if (status != GRID_OK || !grid_list_linked(&upload->link))
            grid_upload_close(upload);
    }
    free(piece);
}

static void start_writing(struct grid_background_work *background, enum grid_status status)
{
    (void)status;
    background->work = write_piece;
    background->on_done = on_piece_written;
    grid_background_add(GRID_OWNER(background, struct piece, background)->upload->thread,
                        background);
}

static enum grid_status hash_piece(struct grid_background_work *background)
{
    struct piece *piece = GRID_OWNER(background, struct piece, background);
    grid_hasher_add(piece->upload->hasher, grid_bytes_of(piece->bytes, piece->size));
    return GRID_OK;
}

enum grid_status grid_upload_add(struct grid_upload *upload, struct grid_incoming *incoming,
                                 struct grid_bytes bytes)
{
    assert(grid_list_linked(&upload->link));
    struct piece *piece = malloc(sizeof *piece + bytes.size);
    if (!piece) {
        grid_upload_close(upload);
        return grid_fail_memory();
    }
    *piece = (struct piece){
        .background = {.work = hash_piece, .on_done = start_writing}, upload, bytes.size};
    grid_bytes_to_array(bytes, piece->bytes, bytes.size);
    upload->received += bytes.size;
    upload->request_count++;
    if (bytes.size == 0) {
        grid_list_remove(&upload->link);
        upload->blobs->writer_count += upload->sink->is_writer;
    }
    struct grid_request *request = bytes.size == 0 ? &upload->request : &piece->request;
    request->cost = grid_incoming_cost(incoming);
    grid_incoming_defer(incoming, request);
    if (upload->hasher)
        grid_background_add(&upload->blobs->hashing_thread, &piece->background);
    else
        start_writing(&piece->background, GRID_OK);
    return GRID_ERR_PENDING;
}

static void on_replicated(struct grid_fetch_waiter *waiter, enum grid_status status)
{
    struct grid_upload *upload = GRID_OWNER(waiter, struct grid_upload, replicating);
    if (status == GRID_OK)
        grid_replica_change(upload->blobs->replica, &upload->change);
    else
        upload->change.on_done(&upload->change, status);
}

void grid_upload_record(struct grid_upload *upload, struct grid_bytes hashes)
{
    upload->replicating.on_done = on_replicated;
    grid_standbys_replicate(upload->blobs, hashes, &upload->replicating);
}

void grid_upload_conclude(struct grid_upload *upload, enum grid_status status,
                          const struct grid_buffer *report)
{
    struct grid_blobs *blobs = upload->blobs;
    bool is_writer = upload->sink->is_writer;
    assert(upload->request_count == 1 && !grid_list_linked(&upload->link));
    assert(blobs->writer_count >= is_writer);
    grid_request_conclude(&upload->request, status, report);
    blobs->writer_count -= is_writer;
    upload->sink->destroy(upload);
    if (is_writer)
        grid_blobs_collect_garbage(blobs);
}
