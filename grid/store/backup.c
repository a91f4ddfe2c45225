#include "backup.h"

enum { PIECE_SIZE = 1 << 20 };

enum grid_status grid_export_records(struct grid_export *export, struct grid_database *database)
{
    GRID_TRY(grid_database_scan(database, &export->scan));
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

enum grid_status grid_export_blobs(struct grid_export *export, const char *blob_folder)
{
    struct grid_hash hash;
    GRID_TRY(grid_buffer_status(&export->hashes));
    if (export->blob.fd < 0 && grid_buffer_size(&export->hashes) == 0) {
        grid_archive_end(&export->archive);
        return grid_buffer_status(&export->archive.bytes);
    }
    if (export->blob.fd < 0) {
        memcpy(&hash, grid_buffer_bytes(&export->hashes).data, sizeof hash);
        grid_buffer_consume(&export->hashes, sizeof hash);
        if (grid_blob_load(blob_folder, &hash, &export->blob) != GRID_OK)
            return grid_fail(GRID_ERR_DAMAGED, "%s: push that module again", grid_last_error());
        export->blob_offset = 0;
    }
    struct grid_bytes piece = grid_bytes_from(export->blob.bytes, export->blob_offset);
    piece.size = GRID_MIN(piece.size, PIECE_SIZE);
    export->blob_offset += piece.size;
    grid_archive_add(&export->archive, GRID_ARCHIVE_PIECE, piece);
    if (piece.size == 0)
        grid_sealed_fini(&export->blob);
    return grid_buffer_status(&export->archive.bytes);
}

void grid_export_fini(struct grid_export *export, struct grid_database *database)
{
    grid_scan_fini(&export->scan, database);
    grid_buffer_fini(&export->archive.bytes);
    grid_buffer_fini(&export->hashes);
    grid_sealed_fini(&export->blob);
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
    grid_records_add(&import->records, record);
    return grid_record_is_registry(record.id)
               ? grid_within(grid_registry_load(import->registry, record), "the backup is damaged")
               : GRID_OK;
}

static enum grid_status add_piece(struct grid_import *import, const char *blob_folder,
                                  struct grid_bytes piece)
{
    if (import->blob.fd < 0)
        GRID_TRY(grid_sealed_begin(&import->blob));
    GRID_TRY(grid_fd_write(import->blob.fd, "a module", piece));
    if (piece.size > 0)
        return GRID_OK;
    GRID_TRY(grid_sealed_finish(&import->blob));
    GRID_TRY(grid_blob_save(blob_folder, &import->blob));
    grid_sealed_fini(&import->blob);
    return GRID_OK;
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

enum grid_status grid_import_install(struct grid_import *import, const char *data,
                                     struct grid_database **database)
{
    GRID_TRY(commit(import));
    grid_database_close(import->database);
    grid_database_close(*database);
    import->database = *database = NULL;
    return grid_database_move(import->folder.text, data);
}

void grid_import_fini(struct grid_import *import)
{
    grid_database_close(import->database);
    if (import->folder.text[0])
        grid_folder_remove(import->folder.text);
    grid_registry_free(import->registry);
    grid_buffer_fini(&import->archive.bytes);
    grid_buffer_fini(&import->records);
    grid_sealed_fini(&import->blob);
}
