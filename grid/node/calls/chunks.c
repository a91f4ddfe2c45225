#include "chunks.h"

#include <stdlib.h>

#include "maps.h"
#include "wire/retry.h"

static void send_results(struct grid_results *results)
{
    struct grid_chunk *chunk = results->chunk;
    if (!chunk)
        return;
    grid_session_send(
        chunk->request.session,
        &(struct grid_packet){
            GRID_RESULTS,
            .results = {chunk->request.entry.key, results->first, {results->list, results->size}}});
    grid_timer_set(&chunk->calls->runtime->timers, &results->timer, GRID_NEVER);
    results->chunk = NULL;
}

static void on_turn_end(struct grid_timer *timer)
{
    send_results(GRID_OWNER(timer, struct grid_results, timer));
}

void grid_chunks_init(struct grid_calls *calls)
{
    calls->results.timer.on_due = on_turn_end;
}

static void begin_results(struct grid_results *results, struct grid_chunk *chunk, size_t place)
{
    send_results(results);
    results->chunk = chunk;
    results->first = results->next = place;
    results->size = 0;
    grid_timer_set(&chunk->calls->runtime->timers, &results->timer, 0);
}

void grid_chunk_answer(struct grid_chunk *chunk, size_t place, enum grid_status status,
                       struct grid_bytes body)
{
    struct grid_results *results = &chunk->calls->results;
    if (status != GRID_OK || body.size >= GRID_CHUNK_ITEM_SIZE) {
        grid_session_send(chunk->request.session,
                          &(struct grid_packet){GRID_OUTCOME, .outcome = {chunk->request.entry.key,
                                                                          place, status, body}});
        return;
    }
    if (results->chunk != chunk || results->next != place ||
        grid_codec_bound("b", &body) > sizeof results->list - results->size)
        begin_results(results, chunk, place);
    results->size =
        (size_t)(grid_codec_put(results->list + results->size, "b", &body) - results->list);
    results->next++;
}

void grid_chunk_release(struct grid_chunk *chunk)
{
    assert(chunk->hold_count > 0);
    if (--chunk->hold_count > 0)
        return;
    if (chunk->calls->results.chunk == chunk)
        send_results(&chunk->calls->results);
    if (chunk->has_handed_back)
        grid_request_reply(&chunk->request, GRID_ERR_NODE_LEAVING,
                           grid_bytes_text("the node is stopping, so the call did not run"));
    else
        grid_request_reply(&chunk->request, GRID_OK, GRID_NO_BYTES);
    free(chunk);
}

/* From the last, so that none starts in the place of one that is cancelled. */
static void cancel(struct grid_request *request)
{
    struct grid_chunk *chunk = grid_chunk_of(request);
    chunk->hold_count++;
    for (size_t place = chunk->count; place-- > 0;)
        if (chunk->items[place])
            grid_call_cancel(&chunk->items[place]->call);
    grid_chunk_release(chunk);
}

struct grid_chunk *grid_chunk_of(struct grid_request *request)
{
    return request->cancel == cancel ? GRID_OWNER(request, struct grid_chunk, request) : NULL;
}

static enum grid_status count_items(struct grid_bytes inputs, size_t *count)
{
    struct grid_cursor list = grid_cursor_over(inputs);
    *count = 0;
    for (struct grid_bytes input; *count < GRID_CHUNK_MAX && grid_codec_next(&list, "b", &input);)
        ++*count;
    if (!grid_cursor_done(&list))
        return grid_fail(GRID_ERR_INVALID, "a chunk is a list of up to %d inputs", GRID_CHUNK_MAX);
    return grid_check_size("the chunk", inputs.size, GRID_BODY_MAX);
}

enum grid_status grid_chunk_open(struct grid_incoming *incoming, struct grid_chunk **opened)
{
    struct grid_bytes inputs = incoming->packet.chunk.inputs;
    size_t count;
    GRID_TRY(count_items(inputs, &count));
    size_t cost = grid_incoming_cost(incoming) + count * GRID_REQUEST_OVERHEAD;
    GRID_TRY(grid_session_check_room(incoming->session, cost));
    size_t items_size = count * sizeof(struct grid_client_call *);
    struct grid_chunk *chunk = *opened = malloc(sizeof *chunk + items_size + inputs.size);
    if (!chunk)
        return grid_fail_memory();
    *chunk = (struct grid_chunk){.request = {.cancel = cancel, .cost = cost},
                                 .calls = incoming->layer,
                                 .inputs = {chunk->items + count, inputs.size},
                                 .count = count,
                                 .hold_count = 1};
    memset(chunk->items, 0, items_size);
    grid_bytes_to_array(inputs, chunk->items + count, inputs.size);
    grid_incoming_defer(incoming, &chunk->request);
    return GRID_OK;
}
