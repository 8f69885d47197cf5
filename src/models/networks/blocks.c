#include "models/networks/blocks.h"

tensor styled_norm(scope m, tensor x, norm_style norm) {
    norm_survey *survey = norm.survey;
    if (survey && survey->replaying)
        return group_norm_like(m, x, survey->inputs[survey->replayed++], norm.groups, norm.epsilon);
    if (survey) survey->inputs[survey->count++] = x;
    return group_norm(m, x, norm.groups, norm.epsilon);
}

static tensor per_channel(tensor rows) {
    return reshape(rows, SHAPE(dim(rows, 0), 1, 1, dim(rows, 1)));
}

tensor resnet(scope m, tensor x, tensor time, int channels, norm_style norm) {
    tensor h = conv(at(m, "conv1"), silu(styled_norm(at(m, "norm1"), x, norm)), channels, SAME_3X3);
    if (time.builder) h = add(h, per_channel(linear(at(m, "time_emb_proj"), silu(time), channels)));
    h = conv(at(m, "conv2"), silu(styled_norm(at(m, "norm2"), h, norm)), channels, SAME_3X3);
    if (dim(x, -1) != channels) x = linear(at(m, "conv_shortcut"), x, channels);
    return add(x, h);
}

tensor attend(scope m, tensor x, tensor context, int heads, tensor (*project)(scope, tensor, int)) {
    const int width = dim(x, -1);
    const tensor q = project(at(m, "to_q"), x, width);
    const tensor k = project(at(m, "to_k"), context, width);
    const tensor v = project(at(m, "to_v"), context, width);
    return linear(at(m, "to_out.0"), attention(m, q, k, v, heads, false), width);
}
