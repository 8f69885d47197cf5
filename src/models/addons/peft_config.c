#include "models/addons/peft_config.h"

#include "base/file.h"
#include "base/text.h"
#include "models/sources/names.h"

#include <math.h>

json_t *peft_config_read(const checkpoint *file, const char *path, gesso_error *err) {
    const char *stated = checkpoint_note(file, "lora_adapter_metadata"), *name = path_basename(path);
    if (stated) return json_read_object((bytes){(const uint8_t *)stated, strlen(stated)}, "its metadata", err);
    file_path beside;
    bytes content = {(const uint8_t *)"{}", 2};
    if (!path_format(&beside, err, "%.*sadapter_config.json", (int)(name - path), path)) return NULL;
    const bool found = starts_with(name, "adapter_model.") && path_examine(beside.chars).kind == PATH_FILE;
    if (found && !file_map(beside.chars, &content, err)) return NULL;
    json_t *config = json_read_object(content, beside.chars, err);
    if (found) file_unmap(content);
    return config;
}

// A pipeline's file has settings for each part.
static json_t *setting(const json_t *config, part_id part, const char *key) {
    json_t *own = json_object_get(config, name_weight("%s.%s", PARTS[part].component, key).chars);
    return own ? own : json_object_get(config, key);
}

float peft_scale(const json_t *config, part_id part, const char *weight, int64_t rank) {
    const json_t *alpha = setting(config, part, "lora_alpha");
    const weight_name whole = name_weight(".%s", weight);
    const char *ending;
    json_t *special;
    json_object_foreach(setting(config, part, "alpha_pattern"), ending, special) {
        if (!ends_with(whole.chars, name_weight(".%s.weight", ending + (*ending == '^')).chars)) continue;
        alpha = special;
        break;
    }
    if (!json_is_number(alpha)) return 1;
    const bool stabilised = json_is_true(setting(config, part, "use_rslora"));
    return (float)(json_number_value(alpha) / (stabilised ? sqrt((double)rank) : (double)rank));
}
