/* The node's end of the descriptor sockets of wire/descriptors.h. Each worker starts with one, and
 * a local client connects to the one in the data folder. */
#pragma once

#include "objects.h"

enum grid_status grid_descriptor_sockets_listen(struct grid_objects *objects);

/* Goes on accepting, if that had stopped for want of descriptors. */
void grid_descriptor_sockets_resume(struct grid_objects *objects);
void grid_descriptor_sockets_close(struct grid_objects *objects);

/* Makes one for a worker's session. *fd is the worker's end, and the caller's to close. */
enum grid_status grid_descriptor_socket_open(struct grid_objects *objects,
                                             struct grid_session *session, int *fd);

/* Does nothing with NULL. */
void grid_descriptor_socket_close(struct grid_descriptor_socket *socket);
