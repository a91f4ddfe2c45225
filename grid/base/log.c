#include "log.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "text.h"
#include "units.h"

static const char *const names[] = {"error", "warn", "info", "debug"};
static enum grid_log_level threshold = GRID_LOG_INFO;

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

void grid_log(enum grid_log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    char text[GRID_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct grid_buffer line = {0};
    grid_text_escape(&line, grid_bytes_text(text), "");
    fprintf(stderr, "%s %-5s %s\n", grid_time_text((uint64_t)time(NULL)).text, names[level],
            grid_buffer_text(&line));
    grid_buffer_fini(&line);
}
