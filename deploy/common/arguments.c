#include "arguments.h"

#include <unistd.h>

#include "base/cgroup.h"
#include "terminal.h"
#include "wire/arguments.h"

enum grid_status cli_read_priority(struct cli *cli, int *priority)
{
    union grid_scalar number = {.i64 = 0};
    if (cli->priority && (grid_scalar_parse(cli->priority, GRID_I64, &number) ||
                          number.i64 < GRID_PRIORITY_MIN || number.i64 > GRID_PRIORITY_MAX))
        return cli_fail_usage(cli, "invalid --priority '%s': expected a whole number from %d to %d",
                              cli->priority, GRID_PRIORITY_MIN, GRID_PRIORITY_MAX);
    *priority = (int)number.i64;
    return GRID_OK;
}

enum grid_status cli_read_id(struct cli *cli, const char *text, uint64_t *id)
{
    if (grid_count_parse(text, id) != GRID_OK || *id == 0)
        return cli_fail_usage(cli, "invalid id '%s': expected the number that the grid gave", text);
    return GRID_OK;
}

/* It is held as it was read, as it is encoded, and in shared memory. */
size_t cli_call_input_limit(void)
{
    uint64_t third = grid_usable_memory(grid_cgroup_read_limits("/proc/self")) / 3;
    return GRID_MAX(third & ~(uint64_t)((1 << 20) - 1), GRID_BODY_MAX);
}

enum grid_status cli_read_input(struct cli *cli, const char *signature, size_t place, size_t limit,
                                struct grid_buffer *input)
{
    if (!signature[0] && cli->arg_count == place && isatty(STDIN_FILENO))
        cli_note("reading from the terminal; end with Ctrl-D");
    return cli_misuse_if_invalid(
        cli, grid_input_gather(signature, cli->args + place, cli->arg_count - place, limit, input));
}

enum grid_status cli_join_data(struct cli *cli)
{
    static struct grid_buffer names;
    for (size_t i = 0; i < cli->with.count; i++)
        grid_buffer_printf(&names, "%s%s", i ? "," : "", cli->with.items[i]);
    cli->data = names.end ? grid_buffer_text(&names) : NULL;
    return grid_buffer_status(&names);
}
