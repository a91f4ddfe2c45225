/* grid data: data sets. */
#include "commands.h"

#include <grid/data.h>

#include "deploy/common/files.h"
#include "deploy/common/report.h"
#include "deploy/common/terminal.h"

static enum grid_status put(struct cli *cli, int fd)
{
    char pinned[GRID_PINNED_DATA_SIZE];
    GRID_TRY(grid_data_put_and_pin(cli->client, cli->args[0], fd, pinned));
    puts(pinned);
    return GRID_OK;
}

enum grid_status cli_data_put(struct cli *cli)
{
    return cli_misuse_if_invalid(cli, cli_read_from(cli, cli->args[1], put));
}

static enum grid_status get(struct cli *cli, int fd)
{
    return grid_data_get(cli->client, cli->args[0], fd);
}

enum grid_status cli_data_get(struct cli *cli)
{
    return cli_write_to(cli, cli->arg_count > 1 ? cli->args[1] : "-", get);
}

enum grid_status cli_data_list(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_data_list, cli->client));
    cli_each (data, report)
        if (json_is_true(json_object_get(data, "missing")))
            cli_note("no node that is up has the data set '%s': bring one back, or put it again",
                     cli_text(data, "name"));
    cli_each (data, cli->json ? NULL : report)
        cli_humanise(data, "size", "size", grid_size_text);
    return cli_print_report(cli, report, report, "name size put hash",
                            "no data sets: make one with grid data put");
}

enum grid_status cli_data_remove(struct cli *cli)
{
    GRID_TRY(cli_confirm(cli, "this removes the data set '%s'; jobs that have it keep it",
                         cli->args[0]));
    return grid_data_remove(cli->client, cli->args[0]);
}
