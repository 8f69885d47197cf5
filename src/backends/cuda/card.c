// Finding and opening a card, its memory, and the table of the back end.
#include "backends/cuda/routines.h"

#include <stdio.h>
#include <stdlib.h>

enum { LEAST_GENERATION = 75 };

extern __attribute__((visibility("hidden"))) const uint8_t cuda_module[], cuda_module_end[];

static bool describe(const char *which, int threads, target *t, gesso_error *err) {
    nvidia api = {0};
    CUdevice handle;
    int count, major, minor;
    size_t memory;
    *t = (target){&cuda_backend, "cuda", .number = which ? (int)strtol(which, NULL, 10) : 0};
    if (!open_driver(&api, err) || !driver_ok(&api, api.cuDeviceGetCount(&count), "count the cards", err)) return false;
    if (t->number >= count)
        return FAIL(err, GESSO_NOT_FOUND, "there is no cuda:%d; CUDA sees %d card%s", t->number, count,
                    count == 1 ? "" : "s");
    CUresult result = api.cuDeviceGet(&handle, t->number);
    if (!result) result = api.cuDeviceGetName(t->title, sizeof t->title - 1, handle);
    if (!result) result = api.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
    if (!result) result = api.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
    if (!result) result = api.cuDeviceTotalMem(&memory, handle);
    if (result) return driver_ok(&api, result, "describe the card", err);
    t->generation = 10 * major + minor;
    t->memory_bytes = (int64_t)memory;
    return t->generation >= LEAST_GENERATION ||
           FAIL(err, GESSO_UNSUPPORTED, "the %s is sm_%d, and gesso needs sm_%d or later", t->title, t->generation,
                LEAST_GENERATION);
}

static const kernel *select_kernel(const target *t, const op_call *call) {
    const kernel *const lists[] = {MOVING_KERNELS, MEASURING_KERNELS, PRODUCT_KERNELS, NULL};
    for (const kernel *const *list = lists; *list; list++)
        for (const kernel *k = *list; k->name; k++)
            if (k->op == call->op && (!k->accepts || k->accepts(call))) return k;
    return NULL;
}

card *card_enter(const device *d) {
    card *c = (card *)d;
    if (!CALL(c, "use the card", cuCtxPushCurrent, c->context)) c->entry_failed = true;
    return c;
}

bool card_leave(card *c, gesso_error *err) {
    const bool ok = card_ok(c);
    if (!c->entry_failed) c->api.cuCtxPopCurrent(&(CUcontext){0});
    if (!ok && err) *err = c->problem;
    c->problem.status = GESSO_OK;
    c->entry_failed = false;
    return ok;
}

bool card_wait(card *c) {
    return CALL(c, "finish its work", cuStreamSynchronize, c->stream);
}

// Even after a problem, nothing that is queued may outlive the memory that it uses.
static card *enter_to_destroy(device *d) {
    card *c = card_enter(d);
    if (c->stream) card_wait(c);
    return c;
}

static void close_card(device *d) {
    card *c = (card *)d;
    if (c->context) {
        enter_to_destroy(d);
        free_routines(c);
        if (c->module) c->api.cuModuleUnload(c->module);
        if (c->own_stream) c->api.cuStreamDestroy(c->own_stream);
        card_leave(c, NULL);
        c->api.cuDevicePrimaryCtxRelease(c->handle);
    }
    free(c);
}

static bool load_kernels(card *c, gesso_error *err) {
    static const char *const NAMES[] = {
#define KERNEL(name, arguments) #name,
#include "backends/cuda/kernels/kernels.def"
#undef KERNEL
    };
    card_enter(&c->base);
    if (CALL(c, "make a stream", cuStreamCreate, &c->own_stream, CU_STREAM_NON_BLOCKING)) c->stream = c->own_stream;
    bool ok = CALL(c, "load gesso's kernels", cuModuleLoadData, &c->module, cuda_module);
    for (int i = 0; ok && i < KERNEL_COUNT; i++)
        ok = CALL(c, "find a kernel", cuModuleGetFunction, &c->kernels[i], c->module, NAMES[i]);
    return card_leave(c, err);
}

// The kernels' hash tells apart two builds of one version.
static void name_software(card *c) {
    uint32_t hash = 0;
    for (const uint8_t *byte = cuda_module; byte < cuda_module_end; byte++) hash = (hash ^ *byte) * 16777619u;
    snprintf(c->base.software, sizeof c->base.software, "gesso %s (%08x), CUDA %d, cuBLASLt %zu, cuDNN %zu",
             GESSO_VERSION, hash, c->api.driver_version, c->api.cublaslt_version, c->api.cudnn_version);
}

// The primary context is the one that the caller's own buffers and streams are in.
static device *open_card(const target *t, pool *host_threads, const observer *o, gesso_error *err) {
    card *c = allocate(1, sizeof *c, err);
    if (!c) return NULL;
    c->base = (device){*t, host_threads, o};
    c->choices.file = "cuda-choices.txt";
    if (open_driver(&c->api, err) && open_libraries(&c->api, o, err) &&
        driver_ok(&c->api, c->api.cuDeviceGet(&c->handle, t->number), "find the card", err) &&
        driver_ok(&c->api, c->api.cuDevicePrimaryCtxRetain(&c->context, c->handle), "open the card", err) &&
        load_kernels(c, err)) {
        name_software(c);
        return &c->base;
    }
    close_card(&c->base);
    return NULL;
}

// If it cannot be told, allocating will say why.
static int64_t available(device *d) {
    card *c = card_enter(d);
    size_t free_bytes, total;
    const bool known = CALL(c, "measure its memory", cuMemGetInfo, &free_bytes, &total);
    card_leave(c, NULL);
    return known ? (int64_t)free_bytes : d->target.memory_bytes;
}

static void *alloc_memory(device *d, size_t size, gesso_error *err) {
    card *c = card_enter(d);
    CUdeviceptr address = 0;
    const bool ok = CALL(c, "allocate", cuMemAlloc, &address, size ? size : 1);
    card_leave(c, err);
    return ok ? (void *)address : NULL; // NOLINT(performance-no-int-to-ptr)
}

static void release_memory(device *d, void *memory, size_t size) {
    card *c = enter_to_destroy(d);
    c->api.cuMemFree((CUdeviceptr)memory);
    card_leave(c, NULL);
}

static bool upload(device *d, void *to, const void *from, size_t size, gesso_error *err) {
    card *c = card_enter(d);
    if (size && CALL(c, "copy to the card", cuMemcpyHtoDAsync, (CUdeviceptr)to, from, size, c->stream)) card_wait(c);
    return card_leave(c, err);
}

static bool download(device *d, void *to, const void *from, size_t size, gesso_error *err) {
    card *c = card_enter(d);
    if (size && CALL(c, "copy from the card", cuMemcpyDtoHAsync, to, (CUdeviceptr)from, size, c->stream)) card_wait(c);
    return card_leave(c, err);
}

static bool copy(device *d, const tensor_view *to, const tensor_view *from, gesso_error *err) {
    card *c = card_enter(d);
    const shape *s = &from->type.shape;
    if (from->type.layout == LAYOUT_QUADS && to->type.layout == LAYOUT_ROWS)
        launch_unpack_levels(c, to, from);
    else if (from->type.layout == LAYOUT_PANELS)
        launch_kernel(
            c, KERNEL_unpack, grid_for(shape_count(s)),
            &(unpack_args){numbers_of(from), numbers_of(to), (int)s->dims[0], (int)kernel_taps(s), (int)s->dims[1]});
    else if (from->type.dtype != to->type.dtype)
        launch_copy(c, s, spread(&(tensor_view){{to->type.dtype, .shape = *s}, to->data}, s), spread(from, s));
    else if (shape_count(s))
        (void)CALL(c, "copy", cuMemcpyDtoDAsync, (CUdeviceptr)to->data, (CUdeviceptr)from->data,
                   type_bytes(&from->type), c->stream);
    return card_leave(c, err);
}

static bool use_stream(device *d, void *stream, gesso_error *err) {
    card *c = card_enter(d);
    CUstream wanted = stream ? stream : c->own_stream;
    if (wanted != c->stream) card_wait(c);
    c->stream = wanted;
    return card_leave(c, err);
}

static bool wait_for_card(device *d, gesso_error *err) {
    card *c = card_enter(d);
    card_wait(c);
    return card_leave(c, err);
}

const backend cuda_backend = {
    .name = "cuda",
    .describe = describe,
    .select = select_kernel,
    .open = open_card,
    .close = close_card,
    .available = available,
    .alloc = alloc_memory,
    .release = release_memory,
    .upload = upload,
    .download = download,
    .copy = copy,
    .use_stream = use_stream,
    .prepare = prepare_program,
    .launch = launch_program,
    .wait = wait_for_card,
    .discard = discard_program,
    .kernel_name = program_kernel_name,
};
