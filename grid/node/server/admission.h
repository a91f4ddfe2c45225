/* A large request takes its room in the budget when its first bytes come. If there is none, its
 * connection is not read, and waits its turn. If that could be for ever, the request is refused,
 * and the rest of it is discarded as it arrives. */
#pragma once

#include "connection.h"

/* Decides on the request at the front of the inbox. Returns false if that is refused. */
bool grid_admit(struct grid_connection *connection);

/* Discards what has come of a refused request, and replies once all has. */
enum grid_status grid_admission_discard(struct grid_connection *connection);
