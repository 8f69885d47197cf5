#include "runtime/pack.h"

#include "backends/cpu/cpu.h"

#include <stdatomic.h>

enum { SEGMENT = 512, PLAIN_PIECE = 1 << 16 };

typedef struct {
    const tensor_view *to, *from;
    const instruction_set *host;
    atomic_bool not_finite;
} packing;

static bool halves_are_finite(const half *values, int64_t count) {
    half carries = 0; // adding one to an exponent of all ones carries into the sign
    for (int64_t i = 0; i < count; i++) carries |= (half)((values[i] & 0x7c00) + 0x400);
    return carries < 0x8000;
}

static void narrow(const packing *p, half *to, int64_t first, int64_t count) {
    const tensor_view *from = p->from;
    if (from->type.dtype == DTYPE_F32 && from->type.layout == LAYOUT_PLAIN &&
        (uintptr_t)from->data % sizeof(float) == 0) {
        p->host->narrow(to, (const float *)from->data + first, count);
        return;
    }
    float wide[SEGMENT];
    for (int64_t done = 0; done < count; done += SEGMENT) {
        const int64_t length = min64(SEGMENT, count - done);
        tensor_read(from, first + done, length, DTYPE_F32, wide);
        p->host->narrow(to + done, wide, length);
    }
}

static void convert(packing *p, void *to, int64_t first, int64_t count) {
    const dtype to_type = p->to->type.dtype;
    if (to_type == DTYPE_F16 && p->from->type.dtype != DTYPE_F16)
        narrow(p, to, first, count);
    else
        tensor_read(p->from, first, count, to_type, to);
    if (to_type == DTYPE_F16 && !halves_are_finite(to, count)) atomic_store(&p->not_finite, true);
}

static int64_t stored_count(const tensor_view *v) {
    return (int64_t)type_bytes(&v->type) / dtype_size(v->type.dtype);
}

static void convert_piece(void *job, int64_t piece, int thread) {
    packing *p = job;
    const int64_t first = piece * PLAIN_PIECE;
    convert(p, (char *)p->to->data + first * dtype_size(p->to->type.dtype), first,
            min64(PLAIN_PIECE, stored_count(p->to) - first));
}

INLINE void pack_panel_of(packing *p, int64_t panel, const size_t size) {
    const int64_t inputs = extent(p->to, 1), taps = kernel_taps(&p->to->type.shape), length = inputs * taps;
    const int64_t outputs = min64(PANEL, extent(p->to, 0) - panel * PANEL);
    const size_t panel_bytes = round_up(inputs, PANEL) * taps * PANEL * size;
    char *to = (char *)p->to->data + panel * panel_bytes;
    _Alignas(float) char rows[PANEL][SEGMENT * sizeof(float) + CACHE_LINE];
    if (outputs < PANEL) memset(rows, 0, sizeof rows);
    if (inputs % PANEL) memset(to, 0, panel_bytes);

    for (int64_t first = 0, in = 0, tap = 0; first < length; first += SEGMENT) {
        const int64_t count = min64(SEGMENT, length - first);
        for (int64_t out = 0; out < outputs; out++)
            convert(p, rows[out], (panel * PANEL + out) * length + first, count);
        for (int64_t i = 0; i < count; i++) {
            char *line = to + ((in / PANEL * taps + tap) * PANEL + in % PANEL) * PANEL * size;
#pragma GCC unroll 16
            for (int out = 0; out < PANEL; out++) memcpy(line + out * size, rows[out] + i * size, size);
            if (++tap == taps) {
                tap = 0;
                in++;
            }
        }
    }
}

static void pack_panel(void *job, int64_t panel, int thread) {
    packing *p = job;
    if (p->to->type.dtype == DTYPE_F16)
        pack_panel_of(p, panel, sizeof(half));
    else
        pack_panel_of(p, panel, sizeof(float));
}

bool pack_weight(const tensor_view *to, const tensor_view *from, const char *name, pool *threads, gesso_error *err) {
    if (!tensor_fetch(from, err)) return FAIL_WITHIN(err, "the weight %s", name);
    // What is in panels already is copied as it lies.
    const bool packed = from->type.layout == LAYOUT_PANELS;
    const tensor_view flat = {{from->type.dtype, LAYOUT_PLAIN, SHAPE(stored_count(to))}, from->data};
    packing p = {.to = to, .from = packed ? &flat : from};
    bool usable = false;
    for (int i = 0; !usable; i++) p.host = cpu_instruction_set(i, &usable);
    if (packed || to->type.layout == LAYOUT_PLAIN)
        pool_run(threads, ceil_div(stored_count(to), PLAIN_PIECE), convert_piece, &p);
    else
        pool_run(threads, ceil_div(extent(to, 0), PANEL), pack_panel, &p);
    if (!atomic_load(&p.not_finite)) return true;
    return FAIL(err, GESSO_NOT_FINITE, "the weight %s holds NaN or infinity%s", name,
                dtype_size(from->type.dtype) > 1 && from->type.dtype != DTYPE_F16
                    ? ", or values too large for fp16, which --precision fp32 would keep"
                    : "");
}
