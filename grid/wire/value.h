/* Values as trees, to and from CBOR in which every array and object has its count. */
#pragma once

#include <grid/value.h>

#include "base/buffer.h"

/* Fails if it has added more than `limit` bytes. `what` names it in a message. */
enum grid_status grid_value_encode(struct grid_buffer *out, struct grid_value value,
                                   const char *what, size_t limit);

/* The tree and its texts, each followed by a zero, replace what `memory` held. */
enum grid_status grid_value_decode(struct grid_bytes bytes, struct grid_buffer *memory,
                                   struct grid_value *value);
