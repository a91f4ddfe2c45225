/* The data sets that a worker has attached. It maps its first ones before it is confined, since it
 * may not open the node's files, and asks the node for any later ones. */
#pragma once

#include "ring/launch.h"
#include "ring/ring.h"
#include "wire/segments.h"

enum grid_status grid_data_map(const struct grid_launch *launch);

/* Between tasks: attaches the data sets that the node has moved it to, if it has. After a failure
 * no task may run. */
enum grid_status grid_data_follow(const struct grid_ring_control *control,
                                  const struct grid_launch *launch, struct grid_segments *node);

/* Its data is NULL if none has that name. *seen gets what that tells, as in attached_data_sets.h.
 */
struct grid_bytes grid_data_find(const char *name, uint32_t *seen);
