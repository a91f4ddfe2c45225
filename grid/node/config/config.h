/* Settings made ready for use: defaults filled in, paths resolved, keys read, grants checked. */
#pragma once

#include "base/file.h"
#include "exec/exec.h"
#include "node/settings/settings.h"
#include "service/broker/broker.h"
#include "store/etcd_log.h"

enum { GRID_SLOTS_MAX = 4096 };

struct grid_config {
    struct grid_path data, blobs, scratch, objects, worker;
    struct grid_exec_settings exec;
    struct grid_broker_settings broker;
    uint64_t max_buffered, cache_size, drain_timeout_ms, cut_off_timeout_ms, data_idle_ms;
    uint64_t object_memory, object_disk;

    bool listens;
    struct grid_address listen;
    struct grid_credential credential; /* zeroed if the node has none */
    struct grid_path credential_path;
    struct grid_file_stamp credential_stamp;
    const char *advertise, *discover;

    bool has_joined, has_etcd;
    bool owns_store; /* it has done neither, and so is the coordinator for good */
    const char *store_url;
    struct grid_buffer remembered_url;
    struct grid_bytes remembered_settings; /* the owner's to set: the text of their file */
    struct grid_etcd_log_settings etcd_log;

    struct grid_public_key pins[GRID_TEXTS_MAX];
    size_t pin_count;
};

/* Also makes the data folder. `credential` and `ini` may be NULL. Even on failure, the config is
 * for grid_config_fini. */
enum grid_status grid_config_init(struct grid_config *config, const struct grid_settings *settings,
                                  const char *data, const char *credential, const char *ini);
void grid_config_fini(struct grid_config *config);

/* The path of one of the node's own files in the data folder. */
struct grid_path grid_config_path(const struct grid_config *config, const char *name);

/* cluster.c */

/* Reads the node's credential, and settles which cluster it is part of and where the store is. */
enum grid_status grid_config_set_cluster(struct grid_config *config,
                                         const struct grid_settings *settings,
                                         const char *credential);

/* Once a start has worked. */
enum grid_status grid_config_remember_settings(const struct grid_config *config);

/* Notes the cluster and the store in the data folder, likewise. A start without them would else
 * make a cluster of its own, or bring back an old store. */
enum grid_status grid_config_remember(const struct grid_config *config,
                                      const struct grid_credential *credential);

/* remembered.c */

/* Fills in the settings that were not given as options from both files. `ini` may be NULL. Appends
 * to `text` what is to be remembered from now on. */
enum grid_status grid_settings_complete(struct grid_settings *settings, const char *data,
                                        const char *ini, struct grid_list *strings,
                                        struct grid_buffer *text);
