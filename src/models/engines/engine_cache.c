#include "models/engines/engine_cache.h"

#include "formats/engine_file.h"
#include "models/engines/engine.h"
#include "models/engines/engine_write.h"
#include "models/probe.h"
#include "models/summary.h"
#include "runtime/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

typedef struct {
    char chars[17];
} fingerprint;

static bool take_fingerprint(text *facts, fingerprint *f, gesso_error *err) {
    const bool ok = text_finish(facts, err);
    snprintf(f->chars, sizeof f->chars, "%016" PRIx64, XXH3_64bits(facts->chars, facts->length));
    text_free(facts);
    return ok;
}

// What was asked for. It names the engine's file, so a model that changes replaces its old engine.
static bool fingerprint_request(const model *m, const model_options *o, fingerprint *f, gesso_error *err) {
    text facts = {0};
    text_printf(&facts, "%d %d %d %d %d %u", ENGINE_VERSION, m->clip_skip, m->uses_ema, o->native_size, o->in_channels,
                o->control_pooling);
    const char *const named[] = {o->config, o->family, o->prediction, o->dims,
                                 m->source.stands_alone ? m->source.name : NULL};
    for (size_t i = 0; i < COUNT_OF(named); i++) text_printf(&facts, " %s", named[i] ? named[i] : "");
    for (const model_part *part = m->parts; part < m->parts + PART_COUNT; part++) {
        if (!part->present) continue;
        const network *n = &part->network;
        const char *root = part->source->files.root.chars;
        file_path absolute;
        text_printf(&facts, " %s %s %s ", n->name, dtype_name(part->weights.precision),
                    path_resolve(root, &absolute, err) ? absolute.chars : root);
        if (part->weights.precision == DTYPE_I8)
            text_printf(&facts, "%s %s ", part->int8.float_layers, o->calibration ? o->calibration : "");
        if (!n->profile.given) continue;
        print_shape_list(n, &n->profile.min, &facts);
        print_shape_list(n, &n->profile.opt, &facts);
        print_shape_list(n, &n->profile.max, &facts);
    }
    return take_fingerprint(&facts, f, err);
}

static void describe_files(const model_source *s, text *facts) {
    const path_facts whole = path_examine(s->files.root.chars);
    if (s->file.size) text_append(facts, whole.identity, sizeof whole.identity);
    for (part_id id = 0; id < PART_COUNT; id++) // a header has the checksum of all the others
        if (s->engines[id].size) text_append(facts, s->engines[id].data, ENGINE_HEADER_BYTES);
    for (const named_file *file = s->files.files; file < s->files.files + s->files.count; file++) {
        path_facts found = path_examine(folder_path(&s->files, file->name).chars);
        if (s->files.built_in) found.identity[0] = (int64_t)XXH3_64bits(file->content.data, file->content.size);
        text_printf(facts, "%s", file->name);
        text_append(facts, found.identity, sizeof found.identity);
    }
}

// The state of every file that was read.
static bool fingerprint_origin(const model *m, fingerprint *f, gesso_error *err) {
    text facts = {0};
    describe_files(&m->source, &facts);
    describe_files(&m->vae_source, &facts);
    for (int i = 0; i < TEXT_ENCODERS; i++) describe_files(&m->text_sources[i], &facts);
    for (int i = 0; i < CONTROL_PARTS; i++) describe_files(&m->control_sources[i], &facts);
    for (int i = 0; i < m->documents.count; i++) // an original config shows only here
        text_append(&facts, m->documents.items[i].content.data, m->documents.items[i].content.size);
    text_printf(&facts, "%d", m->prediction_unknown);
    if (m->calibration.count) text_printf(&facts, " %" PRIx64, m->calibration.checksum);
    return take_fingerprint(&facts, f, err);
}

static model *open_if_current(const char *path, const fingerprint *origin, const observer *o, gesso_error *err) {
    model *cached = model_open(path, &(model_options){.observer = o}, err);
    if (!cached || same_string(engine_origin(&cached->source), origin->chars)) return cached;
    model_close(cached);
    error_set(err, GESSO_IO_ERROR, "%s was replaced while it was being opened", path);
    return NULL;
}

static bool compile(model *m, const char *path, const fingerprint *origin, const session_options *options,
                    gesso_error *err) {
    const observer *o = &options->observer;
    model_summary summary;
    if (!probe_prediction(m, options, err) || !summarise_model(m, &summary, err)) return false;
    announce_model(m, &summary, true, o);
    report(o, GESSO_LOG_NOTE, "compiling %s into %s", m->source.name, path);
    pool *workers = pool_create(options->target.threads, err);
    const bool ok = workers && engine_write(m, path, origin->chars, workers, o, err);
    pool_destroy(workers);
    return ok;
}

model *engine_cache_open(model *m, const model_options *asked, const char *cache_folder, const session_options *options,
                         gesso_error *err) {
    const observer *o = &options->observer;
    fingerprint request, origin;
    file_path path, lock;
    if (!fingerprint_request(m, asked, &request, err) || !fingerprint_origin(m, &origin, err) ||
        !path_format(&path, err, "%s/%s.gesso", cache_folder, request.chars) ||
        !path_format(&lock, err, "%s/.%s.lock", cache_folder, request.chars))
        return NULL;
    model *cached = open_if_current(path.chars, &origin, o, err);
    int held;
    if (cached || !wait_for_lock(o, lock.chars, &held, err)) return cached;
    cached = open_if_current(path.chars, &origin, o, err); // whoever held the lock may have compiled it
    if (!cached && compile(m, path.chars, &origin, options, err)) cached = open_if_current(path.chars, &origin, o, err);
    file_unlock(held);
    return cached;
}
