#include "models/lora_stack.h"

#include "base/machine.h"

#include <math.h>
#include <string.h>

enum { PATCHED_PARTS = PART_UNET + 1 };

static bool open_choice(const lora_stack *s, const lora_choice *c, stacked_lora *out, gesso_error *err) {
    if (!isfinite(c->unet_weight) || !isfinite(c->text_weight))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: a LoRA's weight must be a finite number", c->path);
    *out = (stacked_lora){lora_open(c->path, s->model, err), c->unet_weight, c->text_weight};
    return out->file &&
           (!c->tag_name || (out->tag_name = arena_copy(&out->file->memory, c->tag_name, strlen(c->tag_name), err)));
}

// A weight of zero leaves a layer alone, so that it is the same as no LoRA at all.
static bool list_patches(const stacked_lora *l, set_patches *parts, arena *memory, gesso_error *err) {
    for (const lora_change *c = l->file->changes; c < l->file->changes + l->file->change_count; c++) {
        const float strength = c->part == PART_UNET ? l->unet_weight : l->text_weight;
        if (strength == 0) continue;
        weight_patch *p = arena_copy(memory, &c->patch, sizeof *p, err);
        if (!p) return false;
        p->strength = strength;
        p->next = parts[c->part].lists[c->weight];
        parts[c->part].lists[c->weight] = p;
    }
    return true;
}

static bool apply(const lora_stack *s, const stacked_lora *items, int count, arena *memory, gesso_error *err) {
    set_patches parts[PATCHED_PARTS];
    for (part_id id = 0; id < PATCHED_PARTS; id++) {
        weight_set *set = &s->model->parts[id].weights;
        parts[id] = (set_patches){set, arena_alloc(memory, set->count, sizeof(weight_patch *), err)};
        if (!parts[id].lists) return false;
    }
    for (int i = count; i-- > s->baked;)
        if (!list_patches(&items[i], parts, memory, err)) return false;
    int present_parts = 0;
    for (part_id id = 0; id < PATCHED_PARTS; id++)
        if (s->model->parts[id].present) parts[present_parts++] = parts[id];
    const merger with = {instruction_set_of(s->target), pool_create(s->target->threads, err)};
    const bool ok = with.threads && weights_patch(parts, present_parts, with, s->observer, err);
    pool_destroy(with.threads);
    return ok;
}

static void announce(const lora *l, const observer *o) {
    if (l->unmatched)
        report(o, GESSO_LOG_WARNING, "LoRA %s: %d layers applied, but %d match nothing in this model, such as %s",
               l->name, l->applied, l->unmatched, l->first_unmatched);
    else if (!l->applied)
        report(o, GESSO_LOG_WARNING, "LoRA %s changes none of the layers that run here", l->name);
    else
        report(o, GESSO_LOG_NOTE, "LoRA %s: %d layers applied, 0 unmatched", l->name, l->applied);
    if (l->idle) report(o, GESSO_LOG_DEBUG, "LoRA %s: %d more are for layers that do not run here", l->name, l->idle);
}

bool lora_stack_set(lora_stack *s, int keep, const lora_choice *choices, int count, gesso_error *err) {
    if (keep == s->count && !count) return true;
    if (count > MAX_LORAS - keep) return FAIL(err, GESSO_INVALID_ARGUMENT, "there are over %d LoRAs", MAX_LORAS);
    stacked_lora items[MAX_LORAS] = {0};
    memcpy(items, s->items, keep * sizeof *items);
    arena patches = {0};
    bool ok = true;
    const double start = seconds_now();
    for (int i = 0; ok && i < count; i++) ok = open_choice(s, &choices[i], &items[keep + i], err);
    s->seconds += seconds_now() - start;
    ok = ok && apply(s, items, keep + count, &patches, err);
    for (int i = keep; i < MAX_LORAS; i++) lora_close((ok ? s->items : items)[i].file);
    arena_free(ok ? &s->patches : &patches);
    if (!ok) return false;
    memcpy(s->items, items, sizeof items);
    s->count = keep + count;
    s->patches = patches;
    for (int i = keep; i < s->count; i++) announce(items[i].file, s->observer);
    return true;
}

void lora_stack_bake(lora_stack *s, model *compiled) {
    s->seconds = lora_stack_seconds(s);
    s->model = compiled;
    s->baked = s->count;
}

double lora_stack_seconds(const lora_stack *s) {
    double total = s->seconds;
    for (part_id id = 0; id < PATCHED_PARTS; id++) total += s->model->parts[id].weights.patch_seconds;
    return total;
}

void lora_stack_free(lora_stack *s) {
    for (int i = 0; i < s->count; i++) lora_close(s->items[i].file);
    arena_free(&s->patches);
}
