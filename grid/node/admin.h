/* Looking at the node and its registry, and changing them. */
#pragma once

#include "router.h"

/* In CBOR. */
void grid_report_node(const struct grid_node *node, struct grid_buffer *out);

grid_handler grid_handle_nothing, grid_handle_stop, grid_handle_module_list;
grid_handler grid_handle_trust_list, grid_handle_access_list;

/* Every request that changes the registry, and is whole in itself. */
grid_handler grid_handle_change;
