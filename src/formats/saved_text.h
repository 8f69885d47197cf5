// A text file from any editor, as lines of UTF-8.
#pragma once

#include "base/text.h"

// Takes UTF-8, UTF-16 and UTF-32, with or without a byte-order mark, and any system's line ends. Bytes that are none
// of those are taken for Windows-1252, and `guessed` says so. Fails for what is not text.
bool saved_text_read(bytes file, text *out, bool *guessed, gesso_error *err);
