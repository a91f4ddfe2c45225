/* The one way to read bytes that came from a socket, a file or a worker. Failure sticks and later
 * reads yield zero, so a decoder reads its fields and checks once, before it uses them. */
#pragma once

#include "bytes.h"

struct grid_cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct grid_cursor grid_cursor_over(struct grid_bytes bytes)
{
    return (struct grid_cursor){.at = bytes.data, .left = bytes.size};
}

static inline struct grid_bytes grid_cursor_take(struct grid_cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->left) {
        cursor->failed = true;
        return GRID_NO_BYTES;
    }
    struct grid_bytes taken = {cursor->at, size};
    if (size > 0) {
        cursor->at += size;
        cursor->left -= size;
    }
    return taken;
}

static inline void grid_cursor_copy(struct grid_cursor *cursor, void *to, size_t size)
{
    if (!grid_bytes_to_array(grid_cursor_take(cursor, size), to, size))
        memset(to, 0, size);
}

/* A little-endian number of up to eight bytes. */
static inline uint64_t grid_cursor_fixed(struct grid_cursor *cursor, size_t size)
{
    uint64_t number = 0;
    grid_cursor_copy(cursor, &number, size);
    return number;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie");

/* Returns how many of the bytes it takes, or zero if they hold no whole one. */
static inline size_t grid_varint_read(const uint8_t *at, size_t left, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < left && (i < 9 || at[i] <= 1); i++) {
        *number |= (uint64_t)(at[i] & 0x7f) << 7 * i;
        if (at[i] < 0x80)
            return i + 1;
    }
    return *number = 0;
}

/* Seven bits a byte, low bits first; the top bit says that more follow. */
__attribute__((always_inline)) static inline uint64_t grid_cursor_varint(struct grid_cursor *cursor)
{
    if (__builtin_expect(cursor->left > 0 && !cursor->failed && *cursor->at < 0x80, true)) {
        cursor->left--;
        return *cursor->at++;
    }
    uint64_t number;
    size_t size = grid_varint_read(cursor->at, cursor->failed ? 0 : cursor->left, &number);
    cursor->failed = size == 0;
    grid_cursor_take(cursor, size);
    return number;
}

/* Whether every read succeeded and nothing is left over. */
static inline bool grid_cursor_done(const struct grid_cursor *cursor)
{
    return !cursor->failed && cursor->left == 0;
}
