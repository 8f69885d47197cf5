// What all of the server uses: problems, growing buffers, encodings and time.
#pragma once

#include <gesso.h>
#include <jansson.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

// The library has most of these too. They stand here so that a refusal can name its field.
enum { MAX_SIDE = 8192, MAX_STEPS = 1000, MAX_PICTURES = 64, MAX_CFG_SCALE = 1000, MAX_CLIP_SKIP = 64 };
enum { MAX_BLUR = 256, MAX_HIRES_SCALE = 8, MAX_CONTROL_STRENGTH = 100, MAX_CANNY = 2040 };
enum { CELL = 8, UPSCALER_FACTOR = 4 }; // the side of a latent, in pixels; the diffusion upscaler's
enum { PATH_BYTES = 4096 };

enum {
    HTTP_OK = 200,
    HTTP_ACCEPTED = 202,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_CONFLICT = 409,
    HTTP_TOO_LARGE = 413,
    HTTP_UNPROCESSABLE = 422,
    HTTP_BUSY = 429,
    HTTP_SERVER_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
    HTTP_STATUS_LIMIT = 600,
};

// Whose conventions a route follows.
typedef enum { API_GESSO, API_A1111, API_OPENAI } dialect;

typedef struct server server;

// ---- problem.c, rewording.c ----

// Why a request or a job failed. The first cause stays, so a run of steps needs only one check, at its end.
typedef struct {
    int status; // of HTTP; 0 while all is well
    char field[128];
    char message[1200]; // begins with the field, if there is one
} problem;

void problem_set(problem *p, int status, const char *field, const char *format, ...) PRINTF_LIKE(4);
#define FAIL(...) (problem_set(__VA_ARGS__), false)
#define FAIL_MEMORY(p) FAIL(p, HTTP_SERVER_ERROR, NULL, "the server is out of memory")
#define NULL_AFTER(failure) ((void)(failure), NULL)
// Turns a failure of the library into a problem. `field` may be NULL.
void problem_from(const server *s, problem *p, const gesso_error *error, const char *field);

typedef struct {
    char chars[1100];
} client_message;

// A message of the library's, without the server's folders and without advice about the command line.
client_message for_client(const server *s, const char *message);

// What keeps the server from starting is told as the library tells its failures. Gives the status.
void describe_error(gesso_error *error, gesso_status status, const char *format, ...) PRINTF_LIKE(3);
#define REFUSE(error, status, ...) (describe_error(error, status, __VA_ARGS__), (status))

// ---- buffer.c ----

// Bytes that grow, and end in a zero. After a failure to grow, it takes no more.
typedef struct {
    char *data;
    size_t size, capacity;
    bool failed;
} buffer;

// Returns where `size` more bytes go, or NULL.
char *buffer_extend(buffer *b, size_t size);
void buffer_append(buffer *b, const void *data, size_t size);
void buffer_printf(buffer *b, const char *format, ...) PRINTF_LIKE(2);
// Takes the value, and fails if that is NULL.
void buffer_json(buffer *b, json_t *value);
void buffer_free(buffer *b);

// ---- encoding.c ----

// Takes either alphabet, with or without padding and line breaks.
bool base64_decode(const char *text, size_t length, buffer *out);
// A JSON string of `prefix` and the data in base64.
json_t *json_base64(const char *prefix, const void *data, size_t size);
// The same, of a picture as a file of this format.
json_t *json_picture(const char *prefix, const gesso_image *image, const char *format);
// A JSON string of any bytes, with question marks for those that are not UTF-8. NULL gives null.
json_t *json_utf8(const char *text);
void make_utf8(char *text);
bool is_utf8(const char *text);

// ---- common.c ----

double clock_seconds(void);
void random_bytes(void *data, size_t size);
// `digits` must be even, and at most 32.
void random_hex(char *text, size_t digits);
bool starts_in_any_case(const char *text, const char *start);
const char *without_folders(const char *name);
// Where the name has an extension from a list such as "png|jpg", in any case: its dot.
const char *extension_among(const char *name, const char *extensions);
// The place of a word in such a list, or -1.
int place_among(const char *word, const char *list);
const char *media_type_of(const char *name);
