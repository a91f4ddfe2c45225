/* Values in CBOR, written and read one item at a time with no tree in between. */
#pragma once

#include <grid/value.h>

#include "base/buffer.h"
#include "base/cursor.h"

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

/* An invalid token also fails the cursor. */
struct grid_token grid_cbor_next(struct grid_cursor *cursor);

/* False unless the token is a whole value that a grid_value can hold. A text is borrowed. */
bool grid_token_scalar(struct grid_token token, struct grid_value *value);

/* Passes the rest of the value that `token` begins, in which everything must have its count. */
void grid_cbor_skip(struct grid_cursor *cursor, struct grid_token token);
