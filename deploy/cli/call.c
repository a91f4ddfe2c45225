/* grid call. */
#include "cli.h"

#include <unistd.h>

#include "terminal.h"
#include "wire/scalar.h"

static void on_progress(void *unused, uint64_t done, uint64_t total)
{
    (void)unused;
    cli_progress_show(done, 0, total > 0 ? (double)done / (double)total : -1);
}

static enum grid_status await(struct cli *cli, const char *task, struct grid_bytes input,
                              struct grid_reply **reply)
{
    struct grid_call_options options = {.timeout_ms = cli->timeout_ms,
                                        .fresh = cli->fresh,
                                        .on_output = cli_pass_output,
                                        .on_progress = cli_progress_wanted() ? on_progress : NULL};
    struct grid_future *future;
    grid_client_fd(cli->client); /* which keeps the callbacks on this thread */
    cli_catch_interruptions();
    cli_progress_begin();
    GRID_TRY(grid_call_start(cli->client, task, input, &options, &future));
    while (!grid_future_wait(future, 0)) {
        cli_wait(cli->client, -1);
        if (cli_interruption())
            grid_future_cancel(future);
    }
    cli_progress_clear();
    return grid_future_collect(future, reply);
}

enum grid_status cli_print_result(const char *signature, struct grid_bytes result)
{
    struct grid_buffer text = {0};
    enum grid_status status = GRID_OK;
    cli_progress_clear();
    if (signature[0]) {
        status = grid_result_print(result, signature, &text);
        result = grid_buffer_bytes(&text);
    }
    if (status == GRID_OK)
        status = grid_fd_write(STDOUT_FILENO, "the result", result);
    cli_end_result(result);
    grid_buffer_fini(&text);
    return status;
}

enum grid_status cli_describe(struct cli *cli, const char *task, struct grid_task_info *info)
{
    enum grid_status status = grid_describe(cli->client, task, info);
    cli->misused = status == GRID_ERR_INVALID;
    return status;
}

enum grid_status cli_call_task(struct cli *cli, const char *task, char **words, size_t count)
{
    struct grid_task_info info;
    GRID_TRY(cli_describe(cli, task, &info));
    if (!info.signature[0] && count == 0 && isatty(STDIN_FILENO))
        cli_note("reading the input from the terminal; end it with Ctrl-D");

    struct grid_buffer input = {0};
    struct grid_reply *reply = NULL;
    enum grid_status status = grid_input_gather(info.signature, words, count, &input);
    cli->misused = status == GRID_ERR_INVALID;
    if (status == GRID_OK)
        status = await(cli, info.pinned_name, grid_buffer_bytes(&input), &reply);
    if (status == GRID_OK)
        status = cli_print_result(info.signature, grid_reply_bytes(reply));
    grid_reply_free(reply);
    grid_buffer_fini(&input);
    return status;
}

enum grid_status cli_call(struct cli *cli)
{
    return cli_call_task(cli, cli->words[0], cli->words + 1, cli->word_count - 1);
}
