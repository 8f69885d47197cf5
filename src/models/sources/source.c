#include "models/sources/source.h"

#include "base/text.h"
#include "formats/file_kind.h"
#include "models/built_in.h"
#include "models/engines/engine.h"
#include "models/engines/engine_folder.h"
#include "models/imported/onnx_source.h"
#include "models/networks/taesd.h"
#include "models/original_config.h"
#include "models/sources/dialect.h"
#include "models/sources/single_file.h"
#include "models/sources/weight_files.h"

#include <stdio.h>

enum { NAMES_BYTES = 400 };

static bool open_demo(model_source *s, gesso_error *err) {
    for (const built_in_file *file = demo_model_files; file->name; file++)
        if (!folder_add_built_in(&s->files, file->name, built_in_content(file), err)) return false;
    return s->files.count || FAIL(err, GESSO_NOT_FOUND, "this build of gesso leaves out the demo model");
}

// Its data files lie beside it, so it is opened as a file of that folder.
static bool open_onnx_file(model_source *s, gesso_error *err) {
    const file_path path = s->files.root;
    const char *name = path_basename(path.chars);
    file_unmap(s->file);
    s->file = (bytes){0};
    const int length = (int)max64(name - path.chars - 1, 1); // without its slash, unless that is all of it
    return path_format(&s->files.root, err, "%.*s", length, name > path.chars ? path.chars : ".") &&
           onnx_file_open(s, name, err);
}

static bool open_file(model_source *s, const source_options *o, gesso_error *err) {
    const char *path = s->files.root.chars;
    if (!file_map(path, &s->file, err)) return false;
    if (file_kind_of(s->file) == FILE_ENGINE) return engine_open(s, err) || FAIL_WITHIN(err, "%s", path);
    return file_kind_of(s->file) == FILE_ONNX ? open_onnx_file(s, err) : single_file_open(s, o, err);
}

static bool names_a_file(const char *name) {
    for (const char *const *ending =
             CHOICES(".gesso", ".safetensors", ".ckpt", ".pt", ".pth", ".bin", ".gguf", ".onnx");
         *ending; ending++)
        if (ends_with(name, *ending)) return true;
    return false;
}

static bool open_repository(folder *f, const char *place, const char *file, const source_options *o, gesso_error *err) {
    return folder_open_hub(f, place, o->allow_network, o->observer, err) &&
           (folder_has(f, file) || FAIL(err, GESSO_NOT_FOUND, "%s has no file %s", place, file));
}

// Brings owner/name/FILE into the hub's cache, with the config that stands beside it, and opens it.
static bool open_hub_file(model_source *s, const char *what, const source_options *o, gesso_error *err) {
    const char *name = path_basename(what);
    folder repository = {0};
    file_path parent, beside;
    bytes content;
    if (!path_format(&parent, err, "%.*s", (int)(name - what) - 1, what)) return false;
    if (ends_with(name, ".onnx")) // the repository stays open, for the data files
        return open_repository(&s->files, parent.chars, name, o, err) && onnx_file_open(s, name, err);
    bool ok = open_repository(&repository, parent.chars, name, o, err) && folder_read(&repository, name, &content, err);
    for (int attempt = 0; ok && attempt < CONFIG_ATTEMPTS; attempt++)
        ok = config_beside(name, attempt, &beside, err) &&
             (!folder_has(&repository, beside.chars) || folder_read(&repository, beside.chars, &content, err));
    s->files.root = folder_path(&repository, name);
    folder_close(&repository);
    return ok && open_file(s, o, err);
}

static void note_checkpoint(void *names, const char *name) {
    if (names_a_file(name)) list_word_once(names, NAMES_BYTES, name);
}

static bool refuse_folder(const model_source *s, const char *what, gesso_error *err) {
    char names[NAMES_BYTES] = "";
    folder_list(&s->files, "", note_checkpoint, names);
    return FAIL(err, GESSO_BAD_FILE, "%s is not a diffusers model: it has neither model_index.json nor config.json%s%s",
                what, *names ? ". Add the name of one of its files: " : "", names);
}

static json_t *parse_if_present(model_source *s, const char *name, gesso_error *err) {
    document_set one = {0};
    json_t *root = source_copy_document(s, name, &one, err) ? documents_parse(&one, name, err) : NULL;
    documents_free(&one);
    return root;
}

// Other kinds of pipeline have text encoders and a VAE too, which would be fetched for nothing.
static bool check_pipeline(model_source *s, const char *what, gesso_error *err) {
    json_t *index = parse_if_present(s, INDEX_DOCUMENT, err);
    if (!index) return false;
    const char *unet = json_string_value(json_array_get(json_object_get(index, "unet"), 1));
    bool foreign =
        unet && !strstr(unet, PARTS[PART_UNET].class_name) && !strstr(unet, "Onnx") && !starts_with(unet, "ORT");
    for (const char *const *key = CHOICES("transformer", "image_normalizer", "motion_adapter", "movq"); *key; key++)
        foreign |= json_is_string(json_array_get(json_object_get(index, *key), 1));
    if (foreign)
        error_set(err, GESSO_UNSUPPORTED,
                  "%s holds a pipeline that gesso does not run (%s); it runs SD 1, SD 2 and SDXL", what,
                  string_at(index, "_class_name"));
    json_decref(index);
    return !foreign;
}

// Some copies of the refiner keep its only encoder, which diffusers calls the second, as text_encoder.
static bool check_numbering(model_source *s, gesso_error *err) {
    if (source_has_document(s, PARTS[PART_TEXT_ENCODER_2].config)) return true;
    json_t *encoder = parse_if_present(s, PARTS[PART_TEXT_ENCODER].config, err);
    json_t *unet = encoder ? parse_if_present(s, PARTS[PART_UNET].config, err) : NULL;
    const char *class_name = json_string_value(json_array_get(json_object_get(encoder, "architectures"), 0));
    s->renumbered = class_name && same_string(class_name, PARTS[PART_TEXT_ENCODER_2].class_name) &&
                    *string_at(unet, "addition_embed_type");
    const bool ok = unet;
    json_decref(encoder);
    json_decref(unet);
    return ok;
}

static bool identify_component(model_source *s, const char *what, gesso_error *err) {
    bytes file;
    if (!folder_has(&s->files, "config.json"))
        return engine_folder_open(s, err) && (s->manifest || refuse_folder(s, what, err));
    if (!folder_read(&s->files, "config.json", &file, err)) return false;
    json_t *root = json_read_object(file, folder_path(&s->files, "config.json").chars, err);
    if (!root) return false;
    const char *class_name = json_string_value(json_object_get(root, "_class_name"));
    if (!class_name) class_name = json_string_value(json_array_get(json_object_get(root, "architectures"), 0));
    for (part_id id = 0; class_name && id <= PART_CONTROLNET; id++)
        if (id != PART_NETWORK && same_string(class_name, PARTS[id].class_name))
            s->lone_component = PARTS[id].component;
    s->is_taesd = is_taesd_config(root);
    if (s->is_taesd) s->lone_component = PARTS[PART_VAE_DECODER].component;
    if (!s->lone_component)
        error_set(err, GESSO_UNSUPPORTED, "%s holds %s, which is not a part of Stable Diffusion that gesso runs", what,
                  class_name ? class_name : "a model of no stated class");
    json_decref(root);
    return s->lone_component;
}

static bool open_any(model_source *s, const char *what, const source_options *o, gesso_error *err) {
    s->observer = o->observer;
    s->dims = o->dims;
    s->kind = "diffusers folder";
    const path_kind kind = path_examine(what).kind;
    file_path absolute;
    if (!folder_open_path(&s->files, what, err)) return false;
    const bool dotted = *path_basename(s->files.root.chars) == '.' && path_resolve(what, &absolute, err);
    snprintf(s->name, sizeof s->name, "%.255s", path_basename(dotted ? absolute.chars : s->files.root.chars));
    if (kind == PATH_FILE) return open_file(s, o, err);
    if (kind == PATH_MISSING && same_string(what, "demo")) return open_demo(s, err);
    if (kind == PATH_MISSING) {
        // A missing file in a folder that exists is a slip, and no business of the hub's.
        file_path owner;
        const bool local = path_format(&owner, err, "%.*s", (int)strcspn(what, "/"), what) &&
                           path_examine(owner.chars).kind == PATH_FOLDER && names_a_file(what);
        if (local || !is_hub_name(what))
            return FAIL(err, GESSO_NOT_FOUND,
                        "%s: there is no such file or folder, and it is not a hub name (owner/name)", what);
        if (names_a_file(what) && strchr(what, '/') != strrchr(what, '/')) return open_hub_file(s, what, o, err);
        if (!folder_open_hub(&s->files, what, o->allow_network, o->observer, err)) return false;
    }
    if (is_onnx_folder(s)) return check_pipeline(s, what, err) && onnx_folder_open(s, err);
    if (!folder_has(&s->files, INDEX_DOCUMENT)) return identify_component(s, what, err);
    return check_pipeline(s, what, err) && check_numbering(s, err);
}

bool source_open(model_source *s, const char *what, const source_options *o, gesso_error *err) {
    return open_any(s, what, o, err) &&
           (s->is_onnx || !o->dims || !*o->dims ||
            FAIL(err, GESSO_INVALID_ARGUMENT, "--dim is for ONNX; limit the shapes of %s with a profile", s->name));
}

void source_close(model_source *s) {
    for (int i = 0; i < PART_COUNT; i++) {
        checkpoint_free(&s->tensors[i]);
        checkpoint_free(&s->stored[i]);
        onnx_close(s->graphs[i]);
    }
    documents_free(&s->made);
    folder_close(&s->files);
    json_decref(s->manifest);
    file_unmap(s->file);
    for (part_id id = 0; id < PART_COUNT; id++) {
        bool shared = s->engines[id].data == s->file.data;
        for (part_id earlier = 0; earlier < id; earlier++) shared |= s->engines[id].data == s->engines[earlier].data;
        if (!shared) file_unmap(s->engines[id]);
    }
}

static bool is_same_file(const char *a, const char *b) {
    const path_facts first = path_examine(a), second = path_examine(b);
    return first.kind == PATH_FILE && memcmp(first.identity, second.identity, sizeof first.identity) == 0;
}

bool source_reads(const model_source *s, const char *path) {
    bool found = is_same_file(path, s->files.root.chars);
    for (int i = 0; !s->files.built_in && i < s->files.count; i++)
        found |= is_same_file(path, folder_path(&s->files, s->files.files[i].name).chars);
    return found;
}

// Where a file of the pipeline is in the folder, if it can be there at all. A lone component's folder stands for its
// subfolder of a pipeline, and has nothing else.
static bool locate(const model_source *s, const char *name, weight_name *place) {
    const int head = (int)strcspn(name, "/");
    *place = name_weight("%s", name);
    if (s->lone_component) {
        *place = name_weight("%s", path_basename(name));
        return starts_with(name, name_weight("%s/", s->lone_component).chars);
    }
    if (!s->renumbered || !(starts_with(name, "text_encoder") || starts_with(name, "tokenizer"))) return true;
    *place = name_weight("%.*s%s", head - (int)strlen("_2"), name, name + head);
    return name[head - 1] == '2';
}

bool source_has_document(const model_source *s, const char *name) {
    weight_name place;
    if (is_single_file(s) || s->stands_alone || (s->is_onnx && ends_with(name, "/config.json")))
        return documents_find(&s->made, name);
    return locate(s, name, &place) && folder_has(&s->files, place.chars);
}

bool source_copy_document(model_source *s, const char *name, document_set *to, gesso_error *err) {
    if (!source_has_document(s, name)) return true;
    const document *made = documents_find(&s->made, name);
    if (made) return documents_put(to, name, made->path, made->content, err);
    weight_name place;
    bytes content;
    return locate(s, name, &place) && folder_read(&s->files, place.chars, &content, err) &&
           documents_put(to, name, folder_path(&s->files, place.chars).chars, content, err);
}

bool source_has_part(const model_source *s, part_id part) {
    if (!s->kind) return false; // it was never opened
    if (s->is_onnx) return s->graphs[part];
    if (s->is_taesd) return part == PART_VAE_DECODER;
    if (part == PART_NETWORK) return engine_part(s, part);
    if (is_single_file(s) && is_vae(part))
        return find_weight(&s->tensors[component_of(part)], "%s.conv_in.weight",
                           part == PART_VAE_ENCODER ? "encoder" : "decoder");
    return source_has_document(s, PARTS[part].config) && (!s->manifest || engine_part(s, part));
}

const checkpoint *source_tensors(model_source *s, part_id part, dtype precision, gesso_error *err) {
    const part_id place = s->manifest || s->is_onnx ? part : component_of(part);
    checkpoint *tensors = &s->tensors[place];
    if (tensors->count || is_single_file(s)) return tensors;
    if (s->manifest) {
        if (engine_read_tensors(s, part, tensors, err)) return tensors;
        return NULL_AFTER(FAIL_WITHIN(err, "%s", s->files.root.chars));
    }
    if (s->is_onnx) return onnx_source_tensors(s, part, part, tensors, err) ? tensors : NULL;
    weight_name subfolder;
    locate(s, name_weight("%s/", PARTS[part].component).chars, &subfolder);
    const weights_wanted wanted = {subfolder.chars, PARTS[part].weight_stem, precision};
    const bool ok = read_weight_files(&s->files, &wanted, s->observer, &s->stored[place], err) &&
                    translate_names(part, &s->stored[place], tensors, err);
    return ok ? tensors : NULL;
}
