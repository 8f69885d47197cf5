// Every route's handler. routes.c says what each is for.
#pragma once

#include "fields.h"

// jobs_api.c, and job_fields.c for the reading.
handler submit_job, show_job, cancel_job, follow_job, send_job_picture;
void read_job(fields *f);

// studio_api.c
handler show_catalog, identify_picture, list_gallery, send_gallery_picture, delete_gallery_picture;
// A parameters text's settings, by their keys.
json_t *settings_of(const gesso_parameters *parameters);
// Has `describe` make the reply from the request's "image" and its settings.
bool reply_about_picture(exchange *x, json_t *(*describe)(const gesso_image *, const gesso_parameters *));

// a1111_generate.c
handler a1111_txt2img, a1111_img2img;

// a1111_reply.c
bool reply_a1111_pictures(exchange *x, const job *j, const job_status *s, bool send_images);

// a1111_scripts.c
void read_a1111_scripts(fields *f);

// a1111_options.c
handler a1111_get_options, a1111_set_options;
// Of "override_settings" or of new options: the model goes into the job, and the rest into `p`.
void read_a1111_options(fields *f, preferences *p);
// These may stand among the options, or among a request's own fields.
void refuse_a1111_noise_settings(fields *f);

// a1111_extras.c
handler a1111_extra_single, a1111_extra_batch, a1111_png_info;

// a1111_state.c
handler a1111_progress, a1111_interrupt, a1111_skip, a1111_queue, a1111_memory, a1111_models, a1111_vaes,
    a1111_samplers, a1111_schedulers, a1111_upscalers, a1111_loras, a1111_embeddings, a1111_control_nets,
    a1111_control_types;

// openai.c
handler openai_generate, openai_edit, openai_vary, openai_models, openai_model;

// monitoring.c
handler show_readiness, show_liveness, show_metrics;
size_t resident_bytes(void);

// page.c, openapi.c
handler send_page, send_openapi;
