/* How a worker is started: its command line, and what both sides know of the sandbox. */
#pragma once

#include "base/options.h"

/* Within the installed tree. */
#define GRID_WORKER_PATH "libexec/grid-worker"

struct grid_launch {
    uint64_t parent; /* the node's process id */
    bool no_sandbox;
    bool network;
    bool checks_linking;      /* as it does for a push */
    uint64_t slots;           /* of each of its tasks */
    uint64_t mapped_size;     /* the most memory that it may map for writing, touched or not */
    const char *data, *blobs; /* its grid_attachments, and the folder that has them */
    uint64_t spare_data_size; /* the most that stays mapped of data sets that it had before */
    const char *scratch;
    uint64_t scratch_size;
    struct grid_texts reads, writes;             /* what the module asks for */
    struct grid_texts read_grants, write_grants; /* what the node allows; canonical */
};

extern const struct grid_option grid_launch_options[];

/* The folders and files that every task may read, ending with NULL. */
extern const char *const grid_system_paths[];

/* Whether a canonical path lies within one of the grants. */
bool grid_grants_cover(const struct grid_texts *grants, const char *path);

/* The kernel's Landlock ABI version, or zero if it has none. */
int grid_landlock_version(void);
