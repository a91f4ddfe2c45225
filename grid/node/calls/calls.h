/* Placing calls: those of this node's clients, here or on other nodes, and those that other nodes
 * send here. */
#pragma once

#include "node/modules/modules.h"
#include "node/objects/call_objects.h"

struct grid_placement {
    struct grid_peer_observer peers;
    struct grid_table readiness; /* by peer and pool */
    struct grid_list muted;      /* the outbound calls that are owed credit for output */
    struct grid_list *next_peer; /* where the search for room goes on */
    struct grid_timer timer;
};

struct grid_inbound {
    struct grid_caller job_caller;
    struct grid_list running_jobs, kept_jobs;
    struct grid_table jobs_by_work;
    size_t kept_size;
    struct grid_timer timer;

    struct grid_list room_requests;
    uint64_t room_at_ms;
    struct grid_timer room_timer;
};

struct grid_crashes {
    struct grid_list list;
    size_t count, size; /* the second is of their inputs */
};

/* Results of consecutive items of one chunk, which are about to be sent together. */
struct grid_results {
    struct grid_chunk *chunk; /* NULL if there are none */
    size_t first, next;       /* places in that */
    struct grid_timer timer;
    size_t size;
    uint8_t list[4 * GRID_CHUNK_ITEM_SIZE];
};

struct grid_calls {
    struct grid_runtime *runtime;
    struct grid_server *server;
    struct grid_cluster *cluster;
    struct grid_forwarder *forwarder;
    struct grid_modules *modules;
    struct grid_objects *objects;
    struct grid_session_observer sessions;

    struct grid_list spare_calls;
    size_t spare_count;
    struct grid_list canary_maps;     /* that have fallen to a canary, and have no result yet */
    bool has_returned_jobs;           /* a peer has given one back; the reader clears this */
    uint64_t handover_ms, emptied_ms; /* when it began, and when the last call had ended */

    struct grid_placement placement;
    struct grid_inbound inbound;
    struct grid_crashes crashes;
    struct grid_results results;
};

/* This layer's part of a session. */
struct grid_calls_session {
    struct grid_list maps, bindings;

    /* What the last task name resolved to, since most clients call one task over and over. */
    struct grid_name_memo {
        char name[GRID_TASK_NAME_MAX];
        size_t size;
        uint64_t generation;
        struct grid_pool *pool;
        const struct grid_manifest_task *task;
    } memo;
};

static inline struct grid_calls_session *grid_calls_session(const struct grid_calls *calls,
                                                            const struct grid_session *session)
{
    return grid_session_part(session, &calls->sessions);
}

/* Starts from zeroed memory. */
enum grid_status grid_calls_init(struct grid_calls *calls, struct grid_modules *modules,
                                 struct grid_objects *objects);
void grid_calls_fini(struct grid_calls *calls);

/* Each turn of the loop, once this node's own slots have been filled. */
void grid_calls_step(struct grid_calls *calls);
