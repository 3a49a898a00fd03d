#include "columns.h"

static enum column_kind kind_of(const char *type)
{
    static const struct {
        const char *type;
        enum column_kind kind;
    } kinds[] = {
        {"boolean", COLUMN_BOOL},
        {"smallint", COLUMN_INT},
        {"integer", COLUMN_INT},
        {"bigint", COLUMN_INT},
        {"double precision", COLUMN_FLOAT},
        {"text", COLUMN_STR},
        {"character varying", COLUMN_STR},
        {"bytea", COLUMN_BYTES},
        {"jsonb", COLUMN_JSON},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(kinds[i].type, type) == 0)
            return kinds[i].kind;
    }
    return COLUMN_PARSED;
}

static bool learn_next(struct columns *columns, const pawl_row *row)
{
    const char *type = pawl_row_column_type(row, columns->count);
    const char *name = pawl_row_column_name(row, columns->count);
    PyObject *number = PyLong_FromSize_t(columns->count);
    bool ok = number && PyDict_SetItemString(columns->numbers, name, number) == 0;
    Py_XDECREF(number);
    PyObject *parser = ok ? PyObject_CallFunction(package.parser_for, "s", type) : NULL;
    if (parser)
        columns->all[columns->count++] = (struct column){kind_of(type), parser};
    return parser;
}

bool columns_learn(struct columns *columns, const pawl_row *row)
{
    if (columns->numbers)
        return true;
    size_t count = pawl_row_column_count(row);
    columns->all = PyMem_Calloc(count, sizeof *columns->all);
    columns->numbers = columns->all ? PyDict_New() : PyErr_NoMemory();
    bool ok = columns->numbers;
    while (ok && columns->count < count)
        ok = learn_next(columns, row);
    if (!ok)
        columns_forget(columns);
    return ok;
}

void columns_forget(struct columns *columns)
{
    for (size_t number = 0; columns->all && number < columns->count; number++)
        Py_DECREF(columns->all[number].parser);
    PyMem_Free(columns->all);
    Py_XDECREF(columns->numbers);
    *columns = (struct columns){0};
}

PyObject *columns_get(const struct columns *columns, pawl_row *row, size_t number)
{
    const struct column *column = &columns->all[number];
    if (pawl_row_is_null(row, number))
        return Py_NewRef(Py_None);
    if (column->kind == COLUMN_BOOL)
        return PyBool_FromLong(pawl_row_get_bool(row, number));
    if (column->kind == COLUMN_INT)
        return PyLong_FromLongLong(pawl_row_get_int(row, number));
    if (column->kind == COLUMN_FLOAT)
        return PyFloat_FromDouble(pawl_row_get_double(row, number));
    if (column->kind == COLUMN_PARSED || column->kind == COLUMN_JSON)
        return PyObject_CallFunction(column->parser, "s", pawl_row_get_text(row, number));
    size_t size;
    const char *bytes = pawl_row_get_bytes(row, number, &size);
    return column->kind == COLUMN_STR ? PyUnicode_FromStringAndSize(bytes, (Py_ssize_t)size)
                                      : PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
}

static bool set_str(pawl_row *row, size_t number, PyObject *text)
{
    Py_ssize_t size;
    const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
    if (bytes)
        pawl_row_set_bytes(row, number, bytes, (size_t)size);
    return bytes;
}

static bool set_printed(pawl_row *row, size_t number, PyObject *printer, PyObject *value)
{
    PyObject *text = PyObject_CallFunctionObjArgs(printer, value, NULL);
    bool ok = text && set_str(row, number, text);
    Py_XDECREF(text);
    return ok;
}

static bool set_int(pawl_row *row, size_t number, PyObject *value)
{
    int overflow;
    long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow)
        return set_printed(row, number, package.to_text, value);
    pawl_row_set_int(row, number, integer);
    return true;
}

static bool set(const struct columns *columns, pawl_row *row, size_t number, PyObject *value)
{
    if (value == Py_None)
        return true;
    if (columns->all[number].kind == COLUMN_JSON)
        return set_printed(row, number, package.to_json, value);
    if (PyUnicode_Check(value))
        return set_str(row, number, value);
    if (PyBool_Check(value))
        pawl_row_set_bool(row, number, value == Py_True);
    else if (PyLong_Check(value))
        return set_int(row, number, value);
    else if (PyFloat_Check(value))
        pawl_row_set_double(row, number, PyFloat_AsDouble(value));
    else if (PyBytes_Check(value))
        pawl_row_set_bytes(row, number, PyBytes_AsString(value), (size_t)PyBytes_Size(value));
    else
        return set_printed(row, number, package.to_text, value);
    return true;
}

/* Raises an error about `given` that lists the columns. */
static bool refuse(const struct columns *columns, const char *what, PyObject *given)
{
    PyObject *names = PyDict_Keys(columns->numbers);
    if (names)
        PyErr_Format(PyExc_TypeError, "%s %.200R; the columns are %R", what, given, names);
    Py_XDECREF(names);
    return false;
}

static bool set_named(const struct columns *columns, pawl_row *row, size_t first, PyObject *name,
                      PyObject *value)
{
    PyObject *number = PyDict_GetItemWithError(columns->numbers, name);
    if (!number)
        return !PyErr_Occurred() && refuse(columns, "there is no column", name);
    if (PyLong_AsSize_t(number) < first)
        return refuse(columns, "there are two values for", name);
    /* Converting it may run code that takes it out of its dict. */
    Py_INCREF(value);
    bool ok = set(columns, row, PyLong_AsSize_t(number), value);
    Py_DECREF(value);
    return ok;
}

bool columns_fill(const struct columns *columns, pawl_row *row, PyObject *in_order,
                  PyObject *by_name)
{
    size_t count = in_order ? (size_t)PyTuple_Size(in_order) : 0;
    bool ok = count <= columns->count || refuse(columns, "there are too many values in", in_order);
    pawl_row_clear(row);
    for (size_t number = 0; ok && number < count; number++)
        ok = set(columns, row, number, PyTuple_GetItem(in_order, (Py_ssize_t)number));
    PyObject *name;
    PyObject *value;
    for (Py_ssize_t place = 0; ok && by_name && PyDict_Next(by_name, &place, &name, &value);)
        ok = set_named(columns, row, count, name, value);
    ok = ok && succeeded(pawl_row_error(row));
    if (!ok)
        pawl_row_clear(row);
    return ok;
}
