// The gesso program. It reaches the library through gesso.h alone.
#pragma once

#include <gesso.h>
#include <jansson.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

#define DEFAULT_UPSCALER "stabilityai/stable-diffusion-x4-upscaler"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };
enum { MAX_STEPS = 1000, MAX_TENSORS = 288, PATH_BYTES = 4096 };

typedef struct {
    char chars[PATH_BYTES];
} file_name;

// ---- options.c ----

// The commands that take a flag.
enum {
    GENERATE = 1 << 0, // both 'generate' and 'upscale'
    PAINT = 1 << 1,    // 'generate' alone
    UPSCALE = 1 << 2,
    SERVE = 1 << 3,
    COMPILE = 1 << 4,
    RUN = 1 << 5,
    BENCH = 1 << 6,
    INSPECT = 1 << 7,
    CONVERT = 1 << 8,
    REFIT = 1 << 9,
    DEVICES = 1 << 10,
    WITH_NETWORK = COMPILE | RUN | BENCH | REFIT,
    WITH_MODEL = GENERATE | SERVE | WITH_NETWORK,
    WITH_PASSES = GENERATE | COMPILE | RUN | BENCH | INSPECT,
    WITH_SOURCE = WITH_MODEL | INSPECT | CONVERT,
    WITH_LORAS = WITH_SOURCE & ~REFIT,
    EVERY_COMMAND = WITH_SOURCE | DEVICES,
};

typedef struct {
    const char **items;
    int count;
} string_list;

// The type of an option's field, by its kind.
typedef bool FLAG_value;
typedef const char *STRING_value;
typedef int COUNT_value; // positive, or 0 if it was not given
typedef int64_t INTEGER_value;
typedef double NUMBER_value; // NaN if it was not given
typedef string_list LIST_value;

enum { MAX_OPTIONS = 256 };

typedef struct {
#define GROUP(title)
#define OPTION(field, name, letter, kind, argument, commands, help) kind##_value field;
#include "options.def"
#undef OPTION
#undef GROUP
    bool given[MAX_OPTIONS]; // on the command line
    bool upscaling;
    gesso_parameters *original; // what --from read
} settings;

typedef struct {
    const char *name;
    unsigned id;
    const char *arguments, *summary;
    void (*run)(const settings *s);
} command;

// argv[0] is the command's name.
settings parse_options(const command *c, int argc, char **argv);
void print_help(const command *c);
// These name a flag of 'gesso generate', without its dashes. One that takes no value is set to "true" or "false".
void set_flag(settings *s, const char *name, const char *value);
// As if it were on the command line. `index` counts the values of a flag that is repeated.
void give_flag(settings *s, const char *name, int index, const char *value);
// Frees the lists that those two have given `s` since it was copied from other settings.
void free_own_lists(const settings *s, const settings *copied);
bool is_repeatable(const char *name);
bool was_given(const settings *s, const char *name);
// For a NUMBER flag.
double given_or(double value, double usual);
// The value's place among `choices`, which are separated by bars. The first is the default.
int choose(const char *flag, const char *value, const char *choices);
// A flag that would do nothing is a slip. What --from brings along is let pass.
void require_with(const settings *s, bool present, const char *needed, const char *const *flags);
// Whether there is such a flag, and it may change from one picture to the next.
bool is_picture_flag(const char *name);
// Of every flag that has a say in a picture or its name.
uint64_t fingerprint_settings(const settings *s);

// ---- console.c ----

// Ctrl-C asks the library to stop; a second one ends the program at once.
void console_begin(const settings *s);
_Noreturn void quit(int status, const char *format, ...) PRINTF_LIKE(2);
// Says where the errors from now on lie, such as in a line of a file. NULL ends that.
void blame(const char *format, ...) PRINTF_LIKE(1);
// Quits with the error's message unless the status is GESSO_OK.
void check(gesso_status status, const gesso_error *error);
void *must(void *allocation);
void note(const char *format, ...) PRINTF_LIKE(1);
// Prints the result if --json was given, and frees it.
void print_json(const settings *s, json_t *result);
// A JSON string of any bytes, which is reduced to ASCII if they are not UTF-8.
json_t *json_text(const char *text);
json_t *json_shape(int rank, const int64_t *shape);
double seconds_now(void);
double peak_memory(void);

typedef struct {
    char chars[192];
} label;

label label_shape(int rank, const int64_t *shape);
label label_bytes(double size);

void show_log(void *user, gesso_log_level level, const char *message);
void show_progress(void *user, const gesso_progress *progress);
void show_pass(void *user, const gesso_pass *pass);
bool was_interrupted(void *user);

// ---- opening.c ----

gesso_open_options open_options(const settings *s);
gesso_model *open_model(const settings *s, const gesso_open_options *options);
bool is_regular_file(const char *path);
// NULL unless the path is that of a file.
gesso_file_info *identify_file(const char *path);
bool is_engine(const char *path);
bool is_on_cpu(const gesso_part *part);
gesso_context *create_context(gesso_model *model, const char *part);
// Loads FOLDER/NAME.npy as the port's input, and gives its path.
file_name load_sample(const char *folder, const gesso_port *port, gesso_tensor *sample);
// Gives each output of the last binding a buffer. Returns how many.
size_t allocate_outputs(const gesso_context *context, gesso_tensor outputs[MAX_TENSORS]);
void release_tensors(gesso_tensor *tensors, size_t count);

// ---- shapes.c ----

// How many of a port's `typical`, `min` and `max` count.
int port_numbers(const gesso_port *port);
// The part's inputs at their typical shapes, or as `shapes` says. Only shape tensors have data. Returns how many.
size_t describe_inputs(const gesso_part *part, const char *shapes, gesso_tensor inputs[MAX_TENSORS]);

// ---- sampling.c ----

// The options keep pointing at a list of sigmas, which lasts until the next call.
void choose_sampling(const settings *s, gesso_generate_options *o);
// A model that was distilled for few steps brings its own defaults.
void suit_model(const settings *s, const gesso_model_info *info, gesso_generate_options *o);

// ---- loras.c ----

// One for each --lora.
gesso_lora *list_loras(const settings *s);
void free_loras(const settings *s, gesso_lora *loras);
void put_on_loras(const settings *s, gesso_model *model);

// ---- text_file.c ----

// "-" is standard input. The result is for gesso_text_free.
char *read_text_file(const char *path);

// ---- from.c ----

// Fills in what the flags leave open, if they have --from.
settings repeat_settings(const settings *flags);
// Names the files that are not those of the picture that --from read.
void compare_with_original(const settings *s, const gesso_image *image);

// ---- generate.c ----

enum { MAX_PICTURES = 10000 };

typedef struct {
    gesso_model *model;
    json_t *pictures;                                          // for --json
    int next;                                                  // where the search for a free name goes on
    void (*on_saved)(void *user, int index, const char *path); // may be NULL
    void *user;
} painter;

gesso_generate_options generate_options(const settings *s);
// Whether pictures get new names in a folder.
bool names_folder(const settings *s);
file_name picture_name(const settings *s, int index, int *next);
// For settings with --save-latents.
file_name latents_name(const settings *s, int index);
void check_outputs(const settings *s, int count);
// Paints and saves the pictures from number `first` on.
void paint_pictures(painter *p, const settings *s, gesso_generate_options *options, int first, int count);

// ---- inputs.c ----

// Loads the pictures that the flags name. The options last until the next call.
void choose_inputs(const settings *s, gesso_generate_options *o);
// Opens the refiner and the ControlNets, for the last options that were chosen.
void attach_models(const settings *s, gesso_generate_options *options);
void release_inputs(void);
int count_controls(const settings *s);
// A bit for each of `count` ControlNets.
unsigned choose_pooling(const settings *s, int count);

// ---- calibrate.c ----

// Writes the table, and makes the options use it. Gives each layer's result.
json_t *calibrate(const settings *s, gesso_open_options *options);

// ---- the commands ----

void run_prompt_file(const settings *flags);
void run_generate(const settings *s);
void run_upscale(const settings *s);
void run_compile(const settings *s);
void run_convert(const settings *s);
void run_network(const settings *s);
void run_bench(const settings *s);
void run_inspect(const settings *s);
// Prints what a file is that is not a model.
void inspect_file(const settings *s, const gesso_file_info *f);
void run_refit(const settings *s);
void run_serve(const settings *s);
void run_devices(const settings *s);
