/* The functions that the package calls. grid/_native.py gives their types. */
#include "extension.h"

#include <stdlib.h>

PyObject *grid_python_raise(enum grid_status status)
{
    /* First, as an import may run code that sets another error. */
    PyObject *message = PyBytes_FromString(grid_last_error());
    PyObject *native = message ? PyImport_ImportModule("grid._native") : NULL;
    PyObject *error = native ? PyObject_CallMethod(native, "error", "iO", status, message) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(native);
    Py_XDECREF(message);
    return NULL;
}

/* The last encoder's buffer, since faulting in a new one's pages takes as long as filling them. The
 * GIL guards it. */
enum { SPARE_MAX = 8 << 20 };
static struct grid_buffer spare;

static struct grid_buffer take_spare(void)
{
    struct grid_buffer taken = spare;
    spare = (struct grid_buffer){0};
    return taken;
}

static void discard(struct grid_python_encoder *encoder)
{
    free(spare.memory);
    spare = *encoder->wire.out;
    grid_buffer_clear(&spare);
    grid_buffer_trim(&spare, SPARE_MAX);
    grid_python_encoder_fini(encoder);
}

/* This is the one copy of a large buffer. */
static PyObject *finish(struct grid_python_encoder *encoder, bool is_whole)
{
    PyObject *encoded =
        !is_whole ? NULL
        : encoder->wire.out->failed
            ? PyErr_NoMemory()
            : PyBytes_FromStringAndSize(NULL, (Py_ssize_t)grid_encoder_size(&encoder->wire));
    if (encoded)
        grid_encoder_gather(&encoder->wire, PyBytes_AsString(encoded));
    discard(encoder);
    return encoded;
}

static bool put_in_body(struct grid_python_encoder *encoder, enum grid_type type,
                        PyObject *argument)
{
    encoder->wire.limit = grid_python_body_limit(type);
    return grid_python_encode(encoder, type, argument);
}

/* Gives the exception that is being raised the attribute `place`. */
static void note_place(Py_ssize_t place)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *number = PyLong_FromSsize_t(place);
    if (number)
        PyObject_SetAttrString(error, "place", number);
    Py_XDECREF(number);
    PyErr_Restore(type, error, traceback);
}

/* It is called for each item of a map, so it takes its arguments as they lie on the stack. */
static PyObject *encode(PyObject *module, PyObject *const *given, Py_ssize_t given_count)
{
    (void)module;
    Py_ssize_t count = given_count == 2 ? PyTuple_Size(given[1]) : -1, place = 0;
    if (count < 0 || PyBytes_Size(given[0]) != count + 1)
        return PyErr_Format(PyExc_TypeError, "expected a signature, and a tuple that matches it");
    struct grid_buffer out = take_spare();
    struct grid_python_encoder encoder = {{&out, "it", .refers = true}};
    const char *types = PyBytes_AsString(given[0]) + 1;
    grid_cbor_put_array(&out, count);
    while (place < count &&
           put_in_body(&encoder, (enum grid_type)types[place], PyTuple_GetItem(given[1], place)))
        place++;
    if (place < count)
        note_place(place);
    return finish(&encoder, place == count);
}

static PyObject *encode_value(PyObject *module, PyObject *value)
{
    (void)module;
    struct grid_buffer out = take_spare();
    struct grid_python_encoder encoder = {{&out, "it", .refers = true}};
    return finish(&encoder, put_in_body(&encoder, GRID_VALUE, value));
}

static PyObject *list_pieces(const struct grid_python_encoder *encoder)
{
    Py_ssize_t count = (Py_ssize_t)grid_encoder_piece_count(&encoder->wire);
    PyObject *pieces = encoder->wire.out->failed ? PyErr_NoMemory() : PyList_New(count);
    for (Py_ssize_t i = 0; pieces && i < count; i++) {
        struct iovec piece = grid_encoder_piece(&encoder->wire, i);
        PyObject *made = i % 2
                             ? Py_XNewRef(PyList_GetItem(encoder->views, i / 2))
                             : PyBytes_FromStringAndSize(piece.iov_base, (Py_ssize_t)piece.iov_len);
        if (!made || PyList_SetItem(pieces, i, made) != 0)
            Py_CLEAR(pieces);
    }
    return pieces;
}

static PyObject *encode_pieces(PyObject *module, PyObject *given)
{
    (void)module;
    enum grid_type type;
    PyObject *argument;
    if (!PyArg_ParseTuple(given, "iO", &type, &argument))
        return NULL;
    struct grid_buffer out = take_spare();
    struct grid_python_encoder encoder = {
        {&out, "it", GRID_ENCODED_MAX, .refers = true, .aligns_numbers = true}};
    PyObject *pieces = grid_python_encode(&encoder, type, argument) ? list_pieces(&encoder) : NULL;
    discard(&encoder);
    return pieces;
}

/* A view of bytes could not be changed, so their arrays are copied. */
static PyObject *decode(PyObject *module, PyObject *given)
{
    (void)module;
    struct grid_python_decoder decoder = {0};
    Py_buffer result;
    int is_lasting = true;
    if (!PyArg_ParseTuple(given, "iOy*|p", &decoder.type, &decoder.make_array, &result,
                          &is_lasting))
        return NULL;
    decoder.owner = is_lasting && !PyBytes_Check(result.obj) ? result.obj : NULL;
    decoder.start = result.buf;
    PyObject *made = grid_python_decode(&decoder, grid_bytes_of(result.buf, result.len));
    grid_python_decoder_fini(&decoder);
    PyBuffer_Release(&result);
    return made;
}

static PyObject *decode_each(struct grid_python_decoder *decoder, struct grid_bytes joined,
                             const size_t *sizes, size_t count)
{
    struct grid_cursor cursor = grid_cursor_over(joined);
    PyObject *results = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; results && i < count; i++) {
        PyObject *made = grid_python_decode(decoder, grid_cursor_take(&cursor, sizes[i]));
        if (!made || PyList_SetItem(results, (Py_ssize_t)i, made) != 0)
            Py_CLEAR(results);
    }
    return results;
}

static PyObject *decode_many(PyObject *module, PyObject *given)
{
    (void)module;
    struct grid_python_decoder decoder = {0};
    Py_buffer joined, sizes;
    if (!PyArg_ParseTuple(given, "iOy*y*", &decoder.type, &decoder.make_array, &joined, &sizes))
        return NULL;
    PyObject *results = decode_each(&decoder, grid_bytes_of(joined.buf, joined.len), sizes.buf,
                                    sizes.len / sizeof(size_t));
    grid_python_decoder_fini(&decoder);
    PyBuffer_Release(&sizes);
    PyBuffer_Release(&joined);
    return results;
}

static PyObject *from_native(PyObject *module, PyObject *address)
{
    (void)module;
    const struct grid_value *value = PyLong_AsVoidPtr(address);
    struct grid_python_decoder decoder = {GRID_VALUE};
    struct grid_buffer encoded = {0};
    if (!value)
        return NULL;
    enum grid_status status = grid_tuple_encode(&encoded, *value, "the tuple", GRID_BODY_MAX);
    PyObject *made = status == GRID_OK ? grid_python_decode(&decoder, grid_buffer_bytes(&encoded))
                                       : grid_python_raise(status);
    grid_python_decoder_fini(&decoder);
    grid_buffer_fini(&encoded);
    return made;
}

static PyMethodDef functions[] = {
    {"encode", (PyCFunction)(void (*)(void))encode, METH_FASTCALL},
    {"encode_value", encode_value, METH_O},
    {"encode_pieces", encode_pieces, METH_VARARGS},
    {"decode", decode, METH_VARARGS},
    {"decode_many", decode_many, METH_VARARGS},
    {"from_native", from_native, METH_O},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "grid._extension", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__extension(void);

PyMODINIT_FUNC PyInit__extension(void)
{
    return PyModule_Create(&definition);
}
