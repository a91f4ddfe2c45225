/* Sending bulletins, and hearing any listener's events. */
#include "services.h"

#include <grid/bulletin.h>

static PyObject *send_many(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *list, *made = NULL;
    struct grid_client *client;
    const char *channel;
    int is_ordered;
    struct grid_send_options options = {0};
    struct grid_python_bodies bodies = {0};
    enum grid_status status;
    if (PyArg_ParseTuple(given, "O&O&OpO&", grid_python_pointer, &client, grid_python_name,
                         &channel, &list, &is_ordered, grid_python_name, &options.reply_to) &&
        grid_python_bodies_init(&bodies, list)) {
        options.ordered = is_ordered;
        GRID_PYTHON_WAIT(status, grid_bulletin_send_batch(client, channel, bodies.items,
                                                          bodies.count, &options));
        made = grid_python_checked(status, Py_NewRef(Py_None));
    }
    grid_python_bodies_fini(&bodies);
    return made;
}

static PyObject *fields_of(const struct grid_event *event)
{
    PyObject *tuple = event->kind >= GRID_EVENT_WRITE ? grid_python_from_value(&event->tuple)
                                                      : Py_NewRef(Py_None);
    if (!tuple)
        return NULL;
    return Py_BuildValue("NikkyyNkkN", grid_python_bytes(event->body), event->kind, event->sequence,
                         event->missed, event->channel, event->reply_to,
                         grid_python_bytes(event->key), event->older_than, event->id, tuple);
}

static PyObject *next_event(PyObject *module, PyObject *given)
{
    (void)module;
    struct grid_listener *listener;
    int wait_ms;
    const struct grid_event *event;
    enum grid_status status;
    if (!PyArg_ParseTuple(given, "O&i", grid_python_pointer, &listener, &wait_ms))
        return NULL;
    GRID_PYTHON_WAIT(status, grid_listener_next(listener, wait_ms, &event));
    return grid_python_checked(status == GRID_ERR_EMPTY ? GRID_OK : status,
                               event ? fields_of(event) : Py_NewRef(Py_None));
}

PyMethodDef grid_python_bulletin_functions[] = {
    {"bulletin_send", send_many, METH_VARARGS},
    {"listener_next", next_event, METH_VARARGS},
    {0},
};
