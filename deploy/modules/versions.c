/* grid module: what is stored, and which version is active. */
#include "commands.h"

#include "deploy/operate/commands.h"

enum { SHORT_HASH_SIZE = 16 };

enum grid_status cli_module_list(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_module_list, cli->client));
    return cli_print_report(cli, report, report, "name active canary serving versions tasks",
                            "no modules: make one with grid new, and push it");
}

static void print_contents(json_t *build)
{
    json_t *tasks = json_object_get(build, "tasks"), *needs = json_object_get(build, "needs");
    cli_each (task, tasks)
        cli_humanise(task, "timeout_ms", "timeout", grid_duration_text);
    printf("\nTasks of %s:\n", cli_text(build, "version"));
    cli_print_table(tasks, "name signature idempotent fresh slots timeout");

    cli_humanise(needs, "memory", "memory", grid_size_text);
    cli_humanise(needs, "stack", "stack", grid_size_text);
    json_auto_t *rows = json_pack("[O]", needs);
    printf("\nNeeds:\n");
    cli_print_table(rows, "memory stack network read write tags");
}

/* Adds up, over the nodes, how each version has fared. */
static enum grid_status add_metrics(struct cli *cli, json_t *builds)
{
    static const char *const names[] = {"runs", "failed", "crashed"};
    json_auto_t *metrics = NULL;
    GRID_TRY(cli_fetch_metrics(cli, &metrics));
    cli_each (build, builds) {
        for (size_t i = 0; i < GRID_COUNT(names); i++) {
            uint64_t sum = 0;
            cli_each (node, json_object_get(metrics, "nodes"))
                sum += cli_number(
                    json_object_get(json_object_get(node, "builds"), cli_text(build, "hash")),
                    names[i]);
            json_object_set_new(build, names[i], json_integer((json_int_t)sum));
        }
    }
    return GRID_OK;
}

enum grid_status cli_module_show(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_module_show, cli->client, cli->args[0]));
    json_t *builds = json_object_get(report, "versions"), *shown = json_array_get(builds, 0);
    GRID_TRY(add_metrics(cli, builds));
    if (cli->json)
        return cli_print_report(cli, report, NULL, "", NULL);

    cli_each (build, builds) {
        cli_set_text(build, "hash", "%.*s", SHORT_HASH_SIZE, cli_text(build, "hash"));
        cli_humanise(build, "size", "size", grid_size_text);
        if (cli_number(build, "percent"))
            cli_set_text(build, "state", "canary %u%%", (unsigned)cli_number(build, "percent"));
        if (cli_is_true(build, "active"))
            shown = build;
    }
    cli_print_table(builds, "version state trusted runs failed crashed hash size pushed signers");
    print_contents(shown);
    printf("\nNodes:\n");
    cli_print_table(json_object_get(report, "nodes"), "address state reason");
    return GRID_OK;
}

static enum grid_status print_active(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_module_show, cli->client, cli->args[0]));
    printf("%s %s is active\n", cli_text(report, "name"), cli_text(report, "active"));
    return GRID_OK;
}

enum grid_status cli_module_activate(struct cli *cli)
{
    GRID_TRY(grid_module_activate(cli->client, cli->args[0], cli->args[1]));
    return print_active(cli);
}

enum grid_status cli_module_rollback(struct cli *cli)
{
    GRID_TRY(grid_module_rollback(cli->client, cli->args[0]));
    return print_active(cli);
}

enum grid_status cli_module_remove(struct cli *cli)
{
    const char *name = cli->args[0], *version = cli->arg_count > 1 ? cli->args[1] : NULL;
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_module_show, cli->client, cli->args[0]));
    size_t count = json_array_size(json_object_get(report, "versions"));
    GRID_TRY(version ? cli_confirm(cli, "this removes %s %s", name, version)
                     : cli_confirm(
                           cli, "this removes %s with its %zu version%s, and calls to it will fail",
                           name, count, count == 1 ? "" : "s"));
    return grid_module_remove(cli->client, name, version);
}
