#include "transfer_window.h"

/* Each wait is too short to be interrupted by itself. */
static enum grid_status collect(struct grid_window *window, struct grid_future **place,
                                struct grid_reply **reply)
{
    struct grid_future *future = *place;
    if (grid_is_interrupted(&window->check_ms))
        return grid_fail(GRID_ERR_CANCELLED, "cancelled");
    if (future && window->deadline_ms &&
        (grid_now_ms() >= window->deadline_ms ||
         !grid_future_wait(future, grid_timeout_until(window->deadline_ms, grid_now_ms()))))
        return grid_fail(GRID_ERR_TIMEOUT, "timed out while its argument was being sent");
    *place = NULL;
    return future ? grid_future_collect(future, reply) : GRID_OK;
}

enum grid_status grid_window_send(struct grid_window *window, struct grid_client *client,
                                  const struct grid_packet *request, struct grid_reply **oldest)
{
    struct grid_future **place = &window->futures[window->count++ % GRID_PIECES_IN_FLIGHT];
    struct grid_reply *reply = NULL;
    GRID_TRY(collect(window, place, oldest ? &reply : NULL));
    enum grid_status status = grid_request_start(client, request, NULL, place);
    if (status == GRID_OK && oldest)
        *oldest = reply;
    else
        grid_reply_free(reply);
    return status;
}

enum grid_status grid_window_take(struct grid_window *window, struct grid_reply **oldest)
{
    *oldest = NULL;
    return collect(window, &window->futures[window->count++ % GRID_PIECES_IN_FLIGHT], oldest);
}

enum grid_status grid_window_drain(struct grid_window *window)
{
    for (size_t i = 0; i < GRID_PIECES_IN_FLIGHT; i++)
        GRID_TRY(
            collect(window, &window->futures[(window->count + i) % GRID_PIECES_IN_FLIGHT], NULL));
    return GRID_OK;
}

void grid_window_fini(struct grid_window *window)
{
    for (size_t i = 0; i < GRID_PIECES_IN_FLIGHT; i++)
        grid_future_free(window->futures[i]);
}
