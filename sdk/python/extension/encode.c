/* Arguments, from Python's built-in types and from buffers. */
#include "extension.h"

#include "wire/ndarray.h"

static bool refuse(PyObject *given)
{
    PyErr_Format(PyExc_TypeError, "it is of %R", Py_TYPE(given));
    return false;
}

static inline bool check(enum grid_status status)
{
    if (status != GRID_OK)
        grid_python_raise(status);
    return status == GRID_OK;
}

static inline bool check_no_zero(struct grid_bytes text)
{
    if (!grid_short_has_zero(text))
        return true;
    PyErr_SetString(PyExc_ValueError, "it holds a zero character");
    return false;
}

static inline bool put_i64(struct grid_encoder *wire, PyObject *number)
{
    int overflow;
    uint8_t *at;
    int64_t whole = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow)
        PyErr_Format(PyExc_OverflowError, "%S does not fit in 64 bits", number);
    return !overflow && check(grid_encoder_reserve(wire, 0, &at)) &&
           check(grid_encoder_commit(wire, grid_cbor_write_i64(at, whole)));
}

static bool put_u64(struct grid_encoder *wire, PyObject *number)
{
    grid_cbor_put_u64(wire->out, PyLong_AsUnsignedLongLong(number));
    return !PyErr_Occurred();
}

static inline bool put_f64(struct grid_encoder *wire, PyObject *number)
{
    uint8_t *at;
    double real = PyFloat_AsDouble(number);
    return (real != -1 || !PyErr_Occurred()) && check(grid_encoder_reserve(wire, 0, &at)) &&
           check(grid_encoder_commit(wire, grid_cbor_write_f64(at, real)));
}

/* None, True or False. */
static inline bool put_constant(struct grid_encoder *wire, PyObject *constant)
{
    uint8_t *at;
    if (!check(grid_encoder_reserve(wire, 0, &at)))
        return false;
    *at = constant == Py_None   ? GRID_CBOR_NULL
          : constant == Py_True ? GRID_CBOR_TRUE
                                : GRID_CBOR_FALSE;
    return check(grid_encoder_commit(wire, at + 1));
}

/* The type str, unlike a value's text, need not be UTF-8. */
static bool put_str(struct grid_encoder *wire, PyObject *string)
{
    PyObject *encoded = PyUnicode_AsEncodedString(string, "utf-8", "surrogateescape");
    if (!encoded)
        return false;
    struct grid_bytes text = grid_bytes_of(PyBytes_AsString(encoded), PyBytes_Size(encoded));
    bool is_put = check_no_zero(text) && check(grid_encoder_put_text(wire, text));
    Py_DECREF(encoded);
    return is_put;
}

__attribute__((always_inline)) static inline bool put_text(struct grid_encoder *wire,
                                                           PyObject *string, bool is_name)
{
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(string, &size);
    return text && (!is_name || check_no_zero(grid_bytes_of(text, size))) &&
           check(grid_encoder_put_text(wire, grid_bytes_of(text, size)));
}

/* Buffers */

/* By the letters of the module struct. Zero if it has none, or is big-endian. */
static enum grid_dtype dtype_of(const Py_buffer *view)
{
    static const char *const kinds[] = {"b?", "ibhilqn", "uBHILQN", "fefd"};
    const char *format = view->format ? view->format + strspn(view->format, "@=<^") : "B";
    if (strcmp(format, "Zf") == 0 || strcmp(format, "Zd") == 0)
        return grid_dtype_find('c', view->itemsize);
    for (size_t i = 0; strlen(format) == 1 && i < GRID_COUNT(kinds); i++)
        if (strchr(kinds[i] + 1, format[0]))
            return grid_dtype_find(kinds[i][0], view->itemsize);
    return 0;
}

/* The package has checked the items of bytes and of the flat types. */
static bool put_view(struct grid_encoder *wire, enum grid_type type, const Py_buffer *view)
{
    struct grid_ndarray array = {grid_type_dtype(type), 1, .data = view->buf};
    size_t item_size = grid_dtype_size(array.dtype);
    if (item_size > 0) {
        array.shape[0] = view->len / item_size;
    } else if ((array.dtype = dtype_of(view))) {
        array.ndim = (unsigned)view->ndim;
        for (int i = 0; i < GRID_MIN(view->ndim, GRID_NDIM_MAX); i++)
            array.shape[i] = view->shape[i];
    } else {
        PyErr_Format(PyExc_TypeError, "its items are of the format '%s': convert it with astype()",
                     view->format);
        return false;
    }
    return check(grid_encoder_put_numbers(wire, type, &array));
}

static bool put_exported(struct grid_encoder *wire, enum grid_type type, PyObject *exporter)
{
    Py_buffer view;
    if (PyObject_GetBuffer(exporter, &view,
                           type == GRID_NDARRAY ? PyBUF_ND | PyBUF_FORMAT : PyBUF_SIMPLE) != 0)
        return false;
    bool is_put = put_view(wire, type, &view);
    PyBuffer_Release(&view);
    return is_put;
}

/* A memoryview keeps a buffer where it is, for as long as the encoder refers to it. */
static bool put_buffer(struct grid_python_encoder *encoder, enum grid_type type, PyObject *exporter)
{
    if (!encoder->wire.refers ||
        (PyBytes_Check(exporter) && PyBytes_Size(exporter) < GRID_REFERRED_MIN))
        return put_exported(&encoder->wire, type, exporter);
    size_t referred_size = encoder->wire.referred_size;
    PyObject *view = PyMemoryView_FromObject(exporter);
    bool is_put = view && put_exported(&encoder->wire, type, view);
    if (is_put && encoder->wire.referred_size > referred_size)
        is_put = (encoder->views || (encoder->views = PyList_New(0))) &&
                 PyList_Append(encoder->views, view) == 0;
    Py_XDECREF(view);
    return is_put;
}

/* Values */

static bool refuse_changed(void)
{
    PyErr_SetString(PyExc_RuntimeError, "a value changed size while it was being sent");
    return false;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static bool put_other(struct grid_python_encoder *encoder, PyObject *value, int depth);

/* The commonest types, which their address alone tells apart. */
__attribute__((always_inline)) static inline bool put_value(struct grid_python_encoder *encoder,
                                                            PyObject *value, int depth)
{
    if (PyUnicode_CheckExact(value))
        return put_text(&encoder->wire, value, false);
    if (PyFloat_CheckExact(value))
        return put_f64(&encoder->wire, value);
    if (PyLong_CheckExact(value))
        return put_i64(&encoder->wire, value);
    if (PyBool_Check(value) || value == Py_None)
        return put_constant(&encoder->wire, value);
    Py_INCREF(value); /* converting a part lets other threads run, which may drop it */
    bool is_put = put_other(encoder, value, depth);
    Py_DECREF(value);
    return is_put;
}

static bool put_items(struct grid_python_encoder *encoder, PyObject *items, int depth)
{
    bool is_list = PyList_CheckExact(items);
    Py_ssize_t count = Py_SIZE(items);
    if (!check(grid_encoder_put_list(&encoder->wire, GRID_MAJOR_ARRAY, count, depth)))
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!put_value(encoder, is_list ? PyList_GetItem(items, i) : PyTuple_GetItem(items, i),
                       depth + 1))
            return false;
        if (Py_SIZE(items) != count)
            return refuse_changed();
    }
    return true;
}

static bool put_fields(struct grid_python_encoder *encoder, PyObject *fields, int depth)
{
    PyObject *name, *value;
    Py_ssize_t count = PyDict_Size(fields), at = 0;
    if (!check(grid_encoder_put_list(&encoder->wire, GRID_MAJOR_OBJECT, count, depth)))
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyDict_Next(fields, &at, &name, &value))
            return refuse_changed();
        if (!put_text(&encoder->wire, name, true) || !put_value(encoder, value, depth + 1))
            return false;
    }
    return PyDict_Size(fields) == count || refuse_changed();
}

/* A container's subclass may iterate in its own way, so that is left to the package. */
static bool is_built_in(PyObject *value)
{
    return PyDict_CheckExact(value) || PyList_CheckExact(value) || PyTuple_CheckExact(value) ||
           PyUnicode_Check(value) || PyLong_Check(value) || PyFloat_Check(value) ||
           PyBytes_Check(value) || value == Py_None;
}

/* The package makes it one of the built-in types, or else an array in C order. */
static bool put_converted(struct grid_python_encoder *encoder, PyObject *value, int depth)
{
    static PyObject *plain;
    if (!plain) {
        PyObject *values = PyImport_ImportModule("grid.values");
        plain = values ? PyObject_GetAttrString(values, "plain") : NULL;
        Py_XDECREF(values);
    }
    PyObject *made = plain ? PyObject_CallFunctionObjArgs(plain, value, NULL) : NULL;
    bool is_put = made && (is_built_in(made) ? put_value(encoder, made, depth)
                                             : put_buffer(encoder, GRID_NDARRAY, made));
    Py_XDECREF(made);
    return is_put;
}

static bool put_other(struct grid_python_encoder *encoder, PyObject *value, int depth)
{
    if (PyDict_CheckExact(value))
        return put_fields(encoder, value, depth);
    if (PyList_CheckExact(value) || PyTuple_CheckExact(value))
        return put_items(encoder, value, depth);
    if (PyUnicode_Check(value))
        return put_text(&encoder->wire, value, false);
    if (PyLong_Check(value))
        return put_i64(&encoder->wire, value);
    if (PyFloat_Check(value))
        return put_f64(&encoder->wire, value);
    return PyBytes_Check(value) ? put_buffer(encoder, GRID_BYTES, value)
                                : put_converted(encoder, value, depth);
}
/* NOLINTEND(misc-no-recursion) */

bool grid_python_encode(struct grid_python_encoder *encoder, enum grid_type type,
                        PyObject *argument)
{
    struct grid_encoder *wire = &encoder->wire;
    grid_encoder_begin(wire);
    switch (type) {
    case GRID_I64:
        return PyLong_Check(argument) ? put_i64(wire, argument) : refuse(argument);
    case GRID_U64:
        return PyLong_Check(argument) ? put_u64(wire, argument) : refuse(argument);
    case GRID_F64:
        return PyFloat_Check(argument) || PyLong_Check(argument) ? put_f64(wire, argument)
                                                                 : refuse(argument);
    case GRID_BOOL:
        return PyBool_Check(argument) ? put_constant(wire, argument) : refuse(argument);
    case GRID_STR:
        return PyUnicode_Check(argument) ? put_str(wire, argument) : refuse(argument);
    case GRID_VALUE:
        return put_value(encoder, argument, 0) && check(grid_encoder_check(wire, 0));
    default:
        return grid_type_is_structure(type) ? put_buffer(encoder, type, argument)
                                            : refuse(argument);
    }
}

void grid_python_encoder_fini(struct grid_python_encoder *encoder)
{
    grid_encoder_fini(&encoder->wire);
    Py_CLEAR(encoder->views);
}

bool grid_python_put_argument(struct grid_buffer *out, enum grid_type type, PyObject *argument)
{
    struct grid_python_encoder encoder = {{out, "it", grid_python_body_limit(type)}};
    return grid_python_encode(&encoder, type, argument);
}
