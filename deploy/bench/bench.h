/* What the workloads of grid bench share. */
#pragma once

#include "deploy/common/cli.h"

enum { CLI_WARM_UP_NS = 200000000, CLI_MEASURED_NS = 2000000000 };

struct cli_bench {
    struct cli *cli;
    struct grid_buffer task;
    double value, extras[8];
};

/* A payload is its serial number, eight times over. */
struct cli_payload {
    uint64_t words[8];
};

static inline struct grid_bytes cli_payload_fill(struct cli_payload *payload, uint64_t serial)
{
    for (size_t i = 0; i < GRID_COUNT(payload->words); i++)
        payload->words[i] = serial;
    return grid_bytes_of(payload, sizeof *payload);
}

static inline bool cli_payload_is(struct grid_bytes bytes, uint64_t serial)
{
    struct cli_payload expected;
    return grid_bytes_equal(bytes, cli_payload_fill(&expected, serial));
}

/* Repeats a step that does `count` things, and gives the things a second after a warm-up. */
enum grid_status cli_measure_rate(enum grid_status (*step)(size_t count), size_t count,
                                  double *rate);

typedef enum grid_status cli_measure(struct cli_bench *bench);
cli_measure cli_measure_queue, cli_measure_jobs, cli_measure_cache, cli_measure_bulletins,
    cli_measure_space;
