/* Looking at the node and its registry, and changing them. */
#pragma once

#include "router.h"

grid_handler grid_handle_nothing, grid_handle_status, grid_handle_stop;
grid_handler grid_handle_module_list, grid_handle_module_show;
grid_handler grid_handle_trust_list, grid_handle_access_list;

/* Every request that is routed to the coordinator. */
grid_handler grid_handle_change;
