// The extension module glmvis._core, which glmvis/_core.pyi describes. It keeps to the stable ABI of Python 3.10.
#pragma once
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include "encoder/glmvis.h"

#include <stdbool.h>

// Sets the exception for this kind of error, and returns NULL.
PyObject *raise_error(glmvis_error_kind kind, const char *message);

// Takes over the item, which is NULL after an error. On any error the list is dropped, and becomes NULL.
void append(PyObject **list, PyObject *item);
PyObject *text_or_none(const char *text);

// Adds a type to the module and returns it, or NULL.
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);
// The end of every tp_dealloc.
void free_object(void *object);

#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)
#define NEW_OBJECT(type) ((void *)PyType_GenericAlloc(type, 0))

// Each file adds its own types and functions to the module.
bool add_encoder(PyObject *module);
bool add_values(PyObject *module);
bool add_stored(PyObject *module);

// Takes over the result, even if it fails.
PyObject *values_of(glmvis_result *result);
