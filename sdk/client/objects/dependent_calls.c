/* Calls that have references among their arguments. One waits here until they are all ready. Then
 * the small values are put into its input, and the objects are named in its tail. So a chain of
 * calls takes a round trip for each, and the node needs to know nothing of it. Meanwhile
 * the call's names are pinned, so that a push or a put does not change what it runs on. */
#include "ref.h"

#include <stdlib.h>

struct input {
    struct grid_list link; /* among the dependents of its reference */
    struct grid_future *future;
    struct grid_ref *ref;
};

struct grid_inputs {
    size_t pending_count;
    uint64_t session; /* in which its large arguments were made */
    struct input places[GRID_PLACE_COUNT];

    struct grid_future *describe; /* which counts as pending */
    enum grid_status describe_status;
    struct grid_buffer description; /* or why that has failed */
    struct grid_future *keeper;     /* an empty map, for which the node keeps the data sets */
};

/* A request that is being encoded anew. */
struct draft {
    struct grid_packet call;
    struct grid_buffer values[GRID_PLACE_COUNT], input, tail, fields;
};

/* A value goes as if it had been given as the function's own type. */
static enum grid_status convert(struct grid_bytes signature, size_t place, struct grid_buffer *out,
                                struct grid_bytes *value)
{
    struct grid_holding held = {.ndarrays = GRID_NDARRAYS_IN_PLACE};
    union grid_scalar argument;
    if (place == 0 || place >= signature.size)
        return GRID_OK;
    enum grid_type type = ((const uint8_t *)signature.data)[place];
    enum grid_status status = grid_encoded_as_argument(*value, type, &held, &argument);
    if (status == GRID_OK)
        status = grid_scalar_encode(out, type, argument);
    *value = grid_buffer_bytes(out);
    grid_buffer_fini(&held.memory);
    return grid_within(status, "argument %zu", place);
}

static enum grid_status make_draft(const struct grid_inputs *inputs, bool inlines_arguments,
                                   struct draft *draft)
{
    struct grid_input_reference references[GRID_PLACE_COUNT];
    struct grid_bytes values[GRID_PLACE_COUNT] = {0};
    size_t reference_count = 0, value_count = 0;
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++) {
        const struct grid_ref *ref = inputs->places[place].ref;
        if (ref && grid_ref_is_object(ref) && !(inlines_arguments && ref->argument.memory)) {
            references[reference_count++] = (struct grid_input_reference){ref->reference, place};
        } else if (ref) {
            GRID_TRY(grid_object_value(
                ref->argument.memory ? grid_bytes_of(ref->argument.memory, ref->reference.size)
                                     : grid_buffer_bytes(&ref->bytes),
                &values[place]));
            GRID_TRY(
                convert(draft->call.call.signature, place, &draft->values[place], &values[place]));
            value_count++;
        }
    }
    if (value_count > 0) {
        GRID_TRY(grid_input_splice(&draft->input, draft->call.call.input, values));
        draft->call.call.input = grid_buffer_bytes(&draft->input);
        GRID_TRY(grid_check_size("the argument", draft->call.call.input.size, GRID_BODY_MAX));
    }
    grid_tail_add_number(&draft->tail, GRID_TAG_RUN_LIMIT,
                         grid_tail_number(draft->call.tail, GRID_TAG_RUN_LIMIT));
    grid_tail_add(&draft->tail, GRID_TAG_INPUTS,
                  grid_bytes_of(references, reference_count * sizeof *references));
    draft->call.tail = grid_buffer_bytes(&draft->tail);
    grid_fields_append(&draft->fields, &draft->call);
    GRID_TRY(grid_buffer_status(&draft->tail));
    return grid_buffer_status(&draft->fields);
}

/* With the pinned names, if it has any. */
static struct grid_packet read_call(const struct grid_future *future)
{
    struct grid_packet call = {GRID_CALL};
    struct grid_description description;
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&future->bytes));
    grid_fields_get(&cursor, &call);
    if (grid_buffer_size(&future->inputs->description) == 0)
        return call;
    cursor = grid_cursor_over(grid_buffer_bytes(&future->inputs->description));
    grid_codec_get(&cursor, GRID_LAYOUT(GRID_DESCRIPTION), &description);
    call.call.task = description.pinned_name;
    call.call.data = description.pinned_data;
    return call;
}

static enum grid_status encode(struct grid_future *future, bool inlines_arguments)
{
    struct draft draft = {read_call(future)};
    enum grid_status status = make_draft(future->inputs, inlines_arguments, &draft);
    if (status == GRID_OK) {
        struct grid_buffer old = future->bytes;
        future->bytes = draft.fields;
        draft.fields = old;
        future->needs_level = draft.call.tail.size > 0;
    }
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        grid_buffer_fini(&draft.values[place]);
    grid_buffer_fini(&draft.input);
    grid_buffer_fini(&draft.tail);
    grid_buffer_fini(&draft.fields);
    return status;
}

enum grid_status grid_inputs_encode(struct grid_future *future)
{
    const struct grid_inputs *inputs = future->inputs;
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        GRID_TRY(inputs->places[place].ref ? grid_ref_check(inputs->places[place].ref) : GRID_OK);
    if (inputs->describe_status != GRID_OK)
        return grid_fail(inputs->describe_status, "%.*s",
                         GRID_SHOW(grid_buffer_bytes(&inputs->description)));
    return future->type == GRID_CALL ? encode(future, false) : GRID_OK;
}

static void go_on(struct grid_future *future)
{
    enum grid_status status = future->cancelled
                                  ? grid_fail(GRID_ERR_CANCELLED, "cancelled before it started")
                                  : grid_inputs_encode(future);
    if (status == GRID_OK && future->type == GRID_CALL)
        grid_future_queue(future, 0);
    else
        grid_future_answer(future, status, status ? grid_last_error() : "");
}

/* Each may make others due, so a loop does them all, however long a chain is. */
static void make_due(struct grid_client *client, struct grid_future *future)
{
    grid_list_move_to_end(&client->due, &future->link);
    if (client->is_resolving)
        return;
    client->is_resolving = true;
    while ((future = grid_list_pop(&client->due, struct grid_future, link)))
        go_on(future);
    client->is_resolving = false;
}

void grid_inputs_notify(struct grid_ref *ref)
{
    ref->use_count++;
    for (struct input *input; (input = grid_list_pop(&ref->dependents, struct input, link));)
        if (--input->future->inputs->pending_count == 0 || ref->status != GRID_OK)
            make_due(ref->client, input->future);
    grid_ref_release(ref);
}

void grid_inputs_cancel_source(struct grid_future *future)
{
    if (future->state != GRID_FUTURE_NEW) {
        grid_future_request_cancel(future);
        return;
    }
    future->cancelled = true;
    make_due(future->client, future);
}

enum grid_status grid_inputs_attach(struct grid_future *future,
                                    struct grid_ref *const refs[GRID_PLACE_COUNT])
{
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        GRID_TRY(grid_ref_check_client(refs[place], future->client));
    struct grid_inputs *inputs = future->inputs = calloc(1, sizeof *inputs);
    if (!inputs)
        return grid_fail_memory();
    inputs->session = future->client->link.end.session;
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++) {
        struct input *input = &inputs->places[place];
        *input = (struct input){{&input->link, &input->link}, future, refs[place]};
        if (!input->ref)
            continue;
        input->ref->use_count++;
        if (input->ref->status == GRID_ERR_PENDING) {
            grid_list_append(&input->ref->dependents, &input->link);
            inputs->pending_count++;
        }
    }
    return GRID_OK;
}

static void on_described(void *owner, struct grid_future *describe)
{
    struct grid_future *future = owner;
    struct grid_inputs *inputs = future->inputs;
    describe->abandoned = true;
    inputs->describe = NULL;
    grid_buffer_append(&inputs->description, grid_buffer_bytes(&describe->bytes));
    inputs->describe_status = inputs->description.failed ? GRID_ERR_NO_MEMORY : describe->status;
    if (--inputs->pending_count == 0 || inputs->describe_status != GRID_OK) {
        make_due(future->client, future);
        return;
    }
    struct grid_packet call = read_call(future);
    if (call.call.data.size > 0 &&
        grid_future_new(
            future->client,
            GRID_PACKET(GRID_MAP, .map = {.task = call.call.task, .data = call.call.data}),
            &inputs->keeper) == GRID_OK)
        grid_future_queue(inputs->keeper, 0);
}

static void pin(struct grid_future *future)
{
    struct grid_inputs *inputs = future->inputs;
    struct grid_packet call = read_call(future);
    inputs->describe_status = grid_future_new(
        future->client, GRID_PACKET(GRID_DESCRIBE, .describe = {call.call.task, call.call.data}),
        &inputs->describe);
    if (inputs->describe_status != GRID_OK) {
        grid_buffer_printf(&inputs->description, "%s", grid_last_error());
        return;
    }
    inputs->describe->on_answered = on_described;
    inputs->describe->owner = future;
    inputs->pending_count++;
    grid_future_queue(inputs->describe, 0);
}

void grid_inputs_start(struct grid_future *future)
{
    bool has_failed = false;
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++) {
        const struct grid_ref *ref = future->inputs->places[place].ref;
        has_failed |= ref && ref->status != GRID_OK && ref->status != GRID_ERR_PENDING;
    }
    if (future->inputs->pending_count == 0 || has_failed)
        make_due(future->client, future);
    else if (future->type == GRID_CALL)
        pin(future);
}

/* If they do not fit, the request goes as it is, and the node says that they are lost. */
void grid_inputs_refresh(struct grid_future *future)
{
    struct grid_client *client = future->client;
    if (future->inputs->session == client->link.end.session || client->is_in_task)
        return;
    future->inputs->session = client->link.end.session;
    client->queued_cost -= grid_buffer_size(&future->bytes);
    encode(future, true);
    client->queued_cost += grid_buffer_size(&future->bytes);
}

void grid_inputs_release(struct grid_future *future)
{
    struct grid_inputs *inputs = future->inputs;
    future->inputs = NULL;
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        grid_list_remove(&inputs->places[place].link);
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        if (inputs->places[place].ref)
            grid_ref_release(inputs->places[place].ref);
    if (inputs->describe)
        grid_future_release(inputs->describe);
    if (inputs->keeper)
        grid_future_release(inputs->keeper);
    grid_buffer_fini(&inputs->description);
    free(inputs);
}
