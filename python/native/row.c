#include "row.h"

PyTypeObject *row_type;

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    struct row *row = (struct row *)PyType_GenericNew(type, arguments, keywords);
    if (row && !(row->values = PyDict_New()))
        Py_CLEAR(row);
    return (PyObject *)row;
}

static void destroy(struct row *row)
{
    Py_XDECREF(row->values);
    free_instance(&row->base);
}

/* NULL without an exception if there is no such column. */
static PyObject *find(struct row *row, PyObject *name)
{
    if (!row->source)
        return Py_XNewRef(PyDict_GetItemWithError(row->values, name));
    PyObject *found = PyDict_GetItemWithError(row->columns->numbers, name);
    if (!found)
        return NULL;
    size_t number = PyLong_AsSize_t(found);
    if (row->columns->all[number].kind != COLUMN_JSON)
        return columns_get(row->columns, row->source, number);
    /* It can be changed in place, so it must be the same object each time. */
    PyObject *value = Py_XNewRef(PyDict_GetItem(row->values, name));
    if (!value && (value = columns_get(row->columns, row->source, number)) &&
        PyDict_SetItem(row->values, name, value) < 0)
        Py_CLEAR(value);
    return value;
}

static PyObject *get_item(struct row *row, PyObject *name)
{
    PyObject *value = find(row, name);
    if (!value && !PyErr_Occurred())
        PyErr_SetObject(PyExc_KeyError, name);
    return value;
}

static PyObject *get_attribute(struct row *row, PyObject *name)
{
    PyObject *value = find(row, name);
    return value || PyErr_Occurred() ? value : PyObject_GenericGetAttr(&row->base, name);
}

static PyObject *names_of(const struct row *row)
{
    return row->source ? row->columns->numbers : row->values;
}

static Py_ssize_t count_columns(struct row *row)
{
    return PyDict_Size(names_of(row));
}

static PyObject *iterate(struct row *row)
{
    return PyObject_GetIter(names_of(row));
}

static bool copy_values(struct row *row)
{
    PyObject *values = PyDict_New();
    PyObject *name;
    bool ok = values;
    for (Py_ssize_t place = 0; ok && PyDict_Next(row->columns->numbers, &place, &name, NULL);) {
        PyObject *value = get_item(row, name);
        ok = value && PyDict_SetItem(values, name, value) == 0;
        Py_XDECREF(value);
    }
    PyObject *spare = ok ? row->values : values;
    row->values = ok ? values : row->values;
    Py_XDECREF(spare);
    return ok;
}

bool row_release(struct row **row)
{
    bool is_kept = Py_REFCNT(&(*row)->base) > 1;
    bool ok = !is_kept || copy_values(*row);
    (*row)->source = NULL;
    if (is_kept)
        Py_CLEAR(*row);
    else if (PyDict_Size((*row)->values))
        PyDict_Clear((*row)->values);
    return ok;
}

static PyType_Slot slots[] = {
    {Py_tp_new, create},
    {Py_tp_dealloc, destroy},
    {Py_tp_getattro, get_attribute},
    {Py_tp_iter, iterate},
    {Py_mp_subscript, get_item},
    {Py_mp_length, count_columns},
    {0},
};

PyType_Spec row_spec = {"pawl._native.Row", sizeof(struct row),
                        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, .slots = slots};
