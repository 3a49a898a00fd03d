#include "pipeline.h"

#include "signals.h"

#define PIPELINE "pawl.pipeline"

int pipeline_of(PyObject *capsule, void *pipeline)
{
    *(struct pipeline **)pipeline = PyCapsule_GetPointer(capsule, PIPELINE);
    return *(struct pipeline **)pipeline != NULL;
}

static void close_pipeline(PyObject *capsule)
{
    struct pipeline *pipeline = PyCapsule_GetPointer(capsule, PIPELINE);
    /* A child of fork has none of its threads, and must leave its files alone. */
    if (pipeline->process == getpid())
        WITHOUT_GIL(pawl_pipeline_close(pipeline->handle));
    Py_DECREF(pipeline->kept);
    PyMem_Free(pipeline);
}

static PyObject *wrap(pawl_pipeline *handle)
{
    struct pipeline *pipeline = PyMem_Malloc(sizeof *pipeline);
    PyObject *kept = pipeline ? PyList_New(0) : PyErr_NoMemory();
    PyObject *capsule = NULL;
    if (pipeline && kept) {
        *pipeline = (struct pipeline){handle, kept, getpid()};
        signals_learn();
        capsule = PyCapsule_New(pipeline, PIPELINE, close_pipeline);
    }
    if (!capsule) {
        Py_XDECREF(kept);
        PyMem_Free(pipeline);
        pawl_pipeline_close(handle);
    }
    return capsule;
}

static PyObject *open_file(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *file;
    const char *directory;
    if (!PyArg_ParseTuple(arguments, "yy", &file, &directory))
        return NULL;
    pawl_pipeline *handle;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_pipeline_open(file, directory, &handle));
    return succeeded(error) ? wrap(handle) : NULL;
}

static PyObject *state_directory(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct pipeline *pipeline;
    if (!pipeline_of(capsule, &pipeline))
        return NULL;
    return PyUnicode_DecodeFSDefault(pawl_pipeline_state_directory(pipeline->handle));
}

static PyObject *set(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    const char *name;
    const char *value;
    if (!PyArg_ParseTuple(arguments, "O&ss", pipeline_of, &pipeline, &name, &value))
        return NULL;
    return none_unless(pawl_pipeline_set(pipeline->handle, name, value));
}

static PyObject *act(PyObject *capsule, pawl_error *(*action)(pawl_pipeline *))
{
    struct pipeline *pipeline;
    if (!pipeline_of(capsule, &pipeline))
        return NULL;
    pawl_error *error;
    WITHOUT_GIL(error = action(pipeline->handle));
    return none_unless(error);
}

static PyObject *edit(PyObject *arguments, pawl_error *(*action)(pawl_pipeline *, const char *))
{
    struct pipeline *pipeline;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", pipeline_of, &pipeline, &name))
        return NULL;
    pawl_error *error;
    WITHOUT_GIL(error = action(pipeline->handle, name));
    return none_unless(error);
}

static PyObject *rebuild(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return edit(arguments, pawl_pipeline_rebuild);
}

static PyObject *remove_table(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return edit(arguments, pawl_pipeline_remove);
}

static PyObject *repeat_calls(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return act(capsule, pawl_pipeline_repeat_calls);
}

static PyObject *skip_lost_files(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return act(capsule, pawl_pipeline_skip_lost_files);
}

static PyObject *listen_at(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    const char *address;
    const char *token;
    if (!PyArg_ParseTuple(arguments, "O&sz", pipeline_of, &pipeline, &address, &token))
        return NULL;
    const char *url;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_pipeline_listen(pipeline->handle, address, token, &url));
    return succeeded(error) ? message_of(url) : NULL;
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct pipeline *pipeline;
    if (!pipeline_of(capsule, &pipeline))
        return NULL;
    char *plan = NULL;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_pipeline_check(pipeline->handle, &plan));
    return report_of(error, plan);
}

static PyObject *run_once(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return act(capsule, pawl_pipeline_run_once);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return act(capsule, pawl_pipeline_start);
}

static PyObject *await_end(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return act(capsule, pawl_pipeline_wait);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct pipeline *pipeline;
    if (!pipeline_of(capsule, &pipeline))
        return NULL;
    pawl_pipeline_stop(pipeline->handle);
    return Py_NewRef(Py_None);
}

static PyObject *test_open(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *sql;
    if (!PyArg_ParseTuple(arguments, "s", &sql))
        return NULL;
    pawl_pipeline *handle;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_test_open(sql, &handle));
    return succeeded(error) ? wrap(handle) : NULL;
}

static PyObject *test_push(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    const char *source;
    const char *json;
    if (!PyArg_ParseTuple(arguments, "O&ss", pipeline_of, &pipeline, &source, &json))
        return NULL;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_test_push(pipeline->handle, source, json));
    return none_unless(error);
}

static PyObject *test_advance(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    long long duration_us;
    if (!PyArg_ParseTuple(arguments, "O&L", pipeline_of, &pipeline, &duration_us))
        return NULL;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_test_advance(pipeline->handle, duration_us));
    return none_unless(error);
}

PyMethodDef pipeline_functions[] = {
    {"open_file", open_file, METH_VARARGS, NULL},
    {"state_directory", state_directory, METH_O, NULL},
    {"set_setting", set, METH_VARARGS, NULL},
    {"rebuild", rebuild, METH_VARARGS, NULL},
    {"remove", remove_table, METH_VARARGS, NULL},
    {"repeat_calls", repeat_calls, METH_O, NULL},
    {"skip_lost_files", skip_lost_files, METH_O, NULL},
    {"listen", listen_at, METH_VARARGS, NULL},
    {"check", check, METH_O, NULL},
    {"run_once", run_once, METH_O, NULL},
    {"start", start, METH_O, NULL},
    {"wait", await_end, METH_O, NULL},
    {"stop", stop, METH_O, NULL},
    {"test_open", test_open, METH_VARARGS, NULL},
    {"test_push", test_push, METH_VARARGS, NULL},
    {"test_advance", test_advance, METH_VARARGS, NULL},
    {0},
};
