/* grid deploy: an inventory of hosts, what is on them now, and the steps from there to here.
 *
 * Whatever a host can be asked is asked again each time. A host's stamp is a file with hashes of
 * what was deployed there. It is removed before the host is changed and written once the host is
 * healthy, so a deploy can be interrupted at any point. */
#pragma once

#include "deploy/common/command.h"
#include "inventory.h"

#define FLEET_ADMIN "admin"

static inline bool fleet_is_true(const struct fleet_host *host, const char *fact)
{
    return strcmp(cli_text(host->facts, fact), "yes") == 0;
}

/* deployment_state.c: the deployment's folder in GRID_HOME. */

enum grid_status fleet_find_folder(struct fleet *fleet);

/* Makes the folder and locks out other deploys. It comes first, or the state that is loaded may be
 * stale. */
enum grid_status fleet_lock(const struct fleet *fleet);
enum grid_status fleet_load_state(struct fleet *fleet);
enum grid_status fleet_path(const struct fleet *fleet, const char *name, struct grid_path *path);

/* Makes the CA, and saves which host is the bootstrap host. */
enum grid_status fleet_init_state(struct fleet *fleet);

/* Each saves the state, with that change. */
enum grid_status fleet_save_host(struct fleet *fleet, const struct fleet_host *host);
enum grid_status fleet_save_removal(struct fleet *fleet, const struct fleet_host *host);
enum grid_status fleet_save_store(struct fleet *fleet);

/* NULL for a host that has never been applied. */
const json_t *fleet_applied_host(const struct fleet *fleet, const struct fleet_host *host);

/* host_script.c */

enum grid_status fleet_load_release(struct fleet *fleet);

/* The input for one verb of host.sh. Its words are sent as lines on stdin, so no shell ever parses
 * one. */
struct fleet_request {
    struct grid_buffer lines;
    bool sends_release;
    struct grid_buffer *output; /* optional: what it says after "grid: " */
};

static inline void fleet_request_fini(struct fleet_request *request)
{
    grid_buffer_wipe(&request->lines);
}

void fleet_add_word(struct fleet_request *request, const char *format, ...) GRID_PRINTF(2, 3);

/* A file below the node's GRID_HOME. With no bytes it is removed. */
void fleet_add_file(struct fleet_request *request, const char *name, struct grid_bytes bytes);

/* The request may be NULL. A failure names the host. */
enum grid_status fleet_run(struct fleet *fleet, const struct fleet_host *host, const char *verb,
                           const struct fleet_request *request);

/* plan.c */

/* Asks every host for its facts. One that cannot be reached has its failure instead. */
enum grid_status fleet_inspect(struct fleet *fleet);

/* Settles the store and each host's action, or refuses an inventory that would lose data. */
enum grid_status fleet_plan(struct fleet *fleet);

/* Tries the release and the settings on each host that is to get them, and leaves nothing there. */
enum grid_status fleet_check(struct fleet *fleet);

/* host_files.c */

/* With `for_preflight`, they are without what ties the node to its cluster. */
enum grid_status fleet_add_settings(const struct fleet *fleet, const struct fleet_host *host,
                                    bool for_preflight, struct fleet_request *request);
enum grid_status fleet_add_host_files(const struct fleet *fleet, const struct fleet_host *host,
                                      struct fleet_request *request);
enum grid_status fleet_add_credential(const struct fleet *fleet, const struct fleet_host *host,
                                      struct fleet_request *request);

/* Takes a CA's certificate, a member's and its key, and frees them. */
void fleet_add_pems(struct fleet_request *request, struct grid_buffer pems[3]);

/* Where its servers listen: everywhere, unless its address is one of loopback. */
const char *fleet_interface(const struct fleet_host *host);

/* A change of the first two takes a restart. */
struct fleet_stamp {
    struct grid_word release, settings, credential;
};
enum grid_status fleet_make_stamp(const struct fleet *fleet, const struct fleet_host *host,
                                  struct fleet_stamp *stamp);

/* credentials.c */

/* Reads the hosts' credentials, where they have them yet. */
enum grid_status fleet_load_credentials(struct fleet *fleet);
bool fleet_needs_renewal(const struct fleet *fleet, const struct grid_credential *credential);

/* Issues and renews what it must, the admin's included. */
enum grid_status fleet_provide_credentials(struct fleet *fleet);

/* Has the grid record them. */
enum grid_status fleet_record_credentials(struct fleet *fleet, const struct fleet_host *host);

/* Those of the role that it does not have, or of both if it has been removed. */
enum grid_status fleet_revoke_stale(struct fleet *fleet, const struct fleet_host *host);

/* The cluster's id, which is empty before it has a CA. */
struct grid_word fleet_id(const struct fleet *fleet);

/* health.c */

/* Connects as the admin unless it has, and gives the nodes, which the caller frees. */
enum grid_status fleet_fetch_nodes(struct fleet *fleet, json_t **nodes);
const json_t *fleet_find_node(const json_t *nodes, const char *address);

/* Waits until the host's node serves, in a cluster that can write. */
enum grid_status fleet_await_health(struct fleet *fleet, const struct fleet_host *host);

/* Waits, however long the sending takes, until each coordinator has every file. */
enum grid_status fleet_await_replicas(struct fleet *fleet);

/* Repeats a step until it succeeds, or has had half a minute. */
typedef enum grid_status fleet_step(struct fleet *fleet, const void *subject);
enum grid_status fleet_retry(struct fleet *fleet, fleet_step *step, const void *subject);

/* etcd.c: the etcd that deploy runs itself, a member on each coordinator. */

struct grid_address fleet_etcd_address(const struct fleet_host *host, bool for_peers);
enum grid_status fleet_arrange_etcd(struct fleet *fleet);

/* Removes what an unfinished move to etcd has left on the hosts. */
enum grid_status fleet_clear_etcd(struct fleet *fleet);

/* rolling_update.c */

enum grid_status fleet_apply_plan(struct fleet *fleet);
