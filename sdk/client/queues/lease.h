/* The leases on messages and tuples that this client holds. Unless it says otherwise, none
 * of these is called with the lock held. */
#pragma once

#include "internal.h"

/* It lies in a message or a tuple, and keeps the client's struct alive. */
struct grid_lease {
    struct grid_list link; /* among the client's leases, while it has a token */
    struct grid_client *client;
    uint64_t token;
};

/* Starts a take, a read or a peek. It sets *future under the lock, for another thread to cancel. */
enum grid_status grid_fetch_start(struct grid_client *client, const struct grid_packet *request,
                                  struct grid_future **future);

/* Makes a delivery into the caller's message or tuple at `place`, and gives its lease. */
typedef enum grid_status grid_fetch_maker(void *items, size_t place,
                                          const struct grid_delivery *delivery,
                                          struct grid_lease **lease);

/* Waits, and clears *future under the lock. It succeeds if it has made any. */
enum grid_status grid_fetch_collect(struct grid_future **future, grid_fetch_maker *make,
                                    void *items, size_t *count);

/* An ack, a release or the like, for leases of one client. Zero it, set `request`, and add each
 * lease. */
struct grid_settlement {
    struct grid_packet request;
    struct grid_client *client;
    struct grid_buffer tokens;
    bool is_invalid;
};

void grid_settlement_add(struct grid_settlement *settlement, const struct grid_lease *lease);

/* Only notes whether it could be added. */
void grid_settlement_admit(struct grid_settlement *settlement, const struct grid_lease *lease);

/* Only queues it, sends it at once, or also waits for the answer. The leases stay the caller's. */
enum grid_status grid_settlement_queue(struct grid_settlement *settlement,
                                       struct grid_future **future);
enum grid_status grid_settlement_start(struct grid_settlement *settlement,
                                       struct grid_future **future);
enum grid_status grid_settlement_run(struct grid_settlement *settlement);

/* Ends a lease whose settlement had this outcome. False in a forked child, which must free
 * nothing. */
bool grid_lease_drop(struct grid_lease *lease, enum grid_status status);

/* The same, first releasing it if it has a lease, without waiting or changing the last error. */
bool grid_lease_release(struct grid_lease *lease);

/* With the lock, before a session ends: waits for those releases for as long as the node answers.
 * One that was still unsent would be lost, and its message would be charged an attempt. */
void grid_leases_await_releases(struct grid_client *client);

/* With the lock: tells the node which leases this client knows of, so that it frees any others. */
void grid_leases_reclaim(struct grid_client *client);
