#include "status.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "units.h"

GRID_PRINTF(2, 0) static void note(const char *cause, const char *format, va_list arguments)
{
    char context[GRID_MESSAGE_SIZE];
    vsnprintf(context, sizeof context, format, arguments);
    grid_fail(GRID_ERR_SYSTEM, "%s: %s", context, cause);
}

void grid_note_errno(const char *format, ...)
{
    int error = errno;
    char cause[128];
    va_list arguments;
    va_start(arguments, format);
    note(strerror_r(error, cause, sizeof cause), format, arguments);
    va_end(arguments);
    errno = error;
}

void grid_note_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note(grid_last_error(), format, arguments);
    va_end(arguments);
}

enum grid_status grid_check_size(const char *what, uint64_t size, uint64_t limit)
{
    if (size <= limit)
        return GRID_OK;
    return grid_fail(GRID_ERR_LIMIT,
                     "%s is %" PRIu64 " bytes, over the limit of %" PRIu64 " bytes (%s)", what,
                     size, limit, grid_size_text(limit).text);
}

int grid_exit_code(enum grid_status status)
{
    switch (status) {
    case GRID_OK:
        return 0;
    case GRID_ERR_EMPTY:
        return 3;
    case GRID_ERR_CRASHED:
        return 4;
    case GRID_ERR_TIMEOUT:
        return 5;
    case GRID_ERR_UNREACHABLE:
    case GRID_ERR_UNKNOWN:
        return 6;
    default:
        return 1;
    }
}

void grid_outcome_keep(struct grid_outcome *outcome, enum grid_status status)
{
    outcome->status = status;
    snprintf(outcome->message, sizeof outcome->message, "%s",
             status == GRID_OK ? "" : grid_last_error());
}

enum grid_status grid_outcome_raise(const struct grid_outcome *outcome)
{
    if (outcome->status == GRID_OK)
        return GRID_OK;
    return grid_fail(outcome->status, "%s", outcome->message);
}
