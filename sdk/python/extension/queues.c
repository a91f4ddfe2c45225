/* Putting and taking messages, and the base of the package's class Message. */
#include "services.h"

#include <grid/queue.h>

#include <structmember.h>

struct message {
    PyObject base;
    PyObject *body, *connection;
    PyObject *details; /* its status, reason, reply channel and correlation id; NULL for none */
    uint64_t id;
    int priority;
    unsigned attempts;
    struct grid_message *native; /* until it is acknowledged here, or the package takes it over */
    PyObject *prefetcher;        /* meanwhile, the handle of the one that it came from, if any */
};

/* Takes over `native`, even if it fails. */
static PyObject *make_message(PyObject *type, PyObject *connection, struct grid_message *native,
                              PyObject *prefetcher)
{
    struct message *message = (struct message *)PyType_GenericAlloc((PyTypeObject *)type, 0);
    if (!message) {
        grid_message_free(native);
        return NULL;
    }
    message->native = native;
    message->prefetcher = Py_XNewRef(prefetcher);
    message->connection = Py_NewRef(connection);
    message->id = native->id;
    message->priority = native->priority;
    message->attempts = native->attempts;
    bool is_plain = native->status == GRID_OK && !*native->reply_to && !*native->correlation;
    if ((message->body = grid_python_bytes(native->body)) &&
        (is_plain || (message->details = Py_BuildValue("iyyy", native->status, native->reason,
                                                       native->reply_to, native->correlation))))
        return &message->base;
    Py_DECREF(message);
    return NULL;
}

static void free_message(PyObject *self)
{
    struct message *message = (struct message *)self;
    PyTypeObject *type = Py_TYPE(self);
    grid_message_free(message->native);
    Py_XDECREF(message->prefetcher);
    Py_XDECREF(message->body);
    Py_XDECREF(message->details);
    Py_XDECREF(message->connection);
    (PyType_IS_GC(type) ? PyObject_GC_Del : PyObject_Free)(self);
    Py_DECREF(type);
}

static PyObject *detach(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct message *message = (struct message *)self;
    PyObject *address = PyLong_FromVoidPtr(message->native);
    if (address) {
        message->native = NULL;
        Py_CLEAR(message->prefetcher);
    }
    return address;
}

static PyObject *enter_block(PyObject *self, PyObject *unused)
{
    (void)unused;
    return Py_NewRef(self);
}

static PyObject *exit_block(PyObject *self, PyObject *const *given, Py_ssize_t count)
{
    struct message *message = (struct message *)self;
    PyObject *handle = message->prefetcher, *failure = count > 1 ? given[1] : Py_None;
    struct grid_message *native = message->native;
    struct grid_prefetcher *prefetcher;
    enum grid_status status;
    if (!handle || failure != Py_None)
        return PyObject_CallMethod(self, "_end_block", "(O)", failure);
    if (!grid_python_pointer(handle, &prefetcher))
        return NULL;
    message->native = NULL;
    message->prefetcher = NULL;
    GRID_PYTHON_WAIT(status, grid_prefetcher_ack(prefetcher, native));
    Py_DECREF(handle);
    return grid_python_checked(status, Py_NewRef(Py_None));
}

static PyMethodDef methods[] = {
    {"_detach", detach, METH_NOARGS},
    {"__enter__", enter_block, METH_NOARGS},
    {"__exit__", (PyCFunction)(void (*)(void))exit_block, METH_FASTCALL},
    {0},
};

static PyMemberDef members[] = {
    {"body", T_OBJECT, offsetof(struct message, body)},
    {"id", T_ULONGLONG, offsetof(struct message, id)},
    {"priority", T_INT, offsetof(struct message, priority)},
    {"attempts", T_UINT, offsetof(struct message, attempts)},
    {"_connection", T_OBJECT, offsetof(struct message, connection), READONLY},
    {"_details", T_OBJECT, offsetof(struct message, details), READONLY},
    {"_prefetcher", T_OBJECT, offsetof(struct message, prefetcher), READONLY},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, __extension__(void *) free_message},
                              {Py_tp_methods, methods},
                              {Py_tp_members, members},
                              {0}};

PyType_Spec grid_python_message_type = {"grid._extension.Message", sizeof(struct message), 0,
                                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

static PyObject *next_message(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *type, *connection, *handle;
    struct grid_prefetcher *prefetcher;
    struct grid_message *native;
    int wait_ms;
    enum grid_status status;
    if (!PyArg_ParseTuple(given, "OOOi", &type, &connection, &handle, &wait_ms) ||
        !grid_python_pointer(handle, &prefetcher))
        return NULL;
    GRID_PYTHON_WAIT(status, grid_prefetcher_next(prefetcher, wait_ms, &native));
    return grid_python_checked(status == GRID_ERR_EMPTY ? GRID_OK : status,
                               native ? make_message(type, connection, native, handle)
                                      : Py_NewRef(Py_None));
}

/* Takes over each of an array of messages, and leaves NULL in its place. */
static PyObject *make_messages(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *type, *connection;
    Py_buffer array;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(given, "OOw*n", &type, &connection, &array, &count))
        return NULL;
    struct grid_message **natives = array.buf;
    PyObject *made = PyList_New(count);
    for (Py_ssize_t i = 0; made && i < count; natives[i++] = NULL)
        grid_python_set_item(&made, i, make_message(type, connection, natives[i], NULL));
    PyBuffer_Release(&array);
    return made;
}

/* Gives their ids, and how many of them were duplicates. `keys` is a list, which may be empty. */
static PyObject *put_each(struct grid_client *client, const char *channel,
                          const struct grid_python_bodies *bodies, PyObject *keys,
                          struct grid_message shared)
{
    enum grid_status status;
    size_t key_count = (size_t)PyList_Size(keys), duplicate_count = 0;
    struct grid_message *messages = grid_python_allocate(bodies->count, sizeof *messages);
    if (!messages)
        return NULL;
    for (size_t i = 0; i < bodies->count; i++) {
        messages[i] = shared;
        messages[i].body = bodies->items[i];
        if (i < key_count &&
            !grid_python_name(PyList_GetItem(keys, (Py_ssize_t)i), &messages[i].key)) {
            PyMem_Free(messages);
            return NULL;
        }
    }
    GRID_PYTHON_WAIT(status, grid_queue_put_batch(client, channel, messages, bodies->count));
    PyObject *ids = status == GRID_OK ? PyList_New((Py_ssize_t)bodies->count) : NULL;
    for (size_t i = 0; ids && i < bodies->count; i++) {
        grid_python_set_item(&ids, i, PyLong_FromUnsignedLongLong(messages[i].id));
        duplicate_count += messages[i].duplicate;
    }
    PyMem_Free(messages);
    return grid_python_checked(status, ids ? Py_BuildValue("Nn", ids, duplicate_count) : NULL);
}

static PyObject *put_many(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *list, *keys, *ids = NULL;
    struct grid_client *client;
    const char *channel;
    struct grid_message shared = {0};
    struct grid_python_bodies bodies = {0};
    if (PyArg_ParseTuple(given, "O&O&OiKKO!O&O&", grid_python_pointer, &client, grid_python_name,
                         &channel, &list, &shared.priority, &shared.delay_ms, &shared.ttl_ms,
                         &PyList_Type, &keys, grid_python_name, &shared.reply_to, grid_python_name,
                         &shared.correlation) &&
        grid_python_bodies_init(&bodies, list))
        ids = put_each(client, channel, &bodies, keys, shared);
    grid_python_bodies_fini(&bodies);
    return ids;
}

PyMethodDef grid_python_queue_functions[] = {
    {"queue_put", put_many, METH_VARARGS},
    {"make_messages", make_messages, METH_VARARGS},
    {"prefetcher_next", next_message, METH_VARARGS},
    {0},
};
