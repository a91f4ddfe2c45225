/* Calls and futures, as the application sees them. */
#include "internal.h"

#include <grid/abi.h>
#include <grid/binding.h>

#include <stdlib.h>

#include "input.h"
#include "objects/ref.h"

static enum grid_status new_limited(struct grid_client *client, struct grid_packet call,
                                    uint64_t run_limit_ms, struct grid_future **future)
{
    call.tail = GRID_NUMBER_TAIL(GRID_TAG_RUN_LIMIT, run_limit_ms);
    return grid_future_new(client, &call, future);
}

/* A function's input is an array in CBOR, so only a bytes task can succeed on any other. */
static int result_type(const struct grid_packet *call)
{
    enum { CBOR_KIND = 0xe0, CBOR_ARRAY = 0x80 };
    const uint8_t *input = call->call.input.data;
    if (call->call.signature.size > 0)
        return grid_result_type_of(call->call.signature.data);
    return call->call.input.size > 0 && (*input & CBOR_KIND) == CBOR_ARRAY ? 0 : GRID_OF_BYTES_TASK;
}

/* The timeout covers the wait for the arguments too. */
static enum grid_status queue_with_refs(struct grid_future *future, struct grid_ref *const *refs)
{
    enum grid_status status = grid_inputs_attach(future, refs);
    if (status != GRID_OK) {
        future->options.on_done = NULL;
        grid_future_release(future);
        return status;
    }
    if (future->options.timeout_ms)
        grid_future_set_timeout(future, future->options.timeout_ms);
    grid_inputs_start(future);
    return GRID_OK;
}

/* `refs` is NULL unless it is a call that has some. */
static enum grid_status queue(struct grid_client *client, const struct grid_packet *request,
                              struct grid_ref *const *refs, const struct grid_call_options *options,
                              bool is_awaited, struct grid_future **future)
{
    struct grid_future *made;
    GRID_TRY(options && options->run_limit_ms
                 ? new_limited(client, *request, options->run_limit_ms, &made)
                 : grid_future_new(client, request, &made));
    if (request->type == GRID_CALL)
        made->result.type = result_type(request);
    if (options)
        made->options = *options;
    if (is_awaited)
        made->options.on_done = NULL; /* there is no future for it to be given */
    if (refs)
        GRID_TRY(queue_with_refs(made, refs));
    else
        grid_future_queue(made, made->options.timeout_ms);
    *future = made;
    return GRID_OK;
}

static enum grid_status exchange(struct grid_client *client, const struct grid_packet *request,
                                 struct grid_ref *const *refs,
                                 const struct grid_call_options *options, struct grid_reply **reply)
{
    struct grid_future *future;
    GRID_TRY(grid_client_lock(client));
    enum grid_status status = queue(client, request, refs, options, true, &future);
    if (status == GRID_OK) {
        grid_drive_await(future, GRID_FOREVER);
        status = grid_future_settle(future, reply);
    }
    grid_client_unlock(client);
    return status;
}

enum grid_status grid_request(struct grid_client *client, const struct grid_packet *request,
                              struct grid_reply **reply)
{
    if (reply)
        *reply = NULL;
    return exchange(client, request, NULL, NULL, reply);
}

static enum grid_status start(struct grid_client *client, const struct grid_packet *request,
                              struct grid_ref *const *refs, const struct grid_call_options *options,
                              struct grid_future **future)
{
    GRID_TRY(grid_client_lock(client));
    enum grid_status status = queue(client, request, refs, options, false, future);
    if (status == GRID_OK) {
        grid_drive_send_soon(client);
        if (refs || (options && options->timeout_ms))
            grid_drive_wake(client);
    }
    grid_client_unlock(client);
    return status;
}

enum grid_status grid_request_start(struct grid_client *client, const struct grid_packet *request,
                                    const struct grid_call_options *options,
                                    struct grid_future **future)
{
    return start(client, request, NULL, options, future);
}

uint64_t grid_call_flags(const struct grid_call_options *options)
{
    if (!options)
        return GRID_CALL_BY_REFERENCE;
    return GRID_CALL_BY_REFERENCE | (options->lazy ? GRID_CALL_LAZY : 0) |
           (options->fresh ? GRID_CALL_FRESH : 0) | (options->on_output ? GRID_CALL_OUTPUT : 0) |
           (options->on_progress ? GRID_CALL_PROGRESS : 0);
}

enum grid_status grid_call_prepare(struct grid_packet *request, const char *task,
                                   const char *signature, struct grid_bytes input,
                                   const struct grid_call_options *options)
{
    request->type = GRID_CALL;
    request->call.flags = grid_call_flags(options);
    request->call.map = 0;
    request->call.task = grid_bytes_text(task);
    /* A bytes task's goes as a lone zero, since an empty one is not checked. */
    request->call.signature =
        signature && !signature[0] ? grid_bytes_of("", 1) : grid_bytes_text(signature);
    request->call.data = grid_bytes_text(options ? options->data : NULL);
    request->call.node = grid_bytes_text(options ? options->node : NULL);
    request->call.input = input;
    request->tail.size = 0;
    GRID_TRY(grid_check_size("the task's name", request->call.task.size, GRID_TASK_NAME_MAX));
    return grid_check_size("the argument", input.size, GRID_BODY_MAX);
}

/* Starts the call, or with no `future` makes it and waits. */
static enum grid_status send_call(struct grid_client *client, const char *task,
                                  const char *signature, struct grid_bytes input,
                                  struct grid_ref *const *refs,
                                  const struct grid_call_options *options,
                                  struct grid_future **future, struct grid_reply **reply)
{
    struct grid_packet request;
    GRID_TRY(grid_call_prepare(&request, task, signature, input, options));
    for (size_t place = 0; refs && future && place < GRID_PLACE_COUNT; place++)
        request.call.flags |= refs[place] && !refs[place]->is_argument ? GRID_CALL_LAZY : 0;
    return future ? start(client, &request, refs, options, future)
                  : exchange(client, &request, refs, options, reply);
}

/* `status` is that of making the input, which this frees. */
static enum grid_status send_input(struct grid_call_input *input, enum grid_status status,
                                   const char *signature, const struct grid_call_options *options,
                                   struct grid_future **future, struct grid_reply **reply)
{
    struct grid_call_options rest;
    if (options && options->timeout_ms != input->timeout_ms) {
        rest = *options;
        rest.timeout_ms = input->timeout_ms;
        options = &rest;
    }
    if (status == GRID_OK)
        status =
            send_call(input->client, input->task, signature, input->bytes,
                      grid_call_input_has_refs(input) ? input->refs : NULL, options, future, reply);
    grid_call_input_fini(input);
    return status;
}

static enum grid_status send_bytes(struct grid_client *client, const char *task,
                                   const char *signature, struct grid_bytes bytes,
                                   const struct grid_call_options *options,
                                   struct grid_future **future, struct grid_reply **reply)
{
    if (bytes.size < GRID_OBJECT_MIN && !(options && options->refs))
        return send_call(client, task, signature, bytes, NULL, options, future, reply);
    struct grid_call_input input = {client, task, options ? options->timeout_ms : 0};
    return send_input(&input, grid_call_input_of_bytes(&input, signature, bytes, options),
                      signature, options, future, reply);
}

enum grid_status grid_call(struct grid_client *client, const char *task, struct grid_bytes input,
                           const struct grid_call_options *options, struct grid_reply **reply)
{
    if (reply)
        *reply = NULL;
    return send_bytes(client, task, NULL, input, options, NULL, reply);
}

enum grid_status grid_encoded_start(struct grid_client *client, const char *task,
                                    const char *signature, struct grid_bytes arguments,
                                    const struct grid_call_options *options,
                                    struct grid_future **future)
{
    *future = NULL;
    return send_bytes(client, task, signature, arguments, options, future, NULL);
}

enum grid_status grid_call_start(struct grid_client *client, const char *task,
                                 struct grid_bytes input, const struct grid_call_options *options,
                                 struct grid_future **future)
{
    return grid_encoded_start(client, task, NULL, input, options, future);
}

enum grid_status grid_call_check_signature(const char *signature)
{
    if (signature && grid_signature_valid(signature))
        return GRID_OK;
    return grid_fail(
        GRID_ERR_INVALID,
        "invalid signature '%s': expected a grid_type for the result and for each argument",
        signature ? signature : "");
}

enum grid_status grid_call_encode_arguments(struct grid_buffer *out, const char *signature,
                                            const union grid_scalar *arguments)
{
    GRID_TRY(grid_call_check_signature(signature));
    return grid_arguments_encode(out, signature, arguments);
}

enum grid_status grid_function_start(struct grid_client *client, const char *task,
                                     const char *signature, const union grid_scalar *arguments,
                                     const struct grid_call_options *options,
                                     struct grid_future **future)
{
    struct grid_call_input input = {client, task, options ? options->timeout_ms : 0};
    *future = NULL;
    return send_input(&input, grid_call_input_of_scalars(&input, signature, arguments, options),
                      signature, options, future, NULL);
}

enum grid_status grid_function_call(struct grid_client *client, const char *task,
                                    const char *signature, const union grid_scalar *arguments,
                                    const struct grid_call_options *options, void *result)
{
    struct grid_call_input input = {client, task, options ? options->timeout_ms : 0};
    struct grid_reply *reply = NULL;
    enum grid_status status =
        send_input(&input, grid_call_input_of_scalars(&input, signature, arguments, options),
                   signature, options, NULL, &reply);
    if (status == GRID_OK)
        status = grid_result_read(grid_reply_bytes(reply), (enum grid_type)signature[0], result);
    grid_reply_free(reply);
    return status;
}

bool grid_future_wait(struct grid_future *future, int wait_ms)
{
    if (grid_future_lock(future) != GRID_OK)
        return true; /* and collecting it tells why */
    bool finished = grid_drive_await(future, wait_ms);
    grid_client_unlock(future->client);
    return finished;
}

enum grid_status grid_future_collect(struct grid_future *future, struct grid_reply **reply)
{
    if (reply)
        *reply = NULL;
    GRID_TRY(grid_future_lock(future));
    struct grid_client *client = future->client;
    grid_drive_await(future, GRID_FOREVER);
    enum grid_status status = grid_future_settle(future, reply);
    grid_client_unlock(client);
    return status;
}

static void cancel_or_release(struct grid_future *future, void (*how)(struct grid_future *))
{
    struct grid_client *client = future ? future->client : NULL;
    if (!client || grid_client_lock(client) != GRID_OK)
        return;
    bool tells_node = future->state != GRID_FUTURE_ANSWERED || future->ref;
    how(future);
    if (tells_node || (client->owes_reclaim && !client->closed))
        grid_drive_send_soon(client);
    grid_client_unlock(client);
}

void grid_future_cancel(struct grid_future *future)
{
    cancel_or_release(future, grid_future_request_cancel);
}

void grid_future_free(struct grid_future *future)
{
    cancel_or_release(future, grid_future_release);
}

void grid_reply_free(struct grid_reply *reply)
{
    if (reply)
        grid_future_free(&reply->future);
}

enum grid_status grid_reply_read(struct grid_reply *reply, const char *layout, void *fields)
{
    struct grid_cursor cursor = grid_cursor_over(grid_reply_bytes(reply));
    grid_codec_get(&cursor, layout, fields);
    grid_reply_free(reply);
    return grid_cursor_done(&cursor) ? GRID_OK : grid_fail_malformed();
}

struct grid_token grid_report_field(struct grid_bytes report, const char *name)
{
    struct grid_cursor cursor = grid_cursor_over(report);
    grid_cbor_next(&cursor);
    for (struct grid_token key; (key = grid_cbor_next(&cursor)).kind == GRID_TOKEN_TEXT;) {
        struct grid_token value = grid_cbor_next(&cursor);
        if (grid_bytes_are(key.text, name))
            return value;
        grid_cbor_skip(&cursor, value);
    }
    return (struct grid_token){GRID_TOKEN_INVALID};
}

void grid_reply_narrow(struct grid_reply *reply, struct grid_bytes part)
{
    struct grid_buffer *bytes = &reply->future.bytes;
    memmove(bytes->memory, part.data, part.size);
    bytes->memory[bytes->end = part.size] = '\0';
}

enum grid_status grid_reply_scalar(struct grid_reply *reply, enum grid_type type,
                                   union grid_scalar *result)
{
    GRID_TRY(grid_result_check(grid_reply_bytes(reply), type));
    return grid_result_decode(grid_reply_bytes(reply), type, result);
}

enum grid_status grid_call_describe(struct grid_client *client, const char *task, const char *data,
                                    struct grid_pins *pins)
{
    struct grid_task_info *info = &pins->info;
    struct grid_packet request = {.type = GRID_DESCRIBE,
                                  .describe = {grid_bytes_text(task), grid_bytes_text(data)}};
    struct grid_reply *reply;
    GRID_TRY(grid_request(client, &request, &reply));

    struct grid_cursor cursor = grid_cursor_over(grid_reply_bytes(reply));
    struct grid_description description;
    grid_codec_get(&cursor, GRID_LAYOUT(GRID_DESCRIPTION), &description);
    bool read =
        grid_cursor_done(&cursor) &&
        grid_bytes_to_text(description.pinned_name, info->pinned_name, sizeof info->pinned_name) &&
        grid_bytes_to_text(description.pinned_data, pins->data, sizeof pins->data) &&
        grid_bytes_to_text(description.signature, info->signature, sizeof info->signature);
    info->idempotent = description.flags & GRID_IDEMPOTENT;
    pins->slots = description.slots;
    grid_reply_free(reply);
    return read ? GRID_OK : grid_fail(GRID_ERR_PROTOCOL, "the task's description is malformed");
}

enum grid_status grid_describe(struct grid_client *client, const char *task,
                               struct grid_task_info *info)
{
    struct grid_pins pins;
    GRID_TRY(grid_call_describe(client, task, NULL, &pins));
    *info = pins.info;
    return GRID_OK;
}
