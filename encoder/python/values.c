// A result's memory, lent to NumPy by its address and to anything else by DLPack.
#include "encoder/python/binding.h"

#include <stdatomic.h>
#include <stdlib.h>

// DLPack's DLManagedTensor, which consumers of every version take.
typedef struct managed_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void *manager_ctx;
    void (*deleter)(struct managed_tensor *self);
} managed_tensor;

enum { DL_CPU = 1, DL_CUDA = 2 };
enum { DL_FLOAT = 2, DL_BFLOAT = 4 };
#define UNCLAIMED_CAPSULE "dltensor"

// It counts its own references, since a consumer may let go on any thread, or after Python has ended.
typedef struct {
    glmvis_result *result;
    atomic_int references;
} shared_result;

typedef struct {
    managed_tensor tensor;
    int64_t shape[2], strides[2];
} loan;

typedef struct {
    PyObject base;
    shared_result *shared;
} values_object;

static PyTypeObject *values_type;

static void release(shared_result *self) {
    if (--self->references > 0) return;
    glmvis_result_free(self->result);
    free(self);
}

static void values_dealloc(values_object *self) {
    release(self->shared);
    free_object(self);
}

PyObject *values_of(glmvis_result *result) {
    shared_result *shared = malloc(sizeof *shared);
    values_object *self = shared ? NEW_OBJECT(values_type) : NULL;
    if (!self) {
        glmvis_result_free(result);
        free(shared);
        return PyErr_NoMemory();
    }
    *shared = (shared_result){result, 1};
    self->shared = shared;
    return (PyObject *)self;
}

static void end_loan(managed_tensor *tensor) {
    release(tensor->manager_ctx);
    free(tensor);
}

// A consumer renames the capsule when it takes over the tensor.
static void free_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, UNCLAIMED_CAPSULE)) end_loan(PyCapsule_GetPointer(capsule, UNCLAIMED_CAPSULE));
}

static PyObject *values_lend(values_object *self, PyObject *stream) {
    glmvis_result *result = self->shared->result;
    if (stream != Py_None) result->stream = PyLong_AsVoidPtr(stream);
    if (PyErr_Occurred()) return NULL;
    loan *lent = malloc(sizeof *lent);
    if (!lent) return PyErr_NoMemory();
    const bool on_host = result->device < 0;
    const managed_tensor tensor = {.data = result->values,
                                   .device_type = on_host ? DL_CPU : DL_CUDA,
                                   .device_id = on_host ? 0 : result->device,
                                   .ndim = 2,
                                   .type_code = result->dtype == GLMVIS_BF16 ? DL_BFLOAT : DL_FLOAT,
                                   .bits = result->dtype == GLMVIS_F32 ? 32 : 16,
                                   .lanes = 1,
                                   .shape = lent->shape,
                                   .strides = lent->strides,
                                   .manager_ctx = self->shared,
                                   .deleter = end_loan};
    *lent = (loan){tensor, {(int64_t)result->rows, (int64_t)result->columns}, {(int64_t)result->columns, 1}};
    self->shared->references++;
    PyObject *capsule = PyCapsule_New(lent, UNCLAIMED_CAPSULE, free_capsule);
    if (!capsule) end_loan(&lent->tensor);
    return capsule;
}

static PyObject *values_layout(values_object *self, PyObject *Py_UNUSED(arguments)) {
    static const char *const dtypes[] = {[GLMVIS_F32] = "f32", [GLMVIS_F16] = "f16", [GLMVIS_BF16] = "bf16"};
    const glmvis_result *result = self->shared->result;
    return Py_BuildValue("N(nn)si", PyLong_FromVoidPtr(result->values), (Py_ssize_t)result->rows,
                         (Py_ssize_t)result->columns, dtypes[result->dtype], result->device);
}

static PyObject *times_of(const glmvis_result *result) {
    PyObject *times = PyList_New(0);
    for (int i = 0; times && result->times && i < result->grid_thw[0]; i++)
        append(&times, PyFloat_FromDouble(result->times[i]));
    return times;
}

static PyObject *pages_of(const glmvis_result *result) {
    PyObject *pages = PyList_New(0);
    for (int i = 0; pages && i < result->page_count; i++) {
        const glmvis_page *page = &result->pages[i];
        const int *grid = page->grid_thw;
        append(&pages, Py_BuildValue("iii(iii)nn", page->number, page->width, page->height, grid[0], grid[1], grid[2],
                                     (Py_ssize_t)page->first_row, (Py_ssize_t)(page->first_row + page->rows)));
    }
    return pages;
}

static PyObject *values_describe(values_object *self, PyObject *Py_UNUSED(arguments)) {
    const glmvis_result *result = self->shared->result;
    const int *grid = result->grid_thw;
    return Py_BuildValue("(iii)iiNNiN", grid[0], grid[1], grid[2], result->width, result->height, times_of(result),
                         pages_of(result), result->redone, text_or_none(result->damage));
}

bool add_values(PyObject *module) {
    static PyMethodDef methods[] = {
        {"describe", (PyCFunction)values_describe, METH_NOARGS, NULL},
        {"layout", (PyCFunction)values_layout, METH_NOARGS, NULL},
        {"lend", (PyCFunction)values_lend, METH_O, NULL},
        {0},
    };
    static PyType_Slot slots[] = {{Py_tp_dealloc, values_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"glmvis._core.Values", sizeof(values_object), 0, TYPE_FLAGS, slots};
    values_type = add_type(module, &spec);
    return values_type != NULL;
}
