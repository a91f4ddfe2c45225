#include "peers.h"

#include <stdlib.h>

#include "cluster.h"

/* A new coordinator's first views lack those who have yet to find it, and the last replies of a
 * node that has left may be unread. */
enum { UNLISTED_MS = GRID_MEMBER_DEATH_MS + GRID_HEARTBEAT_MS };

/* One that leaves after a drain is remembered for as long as a restart may take. */
enum { RESTART_MS = 30000 };

/* Calls one callback of each observer that has it. */
#define notify(peer, callback)                                                              \
    grid_list_each (observer, &(peer)->cluster->observers, struct grid_peer_observer, link) \
        if (observer->callback)                                                             \
    observer->callback(observer, peer)

void grid_peers_observe(struct grid_cluster *cluster, struct grid_peer_observer *observer)
{
    assert(grid_list_empty(&cluster->peers));
    observer->part_offset = cluster->parts_size;
    cluster->parts_size += grid_aligned_size(observer->part_size);
    grid_list_append(&cluster->observers, &observer->link);
}

struct grid_peer *grid_peer_find(const struct grid_cluster *cluster, uint64_t instance)
{
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (peer->member.instance == instance)
            return peer;
    return NULL;
}

/* A node that has restarted is there twice for a while, and the later one is meant. */
enum grid_status grid_peer_need(const struct grid_cluster *cluster, struct grid_bytes address,
                                struct grid_peer **found)
{
    bool is_known = false;
    *found = NULL;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        bool is_named = grid_bytes_equal(address, peer->member.address);
        is_known |= is_named;
        if (is_named && grid_peer_is_up(peer) && (!*found || (*found)->unlisted_ms))
            *found = peer;
    }
    if (*found)
        return GRID_OK;
    if (is_known)
        return grid_fail(GRID_ERR_UNREACHABLE, "the node at %.*s is down", GRID_SHOW(address));
    return grid_fail(GRID_ERR_NOT_FOUND, "there is no node '%.*s': grid status has their addresses",
                     GRID_SHOW(address));
}

/* Each tag ends in a zero. */
static enum grid_status describe(struct grid_peer *peer, const struct grid_member *member)
{
    GRID_TRY(grid_check_size("a node's description", member->tags.size + member->architecture.size,
                             GRID_SMALL_FILE_MAX));
    if (member->slots == 0 || member->slots > GRID_SLOTS_MAX)
        return grid_fail(GRID_ERR_INVALID, "a node must have 1 to %d slots", GRID_SLOTS_MAX);
    if (!peer->connection.is_to_self)
        GRID_TRY(grid_address_parse(member->address, &peer->connection.address));
    grid_codec_append(&peer->description, GRID_LAYOUT(GRID_MEMBER), member);
    GRID_TRY(grid_buffer_status(&peer->description));
    grid_codec_decode(grid_buffer_bytes(&peer->description), GRID_LAYOUT(GRID_MEMBER),
                      &peer->member);
    struct grid_cursor cursor = grid_cursor_over(peer->member.tags);
    for (struct grid_bytes tag;
         peer->tags.count < GRID_TEXTS_MAX && grid_codec_next(&cursor, "b", &tag);)
        if (tag.size > 0 && ((const char *)tag.data)[tag.size - 1] == '\0')
            peer->tags.items[peer->tags.count++] = tag.data;
    return GRID_OK;
}

static void on_lost(struct grid_peer_connection *connection, enum grid_status status)
{
    struct grid_peer *peer = GRID_OWNER(connection, struct grid_peer, connection);
    (void)status;
    notify(peer, on_disconnected);
}

static void destroy(struct grid_peer *peer)
{
    peer->member.state = GRID_MEMBER_DOWN;
    if (peer->cluster->coordinator == peer)
        peer->cluster->coordinator = NULL;
    grid_list_remove(&peer->link);
    grid_peer_connection_fini(&peer->connection);
    assert(!peer->sync.is_open);
    notify(peer, on_removed);
    grid_buffer_fini(&peer->scores);
    grid_buffer_fini(&peer->in_use);
    grid_buffer_fini(&peer->description);
    free(peer);
}

static enum grid_status add(struct grid_cluster *cluster, const struct grid_member *member,
                            struct grid_peer **added)
{
    struct grid_peer *peer = *added = calloc(1, sizeof *peer + cluster->parts_size);
    if (!peer)
        return grid_fail_memory();
    peer->cluster = cluster;
    peer->connection.is_to_self = !cluster->self;
    peer->connection.address = cluster->runtime->address;
    peer->connection.instance = member->instance;
    peer->connection.on_lost = on_lost;

    enum grid_status status = describe(peer, member);
    if (status == GRID_OK)
        status = grid_peer_connection_init(&peer->connection, &cluster->connections);
    if (status != GRID_OK) {
        grid_buffer_fini(&peer->description);
        free(peer);
        return status;
    }
    grid_list_append(&cluster->peers, &peer->link);
    notify(peer, on_added);
    return GRID_OK;
}

/* Nothing but its state changes while a node runs. */
enum grid_status grid_peer_update(struct grid_cluster *cluster, const struct grid_member *member,
                                  struct grid_peer **peer)
{
    if (!(*peer = grid_peer_find(cluster, member->instance)))
        GRID_TRY(add(cluster, member, peer));
    (*peer)->member.state = GRID_MIN(member->state, GRID_MEMBER_DOWN);
    (*peer)->unlisted_ms = 0;
    if (grid_peer_is_up(*peer))
        (*peer)->was_drained = member->state == GRID_MEMBER_DRAINED;
    return GRID_OK;
}

void grid_peer_unlist(struct grid_peer *peer)
{
    if (!peer->unlisted_ms && peer != peer->cluster->self) {
        peer->unlisted_ms = grid_now_ms();
        notify(peer, on_unlisted);
    }
}

/* The standbys come first, as they are the machines that stay. */
static void list_addresses(const struct grid_cluster *cluster, struct grid_buffer *addresses)
{
    size_t count = 0;
    for (uint64_t standbys = GRID_MEMBER_STANDBY, pass = 0; pass < 2; pass++, standbys = 0)
        grid_list_each (peer, &cluster->peers, struct grid_peer, link)
            if ((peer->member.flags & GRID_MEMBER_STANDBY) == standbys && grid_peer_is_up(peer) &&
                count++ < GRID_CREDENTIAL_ADDRESS_MAX)
                grid_buffer_printf(addresses, "%s\n", peer->connection.address.text);
}

/* Only as many as fit, from the latest issued. One that has expired needs no mention. */
static void list_revoked(const struct grid_cluster *cluster, struct grid_buffer *text)
{
    const struct grid_list *principals = &cluster->runtime->registry->principals;
    const struct grid_principal *own =
        grid_principal_find(cluster->runtime->registry, &cluster->runtime->credential->identity);
    uint64_t now = (uint64_t)time(NULL);
    for (const struct grid_list *at = principals->previous;
         at != principals && text->end < GRID_SMALL_FILE_MAX / 2; at = at->previous) {
        const struct grid_principal *principal = GRID_OWNER(at, struct grid_principal, link);
        if (principal->revoked && principal != own && now < principal->identity.expires_at &&
            grid_role_may(principal->identity.role, GRID_RIGHT_SERVE))
            grid_buffer_printf(text, "%s", grid_revoked_line(&principal->identity).text);
    }
}

void grid_peers_advertise(struct grid_cluster *cluster)
{
    struct grid_buffer text = {0};
    list_addresses(cluster, &text);
    size_t addresses_size = text.end;
    if (cluster->runtime->registry)
        list_revoked(cluster, &text);
    grid_server_advertise(cluster->server, &text,
                          cluster->other_count > 0 || text.end > addresses_size);
}

static uint64_t sweep_time(const struct grid_peer *peer)
{
    if (!peer->unlisted_ms)
        return GRID_NEVER;
    return peer->unlisted_ms +
           (peer->was_drained && !grid_peer_is_up(peer) ? RESTART_MS : UNLISTED_MS);
}

void grid_peers_review(struct grid_cluster *cluster)
{
    uint64_t sweep_ms = GRID_NEVER;

    cluster->other_count = cluster->slot_count = 0;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a peer that was destroyed is off the list */
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        cluster->other_count += peer != cluster->self && grid_peer_is_up(peer);
        cluster->slot_count += peer->member.state == GRID_MEMBER_SERVING ? peer->member.slots : 0;
        sweep_ms = GRID_MIN(sweep_ms, sweep_time(peer));
    }
    grid_timer_set(&cluster->runtime->timers, &cluster->peers_timer, sweep_ms);
    cluster->hooks->on_view_changed(cluster);
    grid_peers_advertise(cluster);
}

static void on_sweep(struct grid_timer *timer)
{
    struct grid_cluster *cluster = GRID_OWNER(timer, struct grid_cluster, peers_timer);
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        if (grid_now_ms() >= sweep_time(peer))
            peer->member.state = GRID_MEMBER_DOWN; /* which keeps a drained one for longer */
        if (grid_now_ms() >= sweep_time(peer))
            destroy(peer);
    }
    grid_peers_review(cluster);
}

enum grid_status grid_peer_check_resources(const struct grid_peer *peer, const char *architecture,
                                           const struct grid_manifest *manifest)
{
    const struct grid_member *member = &peer->member;
    if (!grid_bytes_are(member->architecture, architecture))
        return grid_fail(GRID_ERR_MODULE, "it is built for %s, and this node is %.*s", architecture,
                         GRID_SHOW(member->architecture));
    return grid_resources_check(&(struct grid_resources){member->slots, member->max_memory,
                                                         member->flags & GRID_MEMBER_NETWORK,
                                                         &peer->tags},
                                manifest);
}

enum grid_status grid_peers_init(struct grid_cluster *cluster)
{
    const struct grid_config *config = cluster->runtime->config;
    const struct grid_exec_settings *exec = &config->exec;
    struct grid_buffer tags = {0};
    for (size_t i = 0; i < exec->tags.count; i++)
        grid_codec_append(
            &tags, "b", &(struct grid_bytes){exec->tags.items[i], strlen(exec->tags.items[i]) + 1});
    struct grid_member self = {
        .instance = cluster->runtime->instance,
        .flags = (exec->allow_network || exec->no_sandbox ? GRID_MEMBER_NETWORK : 0) |
                 (config->owns_store || config->has_etcd ? GRID_MEMBER_STANDBY : 0) |
                 (GRID_LEVEL - GRID_FIRST_LEVEL) << GRID_MEMBER_LEVEL_SHIFT,
        .slots = exec->slots,
        .max_memory = exec->max_memory,
        .address = grid_bytes_text(cluster->runtime->address.text),
        .architecture = grid_bytes_text(grid_architecture()),
        .tags = grid_buffer_bytes(&tags)};

    cluster->peers_timer.on_due = on_sweep;
    struct grid_peer *peer;
    enum grid_status status = tags.failed ? grid_fail_memory() : add(cluster, &self, &peer);
    cluster->self = status == GRID_OK ? peer : NULL;
    grid_buffer_fini(&tags);
    return status;
}

void grid_peers_fini(struct grid_cluster *cluster)
{
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        destroy(peer);
}
