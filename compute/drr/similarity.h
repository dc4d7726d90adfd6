/* How well renders of a moved volume match an X-ray: normalised cross-correlation (NCC) of the
 * integrals, and of their gradients. */
#ifndef RM_DRR_SIMILARITY_H
#define RM_DRR_SIMILARITY_H

#include "compute/drr/render.h"

enum rm_metric { RM_BOTH_NCC, RM_NCC, RM_GRADIENT_NCC };

struct rm_xray {
    struct rm_view view;
    size_t width, height;
    const float *pixels;
    const float *mask; /* nonzero where pixels count, or NULL */
    struct drr_levels levels;
};

struct rm_comparison {
    const struct rm_xray *xrays;
    size_t count;
    struct rm_drr_settings settings; /* the size and quantity are set here */
    enum rm_metric metric;
};

/* Checks the pixels and sets `levels`. */
bool rm_xray_measure(struct rm_task *task, struct rm_xray *xray, bool is_transmission);

/* An X-ray on the device, at one resolution. */
struct rm_target {
    struct rm_view view; /* as rendered: `oversampling` times finer than the target */
    size_t width, height, oversampling;
    struct rm_buffer *pixels, *mask;
};

/* Each is scratch. Renders for a target are averaged from `oversampling` squared rays a pixel;
 * that divides `bin`. */
bool rm_target_make(struct rm_task *task, const struct rm_xray *xray, size_t bin,
                    size_t oversampling, struct rm_target *target);

/* Sums that are on their way from the device. */
struct rm_moments {
    struct rm_drr_images images;
    const float *sums;
    size_t chunks;
};

/* Queues a render at each pose (world_from_volume), and the sums of each pair of those images. The
 * pairs must last until the queue is drained. */
bool rm_moments_queue(struct rm_task *task, const struct rm_volume *volume,
                      const struct rm_drr_settings *settings, const struct rm_target *target,
                      const struct rm_mat4 *poses, size_t pose_count, const struct drr_pair *pairs,
                      size_t pair_count, struct rm_moments *moments);

void rm_moments_free(struct rm_task *task, const struct rm_moments *moments);

/* Sums of products about the means. A variance lost in rounding is 0. */
struct rm_covariance {
    double aa, bb, ab;
};
struct rm_covariance rm_moments_covariance(const struct rm_moments *moments, size_t pair,
                                           int feature);
double rm_feature_weight(enum rm_metric metric, int feature);

/* `scores` is [poses, targets], from -1 to 1; 0 where an image is flat. Drains the queue. */
bool rm_score_targets(struct rm_task *task, const struct rm_volume *volume,
                      const struct rm_comparison *comparison, const struct rm_target *targets,
                      const struct rm_mat4 *poses, size_t count, float *scores);
/* The same at full resolution, for up to RM_DRR_MAX_BATCH poses. */
bool rm_score(struct rm_task *task, const struct rm_volume *volume,
              const struct rm_comparison *comparison, const struct rm_mat4 *poses, size_t count,
              float *scores);

#endif
