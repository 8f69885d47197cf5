#include "models/convert.h"

bool check_convertible(const model *m, gesso_error *err) {
    const bool encodes = m->parts[PART_TEXT_ENCODER].present || m->parts[PART_TEXT_ENCODER_2].present;
    if (!encodes || !m->family->raw_states || m->clip_skip == m->family->clip_skip) return true;
    return FAIL(err, GESSO_INVALID_ARGUMENT,
                "a clip skip of %d cannot be baked into %s, whose pooled text needs every layer; leave it out",
                m->clip_skip, m->family->title);
}
