#include "objects.h"

#include <grid/host.h>
#include <grid/ref.h>
#include <grid/task.h>

#include "base/list.h"

/* What may stay mapped through a task that has no use for it, besides twice its inputs. */
enum { UNUSED_SIZE_MAX = 256 << 20 };

static enum grid_status map(struct grid_host *host, const struct grid_input_reference *input,
                            struct grid_bytes *value)
{
    struct grid_mapping *mapping = &host->inputs[input->place];
    GRID_TRY(grid_segments_map_input(&host->segments, input, mapping));
    return grid_object_value(grid_bytes_of(mapping->memory, input->reference.size), value);
}

enum grid_status grid_inputs_map(struct grid_host *host, struct grid_bytes *input,
                                 struct grid_bytes values[GRID_PLACE_COUNT])
{
    struct grid_input_reference references[GRID_PLACE_COUNT];
    uint64_t size = 0;
    for (size_t i = 0, count = grid_input_split(input, references); i < count; i++) {
        GRID_TRY(grid_within(map(host, &references[i], &values[references[i].place]),
                             "cannot read an argument"));
        size += references[i].reference.size;
    }
    grid_segments_trim(&host->segments, UNUSED_SIZE_MAX + 2 * size);
    return GRID_OK;
}

void grid_inputs_unmap(struct grid_host *host)
{
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        grid_segments_keep(&host->segments, &host->inputs[place]);
}

uint64_t grid_objects_on_idle(struct grid_ring *ring)
{
    return grid_segments_trim(&GRID_OWNER(ring, struct grid_host, ring)->segments, UINT64_MAX);
}

static enum grid_status reply_with(struct grid_host *host, const struct grid_reference *reference)
{
    return grid_host_reply(
        host, (struct grid_pieces){&(struct grid_bytes){reference, sizeof *reference}, 1});
}

/* A caller on another machine that is sure to read the result is sent it at once, if it fits. */
enum grid_status grid_reply_with_object(struct grid_host *host, struct grid_pieces pieces)
{
    unsigned flags = host->order.flags;
    uint64_t size = grid_pieces_size(pieces);
    bool fits = size <= GRID_BODY_MAX, is_lazy = flags & GRID_CALL_LAZY;
    if (!host->serving || !(flags & GRID_CALL_BY_REFERENCE) ||
        (fits && !is_lazy && (flags & GRID_CALL_REMOTE)))
        return GRID_ERR_EMPTY;
    struct grid_descriptor_request request = {
        .flags = GRID_CREATE_RESULT | (is_lazy || !fits ? GRID_CREATE_MAY_SPILL : 0),
        .number = host->ring.head};
    struct grid_mapping mapping = {0};
    if (grid_segments_write(&host->segments, &request, 0, pieces, &mapping) != GRID_OK)
        return fits ? GRID_ERR_EMPTY
                    : grid_host_fail(host, grid_within(GRID_ERR_LIMIT, "cannot keep its result"));
    grid_segments_keep(&host->segments, &mapping);
    return reply_with(host, &request.reference);
}

static const char *name_of(int type)
{
    return type == GRID_OF_BYTES_TASK ? "bytes" : grid_type_name((enum grid_type)type);
}

static enum grid_status reply_with_copy(struct grid_host *host, struct grid_ref *ref, int type)
{
    struct grid_reply *reply;
    GRID_TRY(grid_ref_get(ref, &reply));
    struct grid_bytes result = grid_reply_bytes(reply);
    struct grid_encoded_bytes room;
    enum grid_status status = GRID_OK;
    int own_type = grid_result_type_of(host->loaded.manifest.tasks[host->order.task].signature);
    if (type == GRID_BYTES && own_type == GRID_OF_BYTES_TASK)
        status = grid_encoded_contents(result, &result);
    if (status == GRID_OK)
        status = grid_host_reply(host, type == GRID_OF_BYTES_TASK && own_type == GRID_BYTES
                                           ? grid_encode_bytes(&room, result)
                                           : (struct grid_pieces){&result, 1});
    grid_reply_free(reply);
    return status;
}

static enum grid_status pass_on(struct grid_host *host, struct grid_ref *ref)
{
    struct grid_reference object;
    int type;
    if (!host->serving)
        return grid_fail(GRID_ERR_INVALID, "a hook has no result");
    GRID_TRY(grid_host_inspect(ref, &type, &object));
    const char *own_name =
        name_of(grid_result_type_of(host->loaded.manifest.tasks[host->order.task].signature));
    if (strcmp(name_of(type), own_name) != 0)
        return grid_fail(GRID_ERR_INVALID, "it returns %s, and gave a reference to %s", own_name,
                         name_of(type));
    host->has_final_result = true;
    return object.size > 0 && (host->order.flags & GRID_CALL_BY_REFERENCE) &&
                   grid_segments_return(&host->segments, &object, host->ring.head) == GRID_OK
               ? reply_with(host, &object)
               : reply_with_copy(host, ref, type);
}

enum grid_status grid_reply_with_ref(struct grid_task *task, struct grid_ref *ref)
{
    struct grid_host *host = GRID_OWNER(task, struct grid_host, task);
    enum grid_status status = pass_on(host, ref);
    return status == GRID_OK || host->status != GRID_OK
               ? status
               : grid_task_fail(task, "%s", grid_last_error());
}
