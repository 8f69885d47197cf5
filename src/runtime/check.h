// Compares a device's kernels with the scalar references, each on the very operands that it was given.
#pragma once

#include "runtime/session.h"

// `card` is NULL for the host's instruction set. Fails with GESSO_DEVICE_ERROR if a kernel is wrong, after reporting
// them all. `on_result` may be NULL.
bool check_kernels(const target *host, accelerator *card, const observer *o, gesso_check_callback on_result, void *user,
                   gesso_error *err);
// A few layers in fp32, int8 and fp16, unless they have passed before with this card, driver and build.
bool check_card_quickly(const target *host, accelerator *card, const observer *o, gesso_error *err);
