/* The bulletin commands. */
#include "commands.h"

#include "line_batches.h"
#include "listen.h"

enum { ASK_WAIT_MS = 1000 };

static enum grid_status admit(struct grid_bytes line, size_t place)
{
    (void)place;
    return grid_check_size("the bulletin", line.size, GRID_BULLETIN_MAX);
}

static enum grid_status send_batch(struct cli *cli, const struct grid_bytes *bodies, size_t count,
                                   const void *unused)
{
    (void)unused;
    return cli_misuse_if_invalid(
        cli, grid_bulletin_send_batch(cli->client, cli->args[0], bodies, count,
                                      &(struct grid_send_options){cli->ordered, cli->reply_to}));
}

enum grid_status cli_bulletin_send(struct cli *cli)
{
    if (cli->lines)
        return cli_send_lines(cli, &(struct cli_batcher){"sent", admit, send_batch});
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    GRID_TRY(cli_read_input(cli, "", 1, GRID_BODY_MAX, &text));
    return send_batch(cli, (struct grid_bytes[]){grid_buffer_bytes(&text)}, 1, NULL);
}

enum grid_status cli_bulletin_listen(struct cli *cli)
{
    struct grid_listener *listener;
    return cli_listen(cli, grid_bulletin_listen(cli->client, cli->args[0], NULL, &listener),
                      &listener);
}

enum grid_status cli_bulletin_ask(struct cli *cli)
{
    struct grid_listener *answers;
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer body = {0};
    GRID_TRY(cli_read_input(cli, "", 1, GRID_BODY_MAX, &body));
    enum grid_status status =
        grid_bulletin_ask(cli->client, cli->args[0], grid_buffer_bytes(&body), NULL, &answers);
    GRID_TRY(cli_misuse_if_invalid(cli, status));
    cli->wait_ms = cli->wait_ms ? cli->wait_ms : ASK_WAIT_MS;
    return cli_print_events(cli, answers);
}
