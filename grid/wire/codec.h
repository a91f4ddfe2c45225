/* The one encoder and decoder of flat structs, for packets and for stored records.
 *
 * A struct is described by its layout, a string with one letter a member: 'n' for a uint64_t, sent
 * as a varint, and 'b' for a struct grid_bytes, sent as a varint size and the bytes. Both kinds
 * are aligned alike, so the layout also gives each member's place. The last letter may be 't', for
 * bytes that run to the end and so have no size: a tail (tail.h). */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Fields are listed once, as NUMBER(name) and BYTES(name), and expanded with each of these. */
#define GRID_NUMBER_MEMBER(name) uint64_t name;
#define GRID_BYTES_MEMBER(name) struct grid_bytes name;
#define GRID_NUMBER_LETTER(name) "n"
#define GRID_BYTES_LETTER(name) "b"
#define GRID_MEMBERS(FIELDS) FIELDS(GRID_NUMBER_MEMBER, GRID_BYTES_MEMBER)
#define GRID_LAYOUT(FIELDS) FIELDS(GRID_NUMBER_LETTER, GRID_BYTES_LETTER)

static inline size_t grid_varint_size(uint64_t number)
{
    return (size_t)(70 - __builtin_clzll(number | 1)) / 7;
}

/* The loops below are unrolled where the compiler sees the layout, which gains a tenth on pipelined
 * calls. Clang warns wherever it cannot, and under a sanitizer it only slows the build. */
#if defined __clang__ || defined __SANITIZE_ADDRESS__
#define GRID_UNROLLED static inline
#define GRID_UNROLL
#else
#define GRID_UNROLLED __attribute__((always_inline)) static inline
#define GRID_UNROLL _Pragma("GCC unroll 16")
#endif
#define GRID_EACH_LETTER(letter, layout)                                             \
    GRID_UNROLL for (const char *letter = (layout), *end_ = letter + strlen(letter); \
                     letter < end_; letter++)

enum { GRID_VARINT_MAX = 10 };

static inline size_t grid_member_size(char letter)
{
    return letter == 'n' ? sizeof(uint64_t) : sizeof(struct grid_bytes);
}

/* The most that grid_codec_put can write for these fields. */
GRID_UNROLLED size_t grid_codec_bound(const char *layout, const void *fields)
{
    size_t size = 0;
    GRID_EACH_LETTER (letter, layout) {
        size += GRID_VARINT_MAX + (*letter == 'n' ? 0 : ((const struct grid_bytes *)fields)->size);
        fields = (const char *)fields + grid_member_size(*letter);
    }
    return size;
}

static inline uint8_t *grid_varint_put(uint8_t *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (uint8_t)(number | 0x80);
    *to++ = (uint8_t)number;
    return to;
}

/* Writes at `to`, and returns where it stopped. */
GRID_UNROLLED uint8_t *grid_codec_put(uint8_t *to, const char *layout, const void *fields)
{
    GRID_EACH_LETTER (letter, layout) {
        const struct grid_bytes *bytes = fields;
        if (*letter != 't')
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it cannot follow a layout */
            to = grid_varint_put(to, *letter == 'b' ? bytes->size : *(const uint64_t *)fields);
        if (*letter != 'n' && bytes->size > 0)
            to = mempcpy(to, bytes->data, bytes->size);
        fields = (const char *)fields + grid_member_size(*letter);
    }
    return to;
}

GRID_UNROLLED void grid_codec_append(struct grid_buffer *out, const char *layout,
                                     const void *fields)
{
    uint8_t *room = grid_buffer_reserve(out, grid_codec_bound(layout, fields));
    if (room)
        grid_buffer_commit(out, (size_t)(grid_codec_put(room, layout, fields) - room));
}

/* The bytes members point into what the cursor reads. */
GRID_UNROLLED void grid_codec_get(struct grid_cursor *cursor, const char *layout, void *fields)
{
    struct grid_cursor local = *cursor; /* stays in registers, as no field can alias it */
    GRID_EACH_LETTER (letter, layout) {
        uint64_t number = *letter == 't' ? local.left : grid_cursor_varint(&local);
        if (*letter == 'n')
            *(uint64_t *)fields = number;
        else
            *(struct grid_bytes *)fields = grid_cursor_take(&local, number);
        fields = (char *)fields + grid_member_size(*letter);
    }
    *cursor = local;
}

/* Reads a struct from bytes, and returns whether they are just that. */
GRID_UNROLLED bool grid_codec_decode(struct grid_bytes bytes, const char *layout, void *fields)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    grid_codec_get(&cursor, layout, fields);
    return grid_cursor_done(&cursor);
}

/* Reads the next struct of a list. False at its end, or if it is malformed. */
GRID_UNROLLED bool grid_codec_next(struct grid_cursor *list, const char *layout, void *fields)
{
    if (list->left == 0)
        return false;
    grid_codec_get(list, layout, fields);
    return !list->failed;
}
