/* Values as JSON. Bytes, which JSON lacks, are written as {"$base64": "..."}. */
#pragma once

#include <grid/value.h>

#include "cli.h"

/* The value lies in `memory`. A failure gives the position and the cause. */
enum grid_status cli_json_parse(struct grid_bytes text, struct grid_buffer *memory,
                                struct grid_value *value);

/* On one line, with no spaces. */
void cli_json_print(struct grid_buffer *out, struct grid_value value);
