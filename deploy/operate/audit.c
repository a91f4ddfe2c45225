/* grid audit. */
#include "commands.h"

enum grid_status cli_audit(struct cli *cli)
{
    enum { DEFAULT_COUNT = 100 };
    json_auto_t *report = NULL;
    GRID_TRY(
        cli_fetch(&report, grid_audit_list, cli->client, cli->count ? cli->count : DEFAULT_COUNT));
    if (!cli->count && json_array_size(report) == DEFAULT_COUNT)
        cli_note("these are the latest %d; --count shows more", DEFAULT_COUNT);
    return cli_print_report(cli, report, report, "time who action detail",
                            "nothing has been changed");
}
