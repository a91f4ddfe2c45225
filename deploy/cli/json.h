/* Values as JSON. What JSON lacks is written as {"$base64": "AP8="} and {"$f64": "nan"}. */
#pragma once

#include <grid/value.h>

#include "cli.h"

/* The value lies in `memory`. A failure gives the position and the cause. */
enum grid_status cli_json_parse(struct grid_bytes text, struct grid_buffer *memory,
                                struct grid_value *value);

/* On one line, with no spaces. */
void cli_json_print(struct grid_buffer *out, struct grid_value value);
