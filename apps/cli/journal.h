// Which of a prompt file's pictures are finished. It is a hidden file beside them, with a line for each.
#pragma once

#include "cli.h"

#include <stdio.h>

typedef struct {
    FILE *file;
    json_t *finished; // for each fingerprint of settings, the paths that have not been claimed yet
} journal;

// `picture` is the name of any picture in the output folder.
journal journal_open(const char *picture);
// Takes one finished picture of these settings, if there is one left, and it is still as it was written.
bool journal_claim(journal *j, uint64_t fingerprint, file_name *path);
void journal_add(journal *j, uint64_t fingerprint, const char *path);
void journal_close(journal *j);
