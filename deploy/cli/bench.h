/* What the workloads of grid bench share. */
#pragma once

#include "cli.h"

enum { CLI_WARM_UP_NS = 200000000, CLI_MEASURED_NS = 2000000000 };

struct cli_bench {
    struct cli *cli;
    struct grid_buffer task;
    double value, extra;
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

/* bench_queue.c */
enum grid_status cli_measure_queue(struct cli_bench *bench);
enum grid_status cli_measure_jobs(struct cli_bench *bench);
