/* Making a pool ready on this node: fetching its data and its module, verifying that, and among
 * other nodes a trial, so that calls which could not start here go elsewhere. */
#pragma once

#include "modules.h"

/* Both hold the pool, and end with grid_modules_note_ready. On failure they have done nothing. What
 * another pool of the build has done is not done again. */
enum grid_status grid_loading_start(struct grid_modules *modules, struct grid_pool *pool);
enum grid_status grid_loading_try(struct grid_modules *modules, struct grid_pool *pool);
