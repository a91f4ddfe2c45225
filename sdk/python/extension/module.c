/* The functions that the package calls. grid/_native.py gives their types. */
#include "extension.h"

#include "wire/cbor.h"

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

static PyObject *finish(struct grid_buffer *out, bool is_whole)
{
    PyObject *encoded =
        !is_whole     ? NULL
        : out->failed ? PyErr_NoMemory()
                      : PyBytes_FromStringAndSize((const char *)out->memory, (Py_ssize_t)out->end);
    grid_buffer_fini(out);
    return encoded;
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
    struct grid_buffer out = {0};
    Py_ssize_t count = given_count == 2 ? PyTuple_Size(given[1]) : -1, place = 0;
    if (count < 0 || PyBytes_Size(given[0]) != count + 1)
        return PyErr_Format(PyExc_TypeError, "expected a signature, and a tuple that matches it");
    const char *types = PyBytes_AsString(given[0]) + 1;
    grid_cbor_put_array(&out, count);
    while (place < count && grid_python_put_argument(&out, (enum grid_type)types[place],
                                                     PyTuple_GetItem(given[1], place)))
        place++;
    if (place < count)
        note_place(place);
    return finish(&out, place == count);
}

static PyObject *encode_value(PyObject *module, PyObject *value)
{
    (void)module;
    struct grid_buffer out = {0};
    return finish(&out, grid_python_put_argument(&out, GRID_VALUE, value));
}

static PyObject *decode(PyObject *module, PyObject *given)
{
    (void)module;
    struct grid_python_decoder decoder = {0};
    Py_buffer result;
    if (!PyArg_ParseTuple(given, "iOy*", &decoder.type, &decoder.make_array, &result))
        return NULL;
    PyObject *made = grid_python_decode(&decoder, grid_bytes_of(result.buf, result.len));
    grid_buffer_fini(&decoder.memory);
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
    grid_buffer_fini(&decoder.memory);
    PyBuffer_Release(&sizes);
    PyBuffer_Release(&joined);
    return results;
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
    if (module && !grid_python_add_map(module))
        Py_CLEAR(module);
    return module;
}
