#include "api/api.h"

#include "backends/cpu/cpu.h"
#include "base/machine.h"

bool gesso_device_get(size_t index, gesso_device *out) {
    bool usable;
    const instruction_set *set = out && index < INT32_MAX ? cpu_instruction_set((int)index, &usable) : NULL;
    if (!set) return false;
    const gesso_device found = {sizeof found,   cpu_backend.name, set->name,     usable,
                                usable_cores(), cache_bytes(2),   cache_bytes(3)};
    write_options(out, out->size, &found);
    return true;
}

gesso_status gesso_measure_peak(gesso_model *m, double *flops_per_second, gesso_error *error) {
    gesso_error err;
    const bool valid = require(m, "model", &err) && require(flops_per_second, "place for the result", &err);
    pool *threads = valid ? pool_create(m->options.target.threads, &err) : NULL;
    if (threads) *flops_per_second = cpu_measure_peak(&m->options.target, threads);
    const gesso_status status = conclude(threads, &err, error);
    pool_destroy(threads);
    return status;
}
