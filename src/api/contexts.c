// Running one network on the caller's buffers.
#include "api/api.h"

#include <stdlib.h>

// Where the caller wants one output.
typedef struct {
    dtype type;
    void *data;
    bool on_card;
} destination;

struct gesso_context {
    const part_record *record;
    const network *network; // the part's, or `controlled` while a ControlNet's outputs are among the inputs
    network controlled;
    session *session;

    plan *plan; // the last binding; the three lists are for it
    gesso_tensor *outputs;
    gesso_layer *layers;
    destination *destinations;
    arena memory;

    enum { IDLE, IN_WORKER, IN_STREAM } running; // since gesso_context_enqueue
    pthread_t worker;
    gesso_error outcome;
};

static bool open_context(gesso_context *c, const gesso_model *m, const part_record *r, gesso_error *err) {
    *c = (gesso_context){r, &r->part->network, .session = session_create(&m->options, err)};
    if (!c->session) return false;
    return m->describe_only ||
           (session_tune(c->session, c->network, err) && session_reserve(c->session, r->public.reserved_bytes, err));
}

gesso_status gesso_context_create(gesso_model *m, const char *part, gesso_context **context, gesso_error *error) {
    gesso_error err;
    const part_record *r = NULL;
    gesso_context *c = NULL;
    const bool ok = require(context, "place for the context", &err) && (r = find_record(m, part, &err)) &&
                    (c = allocate(1, sizeof *c, &err)) && open_context(c, m, r, &err);
    if (!ok) gesso_context_destroy(c);
    if (context) *context = ok ? c : NULL;
    return conclude(ok, &err, error);
}

void gesso_context_destroy(gesso_context *c) {
    if (!c) return;
    gesso_context_wait(c, NULL);
    session_destroy(c->session);
    arena_free(&c->memory);
    free(c);
}

const gesso_part *gesso_context_part(const gesso_context *c) {
    return c ? &c->record->public : NULL;
}

// Puts the caller's tensors in the order of the network's inputs.
static bool sort_inputs(const network *n, const gesso_tensor *inputs, size_t count, tensor_view *sorted,
                        gesso_error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!require(inputs[i].name, "name of an input", err)) return false;
        const int index = network_find_input(n, inputs[i].name, err);
        if (index < 0) return false;
        if (present(&sorted[index]))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "the input %s is given twice", inputs[i].name);
        if (!view_on_any_device(&inputs[i], &sorted[index], err)) return false;
        if (inputs[i].device && n->inputs[index].is_shape_tensor)
            return FAIL(err, GESSO_INVALID_ARGUMENT, "the input %s decides shapes, and so must be in host memory",
                        inputs[i].name);
        const int rank = n->inputs[index].shape.rank; // a scalar and a list of one stand for each other
        if (inputs[i].rank <= 1 && rank <= 1 && element_count(&sorted[index]) == 1)
            sorted[index].type.shape = (shape){rank, {1}};
    }
    for (int i = 0; i < n->input_count; i++)
        if (!present(&sorted[i]))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s needs the input %s", n->name, n->inputs[i].name);
    return true;
}

static bool describe_plan(gesso_context *c, plan *p, gesso_error *err) {
    const graph *g = &p->graph;
    arena_free(&c->memory);
    c->outputs = arena_alloc(&c->memory, g->output_count, sizeof *c->outputs, err);
    c->destinations = arena_alloc(&c->memory, g->output_count, sizeof *c->destinations, err);
    c->layers = arena_alloc(&c->memory, p->step_count, sizeof *c->layers, err);
    c->plan = NULL;
    if (!c->outputs || !c->destinations || !c->layers) return false;
    for (int i = 0; i < g->output_count; i++) {
        c->outputs[i] = tensor_of_view(g->outputs[i].name, &(tensor_view){.type = *plan_output_type(p, i)});
        if (g->outputs[i].shown) c->outputs[i].dtype = (gesso_dtype)g->outputs[i].shown;
    }
    for (int i = 0; i < p->step_count; i++) c->layers[i] = plan_layer(p, i);
    c->plan = p;
    return true;
}

static bool has_residuals(const gesso_tensor *inputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *name = inputs[i].name;
        if (name && (starts_with(name, "down_block_") || starts_with(name, "mid_block_"))) return true;
    }
    return false;
}

static bool choose_network(gesso_context *c, const gesso_tensor *inputs, size_t count, gesso_error *err) {
    const model_part *part = c->record->part;
    const bool controlled = part->id_in_source == PART_UNET && has_residuals(inputs, count);
    const bool described = c->controlled.input_count > part->network.input_count;
    c->network = controlled ? &c->controlled : &part->network;
    if (!controlled || described) return true;
    c->controlled = part->network;
    c->controlled.profile.given = false;
    return unet_add_residual_inputs(&c->controlled, err);
}

// What a binding takes of an input: its shape, or a shape tensor's values.
static bool enter_input(const network *n, const port *p, const tensor_view *given, shape *entry, gesso_error *err) {
    *entry = given->type.shape;
    if (!p->is_shape_tensor) return true;
    if (!port_check_shape(n, p, entry, err) || !require(given->data, "data of a shape tensor", err)) return false;
    *entry = shape_tensor_entry(p, given);
    return true;
}

// More work may follow what is in a stream.
static bool check_idle(const gesso_context *c, gesso_error *err) {
    return c->running != IN_WORKER ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the context is still running; call gesso_context_wait");
}

static bool bind(gesso_context *c, const gesso_tensor *inputs, size_t count, tensor_view *sorted, gesso_error *err) {
    if (!require(c, "context", err) || (count && !require(inputs, "list of inputs", err))) return false;
    if (!check_idle(c, err) || !choose_network(c, inputs, count, err) ||
        !sort_inputs(c->network, inputs, count, sorted, err))
        return false;
    input_shapes shapes;
    for (int i = 0; i < c->network->input_count; i++)
        if (!enter_input(c->network, &c->network->inputs[i], &sorted[i], &shapes.of[i], err)) return false;
    if (!network_check_shapes(&c->record->part->network, &shapes, err)) return false;
    plan *p = session_bind(c->session, c->network, &shapes, err);
    return p && (p == c->plan || describe_plan(c, p, err));
}

gesso_status gesso_context_bind(gesso_context *c, const gesso_tensor *inputs, size_t count, gesso_error *error) {
    gesso_error err;
    tensor_view sorted[MAX_INPUTS] = {0};
    return conclude(bind(c, inputs, count, sorted, &err), &err, error);
}

const gesso_tensor *gesso_context_output(const gesso_context *c, size_t index) {
    return c && c->plan && index < (size_t)c->plan->graph.output_count ? &c->outputs[index] : NULL;
}

const gesso_layer *gesso_context_layer(const gesso_context *c, size_t index) {
    return c && c->plan && index < (size_t)c->plan->step_count ? &c->layers[index] : NULL;
}

size_t gesso_context_memory(const gesso_context *c) {
    return c && c->plan ? c->plan->memory[HOST].bytes + c->plan->memory[CARD].bytes : 0;
}

static bool check_reachable(const gesso_context *c, const gesso_tensor *t, gesso_error *err) {
    const accelerator *card = c->plan->home.card;
    return !t->device || (card && t->device == accelerator_target(card)->number + 1) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "%s is on cuda:%lld, but %s runs on %s", t->name, t->device - 1LL,
                c->network->name, accelerator_name(card));
}

static bool set_destination(gesso_context *c, const gesso_tensor *t, gesso_error *err) {
    tensor_view view;
    if (!require(t->name, "name of an output", err) || !require(t->data, "data of an output", err) ||
        !view_on_any_device(t, &view, err) || !check_reachable(c, t, err))
        return false;
    for (int i = 0; i < c->plan->graph.output_count; i++) {
        if (!same_string(t->name, c->outputs[i].name)) continue;
        const tensor_type *made = plan_output_type(c->plan, i);
        const bool narrowed = made->dtype == DTYPE_F32 && view.type.dtype == DTYPE_F16;
        if (!shape_equal(&view.type.shape, &made->shape) || (t->dtype != c->outputs[i].dtype && !narrowed))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "the output %s is %s %s, but its buffer is %s %s", t->name,
                        dtype_name((dtype)c->outputs[i].dtype), label_shape(&made->shape).chars,
                        dtype_name(view.type.dtype), label_shape(&view.type.shape).chars);
        c->destinations[i] = (destination){view.type.dtype, view.data, t->device};
        return true;
    }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no output '%s'", c->network->name, t->name);
}

static bool write_input(gesso_context *c, const gesso_tensor *t, gesso_error *err) {
    const int index = network_find_input(c->network, t->name, err);
    if (t->device) return session_write_from_card(c->session, index, (dtype)t->dtype, t->data, err);
    return session_write(c->session, index, (dtype)t->dtype, t->data, err);
}

static bool read_output(gesso_context *c, int index, gesso_error *err) {
    const destination *d = &c->destinations[index];
    if (d->on_card) return session_read_to_card(c->session, index, d->type, d->data, err);
    return session_read(c->session, index, d->type, d->data, err);
}

static bool begin_run(gesso_context *c, const gesso_tensor *inputs, size_t input_count, const gesso_tensor *outputs,
                      size_t output_count, gesso_error *err) {
    tensor_view sorted[MAX_INPUTS] = {0};
    if (!bind(c, inputs, input_count, sorted, err) || (output_count && !require(outputs, "list of outputs", err)))
        return false;
    memset(c->destinations, 0, c->plan->graph.output_count * sizeof *c->destinations);
    for (size_t i = 0; i < output_count; i++)
        if (!set_destination(c, &outputs[i], err)) return false;
    for (size_t i = 0; i < input_count; i++)
        if (!require(inputs[i].data, "data of an input", err) || !check_reachable(c, &inputs[i], err)) return false;
    if (!session_check_fits(c->session, c->plan, err) || !session_start(c->session, c->plan, err)) return false;
    for (size_t i = 0; i < input_count; i++)
        if (!write_input(c, &inputs[i], err)) return false;
    return true;
}

static bool issue_run(gesso_context *c, gesso_error *err) {
    if (!session_enqueue(c->session, err)) return false;
    for (int i = 0; i < c->plan->graph.output_count; i++)
        if (c->destinations[i].data && !read_output(c, i, err)) return false;
    return true;
}

static bool finish_run(gesso_context *c, gesso_error *err) {
    return issue_run(c, err) && session_wait(c->session, err);
}

gesso_status gesso_context_run(gesso_context *c, const gesso_tensor *inputs, size_t input_count,
                               const gesso_tensor *outputs, size_t output_count, gesso_error *error) {
    gesso_error err;
    return conclude(begin_run(c, inputs, input_count, outputs, output_count, &err) && finish_run(c, &err), &err, error);
}

static void *run_in_background(void *context) {
    gesso_context *c = context;
    if (finish_run(c, &c->outcome)) c->outcome.status = GESSO_OK;
    return NULL;
}

gesso_status gesso_context_enqueue(gesso_context *c, const gesso_tensor *inputs, size_t input_count,
                                   const gesso_tensor *outputs, size_t output_count, gesso_error *error) {
    gesso_error err;
    if (!begin_run(c, inputs, input_count, outputs, output_count, &err)) return conclude(false, &err, error);
    bool in_stream = c->plan->home.card;
    for (size_t i = 0; i < output_count; i++) in_stream &= outputs[i].device != 0;
    const bool ok = in_stream ? issue_run(c, &err)
                              : pthread_create(&c->worker, NULL, run_in_background, c) == 0 || FAIL_MEMORY(&err);
    if (ok) c->running = in_stream ? IN_STREAM : IN_WORKER;
    return conclude(ok, &err, error);
}

gesso_status gesso_context_wait(gesso_context *c, gesso_error *error) {
    if (!c || !c->running) return conclude(true, NULL, error);
    if (c->running == IN_WORKER)
        pthread_join(c->worker, NULL);
    else if (session_wait(c->session, &c->outcome))
        c->outcome.status = GESSO_OK;
    c->running = IDLE;
    return conclude(c->outcome.status == GESSO_OK, &c->outcome, error);
}

gesso_status gesso_context_set_stream(gesso_context *c, void *stream, gesso_error *error) {
    gesso_error err;
    return conclude(require(c, "context", &err) && check_idle(c, &err) && session_use_stream(c->session, stream, &err),
                    &err, error);
}
