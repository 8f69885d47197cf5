// Which device each part of a model runs on.
#include "api/api.h"

#include "backends/cuda/cuda_backend.h"
#include "ir/selection.h"
#include "runtime/check.h"

#include <stdio.h>
#include <stdlib.h>

enum { AUTOMATIC = -2, ON_CPU = -1 }; // or a card's number

bool find_card(int number, target *t, gesso_error *err) {
    char digits[16];
    snprintf(digits, sizeof digits, "%d", number);
    *t = (target){0};
    return cuda_backend.describe(digits, 0, t, err);
}

// The number in "cuda:N", or MAX_CARDS if the name is no such thing.
static int card_number(const char *name) {
    if (same_string(name, "cuda")) return 0;
    if (!starts_with(name, "cuda:")) return MAX_CARDS;
    const char *digits = name + strlen("cuda:");
    const size_t count = strspn(digits, "0123456789");
    return count && count <= 2 && !digits[count] ? (int)strtol(digits, NULL, 10) : MAX_CARDS;
}

static bool parse_device(const char *name, int *choice, gesso_error *err) {
    if (same_string(name, "auto"))
        *choice = AUTOMATIC;
    else
        *choice = same_string(name, "cpu") ? ON_CPU : card_number(name);
    return *choice < MAX_CARDS ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "there is no device '%s'; choose auto, cpu, cuda, or cuda:0 to cuda:%d",
                name, MAX_CARDS - 1);
}

// Such as "cuda" or "unet=cuda,vae_decoder=cpu". A part that is named wins, wherever it stands.
static bool parse_devices(const char *list, int choices[PART_COUNT], gesso_error *err) {
    bool named[PART_COUNT] = {0};
    for (part_id id = 0; id < PART_COUNT; id++) choices[id] = AUTOMATIC;
    for (char word[SELECTION_WORD_BYTES]; selection_next(&list, word);) {
        char *equals = strchr(word, '=');
        if (equals) {
            part_id part;
            *equals = 0;
            if (!part_named(word, &part, err) || !parse_device(equals + 1, &choices[part], err)) return false;
            named[part] = true;
        } else {
            int choice;
            if (!parse_device(word, &choice, err)) return false;
            for (part_id id = 0; id < PART_COUNT; id++)
                if (!named[id]) choices[id] = choice;
        }
    }
    return true;
}

bool check_device_list(const char *devices, gesso_error *err) {
    int choices[PART_COUNT];
    return parse_devices(devices, choices, err);
}

static bool check_arithmetic(const gesso_model *m, const target *t, gesso_error *err) {
    return !m->in_bf16 || has_bf16(t) ||
           FAIL(err, GESSO_UNSUPPORTED, "the %s is sm_%d, and bf16 needs sm_80 or later", t->title, t->generation);
}

// To be described, a model needs no card.
static bool open_card(gesso_model *m, int number, bool must_exist, gesso_error *err) {
    target t;
    if (m->cards[number]) return true;
    if (!find_card(number, &t, err)) {
        if (must_exist || !cuda_backend.select) return false;
        t = (target){&cuda_backend, cuda_backend.name, .number = number, .generation = 80};
    }
    accelerator *card =
        check_arithmetic(m, &t, err) ? accelerator_create(&t, m->max_vram, &m->options.observer, err) : NULL;
    text identity = {0};
    if (card && (m->describe_only || accelerator_identify(card, &identity, err)))
        m->cards[number] = card;
    else
        accelerator_close(card);
    if (identity.chars) report(&m->options.observer, GESSO_LOG_DEBUG, "cuda:%d: %s", number, identity.chars);
    text_free(&identity);
    return m->cards[number];
}

// Someone who has no driver and asked for nothing is not told so on every run.
static bool choose_automatically(gesso_model *m, bool asked, int *choice, gesso_error *err) {
    const observer *o = &m->options.observer;
    gesso_error first = {GESSO_OK};
    for (*choice = 0; *choice < MAX_CARDS; ++*choice) {
        if (open_card(m, *choice, true, err) &&
            (m->describe_only || check_card_quickly(&m->options.target, m->cards[*choice], o, err)))
            return true;
        if (err->status == GESSO_CANCELLED) return false;
        if (!first.status) first = *err;
        if (err->status == GESSO_NOT_FOUND) break;
    }
    *choice = ON_CPU;
    *err = first;
    if (m->options.wishes.no_fallback) return FAIL_WITHIN(err, "nothing may fall back to the cpu");
    const gesso_log_level without_card = asked ? GESSO_LOG_NOTE : GESSO_LOG_DEBUG;
    report(o, first.status == GESSO_NOT_FOUND ? without_card : GESSO_LOG_WARNING, "using the cpu: %s", first.message);
    return true;
}

// The activations of SDXL's VAE and of the upscaler's pass fp16's range, and a VAE alone may be either.
static weight_home home_on(const gesso_model *m, part_id id, accelerator *card) {
    const model *inner = m->model;
    const bool is_tame = !is_vae(id) || (inner->unet.level_count && inner->family <= &FAMILIES[FAMILY_SD2]);
    const bool rounds = inner->parts[id].weights.precision != DTYPE_F32;
    const dtype usual = rounds && is_tame ? DTYPE_F16 : DTYPE_F32;
    return (weight_home){card, m->in_bf16 ? DTYPE_BF16 : usual, rounds, inner->parts[id].weights.home.moves + 1};
}

static bool move_part(gesso_model *m, part_id id, int choice, gesso_error *err) {
    if (choice != ON_CPU && !open_card(m, choice, !m->describe_only, err)) return false;
    weight_set *weights = &m->model->parts[id].weights;
    accelerator *from = weights->home.card, *to = choice == ON_CPU ? NULL : m->cards[choice];
    if (from == to) return true;
    weights->home = home_on(m, id, to);
    if (from) accelerator_vacate(from, weights);
    return true;
}

bool settle_parts(gesso_model *m, const char *devices, gesso_error *err) {
    int choices[PART_COUNT];
    if (!parse_devices(devices, choices, err)) return false;
    for (part_id id = 0; id < PART_COUNT; id++) {
        if (!m->model->parts[id].present) continue;
        if (choices[id] == AUTOMATIC && !m->has_chosen) {
            if (!choose_automatically(m, devices != NULL, &m->automatic_choice, err)) return false;
            m->has_chosen = true;
        }
        if (!move_part(m, id, choices[id] == AUTOMATIC ? m->automatic_choice : choices[id], err)) return false;
    }
    return true;
}

// An imported graph's layers have names of their own.
static bool selects_any_layer(const model *m, const char *word) {
    for (const model_part *part = m->parts; part < m->parts + PART_COUNT; part++) {
        if (part->imported.graph) return true;
        for (int i = 0; i < part->weights.count; i++)
            if (word_selects_layer(word, part->weights.items[i].name)) return true;
    }
    return starts_with(word, "guest_") || strchr(word, '*');
}

bool check_wishes(const gesso_model *m, gesso_error *err) {
    const placement_wishes *w = &m->options.wishes;
    const char *selections[] = {w->cpu_ops, w->device_ops, w->fp32_ops};
    for (size_t i = 0; i < COUNT_OF(selections); i++)
        for (char word[SELECTION_WORD_BYTES]; selection_next(&selections[i], word);)
            if (!word_is_op(word) && !selects_any_layer(m->model, word))
                return FAIL(err, GESSO_INVALID_ARGUMENT,
                            "'%s' is neither an op nor a layer of %s; 'gesso inspect --layers' lists both", word,
                            m->model->source.name);
    return true;
}

gesso_status gesso_move_part(gesso_model *m, const char *part, const char *device, gesso_error *error) {
    gesso_error err;
    int choice;
    part_record *r = find_record(m, part, &err);
    if (!r || !require(device, "device", &err) || !parse_device(device, &choice, &err))
        return conclude(false, &err, error);
    pthread_mutex_lock(&m->lock);
    const part_id id = (part_id)(r->part - m->model->parts);
    const bool ok =
        (choice != AUTOMATIC || choose_automatically(m, true, &choice, &err)) && move_part(m, id, choice, &err);
    if (ok && m->pipeline) pipeline_part_moved(m->pipeline, id);
    r->public.device = accelerator_name(r->part->weights.home.card);
    pthread_mutex_unlock(&m->lock);
    return conclude(ok, &err, error);
}

size_t gesso_model_device_memory(gesso_model *m) {
    size_t total = 0;
    for (int i = 0; m && i < MAX_CARDS; i++) total += m->cards[i] ? accelerator_peak(m->cards[i]) : 0;
    return total;
}
