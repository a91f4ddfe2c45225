/* libgrid: calling tasks, from an application or from another task.
 *
 * A client may be shared by any number of threads; a future, reply or map by one at a time. The
 * library never prints, exits, raises a signal or handles one. After a failure, grid_last_error()
 * has the message. In a forked child every use of the parent's client fails, and freeing is safe.
 *
 * A call runs at most once. The client reconnects by itself and collects the replies that the node
 * kept for it, or else moves to another node. If they are lost, the call ends as GRID_ERR_UNKNOWN,
 * or is run again if its task is GRID_IDEMPOTENT.
 *
 * Callbacks run one at a time, in order, with no lock held, on a thread that is waiting on the
 * client or else on the client's own thread. They may use the client but not disconnect it. */
#ifndef GRID_CLIENT_H
#define GRID_CLIENT_H

#include <grid/sized.h>
#include <grid/value.h>

#ifdef __cplusplus
extern "C" {
#endif

struct grid_client;
struct grid_future;
struct grid_reply;
struct grid_map;
struct grid_ref;

/* As the time to wait: until it is done. */
#define GRID_FOREVER (-1)

/* As a lease or a tuple's time to live: for as long as the client stays connected. */
#define GRID_WHILE_CONNECTED UINT64_MAX

/* Zero-initialise it and set what you need. A NULL pointer to it means all defaults. */
struct grid_call_options {
    /* For a call, the time to its result. For a map, the time that each item may run. */
    uint64_t timeout_ms;
    /* Run in a new process. */
    bool fresh;
    /* What the task prints and logs, in pieces of any size. A slow callback slows the task. */
    void (*on_output)(void *context, struct grid_bytes text);
    /* The latest progress. Reports are skipped while the callback is behind. */
    void (*on_progress)(void *context, uint64_t done, uint64_t total);
    /* The future has finished. It is still the caller's to collect or free. */
    void (*on_done)(void *context, struct grid_future *future);
    void *context;
    /* The data sets to attach, with commas between: see <grid/data.h>. A task's calls have its own
     * unless this says otherwise. */
    const char *data;
    /* The address of the one node to run on, as grid status shows it. */
    const char *node;
    /* How long the task may run once it has started, for a call and for a map's items alike. */
    uint64_t run_limit_ms;
    /* One for each argument, or one for a bytes task's input. Each that is not NULL stands in place
     * of that argument, for a map in every item: see <grid/ref.h>. */
    struct grid_ref *const *refs;
    /* Unless zero, a large result stays on its node until it is read, as suits one that is for
     * another call. So it does for any future that has `refs`. */
    uint64_t lazy;
};

/* Connecting */

/* Connects with a credential file. With NULL it takes the one that GRID_CREDENTIAL names, or else
 * goes to the local node under GRID_HOME. An empty path is refused. */
GRID_API enum grid_status grid_connect(const char *credential_path, struct grid_client **client);

/* Cancels what is unfinished and frees the client, which no other thread may be using. Replies,
 * futures and maps stay valid until they are freed. If it has just freed messages or tuples, it
 * waits for the node to take them back, unless that is silent for two seconds. */
GRID_API void grid_disconnect(struct grid_client *client);

/* Blocking calls. A task is named MODULE.TASK, or MODULE@VERSION.TASK for any stored version. */

/* On success *reply is the caller's to free; otherwise it is NULL. */
GRID_SIZED_API(grid_call,
               (struct grid_client *client, const char *task, struct grid_bytes input,
                const struct grid_call_options *options, struct grid_reply **reply),
               (client, task, input, options, reply), options, 1);

/* Valid until the reply is freed, aligned to 16 bytes, and followed by a zero byte. */
GRID_API struct grid_bytes grid_reply_bytes(const struct grid_reply *reply);

/* Reads a typed function's number, bool or str. A str is valid until the reply is freed. */
GRID_API enum grid_status grid_reply_scalar(struct grid_reply *reply, enum grid_type type,
                                            union grid_scalar *result);

/* Reads a result of any type, from a reply's bytes or a job's output, into a variable of its C
 * type. That is the caller's to free: a str or the `data` of bytes and arrays with free(), and a
 * value with grid_value_free. Another type than the result's is GRID_ERR_INVALID, though a copy of
 * the bytes no longer tells f64s and the like apart. */
GRID_API enum grid_status grid_result_read(struct grid_bytes output, enum grid_type type,
                                           void *result) __asm__("grid_result_read_with_ndarrays_");

/* The same with no copy of a large result: what it gives is valid until the reply is freed. */
GRID_API enum grid_status grid_reply_view(struct grid_reply *reply, enum grid_type type,
                                          void *result);

GRID_API void grid_reply_free(struct grid_reply *reply);

/* The reply is NULL after a failure, which is then the last error. It lasts until this returns. */
typedef void grid_node_result(void *context, const char *node, enum grid_status status,
                              struct grid_reply *reply);

/* Calls the task once on each node that serves, all at the same time. It gives each outcome to
 * on_result, with options->context, and returns the first failure. */
GRID_SIZED_API(grid_call_all,
               (struct grid_client *client, const char *task, struct grid_bytes input,
                const struct grid_call_options *options, grid_node_result *on_result),
               (client, task, input, options, on_result), options, 1);

/* Futures */

/* Copies the input and returns without waiting. */
GRID_SIZED_API(grid_call_start,
               (struct grid_client *client, const char *task, struct grid_bytes input,
                const struct grid_call_options *options, struct grid_future **future),
               (client, task, input, options, future), options, 1);

/* The same for a typed function. The call fails unless `signature` is the manifest's. */
GRID_SIZED_API(grid_function_start,
               (struct grid_client *client, const char *task, const char *signature,
                const union grid_scalar *arguments, const struct grid_call_options *options,
                struct grid_future **future),
               (client, task, signature, arguments, options, future), options, 1);

/* True once the call has finished, in any way. Waits up to wait_ms, which may be 0. */
GRID_API bool grid_future_wait(struct grid_future *future, int wait_ms);

/* Waits, frees the future, and ends as grid_call would. `reply` may be NULL. A start that fails
 * leaves a NULL future, and collecting that fails too. */
GRID_API enum grid_status grid_future_collect(struct grid_future *future,
                                              struct grid_reply **reply);

/* Asks for a cancel. The outcome says which won: GRID_ERR_CANCELLED, or the call's own. This alone
 * may be called while another thread is in grid_future_wait. */
GRID_API void grid_future_cancel(struct grid_future *future);

/* Gives up on a future, and cancels its call if unfinished. No callback for it runs afterwards. */
GRID_API void grid_future_free(struct grid_future *future);

/* Typed stubs.
 *
 *     GRID_STUB(add, "demo.add", f64, f64, f64);
 *
 * declares these two. The result is the caller's, as from grid_result_read.
 *
 *     enum grid_status add(struct grid_client *, double, double, double *result);
 *     enum grid_status add_with(struct grid_client *, const struct grid_call_options *,
 *                               double, double, double *result); */
#define GRID_STUB(name, task, ...)                                                       \
    GRID_CHECK_TYPES_(__VA_ARGS__);                                                      \
    __attribute__((unused)) static inline enum grid_status name##_with(                  \
        struct grid_client *grid_client_, const struct grid_call_options *grid_options_, \
        GRID_EACH_(, GRID_STUB_TAKE_, GRID_STUB_TAKE_, __VA_ARGS__)                      \
                GRID_OWNED_(GRID_FIRST_(__VA_ARGS__)) *                                  \
            grid_result_)                                                                \
    {                                                                                    \
        static const char grid_signature_[] = GRID_SIGNATURE_(__VA_ARGS__);              \
        union grid_scalar grid_arguments_[sizeof grid_signature_] = {{0}};               \
        GRID_EACH_(, GRID_STUB_PACK_, GRID_STUB_PACK_, __VA_ARGS__)                      \
        return grid_function_call(grid_client_, task, grid_signature_, grid_arguments_,  \
                                  grid_options_, grid_result_);                          \
    }                                                                                    \
    __attribute__((unused)) static inline enum grid_status name(                         \
        struct grid_client *grid_client_,                                                \
        GRID_EACH_(, GRID_STUB_TAKE_, GRID_STUB_TAKE_, __VA_ARGS__)                      \
                GRID_OWNED_(GRID_FIRST_(__VA_ARGS__)) *                                  \
            grid_result_)                                                                \
    {                                                                                    \
        return name##_with(grid_client_, NULL,                                           \
                           GRID_EACH_(, GRID_STUB_PASS_, GRID_STUB_PASS_, __VA_ARGS__)   \
                               grid_result_);                                            \
    }                                                                                    \
    GRID_END_

#define GRID_STUB_TAKE_(type, place) GRID_CTYPE_(type) grid_argument_##place,
#define GRID_STUB_PASS_(type, place) grid_argument_##place,
/* A number overwrites the pointer, and a structure is assigned to itself through it. */
#define GRID_STUB_PACK_(type, place)                           \
    grid_arguments_[place].structure = &grid_argument_##place; \
    grid_arguments_[place].GRID_MEMBER_(type) = grid_argument_##place;

/* What a stub calls. `result` points to the C type of the signature's first code. */
GRID_SIZED_API(grid_function_call,
               (struct grid_client *client, const char *task, const char *signature,
                const union grid_scalar *arguments, const struct grid_call_options *options,
                void *result),
               (client, task, signature, arguments, options, result), options, 1);

/* Maps: one task over any number of items, results in order, in bounded memory. */

struct grid_task_info {
    char pinned_name[200];                 /* names this very build, whatever is pushed later */
    char signature[GRID_ARGUMENT_MAX + 2]; /* empty for a bytes task */
    bool idempotent;
};

GRID_SIZED_API(grid_describe,
               (struct grid_client *client, const char *task, struct grid_task_info *info),
               (client, task, info), info, 1);

/* Every item runs on the version that `task` names now. options->on_done is not used. One thread
 * may put items while another takes them. */
GRID_SIZED_API(grid_map_open,
               (struct grid_client *client, const char *task,
                const struct grid_call_options *options, struct grid_map **map),
               (client, task, options, map), options, 1);

/* Whether the window is full, so that the next put must follow a grid_map_next. */
GRID_API bool grid_map_full(const struct grid_map *map);

/* Copies an item and starts it. Never waits: returns GRID_ERR_FULL if the window is full. */
GRID_API enum grid_status grid_map_put(struct grid_map *map, struct grid_bytes input);
GRID_API enum grid_status grid_map_put_arguments(struct grid_map *map, const char *signature,
                                                 const union grid_scalar *arguments);

/* Takes the oldest item's outcome, as grid_call gives it; a failed item does not end the map.
 * Returns GRID_ERR_PENDING if wait_ms passes first, and GRID_ERR_EMPTY if no item is left. */
GRID_API enum grid_status grid_map_next(struct grid_map *map, int wait_ms,
                                        struct grid_reply **reply);

/* The same for any item that has finished, so that a slow one holds up no other. *index says which,
 * even if it has failed: items count from 0, in the order in which they were put. */
GRID_API enum grid_status grid_map_next_unordered(struct grid_map *map, int wait_ms,
                                                  uint64_t *index, struct grid_reply **reply);

/* Cancels the items that are left and frees the map. */
GRID_API void grid_map_close(struct grid_map *map);

/* Your own event loop: call grid_client_step when the descriptor is readable or the timeout has
 * passed. Once you have asked for the descriptor, callbacks run on your threads alone. */

/* The same descriptor for the client's whole life, across reconnects. */
GRID_API int grid_client_fd(struct grid_client *client);

/* In milliseconds, or -1 for none, as poll() takes it. Ask anew before each wait. */
GRID_API int grid_client_timeout(struct grid_client *client);

/* Sends, receives and runs callbacks, without blocking. */
GRID_API void grid_client_step(struct grid_client *client);

#ifdef __cplusplus
}
#endif

#endif
