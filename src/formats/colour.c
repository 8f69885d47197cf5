#include "formats/colour.h"

#include <lcms2.h>
#include <stdlib.h>

enum { PROBE_LEVELS = 6, PROBES = PROBE_LEVELS * PROBE_LEVELS * PROBE_LEVELS, LEVELS = 256 };

static cmsHPROFILE open_profile(bytes profile) {
    return profile.size && profile.size <= UINT32_MAX ? cmsOpenProfileFromMem(profile.data, profile.size) : NULL;
}

// Takes over the profile. NULL if that is NULL, or does not suit the layout.
static cmsHTRANSFORM to_srgb(cmsHPROFILE profile, cmsUInt32Number from, cmsUInt32Number to) {
    if (!profile) return NULL;
    cmsHPROFILE srgb = cmsCreate_sRGBProfile();
    cmsHTRANSFORM transform = srgb ? cmsCreateTransform(profile, from, srgb, to, INTENT_PERCEPTUAL, 0) : NULL;
    if (srgb) cmsCloseProfile(srgb);
    cmsCloseProfile(profile);
    return transform;
}

// sRGB's many profiles differ by rounding, which should not touch the pixels.
static bool changes_colours(cmsHTRANSFORM transform, int channels) {
    for (int i = 0; i < PROBES; i++) {
        const int step = WHITE / (PROBE_LEVELS - 1);
        const uint8_t probe[RGBA] = {i % PROBE_LEVELS * step, i / PROBE_LEVELS % PROBE_LEVELS * step,
                                     i / PROBE_LEVELS / PROBE_LEVELS * step};
        uint8_t shown[RGBA];
        cmsDoTransform(transform, probe, shown, 1);
        for (int c = 0; c < RGB; c++)
            if (abs(shown[c] - probe[channels < RGB ? 0 : c]) > 2) return true;
    }
    return false;
}

static void convert_grey(cmsHTRANSFORM transform, const raster *picture) {
    uint8_t levels[LEVELS], shown[LEVELS][RGB];
    for (int i = 0; i < LEVELS; i++) levels[i] = (uint8_t)i;
    cmsDoTransform(transform, levels, shown, LEVELS);
    for (uint8_t *p = picture->pixels; p < pixel_at(picture, 0, picture->height); p += picture->channels)
        *p = shown[*p][1];
}

static void convert(const raster *picture, cmsHPROFILE profile) {
    const bool grey = picture->channels < RGB;
    const cmsUInt32Number layout = picture->channels == RGBA ? TYPE_RGBA_8 : TYPE_RGB_8;
    cmsHTRANSFORM transform = to_srgb(profile, grey ? TYPE_GRAY_8 : layout, layout);
    if (!transform) return;
    const bool needed = changes_colours(transform, picture->channels);
    if (needed && grey) convert_grey(transform, picture);
    if (needed && !grey) cmsDoTransform(transform, picture->pixels, picture->pixels, raster_area(picture));
    cmsDeleteTransform(transform);
}

void colour_from_profile(const raster *picture, bytes profile) {
    convert(picture, open_profile(profile));
}

void colour_from_primaries(const raster *picture, const chromaticities *c) {
    static const double srgb_curve[] = {2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045};
    const cmsCIExyYTRIPLE primaries = {
        {c->red[0], c->red[1], 1}, {c->green[0], c->green[1], 1}, {c->blue[0], c->blue[1], 1}};
    cmsToneCurve *curve = cmsBuildParametricToneCurve(NULL, 4, srgb_curve);
    if (!curve) return;
    convert(picture, cmsCreateRGBProfile(&(cmsCIExyY){c->white[0], c->white[1], 1}, &primaries,
                                         (cmsToneCurve *[]){curve, curve, curve}));
    cmsFreeToneCurve(curve);
}

bool colour_from_inks(const raster *inks, bytes profile, raster *out, gesso_error *err) {
    if (!raster_create(out, inks->width, inks->height, RGB, err)) return false;
    cmsHTRANSFORM transform = to_srgb(open_profile(profile), TYPE_CMYK_8_REV, TYPE_RGB_8);
    if (transform) {
        cmsDoTransform(transform, inks->pixels, out->pixels, raster_area(out));
        cmsDeleteTransform(transform);
        return true;
    }
    for (size_t i = 0; i < raster_area(out); i++)
        for (int c = 0; c < RGB; c++)
            out->pixels[i * RGB + c] = mix_levels(0, inks->pixels[i * RGBA + c], inks->pixels[i * RGBA + RGB]);
    return true;
}
