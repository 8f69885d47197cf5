// What the page needs beside jobs: the catalog, the gallery, and a picture's settings.
#include "gallery.h"
#include "handlers.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_PAGE = 60, LONGEST_PAGE = 500, LEAST_FIT = 16, LARGEST_FIT = 1024 };

// The label of a sampler or a schedule that a model asks for by name.
static const char *label_of(bool (*get)(size_t index, gesso_choice *choice), const char *name) {
    gesso_choice c = {sizeof c};
    for (size_t i = 0; get(i, &c); i++)
        if (strcmp(c.name, name) == 0) return c.label;
    return NULL;
}

static json_t *describe_model(const entry *e) {
    gesso_generate_options usual;
    gesso_generate_options_init(&usual);
    json_t *nets = json_array();
    for (int i = 0; own_net_name(e, i); i++) json_array_append_new(nets, json_string(own_net_name(e, i)));
    return json_pack("{s:s, s:s, s:o, s:i, s:i, s:i, s:f, s:s?, s:s?, s:i, s:o}", "name", e->name, "family", e->family,
                     "summary", json_utf8(e->summary), "width", e->width, "height", e->height, "steps",
                     e->steps ? e->steps : usual.steps, "cfg_scale", e->cfg_scale ? e->cfg_scale : usual.cfg_scale,
                     "sampler", label_of(gesso_sampler_get, e->sampler), "schedule",
                     label_of(gesso_schedule_get, e->schedule), "clip_skip", e->clip_skip, "control_nets", nets);
}

static json_t *choice_label(const gesso_choice *c) {
    return json_string(c->label);
}

bool show_catalog(exchange *x) {
    server *s = x->server;
    const gesso_open_options *o = &s->options->opening;
    return reply_json(
        x, HTTP_OK,
        json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b}", "version", gesso_version(), "model",
                  current_choice(s).model->name, "models", catalog_list(s, ROLE_MODEL, describe_model), "vaes",
                  catalog_list(s, ROLE_VAE, entry_name), "control_nets", catalog_list(s, ROLE_CONTROL_NET, entry_name),
                  "upscalers", catalog_list(s, ROLE_UPSCALER, entry_name), "loras", list_addons(o->lora_dir, lora_name),
                  "embeddings", list_addons(o->embedding_dir, embedding_word), "samplers",
                  list_choices(gesso_sampler_get, choice_label), "schedules",
                  list_choices(gesso_schedule_get, choice_label), "has_gallery", s->options->gallery != NULL));
}

json_t *settings_of(const gesso_parameters *parameters) {
    json_t *settings = json_object();
    for (size_t i = 0; i < parameters->count; i++)
        json_object_set_new(settings, parameters->settings[i].key, json_utf8(parameters->settings[i].value));
    return settings;
}

bool reply_about_picture(exchange *x, json_t *(*describe)(const gesso_image *, const gesso_parameters *)) {
    job *holder = job_create(x->server, x->api, &x->problem);
    if (!holder) return false;
    fields f = fields_of(x, holder);
    const gesso_image *image = field_picture(&f, "image");
    if (!image) refuse(&f, "image", "is needed");
    gesso_parameters *parameters = NULL;
    gesso_error error;
    const char *text = image && image->parameters ? image->parameters : "";
    const bool ok = image && succeeded(&f, "image", gesso_parameters_read(text, &parameters, &error), &error) &&
                    reply_json(x, HTTP_OK, describe(image, parameters));
    gesso_parameters_free(parameters);
    job_release(holder);
    return ok;
}

static json_t *describe_identity(const gesso_image *image, const gesso_parameters *p) {
    return json_pack("{s:i, s:i, s:o, s:o, s:o, s:o}", "width", image->width, "height", image->height, "parameters",
                     json_utf8(image->parameters), "prompt", json_utf8(p->prompt), "negative_prompt",
                     json_utf8(p->negative_prompt), "settings", settings_of(p));
}

bool identify_picture(exchange *x) {
    return reply_about_picture(x, describe_identity);
}

static int integer_argument(exchange *x, const char *name, int usual, int least, int most) {
    const char *text = argument_of(x, name);
    json_t *arguments = json_pack("{s:o}", name, json_utf8(text));
    const int value = (int)field_integer(&(fields){x, NULL, arguments}, name, usual, least, most);
    json_decref(arguments);
    return value;
}

bool list_gallery(exchange *x) {
    const int limit = integer_argument(x, "limit", USUAL_PAGE, 1, LONGEST_PAGE);
    return !x->problem.status &&
           reply_json(x, HTTP_OK, gallery_page(x->server->options->gallery, argument_of(x, "after"), limit));
}

static bool find_picture(exchange *x, char path[PATH_BYTES]) {
    return gallery_path(x->server->options->gallery, x->parameters[0], path) ||
           FAIL(&x->problem, HTTP_NOT_FOUND, "name", "the gallery has no such picture");
}

static bool send_thumbnail(exchange *x, const char *path, int side) {
    gesso_image *whole = NULL, *small = NULL;
    gesso_error error;
    pthread_mutex_lock(&x->server->decoding);
    gesso_status status = gesso_image_load(path, &whole, &error);
    if (!status) {
        const double scale = fmin(1, side / fmax(whole->width, whole->height));
        const int width = (int)fmax(round(whole->width * scale), 1);
        const int height = (int)fmax(round(whole->height * scale), 1);
        status = gesso_image_resize(whole, width, height, GESSO_RESAMPLING_LANCZOS, &small, &error);
    }
    gesso_image_free(whole);
    pthread_mutex_unlock(&x->server->decoding);
    gesso_save_options jpeg;
    gesso_save_options_init(&jpeg);
    jpeg.format = "jpeg";
    void *file = NULL;
    size_t size = 0;
    if (!status) status = gesso_image_encode(small, &jpeg, &file, &size, &error);
    if (status) problem_from(x->server, &x->problem, &error, "name");
    const bool ok = !status && reply_bytes(x, "image/jpeg", file, size);
    gesso_image_free(small);
    gesso_free(file);
    return ok;
}

bool send_gallery_picture(exchange *x) {
    char path[PATH_BYTES];
    const int side = integer_argument(x, "fit", 0, LEAST_FIT, LARGEST_FIT);
    if (x->problem.status || !find_picture(x, path) ||
        !(side ? send_thumbnail(x, path, side) : reply_file(x, media_type_of(path), path)))
        return false;
    add_header(x, "Cache-Control", "private, max-age=3600");
    return true;
}

bool delete_gallery_picture(exchange *x) {
    char path[PATH_BYTES];
    if (!find_picture(x, path)) return false;
    return unlink(path) == 0 ? reply_nothing(x)
                             : FAIL(&x->problem, HTTP_SERVER_ERROR, "name", "cannot be deleted: %s", strerror(errno));
}
