/* The Python module around the loops. It checks every size and index before a loop runs. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>

#include "_loops.h"
#include "_scoring.h"
#include "_decoding.h"

enum { MOST_ARRAYS = 12, MOST_ROOMS = 24, MOST_WIDTH = 1 << 14 };

typedef struct {
    Py_buffer views[MOST_ARRAYS];
    void *rooms[MOST_ROOMS];
    int held, taken;
    Size width;
} Call;

static PyObject *finish(Call *call) {
    while (call->held) PyBuffer_Release(&call->views[--call->held]);
    while (call->taken) free(call->rooms[--call->taken]);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Memory to work in until the call finishes. It begins a cache line. */
static void *room(Call *call, Size bytes) {
    if (PyErr_Occurred()) return NULL;
    if (posix_memalign(&call->rooms[call->taken], 64, bytes + 1)) return PyErr_NoMemory();
    return call->rooms[call->taken++];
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

static PyObject *best_responses(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Windows windows;
    if (!begin(&call, arguments, "qqff") || !read_windows(&call, &windows)) return finish(&call);
    float *pooled = array(&call, 3, windows.words * windows.filters);
    if (!PyErr_Occurred()) pool_responses(windows, call.views[2].buf, pooled);
    return finish(&call);
}

static PyObject *layer(PyObject *module, PyObject *arguments) {
    Call call = {0};
    if (!begin(&call, arguments, "ffff")) return finish(&call);
    Size depth = call.width, width = length(&call, 0), rows = length(&call, 2) / depth;
    if (!require(width <= INT32_MAX && rows <= INT32_MAX)) return finish(&call);
    Packed right = {array(&call, 1, depth * rounded_up(width, PLAIN_STRIP)), depth, width};
    float *left = array(&call, 2, rows * depth), *out = array(&call, 3, rows * width);
    if (!PyErr_Occurred()) apply_layer(left, rows, right, call.views[0].buf, out);
    return finish(&call);
}

/* The first array has the sentences' lengths. */
static int read_sentences(Call *call, Sentences *to) {
    *to = (Sentences){call->views[0].buf, length(call, 0)};
    if (!(to->starts = room(call, to->count * sizeof(Size)))) return 0;
    for (Size s = 0; s < to->count; to->words += to->lengths[s++]) {
        if (!require(0 < to->lengths[s] && to->lengths[s] < INT32_MAX - to->words)) return 0;
        if (to->lengths[s] > to->longest) to->longest = to->lengths[s];
        to->starts[s] = to->words;
    }
    return 1;
}

static PyObject *lstm_outputs(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Lstm lstm;
    if (!begin(&call, arguments, "qqfff") || !read_sentences(&call, &lstm.sentences))
        return finish(&call);
    Sentences sentences = lstm.sentences;
    lstm.hidden = call.width, lstm.strips = rounded_up(call.width, UNITS) / UNITS;
    Size width = 2 * lstm.strips * GATE_STRIP, known = length(&call, 2) / width;
    lstm.rows = array(&call, 1, sentences.words);
    lstm.input_gates = array(&call, 2, known * width);
    lstm.recurrent = array(&call, 3, lstm.hidden * width);
    lstm.outputs = array(&call, 4, sentences.words * 2 * lstm.hidden);
    int fits = 1;
    for (Size s = 1; s < sentences.count; s++)
        fits &= sentences.lengths[s] <= sentences.lengths[s - 1];
    for (Size at = 0; lstm.rows && at < sentences.words; at++)
        fits &= (uint64_t)lstm.rows[at] < (uint64_t)known;
    require(fits);
    lstm.cells = room(&call, lstm.strips * sentences.count * UNITS * sizeof(float));
    if (!PyErr_Occurred()) run_lstm(&lstm);
    return finish(&call);
}

static Table room_for_table(Call *call, Size tags) {
    return (Table){room(call, tags * sizeof(Size)), room(call, tags * sizeof(Size)),
                   room(call, tags * rounded_up(tags, TARGETS) * sizeof(double)),
                   room(call, tags * tags * sizeof(Link)), room(call, tags * sizeof(double))};
}

/* After the lengths come the emissions, the three arrays of the chain, and the moves. */
static int read_crf(Call *call, Sentences sentences, Crf *crf, Rows *rows) {
    Size tags = call->width, stride = rounded_up(tags, DOUBLES);
    Size size = sentences.longest * stride * sizeof(double);
    *rows = (Rows){array(call, 1, sentences.words * tags), 0, room(call, size), room(call, size),
                   room(call, size), room(call, size)};
    *crf = (Crf){tags, stride, array(call, 2, tags), array(call, 3, tags),
                 array(call, 4, tags * tags), array(call, 5, tags * tags),
                 room(call, (tags + 1) * stride * sizeof(double)),
                 room_for_table(call, tags), room_for_table(call, tags), room_for_table(call, tags)};
    if (PyErr_Occurred()) return 0;
    fill_tables(crf);
    return 1;
}

static Rows rows_of(Rows all, Size tags, Sentences sentences, Size sentence) {
    all.emissions += sentences.starts[sentence] * tags;
    all.length = sentences.lengths[sentence];
    return all;
}

static PyObject *crf_tags(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Sentences sentences;
    Crf crf;
    Rows all;
    if (!begin(&call, arguments, "qfdddd?dqdd?") || !read_sentences(&call, &sentences) ||
        !read_crf(&call, sentences, &crf, &all))
        return finish(&call);
    _Bool *continues = array(&call, 6, crf.tags * crf.tags);
    double *recall = array(&call, 7, 1);
    Found found = {array(&call, 8, sentences.words), array(&call, 9, sentences.words),
                   array(&call, 10, sentences.words), array(&call, 11, sentences.words)};
    if (PyErr_Occurred()) return finish(&call);
    for (Size s = 0; s < sentences.count; s++) {
        Size at = sentences.starts[s];
        Found own = {found.tags + at, found.factors + at, found.inside + at, found.is_doubtful + at};
        Rows rows = rows_of(all, crf.tags, sentences, s);
        (IS_WIDE ? decode_wide : decode_narrow)(&crf, rows, continues, *recall, own);
    }
    return finish(&call);
}

static PyObject *crf_marginals(PyObject *module, PyObject *arguments) {
    Call call = {0};
    Sentences sentences;
    Crf crf;
    Rows all;
    if (!begin(&call, arguments, "qfddddqf") || !read_sentences(&call, &sentences) ||
        !read_crf(&call, sentences, &crf, &all))
        return finish(&call);
    const int64_t *places = call.views[6].buf;
    Size count = length(&call, 6);
    float *found = array(&call, 7, count * crf.tags);
    int fits = 1;
    for (Size at = 0; at < count; at++)
        fits &= (at ? places[at - 1] : 0) <= places[at] && places[at] < sentences.words;
    if (!require(fits) || PyErr_Occurred()) return finish(&call);
    for (Size s = 0, at = 0; at < count; s++) {
        Rows rows = rows_of(all, crf.tags, sentences, s);
        Size start = sentences.starts[s], end = start + rows.length;
        if (places[at] < end) (IS_WIDE ? pass_wide : pass_narrow)(&crf, rows);
        for (; at < count && places[at] < end; at++)
            copy_chances(&crf, rows, places[at] - start, found + at * crf.tags);
    }
    return finish(&call);
}

static PyMethodDef methods[] = {
    {"pool_windows", pool_windows, METH_VARARGS, NULL},
    {"unpool_windows", unpool_windows, METH_VARARGS, NULL},
    {"lstm_forward", lstm_forward, METH_VARARGS, NULL},
    {"lstm_backward", lstm_backward, METH_VARARGS, NULL},
    {"crf_passes", crf_passes, METH_VARARGS, NULL},
    {"best_responses", best_responses, METH_VARARGS, NULL},
    {"layer", layer, METH_VARARGS, NULL},
    {"lstm_outputs", lstm_outputs, METH_VARARGS, NULL},
    {"crf_tags", crf_tags, METH_VARARGS, NULL},
    {"crf_marginals", crf_marginals, METH_VARARGS, NULL},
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
