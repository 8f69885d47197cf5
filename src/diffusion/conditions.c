#include "diffusion/conditions.h"

#include <math.h>
#include <stdlib.h>

// What the refiner is asked to steer away from, and toward. These are diffusers' defaults, and Stability's.
static const float PLAIN_SCORE = 2.5f, FINE_SCORE = 6;

void condition_shapes(const model *m, const picture_conditions *c, shape *shapes) {
    const network *n = &m->parts[PART_UNET].network;
    for (int i = UNET_CONDITIONS; i < n->input_count; i++) {
        shape *s = &shapes[i - UNET_CONDITIONS];
        *s = n->inputs[i].shape;
        s->dims[0] = s->dims[0] == ONE_OR_BATCH ? 1 : c->text->prompts;
        if (n->inputs[i].length) s->dims[1] = c->text->length;
    }
}

static bool write_time_ids(const family *f, const picture_conditions *c, session *s, int input, gesso_error *err) {
    float ids[MAX_PROMPTS * MAX_TIME_IDS], *next = ids;
    for (int prompt = 0; prompt < c->text->prompts; prompt++) {
        const float values[] = {[ID_HEIGHT] = (float)c->height,
                                [ID_WIDTH] = (float)c->width,
                                [ID_CROP] = 0,
                                [ID_AESTHETIC_SCORE] = prompt == c->text->prompts - 1 ? FINE_SCORE : PLAIN_SCORE};
        for (int i = 0; i < f->time_id_count; i++) *next++ = values[f->time_ids[i]];
    }
    return session_write(s, input, DTYPE_F32, ids, err);
}

// Sines, then cosines. Rounded where PyTorch rounds, since the angles reach many thousands.
static bool write_embedded_guidance(int width, float guidance, session *s, int input, gesso_error *err) {
    const int pairs = width / 2;
    const float spacing = logf(10000) / (float)(pairs - 1), scale = (guidance - 1) * 1000;
    float *waves = allocate(width, sizeof(float), err);
    for (int i = 0; waves && i < pairs; i++) {
        const double angle = scale * (float)exp((double)((float)i * -spacing));
        waves[i] = (float)sin(angle);
        waves[pairs + i] = (float)cos(angle);
    }
    const bool ok = waves && session_write(s, input, DTYPE_F32, waves, err);
    free(waves);
    return ok;
}

static bool write_condition(const model *m, const picture_conditions *c, condition kind, session *s, int input,
                            gesso_error *err) {
    switch (kind) {
    case CONTEXT: return session_write(s, input, DTYPE_F32, c->text->context, err);
    case POOLED_TEXT: return session_write(s, input, DTYPE_F32, c->text->pooled, err);
    case TIME_IDS: return write_time_ids(m->family, c, s, input, err);
    case EMBEDDED_GUIDANCE: return write_embedded_guidance(m->unet.guidance_width, c->guidance, s, input, err);
    default:
        return FAIL(err, GESSO_UNSUPPORTED, "%s needs a class label, which a prompt does not give", m->source.name);
    }
}

bool write_conditions(const model *m, const picture_conditions *c, session *s, int first_input, gesso_error *err) {
    for (condition kind = 0; kind < CONDITION_COUNT; kind++)
        if (unet_takes(&m->unet, kind) && !write_condition(m, c, kind, s, first_input++, err)) return false;
    return true;
}
