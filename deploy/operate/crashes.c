/* grid crash list. */
#include "commands.h"

static int newest_first(const json_t *a, const json_t *b)
{
    return strcmp(cli_text(b, "time"), cli_text(a, "time"));
}

json_t *cli_gather_crashes(const json_t *nodes)
{
    json_t *all = json_array();
    cli_each (node, nodes) {
        const json_t *crashes = json_object_get(node, "crashes");
        for (size_t i = json_array_size(crashes); i-- > 0;)
            json_array_append(all, json_array_get(crashes, i));
    }
    return cli_sort(all, newest_first);
}

enum grid_status cli_crash_list(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch_metrics(cli, &report));
    json_auto_t *crashes = cli_gather_crashes(json_object_get(report, "nodes"));
    while (cli->count && json_array_size(crashes) > cli->count)
        json_array_remove(crashes, json_array_size(crashes) - 1);
    return cli_print_report(cli, crashes, crashes, "id time node module version task cause",
                            "no task has crashed since the nodes started");
}
