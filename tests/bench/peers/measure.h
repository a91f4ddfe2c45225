/* What the peers' drivers share: the payload and the timing that grid bench uses too.
 * A driver runs as DRIVER MODE PORT WINDOW, and prints one JSON object. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define HOST "127.0.0.1"

#define REQUIRE(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            _exit(1);                                                               \
        }                                                                           \
    } while (0)

static const double warm_up_s = 0.2, measured_s = 2;

/* 64 bytes: a serial number, eight times over. */
struct payload {
    uint64_t words[8];
};

/* Replies may come in any order, so the books are kept by a sum that a loss or a repeat upsets. */
static _Thread_local uint64_t last_serial, owed;

static inline uint64_t scramble(uint64_t serial)
{
    serial *= 0xff51afd7ed558ccd;
    return (serial ^ serial >> 33) * 0xc4ceb9fe1a85ec53;
}

static inline struct payload *fill_payload(struct payload *payload, uint64_t serial)
{
    for (size_t i = 0; i < 8; i++)
        payload->words[i] = serial;
    return payload;
}

static inline struct payload *issue(struct payload *payload)
{
    owed += scramble(++last_serial);
    return fill_payload(payload, last_serial);
}

static inline void redeem(const void *data, size_t size)
{
    struct payload payload;
    REQUIRE(data && size == sizeof payload);
    memcpy(&payload, data, size);
    for (size_t i = 1; i < 8; i++)
        REQUIRE(payload.words[i] == payload.words[0]);
    owed -= scramble(payload.words[0]);
}

static inline double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Completes some calls, and returns how many. */
typedef long step_function(void);

static inline double run_for(step_function *step, double seconds)
{
    long count = 0;
    double begin = now_s();
    while (now_s() < begin + seconds)
        count += step();
    return (double)count / (now_s() - begin);
}

static inline double measure_rate(step_function *step)
{
    run_for(step, warm_up_s);
    return run_for(step, measured_s);
}

static inline void print_rate(double rate)
{
    REQUIRE(owed == 0);
    printf("{\"value\": %.0f}\n", rate);
}

static inline int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline void print_latency(step_function *step)
{
    enum { SAMPLES_MAX = 1 << 21 };
    static double samples[SAMPLES_MAX];
    size_t count = 0;
    run_for(step, warm_up_s);
    for (double before = now_s(), end = before + measured_s; before < end && count < SAMPLES_MAX;) {
        step();
        double after = now_s();
        samples[count++] = (after - before) * 1e6;
        before = after;
    }
    REQUIRE(owed == 0);
    qsort(samples, count, sizeof *samples, compare_times);
    printf("{\"value\": %.1f, \"p99\": %.1f}\n", samples[count / 2], samples[count * 99 / 100]);
}

static inline void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

struct arguments {
    bool is_worker;
    int port, window;
};

static inline struct arguments read_arguments(int argc, char **argv)
{
    REQUIRE(argc == 4);
    return (struct arguments){strcmp(argv[1], "worker") == 0, (int)strtol(argv[2], NULL, 10),
                              (int)strtol(argv[3], NULL, 10)};
}
