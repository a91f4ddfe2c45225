/* grid run: one task of a module that is not pushed, on the grid or in this process's place. */
#include "commands.h"

#include <stdlib.h>
#include <unistd.h>

#include "deploy/services/call.h"
#include "ring/launch.h"

/* A debugger that was watching this process still is. */
enum grid_status cli_become_worker(struct cli *cli, const char *mode, const char *module,
                                   char *const *arguments, size_t count)
{
    GRID_CLEANUP(grid_argv_fini) struct grid_argv command = {0};
    struct grid_path worker;
    if (cli->timeout_ms || cli->data)
        return cli_fail_usage(cli, "--%s takes a node: leave it or --%s out",
                              cli->data ? "with" : "timeout", cli->under ? "under" : "local");
    GRID_TRY(grid_path_installed(&worker, GRID_WORKER_PATH));
    if (cli->credential)
        setenv("GRID_CREDENTIAL", cli->credential, 1);
    grid_argv_add_words(&command, cli->under ? cli->under : "");
    grid_argv_add(&command, "%s", worker.text);
    grid_argv_add(&command, "%s", mode);
    grid_argv_add(&command, "%s", module);
    for (size_t i = 0; i < count; i++)
        grid_argv_add(&command, "%s", arguments[i]);
    char **words = grid_argv_array(&command);
    if (!words)
        return grid_fail_memory();
    execvp(words[0], words);
    return grid_fail_errno("cannot run %s", words[0]);
}

static enum grid_status run_locally(struct cli *cli)
{
    struct grid_path module;
    if (cli_is_source(cli->args[0])) {
        GRID_TRY(cli_choose_scratch(&module, ".so"));
        GRID_TRY(cli_compile(cli, cli->args, 1, module.text, true));
    } else {
        GRID_TRY(grid_path_format(&module, "%s", cli->args[0]));
    }
    return cli_become_worker(cli, "local", module.text, cli->args + 1, cli->arg_count - 1);
}

enum grid_status cli_run_source(struct cli *cli)
{
    if (cli_is_source(cli->args[1]) && access(cli->args[1], F_OK) == 0)
        return cli_fail_usage(
            cli, "expected a task after the source: name more sources, such as %s, after --",
            cli->args[1]);
    if (cli->local || cli->under)
        return run_locally(cli);
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer name = {0};
    GRID_TRY(cli_upload_unlabelled(cli, cli->args[0], cli->args[1], &name));
    return cli_call_task(cli, grid_buffer_text(&name), 2);
}
