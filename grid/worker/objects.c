#include "objects.h"

#include <grid/host.h>
#include <grid/ref.h>
#include <grid/task.h>

#include <sched.h>
#include <sys/mman.h>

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
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++) {
        if (host->inputs[place].is_writable)
            grid_mapping_close(&host->inputs[place]);
        grid_segments_keep(&host->segments, &host->inputs[place]);
    }
}

static bool replace_with_copy(struct grid_mapping *mapping)
{
    size_t size = mapping->capacity;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return copy != MAP_FAILED &&
           mremap(memcpy(copy, mapping->memory, size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                  mapping->memory) != MAP_FAILED;
}

/* Several threads may fault at once, and each may find the copy made already, but only once. */
bool grid_inputs_make_writable(struct grid_host *host, const void *address)
{
    static atomic_flag is_copying = ATOMIC_FLAG_INIT;
    static _Thread_local struct {
        const void *address;
        uint64_t entry;
    } last;
    bool is_writable = false;
    if (last.address == address && last.entry == host->ring.head)
        return false;
    last.address = address, last.entry = host->ring.head;
    while (atomic_flag_test_and_set(&is_copying))
        sched_yield();
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++) {
        struct grid_mapping *input = &host->inputs[place];
        if ((uintptr_t)address - (uintptr_t)input->memory < input->capacity)
            is_writable = input->is_writable = input->is_writable || replace_with_copy(input);
    }
    atomic_flag_clear(&is_copying);
    return is_writable;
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
    enum grid_status status = grid_segments_write(&host->segments, &request, 0, pieces, &mapping);
    if (status != GRID_OK && fits)
        return GRID_ERR_EMPTY;
    if (status != GRID_OK)
        return grid_host_fail(host, grid_within(status == GRID_ERR_FULL ? status : GRID_ERR_LIMIT,
                                                "cannot keep its result"));
    grid_segments_keep(&host->segments, &mapping);
    return reply_with(host, &request.reference);
}

static const char *name_of(int type)
{
    return type == GRID_OF_BYTES_TASK ? "bytes" : grid_type_name((enum grid_type)type);
}

/* Whether the objects of the two types are alike, though an array's dtype has yet to be checked. */
static bool may_stand_for(int type, int own_type)
{
    return strcmp(name_of(type), name_of(own_type)) == 0 ||
           (type == GRID_NDARRAY && grid_type_is_flat(own_type)) ||
           (grid_type_is_flat(type) && own_type == GRID_NDARRAY);
}

static bool reply_by_reference(struct grid_host *host, const struct grid_reference *object)
{
    return object->size > 0 && (host->order.flags & GRID_CALL_BY_REFERENCE) &&
           grid_segments_return(&host->segments, object, host->ring.head) == GRID_OK &&
           reply_with(host, object) == GRID_OK;
}

/* `result` is of `type`, which is not the task's own unless it may stand for that. */
static enum grid_status reply_with_copy(struct grid_host *host, struct grid_bytes result, int type,
                                        int own_type)
{
    struct grid_encoded_bytes room;
    struct grid_pieces pieces = {&result, 1};
    if (type == GRID_OF_BYTES_TASK ? own_type == GRID_BYTES : own_type == GRID_NDARRAY)
        GRID_TRY(grid_encode_result(&room, type, result, &pieces));
    else if (type != own_type)
        GRID_TRY(grid_encoded_as_result(result, own_type, &result));
    return grid_host_reply(host, pieces);
}

static enum grid_status read_and_reply(struct grid_host *host, struct grid_ref *ref, int type,
                                       int own_type, const struct grid_reference *object)
{
    struct grid_reply *reply;
    struct grid_ndarray array;
    GRID_TRY(grid_ref_get(ref, &reply));
    struct grid_bytes result = grid_reply_bytes(reply);
    enum grid_status status =
        grid_type_is_flat(own_type)
            ? grid_result_view_numbers(result, (enum grid_type)own_type, &array)
            : GRID_OK;
    if (status == GRID_OK && !reply_by_reference(host, object))
        status = reply_with_copy(host, result, type, own_type);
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
    int own_type = grid_result_type_of(host->loaded.manifest.tasks[host->order.task].signature);
    if (!may_stand_for(type, own_type))
        return grid_fail(GRID_ERR_INVALID, "it returns %s, and gave a reference to %s",
                         name_of(own_type), name_of(type));
    host->has_final_result = true;
    bool needs_check = type == GRID_NDARRAY && own_type != type;
    return !needs_check && reply_by_reference(host, &object)
               ? GRID_OK
               : read_and_reply(host, ref, type, own_type, &object);
}

enum grid_status grid_reply_with_ref(struct grid_task *task, struct grid_ref *ref)
{
    struct grid_host *host = GRID_OWNER(task, struct grid_host, task);
    enum grid_status status = pass_on(host, ref);
    return status == GRID_OK || host->status != GRID_OK
               ? status
               : grid_task_fail(task, "%s", grid_last_error());
}
