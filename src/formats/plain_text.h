// Text as people save and type it.
#pragma once

#include "base/text.h"

// Appends a file's text as UTF-8: a byte-order mark is dropped, and UTF-16 is converted.
void append_file_text(text *out, bytes file);
// The same for a document in the language named, such as "JSON", unless the file is something else or is too large.
bool document_decode(bytes file, const char *name, const char *language, text *out, gesso_error *err);
void append_utf16(text *out, bytes file, bool big_endian);
// Appends a string, with U+FFFD for each byte that is not valid UTF-8.
void append_valid_utf8(text *out, const char *string);
void append_code_point(text *out, int32_t code);
