#include "models/preset.h"

#include "base/text.h"

#define TRAILING(class_name)                                                                                           \
    "{\"_class_name\": \"" class_name "\", \"timestep_spacing\": \"trailing\", \"prediction_type\": \"epsilon\"}"

enum { FEW_STEPS = 4 };

const preset PRESETS[PRESET_COUNT] = {
    [PRESET_SD_TURBO] = {"sd-turbo", &FAMILIES[FAMILY_SD2], 512, TRAILING("EulerDiscreteScheduler")},
    [PRESET_SDXL_TURBO] = {"sdxl-turbo", &FAMILIES[FAMILY_SDXL], 512, TRAILING("EulerAncestralDiscreteScheduler")},
    [PRESET_SDXL_LIGHTNING] = {"sdxl-lightning", &FAMILIES[FAMILY_SDXL], 0, TRAILING("EulerDiscreteScheduler")},
    [PRESET_LCM] = {"lcm", NULL, 0, "{\"_class_name\": \"LCMScheduler\", \"original_inference_steps\": 50}"},
};

bool find_family_or_preset(const char *name, const family **f, const preset **p, gesso_error *err) {
    *p = NULL;
    *f = name ? family_named(name) : NULL;
    if (!name || *f) return true;
    char known[256] = "";
    for (int i = 0; i < FAMILY_COUNT; i++) list_word(known, sizeof known, FAMILIES[i].name);
    for (int i = 0; i < PRESET_COUNT; i++) {
        list_word(known, sizeof known, PRESETS[i].name);
        if (same_string(name, PRESETS[i].name)) *p = &PRESETS[i];
    }
    if (!*p) return FAIL(err, GESSO_INVALID_ARGUMENT, "there is no family '%s'; the families are %s", name, known);
    *f = (*p)->family;
    return true;
}

const preset *preset_in_name(const char *file_name, const family *f) {
    for (const preset *p = PRESETS; p < PRESETS + PRESET_COUNT; p++) {
        const char *dash = strchr(p->name, '-');
        if ((!p->family || p->family == f) && strcasestr(file_name, dash ? dash + 1 : p->name)) return p;
    }
    return NULL;
}

sampling_advice advise_sampling(const json_t *scheduler, bool takes_guidance_scale) {
    const char *class_name = string_at(scheduler, "_class_name");
    if (takes_guidance_scale || same_string(class_name, "LCMScheduler"))
        return (sampling_advice){FEW_STEPS, takes_guidance_scale ? 0 : 1, "lcm", NULL};
    // Models that end in pure noise trail too, and are not distilled. They predict v.
    if (!starts_with(class_name, "Euler") || !same_string(string_at(scheduler, "timestep_spacing"), "trailing") ||
        same_string(string_at(scheduler, "prediction_type"), "v_prediction") ||
        json_is_true(json_object_get(scheduler, "rescale_betas_zero_snr")))
        return (sampling_advice){0};
    const bool predicts_sample = same_string(string_at(scheduler, "prediction_type"), "sample"); // one-step Lightning
    return (sampling_advice){predicts_sample ? 1 : FEW_STEPS, 1, strstr(class_name, "Ancestral") ? "euler_a" : "euler",
                             "trailing"};
}
