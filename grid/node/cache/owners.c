#include "owners.h"

#include <sodium.h>
#include <stdlib.h>

#include "fills.h"
#include "node/server/nesting.h"
#include "packs.h"
#include "requests.h"
#include "wire/retry.h"

enum { HOLD_MS = 10000, RETRY_MS = 50, WAITERS_MS = 200 };

/* Every request for one key starts with the same two fields. */
static unsigned slot_of(const struct grid_packet *packet)
{
    return grid_slot_of(packet->cache_get.channel, packet->cache_get.key);
}

static void note_returned(const struct grid_owner_request *request)
{
    struct grid_owners *owners = &request->caching->owners;
    assert(request->has_loader || owners->in_flight_count > 0);
    owners->in_flight_count -= !request->has_loader;
}

bool grid_owners_note_reply(struct grid_owner_request *request, enum grid_status status,
                            struct grid_bytes *body)
{
    struct grid_owners *owners = &request->caching->owners;
    note_returned(request);
    if (request->pending.rpc.reply && status != GRID_ERR_OWNER_CHANGED)
        return true;
    request->held_ms = request->held_ms ? request->held_ms : grid_now_ms();
    owners->is_holding = true;
    owners->retry_ms = grid_now_ms() + RETRY_MS;
    if (status != GRID_ERR_UNKNOWN || request->is_repeatable)
        return false;
    grid_fail(status, "outcome unknown, as the key's owner was lost: %.*s", GRID_SHOW(*body));
    *body = grid_bytes_text(grid_last_error());
    return true;
}

static void on_reply(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    struct grid_owner_request *request = GRID_OWNER(rpc, struct grid_owner_request, pending.rpc);
    if (grid_owners_note_reply(request, status, &body))
        grid_pending_answer(&request->pending, status, body);
}

static void start_rpc(struct grid_owner_request *request, struct grid_peer *owner)
{
    const struct grid_cluster *cluster = request->caching->cluster;
    struct grid_owners *owners = &request->caching->owners;
    struct grid_pending *pending = &request->pending;
    assert(!owners->is_holding && !pending->rpc.connection && owner != cluster->self);
    owners->in_flight_count += !request->has_loader;
    request->caching->has_served = true;
    grid_rpc_start(
        &owner->connection, &pending->rpc,
        GRID_REQUEST(GRID_CACHE_FORWARD,
                     {.timeout_ms = pending->envelope.timeout_ms, .depth = pending->envelope.depth},
                     .cache_forward = {cluster->epoch, cluster->view, owners->round, pending->type,
                                       grid_buffer_bytes(&pending->fields)}));
}

void grid_owners_send(struct grid_owner_request *request, struct grid_peer *owner)
{
    grid_list_append(&request->caching->owners.requests, &request->pending.link);
    start_rpc(request, owner);
}

static enum grid_status serve_alone(struct grid_incoming *incoming, unsigned slot)
{
    enum grid_status status = grid_caching_serve(incoming, slot);
    return status == GRID_ERR_EMPTY ? grid_fail(status, GRID_MISS_TEXT) : status;
}

/* Serves a request that was held, and whose key has turned out to be this node's, as if it had just
 * come. A get that must wait for a fill opens a request of its own. */
static void serve_held(struct grid_owner_request *request)
{
    struct grid_pending *pending = &request->pending;
    struct grid_buffer report = {0};
    struct grid_incoming incoming = {pending->request.session,
                                     request->caching,
                                     {pending->type, pending->envelope},
                                     {.body = grid_buffer_bytes(&pending->fields)},
                                     &report};
    struct grid_cursor fields = grid_cursor_over(incoming.frame.body);
    grid_fields_get(&fields, &incoming.packet);
    enum grid_status status = serve_alone(&incoming, request->slot);
    if (status == GRID_ERR_PENDING)
        grid_request_close(&pending->request);
    grid_pending_answer(pending, status,
                        status == GRID_OK ? grid_buffer_bytes(&report)
                                          : grid_bytes_text(grid_last_error()));
    grid_buffer_fini(&report);
}

static void dispatch(struct grid_owner_request *request)
{
    struct grid_peer *owner = request->caching->owners.by_slot[request->slot];
    if (owner == request->caching->cluster->self)
        serve_held(request);
    else if (grid_pending_fit(&request->pending, grid_member_level(&owner->member),
                              "the key's owner") == GRID_OK)
        start_rpc(request, owner);
    else
        grid_pending_fail(&request->pending, GRID_ERR_INVALID);
}

static void cancel_get(struct grid_request *open)
{
    struct grid_owner_request *request =
        GRID_OWNER(open, struct grid_owner_request, pending.request);
    if (request->pending.rpc.connection)
        note_returned(request);
    grid_rpc_cancel(&request->pending.rpc);
    grid_pending_answer(&request->pending, GRID_ERR_CANCELLED,
                        grid_bytes_text("the get was cancelled"));
}

/* Links a request before `next`, and sends it unless all are held. */
static enum grid_status enqueue(struct grid_incoming *incoming, unsigned slot,
                                struct grid_list *next)
{
    struct grid_caching *caching = incoming->layer;
    struct grid_packet *packet = &incoming->packet;
    struct grid_pinned_name loader;

    bool is_get = packet->type == GRID_CACHE_GET,
         has_loader = is_get && packet->cache_get.loader.size > 0;
    if (has_loader && incoming->session->worker) {
        packet->cache_get.loader =
            grid_session_pin_own(incoming->session, packet->cache_get.loader, &loader);
        grid_timer_set_by(&caching->runtime->timers, &caching->owners.waiters_timer,
                          grid_now_ms() + WAITERS_MS);
    }
    struct grid_owner_request *request = grid_pending_new(incoming, sizeof *request);
    if (!request)
        return GRID_ERR_NO_MEMORY;
    request->pending.request.cancel = is_get ? cancel_get : NULL;
    request->pending.rpc.on_reply = on_reply;
    request->caching = caching;
    request->slot = slot;
    request->has_loader = has_loader;
    request->is_repeatable = grid_packet_kinds[packet->type].resend != GRID_RESEND_NEVER;
    grid_list_append(next, &request->pending.link);
    if (caching->owners.is_holding)
        request->held_ms = grid_now_ms();
    else
        dispatch(request);
    return GRID_ERR_PENDING;
}

enum grid_status grid_owners_hold_before(struct grid_incoming *incoming,
                                         struct grid_owner_request *part)
{
    assert(part->caching->owners.is_holding && grid_list_linked(&part->pending.link));
    enum grid_status status = enqueue(incoming, slot_of(&incoming->packet), &part->pending.link);
    return status == GRID_ERR_PENDING ? GRID_OK : status;
}

enum grid_status grid_owners_route(struct grid_incoming *incoming)
{
    struct grid_caching *caching = incoming->layer;
    struct grid_owners *owners = &caching->owners;
    bool is_settled = grid_owners_are_settled(caching);
    if (is_settled && !owners->has_slot_salts)
        return serve_alone(incoming, 0);
    unsigned slot = slot_of(&incoming->packet);
    return is_settled && !owners->is_foreign[slot] ? serve_alone(incoming, slot)
                                                   : enqueue(incoming, slot, &owners->requests);
}

/* The sender has the view only if it is settled, which this node may not have heard yet. */
enum grid_status grid_handle_forwarded(struct grid_incoming *incoming)
{
    struct grid_caching *caching = incoming->layer;
    const struct grid_cluster *cluster = caching->cluster;
    struct grid_packet *packet = &incoming->packet;
    const struct grid_packet outer = *packet;
    uint64_t type = outer.cache_forward.type;
    uint64_t *refused_round = grid_session_part(incoming->session, &caching->owners.sessions);
    bool is_pack = type == GRID_PACK || type == GRID_PUT_PACK;
    if (!is_pack && (type >= GRID_TYPE_COUNT || !grid_packet_kinds[type].name ||
                     grid_packet_kinds[type].route != GRID_ROUTE_OWNER))
        return grid_fail(GRID_ERR_INVALID, "it is not a request for a key");
    if (outer.cache_forward.epoch != cluster->epoch || outer.cache_forward.view != cluster->view ||
        outer.cache_forward.round <= *refused_round || !grid_cluster_has_lease(cluster)) {
        *refused_round = outer.cache_forward.round;
        return grid_fail(GRID_ERR_OWNER_CHANGED, "the key's owner has changed");
    }
    struct grid_cursor fields = grid_cursor_over(outer.cache_forward.fields);
    packet->type = (enum grid_packet_type)type;
    grid_fields_get(&fields, packet);
    unsigned slot = is_pack ? 0 : slot_of(packet);
    if (!grid_cursor_done(&fields) || (!is_pack && caching->owners.by_slot[slot] != cluster->self))
        return grid_fail(GRID_ERR_INVALID, "the request is malformed, or for another node's key");
    GRID_TRY(grid_level_check(grid_packet_level(packet), GRID_LEVEL, "the key's owner"));
    return is_pack ? grid_pack_serve_part(incoming, &outer) : serve_alone(incoming, slot);
}

static void give_up(struct grid_caching *caching, uint64_t held_before_ms)
{
    grid_list_each (request, &caching->owners.requests, struct grid_owner_request, pending.link)
        if (!request->pending.rpc.connection && request->held_ms <= held_before_ms)
            grid_pending_answer(
                &request->pending, GRID_ERR_UNREACHABLE,
                grid_bytes_text(
                    "the key's owner cannot be reached, or there is no coordinator to name one"));
}

/* Serving one may end other sessions, so the list is not walked in place. It may also start a
 * loader, which takes another turn of the loop. */
static void start_round(struct grid_caching *caching)
{
    struct grid_owners *owners = &caching->owners;
    struct grid_list held;
    owners->is_holding = false;
    owners->round++;
    grid_caching_cache(caching); /* for its clock */
    grid_timer_set(&caching->runtime->timers, &owners->timer, grid_now_ms());
    grid_list_init(&held);
    while (!grid_list_empty(&owners->requests))
        grid_list_append(&held, grid_list_shift(&owners->requests));
    for (struct grid_owner_request *request;
         (request = grid_list_first(&held, struct grid_owner_request, pending.link));) {
        grid_list_move_to_end(&owners->requests, &request->pending.link);
        if (!request->pending.rpc.connection)
            dispatch(request);
    }
}

void grid_owners_step(struct grid_caching *caching)
{
    struct grid_owners *owners = &caching->owners;
    if (!owners->is_holding)
        return;
    uint64_t now_ms = grid_now_ms();
    if (now_ms >= owners->expiry_ms || caching->runtime->state == GRID_NODE_CLOSING) {
        give_up(caching, caching->runtime->state == GRID_NODE_CLOSING
                             ? GRID_NEVER
                             : now_ms - GRID_MIN(now_ms, HOLD_MS));
        owners->expiry_ms = now_ms + RETRY_MS;
    }
    if (!grid_cluster_is_current(caching->cluster) || owners->in_flight_count > 0 ||
        now_ms < owners->retry_ms) {
        if (!grid_list_empty(&owners->requests))
            grid_timer_set(&caching->runtime->timers, &owners->timer, now_ms + RETRY_MS);
        return;
    }
    start_round(caching);
}

/* Fills on several nodes may come to wait for each other, so each owner is told who is waiting. */
static void on_waiters_due(struct grid_timer *timer)
{
    struct grid_caching *caching = GRID_OWNER(timer, struct grid_caching, owners.waiters_timer);
    struct grid_buffer keys = {0};
    grid_list_each (request, &caching->owners.requests, struct grid_owner_request, pending.link) {
        struct grid_worker *worker =
            request->has_loader ? request->pending.request.session->worker : NULL;
        grid_buffer_clear(&keys);
        if (worker)
            grid_fills_trace(grid_worker_running(worker, request->pending.envelope.parent), &keys);
        if (keys.end > 0)
            grid_timer_set(&caching->runtime->timers, timer, grid_now_ms() + WAITERS_MS);
        if (keys.end > 0 && request->pending.rpc.connection)
            grid_peer_connection_send(
                request->pending.rpc.connection,
                GRID_REQUEST(GRID_FILL_WAITERS, .fill_waiters = {request->pending.rpc.entry.key,
                                                                 grid_buffer_bytes(&keys)}));
    }
    grid_buffer_fini(&keys);
}

/* With nobody serving, the last tasks of a stopping coordinator still have a cache. */
static void choose_owners(const struct grid_cluster *cluster, struct grid_peer **owners)
{
    static uint64_t scores[GRID_SLOT_COUNT];
    for (unsigned slot = 0; slot < GRID_SLOT_COUNT; slot++) {
        owners[slot] = cluster->coordinator;
        scores[slot] = 0;
    }
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        if (peer->member.state != GRID_MEMBER_SERVING || peer->unlisted_ms)
            continue;
        for (unsigned slot = 0; slot < GRID_SLOT_COUNT; slot++) {
            uint64_t score = grid_slot_score(slot, peer->member.instance);
            owners[slot] = score >= scores[slot] ? peer : owners[slot];
            scores[slot] = GRID_MAX(score, scores[slot]);
        }
    }
}

/* Without a coordinator nothing is sent or served, so the owners may stay as they are. */
void grid_owners_review(struct grid_caching *caching)
{
    struct grid_cluster *cluster = caching->cluster;
    struct grid_owners *owners = &caching->owners;
    owners->is_holding = true;
    if (!cluster->coordinator)
        return;
    choose_owners(cluster, owners->by_slot);
    bool has_lost = false;
    for (unsigned slot = 0; slot < GRID_SLOT_COUNT; slot++) {
        bool is_ours = owners->by_slot[slot] == cluster->self;
        if (!is_ours && !owners->is_foreign[slot]) {
            owners->slot_salts[slot] = owners->last_salt += 0x9e3779b97f4a7c15ULL;
            has_lost = owners->has_slot_salts = true;
        }
        owners->is_foreign[slot] = !is_ours;
    }
    if (has_lost)
        grid_cache_note_new_salts(grid_caching_cache(caching));
}

void grid_owners_forget_all(struct grid_caching *caching)
{
    randombytes_buf(&caching->owners.salt, sizeof caching->owners.salt);
    if (caching->cache.entries.count > 0)
        grid_cache_note_new_salts(grid_caching_cache(caching));
}

static uint64_t salt_of(struct grid_cache *cache, struct grid_cache_key name)
{
    const struct grid_owners *owners = &GRID_OWNER(cache, struct grid_caching, cache)->owners;
    return owners->has_slot_salts ? grid_owners_salt(owners, grid_slot_of(name.channel, name.key))
                                  : owners->salt;
}

void grid_owners_init(struct grid_caching *caching)
{
    struct grid_owners *owners = &caching->owners;
    owners->round = 1;
    owners->sessions.part_size = sizeof(uint64_t);
    grid_sessions_observe(caching->server, &owners->sessions);
    owners->timer.on_due = grid_timer_ignore;
    owners->waiters_timer.on_due = on_waiters_due;
    caching->cache.salt_of = salt_of;
    grid_list_init(&owners->requests);
}
