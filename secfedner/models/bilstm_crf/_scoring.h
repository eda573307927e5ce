/* The network's forward pass for tagging, which keeps nothing for a backward pass.
 *
 * scorer.py does the same work in NumPy, and compiled_scorer.py lays the weights out for these
 * loops. A row's sums are taken in one order, whatever the CPU and whatever rows go with it.
 */

/* A strip of a matrix has three or four vectors of UNITS columns, and lies row after row. */
enum { UNITS = 16, GATES = 4, GATE_STRIP = GATES * UNITS, PLAIN_STRIP = 3 * UNITS };
enum { BLOCK = 6, SMALL_BLOCK = 2, TILE = 16 * BLOCK };

/* BLOCK rows of the left side of a product, and their sums with one strip. */
typedef struct {
    float sums[BLOCK][GATE_STRIP] __attribute__((aligned(64)));
    const float *left[BLOCK];
    Size rows, depth;
} Block;

/* The counts must be constants, which keeps the sums in registers. */
#define MULTIPLY(Vector, block, strip, row, lane, ROW_COUNT, VECTORS)                         \
    do {                                                                                      \
        Vector sums[ROW_COUNT][VECTORS] = {0};                                                \
        for (Size k = 0; k < block->depth; k++)                                               \
            for (int r = 0; r < ROW_COUNT; r++)                                               \
                for (int v = 0; v < VECTORS; v++)                                             \
                    sums[r][v] += block->left[row + r][k] *                                   \
                                  *(const Vector *)(strip + (k * VECTORS + v) * UNITS + lane); \
        for (int r = 0; r < ROW_COUNT; r++)                                                   \
            for (int v = 0; v < VECTORS; v++)                                                 \
                *(Vector *)(block->sums[row + r] + v * UNITS + lane) = sums[r][v];            \
    } while (0)

WIDE_KERNEL void multiply_wide(Block *block, const float *strip, Size width) {
    if (width == PLAIN_STRIP) MULTIPLY(Strip, block, strip, 0, 0, BLOCK, 3);
    else if (block->rows > 2 * SMALL_BLOCK) MULTIPLY(Strip, block, strip, 0, 0, BLOCK, GATES);
    else
        for (Size row = 0; row < block->rows; row += SMALL_BLOCK)
            MULTIPLY(Strip, block, strip, row, 0, SMALL_BLOCK, GATES);
}

KERNEL void multiply_narrow(Block *block, const float *strip, Size width) {
    for (Size row = 0; row < block->rows; row += BLOCK / 2)
        for (Size lane = 0; lane < UNITS; lane += UNITS / 2)
            if (width == PLAIN_STRIP) MULTIPLY(Lanes, block, strip, row, lane, BLOCK / 2, 3);
            else MULTIPLY(Lanes, block, strip, row, lane, BLOCK / 2, GATES);
}

INLINE void multiply(Block *block, const float *strip, Size width) {
    for (Size r = block->rows; r < BLOCK; r++) block->left[r] = block->left[0];
    if (IS_WIDE) multiply_wide(block, strip, width);
    else multiply_narrow(block, strip, width);
}

/* out = left @ right + bias, where `right` is in plain strips. */
KERNEL void apply_layer(const float *left, Size rows, Packed right, const float *restrict bias,
                        float *restrict out) {
    Block block = {.depth = right.depth};
    /* A tile's rows stay in the cache while every strip passes them. */
    for (Size tile = 0; tile < rows; tile += TILE)
        for (Size first = 0; first < right.width; first += PLAIN_STRIP)
            for (Size row = tile; row < least(tile + TILE, rows); row += BLOCK) {
                block.rows = least(BLOCK, rows - row);
                for (Size r = 0; r < block.rows; r++) block.left[r] = left + (row + r) * right.depth;
                multiply(&block, right.strips + first * right.depth, PLAIN_STRIP);
                for (Size r = 0; r < block.rows; r++)
                    for (Size c = 0; c < least(PLAIN_STRIP, right.width - first); c++)
                        out[(row + r) * right.width + first + c] = block.sums[r][c] + bias[first + c];
            }
}

/* One step of UNITS cells for each row of a block. The sums' first vector becomes the output. */
INLINE void step_cells(Block *restrict block, const float **inputs, float *restrict cells) {
    for (Size r = 0; r < block->rows; r++) {
        float *gates = block->sums[r];
        const float *restrict input = inputs[r];
        for (Size j = 0; j < GATE_STRIP; j++)
            gates[j] = sigmoid((gates[j] + input[j]) * (j / UNITS == 2 ? 2 : 1));
    }
    for (Size r = 0; r < block->rows; r++) {
        float *admit = block->sums[r], *forget = admit + UNITS, *new = forget + UNITS;
        float *emit = new + UNITS, *cell = cells + r * UNITS;
#pragma GCC unroll 1
        for (Size j = 0; j < UNITS; j++) {
            cell[j] = admit[j] * (2 * new[j] - 1) + forget[j] * cell[j];
            admit[j] = emit[j] * squash(cell[j]);
        }
    }
}

WIDE_KERNEL void step_wide_cells(Block *block, const float **inputs, float *cells) {
    step_cells(block, inputs, cells);
}

/* Sentences that lie one after another. */
typedef struct {
    const int64_t *lengths;
    Size count, words, longest;
    Size *starts;
} Sentences;

/* Both directions of the LSTM, over sentences that come longest first. */
typedef struct {
    Sentences sentences;
    const int64_t *rows;      /* each word's row of `input_gates` */
    const float *input_gates; /* (rows, 2, strips, GATE_STRIP), with the bias */
    const float *recurrent;   /* (2, strips, hidden, GATE_STRIP) */
    float *cells;             /* (strips, sentences, UNITS), to work in */
    float *outputs;           /* (words, 2, hidden) */
    Size hidden, strips;
} Lstm;

/* Step `t` of one strip's units, for a block of the sentences that begins at `first`. */
INLINE void step_block(const Lstm *lstm, Size way, Size t, Size strip, Size first, Block *block) {
    Size h = lstm->hidden, own = way * lstm->strips + strip;
    const float *inputs[BLOCK];
    float *outputs[BLOCK], *cells = lstm->cells + (strip * lstm->sentences.count + first) * UNITS;
    for (Size r = 0; r < block->rows; r++) {
        Size length = lstm->sentences.lengths[first + r];
        Size word = lstm->sentences.starts[first + r] + (way ? length - 1 - t : t);
        inputs[r] = lstm->input_gates + (lstm->rows[word] * 2 * lstm->strips + own) * GATE_STRIP;
        for (Size j = 0; j < GATE_STRIP; j += UNITS) __builtin_prefetch(inputs[r] + j);
        outputs[r] = lstm->outputs + (2 * word + way) * h;
        if (t) block->left[r] = outputs[r] + (way ? 2 * h : -2 * h);
    }
    if (t) multiply(block, lstm->recurrent + own * h * GATE_STRIP, GATE_STRIP);
    else memset(block->sums, 0, sizeof block->sums);
    if (IS_WIDE) step_wide_cells(block, inputs, cells);
    else step_cells(block, inputs, cells);
    Size unit = strip * UNITS;
    for (Size r = 0; r < block->rows; r++)
        if (unit + UNITS <= h) memcpy(outputs[r] + unit, block->sums[r], UNITS * sizeof(float));
        else memcpy(outputs[r] + unit, block->sums[r], (h - unit) * sizeof(float));
}

KERNEL void run_lstm(const Lstm *lstm) {
    Sentences sentences = lstm->sentences;
    Block block = {.depth = lstm->hidden};
    for (Size way = 0; way < 2; way++) {
        memset(lstm->cells, 0, lstm->strips * sentences.count * UNITS * sizeof(float));
        for (Size t = 0, running = sentences.count; t < sentences.longest; t++) {
            while (sentences.lengths[running - 1] <= t) running--;
            for (Size strip = 0; strip < lstm->strips; strip++)
                for (Size first = 0; first < running; first += BLOCK) {
                    block.rows = least(BLOCK, running - first);
                    step_block(lstm, way, t, strip, first, &block);
                }
        }
    }
}

/* Like `pool`, but it does not note which window won. */
KERNEL void pool_responses(Windows windows, const float *restrict terms, float *restrict pooled) {
    for (Size word = 0; word < windows.words; word++, pooled += windows.filters) {
        Size end = word + 1 < windows.words ? windows.offsets[word + 1] : windows.count;
        for (Size f = 0; f < windows.filters; f++) pooled[f] = -__builtin_inff();
        for (Size window = windows.offsets[word]; window < end; window++) {
            const float *a = terms + term_of(windows, window, 0);
            const float *b = terms + term_of(windows, window, 1);
            const float *c = terms + term_of(windows, window, 2);
            for (Size f = 0; f < windows.filters; f++) {
                float response = a[f] + b[f] + c[f];
                pooled[f] = response > pooled[f] ? response : pooled[f];
            }
        }
    }
}
