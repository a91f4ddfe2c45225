#include "table.h"

#include <assert.h>
#include <inttypes.h>
#include <strings.h>

#include "base/did_you_mean.h"
#include "wire/cbor.h"

#define TITLE_HINT "the header must be the first row, so delete any title above it"

enum grid_status cli_table_open(struct cli_table *table, const char *signature, const char *columns,
                                const char *decimal)
{
    *table = (struct cli_table){.signature = signature, .columns = columns};
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        return grid_fail(GRID_ERR_INVALID, "invalid --decimal '%s': expected . or ,", decimal);
    if (decimal)
        table->decimal = (struct cli_decimal){*decimal, true};
    if (signature && strlen(signature) == 1)
        return grid_fail(GRID_ERR_INVALID, "--table gives arguments, and the function takes none");
    return GRID_OK;
}

void cli_table_close(struct cli_table *table)
{
    cli_rows_fini(&table->rows);
    json_decref(table->names);
    grid_buffer_fini(&table->header);
    grid_buffer_fini(&table->taken);
    grid_buffer_fini(&table->row);
}

static size_t width(const struct cli_table *table)
{
    return json_array_size(table->names);
}

static const char *name_at(const struct cli_table *table, size_t place)
{
    return json_string_value(json_array_get(table->names, place));
}

static size_t taken_count(const struct cli_table *table)
{
    return table->taken.end / sizeof(size_t);
}

static size_t taken_at(const struct cli_table *table, size_t i)
{
    return ((const size_t *)(const void *)table->taken.memory)[i];
}

static void take(struct cli_table *table, size_t place)
{
    grid_buffer_append(&table->taken, grid_bytes_of(&place, sizeof place));
}

static bool takes_object(const struct cli_table *table)
{
    return table->signature[0] && table->signature[1] == GRID_VALUE && !table->signature[2];
}

/* The header */

static enum grid_status fail_twice(const char *name)
{
    return grid_fail(GRID_ERR_INVALID, "two columns are named '%.60s': rename one", name);
}

static size_t count_named(const struct cli_table *table, const char *name,
                          int (*compare)(const char *, const char *), size_t *found)
{
    size_t count = 0;
    for (size_t place = 0; *name && place < width(table); place++) {
        if (compare(name_at(table, place), name) == 0) {
            *found = place;
            count++;
        }
    }
    return count;
}

static enum grid_status take_named(struct cli_table *table, const char *name)
{
    struct grid_guess guess = {.wrong = grid_bytes_text(name)};
    size_t place = 0, count = count_named(table, name, strcmp, &place);
    if (count == 0)
        count = count_named(table, name, strcasecmp, &place);
    take(table, place);
    if (count > 0)
        return count == 1 ? GRID_OK : fail_twice(name);
    for (place = 0; place < width(table); place++)
        grid_guess_offer(&guess, name_at(table, place));
    return grid_fail(GRID_ERR_INVALID, "there is no column '%.60s' in '%.200s': %s", name,
                     grid_buffer_text(&table->header), grid_guess_text(&guess, TITLE_HINT));
}

/* The list is itself a row, so a name with a comma goes in quotes. */
static enum grid_status take_listed(struct cli_table *table)
{
    GRID_CLEANUP(cli_rows_fini) struct cli_rows list = {0};
    GRID_CLEANUP(grid_reader_fini) struct grid_reader reader;
    grid_reader_init_bytes(&reader, grid_bytes_text(table->columns));
    cli_rows_separate(&list, ',');
    enum grid_status status = cli_rows_next(&list, &reader);
    if (status != GRID_OK && status != GRID_ERR_NO_MEMORY)
        return grid_fail(GRID_ERR_INVALID,
                         "invalid --columns '%s': expected names with commas between",
                         table->columns);
    for (size_t i = 0; status == GRID_OK && i < list.count; i++)
        status = take_named(table, list.cells[i].data);
    return status;
}

static enum grid_status check_fields(const struct cli_table *table)
{
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < taken_count(table); i++) {
        const char *name = name_at(table, taken_at(table, i));
        if (json_object_get(seen, name))
            return fail_twice(name);
        if (json_object_set_new(seen, name, json_null()) != 0)
            return grid_fail_memory();
    }
    return GRID_OK;
}

/* With spare columns, the first ones might well be an id and a date. */
static enum grid_status check_count(struct cli_table *table)
{
    size_t count = taken_count(table),
           wanted = table->signature[0] ? strlen(table->signature) - 1 : 1;
    if (count == wanted)
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID, "'%.200s' names %zu column%s, and the task %s takes %zu%s",
                     table->columns ? table->columns : grid_buffer_text(&table->header), count,
                     count == 1 ? "" : "s", grid_signature_text(table->signature).text, wanted,
                     table->columns   ? ""
                     : count > wanted ? ": choose them with --columns"
                     : count == 1     ? ": " TITLE_HINT
                                    ", and separate it by commas, semicolons or tabs"
                                  : ": " TITLE_HINT);
}

/* Without a header, the first row would pass for one and get no result. */
static enum grid_status check_not_data(struct cli_table *table)
{
    size_t number_count = 0;
    for (size_t i = 0; i < taken_count(table); i++) {
        struct cli_number_text number;
        const char *name = name_at(table, taken_at(table, i));
        bool is_number = cli_number_read(&number, grid_bytes_text(name), table->decimal);
        int type = takes_object(table) || !table->signature[0] ? 0 : table->signature[i + 1];
        if (is_number && (type == GRID_I64 || type == GRID_U64 || type == GRID_F64))
            number_count = taken_count(table);
        number_count += is_number;
    }
    if (number_count < taken_count(table))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "'%.200s' holds numbers, where a header holds names: add a header row, or if "
                     "these are names, give them to --columns",
                     grid_buffer_text(&table->header));
}

static enum grid_status choose_columns(struct cli_table *table)
{
    if (table->columns)
        GRID_TRY(take_listed(table));
    for (size_t place = 0; !table->columns && place < width(table); place++)
        if (*name_at(table, place))
            take(table, place);
    GRID_TRY(grid_buffer_status(&table->taken));
    if (!takes_object(table))
        GRID_TRY(check_count(table));
    if (!table->columns)
        GRID_TRY(check_not_data(table));
    return takes_object(table) ? check_fields(table) : GRID_OK;
}

static enum grid_status write_row(const struct cli_rows *rows, size_t count, char quoted_separator,
                                  struct grid_buffer *out)
{
    grid_buffer_clear(out);
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            grid_buffer_append(out, grid_bytes_of(&rows->separator, 1));
        cli_cell_write(out, rows->cells[i], quoted_separator);
    }
    return grid_buffer_status(out);
}

static enum grid_status read_header(struct cli_table *table, struct grid_reader *reader)
{
    struct cli_rows *rows = &table->rows;
    enum grid_status status = cli_rows_next(rows, reader);
    if (status == GRID_ERR_EMPTY)
        return grid_fail(GRID_ERR_INVALID, "it is empty: expected a header row");
    GRID_TRY(status);
    if (rows->is_guess && table->decimal.mark == ',')
        cli_rows_separate(rows, ';');
    if (!table->decimal.is_given)
        table->decimal.mark = rows->separator == ';' ? ',' : '.';
    table->header_number = rows->number;
    table->names = json_array();
    for (size_t i = 0; i < rows->filled_count; i++)
        if (json_array_append_new(table->names, json_string(rows->cells[i].data)) != 0)
            return grid_fail_memory();
    GRID_TRY(write_row(rows, width(table), CLI_ANY_SEPARATOR, &table->header));
    return grid_within(table->signature ? choose_columns(table) : GRID_OK, "row %" PRIu64,
                       rows->number);
}

void cli_table_write_start(const struct cli_table *table, bool is_exact, struct grid_buffer *out)
{
    char separator = table->rows.separator;
    if (is_exact || separator == '|' || (width(table) == 1 && separator != ','))
        grid_buffer_printf(out, "sep=%c\n", separator);
    for (uint64_t i = 1; is_exact && i < table->header_number; i++)
        grid_buffer_append(out, grid_bytes_text("\n"));
    grid_buffer_append(out, grid_buffer_bytes(&table->header));
    grid_buffer_append(out, grid_bytes_text("\n"));
}

/* The rows */

/* A title has fewer cells than the header below it, and may show no separator. */
static enum grid_status check_first_row(struct cli_table *table)
{
    const struct cli_rows *rows = &table->rows;
    bool has_other = rows->is_guess && !rows->starts_quoted && strpbrk(rows->cells[0].data, ";\t");
    if (width(table) > 1 || (rows->filled_count == 1 && !has_other))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "row %" PRIu64 " ('%.60s') has one column, and row %" PRIu64
                     " has more: " TITLE_HINT ". If it is the header, put each cell with a "
                     "separator in double quotes, or give --decimal , for decimal commas",
                     table->header_number, name_at(table, 0), rows->number);
}

enum grid_status cli_table_next(struct cli_table *table, struct grid_reader *reader)
{
    const struct cli_rows *rows = &table->rows;
    if (!table->names)
        GRID_TRY(read_header(table, reader));
    GRID_TRY(cli_rows_next(&table->rows, reader));
    if (table->row_count++ == 0)
        GRID_TRY(check_first_row(table));
    size_t columns = width(table),
           count = GRID_MAX(rows->filled_count, GRID_MIN(rows->count, columns));
    bool may_pass_for_header = columns == 1 && rows->separator == ','; /* below a title */
    return write_row(rows, count, may_pass_for_header ? CLI_ANY_SEPARATOR : rows->separator,
                     &table->row);
}

static enum grid_status check_width(const struct cli_table *table)
{
    const struct cli_rows *rows = &table->rows;
    size_t columns = width(table);
    if (rows->count < columns)
        return grid_fail(GRID_ERR_INVALID,
                         "column %zu ('%.60s') is missing: the row is short, with %zu of the "
                         "header's %zu cells",
                         rows->count + 1, name_at(table, rows->count), rows->count, columns);
    if (rows->filled_count <= columns)
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "column %zu holds '%.60s', and the header in row %" PRIu64
                     " ends at column %zu: put a cell that holds the separator in double quotes%s",
                     rows->filled_count, (const char *)rows->cells[rows->filled_count - 1].data,
                     table->header_number, columns, table->row_count == 1 ? "; " TITLE_HINT : "");
}

static enum grid_status encode_cell(const struct cli_table *table, size_t i, bool is_field,
                                    struct grid_buffer *input)
{
    size_t place = taken_at(table, i);
    struct grid_bytes cell = table->rows.cells[place];
    if (is_field)
        grid_cbor_field(input, name_at(table, place));
    return grid_within(
        is_field
            ? cli_cell_encode_field(input, cell, table->decimal)
            : cli_cell_encode(input, cell, (enum grid_type)table->signature[i + 1], table->decimal),
        "column %zu ('%.60s')", place + 1, name_at(table, place));
}

/* Below a title that is as wide as the table, the header passes for the first row. */
static enum grid_status suspect_title(const struct cli_table *table, enum grid_status status)
{
    struct cli_number_text number;
    if (status != GRID_ERR_INVALID || table->row_count > 1 || width(table) == 1)
        return status;
    for (size_t i = 0; i < width(table); i++)
        if (cli_number_read(&number, table->rows.cells[i], table->decimal) != CLI_NO_NUMBER)
            return status;
    return grid_fail(status, "%s; if this row is the header, delete any title above it",
                     grid_last_error());
}

enum grid_status cli_table_encode(const struct cli_table *table, struct grid_buffer *input)
{
    assert(table->signature && table->row_count > 0);
    GRID_TRY(check_width(table));
    if (!table->signature[0]) {
        grid_buffer_append(input, table->rows.cells[taken_at(table, 0)]);
        return grid_buffer_status(input);
    }
    bool is_object = takes_object(table);
    grid_cbor_put_array(input, is_object ? 1 : taken_count(table));
    if (is_object)
        grid_cbor_put_object(input, taken_count(table));
    for (size_t i = 0; i < taken_count(table); i++)
        GRID_TRY(suspect_title(table, encode_cell(table, i, is_object, input)));
    return grid_buffer_status(input);
}
