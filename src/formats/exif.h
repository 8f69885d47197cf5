// EXIF data: the way up of a photograph, and the comment in which A1111 keeps the parameters of a JPEG or a WebP.
#pragma once

#include "base/text.h"

#define EXIF_HEADING "Exif" // with two zero bytes, before the data in a JPEG and in some other files
enum { EXIF_HEADING_BYTES = 6 };

// 0 if there is none.
int exif_orientation(bytes exif);
// Appends it, if there is one that can be found. It need not be valid UTF-8.
void append_exif_comment(text *out, bytes exif);
// Appends EXIF data, without the heading, that holds only a comment of valid UTF-8.
void append_exif_with_comment(text *out, const char *comment);
