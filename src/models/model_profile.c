#include "models/model_profile.h"

#include "runtime/profile.h"

enum { MAX_BATCH = 10000, PROMPT_CHUNKS = 4 };

static shape_profile for_pictures(const model *m, part_id id, const profile_request *r) {
    const network *n = &m->parts[id].network;
    const int64_t most = r->max_batch ? r->max_batch : 1;
    const int width = r->width ? r->width : m->width, height = r->height ? r->height : m->height;
    // A long prompt is more rows for the text encoder, and a longer context for the UNet.
    const int64_t chunks = is_text_encoder(id) ? PROMPT_CHUNKS : 1;
    shape_profile p = {.min = network_shapes(n, 1, width, height),
                       .opt = network_shapes(n, (1 + most) / 2 * n->rows_per_picture, width, height),
                       .max = network_shapes(n, most * n->rows_per_picture * chunks, width, height)};
    for (int i = 0; !is_text_encoder(id) && i < n->input_count; i++)
        if (n->inputs[i].length) p.max.of[i].dims[1] *= PROMPT_CHUNKS;
    return p;
}

static bool read_lists(const network *n, const profile_request *r, shape_profile *p, gesso_error *err) {
    if (!r->opt || !r->min != !r->max)
        return FAIL(err, GESSO_INVALID_ARGUMENT,
                    "give the min, opt and max shapes, or the opt shapes alone to fix them");
    return parse_shape_list(n, r->min ? r->min : r->opt, &p->min, err) && parse_shape_list(n, r->opt, &p->opt, err) &&
           parse_shape_list(n, r->max ? r->max : r->opt, &p->max, err);
}

static const model_part *part_for_lists(model *m, gesso_error *err) {
    return m->parts[PART_UNET].present ? &m->parts[PART_UNET] : model_find_part(m, NULL, err);
}

bool model_set_profiles(model *m, const profile_request *r, gesso_error *err) {
    if (r->max_batch < 0 || r->max_batch > MAX_BATCH)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the largest batch must be from 1 to %d", MAX_BATCH);
    if (r->width < 0 || r->width > MAX_PICTURE_SIDE || r->width % 8 || r->height < 0 || r->height > MAX_PICTURE_SIDE ||
        r->height % 8)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the image size must be a multiple of 8, up to %d", MAX_PICTURE_SIDE);
    const bool plain = r->max_batch || r->width || r->height, lists = r->min || r->opt || r->max;
    const model_part *listed = lists ? part_for_lists(m, err) : NULL;
    if (lists && !listed) return false;

    for (part_id id = 0; id < PART_COUNT; id++) {
        model_part *part = &m->parts[id];
        if (!part->present || (!plain && part != listed)) continue;
        shape_profile profile = for_pictures(m, id, r);
        if (part == listed && !read_lists(&part->network, r, &profile, err)) return false;
        if (!profile_apply(&part->network, &profile, err)) return false;
    }
    return true;
}
