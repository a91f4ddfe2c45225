#include "coordinator.h"

#include "base/log.h"
#include "cluster.h"
#include "wire/retry.h"

enum {
    MEMBERS_MAX = 4096,
    DOWN_LISTED_MS = 3600000,
    REPLICATE_MS = 3000, /* how long a change waits for a member that does not answer */
    TICK_MS = 250,
    PAGE_SIZE = 256 << 10 /* of the log */
};

static bool is_member(const struct grid_peer *peer)
{
    return peer != peer->cluster->self && grid_peer_is_up(peer) && !peer->unlisted_ms;
}

static void close_sync(struct grid_peer *peer, enum grid_status status, struct grid_buffer *body)
{
    assert(peer->sync.is_open);
    grid_request_conclude(&peer->sync.request, status, body);
    peer->sync.is_open = false;
}

/* Does nothing unless it is open. */
static void cancel_sync(struct grid_request *request)
{
    struct grid_peer *peer = GRID_OWNER(request, struct grid_peer, sync.request);
    if (peer->sync.is_open)
        close_sync(peer, grid_fail(GRID_ERR_UNREACHABLE, "it is no longer the coordinator"), NULL);
}

/* A standby reads etcd only now and then, and must not take over one that lacks what it was told.
 */
static void add_mark(const struct grid_peer *peer, struct grid_buffer *body)
{
    uint8_t bytes[32];
    if (!(peer->member.flags & GRID_MEMBER_STANDBY) ||
        grid_member_level(&peer->member) < grid_tag_level(GRID_TAG_MARK))
        return;
    uint8_t *end = grid_codec_put(bytes, GRID_POSITION_LAYOUT, &peer->cluster->store->end);
    grid_tail_add(body, GRID_TAG_MARK, grid_bytes_of(bytes, (size_t)(end - bytes)));
}

static void answer_heartbeat(struct grid_peer *peer)
{
    struct grid_cluster *cluster = peer->cluster;
    const struct grid_buffer *log = &cluster->member_list.log, *view = &cluster->member_list.view;
    struct grid_buffer body = {0};
    struct grid_bytes records = grid_bytes_from(grid_buffer_bytes(log), peer->acked_offset);
    bool has_more = records.size > PAGE_SIZE &&
                    grid_member_level(&peer->member) >= grid_tag_level(GRID_TAG_PAGE);
    assert(peer->acked_offset <= log->end);
    records.size = has_more ? PAGE_SIZE : records.size;
    cluster->hooks->update_pinned(cluster);
    grid_codec_append(
        &body, GRID_LAYOUT(GRID_HEARTBEAT_REPLY),
        &(struct grid_heartbeat_reply){
            cluster->epoch, cluster->view, cluster->is_settled, peer->acked_offset,
            peer->acked_view == cluster->view ? GRID_NO_BYTES : grid_buffer_bytes(view), records,
            grid_buffer_bytes(&cluster->pinned)});
    add_mark(peer, &body);
    grid_tail_add_number(&body, GRID_TAG_PAGE, has_more);
    body.failed |= cluster->pinned.failed || view->failed || log->failed;
    close_sync(peer, GRID_OK, &body);
    grid_buffer_fini(&body);
}

static void note_change(struct grid_cluster *cluster)
{
    cluster->member_list.is_stale = cluster->member_list.is_dirty = true;
    cluster->is_settled = false;
}

static void publish(struct grid_cluster *cluster)
{
    cluster->member_list.is_stale = false;
    assert(grid_is_coordinator(cluster));
    cluster->view++;
    grid_buffer_clear(&cluster->member_list.view);
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (!peer->unlisted_ms)
            grid_codec_append(&cluster->member_list.view, GRID_LAYOUT(GRID_MEMBER), &peer->member);
    grid_peers_review(cluster);
}

static void dismiss(struct grid_peer *peer, bool is_unlisted)
{
    cancel_sync(&peer->sync.request);
    peer->member.state = GRID_MEMBER_DOWN;
    if (is_unlisted)
        grid_peer_unlist(peer);
    note_change(peer->cluster);
}

/* One that has been told of its own revocation stops at once, and can say no goodbye. Adds the
 * records that would take it off the list of standbys. */
static void dismiss_revoked(struct grid_cluster *cluster, struct grid_buffer *records)
{
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        if (!peer->sync.is_open || peer->acked_offset != cluster->member_list.log.end)
            continue;
        const struct grid_principal *principal =
            grid_principal_find(cluster->runtime->registry, &peer->sync.request.session->identity);
        if (!principal || !principal->revoked)
            continue;
        grid_log(GRID_LOG_INFO, "the node at %s has left, as it is revoked",
                 peer->connection.address.text);
        const struct grid_named_entry *standby =
            grid_named_entry_find(&cluster->runtime->registry->standbys, peer->member.address);
        if (standby)
            grid_records_delete(records, standby->record_id);
        dismiss(peer, true);
    }
}

static void end_change(struct grid_cluster *cluster)
{
    struct grid_buffer records = {0};
    dismiss_revoked(cluster, &records);
    cluster->hooks->on_replicated(cluster,
                                  records.failed ? GRID_NO_BYTES : grid_buffer_bytes(&records));
    grid_buffer_fini(&records);
}

static void review_acks(struct grid_cluster *cluster, uint64_t now_ms)
{
    struct grid_member_list *member_list = &cluster->member_list;
    bool have_view = now_ms >= member_list->unsettled_until_ms, have_log = true;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        have_view &= !is_member(peer) || peer->acked_view == cluster->view;
        have_log &=
            !is_member(peer) || !peer->session_token || peer->acked_offset == member_list->log.end;
    }
    cluster->is_settled |= have_view;
    if (member_list->change_until_ms && (have_log || now_ms >= member_list->change_until_ms)) {
        member_list->change_until_ms = 0;
        end_change(cluster);
    }
}

static bool is_due(const struct grid_peer *peer, uint64_t now_ms)
{
    const struct grid_cluster *cluster = peer->cluster;
    return peer->sync.is_urgent || peer->acked_view != cluster->view ||
           peer->acked_offset != cluster->member_list.log.end ||
           peer->sync.is_settled != cluster->is_settled ||
           now_ms + TICK_MS / 2 >= peer->heard_ms + GRID_HEARTBEAT_MS;
}

/* A heartbeat reply renews a lease, so none is given while another node might have the
 * leadership. */
void grid_coordinator_step(struct grid_cluster *cluster)
{
    if (!grid_is_coordinator(cluster) || cluster->runtime->state == GRID_NODE_CLOSING)
        return;
    if (cluster->self->member.state != grid_cluster_own_state(cluster)) {
        cluster->self->member.state = grid_cluster_own_state(cluster);
        note_change(cluster);
    }
    if (!cluster->member_list.is_dirty || !grid_cluster_has_lease(cluster))
        return;
    uint64_t now_ms = grid_now_ms();
    cluster->member_list.is_dirty = false;
    if (cluster->member_list.is_stale)
        publish(cluster);
    review_acks(cluster, now_ms);
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (peer->sync.is_open && is_due(peer, now_ms))
            answer_heartbeat(peer);
}

static void tick_soon(struct grid_cluster *cluster)
{
    cluster->member_list.is_dirty = true;
    grid_timer_set_by(&cluster->runtime->timers, &cluster->member_list.timer,
                      grid_now_ms() + TICK_MS);
}

static void on_tick(struct grid_timer *timer)
{
    struct grid_cluster *cluster = GRID_OWNER(timer, struct grid_cluster, member_list.timer);
    struct grid_member_list *member_list = &cluster->member_list;
    uint64_t now_ms = grid_now_ms();
    bool has_others = false;
    member_list->is_dirty = true;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        if (peer == cluster->self || peer->unlisted_ms)
            continue;
        has_others = true;
        if (grid_peer_is_up(peer) && now_ms >= peer->heard_ms + GRID_MEMBER_DEATH_MS) {
            grid_log(GRID_LOG_WARN, "the node at %s is down", peer->connection.address.text);
            dismiss(peer, false);
        } else if (now_ms >= peer->heard_ms + DOWN_LISTED_MS) {
            dismiss(peer, true);
        }
    }
    if (member_list->recovery_window_until_ms && now_ms >= member_list->recovery_window_until_ms) {
        member_list->recovery_window_until_ms = 0;
        cluster->hooks->on_recovery_window_over(cluster);
    }
    if (has_others || member_list->recovery_window_until_ms)
        tick_soon(cluster);
}

/* A node that has its address cannot be running still, unless they are on two machines. */
static enum grid_status replace_same_address(struct grid_cluster *cluster,
                                             const struct grid_member *member)
{
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        if (peer->unlisted_ms || !grid_bytes_equal(peer->member.address, member->address))
            continue;
        if (peer == cluster->self || (grid_peer_is_up(peer) && peer->session_token))
            return grid_fail(GRID_ERR_CONFLICT,
                             "another node is known as %.*s: give this one its own --advertise",
                             GRID_SHOW(member->address));
        dismiss(peer, true);
    }
    if (cluster->other_count >= MEMBERS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "the cluster has %d nodes, which is the limit",
                         MEMBERS_MAX);
    return GRID_OK;
}

static enum grid_status admit(struct grid_cluster *cluster, struct grid_session *session,
                              struct grid_bytes description, struct grid_peer **admitted)
{
    struct grid_member member;
    bool is_sound = grid_codec_decode(description, GRID_LAYOUT(GRID_MEMBER), &member);
    struct grid_peer *peer = grid_peer_find(cluster, member.instance);
    if (!is_sound || member.state > GRID_MEMBER_DRAINING || peer == cluster->self)
        return grid_fail(GRID_ERR_INVALID, "the node's description is malformed");
    if ((member.flags & GRID_MEMBER_STANDBY) &&
        (session->identity.role != GRID_ROLE_COORDINATOR || !cluster->runtime->config->has_etcd))
        return grid_fail(GRID_ERR_DENIED, "only a coordinator's credential may stand by, and only "
                                          "in a cluster that is on etcd");
    GRID_TRY(grid_cluster_check_newcomer(cluster, &member));
    bool is_new = !peer || peer->unlisted_ms;
    if (is_new)
        GRID_TRY(replace_same_address(cluster, &member));
    if (is_new || !grid_peer_is_up(peer))
        grid_log(GRID_LOG_INFO, "the node at %.*s has joined, as %s", GRID_SHOW(member.address),
                 session->identity.name);
    if (is_new || peer->member.state != member.state)
        note_change(cluster);
    return grid_peer_update(cluster, &member, admitted);
}

/* Returns whether it has changed. */
static bool keep(struct grid_buffer *kept, struct grid_bytes latest)
{
    if (latest.size > GRID_SMALL_FILE_MAX || grid_bytes_equal(latest, grid_buffer_bytes(kept)))
        return false;
    grid_buffer_clear(kept);
    grid_buffer_append(kept, latest);
    return true;
}

static void take_changes(struct grid_peer *peer, const struct grid_packet *packet)
{
    struct grid_heartbeat_changes changes = {
        packet->sync.attempts, keep(&peer->scores, packet->sync.scores),
        packet->sync.in_use.size % GRID_HASH_SIZE == 0 && keep(&peer->in_use, packet->sync.in_use)};
    peer->cluster->hooks->on_heartbeat(peer->cluster, peer, &changes);
}

enum grid_status grid_handle_sync(struct grid_incoming *incoming)
{
    struct grid_cluster *cluster = incoming->layer;
    const struct grid_packet *packet = &incoming->packet;
    struct grid_peer *peer;
    if (!grid_is_coordinator(cluster))
        return grid_fail(GRID_ERR_NOT_COORDINATOR, "%s",
                         cluster->coordinator ? cluster->coordinator->connection.address.text : "");
    GRID_TRY(admit(cluster, incoming->session, packet->sync.member, &peer));
    cancel_sync(&peer->sync.request);
    bool is_current = packet->sync.epoch == cluster->epoch;
    peer->heard_ms = grid_now_ms();
    peer->session_token = incoming->session->token;
    peer->acked_view = is_current ? packet->sync.view : 0;
    peer->acked_offset = is_current && packet->sync.view >= cluster->member_list.compacted_view &&
                                 packet->sync.offset <= cluster->member_list.log.end
                             ? packet->sync.offset
                             : 0;
    take_changes(peer, packet);
    peer->sync = (struct grid_sync){
        {.cancel = cancel_sync}, true, packet->sync.is_settled, packet->sync.is_urgent};
    grid_incoming_defer(incoming, &peer->sync.request);
    tick_soon(cluster);
    return GRID_ERR_PENDING;
}

void grid_coordinator_forget(struct grid_cluster *cluster, struct grid_bytes address)
{
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (grid_bytes_equal(peer->member.address, address))
            dismiss(peer, true);
}

/* One that says goodbye has stopped serving, so its lease does not matter. */
static void on_session_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    struct grid_cluster *cluster = GRID_OWNER(observer, struct grid_cluster, member_list.sessions);
    if (!grid_session_is_peer(session))
        return;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        if (peer->session_token != session->token)
            continue;
        peer->session_token = 0;
        cluster->member_list.is_dirty = true;
        if (session->said_goodbye && grid_is_coordinator(cluster)) {
            grid_log(GRID_LOG_INFO, "the node at %s has left", peer->connection.address.text);
            dismiss(peer, true);
        }
    }
}

/* Every member then takes the log anew, so it must have doubled first. */
static void compact_log(struct grid_cluster *cluster)
{
    struct grid_member_list *member_list = &cluster->member_list;
    if (member_list->log.end < 2 * member_list->compacted_size + PAGE_SIZE ||
        grid_registry_compact_log(cluster->runtime->registry, &member_list->log) != GRID_OK)
        return;
    member_list->compacted_size = member_list->log.end;
    member_list->compacted_view = cluster->view + 1;
    member_list->is_stale = true;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        peer->acked_offset = 0;
}

void grid_coordinator_replicate(struct grid_cluster *cluster, struct grid_bytes records)
{
    struct grid_member_list *member_list = &cluster->member_list;
    assert(grid_is_coordinator(cluster) && !member_list->change_until_ms);
    grid_buffer_append(&member_list->log, records);
    compact_log(cluster);
    member_list->change_until_ms = grid_now_ms() + REPLICATE_MS;
    member_list->is_dirty = true;
}

/* Those whom it knew as a follower have the usual time to find it. */
void grid_coordinator_begin(struct grid_cluster *cluster, struct grid_buffer *log)
{
    struct grid_member_list *member_list = &cluster->member_list;
    uint64_t now_ms = grid_now_ms();
    if (!grid_is_coordinator(cluster))
        grid_cluster_note_return(cluster);
    grid_follower_stop(cluster);
    cluster->coordinator = cluster->self;
    cluster->epoch = cluster->store->epoch;
    grid_buffer_fini(&member_list->log);
    member_list->log = *log;
    *log = (struct grid_buffer){0};
    cluster->lease_until_ms = member_list->compacted_view = 0;
    member_list->compacted_size = member_list->log.end;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        peer->heard_ms = now_ms;
        peer->acked_view = peer->acked_offset = 0;
    }
    if (grid_cluster_may_have_others(cluster)) {
        member_list->unsettled_until_ms = now_ms + GRID_MEMBER_DEATH_MS;
        member_list->recovery_window_until_ms = now_ms + GRID_MEMBER_DEATH_MS + GRID_HEARTBEAT_MS;
        tick_soon(cluster);
    }
    note_change(cluster);
    grid_coordinator_step(cluster);
}

void grid_coordinator_end(struct grid_cluster *cluster)
{
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        cancel_sync(&peer->sync.request);
        peer->session_token = 0;
    }
    grid_timer_set(&cluster->runtime->timers, &cluster->member_list.timer, GRID_NEVER);
    cluster->coordinator = NULL;
    cluster->is_settled = false;
    cluster->trusted_ms = grid_now_ms();
    grid_peers_review(cluster);
    if (cluster->member_list.change_until_ms) {
        cluster->member_list.change_until_ms = 0;
        cluster->hooks->on_replicated(cluster, GRID_NO_BYTES);
    }
}

void grid_coordinator_init(struct grid_cluster *cluster)
{
    cluster->member_list.timer.on_due = on_tick;
    cluster->member_list.sessions.on_ended = on_session_ended;
    grid_sessions_observe(cluster->server, &cluster->member_list.sessions);
}
