#include "models/sources/names.h"

#include "base/text.h"

#include <stdio.h>

#define FORMAT_NAME(name, format)                                                                                      \
    va_list args;                                                                                                      \
    va_start(args, format);                                                                                            \
    vsnprintf((name).chars, sizeof(name).chars, format, args);                                                         \
    va_end(args)

weight_name name_weight(const char *format, ...) {
    weight_name name;
    FORMAT_NAME(name, format);
    return name;
}

const tensor_view *find_weight(const checkpoint *c, const char *format, ...) {
    weight_name name;
    FORMAT_NAME(name, format);
    const named_tensor *t = checkpoint_find(c, name.chars);
    return t ? &t->view : NULL;
}

const named_tensor *find_weight_like(const checkpoint *c, const char *piece, const char *ending) {
    for (int i = 0; i < c->count; i++)
        if (strstr(c->tensors[i].name, piece) && ends_with(c->tensors[i].name, ending)) return &c->tensors[i];
    return NULL;
}

int count_numbered(const checkpoint *c, const char *prefix, const char *suffix, int limit) {
    int count = 0;
    while (count < limit && find_weight(c, "%s%d%s", prefix, count, suffix)) count++;
    return count;
}

int weight_size(const tensor_view *weight, int axis) {
    return weight ? (int)extent(weight, axis) : 0;
}
