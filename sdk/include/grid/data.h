/* libgrid: data sets, which are large files that tasks read as memory. A call, map or job attaches
 * them by the `data` of its options, and the task finds them with grid_task_data. */
#ifndef GRID_DATA_H
#define GRID_DATA_H

#include <grid/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Stores all that `fd` gives under a name, in place of what was there. Work that was accepted
 * before goes on with the old contents. */
GRID_API enum grid_status grid_data_put(struct grid_client *client, const char *name, int fd);

/* After a failure, what it has written is not to be trusted. */
GRID_API enum grid_status grid_data_get(struct grid_client *client, const char *name, int fd);

/* A report, as in <grid/admin.h>. */
GRID_API enum grid_status grid_data_list(struct grid_client *client, struct grid_reply **report);

GRID_API enum grid_status grid_data_remove(struct grid_client *client, const char *name);

#ifdef __cplusplus
}
#endif

#endif
