/* A store in memory: the model against which the fuzz targets check a real one. */
#pragma once

#include "store/database.h"

/* A zeroed one is empty. */
struct shelf {
    struct grid_buffer records; /* in order of id */
};

/* As grid_database_commit. `found` may be NULL. */
void shelf_commit(struct shelf *shelf, struct grid_bytes records, struct grid_buffer *found);

/* Aborts unless the database has just the same records. */
void shelf_expect_like(const struct shelf *shelf, struct grid_database *database);
