/* A node's settings: the options of gridd and of grid up, and the keys of its INI file. */
#pragma once

#include "base/options.h"

/* Files in the data folder that the CLI knows of too. */
#define GRID_PID_NAME "gridd.pid"
#define GRID_LOG_NAME "gridd.log"
#define GRID_INI_NAME "gridd.ini"
#define GRID_REMEMBERED_NAME "remembered.ini"
#define GRID_NODE_CREDENTIAL_NAME "node.credential"
#define GRID_JOIN_NAME "join.credential"          /* a copy, by which a node joins again */
#define GRID_FIRST_SIGNER_NAME "first-signer.pub" /* trusted when the store is new */

/* Zero or NULL stands for the default. */
struct grid_settings {
    const char *listen, *advertise, *join, *discover;
    const char *store, *etcd_ca, *etcd_cert, *etcd_key;
    const char *recover; /* this and the next are for one start, and never from a file */
    bool force;
    uint64_t store_size, data_idle_ms, cut_off_timeout_ms;
    uint64_t slots;
    struct grid_texts tags;
    uint64_t memory, max_memory, idle_memory, scratch_size;
    struct grid_texts allow_read, allow_write;
    bool allow_network, no_sandbox;
    struct grid_texts signers;
    uint64_t max_waiting, max_buffered;
    uint64_t start_timeout_ms, idle_timeout_ms, drain_timeout_ms;
    uint64_t results_ttl_ms, results_size, backlog_size, volatile_size, space_size, cache_size;
    uint64_t object_memory, object_disk;
    const char *log_level, *log_format;
};

extern const struct grid_option grid_settings_options[];
