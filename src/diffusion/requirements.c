#include "diffusion/requirements.h"

#include "base/text.h"
#include "diffusion/text_reader.h"
#include "models/control_parts.h"

bool picture_needs(const model *m, part_id id) {
    return is_text_encoder(id) ? uses_encoder(m, id) : id == PART_UNET || id == PART_VAE_DECODER;
}

bool encodes_pictures(const request *r, const model *m) {
    return !m->family->upscales && (r->options.init_image || (r->options.hires_scale && !r->enlarger->of_latents));
}

static const char *cure_for_missing_parts(const model *m, bool lacks_text) {
    const bool lacks_vae = !m->parts[PART_VAE_DECODER].present;
    if (!m->parts[PART_UNET].present)
        return lacks_vae ? "give -m a checkpoint, and this to --text-encoder"
                         : "give -m a checkpoint, and this to --vae";
    if (!lacks_vae) return "add one with --text-encoder";
    return lacks_text ? "add them with --text-encoder and --vae" : "add one with --vae";
}

static bool check_parts(const model *m, gesso_error *err) {
    char absent[128] = "";
    bool lacks_text = false;
    for (part_id id = 0; id < PART_COUNT; id++) {
        if (!picture_needs(m, id) || m->parts[id].present) continue;
        list_word(absent, sizeof absent, PARTS[id].name);
        lacks_text |= is_text_encoder(id);
    }
    if (!*absent) return true;
    if (m->parts[PART_NETWORK].present)
        return FAIL(err, GESSO_UNSUPPORTED,
                    "%s is one network, with no %s, so it cannot make pictures; 'gesso run' runs it", m->source.name,
                    absent);
    if (m->vae.is_tiny)
        return FAIL(err, GESSO_UNSUPPORTED, "%s is a tiny autoencoder; give -m a checkpoint, and this to --taesd",
                    m->source.name);
    if (!m->parts[PART_UNET].present && m->parts[PART_CONTROLNET].present)
        return FAIL(err, GESSO_UNSUPPORTED,
                    "%s is a ControlNet for %s; give -m a checkpoint, and this to --control-net", m->source.name,
                    m->family->title);
    return FAIL(err, GESSO_UNSUPPORTED, "%s has no %s, so it cannot make pictures; %s", m->source.name, absent,
                cure_for_missing_parts(m, lacks_text));
}

static bool check_text(const model *m, gesso_error *err) {
    int width = 0;
    for (part_id id = 0; is_text_encoder(id); id++) width += uses_encoder(m, id) ? m->clip[id].width : 0;
    if (width != m->unet.context_width)
        return FAIL(err, GESSO_UNSUPPORTED, "%s: the text encoder's width is %d, but the UNet takes %d", m->source.name,
                    width, m->unet.context_width);
    const int pooled = uses_encoder(m, PART_TEXT_ENCODER_2) ? m->clip[PART_TEXT_ENCODER_2].projection : 0;
    return pooled == m->unet.pooled_width ||
           FAIL(err, GESSO_UNSUPPORTED, "%s: the pooled text's width is %d, but the UNet takes %d", m->source.name,
                pooled, m->unet.pooled_width);
}

static bool refuse_purpose(const model *m, const char *purpose, const char *needs, gesso_error *err) {
    return FAIL(err, GESSO_UNSUPPORTED,
                "%s is %s: beside a prompt, it needs %s. For text to image, give -m a plain model", m->source.name,
                purpose, needs);
}

static bool check_channels(const model *m, gesso_error *err) {
    const int latent = m->vae.latent_channels, taken = m->unet.in_channels;
    const bool fits = m->family->upscales ? taken == latent + RGB : taken == latent || is_inpainter(m);
    if (!fits && taken == 2 * latent)
        return refuse_purpose(m, "an editing model", "a kind of guidance that gesso lacks", err);
    if (!fits && taken == latent + 1)
        return refuse_purpose(m, "a depth model", "a depth map, which gesso does not take", err);
    return (fits && m->unet.out_channels == latent && m->vae.out_channels == RGB) ||
           FAIL(err, GESSO_UNSUPPORTED,
                "%s: the UNet takes %d channels and gives %d, and the VAE turns %d into %d; that is not text to image",
                m->source.name, taken, m->unet.out_channels, latent, m->vae.out_channels);
}

bool check_paints(const model *m, gesso_error *err) {
    return check_parts(m, err) && check_text(m, err) && check_channels(m, err);
}

static bool check_upscaling(const request *r, const model *m, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    if (!o->init_image) return refuse_purpose(m, "an upscaler", "a small picture, as in 'gesso upscale -i'", err);
    return !(is_masked(r) || r->control_count || r->refiner || o->hires_scale || o->width || o->height) ||
           FAIL(err, GESSO_INVALID_ARGUMENT,
                "%s is an upscaler, which takes no size, mask, ControlNet, refiner or hires fix", m->source.name);
}

static bool check_refiner(const model *refiner, const model *m, gesso_error *err) {
    const vae_config *own = &refiner->vae;
    if (!check_paints(refiner, err)) return FAIL_WITHIN(err, "the refiner");
    if (own->latent_channels != m->vae.latent_channels || own->level_count != m->vae.level_count ||
        own->scale != m->vae.scale || own->shift != m->vae.shift)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%s (%s) cannot refine the latents of %s (%s): their VAEs differ",
                    refiner->source.name, refiner->family->title, m->source.name, m->family->title);
    return refiner->unet.in_channels == own->latent_channels ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "%s needs more than latents, so it cannot be a refiner",
                refiner->source.name);
}

static bool check_taesd(const model *taesd, const model *m, gesso_error *err) {
    const vae_config *own = &taesd->vae;
    if (!own->is_tiny)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%s is not a tiny autoencoder; a full VAE goes to --vae",
                    taesd->source.name);
    return (own->latent_channels == m->vae.latent_channels && own->level_count == m->vae.level_count &&
            own->out_channels == RGB) ||
           FAIL(err, GESSO_INVALID_ARGUMENT,
                "%s turns %d channels into %d, and enlarges them %d times; %s needs %d into %d, %d times",
                taesd->source.name, own->latent_channels, own->out_channels, vae_pixels_per_cell(own), m->source.name,
                m->vae.latent_channels, RGB, vae_pixels_per_cell(&m->vae));
}

bool check_request_suits(const request *r, const model *m, gesso_error *err) {
    if (r->taesd && !check_taesd(r->taesd, m, err)) return false;
    if (m->family->upscales) return check_upscaling(r, m, err);
    if (is_inpainter(m) && !is_masked(r))
        return refuse_purpose(m, "an inpainting model", "a picture and a mask, from -i and --mask", err);
    if (encodes_pictures(r, m) && !m->parts[PART_VAE_ENCODER].present)
        return FAIL(err, GESSO_UNSUPPORTED,
                    "%s has no vae_encoder, so it cannot start from a picture; add one with --vae", m->source.name);
    for (const control *c = r->controls; c < r->controls + r->control_count; c++) {
        if (!check_control_fits(c->owner, c->part, m, err)) return false;
        if (control_config(c)->hint_channels != RGB)
            return FAIL(err, GESSO_UNSUPPORTED, "the ControlNet %s takes a hint of %d channels, and so not a picture",
                        c->owner->source.name, control_config(c)->hint_channels);
    }
    return !r->refiner || check_refiner(r->refiner, m, err);
}
