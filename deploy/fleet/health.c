/* Asking the cluster itself how it is. */
#include "fleet.h"

#include <unistd.h>

#include "base/clock.h"
#include "deploy/operate/health.h"

enum { TIMEOUT_MS = 30000, PAUSE_US = 100000, NOTICE_US = 2000000 };

enum grid_status fleet_fetch_nodes(struct fleet *fleet, json_t **nodes)
{
    struct grid_path path;
    json_auto_t *report = NULL;
    *nodes = NULL;
    GRID_TRY(fleet_path(fleet, FLEET_ADMIN ".credential", &path));
    if (!fleet->cli->client)
        GRID_TRY(grid_connect(path.text, &fleet->cli->client));
    GRID_TRY(cli_fetch(&report, grid_cluster_status, fleet->cli->client));
    *nodes = json_incref(json_object_get(report, "nodes"));
    return GRID_OK;
}

const json_t *fleet_find_node(const json_t *nodes, const char *address)
{
    cli_each (node, nodes)
        if (cli_text_is(node, "address", address))
            return node;
    return NULL;
}

enum grid_status fleet_retry(struct fleet *fleet, fleet_step *step, const void *subject)
{
    for (uint64_t until_ms = grid_now_ms() + TIMEOUT_MS;; usleep(PAUSE_US)) {
        enum grid_status status = step(fleet, subject);
        if (status == GRID_OK || status == GRID_ERR_DENIED || grid_now_ms() >= until_ms)
            return status;
    }
}

/* A node that is cut off from the coordinator is not asked again, as it knows nothing. */
static enum grid_status refetch_nodes(struct fleet *fleet, json_t **nodes)
{
    enum grid_status status = fleet_fetch_nodes(fleet, nodes);
    if (!cli_find_coordinator(*nodes)) {
        grid_disconnect(fleet->cli->client);
        fleet->cli->client = NULL;
    }
    return grid_within(status, "this machine cannot reach the cluster");
}

/* One that an admin has drained is left so. */
static enum grid_status check(struct fleet *fleet, const void *subject)
{
    const struct fleet_host *host = subject;
    json_auto_t *nodes = NULL;
    GRID_TRY(refetch_nodes(fleet, &nodes));
    const char *state = cli_text(fleet_find_node(nodes, host->address.text), "state");
    if (strcmp(state, "serving") != 0 && strcmp(state, "drained") != 0)
        return grid_fail(
            GRID_ERR_UNREACHABLE,
            "to the cluster, the node at %s is %s: can the other hosts reach it there?",
            host->address.text, *state ? state : "unknown");
    if (!cli_is_true(cli_find_coordinator(nodes), "store_writable"))
        return grid_fail(GRID_ERR_UNREACHABLE, "the cluster has no coordinator that can write");
    return GRID_OK;
}

enum grid_status fleet_await_health(struct fleet *fleet, const struct fleet_host *host)
{
    return grid_within(fleet_retry(fleet, check, host), "%s is not healthy", host->name);
}

/* Is GRID_ERR_PENDING while files are on their way. */
static enum grid_status check_replicas(struct fleet *fleet, const struct fleet_host *host)
{
    json_auto_t *nodes = NULL;
    GRID_TRY(refetch_nodes(fleet, &nodes));
    const json_t *node = fleet_find_node(nodes, host->address.text);
    if (!cli_is_true(node, "up"))
        return grid_fail(GRID_ERR_UNREACHABLE, "it does not answer");
    if (cli_is_true(node, "fetching_files"))
        return GRID_ERR_PENDING;
    if (cli_number(node, "missing_files"))
        return grid_fail(GRID_ERR_NOT_FOUND,
                         "no node that is up has some of them, which grid node logs %s names: "
                         "bring such a node back, or remove them",
                         host->address.text);
    return GRID_OK;
}

static enum grid_status await_replicas(struct fleet *fleet, const void *subject)
{
    const struct fleet_host *host = subject;
    enum grid_status status;
    for (unsigned round = 0; (status = check_replicas(fleet, host)) == GRID_ERR_PENDING; round++) {
        if (round == NOTICE_US / PAUSE_US)
            cli_note("%s: waiting until it has every module and data set", host->name);
        usleep(PAUSE_US);
    }
    return status;
}

enum grid_status fleet_await_replicas(struct fleet *fleet)
{
    fleet_each (host, &fleet->hosts)
        if (host->is_coordinator)
            GRID_TRY(grid_within(fleet_retry(fleet, await_replicas, host),
                                 "%s cannot get every module and data set", host->name));
    return GRID_OK;
}
