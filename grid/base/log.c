#include "log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "text.h"
#include "units.h"

enum { RECENT_SIZE = 256 << 10 };

static const char *const names[] = {"error", "warn", "info", "debug"};
static enum grid_log_level threshold = GRID_LOG_INFO;
static bool is_json;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct grid_buffer recent;
static uint64_t forgotten_size;

enum grid_status grid_log_set_level(const char *name)
{
    for (size_t i = 0; i < GRID_COUNT(names); i++) {
        if (strcasecmp(name, names[i]) == 0) {
            threshold = (enum grid_log_level)i;
            return GRID_OK;
        }
    }
    return grid_fail(GRID_ERR_INVALID,
                     "invalid log level '%s': expected error, warn, info or debug", name);
}

enum grid_status grid_log_set_format(const char *name)
{
    is_json = strcasecmp(name, "json") == 0;
    return is_json || strcasecmp(name, "text") == 0
               ? GRID_OK
               : grid_fail(GRID_ERR_INVALID, "invalid log format '%s': expected text or json",
                           name);
}

/* Escaped text is UTF-8 with no control character, so JSON minds only two of its bytes. */
static void format_line(struct grid_buffer *line, const char *level, const char *escaped)
{
    grid_buffer_printf(line,
                       is_json ? "{\"time\":\"%s\",\"level\":\"%s\",\"message\":\"" : "%s %-5s ",
                       grid_time_text((uint64_t)time(NULL)).text, level);
    for (; *escaped; escaped++) {
        if (is_json && (*escaped == '"' || *escaped == '\\'))
            grid_buffer_append(line, grid_bytes_text("\\"));
        grid_buffer_append(line, grid_bytes_of(escaped, 1));
    }
    grid_buffer_append(line, grid_bytes_text(is_json ? "\"}\n" : "\n"));
}

static void remember(struct grid_bytes line)
{
    pthread_mutex_lock(&lock);
    grid_buffer_append(&recent, line);
    while (grid_buffer_size(&recent) > RECENT_SIZE) {
        const char *oldest = grid_buffer_bytes(&recent).data;
        size_t size = (size_t)((const char *)rawmemchr(oldest, '\n') - oldest) + 1;
        grid_buffer_consume(&recent, size);
        forgotten_size += size;
    }
    pthread_mutex_unlock(&lock);
}

void grid_log(enum grid_log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    char text[GRID_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct grid_buffer escaped = {0}, line = {0};
    grid_text_escape(&escaped, grid_bytes_text(text), "");
    format_line(&line, names[level], grid_buffer_text(&escaped));
    fputs(grid_buffer_text(&line), stderr);
    remember(grid_bytes_text(grid_buffer_text(&line)));
    grid_buffer_fini(&escaped);
    grid_buffer_fini(&line);
}

void grid_log_recall(uint64_t offset, struct grid_buffer *out)
{
    pthread_mutex_lock(&lock);
    uint64_t end = forgotten_size + grid_buffer_size(&recent);
    size_t known = offset > end ? 0 : offset - GRID_MIN(offset, forgotten_size);
    grid_buffer_append(out, grid_bytes_of(&end, sizeof end));
    grid_buffer_append(out, grid_bytes_from(grid_buffer_bytes(&recent), known));
    pthread_mutex_unlock(&lock);
}
