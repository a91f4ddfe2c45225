/* libgrid: listening to bulletins, to a cache's invalidations, or to a space.
 *
 * A listener hears what happens after it has been made. The node keeps what it has not read yet, up
 * to a limit, and nobody waits for it. Wherever it may have missed something, it hears a gap. It
 * goes on by itself across broken connections and restarts of the node. */
#ifndef GRID_LISTENER_H
#define GRID_LISTENER_H

#include <grid/client.h>
#include <grid/value.h>

#ifdef __cplusplus
extern "C" {
#endif

struct grid_listener;

/* The numbers cross the wire. Those of a space are also bits, for choosing among them. */
enum grid_event_kind {
    GRID_EVENT_GAP = 0,
    GRID_EVENT_BULLETIN = 1,
    GRID_EVENT_INVALIDATION = 2,
    GRID_EVENT_WRITE = 4,
    GRID_EVENT_TAKE = 8,    /* once it is confirmed */
    GRID_EVENT_EXPIRY = 16, /* its time to live is over, or its writer has gone */
    GRID_EVENT_RENEWAL = 32,
    GRID_EVENT_CANCEL = 64,
    GRID_EVENT_RETURN = 128 /* it was taken and not confirmed, and is back */
};

/* Texts are never NULL. Bytes are aligned to 16 and followed by a zero. */
struct grid_event {
    enum grid_event_kind kind;
    uint64_t sequence; /* from 1, and rising by one; it skips what a gap has counted */
    uint64_t missed;   /* in a gap: how many, or zero if that is not known */

    const char *channel, *reply_to; /* of a bulletin */
    struct grid_bytes body;

    struct grid_bytes key; /* of an invalidation; empty for the whole channel */
    uint64_t older_than;   /* unless zero, copies with this stamp or a later one stay good */

    uint64_t id; /* of a tuple */
    struct grid_value tuple;
};

/* With these, a thread of the listener's own calls back. Without, use grid_listener_next. */
struct grid_listen_options {
    /* The event is valid until it returns. It may use the client, and pause or cancel. */
    void (*on_event)(struct grid_listener *listener, const struct grid_event *event, void *context);
    /* Optional: the node could not be asked. The listener keeps trying. */
    void (*on_error)(struct grid_listener *listener, enum grid_status status, void *context);
    void *context;
};

/* Waits up to wait_ms, which may be 0 or GRID_FOREVER, and then gives GRID_ERR_EMPTY. The event is
 * valid until the next call. After any failure the listener can be asked again. */
GRID_API enum grid_status grid_listener_next(struct grid_listener *listener, int wait_ms,
                                             const struct grid_event **event);

/* No callback starts while it is paused, and the node keeps the events meanwhile. */
GRID_API void grid_listener_pause(struct grid_listener *listener, bool paused);

/* Frees it. No callback runs afterwards, unless this is called from one. */
GRID_API void grid_listener_cancel(struct grid_listener *listener);

#ifdef __cplusplus
}
#endif

#endif
