/* The descriptor socket, on which a worker or a local client asks its node for a file.
 * It is a Unix socket of datagrams, with one request at a time. See docs/internals/protocol.md. */
#pragma once

#include <sys/types.h>

#include "hasher.h"
#include "packet.h"
#include "reference.h"

#define GRID_DESCRIPTOR_SOCKET_NAME "objects.sock"

enum { GRID_MAPPINGS_MAX = 32 };

enum grid_descriptor_verb {
    GRID_DESCRIPTOR_OPEN,    /* for reading */
    GRID_DESCRIPTOR_CREATE,  /* for writing; the reference gives only the size */
    GRID_DESCRIPTOR_RETURN,  /* make it the result of a worker's entry; no descriptor comes back */
    GRID_DESCRIPTOR_DATA_SET /* not an object, but one of the worker's own data sets */
};

enum grid_descriptor_flag {
    GRID_OPEN_WAITS = 1,       /* for a copy from another node, and is not GRID_ERR_PENDING */
    GRID_CREATE_MAY_SPILL = 2, /* to disk, if memory is short */
    GRID_CREATE_ARGUMENT = 4,  /* of one call, after which the writer may fill it again */
    GRID_CREATE_RESULT = 8     /* of a worker's entry, which it may likewise fill again */
};

struct grid_descriptor_request {
    uint64_t verb, flags;
    struct grid_reference reference;
    uint64_t number;  /* of the hold that the session gets, or else of the entry */
    uint64_t session; /* its token and its client, unless this is a worker */
    uint8_t client_id[GRID_CLIENT_ID_SIZE];
    uint64_t segments[GRID_MAPPINGS_MAX]; /* that the writer still has mapped, and offers to fill */
    struct grid_hash data_set;
};

/* No descriptor comes with a segment that was offered. */
struct grid_descriptor_reply {
    uint64_t status;
    struct grid_reference reference;
    uint64_t segment, capacity;
    char message[400];
};

/* How long both sides keep a segment that is free, in case it is wanted again. A large one takes
 * longer to use, and to replace. */
static inline uint64_t grid_spare_ms(uint64_t capacity)
{
    return 2000 + capacity / (256 << 10);
}

/* Neither blocks. With -1 no descriptor is sent. */
bool grid_datagram_send(int socket, struct grid_bytes datagram, int fd);

/* Returns what recv() does. *fd becomes the descriptor that came, or -1. */
ssize_t grid_datagram_receive(int socket, void *room, size_t size, int *fd);
