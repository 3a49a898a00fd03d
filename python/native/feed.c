#include "columns.h"
#include "pipeline.h"

#define FEED "pawl.feed"
/* How often a push that waits for room looks for Ctrl-C. */
#define PATIENCE_MS 100

struct feed {
    PyObject *pipeline; /* which must outlive it */
    pawl_feed *handle;
    pawl_row *row;
    struct columns columns;
};

static void close_feed(PyObject *capsule)
{
    struct feed *feed = PyCapsule_GetPointer(capsule, FEED);
    columns_forget(&feed->columns);
    pawl_row_free(feed->row);
    pawl_feed_close(feed->handle);
    Py_XDECREF(feed->pipeline);
    PyMem_Free(feed);
}

static bool attach(struct feed *feed, PyObject *capsule, const char *source)
{
    struct pipeline *pipeline;
    if (!pipeline_of(capsule, &pipeline))
        return false;
    feed->pipeline = Py_NewRef(capsule);
    pawl_error *error;
    WITHOUT_GIL(error = pawl_feed_open(pipeline->handle, source, &feed->handle));
    return succeeded(error) && succeeded(pawl_feed_new_row(feed->handle, &feed->row)) &&
           columns_learn(&feed->columns, feed->row);
}

static PyObject *feed_open(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *pipeline;
    const char *source;
    if (!PyArg_ParseTuple(arguments, "Os", &pipeline, &source))
        return NULL;
    struct feed *feed = PyMem_Calloc(1, sizeof *feed);
    PyObject *capsule = feed ? PyCapsule_New(feed, FEED, close_feed) : PyErr_NoMemory();
    if (!feed || !capsule)
        PyMem_Free(feed);
    else if (!attach(feed, pipeline, source))
        Py_CLEAR(capsule);
    return capsule;
}

static PyObject *feed_push(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    long long sequence;
    PyObject *values;
    if (!PyArg_ParseTuple(arguments, "OLO", &capsule, &sequence, &values))
        return NULL;
    bool is_named = PyDict_Check(values);
    if (!is_named && !PyTuple_Check(values))
        return PyErr_Format(PyExc_TypeError, "a row is a dict or a tuple, not %.60R", values);
    struct feed *feed = PyCapsule_GetPointer(capsule, FEED);
    if (!feed || !columns_fill(&feed->columns, feed->row, is_named ? NULL : values,
                               is_named ? values : NULL))
        return NULL;
    uint64_t number = sequence < 0 ? 0 : (uint64_t)sequence; /* which is refused */
    for (bool is_taken = false; !is_taken;) {
        pawl_error *error;
        WITHOUT_GIL(error =
                        pawl_feed_offer(feed->handle, number, feed->row, PATIENCE_MS, &is_taken));
        if (!succeeded(error) || (!is_taken && PyErr_CheckSignals() < 0))
            return NULL;
    }
    return Py_NewRef(Py_None);
}

static PyObject *read_sequence(PyObject *capsule, pawl_error *(*reader)(pawl_feed *, uint64_t *))
{
    struct feed *feed = PyCapsule_GetPointer(capsule, FEED);
    if (!feed)
        return NULL;
    uint64_t sequence;
    pawl_error *error;
    WITHOUT_GIL(error = reader(feed->handle, &sequence));
    return succeeded(error) ? PyLong_FromUnsignedLongLong(sequence) : NULL;
}

static PyObject *feed_durable(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return read_sequence(capsule, pawl_feed_durable);
}

static PyObject *feed_last_pushed(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return read_sequence(capsule, pawl_feed_last_pushed);
}

static PyObject *feed_flush(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct feed *feed = PyCapsule_GetPointer(capsule, FEED);
    if (!feed)
        return NULL;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_feed_flush(feed->handle));
    return none_unless(error);
}

PyMethodDef feed_functions[] = {
    {"feed_open", feed_open, METH_VARARGS, NULL},
    {"feed_push", feed_push, METH_VARARGS, NULL},
    {"feed_durable", feed_durable, METH_O, NULL},
    {"feed_last_pushed", feed_last_pushed, METH_O, NULL},
    {"feed_flush", feed_flush, METH_O, NULL},
    {0},
};
