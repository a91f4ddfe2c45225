/* How a map's items travel. Small ones join a chunk until it is full or is sent, so a chunk is as
 * large as its source is quick, and no item waits for another to be put.
 *
 * A chunk only saves work on the way. The node runs each item as a call of its own, and answers as
 * they finish: small results in lists, and any other outcome by itself. */
#include "map.h"

#include <poll.h>
#include <stdlib.h>

#include "objects/ref.h"

enum { CHUNK_SIZE = 64 << 10 };

static bool is_answered(const struct grid_chunk *chunk, size_t place)
{
    return chunk->answered[place / 8] >> place % 8 & 1;
}

/* Returns their share of its input's size. */
static size_t mark_answered(struct grid_chunk *chunk, size_t place, size_t count)
{
    assert(count > 0 && count <= chunk->unanswered_count);
    size_t input_size = chunk->input_size * count / chunk->unanswered_count;
    chunk->input_size -= input_size;
    chunk->unanswered_count -= count;
    for (size_t end = place + count; place < end; place++)
        chunk->answered[place / 8] |= (uint8_t)(1 << place % 8);
    while (chunk->oldest < chunk->count && is_answered(chunk, chunk->oldest))
        chunk->oldest++;
    return input_size;
}

static void free_chunk(struct grid_chunk *chunk)
{
    grid_list_remove(&chunk->link);
    grid_buffer_fini(&chunk->inputs);
    free(chunk);
}

static void expect_result(struct grid_map *map, size_t size)
{
    map->expected_result = GRID_MAX(size, map->expected_result - map->expected_result / 16);
}

/* What the items of chunks print comes on the map's stream, and callbacks run in order. */
static void await_output(const struct grid_map *map, struct grid_future *future)
{
    if (map->stream->pending_callback_count > 0)
        grid_callbacks_add_done(future);
}

static void add_run(struct grid_chunk *chunk, size_t place, struct grid_run *run)
{
    run->input_size = mark_answered(chunk, place, run->count);
    chunk->map->result_size += grid_map_result_size(run->future);
    grid_heap_set(&chunk->map->runs, &run->entry, chunk->first + place);
}

/* A request's reply stands for all its items that are unanswered. Those need not be consecutive, so
 * each run of them is added as the last one goes, which needs no memory. */
static void add_rest(struct grid_chunk *chunk)
{
    size_t end = chunk->oldest;
    while (end < chunk->count && !is_answered(chunk, end))
        end++;
    chunk->rest =
        (struct grid_run){.count = end - chunk->oldest, .future = chunk->future, .chunk = chunk};
    add_run(chunk, chunk->oldest, &chunk->rest);
}

static void keep_reply(struct grid_chunk *chunk)
{
    struct grid_map *map = chunk->map;
    struct grid_future *future = chunk->future;
    map->answered += chunk->unanswered_count;
    if (future->type == GRID_CHUNK && future->status == GRID_OK) {
        future->status = GRID_ERR_PROTOCOL;
        grid_buffer_append(&future->bytes, grid_bytes_text("the node left the item unanswered"));
    }
    grid_list_remove(&chunk->link);
    expect_result(map, grid_map_result_size(future));
    await_output(map, future);
    add_rest(chunk);
}

static void on_answered(void *owner, struct grid_future *future)
{
    struct grid_chunk *chunk = owner;
    struct grid_map *map = chunk->map;
    map->open = map->open == chunk ? NULL : map->open;
    future->abandoned = chunk->unanswered_count == 0;
    future->abandoned ? free_chunk(chunk) : keep_reply(chunk);
    grid_map_note_answers(map);
}

/* Takes the future, even on failure. The chunk goes before `next`, which is a link of a list. */
static enum grid_status new_chunk(struct grid_map *map, struct grid_future *future, uint64_t first,
                                  struct grid_list *next, struct grid_chunk **made)
{
    struct grid_chunk *chunk = *made = malloc(sizeof *chunk);
    if (!chunk) {
        grid_future_release(future);
        return grid_fail_memory();
    }
    *chunk = (struct grid_chunk){.map = map, .future = future, .first = first};
    grid_list_append(next, &chunk->link);
    future->on_answered = on_answered;
    future->owner = chunk;
    return GRID_OK;
}

static void count_item(struct grid_chunk *chunk, size_t input_size)
{
    chunk->count++;
    chunk->unanswered_count++;
    chunk->input_size += input_size;
}

static enum grid_status new_call(struct grid_map *map, struct grid_packet *call, uint64_t index,
                                 struct grid_list *next, struct grid_chunk **made)
{
    struct grid_future *future;
    call->call.map = map->stream->sequence;
    GRID_TRY(grid_future_new(map->client, call, &future));
    GRID_TRY(new_chunk(map, future, index, next, made));
    future->options = map->options;
    count_item(*made, call->call.input.size);
    return GRID_OK;
}

/* Its request stays empty until it is about to be sent. */
static enum grid_status new_list(struct grid_map *map, uint64_t first, struct grid_list *next,
                                 struct grid_chunk **made)
{
    struct grid_future *future;
    GRID_TRY(grid_future_new(map->client, GRID_PACKET(GRID_CHUNK), &future));
    return new_chunk(map, future, first, next, made);
}

static void drop(struct grid_chunk *chunk)
{
    grid_future_release(chunk->future);
    free_chunk(chunk);
}

/* Moves a held chunk's first items to a new one before it. If there is no memory, it stays whole.
 */
static struct grid_chunk *split(struct grid_chunk *chunk, size_t count)
{
    struct grid_chunk *front;
    if (new_list(chunk->map, chunk->first, &chunk->link, &front) != GRID_OK)
        return chunk;
    struct grid_bytes all = grid_buffer_bytes(&chunk->inputs), input;
    struct grid_cursor list = grid_cursor_over(all);
    while (front->count < count && grid_codec_next(&list, "b", &input))
        count_item(front, input.size);
    grid_buffer_append(&front->inputs, grid_bytes_of(all.data, all.size - list.left));
    if (front->inputs.failed) {
        drop(front);
        return chunk;
    }
    front->future->parent = chunk->future->parent;
    grid_buffer_consume(&chunk->inputs, all.size - list.left);
    chunk->first += count;
    chunk->count = chunk->unanswered_count = chunk->count - count;
    chunk->input_size -= front->input_size;
    return front;
}

bool grid_chunks_start(struct grid_map *map)
{
    uint64_t before = map->started;
    for (struct grid_chunk *chunk;
         map->started < map->start_limit &&
         (chunk = grid_list_first(&map->held, struct grid_chunk, link));) {
        if (chunk->count > map->start_limit - map->started)
            chunk = split(chunk, map->start_limit - map->started);
        map->started += chunk->count;
        grid_list_move_to_end(&map->running, &chunk->link);
        if (chunk->future->state == GRID_FUTURE_ANSWERED)
            keep_reply(chunk);
        else
            grid_future_queue(chunk->future, 0);
    }
    return map->started > before;
}

/* No more can join the open chunk, so it goes at once. A source that is quick may never pause, so
 * this also reads what has come, which lets more items start. */
static void send_open(struct grid_map *map)
{
    if (!map->open)
        return;
    map->open = NULL;
    map->client->visit_count++;
    grid_link_pump(map->client, POLLIN);
    grid_drive_wake(map->client);
}

static void note_put(struct grid_map *map, size_t input_size)
{
    map->put++;
    map->input_size += input_size;
    if (grid_chunks_start(map))
        grid_drive_send_soon(map->client);
}

static bool has_room(const struct grid_map *map, const struct grid_chunk *chunk)
{
    return chunk->count < GRID_CHUNK_MAX && grid_buffer_size(&chunk->inputs) < CHUNK_SIZE &&
           (chunk->future->state == GRID_FUTURE_NEW || map->started < map->start_limit);
}

enum grid_status grid_chunks_add_input(struct grid_map *map, struct grid_bytes input)
{
    struct grid_chunk *chunk = map->open;
    if (!chunk || !has_room(map, chunk)) {
        send_open(map);
        GRID_TRY(new_list(map, map->put, &map->held, &chunk));
    }
    grid_codec_append(&chunk->inputs, "b", &input);
    if (chunk->inputs.failed) {
        chunk->inputs.failed = false; /* what it held is intact */
        if (chunk->count == 0)
            drop(chunk);
        return grid_fail_memory();
    }
    map->open = chunk;
    map->started += chunk->future->state == GRID_FUTURE_QUEUED;
    count_item(chunk, input.size);
    note_put(map, input.size);
    return GRID_OK;
}

/* An object that was made for this item counts as its input. */
static enum grid_status attach(struct grid_chunk *chunk, struct grid_ref *const *refs)
{
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        chunk->input_size +=
            refs[place] && refs[place]->is_argument ? refs[place]->reference.size : 0;
    GRID_TRY(grid_inputs_attach(chunk->future, refs));
    return grid_inputs_encode(chunk->future);
}

enum grid_status grid_chunks_add_call(struct grid_map *map, struct grid_packet *call,
                                      struct grid_ref *const *refs)
{
    struct grid_chunk *chunk;
    GRID_TRY(new_call(map, call, map->put, &map->held, &chunk));
    enum grid_status status = refs ? attach(chunk, refs) : GRID_OK;
    if (status != GRID_OK) {
        drop(chunk);
        return status == GRID_ERR_NO_MEMORY
                   ? status
                   : grid_chunks_add_failure(map, status, grid_bytes_text(grid_last_error()));
    }
    map->open = NULL;
    note_put(map, chunk->input_size);
    return GRID_OK;
}

enum grid_status grid_chunks_add_failure(struct grid_map *map, enum grid_status status,
                                         struct grid_bytes message)
{
    struct grid_future *future;
    struct grid_chunk *chunk;
    GRID_TRY(grid_future_new_answered(map->client, status, message, &future));
    GRID_TRY(new_chunk(map, future, map->put, &map->held, &chunk));
    count_item(chunk, 0);
    map->open = NULL;
    note_put(map, 0);
    grid_map_note_answers(map);
    return GRID_OK;
}

/* For a map that has moved to a node which knows no chunks. */
static enum grid_status send_singly(struct grid_chunk *chunk)
{
    struct grid_cursor list = grid_cursor_over(grid_buffer_bytes(&chunk->inputs));
    struct grid_packet call = {GRID_CALL};
    for (size_t place = 0; grid_codec_next(&list, "b", &call.call.input); place++) {
        struct grid_chunk *single;
        if (is_answered(chunk, place))
            continue;
        GRID_TRY(new_call(chunk->map, &call, chunk->first + place, &chunk->link, &single));
        single->input_size = mark_answered(chunk, place, 1);
        single->future->parent = chunk->future->parent;
        single->future->may_have_run = chunk->future->may_have_run;
        grid_future_queue(single->future, 0);
    }
    return grid_fail(GRID_ERR_CANCELLED, "its items go singly");
}

/* One that has been sent before has its inputs only in its request. */
static enum grid_status recover_inputs(struct grid_chunk *chunk)
{
    struct grid_packet sent = {GRID_CHUNK};
    struct grid_cursor fields = grid_cursor_over(grid_buffer_bytes(&chunk->future->bytes));
    grid_fields_get(&fields, &sent);
    grid_buffer_append(&chunk->inputs, sent.chunk.inputs);
    return grid_buffer_status(&chunk->inputs);
}

enum grid_status grid_chunk_write_request(struct grid_chunk *chunk)
{
    struct grid_map *map = chunk->map;
    map->open = map->open == chunk ? NULL : map->open;
    if (grid_buffer_size(&chunk->inputs) == 0)
        GRID_TRY(recover_inputs(chunk));
    size_t skipped_size = chunk->unanswered_count < chunk->count ? sizeof chunk->answered : 0;
    struct grid_packet request = {GRID_CHUNK, .chunk = {map->stream->sequence,
                                                        {chunk->answered, skipped_size},
                                                        grid_buffer_bytes(&chunk->inputs)}};
    if (map->client->link.level < grid_packet_level(&request))
        return send_singly(chunk);
    GRID_TRY(grid_future_rewrite(chunk->future, &request, chunk->count));
    grid_buffer_fini(&chunk->inputs);
    return GRID_OK;
}

/* Returns zero if it is malformed. */
static size_t count_results(struct grid_map *map, struct grid_bytes results)
{
    struct grid_cursor list = grid_cursor_over(results);
    size_t count = 0;
    for (struct grid_bytes result; grid_codec_next(&list, "b", &result); count++)
        expect_result(map, result.size);
    return list.failed ? 0 : count;
}

static bool are_unanswered(const struct grid_chunk *chunk, uint64_t place, size_t count)
{
    if (count == 0 || place > chunk->count || count > chunk->count - place)
        return false;
    while (count > 0 && !is_answered(chunk, place + count - 1))
        count--;
    return count == 0;
}

enum grid_status grid_chunk_receive(struct grid_chunk *chunk, const struct grid_packet *packet)
{
    struct grid_map *map = chunk->map;
    bool is_list = packet->type == GRID_RESULTS;
    uint64_t place = is_list ? packet->results.place : packet->outcome.place;
    uint64_t status = is_list ? GRID_OK : packet->outcome.status;
    struct grid_bytes body = is_list ? packet->results.list : packet->outcome.body;
    size_t count = is_list ? count_results(map, body) : 1;
    if (status >= GRID_STATUS_COUNT || !are_unanswered(chunk, place, count))
        return grid_fail_malformed();

    struct grid_future *future;
    GRID_TRY(grid_future_new_answered(map->client, (enum grid_status)status, body, &future));
    struct grid_run *run = malloc(sizeof *run);
    enum grid_status taken = run ? GRID_OK : grid_fail_memory();
    if (run && !is_list && status == GRID_OK)
        taken = grid_result_take_reference(map->client, future, body, packet->tail,
                                           grid_item_hold(packet->outcome.sequence, place));
    if (taken != GRID_OK) {
        free(run);
        grid_future_release(future);
        return taken;
    }
    *run = (struct grid_run){.count = count, .future = future};
    if (is_list)
        run->results = grid_cursor_over(grid_buffer_bytes(&future->bytes));
    else
        expect_result(map, grid_map_result_size(future));
    await_output(map, future);
    add_run(chunk, place, run);
    map->answered += count;
    grid_map_note_answers(map);
    return GRID_OK;
}

/* Its future is gone if that has become an item's reply. */
static void free_run(struct grid_map *map, struct grid_run *run)
{
    grid_heap_remove(&map->runs, &run->entry);
    if (run->future)
        grid_future_release(run->future);
    run->chunk ? free_chunk(run->chunk) : free(run);
}

bool grid_run_advance(struct grid_map *map, struct grid_run *run, size_t count)
{
    assert(count <= run->count);
    size_t input_size = run->input_size * count / run->count;
    map->taken += count;
    map->input_size -= input_size;
    run->input_size -= input_size;
    run->entry.key += count; /* which keeps its place in the heap, as runs never overlap */
    if ((run->count -= count) > 0)
        return false;
    if (run->future)
        map->result_size -= grid_map_result_size(run->future);
    if (run->chunk && run->chunk->unanswered_count > 0) {
        grid_heap_remove(&map->runs, &run->entry);
        add_rest(run->chunk);
    } else {
        free_run(map, run);
    }
    return true;
}

void grid_chunks_close(struct grid_map *map)
{
    grid_list_each (chunk, &map->held, struct grid_chunk, link)
        drop(chunk);
    grid_list_each (chunk, &map->running, struct grid_chunk, link) {
        struct grid_future *future = chunk->future;
        future->on_answered = NULL;
        if (future->state == GRID_FUTURE_QUEUED || future->is_parked)
            grid_future_request_cancel(future);
        future->cancelled = true; /* one that the node has is cancelled along with the stream */
    }
    grid_future_release(map->stream);
    grid_list_each (chunk, &map->running, struct grid_chunk, link)
        drop(chunk);
    while (map->runs.least)
        free_run(map, GRID_OWNER(map->runs.least, struct grid_run, entry));
}
