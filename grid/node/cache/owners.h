/* The cache across nodes. Each key has one owner, which is where its requests go.
 *
 * A request is sent only under a settled view, and served only under that same view and a lease. So
 * no two nodes ever answer for one key. A node forgets a key once it has stopped owning it.
 *
 * When a request is refused, or the view changes, all are held until none is in flight, and then go
 * again in order as the next round. An owner that has refused one refuses the remainder of its
 * round. So a client's requests for a key never overtake each other. Only a get with a loader is
 * not waited for, since it may take any time. */
#pragma once

#include "caching.h"
#include "node/forward/pending.h"

/* A request on its way to an owner, or held. */
struct grid_owner_request {
    struct grid_pending pending;
    struct grid_caching *caching;
    unsigned slot;
    bool has_loader, is_repeatable;
    uint64_t held_ms;
};

void grid_owners_init(struct grid_caching *caching);
void grid_owners_step(struct grid_caching *caching);

/* The members have changed. */
void grid_owners_review(struct grid_caching *caching);

/* Its lease has lapsed, so others may have owned its keys. */
void grid_owners_forget_all(struct grid_caching *caching);

/* Whether the owners are known, and a request that is served or sent now would overtake none. */
static inline bool grid_owners_are_settled(struct grid_caching *caching)
{
    caching->owners.is_holding |= !grid_cluster_is_current(caching->cluster);
    return !caching->owners.is_holding;
}

static inline uint64_t grid_owners_salt(const struct grid_owners *owners, unsigned slot)
{
    return owners->salt + owners->slot_salts[slot];
}

/* For a client's request about one key, and for another node's request. */
grid_handler grid_owners_route, grid_handle_forwarded;

/* Sends a part of a pack, whose on_reply must call grid_owners_note_reply and then unlink it. */
void grid_owners_send(struct grid_owner_request *request, struct grid_peer *owner);

/* Returns whether the request is over, with this status and *body. If not, all are now held. */
bool grid_owners_note_reply(struct grid_owner_request *request, enum grid_status status,
                            struct grid_bytes *body);

/* Holds a request for the next round, in the place of a part that was not served. */
enum grid_status grid_owners_hold_before(struct grid_incoming *incoming,
                                         struct grid_owner_request *part);
