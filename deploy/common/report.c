#include "report.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "terminal.h"
#include "wire/cbor.h"

enum { DEPTH_MAX = 32, COLUMNS_MAX = 12 };

/* NOLINTBEGIN(misc-no-recursion): bounded by DEPTH_MAX */
static json_t *decode(struct grid_cursor *cursor, struct grid_token token, int depth);

static bool decode_member(struct grid_cursor *cursor, struct grid_token token, json_t *container,
                          int depth)
{
    if (json_is_array(container))
        return json_array_append_new(container, decode(cursor, token, depth)) == 0;
    return token.kind == GRID_TOKEN_TEXT &&
           json_object_setn_new(container, token.text.data, token.text.size,
                                decode(cursor, grid_cbor_next(cursor), depth)) == 0;
}

static json_t *decode_container(struct grid_cursor *cursor, json_t *container, uint64_t count,
                                int depth)
{
    for (uint64_t i = 0; i < count; i++) {
        struct grid_token token = grid_cbor_next(cursor);
        if (token.kind == GRID_TOKEN_END && count == GRID_UNCOUNTED)
            break;
        if (depth == DEPTH_MAX || !decode_member(cursor, token, container, depth + 1)) {
            json_decref(container);
            return NULL;
        }
    }
    return container;
}

static json_t *decode(struct grid_cursor *cursor, struct grid_token token, int depth)
{
    switch (token.kind) {
    case GRID_TOKEN_NULL:
        return json_null();
    case GRID_TOKEN_BOOL:
        return json_boolean(token.number);
    case GRID_TOKEN_UNSIGNED:
        return token.number <= INT64_MAX ? json_integer((json_int_t)token.number)
                                         : json_real((double)token.number);
    case GRID_TOKEN_NEGATIVE:
        return token.number <= INT64_MAX ? json_integer(-1 - (json_int_t)token.number) : NULL;
    case GRID_TOKEN_TEXT:
        return grid_json_string(token.text);
    case GRID_TOKEN_ARRAY:
        return decode_container(cursor, json_array(), token.number, depth);
    case GRID_TOKEN_OBJECT:
        return decode_container(cursor, json_object(), token.number, depth);
    default:
        return NULL;
    }
}
/* NOLINTEND(misc-no-recursion) */

enum grid_status cli_decode(enum grid_status status, struct grid_reply **reply, json_t **report)
{
    *report = NULL;
    GRID_TRY(status);
    struct grid_cursor cursor = grid_cursor_over(grid_reply_bytes(*reply));
    *report = decode(&cursor, grid_cbor_next(&cursor), 0);
    grid_reply_free(*reply);
    return *report ? GRID_OK : grid_fail(GRID_ERR_PROTOCOL, "the node's report is malformed");
}

const char *cli_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static void format_plain(struct grid_buffer *out, const json_t *value)
{
    if (json_is_string(value))
        grid_text_escape(out, grid_bytes_of(json_string_value(value), json_string_length(value)),
                         "");
    else if (json_is_integer(value))
        grid_buffer_printf(out, "%lld", json_integer_value(value));
    else if (json_is_real(value))
        grid_buffer_printf(out, "%.15g", json_number_value(value));
    else
        grid_buffer_printf(out, "%s",
                           json_is_true(value)    ? "yes"
                           : json_is_false(value) ? "no"
                                                  : "-");
}

void cli_format_field(struct grid_buffer *out, json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    if (json_array_size(value) == 0)
        format_plain(out, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        grid_buffer_printf(out, "%s", i ? ", " : "");
        format_plain(out, json_array_get(value, i));
    }
}

/* Row zero is the heading. */
static const char *cell(struct grid_buffer *text, json_t *rows, size_t row, const char *name)
{
    grid_buffer_clear(text);
    if (row > 0)
        cli_format_field(text, json_array_get(rows, row - 1), name);
    for (; row == 0 && *name; name++)
        grid_buffer_printf(text, "%c", *name == '_' ? ' ' : toupper((unsigned char)*name));
    return grid_buffer_text(text);
}

void cli_print_table(json_t *rows, const char *fields)
{
    char names[COLUMNS_MAX][32];
    size_t widths[COLUMNS_MAX] = {0}, count = 0;
    for (; *fields; fields += strspn(fields, " ")) {
        struct grid_bytes name = {fields, strcspn(fields, " ")};
        assert(count < COLUMNS_MAX);
        grid_bytes_to_text(name, names[count++], sizeof *names);
        fields += name.size;
    }
    struct grid_buffer text = {0};
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        for (size_t i = 0; i + 1 < count; i++) {
            size_t width = strlen(cell(&text, rows, row, names[i]));
            widths[i] = GRID_MAX(widths[i], width);
        }
    }
    for (size_t row = 0; row <= json_array_size(rows); row++)
        for (size_t i = 0; i < count; i++)
            printf("%-*s%s", (int)widths[i], cell(&text, rows, row, names[i]),
                   i + 1 < count ? "  " : "\n");
    grid_buffer_fini(&text);
}

enum grid_status cli_print_report(const struct cli *cli, json_t *report, json_t *rows,
                                  const char *fields, const char *if_none)
{
    if (cli->json) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (json_array_size(rows) > 0) {
        cli_print_table(rows, fields);
    } else if (if_none) {
        cli_note("%s", if_none);
    }
    return GRID_OK;
}

/* A text of several lines, such as a trace, is indented under its first. */
static void print_field(json_t *report, const char *name)
{
    struct grid_buffer text = {0};
    if (*cli_text(report, name))
        grid_text_escape(&text, grid_bytes_text(cli_text(report, name)), "\n");
    else
        cli_format_field(&text, report, name);
    for (const char *line = grid_buffer_text(&text); *line; name = "") {
        size_t size = strcspn(line, "\n");
        printf("%-14s %.*s\n", name, (int)size, line);
        line += size + (line[size] == '\n');
    }
    grid_buffer_fini(&text);
}

enum grid_status cli_print_fields(const struct cli *cli, json_t *report)
{
    for (void *at = cli->json ? NULL : json_object_iter(report); at;
         at = json_object_iter_next(report, at))
        if (!json_is_null(json_object_iter_value(at)))
            print_field(report, json_object_iter_key(at));
    return cli_print_report(cli, report, NULL, "", NULL);
}

void cli_humanise(json_t *object, const char *from, const char *to,
                  struct grid_word (*format)(uint64_t))
{
    if (json_is_number(json_object_get(object, from)))
        cli_set_text(object, to, "%s", format(cli_number(object, from)).text);
}

uint64_t cli_number(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

struct ranked {
    json_t *item;
    size_t place;
    int (*compare)(const json_t *, const json_t *);
};

static int compare_ranked(const void *a, const void *b)
{
    const struct ranked *first = a, *second = b;
    int order = first->compare(first->item, second->item);
    return order ? order : (first->place > second->place) - (first->place < second->place);
}

json_t *cli_sort(json_t *array, int (*compare)(const json_t *, const json_t *))
{
    size_t count = json_array_size(array);
    struct ranked *all = malloc((count + 1) * sizeof *all);
    if (!all)
        return array;
    for (size_t i = 0; i < count; i++)
        all[i] = (struct ranked){json_incref(json_array_get(array, i)), i, compare};
    qsort(all, count, sizeof *all, compare_ranked);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(array, i, all[i].item);
    free(all);
    return array;
}
