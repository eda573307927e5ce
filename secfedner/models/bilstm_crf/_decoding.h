/* The CRF for tagging, one sentence at a time, so that its work stays in the cache.
 *
 * decoding.py and crf.py do the same work in NumPy. A row here has a value for each tag, and is
 * padded to a multiple of DOUBLES.
 */

enum { DOUBLES = 8, TARGETS = 48 };
#define NONE (-__builtin_inf())
#define BARRED (-5e3) /* half of the tagset's FORBIDDEN */
#define LEAST 1e-300

typedef struct {
    double value;
    Size from, to;
} Link;

/* A matrix of moves between tags. Whatever may come before O may come before all that may follow
 * O, so those moves fill a block. The few others, within an entity, are listed. */
typedef struct {
    Size *sources, *targets;
    double *block; /* in strips of TARGETS columns */
    Link *links;
    double *highest, lowest; /* each source's best move in the block, and the first source's worst */
    Size source_count, target_count, link_count;
} Table;

typedef struct {
    Size tags, stride;
    const double *start, *end, *transitions;
    double *moves; /* the transitions as factors */
    double *into;  /* a row of the transitions into each tag, and then one for the end */
    Table adding, onward, backward;
} Crf;

/* The rows of one sentence. The names are those of `Passes` in crf.py. */
typedef struct {
    const float *emissions;
    Size length;
    double *best, *forward, *backward, *arriving;
} Rows;

static Size rounded_up(Size count, Size step) { return (count + step - 1) / step * step; }

/* The value from tag i to tag j is matrix[i * down + j * across]. Up to `barred`, it is no move. */
static void fill_table(Table *table, Size tags, const double *matrix, Size down, Size across,
                       double barred, double none) {
    for (Size i = 0; i < tags; i++) {
        int is_source = !(matrix[i * down] <= barred);
        if (is_source) table->sources[table->source_count++] = i;
        if (!(matrix[i * across] <= barred)) table->targets[table->target_count++] = i;
        for (Size j = 0; j < tags; j++) {
            double value = matrix[i * down + j * across];
            if (!(value <= barred) && (!is_source || matrix[j * across] <= barred))
                table->links[table->link_count++] = (Link){value, i, j};
        }
    }
    double *next = table->block;
    for (Size s = 0; s < table->source_count; s++) table->highest[s] = NONE;
    table->lowest = -NONE;
    for (Size first = 0; first < table->target_count; first += TARGETS)
        for (Size s = 0; s < table->source_count; s++)
            for (Size j = first; j < first + TARGETS; j++, next++) {
                *next = none;
                if (j >= table->target_count) continue;
                double value = matrix[table->sources[s] * down + table->targets[j] * across];
                if (!(value <= barred)) *next = value;
                if (*next > table->highest[s]) table->highest[s] = *next;
                if (!s && *next < table->lowest) table->lowest = *next;
            }
}

static void fill_tables(Crf *crf) {
    Size tags = crf->tags;
    fill_table(&crf->adding, tags, crf->transitions, tags, 1, BARRED, NONE);
    fill_table(&crf->onward, tags, crf->moves, tags, 1, 0, 0);
    fill_table(&crf->backward, tags, crf->moves, 1, tags, 0, 0);
    memset(crf->into, 0, (tags + 1) * crf->stride * sizeof(double));
    for (Size to = 0; to < tags; to++)
        for (Size from = 0; from < tags; from++)
            crf->into[to * crf->stride + from] = crf->transitions[from * tags + to];
    memcpy(crf->into + tags * crf->stride, crf->end, tags * sizeof(double));
}

INLINE double greater(double a, double b) { return a > b ? a : b; }

/* out = row @ table. For Viterbi, each tag gets the best of row + table instead. */
INLINE void move_on(const Table *table, Size stride, const double *restrict row,
                    double *restrict out, int is_viterbi) {
    const double *restrict block = table->block;
    /* Viterbi passes over a source that can nowhere beat the first, which is O. Most cannot. */
    double assured = table->source_count ? row[table->sources[0]] + table->lowest : NONE;
    for (Size j = 0; j < stride; j++) out[j] = is_viterbi ? NONE : 0;
    for (Size first = 0; first < table->target_count; first += TARGETS) {
        double sums[TARGETS];
        for (Size j = 0; j < TARGETS; j++) sums[j] = is_viterbi ? NONE : 0;
        for (Size s = 0; s < table->source_count; s++, block += TARGETS) {
            double from = row[table->sources[s]];
            if (is_viterbi ? from + table->highest[s] < assured : from == 0) continue;
            for (Size j = 0; j < TARGETS; j++)
                sums[j] = is_viterbi ? greater(sums[j], from + block[j]) : sums[j] + from * block[j];
        }
        for (Size j = 0; j < least(TARGETS, table->target_count - first); j++)
            out[table->targets[first + j]] = sums[j];
    }
    for (const Link *link = table->links; link < table->links + table->link_count; link++)
        if (is_viterbi) out[link->to] = greater(out[link->to], row[link->from] + link->value);
        else out[link->to] += row[link->from] * link->value;
}

/* A row's greatest value, or its sum. A plain loop over the row would not be vectorised. */
INLINE double reduced(const double *row, Size stride, int is_greatest) {
    double lanes[DOUBLES];
    memcpy(lanes, row, sizeof lanes);
    for (Size first = DOUBLES; first < stride; first += DOUBLES)
#pragma GCC unroll 1
        for (Size j = 0; j < DOUBLES; j++)
            lanes[j] = is_greatest ? greater(lanes[j], row[first + j]) : lanes[j] + row[first + j];
    for (Size j = 1; j < DOUBLES; j++)
        lanes[0] = is_greatest ? greater(lanes[0], lanes[j]) : lanes[0] + lanes[j];
    return lanes[0];
}

/* For x <= 0, within 3e-13 of exp(x), or zero below 1e-304. It works as `sigmoid` does. */
INLINE double exponential(double x) {
    union { double value; uint64_t bits; } power = {6755399441055744.0 + x * 1.4426950408889634};
    double r = x - (power.value - 6755399441055744.0) * 0.6931471805599453;
    power.bits = (power.bits + 1023) << 52;
    double tail = 1 / 5040. + r * (1 / 40320. + r * (1 / 362880. + r * (1 / 3628800.)));
    tail = 1 / 6. + r * (1 / 24. + r * (1 / 120. + r * (1 / 720. + r * tail)));
    return x < -700 ? 0 : power.value * (1 + r * (1 + r * (0.5 + r * tail)));
}

/* The forward-backward algorithm. It rescales each step in place of taking logs. */
INLINE void pass_both_ways(const Crf *crf, Rows rows) {
    Size tags = crf->tags, stride = crf->stride, last = rows.length - 1;
    for (Size t = 0; t <= last; t++) {
        double *restrict here = rows.forward + t * stride, *restrict own = rows.arriving + t * stride;
        for (Size j = stride - DOUBLES; j < stride; j++) own[j] = NONE;
        for (Size j = 0; j < tags; j++) own[j] = rows.emissions[t * tags + j];
        for (Size j = 0; t == 0 && j < tags; j++) own[j] += crf->start[j];
        for (Size j = 0; t == last && j < tags; j++) own[j] += crf->end[j];
        double peak = reduced(own, stride, 1);
        for (Size j = 0; j < stride; j++) own[j] = exponential(own[j] - peak);
        if (t) move_on(&crf->onward, stride, rows.forward + (t - 1) * stride, here, 0);
        for (Size j = 0; j < stride; j++) here[j] = t ? here[j] * own[j] : own[j];
        double scale = 1 / reduced(here, stride, 0);
        for (Size j = 0; j < stride; j++) here[j] *= scale, own[j] *= scale;
    }
    for (Size j = 0; j < stride; j++) rows.backward[last * stride + j] = 1;
    for (Size t = last; t > 0; t--) {
        double *restrict own = rows.arriving + t * stride;
        for (Size j = 0; j < stride; j++) own[j] *= rows.backward[t * stride + j];
        move_on(&crf->backward, stride, own, rows.backward + (t - 1) * stride, 0);
    }
}

INLINE double chance(const Crf *crf, Rows rows, Size t, Size tag) {
    return rows.forward[t * crf->stride + tag] * rows.backward[t * crf->stride + tag];
}

/* What `Tags` in decoding.py has, from one sentence's first word on. */
typedef struct {
    int64_t *tags;
    double *factors, *inside;
    _Bool *is_doubtful;
} Found;

/* The first tag whose score is highest with these values added. It overwrites the scores. */
INLINE Size best_with(const Crf *crf, double *restrict scores, const double *restrict added) {
    for (Size j = 0; j < crf->stride; j++) scores[j] += added[j];
    double highest = reduced(scores, crf->stride, 1);
    for (Size j = 0; j < crf->tags; j++)
        if (scores[j] == highest) return j;
    return 0;
}

/* Viterbi. With `recall`, the path's entities stay, and its words in doubt make new ones. */
INLINE void find_path(const Crf *crf, Rows rows, const _Bool *continues, double recall,
                      int64_t *path) {
    Size tags = crf->tags, stride = crf->stride, last = rows.length - 1;
    for (Size t = 0; t <= last; t++) {
        double *restrict here = rows.best + t * stride;
        if (t) move_on(&crf->adding, stride, rows.best + (t - 1) * stride, here, 1);
        else for (Size j = 0; j < stride; j++) here[j] = j < tags ? crf->start[j] : NONE;
        for (Size j = 0; j < tags; j++) here[j] += rows.emissions[t * tags + j];
        if (!recall) continue;
        int is_open = !path[t] && !(chance(crf, rows, t, 0) >= recall);
        for (Size j = 0; j < tags; j++)
            if (is_open ? !j || (t && continues[path[t - 1] * tags + j]) : j != path[t])
                here[j] = NONE;
    }
    path[last] = best_with(crf, rows.best + last * stride, crf->into + tags * stride);
    for (Size t = last; t > 0; t--)
        path[t - 1] = best_with(crf, rows.best + (t - 1) * stride, crf->into + path[t] * stride);
}

/* Over an entity, these multiply to its probability. See `Posterior.factors` in crf.py. */
INLINE double factor_of(const Crf *crf, Rows rows, const _Bool *continues, const int64_t *path,
                        Size t) {
    Size tags = crf->tags, stride = crf->stride, tag = path[t];
    double factor = chance(crf, rows, t, tag);
    if (t && continues[path[t - 1] * tags + tag])
        factor = crf->moves[path[t - 1] * tags + tag] * rows.arriving[t * stride + tag] /
                 greater(rows.backward[(t - 1) * stride + path[t - 1]], LEAST);
    if (t + 1 == rows.length || continues[tag * tags + path[t + 1]]) return factor;
    double ending = 0;
    for (Size j = 0; j < tags; j++)
        if (!continues[tag * tags + j])
            ending += crf->moves[tag * tags + j] * rows.arriving[(t + 1) * stride + j];
    return factor * (ending / greater(rows.backward[t * stride + tag], LEAST));
}

INLINE void decode_rows(const Crf *crf, Rows rows, const _Bool *continues, double recall,
                        Found found) {
    int has_doubts = 0;
    pass_both_ways(crf, rows);
    find_path(crf, rows, continues, 0, found.tags);
    for (Size t = 0; t < rows.length; t++) {
        found.is_doubtful[t] = !found.tags[t];
        found.inside[t] = 1 - chance(crf, rows, t, 0);
        has_doubts |= !found.tags[t] && !(chance(crf, rows, t, 0) >= recall);
    }
    if (recall && has_doubts) find_path(crf, rows, continues, recall, found.tags);
    for (Size t = 0; t < rows.length; t++)
        found.factors[t] = found.tags[t] ? factor_of(crf, rows, continues, found.tags, t) : 1;
}

/* The same loops, compiled for each width of vector. */
KERNEL void decode_narrow(const Crf *crf, Rows rows, const _Bool *continues, double recall,
                          Found found) {
    decode_rows(crf, rows, continues, recall, found);
}

WIDE_KERNEL void decode_wide(const Crf *crf, Rows rows, const _Bool *continues, double recall,
                             Found found) {
    decode_rows(crf, rows, continues, recall, found);
}

KERNEL void pass_narrow(const Crf *crf, Rows rows) { pass_both_ways(crf, rows); }

WIDE_KERNEL void pass_wide(const Crf *crf, Rows rows) { pass_both_ways(crf, rows); }

KERNEL void copy_chances(const Crf *crf, Rows rows, Size t, float *out) {
    for (Size j = 0; j < crf->tags; j++) {
        double value = chance(crf, rows, t, j);
        out[j] = value == value ? value : 0;
    }
}
