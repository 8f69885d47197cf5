// Messages, progress and Ctrl-C. All of it goes to standard error; standard output is for results.
#include "cli.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

enum { BAR_CELLS = 24, SUBJECT_CELLS = 12 };

// In seconds: a task that is not worth showing, and the time between two bars, and between two plain lines.
static const double BRIEF_TASK = 0.5, BAR_INTERVAL = 0.1, LINE_INTERVAL = 2;

static volatile sig_atomic_t interrupted;

static struct {
    bool quiet, verbose, terminal, bar_showing;
    char blamed[512];
    // The task in progress.
    gesso_stage stage;
    int64_t first, total, shown;
    double started, last_drawn;
} console;

static void on_interrupt(int signal_number) {
    interrupted = 1;
}

void console_begin(const settings *s) {
    console.quiet = s->quiet;
    console.verbose = s->verbose;
    console.terminal = isatty(STDERR_FILENO);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART}, NULL);
    signal(SIGXFSZ, SIG_IGN); // a file size limit is then an error like a full disk
}

bool was_interrupted(void *user) {
    return interrupted;
}

static void say(const char *prefix, const char *place, const char *format, va_list args) {
    char message[2048];
    const int used = snprintf(message, sizeof message, "%s%s", place, *place ? ": " : "");
    vsnprintf(message + used, sizeof message - used, format, args);
    for (char *c = message; *c; c++)
        if ((unsigned char)*c < ' ') *c = ' '; // a name from a file must not steer the terminal
    fprintf(stderr, "%s%s%s\n", console.bar_showing ? CLEAR_LINE : "", prefix, message);
    console.bar_showing = false;
}

void blame(const char *format, ...) {
    va_list args;
    va_start(args, format);
    *console.blamed = 0;
    if (format) vsnprintf(console.blamed, sizeof console.blamed, format, args);
    va_end(args);
}

void quit(int status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    say("gesso: ", status == EXIT_INTERRUPTED ? "" : console.blamed, format, args);
    va_end(args);
    fflush(stdout);
    _Exit(status);
}

void note(const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!console.quiet) say("", "", format, args);
    va_end(args);
}

void check(gesso_status status, const gesso_error *error) {
    if (status == GESSO_CANCELLED) quit(EXIT_INTERRUPTED, "interrupted");
    if (status != GESSO_OK) quit(status == GESSO_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILED, "%s", error->message);
}

void *must(void *allocation) {
    if (!allocation) quit(EXIT_FAILED, "out of memory");
    return allocation;
}

void show_log(void *user, gesso_log_level level, const char *message) {
    if (level != GESSO_LOG_DEBUG || console.verbose)
        note("%s%s", level == GESSO_LOG_WARNING ? "warning: " : "", message);
}

void show_pass(void *user, const gesso_pass *p) {
    fprintf(stderr, "%-13s %-17s %4d rewrites, %4d -> %4d nodes, %6.2f ms\n", p->part, p->name, p->rewrites,
            p->nodes_before, p->nodes_after, p->seconds * 1e3);
}

static label describe_progress(const gesso_progress *p, double elapsed) {
    const bool in_bytes =
        p->stage == GESSO_STAGE_DOWNLOAD || p->stage == GESSO_STAGE_LOAD || p->stage == GESSO_STAGE_WRITE;
    label l;
    int used = in_bytes ? snprintf(l.chars, sizeof l.chars, "%.20s of %.20s", label_bytes((double)p->done).chars,
                                   label_bytes((double)p->total).chars)
                        : snprintf(l.chars, sizeof l.chars, "%" PRId64 "/%" PRId64, p->done, p->total);
    if (p->done == p->total) {
        snprintf(l.chars + used, sizeof l.chars - used, " in %.1f s", elapsed);
    } else if (p->done > console.first) {
        const int left = (int)(elapsed * (double)(p->total - p->done) / (double)(p->done - console.first) + 0.5);
        snprintf(l.chars + used, sizeof l.chars - used, ", %d:%02d left", left / 60, left % 60);
    }
    return l;
}

static void draw_progress(const gesso_progress *p, double elapsed) {
    static const char *const verbs[] = {
        [GESSO_STAGE_DOWNLOAD] = "downloading",
        [GESSO_STAGE_LOAD] = "loading",
        [GESSO_STAGE_ENCODE_TEXT] = "reading the prompt",
        [GESSO_STAGE_SAMPLE] = "sampling",
        [GESSO_STAGE_DECODE] = "decoding",
        [GESSO_STAGE_WRITE] = "writing",
        [GESSO_STAGE_ENCODE_PICTURE] = "encoding the picture",
    };
    const bool named = p->stage == GESSO_STAGE_DOWNLOAD || p->stage == GESSO_STAGE_LOAD;
    const label state = describe_progress(p, elapsed);
    if (!console.terminal) {
        note("%s%s%s: %s", verbs[p->stage], named ? " " : "", named ? p->subject : "", state.chars);
        return;
    }
    char bar[BAR_CELLS + 1] = "";
    for (int i = 0; i < BAR_CELLS; i++) bar[i] = i * p->total < p->done * BAR_CELLS ? '#' : '.';
    const int subject = named ? (int)strcspn(p->subject, "/") : 0;
    console.bar_showing = p->done < p->total;
    fprintf(stderr, CLEAR_LINE "%s%s%.*s [%s] %s%s", verbs[p->stage], named ? " " : "",
            subject < SUBJECT_CELLS ? subject : SUBJECT_CELLS, p->subject, bar, state.chars,
            console.bar_showing ? "" : "\n");
}

// A task that is over quickly is not shown at all, except for the sampling itself.
void show_progress(void *user, const gesso_progress *p) {
    const double now = seconds_now();
    if (p->stage != console.stage || p->total != console.total || p->done < console.shown) {
        console.stage = p->stage;
        console.total = p->total;
        console.first = p->done;
        console.started = console.last_drawn = now;
    }
    console.shown = p->done;
    const bool finished = p->done == p->total;
    const bool slow = now - console.started > BRIEF_TASK || p->stage == GESSO_STAGE_SAMPLE;
    const bool opening = console.terminal && p->done == 0;
    const bool due = now - console.last_drawn > (console.terminal ? BAR_INTERVAL : LINE_INTERVAL);
    if (console.quiet || !(finished ? slow : due || opening)) {
        if (finished && console.bar_showing) fputs(CLEAR_LINE, stderr);
        return;
    }
    console.last_drawn = now;
    draw_progress(p, now - console.started);
}

void print_json(const settings *s, json_t *result) {
    if (s->json) {
        json_dumpf(must(result), stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        putchar('\n');
    }
    json_decref(result);
}

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    if (string) return string;
    char *plain = must(strdup(text));
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c > 127) *c = '?';
    string = json_string(plain);
    free(plain);
    return string;
}

json_t *json_shape(int rank, const int64_t *shape) {
    json_t *dims = json_array();
    for (int axis = 0; axis < rank; axis++) json_array_append_new(dims, json_integer(shape[axis]));
    return dims;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// getrusage is second best: its figure starts from that of the program which ran this one.
double peak_memory(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double kibibytes = (double)usage.ru_maxrss;
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[128]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0) kibibytes = strtod(line + 6, NULL);
    if (status) fclose(status);
    return 1024 * kibibytes;
}

label label_shape(int rank, const int64_t *shape) {
    label l = {"scalar"};
    for (int axis = 0, used = 0; axis < rank; axis++) {
        if (axis) l.chars[used++] = 'x';
        used += shape[axis] < 0 ? sprintf(l.chars + used, "?") : sprintf(l.chars + used, "%" PRId64, shape[axis]);
    }
    return l;
}

label label_bytes(double size) {
    label l;
    if (size >= 1e9)
        snprintf(l.chars, sizeof l.chars, "%.2f GB", size / 1e9);
    else
        snprintf(l.chars, sizeof l.chars, "%.1f %s", size / (size >= 1e6 ? 1e6 : 1e3), size >= 1e6 ? "MB" : "kB");
    return l;
}
