#include "diffusion/shortcuts.h"

#include "base/text.h"

#include <math.h>

enum { MAX_DOWNSAMPLING = 8, LARGE_MAP = 96 * 96 };

// The latents change more from step to step where the steps are few, or where each adds fresh noise, so less can be
// reused there. docs/fast.md has the measurements behind these.
static const struct pace {
    int least_steps, cache_interval, noisy_cache_interval;
    double guidance_end;
} PACES[] = {{20, 3, 2, 0.45}, {10, 2, 1, 0.45}, {5, 1, 1, 0.45}, {0, 1, 1, 1}};

bool shortcuts_check(const request *r, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    return check_range("start of guidance", o->guidance_start, 0, 1, err) &&
           (o->guidance_end < 0 || check_range("end of guidance", o->guidance_end, o->guidance_start, 1, err)) &&
           check_range("cache interval", o->cache_interval, 0, MAX_STEPS, err) &&
           check_range("cache depth", o->cache_depth, 0, MAX_FEATURES, err) &&
           check_range("token downsampling", o->token_downsampling, 0, MAX_DOWNSAMPLING, err) &&
           (o->taesd || !o->taesd_previews_only ||
            FAIL(err, GESSO_INVALID_ARGUMENT, "previews by TAESD need one; name it with --taesd"));
}

// Of any one pass.
static double fewest_steps(const request *r, const model *m) {
    const gesso_generate_options *o = &r->options;
    const double first = r->sampling.steps * (o->init_image && !m->family->upscales ? o->strength : 1);
    const int second = o->hires_steps && !r->sampling.sigmas ? o->hires_steps : r->sampling.steps;
    return o->hires_scale ? fmin(first, second * (as_a1111(r) ? 1 : o->hires_strength)) : first;
}

static bool adds_noise(const sampling *s) {
    return s->eta > 0 || same_string(s->sampler->name, "lcm");
}

// The first of the run's models whose UNet is an ONNX graph, or NULL.
static const model *with_imported_unet(const request *r, const model *m) {
    if (m->unet.imported) return m;
    return r->refiner && r->refiner->unet.imported ? r->refiner : NULL;
}

static void choose_fast(request *r, const model *m, int height, int width, const observer *to) {
    gesso_generate_options *o = &r->options;
    const struct pace *pace = PACES;
    while (fewest_steps(r, m) < pace->least_steps) pace++;
    if (o->guidance_end < 0 && !o->guidance_start && is_guided(r, m)) o->guidance_end = pace->guidance_end;
    const model *imported = with_imported_unet(r, m);
    if (imported) {
        report(to, GESSO_LOG_WARNING, "the UNet of %s is an ONNX graph, so --fast does without DeepCache and ToDo",
               imported->source.name);
        return;
    }
    if (!o->cache_interval)
        o->cache_interval = adds_noise(&r->sampling) ? pace->noisy_cache_interval : pace->cache_interval;
    if (!o->token_downsampling && unet_attended_tokens(&m->unet, height, width) >= LARGE_MAP) o->token_downsampling = 2;
}

static void announce(const gesso_generate_options *o, const observer *to) {
    char list[192] = "";
    if (o->guidance_start > 0) list_word(list, sizeof list, name_weight("guidance start %g", o->guidance_start).chars);
    if (o->guidance_end < 1) list_word(list, sizeof list, name_weight("guidance end %g", o->guidance_end).chars);
    if (o->cache_interval > 1)
        list_word(list, sizeof list,
                  name_weight("cache interval %d, cache depth %d", o->cache_interval, o->cache_depth).chars);
    if (o->token_downsampling > 1)
        list_word(list, sizeof list, name_weight("token downsampling %d", o->token_downsampling).chars);
    report(to, GESSO_LOG_NOTE, "fast: %s", *list ? list : "this run has nothing to spare");
}

static bool check_unet(const gesso_generate_options *o, const model *m, gesso_error *err) {
    if (o->cache_interval == 1 && o->token_downsampling == 1) return true;
    if (m->unet.imported)
        return FAIL(err, GESSO_UNSUPPORTED, "the UNet of %s is an ONNX graph, so it cannot do %s; use its checkpoint",
                    m->source.name,
                    o->cache_interval > 1 ? "DeepCache (--cache-interval)" : "ToDo (--token-downsampling)");
    const int skips = unet_feature_count(&m->unet) - 1;
    return o->cache_depth <= skips ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the cache depth is %d, but the UNet of %s has only %d skips",
                o->cache_depth, m->source.name, skips);
}

bool shortcuts_settle(request *r, const model *m, int height, int width, const observer *to, gesso_error *err) {
    gesso_generate_options *o = &r->options;
    if (o->fast) choose_fast(r, m, height, width, to);
    if (o->guidance_end < 0) o->guidance_end = 1;
    if (!o->cache_interval) o->cache_interval = 1;
    if (!o->token_downsampling) o->token_downsampling = 1;
    o->cache_depth = o->cache_interval > 1 ? (int)max64(o->cache_depth, 1) : 0;
    if (o->fast) announce(o, to);
    if (!is_guided(r, m) && (o->guidance_start > 0 || o->guidance_end < 1))
        report(to, GESSO_LOG_WARNING, "the start and end of guidance have no effect, since no step is guided");
    return check_unet(o, m, err) && (!r->refiner || check_unet(o, r->refiner, err));
}
