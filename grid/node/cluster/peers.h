/* The members of the cluster, as this node knows them. */
#pragma once

#include "module/manifest.h"
#include "node/server/request.h"
#include "peer_connection.h"

struct grid_cluster;

/* A member, which may be this node. It stays in memory for a while after it has gone from the view,
 * and is freed only with its connection closed. */
struct grid_peer {
    struct grid_list link;
    struct grid_cluster *cluster;
    struct grid_buffer description; /* its grid_member, into which `member` and `tags` point */
    struct grid_member member;
    struct grid_texts tags;
    struct grid_peer_connection connection;
    uint64_t unlisted_ms; /* since when it is not in the view, or zero */
    bool is_seen;         /* in the view that is being read */
    bool was_drained;     /* when it was last up */

    /* What the coordinator has from its heartbeats. */
    struct grid_sync {
        struct grid_request request; /* its SYNC, which waits for a change */
        bool is_open, is_settled, is_urgent;
    } sync;
    uint64_t heard_ms, acked_view, acked_offset, session_token;
    struct grid_buffer scores, in_use;

    max_align_t parts[];
};

/* How a higher layer follows the peers, and keeps a part of its own in each. The callbacks are
 * optional. */
struct grid_peer_observer {
    size_t part_size; /* a part starts zeroed */
    void (*on_added)(struct grid_peer_observer *observer, struct grid_peer *peer);
    void (*on_disconnected)(struct grid_peer_observer *observer, struct grid_peer *peer);
    void (*on_unlisted)(struct grid_peer_observer *observer, struct grid_peer *peer);
    void (*on_removed)(struct grid_peer_observer *observer, struct grid_peer *peer);

    struct grid_list link;
    size_t part_offset;
};

/* Call before grid_cluster_start. */
void grid_peers_observe(struct grid_cluster *cluster, struct grid_peer_observer *observer);

static inline void *grid_peer_part(const struct grid_peer *peer,
                                   const struct grid_peer_observer *observer)
{
    return (char *)peer->parts + observer->part_offset;
}

static inline bool grid_peer_is_up(const struct grid_peer *peer)
{
    return peer->member.state != GRID_MEMBER_DOWN;
}

/* Adds this node, as the first. */
enum grid_status grid_peers_init(struct grid_cluster *cluster);
void grid_peers_fini(struct grid_cluster *cluster);

struct grid_peer *grid_peer_find(const struct grid_cluster *cluster, uint64_t instance);

/* Takes the address of one that is up. */
enum grid_status grid_peer_need(const struct grid_cluster *cluster, struct grid_bytes address,
                                struct grid_peer **found);

/* Adds it, or brings it up to date. Call grid_peers_review after. */
enum grid_status grid_peer_update(struct grid_cluster *cluster, const struct grid_member *member,
                                  struct grid_peer **peer);
void grid_peer_unlist(struct grid_peer *peer);

/* Tells clients where else they can connect, and which nodes to refuse, if that has changed. */
void grid_peers_advertise(struct grid_cluster *cluster);

/* After any change of the view, or of whose it is. */
void grid_peers_review(struct grid_cluster *cluster);

/* Whether what it has suits the module's architecture and needs. */
enum grid_status grid_peer_check_resources(const struct grid_peer *peer, const char *architecture,
                                           const struct grid_manifest *manifest);
