/* The SDK for modules, in C11 or C++17.
 *
 * A module names itself once with GRID_MODULE and declares each task at file scope. A worker runs
 * one task at a time. That task's threads may all use its handle, until the task returns. */
#ifndef GRID_TASK_H
#define GRID_TASK_H

#include <grid/abi.h>

#ifdef __cplusplus
#include <exception>
#endif

/* Names the module. The version is semantic, such as "1.4.0" or "2.0.0-rc.1". */
#define GRID_MODULE(name, version)            \
    struct grid_task *grid_current_task_;     \
    const unsigned grid_module_sdk_level = 2; \
    GRID_NOTE_(GRID_NOTE_MODULE, GRID_ABI_VERSION, name "@" version, {0})

/* GRID_TASK(function) or GRID_TASK(function, FLAGS) declares a task from bytes to bytes:
 *     enum grid_status function(struct grid_task *task, struct grid_bytes input);
 * The input is read-only, aligned to 16 bytes, and followed by a zero byte that size leaves out. */
#define GRID_TASK(...) GRID_TASK_AS(GRID_FIRST_(__VA_ARGS__), __VA_ARGS__)

/* GRID_TASK_AS(name, function) or GRID_TASK_AS(name, function, FLAGS) gives it another name. */
#define GRID_TASK_AS(...) GRID_TASK_(__VA_ARGS__, 0, unused)

/* GRID_FUNCTION(function, RESULT, ARGUMENT...) declares a plain function as a task. The types are
 * i64 (int64_t), u64 (uint64_t), f64 (double), bool, str (const char *), and bytes, f64s, f32s,
 * i64s, i32s and value (struct grid_bytes, and so on), and array (struct grid_ndarray). What a
 * result points to is copied just after the function returns, so it must be static, part of an
 * argument, a value that was built, or from grid_alloc or grid_keep. In C++ it may take and return
 * the containers of <grid/cxx.h>. */
#define GRID_FUNCTION(function, ...) GRID_FUNCTION_AS(function, function, __VA_ARGS__)

/* The same under another name, for a qualified or overloaded C++ function. */
#define GRID_FUNCTION_AS(name, function, ...)                                                 \
    GRID_CHECK_TYPES_(__VA_ARGS__);                                                           \
    GRID_EXPORT_ grid_typed_entry grid_entry_##name;                                          \
    enum grid_status grid_entry_##name(struct grid_task *grid_task_,                          \
                                       const union grid_scalar *grid_arguments_,              \
                                       union grid_scalar *grid_result_)                       \
    {                                                                                         \
        static const char grid_signature_[] = GRID_SIGNATURE_(__VA_ARGS__);                   \
        typedef GRID_CTYPE_(GRID_FIRST_(__VA_ARGS__))                                         \
            grid_type_(GRID_EACH_(void, GRID_PARAMETER_, GRID_NEXT_PARAMETER_, __VA_ARGS__)); \
        GRID_BIND_TYPED_(grid_type_, function);                                               \
        GRID_RUN_(grid_signature_, grid_arguments_, grid_result_,                             \
                  grid_result_->GRID_MEMBER_(GRID_FIRST_(__VA_ARGS__)) = grid_function_(      \
                      GRID_EACH_(, GRID_ARGUMENT_, GRID_NEXT_ARGUMENT_, __VA_ARGS__)))        \
    }                                                                                         \
    GRID_NOTE_(GRID_NOTE_TASK, 0, #name, GRID_SIGNATURE_(__VA_ARGS__))

/* More about a task of either kind: its grid_task_flag bits; how many slots its threads fill, or
 * GRID_ALL_SLOTS; how long it may run. */
#define GRID_TASK_FLAGS(name, flags) GRID_NOTE_(GRID_NOTE_FLAGS, flags, #name, {0})
#define GRID_TASK_SLOTS(name, count) GRID_NOTE_(GRID_NOTE_SLOTS, count, #name, {0})
#define GRID_TASK_TIMEOUT(name, ms) GRID_NOTE_(GRID_NOTE_TIMEOUT, ms, #name, {0})

/* What the module needs of a node. Memory is each worker's cap and stack each thread's, in bytes.
 * Paths are absolute. Files and the network also take the node's grant. */
#define GRID_NEEDS_MEMORY(size) GRID_NOTE_(GRID_NOTE_MEMORY, size, "", {0})
#define GRID_NEEDS_STACK(size) GRID_NOTE_(GRID_NOTE_STACK, size, "", {0})
#define GRID_NEEDS_READ(path) GRID_NOTE_(GRID_NOTE_READ, 0, path, {0})
#define GRID_NEEDS_WRITE(path) GRID_NOTE_(GRID_NOTE_WRITE, 0, path, {0})
#define GRID_NEEDS_NETWORK() GRID_NOTE_(GRID_NOTE_NETWORK, 0, "", {0})
#define GRID_NEEDS_TAG(tag) GRID_NOTE_(GRID_NOTE_TAG, 0, tag, {0})

/* It relies on what came with this level, so no cluster that has an older node may store it. */
#define GRID_NEEDS_LEVEL(level) GRID_NOTE_(GRID_NOTE_LEVEL, level, "", {0})

/* Runs once in each worker, before its first task:
 *     enum grid_status function(struct grid_task *task, void **state);
 * What it leaves in *state is grid_task_state(). What it has from grid_alloc and grid_keep, and the
 * values that it builds, last as long as the worker. It may log and fail, but has no client. */
#define GRID_INIT(function)                                                                 \
    GRID_EXPORT_ grid_init_hook grid_module_init;                                           \
    enum grid_status grid_module_init(struct grid_task *grid_task_, void **grid_state_)     \
    {                                                                                       \
        GRID_BIND_(grid_init_hook, function);                                               \
        GRID_RUN_(NULL, NULL, NULL, grid_status_ = grid_function_(grid_task_, grid_state_)) \
    }                                                                                       \
    GRID_END_

/* Runs when a worker retires, though not when it is killed: void function(void *state); */
#define GRID_TEARDOWN(function)                           \
    GRID_EXPORT_ grid_teardown_hook grid_module_teardown; \
    void grid_module_teardown(void *grid_state_)          \
    {                                                     \
        GRID_BIND_(grid_teardown_hook, function);         \
        grid_function_(grid_state_);                      \
    }                                                     \
    GRID_END_

#ifdef __cplusplus
extern "C" {
#endif

extern __attribute__((visibility("hidden"))) struct grid_task *grid_current_task_;
extern GRID_API const unsigned grid_module_sdk_level;

/* The running task, for typed functions and other code that was not handed it. */
static inline struct grid_task *grid_task_current(void)
{
    return grid_current_task_;
}

/* Zeroed memory that lasts until the running task's result has been copied, or in the init hook as
 * long as the worker. With none to be had, it fails the task and gives NULL. */
static inline void *grid_alloc(size_t size)
{
    return grid_current_task_->table->alloc(grid_current_task_, size);
}

/* A copy of all of a value, in such memory. In C++ it also takes a std::string, for a str, a
 * std::vector of numbers or of unsigned char, or a grid_ndarray. */
static inline struct grid_value grid_keep(struct grid_value value)
{
    grid_current_task_->table->keep(grid_current_task_, &value);
    value.stamp_ = GRID_STAMP_BORROWED_;
    return value;
}

/* Copies the result. A later reply replaces it; with none, the result is empty. */
static inline enum grid_status grid_task_reply(struct grid_task *task, struct grid_bytes output)
{
    return task->table->reply(task, output);
}

/* Makes the value of a reference (see <grid/ref.h>) the result, with no copy if it is an object. It
 * waits for that value. What a typed function then returns is ignored. It needs level 2. */
static inline enum grid_status grid_task_reply_ref(struct grid_task *task, struct grid_ref *ref)
{
    grid_value_need_level_();
    return task->table->reply_ref(task, ref);
}

/* Makes the task fail with this message, whatever it then returns. */
GRID_PRINTF(2, 3)
static inline enum grid_status grid_task_fail(struct grid_task *task, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enum grid_status status = task->table->fail(task, format, arguments);
    va_end(arguments);
    return status;
}

/* Whether an array has this dtype and so many dimensions, or with -1 any number of them. If not, it
 * fails the running task, with a message that gives both. */
static inline bool grid_ndarray_expect(struct grid_ndarray array, enum grid_dtype dtype, int ndim)
{
    if (array.dtype != dtype)
        grid_task_fail(grid_current_task_, "expected an array of %s, and got one of %s",
                       grid_dtype_name(dtype), grid_dtype_name(array.dtype));
    else if (ndim >= 0 && array.ndim != (unsigned)ndim)
        grid_task_fail(grid_current_task_, "expected a %d-d array, and got a %u-d one", ndim,
                       array.ndim);
    else
        return true;
    return false;
}

/* As grid_task_fail, for a failure that may pass: a job is run again after a backoff, while it has
 * attempts. */
GRID_PRINTF(2, 3)
static inline enum grid_status grid_task_retry(struct grid_task *task, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enum grid_status status = task->table->retry(task, format, arguments);
    va_end(arguments);
    return status;
}

/* Sends the caller one line, in order with what the task prints. */
GRID_PRINTF(2, 3)
static inline void grid_task_log(struct grid_task *task, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    task->table->log(task, format, arguments);
    va_end(arguments);
}

/* Cheap enough for an inner loop: the caller hears some twenty reports a second at most. */
static inline void grid_task_progress(struct grid_task *task, uint64_t done, uint64_t total)
{
    task->table->progress(task, done, total);
}

/* True once the call is cancelled or out of time. Return soon, or the worker is killed. */
static inline bool grid_task_cancelled(struct grid_task *task)
{
    return task->table->cancelled(task);
}

/* What the init hook left for this worker. */
static inline void *grid_task_state(struct grid_task *task)
{
    return task->table->state(task);
}

/* How many threads the task may keep busy. OpenMP's default is set to match. */
static inline unsigned grid_task_slots(struct grid_task *task)
{
    return task->table->slots(task);
}

/* This worker's private folder, which is also its working directory and TMPDIR. */
static inline const char *grid_task_scratch(struct grid_task *task)
{
    return task->table->scratch(task);
}

/* A data set that the caller attached: read-only, and valid for as long as the worker lives. Its
 * `data` is NULL if none has that name. From then on the worker gets only calls for which this
 * gives the same, so the module may keep what it builds from it.
 *
 * In a task with the flag GRID_DATA_PER_CALL it is valid only until the task returns, and nothing
 * built from it may be kept. The worker can then go on to calls with other data sets. */
static inline struct grid_bytes grid_task_data(struct grid_task *task, const char *name)
{
    return task->table->data(task, name);
}

/* An ordinary client (see <grid/client.h>) that the worker owns. Its calls inherit this task's
 * deadline and end with it. While it waits, the task's slot is free for others. */
static inline struct grid_client *grid_task_client(struct grid_task *task)
{
    return task->table->client(task);
}

/* The id of the job that this task runs for, or that the task which called it does. Zero if there
 * is none. With the item, it names the same work on every attempt, and so makes a key that keeps a
 * repeat harmless. A module that uses any of these three needs level 2, and says so by itself. */
static inline uint64_t grid_task_job(struct grid_task *task)
{
    grid_value_need_level_();
    return task->table->job(task);
}

/* The index of that job's item, from 0. */
static inline uint64_t grid_task_item(struct grid_task *task)
{
    grid_value_need_level_();
    return task->table->item(task);
}

/* Which attempt at the item, or at a bound queue's message, this is, from 1. Zero in a plain call.
 */
static inline unsigned grid_task_attempt(struct grid_task *task)
{
    grid_value_need_level_();
    return task->table->attempt(task);
}

/* libgrid's, and weak, so that a module that uses no values runs on a worker whose libgrid lacks
 * them. The signature is NULL for the init hook. */
__attribute__((weak)) GRID_API void grid_value_enter_(struct grid_task *task, const char *signature,
                                                      const union grid_scalar *arguments);
__attribute__((weak)) GRID_API void grid_value_leave_(const union grid_scalar *result);

/* False, having failed the task, if a result lies in freed memory, or on the stack below `frame`.
 * A str's size is SIZE_MAX. */
__attribute__((weak)) GRID_API bool
grid_task_check_result_(struct grid_task *task, const void *data, size_t size, const void *frame);

#ifdef __cplusplus
}

#include <grid/task_cxx.h>

#define GRID_EXPORT_ extern "C" GRID_API
#define GRID_BIND_(type, function) type *grid_function_ = static_cast<type *>(function)
#define GRID_BIND_TYPED_(type, function) \
    auto grid_function_ = grid_::adapt<type>(grid_::picker<type>::pick(function, grid_::first()))
#else
#define GRID_EXPORT_ GRID_API
#define GRID_BIND_(type, function)                                             \
    _Static_assert(_Generic(&(function), type * : 1, default : 0),             \
                   "the type of " #function " differs from the one declared"); \
    type *grid_function_ = (function)
#define GRID_BIND_TYPED_ GRID_BIND_
#endif

#if defined(__cplusplus) && defined(__cpp_exceptions)
#define GRID_GUARD_(...)                                                                     \
    try {                                                                                    \
        __VA_ARGS__;                                                                         \
    } catch (const std::exception &grid_exception_) {                                        \
        grid_status_ = grid_task_fail(grid_task_, "exception: %s", grid_exception_.what());  \
    } catch (...) {                                                                          \
        grid_status_ = grid_task_fail(grid_task_, "an exception that is no std::exception"); \
    }
#else
#define GRID_GUARD_(...) __VA_ARGS__;
#endif

/* The body of an entry. */
#define GRID_RUN_(signature, arguments, result, ...)         \
    enum grid_status grid_status_ = GRID_OK;                 \
    grid_current_task_ = grid_task_;                         \
    if (grid_value_enter_)                                   \
        grid_value_enter_(grid_task_, signature, arguments); \
    GRID_GUARD_(__VA_ARGS__)                                 \
    if (grid_value_leave_)                                   \
        grid_value_leave_(result);                           \
    return grid_status_;

#define GRID_TASK_(name, function, flags, ...)                                            \
    GRID_EXPORT_ grid_bytes_entry grid_entry_##name;                                      \
    enum grid_status grid_entry_##name(struct grid_task *grid_task_,                      \
                                       struct grid_bytes grid_input_)                     \
    {                                                                                     \
        GRID_BIND_(grid_bytes_entry, function);                                           \
        GRID_RUN_("", NULL, NULL, grid_status_ = grid_function_(grid_task_, grid_input_)) \
    }                                                                                     \
    GRID_NOTE_(GRID_NOTE_TASK, flags, #name, {0})

#define GRID_PARAMETER_(type, place) GRID_CTYPE_(type)
#define GRID_NEXT_PARAMETER_(type, place) , GRID_CTYPE_(type)
#define GRID_ARGUMENT_(type, place) grid_arguments_[place].GRID_MEMBER_(type)
#define GRID_NEXT_ARGUMENT_(type, place) , GRID_ARGUMENT_(type, place)

/* Clang's AddressSanitizer would pad the notes apart. GCC's does not, and rejects the attribute. */
#ifdef __clang__
#define GRID_UNPADDED_ __attribute__((no_sanitize("address")))
#else
#define GRID_UNPADDED_
#endif

#define GRID_NOTE_TEXT_SIZE_(text) ((sizeof(text) + 3) / 4 * 4)

/* clang-format off */
#define GRID_NOTE_(type, number, text, ...)                                          \
    __attribute__((section(".note.grid"), used, aligned(4))) GRID_UNPADDED_          \
    static const struct {                                                            \
        uint32_t header[3];                                                          \
        char owner[8];                                                               \
        uint32_t halves[2];                                                          \
        char signature[GRID_NOTE_SIGNATURE_SIZE];                                    \
        char words[GRID_NOTE_TEXT_SIZE_(text)];                                      \
    } GRID_JOIN_(grid_note_, __COUNTER__) = {                                        \
        {sizeof(GRID_NOTE_OWNER), 8 + GRID_NOTE_SIGNATURE_SIZE + GRID_NOTE_TEXT_SIZE_(text), type}, \
        GRID_NOTE_OWNER,                                                             \
        {(uint32_t)(number), (uint32_t)((uint64_t)(number) >> 32)},                  \
        __VA_ARGS__,                                                                 \
        text}
/* clang-format on */

#endif
