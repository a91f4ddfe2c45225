/* A growing queue of bytes: append at the back, consume from the front. A zeroed one is empty.
 * Running out of memory sticks and later appends do nothing, so a writer checks once, at the end.
 */
#pragma once

#include "bytes.h"
#include "status.h"

struct grid_buffer {
    uint8_t *memory;
    size_t start, end, capacity;
    bool failed;
};

void grid_buffer_fini(struct grid_buffer *buffer);

/* The same for a buffer that held a secret. */
void grid_buffer_wipe(struct grid_buffer *buffer);

/* Call on a block from malloc that is about to be filled. It does nothing unless that is large. */
void grid_advise_huge_pages(void *block, size_t size);

/* The slow half of grid_buffer_reserve. */
uint8_t *grid_buffer_grow(struct grid_buffer *buffer, size_t size);

/* Returns room for `size` more bytes, or NULL. Earlier pointers into the buffer become invalid. */
static inline uint8_t *grid_buffer_reserve(struct grid_buffer *buffer, size_t size)
{
    if (size < buffer->capacity - buffer->end && !buffer->failed)
        return buffer->memory + buffer->end;
    return grid_buffer_grow(buffer, size);
}

/* Keeps `size` bytes that were written into reserved room. */
static inline void grid_buffer_commit(struct grid_buffer *buffer, size_t size)
{
    buffer->end += size;
}

static inline void grid_buffer_append(struct grid_buffer *buffer, struct grid_bytes bytes)
{
    uint8_t *room = grid_buffer_reserve(buffer, bytes.size);
    if (room && bytes.size) {
        memcpy(room, bytes.data, bytes.size);
        buffer->end += bytes.size;
    }
}

static inline size_t grid_buffer_size(const struct grid_buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline struct grid_bytes grid_buffer_bytes(const struct grid_buffer *buffer)
{
    return buffer->memory ? grid_bytes_of(buffer->memory + buffer->start, grid_buffer_size(buffer))
                          : GRID_NO_BYTES;
}

/* The consumed bytes stay readable until the next append. */
static inline void grid_buffer_consume(struct grid_buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

static inline void grid_buffer_clear(struct grid_buffer *buffer)
{
    buffer->start = buffer->end = 0;
    buffer->failed = false;
}

static inline enum grid_status grid_buffer_status(const struct grid_buffer *buffer)
{
    return buffer->failed ? grid_fail_memory() : GRID_OK;
}

void grid_buffer_printf(struct grid_buffer *buffer, const char *format, ...) GRID_PRINTF(2, 3);

/* The contents as a string, valid until the buffer changes. Empty if memory ran out. */
const char *grid_buffer_text(struct grid_buffer *buffer);

/* Frees the memory of a buffer that is empty and has grown past `keep` bytes. */
static inline void grid_buffer_trim(struct grid_buffer *buffer, size_t keep)
{
    if (buffer->capacity > keep && buffer->end == 0 && !buffer->failed)
        grid_buffer_fini(buffer);
}
