/* libgrid: data sets, which are large files that tasks read as memory. A call, map or job attaches
 * them by the `data` of its options, and the task finds them with grid_task_data. */
#ifndef GRID_DATA_H
#define GRID_DATA_H

#include <grid/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Stores all that `fd` gives under a name, in place of what was there. Work that was submitted
 * before goes on with the old contents. A task may put a new name, or the same contents again, and
 * otherwise gets GRID_ERR_DENIED. */
GRID_API enum grid_status grid_data_put(struct grid_client *client, const char *name, int fd);

#define GRID_PINNED_DATA_SIZE 129

/* Also gives NAME@HASH, which attaches these very contents. If the name is put again, they are kept
 * while work uses them, and while this client is connected, for its last four puts of the name. */
GRID_API enum grid_status grid_data_put_and_pin(struct grid_client *client, const char *name,
                                                int fd, char pinned[GRID_PINNED_DATA_SIZE]);

/* The same from memory, which it sends a piece at a time. With `pinned` NULL it does not pin. */
GRID_API enum grid_status grid_data_put_bytes(struct grid_client *client, const char *name,
                                              struct grid_bytes contents, char *pinned);

/* After a failure, what it has written is not to be trusted. */
GRID_API enum grid_status grid_data_get(struct grid_client *client, const char *name, int fd);

/* A report, as in <grid/admin.h>. */
GRID_API enum grid_status grid_data_list(struct grid_client *client, struct grid_reply **report);

GRID_API enum grid_status grid_data_remove(struct grid_client *client, const char *name);

#ifdef __cplusplus
}
#endif

#endif
