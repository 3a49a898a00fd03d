/* The functions that look at a state directory. They give text, which pawl._values parses. */
#include "module.h"

#define RESULT "pawl.result"
#define TAIL "pawl.tail"

static PyObject *examine(PyObject *arguments, pawl_error *(*examiner)(const char *, char **))
{
    const char *directory;
    if (!PyArg_ParseTuple(arguments, "y", &directory))
        return NULL;
    char *report = NULL;
    pawl_error *error;
    WITHOUT_GIL(error = examiner(directory, &report));
    return report_of(error, report);
}

static PyObject *status(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return examine(arguments, pawl_status);
}

static PyObject *verify(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return examine(arguments, pawl_verify);
}

static PyObject *backup(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *directory;
    const char *target;
    if (!PyArg_ParseTuple(arguments, "yy", &directory, &target))
        return NULL;
    char *report = NULL;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_backup(directory, target, &report));
    return report_of(error, report);
}

/* Takes the item, which may be NULL. A failure clears the list. */
static void append(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* Queries */

static void close_result(PyObject *capsule)
{
    pawl_result *result = PyCapsule_GetPointer(capsule, RESULT);
    WITHOUT_GIL(pawl_result_close(result));
}

static PyObject *query(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *directory;
    const char *sql;
    if (!PyArg_ParseTuple(arguments, "ys", &directory, &sql))
        return NULL;
    pawl_result *result;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_query(directory, sql, &result));
    if (!succeeded(error))
        return NULL;
    PyObject *capsule = PyCapsule_New(result, RESULT, close_result);
    if (!capsule)
        WITHOUT_GIL(pawl_result_close(result));
    return capsule;
}

static PyObject *result_columns(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    pawl_result *result = PyCapsule_GetPointer(capsule, RESULT);
    PyObject *columns = result ? PyList_New(0) : NULL;
    for (size_t number = 0; columns && number < pawl_result_column_count(result); number++)
        append(&columns, Py_BuildValue("ss", pawl_result_column_name(result, number),
                                       pawl_result_column_type(result, number)));
    return columns;
}

/* Rows as one text, so that many are fetched for each time that the GIL is given up. Each value
 * ends in a zero byte, which no text has, and begins with one that says whether it is NULL. */
struct batch {
    char *bytes;
    size_t size, capacity, rows;
    bool is_out_of_memory;
};

#define BATCH_BYTES 65536

static void put_value(struct batch *batch, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 1;
    if (batch->size + 1 + size > batch->capacity) {
        size_t capacity = 2 * (batch->size + 1 + size);
        char *grown = realloc(batch->bytes, capacity);
        if (!grown) {
            batch->is_out_of_memory = true;
            return;
        }
        batch->bytes = grown;
        batch->capacity = capacity;
    }
    batch->bytes[batch->size++] = text ? 'v' : 'n';
    memcpy(batch->bytes + batch->size, text ? text : "", size);
    batch->size += size;
}

static pawl_error *fetch(pawl_result *result, struct batch *batch, bool *has_more)
{
    pawl_error *error = NULL;
    while (!error && batch->size + batch->rows < BATCH_BYTES && !batch->is_out_of_memory &&
           !(error = pawl_result_next(result, has_more)) && *has_more) {
        for (size_t number = 0; !error && number < pawl_result_column_count(result); number++) {
            const char *text;
            error = pawl_result_text(result, number, &text);
            put_value(batch, text);
        }
        batch->rows++;
    }
    return error;
}

static PyObject *result_fetch(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    pawl_result *result = PyCapsule_GetPointer(capsule, RESULT);
    if (!result)
        return NULL;
    struct batch batch = {0};
    bool has_more = false;
    pawl_error *error;
    WITHOUT_GIL(error = fetch(result, &batch, &has_more));
    PyObject *values = !succeeded(error)        ? NULL
                       : batch.is_out_of_memory ? PyErr_NoMemory()
                                                : PyList_New(0);
    for (size_t at = 0; values && at < batch.size; at += strlen(batch.bytes + at) + 1)
        append(&values, batch.bytes[at] == 'v' ? PyUnicode_FromString(batch.bytes + at + 1)
                                               : Py_NewRef(Py_None));
    free(batch.bytes);
    return values
               ? Py_BuildValue("nNO", (Py_ssize_t)batch.rows, values, has_more ? Py_True : Py_False)
               : NULL;
}

/* Changelogs */

static void close_tail(PyObject *capsule)
{
    pawl_tail_close(PyCapsule_GetPointer(capsule, TAIL));
}

static PyObject *tail_open(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *directory;
    const char *table;
    const char *after;
    int from_start;
    int once;
    if (!PyArg_ParseTuple(arguments, "yszpp", &directory, &table, &after, &from_start, &once))
        return NULL;
    unsigned flags = (from_start ? PAWL_TAIL_FROM_START : 0) | (once ? PAWL_TAIL_ONCE : 0);
    pawl_tail *tail;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_tail_open(directory, table, after, flags, &tail));
    if (!succeeded(error))
        return NULL;
    PyObject *capsule = PyCapsule_New(tail, TAIL, close_tail);
    if (!capsule)
        pawl_tail_close(tail);
    return capsule;
}

static PyObject *tail_misses_start(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    pawl_tail *tail = PyCapsule_GetPointer(capsule, TAIL);
    return tail ? PyBool_FromLong(pawl_tail_misses_start(tail)) : NULL;
}

static PyObject *tail_types(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    pawl_tail *tail = PyCapsule_GetPointer(capsule, TAIL);
    PyObject *types = tail ? PyList_New(0) : NULL;
    for (size_t number = 0; types && pawl_tail_column_type(tail, number); number++)
        append(&types, PyUnicode_FromString(pawl_tail_column_type(tail, number)));
    return types;
}

static PyObject *tail_next(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    unsigned wait_ms;
    if (!PyArg_ParseTuple(arguments, "OI", &capsule, &wait_ms))
        return NULL;
    pawl_tail *tail = PyCapsule_GetPointer(capsule, TAIL);
    if (!tail)
        return NULL;
    const char *line;
    pawl_error *error;
    WITHOUT_GIL(error = pawl_tail_next(tail, wait_ms, &line));
    return succeeded(error) ? Py_BuildValue("s", line) : NULL;
}

PyMethodDef directory_functions[] = {
    {"status", status, METH_VARARGS, NULL},
    {"verify", verify, METH_VARARGS, NULL},
    {"backup", backup, METH_VARARGS, NULL},
    {"query", query, METH_VARARGS, NULL},
    {"result_columns", result_columns, METH_O, NULL},
    {"result_fetch", result_fetch, METH_O, NULL},
    {"tail_open", tail_open, METH_VARARGS, NULL},
    {"tail_misses_start", tail_misses_start, METH_O, NULL},
    {"tail_types", tail_types, METH_O, NULL},
    {"tail_next", tail_next, METH_VARARGS, NULL},
    {0},
};
