/* A reply can be neither refused nor dropped, and any number of clients may leave a large one
 * unread. So while the node is overfull, outboxes move to files that have no name. */
#pragma once

#include "base/buffer.h"

/* A queue of bytes on disk. A zeroed one is empty. */
struct grid_spill {
    uint64_t start, size;
    int fd; /* open unless it is empty */
    bool has_failed;
};

/* Empties the buffer into it. Once that has failed, as on a full disk, it does nothing. */
void grid_spill_take(struct grid_spill *spill, const char *folder, struct grid_buffer *buffer);

/* Reads up to `size` bytes, from `offset` on. It gives none after an error. */
struct grid_bytes grid_spill_read(const struct grid_spill *spill, uint64_t offset, void *room,
                                  size_t size);

/* Drops up to `size` bytes from the front, and returns how many. */
uint64_t grid_spill_consume(struct grid_spill *spill, uint64_t size);
