#include "fetch.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/log.h"
#include "garbage.h"
#include "store/blob.h"

enum { REPAIR_MS = 60000, VERIFIED_MS = 3600000 };

struct fetch {
    struct grid_list link, waiters;
    struct grid_blobs *blobs;
    struct grid_hash hash;
    enum grid_local_copy local_copy;
    struct grid_hasher hasher; /* of its own copy, as far as `checked_size` */
    uint64_t checked_size;
    struct grid_background_work background;
    struct grid_rpc rpc;
    struct grid_buffer sources; /* the instances that are still to be asked; the first is being */
    struct grid_buffer piece;
    struct grid_blob_writer writer;
    struct grid_outcome failure;
};

static struct fetch *owner_of(struct grid_background_work *background)
{
    return GRID_OWNER(background, struct fetch, background);
}

static void start(struct fetch *fetch, enum grid_status (*work)(struct grid_background_work *),
                  void (*on_done)(struct grid_background_work *, enum grid_status))
{
    fetch->background.work = work;
    fetch->background.on_done = on_done;
    grid_background_add(&fetch->blobs->thread, &fetch->background);
}

static void finish(struct fetch *fetch, enum grid_status status)
{
    assert(grid_list_linked(&fetch->link));
    grid_outcome_keep(&fetch->failure, status);
    grid_list_remove(&fetch->link);
    for (struct grid_fetch_waiter *waiter;
         (waiter = grid_list_pop(&fetch->waiters, struct grid_fetch_waiter, link));)
        waiter->on_done(waiter, grid_outcome_raise(&fetch->failure));
    grid_blob_writer_fini(&fetch->writer);
    grid_hasher_fini(&fetch->hasher);
    grid_buffer_fini(&fetch->sources);
    grid_buffer_fini(&fetch->piece);
    free(fetch);
}

/* Unless every standby has said that it lacks it, the file is only out of reach for now. */
static enum grid_status fail_to_find(const struct fetch *fetch)
{
    enum grid_status last = fetch->failure.status;
    bool may_return = last == GRID_ERR_UNREACHABLE || last == GRID_ERR_UNKNOWN;
    struct grid_peer *peer;
    grid_list_each (standby, &fetch->blobs->runtime->registry->standbys, struct grid_named_entry,
                    link)
        may_return |=
            grid_peer_need(fetch->blobs->cluster, grid_bytes_text(standby->name), &peer) != GRID_OK;
    return grid_fail(may_return ? GRID_ERR_UNREACHABLE : GRID_ERR_NOT_FOUND,
                     "no node that is up has the file %s%s%s", grid_hash_text(&fetch->hash).text,
                     last ? ": " : "", fetch->failure.message);
}

/* A source that fails part-way is replaced from there on. */
static void ask_for_more(struct fetch *fetch)
{
    while (grid_buffer_size(&fetch->sources) > 0) {
        uint64_t instance;
        memcpy(&instance, grid_buffer_bytes(&fetch->sources).data, sizeof instance);
        struct grid_peer *peer = grid_peer_find(fetch->blobs->cluster, instance);
        if (peer && grid_peer_is_up(peer)) {
            grid_rpc_start(&peer->connection, &fetch->rpc,
                           GRID_REQUEST(GRID_FETCH, .fetch = {fetch->writer.size,
                                                              {&fetch->hash, sizeof fetch->hash}}));
            return;
        }
        grid_buffer_consume(&fetch->sources, sizeof instance);
    }
    finish(fetch, fail_to_find(fetch));
}

static void try_next(struct fetch *fetch, enum grid_status status)
{
    assert(grid_buffer_size(&fetch->sources) >= sizeof(uint64_t));
    if (status != GRID_ERR_NOT_FOUND)
        grid_outcome_keep(&fetch->failure, status);
    grid_buffer_consume(&fetch->sources, sizeof(uint64_t));
    ask_for_more(fetch);
}

static bool is_whole(const struct fetch *fetch)
{
    return fetch->piece.end < GRID_BLOB_PIECE_SIZE;
}

static enum grid_status store_piece(struct grid_background_work *background)
{
    struct fetch *fetch = owner_of(background);
    const struct grid_config *config = fetch->blobs->runtime->config;
    enum grid_status status = grid_buffer_status(&fetch->piece);
    if (status == GRID_OK)
        status = grid_blob_writer_add(&fetch->writer, config->scratch.text,
                                      grid_buffer_bytes(&fetch->piece));
    if (status == GRID_OK && is_whole(fetch))
        status = grid_blob_writer_finish(&fetch->writer, config->blobs.text, &fetch->hash, true);
    if (status != GRID_OK)
        grid_blob_writer_fini(&fetch->writer);
    return status;
}

void grid_blobs_note_verified(struct grid_blobs *blobs, const struct grid_hash *hash)
{
    blobs->verified_copies[hash->bytes[0]] =
        (struct grid_verified_copy){*hash, grid_now_ms() + VERIFIED_MS};
}

static bool is_verified(const struct grid_blobs *blobs, const struct grid_hash *hash)
{
    const struct grid_verified_copy *known = &blobs->verified_copies[hash->bytes[0]];
    return grid_hash_equal(&known->hash, hash) && grid_now_ms() < known->until_ms;
}

static void on_stored(struct grid_background_work *background, enum grid_status status)
{
    struct fetch *fetch = owner_of(background);
    if (status == GRID_OK && is_whole(fetch))
        grid_blobs_note_verified(fetch->blobs, &fetch->hash);
    if (status == GRID_ERR_DAMAGED)
        try_next(fetch, status);
    else if (status == GRID_OK && !is_whole(fetch))
        ask_for_more(fetch);
    else
        finish(fetch, status);
}

static void on_piece(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    struct fetch *fetch = GRID_OWNER(rpc, struct fetch, rpc);
    if (status != GRID_OK || body.size < sizeof fetch->hash) {
        try_next(fetch, grid_fail_with(status ? status : GRID_ERR_PROTOCOL, body));
        return;
    }
    grid_buffer_clear(&fetch->piece);
    grid_buffer_append(&fetch->piece, grid_bytes_from(body, sizeof fetch->hash));
    start(fetch, store_piece, on_stored);
}

static void add_source(struct fetch *fetch, const struct grid_peer *peer)
{
    if (peer && peer != fetch->blobs->cluster->self)
        grid_buffer_append(&fetch->sources,
                           grid_bytes_of(&peer->member.instance, sizeof(uint64_t)));
}

/* The coordinator is the one that surely has it. But a data set is asked of another node first, so
 * that those who have one already share the sending. */
static void choose_sources(struct fetch *fetch)
{
    const struct grid_cluster *cluster = fetch->blobs->cluster;
    uint32_t place = grid_build_find(fetch->blobs->runtime->registry, &fetch->hash)
                         ? 0
                         : 1 + randombytes_uniform((uint32_t)cluster->other_count);
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (peer != cluster->self && grid_peer_is_up(peer) && --place == 0)
            add_source(fetch, peer);
    add_source(fetch, cluster->coordinator);
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (peer != cluster->coordinator)
            add_source(fetch, peer);
}

static void look_elsewhere(struct fetch *fetch)
{
    fetch->local_copy = GRID_COPY_DAMAGED; /* what arrives is verified, as any waiter wants */
    choose_sources(fetch);
    ask_for_more(fetch);
}

/* One piece at a time, so that a large file holds up no other work. */
static enum grid_status check_piece(struct grid_background_work *background)
{
    struct fetch *fetch = owner_of(background);
    grid_buffer_clear(&fetch->piece);
    GRID_TRY(grid_blob_read(fetch->blobs->runtime->config->blobs.text, &fetch->hash,
                            fetch->checked_size, &fetch->piece));
    grid_hasher_add(&fetch->hasher, grid_buffer_bytes(&fetch->piece));
    fetch->checked_size += fetch->piece.end;
    if (!is_whole(fetch))
        return GRID_ERR_PENDING;
    struct grid_hash found;
    GRID_TRY(grid_hasher_finish(&fetch->hasher, &found));
    return grid_hash_equal(&found, &fetch->hash)
               ? GRID_OK
               : grid_fail(GRID_ERR_DAMAGED, "this node's copy is damaged or was altered");
}

static void on_checked(struct grid_background_work *background, enum grid_status status)
{
    struct fetch *fetch = owner_of(background);
    if (status == GRID_OK) {
        grid_blobs_note_verified(fetch->blobs, &fetch->hash);
        finish(fetch, GRID_OK);
    } else if (status == GRID_ERR_PENDING && fetch->blobs->runtime->state != GRID_NODE_CLOSING) {
        start(fetch, check_piece, on_checked);
    } else if (status == GRID_ERR_PENDING) {
        finish(fetch, grid_fail(GRID_ERR_UNREACHABLE, "the node is stopping"));
    } else {
        grid_outcome_keep(&fetch->failure, status);
        grid_log(GRID_LOG_WARN, "the file %s: %s", grid_hash_text(&fetch->hash).text,
                 fetch->failure.message);
        look_elsewhere(fetch);
    }
}

static enum grid_status look_here(struct grid_background_work *background)
{
    const struct fetch *fetch = owner_of(background);
    return fetch->local_copy == GRID_COPY_DAMAGED
               ? GRID_ERR_NOT_FOUND
               : grid_blob_touch(fetch->blobs->runtime->config->blobs.text, &fetch->hash);
}

static void on_looked(struct grid_background_work *background, enum grid_status status)
{
    struct fetch *fetch = owner_of(background);
    if (status == GRID_ERR_NOT_FOUND)
        look_elsewhere(fetch);
    else if (status == GRID_OK && fetch->local_copy == GRID_COPY_UNCHECKED &&
             !is_verified(fetch->blobs, &fetch->hash))
        start(fetch, check_piece, on_checked);
    else
        finish(fetch, status);
}

enum grid_status grid_blobs_fetch(struct grid_blobs *blobs, const struct grid_hash *hash,
                                  enum grid_local_copy local_copy, struct grid_fetch_waiter *waiter)
{
    struct fetch *fetch = NULL;
    grid_list_each (other, &blobs->fetches, struct fetch, link)
        if (grid_hash_equal(&other->hash, hash) && other->local_copy >= local_copy)
            fetch = other;
    if (!fetch) {
        if (!(fetch = calloc(1, sizeof *fetch)))
            return grid_fail_memory();
        fetch->blobs = blobs;
        fetch->hash = *hash;
        fetch->local_copy = local_copy;
        fetch->rpc.on_reply = on_piece;
        grid_list_init(&fetch->waiters);
        grid_list_append(&blobs->fetches, &fetch->link);
        start(fetch, look_here, on_looked);
    }
    grid_list_append(&fetch->waiters, &waiter->link);
    return GRID_OK;
}

static void list_wanted(struct grid_blobs *blobs)
{
    struct grid_cluster *cluster = blobs->cluster;
    blobs->is_wanted_stale = false;
    blobs->missing_count = 0;
    grid_buffer_clear(&blobs->wanted);
    if (cluster->other_count == 0 || blobs->runtime->state > GRID_NODE_SERVING ||
        !blobs->runtime->registry)
        return;
    if (cluster->self->member.flags & GRID_MEMBER_STANDBY) {
        grid_blobs_list_needed(blobs, &blobs->wanted);
    } else {
        grid_list_each (module, &blobs->runtime->registry->modules, struct grid_module, link) {
            const struct grid_build *active = grid_module_active(module);
            if (active)
                grid_buffer_append(&blobs->wanted,
                                   grid_bytes_of(&active->hash, sizeof active->hash));
        }
    }
    grid_timer_set(&blobs->runtime->timers, &blobs->repair_timer, grid_now_ms() + REPAIR_MS);
}

/* Catching up goes one blob at a time. */
static void catch_up(struct grid_fetch_waiter *waiter, enum grid_status status)
{
    struct grid_blobs *blobs = GRID_OWNER(waiter, struct grid_blobs, catching_up);
    struct grid_buffer *wanted = &blobs->wanted;
    struct grid_hash hash;
    if (status != GRID_OK)
        grid_log(GRID_LOG_WARN, "%s", grid_last_error());
    blobs->missing_count += status != GRID_OK;
    if (blobs->is_wanted_stale)
        list_wanted(blobs);
    if (grid_buffer_size(wanted) < sizeof hash)
        return;
    memcpy(&hash, grid_buffer_bytes(wanted).data, sizeof hash);
    grid_buffer_consume(wanted, sizeof hash);
    grid_blobs_fetch(blobs, &hash, GRID_COPY_TRUSTED, waiter);
}

static void on_review_due(struct grid_timer *timer)
{
    struct grid_blobs *blobs = GRID_OWNER(timer, struct grid_blobs, repair_timer);
    blobs->is_wanted_stale = true;
    if (!grid_list_linked(&blobs->catching_up.link))
        catch_up(&blobs->catching_up, GRID_OK);
}

bool grid_blobs_are_pending(const struct grid_blobs *blobs)
{
    return blobs->is_wanted_stale || grid_list_linked(&blobs->catching_up.link);
}

void grid_blobs_review(struct grid_blobs *blobs)
{
    blobs->is_wanted_stale = true;
    grid_timer_set(&blobs->runtime->timers, &blobs->repair_timer, 0);
}

void grid_blobs_review_peers(struct grid_blobs *blobs)
{
    const struct grid_cluster *cluster = blobs->cluster;
    if (cluster->other_count > 0 &&
        (!blobs->had_peers || (cluster->self->member.flags & GRID_MEMBER_STANDBY)))
        grid_blobs_review(blobs);
    blobs->had_peers = cluster->other_count > 0;
}

/* Fetches end by themselves, since every peer is about to count as down. */
void grid_fetches_stop(struct grid_blobs *blobs)
{
    grid_buffer_fini(&blobs->wanted);
}

void grid_fetches_init(struct grid_blobs *blobs)
{
    grid_list_init(&blobs->fetches);
    grid_list_init(&blobs->catching_up.link);
    blobs->catching_up.on_done = catch_up;
    blobs->repair_timer.on_due = on_review_due;
}
