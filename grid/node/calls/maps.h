/* Maps. A MAP request stays open, holds its module, and is the stream for its items' output. Each
 * item comes as a CALL that names it, or in a CHUNK that does. */
#pragma once

#include "calls.h"
#include "node/modules/canaries.h"

struct grid_client_call {
    struct grid_request request; /* this and the input are unused if it came in a chunk */
    struct grid_buffer input;
    struct grid_calls *calls;
    struct grid_call call;
    struct grid_list link;     /* among its map's items, or the spare */
    struct grid_open_map *map; /* or NULL */
    struct grid_chunk *chunk;  /* or NULL */
    size_t place;              /* in that */
    bool is_handed_back;
    bool listens; /* for output itself, and not only on behalf of the call that made it */
};

struct grid_open_map {
    struct grid_request request;
    struct grid_calls *calls;
    struct grid_pool *pool;
    const struct grid_manifest_task *task;
    unsigned flags;
    uint64_t item_timeout_ms;
    struct grid_address node; /* where its items must run, or empty */
    struct grid_list items;
    size_t item_count;
    struct grid_map_score score;

    /* Its items wait apart from its session's other calls, so that they can be paused. Those that
     * its client awaits meanwhile go on, so they wait apart from the rest. */
    struct grid_list session_link;
    struct grid_caller caller, awaited_caller;
    uint64_t awaited, awaited_place; /* as in a PAUSE */

    /* Where the session's replies stood at the last two times that its results had filled a few
     * MiB, and how many bytes they have filled since. */
    uint64_t earlier_mark, mark, unmarked_size;

    /* For one that fell to a canary. */
    struct grid_list link; /* among the canaries' maps, for as long as it may move */
    struct grid_timer timer;
};

grid_handler grid_handle_map, grid_handle_pause;

/* The session's open map that has this sequence number, or NULL. */
struct grid_open_map *grid_maps_find(const struct grid_session *session, uint64_t sequence);

/* On failure the item's on_done is not called. */
enum grid_status grid_maps_submit_item(struct grid_client_call *item, uint64_t sequence);

/* Counts an item that has ended, and gives what to reply with. That may replace *body. */
enum grid_status grid_maps_end_item(struct grid_client_call *item, enum grid_status status,
                                    struct grid_bytes *body);

/* The session's outbox or connection may have changed. Returns whether a map was paused or resumed.
 */
bool grid_maps_review_pause(struct grid_calls *calls, struct grid_session *session);

/* After a change of the registry: a map that has no result yet leaves a canary that is rolled back.
 */
void grid_maps_review_canaries(struct grid_calls *calls);
