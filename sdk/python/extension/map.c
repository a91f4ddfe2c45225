/* A map's loops over its items. One draws each from its iterables, encodes it and puts it, and the
 * other takes the results that are ready. Neither waits for the node, so both keep the GIL. */
#include "calls.h"

#include <grid/binding.h>

#include <stdio.h>

#include "wire/cbor.h"
#include "wire/scalar.h"

/* How much one call draws, before other threads may have their turn. */
enum { TURN_COUNT = 2048, TURN_SIZE = 256 << 10, KEPT_SIZE = 1 << 20 };

enum { BATCH_COUNT = 4096, BATCH_SIZE = 256 << 10 };

/* _mapping.py has the same. */
enum feeding { MORE, FULL, ENDED };

/* Once stop() has returned, the map may be closed, though an iterable is still blocked. */
struct feeder {
    PyObject_HEAD struct grid_map *map; /* NULL once it has been stopped */
    char signature[GRID_ARGUMENT_MAX + 2];
    struct grid_buffer encoded;
    uint64_t index;  /* of the next item */
    size_t size;     /* of what this turn has put */
    bool is_refused; /* by the map, which ends the feeding */
};

/* The package checks the items of any buffer but bytes, and sees to references and futures. */
static bool is_plain(enum grid_type type, PyObject *argument)
{
    return type == GRID_BYTES   ? PyBytes_CheckExact(argument)
           : type != GRID_VALUE ? !grid_type_is_structure(type)
                                : PyDict_CheckExact(argument) ||
                                      !(PyObject_TypeCheck(argument, grid_python_ref_type) ||
                                        PyObject_TypeCheck(argument, grid_python_call_type));
}

static struct grid_bytes bytes_of(PyObject *bytes)
{
    return grid_bytes_of(PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes));
}

/* False if the package must convert it, or say what is wrong with it. */
static bool encode(struct feeder *feeder, PyObject *const *arguments, Py_ssize_t count,
                   struct grid_bytes *input)
{
    if (!feeder->signature[0]) {
        *input = PyBytes_CheckExact(arguments[0]) ? bytes_of(arguments[0]) : GRID_NO_BYTES;
        return PyBytes_CheckExact(arguments[0]);
    }
    grid_buffer_clear(&feeder->encoded);
    grid_cbor_put_array(&feeder->encoded, count);
    for (Py_ssize_t place = 0; place < count; place++) {
        enum grid_type type = (enum grid_type)feeder->signature[place + 1];
        if (!is_plain(type, arguments[place]) ||
            !grid_python_put_argument(&feeder->encoded, type, arguments[place])) {
            PyErr_Clear();
            return false;
        }
    }
    *input = grid_buffer_bytes(&feeder->encoded);
    return !feeder->encoded.failed;
}

static bool note_put(struct feeder *feeder, enum grid_status status, size_t size)
{
    if ((feeder->is_refused = status != GRID_OK))
        return grid_python_raise(status);
    feeder->size += size;
    feeder->index++;
    return true;
}

/* For an item that the package has converted. Copying a large argument lets other threads run. */
static PyObject *put_converted(PyObject *self, PyObject *given)
{
    struct feeder *feeder = (struct feeder *)self;
    struct grid_python_input input = {0};
    const char *signature;
    PyObject *arguments;
    bool is_put =
        PyArg_ParseTuple(given, "O&yyO!", grid_python_pointer, &input.client, &input.task,
                         &signature, &PyTuple_Type, &arguments) &&
        grid_python_input_fill(&input, signature, arguments) &&
        (!feeder->map || note_put(feeder,
                                  grid_map_put_encoded(feeder->map, input.bytes,
                                                       input.has_refs ? input.refs : NULL),
                                  input.bytes.size));
    grid_python_input_fini(&input);
    return is_put ? Py_NewRef(Py_None) : NULL;
}

static bool put_item(struct feeder *feeder, PyObject *convert, PyObject *const *arguments,
                     Py_ssize_t count)
{
    struct grid_bytes input;
    if (encode(feeder, arguments, count, &input))
        return feeder->map && note_put(feeder, grid_map_put(feeder->map, input), input.size);
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t place = 0; tuple && place < count; place++)
        PyTuple_SetItem(tuple, place, Py_NewRef(arguments[place]));
    PyObject *fits =
        tuple ? PyObject_CallFunction(convert, "KN", (unsigned long long)feeder->index, tuple)
              : NULL;
    bool is_put = fits && feeder->map &&
                  (fits == Py_True ||
                   note_put(feeder, grid_map_put_failure(feeder->map, GRID_ERR_INVALID, ""), 0));
    Py_XDECREF(fits);
    return is_put;
}

/* As zip does, it ends with the first iterable that ends. Then it sets no exception. */
static bool feed_item(struct feeder *feeder, PyObject *const *iterators, Py_ssize_t count,
                      PyObject *convert)
{
    PyObject *arguments[GRID_ARGUMENT_MAX] = {0};
    Py_ssize_t drawn = 0;
    while (drawn < count && (arguments[drawn] = PyIter_Next(iterators[drawn])))
        drawn++;
    bool is_put = drawn > 0 && drawn == count && put_item(feeder, convert, arguments, count);
    while (drawn > 0)
        Py_DECREF(arguments[--drawn]);
    return is_put;
}

static bool are_fit(const struct feeder *feeder, PyObject *const *iterators, Py_ssize_t count)
{
    bool is_fit =
        count > 0 && (size_t)count + 1 == strlen(feeder->signature[0] ? feeder->signature : "yy");
    for (Py_ssize_t i = 0; is_fit && i < count; i++)
        is_fit = PyIter_Check(iterators[i]);
    return is_fit;
}

static PyObject *feed(PyObject *self, PyObject *const *given, Py_ssize_t given_count)
{
    struct feeder *feeder = (struct feeder *)self;
    if (!are_fit(feeder, given + 1, given_count - 1))
        return PyErr_Format(PyExc_TypeError, "expected a function, and an iterator for each type");
    enum feeding state = MORE;
    feeder->size = 0;
    for (size_t count = 0; state == MORE && count < TURN_COUNT && feeder->size < TURN_SIZE; count++)
        if (feeder->map && grid_map_full(feeder->map))
            state = FULL;
        else if (!feeder->map || !feed_item(feeder, given + 1, given_count - 1, given[0]))
            state = ENDED;
    grid_buffer_clear(&feeder->encoded);
    grid_buffer_trim(&feeder->encoded, state == ENDED ? 0 : KEPT_SIZE);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(state);
}

static PyObject *stop(PyObject *self, PyObject *unused)
{
    (void)unused;
    ((struct feeder *)self)->map = NULL;
    Py_RETURN_NONE;
}

static PyObject *put_count(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyLong_FromUnsignedLongLong(((struct feeder *)self)->index);
}

static PyObject *is_refused(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(((struct feeder *)self)->is_refused);
}

static PyObject *make(PyTypeObject *type, PyObject *given, PyObject *keywords)
{
    (void)keywords;
    PyObject *address;
    const char *signature;
    if (!PyArg_ParseTuple(given, "O!y", &PyLong_Type, &address, &signature))
        return NULL;
    struct feeder *feeder = (struct feeder *)PyType_GenericAlloc(type, 0);
    if (feeder) {
        feeder->map = PyLong_AsVoidPtr(address);
        snprintf(feeder->signature, sizeof feeder->signature, "%s", signature);
    }
    return (PyObject *)feeder;
}

static void destroy(PyObject *self)
{
    struct feeder *feeder = (struct feeder *)self;
    grid_buffer_fini(&feeder->encoded);
    grid_python_free(self);
}

static PyObject *take_results(PyObject *module, PyObject *given)
{
    (void)module;
    static char room[BATCH_SIZE]; /* these are the GIL's */
    static size_t sizes[BATCH_COUNT];
    static uint64_t indices[BATCH_COUNT];
    PyObject *address;
    int is_unordered;
    if (!PyArg_ParseTuple(given, "O!p", &PyLong_Type, &address, &is_unordered))
        return NULL;
    size_t count = grid_map_take_unordered(PyLong_AsVoidPtr(address), room, sizeof room, sizes,
                                           is_unordered ? indices : NULL, BATCH_COUNT);
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += sizes[i];
    /* Making bytes runs no collector, and so no other thread, as making a tuple may. */
    PyObject *joined = PyBytes_FromStringAndSize(room, (Py_ssize_t)size);
    PyObject *their_sizes =
        PyBytes_FromStringAndSize((char *)sizes, (Py_ssize_t)(count * sizeof *sizes));
    PyObject *their_indices = PyBytes_FromStringAndSize(
        (char *)indices, is_unordered ? (Py_ssize_t)(count * sizeof *indices) : 0);
    return Py_BuildValue("NNN", joined, their_sizes, their_indices);
}

bool grid_python_add_map(PyObject *module)
{
    static PyMethodDef functions[] = {{"take_results", take_results, METH_VARARGS}, {0}};
    static PyMethodDef methods[] = {{"feed", (PyCFunction)(void (*)(void))feed, METH_FASTCALL},
                                    {"put", put_converted, METH_VARARGS},
                                    {"stop", stop, METH_NOARGS},
                                    {"put_count", put_count, METH_NOARGS},
                                    {"is_refused", is_refused, METH_NOARGS},
                                    {0}};
    static PyType_Slot slots[] = {{Py_tp_new, __extension__(void *) make},
                                  {Py_tp_dealloc, __extension__(void *) destroy},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec spec = {"grid._extension.Feeder", sizeof(struct feeder),
                               .flags = Py_TPFLAGS_DEFAULT, .slots = slots};
    return grid_python_add_type(module, &spec) && PyModule_AddFunctions(module, functions) == 0;
}
