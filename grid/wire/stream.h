/* Streams: the items that a request yields before its reply.
 *
 * A stream is named by its request's sequence number; CANCEL ends it, and so does the reply. The
 * receiver grants credit as it consumes. A sender that has none either waits or skips, and since
 * a skipped item uses up its index, the receiver sees the gap. Items resume with their session
 * after a reconnect; if the session is lost, both ends start again and the receiver sees a gap. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The credit that every stream starts with. */
enum { GRID_STREAM_WINDOW = 32 };

/* Both ends start zeroed. */
struct grid_stream_sender {
    uint64_t next_index;
    uint64_t sent;
    uint64_t limit; /* as the receiver last granted it */
};

struct grid_stream_receiver {
    uint64_t next_index;
    uint64_t consumed;
    uint64_t limit;
    bool interrupted;
};

static inline bool grid_stream_has_credit(const struct grid_stream_sender *sender)
{
    return sender->sent < sender->limit || sender->sent < GRID_STREAM_WINDOW;
}

/* Spends one credit, and returns the item's index. */
static inline uint64_t grid_stream_send(struct grid_stream_sender *sender)
{
    sender->sent++;
    return sender->next_index++;
}

static inline void grid_stream_skip(struct grid_stream_sender *sender)
{
    sender->next_index++;
}

/* A limit counts from the stream's start, so a repeated grant adds nothing. */
static inline void grid_stream_grant(struct grid_stream_sender *sender, uint64_t limit)
{
    if (limit > sender->limit)
        sender->limit = limit;
}

/* Notes an item's arrival, and returns whether any were missed before it. */
static inline bool grid_stream_receive(struct grid_stream_receiver *receiver, uint64_t index)
{
    bool gap = index != receiver->next_index || receiver->interrupted;
    receiver->next_index = index + 1;
    receiver->interrupted = false;
    return gap;
}

/* Notes that an item was used. Returns true when receiver->limit should be sent as credit, which
 * is once half of the window is gone. */
static inline bool grid_stream_consume(struct grid_stream_receiver *receiver)
{
    if (++receiver->consumed % (GRID_STREAM_WINDOW / 2) != 0)
        return false;
    receiver->limit = receiver->consumed + GRID_STREAM_WINDOW;
    return true;
}

static inline void grid_stream_restart(struct grid_stream_receiver *receiver)
{
    *receiver = (struct grid_stream_receiver){.interrupted = true};
}
