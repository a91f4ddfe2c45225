/* Backups and restores, which a client reads and writes a chunk at a time. One runs at a time. */
#include "admin.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/log.h"
#include "node/blobs/garbage.h"
#include "node/blobs/uploads.h"
#include "node/broker/committer.h"
#include "store/backup.h"

enum { CHUNK_MAX = 4 << 20 };

#define INTERRUPTED "the transfer was interrupted: start it again"

struct grid_transfer {
    struct grid_admin *admin;
    struct grid_background_work background;

    /* A backup's. */
    struct grid_session *session; /* NULL once that has ended */
    struct grid_request request;
    uint64_t offset;
    uint8_t cluster[GRID_CLUSTER_ID_SIZE];
    bool is_busy, is_whole, has_hashes;
    struct grid_buffer chunk;
    struct grid_export export;

    /* A restore's. */
    struct grid_upload upload;
    struct grid_actor actor;
    bool is_installed;
    struct grid_import import;
};

static struct grid_transfer *owner_of(struct grid_background_work *background)
{
    return GRID_OWNER(background, struct grid_transfer, background);
}

static void start(struct grid_transfer *transfer,
                  enum grid_status (*work)(struct grid_background_work *),
                  void (*on_done)(struct grid_background_work *, enum grid_status))
{
    transfer->is_busy = true;
    transfer->background.work = work;
    transfer->background.on_done = on_done;
    grid_background_add(&transfer->admin->replica->store.thread, &transfer->background);
}

static enum grid_status clean_up(struct grid_background_work *background)
{
    struct grid_transfer *transfer = owner_of(background);
    grid_export_fini(&transfer->export, transfer->admin->replica->store.database);
    grid_import_fini(&transfer->import);
    grid_buffer_fini(&transfer->chunk);
    return GRID_OK;
}

static void on_cleaned_up(struct grid_background_work *background, enum grid_status status)
{
    (void)status;
    grid_blobs_collect_garbage(owner_of(background)->admin->blobs);
    free(owner_of(background));
}

static enum grid_status begin(struct grid_admin *admin)
{
    if (admin->transfer)
        return grid_fail(
            GRID_ERR_CONFLICT,
            "another backup, check or restore is under way: try again when it has ended");
    if (!(admin->transfer = calloc(1, sizeof *admin->transfer)))
        return grid_fail_memory();
    admin->transfer->admin = admin;
    admin->blobs->is_transferring = true;
    return GRID_OK;
}

static void end(struct grid_transfer *transfer)
{
    assert(transfer->admin->transfer == transfer);
    transfer->admin->transfer = NULL;
    transfer->admin->blobs->is_transferring = false;
    start(transfer, clean_up, on_cleaned_up);
}

/* Answers the backup's open request, and ends it if that was its last. */
static void conclude(struct grid_transfer *transfer, enum grid_status status)
{
    transfer->is_busy = false;
    grid_request_conclude(&transfer->request, status, &transfer->chunk);
    if (status != GRID_OK || !transfer->session || transfer->is_whole)
        end(transfer);
}

static void on_session_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    struct grid_transfer *transfer = GRID_OWNER(observer, struct grid_admin, sessions)->transfer;
    if (!transfer || transfer->session != session)
        return;
    transfer->session = NULL;
    if (!transfer->is_busy)
        end(transfer);
}

void grid_transfer_init(struct grid_admin *admin)
{
    admin->sessions.on_ended = on_session_ended;
    grid_sessions_observe(admin->server, &admin->sessions);
}

static enum grid_status export_some(struct grid_background_work *background)
{
    struct grid_transfer *transfer = owner_of(background);
    struct grid_export *export = &transfer->export;
    struct grid_buffer *ready = &export->archive.bytes;
    grid_buffer_clear(&transfer->chunk);
    if (!export->scan.ended && grid_buffer_size(ready) < CHUNK_MAX)
        GRID_TRY(grid_export_records(export, transfer->admin->replica->store.database));
    else if (grid_buffer_size(ready) == 0 && !export->archive.ended)
        GRID_TRY(grid_export_blobs(export, transfer->admin->runtime->config->blobs.text));
    size_t size = GRID_MIN(grid_buffer_size(ready), CHUNK_MAX);
    grid_buffer_append(&transfer->chunk, grid_bytes_of(grid_buffer_bytes(ready).data, size));
    grid_buffer_consume(ready, size);
    transfer->is_whole = size == 0 && export->archive.ended;
    return GRID_OK;
}

/* It comes in the place of the end, so the client has all the rest by then. */
static enum grid_status check_blobs(const struct grid_transfer *transfer)
{
    const struct grid_buffer *missing = &transfer->export.missing;
    if (missing->end == 0)
        return GRID_OK;
    return grid_fail_naming_blobs(
        transfer->admin->runtime->registry, GRID_ERR_DAMAGED,
        "files are missing or damaged, so push that module again, or put that data set",
        grid_buffer_bytes(missing));
}

/* The store's thread reports in order, so the registry is now just what the scan has seen. An empty
 * chunk would mean the end. */
static void on_exported(struct grid_background_work *background, enum grid_status status)
{
    struct grid_transfer *transfer = owner_of(background);
    if (transfer->export.scan.ended && !transfer->has_hashes) {
        grid_blobs_list_needed(transfer->admin->blobs, &transfer->export.hashes);
        transfer->has_hashes = true;
    }
    transfer->offset += grid_buffer_size(&transfer->chunk);
    if (status == GRID_OK && grid_buffer_size(&transfer->chunk) == 0 && !transfer->is_whole)
        start(transfer, export_some, on_exported);
    else
        conclude(transfer,
                 status == GRID_OK && transfer->is_whole ? check_blobs(transfer) : status);
}

enum grid_status grid_handle_export(struct grid_incoming *incoming)
{
    struct grid_admin *admin = incoming->layer;
    uint64_t offset = incoming->packet.store_export.offset;
    struct grid_broker *broker;
    GRID_TRY(grid_committer_need(admin->driver, &broker));
    if (offset == 0) {
        GRID_TRY(begin(admin));
        admin->transfer->session = incoming->session;
    }
    struct grid_transfer *transfer = admin->transfer;
    if (!transfer || transfer->session != incoming->session || transfer->is_busy ||
        transfer->offset != offset)
        return grid_fail(GRID_ERR_CONFLICT, INTERRUPTED);
    grid_incoming_defer(incoming, &transfer->request);
    if (offset == 0 && admin->runtime->credential->authority) {
        grid_credential_derive(admin->runtime->credential, "backup", transfer->cluster);
        transfer->export.cluster = grid_bytes_of(transfer->cluster, sizeof transfer->cluster);
    }
    start(transfer, export_some, on_exported);
    return GRID_ERR_PENDING;
}

static enum grid_status install(struct grid_background_work *background)
{
    struct grid_transfer *transfer = owner_of(background);
    return grid_import_install(&transfer->import, &transfer->admin->replica->store,
                               &(struct grid_audit_entry){transfer->actor.text, "store restore"});
}

static void on_installed(struct grid_background_work *background, enum grid_status status)
{
    struct grid_transfer *transfer = owner_of(background);
    struct grid_admin *admin = transfer->admin;
    admin->replica->is_restoring = false;
    transfer->is_installed = status == GRID_OK;
    if (status != GRID_OK)
        grid_upload_conclude(&transfer->upload, status, NULL);
    grid_replica_reload(admin->replica);
}

void grid_transfer_note_scanned(struct grid_admin *admin, enum grid_status status)
{
    if (admin->transfer && admin->transfer->is_installed)
        grid_upload_conclude(&admin->transfer->upload, status, NULL);
}

static enum grid_status plan_nothing(struct grid_change *change, struct grid_buffer *records)
{
    (void)change, (void)records;
    return GRID_OK;
}

/* Every revocation that was asked for before this is in the registry, and no later one will be. */
static void on_barrier(struct grid_change *change, enum grid_status status)
{
    struct grid_transfer *transfer = GRID_OWNER(change, struct grid_transfer, upload.change);
    struct grid_admin *admin = transfer->admin;
    struct grid_import *import = &transfer->import;
    status = grid_within(status, "nothing was changed");
    if (status == GRID_OK && (!admin->driver->broker || admin->runtime->state != GRID_NODE_SERVING))
        status = grid_fail(GRID_ERR_CONFLICT, "the node is stopping or recovering: try again");
    if (status == GRID_OK)
        status = grid_within(grid_cluster_check_level(admin->cluster, import->registry->level),
                             "nothing was changed");
    if (status != GRID_OK) {
        grid_upload_conclude(&transfer->upload, status, NULL);
        return;
    }
    grid_log(GRID_LOG_WARN, "restoring the store from a backup");
    grid_signers_carry_over(admin->runtime->registry, import->registry, &import->records);
    grid_principals_carry_over(admin->runtime->registry, import->registry, &import->records);
    grid_list_each (standby, &admin->runtime->registry->standbys, struct grid_named_entry, link) {
        grid_named_entry_plan_put(import->registry, GRID_RECORD_STANDBY,
                                  grid_bytes_text(standby->name), standby, &import->records);
        import->registry->last_serial++;
    }
    grid_broker_mark_restored(admin->driver->broker, randombytes_random(), &import->records);
    admin->replica->store.writable = false;
    admin->replica->is_restoring = true;
    grid_committer_drop(admin->driver);
    start(transfer, install, on_installed);
}

static struct grid_transfer *restore_of(struct grid_upload *upload)
{
    return GRID_OWNER(upload, struct grid_transfer, upload);
}

static enum grid_status import_some(struct grid_upload *upload, struct grid_bytes chunk)
{
    struct grid_import *import = &restore_of(upload)->import;
    const struct grid_config *config = upload->blobs->runtime->config;
    grid_buffer_append(&import->archive.bytes, chunk);
    return grid_within(
        grid_import_absorb(import, config->data.text, config->blobs.text, chunk.size == 0),
        "nothing was changed");
}

static void on_imported(struct grid_upload *upload, enum grid_status status)
{
    if (status == GRID_OK)
        grid_upload_record(upload, grid_buffer_bytes(&restore_of(upload)->import.hashes));
    else
        grid_upload_conclude(upload, status, NULL);
}

static enum grid_status open_restore(struct grid_incoming *incoming, size_t open_count,
                                     struct grid_upload **made)
{
    struct grid_admin *admin = incoming->layer;
    GRID_TRY(begin(admin));
    assert(open_count == 0);
    admin->transfer->actor = grid_session_actor(incoming->session);
    *made = &admin->transfer->upload;
    **made = (struct grid_upload){.thread = &admin->replica->store.thread,
                                  .change = {plan_nothing, on_barrier}};
    return GRID_OK;
}

static void end_restore(struct grid_upload *upload)
{
    upload->blobs->has_garbage = true;
    end(restore_of(upload));
}

enum grid_status grid_handle_import(struct grid_incoming *incoming)
{
    static const struct grid_upload_sink sink = {open_restore, import_some,       on_imported,
                                                 end_restore,  GRID_ERR_CONFLICT, INTERRUPTED};
    struct grid_admin *admin = incoming->layer;
    struct grid_upload *upload;
    GRID_TRY(grid_upload_reach(admin->blobs, incoming, &sink, 0,
                               incoming->packet.store_import.offset, &upload));
    return grid_upload_add(upload, incoming, incoming->packet.store_import.chunk);
}
