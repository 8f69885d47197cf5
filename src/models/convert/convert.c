#include "models/convert/convert.h"

bool check_convertible(const model *m, gesso_error *err) {
    for (const model_part *part = m->parts; part < m->parts + PART_COUNT; part++)
        if (part->present && part->imported.graph)
            return FAIL(err, GESSO_UNSUPPORTED,
                        "the %s of %s is an ONNX graph; convert the checkpoint that it was made from",
                        part->network.name, part->source->name);
    if (m->vae.is_tiny)
        return FAIL(err, GESSO_UNSUPPORTED, "%s is a tiny autoencoder, which gesso compiles but does not convert",
                    m->source.name);
    const bool encodes = m->parts[PART_TEXT_ENCODER].present || m->parts[PART_TEXT_ENCODER_2].present;
    if (!encodes || !m->family->raw_states || m->clip_skip == m->family->clip_skip) return true;
    return FAIL(err, GESSO_INVALID_ARGUMENT,
                "a clip skip of %d cannot be baked into %s, whose pooled text needs every layer; leave it out",
                m->clip_skip, m->family->title);
}
