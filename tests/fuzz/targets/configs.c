// The input takes the place of one of a model's small files, which its first byte chooses.
#include "../harness.h"

#include <unistd.h>

// tests/fuzz/seeds.py reads this list.
static const char *const DOCUMENTS[] = {
    "model_index.json",
    "scheduler/scheduler_config.json",
    "text_encoder/config.json",
    "unet/config.json",
    "unet/diffusion_pytorch_model.safetensors.index.json",
    "vae/config.json",
    "tokenizer/vocab.json",
    "tokenizer/merges.txt",
    "tokenizer/tokenizer_config.json",
    "tokenizer/special_tokens_map.json",
    "tokenizer/added_tokens.json",
    "tokenizer/tokenizer.json",
    "original.yaml",
    "calibration.json",
    "lora/adapter_config.json",
};
static const char *const WEIGHTS[] = {"text_encoder/model.safetensors", "unet/shard.safetensors",
                                      "vae/diffusion_pytorch_model.safetensors", "lora/adapter_model.safetensors"};

static void restore(const char *name) {
    file_path own;
    expect(path_format(&own, &err, "%s/%s", model_path("folder").chars, name));
    expect(make_link(scratch_path(name).chars, own.chars, &err));
}

static void try_model(const char *changed) {
    const file_path path = scratch_path(changed), lora = scratch_path("lora");
    gesso_open_options options = brief_opening();
    gesso_model *model;
    if (same_string(changed, "original.yaml")) options.config = path.chars;
    if (same_string(changed, "calibration.json")) {
        options.calibration = path.chars;
        options.precision = GESSO_PRECISION_INT8;
    }
    if (!ATTEMPT(!gesso_open(scratch_path("").chars, &options, &model, &err))) return;
    if (starts_with(changed, "lora/")) ATTEMPT(!gesso_set_loras(model, &(gesso_lora){lora.chars, 1, 1}, 1, &err));
    paint_briefly(model, "a (red) <new> one");
    gesso_close(model);
}

void fuzz(bytes input) {
    static bool is_laid_out;
    for (size_t i = 0; !is_laid_out && i < COUNT_OF(DOCUMENTS); i++) restore(DOCUMENTS[i]);
    for (size_t i = 0; !is_laid_out && i < COUNT_OF(WEIGHTS); i++) restore(WEIGHTS[i]);
    is_laid_out = true;
    const char *changed = DOCUMENTS[take_choice(&input, COUNT_OF(DOCUMENTS))];
    write_scratch(changed, input);
    if (same_string(changed, "tokenizer/tokenizer.json")) unlink(scratch_path("tokenizer/vocab.json").chars);
    try_model(changed);
    restore(changed);
    restore("tokenizer/vocab.json");
}
