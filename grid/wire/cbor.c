#include "cbor.h"

#include <math.h>

/* Appends what is written at `head`. */
#define PUT(out, end)                                                 \
    do {                                                              \
        uint8_t *head = grid_buffer_reserve(out, GRID_CBOR_HEAD_MAX); \
        if (head)                                                     \
            grid_buffer_commit(out, (size_t)((end)-head));            \
    } while (0)

static void put_byte(struct grid_buffer *out, uint8_t byte)
{
    grid_buffer_append(out, grid_bytes_of(&byte, 1));
}

static void put_head(struct grid_buffer *out, enum grid_major major, uint64_t number)
{
    PUT(out, grid_cbor_write_head(head, major, number));
}

void grid_cbor_put_null(struct grid_buffer *out)
{
    put_byte(out, GRID_CBOR_NULL);
}

void grid_cbor_put_bool(struct grid_buffer *out, bool value)
{
    put_byte(out, value ? GRID_CBOR_TRUE : GRID_CBOR_FALSE);
}

void grid_cbor_put_u64(struct grid_buffer *out, uint64_t value)
{
    put_head(out, GRID_MAJOR_UNSIGNED, value);
}

void grid_cbor_put_i64(struct grid_buffer *out, int64_t value)
{
    PUT(out, grid_cbor_write_i64(head, value));
}

void grid_cbor_put_f64(struct grid_buffer *out, double value)
{
    PUT(out, grid_cbor_write_f64(head, value));
}

void grid_cbor_put_text(struct grid_buffer *out, struct grid_bytes text)
{
    put_head(out, GRID_MAJOR_TEXT, text.size);
    grid_buffer_append(out, text);
}

void grid_cbor_put_bytes(struct grid_buffer *out, struct grid_bytes bytes)
{
    put_head(out, GRID_MAJOR_BYTES, bytes.size);
    grid_buffer_append(out, bytes);
}

void grid_cbor_put_object(struct grid_buffer *out, size_t count)
{
    put_head(out, GRID_MAJOR_OBJECT, count);
}

void grid_cbor_put_array(struct grid_buffer *out, size_t count)
{
    put_head(out, GRID_MAJOR_ARRAY, count);
}

void grid_cbor_begin_array(struct grid_buffer *out)
{
    put_byte(out, GRID_MAJOR_ARRAY | GRID_CBOR_UNCOUNTED);
}

void grid_cbor_begin_object(struct grid_buffer *out)
{
    put_byte(out, GRID_MAJOR_OBJECT | GRID_CBOR_UNCOUNTED);
}

void grid_cbor_end(struct grid_buffer *out)
{
    put_byte(out, GRID_CBOR_END);
}

void grid_cbor_field(struct grid_buffer *out, const char *name)
{
    grid_cbor_put_text(out, grid_bytes_text(name));
}

void grid_cbor_field_bool(struct grid_buffer *out, const char *name, bool value)
{
    grid_cbor_field(out, name);
    grid_cbor_put_bool(out, value);
}

void grid_cbor_field_u64(struct grid_buffer *out, const char *name, uint64_t value)
{
    grid_cbor_field(out, name);
    grid_cbor_put_u64(out, value);
}

void grid_cbor_field_text(struct grid_buffer *out, const char *name, const char *text)
{
    grid_cbor_field(out, name);
    if (text)
        grid_cbor_put_text(out, grid_bytes_text(text));
    else
        grid_cbor_put_null(out);
}

void grid_cbor_field_limit(struct grid_buffer *out, const char *name, uint64_t value)
{
    if (value > 0)
        grid_cbor_field_u64(out, name, value);
    else
        grid_cbor_field_text(out, name, NULL);
}

void grid_cbor_field_texts(struct grid_buffer *out, const char *name, const char *const *texts,
                           size_t count)
{
    grid_cbor_field(out, name);
    grid_cbor_put_array(out, count);
    for (size_t i = 0; i < count; i++)
        grid_cbor_put_text(out, grid_bytes_text(texts[i]));
}

static double real_of_half(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 0x1f);
    double fraction = (double)(bits & 0x3ff);
    double size = exponent == 0x1f ? (fraction > 0 ? (double)NAN : (double)INFINITY)
                  : exponent == 0  ? ldexp(fraction, -24)
                                   : ldexp(fraction + 1024, exponent - 25);
    return bits & 0x8000 ? -size : size;
}

double grid_real_of_bits(uint64_t bits, size_t size)
{
    const union {
        uint64_t bits;
        float single;
        double real;
    } number = {bits};
    return size == 2 ? real_of_half(bits) : size == 4 ? (double)number.single : number.real;
}

struct grid_token grid_cbor_next(struct grid_cursor *cursor)
{
    return grid_cbor_read(cursor);
}

void grid_cbor_skip(struct grid_cursor *cursor, struct grid_token token)
{
    for (uint64_t owed = 0;; owed--, token = grid_cbor_read(cursor)) {
        if (token.kind == GRID_TOKEN_ARRAY || token.kind == GRID_TOKEN_OBJECT) {
            cursor->failed |= token.number > cursor->left; /* so the sum cannot wrap */
            owed += token.kind == GRID_TOKEN_ARRAY ? token.number : 2 * token.number;
        }
        owed += token.kind == GRID_TOKEN_NDARRAY;
        if (owed == 0 || cursor->failed)
            return;
    }
}
