#include "line_batches.h"

#include <assert.h>
#include <inttypes.h>

#include "deploy/common/terminal.h"
#include "map_input.h"

enum { BATCH_SIZE = 1 << 20 };

struct batch {
    struct cli_items items;
    struct grid_bytes lines[CLI_BATCH_MAX];
    struct grid_buffer text;
    size_t count;
    uint64_t read_count, sent_count; /* of lines, with those that were skipped */
};

static enum grid_status send_gathered(struct cli *cli, const struct cli_batcher *batcher,
                                      struct batch *batch)
{
    GRID_TRY(grid_buffer_status(&batch->text));
    struct grid_bytes rest = grid_buffer_bytes(&batch->text);
    for (size_t i = 0; i < batch->count; i++) {
        batch->lines[i].data = rest.data;
        rest = grid_bytes_from(rest, batch->lines[i].size);
    }
    assert(rest.size == 0 && batch->sent_count + batch->count <= batch->read_count);
    if (batch->count > 0)
        GRID_TRY(batcher->send(cli, batch->lines, batch->count, batcher->context));
    batch->sent_count = batch->read_count;
    batch->count = 0;
    grid_buffer_clear(&batch->text);
    return GRID_OK;
}

static enum grid_status add(const struct cli_batcher *batcher, struct batch *batch,
                            struct grid_bytes line)
{
    assert(batch->count < CLI_BATCH_MAX);
    enum grid_status status = batcher->admit ? batcher->admit(line, batch->count) : GRID_OK;
    if (status != GRID_OK && status != GRID_ERR_EMPTY)
        return grid_within(status, "%s line %" PRIu64, batch->items.name, batch->read_count + 1);
    batch->read_count++;
    if (status == GRID_OK) {
        batch->lines[batch->count++].size = line.size;
        grid_buffer_append(&batch->text, line);
    }
    return GRID_OK;
}

/* What has been read is sent before any wait for more, so a slow pipe's lines do not linger. */
static enum grid_status send_all(struct cli *cli, const struct cli_batcher *batcher,
                                 struct batch *batch)
{
    GRID_TRY(cli_items_open(&batch->items, cli, "", GRID_BODY_MAX));
    cli_catch_interruptions();
    while (!cli_interruption()) {
        struct cli_item item;
        struct grid_outcome taken;
        enum grid_status status = cli_items_next(&batch->items, &item);
        if (status == GRID_OK &&
            (batch->count == CLI_BATCH_MAX || batch->text.end + item.input.size > BATCH_SIZE))
            GRID_TRY(send_gathered(cli, batcher, batch));
        if (status == GRID_OK && (status = add(batcher, batch, item.input)) == GRID_OK)
            continue;
        grid_outcome_keep(&taken, status);
        GRID_TRY(send_gathered(cli, batcher, batch));
        if (status != GRID_ERR_PENDING)
            return status == GRID_ERR_EMPTY ? GRID_OK : grid_outcome_raise(&taken);
        cli_items_await(&batch->items);
    }
    return grid_fail(GRID_ERR_CANCELLED, "interrupted");
}

enum grid_status cli_send_lines(struct cli *cli, const struct cli_batcher *batcher)
{
    static struct batch batch;
    if (cli->arg_count > 1)
        return cli_fail_usage(cli, "unexpected argument '%s': --lines gives them all",
                              cli->args[1]);
    enum grid_status status = send_all(cli, batcher, &batch);
    if (status == GRID_ERR_UNKNOWN)
        grid_fail(status,
                  "%s\nThe first %" PRIu64 " lines were %s, and the next %" PRIu64 " may have been",
                  grid_last_error(), batch.sent_count, batcher->verb,
                  batch.read_count - batch.sent_count);
    else if (status != GRID_OK && batch.sent_count == 1)
        grid_fail(status, "%s\nThe first line was %s, and no other", grid_last_error(),
                  batcher->verb);
    else if (status != GRID_OK && batch.sent_count > 0)
        grid_fail(status, "%s\nThe first %" PRIu64 " lines were %s, and no others",
                  grid_last_error(), batch.sent_count, batcher->verb);
    cli_items_close(&batch.items);
    grid_buffer_fini(&batch.text);
    return status;
}
