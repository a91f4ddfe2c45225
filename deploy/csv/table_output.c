#include "table_output.h"

#include <assert.h>

#include "deploy/common/files.h"
#include "deploy/common/report.h"

#define RESULT_NAME "result"

/* What precedes a held row, which lacks the columns that came after it. */
struct held_row {
    size_t size, column_count;
};

enum grid_status cli_table_output_open(struct cli_table_output *output,
                                       const struct cli_table *table, const char *signature)
{
    *output = (struct cli_table_output){
        .table = table, .type = (enum grid_type)signature[0], .places = json_object()};
    if (!output->places)
        return grid_fail_memory();
    return output->type == GRID_VALUE ? cli_open_temporary(&output->held) : GRID_OK;
}

void cli_table_output_close(struct cli_table_output *output)
{
    if (output->held)
        fclose(output->held);
    json_decref(output->places);
    grid_buffer_fini(&output->holding.memory);
    grid_buffer_fini(&output->fields);
    grid_buffer_fini(&output->line);
    grid_buffer_fini(&output->cell);
}

static void separate(const struct cli_table_output *output, struct grid_buffer *out)
{
    grid_buffer_append(out, grid_bytes_of(&output->table->rows.separator, 1));
}

static enum grid_status find_column(struct cli_table_output *output, const char *name,
                                    size_t *place)
{
    const json_t *known = json_object_get(output->places, name);
    *place = known ? (size_t)json_integer_value(known) : json_object_size(output->places);
    if (known)
        return GRID_OK;
    if (output->has_header)
        return grid_fail(GRID_ERR_CONFLICT,
                         "a result has the new field '%.60s', and the header has been printed: "
                         "give the table as a file, or return that field for every row",
                         name);
    if (*place == CLI_COLUMNS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "the results have over %d different fields",
                         CLI_COLUMNS_MAX);
    return json_object_set_new_nocheck(output->places, name, json_integer((json_int_t)*place)) == 0
               ? GRID_OK
               : grid_fail_memory();
}

/* No two columns share a name: the later one is NAME_2, or NAME_3 and so on. */
static void write_name(struct cli_table_output *output, const char *field, json_t *used,
                       struct grid_buffer *out)
{
    struct grid_buffer *name = &output->cell;
    grid_buffer_clear(name);
    grid_buffer_printf(name, "%s", field);
    for (int n = 2;
         !name->failed && (json_object_get(used, grid_buffer_text(name)) ||
                           (n > 2 && json_object_get(output->places, grid_buffer_text(name))));
         n++) {
        grid_buffer_clear(name);
        grid_buffer_printf(name, "%s_%d", field, n);
    }
    out->failed |=
        name->failed || json_object_set_new_nocheck(used, grid_buffer_text(name), json_null()) != 0;
    separate(output, out);
    cli_cell_write(out, grid_bytes_text(grid_buffer_text(name)), CLI_ANY_SEPARATOR);
}

static enum grid_status write_header(struct cli_table_output *output, struct grid_buffer *out)
{
    size_t place;
    if (json_object_size(output->places) == 0)
        GRID_TRY(find_column(output, RESULT_NAME, &place));
    json_auto_t *used = json_object();
    cli_each (name, output->table->names)
        out->failed |= json_object_set_new(used, json_string_value(name), json_null()) != 0;
    grid_buffer_append(out, grid_buffer_bytes(&output->table->header));
    for (void *at = json_object_iter(output->places); at;
         at = json_object_iter_next(output->places, at))
        write_name(output, json_object_iter_key(at), used, out);
    grid_buffer_append(out, grid_bytes_text("\n"));
    output->has_header = true;
    return grid_buffer_status(out);
}

static void write_cell(struct cli_table_output *output, enum grid_type type,
                       union grid_scalar scalar, struct grid_buffer *out)
{
    grid_buffer_clear(&output->cell);
    cli_cell_print(&output->cell, type, scalar, output->table->decimal);
    cli_cell_write(out, grid_bytes_text(grid_buffer_text(&output->cell)),
                   output->table->rows.separator);
    out->failed |= output->cell.failed;
}

/* Puts a field at its column's place among output->fields. */
static enum grid_status place_field(struct cli_table_output *output, const char *name,
                                    struct grid_value *field)
{
    static const void *const none = NULL;
    size_t place;
    if (field->kind == GRID_VALUE_NULL && output->has_header)
        return GRID_OK;
    GRID_TRY(find_column(output, name, &place));
    while (output->fields.end <= place * sizeof none && !output->fields.failed)
        grid_buffer_append(&output->fields, grid_bytes_of(&none, sizeof none));
    GRID_TRY(grid_buffer_status(&output->fields));
    struct grid_value **fields = (void *)output->fields.memory;
    if (fields[place])
        return grid_fail(GRID_ERR_INVALID, "the result has the field \"%.100s\" twice", name);
    fields[place] = field;
    return GRID_OK;
}

static enum grid_status write_value(struct cli_table_output *output, struct grid_value *value,
                                    struct grid_buffer *out)
{
    grid_buffer_clear(&output->fields);
    if (value->kind != GRID_VALUE_OBJECT && value->kind != GRID_VALUE_NULL)
        GRID_TRY(place_field(output, RESULT_NAME, value));
    for (size_t i = 0; value->kind == GRID_VALUE_OBJECT && i < value->size; i++)
        GRID_TRY(
            place_field(output, value->as.items[i].name, (struct grid_value *)&value->as.items[i]));
    struct grid_value **fields = (void *)output->fields.memory;
    for (size_t i = 0; i < json_object_size(output->places); i++) {
        separate(output, out);
        if (i < output->fields.end / sizeof(void *) && fields[i])
            write_cell(output, GRID_VALUE, (union grid_scalar){.value = fields[i]}, out);
    }
    return GRID_OK;
}

static enum grid_status write_result(struct cli_table_output *output, struct grid_bytes result,
                                     struct grid_buffer *out)
{
    union grid_scalar scalar = {.structure = &result};
    if (output->type)
        GRID_TRY(grid_result_hold(result, output->type, &output->holding, &scalar));
    if (output->type == GRID_VALUE) {
        GRID_TRY(write_value(output, scalar.value, out));
        grid_buffer_clear(&output->cell); /* printing all of it says why a cell has failed */
        return out->failed ? grid_json_print(&output->cell, *scalar.value) : GRID_OK;
    }
    separate(output, out);
    write_cell(output, output->type ? output->type : GRID_BYTES, scalar, out);
    return GRID_OK;
}

enum grid_status cli_table_output_add(struct cli_table_output *output, struct grid_bytes row,
                                      struct grid_bytes result, struct grid_buffer *out)
{
    struct grid_buffer *line = &output->line;
    grid_buffer_clear(line);
    grid_buffer_append(line, row);
    GRID_TRY(write_result(output, result, line));
    GRID_TRY(grid_buffer_status(line));
    if (output->held && !output->has_header) {
        struct held_row held = {line->end, json_object_size(output->places)};
        if (fwrite(&held, sizeof held, 1, output->held) != 1 ||
            fwrite(line->memory, held.size, 1, output->held) != 1)
            return grid_fail_errno("cannot write the results to a temporary file");
        output->held_count++;
        return GRID_OK;
    }
    if (!output->has_header)
        GRID_TRY(write_header(output, out));
    grid_buffer_append(out, grid_buffer_bytes(line));
    grid_buffer_append(out, grid_bytes_text("\n"));
    return GRID_OK;
}

enum grid_status cli_table_output_release(struct cli_table_output *output, struct grid_buffer *out)
{
    struct held_row held;
    if (!output->has_header && output->held && fseek(output->held, 0, SEEK_SET) != 0)
        return grid_fail_errno("cannot write the results to a temporary file");
    if (!output->has_header)
        return write_header(output, out);
    if (output->held_count == 0)
        return GRID_ERR_EMPTY;
    assert(output->held);
    uint8_t *room = fread(&held, sizeof held, 1, output->held) == 1
                        ? grid_buffer_reserve(out, held.size)
                        : NULL;
    if (!room || fread(room, held.size, 1, output->held) != 1)
        return grid_fail_errno("cannot read the results from a temporary file");
    grid_buffer_commit(out, held.size);
    for (size_t i = held.column_count; i < json_object_size(output->places); i++)
        separate(output, out);
    grid_buffer_append(out, grid_bytes_text("\n"));
    output->held_count--;
    return GRID_OK;
}
