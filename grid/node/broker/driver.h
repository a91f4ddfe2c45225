/* Driving the broker, on the coordinator: passing it the clients' requests, committing its records,
 * and running the jobs that it holds. */
#pragma once

#include "node/calls/calls.h"
#include "service/broker/broker.h"

enum { GRID_FAILED_JOBS_KEPT = 64 };

struct grid_dispatcher {
    struct grid_caller caller;
    struct grid_list attempts, awaited; /* all; those whose lease is not durable yet */
    size_t attempt_count, awaited_count, size;
    size_t window;    /* how many attempts there may be, if they are quick */
    uint64_t class;   /* of the last to be leased */
    uint64_t turn_ms; /* when a job that no task waits for is next to go first */
    bool has_finished;
    struct grid_timer timer;
    struct grid_buffer result;
    uint64_t failed_jobs[GRID_FAILED_JOBS_KEPT]; /* by id, those that have been scored so */
};

struct grid_broker_driver {
    struct grid_runtime *runtime;
    struct grid_server *server;
    struct grid_cluster *cluster;
    struct grid_replica *replica;
    struct grid_blobs *blobs;
    struct grid_modules *modules;
    struct grid_calls *calls;

    /* committer.c */
    struct grid_broker *broker, *scanned; /* the first is NULL unless it has the store */
    struct grid_list commits;             /* those under way */
    struct grid_buffer effects;           /* theirs, in order */
    struct grid_effect_sink sink;
    size_t dropping_count; /* of the commits that let go of a module */
    bool has_committed;
    bool is_sealed; /* the node is about to close, and takes no more requests */
    uint64_t room_check_ms;
    struct grid_charge charge; /* for what is on its way to and from the store */
    struct grid_timer timer;

    /* clients.c */
    struct grid_session_observer sessions;
    struct grid_list clients; /* the sessions that have used the broker */
    struct grid_table clients_by_token, clients_by_id;

    struct grid_dispatcher dispatcher;
};

/* Starts from zeroed memory. */
enum grid_status grid_broker_driver_init(struct grid_broker_driver *driver,
                                         struct grid_calls *calls);
void grid_broker_driver_fini(struct grid_broker_driver *driver);
