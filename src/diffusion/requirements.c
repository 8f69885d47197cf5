#include "diffusion/requirements.h"

#include "base/text.h"
#include "diffusion/text_reader.h"

bool picture_needs(const model *m, part_id id) {
    return is_text_encoder(id) ? uses_encoder(m, id) : id != PART_VAE_ENCODER;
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
    const bool lacks_vae = !m->parts[PART_VAE_DECODER].present;
    const char *cure = !lacks_vae   ? "add one with --text-encoder"
                       : lacks_text ? "add them with --text-encoder and --vae"
                                    : "add one with --vae";
    if (!m->parts[PART_UNET].present)
        cure =
            lacks_vae ? "give -m a checkpoint, and this to --text-encoder" : "give -m a checkpoint, and this to --vae";
    return FAIL(err, GESSO_UNSUPPORTED, "%s has no %s, so it cannot make pictures; %s", m->source.name, absent, cure);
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
                "%s is %s: beside a prompt, it needs %s. For text to image, give -m a plain model; 'gesso run' runs "
                "this one's parts",
                m->source.name, purpose, needs);
}

static bool check_channels(const model *m, gesso_error *err) {
    const int latent = m->vae.latent_channels, taken = m->unet.in_channels;
    if (m->family->upscales) return refuse_purpose(m, "an upscaler", "a small picture and its noise level", err);
    if (taken == 2 * latent + 1) return refuse_purpose(m, "an inpainting model", "a picture and a mask", err);
    if (taken == 2 * latent) return refuse_purpose(m, "an editing model", "a picture", err);
    if (taken == latent + 1) return refuse_purpose(m, "a depth model", "a depth map", err);
    return (taken == latent && m->unet.out_channels == latent && m->vae.out_channels == 3) ||
           FAIL(err, GESSO_UNSUPPORTED,
                "%s: the UNet takes %d channels and gives %d, and the VAE turns %d into %d; that is not text to image",
                m->source.name, taken, m->unet.out_channels, latent, m->vae.out_channels);
}

bool check_paints(const model *m, gesso_error *err) {
    return check_parts(m, err) && check_text(m, err) && check_channels(m, err);
}
