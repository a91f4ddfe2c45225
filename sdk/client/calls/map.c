/* Maps. The MAP request pins the module and stays open as the stream for the items' output. The
 * items travel in requests that name it (chunks.c), and this side puts their outcomes in order.
 *
 * Memory is bounded twice over. The window limits what has been put and not yet taken. Within it,
 * items are held back here until the results seen so far suggest that theirs will fit. If results
 * then grow, the node is asked to pause those that it has been sent. */
#include "map.h"

#include <grid/binding.h>

#include <stdatomic.h>
#include <stdlib.h>

#include "input.h"
#include "objects/ref.h"

enum { WINDOW = 8192, INPUT_BUDGET = 16 << 20, RESULT_BUDGET = 32 << 20 };

/* Whether the node knows chunks and pauses, which are of one level. */
static bool node_has_chunks(const struct grid_map *map)
{
    return map->client->link.level >= GRID_CHUNK_LEVEL;
}

/* A node that cannot pause a map is trusted with more items only as their results come. */
static void update_start_limit(struct grid_map *map)
{
    uint64_t fit_count = (RESULT_BUDGET - GRID_MIN(map->result_size, RESULT_BUDGET)) /
                         GRID_MAX(map->expected_result, 1);
    uint64_t trusted_count = node_has_chunks(map) ? WINDOW : map->floor + map->answered;
    map->start_limit =
        GRID_MAX(map->taken + map->floor, map->answered + GRID_MIN(fit_count, trusted_count));
}

static void update_is_full(struct grid_map *map)
{
    uint64_t count = map->put - map->taken;
    atomic_store_explicit(
        &map->is_full, count == WINDOW || (count >= map->floor && map->input_size >= INPUT_BUDGET),
        memory_order_relaxed);
}

static struct grid_chunk *oldest_chunk(const struct grid_map *map)
{
    return grid_list_first(grid_list_empty(&map->running) ? &map->held : &map->running,
                           struct grid_chunk, link);
}

static uint64_t oldest_unanswered(const struct grid_map *map)
{
    const struct grid_chunk *chunk = oldest_chunk(map);
    return chunk ? chunk->first + chunk->oldest : map->put;
}

/* The items that are to be taken next go on. If the node has none of them, the pause awaits the
 * map's own request, which comes before them all. */
static struct grid_packet make_pause(const struct grid_map *map)
{
    struct grid_packet pause = {GRID_PAUSE, .pause = {map->stream->sequence}};
    if (!map->is_paused)
        return pause;
    uint64_t end = GRID_MIN(oldest_unanswered(map), grid_heap_least(&map->runs)) + map->floor;
    pause.pause.awaited = map->stream->sequence;
    grid_list_each (chunk, &map->running, struct grid_chunk, link) {
        if (chunk->first >= end)
            break;
        if (chunk->future->sequence > pause.pause.awaited) {
            pause.pause.awaited = chunk->future->sequence;
            pause.pause.place = end - 1 - chunk->first;
        }
    }
    return pause;
}

/* The node is told again with each result, as it forgets when the connection is lost. Returns
 * whether it was told. */
static bool review_pause(struct grid_map *map)
{
    bool is_over = map->result_size > (map->is_paused ? RESULT_BUDGET / 2 : RESULT_BUDGET);
    if ((!is_over && !map->is_paused) || !node_has_chunks(map))
        return false;
    map->is_paused = is_over;
    struct grid_packet pause = make_pause(map);
    grid_link_send(map->client, &pause);
    return true;
}

/* Returns whether there is now something to send. */
static bool review(struct grid_map *map)
{
    update_start_limit(map);
    bool has_started = grid_chunks_start(map);
    return review_pause(map) || has_started;
}

void grid_map_note_answers(struct grid_map *map)
{
    review(map);
    map->news->state = GRID_FUTURE_ANSWERED;
    grid_drive_notify(map->news);
}

static size_t count_refs(const struct grid_call_options *options, const char *signature)
{
    return !options || !options->refs ? 0 : signature[0] ? strlen(signature) - 1 : 1;
}

static enum grid_status await_ref(const struct grid_client *client, struct grid_ref *ref)
{
    GRID_TRY(grid_ref_check_client(ref, client));
    return ref ? grid_ref_await(ref) : GRID_OK;
}

static void keep_refs(struct grid_map *map)
{
    for (size_t i = 0; i < count_refs(&map->options, map->task.signature); i++) {
        map->refs[i] = map->options.refs[i];
        if (map->refs[i])
            map->refs[i]->use_count++;
    }
    map->options.refs = map->options.refs ? map->refs : NULL;
}

static enum grid_status start(struct grid_map *map, const struct grid_pins *pins)
{
    const struct grid_call_options *options = &map->options;
    struct grid_packet request = {
        .type = GRID_MAP,
        .map = {.flags = grid_call_flags(options),
                .item_timeout_ms = grid_stricter_limit(options->timeout_ms, options->run_limit_ms),
                .task = grid_bytes_text(pins->info.pinned_name),
                .data = grid_bytes_text(pins->data),
                .node = grid_bytes_text(options->node)}};
    GRID_TRY(grid_future_new_answered(map->client, GRID_OK, GRID_NO_BYTES, &map->news));
    enum grid_status status = grid_future_new(map->client, &request, &map->stream);
    if (status != GRID_OK) {
        grid_future_release(map->news);
        return status;
    }
    keep_refs(map);
    map->stream->options = *options;
    grid_future_queue(map->stream, 0);
    grid_drive_send_soon(map->client);
    update_start_limit(map);
    return GRID_OK;
}

enum grid_status grid_map_open(struct grid_client *client, const char *task,
                               const struct grid_call_options *options, struct grid_map **map)
{
    struct grid_pins pins;
    *map = NULL;
    GRID_TRY(grid_call_describe(client, task, options ? options->data : NULL, &pins));
    for (size_t i = 0; i < count_refs(options, pins.info.signature); i++)
        GRID_TRY(await_ref(client, options->refs[i]));
    struct grid_map *made = calloc(1, sizeof *made);
    if (!made)
        return grid_fail_memory();
    made->client = client;
    made->task = pins.info;
    made->floor = 2 * GRID_MIN(pins.slots, WINDOW / 4) + 2;
    if (options)
        made->options = *options;
    made->options.on_done = NULL;
    grid_list_init(&made->running);
    grid_list_init(&made->held);

    enum grid_status status = grid_client_lock(client);
    if (status == GRID_OK) {
        status = start(made, &pins);
        grid_client_unlock(client);
    }
    if (status == GRID_OK)
        *map = made;
    else
        free(made);
    return status;
}

bool grid_map_full(const struct grid_map *map)
{
    return atomic_load_explicit(&map->is_full, memory_order_relaxed);
}

static enum grid_status fail_as(const struct grid_future *future)
{
    return future->bytes.failed ? grid_fail_memory()
                                : grid_fail(future->status ? future->status : GRID_ERR_PROTOCOL,
                                            "%.*s", GRID_SHOW(grid_buffer_bytes(&future->bytes)));
}

/* A stream that has been answered has failed, and its items could only fail less clearly. */
static enum grid_status check_stream(const struct grid_map *map)
{
    return map->stream->state == GRID_FUTURE_ANSWERED ? fail_as(map->stream) : GRID_OK;
}

static enum grid_status check_room(const struct grid_map *map)
{
    return grid_map_full(map)
               ? grid_fail(GRID_ERR_FULL, "the map's window is full: take a result first")
               : check_stream(map);
}

/* An item with another signature than the task's goes alone too, for the node to refuse. */
static enum grid_status add_item(struct grid_map *map, const char *signature,
                                 struct grid_bytes input, struct grid_ref *const *refs)
{
    struct grid_packet call;
    GRID_TRY(check_room(map));
    if (!refs && input.size < GRID_CHUNK_ITEM_SIZE && node_has_chunks(map) &&
        (!signature || strcmp(signature, map->task.signature) == 0)) {
        GRID_TRY(grid_chunks_add_input(map, input));
    } else {
        GRID_TRY(grid_call_prepare(&call, NULL, signature, input, NULL));
        GRID_TRY(grid_chunks_add_call(map, &call, refs));
    }
    update_is_full(map);
    return GRID_OK;
}

static enum grid_status put(struct grid_map *map, const char *signature, struct grid_bytes input,
                            struct grid_ref *const *refs)
{
    GRID_TRY(grid_client_lock(map->client));
    enum grid_status status = add_item(map, signature, input, refs);
    grid_client_unlock(map->client);
    return status;
}

/* `status` is that of making the input. */
static enum grid_status put_input(struct grid_map *map, const char *signature,
                                  const struct grid_call_input *input, enum grid_status status)
{
    GRID_TRY(status);
    return put(map, signature, input->bytes, grid_call_input_has_refs(input) ? input->refs : NULL);
}

enum grid_status grid_map_put_encoded(struct grid_map *map, struct grid_bytes bytes,
                                      struct grid_ref *const *refs)
{
    if (bytes.size < GRID_OBJECT_MIN && !refs)
        return put(map, NULL, bytes, NULL);
    struct grid_call_input input = {map->client, map->task.pinned_name};
    enum grid_status status =
        put_input(map, map->task.signature, &input,
                  grid_call_input_of_bytes(&input, map->task.signature, bytes,
                                           &(struct grid_call_options){.refs = refs}));
    grid_call_input_fini(&input);
    return status;
}

enum grid_status grid_map_put(struct grid_map *map, struct grid_bytes input)
{
    return grid_map_put_encoded(map, input, map->options.refs);
}

enum grid_status grid_map_put_arguments(struct grid_map *map, const char *signature,
                                        const union grid_scalar *arguments)
{
    grid_buffer_clear(&map->arguments);
    struct grid_call_input input = {map->client, map->task.pinned_name, .encoded = map->arguments};
    enum grid_status status =
        put_input(map, signature, &input,
                  grid_call_input_of_scalars(&input, signature, arguments, &map->options));
    map->arguments = input.encoded;
    input.encoded = (struct grid_buffer){0};
    grid_call_input_fini(&input);
    return status;
}

enum grid_status grid_map_put_many(struct grid_map *map, const void *inputs, const size_t *sizes,
                                   size_t count, size_t *put_count)
{
    const char *at = inputs;
    for (*put_count = 0; *put_count < count && !grid_map_full(map); at += sizes[(*put_count)++])
        GRID_TRY(grid_map_put(map, grid_bytes_of(at, sizes[*put_count])));
    return GRID_OK;
}

enum grid_status grid_map_put_failure(struct grid_map *map, enum grid_status failure,
                                      const char *message)
{
    if (failure == GRID_OK || failure == GRID_ERR_PENDING || failure == GRID_ERR_EMPTY)
        return grid_fail(GRID_ERR_INVALID, "an item cannot fail as %s", grid_status_name(failure));
    GRID_TRY(grid_client_lock(map->client));
    enum grid_status status = check_room(map);
    if (status == GRID_OK)
        status = grid_chunks_add_failure(map, failure, grid_bytes_text(message));
    update_is_full(map);
    grid_client_unlock(map->client);
    return status;
}

/* The oldest run, if it may be taken from. */
static struct grid_run *next_run(const struct grid_map *map, bool is_ordered)
{
    struct grid_heap_entry *least = map->runs.least;
    return least && (!is_ordered || least->key < oldest_unanswered(map))
               ? GRID_OWNER(least, struct grid_run, entry)
               : NULL;
}

/* Returns whether there has been any. A wait that is interrupted gives up the oldest request. */
static bool await_news(struct grid_map *map, int wait_ms)
{
    struct grid_future *news = map->news;
    news->state = GRID_FUTURE_NEW;
    news->cancelled = false;
    bool has_news = grid_drive_await(news, wait_ms);
    if (news->cancelled && !grid_list_empty(&map->running))
        grid_future_cancel_now(oldest_chunk(map)->future);
    return has_news;
}

static struct grid_run *await_run(struct grid_map *map, bool is_ordered, int wait_ms)
{
    struct grid_run *run = next_run(map, is_ordered);
    uint64_t deadline_ms = !run && wait_ms > 0 ? grid_deadline(grid_now_ms(), wait_ms) : 0;
    while (!run && await_news(map, wait_ms)) {
        run = next_run(map, is_ordered);
        wait_ms = deadline_ms ? grid_timeout_until(deadline_ms, grid_now_ms()) : wait_ms;
    }
    return run && grid_drive_await(run->future, wait_ms) ? run : NULL;
}

static void advance(struct grid_map *map, struct grid_run *run, size_t count)
{
    if (grid_run_advance(map, run, count) && review(map))
        grid_drive_send_soon(map->client);
    update_is_full(map);
}

/* Gives the outcome of a run's next item. One that was answered by itself is not copied. */
static enum grid_status make_reply(struct grid_map *map, struct grid_run *run,
                                   struct grid_reply **reply)
{
    struct grid_future *future = run->future;
    struct grid_bytes result;
    if (future->status == GRID_ERR_NOT_FOUND)
        GRID_TRY(check_stream(map));
    if (future->status != GRID_OK)
        return fail_as(future);
    if (grid_codec_next(&run->results, "b", &result)) {
        GRID_TRY(grid_future_new_answered(map->client, GRID_OK, result, &future));
    } else {
        map->result_size -= grid_map_result_size(future);
        run->future = NULL;
    }
    future->result.type = grid_result_type_of(map->task.signature);
    return grid_future_settle(future, reply);
}

static enum grid_status take(struct grid_map *map, bool is_ordered, int wait_ms, uint64_t *index,
                             struct grid_reply **reply)
{
    if (map->taken == map->put)
        return grid_fail(GRID_ERR_EMPTY, "the map has no item left");
    struct grid_run *run = await_run(map, is_ordered, wait_ms);
    if (!run)
        return grid_fail(GRID_ERR_PENDING, "the next result is not ready");
    if (index)
        *index = run->entry.key;
    struct grid_outcome failure; /* as sending the items that this makes room for may fail too */
    enum grid_status status = make_reply(map, run, reply);
    if (status != GRID_OK)
        grid_outcome_keep(&failure, status);
    advance(map, run, 1);
    return status == GRID_OK ? GRID_OK : grid_outcome_raise(&failure);
}

static enum grid_status next(struct grid_map *map, bool is_ordered, int wait_ms, uint64_t *index,
                             struct grid_reply **reply)
{
    if (reply)
        *reply = NULL;
    GRID_TRY(grid_client_lock(map->client));
    enum grid_status status = take(map, is_ordered, wait_ms, index, reply);
    grid_client_unlock(map->client);
    return status;
}

enum grid_status grid_map_next(struct grid_map *map, int wait_ms, struct grid_reply **reply)
{
    return next(map, true, wait_ms, NULL, reply);
}

enum grid_status grid_map_next_unordered(struct grid_map *map, int wait_ms, uint64_t *index,
                                         struct grid_reply **reply)
{
    return next(map, false, wait_ms, index, reply);
}

/* Where results are copied to, and how far they have got. */
struct batch {
    char *room;
    size_t room_size, *sizes, count, capacity;
    uint64_t *indices;
};

static bool add_to_batch(struct batch *batch, struct grid_bytes result, uint64_t index)
{
    if (batch->count == batch->capacity || result.size > batch->room_size)
        return false;
    batch->room = mempcpy(batch->room, result.data, result.size);
    batch->room_size -= result.size;
    if (batch->indices)
        batch->indices[batch->count] = index;
    batch->sizes[batch->count++] = result.size;
    return true;
}

/* Returns how many. */
static size_t copy_results(struct grid_run *run, struct batch *batch)
{
    if (!grid_future_finished(run->future) || run->future->status != GRID_OK ||
        run->future->is_by_reference)
        return 0;
    if (run->results.left == 0)
        return add_to_batch(batch, grid_buffer_bytes(&run->future->bytes), run->entry.key);
    size_t count = 0;
    struct grid_bytes result;
    for (struct grid_cursor list = run->results;
         grid_codec_next(&list, "b", &result) &&
         add_to_batch(batch, result, run->entry.key + count);
         count++)
        run->results = list;
    return count;
}

size_t grid_map_take_unordered(struct grid_map *map, void *room, size_t room_size, size_t *sizes,
                               uint64_t *indices, size_t capacity)
{
    struct batch batch = {room, room_size, sizes, .capacity = capacity, .indices = indices};
    if (grid_client_lock(map->client) != GRID_OK)
        return 0;
    size_t count;
    for (struct grid_run *run;
         (run = next_run(map, !indices)) && (count = copy_results(run, &batch));)
        advance(map, run, count);
    grid_client_unlock(map->client);
    return batch.count;
}

size_t grid_map_take_ready(struct grid_map *map, void *room, size_t room_size, size_t *sizes,
                           size_t capacity)
{
    return grid_map_take_unordered(map, room, room_size, sizes, NULL, capacity);
}

void grid_map_close(struct grid_map *map)
{
    if (!map || grid_client_lock(map->client) != GRID_OK)
        return;
    struct grid_client *client = map->client;
    grid_chunks_close(map);
    grid_future_release(map->news);
    for (size_t i = 0; i < GRID_ARGUMENT_MAX; i++)
        if (map->refs[i])
            grid_ref_release(map->refs[i]);
    grid_link_flush(client);
    grid_drive_wake(client);
    grid_client_unlock(client);
    grid_buffer_fini(&map->arguments);
    free(map);
}
