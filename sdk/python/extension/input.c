/* From a call's Python arguments to its input and its references. */
#include "calls.h"

#include <grid/binding.h>

#include "base/list.h"

void grid_python_note_place(size_t place)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *number = PyLong_FromSize_t(place);
    if (number)
        PyObject_SetAttrString(error, "place", number);
    Py_XDECREF(number);
    PyErr_Restore(type, error, traceback);
}

enum grid_status grid_python_put_source(struct grid_encoder *encoder,
                                        const struct grid_source *source)
{
    return grid_python_encode(GRID_OWNER(encoder, struct grid_python_encoder, wire), source->type,
                              (PyObject *)source->value)
               ? GRID_OK
               : GRID_ERR_INVALID;
}

static enum grid_status share_pieces(struct grid_python_input *input, struct grid_pieces pieces,
                                     size_t size_max)
{
    struct grid_ref **ref = &input->own[input->place];
    enum grid_status status;
    GRID_PYTHON_WAIT(status, grid_encoded_share(input->client, input->task, pieces.items,
                                                pieces.count, size_max, &input->timeout_ms, ref));
    GRID_TRY(status);
    input->has_refs |= (input->refs[input->place] = *ref) != NULL;
    return *ref ? GRID_OK : GRID_ERR_EMPTY;
}

static enum grid_status share(struct grid_pieces pieces, const struct grid_source *source)
{
    struct grid_python_input *input = source->context;
    return share_pieces(input, pieces, GRID_BODY_MAX - GRID_MIN(input->size, GRID_BODY_MAX));
}

static bool take_ref(struct grid_python_input *input, PyObject *argument)
{
    if (!PyObject_TypeCheck(argument, grid_python_ref_type))
        return false;
    input->refs[input->place] = ((struct grid_python_ref *)argument)->ref;
    return input->has_refs = true;
}

/* A failure that has set no exception is libgrid's, and no fault of the argument's. */
static bool conclude(const struct grid_python_input *input, enum grid_status status)
{
    if (status == GRID_OK)
        return true;
    if (PyErr_Occurred())
        grid_python_note_place(input->place);
    else
        grid_python_checked(status, NULL);
    return false;
}

static bool add_argument(struct grid_python_input *input, enum grid_type type, PyObject *argument)
{
    struct grid_python_encoder encoder = {{&input->encoded, "it", GRID_ENCODED_MAX}};
    struct grid_source source = {type, argument, grid_python_put_source, share, input};
    bool is_shared = take_ref(input, argument);
    input->size = grid_buffer_size(&input->encoded);
    enum grid_status status =
        is_shared ? GRID_OK : grid_source_encode(&encoder.wire, &source, &is_shared);
    grid_python_encoder_fini(&encoder);
    if (is_shared)
        grid_cbor_put_null(&input->encoded);
    return conclude(input, status);
}

static bool fill_bytes(struct grid_python_input *input, PyObject *argument)
{
    struct grid_encoded_bytes room;
    if (take_ref(input, argument))
        return true;
    if (PyObject_GetBuffer(argument, &input->view, PyBUF_SIMPLE) != 0)
        return conclude(input, GRID_ERR_INVALID);
    struct grid_bytes bytes = grid_python_viewed(&input->view);
    struct grid_pieces pieces = grid_encode_bytes(&room, bytes);
    enum grid_status status =
        bytes.size < GRID_OBJECT_MIN
            ? GRID_ERR_EMPTY
            : share_pieces(input, pieces, GRID_BODY_MAX + pieces.items[0].size);
    if (status == GRID_ERR_EMPTY)
        input->bytes = bytes;
    return status == GRID_ERR_EMPTY || conclude(input, status);
}

bool grid_python_input_fill(struct grid_python_input *input, const char *signature,
                            PyObject *arguments)
{
    Py_ssize_t count = PyTuple_Size(arguments);
    if (count > GRID_ARGUMENT_MAX ||
        count != (signature[0] ? (Py_ssize_t)strlen(signature) - 1 : 1)) {
        PyErr_SetString(PyExc_TypeError, "expected a tuple that matches the signature");
        return conclude(input, GRID_ERR_INVALID);
    }
    if (!signature[0])
        return fill_bytes(input, PyTuple_GetItem(arguments, 0));
    if (!input->encoded.memory)
        input->encoded = grid_python_take_buffer();
    grid_cbor_put_array(&input->encoded, count);
    for (; input->place < (size_t)count; input->place++)
        if (!add_argument(input, (enum grid_type)signature[input->place + 1],
                          PyTuple_GetItem(arguments, (Py_ssize_t)input->place)))
            return false;
    input->bytes = grid_buffer_bytes(&input->encoded);
    return conclude(input, grid_buffer_status(&input->encoded));
}

void grid_python_input_fini(struct grid_python_input *input)
{
    for (size_t i = 0; input->has_refs && i < GRID_ARGUMENT_MAX; i++)
        grid_ref_free(input->own[i]);
    grid_python_return_buffer(&input->encoded);
    PyBuffer_Release(&input->view);
}
