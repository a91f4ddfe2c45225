/* Chunks: many small items of a map in one request. Each item is a call of its own from the moment
 * that it arrives, so it is scheduled, timed, offloaded and failed as any other is. Only its
 * outcome goes back differently. */
#pragma once

#include "calls.h"

struct grid_client_call;

struct grid_chunk {
    struct grid_request request;
    struct grid_calls *calls;
    struct grid_bytes inputs; /* a list, which lies after the items */
    size_t count;
    size_t hold_count; /* by its unfinished items, and by whoever is going through them */
    bool has_handed_back;
    struct grid_client_call *items[]; /* NULL where one is skipped, or has ended */
};

void grid_chunks_init(struct grid_calls *calls);

/* Copies a CHUNK's inputs and opens its request. It starts with one hold, and no items. */
enum grid_status grid_chunk_open(struct grid_incoming *incoming, struct grid_chunk **opened);

/* The last release replies to it. */
void grid_chunk_release(struct grid_chunk *chunk);

/* The request's chunk, or NULL if it is of another kind. */
struct grid_chunk *grid_chunk_of(struct grid_request *request);

/* Sends the outcome of the item at this place, by the end of the turn. */
void grid_chunk_answer(struct grid_chunk *chunk, size_t place, enum grid_status status,
                       struct grid_bytes body);
