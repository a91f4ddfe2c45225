/* The cache's place in the node: its requests, the invalidations that they cause, and loads. */
#pragma once

#include "router.h"

/* caching.c */

enum grid_status grid_caching_init(struct grid_node *node);
void grid_caching_fini(struct grid_node *node);

grid_handler grid_handle_cache_get, grid_handle_cache_put, grid_handle_cache_extract,
    grid_handle_cache_invalidate, grid_handle_cache_clear, grid_handle_cache_stats;

/* Each turn of the loop. */
void grid_caching_step(struct grid_node *node);

/* The cache, with its clock set. */
struct grid_cache *grid_caching_cache(struct grid_node *node);

/* loads.c */

/* Has a get that missed wait for its key's load, which this starts if there is none. */
enum grid_status grid_load_join(struct grid_incoming *incoming);

/* The key has changed, or with an empty one the whole channel. A load that is under way still
 * answers those who wait for it, but takes no more, and its value is not kept. */
void grid_loads_outdate(struct grid_node *node, struct grid_cache_key name);
