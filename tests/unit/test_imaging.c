// Picture operations, against what Pillow and OpenCV gave for tools/reference/pipelines.py.
#include "support.h"

#include "imaging/blur.h"
#include "imaging/canny.h"
#include "imaging/resample.h"

static raster stored(const char *name) {
    file_path path;
    gesso_image *image;
    raster copy;
    must(path_format(&path, &err, "reference/imaging/%s.png", name) && !gesso_image_load(path.chars, &image, &err));
    const raster loaded = raster_of(image);
    must(raster_flatten(&loaded, 0, &copy, &err));
    gesso_image_free(image);
    return copy;
}

// Frees the picture.
static void assert_is(raster *picture, const char *name) {
    raster expected = stored(name);
    must(picture->width == expected.width && picture->height == expected.height);
    assert_memory_equal(picture->pixels, expected.pixels, raster_area(&expected) * RGB);
    raster_free(&expected);
    raster_free(picture);
}

static void resizing_is_pillows(void **state) {
    static const char *const NAMES[] = {[FILTER_NEAREST] = "nearest",
                                        [FILTER_BILINEAR] = "bilinear",
                                        [FILTER_BICUBIC] = "bicubic",
                                        [FILTER_LANCZOS] = "lanczos"};
    raster source = stored("source"), resized;
    for (filter f = 0; f < COUNT_OF(NAMES); f++) {
        must(raster_resize(&source, 50, 13, f, &resized, &err));
        assert_is(&resized, NAMES[f]);
    }
    raster_free(&source);
}

static void blurring_is_pillows(void **state) {
    raster slightly = stored("source"), widely = stored("source");
    must(raster_blur(&slightly, 1.5f, &err) && raster_blur(&widely, 40, &err));
    assert_is(&slightly, "blur-1.5");
    assert_is(&widely, "blur-40");
}

static void edges_are_opencvs(void **state) {
    raster strong = stored("source"), faint = stored("source");
    must(trace_edges(&strong, 100, 200, &err) && trace_edges(&faint, 25, 50, &err));
    assert_is(&strong, "canny-100");
    assert_is(&faint, "canny-25");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resizing_is_pillows),
        cmocka_unit_test(blurring_is_pillows),
        cmocka_unit_test(edges_are_opencvs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
