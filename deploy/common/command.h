/* A command is a row of a table in its folder's commands.c. Parsing, help, the manual page and
 * completion all come from those rows, and from the one table of options. This header also brings
 * what commands read their input and print with. */
#pragma once

#include "arguments.h"
#include "files.h"
#include "report.h"
#include "terminal.h"

typedef enum grid_status cli_run(struct cli *cli);

enum cli_trait {
    CLI_CONNECTS = 1,
    CLI_COMPILES = 2, /* words after "--" are for the compiler */
    CLI_SETTINGS = 4  /* it takes a node's settings as options */
};

enum { CLI_ANY = 1 << 30 };

struct cli_command {
    const char *name;
    const char *arguments;
    size_t least, most;
    cli_run *run;
    unsigned traits;
    const char *options; /* its own, separated by spaces: NAME, or NAME:VALUE for a later row */
    const char *summary;
    const char *details;
    const char *example;
};

/* Every option of every command. It ends with a row that has no name, as a table of commands does.
 */
extern const struct grid_option cli_options[];

enum { CLI_OPTIONS_MAX = 64 };

/* Fills `table` with all the options that a command takes. */
void cli_command_options(const struct cli_command *command,
                         struct grid_option table[CLI_OPTIONS_MAX]);
