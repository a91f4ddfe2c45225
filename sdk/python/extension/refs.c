/* The classes Reference, on which the package's Ref is built, and Reply, which lends a result's
 * memory to arrays. */
#include "calls.h"

#include <grid/binding.h>

enum { VIEWED_MIN = 32 << 10 }; /* a smaller result is copied faster than it is kept */

PyTypeObject *grid_python_ref_type;
static PyTypeObject *reply_type;

struct reply {
    PyObject_HEAD struct grid_reply *reply;
};

/* The library's replies are not constant: a mapping is private, and a buffer is the reply's own. */
static int lend(PyObject *self, Py_buffer *view, int flags)
{
    struct grid_bytes bytes = grid_reply_bytes(((struct reply *)self)->reply);
    return PyBuffer_FillInfo(view, self, (void *)bytes.data, (Py_ssize_t)bytes.size, false, flags);
}

static void destroy_reply(PyObject *self)
{
    grid_reply_free(((struct reply *)self)->reply);
    grid_python_free(self);
}

PyObject *grid_python_take_reply(struct grid_reply *reply, int type, PyObject *make_array)
{
    struct grid_bytes bytes = grid_reply_bytes(reply);
    struct grid_python_decoder decoder = {(enum grid_type)type, make_array, .start = bytes.data};
    bool is_lent = bytes.size >= VIEWED_MIN && (type == GRID_VALUE || grid_type_is_numbers(type));
    if (is_lent && (decoder.owner = PyType_GenericAlloc(reply_type, 0)))
        ((struct reply *)decoder.owner)->reply = reply;
    PyObject *made = is_lent && !decoder.owner ? NULL : grid_python_decode(&decoder, bytes);
    grid_python_decoder_fini(&decoder);
    if (decoder.owner)
        Py_DECREF(decoder.owner);
    else
        grid_reply_free(reply);
    return made;
}

static PyObject *take_reply(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *make_array, *address;
    int type;
    if (!PyArg_ParseTuple(given, "iOO!", &type, &make_array, &PyLong_Type, &address))
        return NULL;
    return grid_python_take_reply(PyLong_AsVoidPtr(address), type, make_array);
}

static struct grid_ref **ref_of(PyObject *self)
{
    return &((struct grid_python_ref *)self)->ref;
}

PyObject *grid_python_ref_new(struct grid_ref *ref)
{
    PyObject *made = PyType_GenericAlloc(grid_python_ref_type, 0);
    if (made)
        *ref_of(made) = ref;
    else
        grid_ref_free(ref);
    return made;
}

struct put {
    struct grid_client *client;
    struct grid_ref **ref;
};

static enum grid_status put_pieces(struct grid_pieces pieces, const struct grid_source *source)
{
    const struct put *put = source->context;
    enum grid_status status;
    GRID_PYTHON_WAIT(
        status, grid_encoded_put(put->client, source->type, pieces.items, pieces.count, put->ref));
    return status;
}

static PyObject *put(PyObject *self, PyObject *given)
{
    struct grid_buffer out = {0};
    struct grid_python_encoder encoder = {{&out, "it", GRID_ENCODED_MAX}};
    struct put put = {.ref = ref_of(self)};
    struct grid_source source = {.put = grid_python_put_source, put_pieces, &put};
    if (!PyArg_ParseTuple(given, "O&iO", grid_python_pointer, &put.client, &source.type,
                          &source.value))
        return NULL;
    enum grid_status status = grid_source_share(&encoder.wire, &source);
    grid_python_encoder_fini(&encoder);
    grid_buffer_fini(&out);
    return PyErr_Occurred() ? NULL : grid_python_checked(status, Py_NewRef(Py_None));
}

static PyObject *open_named(PyObject *self, PyObject *given)
{
    struct grid_client *client;
    const char *name;
    enum grid_status status;
    if (!PyArg_ParseTuple(given, "O&y", grid_python_pointer, &client, &name))
        return NULL;
    GRID_PYTHON_WAIT(status, grid_ref_open(client, name, ref_of(self)));
    return grid_python_checked(status, Py_NewRef(Py_None));
}

static PyObject *give_name(PyObject *self, PyObject *unused)
{
    (void)unused;
    char name[GRID_REF_NAME_SIZE];
    enum grid_status status;
    GRID_PYTHON_WAIT(status, grid_ref_name(*ref_of(self), name));
    return grid_python_checked(status, PyUnicode_FromString(name));
}

static PyObject *get(PyObject *self, PyObject *make_array)
{
    struct grid_reply *reply;
    enum grid_status status;
    GRID_PYTHON_WAIT(status, grid_ref_get(*ref_of(self), &reply));
    int type = reply ? (int)grid_reply_type(reply) : 0;
    return grid_python_checked(status,
                               reply ? grid_python_take_reply(reply, type, make_array) : NULL);
}

static void destroy_ref(PyObject *self)
{
    grid_ref_free(*ref_of(self));
    grid_python_free(self);
}

bool grid_python_add_refs(PyObject *module)
{
    static PyMethodDef functions[] = {{"take_reply", take_reply, METH_VARARGS}, {0}};
    static PyMethodDef methods[] = {{"_put", put, METH_VARARGS},
                                    {"_open", open_named, METH_VARARGS},
                                    {"_name", give_name, METH_NOARGS},
                                    {"_get", get, METH_O},
                                    {0}};
    static PyType_Slot ref_slots[] = {
        {Py_tp_dealloc, __extension__(void *) destroy_ref}, {Py_tp_methods, methods}, {0}};
    static PyType_Slot reply_slots[] = {{Py_tp_dealloc, __extension__(void *) destroy_reply},
                                        {Py_bf_getbuffer, __extension__(void *) lend},
                                        {0}};
    static PyType_Spec ref_spec = {"grid._extension.Reference", sizeof(struct grid_python_ref),
                                   .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, ref_slots};
    static PyType_Spec reply_spec = {
        "grid._extension.Reply", sizeof(struct reply),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, reply_slots};
    return (grid_python_ref_type = grid_python_add_type(module, &ref_spec)) &&
           (reply_type = grid_python_add_type(module, &reply_spec)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
