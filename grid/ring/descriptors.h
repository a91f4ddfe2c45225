/* Handing a descriptor to a running worker, over its GRID_FD_FILES. The worker sends a message that
 * names a file, and the node sends that message back, with the descriptor if it grants one. */
#pragma once

#include "base/bytes.h"

enum { GRID_FILE_REQUEST_MAX = 64 };

/* For the worker, which waits for the answer. -1 if it gets none. */
int grid_descriptor_ask(int socket, struct grid_bytes request);

/* For the node, which never waits. An `fd` of -1 refuses. */
bool grid_descriptor_give(int socket, struct grid_bytes request, int fd);
