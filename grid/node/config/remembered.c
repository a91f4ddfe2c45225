/* The options that protect trust or data outlast the start that gave them, in a file of their own.
 * Between that and the INI file, the one that was written later wins. */
#include "config.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/options_ini.h"
#include "base/process.h"

/* Grants are not among them, since a node that drops one is only the safer. */
static const struct lasting {
    const char *name;
    bool is_path;
} lasting[] = {{"signer", true},    {"etcd-ca", true}, {"etcd-cert", true}, {"etcd-key", true},
               {"cut-off-timeout"}, {"store-size"},    {"results-ttl"},     {"results-size"},
               {"backlog-size"},    {"space-size"}};

static void append_word(const struct lasting *row, const char *word, struct grid_buffer *text)
{
    const char *value = strchr(word, '=') + 1;
    struct grid_path folder, path;
    if (row->is_path && *value != '/' && realpath(".", folder.text) &&
        grid_path_format(&path, "%s/%s", folder.text, value) == GRID_OK)
        value = path.text;
    grid_ini_append(text, grid_bytes_text(row->name), value);
}

/* Those that are set now, and were not in `before`. */
static void append_lasting(struct grid_settings *settings, const struct grid_settings *before,
                           struct grid_buffer *text)
{
    for (const struct grid_option *option = grid_settings_options; option->name; option++) {
        for (size_t i = 0; i < GRID_COUNT(lasting); i++) {
            struct grid_argv words = {0};
            if (strcmp(option->name, lasting[i].name) != 0 || grid_option_given(option, before))
                continue;
            grid_options_write(
                (struct grid_option_set){(struct grid_option[]){*option, {0}}, settings}, &words);
            char **word = grid_argv_array(&words);
            for (text->failed |= !word; word && *word; word++)
                append_word(&lasting[i], *word, text);
            grid_argv_fini(&words);
        }
    }
}

static enum grid_status read_file(struct grid_settings *settings, const char *path,
                                  struct grid_list *strings)
{
    struct grid_settings before = *settings;
    if (!path)
        return GRID_OK;
    GRID_TRY(grid_options_read_ini((struct grid_option_set){grid_settings_options, settings}, path,
                                   strings));
    if (settings->recover == before.recover && settings->force == before.force)
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "%s: recover and force are for one start, so give them as options", path);
}

/* Zero if there is no such file. */
static uint64_t written_ns(const char *path)
{
    struct stat info;
    if (!path || stat(path, &info) != 0)
        return 0;
    return (uint64_t)info.st_mtim.tv_sec * 1000000000 + (uint64_t)info.st_mtim.tv_nsec;
}

enum grid_status grid_settings_complete(struct grid_settings *settings, const char *data,
                                        const char *ini, struct grid_list *strings,
                                        struct grid_buffer *text)
{
    struct grid_path path;
    GRID_TRY(grid_path_format(&path, "%s/" GRID_REMEMBERED_NAME, data));
    append_lasting(settings, &(struct grid_settings){0}, text);
    bool is_ini_later = written_ns(ini) > written_ns(path.text);
    GRID_TRY(read_file(settings, is_ini_later ? ini : NULL, strings));
    struct grid_settings before = *settings;
    GRID_TRY(read_file(settings, written_ns(path.text) ? path.text : NULL, strings));
    append_lasting(settings, &before, text);
    GRID_TRY(read_file(settings, is_ini_later ? NULL : ini, strings));
    return grid_buffer_status(text);
}
