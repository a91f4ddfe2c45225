/* The status GRID_ERR_RETRY has one number on the wire, and its meaning depends on the request that
 * it answers. Our own code names the meaning, and keeps the plain name for a task that asks to be
 * tried again. */
#pragma once

#include <grid/types.h>

/* To a call: the node is stopping and has not started it, so send it to another. */
#define GRID_ERR_NODE_LEAVING GRID_ERR_RETRY

/* To a request for the coordinator. The message is the coordinator's address, or empty. */
#define GRID_ERR_NOT_COORDINATOR GRID_ERR_RETRY

/* To a CACHE_FORWARD: the two nodes have different views of who owns the key. */
#define GRID_ERR_OWNER_CHANGED GRID_ERR_RETRY

/* To a CACHE_GETS or CACHE_PUTS, which only an older libgrid sends: ask for each key instead. */
#define GRID_ERR_BATCH_DECLINED GRID_ERR_RETRY
