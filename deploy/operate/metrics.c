/* grid metrics. */
#include "commands.h"

#include <stdlib.h>
#include <unistd.h>

#include "prometheus.h"
#include "wire/address.h"

enum grid_status cli_fetch_metrics(struct cli *cli, json_t **report)
{
    GRID_TRY(cli_fetch(report, grid_cluster_figures, cli->client));
    cli_each (node, json_object_get(*report, "nodes"))
        if (!cli_is_true(node, "up"))
            cli_note("what ran at %s is left out, since that node is %s", cli_text(node, "address"),
                     cli_text(node, "state"));
    return GRID_OK;
}

/* It is a program of its own, since loading the HTTP library would slow every other command. */
static enum grid_status become_exporter(struct cli *cli)
{
    struct grid_path exporter;
    struct grid_address address;
    GRID_TRY(cli_misuse(cli, grid_address_parse(grid_bytes_text(cli->listen), &address)));
    GRID_TRY(grid_path_installed(&exporter, "libexec/grid-exporter"));
    if (cli->credential)
        setenv("GRID_CREDENTIAL", cli->credential, 1);
    execl(exporter.text, exporter.text, cli->listen, NULL);
    return grid_fail_errno("cannot run %s", exporter.text);
}

enum grid_status cli_metrics(struct cli *cli)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    json_auto_t *metrics = NULL;
    if (cli->listen)
        return become_exporter(cli);
    GRID_TRY(cli_connect(cli));
    GRID_TRY(cli_fetch(&metrics, grid_cluster_figures, cli->client));
    cli_prometheus_write(json_object_get(metrics, "nodes"), &text);
    fputs(grid_buffer_text(&text), stdout);
    return grid_buffer_status(&text);
}
