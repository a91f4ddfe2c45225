/* Help, the manual page and shell completion. */
#include "commands.h"

static const char notes[] =
    "GRID_HOME (default ~/.local/state/grid) holds your keys and the local node's data. "
    "Commands go\n"
    "to the cluster that --credential or GRID_CREDENTIAL names, or else to the local node.\n"
    "Durations read 500ms, 30s or 5m, and sizes 64KiB or 1MiB.\n"
    "\n"
    "Exit status: 0 done; 1 the task failed or the request was refused; 2 wrong usage; 3 nothing\n"
    "there; 4 the task crashed; 5 timed out; 6 no node reachable, or the outcome is unknown.\n";

void cli_print_overview(const char *group, FILE *out)
{
    fprintf(out, "Usage: grid COMMAND [ARGUMENT...] [OPTION...]\n\nCommands:\n");
    cli_each_command (command)
        if (strncmp(command->name, group, strlen(group)) == 0)
            fprintf(out, "  %-18s %s\n", command->name, command->summary);
    fprintf(out, "\ngrid help COMMAND gives its options and an example.\n");
    if (!*group)
        fprintf(out, "\n%s", notes);
}

void cli_print_command_help(const struct cli_command *command)
{
    struct grid_option options[CLI_OPTIONS_MAX];
    cli_command_options(command, options);
    printf("Usage: grid %s %s%s[OPTION...]\n\n%s.\n", command->name, command->arguments,
           *command->arguments ? " " : "", command->summary);
    if (command->details)
        printf("%s\n", command->details);
    printf("\nOptions:\n");
    grid_options_print_help(options, stdout);
    printf("\nExample:\n  %s\n", command->example);
}

enum grid_status cli_version(struct cli *cli)
{
    (void)cli;
    puts("grid " GRID_VERSION);
    return GRID_OK;
}

/* Prints `before` as it is, then text in which roff must find no request and no hyphen. */
static void roff(const char *before, const char *text)
{
    printf("%s\\&", before);
    for (; *text; text++) {
        if (*text == '-')
            putchar('\\');
        putchar(*text);
        if (*text == '\n' && text[1] != '\n')
            fputs("\\&", stdout);
    }
}

static void print_manual_entry(const struct cli_command *command)
{
    struct grid_option options[CLI_OPTIONS_MAX];
    cli_command_options(command, options);
    roff("\n.SS grid ", command->name);
    roff(" ", command->arguments);
    roff("\n", command->summary);
    roff(".\n", command->details ? command->details : "");
    for (const struct grid_option *option = options; option->name; option++) {
        roff("\n.TP\n\\fB\\-\\-", option->name);
        roff("\\fR ", option->value_name ? option->value_name : "");
        roff("\n", option->help);
    }
    roff("\n.PP\nExample: \\fB", command->example);
    printf("\\fR");
}

static enum grid_status print_manual(struct cli *cli)
{
    (void)cli;
    roff(".TH GRID 1 \"\" \"grid " GRID_VERSION
         "\"\n.SH NAME\ngrid \\- run signed native code on a grid\n"
         ".SH SYNOPSIS\n\\fBgrid\\fR COMMAND [ARGUMENT...] [OPTION...]\n.SH DESCRIPTION\n",
         notes);
    printf("\n.SH COMMANDS");
    cli_each_command (command)
        print_manual_entry(command);
    putchar('\n');
    return GRID_OK;
}

/* Both shells' scripts put the choices into a variable, by the words that come before. */
static void print_choosing(void)
{
    printf("    case $before in\n    'completion ') choices='bash zsh' ;;\n");
    cli_each_command (command) {
        struct grid_option options[CLI_OPTIONS_MAX];
        cli_command_options(command, options);
        printf("    '%s '*) [[ $word == -* ]] && choices='", command->name);
        for (const struct grid_option *option = options; option->name; option++)
            printf(" --%s", option->name);
        printf("' ;;\n");
    }
    printf("    *) before=${before#help }\n        for name in");
    cli_each_command (command)
        printf(" '%s'", command->name);
    printf("; do\n"
           "        [[ $name == \"$before\"* ]] && name=${name#\"$before\"} && choices+=\" "
           "${name%%%% *}\"\n"
           "    done ;;\n    esac\n");
}

/* Where no choice fits, the shell offers file names. zsh's may be sourced, or loaded from fpath. */
static enum grid_status print_completion(struct cli *cli)
{
    bool zsh = strcmp(cli->args[0], "zsh") == 0;
    if (!zsh && strcmp(cli->args[0], "bash") != 0)
        return cli_fail_usage(cli, "unknown shell '%s': expected bash or zsh", cli->args[0]);
    fputs(zsh ? "#compdef grid\n_grid() {\n    local word=$words[CURRENT] before= choices= name i\n"
                "    for ((i = 2; i < CURRENT; i++)); do before+=\"$words[i] \"; done\n"
              : "_grid() {\n    local word=${COMP_WORDS[COMP_CWORD]} before= choices= name i\n"
                "    for ((i = 1; i < COMP_CWORD; i++)); do before+=\"${COMP_WORDS[i]} \"; done\n",
          stdout);
    print_choosing();
    fputs(zsh ? "    if [[ $choices ]]; then compadd -- ${=choices}; else _files; fi\n}\n"
                "if [[ $funcstack[1] == _grid ]]; then _grid; else compdef _grid grid; fi\n"
              : "    COMPREPLY=($(compgen -W \"$choices\" -- \"$word\"))\n}\n"
                "complete -o default -F _grid grid\n",
          stdout);
    return GRID_OK;
}

/* clang-format off */
const struct cli_command cli_help_commands[] = {
    {"manual", "", 0, 0, print_manual, 0, "",
     "Print the manual page, in roff", NULL,
     "grid manual | man -l -"},
    {"completion", "bash | zsh", 1, 1, print_completion, 0, "",
     "Print a shell's completion script", NULL,
     "source <(grid completion bash)"},
    {"version", "", 0, 0, cli_version, 0, "",
     "Print the version", NULL,
     "grid version"},
    {0},
};
/* clang-format on */
