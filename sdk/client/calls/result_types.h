/* The types of the results that are in callers' hands, by their addresses.
 *
 * grid_result_read is given bytes alone, and those do not always say what they are: every kind of
 * array is a string of bytes, and a bytes task's "7" is also CBOR for -24. Such results are listed
 * here for as long as they are valid. Any thread may call these. */
#pragma once

#include "base/table.h"
#include "wire/encoded.h"

struct grid_typed_result {
    struct grid_table_entry entry;
    int type;
    bool is_listed;
};

/* Lists it, if its bytes could pass for another type. */
void grid_result_list(struct grid_typed_result *result, struct grid_bytes output);

/* Only for one that is listed. */
void grid_result_unlist(struct grid_typed_result *result);

/* Fails if these bytes are listed, and as another type. */
enum grid_status grid_result_check(struct grid_bytes output, enum grid_type type);
