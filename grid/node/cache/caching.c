#include "caching.h"

#include "channels.h"
#include "fills.h"
#include "loaders.h"
#include "owners.h"
#include "packs.h"
#include "wire/retry.h"

static enum grid_status decline_batch(struct grid_incoming *incoming)
{
    (void)incoming;
    return grid_fail(GRID_ERR_BATCH_DECLINED, "ask for each key singly");
}

static const struct grid_route routes[] = {
    {GRID_CACHE_GET, grid_owners_route},
    {GRID_CACHE_PUT, grid_owners_route},
    {GRID_CACHE_EXTRACT, grid_owners_route},
    {GRID_CACHE_INVALIDATE, grid_owners_route},
    {GRID_CACHE_GETS, decline_batch},
    {GRID_CACHE_PUTS, decline_batch},
    {GRID_PACK, grid_handle_pack},
    {GRID_PUT_PACK, grid_handle_pack},
    {GRID_CACHE_CLEAR, grid_handle_cache_clear},
    {GRID_CACHE_STATS, grid_handle_cache_stats},
    {GRID_CACHE_FORWARD, grid_handle_forwarded},
    {GRID_FILL_WAITERS, grid_handle_fill_waiters},
    {0},
};

struct grid_cache *grid_caching_cache(struct grid_caching *caching)
{
    caching->cache.now_ms = grid_now_ms();
    return &caching->cache;
}

static void on_sweep_due(struct grid_timer *timer)
{
    grid_cache_sweep(grid_caching_cache(GRID_OWNER(timer, struct grid_caching, timer)));
}

void grid_caching_step(struct grid_caching *caching)
{
    if (caching->cache.sweep_ms != grid_timer_time(&caching->timer))
        grid_timer_set(&caching->runtime->timers, &caching->timer, caching->cache.sweep_ms);
}

/* As a worker does, it spins only if that would have paid off last time. */
bool grid_caching_expects_more(struct grid_caching *caching)
{
    if (!caching->has_served && !caching->is_busy)
        return false;
    caching->is_busy = caching->runtime->exec.now_ns < caching->served_ns + GRID_SPIN_NS;
    if (caching->has_served)
        caching->served_ns = grid_now_ns();
    caching->has_served = false;
    return caching->is_busy && caching->runtime->exec.busy_count == 0 &&
           grid_spin_on(&caching->spin, GRID_NEVER);
}

enum grid_status grid_caching_init(struct grid_caching *caching, struct grid_calls *calls,
                                   struct grid_pubsub *pubsub)
{
    caching->runtime = calls->runtime;
    caching->server = calls->server;
    caching->cluster = calls->cluster;
    caching->forwarder = calls->forwarder;
    caching->modules = calls->modules;
    caching->calls = calls;
    caching->pubsub = pubsub;
    grid_server_add_routes(caching->server, routes, caching);
    grid_gather_add_kind(caching->forwarder, &grid_cache_stats_gather, caching);
    grid_gather_add_kind(caching->forwarder, &grid_cache_clear_gather, caching);
    caching->timer.on_due = on_sweep_due;
    grid_list_init(&caching->fills);
    grid_caller_init(&caching->caller);
    caching->caller.serial = 0;
    GRID_TRY(grid_table_init(&caching->fills_by_key));
    GRID_TRY(grid_cache_init(&caching->cache, caching->runtime->config->cache_size));
    grid_loaders_init(caching);
    grid_owners_init(caching);
    return GRID_OK;
}

void grid_caching_fini(struct grid_caching *caching)
{
    assert(grid_list_empty(&caching->fills) && grid_list_empty(&caching->owners.requests));
    assert(caching->owners.in_flight_count == 0);
    grid_table_fini(&caching->fills_by_key);
    grid_buffer_fini(&caching->loaders);
    grid_cache_fini(&caching->cache);
}
