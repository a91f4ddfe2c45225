/* Calls and maps: from a request to the executor, and its results and output back. */
#pragma once

#include "router.h"

grid_handler grid_handle_call, grid_handle_map, grid_handle_describe;

/* Frees what was kept for reuse. */
void grid_calls_trim(struct grid_node *node);
