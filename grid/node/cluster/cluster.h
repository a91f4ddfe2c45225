/* The node among others: who they are, and which is the coordinator. A lone node is a cluster of
 * one, and its own coordinator. */
#pragma once

#include "coordinator.h"
#include "follower.h"
#include "peers.h"
#include "store/store.h"
#include "wire/discovery.h"

#define GRID_REQUEST(...) (&(struct grid_packet){.type = __VA_ARGS__})

enum {
    /* A node owns cache keys for so long after it last asked the coordinator, which gives them to
     * others only a little later. */
    GRID_MEMBER_LEASE_MS = 4500,
    GRID_MEMBER_DEATH_MS = 5000,
    GRID_HEARTBEAT_MS = 1000
};

/* What the layers above add to a heartbeat, as in a SYNC. */
struct grid_heartbeat {
    bool wants_attempts; /* since the coordinator is new */
    struct grid_buffer attempts, scores, in_use;
};

/* What a member's heartbeat has brought. Its scores and blobs are in its grid_peer. */
struct grid_heartbeat_changes {
    struct grid_bytes attempts;
    bool has_new_scores, has_new_blobs;
};

struct grid_cluster_hooks {
    void (*on_view_changed)(struct grid_cluster *cluster);
    /* It has a coordinator again after its lease ran out, so others may have taken its place. */
    void (*on_return)(struct grid_cluster *cluster);

    /* On a follower. With `is_whole`, the records replace the registry. */
    void (*fill_heartbeat)(struct grid_cluster *cluster, struct grid_heartbeat *heartbeat);
    enum grid_status (*take_records)(struct grid_cluster *cluster, struct grid_bytes records,
                                     bool is_whole, struct grid_bytes pinned);
    /* The coordinator says how far the store in etcd has got. */
    enum grid_status (*take_mark)(struct grid_cluster *cluster, struct grid_bytes mark);

    /* On the coordinator. */
    void (*on_heartbeat)(struct grid_cluster *cluster, struct grid_peer *peer,
                         const struct grid_heartbeat_changes *changes);
    void (*update_pinned)(struct grid_cluster *cluster);
    /* The records, if there are any, delete the standbys that have left on being revoked. */
    void (*on_replicated)(struct grid_cluster *cluster, struct grid_bytes records);
    /* Every member has had the time to say which jobs it is running from an earlier epoch. */
    void (*on_recovery_window_over)(struct grid_cluster *cluster);
};

struct grid_cluster {
    const struct grid_cluster_hooks *hooks;
    struct grid_runtime *runtime;
    struct grid_server *server;
    const struct grid_store *store; /* which says whether this node is still the leader */

    struct grid_peer_connections connections;
    struct grid_list peers;               /* this node is the first */
    struct grid_peer *self, *coordinator; /* the second is NULL while there is none */
    size_t other_count;                   /* that are up */
    uint64_t slot_count;                  /* of all that serve */
    struct grid_timer peers_timer;
    struct grid_list observers; /* of peers */
    size_t parts_size;          /* of all that those keep in a peer */

    uint64_t epoch, view;
    bool is_settled;           /* no node acts on an earlier view */
    uint64_t lease_until_ms;   /* of a follower */
    uint64_t trusted_ms;       /* when the registry was last known to be current */
    struct grid_buffer pinned; /* the hashes of the blobs that only jobs still need */
    unsigned rising_level;     /* that is being committed, or zero */

    struct grid_follower follower;
    struct grid_member_list member_list;

    /* revocation.c */
    struct grid_timer wake_timer; /* which tells an idle spell from a suspension */
    uint64_t awake_ms;            /* when it last ran, by a clock that counts a machine's sleep */
    uint64_t held_until_ms;       /* how long it may hold all work, while exec.is_held */
    bool is_revoked;              /* its own credential is */

    /* discovery.c */
    struct grid_discovery_socket asking, answering;
    struct grid_poller *asking_poller, *answering_poller;
};

/* Starts from a zeroed cluster. */
enum grid_status grid_cluster_init(struct grid_cluster *cluster, struct grid_server *server,
                                   const struct grid_store *store,
                                   const struct grid_cluster_hooks *hooks);

/* Once every layer has its observer: makes this node the first member. */
enum grid_status grid_cluster_start(struct grid_cluster *cluster);

/* The first stops following or coordinating. The second, once the layers above have stopped too,
 * takes every peer to be down and says goodbye. */
void grid_cluster_resign(struct grid_cluster *cluster);
void grid_cluster_leave(struct grid_cluster *cluster);
void grid_cluster_fini(struct grid_cluster *cluster);

/* GRID_ERR_UNREACHABLE for a node that is revoked or expired, as that is no denial of this one. */
enum grid_status grid_cluster_check_principal(struct grid_peer_connections *connections,
                                              const struct grid_identity *other);

static inline bool grid_is_coordinator(const struct grid_cluster *cluster)
{
    return cluster->coordinator == cluster->self;
}

static inline enum grid_member_state grid_cluster_own_state(const struct grid_cluster *cluster)
{
    if (cluster->runtime->is_drained)
        return GRID_MEMBER_DRAINED;
    return cluster->runtime->state > GRID_NODE_SERVING ? GRID_MEMBER_DRAINING : GRID_MEMBER_SERVING;
}

/* Whether its view of the members is one that the coordinator still stands by. */
bool grid_cluster_has_lease(const struct grid_cluster *cluster);

/* The same, and no node acts on any other view. */
static inline bool grid_cluster_is_current(const struct grid_cluster *cluster)
{
    return cluster->is_settled && grid_cluster_has_lease(cluster);
}

/* It has a coordinator, perhaps after a time with none. */
void grid_cluster_note_return(struct grid_cluster *cluster);

/* Whether there are other nodes, or credentials with which they could have joined. */
bool grid_cluster_may_have_others(const struct grid_cluster *cluster);

/* discovery.c */

enum grid_status grid_cluster_open_discovery(struct grid_cluster *cluster);
void grid_cluster_close_discovery(struct grid_cluster *cluster);

/* feature_levels.c */

/* Fails, naming it, if a member or a standby is below the level. */
enum grid_status grid_cluster_check_level(const struct grid_cluster *cluster, unsigned level);

/* Fails if a node that asks to join is below a level that is in use. */
enum grid_status grid_cluster_check_newcomer(const struct grid_cluster *cluster,
                                             const struct grid_member *member);
