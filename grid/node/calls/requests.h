/* A client's call: from its request to the executor, and its result and output back. */
#pragma once

#include "calls.h"

grid_handler grid_handle_call, grid_handle_chunk;

/* Answers those of its calls that no worker or other node has with GRID_ERR_NODE_LEAVING. */
void grid_calls_hand_back(struct grid_session *session);

/* Frees what was kept for reuse. */
void grid_calls_trim(struct grid_calls *calls);
