// Opening, loading and swapping the painter's models.
#include "painter.h"

static gesso_status load_parts(gesso_model *model, gesso_error *error) {
    const gesso_part *part;
    for (size_t i = 0; (part = gesso_model_part(model, i)); i++)
        if (gesso_load_part(model, part->name, error)) return error->status;
    return GESSO_OK;
}

static void unload_parts(gesso_model *model) {
    const gesso_part *part;
    for (size_t i = 0; (part = gesso_model_part(model, i)); i++) gesso_unload_part(model, part->name, NULL);
}

static gesso_status open_choice(painter *p, model_choice choice, gesso_model **model, gesso_error *error) {
    const server_options *flags = p->server->options;
    gesso_open_options o = opening_of(p->server, choice.model);
    observe_model(p, &o);
    if (choice.vae) o.vae = choice.vae->source;
    if (choice.clip_skip) o.clip_skip = choice.clip_skip;
    if (gesso_open(choice.model->source, &o, model, error)) return error->status;
    const bool takes_loras = flags->lora_count && flags_describe(p->server, choice.model);
    return takes_loras ? gesso_set_loras(*model, flags->loras, flags->lora_count, error) : GESSO_OK;
}

// The old model stays open, but gives up its weights first, so that the two never take memory together.
gesso_status load_model(painter *p, model_choice choice, gesso_error *error) {
    if (choice.clip_skip == choice.model->clip_skip) choice.clip_skip = 0;
    if (is_same_choice(choice, p->loaded))
        return load_parts(p->model, error); // nothing to do, unless a switch was cut short
    gesso_model *next = NULL;
    if (p->job) set_stage(p->job, "loading");
    if (open_choice(p, choice, &next, error)) {
        gesso_close(next);
        return error->status;
    }
    unload_parts(p->model);
    if (load_parts(next, error)) {
        gesso_close(next);
        load_parts(p->model, &(gesso_error){0});
        return error->status;
    }
    gesso_close(p->model);
    close_guests(p);
    p->model = next;
    p->loaded = choice;
    p->server->model_loads++;
    return GESSO_OK;
}

static bool is_invited(const order *o, const entry *e) {
    for (size_t i = 0; i < o->options.control_count; i++)
        if (o->nets[i] == e) return true;
    return o->refiner == e;
}

static void dismiss(guest *g) {
    gesso_close(g->model);
    *g = (guest){0};
}

// A ControlNet stays loaded until a job needs another. A refiner is as large as a model, and loads for its steps alone.
static gesso_status invite(painter *p, const entry *e, gesso_model **model, gesso_error *error) {
    for (guest *g = p->guests; g < p->guests + COUNT_OF(p->guests); g++) {
        if (g->entry != e) continue;
        *model = g->model;
        return GESSO_OK;
    }
    guest *place = p->guests;
    for (guest *g = p->guests; g < p->guests + COUNT_OF(p->guests); g++) {
        if (g->entry && !is_invited(&p->job->order, g->entry)) dismiss(g);
        if (!g->entry) place = g;
    }
    gesso_open_options o = opening_of(p->server, e);
    observe_model(p, &o);
    if (e->role == ROLE_CONTROL_NET) o.part = "controlnet";
    if (gesso_open(e->source, &o, &place->model, error) || (o.part && load_parts(place->model, error))) {
        dismiss(place);
        return error->status;
    }
    place->entry = e;
    *model = place->model;
    return GESSO_OK;
}

gesso_status attach_guests(painter *p, gesso_generate_options *options, gesso_control *controls, gesso_error *error) {
    const order *o = &p->job->order;
    for (size_t i = 0; i < options->control_count; i++)
        if (o->nets[i] && invite(p, o->nets[i], &controls[i].net, error)) return error->status;
    return o->refiner ? invite(p, o->refiner, &options->refiner, error) : GESSO_OK;
}

void close_guests(painter *p) {
    for (size_t i = 0; i < COUNT_OF(p->guests); i++) dismiss(&p->guests[i]);
}
