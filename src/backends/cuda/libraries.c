#include "backends/cuda/libraries.h"

#include "base/file.h"
#include "base/library.h"
#include "base/machine.h"
#include "base/text.h"

#define SPELLED(name) #name
#define SPELLING(name) SPELLED(name) // after cuda.h has renamed it to its current version
#define ENTRY(name) {SPELLING(name), offsetof(nvidia, name)},
#define IGNORED(name)

enum { LEAST_CUDNN = 90000 };

typedef struct {
    const char *name;
    size_t offset;
} entry;

static const entry DRIVER_FUNCTIONS[] = {
#define DRIVER ENTRY
#define CUBLASLT IGNORED
#define CUDNN IGNORED
#include "backends/cuda/functions.def"
    {0}};
static const entry CUBLASLT_FUNCTIONS[] = {
#define DRIVER IGNORED
#define CUBLASLT ENTRY
#define CUDNN IGNORED
#include "backends/cuda/functions.def"
    {0}};

// Gives the name of the first that it lacks, or NULL.
static const char *find_functions(nvidia *api, void *library, const entry *e) {
    for (; e->name; e++) {
        void *found = library_symbol(library, e->name);
        if (!found) break;
        memcpy((char *)api + e->offset, &found, sizeof found);
    }
    return e->name;
}

static gesso_status status_of(CUresult failure) {
    switch (failure) {
    case CUDA_ERROR_OUT_OF_MEMORY: return GESSO_OUT_OF_MEMORY;
    case CUDA_ERROR_NO_DEVICE: return GESSO_NOT_FOUND;
    default: return GESSO_DEVICE_ERROR;
    }
}

bool driver_ok(const nvidia *api, CUresult result, const char *doing, gesso_error *err) {
    const char *words = NULL;
    if (result == CUDA_SUCCESS) return true;
    api->cuGetErrorString(result, &words);
    return FAIL(err, status_of(result), "CUDA could not %s: %s (error %d)", doing, words ? words : "unknown", result);
}

bool open_driver(nvidia *api, gesso_error *err) {
    const char *reason;
    void *library = library_open("libcuda.so.1", &reason);
    if (!library) return FAIL(err, GESSO_NOT_FOUND, "NVIDIA's driver is not installed: %s", reason);
    const char *missing = find_functions(api, library, DRIVER_FUNCTIONS);
    const CUresult told = api->cuDriverGetVersion ? api->cuDriverGetVersion(&api->driver_version) : CUDA_SUCCESS;
    if (!missing && !driver_ok(api, told, "tell its version", err)) return false;
    if (missing || api->driver_version / 1000 < CUDA_VERSION / 1000)
        return FAIL(
            err, GESSO_UNSUPPORTED,
            "NVIDIA's driver is for CUDA %d.%d, and this gesso needs %d; update the driver, or build gesso with an "
            "older toolkit",
            api->driver_version / 1000, api->driver_version % 1000 / 10, CUDA_VERSION / 1000);
    return driver_ok(api, api->cuInit(0), "start", err);
}

// Leaves *library NULL if it is not installed, or the variable says "none".
static bool open_optional(const char *variable, const char *const *names, void **library, const observer *o,
                          gesso_error *err) {
    const char *chosen = environment(variable), *reason;
    file_path in_toolkit;
    *library = NULL;
    if (chosen)
        return same_string(chosen, "none") || (*library = library_open(chosen, &reason)) ||
               FAIL(err, GESSO_UNSUPPORTED, "%s: %s", variable, reason);
    for (const char *const *name = names; *name && !*library; name++)
        if (!(*library = library_open(*name, &reason)) &&
            path_format(&in_toolkit, err, "/usr/local/cuda/lib64/%s", *name))
            *library = library_open(in_toolkit.chars, &reason);
    if (!*library)
        report(o, GESSO_LOG_WARNING, "%s was not found, so slower kernels will run; install it, or put its path in %s",
               *names, variable);
    return true;
}

static bool open_cublaslt(nvidia *api, const observer *o, gesso_error *err) {
    void *library;
    if (!open_optional("GESSO_CUBLASLT", (const char *[]){"libcublasLt.so." SPELLING(CUBLAS_VER_MAJOR), NULL}, &library,
                       o, err))
        return false;
    const char *missing = library ? find_functions(api, library, CUBLASLT_FUNCTIONS) : NULL;
    if (missing)
        return FAIL(err, GESSO_UNSUPPORTED, "cuBLASLt lacks %s; install that of CUDA %d", missing, CUBLAS_VER_MAJOR);
    if (library) api->cublaslt_version = api->cublasLtGetVersion();
    return true;
}

#ifdef GESSO_CUDNN
static const entry CUDNN_FUNCTIONS[] = {
#define DRIVER IGNORED
#define CUBLASLT IGNORED
#define CUDNN ENTRY
#include "backends/cuda/functions.def"
    {0}};

static bool open_cudnn(nvidia *api, const observer *o, gesso_error *err) {
    void *library;
    if (!open_optional("GESSO_CUDNN", (const char *[]){"libcudnn.so.9", "libcudnn.so.8", NULL}, &library, o, err))
        return false;
    if (!library) return true;
    const char *missing = find_functions(api, library, CUDNN_FUNCTIONS);
    const size_t version = api->cudnnGetVersion ? api->cudnnGetVersion() : 0;
    if (missing && (!version || version >= LEAST_CUDNN))
        return FAIL(err, GESSO_UNSUPPORTED,
                    "cuDNN lacks %s; install it afresh, or set GESSO_CUDNN=none to run slower without it", missing);
    if (version < LEAST_CUDNN)
        return FAIL(
            err, GESSO_UNSUPPORTED,
            "cuDNN %zu.%zu is too old; install 9.13.1 or later, or set GESSO_CUDNN=none to run slower without it",
            version / 1000, version % 1000 / 100);
    api->cudnn_version = version;
    return true;
}
#else
static bool open_cudnn(nvidia *api, const observer *o, gesso_error *err) {
    report(o, GESSO_LOG_WARNING, "this gesso was built without cuDNN's headers, so slower kernels will run");
    return true;
}
#endif

bool open_libraries(nvidia *api, const observer *o, gesso_error *err) {
    return open_cudnn(api, o, err) && open_cublaslt(api, o, err);
}
