/* From a call's arguments to its request: large ones go to shared memory, and the rest are encoded.
 */
#include "input.h"

#include <grid/binding.h>

#include "objects/ref.h"

static enum grid_status share(struct grid_pieces pieces, const struct grid_source *source)
{
    struct grid_call_input *input = source->context;
    size_t room = GRID_BODY_MAX - GRID_MIN(input->size, GRID_BODY_MAX);
    struct grid_ref **ref = &input->own[input->place];
    GRID_TRY(grid_encoded_share(input->client, input->task, pieces.items, pieces.count, room,
                                &input->timeout_ms, ref));
    input->refs[input->place] = *ref;
    return *ref ? GRID_OK : GRID_ERR_EMPTY;
}

static enum grid_status encode(struct grid_call_input *input, enum grid_type type,
                               const union grid_scalar *argument)
{
    struct grid_encoder encoder = {&input->encoded, type == GRID_VALUE ? "a value" : "an array",
                                   GRID_ENCODED_MAX};
    bool is_shared = input->refs[input->place];
    input->size = grid_buffer_size(&input->encoded);
    if (!is_shared)
        GRID_TRY(grid_source_encode(
            &encoder, &(struct grid_source){type, argument, NULL, share, input}, &is_shared));
    if (is_shared)
        grid_cbor_put_null(&input->encoded);
    return grid_buffer_status(&input->encoded);
}

static void take_given(struct grid_call_input *input, const char *signature,
                       const struct grid_call_options *options)
{
    size_t count = signature && signature[0] ? strnlen(signature + 1, GRID_ARGUMENT_MAX) : 0;
    if (!options || !options->refs)
        return;
    if (!signature || !signature[0])
        input->refs[0] = options->refs[0];
    for (size_t i = 0; i < count; i++)
        input->refs[i + 1] = options->refs[i];
}

bool grid_call_input_has_refs(const struct grid_call_input *input)
{
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        if (input->refs[place])
            return true;
    return false;
}

/* Many middling arguments make a large input too. */
static enum grid_status take_input(struct grid_call_input *input, struct grid_bytes bytes)
{
    struct grid_encoded_bytes room;
    input->bytes = input->refs[0] ? GRID_NO_BYTES : bytes;
    if (bytes.size < GRID_OBJECT_MIN || grid_call_input_has_refs(input))
        return GRID_OK;
    struct grid_pieces pieces = grid_encode_bytes(&room, bytes);
    GRID_TRY(grid_encoded_share(input->client, input->task, pieces.items, pieces.count,
                                GRID_BODY_MAX + pieces.items[0].size, &input->timeout_ms,
                                &input->own[0]));
    if ((input->refs[0] = input->own[0]))
        input->bytes = GRID_NO_BYTES;
    return GRID_OK;
}

enum grid_status grid_call_input_of_bytes(struct grid_call_input *input, const char *signature,
                                          struct grid_bytes bytes,
                                          const struct grid_call_options *options)
{
    take_given(input, signature, options);
    return take_input(input, bytes);
}

enum grid_status grid_call_input_of_scalars(struct grid_call_input *input, const char *signature,
                                            const union grid_scalar *scalars,
                                            const struct grid_call_options *options)
{
    GRID_TRY(grid_call_check_signature(signature));
    GRID_TRY(grid_value_vet(NULL));
    take_given(input, signature, options);
    grid_cbor_put_array(&input->encoded, strlen(signature) - 1);
    for (input->place = 1; signature[input->place]; input->place++)
        GRID_TRY(
            encode(input, (enum grid_type)signature[input->place], &scalars[input->place - 1]));
    GRID_TRY(grid_buffer_status(&input->encoded));
    return take_input(input, grid_buffer_bytes(&input->encoded));
}

void grid_call_input_fini(struct grid_call_input *input)
{
    for (size_t place = 0; place < GRID_PLACE_COUNT; place++)
        if (input->own[place])
            grid_ref_free(input->own[place]);
    grid_buffer_fini(&input->encoded);
}
