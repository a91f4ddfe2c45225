/* What queue.c, consumer.c and job.c share. None of these is called with the lock held. */
#pragma once

#include <grid/queue.h>

#include "core.h"

/* A message that was taken or peeked at. Its body and texts follow it in memory. */
struct grid_held {
    struct grid_message message;
    struct grid_list link;       /* among the client's leases, while it has a token */
    struct grid_list taken_link; /* until it is handed to the application */
    struct grid_client *client;
    uint64_t token;
    _Alignas(16) char bytes[];
};

static inline struct grid_held *grid_held_of(struct grid_message *message)
{
    return GRID_OWNER(message, struct grid_held, message);
}

/* A take or a peek that is under way. */
struct grid_fetch {
    struct grid_future *future; /* may be cancelled under the lock, until it is NULL */
    struct grid_list messages;
    bool is_damaged;
};

enum grid_status grid_fetch_start(struct grid_client *client, const struct grid_packet *request,
                                  struct grid_fetch *fetch);

/* There must be room for as many as were asked for. */
enum grid_status grid_fetch_collect(struct grid_client *client, struct grid_fetch *fetch,
                                    struct grid_message **messages, size_t *count);

/* Sends a verdict on messages of one client at once. They stay the caller's. */
enum grid_status grid_settle_start(struct grid_message **messages, size_t count,
                                   enum grid_verdict verdict, uint64_t duration_ms,
                                   const char *reason, struct grid_future **future);

/* Frees a message whose verdict had this outcome. */
void grid_held_drop(struct grid_message *message, enum grid_status status);

/* With the lock: tells the node which leases this client knows of, so that it frees any others. */
void grid_leases_reclaim(struct grid_client *client);

enum grid_status grid_priority_rank(int priority, uint64_t *rank);

/* Reads a reply that is one flat struct, and frees it. */
enum grid_status grid_reply_read(struct grid_reply *reply, const char *layout, void *fields);

static inline enum grid_status grid_fail_malformed(void)
{
    return grid_fail(GRID_ERR_PROTOCOL, "the node's reply is malformed");
}
