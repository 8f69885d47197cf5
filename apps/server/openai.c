// OpenAI's images API.
#include "handlers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef enum { GENERATION, EDIT, VARIATION } purpose;

enum { MAX_PARTIALS = 3, UNUSUAL_AREA = 4 };
static const double VARIATION_STRENGTH = 0.6;

// Clients send the name of one of OpenAI's models whether or not their user chose it, so an unknown name is no error.
static void read_model(fields *f) {
    order *o = &f->job->order;
    const char *name = field_word(f, "model", o->choice.model->name);
    if (strcmp(name, o->choice.model->name) == 0) return;
    problem p = {0};
    const entry *model = catalog_find(f->exchange->server, ROLE_MODEL, name, "model", &p);
    if (model && model != o->choice.model) o->choice = (model_choice){model};
    if (p.status == HTTP_NOT_FOUND)
        job_warn(f->job, "%s, so %s was used", p.message, o->choice.model->name);
    else if (p.status && is_sound(f))
        f->exchange->problem = p;
}

// With "auto", a camera's picture is painted at about the model's own area.
static void read_size(fields *f) {
    gesso_generate_options *o = &f->job->order.options;
    const entry *model = f->job->order.choice.model;
    const gesso_image *given = o->init_image;
    const char *size = field_word(f, "size", "auto");
    if (strcmp(size, "auto") == 0) {
        const double ratio = given ? (double)given->width * given->height / model->width / model->height : 0;
        if (!given || ratio <= UNUSUAL_AREA) return;
        o->width = (int)fmin(fmax(round(given->width / sqrt(ratio) / CELL), 1) * CELL, MAX_SIDE);
        o->height = (int)fmin(fmax(round(given->height / sqrt(ratio) / CELL), 1) * CELL, MAX_SIDE);
        return;
    }
    char *end;
    const long width = strtol(size, &end, 10), height = *end == 'x' ? strtol(end + 1, &end, 10) : 0;
    if (*end || width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE) {
        refuse(f, "size", "takes 'auto', or a size such as 512x512 with sides up to %d, not '%.40s'", MAX_SIDE, size);
        return;
    }
    o->width = (int)width;
    o->height = (int)height;
    if (given && !has_proportions(given, o->width, o->height)) o->resize = GESSO_RESIZE_CROP;
    order_check_size(f, "size", "size");
}

// A form has files. JSON has base64, or objects with a data: URL.
static gesso_image *read_one_picture(fields *f, const char *key) {
    const json_t *value = field_value(f, key);
    if (json_array_size(value) > 1) refuse(f, key, "gesso takes one picture");
    if (json_is_array(value)) value = json_array_get(value, 0);
    return read_picture(f, key, json_is_object(value) ? json_object_get(value, "image_url") : value);
}

static void read_pictures(fields *f, purpose what) {
    gesso_generate_options *o = &f->job->order.options;
    o->init_image = read_one_picture(f, json_object_get(f->object, "images") ? "images" : "image");
    if (!o->init_image) refuse(f, "image", "a picture is needed");
    o->strength = field_number(f, "strength", what == VARIATION ? VARIATION_STRENGTH : o->strength, 0, 1);
    if (!o->init_image || what == VARIATION) return;
    o->mask = read_one_picture(f, "mask");
    if (!o->mask && !is_empty(json_object_get(f->object, "mask"))) refuse(f, "mask", "must be a picture");
    o->mask_by_alpha = o->mask || has_transparency(o->init_image);
    order_check(f, o->mask ? "mask" : "image");
}

static void read_output(fields *f) {
    static const char *const FORMATS[] = {"png", "jpeg", "webp"};
    order *o = &f->job->order;
    o->saving.format = FORMATS[field_choice(f, "output_format", 0, "png|jpeg|webp")];
    o->saving.quality = (int)fmax((double)field_integer(f, "output_compression", o->saving.quality, 0, 100), 1);
    field_choice(f, "background", 0, "auto|opaque");
    // As at OpenAI, only the DALL-E models give links unless they are told otherwise.
    const bool usually_links = strncmp(field_word(f, "model", ""), "dall-e", strlen("dall-e")) == 0;
    o->remembered = field_choice(f, "response_format", usually_links, "b64_json|url");
}

static void read_request(fields *f, purpose what) {
    order *o = &f->job->order;
    read_model(f);
    if (what != VARIATION && !field_value(f, "prompt")) refuse(f, "prompt", "is needed");
    order_prompts(f);
    order_seed(f);
    order_usual_sampling(f);
    o->count = (int)field_integer(f, "n", 1, 1, MAX_PICTURES);
    if (what != GENERATION) read_pictures(f, what);
    read_size(f);
    read_output(f);
    fields_pass_over(f, "user|safety_identifier|moderation");
}

static json_t *size_of(int width, int height) {
    return json_sprintf("%dx%d", width, height);
}

// ---- Streams ----

static void send_picture_event(stream *s, bool partial, json_t *base64, int width, int height) {
    const bool edits = s->exchange->route->handle != openai_generate;
    char type[64];
    snprintf(type, sizeof type, "image_%s.%s", edits ? "edit" : "generation", partial ? "partial_image" : "completed");
    send_event(s, type,
               json_pack("{s:s, s:o, s:I, s:o, s:s, s:s, s:s, s:o*}", "type", type, "b64_json", base64, "created_at",
                         (json_int_t)time(NULL), "size", size_of(width, height), "output_format",
                         s->job->order.saving.format, "quality", "auto", "background", "opaque", "partial_image_index",
                         partial ? json_integer(s->previews_sent++) : NULL));
}

// Clients show a partial picture in the final one's place, so it is enlarged to about that size.
static void send_partial(stream *s) {
    const gesso_generate_options *o = &s->job->order.options;
    gesso_image preview = queue_copy_preview(s->job), *large = NULL;
    if (preview.pixels &&
        !gesso_image_resize(&preview, o->width ? o->width : CELL * preview.width,
                            o->height ? o->height : CELL * preview.height, GESSO_RESAMPLING_LANCZOS, &large, NULL))
        send_picture_event(s, true, json_picture("", large, s->job->order.saving.format), large->width, large->height);
    gesso_image_free(large);
    free(preview.pixels);
}

static void tell_of_pictures(stream *s, const job_status *now) {
    const job *j = s->job;
    const bool is_due = now->fraction * (s->previews_wanted + 1) >= s->previews_sent + 1;
    if (s->previews_sent < s->previews_wanted && is_due && now->preview_version != s->seen.preview_version)
        send_partial(s);
    for (int i = s->seen.picture_count; i < now->picture_count; i++)
        send_picture_event(s, false, job_picture_base64(j, i), j->pictures[i].width, j->pictures[i].height);
    if (ended_badly(now))
        send_event(s, "error",
                   json_pack("{s:s, s:o}", "type", "error", "error", describe_problem(&j->problem, API_OPENAI)));
}

// ---- Replies ----

// A link leads back by the way that the request came.
static json_t *link_to(const exchange *x, const job *j, int index) {
    const char *host = header_of(x, "Host"), *scheme = header_of(x, "X-Forwarded-Proto");
    buffer link = {0};
    if (host)
        buffer_printf(&link, "%s://%s", scheme && strcmp(scheme, "https") == 0 ? scheme : "http", host);
    else
        buffer_printf(&link, "%s", x->server->url);
    buffer_printf(&link, "/api/v1/jobs/%s/pictures/%d", j->id, index);
    json_t *string = link.failed ? NULL : json_utf8(link.data);
    buffer_free(&link);
    return string;
}

static bool reply_pictures(exchange *x, const job *j, const job_status *s) {
    const bool links = j->order.remembered;
    json_t *data = json_array();
    for (int i = 0; i < s->picture_count; i++) {
        json_t *content = links ? link_to(x, j, i) : job_picture_base64(j, i);
        const json_int_t seed = j->pictures[i].seed;
        if (json_array_append_new(data, json_pack("{s:o, s:I}", links ? "url" : "b64_json", content, "seed", seed))) {
            json_decref(data);
            return FAIL_MEMORY(&x->problem);
        }
    }
    return reply_json(x, HTTP_OK,
                      json_pack("{s:I, s:o, s:s, s:o, s:s, s:s, s:o}", "created", (json_int_t)time(NULL), "data", data,
                                "model", j->order.choice.model->name, "size",
                                size_of(j->pictures->width, j->pictures->height), "output_format",
                                j->order.saving.format, "background", "opaque", "warnings", job_warnings(j, s)));
}

static bool generate(exchange *x, purpose what) {
    job *j = job_create(x->server, API_OPENAI, &x->problem);
    if (!j) return false;
    fields f = fields_of(x, j);
    read_request(&f, what);
    const int partials = (int)field_integer(&f, "partial_images", 0, 0, MAX_PARTIALS);
    const bool streams = field_truth(&f, "stream", false);
    fields_warn_of_unknown(&f);
    order_check(&f, NULL);
    j->order.previews = streams && partials;
    j->order.remembered &= !streams;
    if (streams && is_sound(&f) && queue_submit(j, &x->problem))
        return reply_stream(x, (stream){j, .tell = tell_of_pictures, .previews_wanted = partials});
    job_status status;
    const bool ok = run_for_client(x, j, &status) && reply_pictures(x, j, &status);
    job_release(j);
    return ok;
}

bool openai_generate(exchange *x) {
    return generate(x, GENERATION);
}

bool openai_edit(exchange *x) {
    return generate(x, EDIT);
}

bool openai_vary(exchange *x) {
    return generate(x, VARIATION);
}

static json_t *describe_model(const entry *e) {
    return json_pack("{s:s, s:s, s:I, s:s}", "id", e->name, "object", "model", "created", (json_int_t)e->file.st_mtime,
                     "owned_by", "gesso");
}

bool openai_models(exchange *x) {
    return reply_json(
        x, HTTP_OK,
        json_pack("{s:s, s:o}", "object", "list", "data", catalog_list(x->server, ROLE_MODEL, describe_model)));
}

bool openai_model(exchange *x) {
    const entry *e = catalog_find(x->server, ROLE_MODEL, x->parameters[0], "model", &x->problem);
    return e && reply_json(x, HTTP_OK, describe_model(e));
}
