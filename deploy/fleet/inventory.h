/* The hosts of a deployment, as its inventory lists them and as the later steps find them. */
#pragma once

#include <jansson.h>

#include "base/file.h"
#include "base/list.h"
#include "base/units.h"
#include "module/hash.h"
#include "node/settings/settings.h"
#include "wire/credential.h"

/* What a section may say of a host, beside a node's settings. */
struct fleet_entry {
    const char *ssh, *address, *role, *folder, *user;
    uint64_t port;
    struct grid_texts tags;
};

enum fleet_action { FLEET_KEEP, FLEET_RENEW, FLEET_START, FLEET_RESTART, FLEET_REMOVE };

struct fleet_host {
    struct grid_list link;
    const char *name;
    uint64_t line;
    struct fleet_entry entry;
    struct grid_settings settings;
    bool is_local, is_coordinator;

    json_t *facts; /* from host.sh; NULL if it was not reached */
    struct grid_outcome failure;
    struct grid_address address;
    struct grid_credential credential;
    enum fleet_action action;
    const char *reason;
    unsigned phase; /* of the rolling update */
};

struct fleet {
    /* inventory.c */
    const char *path, *name, *ssh_config;
    struct fleet_host defaults;
    struct grid_list hosts, strings;
    size_t coordinator_count;

    /* deployment_state.c */
    struct grid_path folder, authority; /* the second is the CA's file */
    json_t *applied;                    /* from applied.json */
    struct grid_list removed;           /* applied hosts that the inventory no longer has */
    struct fleet_host *bootstrap;       /* has the first store; saved as "founder" */
    bool adopts;                        /* the cluster of grid up, on this machine */

    /* plan.c */
    struct grid_buffer store;     /* its URL, or "sqlite" */
    bool runs_etcd;               /* deploy is to run etcd on the coordinators */
    bool is_on_etcd, moves_store; /* the store is there already; it is about to move there */

    /* host_script.c */
    struct grid_hash_text release;
    struct grid_buffer script, archive;

    struct cli *cli; /* whose client is the admin's, once there is one */
};

#define fleet_each(host, list) grid_list_each (host, list, struct fleet_host, link)

enum grid_status fleet_read_inventory(struct fleet *fleet, const char *path);
struct fleet_host *fleet_find(const struct grid_list *hosts, const char *name);

/* A path in the inventory is taken from that file's own folder. */
enum grid_status fleet_locate(const struct fleet *fleet, const char *given, struct grid_path *path);
