// The layers are numbered straight through: a convolution and its ReLU, and then each level's blocks. An upsampling and
// a convolution lie between two levels, and a last convolution gives the colours.
#include "models/networks/taesd.h"

#include "base/text.h"
#include "ir/general.h"
#include "models/documents.h"

#include <stdlib.h>

enum { FIRST_BLOCK = 2, LAYERS_BETWEEN_LEVELS = 2, MAX_BLOCKS = 16, LATENT_LIMIT = 3 };

bool is_taesd_config(const json_t *root) {
    return same_string(string_at(root, "_class_name"), TAESD_CLASS);
}

void taesd_read_config(config *c, vae_config *vae) {
    static const int usual_blocks[MAX_LEVELS] = {3, 3, 3, 1};
    config_expect(c, "{\"act_fn\": \"relu\", \"upsample_fn\": \"nearest\", \"upsampling_scaling_factor\": 2}");
    vae->is_tiny = true;
    vae->out_channels = config_int(c, "out_channels", 3, 1, MAX_WIDTH);
    vae->latent_channels = config_int(c, "latent_channels", 4, 1, MAX_WIDTH);
    vae->scale = (float)config_number(c, "scaling_factor", 1, 1e-6, 1e6);
    vae->shift = (float)config_number(c, "shift_factor", 0, -1e6, 1e6);
    vae->level_count = config_length(c, "num_decoder_blocks", 4, MAX_LEVELS);
    for (int i = 0, level = vae->level_count - 1; level >= 0; i++, level--) {
        vae->tiny_blocks[level] = config_int_at(c, "num_decoder_blocks", i, usual_blocks[i], 1, MAX_BLOCKS);
        vae->channels[level] = config_int_at(c, "decoder_block_out_channels", i, 64, 1, MAX_WIDTH);
    }
}

static scope numbered(scope root, int number) {
    return at(root, "decoder.layers.%d", number);
}

static tensor relu(tensor x) {
    return activate(x, ACT_RELU);
}

static tensor blocks(scope root, int first, int count, tensor x) {
    for (int number = first; number < first + count; number++) {
        const scope m = numbered(root, number);
        tensor h = relu(conv(at(m, "conv.0"), x, dim(x, -1), SAME_3X3));
        h = relu(conv(at(m, "conv.2"), h, dim(x, -1), SAME_3X3));
        x = relu(add(x, conv(at(m, "conv.4"), h, dim(x, -1), SAME_3X3)));
    }
    return x;
}

// Its convolution has no bias.
static tensor enlarge(scope m, tensor x, int channels) {
    node n = {OP_CONV, .attrs.dense = {.stride = 1, .pad_before = 1, .pad_after = 1}, .name = m.path};
    n.in[DENSE_X] = upsample(x, NO_TENSOR).id;
    n.in[DENSE_KERNEL] = weight(m, "weight", ROLE_KERNEL, SHAPE(channels, dim(x, -1), 3, 3)).id;
    return builder_add(m.builder, &n);
}

tensor taesd_trunk(scope root, tensor latents, const vae_config *c) {
    const int level = c->level_count - 1;
    const tensor limited =
        with_number(FN_TIMES, unary(FN_TANH, with_number(FN_TIMES, latents, 1.0 / LATENT_LIMIT)), LATENT_LIMIT);
    const tensor x = relu(conv(numbered(root, 0), channels_last(limited), c->channels[level], SAME_3X3));
    return blocks(root, FIRST_BLOCK, c->tiny_blocks[level], x);
}

tensor taesd_crown(scope root, tensor x, const vae_config *c) {
    int next = FIRST_BLOCK + c->tiny_blocks[c->level_count - 1];
    for (int level = c->level_count - 2; level >= 0; level--) {
        next += LAYERS_BETWEEN_LEVELS;
        x = blocks(root, next, c->tiny_blocks[level], enlarge(numbered(root, next - 1), x, c->channels[level]));
        next += c->tiny_blocks[level];
    }
    const tensor from_0_to_1 = channels_first(conv(numbered(root, next), x, c->out_channels, SAME_3X3));
    return with_number(FN_PLUS, with_number(FN_TIMES, from_0_to_1, 2), -1);
}

// The original counts the limiting of the latents as a layer, so its numbers are one higher.
typedef struct {
    const char *prefix;
    int first_number;
} spelling;

static const spelling *find_spelling(const checkpoint *file) {
    static const spelling SPELLINGS[] = {{"decoder.layers.", 0}, {"", 1}, {"decoder.", 1}, {"taesd_decoder.", 1}};
    for (const spelling *s = SPELLINGS; s < SPELLINGS + COUNT_OF(SPELLINGS); s++)
        if (find_weight(file, "%s%d.weight", s->prefix, s->first_number) &&
            find_weight(file, "%s%d.conv.4.weight", s->prefix, s->first_number + FIRST_BLOCK))
            return s;
    return NULL;
}

bool has_taesd_decoder(const checkpoint *file) {
    return find_spelling(file);
}

bool taesd_read_file(const checkpoint *file, checkpoint *to, gesso_error *err) {
    const spelling *s = find_spelling(file);
    for (const named_tensor *t = file->tensors; t < file->tensors + file->count; t++) {
        if (!starts_with(t->name, s->prefix)) continue;
        char *leaf;
        const long number = strtol(t->name + strlen(s->prefix), &leaf, 10);
        if (*leaf == '.' && number >= 0 &&
            !checkpoint_add(to, name_weight("decoder.layers.%ld%s", number - s->first_number, leaf).chars, &t->view,
                            err))
            return false;
    }
    return true;
}

static const tensor_view *block_kernel(const checkpoint *t, int number) {
    return find_weight(t, "decoder.layers.%d.conv.0.weight", number);
}

json_t *infer_taesd(const checkpoint *t) {
    json_t *counts = json_array(), *channels = json_array();
    int next = FIRST_BLOCK;
    for (; block_kernel(t, next); next += LAYERS_BETWEEN_LEVELS) {
        const int first = next;
        while (block_kernel(t, next)) next++;
        json_push(&counts, json_integer(next - first));
        json_push(&channels, json_integer(weight_size(block_kernel(t, first), 0)));
    }
    return json_pack("{s:s, s:i, s:o, s:o}", "_class_name", TAESD_CLASS, "latent_channels",
                     weight_size(find_weight(t, TAESD_FIRST_WEIGHT), 1), "num_decoder_blocks", counts,
                     "decoder_block_out_channels", channels);
}
