/* The queue commands that move messages: put, take and request. */
#include "commands.h"

#include <grid/binding.h>
#include <inttypes.h>

#include "call.h"
#include "line_batches.h"

enum { REQUEST_WAIT_MS = 30000 };

static enum grid_status describe_message(struct cli *cli, struct grid_message *message)
{
    *message = (struct grid_message){.delay_ms = cli->delay_ms,
                                     .ttl_ms = cli->ttl_ms,
                                     .key = cli->key,
                                     .reply_to = cli->reply_to,
                                     .correlation = cli->correlation};
    return cli_read_priority(cli, &message->priority);
}

static enum grid_status put_lines(struct cli *cli, const struct grid_bytes *lines, size_t count,
                                  const void *model)
{
    static struct grid_message messages[CLI_BATCH_MAX];
    for (size_t i = 0; i < count; i++) {
        messages[i] = *(const struct grid_message *)model;
        messages[i].body = lines[i];
    }
    return grid_queue_put_batch(cli->client, cli->args[0], messages, count);
}

enum grid_status cli_queue_put(struct cli *cli)
{
    struct grid_message message;
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer body = {0};
    GRID_TRY(describe_message(cli, &message));
    if (cli->lines && cli->key)
        return cli_fail_usage(cli, "--lines gives many messages, so --key does not apply");
    if (cli->lines)
        return cli_send_lines(cli, &(struct cli_batcher){"put", NULL, put_lines, &message});
    GRID_TRY(cli_read_input(cli, "", 1, GRID_BODY_MAX, &body));
    message.body = grid_buffer_bytes(&body);
    enum grid_status status = grid_queue_put(cli->client, cli->args[0], &message);
    if (message.duplicate)
        cli_note("nothing was added: message %" PRIu64 " had that key", message.id);
    return status;
}

/* A reply that reports a failure has no body, and its reason goes to stderr. */
static enum grid_status print_message(const struct cli *cli, const struct grid_message *message,
                                      enum grid_status *first_failure)
{
    if (message->status != GRID_OK) {
        cli_note("%s%s%s", message->correlation, *message->correlation ? ": " : "",
                 message->reason);
        *first_failure = *first_failure ? *first_failure : message->status;
        return GRID_OK;
    }
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer line = {0};
    if (cli->label)
        grid_buffer_printf(&line, "%s\t", message->correlation);
    grid_buffer_append(&line, message->body);
    grid_buffer_append(&line, grid_bytes_text(cli->raw ? "" : "\n"));
    return cli_print_buffer(&line);
}

static enum grid_status print_and_ack(const struct cli *cli, struct grid_message **messages,
                                      size_t count, enum grid_status *first_failure)
{
    struct grid_outcome printing = {GRID_OK};
    size_t printed = 0;
    while (printed < count && printing.status == GRID_OK) {
        grid_outcome_keep(&printing, print_message(cli, messages[printed], first_failure));
        printed += printing.status == GRID_OK;
    }
    for (size_t i = printed; i < count; i++)
        grid_message_free(messages[i]);
    GRID_TRY(grid_within(grid_message_ack_batch(messages, printed),
                         "what was printed may be delivered again"));
    return grid_outcome_raise(&printing);
}

enum grid_status cli_queue_take(struct cli *cli)
{
    static struct grid_message *messages[CLI_BATCH_MAX];
    struct grid_take_options options = {.wait_ms = (int64_t)cli->wait_ms,
                                        .lease_ms = GRID_WHILE_CONNECTED,
                                        .correlation = cli->correlation};
    enum grid_status first_failure = GRID_OK;
    uint64_t wanted = cli->count ? cli->count : 1;
    if (cli->correlation && !*cli->correlation)
        return cli_fail_usage(cli, "--correlation is empty, which would take anyone's reply");
    signal(SIGPIPE, SIG_IGN); /* so that what cannot be written is given back */
    for (uint64_t taken = 0; taken < wanted; options.wait_ms = 0) {
        size_t count;
        enum grid_status status =
            grid_queue_take_batch(cli->client, cli->args[0], &options, messages,
                                  GRID_MIN(wanted - taken, CLI_BATCH_MAX), &count);
        if (status == GRID_ERR_EMPTY && taken > 0)
            break;
        GRID_TRY(status);
        GRID_TRY(print_and_ack(cli, messages, count, &first_failure));
        taken += count;
    }
    cli->reported = first_failure != GRID_OK;
    return first_failure;
}

static bool is_interrupted(void)
{
    return cli_interruption() != 0;
}

/* Ctrl-C ends the wait first, which withdraws the request at once. */
enum grid_status cli_queue_request(struct cli *cli)
{
    struct grid_message request, *reply = NULL;
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer body = {0};
    GRID_TRY(describe_message(cli, &request));
    GRID_TRY(cli_read_input(cli, "", 1, GRID_BODY_MAX, &body));
    request.body = grid_buffer_bytes(&body);
    cli_catch_interruptions();
    grid_thread_interrupt_by(is_interrupted);
    enum grid_status status =
        grid_queue_request(cli->client, cli->args[0], &request,
                           cli->wait_ms ? (int64_t)cli->wait_ms : REQUEST_WAIT_MS, &reply);
    if (status == GRID_OK)
        status = cli_print_result("", reply->body);
    grid_message_free(reply);
    return status;
}
