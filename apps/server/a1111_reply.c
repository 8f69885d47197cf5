// What txt2img and img2img answer with.
#include "handlers.h"

#include <stdlib.h>

static json_t *repeated(json_t *value, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) json_array_append(list, value);
    json_decref(value);
    return list;
}

// What only the picture itself can tell.
static void add_recorded(json_t *info, const picture *first) {
    static const char *const KEYS[][2] = {
        {"sampler_name", "Sampler"}, {"sd_model_hash", "Model hash"}, {"sd_vae_hash", "VAE hash"}};
    gesso_parameters *recorded = NULL;
    if (first) gesso_parameters_read(first->parameters, &recorded, NULL);
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        json_object_set_new(info, KEYS[i][0], json_utf8(recorded ? gesso_parameters_get(recorded, KEYS[i][1]) : NULL));
    gesso_parameters_free(recorded);
}

// A1111 gives this as a string that holds JSON.
static json_t *describe_run(const job *j, const job_status *s) {
    const gesso_generate_options *o = &j->order.options;
    const model_choice *choice = &j->order.choice;
    const int count = s->picture_count;
    json_t *seeds = json_array(), *texts = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(seeds, json_integer(j->pictures[i].seed));
        json_array_append_new(texts, json_utf8(j->pictures[i].parameters));
    }
    const double strength = o->hires_scale ? o->hires_strength : o->strength;
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"prompt", json_string(o->prompt)},
        {"all_prompts", repeated(json_string(o->prompt), count)},
        {"negative_prompt", json_string(o->negative_prompt)},
        {"all_negative_prompts", repeated(json_string(o->negative_prompt), count)},
        {"seed", json_integer(count ? j->pictures->seed : o->seed)},
        {"all_seeds", seeds},
        {"subseed", json_integer(-1)},
        {"all_subseeds", repeated(json_integer(-1), count)},
        {"subseed_strength", json_integer(0)},
        {"width", json_integer(o->width)},
        {"height", json_integer(o->height)},
        {"cfg_scale", json_real(o->cfg_scale)},
        {"steps", json_integer(o->steps)},
        {"batch_size", json_integer(o->batch_size)},
        {"restore_faces", json_false()},
        {"sd_model_name", json_string(choice->model->name)},
        {"sd_vae_name", json_utf8(choice->vae ? choice->vae->name : NULL)},
        {"denoising_strength", strength >= 0 ? json_real(strength) : json_null()},
        {"extra_generation_params", json_object()},
        {"index_of_first_image", json_integer(0)},
        {"infotexts", texts},
        {"styles", json_array()},
        {"clip_skip", json_integer(choice->clip_skip ? choice->clip_skip : choice->model->clip_skip)},
        {"warnings", job_warnings(j, s)},
        {"version", json_sprintf("gesso %s", gesso_version())},
    };
    json_t *info = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++) json_object_set_new(info, members[i].key, members[i].value);
    add_recorded(info, count ? j->pictures : NULL);
    char *text = json_dumps(info, JSON_REAL_PRECISION(7)); // a float's digits
    json_t *string = json_string(text);
    free(text);
    json_decref(info);
    return string;
}

bool reply_a1111_pictures(exchange *x, const job *j, const job_status *s, bool send_images) {
    json_t *images = json_array();
    for (int i = 0; send_images && i < s->picture_count; i++)
        if (json_array_append_new(images, job_picture_base64(j, i))) {
            json_decref(images);
            return FAIL_MEMORY(&x->problem);
        }
    return reply_json(x, HTTP_OK,
                      json_pack("{s:o, s:O, s:o, s:o}", "images", images, "parameters", x->json, "info",
                                describe_run(j, s), "warnings", job_warnings(j, s)));
}
