/* The cache commands. */
#include "commands.h"

#include <inttypes.h>
#include <unistd.h>

#include "line_batches.h"
#include "listen.h"

enum { NAMED_MAX = 10 };

static uint64_t unmet_count; /* lines that missed, or whose condition did not hold */

static enum grid_status read_put_options(struct cli *cli, struct grid_put_options *options)
{
    *options = (struct grid_put_options){cli->ttl_ms, cli->stamp,
                                         cli->if_absent  ? GRID_PUT_IF_ABSENT
                                         : cli->if_newer ? GRID_PUT_IF_NEWER
                                         : cli->if_equal ? GRID_PUT_IF_EQUAL
                                                         : GRID_PUT_ALWAYS,
                                         grid_bytes_text(cli->if_equal)};
    if (cli->if_absent + cli->if_newer + (cli->if_equal != NULL) > 1)
        return grid_fail(GRID_ERR_INVALID, "give one of --if-absent, --if-newer and --if-equal");
    if (cli->if_newer && !cli->stamp)
        return grid_fail(GRID_ERR_INVALID, "--if-newer needs a --stamp to compare");
    return GRID_OK;
}

static enum grid_status need_key(struct cli *cli)
{
    return cli->arg_count > 1 ? GRID_OK : cli_fail_usage(cli, "a KEY is missing, or else --lines");
}

static enum grid_status admit_key(struct grid_bytes line, size_t place)
{
    (void)place;
    return line.size > 0 ? grid_check_size("the key", line.size, GRID_KEY_MAX) : GRID_ERR_EMPTY;
}

static struct grid_bytes key_of(struct grid_bytes line)
{
    const char *tab = memchr(line.data, '\t', line.size);
    return grid_bytes_of(line.data, tab ? (size_t)(tab - (const char *)line.data) : 0);
}

static enum grid_status admit_pair(struct grid_bytes line, size_t place)
{
    if (line.size > 0 && key_of(line).size == 0)
        return grid_fail(GRID_ERR_INVALID, "expected a key, a tab and a value");
    return admit_key(key_of(line), place);
}

static enum grid_status put_pairs(struct cli *cli, const struct grid_bytes *lines, size_t count,
                                  const void *options)
{
    static struct grid_bytes keys[CLI_BATCH_MAX], values[CLI_BATCH_MAX];
    static enum grid_status statuses[CLI_BATCH_MAX];
    for (size_t i = 0; i < count; i++) {
        keys[i] = key_of(lines[i]);
        values[i] = grid_bytes_from(lines[i], keys[i].size + 1);
    }
    grid_cache_put_batch(cli->client, cli->args[0], keys, values, count, options, statuses);
    for (size_t i = 0; i < count; i++) {
        if (statuses[i] == GRID_ERR_CONFLICT && ++unmet_count <= NAMED_MAX)
            cli_note("not stored: %.*s", GRID_SHOW(keys[i]));
        if (statuses[i] != GRID_OK && statuses[i] != GRID_ERR_CONFLICT)
            return statuses[i];
    }
    return GRID_OK;
}

enum grid_status cli_cache_put(struct cli *cli)
{
    struct grid_put_options options;
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer value = {0};
    GRID_TRY(cli_misuse(cli, read_put_options(cli, &options)));
    if (cli->lines) {
        GRID_TRY(
            cli_send_lines(cli, &(struct cli_batcher){"put", admit_pair, put_pairs, &options}));
        if (unmet_count == 0)
            return GRID_OK;
        return grid_fail(GRID_ERR_CONFLICT,
                         "the condition did not hold for %" PRIu64 " of the lines", unmet_count);
    }
    GRID_TRY(need_key(cli));
    GRID_TRY(cli_read_input(cli, "", 2, GRID_BODY_MAX, &value));
    return cli_misuse_if_invalid(cli, grid_cache_put(cli->client, cli->args[0],
                                                     grid_bytes_text(cli->args[1]),
                                                     grid_buffer_bytes(&value), &options));
}

static enum grid_status print_entry(struct cli *cli, enum grid_status status,
                                    const struct grid_entry **entry)
{
    if (status == GRID_ERR_EMPTY)
        return grid_fail(status, "the key '%s' is not in the channel '%s'", cli->args[1],
                         cli->args[0]);
    GRID_TRY(cli_misuse_if_invalid(cli, status));
    struct grid_bytes value = (*entry)->value;
    if (cli->label)
        dprintf(STDOUT_FILENO, "%" PRIu64 "\t", (*entry)->stamp);
    status = cli_print_text(value);
    cli_end_result(value);
    grid_entry_free(*entry);
    return status;
}

static enum grid_status get_keys(struct cli *cli, const struct grid_bytes *keys, size_t count,
                                 const void *options)
{
    static const struct grid_entry *entries[CLI_BATCH_MAX];
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    GRID_TRY(grid_cache_get_batch(cli->client, cli->args[0], keys, count, options, entries));
    for (size_t i = 0; i < count; i++) {
        unmet_count += !entries[i];
        if (!entries[i])
            continue;
        grid_buffer_append(&text, keys[i]);
        grid_buffer_printf(&text, cli->label ? "\t%" PRIu64 "\t" : "\t", entries[i]->stamp);
        grid_buffer_append(&text, entries[i]->value);
        grid_buffer_append(&text, grid_bytes_text("\n"));
        grid_entry_free(entries[i]);
    }
    return cli_print_buffer(&text);
}

enum grid_status cli_cache_get(struct cli *cli)
{
    const struct grid_entry *entry;
    struct grid_get_options options = {cli->loader, cli->ttl_ms, cli->timeout_ms};
    if (cli->ttl_ms && !cli->loader)
        return cli_fail_usage(cli, "--ttl is for what --load loads");
    if (cli->lines) {
        GRID_TRY(
            cli_send_lines(cli, &(struct cli_batcher){"looked up", admit_key, get_keys, &options}));
        if (unmet_count == 0)
            return GRID_OK;
        return grid_fail(GRID_ERR_EMPTY, "%" PRIu64 " of the keys are not in the cache",
                         unmet_count);
    }
    GRID_TRY(need_key(cli));
    struct grid_bytes key = grid_bytes_text(cli->args[1]);
    return print_entry(cli, grid_cache_get(cli->client, cli->args[0], key, &options, &entry),
                       &entry);
}

enum grid_status cli_cache_extract(struct cli *cli)
{
    const struct grid_entry *entry;
    struct grid_bytes key = grid_bytes_text(cli->args[1]);
    return print_entry(cli, grid_cache_extract(cli->client, cli->args[0], key, &entry), &entry);
}

enum grid_status cli_cache_invalidate(struct cli *cli)
{
    return cli_misuse_if_invalid(cli,
                                 grid_cache_invalidate(cli->client, cli->args[0],
                                                       grid_bytes_text(cli->args[1]), cli->stamp));
}

enum grid_status cli_cache_clear(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_cache_stats, cli->client, cli->args[0]));
    uint64_t count = cli_number(report, "entries");
    GRID_TRY(
        cli_confirm(cli, "dropping %" PRIu64 " entries of the channel '%s'", count, cli->args[0]));
    return grid_cache_clear(cli->client, cli->args[0]);
}

enum grid_status cli_cache_listen(struct cli *cli)
{
    struct grid_listener *listener;
    return cli_listen(cli, grid_cache_listen(cli->client, cli->args[0], NULL, &listener),
                      &listener);
}

enum grid_status cli_cache_stats(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(
        cli_fetch(&report, grid_cache_stats, cli->client, cli->arg_count ? cli->args[0] : NULL));
    if (cli->arg_count > 0 || cli->json)
        return cli_print_fields(cli, report);
    json_auto_t *channels = json_incref(json_object_get(report, "channels"));
    json_object_del(report, "channels");
    cli_print_fields(cli, report);
    if (json_array_size(channels) > 0)
        putchar('\n');
    return cli_print_report(cli, channels, channels,
                            "channel entries size hits misses loads evictions", NULL);
}
