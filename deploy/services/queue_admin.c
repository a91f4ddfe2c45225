/* The queue commands that look after channels. */
#include "commands.h"

#include <inttypes.h>

#include "base/did_you_mean.h"

enum { PEEK_MAX = 4096, SHOWN_MAX = 60, TABLE_ROWS_MAX = 20000 };

static int by_channel(const json_t *a, const json_t *b)
{
    return strverscmp(cli_text(a, "channel"), cli_text(b, "channel"));
}

/* Reads on until it has a table's worth of rows, or the last. */
static enum grid_status read_rows(struct cli *cli, uint64_t *cursor, json_t *rows)
{
    do {
        json_auto_t *page = NULL;
        GRID_TRY(cli_fetch(&page, grid_queue_list, cli->client, cursor));
        json_array_extend(rows, page);
    } while (*cursor && json_array_size(rows) < TABLE_ROWS_MAX);
    return GRID_OK;
}

/* As a part of one array. */
static void print_json_rows(json_t *rows, uint64_t *count)
{
    cli_each (row, rows) {
        fputs((*count)++ ? ",\n" : "[\n", stdout);
        json_dumpf(row, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    }
}

/* Very many channels come in several tables, each sorted, so that memory need not hold them all. */
enum grid_status cli_queue_list(struct cli *cli)
{
    uint64_t cursor = 0, printed_count = 0;
    do {
        json_auto_t *rows = json_array();
        GRID_TRY(read_rows(cli, &cursor, rows));
        cli_sort(rows, by_channel);
        if (cli->json && (cursor || printed_count > 0))
            print_json_rows(rows, &printed_count);
        else
            cli_print_report(cli, rows, rows,
                             "channel ready delayed leased dead takers paused task",
                             "there is no channel: grid queue put makes one");
    } while (cursor);
    if (printed_count > 0)
        puts("\n]");
    return GRID_OK;
}

/* Every name is a channel, so a typo is no error, and shows only as an idle channel. */
static enum grid_status fetch_and_note_if_idle(struct cli *cli, json_t **queue)
{
    static const char *const signs[] = {"ready",  "delayed", "leased", "dead",
                                        "takers", "put",     "acked"};
    GRID_TRY(cli_fetch(queue, grid_queue_stats, cli->client, cli->args[0]));
    for (size_t i = 0; i < GRID_COUNT(signs); i++)
        if (cli_number(*queue, signs[i]) > 0)
            return GRID_OK;
    if (!*cli_text(*queue, "task"))
        cli_note("nothing uses the channel '%s'; grid queue list shows the others",
                 cli_text(*queue, "channel"));
    return GRID_OK;
}

enum grid_status cli_queue_stats(struct cli *cli)
{
    json_auto_t *queue = NULL;
    GRID_TRY(fetch_and_note_if_idle(cli, &queue));
    return cli_print_fields(cli, queue);
}

/* A program gets the very bytes, and a person gets them escaped. */
static json_t *show(const struct cli *cli, struct grid_bytes bytes)
{
    if (!cli->json)
        return grid_json_string(bytes);
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
    grid_json_print(&text, grid_json_text_or_bytes(bytes));
    return json_loads(grid_buffer_text(&text), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static json_t *describe(const struct cli *cli, const struct grid_message *message)
{
    char id[24];
    snprintf(id, sizeof id, "%" PRIu64, message->id);
    struct grid_bytes body = {message->body.data, cli->json
                                                      ? message->body.size
                                                      : GRID_MIN(message->body.size, SHOWN_MAX)};
    return json_pack("{ss si si sI so so so so}", "id", id, "priority", message->priority,
                     "attempts", (int)message->attempts, "size", (json_int_t)message->body.size,
                     "body", show(cli, body), "reason",
                     grid_json_string(grid_bytes_text(message->reason)), "reply_to",
                     show(cli, grid_bytes_text(message->reply_to)), "correlation",
                     show(cli, grid_bytes_text(message->correlation)));
}

enum grid_status cli_queue_peek(struct cli *cli)
{
    static struct grid_message *messages[PEEK_MAX];
    size_t count;
    if (cli->count > PEEK_MAX)
        return cli_fail_usage(cli, "invalid --count %" PRIu64 ": expected %d at most", cli->count,
                              PEEK_MAX);
    GRID_TRY(grid_queue_peek(cli->client, cli->args[0], cli->dead, messages,
                             cli->count ? cli->count : 10, &count));
    json_auto_t *rows = json_array();
    bool has_replies = false;
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(rows, describe(cli, messages[i]));
        has_replies |= messages[i]->correlation[0] && !messages[i]->reply_to[0];
        grid_message_free(messages[i]);
    }
    return cli_print_report(cli, rows, rows,
                            cli->dead     ? "id attempts size body reason"
                            : has_replies ? "id correlation size body reason"
                                          : "id priority attempts size body",
                            NULL);
}

enum grid_status cli_queue_requeue(struct cli *cli)
{
    uint64_t id = 0, count;
    if (cli->arg_count > 1)
        GRID_TRY(cli_read_id(cli, cli->args[1], &id));
    GRID_TRY(grid_queue_requeue(cli->client, cli->args[0], id, &count));
    printf("%" PRIu64 "\n", count);
    return GRID_OK;
}

enum grid_status cli_queue_purge(struct cli *cli)
{
    json_auto_t *queue = NULL;
    GRID_TRY(fetch_and_note_if_idle(cli, &queue));
    uint64_t count = cli->dead ? cli_number(queue, "dead")
                               : cli_number(queue, "ready") + cli_number(queue, "delayed");
    if (count > 0) {
        GRID_TRY(cli_confirm(cli, "deleting %" PRIu64 " %s of the channel '%s'", count,
                             cli->dead ? "dead letters" : "waiting messages", cli->args[0]));
        GRID_TRY(grid_queue_purge(cli->client, cli->args[0], cli->dead, &count));
    }
    printf("%" PRIu64 "\n", count);
    return GRID_OK;
}

enum grid_status cli_queue_pause(struct cli *cli)
{
    json_auto_t *queue = NULL;
    GRID_TRY(fetch_and_note_if_idle(cli, &queue));
    return grid_queue_set(cli->client, cli->args[0], GRID_QUEUE_PAUSED, 1);
}

enum grid_status cli_queue_resume(struct cli *cli)
{
    json_auto_t *queue = NULL;
    GRID_TRY(cli_fetch(&queue, grid_queue_stats, cli->client, cli->args[0]));
    if (cli_is_true(queue, "paused"))
        return grid_queue_set(cli->client, cli->args[0], GRID_QUEUE_PAUSED, 0);
    cli_note("the channel '%s' is not paused", cli->args[0]);
    return GRID_OK;
}

enum grid_status cli_queue_bind(struct cli *cli)
{
    return grid_queue_bind(cli->client, cli->args[0], cli->args[1]);
}

enum grid_status cli_queue_unbind(struct cli *cli)
{
    json_auto_t *queue = NULL;
    GRID_TRY(cli_fetch(&queue, grid_queue_stats, cli->client, cli->args[0]));
    if (*cli_text(queue, "task"))
        return grid_queue_bind(cli->client, cli->args[0], NULL);
    cli_note("no task is bound to the channel '%s'", cli->args[0]);
    return GRID_OK;
}

static enum grid_status parse_switch(const char *text, uint64_t *value)
{
    bool on = false;
    GRID_TRY(grid_option_assign(&(struct grid_option){.name = "volatile", .kind = GRID_OPTION_FLAG},
                                &on, text));
    *value = on;
    return GRID_OK;
}

static const struct {
    const char *name;
    enum grid_status (*parse)(const char *text, uint64_t *value);
} settings[] = {
    [GRID_QUEUE_MAX_COUNT] = {"max-count", grid_count_parse},
    [GRID_QUEUE_MAX_SIZE] = {"max-size", grid_size_parse},
    [GRID_QUEUE_ATTEMPTS] = {"attempts", grid_count_parse},
    [GRID_QUEUE_BACKOFF_MS] = {"backoff", grid_duration_parse},
    [GRID_QUEUE_TTL_MS] = {"ttl", grid_duration_parse},
    [GRID_QUEUE_KEY_WINDOW_MS] = {"key-window", grid_duration_parse},
    [GRID_QUEUE_VOLATILE] = {"volatile", parse_switch},
};

static enum grid_status read_setting(const char *name, const char *text,
                                     enum grid_queue_setting *setting, uint64_t *value)
{
    struct grid_guess guess = {.wrong = grid_bytes_text(name)};
    for (*setting = 0; *setting < GRID_COUNT(settings); ++*setting) {
        grid_guess_offer(&guess, settings[*setting].name);
        if (strcmp(settings[*setting].name, name) != 0)
            continue;
        bool is_limit = *setting <= GRID_QUEUE_MAX_SIZE || *setting == GRID_QUEUE_TTL_MS;
        if (strcmp(text, "default") == 0 || (is_limit && strcmp(text, "none") == 0))
            return GRID_OK;
        GRID_TRY(grid_within(settings[*setting].parse(text, value), "invalid %s '%s'", name, text));
        if (*value == 0 && *setting != GRID_QUEUE_VOLATILE)
            return grid_fail(GRID_ERR_INVALID,
                             "invalid %s '%s': expected more than zero, or 'default'", name, text);
        return GRID_OK;
    }
    return grid_fail(GRID_ERR_INVALID, "unknown setting '%s': %s", name,
                     grid_guess_text(&guess, "grid help queue set lists them"));
}

enum grid_status cli_queue_set(struct cli *cli)
{
    enum grid_queue_setting setting;
    uint64_t value = 0;
    GRID_TRY(cli_misuse(cli, read_setting(cli->args[1], cli->args[2], &setting, &value)));
    return grid_queue_set(cli->client, cli->args[0], setting, value);
}
