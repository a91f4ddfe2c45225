/* What queue.c, consumer.c and submit.c share. None of these is called with the lock held. */
#pragma once

#include <grid/queue.h>

#include "lease.h"

/* A message that was taken or peeked at. Its body and texts follow it in memory. */
struct grid_held_message {
    struct grid_message message;
    struct grid_lease lease;
    _Alignas(16) char bytes[];
};

static inline struct grid_held_message *grid_held_of(struct grid_message *message)
{
    return GRID_OWNER(message, struct grid_held_message, message);
}

/* For an array of pointers to messages. */
grid_fetch_maker grid_message_make;

/* Sends a settlement at once. The message stays the caller's. */
enum grid_status grid_settle_start(struct grid_message *message, enum grid_ack_mode mode,
                                   const char *reason, struct grid_future **future);

/* The most messages in one request of acks. */
enum { GRID_ACK_PART_MAX = 8192 };

/* Queues their ack, to leave in one write with the next request. They stay the caller's. */
enum grid_status grid_ack_queue(struct grid_message **messages, size_t count,
                                struct grid_future **future);

/* Frees a message whose settlement had this outcome. */
void grid_message_drop(struct grid_message *message, enum grid_status status);

enum grid_status grid_priority_rank(int priority, uint64_t *rank);
