#include "table_job.h"

#include <grid/data.h>
#include <unistd.h>

#include "deploy/common/files.h"

#define DECIMAL_OPTION " --decimal "
#define DATA_OPTION " --with "

/* The table's text from the row last seen to this one. Empty rows stay, to keep the numbers. */
static enum grid_status write_label(struct cli_table_copy *copy, const struct cli_table *table)
{
    struct grid_buffer *label = &copy->label;
    grid_buffer_clear(label);
    if (copy->last_number == 0) {
        cli_table_write_start(table, true, label);
        copy->last_number = table->header_number;
    }
    if (table->row_count == 0)
        return grid_buffer_status(label);
    while (++copy->last_number < table->rows.number)
        grid_buffer_append(label, grid_bytes_text("\n"));
    grid_buffer_append(label, grid_buffer_bytes(&table->row));
    grid_buffer_append(label, grid_bytes_text("\n"));
    return grid_buffer_status(label);
}

static enum grid_status fail_copy(void)
{
    return grid_fail_errno("cannot copy the table to a temporary file");
}

enum grid_status cli_table_copy_add(struct cli_table_copy *copy, const struct cli_items *items)
{
    if (!copy->file)
        GRID_TRY(cli_open_temporary(&copy->file));
    GRID_TRY(write_label(copy, &items->table));
    copy->widest_size = GRID_MAX(copy->widest_size, copy->label.end);
    grid_hasher_add(&copy->hasher, grid_buffer_bytes(&copy->label));
    return fwrite(copy->label.memory, copy->label.end, 1, copy->file) == 1 ? GRID_OK : fail_copy();
}

/* The name follows from the contents, so that a repeat of the job is the same job. */
static enum grid_status put_data(struct cli_table_copy *copy, struct grid_client *client,
                                 struct grid_job_options *options)
{
    struct grid_hash hash;
    GRID_TRY(grid_hasher_finish(&copy->hasher, &hash));
    struct grid_hash_text text = grid_hash_text(&hash);
    snprintf(copy->data_name, sizeof copy->data_name, "table-%.16s", text.text);
    grid_buffer_printf(&copy->note, DATA_OPTION "%s@%s", copy->data_name, text.text);
    grid_buffer_printf(&copy->data, "%s%s%s@%s", options->data ? options->data : "",
                       options->data ? "," : "", copy->data_name, text.text);
    options->data = grid_buffer_text(&copy->data);
    GRID_TRY(grid_buffer_status(&copy->data));
    return grid_within(grid_data_put(client, copy->data_name, fileno(copy->file)),
                       "cannot store the table");
}

/* The items get a descriptor of their own. */
static enum grid_status read_from(struct cli_items *items, FILE *file)
{
    grid_fd_close(&items->reader.fd);
    grid_reader_fini(&items->reader);
    grid_reader_init(&items->reader, dup(fileno(file)));
    off_t size = lseek(items->reader.fd, 0, SEEK_END);
    items->total = (uint64_t)size;
    return size >= 0 && lseek(items->reader.fd, 0, SEEK_SET) == 0 ? GRID_OK : fail_copy();
}

enum grid_status cli_table_copy_finish(struct cli_table_copy *copy, struct cli *cli,
                                       struct cli_items *items, struct grid_job_options *options)
{
    bool has_rows = copy->file != NULL;
    if (!has_rows)
        GRID_TRY(cli_table_copy_add(copy, items));
    if (fseek(copy->file, 0, SEEK_SET) != 0)
        return fail_copy();
    grid_buffer_printf(&copy->note, CLI_NOTE_TABLE "%s%s", cli->decimal ? DECIMAL_OPTION : "",
                       cli->decimal ? cli->decimal : "");
    if (!has_rows || copy->widest_size > GRID_LABEL_MAX)
        GRID_TRY(put_data(copy, cli->client, options));
    options->note = grid_buffer_text(&copy->note);
    GRID_TRY(grid_buffer_status(&copy->note));
    copy->last_number = 0;
    cli_table_close(&items->table);
    GRID_TRY(cli_table_open(&items->table, items->signature, cli->columns, cli->decimal));
    return read_from(items, copy->file);
}

enum grid_status cli_table_copy_label(struct cli_table_copy *copy, const struct cli_items *items,
                                      const char **label)
{
    *label = NULL;
    if (copy->data_name[0])
        return GRID_OK;
    GRID_TRY(write_label(copy, &items->table));
    *label = grid_buffer_text(&copy->label);
    return grid_buffer_status(&copy->label);
}

void cli_table_copy_unlist(const struct cli_table_copy *copy, struct grid_client *client)
{
    struct grid_outcome earlier;
    grid_outcome_keep(&earlier, GRID_ERR_TASK);
    if (copy->data_name[0])
        grid_data_remove(client, copy->data_name);
    grid_outcome_raise(&earlier);
}

void cli_table_copy_fini(struct cli_table_copy *copy)
{
    if (copy->file)
        fclose(copy->file);
    grid_hasher_fini(&copy->hasher);
    grid_buffer_fini(&copy->label);
    grid_buffer_fini(&copy->note);
    grid_buffer_fini(&copy->data);
}

static enum grid_status take_row(struct cli_items *items)
{
    enum grid_status status;
    while ((status = cli_table_next(&items->table, &items->reader)) == GRID_ERR_PENDING &&
           items->reader.fd >= 0)
        GRID_TRY(grid_reader_fill(&items->reader));
    return status;
}

static enum grid_status get_data(struct cli_items *items, struct grid_client *client,
                                 const char *name)
{
    FILE *file;
    GRID_TRY(cli_open_temporary(&file));
    enum grid_status status = grid_data_get(client, name, fileno(file));
    if (status == GRID_OK)
        status = read_from(items, file);
    fclose(file);
    return status;
}

enum grid_status cli_table_job_open(struct cli_items *items, struct grid_client *client,
                                    const struct grid_job_status *job)
{
    const char *decimal = strstr(job->note, DECIMAL_OPTION), *data = strstr(job->note, DATA_OPTION);
    const char mark[2] = {decimal ? decimal[strlen(DECIMAL_OPTION)] : '\0'};
    GRID_TRY(cli_table_open(&items->table, NULL, NULL, decimal ? mark : NULL));
    enum grid_status status = data ? get_data(items, client, data + strlen(DATA_OPTION)) : GRID_OK;
    if (status == GRID_OK && data && job->item_count == 0) /* no result will lead to the header */
        status = take_row(items);
    return grid_within(status == GRID_ERR_EMPTY ? GRID_OK : status, "the job's table");
}

enum grid_status cli_table_job_next(struct cli_items *items, const char *label,
                                    struct cli_item *item)
{
    grid_buffer_append(&items->reader.buffer, grid_bytes_text(label));
    enum grid_status status = take_row(items);
    if (status == GRID_ERR_PENDING || status == GRID_ERR_EMPTY)
        status = grid_fail(GRID_ERR_DAMAGED, "it has fewer rows than the job has items");
    item->label = grid_buffer_bytes(&items->table.row);
    item->number = items->table.rows.number;
    return grid_within(status, "the job's table");
}
