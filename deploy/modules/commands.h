/* The commands that build, push and debug modules, and the parts of them that others use. */
#pragma once

#include "deploy/common/command.h"
#include "module/manifest.h"

extern const struct cli_command cli_build_commands[], cli_push_commands[], cli_replay_commands[],
    cli_module_commands[];

/* build.c */
cli_run cli_new, cli_build;

/* Compiles the sources with cli->flags. Unless `for_debugger`, the result is the same wherever they
 * lie, so that pushing them twice pushes the same bytes. */
enum grid_status cli_compile(const struct cli *cli, char *const *sources, size_t count,
                             const char *output, bool for_debugger);

/* `package` is the one that has its program. */
enum grid_status cli_run_tool(struct grid_argv *command, const char *package);
enum grid_status cli_read_manifest(const char *path, struct grid_manifest *manifest);

/* carried_libraries.c */
cli_run cli_carry;

/* Puts libraries in a module. It rewrites the file, which a failure leaves as it was. */
enum grid_status cli_carry_in(const char *module, char *const *paths, size_t count);

/* push.c */
cli_run cli_push;

/* Signs and uploads a module with no label, and gives the name of one of its tasks. */
enum grid_status cli_upload_unlabelled(struct cli *cli, const char *path, const char *task,
                                       struct grid_buffer *name);

/* replay.c */
cli_run cli_replay;

/* run.c */
cli_run cli_run_source;

/* Runs grid-worker in this process's place, under any --under. It returns only a failure. */
enum grid_status cli_become_worker(struct cli *cli, const char *mode, const char *module,
                                   char *const *arguments, size_t count);

/* versions.c */
cli_run cli_module_list, cli_module_show, cli_module_activate, cli_module_rollback,
    cli_module_remove;
