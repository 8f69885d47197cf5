#include "diffusion/encode_picture.h"

#include "imaging/mask.h"

#include <math.h>
#include <stdlib.h>

// As diffusers clamps it.
static const float LEAST_LOG_VARIANCE = -30, GREATEST_LOG_VARIANCE = 20;

bool picture_planes(const raster *picture, float black, planes *out, gesso_error *err) {
    const size_t area = raster_area(picture);
    if (!planes_create(out, RGB, picture->height, picture->width, err)) return false;
    for (size_t i = 0; i < area; i++)
        for (int c = 0; c < RGB; c++)
            out->values[c * area + i] = (float)picture->pixels[i * RGB + c] / WHITE * (1 - black) + black;
    return true;
}

bool encode_picture_check(const picture_encoder *e, int width, int height, gesso_error *err) {
    return session_can_run(e->session, e->network, &(input_shapes){{SHAPE(1, RGB, height, width)}}, err);
}

bool encode_picture(const picture_encoder *e, const raster *picture, const raster *hole, planes *moments,
                    gesso_error *err) {
    const int cell = vae_pixels_per_cell(e->vae);
    const input_shapes shapes = {{SHAPE(1, RGB, picture->height, picture->width)}};
    planes pixels = {0};
    report_progress(e->observer, GESSO_STAGE_ENCODE_PICTURE, e->network->name, 0, 1);
    bool ok = picture_planes(picture, -1, &pixels, err) &&
              planes_create(moments, 2 * e->vae->latent_channels, picture->height / cell, picture->width / cell, err);
    for (size_t i = 0; ok && hole && i < planes_size(&pixels); i++)
        if (is_marked(hole->pixels[i % raster_area(hole)])) pixels.values[i] = 0;
    ok = ok && session_run_once(e->session, e->network, &shapes, pixels.values, moments->values, err);
    if (ok) report_progress(e->observer, GESSO_STAGE_ENCODE_PICTURE, e->network->name, 1, 1);
    free(pixels.values);
    return ok;
}

void draw_latents(const vae_config *vae, const planes *moments, noise_source *noise, float *latents) {
    const size_t size = planes_size(moments) / 2;
    if (noise) noise_fill(noise, latents, (int64_t)size);
    for (size_t i = 0; i < size; i++) {
        const float log_variance = fminf(fmaxf(moments->values[size + i], LEAST_LOG_VARIANCE), GREATEST_LOG_VARIANCE);
        const float offset = noise ? latents[i] * expf(log_variance / 2) : 0;
        latents[i] = (moments->values[i] + offset - vae->shift) * vae->scale;
    }
}
