/* The functions that the package calls. grid/_native.py gives their types. */
#include "calls.h"

#include <stdlib.h>
#include <sys/mman.h>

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

PyTypeObject *grid_python_add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

void grid_python_free(PyObject *instance)
{
    PyTypeObject *type = Py_TYPE(instance);
    (__extension__(freefunc) PyType_GetSlot(type, Py_tp_free))(instance);
    Py_DECREF(type);
}

/* Huge pages are for the reason that grid_advise_huge_pages has, but the block is not malloc's. */
PyObject *grid_python_bytes(struct grid_bytes bytes)
{
    enum { HUGE_PAGE_SIZE = 2 << 20, LARGE_SIZE = 32 << 20 };
    if (bytes.size < LARGE_SIZE)
        return PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.size);
    PyObject *made = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes.size);
    if (!made)
        return NULL;
    char *room = PyBytes_AsString(made);
    size_t before = -(uintptr_t)room % HUGE_PAGE_SIZE;
    madvise(room + before, bytes.size - before, MADV_HUGEPAGE);
    memcpy(room, bytes.data, bytes.size);
    return made;
}

/* The last encoder's buffer, since faulting in a new one's pages takes as long as filling them. The
 * GIL guards it. */
enum { SPARE_MAX = 8 << 20 };
static struct grid_buffer spare;

struct grid_buffer grid_python_take_buffer(void)
{
    struct grid_buffer taken = spare;
    spare = (struct grid_buffer){0};
    return taken;
}

void grid_python_return_buffer(struct grid_buffer *buffer)
{
    if (!buffer->memory)
        return;
    free(spare.memory);
    spare = *buffer;
    *buffer = (struct grid_buffer){0};
    grid_buffer_clear(&spare);
    grid_buffer_trim(&spare, SPARE_MAX);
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
    grid_python_return_buffer(encoder->wire.out);
    grid_python_encoder_fini(encoder);
    return encoded;
}

static bool put_in_body(struct grid_python_encoder *encoder, enum grid_type type,
                        PyObject *argument)
{
    encoder->wire.limit = grid_python_body_limit(type);
    return grid_python_encode(encoder, type, argument);
}

/* It is called for each item of a batch, so it takes its arguments as they lie on the stack. */
static PyObject *encode(PyObject *module, PyObject *const *given, Py_ssize_t given_count)
{
    (void)module;
    Py_ssize_t count = given_count == 2 ? PyTuple_Size(given[1]) : -1, place = 0;
    if (count < 0 || PyBytes_Size(given[0]) != count + 1)
        return PyErr_Format(PyExc_TypeError, "expected a signature, and a tuple that matches it");
    struct grid_buffer out = grid_python_take_buffer();
    struct grid_python_encoder encoder = {{&out, "it", .refers = true}};
    const char *types = PyBytes_AsString(given[0]) + 1;
    grid_cbor_put_array(&out, count);
    while (place < count &&
           put_in_body(&encoder, (enum grid_type)types[place], PyTuple_GetItem(given[1], place)))
        place++;
    if (place < count)
        grid_python_note_place(place);
    return finish(&encoder, place == count);
}

static PyObject *encode_value(PyObject *module, PyObject *value)
{
    (void)module;
    struct grid_buffer out = grid_python_take_buffer();
    struct grid_python_encoder encoder = {{&out, "it", .refers = true}};
    return finish(&encoder, put_in_body(&encoder, GRID_VALUE, value));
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

PyObject *grid_python_from_value(const struct grid_value *value)
{
    struct grid_python_decoder decoder = {GRID_VALUE};
    struct grid_buffer encoded = {0};
    enum grid_status status = grid_tuple_encode(&encoded, *value, "the tuple", GRID_BODY_MAX);
    PyObject *made = status == GRID_OK ? grid_python_decode(&decoder, grid_buffer_bytes(&encoded))
                                       : grid_python_raise(status);
    grid_python_decoder_fini(&decoder);
    grid_buffer_fini(&encoded);
    return made;
}

static PyObject *from_native(PyObject *module, PyObject *address)
{
    (void)module;
    const struct grid_value *value = PyLong_AsVoidPtr(address);
    return value ? grid_python_from_value(value) : NULL;
}

static PyMethodDef functions[] = {
    {"encode", (PyCFunction)(void (*)(void))encode, METH_FASTCALL},
    {"encode_value", encode_value, METH_O},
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
    PyObject *module = PyModule_Create(&definition);
    if (module && !(grid_python_add_services(module) && grid_python_add_map(module) &&
                    grid_python_add_refs(module) && grid_python_add_calls(module)))
        Py_CLEAR(module);
    return module;
}
