/* The cache: values by channel and key, within a budget of memory. It has no I/O or clock.
 *
 * Eviction is a CLOCK with counters. Each hit adds to an entry's frequency. To make room, the
 * clock hand moves on round the table, takes one from each entry that it passes, and evicts the
 * least frequent of the next few. So what is used often outlasts what was put once, and no list
 * has to be kept in order. */
#pragma once

#include <grid/cache.h>

#include "base/list.h"
#include "base/table.h"
#include "wire/packet.h"

struct grid_cache_channel;

struct grid_cache_counts {
    uint64_t entries, size, hits, misses, puts, fills, evictions, expirations;
};

#define GRID_CACHE_METRICS_LAYOUT "bnnnnnnnnn"

struct grid_cache_metrics {
    struct grid_bytes channel;
    uint64_t budget;
    struct grid_cache_counts counts;
};

/* An entry is found only under the salt that it was stored with. So the owner forgets any part of
 * the keys at one stroke, by giving them another. */
struct grid_cache_key {
    struct grid_bytes channel, key;
    uint64_t salt;
};

struct grid_cache {
    uint64_t now_ms; /* the owner keeps it current */
    uint64_t budget;
    struct grid_cache_counts counts;
    struct grid_table entries, channels_by_name;
    struct grid_list channels, empty_channels;
    struct grid_cache_channel *latest; /* since most requests name the same one as the last */
    size_t empty_count, hand;
    uint64_t channel_serial;
    size_t sweep_left; /* buckets */
    uint64_t sweep_ms, next_sweep_ms;
    uint64_t (*salt_of)(struct grid_cache *cache, struct grid_cache_key name);
    bool (*is_loader_current)(const struct grid_cache *cache, uint64_t loader);
    unsigned salt_check_count; /* how many more sweeps are to check salts */
};

enum grid_status grid_cache_init(struct grid_cache *cache, uint64_t budget);
void grid_cache_fini(struct grid_cache *cache);

/* Has the processor load a key's entry while others are worked on. It does nothing unless the key's
 * channel is the one that was last used. */
void grid_cache_prefetch(const struct grid_cache *cache, struct grid_bytes key, uint64_t salt);

/* A miss is GRID_ERR_EMPTY, with no message. The value is valid until the cache next changes. */
enum grid_status grid_cache_find(struct grid_cache *cache, struct grid_cache_key name,
                                 struct grid_cached *found);

/* Fails with GRID_ERR_CONFLICT if the condition does not hold. */
enum grid_status grid_cache_store(struct grid_cache *cache, struct grid_cache_key name,
                                  struct grid_bytes value, const struct grid_put_options *options);

/* Stores a value that is found only while is_loader_current holds for `loader`, which is not zero.
 * It inherits the stamp that is there, or that an invalidation has ruled out, and gives it. */
enum grid_status grid_cache_store_filled(struct grid_cache *cache, struct grid_cache_key name,
                                         struct grid_cached *value, uint64_t ttl_ms,
                                         uint64_t loader);

/* That of the key's value, or zero if it has none or that was put. */
uint64_t grid_cache_loader(struct grid_cache *cache, struct grid_cache_key name);

/* A loader is no longer current. Names each channel that may have had its values. */
void grid_cache_note_lost_loader(struct grid_cache *cache,
                                 void (*on_channel)(struct grid_cache *cache,
                                                    struct grid_bytes channel));

/* See grid_cache_invalidate. */
enum grid_status grid_cache_drop(struct grid_cache *cache, struct grid_cache_key name,
                                 uint64_t older_than);
enum grid_status grid_cache_drop_channel(struct grid_cache *cache, struct grid_bytes channel);

void grid_cache_count_fill(struct grid_cache *cache, struct grid_bytes channel);

/* Frees a bounded part of what has expired or been cleared, and returns when more is due. */
uint64_t grid_cache_sweep(struct grid_cache *cache);

/* Has the next sweeps free the entries whose salt is no longer what salt_of gives. */
void grid_cache_note_new_salts(struct grid_cache *cache);

/* Appends the counts of one channel, or with none of all, as a list of grid_cache_metrics. The
 * whole cache's comes first and has no name. */
enum grid_status grid_cache_metrics(struct grid_cache *cache, struct grid_bytes channel,
                                    struct grid_buffer *out);

/* Adds up the lists of several nodes, which follow one another in `lists`, and writes CBOR. */
enum grid_status grid_cache_report(struct grid_bytes lists, struct grid_buffer *out);

/* This node's counts, over all channels. */
void grid_cache_report_totals(struct grid_cache *cache, struct grid_buffer *out);
