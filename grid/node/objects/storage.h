/* Where objects lie: in memfds up to the node's budget, and past that in files. Whatever could
 * block is done on the layer's thread, in the order asked. */
#pragma once

#include "objects.h"

/* Gives it a segment for `size` bytes, which in memory has the `wanted` capacity if that is more.
 */
enum grid_status grid_storage_take(struct grid_object *object, uint64_t size, uint64_t wanted,
                                   bool may_spill);
void grid_storage_free(struct grid_object *object);

/* After this no new mapping and no write can change one that is in memory. */
enum grid_status grid_storage_seal(const struct grid_object *object);

/* The caller sets on_done and the object, which it keeps pinned. */
struct grid_object_io {
    void (*on_done)(struct grid_object_io *io, enum grid_status status);
    struct grid_object *object;
    uint64_t offset, size;
    struct grid_buffer bytes; /* what was read or is to be written; the caller's to free */
    int fd;                   /* what was opened; the caller's to close */
    struct grid_background_work background;
};

void grid_storage_read(struct grid_object_io *io);
void grid_storage_write(struct grid_object_io *io);

/* For one that is on disk. */
void grid_storage_open(struct grid_object_io *io, bool for_writing);
