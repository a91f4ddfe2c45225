#include "backup.h"

#include <assert.h>
#include <time.h>

static void add_origin(struct grid_export *export)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer record = {0};
    _Static_assert(GRID_ARCHIVE_ORIGIN_ID >> GRID_RECORD_KIND_SHIFT == GRID_RECORD_STANDBY,
                   "every release leaves standbys out of a restore");
    grid_records_add(&record, (struct grid_record){GRID_ARCHIVE_ORIGIN_ID, export->cluster});
    grid_archive_add(&export->archive, GRID_ARCHIVE_RECORD, grid_buffer_bytes(&record));
    export->archive.bytes.failed |= record.failed;
}

enum grid_status grid_export_records(struct grid_export *export, struct grid_database *database)
{
    GRID_TRY(grid_database_scan(database, &export->scan));
    if (export->archive.started && export->archive.level != grid_database_level(database))
        return grid_fail(GRID_ERR_CONFLICT, "the store's format rose as it was read: try again");
    export->archive.level = grid_database_level(database);
    if (!export->archive.started && export->cluster.size > 0)
        add_origin(export);
    struct grid_bytes rest = grid_buffer_bytes(&export->scan.records);
    struct grid_cursor cursor = grid_cursor_over(rest);
    for (struct grid_record record; grid_records_next(&cursor, &record);) {
        size_t size = rest.size - cursor.left;
        grid_archive_add(&export->archive, GRID_ARCHIVE_RECORD, grid_bytes_of(rest.data, size));
        rest = grid_bytes_from(rest, size);
    }
    grid_buffer_clear(&export->scan.records);
    return grid_buffer_status(&export->archive.bytes);
}

/* A restore names each blob by its own hash, so a damaged one cannot pass for another. */
static void end_blob(struct grid_export *export, const struct grid_hash *hash, bool is_read)
{
    struct grid_hash found;
    export->archive.bytes.failed |= grid_hasher_finish(&export->hasher, &found) != GRID_OK;
    if (is_read || export->blob_offset > 0)
        grid_archive_add(&export->archive, GRID_ARCHIVE_PIECE, GRID_NO_BYTES);
    if (!is_read || !grid_hash_equal(&found, hash))
        grid_buffer_append(&export->missing, grid_bytes_of(hash, sizeof *hash));
    export->blob_offset = 0;
    grid_buffer_consume(&export->hashes, sizeof *hash);
}

static void add_next_piece(struct grid_export *export, const char *blob_folder)
{
    const struct grid_hash *hash = grid_buffer_bytes(&export->hashes).data;
    grid_buffer_clear(&export->piece);
    bool is_read =
        grid_blob_read(blob_folder, hash, export->blob_offset, &export->piece) == GRID_OK;
    if (export->piece.end == 0) {
        end_blob(export, hash, is_read);
        return;
    }
    grid_hasher_add(&export->hasher, grid_buffer_bytes(&export->piece));
    export->blob_offset += export->piece.end;
    grid_archive_add(&export->archive, GRID_ARCHIVE_PIECE, grid_buffer_bytes(&export->piece));
}

enum grid_status grid_export_blobs(struct grid_export *export, const char *blob_folder)
{
    GRID_TRY(grid_buffer_status(&export->hashes));
    if (grid_buffer_size(&export->hashes) == 0)
        grid_archive_end(&export->archive);
    else
        add_next_piece(export, blob_folder);
    GRID_TRY(grid_buffer_status(&export->piece));
    GRID_TRY(grid_buffer_status(&export->missing));
    return grid_buffer_status(&export->archive.bytes);
}

void grid_export_fini(struct grid_export *export, struct grid_database *database)
{
    grid_scan_fini(&export->scan, database);
    grid_buffer_fini(&export->archive.bytes);
    grid_buffer_fini(&export->hashes);
    grid_buffer_fini(&export->missing);
    grid_buffer_fini(&export->piece);
    grid_hasher_fini(&export->hasher);
}

static enum grid_status begin_import(struct grid_import *import, const char *data)
{
    GRID_TRY(grid_path_format(&import->folder, "%s/" GRID_RESTORE_NAME, data));
    GRID_TRY(grid_folder_remove(import->folder.text));
    GRID_TRY(grid_folder_make(import->folder.text, 0700));
    GRID_TRY(grid_registry_new(NULL, 0, &import->registry));
    return grid_database_open(import->folder.text, &import->database);
}

static enum grid_status add_record(struct grid_import *import, struct grid_bytes encoded)
{
    struct grid_cursor cursor = grid_cursor_over(encoded);
    struct grid_record record;
    if (!grid_records_next(&cursor, &record) || cursor.left > 0 || (record.id & GRID_RECORD_READ))
        return grid_fail(GRID_ERR_DAMAGED, "the backup is damaged: a record is malformed");
    if (grid_record_kind(record.id) == GRID_RECORD_STANDBY)
        return GRID_OK; /* the machines are those of today */
    grid_records_add(&import->records, record);
    return grid_record_is_registry(record.id)
               ? grid_within(grid_registry_replay(import->registry, record),
                             "the backup is damaged")
               : GRID_OK;
}

static enum grid_status add_piece(struct grid_import *import, const char *blob_folder,
                                  struct grid_bytes piece)
{
    struct grid_hash hash;
    GRID_TRY(grid_blob_writer_add(&import->blob, import->folder.text, piece));
    if (piece.size > 0)
        return GRID_OK;
    GRID_TRY(grid_blob_writer_finish(&import->blob, blob_folder, &hash, false));
    grid_blob_writer_fini(&import->blob);
    grid_buffer_append(&import->hashes, grid_bytes_of(&hash, sizeof hash));
    return grid_buffer_status(&import->hashes);
}

static enum grid_status commit(struct grid_import *import)
{
    GRID_TRY(grid_buffer_status(&import->records));
    GRID_TRY(grid_database_commit(import->database, grid_buffer_bytes(&import->records), NULL));
    grid_buffer_clear(&import->records);
    return GRID_OK;
}

enum grid_status grid_import_absorb(struct grid_import *import, const char *data,
                                    const char *blob_folder, bool is_whole)
{
    struct grid_frame entry;
    enum grid_status status;
    GRID_TRY(grid_buffer_status(&import->archive.bytes));
    if (!import->database)
        GRID_TRY(begin_import(import, data));
    while ((status = grid_archive_take(&import->archive, is_whole, &entry)) == GRID_OK)
        GRID_TRY(entry.type == GRID_ARCHIVE_RECORD ? add_record(import, entry.body)
                                                   : add_piece(import, blob_folder, entry.body));
    if (status != GRID_ERR_PENDING && status != GRID_ERR_EMPTY)
        return status;
    if (grid_database_room(import->database) < grid_buffer_size(&import->records))
        return grid_fail(
            GRID_ERR_FULL,
            "the node's disk has no room for the backup beside the store that it replaces");
    return commit(import);
}

/* Adds the store's audit log from where it differs from the backup's, a page at a time. */
static enum grid_status carry_over_audit(struct grid_import *import, struct grid_database *current)
{
    uint64_t own_id = grid_record_id(GRID_RECORD_AUDIT, 0), their_id = own_id;
    for (bool have_diverged = false;;) {
        GRID_CLEANUP(grid_buffer_fini) struct grid_buffer own_page = {0}, their_page = {0};
        GRID_TRY(grid_database_read_kind(current, &own_id, GRID_AUDIT_PAGE, &own_page));
        if (own_page.end == 0)
            return GRID_OK;
        if (!have_diverged)
            GRID_TRY(
                grid_database_read_kind(import->database, &their_id, GRID_AUDIT_PAGE, &their_page));
        struct grid_cursor own = grid_cursor_over(grid_buffer_bytes(&own_page));
        struct grid_cursor theirs = grid_cursor_over(grid_buffer_bytes(&their_page));
        for (struct grid_record record = {0}, other = {0}; grid_records_next(&own, &record);) {
            have_diverged = have_diverged || !grid_records_next(&theirs, &other) ||
                            !grid_bytes_equal(record.body, other.body);
            if (!have_diverged)
                continue;
            record.id = grid_record_id(GRID_RECORD_AUDIT, ++import->registry->last_serial);
            grid_records_add(&import->records, record);
        }
        if (have_diverged)
            GRID_TRY(commit(import));
    }
}

enum grid_status grid_import_install(struct grid_import *import, struct grid_store *store,
                                     const struct grid_audit_entry *audit_entry)
{
    assert(import->database && import->registry);
    GRID_TRY(carry_over_audit(import, store->database));
    GRID_TRY(
        grid_audit_plan(import->registry, audit_entry, (uint64_t)time(NULL), &import->records));
    GRID_TRY(commit(import));
    if (store->etcd_log.settings)
        return grid_etcd_log_replace(&store->etcd_log, import->database);
    grid_database_close(import->database);
    grid_database_close(store->database);
    import->database = store->database = NULL;
    return grid_database_move(import->folder.text, store->folder);
}

void grid_import_fini(struct grid_import *import)
{
    grid_database_close(import->database);
    if (import->folder.text[0])
        grid_folder_remove(import->folder.text);
    grid_registry_free(import->registry);
    grid_buffer_fini(&import->archive.bytes);
    grid_buffer_fini(&import->records);
    grid_buffer_fini(&import->hashes);
    grid_blob_writer_fini(&import->blob);
}
