/* Blobs: immutable files named by hash, and sealed copies of them in memory. Every call blocks, so
 * a node runs them as background work. */
#pragma once

#include "base/file.h"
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

bool grid_blob_exists(const char *folder, const struct grid_hash *hash);

/* Marks it as used now. Fails with GRID_ERR_NOT_FOUND if it is not here. */
enum grid_status grid_blob_touch(const char *folder, const struct grid_hash *hash);

enum { GRID_BLOB_PIECE_SIZE = 1 << 20 };

/* Appends a piece, unchecked. It is shorter only at the end. Fails as grid_blob_touch does. */
enum grid_status grid_blob_read(const char *folder, const struct grid_hash *hash, uint64_t offset,
                                struct grid_buffer *out);

/* A blob of any size that is arriving. Start with it zeroed. */
struct grid_blob_writer {
    struct grid_path draft; /* empty until the first piece */
    int fd;
    uint64_t size;
    struct grid_hasher hasher;
};

/* The draft lies in `scratch`, which must be on the blobs' file system. */
enum grid_status grid_blob_writer_add(struct grid_blob_writer *writer, const char *scratch,
                                      struct grid_bytes piece);

/* The same for a caller that gives the piece to writer->hasher itself, as on another thread. */
enum grid_status grid_blob_writer_write(struct grid_blob_writer *writer, const char *scratch,
                                        struct grid_bytes piece);

/* Stores it durably. With `is_expected`, it must have *hash, which is otherwise set. */
enum grid_status grid_blob_writer_finish(struct grid_blob_writer *writer, const char *folder,
                                         struct grid_hash *hash, bool is_expected);

/* Leaves it zeroed. */
void grid_blob_writer_fini(struct grid_blob_writer *writer);

/* What a sweep leaves: the blobs of `needed`, and those of `wanted` that were used in the last
 * `idle_ms`. Both are lists of hashes, which it sorts. */
struct grid_keep {
    struct grid_buffer needed, wanted;
    uint64_t idle_ms;
};

enum grid_status grid_blobs_sweep(const char *folder, struct grid_keep *keep);
