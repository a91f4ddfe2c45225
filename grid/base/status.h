/* Failing: a status for code to branch on, and a message a thread for people. */
#pragma once

#include <grid/types.h>

enum { GRID_MESSAGE_SIZE = 4096, GRID_STATUS_COUNT = GRID_ERR_RETRY + 1 };

/* Returns a failure to the caller. Only for functions that have nothing to undo. */
#define GRID_TRY(call)                    \
    do {                                  \
        enum grid_status tried_ = (call); \
        if (tried_ != GRID_OK)            \
            return tried_;                \
    } while (0)

/* Before a local variable: has `fini` called with its address as it leaves its scope, so that
 * GRID_TRY has nothing to undo. Initialize the variable before anything can return. */
#define GRID_CLEANUP(fini) __attribute__((cleanup(fini)))

#define GRID_COUNT(array) (sizeof(array) / sizeof *(array))

/* The function itself, but so that compilers and analyzers can see what it returns. */
#define grid_fail(status, ...)               \
    __extension__({                          \
        enum grid_status failed_ = (status); \
        (grid_fail)(failed_, __VA_ARGS__);   \
        failed_;                             \
    })

/* Sets the message to the text, a colon and errno's meaning. */
void grid_note_errno(const char *format, ...) GRID_PRINTF(1, 2);
#define grid_fail_errno(...) (grid_note_errno(__VA_ARGS__), GRID_ERR_SYSTEM)

/* Puts the text and a colon in front of the message. */
void grid_note_context(const char *format, ...) GRID_PRINTF(1, 2);

/* Yields `status`, and if it is a failure says where it happened. */
#define grid_within(status, ...)             \
    __extension__({                          \
        enum grid_status within_ = (status); \
        if (within_ != GRID_OK)              \
            grid_note_context(__VA_ARGS__);  \
        within_;                             \
    })

static inline enum grid_status grid_fail_memory(void)
{
    return grid_fail(GRID_ERR_NO_MEMORY, "out of memory");
}

/* Fails with GRID_ERR_LIMIT, naming both numbers, if `size` is over `limit`. */
enum grid_status grid_check_size(const char *what, uint64_t size, uint64_t limit);

enum { GRID_EXIT_USAGE = 2 };

/* How a command that ends with this status exits. */
int grid_exit_code(enum grid_status status);

/* A failure kept for later, or carried to another thread. */
struct grid_outcome {
    enum grid_status status;
    char message[1024];
};

void grid_outcome_keep(struct grid_outcome *outcome, enum grid_status status);
enum grid_status grid_outcome_raise(const struct grid_outcome *outcome);
