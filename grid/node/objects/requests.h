/* The requests by which clients and other nodes make, read, hold and watch objects. */
#pragma once

#include "objects.h"

extern const struct grid_route grid_object_routes[];

/* An open OBJECT_WATCH. */
struct grid_watcher {
    struct grid_request request;
    struct grid_list link;
};

void grid_watcher_end(struct grid_watcher *watcher, const char *reason);
