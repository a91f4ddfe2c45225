/* libgrid: what a program that hosts tasks needs, as grid-worker does. Not installed. */
#ifndef GRID_HOST_H
#define GRID_HOST_H

#include <grid/client.h>

struct grid_reference;
struct grid_segments;

/* Makes a client of a socket that is already connected to the node, and owns it on success. */
GRID_API enum grid_status grid_host_connect(int fd, struct grid_segments *segments,
                                            struct grid_client **client);

/* Names the ring entry on whose behalf the client's next requests are made. */
GRID_API void grid_host_enter(struct grid_client *client, uint64_t entry);

/* That entry's task has ended, and so do its holds on objects. */
GRID_API void grid_host_leave(struct grid_client *client);

/* Waits for a reference's value, and gives its type. The size in *object is zero if it is none. */
GRID_API enum grid_status grid_host_inspect(struct grid_ref *ref, int *type,
                                            struct grid_reference *object);

#endif
