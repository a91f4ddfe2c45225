#include "requests.h"

#include "fills.h"
#include "loaders.h"
#include "owners.h"

static struct grid_cache *cache_of(const struct grid_incoming *incoming)
{
    return &((struct grid_caching *)incoming->layer)->cache;
}

/* Every request for one key starts with the same two fields. */
static struct grid_cache_key name_of(const struct grid_incoming *incoming)
{
    return (struct grid_cache_key){incoming->packet.cache_get.channel,
                                   incoming->packet.cache_get.key, incoming->salt};
}

static void announce(struct grid_caching *caching, struct grid_cache_key name, uint64_t older_than)
{
    grid_fills_outdate(caching, name);
    grid_topic_tree_invalidate(&caching->pubsub->topics, name.channel, name.key, older_than);
}

static enum grid_status reply_with_value(struct grid_incoming *incoming)
{
    struct grid_cached found;
    GRID_TRY(grid_cache_find(cache_of(incoming), name_of(incoming), &found));
    if (found.value.size > GRID_ALLOWANCE && incoming->session)
        GRID_TRY(grid_session_check_room(incoming->session, found.value.size));
    grid_codec_append(incoming->report, GRID_LAYOUT(GRID_CACHED), &found);
    return grid_buffer_status(incoming->report);
}

static enum grid_status serve_get(struct grid_incoming *incoming)
{
    if (incoming->packet.cache_get.loader.size == 0)
        return reply_with_value(incoming);
    if (grid_loaders_differ(incoming, grid_cache_loader(cache_of(incoming), name_of(incoming))))
        GRID_TRY(grid_cache_drop(cache_of(incoming), name_of(incoming), 0));
    enum grid_status status = reply_with_value(incoming);
    return status == GRID_ERR_EMPTY ? grid_fill_join(incoming) : status;
}

static enum grid_status serve_put(struct grid_incoming *incoming)
{
    struct grid_caching *caching = incoming->layer;
    const struct grid_packet *packet = &incoming->packet;
    struct grid_put_options options = {
        packet->cache_put.ttl_ms, packet->cache_put.stamp,
        (enum grid_put_condition)GRID_MIN(packet->cache_put.condition, UINT8_MAX),
        packet->cache_put.expected};
    GRID_TRY(
        grid_cache_store(cache_of(incoming), name_of(incoming), packet->cache_put.value, &options));
    announce(caching, name_of(incoming), 0);
    return GRID_OK;
}

/* Copies in near caches may outlive an entry that was evicted, so a miss is announced too. */
static enum grid_status serve_extract(struct grid_incoming *incoming)
{
    struct grid_caching *caching = incoming->layer;
    enum grid_status status = reply_with_value(incoming);
    if (status != GRID_OK && status != GRID_ERR_EMPTY)
        return status;
    GRID_TRY(grid_cache_drop(cache_of(incoming), name_of(incoming), 0));
    announce(caching, name_of(incoming), 0);
    return status;
}

static enum grid_status serve_invalidate(struct grid_incoming *incoming)
{
    struct grid_caching *caching = incoming->layer;
    uint64_t older_than = incoming->packet.cache_invalidate.older_than;
    GRID_TRY(grid_cache_drop(cache_of(incoming), name_of(incoming), older_than));
    announce(caching, name_of(incoming), older_than);
    return GRID_OK;
}

/* A request may take effect at any time from its arrival on, which spares a look at the clock. */
enum grid_status grid_caching_serve(struct grid_incoming *incoming, unsigned slot)
{
    struct grid_caching *caching = incoming->layer;
    caching->has_served = true;
    caching->cache.now_ms = GRID_MAX(caching->cache.now_ms, caching->server->read_ms);
    incoming->salt = grid_owners_salt(&caching->owners, slot);
    switch (incoming->packet.type) {
    case GRID_CACHE_GET:
        return serve_get(incoming);
    case GRID_CACHE_PUT:
        return serve_put(incoming);
    case GRID_CACHE_EXTRACT:
        return serve_extract(incoming);
    default:
        assert(incoming->packet.type == GRID_CACHE_INVALIDATE);
        return serve_invalidate(incoming);
    }
}

enum grid_status grid_caching_clear(struct grid_caching *caching, struct grid_bytes channel)
{
    GRID_TRY(grid_cache_drop_channel(grid_caching_cache(caching), channel));
    announce(caching, (struct grid_cache_key){channel, GRID_NO_BYTES}, 0);
    return GRID_OK;
}
