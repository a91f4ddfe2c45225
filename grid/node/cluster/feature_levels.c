/* Whether the members' releases are recent enough for a level (see wire/level.h). */
#include "cluster.h"

#include <stdio.h>

static enum grid_status check_node(unsigned needed, uint64_t level, const char *address)
{
    char who[sizeof(struct grid_address) + 64];
    snprintf(who, sizeof who, "the node at %s", address);
    if (grid_level_check(needed, level, who) == GRID_OK)
        return GRID_OK;
    return grid_fail(GRID_ERR_CONFLICT, "%s, or if it is gone for good, use grid node forget",
                     grid_last_error());
}

enum grid_status grid_cluster_check_level(const struct grid_cluster *cluster, unsigned level)
{
    struct grid_peer *found;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (!peer->unlisted_ms)
            GRID_TRY(
                check_node(level, grid_member_level(&peer->member), peer->connection.address.text));
    grid_list_each (standby, &cluster->runtime->registry->standbys, struct grid_named_entry, link)
        if (grid_peer_need(cluster, grid_bytes_text(standby->name), &found) != GRID_OK)
            GRID_TRY(check_node(level, GRID_FIRST_LEVEL + standby->level, standby->name));
    return GRID_OK;
}

enum grid_status grid_cluster_check_newcomer(const struct grid_cluster *cluster,
                                             const struct grid_member *member)
{
    unsigned level = GRID_MAX(cluster->runtime->registry->level, cluster->rising_level);
    if (grid_member_level(member) >= level)
        return GRID_OK;
    return grid_fail(GRID_ERR_DENIED,
                     "the cluster uses level %u, and this node runs a release of level %u: "
                     "upgrade it",
                     level, grid_member_level(member));
}
