/* The one encoder and decoder of flat structs, for packets and for stored records.
 *
 * A struct is described by its layout, a string with one letter a member: 'n' for a uint64_t, sent
 * as a varint, and 'b' for a struct grid_bytes, sent as a varint size and the bytes. Both kinds
 * are aligned alike, so the layout also gives each member's place. */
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

/* The most that grid_codec_put can write for these fields. */
size_t grid_codec_bound(const char *layout, const void *fields);

/* Writes at `to`, and returns where it stopped. */
uint8_t *grid_codec_put(uint8_t *to, const char *layout, const void *fields);

void grid_codec_append(struct grid_buffer *out, const char *layout, const void *fields);

/* The bytes members point into what the cursor reads. */
void grid_codec_get(struct grid_cursor *cursor, const char *layout, void *fields);

/* Reads the next struct of a list. False at its end, or if it is malformed. */
static inline bool grid_codec_next(struct grid_cursor *list, const char *layout, void *fields)
{
    if (list->left == 0)
        return false;
    grid_codec_get(list, layout, fields);
    return !list->failed;
}
