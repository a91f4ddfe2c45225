/* A long transfer crosses in pieces, a few at a time. None of these is called with the lock held.
 */
#pragma once

#include "internal.h"

enum { GRID_PIECE_SIZE = 1 << 20, GRID_PIECES_IN_FLIGHT = 4 };

/* The requests that are under way. Zero it to begin. */
struct grid_window {
    struct grid_future *futures[GRID_PIECES_IN_FLIGHT];
    uint64_t count;       /* of all that were started */
    uint64_t deadline_ms; /* or zero */
    uint64_t check_ms;
};

/* First waits for the oldest, if the window is full. Unless `oldest` is NULL, it gets that one's
 * reply or else NULL, and only on success. */
enum grid_status grid_window_send(struct grid_window *window, struct grid_client *client,
                                  const struct grid_packet *request, struct grid_reply **oldest);

/* The same with no request to follow. */
enum grid_status grid_window_take(struct grid_window *window, struct grid_reply **oldest);

/* Waits for them all, up to the first failure. */
enum grid_status grid_window_drain(struct grid_window *window);

/* Cancels those that are left. */
void grid_window_fini(struct grid_window *window);
