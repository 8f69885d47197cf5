#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const command COMMANDS[] = {
    {"generate", GENERATE | PAINT, "-p PROMPT [-m MODEL] [-i PICTURE [--mask MASK]] [-o FILE.png]",
     "Paint a picture from a prompt, or repaint one", run_generate},
    {"upscale", GENERATE | UPSCALE, "-i PICTURE [-m MODEL] [-p PROMPT] [-o FILE.png]",
     "Enlarge a picture with the x4 diffusion upscaler", run_upscale},
    {"serve", SERVE, "[-m MODEL] [--models DIR] [--port N]",
     "Run a studio for the browser, and A1111's and OpenAI's APIs", run_serve},
    {"compile", COMPILE, "-m MODEL -o FILE.gesso", "Write an engine, of a whole model or of one part", run_compile},
    {"run", RUN, "-m MODEL [--part PART] --input NAME=FILE.npy... -o DIR", "Run one network on NumPy files",
     run_network},
    {"bench", BENCH, "-m MODEL [--part PART] [--profile]", "Measure a picture's stages, or one network", run_bench},
    {"inspect", INSPECT, "FILE", "Say what a model, an add-on or a generated picture is, and what it holds",
     run_inspect},
    {"convert", CONVERT, "-m MODEL --to onnx|diffusers|safetensors -o PATH", "Write a model for other tools",
     run_convert},
    {"refit", REFIT, "-m ENGINE --weights FILE -o FILE.gesso", "Replace some of an engine's weights", run_refit},
    {"devices", DEVICES, "[--check]", "List the devices and instruction sets", run_devices},
};

static void print_overview(FILE *to) {
    fprintf(to, "gesso: a Stable Diffusion compiler and runtime\n\nUsage: gesso COMMAND [FLAGS]\n\n");
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) fprintf(to, "  %-9s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fprintf(to, "\n'gesso COMMAND --help' lists its flags. For a first picture:\n\n"
                "  gesso generate -m demo -p \"a red house on a green hill at sunset\"\n");
}

static const command *command_named(const char *name) {
    for (const command *c = COMMANDS; c < COMMANDS + COUNT_OF(COMMANDS); c++)
        if (strcmp(c->name, name) == 0) return c;
    if (*name == '-') quit(EXIT_USAGE, "a command comes before the flags, as in 'gesso generate'; see 'gesso --help'");
    quit(EXIT_USAGE, "there is no command '%s'; see 'gesso --help'", name);
}

static void dispatch(int argc, char **argv) {
    const command *c = command_named(argv[0]);
    static settings s; // its lists last to the end
    s = parse_options(c, argc, argv);
    console_begin(&s);
    if (s.help)
        print_help(c);
    else
        c->run(&s);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        print_help(command_named(argv[2]));
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
        print_overview(stdout);
    else if (strcmp(argv[1], "--version") == 0)
        printf("gesso %s\n", gesso_version());
    else
        dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) quit(EXIT_FAILED, "cannot write to standard output");
    return EXIT_SUCCESS;
}
