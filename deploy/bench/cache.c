/* The cache workload of grid bench. One client goes round the keys, and every get must give that
 * key's last put. */
#include "bench.h"

#define CHANNEL "grid.bench"

enum { KEY_COUNT = 1 << 14, DEPTH = 64, LARGE_BATCH = 4096, NEAR_SIZE = 16 << 20 };

static struct {
    struct grid_client *client;
    struct {
        char name[9];
        uint64_t serial;
    } keys[KEY_COUNT];
    size_t next;
    uint64_t last_serial;
} cache;

static struct grid_bytes key_at(size_t place)
{
    return grid_bytes_of(cache.keys[place % KEY_COUNT].name, 8);
}

static struct grid_bytes next_value(struct grid_bytes *key, struct cli_payload *payload)
{
    *key = key_at(cache.next);
    return cli_payload_fill(payload,
                            cache.keys[cache.next++ % KEY_COUNT].serial = ++cache.last_serial);
}

static enum grid_status put_some(size_t count)
{
    struct grid_future *futures[DEPTH];
    struct cli_payload payload;
    for (size_t i = 0; i < count; i++) {
        struct grid_bytes key, value = next_value(&key, &payload);
        GRID_TRY(grid_cache_put_start(cache.client, CHANNEL, key, value, NULL, &futures[i]));
    }
    for (size_t i = 0; i < count; i++)
        GRID_TRY(grid_future_collect(futures[i], NULL));
    return GRID_OK;
}

static enum grid_status put_together(size_t count)
{
    static struct grid_bytes keys[LARGE_BATCH], values[LARGE_BATCH];
    static struct cli_payload payloads[LARGE_BATCH];
    for (size_t i = 0; i < count; i++)
        values[i] = next_value(&keys[i], &payloads[i]);
    return grid_cache_put_batch(cache.client, CHANNEL, keys, values, count, NULL, NULL);
}

static enum grid_status check_next(const struct grid_entry *entry)
{
    bool is_right =
        entry && cli_payload_is(entry->value, cache.keys[cache.next++ % KEY_COUNT].serial);
    grid_entry_free(entry);
    return is_right ? GRID_OK : grid_fail(GRID_ERR_CONFLICT, "a get did not give the last put");
}

static enum grid_status get_some(size_t count)
{
    struct grid_future *futures[DEPTH];
    for (size_t i = 0; i < count; i++)
        GRID_TRY(
            grid_cache_get_start(cache.client, CHANNEL, key_at(cache.next + i), NULL, &futures[i]));
    for (size_t i = 0; i < count; i++) {
        const struct grid_entry *entry;
        GRID_TRY(grid_cache_collect(futures[i], &entry));
        GRID_TRY(check_next(entry));
    }
    return GRID_OK;
}

static enum grid_status get_together(size_t count)
{
    static struct grid_bytes keys[LARGE_BATCH];
    static const struct grid_entry *entries[LARGE_BATCH];
    for (size_t i = 0; i < count; i++)
        keys[i] = key_at(cache.next + i);
    GRID_TRY(grid_cache_get_batch(cache.client, CHANNEL, keys, count, NULL, entries));
    for (size_t i = 0; i < count; i++)
        GRID_TRY(check_next(entries[i]));
    return GRID_OK;
}

static enum grid_status get_singly(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct grid_entry *entry;
        GRID_TRY(grid_cache_get(cache.client, CHANNEL, key_at(cache.next), NULL, &entry));
        GRID_TRY(check_next(entry));
    }
    return GRID_OK;
}

enum grid_status cli_measure_cache(struct cli_bench *bench)
{
    GRID_TRY(cli_connect(bench->cli));
    cache.client = bench->cli->client;
    for (unsigned i = 0; i < KEY_COUNT; i++)
        snprintf(cache.keys[i].name, sizeof cache.keys[i].name, "k%07u", i);
    while (cache.next < KEY_COUNT)
        GRID_TRY(put_some(DEPTH));
    GRID_TRY(cli_measure_rate(get_singly, 1, &bench->value));
    GRID_TRY(cli_measure_rate(put_some, 1, &bench->extras[0]));
    GRID_TRY(cli_measure_rate(get_some, DEPTH, &bench->extras[1]));
    GRID_TRY(cli_measure_rate(put_some, DEPTH, &bench->extras[2]));
    GRID_TRY(cli_measure_rate(put_together, DEPTH, &bench->extras[3]));
    GRID_TRY(cli_measure_rate(get_together, DEPTH, &bench->extras[4]));
    GRID_TRY(cli_measure_rate(put_together, LARGE_BATCH, &bench->extras[5]));
    GRID_TRY(cli_measure_rate(get_together, LARGE_BATCH, &bench->extras[6]));
    GRID_TRY(grid_cache_keep_near(cache.client, CHANNEL, NEAR_SIZE));
    GRID_TRY(get_singly(KEY_COUNT));
    GRID_TRY(cli_measure_rate(get_singly, KEY_COUNT, &bench->extras[7]));
    return grid_cache_clear(cache.client, CHANNEL);
}
