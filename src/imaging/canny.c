#include "imaging/canny.h"

#include <stdlib.h>
#include <string.h>

enum { TANGENT_BITS = 15, TANGENT_OF_22_DEGREES = 13573 };

typedef struct {
    int16_t x, y, size;
    bool on_edge;
} gradient;

static int level_at(const raster *r, int x, int y, int channel) {
    return pixel_at(r, (int)clamp64(x, 0, r->width - 1), (int)clamp64(y, 0, r->height - 1))[channel];
}

// Sobel's, of the channel that changes most.
static gradient gradient_at(const raster *r, int x, int y) {
    gradient steepest = {0};
    for (int c = 0; c < r->channels; c++) {
        int across = 0, down = 0;
        for (int i = -1; i <= 1; i++) {
            across += (2 - abs(i)) * (level_at(r, x + 1, y + i, c) - level_at(r, x - 1, y + i, c));
            down += (2 - abs(i)) * (level_at(r, x + i, y + 1, c) - level_at(r, x + i, y - 1, c));
        }
        if (abs(across) + abs(down) > steepest.size)
            steepest = (gradient){(int16_t)across, (int16_t)down, (int16_t)(abs(across) + abs(down))};
    }
    return steepest;
}

// Whether it is steeper than both its neighbours in its own direction. Along an axis, the first of two equals wins.
static bool is_ridge(const gradient *g, ptrdiff_t line) {
    const int x = abs(g->x), y = abs(g->y) << TANGENT_BITS;
    const int shallow = x * TANGENT_OF_22_DEGREES, steep = shallow + (2 * x << TANGENT_BITS); // tan 67.5 = tan 22.5 + 2
    if (y < shallow) return g->size > g[-1].size && g->size >= g[1].size;
    if (y > steep) return g->size > g[-line].size && g->size >= g[line].size;
    const ptrdiff_t diagonal = (g->x < 0) == (g->y < 0) ? line + 1 : line - 1;
    return g->size > g[-diagonal].size && g->size > g[diagonal].size;
}

static void follow(gradient *start, ptrdiff_t line, int low, gradient **waiting) {
    start->on_edge = true;
    waiting[0] = start;
    for (size_t count = 1; count;) {
        gradient *centre = waiting[--count];
        for (int down = -1; down <= 1; down++)
            for (int across = -1; across <= 1; across++) {
                gradient *g = centre + down * line + across;
                if (g->on_edge || g->size <= low || !is_ridge(g, line)) continue;
                g->on_edge = true;
                waiting[count++] = g;
            }
    }
}

bool trace_edges(const raster *picture, int low, int high, gesso_error *err) {
    const ptrdiff_t line = picture->width + 2; // a flat border stops every edge
    gradient *bordered = allocate(line * (picture->height + 2), sizeof *bordered, err);
    gradient **waiting = bordered ? allocate(raster_area(picture), sizeof(gradient *), err) : NULL;
    const bool ok = waiting;
    if (ok) {
        gradient *map = bordered + line + 1;
        for (int y = 0; y < picture->height; y++)
            for (int x = 0; x < picture->width; x++) map[y * line + x] = gradient_at(picture, x, y);
        for (gradient *g = map; g < bordered + (picture->height + 1) * line; g++)
            if (!g->on_edge && g->size > high && is_ridge(g, line)) follow(g, line, low, waiting);
        for (int y = 0; y < picture->height; y++)
            for (int x = 0; x < picture->width; x++)
                memset(pixel_at(picture, x, y), map[y * line + x].on_edge * WHITE, picture->channels);
    }
    free(bordered);
    free(waiting);
    return ok;
}
