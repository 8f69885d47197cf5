#include "diffusion/text_reader.h"

#include "base/text.h"

bool text_reader_open(text_reader *r, const model *m, const observer *o, gesso_error *err) {
    r->model = m;
    r->observer = o;
    config c = model_config(m, INDEX_DOCUMENT, err);
    const char *words = json_string_value(config_get(&c, "_known_words"));
    if (words) list_word(r->known_words, sizeof r->known_words, words);
    r->zeros_for_no_negative = m->unet.pooled_width && config_flag(&c, "force_zeros_for_empty_prompt", true);
    if (!config_close(&c)) return false;
    for (part_id id = 0; is_text_encoder(id); id++) {
        if (!uses_encoder(m, id)) continue;
        clip_describe_with_vectors(&m->parts[id].network, &r->encoders[id]);
        if (!vocabulary_load(&r->vocabularies[id], m, id, err)) return false;
    }
    return true;
}

void text_reader_close(text_reader *r) {
    for (int i = 0; i < TEXT_ENCODERS; i++) vocabulary_free(&r->vocabularies[i]);
}
