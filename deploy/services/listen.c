#include "listen.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "deploy/common/terminal.h"

enum { HELD_MAX = 64 << 10, ERROR_PAUSE_US = 250000 };

const char *cli_event_name(enum grid_event_kind kind)
{
    static const char *const names[] = {"gap",    "bulletin", "invalidation", "write", "take",
                                        "expiry", "renewal",  "cancel",       "return"};
    return names[__builtin_ffs((int)kind) % GRID_COUNT(names)];
}

static enum grid_status print_json(struct grid_buffer *out, const struct grid_event *event)
{
    char number[24];
    struct grid_value fields[5] = {grid_field("event", grid_str(cli_event_name(event->kind))),
                                   grid_field("sequence", grid_i64((int64_t)event->sequence))};
    size_t count = 2;
    snprintf(number, sizeof number, "%" PRIu64, event->id | event->older_than);
    if (event->kind == GRID_EVENT_GAP) {
        fields[count++] =
            grid_field("missed", event->missed ? grid_i64((int64_t)event->missed) : grid_null());
    } else if (event->kind == GRID_EVENT_BULLETIN) {
        fields[count++] =
            grid_field("channel", grid_json_text_or_bytes(grid_bytes_text(event->channel)));
        fields[count++] = grid_field(
            "reply_to", *event->reply_to ? grid_json_text_or_bytes(grid_bytes_text(event->reply_to))
                                         : grid_null());
        fields[count++] = grid_field("body", grid_json_text_or_bytes(event->body));
    } else if (event->kind == GRID_EVENT_INVALIDATION) {
        fields[count++] =
            grid_field("key", event->key.size ? grid_json_text_or_bytes(event->key) : grid_null());
        fields[count++] =
            grid_field("older_than", event->older_than ? grid_str(number) : grid_null());
    } else {
        fields[count++] = grid_field("id", grid_str(number));
        fields[count++] = grid_field("tuple", event->tuple);
    }
    return grid_json_print(out, grid_object(fields, count));
}

static enum grid_status print_event(const struct cli *cli, struct grid_buffer *out,
                                    const struct grid_event *event)
{
    if (cli->json) {
        GRID_TRY(print_json(out, event));
    } else if (event->kind >= GRID_EVENT_WRITE) {
        grid_buffer_printf(out, "%" PRIu64 "\t%s\t", event->sequence, cli_event_name(event->kind));
        GRID_TRY(grid_json_print(out, event->tuple));
    } else {
        if (cli->label)
            grid_buffer_printf(out, "%s\t", event->channel);
        grid_buffer_append(out, event->kind == GRID_EVENT_BULLETIN ? event->body : event->key);
    }
    grid_buffer_append(out, grid_bytes_text("\n"));
    return GRID_OK;
}

struct printer {
    struct cli *cli;
    struct grid_buffer held;
    uint64_t count;
};

static enum grid_status on_gap(struct printer *printer, const struct grid_event *gap)
{
    if (printer->cli->json)
        print_event(printer->cli, &printer->held, gap);
    GRID_TRY(cli_print_buffer(&printer->held));
    if (gap->missed)
        cli_note("gap: this listener fell behind, and missed %" PRIu64, gap->missed);
    else
        cli_note("gap: this listener was cut off, and may have missed some");
    return GRID_OK;
}

static enum grid_status on_event(struct printer *printer, const struct grid_event *event)
{
    const struct cli *cli = printer->cli;
    if (event->kind == GRID_EVENT_GAP)
        return on_gap(printer, event);
    struct grid_buffer before = printer->held;
    printer->count++;
    if (print_event(cli, &printer->held, event) == GRID_ERR_INVALID) {
        printer->held.end = before.end;
        printer->held.failed = before.failed;
        cli_note("the tuple %" PRIu64 " is left out: %s", event->id, grid_last_error());
    }
    if (cli->answer &&
        grid_bulletin_answer(cli->client, event, grid_bytes_text(cli->answer)) != GRID_OK)
        cli_note("an answer was not sent: %s", grid_last_error());
    return printer->held.end < HELD_MAX ? GRID_OK : cli_print_buffer(&printer->held);
}

enum grid_status cli_retry_if_transient(enum grid_status status, enum grid_status last)
{
    if (status != GRID_ERR_UNREACHABLE && status != GRID_ERR_FULL)
        return status;
    if (status != last)
        cli_note("%s; still trying", grid_last_error());
    usleep(ERROR_PAUSE_US);
    return GRID_OK;
}

static enum grid_status receive_events(struct printer *printer, struct grid_listener *listener)
{
    const struct cli *cli = printer->cli;
    uint64_t until_ms = cli->wait_ms ? grid_deadline(grid_now_ms(), cli->wait_ms) : GRID_NEVER;
    enum grid_status last = GRID_OK;
    while ((!cli->count || printer->count < cli->count) &&
           (until_ms == GRID_NEVER || grid_now_ms() < until_ms)) {
        const struct grid_event *event;
        enum grid_status status = grid_listener_next(
            listener, printer->held.end ? 0 : grid_timeout_until(until_ms, grid_now_ms()), &event);
        GRID_TRY(status == GRID_OK          ? on_event(printer, event)
                 : status == GRID_ERR_EMPTY ? cli_print_buffer(&printer->held)
                                            : cli_retry_if_transient(status, last));
        last = status;
    }
    return printer->count > 0 ? GRID_OK : grid_fail(GRID_ERR_EMPTY, "nothing was heard in time");
}

enum grid_status cli_print_events(struct cli *cli, struct grid_listener *listener)
{
    struct printer printer = {cli};
    struct grid_outcome outcome;
    grid_outcome_keep(&outcome, receive_events(&printer, listener));
    enum grid_status status = cli_print_buffer(&printer.held);
    grid_listener_cancel(listener);
    grid_buffer_fini(&printer.held);
    return outcome.status != GRID_OK ? grid_outcome_raise(&outcome) : status;
}

enum grid_status cli_listen(struct cli *cli, enum grid_status opened,
                            struct grid_listener **listener)
{
    GRID_TRY(cli_misuse_if_invalid(cli, opened));
    fputs("listening\n", stderr);
    return cli_print_events(cli, *listener);
}
