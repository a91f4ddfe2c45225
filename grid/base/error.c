/* The message of each thread. A process must hold one copy of this file, so programs that link
 * libgrid take it from there. */
#include <grid/types.h>

#include <stdarg.h>
#include <stdio.h>

#include "status.h"

static _Thread_local char message[GRID_MESSAGE_SIZE];

const char *grid_last_error(void)
{
    return message;
}

enum grid_status(grid_fail)(enum grid_status status, const char *format, ...)
{
    char text[GRID_MESSAGE_SIZE]; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    return status;
}

const char *grid_status_name(enum grid_status status)
{
    static const char *const names[GRID_STATUS_COUNT] = {
        [GRID_OK] = "ok",
        [GRID_ERR_TASK] = "failed",
        [GRID_ERR_CRASHED] = "crashed",
        [GRID_ERR_TIMEOUT] = "timeout",
        [GRID_ERR_CANCELLED] = "cancelled",
        [GRID_ERR_UNREACHABLE] = "unreachable",
        [GRID_ERR_UNKNOWN] = "unknown",
        [GRID_ERR_INVALID] = "invalid",
        [GRID_ERR_NOT_FOUND] = "not-found",
        [GRID_ERR_EMPTY] = "empty",
        [GRID_ERR_FULL] = "full",
        [GRID_ERR_PENDING] = "pending",
        [GRID_ERR_LIMIT] = "limit",
        [GRID_ERR_DENIED] = "denied",
        [GRID_ERR_UNTRUSTED] = "untrusted",
        [GRID_ERR_CONFLICT] = "conflict",
        [GRID_ERR_MODULE] = "module",
        [GRID_ERR_DAMAGED] = "damaged",
        [GRID_ERR_PROTOCOL] = "protocol",
        [GRID_ERR_SYSTEM] = "system",
        [GRID_ERR_NO_MEMORY] = "no-memory",
        [GRID_ERR_EXPIRED] = "expired",
        [GRID_ERR_RETRY] = "retry",
    };
    return (unsigned)status < GRID_STATUS_COUNT ? names[status] : "undefined";
}
