/* Where a node can be reached: HOST:PORT, or the Unix socket in its data folder. */
#pragma once

#include <netdb.h>
#include <sys/un.h>

#include "base/status.h"

#define GRID_SOCKET_NAME "gridd.sock"

struct grid_address {
    char text[264]; /* HOST:PORT, with an IPv6 host in brackets */
    char host[256];
    char port[8];
};

enum grid_status grid_address_parse(struct grid_bytes text, struct grid_address *address);

/* The same, but without a message. */
bool grid_address_split(struct grid_bytes text, struct grid_address *address);

/* Takes the next off a text that has one on each line. */
bool grid_addresses_next(struct grid_bytes *lines, struct grid_address *address);

bool grid_address_is_loopback(const struct sockaddr *address);

/* Blocks while it looks up a name. The caller passes *found to freeaddrinfo. */
enum grid_status grid_address_resolve(const struct grid_address *address, struct addrinfo **found);

void grid_address_of(const struct sockaddr *socket_address, socklen_t size,
                     struct grid_address *address);

/* Names the socket in an open folder by way of /proc, since a socket's path may be only 107 bytes
 * and the folder's may be longer. */
struct sockaddr_un grid_address_in_folder(int folder_fd, const char *name);

static inline struct sockaddr_un grid_address_local(int folder_fd)
{
    return grid_address_in_folder(folder_fd, GRID_SOCKET_NAME);
}

/* Turns Nagle's delay off, and has the kernel notice a peer that has vanished. */
void grid_socket_tune(int fd);
