#include "models/addons/lora_stack.h"

#include <math.h>
#include <string.h>
#include <strings.h>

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

static bool open_choice(const lora_stack *s, const lora_choice *c, lora_list *list, gesso_error *err) {
    if (list->count == MAX_LORAS) return FAIL(err, GESSO_INVALID_ARGUMENT, "there are over %d LoRAs", MAX_LORAS);
    if (isinf(c->unet_weight) || isinf(c->text_weight))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: a LoRA's weight must be a finite number", c->path);
    lora *file = lora_open(c->path, c->name, s->model, err);
    if (!file) return false;
    list->items[list->count++] = (stacked_lora){file, c->unet_weight, c->text_weight};
    announce(file, s->observer);
    return true;
}

static void close_from(const lora_list *list, int first) {
    for (int i = first; i < list->count; i++) lora_close(list->items[i].file);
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

static bool merge(const lora_stack *s, const lora_list *list, const observer *o, arena *memory, gesso_error *err) {
    set_patches parts[PART_UNET + 1];
    for (part_id id = 0; id <= PART_UNET; id++) {
        weight_set *set = &s->model->parts[id].weights;
        parts[id] = (set_patches){set, arena_alloc(memory, set->count, sizeof(weight_patch *), err)};
        if (!parts[id].lists) return false;
    }
    for (int i = list->count; i--;)
        if (!list_patches(&list->items[i], parts, memory, err)) return false;
    int present_parts = 0;
    for (part_id id = 0; id <= PART_UNET; id++)
        if (s->model->parts[id].present) parts[present_parts++] = parts[id];
    const merger with = {instruction_set_of(s->target), pool_create(s->target->threads, err)};
    const bool ok = with.threads && weights_patch(parts, present_parts, with, o, err);
    pool_destroy(with.threads);
    return ok;
}

// The first `shared` files are those that are active already. Of the others, those that lose are closed.
static bool make_active(lora_stack *s, lora_list list, int shared, const observer *o, gesso_error *err) {
    for (stacked_lora *l = list.items; l < list.items + list.count; l++) {
        if (isnan(l->unet_weight)) l->unet_weight = 1;
        if (isnan(l->text_weight)) l->text_weight = 1;
    }
    arena patches = {0};
    const bool ok = merge(s, &list, o, &patches, err);
    close_from(ok ? &s->active : &list, shared);
    arena_free(ok ? &s->patches : &patches);
    if (!ok) return false;
    s->active = list;
    s->patches = patches;
    s->tagged = false;
    return true;
}

bool lora_stack_set(lora_stack *s, const lora_choice *choices, int count, gesso_error *err) {
    lora_list list = {0};
    for (int i = 0; i < count; i++)
        if (!open_choice(s, &choices[i], &list, err)) {
            close_from(&list, 0);
            return false;
        }
    if ((count || s->active.count) && !make_active(s, list, 0, s->observer, err)) return false;
    s->own = list;
    return true;
}

int lora_stack_find(const lora_stack *s, const char *name) {
    for (int i = 0; i < s->own.count; i++)
        if (strcasecmp(s->own.items[i].file->name, name) == 0) return i;
    return -1;
}

bool lora_stack_add_tags(lora_stack *s, const lora_choice *tags, int count, gesso_error *err) {
    if (!count) return lora_stack_drop_tags(s, err);
    lora_list list = s->own;
    for (const lora_choice *tag = tags; tag < tags + count; tag++) {
        if (tag->path) {
            if (open_choice(s, tag, &list, err)) continue;
            close_from(&list, s->own.count);
            return false;
        }
        stacked_lora *l = &list.items[lora_stack_find(s, tag->name)];
        if (isnan(l->unet_weight)) l->unet_weight = tag->unet_weight;
        if (isnan(l->text_weight)) l->text_weight = tag->text_weight;
    }
    if (!make_active(s, list, s->own.count, s->observer, err)) return false;
    s->tagged = true;
    return true;
}

// This follows a cancelled picture too, so no one is asked whether to go on.
bool lora_stack_drop_tags(lora_stack *s, gesso_error *err) {
    return !s->tagged || make_active(s, s->own, s->own.count, &(observer){0}, err);
}

void lora_stack_free(lora_stack *s) {
    close_from(&s->active, 0);
    arena_free(&s->patches);
}
