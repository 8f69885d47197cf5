// libFuzzer changes bytes, which seldom leaves JSON or a protocol buffer valid. A target that takes one of those is
// linked with mutator.c, and with the file that knows its format.
#pragma once

#include <stdint.h>
#include <stdlib.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

// Each format defines this. It changes one value, and gives the new size, or 0 if it left the input alone.
size_t change_value(uint8_t *data, size_t size, size_t max_size);

size_t below(size_t limit);
int64_t awkward_integer(void);
// One of those that the parser looks for.
const char *known_word(void);
