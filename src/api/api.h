// What the files behind gesso.h share.
#pragma once

#include "base/text.h"
#include "diffusion/pipeline.h"
#include "diffusion/recipe.h"
#include "models/int8/calibrator.h"
#include "models/summary.h"

// A gesso_part, with the lists that hang from it.
typedef struct {
    gesso_part public;
    gesso_port inputs[MAX_INPUTS];
    gesso_weight *weights;
    model_part *part;
    bool held; // in host memory, by gesso_load_part
} part_record;

struct gesso_model {
    model *model;
    session_options options;
    bool keep_parts, describe_only;

    accelerator *cards[MAX_CARDS]; // by number; NULL until a part goes there
    int64_t max_vram;
    bool in_bf16;
    bool has_chosen; // what the device "auto" stands for, which is then `automatic_choice`
    int automatic_choice;

    pthread_mutex_t lock; // for the pipeline, the add-ons, and the records' `held`
    pipeline *pipeline;

    calibrator *calibrator;
    lora_stack loras;
    const char *lora_dir;
    embedding_list embeddings;
    recipe_files files;
    bool no_hashes;
    hashing hashing;
    hashed_file *to_hash[2 + MAX_LORAS]; // the model, the VAE and the LoRAs

    model_summary summary;
    gesso_model_info info;
    part_record parts[PART_COUNT];
    size_t part_count;
    arena memory;
};

bool describe_model(gesso_model *m, gesso_error *err);
part_record *find_record(gesso_model *m, const char *part, gesso_error *err);
// Those parts that come from an engine, against their checksums.
bool verify_parts(const model *m, gesso_error *err);

bool find_card(int number, target *t, gesso_error *err);
// `devices` is a list such as "cuda,vae_decoder=cpu", or NULL.
bool check_device_list(const char *devices, gesso_error *err);
// Gives each part its device.
bool settle_parts(gesso_model *m, const char *devices, gesso_error *err);
// Whether each word of cpu_ops, device_ops and fp32_ops selects something.
bool check_wishes(const gesso_model *m, gesso_error *err);

// Before a cached engine takes the model's place.
bool note_model_files(gesso_model *m, gesso_error *err);
bool open_addons(gesso_model *m, const gesso_open_options *o, gesso_error *err);
// Around a run, with the lock held: puts its prompt's LoRAs on, and takes them off. The end follows any beginning, and
// is told whether all went well.
bool begin_addons(gesso_model *m, request *r, gesso_error *err);
bool add_parameters(gesso_model *m, const request *r, gesso_image *image, gesso_error *err);
bool end_addons(gesso_model *m, bool ok, gesso_error *err);

// Ends a public call: hands the error over, if the caller wants it.
gesso_status conclude(bool ok, const gesso_error *err, gesso_error *error);
// Fails with "the NAME is NULL".
bool require(const void *argument, const char *name, gesso_error *err);

// Copies a caller's options over the defaults in `ours`. Both start with their size: an older caller's are shorter,
// and a newer caller's longer.
bool read_options(void *ours, const void *theirs, gesso_error *err);
void write_options(void *theirs, size_t size, const void *ours);

// Checks the number type and the shape. The data may be NULL.
bool view_on_any_device(const gesso_tensor *t, tensor_view *view, gesso_error *err);
// And that it is in host memory.
bool view_of_tensor(const gesso_tensor *t, tensor_view *view, gesso_error *err);
gesso_tensor tensor_of_view(const char *name, const tensor_view *view);
