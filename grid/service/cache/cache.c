#include "cache.h"

#include <assert.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "service/common/names.h"

enum {
    FREQUENCY_MAX = 15,
    SAMPLE_COUNT = 16,
    EMPTY_CHANNELS_MAX = 1024, /* that are remembered for their counts */
    LISTED_MAX = 100000,
    TOMBSTONE_TTL_MS = 3600000,
    SWEEP_STEP = 4096, /* buckets */
    STEP_PAUSE_MS = 5,
    SWEEP_PAUSE_MS = 1000
};

#define TIME_MAX ((1ULL << 47) - 1)

/* A channel that is cleared leaves the table of names at once, and its entries go by and by. */
struct grid_cache_channel {
    struct grid_list link;
    struct grid_table_entry entry;
    struct grid_cache_counts counts;
    uint64_t seed;
    size_t use_count; /* by entries and tombstones */
    bool is_cleared, has_filled;
    size_t size;
    char name[];
};

/* A tombstone has no value. It keeps the highest stamp that an invalidation has ruled out. */
struct entry {
    struct grid_table_entry entry;
    struct grid_cache_channel *channel;
    uint64_t stamp;
    __extension__ uint64_t expires_ms : 47, key_size : 11, frequency : 4, is_tombstone : 1,
        is_filled : 1;
    uint32_t size;
    char bytes[]; /* the key, the value, and if a loader filled it that loader's number */
};

_Static_assert(GRID_KEY_MAX < 1 << 11, "a key's size fits its field");

#define COUNT(cache, channel, counter, change) \
    ((cache)->counts.counter += (change), (channel)->counts.counter += (change))

static uint64_t cost(void *memory)
{
    return malloc_usable_size(memory) + sizeof(size_t) + GRID_TABLE_OVERHEAD;
}

enum grid_status grid_cache_init(struct grid_cache *cache, uint64_t budget)
{
    *cache = (struct grid_cache){.budget = budget, .sweep_ms = GRID_NEVER};
    grid_list_init(&cache->channels);
    grid_list_init(&cache->empty_channels);
    GRID_TRY(grid_table_init(&cache->entries));
    return grid_table_init(&cache->channels_by_name);
}

static void unlist_channel(struct grid_cache *cache, struct grid_cache_channel *channel)
{
    assert(!channel->is_cleared);
    cache->latest = NULL;
    cache->empty_count -= channel->use_count == 0;
    channel->is_cleared = true;
    grid_list_remove(&channel->link);
    grid_table_remove(&cache->channels_by_name, &channel->entry);
    if (channel->use_count == 0)
        free(channel);
}

static void hold_channel(struct grid_cache *cache, struct grid_cache_channel *channel)
{
    if (channel->use_count++ > 0)
        return;
    assert(cache->empty_count > 0 && !channel->is_cleared);
    cache->empty_count--;
    cache->counts.size += cost(channel);
    grid_list_move_to_end(&cache->channels, &channel->link);
}

static void release_channel(struct grid_cache *cache, struct grid_cache_channel *channel)
{
    assert(channel->use_count > 0);
    if (--channel->use_count > 0)
        return;
    cache->counts.size -= cost(channel);
    if (channel->is_cleared) {
        free(channel);
        return;
    }
    cache->empty_count++;
    grid_list_move_to_end(&cache->empty_channels, &channel->link);
}

static bool is_named(const struct grid_cache_channel *channel, struct grid_bytes name)
{
    return grid_bytes_equal(name, grid_bytes_of(channel->name, channel->size));
}

static enum grid_status make_channel(struct grid_cache *cache, struct grid_bytes name, uint64_t key)
{
    GRID_TRY(grid_name_check(name, "the channel's name"));
    for (size_t excess = cache->empty_count; excess >= EMPTY_CHANNELS_MAX; excess--)
        unlist_channel(cache,
                       grid_list_pop(&cache->empty_channels, struct grid_cache_channel, link));
    struct grid_cache_channel *channel = malloc(sizeof *channel + name.size + 1);
    if (!channel)
        return grid_fail_memory();
    *channel = (struct grid_cache_channel){
        .seed = grid_table_pair(&cache->entries, key, ++cache->channel_serial), .size = name.size};
    grid_bytes_to_text(name, channel->name, name.size + 1);
    grid_list_append(&cache->empty_channels, &channel->link);
    grid_table_add(&cache->channels_by_name, &channel->entry, key);
    cache->empty_count++;
    cache->latest = channel;
    return GRID_OK;
}

/* Leaves it as cache->latest. */
static enum grid_status open_channel(struct grid_cache *cache, struct grid_bytes name)
{
    if (cache->latest && is_named(cache->latest, name))
        return GRID_OK;
    uint64_t key = grid_table_key(&cache->channels_by_name, name);
    for (struct grid_table_entry *entry = grid_table_find(&cache->channels_by_name, key); entry;
         entry = grid_table_find_next(entry)) {
        cache->latest = GRID_OWNER(entry, struct grid_cache_channel, entry);
        if (is_named(cache->latest, name))
            return GRID_OK;
    }
    return make_channel(cache, name, key);
}

static struct entry *owner_of(struct grid_table_entry *entry)
{
    return GRID_OWNER(entry, struct entry, entry);
}

static void discard(struct grid_cache *cache, struct entry *entry)
{
    struct grid_cache_channel *channel = entry->channel;
    size_t size = cost(entry);
    assert(channel->counts.size >= size && cache->counts.size >= size);
    grid_table_remove(&cache->entries, &entry->entry);
    COUNT(cache, channel, size, -size);
    if (!entry->is_tombstone && !channel->is_cleared)
        COUNT(cache, channel, entries, -1);
    free(entry);
    release_channel(cache, channel);
}

static uint64_t loader_of(const struct entry *entry)
{
    uint64_t loader = 0;
    if (entry->is_filled)
        memcpy(&loader, entry->bytes + entry->key_size + entry->size, sizeof loader);
    return loader;
}

static bool is_dead(const struct grid_cache *cache, const struct entry *entry)
{
    return entry->expires_ms <= cache->now_ms || entry->channel->is_cleared ||
           (entry->is_filled && !cache->is_loader_current(cache, loader_of(entry)));
}

static void evict(struct grid_cache *cache, struct entry *entry)
{
    bool counts = !entry->is_tombstone && !entry->channel->is_cleared;
    if (counts && is_dead(cache, entry))
        COUNT(cache, entry->channel, expirations, 1);
    else if (counts)
        COUNT(cache, entry->channel, evictions, 1);
    discard(cache, entry);
}

void grid_cache_fini(struct grid_cache *cache)
{
    for (size_t place = cache->entries.size; cache->entries.count > 0 && place-- > 0;)
        while (place < cache->entries.size && cache->entries.buckets[place])
            discard(cache, owner_of(cache->entries.buckets[place]));
    for (struct grid_cache_channel *channel;
         (channel = grid_list_pop(&cache->empty_channels, struct grid_cache_channel, link));)
        free(channel);
    assert(cache->counts.size == 0 && cache->counts.entries == 0);
    grid_table_fini(&cache->entries);
    grid_table_fini(&cache->channels_by_name);
}

/* Where a key is, or would be. */
struct position {
    struct grid_cache_channel *channel;
    struct grid_bytes key;
    uint64_t hash;
    struct entry *entry; /* which may be a tombstone */
};

static uint64_t hash_of(const struct grid_cache *cache, const struct grid_cache_channel *channel,
                        struct grid_bytes key, uint64_t salt)
{
    return channel->seed + salt + grid_table_key(&cache->entries, key);
}

void grid_cache_prefetch(const struct grid_cache *cache, struct grid_bytes key, uint64_t salt)
{
    if (cache->latest)
        grid_table_prefetch(&cache->entries, hash_of(cache, cache->latest, key, salt));
}

static enum grid_status locate(struct grid_cache *cache, struct grid_cache_key name,
                               struct position *at)
{
    if (name.key.size == 0)
        return grid_fail(GRID_ERR_INVALID, "the key is empty");
    GRID_TRY(grid_check_size("the key", name.key.size, GRID_KEY_MAX));
    GRID_TRY(open_channel(cache, name.channel));
    *at = (struct position){cache->latest, name.key,
                            hash_of(cache, cache->latest, name.key, name.salt)};
    for (struct grid_table_entry *link = grid_table_find(&cache->entries, at->hash); link;
         link = grid_table_find_next(link)) {
        struct entry *entry = owner_of(link);
        if (entry->channel != at->channel ||
            !grid_bytes_equal(name.key, grid_bytes_of(entry->bytes, entry->key_size)))
            continue;
        if (is_dead(cache, entry))
            evict(cache, entry);
        else
            at->entry = entry;
        break;
    }
    return GRID_OK;
}

static struct grid_bytes value_of(const struct entry *entry)
{
    return grid_bytes_of(entry->bytes + entry->key_size, entry->size);
}

enum grid_status grid_cache_find(struct grid_cache *cache, struct grid_cache_key name,
                                 struct grid_cached *found)
{
    struct position at;
    GRID_TRY(locate(cache, name, &at));
    struct entry *entry = at.entry;
    if (!entry || entry->is_tombstone) {
        COUNT(cache, at.channel, misses, 1);
        return GRID_ERR_EMPTY;
    }
    COUNT(cache, at.channel, hits, 1);
    if (entry->frequency < FREQUENCY_MAX)
        entry->frequency++;
    uint64_t ttl_ms =
        entry->expires_ms == TIME_MAX ? GRID_NEVER : entry->expires_ms - cache->now_ms;
    *found = (struct grid_cached){entry->stamp, ttl_ms + 1, value_of(entry)};
    return GRID_OK;
}

uint64_t grid_cache_loader(struct grid_cache *cache, struct grid_cache_key name)
{
    struct position at;
    return locate(cache, name, &at) == GRID_OK && at.entry ? loader_of(at.entry) : 0;
}

static struct entry *choose_victim(struct grid_cache *cache)
{
    struct entry *least = NULL;
    assert(cache->entries.count > 0);
    for (size_t count = 0; count < SAMPLE_COUNT;) {
        cache->hand = (cache->hand + 1) % cache->entries.size;
        for (struct grid_table_entry *link = cache->entries.buckets[cache->hand]; link;
             link = link->next, count++) {
            struct entry *entry = owner_of(link);
            if (entry->frequency == 0 || is_dead(cache, entry))
                return entry;
            entry->frequency--;
            least = least && least->frequency <= entry->frequency ? least : entry;
        }
    }
    return least;
}

static void plan_sweep(struct grid_cache *cache, uint64_t at_ms)
{
    uint64_t *planned_ms = cache->sweep_left > 0 ? &cache->next_sweep_ms : &cache->sweep_ms;
    if (at_ms < TIME_MAX && at_ms + SWEEP_PAUSE_MS < *planned_ms)
        *planned_ms = at_ms + SWEEP_PAUSE_MS;
}

/* `model` has the stamp and the kind. What it replaces hands on its frequency. */
static enum grid_status place(struct grid_cache *cache, const struct position *at,
                              const struct entry *model, struct grid_bytes value, uint64_t ttl_ms,
                              uint64_t loader)
{
    size_t size = at->key.size + value.size;
    struct entry *entry = malloc(GRID_MAX(
        offsetof(struct entry, bytes) + size + (loader ? sizeof loader : 0), sizeof *entry));
    if (!entry)
        return grid_fail_memory();
    if (cost(entry) + cost(at->channel) > cache->budget) {
        free(entry);
        return grid_fail(GRID_ERR_LIMIT,
                         "a value of %zu bytes is over the node's --cache-size of %s", value.size,
                         grid_size_text(cache->budget).text);
    }
    grid_advise_huge_pages(entry, size);
    *entry = *model;
    entry->channel = at->channel;
    entry->expires_ms =
        GRID_MIN(ttl_ms ? grid_deadline(cache->now_ms, ttl_ms) : GRID_NEVER, TIME_MAX) & TIME_MAX;
    entry->key_size = at->key.size & 0x7ff;
    entry->frequency = (at->entry ? GRID_MAX(at->entry->frequency, 1) : 1) & FREQUENCY_MAX;
    entry->size = (uint32_t)value.size;
    grid_bytes_to_array(value, mempcpy(entry->bytes, at->key.data, at->key.size), value.size);
    if ((entry->is_filled = loader != 0))
        memcpy(entry->bytes + size, &loader, sizeof loader);

    hold_channel(cache, at->channel);
    if (at->entry)
        discard(cache, at->entry);
    COUNT(cache, at->channel, size, cost(entry));
    COUNT(cache, at->channel, entries, !entry->is_tombstone);
    while (cache->counts.size > cache->budget)
        evict(cache, choose_victim(cache));
    grid_table_add(&cache->entries, &entry->entry, at->hash);
    plan_sweep(cache, entry->expires_ms);
    return GRID_OK;
}

static enum grid_status check_condition(const struct entry *entry,
                                        const struct grid_put_options *options)
{
    bool exists = entry && !entry->is_tombstone;
    switch (options->condition) {
    case GRID_PUT_ALWAYS:
        return GRID_OK;
    case GRID_PUT_IF_ABSENT:
        return exists ? grid_fail(GRID_ERR_CONFLICT, "not stored: the key has a value") : GRID_OK;
    case GRID_PUT_IF_NEWER:
        if (!entry || entry->stamp < options->stamp)
            return GRID_OK;
        return grid_fail(GRID_ERR_CONFLICT, "not stored: the key %s %" PRIu64,
                         exists ? "has the stamp" : "was invalidated for stamps up to",
                         entry->stamp);
    case GRID_PUT_IF_EQUAL:
        if (exists && grid_bytes_equal(value_of(entry), options->expected))
            return GRID_OK;
        return grid_fail(GRID_ERR_CONFLICT, "not stored: the key has %s value",
                         exists ? "another" : "no");
    }
    return grid_fail(GRID_ERR_INVALID, "unknown condition %u", options->condition);
}

enum grid_status grid_cache_store(struct grid_cache *cache, struct grid_cache_key name,
                                  struct grid_bytes value, const struct grid_put_options *options)
{
    struct position at;
    GRID_TRY(grid_check_size("the value", value.size, GRID_BODY_MAX));
    GRID_TRY(locate(cache, name, &at));
    GRID_TRY(check_condition(at.entry, options));
    GRID_TRY(
        place(cache, &at, &(struct entry){.stamp = options->stamp}, value, options->ttl_ms, 0));
    COUNT(cache, at.channel, puts, 1);
    return GRID_OK;
}

enum grid_status grid_cache_store_filled(struct grid_cache *cache, struct grid_cache_key name,
                                         struct grid_cached *value, uint64_t ttl_ms,
                                         uint64_t loader)
{
    struct position at;
    assert(loader != 0);
    GRID_TRY(locate(cache, name, &at));
    value->stamp = at.entry ? at.entry->stamp : 0;
    GRID_TRY(grid_check_size("the value", value->value.size, GRID_BODY_MAX));
    GRID_TRY(
        place(cache, &at, &(struct entry){.stamp = value->stamp}, value->value, ttl_ms, loader));
    at.channel->has_filled = true;
    COUNT(cache, at.channel, puts, 1);
    return GRID_OK;
}

/* Copies in near caches may have outlived their entries, so the empty channels count too. */
void grid_cache_note_lost_loader(struct grid_cache *cache,
                                 void (*on_channel)(struct grid_cache *cache,
                                                    struct grid_bytes channel))
{
    const struct grid_list *lists[] = {&cache->channels, &cache->empty_channels};
    for (size_t i = 0; i < 2; i++)
        grid_list_each (channel, lists[i], struct grid_cache_channel, link)
            if (channel->has_filled)
                on_channel(cache, grid_bytes_of(channel->name, channel->size));
    plan_sweep(cache, cache->now_ms);
}

enum grid_status grid_cache_drop(struct grid_cache *cache, struct grid_cache_key name,
                                 uint64_t older_than)
{
    struct position at;
    GRID_TRY(locate(cache, name, &at));
    if (older_than > 0 && at.entry && at.entry->stamp >= older_than)
        return GRID_OK;
    if (older_than > 0)
        return place(cache, &at, &(struct entry){.stamp = older_than - 1, .is_tombstone = true},
                     GRID_NO_BYTES, TOMBSTONE_TTL_MS, 0);
    if (at.entry && !at.entry->is_tombstone)
        discard(cache, at.entry);
    return GRID_OK;
}

enum grid_status grid_cache_drop_channel(struct grid_cache *cache, struct grid_bytes channel)
{
    GRID_TRY(open_channel(cache, channel));
    cache->counts.entries -= cache->latest->counts.entries;
    if (cache->latest->use_count > 0)
        plan_sweep(cache, cache->now_ms);
    unlist_channel(cache, cache->latest);
    return GRID_OK;
}

void grid_cache_count_fill(struct grid_cache *cache, struct grid_bytes channel)
{
    if (open_channel(cache, channel) == GRID_OK)
        COUNT(cache, cache->latest, fills, 1);
}

void grid_cache_note_new_salts(struct grid_cache *cache)
{
    cache->salt_check_count = cache->sweep_left > 0 ? 2 : 1;
    plan_sweep(cache, cache->now_ms);
}

static bool has_old_salt(struct grid_cache *cache, const struct entry *entry)
{
    struct grid_cache_key name = {{entry->channel->name, entry->channel->size},
                                  {entry->bytes, entry->key_size}};
    return entry->entry.key !=
           hash_of(cache, entry->channel, name.key, cache->salt_of(cache, name));
}

static void sweep_bucket(struct grid_cache *cache, size_t place)
{
    for (struct grid_table_entry *link = cache->entries.buckets[place]; link;) {
        if (is_dead(cache, owner_of(link)) ||
            (cache->salt_check_count > 0 && has_old_salt(cache, owner_of(link)))) {
            evict(cache, owner_of(link));
            link = place < cache->entries.size ? cache->entries.buckets[place] : NULL;
        } else {
            plan_sweep(cache, GRID_MAX(owner_of(link)->expires_ms, cache->now_ms));
            link = link->next;
        }
    }
}

/* It goes downwards, as entries do when the table shrinks. One that moves up past it, as the table
 * grows, waits for a later pass or for the hand. */
uint64_t grid_cache_sweep(struct grid_cache *cache)
{
    if (cache->now_ms < cache->sweep_ms)
        return cache->sweep_ms;
    if (cache->sweep_left == 0) {
        cache->sweep_left = cache->entries.size;
        cache->next_sweep_ms = GRID_NEVER;
    }
    for (int i = 0; i < SWEEP_STEP && cache->sweep_left > 0; i++, cache->sweep_left--)
        if (cache->sweep_left <= cache->entries.size)
            sweep_bucket(cache, cache->sweep_left - 1);
    cache->salt_check_count -= cache->salt_check_count > 0 && cache->sweep_left == 0;
    cache->sweep_ms = cache->sweep_left > 0 ? cache->now_ms + STEP_PAUSE_MS : cache->next_sweep_ms;
    return cache->sweep_ms;
}

static void append_metrics(struct grid_buffer *out, const struct grid_cache_channel *channel)
{
    grid_codec_append(
        out, GRID_CACHE_METRICS_LAYOUT,
        &(struct grid_cache_metrics){{channel->name, channel->size}, 0, channel->counts});
}

enum grid_status grid_cache_metrics(struct grid_cache *cache, struct grid_bytes channel,
                                    struct grid_buffer *out)
{
    if (channel.size > 0) {
        GRID_TRY(open_channel(cache, channel));
        append_metrics(out, cache->latest);
        return GRID_OK;
    }
    if (cache->channels_by_name.count > LISTED_MAX)
        return grid_fail(GRID_ERR_LIMIT, "the cache has over %d channels: ask for one", LISTED_MAX);
    grid_codec_append(out, GRID_CACHE_METRICS_LAYOUT,
                      &(struct grid_cache_metrics){GRID_NO_BYTES, cache->budget, cache->counts});
    grid_list_each (held, &cache->channels, struct grid_cache_channel, link)
        append_metrics(out, held);
    grid_list_each (empty, &cache->empty_channels, struct grid_cache_channel, link)
        if (empty->counts.puts + empty->counts.misses > 0)
            append_metrics(out, empty);
    return GRID_OK;
}
