/* The records in SQLite. Every call blocks, and all must come from one thread at a time. */
#pragma once

#include "base/file.h"
#include "service/records.h"

#define GRID_DATABASE_NAME "store.db"

/* Rises whenever an older program would misread the tables or a record. */
enum { GRID_STORE_FORMAT = 1 };

struct grid_database;

/* Opens or makes the store in a folder, and commits a new epoch, on which every later commit is
 * conditional. It refuses a store that is newer in format, or older than the one last used here. */
enum grid_status grid_database_open(const char *folder, struct grid_database **database);
void grid_database_close(struct grid_database *database);

/* Applies the records in one synced transaction. After a failure they may or may not be there. */
enum grid_status grid_database_commit(struct grid_database *database, struct grid_bytes records);

/* Appends records with ids from `first` to `last`, in order, and stops once past `size` bytes. One
 * that fails its checksum gives GRID_ERR_DAMAGED. */
enum grid_status grid_database_read(struct grid_database *database, uint64_t first, uint64_t last,
                                    size_t size, struct grid_buffer *records);
