/* Batches of gets and puts. A batch is cut into chunks, and keeps a window of them in flight. A
 * chunk is one future: for a pack, or for a single request that cannot be packed. */
#include "requests.h"

#include <stdlib.h>

enum { CHUNKS_MAX = 1024, FLUSH_COUNT = 4 * GRID_PACK_MAX, WINDOW_COST = 4 << 20 };

struct batch {
    struct grid_client *client;
    struct grid_packet request; /* each key's in turn */
    uint64_t timeout_ms;
    const struct grid_bytes *keys, *values;
    size_t count, begun_count;
    const struct grid_entry **entries; /* for gets */
    enum grid_status *statuses;        /* for puts, if they are wanted */
    size_t failed_place;               /* of the first key that has failed, or `count` */
    enum grid_status status;           /* that key's */
    struct grid_buffer message;
};

struct chunk {
    struct batch *batch;
    struct grid_future *future;
    size_t start, count, answered_count;
    uint64_t asked_ms; /* zero unless its value is for a near cache */
    uint8_t is_answered[GRID_PACK_MAX / 8];
};

/* This may be any thread, so it leaves the last error alone. */
static void note_status(struct batch *batch, size_t place, enum grid_status status,
                        struct grid_bytes message)
{
    if (batch->statuses)
        batch->statuses[place] = status;
    if (status == GRID_OK || status == GRID_ERR_EMPTY || place >= batch->failed_place)
        return;
    batch->failed_place = place;
    batch->status = status;
    grid_buffer_clear(&batch->message);
    grid_buffer_append(&batch->message, message);
}

static bool on_reply(void *owner, size_t offset, enum grid_status status, struct grid_bytes body)
{
    struct chunk *chunk = owner;
    struct batch *batch = chunk->batch;
    size_t place = chunk->start + offset;
    if (chunk->is_answered[offset / 8] & 1 << offset % 8)
        return false;
    chunk->is_answered[offset / 8] |= (uint8_t)(1 << offset % 8);
    if (status == GRID_OK && batch->entries &&
        !(batch->entries[place] =
              grid_entry_make(chunk->future, body, batch->request.cache_get.channel,
                              batch->keys[place], chunk->asked_ms)))
        note_status(batch, place, GRID_ERR_NO_MEMORY, grid_bytes_text("out of memory"));
    else
        note_status(batch, place, status, body);
    return ++chunk->answered_count == chunk->count;
}

/* The future's own outcome is that of each key that has no other. */
static void on_answered(void *owner, struct grid_future *future)
{
    const struct chunk *chunk = owner;
    for (size_t i = 0; chunk->answered_count < chunk->count; i++)
        on_reply(owner, i, future->status, grid_buffer_bytes(&future->bytes));
}

static void choose_key(struct batch *batch, size_t place)
{
    batch->request.cache_put.key = batch->keys[place];
    if (batch->values)
        batch->request.cache_put.value = batch->values[place];
}

/* Leaves no future if the next key has to go by itself. */
static enum grid_status queue_pack(struct batch *batch, struct chunk *chunk)
{
    struct grid_buffer *items = &batch->client->packed_items;
    struct grid_packet pack;
    if (!grid_pack_prepare(batch->client, &pack, batch->request.type,
                           batch->request.cache_get.channel))
        return GRID_OK;
    size_t count = 0;
    for (; count < GRID_MIN(batch->count - chunk->start, GRID_PACK_MAX); count++) {
        choose_key(batch, chunk->start + count);
        if (!grid_pack_add(items, &batch->request))
            break;
    }
    if (count < 2 || items->failed)
        return GRID_OK;
    pack.pack.items = grid_buffer_bytes(items);
    GRID_TRY(grid_future_new(batch->client, &pack, &chunk->future));
    chunk->future->packed_count = chunk->count = count;
    grid_future_queue(chunk->future, 0);
    return GRID_OK;
}

/* Leaves no future if a near cache has answered. */
static enum grid_status queue_chunk(struct batch *batch, struct chunk *chunk)
{
    struct grid_near *near = grid_near_find(batch->client, batch->request.cache_get.channel);
    if (!near && !batch->timeout_ms)
        GRID_TRY(queue_pack(batch, chunk));
    if (chunk->future)
        return GRID_OK;
    choose_key(batch, chunk->start);
    if (!batch->entries)
        return grid_cache_queue_change(batch->client, &batch->request, true, &chunk->future);
    if (near && (batch->entries[chunk->start] = grid_near_get(near, batch->keys[chunk->start])))
        return GRID_OK;
    chunk->asked_ms = near ? grid_now_ms() : 0;
    GRID_TRY(grid_future_new(batch->client, &batch->request, &chunk->future));
    grid_future_queue(chunk->future, batch->timeout_ms);
    return GRID_OK;
}

/* It sends every so often, so that the node works while the next chunks are made. */
static void begin_chunk(struct batch *batch, struct chunk *chunk)
{
    *chunk = (struct chunk){batch, .start = batch->begun_count, .count = 1};
    enum grid_status status = queue_chunk(batch, chunk);
    batch->begun_count += chunk->count;
    if (status != GRID_OK)
        note_status(batch, chunk->start, status, grid_bytes_text(grid_last_error()));
    if (!chunk->future)
        return;
    chunk->future->on_answered = on_answered;
    chunk->future->on_reply = on_reply;
    chunk->future->owner = chunk;
    if (batch->begun_count % FLUSH_COUNT == 0)
        grid_link_flush(batch->client);
}

/* Gets stop at a failure, and puts go on. */
static bool has_more(const struct batch *batch)
{
    return batch->begun_count < batch->count && (!batch->entries || batch->status == GRID_OK);
}

static void run_chunks(struct batch *batch, struct chunk *chunks)
{
    const struct grid_client *client = batch->client;
    for (size_t begun = 0, finished = 0; finished < begun || has_more(batch);) {
        bool has_room =
            begun - finished < CHUNKS_MAX && client->queued_cost + client->sent_cost < WINDOW_COST;
        if (has_more(batch) && (has_room || begun == finished)) {
            begin_chunk(batch, &chunks[begun++ % CHUNKS_MAX]);
            continue;
        }
        struct grid_future *future = chunks[finished++ % CHUNKS_MAX].future;
        if (future) {
            grid_drive_await(future, GRID_FOREVER);
            grid_future_release(future);
        }
    }
}

static enum grid_status run(struct batch *batch)
{
    struct chunk *chunks = malloc((GRID_MIN(batch->count, CHUNKS_MAX) + 1) * sizeof *chunks);
    enum grid_status status = chunks ? grid_client_lock(batch->client) : grid_fail_memory();
    batch->failed_place = batch->count;
    for (size_t i = 0; batch->statuses && i < batch->count; i++)
        batch->statuses[i] = status;
    if (status == GRID_OK) {
        run_chunks(batch, chunks);
        grid_client_unlock(batch->client);
    }
    if (batch->status != GRID_OK)
        status = grid_fail(batch->status, "%s", grid_buffer_text(&batch->message));
    grid_buffer_fini(&batch->message);
    free(chunks);
    return status;
}

static enum grid_status get_all(struct grid_client *client, const char *channel,
                                const struct grid_bytes *keys, size_t count,
                                const struct grid_get_options *options,
                                const struct grid_entry **entries, size_t *failed_place)
{
    struct batch batch = {client, .timeout_ms = options ? options->timeout_ms : 0, .keys = keys,
                          .count = count, .entries = entries};
    grid_cache_prepare_get(&batch.request, channel, GRID_NO_BYTES, options);
    for (size_t i = 0; i < count; i++)
        entries[i] = NULL;
    enum grid_status status = run(&batch);
    *failed_place = batch.failed_place;
    return status;
}

/* It is a batch of one, but that a near hit must not pay for setting that up. */
enum grid_status grid_cache_get(struct grid_client *client, const char *channel,
                                struct grid_bytes key, const struct grid_get_options *options,
                                const struct grid_entry **entry)
{
    *entry = NULL;
    GRID_TRY(grid_client_lock(client));
    struct grid_near *near = grid_near_find(client, grid_bytes_text(channel));
    if (near)
        *entry = grid_near_get(near, key);
    grid_client_unlock(client);
    if (*entry)
        return GRID_OK;
    size_t failed_place;
    GRID_TRY(get_all(client, channel, &key, 1, options, entry, &failed_place));
    return *entry ? GRID_OK : grid_fail(GRID_ERR_EMPTY, GRID_MISS_TEXT);
}

enum grid_status grid_cache_get_batch(struct grid_client *client, const char *channel,
                                      const struct grid_bytes *keys, size_t count,
                                      const struct grid_get_options *options,
                                      const struct grid_entry **entries)
{
    size_t failed_place;
    enum grid_status status =
        get_all(client, channel, keys, count, options, entries, &failed_place);
    for (size_t i = 0; i < count && status != GRID_OK; i++) {
        grid_entry_free(entries[i]);
        entries[i] = NULL;
    }
    if (failed_place < count)
        grid_note_context("the key '%.*s'", GRID_SHOW(keys[failed_place]));
    return status;
}

enum grid_status grid_cache_put_batch(struct grid_client *client, const char *channel,
                                      const struct grid_bytes *keys,
                                      const struct grid_bytes *values, size_t count,
                                      const struct grid_put_options *options,
                                      enum grid_status *statuses)
{
    struct batch batch = {client, .keys = keys, .values = values, .count = count,
                          .statuses = statuses};
    grid_cache_prepare_put(&batch.request, channel, GRID_NO_BYTES, GRID_NO_BYTES, options);
    return run(&batch);
}
