// The comment in a JPEG's or a WebP's EXIF data, which is where A1111 keeps the parameters in those formats.
#pragma once

#include "base/text.h"

bool is_jpeg_or_webp(bytes file);
// Appends it, if there is one that can be found. It need not be valid UTF-8.
void append_exif_comment(text *out, bytes file);
