/* The Python module around _loops.h. It checks every size and index before a loop runs. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>

#include "_loops.h"

enum { MOST_ARRAYS = 7, MOST_WIDTH = 1 << 14 };

typedef struct {
    Py_buffer views[MOST_ARRAYS];
    int held;
    Size width;
} Call;

static PyObject *finish(Call *call) {
    while (call->held) PyBuffer_Release(&call->views[--call->held]);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int require(int holds) {
    if (!holds && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "the arrays do not fit");
    return holds;
}

/* The arguments are a width, and then a writable array for each of the `struct` module's codes. */
static int begin(Call *call, PyObject *arguments, const char *codes) {
    if (!require(PyTuple_Size(arguments) == (Size)strlen(codes) + 1)) return 0;
    call->width = PyLong_AsSsize_t(PyTuple_GetItem(arguments, 0));
    if (!require(0 < call->width && call->width <= MOST_WIDTH)) return 0;
    for (int index = 0; codes[index]; index++) {
        Py_buffer *view = &call->views[index];
        int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE;
        if (PyObject_GetBuffer(PyTuple_GetItem(arguments, index + 1), view, flags)) return 0;
        call->held++;
        char code = view->format[0] == 'l' && view->itemsize == 8 ? 'q' : view->format[0];
        if (!require(code == codes[index])) return 0;
    }
    return 1;
}

static Size length(Call *call, int index) {
    return call->views[index].len / call->views[index].itemsize;
}

static void *array(Call *call, int index, Size items) {
    return require(length(call, index) == items) ? call->views[index].buf : NULL;
}

/* The first array has the steps' sizes, which may only shrink. */
static int read_steps(Call *call, Steps *steps) {
    *steps = (Steps){call->views[0].buf, length(call, 0), 0};
    for (Size t = 0; t < steps->count; steps->words += steps->sizes[t++]) {
        Size most = t ? steps->sizes[t - 1] : INT32_MAX;
        if (!require(0 < steps->sizes[t] && steps->sizes[t] <= most && steps->words < INT32_MAX))
            return 0;
    }
    return require(steps->count > 0);
}

/* The first three arrays are the windows' symbols, the words' offsets, and the terms. */
static int read_windows(Call *call, Windows *to) {
    *to = (Windows){call->views[0].buf, call->views[1].buf, length(call, 0) / WINDOW,
                    length(call, 1), length(call, 2) / WINDOW / call->width, call->width};
    int fits = to->count <= INT32_MAX;
    for (Size at = 0; at < to->count * WINDOW; at++)
        fits &= (uint64_t)to->symbols[at] < (uint64_t)to->alphabet;
    for (Size at = 0; at < to->words; at++) fits &= (uint64_t)to->offsets[at] < (uint64_t)to->count;
    return require(fits);
}

static PyObject *pool_windows(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Windows windows;
    if (!begin(&call, arguments, "qqfif") || !read_windows(&call, &windows)) return finish(&call);
    int32_t *winners = array(&call, 3, windows.words * windows.filters);
    float *pooled = array(&call, 4, windows.words * windows.filters);
    if (!PyErr_Occurred()) pool(windows, call.views[2].buf, winners, pooled);
    return finish(&call);
}

static PyObject *unpool_windows(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Windows windows;
    if (!begin(&call, arguments, "qqfif") || !read_windows(&call, &windows)) return finish(&call);
    Size values = windows.words * windows.filters;
    int32_t *winners = array(&call, 3, values), fits = 1;
    float *at_pooled = array(&call, 4, values);
    for (Size at = 0; winners && at < values; at++)
        fits &= (uint32_t)winners[at] < (uint32_t)windows.count;
    if (require(fits) && !PyErr_Occurred()) unpool(windows, call.views[2].buf, winners, at_pooled);
    return finish(&call);
}

/* Room for the strips, then a row of zeros, then `spare` values. */
static float *make_room(Packed *packed, Size spare) {
    Size strips = packed->depth * ((packed->width + COLUMNS - 1) / COLUMNS * COLUMNS);
    Size zeros = least(packed->depth, packed->width);
    if (posix_memalign((void **)&packed->strips, 64, (strips + zeros + spare) * sizeof(float)))
        return (float *)PyErr_NoMemory();
    return memset(packed->strips + strips, 0, zeros * sizeof(float));
}

static PyObject *lstm_forward(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Steps steps;
    if (!begin(&call, arguments, "qffffff") || !read_steps(&call, &steps)) return finish(&call);
    Size h = call.width, states = steps.words * h;
    float *recurrent = array(&call, 1, 8 * h * h), *bias = array(&call, 2, 8 * h);
    float *gates = array(&call, 3, 8 * states), *cells = array(&call, 4, 2 * states);
    float *squashed = array(&call, 5, 2 * states), *hidden = array(&call, 6, 2 * states);
    Packed packed = {NULL, h, 4 * h};
    float *zeros = PyErr_Occurred() ? NULL : make_room(&packed, 0);
    for (Size way = 0; zeros && way < 2; way++) {
        Size at = way * states;
        pack(packed, recurrent + way * 4 * h * h, 4 * h, 1);
        forward_lstm(steps, packed, gates + 4 * at, bias + way * 4 * h, zeros, cells + at,
                     squashed + at, hidden + at);
    }
    free(packed.strips);
    return finish(&call);
}

static PyObject *lstm_backward(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Steps steps;
    if (!begin(&call, arguments, "qfffff") || !read_steps(&call, &steps)) return finish(&call);
    Size h = call.width, states = steps.words * h;
    float *recurrent = array(&call, 1, 8 * h * h), *gates = array(&call, 2, 8 * states);
    float *cells = array(&call, 3, 2 * states), *squashed = array(&call, 4, 2 * states);
    float *at_hidden = array(&call, 5, 2 * states);
    Packed packed = {NULL, 4 * h, h};
    float *zeros = PyErr_Occurred() ? NULL : make_room(&packed, steps.sizes[0] * h);
    for (Size way = 0; zeros && way < 2; way++) {
        Size at = way * states;
        pack(packed, recurrent + way * 4 * h * h, 1, 4 * h);
        backward_lstm(steps, packed, gates + 4 * at, zeros, cells + at, squashed + at,
                      at_hidden + at, zeros + h);
    }
    free(packed.strips);
    return finish(&call);
}

/* All of it is one block, which begins at `ends`. */
static int room_for_moves(Moves *listed, Size tags) {
    size_t each = sizeof(Size) + SENTENCES * sizeof(double) + tags * sizeof(Move);
    Size *ends = calloc(tags, each);
    if (!ends) return PyErr_NoMemory() != NULL;
    double *lanes = (double *)(ends + tags);
    *listed = (Moves){tags, ends, (Move *)(lanes + tags * SENTENCES), lanes};
    return 1;
}

static PyObject *crf_passes(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Steps steps;
    if (!begin(&call, arguments, "qdddddd") || !read_steps(&call, &steps)) return finish(&call);
    Size tags = call.width, scores = steps.words * tags;
    double *moves = array(&call, 1, tags * tags), *moves_back = array(&call, 2, tags * tags);
    double *forward = array(&call, 3, scores), *totals = array(&call, 4, steps.words);
    double *backward = array(&call, 5, scores), *arriving = array(&call, 6, scores);
    Moves listed = {0};
    if (!PyErr_Occurred() && room_for_moves(&listed, tags))
        pass_crf(steps, listed, moves, moves_back, forward, totals, backward, arriving);
    free(listed.ends);
    return finish(&call);
}

static PyObject *best_paths(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Steps steps;
    if (!begin(&call, arguments, "qdd") || !read_steps(&call, &steps)) return finish(&call);
    Size tags = call.width;
    double *transitions = array(&call, 1, tags * tags);
    double *best = array(&call, 2, steps.words * tags);
    Moves listed = {0};
    if (!PyErr_Occurred() && room_for_moves(&listed, tags))
        add_best_paths(steps, listed, transitions, best);
    free(listed.ends);
    return finish(&call);
}

static PyMethodDef methods[] = {
    {"pool_windows", pool_windows, METH_VARARGS, NULL},
    {"unpool_windows", unpool_windows, METH_VARARGS, NULL},
    {"lstm_forward", lstm_forward, METH_VARARGS, NULL},
    {"lstm_backward", lstm_backward, METH_VARARGS, NULL},
    {"crf_passes", crf_passes, METH_VARARGS, NULL},
    {"best_paths", best_paths, METH_VARARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernels", NULL, 0, methods};

PyMODINIT_FUNC PyInit__kernels(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return PyErr_Format(PyExc_ImportError, "this CPU lacks AVX2");
#endif
    return PyModule_Create(&definition);
}
