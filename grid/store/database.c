#include "database.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#define MARK_NAME "store.mark"

enum { APPLICATION_ID = 0x47726964 /* "Grid" */, CHECKPOINT_PAGES = 2000 };

/* The file can shrink only if auto_vacuum comes before the first table and the log. Checkpoints are
 * ours to run, because automatic ones hide a failed sync. */
static const char settings_sql[] = "PRAGMA auto_vacuum = INCREMENTAL;"
                                   "PRAGMA journal_mode = WAL;"
                                   "PRAGMA synchronous = FULL;"
                                   "PRAGMA cell_size_check = ON;";

static const char schema_sql[] =
    "BEGIN;"
    "CREATE TABLE records (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, body BLOB NOT NULL);"
    "CREATE TABLE progress (epoch INTEGER NOT NULL, commit_number INTEGER NOT NULL);"
    "INSERT INTO progress VALUES (0, 0);"
    "PRAGMA application_id = %d;"
    "PRAGMA user_version = %d;"
    "COMMIT;";

enum statement { BEGIN, COMMIT, ADVANCE, PUT, DELETE, READ, STATEMENT_COUNT };

static const char *const statements_sql[STATEMENT_COUNT] = {
    [BEGIN] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [ADVANCE] = "UPDATE progress SET epoch = ?2, commit_number = ?3 WHERE epoch = ?1",
    [PUT] = "INSERT OR REPLACE INTO records VALUES (?1, ?2, ?3)",
    [DELETE] = "DELETE FROM records WHERE id = ?1",
    [READ] = "SELECT id, checksum, body FROM records WHERE id BETWEEN ?1 AND ?2 ORDER BY id",
};

struct grid_database {
    sqlite3 *sql;
    sqlite3_stmt *statements[STATEMENT_COUNT];
    struct grid_path path, mark_path;
    int mark_fd;
    int64_t epoch, commit_number;
    int log_pages;
};

static enum grid_status check(const struct grid_database *database, int result)
{
    int code = result & 0xff;
    if (code == SQLITE_OK || code == SQLITE_DONE || code == SQLITE_ROW)
        return GRID_OK;
    return grid_fail(code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? GRID_ERR_DAMAGED
                     : code == SQLITE_FULL                           ? GRID_ERR_FULL
                                                                     : GRID_ERR_SYSTEM,
                     "the store %s: %s", database->path.text, sqlite3_errstr(result));
}

static enum grid_status execute(struct grid_database *database, const char *sql)
{
    return check(database, sql ? sqlite3_exec(database->sql, sql, NULL, NULL, NULL) : SQLITE_NOMEM);
}

static enum grid_status query(struct grid_database *database, const char *sql, int64_t *number)
{
    sqlite3_stmt *statement;
    GRID_TRY(check(database, sqlite3_prepare_v2(database->sql, sql, -1, &statement, NULL)));
    int result = sqlite3_step(statement);
    *number = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    return check(database, result == SQLITE_DONE ? SQLITE_CORRUPT : result);
}

static enum grid_status run(struct grid_database *database, enum statement which)
{
    int result = sqlite3_step(database->statements[which]);
    sqlite3_reset(database->statements[which]);
    return check(database, result);
}

/* Keyed by the id, so that a record under the wrong id fails too. */
static int64_t checksum(struct grid_record record)
{
    uint64_t key[2] = {record.id, 0};
    int64_t sum;
    crypto_shorthash((uint8_t *)&sum, record.body.size ? record.body.data : "", record.body.size,
                     (const uint8_t *)key);
    return sum;
}

static enum grid_status apply(struct grid_database *database, struct grid_record record)
{
    enum statement which = record.body.size > 0 ? PUT : DELETE;
    sqlite3_stmt *statement = database->statements[which];
    sqlite3_bind_int64(statement, 1, (int64_t)record.id);
    if (which == PUT) {
        sqlite3_bind_int64(statement, 2, checksum(record));
        sqlite3_bind_blob64(statement, 3, record.body.data, record.body.size, SQLITE_STATIC);
    }
    return run(database, which);
}

/* Damage to SQLite's log silently drops the commits after it, so the last commit's number is also
 * kept outside. It needs no sync: a mark that lags only proves less. */
static enum grid_status write_mark(struct grid_database *database)
{
    int64_t mark[2] = {database->commit_number, ~database->commit_number};
    if (pwrite(database->mark_fd, mark, sizeof mark, 0) != sizeof mark)
        return grid_fail_errno("cannot write %s", database->mark_path.text);
    return GRID_OK;
}

static enum grid_status check_mark(struct grid_database *database)
{
    int64_t mark[2];
    database->mark_fd = open(database->mark_path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (database->mark_fd < 0)
        return grid_fail_errno("cannot open %s", database->mark_path.text);
    if (pread(database->mark_fd, mark, sizeof mark, 0) != sizeof mark || mark[0] != ~mark[1] ||
        mark[0] <= database->commit_number)
        return GRID_OK;
    return grid_fail(GRID_ERR_DAMAGED,
                     "the store %s ends at commit %" PRId64 ", but had reached %" PRId64
                     ": it is damaged or an old copy. To go on without the lost changes, delete %s",
                     database->path.text, database->commit_number, mark[0],
                     database->mark_path.text);
}

static enum grid_status transact(struct grid_database *database, int64_t epoch,
                                 struct grid_bytes records)
{
    sqlite3_stmt *advance = database->statements[ADVANCE];
    sqlite3_bind_int64(advance, 1, database->epoch);
    sqlite3_bind_int64(advance, 2, epoch);
    sqlite3_bind_int64(advance, 3, database->commit_number + 1);
    GRID_TRY(run(database, BEGIN));
    GRID_TRY(run(database, ADVANCE));
    if (sqlite3_changes(database->sql) != 1)
        return grid_fail(GRID_ERR_CONFLICT, "the store %s has another writer", database->path.text);

    struct grid_cursor cursor = grid_cursor_over(records);
    for (struct grid_record record; grid_records_next(&cursor, &record);)
        GRID_TRY(apply(database, record));
    GRID_TRY(run(database, COMMIT));
    database->epoch = epoch;
    database->commit_number++;
    return write_mark(database);
}

enum grid_status grid_database_commit(struct grid_database *database, struct grid_bytes records)
{
    GRID_TRY(transact(database, database->epoch, records));
    if (database->log_pages < CHECKPOINT_PAGES)
        return GRID_OK;
    return check(database, sqlite3_wal_checkpoint_v2(database->sql, NULL, SQLITE_CHECKPOINT_RESTART,
                                                     NULL, NULL));
}

enum grid_status grid_database_read(struct grid_database *database, uint64_t first, uint64_t last,
                                    size_t size, struct grid_buffer *records)
{
    sqlite3_stmt *read = database->statements[READ];
    sqlite3_bind_int64(read, 1, (int64_t)first);
    sqlite3_bind_int64(read, 2, (int64_t)GRID_MIN(last, INT64_MAX));
    enum grid_status status = GRID_OK;
    int result = SQLITE_OK;
    while (status == GRID_OK && grid_buffer_size(records) < size &&
           (result = sqlite3_step(read)) == SQLITE_ROW) {
        struct grid_record record = {.id = (uint64_t)sqlite3_column_int64(read, 0)};
        record.body.data = sqlite3_column_blob(read, 2);
        record.body.size = (size_t)sqlite3_column_bytes(read, 2);
        if (sqlite3_column_int64(read, 1) != checksum(record))
            status = grid_fail(GRID_ERR_DAMAGED,
                               "the store %s is damaged: record %#" PRIx64 " fails its checksum",
                               database->path.text, record.id);
        grid_records_add(records, record);
    }
    sqlite3_reset(read);
    GRID_TRY(status);
    GRID_TRY(check(database, result));
    return grid_buffer_status(records);
}

/* Having a hook turns the automatic checkpoints off. */
static int on_log_grown(void *context, sqlite3 *sql, const char *name, int pages)
{
    (void)sql, (void)name;
    ((struct grid_database *)context)->log_pages = pages;
    return SQLITE_OK;
}

static enum grid_status check_format(struct grid_database *database)
{
    int64_t application, format, table_count;
    GRID_TRY(execute(database, "PRAGMA locking_mode = EXCLUSIVE"));
    GRID_TRY(query(database, "PRAGMA application_id", &application));
    GRID_TRY(query(database, "PRAGMA user_version", &format));
    GRID_TRY(query(database, "SELECT count(*) FROM sqlite_schema", &table_count));
    if (table_count > 0 && application != APPLICATION_ID)
        return grid_fail(GRID_ERR_DAMAGED, "%s is not a grid's store", database->path.text);
    if (format > GRID_STORE_FORMAT)
        return grid_fail(GRID_ERR_INVALID,
                         "the store %s has format %" PRId64
                         ", and this gridd reads up to %d: upgrade it",
                         database->path.text, format, GRID_STORE_FORMAT);
    GRID_TRY(execute(database, settings_sql));
    if (table_count > 0)
        return GRID_OK;
    char *sql = sqlite3_mprintf(schema_sql, APPLICATION_ID, GRID_STORE_FORMAT);
    enum grid_status status = execute(database, sql);
    sqlite3_free(sql);
    return status;
}

static enum grid_status start(struct grid_database *database, const char *folder)
{
    GRID_TRY(grid_path_format(&database->path, "%s/" GRID_DATABASE_NAME, folder));
    GRID_TRY(grid_path_format(&database->mark_path, "%s/" MARK_NAME, folder));
    GRID_TRY(check(database, sqlite3_open_v2(database->path.text, &database->sql,
                                             SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE |
                                                 SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE,
                                             NULL)));
    sqlite3_wal_hook(database->sql, on_log_grown, database);
    GRID_TRY(check_format(database));
    GRID_TRY(query(database, "SELECT epoch FROM progress", &database->epoch));
    GRID_TRY(query(database, "SELECT commit_number FROM progress", &database->commit_number));
    GRID_TRY(check_mark(database));
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        GRID_TRY(check(database, sqlite3_prepare_v3(database->sql, statements_sql[i], -1,
                                                    SQLITE_PREPARE_PERSISTENT,
                                                    &database->statements[i], NULL)));
    return transact(database, database->epoch + 1, GRID_NO_BYTES);
}

enum grid_status grid_database_open(const char *folder, struct grid_database **database)
{
    *database = calloc(1, sizeof **database);
    if (!*database)
        return grid_fail_memory();
    (*database)->mark_fd = -1;
    enum grid_status status = start(*database, folder);
    if (status != GRID_OK) {
        grid_database_close(*database);
        *database = NULL;
    }
    return status;
}

void grid_database_close(struct grid_database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(database->statements[i]);
    sqlite3_close(database->sql); /* which rolls back a transaction that failed midway */
    grid_fd_close(&database->mark_fd);
    free(database);
}
