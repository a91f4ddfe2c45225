/* The sockets that the node listens on: one in its data folder, and perhaps one for TCP. */
#pragma once

#include "server.h"

/* Settles the node's address, though no connection is accepted yet. */
enum grid_status grid_acceptors_bind(struct grid_server *server);
enum grid_status grid_acceptors_open(struct grid_server *server);
void grid_acceptors_close(struct grid_server *server);

/* After running out of descriptors. */
void grid_acceptors_resume(struct grid_server *server);

/* Listens on a Unix socket in the data folder, for the node's own user. */
enum grid_status grid_acceptor_listen_locally(struct grid_acceptor *acceptor,
                                              const struct grid_runtime *runtime, const char *name,
                                              int type);
bool grid_socket_is_from_owner(int fd);
