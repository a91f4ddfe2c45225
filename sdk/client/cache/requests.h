/* What single requests to the cache, batches and packs share. Call these with the lock held, but
 * for the two that only fill in a request. */
#pragma once

#include "near_cache.h"

/* cache.c */

void grid_cache_prepare_get(struct grid_packet *request, const char *channel, struct grid_bytes key,
                            const struct grid_get_options *options);
void grid_cache_prepare_put(struct grid_packet *request, const char *channel, struct grid_bytes key,
                            struct grid_bytes value, const struct grid_put_options *options);

/* Queues a put, an extract, an invalidation or a clear, and tells the near cache. If it
 * `is_awaited`, its value must last until it is answered. */
enum grid_status grid_cache_queue_change(struct grid_client *client,
                                         const struct grid_packet *request, bool is_awaited,
                                         struct grid_future **future);

/* Makes an entry of a hit's reply, or gives NULL. Unless `asked_ms` is zero, the reply must have
 * just arrived, and the channel's near cache keeps it too. */
const struct grid_entry *grid_entry_make(const struct grid_future *get, struct grid_bytes reply,
                                         struct grid_bytes channel, struct grid_bytes key,
                                         uint64_t asked_ms);

/* packs.c */

/* Starts an empty pack, with its items in client->packed_items. False if the node takes none of
 * such requests. */
bool grid_pack_prepare(struct grid_client *client, struct grid_packet *pack,
                       enum grid_packet_type type, struct grid_bytes channel);

/* False unless the request is small, and has no loader. */
bool grid_pack_add(struct grid_buffer *items, const struct grid_packet *request);
