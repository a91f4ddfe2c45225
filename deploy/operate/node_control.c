/* grid node: requests to one node of a cluster. */
#include "commands.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"

enum { POLL_US = 50000, FOLLOW_US = 250000 };

/* It is NULL for the local node. With a credential, which node a client reaches is a matter of
 * chance. */
static enum grid_status read_address(struct cli *cli, const char **address)
{
    *address = cli->arg_count > 0 ? cli->args[0] : NULL;
    if (!*address && cli_credential_path(cli))
        return cli_fail_usage(cli, "name the node by its address, as grid node list shows it");
    return GRID_OK;
}

/* It must be idle twice in a row, since work may have been on its way to it. */
enum grid_status cli_node_drain(struct cli *cli)
{
    const char *address;
    GRID_TRY(read_address(cli, &address));
    uint64_t timeout_ms = cli->timeout_ms, running;
    uint64_t until_ms = timeout_ms ? grid_deadline(grid_now_ms(), timeout_ms) : GRID_NEVER;
    for (unsigned round = 0, idle_rounds = 0; idle_rounds < 2; round++) {
        GRID_TRY(grid_node_drain(cli->client, address, &running));
        idle_rounds = running ? 0 : idle_rounds + 1;
        if (running && grid_now_ms() >= until_ms)
            return grid_fail(GRID_ERR_TIMEOUT,
                             "after %s the node still runs %" PRIu64 " task%s, and starts no more",
                             grid_duration_text(timeout_ms).text, running, running == 1 ? "" : "s");
        if (running && round == 1000000 / POLL_US)
            cli_note("waiting for %" PRIu64 " running task%s to end", running,
                     running == 1 ? "" : "s");
        usleep(POLL_US);
    }
    cli_note("the node is drained; grid node resume gives it work again");
    return GRID_OK;
}

enum grid_status cli_node_resume(struct cli *cli)
{
    const char *address;
    GRID_TRY(read_address(cli, &address));
    return grid_node_resume(cli->client, address);
}

enum grid_status cli_node_stop(struct cli *cli)
{
    GRID_TRY(cli_confirm(cli,
                         "this stops the node at %s, which only its own machine can start again",
                         cli->args[0]));
    return grid_node_stop_at(cli->client, cli->args[0]);
}

enum grid_status cli_node_forget(struct cli *cli)
{
    return (cli->force ? grid_node_forget_by_force : grid_node_forget)(cli->client, cli->args[0]);
}

static struct grid_bytes last_lines(struct grid_bytes text, uint64_t count)
{
    const char *start = text.data, *end = start + text.size;
    for (uint64_t i = 0; end && i <= count; i++)
        end = memrchr(start, '\n', (size_t)(end - start));
    return end ? grid_bytes_from(text, (size_t)(end - start) + 1) : text;
}

enum grid_status cli_node_logs(struct cli *cli)
{
    const char *address;
    GRID_TRY(read_address(cli, &address));
    for (uint64_t offset = 0, count = cli->count;; count = 0) {
        struct grid_reply *lines;
        GRID_TRY(grid_node_log(cli->client, address, &offset, &lines));
        enum grid_status status = cli_print_text(count ? last_lines(grid_reply_bytes(lines), count)
                                                       : grid_reply_bytes(lines));
        grid_reply_free(lines);
        if (status != GRID_OK || !cli->follow)
            return status;
        usleep(FOLLOW_US);
    }
}
