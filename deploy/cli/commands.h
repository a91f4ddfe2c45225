/* All the commands: finding and running one, and their help. */
#pragma once

#include "deploy/common/command.h"

/* In the order in which help lists them. It ends with NULL. */
extern const struct cli_command *const cli_command_tables[];

/* Declares `command` and visits each. A break leaves only one table. */
#define cli_each_command(command)                                                                 \
    for (const struct cli_command *const *command##_table = cli_command_tables; *command##_table; \
         command##_table++)                                                                       \
        for (const struct cli_command *command = *command##_table; command->name; command++)

/* dispatch.c */

/* Finds the command, parses the rest and runs it. `arguments` is without the program's name. It is
 * reordered, and must outlive `cli`. */
enum grid_status cli_dispatch(struct cli *cli, char **arguments, size_t count);

/* help.c */

extern const struct cli_command cli_help_commands[];

/* Lists the commands whose names start with `group`. */
void cli_print_overview(const char *group, FILE *out);
void cli_print_command_help(const struct cli_command *command);
cli_run cli_version;
