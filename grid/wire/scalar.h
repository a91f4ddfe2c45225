/* The arguments and results of typed functions. On the wire the arguments are a CBOR array and the
 * result is one CBOR value; at a terminal they are text. */
#pragma once

#include "base/buffer.h"

/* Whether it is a result code and up to GRID_ARGUMENT_MAX argument codes. */
bool grid_signature_valid(const char *signature);

/* "(f64, f64) -> f64", or "bytes -> bytes" for an empty one. */
struct grid_signature_text {
    char text[100];
};
struct grid_signature_text grid_signature_text(const char *signature);

void grid_scalar_encode(struct grid_buffer *out, enum grid_type type, union grid_scalar scalar);
void grid_arguments_encode(struct grid_buffer *out, const char *signature,
                           const union grid_scalar *arguments);

/* A str that ends the bytes is left in place, so they must be followed by a zero. */
enum grid_status grid_result_decode(struct grid_bytes bytes, enum grid_type type,
                                    union grid_scalar *result);

/* The strs are copied to `strings`, which is cleared first. */
enum grid_status grid_arguments_decode(struct grid_bytes bytes, const char *signature,
                                       struct grid_buffer *strings, union grid_scalar *arguments);

/* Reads one word an argument. A str points to its word. */
enum grid_status grid_arguments_parse(const char *signature, char *const *words, size_t count,
                                      union grid_scalar *arguments);

/* A task's input as a command gives it: a function's arguments, or for a bytes task its one word
 * or else all of stdin. Wrong words give GRID_ERR_INVALID. */
enum grid_status grid_input_gather(const char *signature, char *const *words, size_t count,
                                   struct grid_buffer *input);

/* An f64 comes out in the shortest form that reads back exactly. */
void grid_scalar_print(struct grid_buffer *out, enum grid_type type, union grid_scalar scalar);

/* Decodes a function's result, and prints it with a newline. */
enum grid_status grid_result_print(struct grid_bytes result, const char *signature,
                                   struct grid_buffer *out);

const char *grid_type_name(enum grid_type type);
