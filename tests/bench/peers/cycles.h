/* What the queue drivers share: 16 connections, each on its own thread, that put, take and ack one
 * message at a time, and then 64 at a time. A driver runs as DRIVER PORT. */
#pragma once

#include <pthread.h>

#include "measure.h"

enum { CONNECTION_COUNT = 16, DEPTH = 64 };

/* Puts, takes and acks so many messages on one connection. */
typedef void cycle_function(int connection, int count);

struct lane {
    pthread_t thread;
    cycle_function *cycle;
    int connection, depth;
    double begin_s, rate;
    uint64_t owed;
};

static inline void *run_lane(void *argument)
{
    struct lane *lane = argument;
    last_serial = (uint64_t)(lane->connection + 1) << 40;
    while (now_s() < lane->begin_s)
        lane->cycle(lane->connection, lane->depth);
    long count = 0;
    double begin = now_s();
    for (; count == 0 || now_s() < lane->begin_s + measured_s; count += lane->depth)
        lane->cycle(lane->connection, lane->depth);
    lane->rate = (double)count / (now_s() - begin);
    lane->owed = owed;
    return NULL;
}

static inline double measure_cycles(cycle_function *cycle, int depth)
{
    struct lane lanes[CONNECTION_COUNT];
    double begin_s = now_s() + warm_up_s, rate = 0;
    for (int i = 0; i < CONNECTION_COUNT; i++) {
        lanes[i] =
            (struct lane){.cycle = cycle, .connection = i, .depth = depth, .begin_s = begin_s};
        REQUIRE(pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]) == 0);
    }
    for (int i = 0; i < CONNECTION_COUNT; i++) {
        pthread_join(lanes[i].thread, NULL);
        rate += lanes[i].rate;
        owed += lanes[i].owed;
    }
    REQUIRE(owed == 0);
    return rate;
}
