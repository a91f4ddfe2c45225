/* The cache's gets and puts. */
#include "services.h"

#include <grid/cache.h>

/* Frees the entry. A miss is None. */
static PyObject *make_entry(PyObject *type, const struct grid_entry *entry)
{
    if (!entry)
        return Py_NewRef(Py_None);
    PyObject *made = PyObject_CallFunction(type, "NK", grid_python_bytes(entry->value),
                                           (unsigned long long)entry->stamp);
    grid_entry_free(entry);
    return made;
}

static PyObject *get(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *type;
    struct grid_client *client;
    const char *channel;
    Py_buffer key;
    const struct grid_entry *entry;
    enum grid_status status;
    if (!PyArg_ParseTuple(given, "OO&O&y*", &type, grid_python_pointer, &client, grid_python_name,
                          &channel, &key))
        return NULL;
    GRID_PYTHON_WAIT(status,
                     grid_cache_get(client, channel, grid_python_viewed(&key), NULL, &entry));
    PyBuffer_Release(&key);
    return grid_python_checked(status == GRID_ERR_EMPTY ? GRID_OK : status,
                               make_entry(type, entry));
}

static PyObject *make_entries(PyObject *type, const struct grid_entry **entries, size_t count)
{
    PyObject *made = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; i < count; i++)
        if (made)
            grid_python_set_item(&made, i, make_entry(type, entries[i]));
        else
            grid_entry_free(entries[i]);
    return made;
}

static PyObject *get_many(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *type, *list, *made = NULL;
    struct grid_client *client;
    const char *channel;
    struct grid_get_options options = {0};
    struct grid_python_bodies keys = {0};
    const struct grid_entry **entries = NULL;
    enum grid_status status;
    if (PyArg_ParseTuple(given, "OO&O&OO&KK", &type, grid_python_pointer, &client, grid_python_name,
                         &channel, &list, grid_python_name, &options.loader, &options.ttl_ms,
                         &options.timeout_ms) &&
        grid_python_bodies_init(&keys, list) &&
        (entries = grid_python_allocate(keys.count, sizeof(struct grid_entry *)))) {
        GRID_PYTHON_WAIT(status, grid_cache_get_batch(client, channel, keys.items, keys.count,
                                                      &options, entries));
        made = grid_python_checked(
            status, status == GRID_OK ? make_entries(type, entries, keys.count) : NULL);
    }
    PyMem_Free(entries);
    grid_python_bodies_fini(&keys);
    return made;
}

static PyObject *put(PyObject *module, PyObject *given)
{
    (void)module;
    struct grid_client *client;
    const char *channel;
    Py_buffer key, value, expected;
    struct grid_put_options options = {0};
    enum grid_status status;
    if (!PyArg_ParseTuple(given, "O&O&y*y*KKiy*", grid_python_pointer, &client, grid_python_name,
                          &channel, &key, &value, &options.ttl_ms, &options.stamp,
                          &options.condition, &expected))
        return NULL;
    options.expected = grid_python_viewed(&expected);
    GRID_PYTHON_WAIT(status, grid_cache_put(client, channel, grid_python_viewed(&key),
                                            grid_python_viewed(&value), &options));
    PyBuffer_Release(&key);
    PyBuffer_Release(&value);
    PyBuffer_Release(&expected);
    return grid_python_checked(status == GRID_ERR_CONFLICT ? GRID_OK : status,
                               PyBool_FromLong(status == GRID_OK));
}

/* Gives whether each met the condition. */
static PyObject *put_each(struct grid_client *client, const char *channel,
                          const struct grid_python_bodies *keys, const struct grid_bytes *values,
                          const struct grid_put_options *options)
{
    enum grid_status status, *statuses = grid_python_allocate(keys->count, sizeof *statuses);
    if (!statuses)
        return NULL;
    GRID_PYTHON_WAIT(status, grid_cache_put_batch(client, channel, keys->items, values, keys->count,
                                                  options, statuses));
    PyObject *made = PyList_New((Py_ssize_t)keys->count);
    for (size_t i = 0; made && i < keys->count; i++) {
        grid_python_set_item(&made, i, PyBool_FromLong(statuses[i] == GRID_OK));
        if (status == GRID_ERR_CONFLICT && statuses[i] != GRID_OK && statuses[i] != status)
            status = grid_fail(statuses[i], "the put of item %zu failed: %s", i + 1,
                               grid_status_name(statuses[i]));
    }
    PyMem_Free(statuses);
    return grid_python_checked(status == GRID_ERR_CONFLICT ? GRID_OK : status, made);
}

static PyObject *put_many(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *key_list, *value_list, *made = NULL;
    struct grid_client *client;
    const char *channel;
    struct grid_put_options options = {0};
    struct grid_python_bodies keys = {0}, values = {0};
    if (PyArg_ParseTuple(given, "O&O&OOKKi", grid_python_pointer, &client, grid_python_name,
                         &channel, &key_list, &value_list, &options.ttl_ms, &options.stamp,
                         &options.condition) &&
        grid_python_bodies_init(&keys, key_list) && grid_python_bodies_init(&values, value_list)) {
        assert(keys.count == values.count);
        made = put_each(client, channel, &keys, values.items, &options);
    }
    grid_python_bodies_fini(&keys);
    grid_python_bodies_fini(&values);
    return made;
}

PyMethodDef grid_python_cache_functions[] = {
    {"cache_get", get, METH_VARARGS},
    {"cache_get_many", get_many, METH_VARARGS},
    {"cache_put", put, METH_VARARGS},
    {"cache_put_many", put_many, METH_VARARGS},
    {0},
};
