#include "rows.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>

#include "base/text.h"
#include "base/units.h"

#define SEPARATORS "\t;,"

enum { GROWTH_SIZE = 64 << 10 };
enum { OPTIONS = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL };

static bool is_among(char c, const char *set)
{
    for (; *set; set++)
        if (c == *set)
            return true;
    return false;
}

static size_t span(struct grid_bytes text, size_t at, const char *set)
{
    while (at < text.size && is_among(((const char *)text.data)[at], set))
        at++;
    return at;
}

/* What follows a sign in -1.5e-3, -1.234,50 or -5%. None of it can name a cell or a function. */
static bool is_magnitude(struct grid_bytes text)
{
    const uint8_t *at = text.data;
    size_t size = 0;
    while (size < text.size && ((at[size] >= '0' && at[size] <= '9') || at[size] >= 0x80 ||
                                is_among((char)at[size], ".,' %$")))
        size++;
    if (size > 0 && size + 1 < text.size && at[size - 1] >= '0' && is_among((char)at[size], "eE"))
        size = span(text, size + 1 + is_among((char)at[size + 1], "+-"), "0123456789");
    return size == text.size || grid_bytes_are(text, "inf");
}

/* Apostrophes in front count for nothing, so that the one which is added can be told from them. */
static bool looks_like_formula(struct grid_bytes text)
{
    if (text.size == 0 || isalnum(*(const uint8_t *)text.data))
        return false;
    size_t at = span(text, 0, "' \n");
    if (at == text.size)
        return false;
    char first = ((const char *)text.data)[at];
    return is_among(first, "=@\t\r") ||
           (is_among(first, "+-") && !is_magnitude(grid_bytes_from(text, at + 1)));
}

static bool needs_quotes(struct grid_bytes text, char separator)
{
    const char *at = text.data, own[] = {'"', '\r', '\n', separator, '\0'};
    return text.size > 0 && (is_among(at[0], " \t") || is_among(at[text.size - 1], " \t") ||
                             strpbrk(at, separator ? own : "\"\r\n|" SEPARATORS));
}

void cli_cell_write(struct grid_buffer *out, struct grid_bytes text, char separator)
{
    size_t guard_size = looks_like_formula(text);
    if (!needs_quotes(text, separator)) {
        grid_buffer_append(out, grid_bytes_of("'", guard_size));
        grid_buffer_append(out, text);
        return;
    }
    size_t most = 2 * text.size + strlen("\"'\"");
    uint8_t *room = grid_buffer_reserve(out, most);
    if (!room)
        return;
    size_t size = csv_write(room + guard_size, most - guard_size, text.data, text.size);
    memcpy(room, "\"'", 1 + guard_size); /* the apostrophe goes inside the quotes */
    grid_buffer_commit(out, guard_size + size);
}

static bool is_utf8(struct grid_bytes bytes)
{
    uint64_t bits = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= bytes.size; at += sizeof word) {
        memcpy(&word, (const uint8_t *)bytes.data + at, sizeof word);
        bits |= word;
    }
    for (; at < bytes.size; at++)
        bits |= ((const uint8_t *)bytes.data)[at];
    if ((bits & 0x8080808080808080) == 0)
        return true;
    json_auto_t *string = json_stringn(bytes.data, bytes.size);
    return string != NULL;
}

bool cli_is_text(struct grid_bytes bytes)
{
    return bytes.size == 0 || (!memchr(bytes.data, 0, bytes.size) && is_utf8(bytes));
}

void cli_rows_separate(struct cli_rows *rows, char separator)
{
    if (!rows->separator)
        csv_init(&rows->parser, OPTIONS);
    rows->separator = separator;
    csv_set_delim(&rows->parser, (unsigned char)separator);
    csv_set_blk_size(&rows->parser, GROWTH_SIZE);
}

void cli_rows_fini(struct cli_rows *rows)
{
    if (rows->separator)
        csv_free(&rows->parser);
    grid_buffer_fini(&rows->text);
    grid_buffer_fini(&rows->list);
}

/* Counts each separator outside quotes in the first row with text, and says whether that ended. */
static bool count_separators(struct grid_bytes text, size_t counts[3])
{
    bool is_quoted = false, may_quote = true, has_text = false;
    const char *at = text.data;
    for (size_t i = 0; i < text.size; i++) {
        const char *separator = is_quoted || !at[i] ? NULL : strchr(SEPARATORS, at[i]);
        if (at[i] == '"' && (is_quoted || may_quote)) {
            is_quoted = !is_quoted;
            may_quote = true;
        } else if (!is_quoted && is_among(at[i], "\r\n")) {
            if (has_text)
                return true;
            memset(counts, 0, 3 * sizeof *counts);
        } else if (separator) {
            bool is_padding = at[i] == '\t' && i > 0 && is_among(at[i - 1], ";,");
            counts[separator - SEPARATORS] += !is_padding;
            may_quote = true;
        } else if (at[i] != ' ') {
            has_text = true;
            may_quote = false;
        }
    }
    return false;
}

static enum grid_status check_format(struct grid_bytes start)
{
    if (grid_bytes_skip(&start, "\xff\xfe") || grid_bytes_skip(&start, "\xfe\xff"))
        return grid_fail(GRID_ERR_INVALID, "the text is UTF-16: save it as CSV in UTF-8");
    if (grid_bytes_skip(&start, "PK\3\4") || grid_bytes_skip(&start, "\xd0\xcf\x11\xe0"))
        return grid_fail(GRID_ERR_INVALID, "it is a workbook: save it as CSV in UTF-8");
    return GRID_OK;
}

/* Excel's first line, which it does not show as a row. Gives zero if there is none. */
static char take_declaration(struct grid_bytes *text)
{
    struct grid_bytes rest = *text;
    bool is_quoted = grid_bytes_skip(&rest, "\"");
    if (!grid_bytes_skip(&rest, "sep=") || span(rest, 0, SEPARATORS "|") == 0)
        return '\0';
    char separator = *(const char *)rest.data;
    rest = grid_bytes_from(rest, 1);
    if (is_quoted && !grid_bytes_skip(&rest, "\""))
        return '\0';
    rest = grid_bytes_from(rest, span(rest, 0, SEPARATORS " "));
    if (span(rest, 0, "\r\n") == 0)
        return '\0';
    *text = rest;
    return separator;
}

/* The commonest wins. In a tie the comma loses, as it is the likeliest to be part of a name. */
static enum grid_status find_separator(struct cli_rows *rows, struct grid_reader *reader)
{
    struct grid_bytes held = grid_buffer_bytes(&reader->buffer), text = held, taken;
    size_t counts[3] = {0}, best = 0;
    GRID_TRY(check_format(text));
    grid_bytes_skip(&text, GRID_BYTE_ORDER_MARK);
    if (!count_separators(text, counts) && !reader->ended && text.size <= CLI_HEADER_SIZE_MAX)
        return GRID_ERR_PENDING;
    for (size_t i = 1; i < GRID_COUNT(counts); i++)
        best = counts[i] > counts[best] ? i : best;
    char separator = take_declaration(&text);
    if (separator)
        rows->number--; /* its line end is left, and reads as an empty row */
    else
        separator = SEPARATORS[(rows->is_guess = counts[best] == 0) ? 2 : best];
    cli_rows_separate(rows, separator);
    grid_reader_block(reader, held.size - text.size, &taken);
    return GRID_OK;
}

static void on_cell(void *data, size_t size, void *context)
{
    struct cli_rows *rows = context;
    struct grid_bytes cell = grid_bytes_of(data, size);
    if (size > 0 && *(const char *)data == '\'' && looks_like_formula(cell))
        cell = grid_bytes_from(cell, 1);
    rows->count++;
    if (size > 0)
        rows->filled_count = rows->count;
    if (rows->count > CLI_COLUMNS_MAX)
        return;
    grid_buffer_append(&rows->text, cell);
    grid_buffer_append(&rows->text, grid_bytes_of("", 1));
    grid_buffer_append(&rows->list, grid_bytes_of(&cell, sizeof cell));
}

static void on_line_end(int ending, void *context)
{
    struct cli_rows *rows = context;
    rows->is_whole = !(ending == '\n' && rows->follows_cr && rows->count == 0);
    rows->follows_cr = ending == '\r';
}

static enum grid_status fail_in_cell(const struct cli_rows *rows, const char *cause)
{
    return grid_fail(GRID_ERR_INVALID, "row %" PRIu64 ", column %zu: %s", rows->number + 1,
                     rows->count + 1, cause);
}

/* A quote within a cell that did not start with one is plain text, as in 5" pipe. libcsv lets that
 * pass only along with errors that would join rows. */
static enum grid_status parse(struct cli_rows *rows, struct grid_bytes text)
{
    struct csv_parser *parser = &rows->parser;
    for (;;) {
        text = grid_bytes_from(text,
                               csv_parse(parser, text.data, text.size, on_cell, on_line_end, rows));
        if (text.size == 0)
            return GRID_OK;
        if (csv_error(parser) != CSV_EPARSE)
            return grid_fail_memory();
        if (parser->quoted)
            return fail_in_cell(rows, "text follows the closing double quote: close each quote, "
                                      "and write one that is inside a cell as \"\"");
        csv_set_opts(parser, OPTIONS & ~CSV_STRICT);
        size_t size = csv_parse(parser, text.data, 1, on_cell, on_line_end, rows);
        csv_set_opts(parser, OPTIONS);
        if (size == 0)
            return grid_fail_memory();
        text = grid_bytes_from(text, size);
    }
}

/* Up to a line end at a time, so that libcsv stops where a row does. */
static enum grid_status parse_line(struct cli_rows *rows, struct grid_reader *reader)
{
    const char *held = grid_buffer_text(&reader->buffer);
    GRID_TRY(grid_buffer_status(&reader->buffer));
    size_t size = strcspn(held, "\r\n"), held_size = grid_buffer_size(&reader->buffer);
    struct grid_bytes line;
    grid_reader_block(reader, GRID_MIN(size + 1, held_size), &line);
    if (rows->size == 0)
        rows->starts_quoted = *held == '"';
    GRID_TRY(parse(rows, line));
    if (size < held_size && held[size] == '\0')
        return fail_in_cell(rows, "it holds a zero byte: save the file as CSV in UTF-8");
    rows->size += rows->size > 0 || size > 0 ? line.size : 0;
    if (rows->size <= CLI_ROW_SIZE_MAX)
        return GRID_OK;
    return grid_fail(GRID_ERR_LIMIT, "row %" PRIu64 " is over the limit of %s%s", rows->number + 1,
                     grid_size_text(CLI_ROW_SIZE_MAX).text,
                     rows->parser.quoted ? ": a double quote in it is not closed" : "");
}

static enum grid_status parse_row(struct cli_rows *rows, struct grid_reader *reader)
{
    if (rows->is_whole) {
        rows->is_whole = false;
        rows->count = rows->filled_count = rows->size = 0;
        grid_buffer_clear(&rows->text);
        grid_buffer_clear(&rows->list);
    }
    while (!rows->is_whole && grid_buffer_size(&reader->buffer) > 0)
        GRID_TRY(parse_line(rows, reader));
    if (!rows->is_whole && !reader->ended)
        return GRID_ERR_PENDING;
    if (!rows->is_whole && csv_fini(&rows->parser, on_cell, on_line_end, rows) != 0)
        return fail_in_cell(rows, "a double quote is not closed");
    rows->number += rows->is_whole;
    return rows->is_whole ? GRID_OK : GRID_ERR_EMPTY;
}

/* The text may have moved while it grew, so the cells get their places only now. */
static enum grid_status place_cells(struct cli_rows *rows)
{
    GRID_TRY(grid_buffer_status(&rows->text));
    GRID_TRY(grid_buffer_status(&rows->list));
    if (rows->filled_count > CLI_COLUMNS_MAX)
        return grid_fail(GRID_ERR_LIMIT, "row %" PRIu64 " has %zu columns, over the limit of %d",
                         rows->number, rows->filled_count, CLI_COLUMNS_MAX);
    const uint8_t *at = rows->text.memory;
    bool is_sound = is_utf8(grid_buffer_bytes(&rows->text));
    rows->count = GRID_MIN(rows->count, CLI_COLUMNS_MAX);
    rows->cells = (void *)rows->list.memory;
    for (size_t i = 0; i < rows->count; at += rows->cells[i++].size + 1) {
        rows->cells[i].data = at;
        if (!is_sound && !is_utf8(rows->cells[i]))
            return grid_fail(GRID_ERR_INVALID,
                             "row %" PRIu64 ", column %zu: '%.60s' is not UTF-8: save the file as "
                             "CSV in UTF-8",
                             rows->number, i + 1, at);
    }
    return GRID_OK;
}

enum grid_status cli_rows_next(struct cli_rows *rows, struct grid_reader *reader)
{
    GRID_TRY(grid_buffer_status(&reader->buffer));
    if (!rows->separator)
        GRID_TRY(find_separator(rows, reader));
    do
        GRID_TRY(parse_row(rows, reader));
    while (rows->filled_count == 0);
    return place_cells(rows);
}
