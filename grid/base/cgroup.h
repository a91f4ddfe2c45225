/* The limits that a process's control groups put on it, under version 1 or 2. */
#pragma once

#include <stdint.h>

/* UINT64_MAX stands for none. */
struct grid_cgroup_limits {
    uint64_t memory_size;
    uint64_t core_count; /* its share of CPU time, rounded up */
    uint64_t thread_count;
};

/* The strictest of its own groups and of those above them. `process` is such as "/proc/self". */
struct grid_cgroup_limits grid_cgroup_read_limits(const char *process);

/* The machine's memory, or the limit if that is less. */
uint64_t grid_usable_memory(struct grid_cgroup_limits limits);
