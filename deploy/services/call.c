/* grid call. */
#include "call.h"

#include <unistd.h>

#include "base/text.h"
#include "commands.h"
#include "deploy/common/arguments.h"
#include "deploy/common/progress.h"
#include "deploy/common/terminal.h"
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
                                        .on_progress = cli_progress_wanted() ? on_progress : NULL,
                                        .data = cli->data,
                                        .node = cli->on_node};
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

enum grid_status cli_call_with(struct cli *cli, struct grid_task_info *info,
                               struct grid_bytes input)
{
    struct grid_reply *reply;
    GRID_TRY(await(cli, info->pinned_name, input, &reply));
    enum grid_status status = cli_print_result(info->signature, grid_reply_bytes(reply));
    grid_reply_free(reply);
    return status;
}

static size_t failed_count; /* of the nodes, with --all-nodes */

static void print_nodes_result(void *context, const char *node, enum grid_status status,
                               struct grid_reply *reply)
{
    const struct grid_task_info *info = context;
    struct grid_buffer line = {0};
    struct grid_bytes result = reply ? grid_reply_bytes(reply) : GRID_NO_BYTES;
    grid_text_escape(&line, grid_bytes_text(node), "");
    grid_buffer_printf(&line, "\t");
    if (status == GRID_OK && info->signature[0]) {
        status = grid_result_print(result, info->signature, &line);
    } else {
        grid_buffer_append(&line, result);
        grid_buffer_printf(&line, "%s", line.end && line.memory[line.end - 1] == '\n' ? "" : "\n");
    }
    if (status == GRID_OK)
        fwrite(line.memory, 1, line.end, stdout);
    else
        cli_note("%s: %s", node, grid_last_error());
    failed_count += status != GRID_OK;
    grid_buffer_fini(&line);
}

static enum grid_status call_all(struct cli *cli, struct grid_task_info *info,
                                 struct grid_bytes input)
{
    struct grid_call_options options = {.timeout_ms = cli->timeout_ms,
                                        .fresh = cli->fresh,
                                        .on_output = cli_pass_output,
                                        .context = info,
                                        .data = cli->data};
    if (cli->on_node)
        return cli_misuse(cli, grid_fail(GRID_ERR_INVALID, "give --node or --all-nodes, not both"));
    enum grid_status status =
        grid_call_all(cli->client, info->pinned_name, input, &options, print_nodes_result);
    cli->reported = failed_count > 0;
    return status;
}

enum grid_status cli_describe(struct cli *cli, const char *task, struct grid_task_info *info)
{
    return cli_misuse_if_invalid(cli, grid_describe(cli->client, task, info));
}

enum grid_status cli_call_task(struct cli *cli, const char *task, size_t place)
{
    struct grid_task_info info;
    struct grid_buffer input = {0};
    GRID_TRY(cli_describe(cli, task, &info));
    enum grid_status status =
        cli_read_input(cli, info.signature, place, cli_call_input_limit(), &input);
    if (status == GRID_OK)
        status = cli->all ? call_all(cli, &info, grid_buffer_bytes(&input))
                          : cli_call_with(cli, &info, grid_buffer_bytes(&input));
    grid_buffer_fini(&input);
    return status;
}

enum grid_status cli_call(struct cli *cli)
{
    return cli_call_task(cli, cli->args[0], 1);
}
