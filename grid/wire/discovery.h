/* Discovery: a multicast question on one interface, which the nodes of one cluster answer with
 * their addresses. Both are signed with a key that comes from the cluster's CA, so no other cluster
 * takes part. An answer is only a hint: it is TLS that admits a node. */
#pragma once

#include <netinet/in.h>

#include "credential.h"

struct grid_discovery_socket {
    int fd;
    uint8_t key[GRID_CLUSTER_ID_SIZE];
    uint8_t nonce[16]; /* of the last question */
};

/* Opens a socket that never blocks, to ask or to answer. Close `fd` even after a failure. */
enum grid_status grid_discovery_socket_open(struct grid_discovery_socket *roll,
                                            const char *interface,
                                            const struct grid_credential *credential, bool answers);

void grid_discovery_ask(struct grid_discovery_socket *roll);

/* Both take one datagram, and give GRID_ERR_EMPTY if there is none, or GRID_ERR_DENIED for one that
 * is not for them. Neither sets the last error. */
enum grid_status grid_discovery_receive(struct grid_discovery_socket *roll,
                                        struct grid_address *address);
enum grid_status grid_discovery_answer(struct grid_discovery_socket *roll,
                                       const struct grid_address *address);
