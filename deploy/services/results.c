#include "results.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "deploy/common/progress.h"
#include "deploy/common/terminal.h"
#include "wire/ndarray.h"
#include "wire/scalar.h"

enum { FLUSH_SIZE = 64 << 10, QUOTED_MAX = 60 };

static bool prints_table(const struct cli_results *results)
{
    return results->items && results->items->kind == CLI_TABLE && !results->cli->out;
}

/* The failures of an earlier run are cleared only once they are known not to be the input. */
static enum grid_status open_outputs(struct cli_results *results, struct cli *cli,
                                     struct cli_items *items)
{
    if (cli->out)
        GRID_TRY(grid_folder_make(cli->out, 0777));
    if (cli->failures &&
        (results->failures_fd = open(cli->failures, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return grid_fail_errno("cannot write %s", cli->failures);
    GRID_TRY(cli_misuse(cli, cli_items_leave_out(items, cli)));
    if (cli->out)
        GRID_TRY(cli_out_folder_open(&results->folder, cli, items));
    if (cli->failures && ftruncate(results->failures_fd, 0) != 0 && errno != EINVAL) /* a pipe */
        return grid_fail_errno("cannot write %s", cli->failures);
    return GRID_OK;
}

enum grid_status cli_results_open(struct cli_results *results, struct cli *cli,
                                  struct cli_items *items)
{
    return cli_results_open_job(results, cli, items, 0);
}

enum grid_status cli_results_open_job(struct cli_results *results, struct cli *cli,
                                      struct cli_items *items, int64_t job)
{
    *results = (struct cli_results){
        .cli = cli, .items = items, .folder.origin.job = job, .failures_fd = -1};
    if (items->kind == CLI_BLOCKS &&
        (cli->failures || cli->label || (cli->keep_going && !cli->out)))
        return cli_misuse(
            cli,
            grid_fail(GRID_ERR_INVALID,
                      "blocks are joined as they are, so --label and --failures do not apply, and "
                      "--keep-going would leave a hole unless there is --out"));
    if (items->kind == CLI_BLOCKS && cli->unordered && !cli->out)
        return cli_misuse(cli, grid_fail(GRID_ERR_INVALID,
                                         "blocks are joined as they are, so --unordered would "
                                         "shuffle them unless there is --out"));
    if (prints_table(results))
        GRID_TRY(cli_table_output_open(&results->table, &items->table, items->signature));
    return open_outputs(results, cli, items);
}

void cli_results_close(struct cli_results *results)
{
    cli_out_folder_close(&results->folder);
    cli_table_output_close(&results->table);
    grid_fd_close(&results->failures_fd);
    grid_buffer_fini(&results->pending);
    grid_buffer_fini(&results->text);
}

static enum grid_status print(const struct cli_results *results, struct grid_bytes bytes)
{
    if (bytes.size > 0 && isatty(STDOUT_FILENO))
        cli_progress_clear();
    return prints_table(results) ? cli_print_text(bytes)
                                 : grid_fd_write(STDOUT_FILENO, "the results", bytes);
}

enum grid_status cli_results_flush(struct cli_results *results)
{
    GRID_TRY(grid_buffer_status(&results->pending));
    struct grid_bytes pending = grid_buffer_bytes(&results->pending);
    grid_buffer_clear(&results->pending);
    return print(results, pending);
}

static enum grid_status flush_if_full(struct cli_results *results)
{
    return grid_buffer_size(&results->pending) < FLUSH_SIZE ? GRID_OK : cli_results_flush(results);
}

enum grid_status cli_results_release(struct cli_results *results)
{
    enum grid_status status;
    while ((status = cli_table_output_release(&results->table, &results->pending)) == GRID_OK)
        GRID_TRY(flush_if_full(results));
    return status == GRID_ERR_EMPTY ? cli_results_flush(results) : status;
}

/* A table's failures are a table too. */
static enum grid_status start_failures(struct cli_results *results)
{
    if (results->failures_fd < 0 || !results->items->table.names || results->has_started_failures)
        return GRID_OK;
    results->has_started_failures = true;
    grid_buffer_clear(&results->text);
    cli_table_write_start(&results->items->table, false, &results->text);
    GRID_TRY(grid_buffer_status(&results->text));
    return grid_fd_write(results->failures_fd, results->cli->failures,
                         grid_buffer_bytes(&results->text));
}

enum grid_status cli_results_finish(struct cli_results *results, bool is_whole)
{
    GRID_TRY(start_failures(results));
    return prints_table(results) && results->items->table.names &&
                   (is_whole || results->table.held_count > 0)
               ? cli_results_release(results)
               : cli_results_flush(results);
}

/* The result's file has the name of the item's, and so its format. */
static bool writes_npy(const struct cli_results *results, const struct cli_item *item)
{
    const char *signature = results->items->signature;
    return results->cli->out && cli_items_are_files(results->items) &&
           grid_npy_is_name(item->label) && grid_type_is_numbers((enum grid_type)signature[0]) &&
           (signature[0] == GRID_NDARRAY || signature[1] != GRID_BYTES);
}

static enum grid_status print_npy(struct grid_bytes result, const char *signature,
                                  struct grid_buffer *out)
{
    struct grid_ndarray array;
    GRID_TRY(grid_result_view_numbers(result, (enum grid_type)signature[0], &array));
    return grid_npy_write(out, &array);
}

enum grid_status cli_results_add(struct cli_results *results, const struct cli_item *item,
                                 struct grid_bytes result)
{
    const char *signature = results->items->signature;
    if (prints_table(results)) {
        GRID_TRY(cli_table_output_add(&results->table, item->label, result, &results->pending));
        return flush_if_full(results);
    }
    if (signature[0]) {
        grid_buffer_clear(&results->text);
        GRID_TRY((writes_npy(results, item) ? print_npy : grid_result_print)(result, signature,
                                                                             &results->text));
        result = grid_buffer_bytes(&results->text);
    }
    if (results->cli->out)
        return cli_out_folder_write(&results->folder, item, result);

    if (results->cli->label || results->cli->unordered || cli_items_are_files(results->items)) {
        size_t start = grid_buffer_size(&results->pending);
        cli_label_show(results->items,
                       signature[0] && !cli_items_are_files(results->items)
                           ? grid_text_trim(item->label)
                           : item->label,
                       &results->pending);
        for (size_t i = start; i < results->pending.end; i++) /* the first tab ends the label */
            if (results->pending.memory[i] == '\t')
                results->pending.memory[i] = ' ';
        grid_buffer_append(&results->pending, grid_bytes_text("\t"));
    }
    if (result.size < FLUSH_SIZE) {
        grid_buffer_append(&results->pending, result);
    } else {
        GRID_TRY(cli_results_flush(results));
        GRID_TRY(print(results, result));
    }
    if ((!signature[0] || signature[0] == GRID_BYTES) && results->items->kind != CLI_BLOCKS)
        grid_buffer_append(&results->pending, grid_bytes_text("\n"));
    return flush_if_full(results);
}

void cli_item_name(const struct cli_items *items, const struct cli_item *item,
                   struct grid_buffer *out)
{
    struct grid_bytes label = item->label;
    if (items->kind == CLI_BLOCKS || items->kind == CLI_TABLE) {
        grid_buffer_printf(out, "%s %" PRIu64, items->kind == CLI_TABLE ? "row" : "block",
                           item->number);
    } else if (items->kind == CLI_LINES) {
        grid_buffer_printf(out, "line %" PRIu64 " ('", item->number);
        cli_label_show(items, grid_bytes_of(label.data, GRID_MIN(label.size, QUOTED_MAX)), out);
        grid_buffer_printf(out, "%s')", label.size > QUOTED_MAX ? "..." : "");
    } else {
        grid_buffer_printf(out, "%s", items->kind == CLI_RANGE ? "item " : "");
        cli_label_show(items, label, out);
    }
}

enum grid_status cli_results_add_failure(struct cli_results *results, const struct cli_item *item,
                                         struct grid_bytes message)
{
    struct grid_buffer *text = &results->text;
    grid_buffer_clear(text);
    cli_item_name(results->items, item, text);
    grid_buffer_printf(text, ": %.*s", GRID_SHOW(message));
    GRID_TRY(cli_results_flush(results));
    cli_note("%s", grid_buffer_text(text));
    if (results->cli->out)
        GRID_TRY(cli_out_folder_skip(&results->folder, item));
    if (results->failures_fd < 0)
        return GRID_OK;
    GRID_TRY(start_failures(results));
    if (cli_items_are_files(results->items) && memchr(item->label.data, '\n', item->label.size)) {
        cli_note("that path holds a line end, so %s cannot list it", results->cli->failures);
        return GRID_OK;
    }
    GRID_TRY(grid_fd_write(results->failures_fd, results->cli->failures, item->label));
    return grid_fd_write(results->failures_fd, results->cli->failures, grid_bytes_text("\n"));
}
