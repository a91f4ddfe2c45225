/* Values in CBOR, written and read one item at a time with no tree in between. A value's codec does
 * little else, so what it calls for each item is inline. */
#pragma once

#include <grid/value.h>

#include <endian.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "short_text.h"

/* The top three bits of an item's first byte. */
enum grid_major {
    GRID_MAJOR_UNSIGNED = 0x00,
    GRID_MAJOR_NEGATIVE = 0x20,
    GRID_MAJOR_BYTES = 0x40,
    GRID_MAJOR_TEXT = 0x60,
    GRID_MAJOR_ARRAY = 0x80,
    GRID_MAJOR_OBJECT = 0xa0,
    GRID_MAJOR_TAG = 0xc0,
    GRID_MAJOR_SIMPLE = 0xe0
};

/* The other five are a small number, or the width of the number that follows. */
enum { GRID_CBOR_8_BITS = 24, GRID_CBOR_16_BITS, GRID_CBOR_32_BITS, GRID_CBOR_64_BITS };
enum { GRID_CBOR_UNCOUNTED = 31, GRID_CBOR_END = 0xff };
enum { GRID_CBOR_FALSE = 0xf4, GRID_CBOR_TRUE, GRID_CBOR_NULL };

enum { GRID_CBOR_HEAD_MAX = 9, GRID_CBOR_SLACK = 2 * GRID_CBOR_HEAD_MAX };
enum { GRID_NDARRAY_TAG = 0x67726964 }; /* "grid" */

/* Writing into room for a head. Each returns the end of what it wrote. */

static inline uint8_t *grid_cbor_write_wide(uint8_t *at, unsigned first, uint64_t number,
                                            size_t size)
{
    uint64_t swapped = htobe64(number << (64 - 8 * size));
    *at = (uint8_t)first;
    memcpy(at + 1, &swapped, sizeof swapped);
    return at + 1 + size;
}

static inline uint8_t *grid_cbor_write_head(uint8_t *at, enum grid_major major, uint64_t number)
{
    if (number < GRID_CBOR_8_BITS) {
        *at = (uint8_t)(major | number);
        return at + 1;
    }
    unsigned width = (number > UINT8_MAX) + (number > UINT16_MAX) + (number > UINT32_MAX);
    return grid_cbor_write_wide(at, major | (GRID_CBOR_8_BITS + width), number, 1U << width);
}

static inline uint8_t *grid_cbor_write_i64(uint8_t *at, int64_t value)
{
    return grid_cbor_write_head(at, value < 0 ? GRID_MAJOR_NEGATIVE : GRID_MAJOR_UNSIGNED,
                                value < 0 ? ~(uint64_t)value : (uint64_t)value);
}

static inline uint8_t *grid_cbor_write_f64(uint8_t *at, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return grid_cbor_write_wide(at, GRID_MAJOR_SIMPLE | GRID_CBOR_64_BITS, bits, sizeof bits);
}

/* Appending to a buffer */

void grid_cbor_put_null(struct grid_buffer *out);
void grid_cbor_put_bool(struct grid_buffer *out, bool value);
void grid_cbor_put_u64(struct grid_buffer *out, uint64_t value);
void grid_cbor_put_i64(struct grid_buffer *out, int64_t value);
void grid_cbor_put_f64(struct grid_buffer *out, double value);
void grid_cbor_put_text(struct grid_buffer *out, struct grid_bytes text);
void grid_cbor_put_bytes(struct grid_buffer *out, struct grid_bytes bytes);

/* An array of the `count` values that follow, or an object of so many fields. */
void grid_cbor_put_array(struct grid_buffer *out, size_t count);
void grid_cbor_put_object(struct grid_buffer *out, size_t count);

/* An array or object of whatever follows, up to the matching grid_cbor_end. */
void grid_cbor_begin_array(struct grid_buffer *out);
void grid_cbor_begin_object(struct grid_buffer *out);
void grid_cbor_end(struct grid_buffer *out);

/* The fields of an object. A NULL text, and a limit of zero, are written as null. */
void grid_cbor_field(struct grid_buffer *out, const char *name);
void grid_cbor_field_bool(struct grid_buffer *out, const char *name, bool value);
void grid_cbor_field_u64(struct grid_buffer *out, const char *name, uint64_t value);
void grid_cbor_field_limit(struct grid_buffer *out, const char *name, uint64_t value);
void grid_cbor_field_text(struct grid_buffer *out, const char *name, const char *text);
void grid_cbor_field_texts(struct grid_buffer *out, const char *name, const char *const *texts,
                           size_t count);

enum grid_token_kind {
    GRID_TOKEN_INVALID, /* malformed, cut short, or a part of CBOR that the grid does not use */
    GRID_TOKEN_NULL,
    GRID_TOKEN_BOOL,
    GRID_TOKEN_UNSIGNED,
    GRID_TOKEN_NEGATIVE, /* the value is -1 - number */
    GRID_TOKEN_FLOAT,
    GRID_TOKEN_TEXT,
    GRID_TOKEN_BYTES,
    GRID_TOKEN_ARRAY,
    GRID_TOKEN_OBJECT,
    GRID_TOKEN_NDARRAY, /* see grid_ndarray_read */
    GRID_TOKEN_END
};

/* As the count of an array or object: it runs to a GRID_TOKEN_END. */
#define GRID_UNCOUNTED UINT64_MAX

struct grid_token {
    enum grid_token_kind kind;
    uint64_t number; /* an integer, a bool or a count */
    double real;
    struct grid_bytes text;
};

/* A float of 2, 4 or 8 bytes. */
double grid_real_of_bits(uint64_t bits, size_t size);

static inline struct grid_token grid_cbor_invalid(struct grid_cursor *cursor)
{
    cursor->failed = true;
    return (struct grid_token){GRID_TOKEN_INVALID};
}

static inline uint64_t grid_cbor_read_wide(const uint8_t *at, size_t size)
{
    if (size >= 4)
        return size == 8 ? be64toh(grid_load_64(at)) : be32toh(grid_load_32(at));
    return size == 2 ? (uint64_t)at[0] << 8 | at[1] : at[0];
}

__attribute__((always_inline)) static inline struct grid_token
grid_cbor_read_simple(struct grid_cursor *cursor, unsigned first, uint64_t bits, size_t size)
{
    struct grid_token token = {GRID_TOKEN_FLOAT};
    if (size == sizeof token.real)
        memcpy(&token.real, &bits, size);
    else if (first == GRID_CBOR_FALSE || first == GRID_CBOR_TRUE)
        return (struct grid_token){GRID_TOKEN_BOOL, first == GRID_CBOR_TRUE};
    else if (first == GRID_CBOR_NULL || first == GRID_CBOR_END)
        return (struct grid_token){first == GRID_CBOR_END ? GRID_TOKEN_END : GRID_TOKEN_NULL};
    else if (size > 1)
        token.real = grid_real_of_bits(bits, size);
    else
        return grid_cbor_invalid(cursor);
    return token;
}

/* An invalid token also fails the cursor. */
__attribute__((always_inline)) static inline struct grid_token
grid_cbor_read(struct grid_cursor *cursor)
{
    if (__builtin_expect(cursor->left == 0 || cursor->failed, false))
        return grid_cbor_invalid(cursor);
    unsigned first = *cursor->at, major = first & GRID_MAJOR_SIMPLE;
    uint64_t number = first - major;
    size_t size = 0;
    if (number > GRID_CBOR_64_BITS) {
        if (number != GRID_CBOR_UNCOUNTED || major < GRID_MAJOR_ARRAY)
            return grid_cbor_invalid(cursor);
        number = GRID_UNCOUNTED;
    } else if (number >= GRID_CBOR_8_BITS) {
        if ((size = (size_t)1 << (number - GRID_CBOR_8_BITS)) >= cursor->left)
            return grid_cbor_invalid(cursor);
        number = grid_cbor_read_wide(cursor->at + 1, size);
    }
    cursor->at += 1 + size;
    cursor->left -= 1 + size;
    if (major == GRID_MAJOR_TEXT || major == GRID_MAJOR_BYTES) {
        if (number > cursor->left)
            return grid_cbor_invalid(cursor);
        cursor->at += number;
        cursor->left -= number;
        return (struct grid_token){major == GRID_MAJOR_TEXT ? GRID_TOKEN_TEXT : GRID_TOKEN_BYTES,
                                   .text = {cursor->at - number, number}};
    }
    if (major == GRID_MAJOR_SIMPLE)
        return grid_cbor_read_simple(cursor, first, number, size);
    if (major <= GRID_MAJOR_NEGATIVE)
        return (struct grid_token){major ? GRID_TOKEN_NEGATIVE : GRID_TOKEN_UNSIGNED, number};
    if (major != GRID_MAJOR_TAG)
        return (struct grid_token){major == GRID_MAJOR_ARRAY ? GRID_TOKEN_ARRAY : GRID_TOKEN_OBJECT,
                                   number};
    return number == GRID_NDARRAY_TAG ? (struct grid_token){GRID_TOKEN_NDARRAY}
                                      : grid_cbor_invalid(cursor);
}

/* The same, out of line. */
struct grid_token grid_cbor_next(struct grid_cursor *cursor);

/* False unless the token is a whole value that a grid_value can hold. A text is borrowed. */
__attribute__((always_inline)) static inline bool grid_token_scalar(struct grid_token token,
                                                                    struct grid_value *value)
{
    if (token.kind == GRID_TOKEN_TEXT || token.kind == GRID_TOKEN_BYTES)
        *value = grid_value_of_(token.kind == GRID_TOKEN_TEXT ? GRID_VALUE_STR : GRID_VALUE_BYTES,
                                token.text.data, token.text.size);
    else if (token.kind == GRID_TOKEN_FLOAT)
        *value = grid_f64(token.real);
    else if (token.kind == GRID_TOKEN_UNSIGNED && token.number <= INT64_MAX)
        *value = grid_i64((int64_t)token.number);
    else if (token.kind == GRID_TOKEN_NEGATIVE && token.number <= INT64_MAX)
        *value = grid_i64((int64_t)~token.number);
    else if (token.kind == GRID_TOKEN_BOOL)
        *value = grid_bool(token.number);
    else if (token.kind == GRID_TOKEN_NULL)
        *value = grid_null();
    else
        return false;
    return true;
}

/* Passes the rest of the value that `token` begins, in which everything must have its count. */
void grid_cbor_skip(struct grid_cursor *cursor, struct grid_token token);
