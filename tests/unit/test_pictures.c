// The API's pictures and runs of pictures, on the tiny engine. The command line's tests check their numbers.
#include "support.h"

#include "api/api.h"

enum { SIDE = 16, AREA = SIDE * SIDE, STEPS = 4 };

static gesso_model *open_engine(const gesso_open_options *options) {
    gesso_model *model;
    must(!gesso_open("reference/engine-v1.gesso", options, &model, &err));
    return model;
}

static gesso_generate_options brief(void) {
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    options.steps = STEPS;
    options.seed = 10;
    return options;
}

static gesso_image ramp(uint8_t pixels[AREA * RGBA], int channels) {
    for (int i = 0; i < AREA * RGBA; i++) pixels[i] = (uint8_t)(i / channels + 40 * (i % channels));
    return (gesso_image){SIDE, SIDE, channels, pixels};
}

static void a_callers_own_image_is_saved_with_its_channels(void **state) {
    uint8_t pixels[AREA * RGBA];
    for (int channels = 0; channels <= RGBA + 1; channels++) {
        gesso_image own = ramp(pixels, channels ? channels : 1), *back;
        void *file;
        size_t size;
        own.channels = channels;
        if (channels < GREY || channels > RGBA) {
            must_fail(!gesso_image_save(&own, "/tmp/gesso-never-written.png", &err), "must have 1 to 4");
            continue;
        }
        must(!gesso_image_encode(&own, NULL, &file, &size, &err) && !gesso_image_decode(file, size, &back, &err));
        must(back->width == SIDE && back->height == SIDE && back->channels == channels && !back->parameters);
        assert_memory_equal(back->pixels, pixels, (size_t)AREA * channels);
        gesso_image_free(back);
        gesso_free(file);
    }
    must_fail(!gesso_image_save(&(gesso_image){SIDE, SIDE, RGB}, "/tmp/gesso-never-written.png", &err), "no pixels");
}

static void a_callers_own_images_go_in(void **state) {
    uint8_t pixels[AREA * RGBA], marks[AREA] = {0};
    memset(marks, WHITE, AREA / 2);
    const gesso_image picture = ramp(pixels, RGB), mask = {SIDE, SIDE, GREY, marks};
    gesso_generate_options options = brief();
    options.init_image = &picture;
    options.mask = &mask;
    gesso_model *model = open_engine(NULL);
    gesso_image *result;
    const size_t half = (size_t)AREA / 2 * RGB;
    must(!gesso_generate(model, &options, &result, &err));
    assert_memory_not_equal(result->pixels, pixels, half);
    assert_memory_equal(result->pixels + half, pixels + half, half);
    gesso_image_free(result);
    options.mask = &(gesso_image){SIDE, SIDE, 0, marks};
    must_fail(!gesso_generate(model, &options, &result, &err), "the mask has 0 channels");
    options.mask = NULL;
    options.control_count = 1;
    must_fail(!gesso_generate(model, &options, &result, &err), "list of controls");
    gesso_close(model);
}

static void note_preview(void *events, const gesso_preview *p) {
    must(p->steps == STEPS && p->image->width == SIDE / 2 && p->image->seed == 10 + p->index);
    text_printf(events, "%d.%d ", p->index, p->step);
}

static bool note_image(void *events, const gesso_image *image, int index) {
    must(image->seed == 10 + index);
    text_printf(events, "[%d] ", index);
    return index < 2;
}

static void previews_and_pictures_come_in_order_until_the_caller_stops(void **state) {
    text events = {0};
    gesso_generate_options options = brief();
    options.batch_size = 2;
    options.on_preview = note_preview;
    options.user = &events;
    gesso_model *model = open_engine(NULL);
    assert_int_equal(gesso_generate_many(model, &options, 9, note_image, &events, &err), GESSO_CANCELLED);
    assert_string_equal(events.chars, "0.1 1.1 0.2 1.2 0.3 1.3 0.4 1.4 [0] [1] 2.1 3.1 2.2 3.2 2.3 3.3 2.4 3.4 [2] ");
    text_free(&events);
    gesso_close(model);
}

typedef struct {
    gesso_model *base, *refiner;
    int alone[2], together;
} residence;

static bool holds_unet(const gesso_model *m) {
    return weights_are_held(&m->model->parts[PART_UNET].weights);
}

static void note_residence(void *user, const gesso_progress *p) {
    residence *r = user;
    if (p->stage != GESSO_STAGE_SAMPLE) return;
    const bool base = holds_unet(r->base), refiner = holds_unet(r->refiner);
    if (base != refiner) r->alone[refiner]++;
    r->together += base && refiner;
}

static void note_refiner_loading(void *user, const gesso_progress *p) {
    residence *r = user;
    r->together += p->stage == GESSO_STAGE_LOAD && holds_unet(r->base);
}

static void the_base_is_released_before_the_refiner_loads_unless_both_are_kept(void **state) {
    for (int keep = 0; keep < 2; keep++) {
        residence r = {0};
        gesso_open_options opening;
        gesso_open_options_init(&opening);
        opening.user = &r;
        opening.on_progress = note_residence;
        opening.keep_parts = keep;
        gesso_generate_options options = brief();
        r.base = open_engine(&opening);
        opening.on_progress = note_refiner_loading;
        options.refiner = r.refiner = open_engine(&opening);
        gesso_image *image;
        must(!gesso_generate(r.base, &options, &image, &err));
        must(keep ? r.together && !r.alone[0] && !r.alone[1] : r.alone[0] && r.alone[1] && !r.together);
        gesso_image_free(image);
        gesso_close(r.base);
        gesso_close(r.refiner);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_callers_own_image_is_saved_with_its_channels),
        cmocka_unit_test(a_callers_own_images_go_in),
        cmocka_unit_test(previews_and_pictures_come_in_order_until_the_caller_stops),
        cmocka_unit_test(the_base_is_released_before_the_refiner_loads_unless_both_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
