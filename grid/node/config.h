/* Settings made ready for use: defaults filled in, paths resolved, keys read, grants checked. */
#pragma once

#include "base/file.h"
#include "exec/exec.h"
#include "service/broker.h"
#include "settings.h"
#include "wire/credential.h"

struct grid_config {
    struct grid_path data, blobs, scratch, worker;
    struct grid_exec_settings exec;
    struct grid_broker_settings broker;
    uint64_t max_buffered, cache_size, drain_timeout_ms;

    bool listens;
    struct grid_address listen;
    struct grid_credential credential; /* zeroed if the node has none */

    struct grid_public_key pins[GRID_TEXTS_MAX];
    size_t pin_count;
};

/* Also makes the data folder. `credential` and `ini` may be NULL. Even on failure, the config is
 * for grid_config_fini. */
enum grid_status grid_config_init(struct grid_config *config, const struct grid_settings *settings,
                                  const char *data, const char *credential, const char *ini);
void grid_config_fini(struct grid_config *config);
