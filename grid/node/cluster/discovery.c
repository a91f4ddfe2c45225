/* Discovery by multicast. A node answers others' queries, and asks while it looks for the
 * coordinator. */
#include "cluster.h"

enum { DATAGRAMS_A_TURN = 64 };

static void on_question(void *owner, int events)
{
    struct grid_cluster *cluster = owner;
    (void)events;
    for (int i = 0; i < DATAGRAMS_A_TURN; i++)
        if (grid_discovery_answer(&cluster->answering, &cluster->runtime->address) ==
            GRID_ERR_EMPTY)
            return;
}

/* Any node will do, as each can say where the coordinator is. */
static void on_answer(void *owner, int events)
{
    struct grid_cluster *cluster = owner;
    struct grid_address address;
    enum grid_status status = GRID_OK;
    (void)events;
    for (int i = 0; i < DATAGRAMS_A_TURN && status != GRID_ERR_EMPTY; i++)
        if ((status = grid_discovery_receive(&cluster->asking, &address)) == GRID_OK &&
            strcmp(address.text, cluster->runtime->address.text) != 0 &&
            !cluster->follower.hint.text[0])
            cluster->follower.hint = address;
}

enum grid_status grid_cluster_open_discovery(struct grid_cluster *cluster)
{
    const struct grid_config *config = cluster->runtime->config;
    cluster->asking.fd = cluster->answering.fd = -1;
    if (!config->discover)
        return GRID_OK;
    GRID_TRY(
        grid_discovery_socket_open(&cluster->asking, config->discover, &config->credential, false));
    GRID_TRY(grid_discovery_socket_open(&cluster->answering, config->discover, &config->credential,
                                        true));
    GRID_TRY(grid_poller_new(&cluster->runtime->loop, cluster->asking.fd, on_answer, cluster,
                             &cluster->asking_poller));
    return grid_poller_new(&cluster->runtime->loop, cluster->answering.fd, on_question, cluster,
                           &cluster->answering_poller);
}

void grid_cluster_close_discovery(struct grid_cluster *cluster)
{
    grid_poller_close(&cluster->asking_poller);
    grid_poller_close(&cluster->answering_poller);
    grid_fd_close(&cluster->asking.fd);
    grid_fd_close(&cluster->answering.fd);
}
