#include "screen.h"

#include <assert.h>

#include "deploy/common/report.h"

enum { COLUMNS_MAX = 12, GAP = 2, CELL_MAX = 40, LAST_CELL_MIN = 12 };

/* One for each character. A wide one only pushes its line past the edge, where it is not shown. */
static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void put_cut(struct grid_buffer *out, const char *text, size_t width)
{
    size_t size = 0;
    bool is_cut = width_of(text) > width;
    for (size_t left = width - is_cut; text[size] && ((text[size] & 0xc0) == 0x80 || left-- > 0);)
        size++;
    grid_buffer_printf(out, "%.*s%s", (int)size, text, is_cut ? "~" : "");
}

void cli_screen_line(struct cli_screen *screen, const char *text, bool is_heading)
{
    if (screen->lines_left == 0)
        return;
    if (screen->is_live)
        grid_buffer_printf(&screen->text, "\033[K%s", is_heading ? "\033[1m" : "");
    put_cut(&screen->text, text, screen->width);
    grid_buffer_printf(&screen->text, "%s%s", screen->is_live ? "\033[m" : "",
                       --screen->lines_left ? "\n" : "");
}

/* With no row, it is the title. */
static const char *cell(struct grid_buffer *room, const struct cli_column *column, json_t *row)
{
    if (!row)
        return column->title;
    grid_buffer_clear(room);
    cli_format_field(room, row, column->field);
    return grid_buffer_text(room);
}

static void measure(const struct cli_column *columns, json_t *rows, size_t count, size_t *widths)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer room = {0};
    for (size_t i = 0; columns[i].field; i++) {
        assert(i < COLUMNS_MAX);
        for (size_t row = 0; row <= count; row++) {
            size_t width =
                width_of(cell(&room, &columns[i], row ? json_array_get(rows, row - 1) : NULL));
            widths[i] =
                GRID_MAX(widths[i], columns[i + 1].field ? GRID_MIN(width, CELL_MAX) : width);
        }
    }
}

/* A column that goes gets a width of zero. When none may, the first gives way. */
static void fit(const struct cli_column *columns, size_t *widths, size_t room)
{
    for (;;) {
        size_t total = 0, least_needed = 0;
        for (size_t i = 0; columns[i].field; i++) {
            size_t width = columns[i + 1].field ? widths[i] : GRID_MIN(widths[i], LAST_CELL_MIN);
            total += width ? width + (i ? GAP : 0) : 0;
            least_needed = width && columns[i].rank > columns[least_needed].rank ? i : least_needed;
        }
        if (total <= room)
            return;
        if (columns[least_needed].rank == 0) {
            widths[0] -= GRID_MIN(total - room, widths[0] - strlen(columns[0].title));
            return;
        }
        widths[least_needed] = 0;
    }
}

static void put_row(struct cli_screen *screen, const struct cli_column *columns,
                    const size_t *widths, json_t *row)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer line = {0}, room = {0};
    size_t padding = 0;
    for (size_t i = 0; columns[i].field; i++) {
        if (widths[i] == 0)
            continue;
        const char *text = cell(&room, &columns[i], row);
        size_t slack = widths[i] - GRID_MIN(width_of(text), widths[i]);
        grid_buffer_printf(&line, "%*s", (int)(padding + (columns[i].is_numeric ? slack : 0)), "");
        put_cut(&line, text, widths[i]);
        padding = GAP + (columns[i].is_numeric ? 0 : slack);
    }
    cli_screen_line(screen, grid_buffer_text(&line), !row);
}

void cli_screen_table(struct cli_screen *screen, const struct cli_column *columns, json_t *rows,
                      size_t line_count)
{
    size_t widths[COLUMNS_MAX] = {0}, all = json_array_size(rows);
    char more[40];
    if (all == 0 || line_count < 2)
        return;
    size_t count = all < line_count ? all : GRID_MAX(line_count - 2, 1);
    measure(columns, rows, count, widths);
    fit(columns, widths, screen->width);
    for (size_t row = 0; row <= count; row++)
        put_row(screen, columns, widths, row ? json_array_get(rows, row - 1) : NULL);
    snprintf(more, sizeof more, "and %zu more", all - count);
    if (count < all && count + 1 < line_count)
        cli_screen_line(screen, more, false);
}
