/* The cache across nodes: which node owns each key, serving the keys that this one does, and
 * filling them by loaders. */
#pragma once

#include "base/spin.h"
#include "node/calls/calls.h"
#include "node/pubsub/pubsub.h"
#include "service/cache/cache.h"
#include "service/cache/slots.h"

struct grid_owners {
    struct grid_peer *by_slot[GRID_SLOT_COUNT];
    bool is_foreign[GRID_SLOT_COUNT]; /* another node owns it */

    /* A key's salt is its slot's plus `salt`. Until a slot has been foreign they are all zero, and
     * a key's slot need not be worked out. */
    uint64_t slot_salts[GRID_SLOT_COUNT], salt, last_salt;
    bool has_slot_salts;

    struct grid_list requests; /* in flight or held, in the order of their arrival */
    size_t in_flight_count;    /* but for gets with a loader */
    bool is_holding;
    uint64_t round, retry_ms, expiry_ms;
    struct grid_timer timer, waiters_timer;
    struct grid_session_observer sessions; /* whose part is the last round that it was refused */
};

struct grid_caching {
    struct grid_runtime *runtime;
    struct grid_server *server;
    struct grid_cluster *cluster;
    struct grid_forwarder *forwarder;
    struct grid_modules *modules;
    struct grid_calls *calls;
    struct grid_pubsub *pubsub;

    struct grid_cache cache;
    struct grid_timer timer;
    bool has_served; /* or forwarded, in this turn */
    bool is_busy;    /* its latest requests came close together */
    uint64_t served_ns;
    struct grid_spin spin;

    /* fills.c */
    struct grid_caller caller;
    struct grid_list fills;
    struct grid_table fills_by_key;
    uint64_t visit_count;

    /* loaders.c */
    struct grid_buffer loaders;
    uint64_t loader_count;

    struct grid_owners owners;
};

/* Starts from zeroed memory. */
enum grid_status grid_caching_init(struct grid_caching *caching, struct grid_calls *calls,
                                   struct grid_pubsub *pubsub);
void grid_caching_fini(struct grid_caching *caching);

/* Each turn of the loop. */
void grid_caching_step(struct grid_caching *caching);

/* After the replies have left: whether to look for the next request without sleeping. */
bool grid_caching_expects_more(struct grid_caching *caching);

/* The cache, with its clock set. */
struct grid_cache *grid_caching_cache(struct grid_caching *caching);
