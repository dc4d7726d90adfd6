#include "compute/drr/similarity.h"

#include "compute/runtime/launch.h"

#define CHUNK_PIXELS 2048
#define MAX_CHUNKS 128
#define SUMS ((size_t)DRR_FEATURES * DRR_MOMENTS)

bool rm_xray_measure(struct rm_task *task, struct rm_xray *xray, bool is_transmission) {
    float low = INFINITY, high = -INFINITY, dimmest = INFINITY;
    size_t counted = 0;
    for (size_t i = 0; i < xray->width * xray->height; i++) {
        float value = xray->pixels[i];
        if (xray->mask && xray->mask[i] == 0)
            continue;
        if (!(fabsf(value) < 1e30F))
            return rm_fail_param(task, "image",
                                 "pixel (%zu, %zu) of an image is %g: mask it out, or give it a "
                                 "finite value",
                                 i % xray->width, i / xray->width, value);
        counted++;
        low = RM_MIN(low, value);
        high = RM_MAX(high, value);
        dimmest = value > 0 ? RM_MIN(dimmest, value) : dimmest;
    }
    if (!counted)
        return rm_fail_param(task, "mask", "a mask is all zeros: it marks the pixels to compare");
    if (!(high - low > 1e-30F) || (is_transmission && high < 1e-30F))
        return rm_fail_param(task, "image", "an image is blank, so there is nothing to compare");
    /* A pixel that no photon reached is taken as half as bright as the dimmest. Negative pixels
     * show how large the noise is, and below that the logarithm means nothing. */
    float darkest = fmaxf(fmaxf(dimmest, -low) / 2, 1e-37F);
    xray->levels = is_transmission ? (struct drr_levels){DRR_AS_TRANSMISSION, darkest, high}
                                   : (struct drr_levels){DRR_AS_INTEGRAL, low, high};
    return true;
}

static struct rm_buffer *binned(struct rm_task *task, const struct rm_buffer *source, size_t count,
                                size_t width, size_t height, struct drr_levels levels, size_t bin) {
    int32_t size[2] = {(int32_t)width, (int32_t)height};
    struct rm_buffer *result =
        rm_scratch(task, count * (width / bin) * (height / bin), sizeof(float));
    RM_LAUNCH(task, "drr_bin", rm_grid3(width / bin, height / bin, count, 16, 8), RM_BUFFER(source),
              RM_VALUE(size), RM_VALUE(levels), RM_INT(bin), RM_BUFFER(result));
    return result;
}

bool rm_target_make(struct rm_task *task, const struct rm_xray *xray, size_t bin,
                    size_t oversampling, struct rm_target *target) {
    size_t width = xray->width, height = xray->height;
    *target = (struct rm_target){.view = rm_view_binned(&xray->view, bin / oversampling),
                                 .width = width / bin,
                                 .height = height / bin,
                                 .oversampling = oversampling};
    target->pixels = binned(task, rm_upload(task, xray->pixels, width * height, sizeof(float)), 1,
                            width, height, xray->levels, bin);
    if (xray->mask)
        target->mask = binned(task, rm_upload(task, xray->mask, width * height, sizeof(float)), 1,
                              width, height, (struct drr_levels){.reading = DRR_AS_MASK}, bin);
    return rm_ok(task);
}

static struct rm_buffer *render_poses(struct rm_task *task, const struct rm_volume *volume,
                                      struct rm_drr_settings settings,
                                      const struct rm_target *target, const struct rm_mat4 *poses,
                                      size_t count, struct rm_drr_images *images) {
    struct rm_view *views = rm_alloc(task, count, sizeof *views);
    if (!views)
        return NULL;
    for (size_t i = 0; i < count; i++)
        views[i] = rm_view_moved(&target->view, &poses[i]);
    settings.width = target->width * target->oversampling;
    settings.height = target->height * target->oversampling;
    settings.quantity = DRR_ATTENUATION;
    rm_drr_render(task, volume, &settings, &(struct rm_drr_batch){.views = views, .count = count},
                  images);
    rm_free(task, views);
    if (target->oversampling == 1)
        return images->values;
    return binned(task, images->values, count, settings.width, settings.height,
                  (struct drr_levels){DRR_AS_INTEGRAL, 0, 1}, target->oversampling);
}

bool rm_moments_queue(struct rm_task *task, const struct rm_volume *volume,
                      const struct rm_drr_settings *settings, const struct rm_target *target,
                      const struct rm_mat4 *poses, size_t pose_count, const struct drr_pair *pairs,
                      size_t pair_count, struct rm_moments *moments) {
    size_t chunks = RM_MIN(rm_divide_up(target->width * target->height, CHUNK_PIXELS), MAX_CHUNKS);
    int32_t size[2] = {(int32_t)target->width, (int32_t)target->height};
    struct rm_buffer *device_pairs = rm_upload(task, pairs, pair_count, sizeof *pairs);
    *moments = (struct rm_moments){.chunks = chunks};
    struct rm_buffer *stack =
        render_poses(task, volume, *settings, target, poses, pose_count, &moments->images);
    struct rm_buffer *sums = rm_scratch(task, pair_count * chunks * SUMS, sizeof(float));
    float *host_sums = rm_alloc(task, rm_buffer_size(sums), 1);
    RM_LAUNCH(task, "drr_moments",
              rm_grid2(chunks * DRR_MOMENT_GROUP, pair_count, DRR_MOMENT_GROUP, 1),
              RM_BUFFER(target->pixels), RM_BUFFER(target->mask), RM_BUFFER(stack), RM_VALUE(size),
              RM_BUFFER(device_pairs), RM_BUFFER(sums));
    moments->sums = host_sums;
    return rm_read(task, sums, 0, host_sums, rm_buffer_size(sums));
}

void rm_moments_free(struct rm_task *task, const struct rm_moments *moments) {
    rm_free(task, moments->sums);
    rm_drr_images_free(task, &moments->images);
}

struct rm_covariance rm_moments_covariance(const struct rm_moments *moments, size_t pair,
                                           int feature) {
    double sum[DRR_MOMENTS] = {0};
    for (size_t chunk = 0; chunk < moments->chunks; chunk++)
        for (int i = 0; i < DRR_MOMENTS; i++)
            sum[i] +=
                moments->sums[(pair * moments->chunks + chunk) * SUMS + feature * DRR_MOMENTS + i];
    double n = fmax(sum[DRR_N], 1);
    double aa = sum[DRR_AA] - sum[DRR_A] * sum[DRR_A] / n;
    double bb = sum[DRR_BB] - sum[DRR_B] * sum[DRR_B] / n;
    return (struct rm_covariance){aa > 1e-6 * sum[DRR_AA] ? aa : 0,
                                  bb > 1e-6 * sum[DRR_BB] ? bb : 0,
                                  sum[DRR_AB] - sum[DRR_A] * sum[DRR_B] / n};
}

double rm_feature_weight(enum rm_metric metric, int feature) {
    double of_values = metric == RM_NCC ? 1 : metric == RM_GRADIENT_NCC ? 0 : 0.5;
    return feature == 0 ? of_values : (1 - of_values) / 2;
}

static double score_of(const struct rm_moments *moments, size_t pair, enum rm_metric metric) {
    double score = 0;
    for (int feature = 0; feature < DRR_FEATURES; feature++) {
        struct rm_covariance c = rm_moments_covariance(moments, pair, feature);
        if (c.aa > 0 && c.bb > 0)
            score += rm_feature_weight(metric, feature) * c.ab / sqrt(c.aa * c.bb);
    }
    return fmax(fmin(score, 1), -1);
}

bool rm_score_targets(struct rm_task *task, const struct rm_volume *volume,
                      const struct rm_comparison *comparison, const struct rm_target *targets,
                      const struct rm_mat4 *poses, size_t count, float *scores) {
    const struct rm_buffer *mark = task->scratch;
    struct drr_pair *pairs = rm_alloc(task, count, sizeof *pairs);
    struct rm_moments *moments = rm_alloc(task, comparison->count, sizeof *moments);
    if (!pairs || !moments)
        return false;
    for (size_t i = 0; i < count; i++)
        pairs[i] = (struct drr_pair){{DRR_FIXED, -1}, {(int32_t)i, -1}};
    for (size_t i = 0; i < comparison->count; i++)
        rm_moments_queue(task, volume, &comparison->settings, &targets[i], poses, count, pairs,
                         count, &moments[i]);
    rm_scratch_release(task, mark);
    if (!rm_ok(task))
        return false;
    for (size_t i = 0; i < comparison->count; i++) {
        for (size_t pose = 0; pose < count; pose++)
            scores[pose * comparison->count + i] =
                (float)score_of(&moments[i], pose, comparison->metric);
        rm_moments_free(task, &moments[i]);
    }
    rm_free(task, moments);
    rm_free(task, pairs);
    return true;
}

bool rm_score(struct rm_task *task, const struct rm_volume *volume,
              const struct rm_comparison *comparison, const struct rm_mat4 *poses, size_t count,
              float *scores) {
    struct rm_target *targets = rm_alloc(task, comparison->count, sizeof *targets);
    for (size_t i = 0; targets && i < comparison->count; i++)
        rm_target_make(task, &comparison->xrays[i], 1, 1, &targets[i]);
    bool scored =
        targets && rm_score_targets(task, volume, comparison, targets, poses, count, scores);
    rm_free(task, targets);
    return scored;
}
