/* Options from an INI file. */
#include "options.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>

#include "file.h"
#include "reader.h"
#include "text.h"

struct kept_string {
    struct grid_list link;
    char text[];
};

struct ini_file {
    struct grid_option_set set;
    struct grid_list *strings;
    struct grid_reader reader;
    uint64_t overridden; /* a bit for each row that was given before the file */
    uint64_t seen;       /* and for each that the file has set */
    enum grid_status status;
};

static char *keep(struct grid_list *strings, struct grid_bytes text)
{
    struct kept_string *kept = malloc(sizeof *kept + text.size + 1);
    if (!kept)
        return NULL;
    grid_bytes_to_text(text, kept->text, text.size + 1);
    grid_list_append(strings, &kept->link);
    return kept->text;
}

void grid_options_release(struct grid_list *strings)
{
    for (struct kept_string *kept; (kept = grid_list_pop(strings, struct kept_string, link));)
        free(kept);
}

static struct grid_bytes unquote(const char *value)
{
    size_t size = strlen(value);
    bool quoted = size >= 2 && (value[0] == '"' || value[0] == '\'') && value[size - 1] == value[0];
    return quoted ? grid_bytes_of(value + 1, size - 2) : grid_bytes_of(value, size);
}

static enum grid_status assign(struct ini_file *file, const char *key, const char *value)
{
    char *name = keep(file->strings, grid_bytes_text(key));
    const char *text = keep(file->strings, unquote(value));
    if (!name || !text)
        return grid_fail_memory();
    for (char *at = name; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));

    const struct grid_option_set sets[] = {file->set, {0}};
    const struct grid_option *option;
    void *values;
    GRID_TRY(grid_option_find(sets, grid_bytes_text(name), "", &option, &values));
    uint64_t bit = 1ULL << (option - file->set.options);
    if ((file->seen & bit) && option->kind != GRID_OPTION_TEXTS)
        return grid_fail(GRID_ERR_INVALID, "%s is set twice: keep one", name);
    file->seen |= bit;
    if (file->overridden & bit)
        return GRID_OK;
    return grid_within(grid_option_assign(option, values, text), "invalid %s '%s'", name, text);
}

static int on_pair(void *context, const char *section, const char *key, const char *value)
{
    (void)section;
    struct ini_file *file = context;
    file->status = assign(file, key, value);
    return file->status == GRID_OK;
}

/* Hands inih trimmed lines, so that an indented key does not continue the value above it. */
static char *on_line_wanted(char *text, int capacity, void *context)
{
    struct ini_file *file = context;
    struct grid_bytes line;
    if (file->status == GRID_OK)
        file->status = grid_reader_line(&file->reader, &line);
    if (file->status != GRID_OK)
        return NULL;
    if (grid_bytes_to_text(grid_text_trim(line), text, (size_t)capacity))
        return text;
    file->status =
        grid_fail(GRID_ERR_INVALID, "expected UTF-8 text, under %d bytes a line", capacity);
    return NULL;
}

enum grid_status grid_options_read_ini(struct grid_option_set set, const char *path,
                                       struct grid_list *strings)
{
    struct grid_buffer text = {0};
    struct ini_file file = {.set = set, .strings = strings};
    enum grid_status status = grid_file_read(path, GRID_SMALL_FILE_MAX, &text);
    grid_reader_init_bytes(&file.reader, grid_buffer_bytes(&text));
    grid_buffer_fini(&text);
    for (size_t i = 0; set.options[i].name; i++)
        file.overridden |= (uint64_t)grid_option_given(&set.options[i], set.values) << i;

    /* Debian's inih takes its settings at run time. */
    ini_max_line = PATH_MAX + 64;
    ini_inline_comment_prefixes = (char *)";#";
    ini_stop_on_first_error = true;
    if (status == GRID_OK) {
        int bad_line = ini_parse_stream(on_line_wanted, &file, on_pair, &file);
        if (bad_line != 0 && file.status == GRID_OK)
            file.status = grid_fail(GRID_ERR_INVALID, "expected NAME = VALUE");
        if (file.status != GRID_ERR_EMPTY)
            status = grid_within(file.status, "%s, line %llu", path,
                                 (unsigned long long)file.reader.line_number);
    }
    grid_reader_fini(&file.reader);
    return status;
}
