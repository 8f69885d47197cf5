// Works one panel at a time, on lines of 16 outputs. Plain products, which are nearly all that people use, go from the
// stored weight to the merged one in a single pass of the kernel. The other kinds are first added up in fp32.
#include "runtime/patch.h"

#include "runtime/factors.h"
#include "runtime/pack.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef float line[PANEL];

// A patch that is no plain product, ready for use.
typedef struct {
    const weight_patch *patch;
    product products[2];
    const float *matrices[2]; // a Kronecker product's, transposed
    float *magnitudes;        // by input, they end up divided by the norms
    float *squares;           // by input: [panels][inputs]
} prepared_patch;

typedef struct {
    merger with;
    const tensor_view *to;
    const char *from;
    int64_t outputs, inputs, taps, lines; // the last is of a panel
    product plain;
    prepared_patch *others, *measured;
    int other_count;
    line *scratch;
    int64_t scratch_lines; // for each thread
    atomic_bool not_finite;
    arena memory;
} merging;

typedef struct {
    line *original, *total, *change, *spare, *up;
} workspace;

bool patch_fits(const weight_patch *p, const shape *weight) {
    const int64_t outputs = shape_dim(weight, 0), inputs = shape_dim(weight, 1), length = inputs * kernel_taps(weight);
    const factors *first = &p->terms[0], *second = &p->terms[1];
    if (present(&p->magnitude) && element_count(&p->magnitude) != (p->by_input ? inputs : outputs)) return false;
    if (p->kind == PATCH_KRONECKER) {
        const bool outer = present(&first->up);
        if (!factors_fit(second) || (outer ? !factors_fit(first) : present(&first->down))) return false;
        const int64_t rows = outer ? extent(&first->up, 0) : 1, columns = outer ? factors_length(first) : 1;
        return outputs % rows == 0 && inputs % columns == 0 && extent(&second->up, 0) == outputs / rows &&
               factors_length(second) == length / columns;
    }
    for (const factors *f = first; f <= (p->kind == PATCH_HADAMARD ? second : first); f++)
        if (!factors_fit(f) || !present(&f->down) || extent(&f->up, 0) != outputs || factors_length(f) != length)
            return false;
    return true;
}

static int64_t input_of(const merging *m, int64_t index) {
    return index / PANEL / m->taps * PANEL + index % PANEL;
}

static size_t panel_offset(const merging *m, int64_t panel) {
    return panel * m->lines * PANEL * dtype_size(m->to->type.dtype);
}

static workspace begin_panel(const merging *m, int64_t panel, int thread) {
    line *start = m->scratch + thread * m->scratch_lines;
    const int64_t lines = m->other_count ? m->lines : 0; // plain patches need only `up`
    const workspace w = {start, start + lines, start + 2 * lines, start + 3 * lines, start + 4 * lines};
    if (!m->other_count) return w;
    m->with.isa->add_low_rank(&(panel_update){.to = w.original,
                                              .from = m->from + panel_offset(m, panel),
                                              .from_half = m->to->type.dtype == DTYPE_F16,
                                              .blocks = m->lines / PANEL});
    return w;
}

// Adds the product to what `u` names.
static bool multiply(const merging *m, const product *p, int64_t panel, const workspace *w, panel_update u) {
    product_up(p, panel, *w->up);
    u.up = *w->up;
    u.down = p->down;
    u.rank = p->rank;
    u.blocks = m->lines / PANEL;
    return m->with.isa->add_low_rank(&u);
}

static void kronecker_change(const merging *m, const prepared_patch *p, int64_t panel, line *change) {
    const factors *inner = &p->patch->terms[1];
    const int64_t rows = extent(&inner->up, 0), inputs = factors_length(inner) / m->taps;
    const int64_t lanes = min64(PANEL, m->outputs - panel * PANEL);
    int64_t outer_row[PANEL], inner_row[PANEL];
    for (int i = 0; i < PANEL; i++) {
        outer_row[i] = (panel * PANEL + i) / rows;
        inner_row[i] = (panel * PANEL + i) % rows;
    }
    memset(change, 0, m->lines * sizeof(line));
    for (int64_t index = 0; index < m->lines; index++) {
        const int64_t in = input_of(m, index), tap = index / PANEL % m->taps;
        if (in >= m->inputs) continue;
        const float *a = p->matrices[0] + in / inputs * (m->outputs / rows);
        const float *b = p->matrices[1] + (in % inputs * m->taps + tap) * rows;
        for (int i = 0; i < lanes; i++) change[index][i] = p->patch->scale * a[outer_row[i]] * b[inner_row[i]];
    }
}

// Leaves D in w->change, or W + D for a patch with a magnitude.
static void work_out_change(const merging *m, const prepared_patch *p, int64_t panel, const workspace *w) {
    line *restrict change = w->change, *restrict spare = w->spare, *restrict original = w->original;
    if (p->patch->kind == PATCH_KRONECKER)
        kronecker_change(m, p, panel, change);
    else
        multiply(m, &p->products[0], panel, w, (panel_update){.to = change});
    if (p->patch->kind == PATCH_HADAMARD) {
        multiply(m, &p->products[1], panel, w, (panel_update){.to = spare});
        for (int64_t index = 0; index < m->lines; index++)
            for (int i = 0; i < PANEL; i++) change[index][i] *= spare[index][i];
    }
    for (int64_t index = 0; p->magnitudes && index < m->lines; index++)
        for (int i = 0; i < PANEL; i++) change[index][i] += original[index][i];
}

static float over_norm(float magnitude, double squares) {
    return (float)(magnitude / (sqrt(squares) + FLT_EPSILON));
}

static void measure_panel(void *job, int64_t panel, int thread) {
    const merging *m = job;
    const workspace w = begin_panel(m, panel, thread);
    float *squares = m->measured->squares + panel * round_up(m->inputs, PANEL);
    work_out_change(m, m->measured, panel, &w);
    for (int64_t index = 0; index < m->lines; index++) {
        float sum = 0;
        for (int i = 0; i < PANEL; i++) sum += w.change[index][i] * w.change[index][i];
        squares[input_of(m, index)] += sum;
    }
}

// An input's norm spans the panels. Their shares are added in order, whichever threads made them.
static bool measure_inputs(merging *m, prepared_patch *p, gesso_error *err) {
    const int64_t panels = ceil_div(m->outputs, PANEL), stride = round_up(m->inputs, PANEL);
    if (!(p->squares = arena_alloc(&m->memory, panels * stride, sizeof(float), err))) return false;
    m->measured = p;
    pool_run(m->with.threads, panels, measure_panel, m);
    for (int64_t in = 0; in < m->inputs; in++) {
        double sum = 0;
        for (int64_t panel = 0; panel < panels; panel++) sum += p->squares[panel * stride + in];
        p->magnitudes[in] = over_norm(p->magnitudes[in], sum);
    }
    return true;
}

// From W + D to the change that the magnitudes make.
static void rescale(const merging *m, const prepared_patch *p, int64_t panel, const workspace *w) {
    line *restrict change = w->change, *restrict original = w->original;
    line factor;
    if (!p->patch->by_input) {
        double squares[PANEL] = {0};
        for (int64_t index = 0; index < m->lines; index++)
            for (int i = 0; i < PANEL; i++) squares[i] += change[index][i] * change[index][i];
        for (int i = 0; i < PANEL; i++) factor[i] = over_norm(p->magnitudes[panel * PANEL + i], squares[i]);
    }
    for (int64_t index = 0; index < m->lines; index++) {
        for (int i = 0; p->patch->by_input && i < PANEL; i++) factor[i] = p->magnitudes[input_of(m, index)];
        for (int i = 0; i < PANEL; i++) change[index][i] = change[index][i] * factor[i] - original[index][i];
    }
}

static void add_others(const merging *m, int64_t panel, const workspace *w) {
    line *restrict total = memcpy(w->total, w->original, m->lines * sizeof(line));
    for (const prepared_patch *p = m->others; p < m->others + m->other_count; p++) {
        const float strength = p->patch->strength;
        work_out_change(m, p, panel, w);
        if (p->magnitudes) rescale(m, p, panel, w);
        for (int64_t index = 0; index < m->lines; index++)
            for (int i = 0; i < PANEL; i++) total[index][i] += strength * w->change[index][i];
    }
}

static void merge_panel(void *job, int64_t panel, int thread) {
    merging *m = job;
    const workspace w = begin_panel(m, panel, thread);
    const bool halves = m->to->type.dtype == DTYPE_F16;
    panel_update u = {(char *)m->to->data + panel_offset(m, panel), m->from + panel_offset(m, panel), halves, halves};
    if (m->other_count) {
        add_others(m, panel, &w);
        u.from = w.total;
        u.from_half = false;
    }
    if (!multiply(m, &m->plain, panel, &w, u)) atomic_store(&m->not_finite, true);
}

static bool prepare_other(merging *m, const weight_patch *patch, prepared_patch *p, gesso_error *err) {
    static const float one = 1;
    p->patch = patch;
    for (int i = 0; i < (patch->kind == PATCH_PRODUCT ? 1 : 2); i++) {
        const factors *f = &patch->terms[i];
        if (patch->kind == PATCH_KRONECKER) {
            p->matrices[i] = present(&f->up) ? factors_expand(f, &m->memory, m->with.threads, err) : &one;
            if (!p->matrices[i]) return false;
            continue;
        }
        const struct product_term term = {f, i ? 1 : patch->scale};
        p->products[i] = (product){arena_copy(&m->memory, &term, sizeof term, err), 1};
        if (!p->products[i].terms ||
            !product_prepare(&p->products[i], &m->to->type.shape, &m->memory, m->with.threads, err))
            return false;
    }
    if (!present(&patch->magnitude)) return true;
    const int64_t count = element_count(&patch->magnitude);
    p->magnitudes = arena_alloc(&m->memory, round_up(count, PANEL), sizeof(float), err);
    if (p->magnitudes) tensor_read(&patch->magnitude, 0, count, DTYPE_F32, p->magnitudes);
    return p->magnitudes;
}

static bool prepare(merging *m, const weight_patch *list, gesso_error *err) {
    int count = 0;
    for (const weight_patch *p = list; p; p = p->next) count++;
    if (!(m->plain.terms = arena_alloc(&m->memory, count, sizeof *m->plain.terms, err)) ||
        !(m->others = arena_alloc(&m->memory, count, sizeof *m->others, err)))
        return false;
    for (const weight_patch *p = list; p; p = p->next) {
        if (!factors_fetch(&p->terms[0], err) || !factors_fetch(&p->terms[1], err))
            return FAIL_WITHIN(err, "%s", p->origin);
        if (p->kind == PATCH_PRODUCT && !present(&p->magnitude))
            m->plain.terms[m->plain.count++] = (struct product_term){&p->terms[0], p->scale * p->strength};
        else if (!prepare_other(m, p, &m->others[m->other_count++], err))
            return false;
    }
    if (!product_prepare(&m->plain, &m->to->type.shape, &m->memory, m->with.threads, err)) return false;

    int64_t rank = m->plain.rank;
    for (const prepared_patch *p = m->others; p < m->others + m->other_count; p++)
        rank = max64(rank, max64(p->products[0].rank, p->products[1].rank));
    m->scratch_lines = rank + 1 + (m->other_count ? 4 * m->lines : 0);
    char *room = arena_alloc(&m->memory, pool_size(m->with.threads) * m->scratch_lines + 1, sizeof(line), err);
    if (room) m->scratch = (line *)(room + -(uintptr_t)room % CACHE_LINE);
    return room;
}

static bool merge_panels(const weight_patch *list, const tensor_view *to, const void *from, const char *name,
                         merger with, gesso_error *err) {
    merging m = {with, to, from, extent(to, 0), extent(to, 1), kernel_taps(&to->type.shape)};
    const char *origin = list->origin, *others = list->next ? " and the other LoRAs" : "";
    m.lines = round_up(m.inputs, PANEL) * m.taps;
    bool ok = prepare(&m, list, err);
    for (prepared_patch *p = m.others; ok && p < m.others + m.other_count; p++)
        ok = !p->magnitudes || !p->patch->by_input || measure_inputs(&m, p, err);
    if (ok) pool_run(with.threads, ceil_div(m.outputs, PANEL), merge_panel, &m);
    for (const weight_patch *p = list; p; p = p->next) {
        factors_evict(&p->terms[0]);
        factors_evict(&p->terms[1]);
    }
    arena_free(&m.memory);
    if (!ok || !atomic_load(&m.not_finite)) return ok;
    return FAIL(err, GESSO_NOT_FINITE,
                "with %s%s, the weight %s holds NaN or values too large for %s; the file is damaged, or too strong",
                origin, others, name, dtype_name(to->type.dtype));
}

bool patches_merge(const weight_patch *list, const tensor_view *to, const void *from, const char *name, merger m,
                   gesso_error *err) {
    if (to->type.layout == LAYOUT_PANELS) return merge_panels(list, to, from, name, m, err);
    // Vectors and tables, which few files change, go through panels and back.
    const shape matrix = SHAPE(extent(to, 0), element_count(to) / extent(to, 0));
    const tensor_view plain = {{to->type.dtype, LAYOUT_PLAIN, matrix}, (void *)from};
    tensor_view packed = {{to->type.dtype, LAYOUT_PANELS, matrix}};
    const bool ok = (packed.data = allocate(type_bytes(&packed.type), 1, err)) &&
                    pack_weight(&packed, &plain, name, m.threads, err) &&
                    merge_panels(list, &packed, packed.data, name, m, err);
    if (ok) tensor_read(&packed, 0, element_count(to), to->type.dtype, to->data);
    free(packed.data);
    return ok;
}
