/* Stamps tell when the items that GRID_ARRAY or GRID_OBJECT lent have since been overwritten, as by
 * the next turn of a loop. A stamp is a checksum of the items, and not of what they point to. */
#pragma once

#include <grid/value.h>

/* For a list that one of the macros has just made. Any thread may call either. */
uint32_t grid_stamp_make(const struct grid_value *list);

/* A list that has no stamp passes. */
enum grid_status grid_stamp_check(const struct grid_value *list);
