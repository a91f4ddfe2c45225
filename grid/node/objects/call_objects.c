#include "call_objects.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "copies.h"
#include "holds.h"
#include "wire/encoded.h"

/* A call waits for the node that has its inputs for about as long as moving them would take. */
enum { BYTES_PER_MS = 500 << 10 };

#define each_input(place, call)                               \
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++) \
        if ((call)->objects->inputs[place])

static enum grid_status provide(struct grid_call *call)
{
    if (!call->objects && !(call->objects = calloc(1, sizeof *call->objects)))
        return grid_fail_memory();
    return GRID_OK;
}

void grid_call_objects_free(struct grid_call *call)
{
    if (!call->objects)
        return;
    each_input (place, call)
        grid_object_unpin(call->objects->inputs[place]);
    if (call->objects->result)
        grid_object_end_hold(call->objects->result);
    free(call->objects);
    call->objects = NULL;
}

static enum grid_status within_place(enum grid_status status, uint64_t place)
{
    return place ? grid_within(status, "argument %u", (unsigned)place)
                 : grid_within(status, "the argument");
}

static enum grid_status take_input(struct grid_objects *objects, struct grid_call *call,
                                   struct grid_cursor *list, struct grid_buffer *input)
{
    struct grid_input_reference given;
    struct grid_object *object;
    if (!grid_bytes_to_array(grid_cursor_take(list, sizeof given), &given, sizeof given) ||
        given.place >= GRID_PLACE_COUNT || call->objects->inputs[given.place] ||
        given.reference.size == 0)
        return grid_fail(GRID_ERR_INVALID, "the call's references are malformed");
    GRID_TRY(within_place(grid_object_find(objects, &given.reference, &object), given.place));
    call->objects->inputs[given.place] = object;
    call->objects->input_size += object->reference.size;
    given.segment = object->segment;
    grid_buffer_append(input, grid_bytes_of(&given, sizeof given));
    return GRID_OK;
}

enum grid_status grid_call_take_inputs(struct grid_objects *objects, struct grid_call *call,
                                       struct grid_bytes tail, struct grid_buffer *input)
{
    struct grid_cursor list = grid_cursor_over(grid_tail_find(tail, GRID_TAG_INPUTS));
    uint8_t count = 0;
    if (list.left == 0)
        return GRID_OK;
    enum grid_status status = provide(call);
    for (; status == GRID_OK && list.left > 0; count++)
        status = take_input(objects, call, &list, input);
    grid_buffer_append(input, grid_bytes_of(&count, sizeof count));
    if (status != GRID_OK || (status = grid_buffer_status(input)) != GRID_OK) {
        grid_call_objects_free(call);
        return status;
    }
    call->input = grid_buffer_bytes(input);
    call->flags |= GRID_CALL_HAS_REFERENCES;
    call->objects->stays_until_ms = grid_now_ms() + call->objects->input_size / BYTES_PER_MS;
    return GRID_OK;
}

/* A copy that is on its way counts as here. */
static uint64_t node_of(const struct grid_object *object)
{
    return object->storage == GRID_STORED_NOWHERE ? object->reference.node : 0;
}

static uint64_t size_on(const struct grid_call *call, uint64_t node)
{
    uint64_t size = 0;
    each_input (place, call) {
        const struct grid_object *input = call->objects->inputs[place];
        size += node_of(input) == node || input->reference.node == node ? input->reference.size : 0;
    }
    return size;
}

uint64_t grid_call_find_holder(const struct grid_call *call)
{
    uint64_t best = 0;
    each_input (place, call) {
        uint64_t node = node_of(call->objects->inputs[place]);
        best = size_on(call, node) > size_on(call, best) ? node : best;
    }
    return best;
}

struct grid_bytes grid_call_add_references(const struct grid_call *call, struct grid_buffer *tail)
{
    struct grid_input_reference references[GRID_PLACE_COUNT];
    struct grid_bytes input = call->input;
    size_t count = grid_input_split(&input, references);
    for (size_t i = 0; i < count; i++)
        references[i].reference = call->objects->inputs[references[i].place]->reference;
    grid_tail_add(tail, GRID_TAG_INPUTS, grid_bytes_of(references, count * sizeof *references));
    return input;
}

bool grid_call_has_only_arguments(const struct grid_call *call)
{
    each_input (place, call)
        if (!call->objects->inputs[place]->is_argument)
            return false;
    return true;
}

static enum grid_status map(const struct grid_object *object, struct grid_bytes *mapped,
                            struct grid_bytes *value)
{
    if (object->storage != GRID_STORED_IN_MEMORY || !grid_object_is_whole(object))
        return grid_fail(GRID_ERR_LIMIT, "an argument is not in this node's memory");
    void *memory =
        mmap(NULL, object->reference.size, PROT_READ, MAP_SHARED | MAP_POPULATE, object->fd, 0);
    if (memory == MAP_FAILED)
        return grid_fail_errno("cannot map an object");
    *mapped = grid_bytes_of(memory, object->reference.size);
    return grid_object_value(*mapped, value);
}

enum grid_status grid_call_inline_inputs(const struct grid_call *call, struct grid_buffer *out)
{
    struct grid_input_reference references[GRID_PLACE_COUNT];
    struct grid_bytes input = call->input, mapped[GRID_PLACE_COUNT] = {0},
                      values[GRID_PLACE_COUNT] = {0};
    size_t count = grid_input_split(&input, references);
    /* An object is a little larger than its value. */
    enum grid_status status =
        grid_check_size("the argument", input.size + call->objects->input_size,
                        GRID_BODY_MAX + count * 2 * GRID_OBJECT_ALIGNMENT);
    each_input (place, call)
        if (status == GRID_OK)
            status = map(call->objects->inputs[place], &mapped[place], &values[place]);
    if (status == GRID_OK)
        status = grid_input_splice(out, input, values);
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        if (mapped[place].data)
            munmap((void *)mapped[place].data, mapped[place].size);
    GRID_TRY(status);
    return grid_check_size("the argument", grid_buffer_size(out), GRID_BODY_MAX);
}

enum grid_status grid_call_set_result(struct grid_call *call, struct grid_object *object)
{
    GRID_TRY(provide(call));
    grid_object_add_hold(object);
    if (call->objects->result)
        grid_object_end_hold(call->objects->result);
    call->objects->result = object;
    return GRID_OK;
}

enum grid_status grid_call_adopt_result(struct grid_objects *objects, struct grid_call *call,
                                        struct grid_peer *peer, uint64_t number,
                                        struct grid_bytes *body)
{
    struct grid_object *object;
    enum grid_status status = provide(call);
    if (status != GRID_OK || (status = grid_object_find_encoded(objects, *body, &object))) {
        grid_peer_release(peer, number);
        return status;
    }
    grid_copy_adopt_hold(object, peer, number);
    status = grid_call_set_result(call, object);
    *body = grid_bytes_of(&object->reference, sizeof object->reference);
    grid_object_unpin(object);
    return status;
}

static enum grid_status check_inputs(const struct grid_call *call)
{
    each_input (place, call)
        GRID_TRY(within_place(grid_object_check(call->objects->inputs[place]), place));
    return GRID_OK;
}

static enum grid_status hand_over(struct grid_object *result, struct grid_session *session,
                                  uint64_t hold, struct grid_reference *room)
{
    *room = result->reference;
    result->objects->active_ms = grid_now_ms();
    result->pin_count++;
    enum grid_status status = session ? grid_holds_add(result, session, hold) : GRID_OK;
    grid_object_unpin(result);
    return status;
}

/* A task that did not end well may still be reading its inputs. */
unsigned grid_call_objects_end(struct grid_call *call, struct grid_session *session, uint64_t hold,
                               enum grid_status *status, struct grid_bytes *body,
                               struct grid_reference *room)
{
    struct grid_object *result = call->objects->result;
    bool is_reference = *status == GRID_OK && result &&
                        grid_bytes_to_array(*body, room, sizeof *room) &&
                        grid_references_match(room, &result->reference);
    enum grid_status failure = is_reference                ? hand_over(result, session, hold, room)
                               : *status == GRID_ERR_LIMIT ? check_inputs(call)
                                                           : GRID_OK;
    if (failure != GRID_OK)
        *status = failure, *body = grid_bytes_text(grid_last_error());
    else if (is_reference)
        *body = grid_bytes_of(room, sizeof *room);
    each_input (place, call)
        if (*status != GRID_OK && *status != GRID_ERR_TASK)
            call->objects->inputs[place]->writer = 0;
    grid_call_objects_free(call);
    return is_reference && failure == GRID_OK ? (unsigned)grid_result_type_of(call->task->signature)
                                              : 0;
}
