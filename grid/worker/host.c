#include "host.h"

#include <grid/host.h>
#include <grid/task.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "intercept.h"
#include "linking.h"
#include "module/attached_data_sets.h"
#include "objects.h"
#include "ring/blame.h"
#include "seed.h"
#include "syscall_dispatch.h"
#include "wire/requests.h"

enum { KEPT_BUFFER_SIZE = 64 << 10 };

static enum grid_status load(struct grid_host *host, const char *path)
{
    if (host->checks_linking)
        GRID_TRY(grid_linking_check_file(host->loaded.file));
    GRID_TRY(grid_seed_generators());
    grid_thread_pools_announce(host->slots);
    GRID_TRY(grid_loaded_module_load(&host->loaded, path));
    grid_thread_pools_find(&host->thread_pools, &host->loaded, host->slots);
    return host->checks_linking ? grid_linking_check_loaded(&host->loaded) : GRID_OK;
}

enum grid_status grid_host_start(struct grid_host *host, const char *path)
{
    GRID_TRY(load(host, path));
    host->task.table = &grid_host_table;
    bool knows_ndarrays = grid_loaded_module_find(&host->loaded, "grid_module_sdk_level");
    for (size_t i = 0; i < GRID_ARGUMENT_MAX; i++)
        host->arguments[i].ndarrays =
            knows_ndarrays ? GRID_NDARRAYS_IN_PLACE : GRID_NDARRAYS_AS_LISTS;
    grid_init_hook *init = host->loaded.init;
    grid_fail(GRID_OK, "it gave no reason");
    if (init && (init(&host->task, &host->state) != GRID_OK || host->status != GRID_OK)) {
        grid_note_context("its init hook failed");
        return GRID_ERR_MODULE;
    }
    host->lasting_blocks = host->blocks;
    host->blocks = (struct grid_buffer){0};
    host->denials_at_load = host->ring.control->denials;
    host->serving = true;
    return GRID_OK;
}

static enum grid_status share(struct grid_pieces pieces, const struct grid_source *source)
{
    return grid_reply_with_object(source->context, pieces);
}

/* The task's frames lay below `frame`. */
static enum grid_status reply_typed(struct grid_host *host, enum grid_type type,
                                    union grid_scalar result, const void *frame)
{
    if (type == GRID_STR && !result.str)
        return grid_task_fail(&host->task, "it returned NULL for a str");
    struct grid_encoder encoder = {
        &host->encoded, type == GRID_VALUE ? "a value" : "an array",
        host->order.flags & GRID_CALL_BY_REFERENCE ? GRID_ENCODED_MAX : GRID_BODY_MAX,
        .vacated = {(uintptr_t)frame, GRID_MAX(host->loaded.manifest.stack, GRID_STACK_DEFAULT)}};
    grid_buffer_clear(&host->encoded);
    bool is_shared;
    GRID_TRY(grid_source_encode(&encoder, &(struct grid_source){type, &result, NULL, share, host},
                                &is_shared));
    struct grid_bytes encoded = grid_buffer_bytes(&host->encoded);
    return is_shared ? GRID_OK : grid_host_reply(host, (struct grid_pieces){&encoded, 1});
}

static void shrink(struct grid_buffer *buffer)
{
    grid_buffer_clear(buffer);
    grid_buffer_trim(buffer, KEPT_BUFFER_SIZE);
}

/* The input has a null for each object, which passes for a value. */
static enum grid_status decode_with_objects(struct grid_host *host, const char *signature,
                                            struct grid_bytes input,
                                            const struct grid_bytes *values,
                                            union grid_scalar *arguments)
{
    char types[GRID_ARGUMENT_MAX + 2] = {0};
    for (size_t place = 0; signature[place]; place++)
        types[place] = (char)(place > 0 && values[place].data ? GRID_VALUE : signature[place]);
    GRID_TRY(grid_arguments_decode(input, types, host->arguments, arguments));
    for (size_t place = 1; signature[place]; place++)
        if (values[place].data)
            GRID_TRY(grid_within(
                grid_encoded_as_argument(values[place], (enum grid_type)signature[place],
                                         &host->arguments[place - 1], &arguments[place - 1]),
                "argument %zu", place));
    return GRID_OK;
}

/* `values` is NULL unless there are objects. */
static enum grid_status call_typed(struct grid_host *host, grid_typed_entry *entry,
                                   const char *signature, struct grid_bytes input,
                                   const struct grid_bytes *values)
{
    union grid_structure room;
    room.value = grid_null(); /* an ndarray is long, and its entry sets all of it */
    union grid_scalar arguments[GRID_ARGUMENT_MAX], result = {.structure = &room};
    enum grid_status status =
        values ? decode_with_objects(host, signature, input, values, arguments)
               : grid_arguments_decode(input, signature, host->arguments, arguments);
    if (status != GRID_OK) {
        grid_task_fail(&host->task, "%s", grid_last_error());
        host->status = status == GRID_ERR_INVALID ? status : GRID_ERR_TASK;
    } else if ((status = entry(&host->task, arguments, &result)) == GRID_OK &&
               host->status == GRID_OK && !host->has_final_result) {
        status =
            reply_typed(host, (enum grid_type)signature[0], result, __builtin_frame_address(0));
    }
    shrink(&host->encoded);
    for (size_t i = 0; signature[i + 1]; i++)
        shrink(&host->arguments[i].memory);
    return status;
}

static void free_blocks(struct grid_host *host)
{
    void **blocks = (void *)host->blocks.memory;
    for (size_t i = 0; blocks && i < host->blocks.end / sizeof *blocks; i++)
        free(blocks[i]);
    grid_buffer_fini(&host->blocks);
}

static enum grid_status enter(struct grid_host *host, struct grid_bytes input,
                              const struct grid_bytes *values)
{
    const struct grid_order *order = &host->order;
    const char *signature = host->loaded.manifest.tasks[order->task].signature;
    void (*entry)(void) = host->loaded.entries[order->task];
    errno = 0; /* a crash with ENOMEM in it is put down to a lack of memory */
    return signature[0] ? call_typed(host, (grid_typed_entry *)entry, signature, input, values)
                        : ((grid_bytes_entry *)entry)(&host->task, input);
}

static enum grid_status enter_with_objects(struct grid_host *host, struct grid_bytes input)
{
    struct grid_bytes values[GRID_PLACE_COUNT] = {0};
    if (grid_inputs_map(host, &input, values) != GRID_OK)
        return grid_host_fail(host, GRID_ERR_LIMIT);
    if (values[0].data && grid_encoded_contents(values[0], &input) != GRID_OK)
        return grid_host_fail(host, grid_within(GRID_ERR_INVALID, "the argument"));
    return enter(host, input, values);
}

static enum grid_status call(struct grid_host *host)
{
    const struct grid_order *order = &host->order;
    struct grid_bytes input = {host->ring.inputs + order->offset, order->size};
    if (order->task == GRID_RING_NO_TASK)
        return GRID_OK;
    if (!(order->flags & GRID_CALL_HAS_REFERENCES))
        return enter(host, input, NULL);
    enum grid_status status = enter_with_objects(host, input);
    grid_inputs_unmap(host);
    return status;
}

void grid_host_assign_output(struct grid_host *host, uint64_t entry)
{
    grid_loaded_module_flush(&host->loaded);
    if (host->output_fd >= 0 && grid_may_have_printed())
        grid_ring_await_output(&host->ring, host->output_fd);
    atomic_store_explicit(&host->ring.control->output_entry, entry, memory_order_release);
}

void grid_host_note_data_seen(struct grid_host *host, uint32_t seen)
{
    _Atomic uint32_t *noted = &host->ring.control->data_seen;
    if ((seen & ~*noted) &&
        !(host->serving &&
          (host->loaded.manifest.tasks[host->order.task].flags & GRID_DATA_PER_CALL)))
        *noted |= seen;
}

static void begin(struct grid_host *host, struct grid_order order)
{
    host->order = order;
    host->status = GRID_OK;
    host->replied = host->has_final_result = false;
    atomic_store_explicit(&host->progress_due_ms, 0, memory_order_relaxed);
    if (host->ring.control->denials.count != host->denials_at_load.count)
        host->ring.control->denials = host->denials_at_load;
    if (host->client)
        grid_host_enter(host->client, host->ring.head);
    if (*grid_last_error())
        grid_fail(GRID_OK, "%s", ""); /* an earlier task's message is not this caller's */
}

void grid_host_run(struct grid_host *host, struct grid_order order)
{
    begin(host, order);
    if (order.flags & GRID_CALL_OUTPUT)
        grid_host_assign_output(host, host->ring.head);

    grid_dispatch_begin();
    enum grid_status status = call(host);
    grid_dispatch_end();
    if (host->client) {
        grid_host_note_data_seen(host, GRID_SEEN_ALL); /* as its calls have the task's data sets */
        grid_host_leave(host->client);
    }

    /* A task may pass on the failure of a call that it made, and then that message is its own. */
    if (status != GRID_OK && host->status == GRID_OK)
        (grid_status_may_pass(status) ? grid_task_retry : grid_task_fail)(
            &host->task, "%s", *grid_last_error() ? grid_last_error() : grid_status_name(status));
    if (!host->replied)
        grid_task_reply(&host->task, GRID_NO_BYTES);

    if (order.flags & GRID_CALL_OUTPUT)
        grid_host_assign_output(host, 0);
    if (host->blocks.memory || host->blocks.failed)
        free_blocks(host);
    if (host->status != GRID_OK)
        host->ring.control->failure[0] = '\0';
    grid_ring_finish(&host->ring, host->status, host->result_size);
}

void grid_host_tear_down(struct grid_host *host)
{
    host->serving = false;
    if (host->loaded.teardown)
        host->loaded.teardown(host->state);
}
