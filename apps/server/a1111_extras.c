// Enlarging pictures, and reading their settings.
#include "handlers.h"

#include <math.h>

enum { BY_FACTOR, TO_SIZE };
enum { NO_UPSCALER, LANCZOS, NEAREST };
enum { USUAL_FACTOR = 2, USUAL_SIDE = 512 };

// Without cropping, the result keeps its proportions and covers the size.
static void read_target(fields *f, gesso_image *image) {
    order *o = &f->job->order;
    const bool to_size = field_integer(f, "resize_mode", BY_FACTOR, BY_FACTOR, TO_SIZE) == TO_SIZE;
    double factor = field_number(f, "upscaling_resize", USUAL_FACTOR, 0, MAX_SIDE);
    if (to_size) {
        o->final_width = (int)field_integer(f, "upscaling_resize_w", USUAL_SIDE, 1, MAX_SIDE);
        o->final_height = (int)field_integer(f, "upscaling_resize_h", USUAL_SIDE, 1, MAX_SIDE);
        factor = fmax((double)o->final_width / image->width, (double)o->final_height / image->height);
    }
    if (to_size && field_truth(f, "upscaling_crop", true)) {
        crop_to_proportions(image, o->final_width, o->final_height);
        return;
    }
    const double width = round(image->width * factor), height = round(image->height * factor);
    if (fmin(width, height) < 1 || fmax(width, height) > MAX_SIDE) {
        refuse(f, to_size ? "upscaling_resize_w" : "upscaling_resize",
               "the picture would be %.0fx%.0f, but a side goes from 1 to %d", width, height, MAX_SIDE);
        return;
    }
    o->final_width = (int)width;
    o->final_height = (int)height;
}

// The diffusion upscaler always enlarges four times, and its result is then resized.
static void read_upscaling(fields *f, gesso_image *image) {
    order *o = &f->job->order;
    const char *name = field_word(f, "upscaler_1", "None");
    const int plain = place_among(name, "None|Lanczos|Nearest");
    const entry *model = plain < 0 ? find_entry(f, ROLE_UPSCALER, "upscaler_1", name) : NULL;
    o->task = model ? TASK_PAINT : TASK_RESIZE;
    o->resampling = plain == NEAREST ? GESSO_RESAMPLING_NEAREST : GESSO_RESAMPLING_LANCZOS;
    o->options.init_image = image;
    if (plain == NO_UPSCALER)
        job_warn(f->job, "upscaler_1 is None, so the picture keeps its size");
    else
        read_target(f, image);
    if (model) {
        o->choice = (model_choice){model};
        o->model_field = "upscaler_1";
        order_prompts(f);
        order_seed(f);
        order_usual_sampling(f);
        if (fmax(image->width, image->height) * UPSCALER_FACTOR > MAX_SIDE)
            refuse(f, "upscaler_1", "takes pictures of up to %d a side", MAX_SIDE / UPSCALER_FACTOR);
    }
    field_must_be(f, "gfpgan_visibility", 0, "face restoration");
    field_must_be(f, "codeformer_visibility", 0, "face restoration");
    if (!is_empty(field_value(f, "upscaler_2")))
        field_must_be(f, "extras_upscaler_2_visibility", 0, "blend of two upscalers");
    fields_pass_over(
        f, "image|imageList|resize_mode|upscaling_resize|upscaling_resize_w|upscaling_resize_h|upscaling_crop|"
           "show_extras_results|codeformer_weight|extras_upscaler_2_visibility|upscale_first");
    fields_warn_of_unknown(f);
}

// Of the request's own picture, or with an index of 0 or more that of `item`. Adds to `images`, and replaces
// `warnings`.
static bool enlarge(exchange *x, int index, const json_t *item, json_t *images, json_t **warnings) {
    job *j = job_create(x->server, API_A1111, &x->problem);
    if (!j) return false;
    fields f = fields_of(x, j);
    fields own = index < 0 ? f : fields_within(&f, "imageList", index, item);
    const char *key = index < 0 ? "image" : "data";
    gesso_image *image = field_picture(&own, key);
    if (image)
        read_upscaling(&f, image);
    else
        refuse(&own, key, "a picture is needed");
    job_status status;
    const bool ok = run_for_client(x, j, &status) && json_array_append_new(images, job_picture_base64(j, 0)) == 0;
    json_decref(*warnings);
    *warnings = job_warnings(j, &status);
    job_release(j);
    return ok;
}

static bool enlarge_all(exchange *x, const json_t *list) {
    json_t *images = json_array(), *warnings = NULL;
    bool ok = list || enlarge(x, -1, NULL, images, &warnings);
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = enlarge(x, (int)i, json_array_get(list, i), images, &warnings);
    ok = ok && reply_json(x, HTTP_OK,
                          json_pack("{s:O, s:s, s:O}", list ? "images" : "image",
                                    list ? images : json_array_get(images, 0), "html_info", "", "warnings", warnings));
    json_decref(images);
    json_decref(warnings);
    return ok;
}

bool a1111_extra_single(exchange *x) {
    return enlarge_all(x, NULL);
}

bool a1111_extra_batch(exchange *x) {
    fields f = fields_of(x, NULL);
    const json_t *list = field_array(&f, "imageList");
    if (json_array_size(list) < 1 || json_array_size(list) > MAX_PICTURES)
        refuse(&f, "imageList", "must have from 1 to %d pictures", MAX_PICTURES);
    return is_sound(&f) && enlarge_all(x, list);
}

static json_t *describe_settings(const gesso_image *image, const gesso_parameters *p) {
    json_t *settings = settings_of(p);
    json_object_set_new(settings, "Prompt", json_utf8(p->prompt));
    json_object_set_new(settings, "Negative prompt", json_utf8(p->negative_prompt));
    return json_pack("{s:o, s:{s:o*}, s:o}", "info", json_utf8(image->parameters ? image->parameters : ""), "items",
                     "parameters", image->parameters ? json_utf8(image->parameters) : NULL, "parameters", settings);
}

bool a1111_png_info(exchange *x) {
    return reply_about_picture(x, describe_settings);
}
