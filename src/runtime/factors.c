#include "runtime/factors.h"

#include <string.h>

enum { SEGMENT = 512 };

static int64_t row_length(const tensor_view *v) {
    return shape_product(&v->type.shape, 1, v->type.shape.rank);
}

static int64_t rank_of(const factors *f) {
    return row_length(&f->up);
}

int64_t factors_length(const factors *f) {
    if (!present(&f->down)) return row_length(&f->up);
    return row_length(&f->down) * (present(&f->core) ? kernel_taps(&f->core.type.shape) : 1);
}

bool factors_fit(const factors *f) {
    if (!present(&f->up) || !element_count(&f->up)) return false;
    if (!present(&f->down)) return !present(&f->core);
    if (!element_count(&f->down)) return false;
    if (!present(&f->core)) return extent(&f->down, 0) == rank_of(f);
    return extent(&f->core, 0) == rank_of(f) && extent(&f->core, 1) == extent(&f->down, 0) &&
           kernel_taps(&f->core.type.shape) <= INT32_MAX / row_length(&f->down);
}

bool factors_fetch(const factors *f, gesso_error *err) {
    const tensor_view views[] = {f->up, f->down, f->core};
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (present(&views[i]) && !tensor_fetch(&views[i], err)) return false;
    return true;
}

void factors_evict(const factors *f) {
    const tensor_view views[] = {f->up, f->down, f->core};
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (present(&views[i])) tensor_evict(&views[i]);
}

static float *read_floats(const tensor_view *v, arena *a, gesso_error *err) {
    float *values = arena_alloc(a, element_count(v), sizeof(float), err);
    if (values) tensor_read(v, 0, element_count(v), DTYPE_F32, values);
    return values;
}

typedef struct {
    const float *core, *down;
    float *folded;
    int64_t inner, inputs, taps;
} folding;

static void fold_row(void *job, int64_t row, int thread) {
    const folding *f = job;
    for (int64_t j = 0; j < f->inner; j++)
        for (int64_t tap = 0; tap < f->taps; tap++) {
            const float factor = f->core[(row * f->inner + j) * f->taps + tap];
            float *to = f->folded + row * f->inputs * f->taps + tap;
            for (int64_t in = 0; in < f->inputs; in++) to[in * f->taps] += factor * f->down[j * f->inputs + in];
        }
}

// The right factor, [rank, length], with the core multiplied in.
static bool right_factor(const factors *f, tensor_view *right, arena *a, pool *threads, gesso_error *err) {
    *right = f->down;
    if (!present(&f->core)) return true;
    folding job = {read_floats(&f->core, a, err),
                   read_floats(&f->down, a, err),
                   arena_alloc(a, rank_of(f), factors_length(f) * sizeof(float), err),
                   extent(&f->down, 0),
                   row_length(&f->down),
                   kernel_taps(&f->core.type.shape)};
    if (!job.core || !job.down || !job.folded) return false;
    pool_run(threads, rank_of(f), fold_row, &job);
    *right = (tensor_view){{DTYPE_F32, LAYOUT_PLAIN, SHAPE(rank_of(f), factors_length(f))}, job.folded};
    return true;
}

typedef struct {
    const float *left, *right; // without a right factor, the left is the matrix
    float *transposed;
    int64_t rows, rank, length;
} expansion;

static void expand_column(void *job, int64_t column, int thread) {
    const expansion *e = job;
    for (int64_t row = 0; row < e->rows; row++) {
        float sum = e->right ? 0 : e->left[row * e->length + column];
        for (int64_t r = 0; e->right && r < e->rank; r++)
            sum += e->left[row * e->rank + r] * e->right[r * e->length + column];
        e->transposed[column * e->rows + row] = sum;
    }
}

float *factors_expand(const factors *f, arena *a, pool *threads, gesso_error *err) {
    expansion job = {read_floats(&f->up, a, err), .rows = extent(&f->up, 0), rank_of(f), factors_length(f)};
    tensor_view right;
    if (!job.left || !(job.transposed = arena_alloc(a, job.rows, job.length * sizeof(float), err)) ||
        !right_factor(f, &right, a, threads, err) || (present(&right) && !(job.right = read_floats(&right, a, err))))
        return NULL;
    pool_run(threads, job.length, expand_column, &job);
    return job.transposed;
}

typedef struct {
    tensor_view right;
    float *down; // at this term's first row
    int64_t rank, inputs, taps;
} arranging;

static void arrange_row(void *job, int64_t row, int thread) {
    const arranging *a = job;
    const int64_t length = a->inputs * a->taps;
    float values[SEGMENT];
    for (int64_t first = 0, in = 0, tap = 0; first < length; first += SEGMENT) {
        const int64_t count = min64(SEGMENT, length - first);
        tensor_read(&a->right, row * length + first, count, DTYPE_F32, values);
        for (int64_t i = 0; i < count; i++) {
            a->down[((in / PANEL * a->taps + tap) * a->rank + row) * PANEL + in % PANEL] = values[i];
            if (++tap == a->taps) {
                tap = 0;
                in++;
            }
        }
    }
}

bool product_prepare(product *p, const shape *kernel, arena *a, pool *threads, gesso_error *err) {
    for (int i = 0; i < p->count; i++) p->rank += rank_of(p->terms[i].factors);
    arranging job = {.rank = p->rank, .inputs = shape_dim(kernel, 1), .taps = kernel_taps(kernel)};
    job.down = p->down = arena_alloc(a, p->rank, round_up(job.inputs, PANEL) * job.taps * sizeof(float), err);
    for (int i = 0; p->down && i < p->count; i++) {
        const factors *f = p->terms[i].factors;
        if (!right_factor(f, &job.right, a, threads, err)) return false;
        pool_run(threads, rank_of(f), arrange_row, &job);
        job.down += rank_of(f) * PANEL;
    }
    return p->down;
}

void product_up(const product *p, int64_t panel, float *up) {
    float values[SEGMENT];
    memset(up, 0, p->rank * PANEL * sizeof *up);
    for (const struct product_term *t = p->terms; t < p->terms + p->count; t++) {
        const tensor_view *left = &t->factors->up;
        const int64_t rank = rank_of(t->factors), total = min64(PANEL, extent(left, 0) - panel * PANEL) * rank;
        for (int64_t first = 0, out = 0, r = 0; first < total; first += SEGMENT) {
            const int64_t count = min64(SEGMENT, total - first);
            tensor_read(left, panel * PANEL * rank + first, count, DTYPE_F32, values);
            for (int64_t i = 0; i < count; i++) {
                up[r * PANEL + out] = t->scale * values[i];
                if (++r == rank) {
                    r = 0;
                    out++;
                }
            }
        }
        up += rank * PANEL;
    }
}
