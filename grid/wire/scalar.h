/* The arguments and results of typed functions. On the wire the arguments are a CBOR array and the
 * result is one CBOR value; at a terminal they are text. */
#pragma once

#include <grid/value.h>

#include "value.h"

/* What a grid_scalar points to, if its type is a structure. f64s and the like are laid out as bytes
 * are. */
union grid_structure {
    struct grid_bytes bytes;
    struct grid_value value;
    struct grid_ndarray ndarray;
};

/* A scalar with all that it points to. A zeroed one is empty. */
struct grid_holding {
    union grid_structure structure;
    struct grid_buffer memory;
    enum grid_ndarray_use ndarrays; /* its owner's choice */
};

/* Types (scalar.c) */

const char *grid_type_name(enum grid_type type);
bool grid_type_is_structure(enum grid_type type);

/* Whether it is f64s or the like. The second also takes `array`. */
bool grid_type_is_flat(enum grid_type type);
bool grid_type_is_numbers(enum grid_type type);

/* Of the items of bytes, or of f64s or the like. Zero for any other type. */
enum grid_dtype grid_type_dtype(enum grid_type type);
size_t grid_type_item_size(enum grid_type type);

/* Whether it is a result code and up to GRID_ARGUMENT_MAX argument codes. */
bool grid_signature_valid(const char *signature);

/* "(f64, f64) -> f64", or "bytes -> bytes" for an empty one. */
struct grid_signature_text {
    char text[100];
};
struct grid_signature_text grid_signature_text(const char *signature);

/* Encoding (scalar.c) */

/* One argument or result, of any size that the encoder allows. */
enum grid_status grid_encoder_put_scalar(struct grid_encoder *encoder, enum grid_type type,
                                         union grid_scalar scalar);

/* An array as `array`, bytes, or the flat type of its dtype. */
enum grid_status grid_encoder_put_numbers(struct grid_encoder *encoder, enum grid_type type,
                                          const struct grid_ndarray *array);

/* These two are for a packet's body, and keep to GRID_BODY_MAX. */
enum grid_status grid_scalar_encode(struct grid_buffer *out, enum grid_type type,
                                    union grid_scalar scalar);
enum grid_status grid_arguments_encode(struct grid_buffer *out, const char *signature,
                                       const union grid_scalar *arguments);

/* Decoding (scalar_decode.c). An ndarray stands for f64s and the like, if it has their dtype. */

/* For a number, bool or str. A str is left in place, so the bytes must be followed by a zero. */
enum grid_status grid_result_decode(struct grid_bytes bytes, enum grid_type type,
                                    union grid_scalar *result);

/* For a str or bytes, whose contents are left in place. */
enum grid_status grid_result_view(struct grid_bytes bytes, enum grid_type type,
                                  struct grid_bytes *contents);

/* For `array`, or f64s or the like. The elements are left in place, and may not be aligned. */
enum grid_status grid_result_view_numbers(struct grid_bytes bytes, enum grid_type type,
                                          struct grid_ndarray *array);

/* For any type. What it points to starts its holder's memory, unless it is left in place. */
enum grid_status grid_result_hold(struct grid_bytes bytes, enum grid_type type,
                                  struct grid_holding *held, union grid_scalar *result);

/* Sets a variable of the type's C type to what was held. */
void grid_holding_export(const struct grid_holding *held, enum grid_type type,
                         union grid_scalar scalar, void *variable);

/* Each has a holder of its own. */
enum grid_status grid_arguments_decode(struct grid_bytes bytes, const char *signature,
                                       struct grid_holding *held, union grid_scalar *arguments);

/* One argument that was encoded by itself, perhaps as another type: `array`, f64s and the like, and
 * a value that is an array stand for each other. A failure names both types. */
enum grid_status grid_argument_hold(struct grid_bytes bytes, enum grid_type given,
                                    enum grid_type wanted, struct grid_holding *held,
                                    union grid_scalar *argument);

/* As text (scalar_text.c) */

/* For a number, bool or str, which points to its word. Returns what was expected instead, or NULL.
 */
const char *grid_scalar_parse(const char *word, enum grid_type type, union grid_scalar *scalar);

/* An f64 comes out in the shortest form that reads back exactly. */
void grid_scalar_print(struct grid_buffer *out, enum grid_type type, union grid_scalar scalar);

/* Decodes a function's result, and prints it with a newline, unless it is bytes. */
enum grid_status grid_result_print(struct grid_bytes result, const char *signature,
                                   struct grid_buffer *out);

/* The same as a node puts it on a channel or in the cache: with no newline, and within a limit. */
enum grid_status grid_result_as_body(struct grid_bytes result, const char *signature,
                                     struct grid_buffer *out);

/* Bytes are as they stand, and arrays and values are JSON (structure_text.c) */

/* Appends it, encoded. The contents of a .npy file stand for JSON. */
enum grid_status grid_structure_parse(struct grid_bytes text, enum grid_type type,
                                      struct grid_buffer *out);
enum grid_status grid_structure_print(struct grid_buffer *out, enum grid_type type,
                                      const union grid_structure *structure);

/* JSON is slow, and a node must not stall on it. Fails if any of these types would be too much. */
enum grid_status grid_structure_check_size(struct grid_bytes types, size_t size);
