// Stands in for libFuzzer where there is none: gives a target each file that is named.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void replay(const char *path) {
    struct stat facts;
    FILE *file = fopen(path, "rb");
    uint8_t *data = file && fstat(fileno(file), &facts) == 0 ? malloc(facts.st_size) : NULL;
    if (!data || fread(data, 1, facts.st_size, file) != (size_t)facts.st_size) {
        perror(path);
        abort();
    }
    fclose(file);
    fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(data, facts.st_size);
    free(data);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) replay(argv[i]);
    return argc < 2;
}
