/* What the DRR bindings share. */
#ifndef API_DRR_H
#define API_DRR_H

#include "api/core/job.h"
#include "compute/drr/render.h"

#define DRR_MAX_VIEWS 100000

extern const struct api_kind drr_volume_kind;
extern const struct api_operation drr_put_volume, drr_get_volume, drr_render, drr_register,
    drr_score;
extern const struct api_known_answer drr_known_answer, registration_known_answer,
    realism_known_answer, gradient_known_answer;

/* frame.c: inside, the world is LPS. Each conversion is its own inverse. */
extern const struct api_param drr_frame_params[];
struct rm_vec3 drr_frame_point(const json_t *params, struct rm_vec3 point);
struct rm_mat4 drr_frame_to_world(const json_t *params, const struct rm_mat4 *world_from_any);
struct rm_mat4 drr_frame_from_world(const json_t *params, const struct rm_mat4 *any_from_world);
struct rm_mat4 drr_frame_motion(const json_t *params, const struct rm_mat4 *world_from_world);
const char *drr_frame_name(const json_t *params);

/* views.c */
extern const struct api_param drr_view_item, drr_orbit_fields[];
extern const struct api_param drr_views_params[]; /* `views` and `orbit` */
bool drr_check_views(struct api_job *job);
/* Of `views` or `orbit`; with neither, there is one frontal view. */
size_t drr_view_count(const json_t *params);
bool drr_read_view(struct api_job *job, size_t index, size_t width, size_t height,
                   struct rm_view *view);
/* Completes the job's parameters from its calibration parts: the width and height, and the K of
 * each view that has only camera_from_world. */
bool drr_apply_calibration(struct api_job *job);
/* The derivative of a given view's image_from_world by one of the nine entries of its K. */
struct rm_mat4 drr_view_by_K(const json_t *params, const json_t *given, int entry);
/* Its P, in the request's frame. */
json_t *drr_json_projection(const json_t *params, const struct rm_view *view);

/* render.c */
extern const struct api_param drr_label_item;

/* labels.c: a label set has DRR_LABEL_WORDS of bits. */
void drr_add_labels(const json_t *list, uint32_t *label_set);
/* Fails unless the job's volume was uploaded with labels. */
bool drr_check_labelled(struct api_job *job);
bool drr_has_any_label(const struct rm_volume *volume, const uint32_t *label_set);

/* beam.c: `method`, attenuation and `spectrum`. */
extern const struct api_param drr_beam_params[];
bool drr_read_beam(struct api_job *job, struct rm_drr_settings *settings);

#endif
