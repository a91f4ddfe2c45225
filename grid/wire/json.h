/* Values as JSON. What JSON lacks is written as {"$base64": "AP8="}, {"$f64": "nan"} and
 * {"$ndarray": {"dtype": "int8", "shape": [1, 2], "data": [3, 4]}}. */
#pragma once

#include <grid/value.h>

#include <jansson.h>

#include "base/buffer.h"

/* The value lies in `memory`, as from grid_value_decode. A failure gives the position and cause. */
enum grid_status grid_json_parse(struct grid_bytes text, struct grid_buffer *memory,
                                 struct grid_value *value);

/* The size of the array or object that the text starts with, or of all of it if that is unsound. */
size_t grid_json_span(struct grid_bytes text);

/* On one line, with no spaces. It refuses text that is not UTF-8 and two fields of one name, and
 * says where they are. Any failure also fails `out`, so that half of a value is never used. */
enum grid_status grid_json_print(struct grid_buffer *out, struct grid_value value);

/* Text if it is UTF-8, and else bytes. It borrows them. */
struct grid_value grid_json_text_or_bytes(struct grid_bytes bytes);

/* For a message, and not for data: what is not UTF-8 is escaped. */
json_t *grid_json_string(struct grid_bytes text);
