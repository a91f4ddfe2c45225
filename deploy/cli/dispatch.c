/* Finding the command among the arguments, parsing the rest, and running it. */
#include "commands.h"

#include "base/did_you_mean.h"

struct words {
    char **items;
    size_t count;
};

/* An option means the same in every command, so its value can be skipped before that is known. */
static bool takes_value(const char *word)
{
    const struct grid_option_set sets[] = {
        {.options = cli_options}, {.options = grid_settings_options}, {0}};
    const struct grid_option *option;
    void *values;
    return grid_option_find(sets, grid_bytes_text(word), "--", &option, &values) == GRID_OK &&
           option->kind != GRID_OPTION_FLAG;
}

/* Removes and returns the first word that is not part of an option, or "". */
static const char *take_name(struct words *words)
{
    for (size_t i = 0; i < words->count && strcmp(words->items[i], "--") != 0; i++) {
        const char *word = words->items[i];
        if (word[0] != '-') {
            memmove(&words->items[i], &words->items[i + 1], (--words->count - i) * sizeof(char *));
            return word;
        }
        i += takes_value(word);
    }
    return "";
}

static bool has_word(const struct words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return true;
    return false;
}

static bool is_group(const char *name)
{
    cli_each_command (command) {
        struct grid_bytes rest = grid_bytes_text(command->name);
        if (grid_bytes_skip(&rest, name) && grid_bytes_skip(&rest, " "))
            return true;
    }
    return false;
}

static enum grid_status find_command(const char *first, const char *second,
                                     const struct cli_command **found)
{
    char name[128];
    snprintf(name, sizeof name, "%s%s%s", first, *second ? " " : "", second);
    struct grid_guess guess = {.wrong = grid_bytes_text(name)};
    cli_each_command (command) {
        *found = command;
        if (strcmp(command->name, name) == 0)
            return GRID_OK;
        grid_guess_offer(&guess, command->name);
    }
    return grid_fail(GRID_ERR_INVALID, "unknown command '%s': %s", name,
                     grid_guess_text(&guess, "grid help lists them"));
}

static bool is_empty(const struct cli *cli, const struct grid_option *option)
{
    const void *member = (const char *)cli + option->offset;
    const struct grid_texts *texts = member;
    for (size_t i = 0; option->kind == GRID_OPTION_TEXTS && i < texts->count; i++)
        if (!*texts->items[i])
            return true;
    return option->kind == GRID_OPTION_TEXT && grid_option_given(option, cli) &&
           !**(const char *const *)member;
}

static bool holds_users_data(const struct grid_option *option)
{
    return option->offset == offsetof(struct cli, if_equal) ||
           option->offset == offsetof(struct cli, answer) ||
           option->offset == offsetof(struct cli, correlation);
}

/* An unset shell variable must not turn --prefix into every module, or --out into the root. */
static enum grid_status refuse_empty(const struct cli *cli)
{
    for (const struct grid_option *option = cli_options; option->name; option++)
        if (is_empty(cli, option) && !holds_users_data(option))
            return grid_fail(GRID_ERR_INVALID, "--%s is empty: give it a value, or leave it out",
                             option->name);
    return GRID_OK;
}

static enum grid_status parse(struct cli *cli, const struct cli_command *command,
                              struct words words)
{
    struct grid_option table[CLI_OPTIONS_MAX];
    struct grid_arguments arguments;
    cli_command_options(command, table);
    GRID_TRY(grid_options_parse((struct grid_option_set[]){{table, cli}, {0}}, words.items,
                                words.count, &arguments));
    GRID_TRY(refuse_empty(cli));
    cli->args = arguments.items;
    cli->arg_count = command->traits & CLI_COMPILES ? arguments.plain_count : arguments.count;
    cli->flags = arguments.items + cli->arg_count;
    cli->flag_count = arguments.count - cli->arg_count;
    if (cli->help || (cli->arg_count >= command->least && cli->arg_count <= command->most))
        return GRID_OK;
    if (cli->arg_count > command->most)
        grid_fail(GRID_ERR_INVALID, "unexpected argument '%s'", cli->args[command->most]);
    return grid_fail(GRID_ERR_INVALID, "%s\nusage: grid %s %s\nexample: %s",
                     cli->arg_count > command->most ? grid_last_error() : "an argument is missing",
                     command->name, command->arguments, command->example);
}

enum grid_status cli_dispatch(struct cli *cli, char **arguments, size_t count)
{
    struct words words = {arguments, count};
    const char *first = take_name(&words);
    bool wants_help = strcmp(first, "help") == 0;
    if (wants_help)
        first = take_name(&words);
    if (!*first && has_word(&words, "--version"))
        return cli_version(cli);

    const char *second = is_group(first) ? take_name(&words) : "";
    if (!*first || (is_group(first) && !*second)) {
        wants_help |= has_word(&words, "--help") || has_word(&words, "-h");
        cli_print_overview(first, wants_help ? stdout : stderr);
        cli->reported = cli->misused = !wants_help;
        return wants_help ? GRID_OK : GRID_ERR_INVALID;
    }

    const struct cli_command *command = NULL;
    cli->help = wants_help;
    GRID_TRY(cli_misuse(cli, find_command(first, second, &command)));
    GRID_TRY(cli_misuse(cli, parse(cli, command, words)));
    if (cli->help) {
        cli_print_command_help(command);
        return GRID_OK;
    }
    GRID_TRY(cli_join_data(cli));
    if (command->traits & CLI_CONNECTS)
        GRID_TRY(cli_connect(cli));
    return command->run(cli);
}
