#include "data_sets.h"

#include <stdlib.h>

#include "base/log.h"
#include "fetch.h"
#include "garbage.h"
#include "store/blob.h"
#include "uploads.h"

enum {
    PUTS_MAX = 16, /* of one client at a time */
    PINS_MAX = 4   /* of one client and name */
};

struct put {
    struct grid_upload upload;
    bool is_pinned, may_replace;
    struct grid_buffer answer; /* if it is pinned, its hash: all zeros until the last piece */
    char name[GRID_NAME_MAX + 1];

    /* The thread's. */
    struct grid_blob_writer writer;
    struct grid_hash hash;
};

static struct put *put_of(struct grid_upload *upload)
{
    return GRID_OWNER(upload, struct put, upload);
}

/* A put whose pinned name stays good for as long as its client's session. */
struct pin {
    struct grid_list link; /* newest first */
    const struct grid_session *session;
    struct grid_attachment attachment;
};

static void unpin(struct grid_blobs *blobs, struct pin *pin)
{
    grid_list_remove(&pin->link);
    free(pin);
    blobs->has_garbage = true;
}

static void add_pin(const struct grid_session *session, const struct put *put)
{
    struct pin *added = malloc(sizeof *added);
    size_t count = 0;
    if (!added)
        return;
    *added = (struct pin){.session = session, .attachment.hash = put->hash};
    memcpy(added->attachment.name, put->name, sizeof put->name);
    grid_list_prepend(&put->upload.blobs->pinned_puts, &added->link);
    grid_list_each (pin, &put->upload.blobs->pinned_puts, struct pin, link)
        if (pin->session == session && strcmp(pin->attachment.name, put->name) == 0 &&
            ++count > PINS_MAX)
            unpin(put->upload.blobs, pin);
}

void grid_data_list_pinned(const struct grid_blobs *blobs, struct grid_buffer *hashes)
{
    grid_list_each (pin, &blobs->pinned_puts, struct pin, link)
        grid_buffer_append(hashes, grid_bytes_of(&pin->attachment.hash, GRID_HASH_SIZE));
}

static void on_session_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    struct grid_blobs *blobs = GRID_OWNER(observer, struct grid_blobs, pinners);
    bool had_pins = false;
    grid_list_each (pin, &blobs->pinned_puts, struct pin, link) {
        had_pins |= pin->session == session;
        if (pin->session == session)
            unpin(blobs, pin);
    }
    if (had_pins)
        grid_blobs_collect_garbage(blobs);
}

static enum grid_status plan(struct grid_change *change, struct grid_buffer *records)
{
    const struct put *put = GRID_OWNER(change, struct put, upload.change);
    const struct grid_registry *registry = put->upload.blobs->runtime->registry;
    const struct grid_named_entry *old = grid_data_entry(registry, grid_bytes_text(put->name));
    if (old && !put->may_replace && !grid_hash_equal(&old->hash, &put->hash))
        return grid_fail(GRID_ERR_DENIED,
                         "a task may not replace the data set '%s': use a new name", put->name);
    return grid_named_entry_plan_put(registry, GRID_RECORD_DATA, grid_bytes_text(put->name),
                                     &(struct grid_named_entry){.hash = put->hash,
                                                                .size = put->upload.received,
                                                                .added_at = (uint64_t)time(NULL)},
                                     records);
}

static void on_recorded(struct grid_change *change, enum grid_status status)
{
    struct put *put = GRID_OWNER(change, struct put, upload.change);
    const struct grid_session *session = put->upload.request.session;
    if (status == GRID_OK)
        grid_log(GRID_LOG_INFO, "%s put the data set %s, hash %s",
                 session ? session->identity.name : "a client that has left", put->name,
                 grid_hash_text(&put->hash).text);
    if (status == GRID_OK && put->is_pinned && session)
        add_pin(session, put);
    put->upload.blobs->has_garbage = true;
    if (status == GRID_OK && put->is_pinned)
        memcpy(put->answer.memory, &put->hash, sizeof put->hash);
    grid_upload_conclude(&put->upload, status, &put->answer);
}

static void on_written(struct grid_upload *upload, enum grid_status status)
{
    if (status != GRID_OK) {
        on_recorded(&upload->change, status);
        return;
    }
    grid_blobs_note_verified(upload->blobs, &put_of(upload)->hash);
    grid_upload_record(upload, grid_bytes_of(&put_of(upload)->hash, GRID_HASH_SIZE));
}

static enum grid_status store(struct grid_upload *upload, struct grid_bytes piece)
{
    struct put *put = put_of(upload);
    const struct grid_config *config = upload->blobs->runtime->config;
    GRID_TRY(grid_blob_writer_write(&put->writer, config->scratch.text, piece));
    return piece.size > 0
               ? GRID_OK
               : grid_blob_writer_finish(&put->writer, config->blobs.text, &put->hash, false);
}

static enum grid_status open_put(struct grid_incoming *incoming, size_t open_count,
                                 struct grid_upload **made)
{
    const struct grid_packet *packet = &incoming->packet;
    if (open_count >= PUTS_MAX)
        return grid_fail(GRID_ERR_FULL, "this client is putting %d data sets already", PUTS_MAX);
    GRID_TRY(grid_data_check_name(packet->data_put.name));
    struct put *put = malloc(sizeof *put);
    if (!put)
        return grid_fail_memory();
    *put = (struct put){
        {.hasher = &put->writer.hasher, .answer = &put->answer, .change = {plan, on_recorded}},
        grid_tail_number(packet->tail, GRID_TAG_PIN),
        grid_role_may(incoming->session->identity.role, GRID_RIGHT_PUSH)};
    if (put->is_pinned)
        grid_buffer_append(&put->answer, grid_bytes_of(&put->hash, sizeof put->hash));
    if (put->answer.failed) {
        free(put);
        return grid_fail_memory();
    }
    grid_bytes_to_text(packet->data_put.name, put->name, sizeof put->name);
    *made = &put->upload;
    return GRID_OK;
}

static void destroy(struct grid_upload *upload)
{
    grid_blob_writer_fini(&put_of(upload)->writer);
    grid_buffer_fini(&put_of(upload)->answer);
    free(put_of(upload));
}

enum grid_status grid_handle_data_put(struct grid_incoming *incoming)
{
    static const struct grid_upload_sink sink = {open_put,
                                                 store,
                                                 on_written,
                                                 destroy,
                                                 GRID_ERR_UNREACHABLE,
                                                 "the upload was interrupted: put it again",
                                                 .is_writer = true};
    const struct grid_packet *packet = &incoming->packet;
    struct grid_upload *upload;
    GRID_TRY(grid_upload_reach(incoming->layer, incoming, &sink, packet->data_put.id,
                               packet->data_put.offset, &upload));
    return grid_upload_add(upload, incoming, packet->data_put.piece);
}

void grid_data_init(struct grid_blobs *blobs)
{
    grid_list_init(&blobs->pinned_puts);
    blobs->pinners.on_ended = on_session_ended;
    grid_sessions_observe(blobs->cluster->server, &blobs->pinners);
}
