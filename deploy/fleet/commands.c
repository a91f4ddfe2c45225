/* grid deploy plan, apply, status and destroy. */
#include "commands.h"

#include "deploy/access/commands.h"
#include "fleet.h"

static struct fleet fleet;

enum purpose { TO_REPORT, TO_CHANGE };

static enum grid_status load_and_plan(struct cli *cli, enum purpose purpose)
{
    if (cli->credential)
        return cli_fail_usage(cli, "the inventory names the cluster: leave --credential out");
    fleet.cli = cli;
    GRID_TRY(fleet_read_inventory(&fleet, cli->args[0]));
    GRID_TRY(fleet_find_folder(&fleet));
    if (purpose == TO_CHANGE)
        GRID_TRY(fleet_lock(&fleet));
    GRID_TRY(fleet_load_state(&fleet));
    GRID_TRY(fleet_inspect(&fleet));
    return fleet_plan(&fleet);
}

static json_t *describe(const struct fleet_host *host)
{
    static const char *const actions[] = {"keep", "renew", "start", "restart", "remove"};
    return json_pack("{ss ss ss ss* ss* ss* ss*}", "host", host->name, "address",
                     host->address.text, "role", host->is_coordinator ? "coordinator" : "node",
                     "supervisor", json_string_value(json_object_get(host->facts, "supervisor")),
                     "release", json_string_value(json_object_get(host->facts, "release")),
                     "action", host->reason ? actions[host->action] : NULL, "reason", host->reason);
}

static enum grid_status deploy_plan(struct cli *cli)
{
    GRID_TRY(load_and_plan(cli, TO_REPORT));
    GRID_TRY(fleet_check(&fleet));
    cli_note("release %s, with the store in %s%s", fleet.release.text,
             grid_buffer_text(&fleet.store),
             fleet.moves_store && fleet_is_true(fleet.bootstrap, "has_store")
                 ? ", to which today's is copied"
                 : "");
    json_auto_t *rows = json_array();
    fleet_each (host, &fleet.hosts)
        json_array_append_new(rows, describe(host));
    fleet_each (host, &fleet.removed)
        json_array_append_new(rows, describe(host));
    return cli_print_report(cli, rows, rows, "host address role supervisor action reason", NULL);
}

static enum grid_status deploy_apply(struct cli *cli)
{
    struct grid_path credential;
    GRID_TRY(load_and_plan(cli, TO_CHANGE));
    GRID_TRY(fleet_check(&fleet));
    GRID_TRY(fleet_init_state(&fleet));
    GRID_TRY(fleet_provide_credentials(&fleet));
    GRID_TRY(fleet_plan(&fleet)); /* again, as a credential may have been issued anew */
    enum grid_status status = fleet_apply_plan(&fleet);
    if (status != GRID_OK)
        return grid_fail(status, "%s\nstopped there: once that is mended, apply goes on from here",
                         grid_last_error());
    GRID_TRY(fleet_path(&fleet, FLEET_ADMIN ".credential", &credential));
    cli_note("'%s' is up to date. To use it, set GRID_CREDENTIAL to this path:", fleet.name);
    puts(credential.text);
    return GRID_OK;
}

static const char *state_of(const struct fleet_host *host, const json_t *node)
{
    if (cli_is_true(node, "up"))
        return cli_text(node, "state");
    return !host->facts ? "no ssh" : fleet_is_true(host, "running") ? "unreachable" : "stopped";
}

static enum grid_status deploy_status(struct cli *cli)
{
    GRID_TRY(load_and_plan(cli, TO_REPORT));
    json_auto_t *nodes = NULL, *rows = json_array();
    size_t unhealthy_count = 0;
    if (fleet_fetch_nodes(&fleet, &nodes) == GRID_OK)
        cli_warn_of_expiry(cli, nodes, cli_note);
    fleet_each (host, &fleet.hosts) {
        const json_t *node = fleet_find_node(nodes, host->address.text);
        json_t *row = describe(host);
        if (host->failure.status != GRID_OK)
            cli_note("%s", host->failure.message);
        bool lacks_etcd =
            fleet.runs_etcd && host->is_coordinator && !fleet_is_true(host, "etcd_running");
        json_object_set_new(row, "state", json_string(state_of(host, node)));
        json_object_set_new(row, "in_office", json_boolean(cli_is_true(node, "coordinator")));
        json_object_set_new(row, "etcd",
                            fleet.runs_etcd && host->is_coordinator && host->facts
                                ? json_string(lacks_etcd ? "stopped" : "running")
                                : json_null());
        unhealthy_count += strcmp(state_of(host, node), "serving") != 0 || lacks_etcd;
        json_array_append_new(rows, row);
    }
    cli_print_report(cli, rows, rows, "host address role state in_office etcd release reason",
                     NULL);
    if (unhealthy_count == 0)
        return GRID_OK;
    return grid_fail(GRID_ERR_CONFLICT, "%zu of the hosts %s not serving in full", unhealthy_count,
                     unhealthy_count == 1 ? "is" : "are");
}

/* A folder that is not this cluster's is left alone. */
static enum grid_status destroy(const struct cli *cli, const struct fleet_host *host)
{
    GRID_TRY(grid_outcome_raise(&host->failure));
    if (!*cli_text(host->facts, "cluster") ||
        !cli_text_is(host->facts, "cluster", fleet_id(&fleet).text)) {
        cli_note("%s: it has nothing of this cluster's", host->name);
        return GRID_OK;
    }
    GRID_TRY(fleet_run(&fleet, host, cli->deletes_data ? "erase" : "destroy", NULL));
    cli_note(cli->deletes_data ? "%s: removed, with %s" : "%s: removed; its data stays in %s",
             host->name, cli_text(host->facts, "home"));
    return GRID_OK;
}

/* Two files may give one name, as prod.eu.ini and prod.us.ini do. */
static enum grid_status check_same_cluster(void)
{
    const struct fleet_host *other = grid_list_first(&fleet.removed, struct fleet_host, link);
    bool shares_a_host = false;
    fleet_each (host, &fleet.hosts) {
        if (host->failure.status == GRID_ERR_CONFLICT)
            return grid_outcome_raise(&host->failure);
        shares_a_host |= fleet_applied_host(&fleet, host) != NULL;
    }
    if (!other || shares_a_host)
        return GRID_OK;
    return grid_fail(GRID_ERR_CONFLICT,
                     "%s lists no host of the cluster '%s', such as '%s', so nothing was changed. "
                     "If it is for another cluster, set name under [grid]",
                     fleet.path, fleet.name, other->name);
}

/* The coordinators go last, so that the others can report what they finish. */
static enum grid_status deploy_destroy(struct cli *cli)
{
    enum grid_status first = GRID_OK;
    GRID_TRY(load_and_plan(cli, TO_CHANGE));
    GRID_TRY(check_same_cluster());
    GRID_TRY(cli_confirm(cli,
                         cli->deletes_data ? "this stops every node of '%s', and deletes its "
                                             "modules, queues, jobs and data sets for good"
                                           : "this stops every node of '%s', and keeps their data",
                         fleet.name));
    grid_list_splice(&fleet.hosts, &fleet.removed);
    for (int coordinates = 0; coordinates < 2; coordinates++) {
        fleet_each (host, &fleet.hosts) {
            enum grid_status status =
                host->is_coordinator == coordinates ? destroy(cli, host) : GRID_OK;
            if (status != GRID_OK)
                cli_note("%s", grid_last_error());
            first = first ? first : status;
        }
    }
    if (first != GRID_OK)
        return grid_fail(first, "not every host is done: run it again when they can be reached");
    return cli->deletes_data ? grid_folder_remove(fleet.folder.text) : GRID_OK;
}

/* clang-format off */
const struct cli_command cli_deploy_commands[] = {
    {"deploy plan", "INVENTORY", 1, 1, deploy_plan, 0, "json",
     "Check the hosts, and say what apply would do",
     "The inventory is an INI file with a [host NAME] for each machine, which is reached by ssh. Each\n"
     "takes ssh, address, port, role and any setting of grid up. [grid] takes their defaults, and store.",
     "grid deploy plan prod.ini"},
    {"deploy apply", "INVENTORY", 1, 1, deploy_apply, 0, "timeout:GRACE",
     "Make the hosts as the inventory says, with this release",
     "Running nodes are drained and restarted one at a time. It stops at the first failure, and can\n"
     "be run again at any point. It prints the path of an admin's credential.",
     "export GRID_CREDENTIAL=$(grid deploy apply prod.ini)"},
    {"deploy status", "INVENTORY", 1, 1, deploy_status, 0, "json",
     "Show each host's node, and whether it is up to date",
     "It exits 1 unless every node serves.",
     "grid deploy status prod.ini"},
    {"deploy destroy", "INVENTORY", 1, 1, deploy_destroy, 0, "delete-data yes",
     "Stop the nodes and remove the release from the hosts",
     "Their data stays, and a later apply brings the same cluster back.",
     "grid deploy destroy prod.ini"},
    {0},
};
/* clang-format on */
