#include "follower.h"

#include "base/log.h"
#include "revocation.h"
#include "wire/retry.h"

#define ADDRESSES_NAME "members"

enum { PAUSE_MS = 100, FIRST_CONTACT_MS = 15000 };

static void ask(struct grid_cluster *cluster)
{
    struct grid_follower *follower = &cluster->follower;
    struct grid_buffer self = {0};
    struct grid_heartbeat heartbeat = {follower->owes_attempts};
    struct grid_member member = cluster->self->member;
    member.state = grid_cluster_own_state(cluster);
    grid_codec_append(&self, GRID_LAYOUT(GRID_MEMBER), &member);
    cluster->hooks->fill_heartbeat(cluster, &heartbeat);
    assert(!follower->rpc.connection);
    follower->asked_ms = grid_now_ms();
    grid_rpc_start(
        &follower->connection, &follower->rpc,
        GRID_REQUEST(GRID_SYNC,
                     .sync = {cluster->epoch, cluster->view, cluster->is_settled, follower->offset,
                              grid_buffer_bytes(&self), grid_buffer_bytes(&heartbeat.attempts),
                              grid_buffer_bytes(&heartbeat.scores),
                              grid_buffer_bytes(&heartbeat.in_use), follower->is_reporting}));
    grid_buffer_fini(&self);
    grid_buffer_fini(&heartbeat.attempts);
    grid_buffer_fini(&heartbeat.scores);
    grid_buffer_fini(&heartbeat.in_use);
}

/* The addresses are also kept on disk, for a start when those of the credential are all down. */
static void remember_addresses(struct grid_cluster *cluster)
{
    struct grid_follower *follower = &cluster->follower;
    struct grid_buffer text = {0};
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if ((peer->member.flags & GRID_MEMBER_STANDBY) && !peer->unlisted_ms)
            grid_buffer_printf(&text, "%s\n", peer->connection.address.text);
    for (size_t i = 0; i < cluster->runtime->credential->address_count; i++)
        grid_buffer_printf(&text, "%s\n", cluster->runtime->credential->addresses[i].text);
    if (text.failed ||
        grid_bytes_equal(grid_buffer_bytes(&text), grid_buffer_bytes(&follower->addresses))) {
        grid_buffer_fini(&text);
        return;
    }
    grid_buffer_fini(&follower->addresses);
    follower->addresses = text;
    follower->next_address = 0;
    grid_file_save_hint(grid_config_path(cluster->runtime->config, ADDRESSES_NAME).text,
                        grid_buffer_bytes(&text));
}

static enum grid_status take_view(struct grid_cluster *cluster, struct grid_bytes members)
{
    struct grid_cursor list = grid_cursor_over(members);
    struct grid_peer *peer, *first = NULL;
    grid_list_each (old, &cluster->peers, struct grid_peer, link)
        old->is_seen = false;
    for (struct grid_member member; grid_codec_next(&list, GRID_LAYOUT(GRID_MEMBER), &member);) {
        GRID_TRY(grid_peer_update(cluster, &member, &peer));
        peer->is_seen = true;
        first = first ? first : peer;
    }
    if (list.failed || first == cluster->self)
        return grid_fail(GRID_ERR_PROTOCOL, "its list of members is malformed");
    grid_list_each (old, &cluster->peers, struct grid_peer, link)
        if (!old->is_seen)
            grid_peer_unlist(old);
    cluster->coordinator = first;
    return GRID_OK;
}

static enum grid_status check_source(struct grid_cluster *cluster,
                                     const struct grid_heartbeat_reply *reply)
{
    const struct grid_identity *source = &cluster->follower.connection.identity;
    if (source->role != GRID_ROLE_COORDINATOR)
        return grid_fail(GRID_ERR_UNREACHABLE, "it acts as the coordinator without that role");
    GRID_TRY(grid_cluster_check_principal(&cluster->connections, source));
    if (reply->epoch < cluster->epoch)
        return grid_fail(GRID_ERR_UNREACHABLE, "it has been replaced as the coordinator");
    return GRID_OK;
}

/* A page may end within a change, so none is loaded before the last has come. */
static enum grid_status take_records(struct grid_cluster *cluster,
                                     const struct grid_heartbeat_reply *reply, bool has_more)
{
    struct grid_follower *follower = &cluster->follower;
    struct grid_buffer *pages = &follower->pages;
    if (reply->offset == 0)
        grid_buffer_clear(pages);
    grid_buffer_append(pages, reply->records);
    GRID_TRY(grid_buffer_status(pages));
    if (has_more)
        return GRID_OK;
    cluster->trusted_ms = grid_now_ms();
    bool is_whole = pages->end == reply->offset + reply->records.size;
    GRID_TRY(
        cluster->hooks->take_records(cluster, grid_buffer_bytes(pages), is_whole, reply->pinned));
    grid_buffer_fini(pages);
    cluster->lease_until_ms = follower->asked_ms + GRID_MEMBER_LEASE_MS;
    return GRID_OK;
}

static enum grid_status take_heartbeat_reply(struct grid_cluster *cluster, struct grid_bytes body)
{
    struct grid_follower *follower = &cluster->follower;
    struct grid_cursor cursor = grid_cursor_over(body);
    struct grid_heartbeat_reply reply;
    grid_codec_get(&cursor, GRID_LAYOUT(GRID_HEARTBEAT_REPLY), &reply);
    struct grid_bytes tail = grid_bytes_from(body, body.size - cursor.left);
    if (cursor.failed || !grid_tail_is_sound(tail))
        return grid_fail(GRID_ERR_PROTOCOL, "its reply is malformed");
    GRID_TRY(check_source(cluster, &reply));
    GRID_TRY(cluster->hooks->take_mark(cluster, grid_tail_find(tail, GRID_TAG_MARK)));
    grid_cluster_note_return(cluster);
    follower->owes_attempts = reply.epoch != cluster->epoch;
    cluster->epoch = reply.epoch;
    cluster->view = follower->offset = 0; /* so a failure from here on has it all sent again */
    cluster->is_settled = false;
    if (reply.members.size > 0)
        GRID_TRY(take_view(cluster, reply.members));
    bool has_changes = reply.members.size > 0 || follower->pages.end > 0;
    GRID_TRY(take_records(cluster, &reply, grid_tail_number(tail, GRID_TAG_PAGE)));
    cluster->view = reply.view;
    cluster->is_settled = reply.is_settled;
    follower->offset = reply.offset + reply.records.size;
    if (has_changes && cluster->runtime->registry) {
        grid_peers_review(cluster);
        remember_addresses(cluster);
    }
    return GRID_OK;
}

static void lose_touch(struct grid_cluster *cluster)
{
    cluster->follower.is_in_touch = false;
    cluster->view = 0;
    cluster->is_settled = false;
    if (!grid_is_coordinator(cluster))
        cluster->coordinator = NULL;
    grid_peers_review(cluster);
}

/* Another node's refusal says only where the coordinator might be, so a real cause is kept. */
static void note_failure(struct grid_cluster *cluster, enum grid_status status)
{
    struct grid_follower *follower = &cluster->follower;
    if (follower->is_in_touch) {
        grid_log(GRID_LOG_WARN, "lost the coordinator: %s", grid_last_error());
        lose_touch(cluster);
    }
    if (status != GRID_ERR_NOT_COORDINATOR || follower->failure.status == GRID_OK)
        grid_outcome_keep(&follower->failure, status);
    grid_timer_set(&cluster->runtime->timers, &follower->timer,
                   grid_now_ms() + (status == GRID_ERR_DENIED ? 10 * PAUSE_MS : PAUSE_MS));
}

static void on_reply(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    struct grid_cluster *cluster = GRID_OWNER(rpc, struct grid_cluster, follower.rpc);
    struct grid_follower *follower = &cluster->follower;
    follower->is_reporting = false;
    if (!rpc->reply)
        return;
    if (status == GRID_ERR_NOT_COORDINATOR && !grid_address_split(body, &follower->hint))
        follower->hint.text[0] = '\0';
    status = status == GRID_OK                    ? take_heartbeat_reply(cluster, body)
             : status == GRID_ERR_NOT_COORDINATOR ? grid_fail(status, "it is not the coordinator")
                                                  : grid_fail_with(status, body);
    if (status != GRID_OK) {
        note_failure(cluster,
                     grid_within(status, "the node at %s", follower->connection.address.text));
        return;
    }
    if (follower->pages.end > 0) {
        ask(cluster);
        return;
    }
    if (!follower->is_in_touch)
        grid_log(GRID_LOG_INFO, "following the coordinator at %s",
                 follower->connection.address.text);
    follower->is_in_touch = true;
    ask(cluster);
    cluster->runtime->hooks->on_started(cluster->runtime, GRID_OK);
}

static void on_lost(struct grid_peer_connection *connection, enum grid_status status)
{
    struct grid_cluster *cluster = GRID_OWNER(connection, struct grid_cluster, follower.connection);
    note_failure(cluster, status);
    if (connection->was_denied)
        grid_revocation_note_denial(cluster, &connection->identity);
}

static bool choose_address(struct grid_cluster *cluster, struct grid_address *address)
{
    struct grid_follower *follower = &cluster->follower;
    struct grid_bytes all = grid_buffer_bytes(&follower->addresses),
                      rest = grid_bytes_from(all, follower->next_address);
    if (follower->hint.text[0]) {
        *address = follower->hint;
        follower->hint.text[0] = '\0';
        return true;
    }
    bool is_found = grid_addresses_next(&rest, address);
    follower->next_address = is_found && rest.size > 0 ? all.size - rest.size : 0;
    if (follower->next_address == 0 && cluster->asking_poller)
        grid_discovery_ask(&cluster->asking);
    return is_found;
}

/* With one address, a refusal of the credential is final. With more, it may be a stranger's. */
static bool gives_up_starting(struct grid_cluster *cluster)
{
    const struct grid_outcome *failure = &cluster->follower.failure;
    bool is_refused = failure->status == GRID_ERR_DENIED && !cluster->asking_poller &&
                      cluster->runtime->credential->address_count == 1;
    if (cluster->runtime->state != GRID_NODE_STARTING ||
        (!is_refused && grid_now_ms() < cluster->runtime->started_ms + FIRST_CONTACT_MS))
        return false;
    cluster->runtime->hooks->on_started(
        cluster->runtime, grid_fail(GRID_ERR_UNREACHABLE, "cannot join the cluster: %s",
                                    failure->status ? failure->message : "no node answers"));
    return true;
}

static void hang_up(struct grid_follower *follower, bool says_goodbye)
{
    follower->connection.on_lost = NULL;
    follower->is_reporting = false;
    grid_rpc_forget(&follower->rpc);
    grid_peer_connection_close(&follower->connection, says_goodbye);
    follower->connection.on_lost = on_lost;
}

static void on_try_due(struct grid_timer *timer)
{
    struct grid_cluster *cluster = GRID_OWNER(timer, struct grid_cluster, follower.timer);
    struct grid_follower *follower = &cluster->follower;
    hang_up(follower, false);
    if (gives_up_starting(cluster))
        return;
    if (choose_address(cluster, &follower->connection.address) &&
        strcmp(follower->connection.address.text, cluster->runtime->address.text) != 0)
        ask(cluster);
    else
        grid_timer_set(&cluster->runtime->timers, timer, grid_now_ms() + PAUSE_MS / 4);
}

/* A hint that differs from the node being followed means that one has lost its leadership. */
void grid_follower_seek(struct grid_cluster *cluster, const char *hint)
{
    struct grid_follower *follower = &cluster->follower;
    bool is_news = hint && strcmp(hint, follower->leader.text) != 0;
    if (cluster->runtime->state == GRID_NODE_CLOSING)
        return;
    if (hint && grid_address_split(grid_bytes_text(hint), &follower->leader) &&
        !follower->is_in_touch)
        follower->hint = follower->leader;
    if (is_news && strcmp(hint, follower->connection.address.text) != 0) {
        follower->hint = follower->leader;
        hang_up(follower, false);
        lose_touch(cluster);
    }
    if (!follower->rpc.connection && (is_news || grid_timer_time(&follower->timer) == GRID_NEVER))
        grid_timer_set(&cluster->runtime->timers, &follower->timer, 0);
}

void grid_follower_stop(struct grid_cluster *cluster)
{
    struct grid_follower *follower = &cluster->follower;
    hang_up(follower, cluster->runtime->state == GRID_NODE_CLOSING);
    follower->is_in_touch = false;
    follower->leader.text[0] = '\0';
    grid_timer_set(&cluster->runtime->timers, &follower->timer, GRID_NEVER);
}

void grid_follower_report(struct grid_cluster *cluster)
{
    /* The SYNC that follows the reply will tell what has changed meanwhile. */
    if (!cluster->follower.is_in_touch || cluster->follower.is_reporting)
        return;
    cluster->follower.is_reporting = true;
    grid_rpc_forget(&cluster->follower.rpc);
    ask(cluster);
}

enum grid_status grid_follower_init(struct grid_cluster *cluster)
{
    struct grid_follower *follower = &cluster->follower;
    const struct grid_credential *credential = &cluster->runtime->config->credential;
    struct grid_path path = grid_config_path(cluster->runtime->config, ADDRESSES_NAME);
    follower->timer.on_due = on_try_due;
    follower->rpc.on_reply = on_reply;
    follower->connection.on_lost = on_lost;
    for (size_t i = 0; i < credential->address_count; i++)
        grid_buffer_printf(&follower->addresses, "%s\n", credential->addresses[i].text);
    grid_file_read(path.text, GRID_SMALL_FILE_MAX, &follower->addresses);
    return grid_peer_connection_init(&follower->connection, &cluster->connections);
}

void grid_follower_fini(struct grid_cluster *cluster)
{
    grid_peer_connection_fini(&cluster->follower.connection);
    grid_buffer_fini(&cluster->follower.addresses);
    grid_buffer_fini(&cluster->follower.pages);
}
