#include "compute/tracking/pyramid.h"

#define LEAST_LEVEL_SIDE 8
#define SURFEL_BYTES (4 * sizeof(float))

static size_t pixels_before(const struct rm_sensor *camera, int level) {
    size_t count = 0;
    for (int i = 0; i < level; i++)
        count += (size_t)(camera->width >> i) * (size_t)(camera->height >> i);
    return count;
}

struct rm_pyramid rm_pyramid_of(struct rm_task *task, const struct rm_rgbd *image,
                                struct rm_sensor_noise noise, int levels) {
    int side = RM_MIN(image->camera.width, image->camera.height);
    while (levels > 1 && side >> (levels - 1) < LEAST_LEVEL_SIDE)
        levels--;
    struct rm_pyramid pyramid = {
        .count = levels, .camera = image->camera, .words = image->words, .colors = image->colors};
    size_t pixels = pixels_before(&image->camera, levels);
    pyramid.camera.noise = noise;
    pyramid.surfels = rm_scratch(task, pixels, SURFEL_BYTES);
    if (levels > 1)
        pyramid.coarse = rm_scratch(task, pixels - rm_pixel_count(&image->camera), 2 * sizeof(int));
    return pyramid;
}

struct rm_pyramid rm_pyramid_of_frame(struct rm_task *task, const struct rm_depth_frame *frame) {
    const struct rm_sensor *camera = &frame->camera;
    struct rm_pyramid pyramid = {
        .count = frame->settings->levels, .camera = *camera, .is_filled = true};
    pyramid.surfels = rm_scratch(task, pixels_before(camera, pyramid.count), SURFEL_BYTES);
    for (int i = 0; i < pyramid.count; i++)
        rm_copy(task, frame->levels[i].pixels, 0, pyramid.surfels,
                pixels_before(camera, i) * SURFEL_BYTES,
                rm_pixel_count(&frame->levels[i].camera) * SURFEL_BYTES);
    return pyramid;
}

struct tracking_pyramid rm_kernel_pyramid(const struct rm_pyramid *pyramid) {
    struct kernel_sensor camera = rm_kernel_sensor(&pyramid->camera);
    return (struct tracking_pyramid){pyramid->count, camera.width,       camera.height,
                                     camera.fx,      camera.fy,          camera.cx,
                                     camera.cy,      camera.noise_floor, camera.noise_growth};
}

#define PYRAMID_ARGUMENTS(pyramid, shape)                                                          \
    RM_VALUE(shape), RM_BUFFER((pyramid)->words), RM_BUFFER((pyramid)->colors),                    \
        RM_BUFFER((pyramid)->coarse)

bool rm_pyramids_fill(struct rm_task *task, const struct rm_depth_settings *settings,
                      struct rm_pyramid *keyframe, struct rm_pyramid *frame) {
    if (!keyframe && frame->is_filled)
        return rm_ok(task);
    struct rm_pyramid *first = keyframe ? keyframe : frame;
    size_t images = keyframe && !frame->is_filled ? 2 : 1;
    if (keyframe && keyframe->count > 1)
        keyframe->moving = rm_scratch(task, 4, sizeof(float));
    struct tracking_pyramid shapes[2] = {rm_kernel_pyramid(first),
                                         rm_kernel_pyramid(images > 1 ? frame : first)};
    int levels = RM_MAX(shapes[0].levels, shapes[1].levels);
    struct rm_sensor both = {.width = RM_MAX(shapes[0].width, shapes[1].width),
                             .height = RM_MAX(shapes[0].height, shapes[1].height)};
    struct tracking_filter filter = rm_tracking_filter(settings);
    for (int level = 0; level + 1 < levels; level += 2) {
        size_t rows = (size_t)(both.height >> (level + 1)) + (size_t)(both.height >> (level + 2));
        RM_LAUNCH(task, "tracking_halve", rm_fusion_groups(task, 1 + images * rows),
                  PYRAMID_ARGUMENTS(first, shapes[0]), PYRAMID_ARGUMENTS(frame, shapes[1]),
                  RM_VALUE(filter), RM_INT(level), RM_INT(rows),
                  RM_BUFFER(level ? NULL : first->moving));
    }
    for (int level = 1, height = both.height; level < levels; level++)
        both.height += height >> level;
    struct rm_grid grid = rm_fusion_lanes(task, &both);
    grid.items[2] = images;
    first->is_filled = frame->is_filled = true;
    return RM_LAUNCH(task, "tracking_surfels", grid, PYRAMID_ARGUMENTS(first, shapes[0]),
                     PYRAMID_ARGUMENTS(frame, shapes[1]), RM_VALUE(filter),
                     RM_BUFFER(first->surfels), RM_BUFFER(frame->surfels));
}
