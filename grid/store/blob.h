/* Blobs: immutable files named by hash, and sealed copies of them in memory. Every call blocks, so
 * a node runs them as errands. */
#pragma once

#include "module/signature.h"

/* Bytes that nobody can change any more, so that what was checked is what gets used. */
struct grid_sealed {
    int fd;
    struct grid_bytes bytes; /* mapped, until grid_sealed_unmap */
    struct grid_digest digest;
};

/* An empty memory file to fill and then seal. */
enum grid_status grid_sealed_begin(struct grid_sealed *sealed);

/* Seals, maps and hashes it. */
enum grid_status grid_sealed_finish(struct grid_sealed *sealed);

void grid_sealed_unmap(struct grid_sealed *sealed);
void grid_sealed_fini(struct grid_sealed *sealed);

/* Writes it durably, over any copy that is there, since that may be damaged. */
enum grid_status grid_blob_save(const char *folder, const struct grid_sealed *sealed);

/* Fails with GRID_ERR_DAMAGED unless the file has the hash that names it. Even on failure,
 * `sealed` is for grid_sealed_fini. */
enum grid_status grid_blob_load(const char *folder, const struct grid_hash *hash,
                                struct grid_sealed *sealed);

/* Deletes every file but the blobs of these hashes, which it sorts. */
enum grid_status grid_blobs_sweep(const char *folder, struct grid_hash *keep, size_t count);
