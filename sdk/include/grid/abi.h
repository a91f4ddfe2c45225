/* The module ABI: what a module's file holds and how a worker calls into it. The macros of
 * <grid/task.h> produce all of it. Within one GRID_ABI_VERSION it only grows. */
#ifndef GRID_ABI_H
#define GRID_ABI_H

#include <grid/value.h>

#include <stdarg.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRID_ABI_VERSION 1

/* The manifest is a set of ELF notes owned by "grid". Each holds a 64-bit number as two 32-bit
 * halves, low first, then a signature in GRID_NOTE_SIGNATURE_SIZE bytes, then a terminated text. */
#define GRID_NOTE_OWNER "grid"
#define GRID_NOTE_SIGNATURE_SIZE 16

enum grid_note_type {
    GRID_NOTE_MODULE = 0x6701,  /* number: ABI version; text: NAME@VERSION */
    GRID_NOTE_TASK = 0x6702,    /* number: flags; signature: empty for bytes; text: its name */
    GRID_NOTE_FLAGS = 0x6703,   /* number: more flags for the task that text names */
    GRID_NOTE_SLOTS = 0x6704,   /* number: slots that the named task fills */
    GRID_NOTE_TIMEOUT = 0x6705, /* number: milliseconds that the named task may run */
    GRID_NOTE_MEMORY = 0x6706,  /* number: bytes a worker */
    GRID_NOTE_READ = 0x6707,    /* text: a path */
    GRID_NOTE_WRITE = 0x6708,   /* text: a path */
    GRID_NOTE_NETWORK = 0x6709,
    GRID_NOTE_TAG = 0x670a,   /* text: a node tag */
    GRID_NOTE_STACK = 0x670b, /* number: bytes a thread */
    GRID_NOTE_LEVEL = 0x670c  /* number: the least level of a node that can run it, from 2 */
};

/* The Nth library that a module carries, from 0, is the section GRID_LIBRARY_SECTION "N". While the
 * module loads, it is open as the descriptor GRID_LIBRARY_FD + N. */
#define GRID_LIBRARY_SECTION ".grid.carried."
#define GRID_LIBRARY_FD 100
#define GRID_LIBRARY_MAX 64

enum grid_task_flag {
    GRID_IDEMPOTENT = 1, /* harmless to run twice, so rerun when its outcome is unknown */
    GRID_FRESH = 2,      /* runs in a new process each time */
    GRID_DATA_PER_CALL =
        4 /* leaves nothing from its data sets for later tasks: see grid_task_data */
};

/* As a task's slots: every slot of the node. */
#define GRID_ALL_SLOTS 0xffff

struct grid_client;
struct grid_ref;
struct grid_task;

/* The worker's side of each grid_task_* function. It grows only at its end, and a module that uses
 * a later entry says so with a GRID_NOTE_LEVEL. */
struct grid_task_table {
    enum grid_status (*reply)(struct grid_task *task, struct grid_bytes output);
    enum grid_status (*fail)(struct grid_task *task, const char *format, va_list arguments);
    void (*log)(struct grid_task *task, const char *format, va_list arguments);
    void (*progress)(struct grid_task *task, uint64_t done, uint64_t total);
    bool (*cancelled)(struct grid_task *task);
    void *(*state)(struct grid_task *task);
    unsigned (*slots)(struct grid_task *task);
    const char *(*scratch)(struct grid_task *task);
    struct grid_client *(*client)(struct grid_task *task);
    enum grid_status (*retry)(struct grid_task *task, const char *format, va_list arguments);
    struct grid_bytes (*data)(struct grid_task *task, const char *name);
    void *(*alloc)(struct grid_task *task, size_t size);
    void (*keep)(struct grid_task *task, struct grid_value *value);

    /* From level 2. */
    uint64_t (*job)(struct grid_task *task);
    uint64_t (*item)(struct grid_task *task);
    unsigned (*attempt)(struct grid_task *task);
    enum grid_status (*reply_ref)(struct grid_task *task, struct grid_ref *ref);
};

struct grid_task {
    const struct grid_task_table *table;
};

/* Task NAME is the symbol grid_entry_NAME, of the first type if its signature is empty, else of
 * the second. Where the result is a structure, `result` comes pointing to room for it. The optional
 * hooks are grid_module_init and grid_module_teardown. A module that lacks the constant
 * grid_module_sdk_level knows no GRID_VALUE_NDARRAY, and is given nested lists instead. */
typedef enum grid_status grid_bytes_entry(struct grid_task *task, struct grid_bytes input);
typedef enum grid_status grid_typed_entry(struct grid_task *task,
                                          const union grid_scalar *arguments,
                                          union grid_scalar *result);
typedef enum grid_status grid_init_hook(struct grid_task *task, void **state);
typedef void grid_teardown_hook(void *state);

#ifdef __cplusplus
}
#endif

#endif
