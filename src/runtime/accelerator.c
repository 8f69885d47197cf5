#include "runtime/accelerator.h"

#include <stdio.h>
#include <stdlib.h>

// The libraries load their kernels, and the driver its graphs, into memory that gesso does not count.
enum { HEADROOM = 256 << 20 };
// Plans may need one weight in several number types. One in int8 has only that form, and takes the first.
enum { FORM_FP32, FORM_FP16, FORM_BF16, NUMBER_FORMS };

typedef struct block {
    struct block *next;
    char *start;
    size_t size;
} block;

typedef struct {
    void *data;
    uint64_t version; // of the weight, plus one; 0 until it is written
} slot;

// A set's weights on one card. The set owns it, and may belong to a model that outlives the accelerator's.
struct lodger {
    lodger *next_of_set, *next_on_card;
    accelerator *card;
    weight_set *set;
    block *blocks;
    int holders;
    uint64_t last_use;
    slot slots[][NUMBER_FORMS];
};

struct accelerator {
    target target;
    char name[24];
    const observer *observer;
    pthread_mutex_t lock; // taken before a set's
    device *device;       // opened at its first use
    int64_t budget, used, peak;
    lodger *lodgers;
    uint64_t clock;
    bool closed;
};

accelerator *accelerator_create(const target *t, int64_t budget, const observer *o, gesso_error *err) {
    accelerator *a = allocate(1, sizeof *a, err);
    if (!a) return NULL;
    *a = (accelerator){*t, .observer = o, .budget = budget};
    snprintf(a->name, sizeof a->name, "%s:%d", t->backend->name, t->number);
    pthread_mutex_init(&a->lock, NULL);
    return a;
}

const target *accelerator_target(const accelerator *a) {
    return &a->target;
}

const char *accelerator_name(const accelerator *a) {
    return a ? a->name : "cpu";
}

// Takes the lock even if the card cannot be opened.
static bool enter(accelerator *a, gesso_error *err) {
    pthread_mutex_lock(&a->lock);
    return a->device || (a->device = a->target.backend->open(&a->target, NULL, a->observer, err));
}

static bool leave(accelerator *a, bool ok) {
    pthread_mutex_unlock(&a->lock);
    return ok;
}

bool accelerator_identify(accelerator *a, text *out, gesso_error *err) {
    if (!enter(a, err)) return leave(a, false);
    text_printf(out, "%s, sm_%d, %s", a->target.title, a->target.generation, a->device->software);
    return leave(a, text_finish(out, err));
}

int64_t accelerator_peak(accelerator *a) {
    pthread_mutex_lock(&a->lock);
    const int64_t peak = a->peak;
    leave(a, true);
    return peak;
}

// ---- Memory ----

static int64_t room(const accelerator *a) {
    const int64_t unused = a->target.backend->available(a->device) - HEADROOM;
    return a->budget ? min64(unused, a->budget - a->used) : unused;
}

static void give_back(accelerator *a, void *memory, size_t size) {
    if (!memory) return;
    a->target.backend->release(a->device, memory, size);
    a->used -= (int64_t)size;
}

static void evict(lodger *l) {
    if (l->blocks) memset(l->slots, 0, l->set->count * sizeof *l->slots);
    for (block *b; (b = l->blocks); free(b)) {
        l->blocks = b->next;
        give_back(l->card, b->start, b->size);
    }
}

static bool evict_oldest(accelerator *a) {
    lodger *oldest = NULL;
    for (lodger *l = a->lodgers; l; l = l->next_on_card)
        if (l->blocks && !l->holders && (!oldest || l->last_use < oldest->last_use)) oldest = l;
    if (!oldest) return false;
    report(a->observer, GESSO_LOG_DEBUG, "%s leaves %s to make room", oldest->set->name, a->name);
    evict(oldest);
    return true;
}

static bool refuse(const accelerator *a, const char *who, int64_t needed, int64_t most, gesso_error *err) {
    const bool by_budget = a->budget && needed > a->budget;
    return FAIL(err, GESSO_OUT_OF_MEMORY, "%s needs %s on %s at this size, but only %s is %s", who,
                label_bytes((double)needed).chars, a->name, label_bytes((double)max64(most, 0)).chars,
                by_budget ? "allowed" : "free");
}

static void *take(accelerator *a, size_t size, gesso_error *err) {
    while (room(a) < (int64_t)size && evict_oldest(a)) continue;
    if (a->budget && a->used + (int64_t)size > a->budget)
        return NULL_AFTER(refuse(a, "the model", a->used + (int64_t)size, a->budget, err));
    void *memory;
    while (!(memory = a->target.backend->alloc(a->device, size, err)))
        if (err->status != GESSO_OUT_OF_MEMORY || !evict_oldest(a)) return NULL;
    a->used += (int64_t)size;
    a->peak = max64(a->peak, a->used);
    return memory;
}

void *accelerator_alloc(accelerator *a, size_t size, gesso_error *err) {
    void *memory = enter(a, err) ? take(a, size, err) : NULL;
    leave(a, true);
    return memory;
}

void accelerator_free(accelerator *a, void *memory, size_t size) {
    pthread_mutex_lock(&a->lock);
    give_back(a, memory, size);
    leave(a, true);
}

void accelerator_vacate(accelerator *a, const weight_set *set) {
    pthread_mutex_lock(&a->lock);
    for (lodger *l = a->lodgers; l; l = l->next_on_card)
        if (!l->holders && (!set || l->set == set)) evict(l);
    leave(a, true);
}

// The last to leave frees the accelerator.
static void leave_for_good(accelerator *a) {
    if (!leave(a, a->closed && !a->lodgers)) return;
    pthread_mutex_destroy(&a->lock);
    free(a);
}

void accelerator_close(accelerator *a) {
    if (!a) return;
    accelerator_vacate(a, NULL);
    pthread_mutex_lock(&a->lock);
    if (a->device) a->target.backend->close(a->device);
    a->closed = true;
    leave_for_good(a);
}

void forget_lodgers(weight_set *set) {
    for (lodger *l; (l = set->lodgers); free(l)) {
        set->lodgers = l->next_of_set;
        pthread_mutex_lock(&l->card->lock);
        evict(l);
        lodger **link = &l->card->lodgers;
        while (*link != l) link = &(*link)->next_on_card;
        *link = l->next_on_card;
        leave_for_good(l->card);
    }
}

// ---- Weights ----

static lodger *lodger_of(const accelerator *a, const weight_set *set) {
    lodger *l = a->lodgers;
    while (l && l->set != set) l = l->next_on_card;
    return l;
}

static bool admit(accelerator *a, weight_set *set, gesso_error *err) {
    lodger *l = allocate(1, sizeof *l + set->count * sizeof *l->slots, err);
    if (!l) return false;
    pthread_mutex_lock(&set->lock);
    *l = (lodger){set->lodgers, a->lodgers, a, set};
    set->lodgers = a->lodgers = l;
    pthread_mutex_unlock(&set->lock);
    return true;
}

static slot *slot_of(lodger *l, const card_weight *w) {
    switch (w->type.dtype) {
    case DTYPE_F16: return &l->slots[w->index][FORM_FP16];
    case DTYPE_BF16: return &l->slots[w->index][FORM_BF16];
    default: return &l->slots[w->index][FORM_FP32];
    }
}

static int64_t room_for(const card_weight *w) {
    return round_up((int64_t)type_bytes(&w->type), CARD_ALIGNMENT);
}

// Of one set, or with NULL of all.
static int64_t missing_bytes(const accelerator *a, const card_weights *all, const weight_set *set) {
    int64_t total = 0;
    for (const card_weight *w = all->items; w < all->items + all->count; w++) {
        lodger *l = lodger_of(a, w->set);
        if ((!set || w->set == set) && (!l || !slot_of(l, w)->data)) total += room_for(w);
    }
    return total;
}

bool accelerator_has_room(accelerator *a, const card_weights *all, int64_t working) {
    return leave(a, enter(a, &(gesso_error){0}) && missing_bytes(a, all, NULL) + working <= room(a));
}

bool accelerator_is_tight(accelerator *a, int64_t wanted) {
    pthread_mutex_lock(&a->lock);
    return leave(a, a->device && (a->budget || room(a) < wanted));
}

bool accelerator_check_fits(accelerator *a, const char *network, const card_weights *all, int64_t working,
                            int64_t freed, gesso_error *err) {
    if (!enter(a, err)) return leave(a, false);
    int64_t needed = working, most = room(a) + freed;
    for (const card_weight *w = all->items; w < all->items + all->count; w++) {
        lodger *l = lodger_of(a, w->set);
        needed += room_for(w);
        if (l && l->holders && slot_of(l, w)->data) most += room_for(w);
    }
    for (const lodger *l = a->lodgers; l; l = l->next_on_card)
        for (const block *b = l->blocks; b && !l->holders; b = b->next) most += (int64_t)b->size;
    return leave(a, needed <= most || refuse(a, network, needed, most, err));
}

// One allocation for all that are missing: the driver rounds each up to megabytes.
static bool make_slots(accelerator *a, lodger *l, const card_weights *all, gesso_error *err) {
    const size_t size = missing_bytes(a, all, l->set);
    if (!size) return true;
    block *b = allocate(1, sizeof *b, err);
    char *next = b ? take(a, size, err) : NULL;
    if (!next) {
        free(b);
        return false;
    }
    *b = (block){l->blocks, next, size};
    l->blocks = b;
    for (const card_weight *w = all->items; w < all->items + all->count; w++) {
        if (w->set != l->set || slot_of(l, w)->data) continue;
        slot_of(l, w)->data = next;
        next += room_for(w);
    }
    return true;
}

// A weight goes up as it is stored, and the card brings it into its own form.
typedef struct {
    accelerator *card;
    pool *threads;
    void *on_host, *on_card;
    size_t host_bytes, card_bytes;
} loading_bay;

static bool needs_reforming(const card_weight *w) {
    return !type_equal(&w->set->items[w->index].type, &w->type);
}

static bool load_weight(const loading_bay *bay, const card_weight *w, gesso_error *err) {
    const backend *b = bay->card->target.backend;
    const stored_weight *stored = &w->set->items[w->index];
    const tensor_view raw = {stored->type, needs_reforming(w) ? bay->on_card : w->data};
    pthread_mutex_lock(&w->set->lock);
    const void *values = weight_borrow(w->set, stored, bay->on_host, bay->threads, err);
    const bool sent = values && b->upload(bay->card->device, raw.data, values, type_bytes(&raw.type), err);
    weight_return(stored);
    pthread_mutex_unlock(&w->set->lock);
    return sent && (!needs_reforming(w) || b->copy(bay->card->device, &(tensor_view){w->type, w->data}, &raw, err));
}

static bool is_current(const accelerator *a, const card_weight *w) {
    return slot_of(lodger_of(a, w->set), w)->version == w->set->items[w->index].version + 1;
}

static bool load_stale(accelerator *a, const card_weights *all, pool *threads, gesso_error *err) {
    loading_bay bay = {a, threads};
    int64_t total = 0, done = 0;
    for (const card_weight *w = all->items; w < all->items + all->count; w++) {
        const int64_t size = is_current(a, w) ? 0 : (int64_t)type_bytes(&w->set->items[w->index].type);
        bay.host_bytes = max64((int64_t)bay.host_bytes, size);
        if (needs_reforming(w)) bay.card_bytes = max64((int64_t)bay.card_bytes, size);
        total += size;
    }
    if (!total) return true;
    bool ok = (bay.on_host = allocate(bay.host_bytes, 1, err)) && (bay.on_card = take(a, bay.card_bytes, err));
    for (const card_weight *w = all->items; ok && w < all->items + all->count; w++) {
        if (is_current(a, w)) continue;
        const stored_weight *stored = &w->set->items[w->index];
        report_progress(a->observer, GESSO_STAGE_LOAD, all->items->set->name, done, total);
        done += (int64_t)type_bytes(&stored->type);
        ok = may_continue(a->observer, err) && (load_weight(&bay, w, err) || FAIL_WITHIN(err, "%s", w->set->name));
        slot_of(lodger_of(a, w->set), w)->version = ok ? stored->version + 1 : 0;
    }
    ok = ok && a->target.backend->wait(a->device, err);
    if (ok) report_progress(a->observer, GESSO_STAGE_LOAD, all->items->set->name, total, total);
    give_back(a, bay.on_card, bay.card_bytes);
    free(bay.on_host);
    return ok;
}

static void count_holders(accelerator *a, const card_weights *all, int change) {
    a->clock++;
    for (const card_weight *w = all->items; w < all->items + all->count; w++) {
        lodger *l = lodger_of(a, w->set);
        l->holders += change;
        l->last_use = a->clock;
    }
}

bool accelerator_hold(accelerator *a, card_weights *all, pool *threads, gesso_error *err) {
    card_weight *const end = all->items + all->count;
    bool ok = enter(a, err);
    for (const card_weight *w = all->items; ok && w < end; w++) ok = lodger_of(a, w->set) || admit(a, w->set, err);
    if (!ok) return leave(a, false);
    count_holders(a, all, 1);
    for (lodger *l = a->lodgers; ok && l; l = l->next_on_card) ok = make_slots(a, l, all, err);
    for (card_weight *w = all->items; ok && w < end; w++) w->data = slot_of(lodger_of(a, w->set), w)->data;
    ok = ok && load_stale(a, all, threads, err);
    if (!ok) count_holders(a, all, -1);
    return leave(a, ok);
}

void accelerator_release(accelerator *a, const card_weights *all) {
    pthread_mutex_lock(&a->lock);
    count_holders(a, all, -1);
    leave(a, true);
}
