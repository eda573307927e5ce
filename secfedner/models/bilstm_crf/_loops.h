/* The network's inner loops, whose steps are too small for torch and NumPy to be quick.
 *
 * They are optional: characters.py, lstm.py and crf.py do the same work, and the tests hold both
 * to the reference. Arrays are C-contiguous, and in the packed order of batch.py.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#define KERNEL static __attribute__((target("avx2,fma")))
/* The same sums in the same order, and so the same bits, with twice the lanes. */
#define WIDE_KERNEL static __attribute__((target("avx2,fma,avx512f")))
#ifndef IS_WIDE /* -DIS_WIDE=0 tries the other loops on a CPU that has both. */
#define IS_WIDE __builtin_cpu_supports("avx512f")
#endif
#else
#define KERNEL static
#define WIDE_KERNEL static
#define IS_WIDE 0
#endif
#define INLINE KERNEL inline __attribute__((always_inline))

typedef ptrdiff_t Size;
typedef float Lanes __attribute__((vector_size(32), aligned(4), may_alias));

/* A block of a product fills twelve of AVX2's sixteen registers. */
enum { ROWS = 6, COLUMNS = 16 };
enum { WINDOW = 3 };

typedef struct {
    const int64_t *sizes; /* the rows of each step */
    Size count, words;
} Steps;

/* The right side of a product, in strips of COLUMNS. BLAS would lay it out anew at each step. */
typedef struct {
    float *strips;
    Size depth, width;
} Packed;

static Size least(Size a, Size b) { return a < b ? a : b; }

KERNEL void pack(Packed to, const float *from, Size depth_stride, Size width_stride) {
    float *next = to.strips;
    for (Size first = 0; first < to.width; first += COLUMNS) {
        Size columns = least(COLUMNS, to.width - first);
        for (Size k = 0; k < to.depth; k++, next += COLUMNS) {
            const float *row = from + k * depth_stride + first * width_stride;
            if (columns == COLUMNS && width_stride == 1)
                memcpy(next, row, COLUMNS * sizeof *next);
            else
                for (Size c = 0; c < COLUMNS; c++) next[c] = c < columns ? row[c * width_stride] : 0;
        }
    }
}

INLINE void add_block(int rows, const float *left, const float *strip, Packed right, float *out,
                      Size columns) {
    Lanes low[ROWS] = {0}, high[ROWS] = {0};
    for (Size k = 0; k < right.depth; k++) {
        Lanes first = ((const Lanes *)strip)[2 * k], second = ((const Lanes *)strip)[2 * k + 1];
#pragma GCC unroll 6
        for (int r = 0; r < rows; r++) {
            low[r] += left[r * right.depth + k] * first;
            high[r] += left[r * right.depth + k] * second;
        }
    }
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++) {
        float *row = out + r * right.width;
        if (columns == COLUMNS) {
            ((Lanes *)row)[0] += low[r];
            ((Lanes *)row)[1] += high[r];
        } else {
            Lanes sums[2] = {low[r], high[r]};
            for (Size c = 0; c < columns; c++) row[c] += ((float *)sums)[c];
        }
    }
}

typedef float Strip __attribute__((vector_size(4 * COLUMNS), aligned(4), may_alias));
enum { WIDE_ROWS = 4, STRIPS = 4 };

/* The leading columns of a product, as far as they fill whole blocks. It returns their number. */
WIDE_KERNEL Size add_wide_blocks(const float *left, Size rows, Packed right, float *out) {
    Size first = 0;
    for (; first + STRIPS * COLUMNS <= right.width; first += STRIPS * COLUMNS) {
        const Strip *strips = (const Strip *)(right.strips + first * right.depth);
        for (Size row = 0; row < rows; row += WIDE_ROWS) {
            Strip sums[WIDE_ROWS][STRIPS] = {0};
            for (Size k = 0; k < right.depth; k++)
                for (int r = 0; r < WIDE_ROWS; r++)
                    for (int s = 0; s < STRIPS; s++)
                        sums[r][s] += left[least(row + r, rows - 1) * right.depth + k] *
                                      strips[s * right.depth + k];
            for (int r = 0; r < WIDE_ROWS; r++)
                for (int s = 0; s < STRIPS && row + r < rows; s++)
                    ((Strip *)(out + (row + r) * right.width + first))[s] += sums[r][s];
        }
    }
    return first;
}

/* out += left @ right */
KERNEL void add_product(const float *left, Size rows, Packed right, float *out) {
    Size first = IS_WIDE && rows > 2 ? add_wide_blocks(left, rows, right, out) : 0;
    for (; first < right.width; first += COLUMNS) {
        const float *strip = right.strips + first * right.depth;
        Size columns = least(COLUMNS, right.width - first);
        for (Size row = 0, block; row < rows; row += block) {
            /* Fewer than four rows leave the multipliers waiting, so the last blocks are even. */
            Size rest = rows - row;
            block = rest <= ROWS ? rest : rest < 2 * ROWS ? (rest + 1) / 2 : ROWS;
            const float *from = left + row * right.depth;
            float *to = out + row * right.width + first;
            switch (block) { /* A constant count keeps the sums in registers. */
            case 1: add_block(1, from, strip, right, to, columns); break;
            case 2: add_block(2, from, strip, right, to, columns); break;
            case 3: add_block(3, from, strip, right, to, columns); break;
            case 4: add_block(4, from, strip, right, to, columns); break;
            case 5: add_block(5, from, strip, right, to, columns); break;
            default: add_block(ROWS, from, strip, right, to, columns);
            }
        }
    }
}

/* Within 2e-7 of the true value, and NaN for NaN. libm's exp would not be vectorised. */
INLINE float sigmoid(float x) {
    x = x > 80 ? 80 : x;
    x = x < -80 ? -80 : x;
    /* exp(-x) = 2^n exp(r). Adding 1.5 * 2^23 leaves the whole number n in the last bits. */
    union { float value; uint32_t bits; } power = {12582912.0f - x * 1.44269504f};
    float r = (12582912.0f - power.value) * 0.693147181f - x;
    power.bits = (power.bits + 127) << 23;
    float tail = 1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f)));
    return 1 / (1 + power.value * (1 + r * (1 + r * (0.5f + r * tail))));
}

INLINE float squash(float x) { return 2 * sigmoid(2 * x) - 1; }

INLINE void forward_cell(Size h, float *restrict gates, const float *restrict bias,
                         const float *restrict before, float *restrict cell,
                         float *restrict squashed, float *restrict hidden) {
    float *admit = gates, *forget = gates + h, *new = gates + 2 * h, *emit = gates + 3 * h;
    for (Size j = 0; j < 4 * h; j++) gates[j] += bias[j];
    for (Size j = 0; j < h; j++) new[j] *= 2;
    for (Size j = 0; j < 4 * h; j++) gates[j] = sigmoid(gates[j]);
    for (Size j = 0; j < h; j++) new[j] = 2 * new[j] - 1;
    for (Size j = 0; j < h; j++) cell[j] = admit[j] * new[j] + forget[j] * before[j];
    for (Size j = 0; j < h; j++) squashed[j] = squash(cell[j]);
    for (Size j = 0; j < h; j++) hidden[j] = emit[j] * squashed[j];
}

WIDE_KERNEL void wide_forward_cell(Size h, float *gates, const float *bias, const float *before,
                                   float *cell, float *squashed, float *hidden) {
    forward_cell(h, gates, bias, before, cell, squashed, hidden);
}

KERNEL void forward_lstm(Steps steps, Packed recurrent, float *gates, const float *bias,
                         const float *zeros, float *cells, float *squashed, float *hidden) {
    Size h = recurrent.depth;
    for (Size t = 0, at = 0, before = 0; t < steps.count; before = at, at += steps.sizes[t++]) {
        if (t) add_product(hidden + before * h, steps.sizes[t], recurrent, gates + at * 4 * h);
        for (Size row = 0; row < steps.sizes[t]; row++) {
            Size here = (at + row) * h;
            const float *earlier = t ? cells + (before + row) * h : zeros;
            float *own = gates + 4 * here, *cell = cells + here;
            if (IS_WIDE) wide_forward_cell(h, own, bias, earlier, cell, squashed + here, hidden + here);
            else forward_cell(h, own, bias, earlier, cell, squashed + here, hidden + here);
        }
    }
}

/* Each gate's value is replaced by the gradient before its activation. */
INLINE void backward_cell(Size h, float *restrict admit, float *restrict forget,
                          float *restrict new, float *restrict emit, const float *restrict before,
                          const float *restrict squashed, const float *restrict at_hidden,
                          float *restrict carried) {
    for (Size j = 0; j < h; j++) {
        float i = admit[j], f = forget[j], g = new[j], o = emit[j], s = squashed[j];
        float at_cell = at_hidden[j] * o * (1 - s * s) + carried[j];
        admit[j] = at_cell * g * i * (1 - i);
        forget[j] = at_cell * before[j] * f * (1 - f);
        new[j] = at_cell * i * (1 - g * g);
        emit[j] = at_hidden[j] * s * o * (1 - o);
        carried[j] = at_cell * f;
    }
}

KERNEL void backward_lstm(Steps steps, Packed transposed, float *gates, const float *zeros,
                          const float *cells, const float *squashed, float *at_hidden,
                          float *carried) {
    Size h = transposed.width, at = steps.words;
    memset(carried, 0, steps.sizes[0] * h * sizeof *carried);
    for (Size t = steps.count - 1; t >= 0; t--) {
        at -= steps.sizes[t];
        Size before = t ? at - steps.sizes[t - 1] : 0;
        for (Size row = 0; row < steps.sizes[t]; row++) {
            Size here = (at + row) * h;
            float *gate = gates + 4 * here;
            backward_cell(h, gate, gate + h, gate + 2 * h, gate + 3 * h,
                          t ? cells + (before + row) * h : zeros, squashed + here,
                          at_hidden + here, carried + row * h);
        }
        if (t) add_product(gates + at * 4 * h, steps.sizes[t], transposed, at_hidden + before * h);
    }
}

typedef double Quad __attribute__((vector_size(32), aligned(8), may_alias));
enum { SENTENCES = 8 };

typedef struct {
    double value;
    Size from;
} Move;

/* Most pairs of tags may not follow each other, so only the others are listed, by their target. */
typedef struct {
    Size tags, *ends;
    Move *moves;
    double *lanes; /* (tags, SENTENCES), to work in */
} Moves;

static void list_moves(Moves to, const double *matrix) {
    for (Size j = 0, count = 0; j < to.tags; to.ends[j++] = count)
        for (Size i = 0; i < to.tags; i++)
            if (!(matrix[i * to.tags + j] <= 0))
                to.moves[count++] = (Move){matrix[i * to.tags + j], i};
}

/* out = rows @ matrix */
INLINE void follow(Moves by, const double *rows, Size count, double *out) {
    for (; count > 0; count -= SENTENCES, rows += SENTENCES * by.tags, out += SENTENCES * by.tags) {
        Size used = least(count, SENTENCES);
        for (Size r = 0; r < used; r++)
            for (Size i = 0; i < by.tags; i++) by.lanes[i * SENTENCES + r] = rows[r * by.tags + i];
        for (Size j = 0, k = 0; j < by.tags; j++) {
            Quad low = {0}, high = {0};
            for (; k < by.ends[j]; k++) {
                const Quad *from = (const Quad *)(by.lanes + by.moves[k].from * SENTENCES);
                double value = by.moves[k].value;
                low += from[0] * value, high += from[1] * value;
            }
            Quad sums[2] = {low, high};
            for (Size r = 0; r < used; r++) out[r * by.tags + j] = ((double *)sums)[r];
        }
    }
}

KERNEL void pass_crf(Steps steps, Moves listed, const double *moves, const double *moves_back,
                     double *forward, double *totals, double *backward, double *arriving) {
    Size tags = listed.tags;
    list_moves(listed, moves);
    for (Size t = 0, at = 0, before = 0; t < steps.count; before = at, at += steps.sizes[t++]) {
        if (t) follow(listed, forward + before * tags, steps.sizes[t], forward + at * tags);
        for (Size row = 0; row < steps.sizes[t]; row++) {
            double *here = forward + (at + row) * tags, *likelihood = arriving + (at + row) * tags;
            double total = 0;
            for (Size j = 0; j < tags; j++) total += here[j] = likelihood[j] * (t ? here[j] : 1);
            for (Size j = 0; j < tags; j++) here[j] /= total, likelihood[j] /= total;
            totals[at + row] = total;
        }
    }
    list_moves(listed, moves_back);
    for (Size j = 0; j < steps.words * tags; j++) backward[j] = 1;
    for (Size t = steps.count - 1, at = steps.words; t > 0; t--) {
        at -= steps.sizes[t];
        for (Size j = at * tags; j < (at + steps.sizes[t]) * tags; j++) arriving[j] *= backward[j];
        follow(listed, arriving + at * tags, steps.sizes[t],
               backward + (at - steps.sizes[t - 1]) * tags);
    }
}

typedef struct {
    const int64_t *symbols, *offsets; /* (windows, WINDOW), and each word's first window */
    Size count, words, alphabet, filters;
} Windows;

INLINE Size term_of(Windows windows, Size window, Size place) {
    return (place * windows.alphabet + windows.symbols[window * WINDOW + place]) * windows.filters;
}

/* `terms` is (WINDOW, alphabet, filters): what each byte adds at each place of a window. */
KERNEL void pool(Windows windows, const float *restrict terms, int32_t *restrict winners,
                 float *restrict pooled) {
    for (Size word = 0; word < windows.words; word++) {
        Size first = windows.offsets[word];
        Size end = word + 1 < windows.words ? windows.offsets[word + 1] : windows.count;
        for (Size f = 0; f < windows.filters; f++) pooled[f] = -__builtin_inff(), winners[f] = first;
        for (Size window = first; window < end; window++) {
            const float *a = terms + term_of(windows, window, 0);
            const float *b = terms + term_of(windows, window, 1);
            const float *c = terms + term_of(windows, window, 2);
            for (Size f = 0; f < windows.filters; f++) {
                float response = a[f] + b[f] + c[f], best = pooled[f];
                int32_t winner = winners[f];
                winners[f] = response > best ? (int32_t)window : winner;
                pooled[f] = response > best ? response : best;
            }
        }
        winners += windows.filters, pooled += windows.filters;
    }
}

KERNEL void unpool(Windows windows, float *restrict at_terms, const int32_t *restrict winners,
                   const float *restrict at_pooled) {
    for (Size word = 0, at = 0; word < windows.words; word++)
        for (Size f = 0; f < windows.filters; f++, at++)
            for (Size place = 0; place < WINDOW; place++)
                at_terms[term_of(windows, winners[at], place) + f] += at_pooled[at];
}
