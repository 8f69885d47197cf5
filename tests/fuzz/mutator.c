#include "mutator.h"

#include <jansson.h>

size_t below(size_t limit) {
    return limit ? (size_t)random() % limit : 0;
}

int64_t awkward_integer(void) {
    static const int POWERS[] = {4, 6, 8, 12, 16, 24, 31, 32, 62, 63};
    if (below(2)) return (int64_t)below(14) - 4;
    const uint64_t near = ((uint64_t)1 << POWERS[below(sizeof POWERS / sizeof *POWERS)]) + below(3) - 1;
    return (int64_t)(below(4) ? near : -near);
}

const char *known_word(void) {
    static json_t *words;
    if (!words) words = json_loads(getenv("GESSO_FUZZ_WORDS"), 0, NULL);
    return words ? json_string_value(json_array_get(words, below(json_array_size(words)))) : "";
}

__attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size,
                                                                      unsigned seed) {
    srandom(seed);
    const size_t new_size = below(8) ? change_value(data, size, max_size) : 0;
    return new_size ? new_size : LLVMFuzzerMutate(data, size, max_size);
}
