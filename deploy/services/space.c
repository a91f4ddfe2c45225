/* The space commands. */
#include "commands.h"

#include <inttypes.h>

#include "base/text.h"
#include "line_batches.h"
#include "listen.h"
#include "wire/value.h"

enum { HOLD_TICK_MS = 250 };

static struct grid_value values[CLI_BATCH_MAX];
static struct grid_buffer memories[CLI_BATCH_MAX];
static uint64_t ids[CLI_BATCH_MAX];

static enum grid_status parse_tuple(struct grid_bytes text, size_t place)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer encoded = {0};
    grid_buffer_fini(&memories[place]);
    GRID_TRY(grid_json_parse(text, &memories[place], &values[place]));
    if (values[place].kind < GRID_VALUE_ARRAY)
        return grid_fail(GRID_ERR_INVALID, "a tuple must be an array or an object");
    return grid_tuple_encode(&encoded, values[place], "the tuple", GRID_TUPLE_MAX);
}

static enum grid_status admit(struct grid_bytes line, size_t place)
{
    return grid_text_trim(line).size > 0 ? parse_tuple(line, place) : GRID_ERR_EMPTY;
}

static enum grid_status write_parsed(struct cli *cli, const struct grid_bytes *unused, size_t count,
                                     const void *options)
{
    (void)unused;
    GRID_TRY(grid_space_write_batch(cli->client, cli->args[0], values, count, options, ids));
    for (size_t i = 0; i < count && cli->ids; i++)
        printf("%" PRIu64 "\n", ids[i]);
    fflush(stdout);
    return GRID_OK;
}

static enum grid_status read_json(struct cli *cli, struct grid_buffer *text)
{
    if (cli->arg_count > 1 && strcmp(cli->args[1], "-") == 0)
        cli->arg_count = 1;
    return cli_read_input(cli, "", 1, GRID_BODY_MAX, text);
}

/* After a gap the tuple may have gone with a lost connection, and is then written again. */
static enum grid_status keep_written(struct cli *cli, struct grid_listener *listener,
                                     const struct grid_write_options *options)
{
    GRID_TRY(write_parsed(cli, NULL, 1, options));
    cli_catch_interruptions();
    fputs("holding\n", stderr);
    enum grid_status last_received = GRID_OK;
    for (bool may_be_gone = false; !cli_interruption();) {
        const struct grid_event *event;
        enum grid_status received = grid_listener_next(listener, HOLD_TICK_MS, &event);
        if (received == GRID_OK && event->id == ids[0])
            return grid_fail(GRID_ERR_EMPTY, "the tuple was taken or cancelled");
        if (received != GRID_OK && received != GRID_ERR_EMPTY)
            GRID_TRY(cli_retry_if_transient(received, last_received));
        last_received = received;
        may_be_gone |= event && event->kind == GRID_EVENT_GAP;
        enum grid_status status =
            may_be_gone ? grid_space_renew(cli->client, cli->args[0], ids[0], options->ttl_ms)
                        : GRID_OK;
        may_be_gone =
            (status == GRID_ERR_EXPIRED ? write_parsed(cli, NULL, 1, options) : status) != GRID_OK;
    }
    return GRID_OK;
}

static enum grid_status hold(struct cli *cli, const struct grid_write_options *options)
{
    struct grid_listener *listener;
    GRID_TRY(grid_space_notify(cli->client, cli->args[0], GRID_MATCH_EQ(values[0]),
                               GRID_EVENT_TAKE | GRID_EVENT_CANCEL, NULL, &listener));
    enum grid_status status = keep_written(cli, listener, options);
    grid_listener_cancel(listener);
    return status;
}

enum grid_status cli_space_write(struct cli *cli)
{
    struct grid_write_options options = {cli->hold ? GRID_WHILE_CONNECTED : cli->ttl_ms,
                                         cli->is_volatile};
    if (cli->hold && (cli->ttl_ms || cli->lines))
        return cli_fail_usage(cli, "--hold is for one tuple, with no --ttl");
    if (cli->lines)
        return cli_send_lines(cli, &(struct cli_batcher){"written", admit, write_parsed, &options});
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    GRID_TRY(read_json(cli, &text));
    GRID_TRY(cli_misuse_if_invalid(cli, parse_tuple(grid_buffer_bytes(&text), 0)));
    return cli_misuse_if_invalid(cli, cli->hold ? hold(cli, &options)
                                                : write_parsed(cli, NULL, 1, &options));
}

/* With none given, it matches anything. */
static enum grid_status read_template(struct cli *cli, struct grid_value *pattern)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    *pattern = grid_null();
    if (cli->arg_count < 2)
        return GRID_OK;
    GRID_TRY(read_json(cli, &text));
    return cli_misuse_if_invalid(cli,
                                 grid_json_parse(grid_buffer_bytes(&text), &memories[0], pattern));
}

static enum grid_status print_tuple(const struct cli *cli, const struct grid_tuple *tuple)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer line = {0};
    if (cli->ids)
        grid_buffer_printf(&line, "%" PRIu64 "\t", tuple->id);
    GRID_TRY(grid_within(grid_json_print(&line, tuple->value), "the tuple %" PRIu64, tuple->id));
    grid_buffer_append(&line, grid_bytes_text("\n"));
    return cli_print_buffer(&line);
}

struct reading {
    const struct cli *cli;
    uint64_t count;
};

static enum grid_status on_read(void *context, const struct grid_tuple *tuple)
{
    struct reading *reading = context;
    GRID_TRY(print_tuple(reading->cli, tuple));
    return ++reading->count == reading->cli->count ? GRID_ERR_CANCELLED : GRID_OK;
}

enum grid_status cli_space_read(struct cli *cli)
{
    struct grid_value pattern;
    struct grid_tuple *tuple;
    struct reading reading = {cli};
    GRID_TRY(read_template(cli, &pattern));
    GRID_TRY(cli_misuse_if_invalid(
        cli, grid_space_read(cli->client, cli->args[0], pattern,
                             &(struct grid_find_options){(int64_t)cli->wait_ms}, &tuple)));
    enum grid_status status =
        cli->all || cli->count > 1
            ? grid_space_read_all(cli->client, cli->args[0], pattern, on_read, &reading)
            : GRID_OK;
    if (status == GRID_OK && reading.count == 0)
        status = print_tuple(cli, tuple);
    grid_tuple_free(tuple);
    return cli->count && reading.count == cli->count ? GRID_OK : status;
}

static enum grid_status print_and_confirm(const struct cli *cli, struct grid_tuple **tuples,
                                          size_t count)
{
    struct grid_outcome printing = {GRID_OK};
    size_t printed = 0;
    while (printed < count && printing.status == GRID_OK) {
        grid_outcome_keep(&printing, print_tuple(cli, tuples[printed]));
        printed += printing.status == GRID_OK;
    }
    for (size_t i = printed; i < count; i++)
        grid_tuple_free(tuples[i]);
    GRID_TRY(grid_within(grid_tuple_confirm_batch(tuples, printed),
                         "what was printed may be taken again"));
    return grid_outcome_raise(&printing);
}

/* What is taken without a lease is not printed. It waits only for the first. */
static enum grid_status take(struct cli *cli, struct grid_value pattern,
                             struct grid_find_options options, uint64_t wanted, uint64_t *taken)
{
    static struct grid_tuple *tuples[CLI_BATCH_MAX];
    for (*taken = 0; *taken < wanted; options.wait_ms = 0) {
        size_t count;
        enum grid_status status =
            grid_space_take_batch(cli->client, cli->args[0], pattern, &options, tuples,
                                  GRID_MIN(wanted - *taken, CLI_BATCH_MAX), &count);
        if (status == GRID_ERR_EMPTY && *taken > 0)
            break;
        GRID_TRY(cli_misuse_if_invalid(cli, status));
        *taken += count;
        if (!options.confirm)
            GRID_TRY(print_and_confirm(cli, tuples, count));
        while (options.confirm && count > 0)
            grid_tuple_free(tuples[--count]);
    }
    return GRID_OK;
}

enum grid_status cli_space_take(struct cli *cli)
{
    struct grid_value pattern;
    struct grid_find_options options = {(int64_t)cli->wait_ms, GRID_WHILE_CONNECTED};
    uint64_t wanted = cli->count ? cli->count : cli->all ? UINT64_MAX : 1, taken;
    GRID_TRY(read_template(cli, &pattern));
    signal(SIGPIPE, SIG_IGN); /* so that what cannot be written is given back */
    return take(cli, pattern, options, wanted, &taken);
}

static enum grid_status count_matches(struct cli *cli, struct grid_value *pattern, uint64_t *count)
{
    GRID_TRY(read_template(cli, pattern));
    return cli_misuse_if_invalid(cli, grid_space_count(cli->client, cli->args[0], *pattern, count));
}

enum grid_status cli_space_count(struct cli *cli)
{
    struct grid_value pattern;
    uint64_t count;
    GRID_TRY(count_matches(cli, &pattern, &count));
    printf("%" PRIu64 "\n", count);
    return GRID_OK;
}

enum grid_status cli_space_purge(struct cli *cli)
{
    struct grid_value pattern;
    uint64_t count;
    GRID_TRY(count_matches(cli, &pattern, &count));
    if (count > 0) {
        GRID_TRY(
            cli_confirm(cli, "deleting %" PRIu64 " tuples of the space '%s'", count, cli->args[0]));
        GRID_TRY(take(cli, pattern, (struct grid_find_options){.confirm = true}, count, &count));
    }
    printf("%" PRIu64 "\n", count);
    return GRID_OK;
}

static enum grid_status as_nothing_there(enum grid_status status)
{
    return status == GRID_ERR_EXPIRED ? GRID_ERR_EMPTY : status;
}

enum grid_status cli_space_renew(struct cli *cli)
{
    uint64_t id;
    GRID_TRY(cli_read_id(cli, cli->args[1], &id));
    if (!cli->ttl_ms)
        return cli_fail_usage(cli, "--ttl is missing: for how long?");
    return as_nothing_there(grid_space_renew(cli->client, cli->args[0], id, cli->ttl_ms));
}

enum grid_status cli_space_cancel(struct cli *cli)
{
    uint64_t id;
    GRID_TRY(cli_read_id(cli, cli->args[1], &id));
    return as_nothing_there(grid_space_cancel(cli->client, cli->args[0], id));
}

static enum grid_status read_kinds(const struct grid_texts *names, unsigned *kinds)
{
    for (size_t i = 0; i < names->count; i++) {
        unsigned kind = GRID_EVENT_RETURN;
        while (kind >= GRID_EVENT_WRITE && strcmp(names->items[i], cli_event_name(kind)) != 0)
            kind /= 2;
        if (kind < GRID_EVENT_WRITE)
            return grid_fail(
                GRID_ERR_INVALID,
                "invalid --event '%s': expected write, take, expiry, renewal, cancel or return",
                names->items[i]);
        *kinds |= kind;
    }
    return GRID_OK;
}

enum grid_status cli_space_notify(struct cli *cli)
{
    struct grid_value pattern;
    struct grid_listener *listener;
    unsigned kinds = 0;
    GRID_TRY(cli_misuse(cli, read_kinds(&cli->events, &kinds)));
    GRID_TRY(read_template(cli, &pattern));
    return cli_listen(cli,
                      grid_space_notify(cli->client, cli->args[0], pattern, kinds, NULL, &listener),
                      &listener);
}

enum grid_status cli_space_list(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_space_list, cli->client));
    return cli_print_report(cli, report, report, "space tuples taken size waiters listeners",
                            "there is no space: grid space write makes one");
}
