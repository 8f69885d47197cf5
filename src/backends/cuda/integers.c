// Linear layers in int8. Only the product of the levels is a library's to offer.
#include "backends/cuda/routines.h"

#include "base/quads.h"

static int64_t aligned(int64_t size) {
    return round_up(size, CARD_ALIGNMENT);
}

// The scratch holds the rows' steps, their levels and the sums. Gives its size.
static int64_t lay_out(const op_call *call, char *scratch, integer_args *a) {
    const tensor_view *in = call->in, *kernel = &in[DENSE_KERNEL];
    *a = (integer_args){numbers_of(in),
                        numbers_of(in + DENSE_BIAS),
                        numbers_of(in + DENSE_ADDEND),
                        numbers_of(&call->out),
                        .rows = row_count(in),
                        .inputs = extent(kernel, 1),
                        .outputs = extent(kernel, 0),
                        .depth = round_up(extent(kernel, 1), PANEL),
                        .padded_outputs = round_up(extent(kernel, 0), PANEL),
                        .rows_per_addend = rows_per_addend(call)};
    const int64_t levels = aligned(a->rows * (int64_t)sizeof(float));
    const int64_t sums = levels + aligned((int64_t)a->rows * a->depth);
    if (scratch) {
        a->input_scales = quad_input_scales(kernel);
        a->scales = row_scales(kernel);
        a->weights = row_levels(kernel);
        a->steps = (float *)scratch;
        a->levels = (int8_t *)scratch + levels;
        a->sums = (int32_t *)(scratch + sums);
    }
    return sums + aligned((int64_t)a->rows * a->padded_outputs * (int64_t)sizeof(int32_t));
}

size_t integer_scratch(const op_call *call) {
    return is_in_int8(call) ? lay_out(call, NULL, &(integer_args){0}) : 0;
}

op_call product_of_levels(const op_call *call, void *scratch) {
    integer_args a;
    lay_out(call, scratch, &a);
    return (op_call){
        OP_LINEAR,
        .in = {[DENSE_X] = {{DTYPE_I8, .shape = SHAPE(a.rows, a.depth)}, a.levels},
               [DENSE_KERNEL] = {{DTYPE_I8, .shape = SHAPE(a.padded_outputs, a.depth)}, (void *)a.weights}},
        .out = {{DTYPE_I32, .shape = SHAPE(a.rows, a.padded_outputs)}, a.sums}};
}

void issue_in_int8(card *c, const routine *r, const op_call *call, char *scratch) {
    integer_args a;
    char *workspace = scratch + lay_out(call, scratch, &a);
    const op_call levels = product_of_levels(call, scratch);
    launch_kernel(c, KERNEL_round_rows, grid_for((int64_t)a.rows * WARP), &a);
    if (r->id == OWN_KERNEL)
        launch_kernel(c, KERNEL_multiply_levels, grid_for(element_count(&levels.out)), &a);
    else if (card_ok(c))
        r->issue(c, r, &levels, workspace);
    launch_kernel(c, KERNEL_scale_sums, grid_for(element_count(&call->out)), &a);
}

void launch_unpack_levels(card *c, const tensor_view *to, const tensor_view *from) {
    const integer_args a = {.x.data = from->data,
                            .y.data = to->data,
                            .levels = (int8_t *)row_levels(to),
                            .depth = round_up(extent(to, 1), PANEL),
                            .padded_outputs = round_up(extent(to, 0), PANEL)};
    launch_kernel(c, KERNEL_unpack_levels, grid_for((int64_t)a.padded_outputs * a.depth / QUAD), &a);
}
