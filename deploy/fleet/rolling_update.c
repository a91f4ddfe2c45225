/* Carrying a plan out, one host at a time, up to the first failure. */
#include "fleet.h"

#include <assert.h>
#include <inttypes.h>

#include "deploy/operate/health.h"

static enum grid_status install(struct fleet *fleet, const struct fleet_host *host)
{
    GRID_CLEANUP(fleet_request_fini)
    struct fleet_request request = {.sends_release = !fleet_is_true(host, "has_release")};
    if (!fleet_applied_host(fleet, host))
        GRID_TRY(fleet_save_host(fleet, host));
    fleet_add_file(&request, "cluster", grid_bytes_text(fleet_id(fleet).text));
    return fleet_run(fleet, host, "install", &request);
}

static enum grid_status stamp(struct fleet *fleet, const struct fleet_host *host)
{
    GRID_CLEANUP(fleet_request_fini) struct fleet_request request = {0};
    struct fleet_stamp made;
    char text[200];
    GRID_TRY(fleet_make_stamp(fleet, host, &made));
    snprintf(text, sizeof text, "release=%s\nsettings=%s\ncredential=%s\n", made.release.text,
             made.settings.text, made.credential.text);
    GRID_TRY(fleet_add_credential(fleet, host, &request));
    fleet_add_file(&request, "stamp", grid_bytes_text(text));
    return fleet_run(fleet, host, "put", &request);
}

/* A node with no other beside it has nowhere to send its work, and only finishes that as it stops.
 */
static enum grid_status drain(struct fleet *fleet, const struct fleet_host *host)
{
    GRID_CLEANUP(fleet_request_fini) struct fleet_request request = {0};
    json_auto_t *nodes = NULL;
    const char *address = cli_text(fleet_applied_host(fleet, host), "address");
    size_t other_count = 0;
    if (fleet_is_true(host, "running") && *cli_text(host->facts, "cluster"))
        fleet_fetch_nodes(fleet, &nodes);
    cli_each (node, nodes)
        other_count +=
            cli_text_is(node, "state", "serving") && !cli_text_is(node, "address", address);
    if (other_count == 0)
        return GRID_OK;
    cli_note("%s: draining", host->name);
    if (fleet->cli->timeout_ms)
        fleet_add_word(&request, "--timeout=%" PRIu64 "ms", fleet->cli->timeout_ms);
    return fleet_run(fleet, host, "drain", &request);
}

static enum grid_status forget(struct fleet *fleet, const void *address)
{
    json_auto_t *nodes = NULL;
    GRID_TRY(fleet_fetch_nodes(fleet, &nodes));
    enum grid_status status = grid_node_forget(fleet->cli->client, address);
    return status == GRID_ERR_NOT_FOUND ? GRID_OK : status;
}

/* Modules would otherwise have to reach a coordinator that no longer exists. */
static enum grid_status forget_old_coordinator(struct fleet *fleet, const struct fleet_host *host)
{
    const json_t *applied = fleet_applied_host(fleet, host);
    bool is_same = host->is_coordinator && cli_text_is(applied, "address", host->address.text);
    if (!cli_is_true(applied, "coordinator") || is_same || fleet->moves_store ||
        fleet->coordinator_count == 1)
        return GRID_OK;
    GRID_TRY(fleet_run(fleet, host, host->is_coordinator ? "stop" : "demote", NULL));
    return fleet_retry(fleet, forget, cli_text(applied, "address"));
}

static enum grid_status restart(struct fleet *fleet, const struct fleet_host *host)
{
    GRID_CLEANUP(fleet_request_fini) struct fleet_request request = {0};
    assert(host->action == FLEET_START || host->action == FLEET_RESTART);
    GRID_TRY(drain(fleet, host));
    GRID_TRY(forget_old_coordinator(fleet, host));
    cli_note("%s: %s (%s)", host->name, host->action == FLEET_START ? "starting" : "restarting",
             host->reason);
    GRID_TRY(fleet_add_host_files(fleet, host, &request));
    fleet_add_word(&request, "%s", "");
    for (size_t i = 0; i < host->settings.allow_read.count; i++)
        fleet_add_word(&request, "read:%s", host->settings.allow_read.items[i]);
    for (size_t i = 0; i < host->settings.allow_write.count; i++)
        fleet_add_word(&request, "write:%s", host->settings.allow_write.items[i]);
    return fleet_run(fleet, host, "restart", &request);
}

static enum grid_status update(struct fleet *fleet, struct fleet_host *host)
{
    if (host->action == FLEET_RENEW)
        cli_note("%s: renewing its credential", host->name);
    if (host->action >= FLEET_START)
        GRID_TRY(restart(fleet, host));
    GRID_TRY(fleet_await_health(fleet, host));
    if (host->is_coordinator && (host->action >= FLEET_START || !fleet->moves_store))
        GRID_TRY(fleet_save_store(fleet));
    GRID_TRY(fleet_record_credentials(fleet, host));
    GRID_TRY(fleet_revoke_stale(fleet, host));
    GRID_TRY(fleet_save_host(fleet, host));
    return host->action == FLEET_KEEP ? GRID_OK : stamp(fleet, host);
}

/* One that cannot be reached is shut out all the same, by the loss of its credential. */
static enum grid_status retire(struct fleet *fleet, struct fleet_host *host)
{
    json_auto_t *nodes = NULL;
    bool is_reused = false;
    assert(host->action == FLEET_REMOVE);
    if (host->facts)
        GRID_TRY(drain(fleet, host));
    cli_note("%s: removing it, though not its data%s%s", host->name,
             host->facts ? "" : ", and from the cluster alone, since ",
             host->facts ? "" : host->failure.message);
    if (host->facts)
        GRID_TRY(fleet_run(fleet, host, "destroy", NULL));
    GRID_TRY(fleet_fetch_nodes(fleet, &nodes));
    GRID_TRY(fleet_revoke_stale(fleet, host));
    fleet_each (other, &fleet->hosts)
        is_reused |= strcmp(other->address.text, host->address.text) == 0;
    if (!is_reused)
        GRID_TRY(fleet_retry(fleet, forget, host->address.text));
    return fleet_save_removal(fleet, host);
}

/* The bootstrap host goes first when the others could not find it, or the store, as it is. Those
 * that are down come next, so that there is room for the work of those that drain. The active
 * coordinator goes last, so that there is only one failover. A demoted coordinator may have the
 * only copy of a file, so it waits until the others have theirs. */
enum phase {
    BOOTSTRAP,
    NEW_COORDINATORS,
    NEW_NODES,
    NODES,
    STANDBYS,
    ACTIVE_COORDINATOR,
    UNTOUCHED,
    DEMOTED
};

static enum phase phase_of(const struct fleet *fleet, const struct fleet_host *host,
                           const char *active_address)
{
    const json_t *applied = fleet_applied_host(fleet, host);
    bool has_moved = !cli_text_is(applied, "address", host->address.text);
    if (host == fleet->bootstrap && host->action >= FLEET_START &&
        (fleet->moves_store || has_moved || host->action == FLEET_START ||
         !*cli_text(fleet->applied, "store")))
        return BOOTSTRAP;
    if (!host->is_coordinator && host->action == FLEET_RESTART &&
        cli_is_true(applied, "coordinator"))
        return DEMOTED;
    if (host->action == FLEET_START)
        return host->is_coordinator ? NEW_COORDINATORS : NEW_NODES;
    if (host->action != FLEET_RESTART)
        return UNTOUCHED;
    return !host->is_coordinator                             ? NODES
           : strcmp(host->address.text, active_address) == 0 ? ACTIVE_COORDINATOR
                                                             : STANDBYS;
}

static enum grid_status run_phase(struct fleet *fleet, enum phase phase)
{
    fleet_each (host, &fleet->hosts)
        if (host->phase == phase)
            GRID_TRY(update(fleet, host));
    return GRID_OK;
}

enum grid_status fleet_apply_plan(struct fleet *fleet)
{
    json_auto_t *nodes = NULL;
    if (fleet->cli->client)
        fleet_fetch_nodes(fleet, &nodes);
    fleet_each (host, &fleet->hosts)
        host->phase = phase_of(fleet, host, cli_text(cli_find_coordinator(nodes), "address"));

    fleet_each (host, &fleet->hosts)
        if (host->action >= FLEET_START)
            GRID_TRY(install(fleet, host));
    if (!fleet->is_on_etcd)
        GRID_TRY(fleet_clear_etcd(fleet));
    if (fleet->runs_etcd)
        GRID_TRY(fleet_arrange_etcd(fleet));
    for (enum phase phase = BOOTSTRAP; phase < DEMOTED; phase++)
        GRID_TRY(run_phase(fleet, phase));
    GRID_TRY(fleet_await_replicas(fleet));
    GRID_TRY(run_phase(fleet, DEMOTED));
    fleet_each (host, &fleet->removed)
        GRID_TRY(retire(fleet, host));
    return GRID_OK;
}
