// What A1111's clients ask about: the running job, and the lists.
#include "handlers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// A1111 has no ids, so these routes mean whichever job runs. They leave alone those that came through another API.
static job *running_job(exchange *x) {
    job *j = queue_running(&x->server->queue);
    if (!j || j->order.api == API_A1111) return j;
    job_release(j);
    return NULL;
}

static json_t *describe_preview(exchange *x, job *j) {
    const char *skip = argument_of(x, "skip_current_image");
    gesso_image preview = j && !(skip && place_among(skip, "true|1") >= 0) ? queue_copy_preview(j) : (gesso_image){0};
    json_t *image = preview.pixels ? json_picture("", &preview, "png") : json_null();
    free(preview.pixels);
    return image;
}

static json_t *describe_state(const job *j, const job_status *s) {
    char stamp[16] = "0";
    const time_t started = j ? time(NULL) - (time_t)(clock_seconds() - j->started) : 0;
    if (j) strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", gmtime_r(&started, &(struct tm){0}));
    return json_pack("{s:b, s:b, s:b, s:s, s:i, s:s, s:i, s:i, s:i}", "skipped", j && j->skip, "interrupted",
                     j && j->stop, "stopping_generation", false, "job", j ? j->id : "", "job_count",
                     j ? j->order.count / j->order.options.batch_size : 0, "job_timestamp", stamp, "job_no", s->batch,
                     "sampling_step", s->step, "sampling_steps", s->steps);
}

// Clients take a progress of 0 for idleness.
bool a1111_progress(exchange *x) {
    job *j = running_job(x);
    const job_status s = j ? queue_status(j) : (job_status){0};
    json_t *progress = json_pack("{s:f, s:f, s:o, s:o, s:s?}", "progress", j ? fmax(s.fraction, 0.01) : 0,
                                 "eta_relative", fmax(s.ends_at - clock_seconds(), 0), "state", describe_state(j, &s),
                                 "current_image", describe_preview(x, j), "textinfo", s.stage);
    job_release(j);
    return reply_json(x, HTTP_OK, progress);
}

bool a1111_interrupt(exchange *x) {
    job *j = running_job(x);
    if (j && j->order.task != TASK_SWITCH) queue_cancel(j, STOP_ASKED);
    job_release(j);
    return reply_json(x, HTTP_OK, json_object());
}

// Only once the sampling has begun, and not for an upscaler, whose reply must have its picture.
bool a1111_skip(exchange *x) {
    job *j = running_job(x);
    if (j && queue_status(j).steps && !j->order.final_width) j->skip = true;
    job_release(j);
    return reply_json(x, HTTP_OK, json_object());
}

bool a1111_queue(exchange *x) {
    const queue_figures q = queue_count(&x->server->queue);
    return reply_json(x, HTTP_OK,
                      json_pack("{s:s, s:n, s:i, s:f, s:f}", "msg", "estimation", "rank", "queue_size", q.waiting,
                                "avg_event_process_time", q.recent_seconds, "queue_eta",
                                q.recent_seconds * (q.waiting + q.running)));
}

bool a1111_memory(exchange *x) {
    const json_int_t total = (json_int_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                     used = (json_int_t)resident_bytes();
    return reply_json(x, HTTP_OK,
                      json_pack("{s:{s:I, s:I, s:I}, s:{s:s}}", "ram", "free", total - used, "used", used, "total",
                                total, "cuda", "error", "not reported"));
}

// A title has no hash, as in A1111 before it has hashed the file. No list tells where a file lies on the server.
static json_t *describe_model(const entry *e) {
    return json_pack("{s:s, s:s, s:n, s:n, s:s, s:n}", "title", e->name, "model_name", e->name, "hash", "sha256",
                     "filename", e->name, "config");
}

bool a1111_models(exchange *x) {
    return reply_json(x, HTTP_OK, catalog_list(x->server, ROLE_MODEL, describe_model));
}

static json_t *describe_vae(const entry *e) {
    return json_pack("{s:s, s:s}", "model_name", e->name, "filename", e->name);
}

bool a1111_vaes(exchange *x) {
    return reply_json(x, HTTP_OK, catalog_list(x->server, ROLE_VAE, describe_vae));
}

static json_t *describe_sampler(const gesso_choice *c) {
    return json_pack("{s:s, s:[s], s:{}}", "name", c->label, "aliases", c->name, "options");
}

bool a1111_samplers(exchange *x) {
    return reply_json(x, HTTP_OK, list_choices(gesso_sampler_get, describe_sampler));
}

static json_t *describe_schedule(const gesso_choice *c) {
    return json_pack("{s:s, s:s}", "name", c->name, "label", c->label);
}

bool a1111_schedulers(exchange *x) {
    json_t *list = list_choices(gesso_schedule_get, describe_schedule);
    json_array_insert_new(list, 0, describe_schedule(&(gesso_choice){.name = "automatic", .label = "Automatic"}));
    return reply_json(x, HTTP_OK, list);
}

static json_t *describe_upscaler(const entry *e) {
    return json_pack("{s:s, s:s?, s:n, s:n, s:i}", "name", e->name, "model_name", e->source ? e->name : NULL,
                     "model_path", "model_url", "scale", UPSCALER_FACTOR);
}

// Clients count on "None" coming first.
bool a1111_upscalers(exchange *x) {
    static char *const PLAIN[] = {"None", "Lanczos", "Nearest"};
    json_t *list = catalog_list(x->server, ROLE_UPSCALER, describe_upscaler);
    for (size_t i = 0; i < COUNT_OF(PLAIN); i++)
        json_array_insert_new(list, i, describe_upscaler(&(entry){.name = PLAIN[i]}));
    return reply_json(x, HTTP_OK, list);
}

static json_t *describe_lora(const char *name, const char *path) {
    return json_pack("{s:o, s:o, s:o, s:{}}", "name", json_utf8(name), "alias", json_utf8(name), "path",
                     json_utf8(name), "metadata");
}

bool a1111_loras(exchange *x) {
    return reply_json(x, HTTP_OK, list_addons(x->server->options->opening.lora_dir, describe_lora));
}

bool a1111_embeddings(exchange *x) {
    json_t *names = list_addons(x->server->options->opening.embedding_dir, embedding_word), *loaded = json_object();
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_new(loaded, json_string_value(json_array_get(names, i)), json_object());
    json_decref(names);
    return reply_json(x, HTTP_OK, json_pack("{s:o, s:{}}", "loaded", loaded, "skipped"));
}

static json_t *list_control_nets(server *s) {
    json_t *list = catalog_list(s, ROLE_CONTROL_NET, entry_name);
    const entry *model = current_choice(s).model;
    for (int i = 0; own_net_name(model, i); i++) json_array_append_new(list, json_string(own_net_name(model, i)));
    return list;
}

bool a1111_control_nets(exchange *x) {
    return reply_json(x, HTTP_OK, json_pack("{s:o}", "model_list", list_control_nets(x->server)));
}

bool a1111_control_types(exchange *x) {
    json_t *nets = list_control_nets(x->server);
    json_array_insert_new(nets, 0, json_string("None"));
    return reply_json(x, HTTP_OK,
                      json_pack("{s:{s:{s:[s, s], s:o, s:s, s:s}}}", "control_types", "All", "module_list", "none",
                                "canny", "model_list", nets, "default_option", "none", "default_model", "None"));
}
