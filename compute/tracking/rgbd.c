#include "compute/tracking/rgbd.h"

#define WANTED_WIDTH 320
#define LARGEST_REDUCTION 16

struct rm_rgbd rm_rgbd_share(const struct rm_rgbd *image) {
    return (struct rm_rgbd){image->camera, rm_buffer_share(image->words),
                            rm_buffer_share(image->colors)};
}

void rm_rgbd_drop(struct rm_task *task, struct rm_rgbd *image) {
    struct rm_buffer *buffers[] = {image->words, image->colors};
    for (size_t i = 0; i < RM_COUNT(buffers); i++)
        if (task)
            rm_buffer_retire(task, buffers[i]);
        else
            rm_buffer_free(buffers[i]);
    image->words = image->colors = NULL;
}

size_t rm_rgbd_bytes(const struct rm_rgbd *image) {
    return rm_buffer_size(image->words) + rm_buffer_size(image->colors);
}

/* The map may be fused again from these images, so their pixels stay no larger than its voxels. */
int rm_rgbd_reduction(const struct rm_sensor *grid, const struct rm_scene_settings *settings) {
    double pixel_size = rm_lever(&settings->depth) / fabs(grid->fx);
    int reduction = 1;
    while (!rm_sensor_measures_range(grid) && reduction < LARGEST_REDUCTION &&
           RM_MAX(grid->width, grid->height) >= 2 * reduction * WANTED_WIDTH &&
           RM_MIN(grid->width, grid->height) >= 2 * reduction &&
           2 * reduction * pixel_size <= settings->voxel_size)
        reduction *= 2;
    return reduction;
}

static struct rm_rgbd new_image(struct rm_task *task, const struct rm_sensor *camera,
                                bool colored) {
    struct rm_rgbd image = {*camera, rm_buffer_new(task, rm_pixel_count(camera), 4), NULL};
    if (colored)
        image.colors = rm_buffer_new(task, rm_pixel_count(camera), 4);
    return image;
}

struct tracking_filter rm_tracking_filter(const struct rm_depth_settings *settings) {
    return (struct tracking_filter){.radius = RM_MAX(settings->radius, 1),

                                    .sigma_space = settings->sigma_space,
                                    .sigma_range = settings->sigma_range,
                                    .pyramid_range = settings->pyramid_range,
                                    .depth_step = rm_depth_step(settings),
                                    .typical_depth = settings->typical_depth};
}

bool rm_rgbd_from_frame(struct rm_task *task, const struct rm_depth_frame *frame, int reduction,
                        struct rm_rgbd *image) {
    struct rm_sensor camera = rm_sensor_binned(&frame->camera, reduction);
    struct tracking_filter filter = rm_tracking_filter(frame->settings);
    *image = new_image(task, &camera, frame->colors);
    return RM_LAUNCH(task, "tracking_reduce", rm_fusion_lanes(task, &camera),
                     RM_BUFFER(frame->metres), RM_BUFFER(frame->colors),
                     RM_INT(frame->camera.width), RM_INT(reduction), RM_INT(camera.width),
                     RM_INT(camera.height), RM_VALUE(filter), RM_BUFFER(image->words),
                     RM_BUFFER(image->colors));
}

bool rm_rgbd_merge(struct rm_task *task, const struct rm_depth_settings *settings,
                   const struct rm_rgbd *keyframe, const struct rm_rgbd_sighting *sighting,
                   struct rm_rgbd *merged) {
    const struct rm_rgbd *frame = sighting->frame;
    struct kernel_sensor camera = rm_kernel_sensor(&keyframe->camera);
    struct kernel_sensor frame_camera = rm_kernel_sensor(&frame->camera);
    struct rm_mat4 back = rm_mat4_inverse(&sighting->keyframe_from_frame);
    struct kernel_affine frame_from_keyframe = rm_kernel_affine(&back);
    *merged = new_image(task, &keyframe->camera, keyframe->colors);
    return RM_LAUNCH(task, "tracking_merge", rm_fusion_lanes(task, &keyframe->camera),
                     RM_BUFFER(keyframe->words), RM_BUFFER(keyframe->colors), RM_VALUE(camera),
                     RM_BUFFER(frame->words), RM_BUFFER(frame->colors), RM_VALUE(frame_camera),
                     RM_VALUE(frame_from_keyframe), RM_VALUE(sighting->sweep),
                     RM_FLOAT(rm_depth_step(settings)), RM_FLOAT(rm_lever(settings)),
                     RM_BUFFER(merged->words), RM_BUFFER(merged->colors));
}

bool rm_rgbd_begin(struct rm_task *task, const struct rm_depth_settings *settings,
                   const struct rm_rgbd *before, const struct rm_rgbd_sighting *sighting,
                   struct rm_rgbd *begun) {
    const struct rm_rgbd *frame = sighting->frame;
    if (rm_sensor_measures_range(&frame->camera)) {
        *begun = rm_rgbd_share(frame);
        return rm_ok(task);
    }
    struct kernel_sensor camera = rm_kernel_sensor(&frame->camera);
    struct kernel_sensor old_camera = before ? rm_kernel_sensor(&before->camera) : camera;
    struct kernel_affine old_from_frame = rm_kernel_affine(&sighting->keyframe_from_frame);
    *begun = new_image(task, &frame->camera, frame->colors);
    return RM_LAUNCH(task, "tracking_begin", rm_fusion_lanes(task, &frame->camera),
                     RM_BUFFER(frame->words), RM_BUFFER(frame->colors), RM_VALUE(camera),
                     RM_VALUE(sighting->sweep), RM_BUFFER(before ? before->words : NULL),
                     RM_VALUE(old_camera), RM_VALUE(old_from_frame),
                     RM_FLOAT(rm_depth_step(settings)), RM_FLOAT(rm_lever(settings)),
                     RM_BUFFER(begun->words), RM_BUFFER(begun->colors));
}

bool rm_rgbd_to_frame(struct rm_task *task, const struct rm_depth_settings *settings,
                      const struct rm_rgbd *image, struct rm_depth_frame *frame) {
    size_t count = rm_pixel_count(&image->camera);
    if (!rm_depth_frame_new(task, settings, &image->camera, frame))
        return false;
    frame->camera.noise = settings->camera.noise;
    frame->colors = image->colors ? rm_scratch(task, count, 4) : NULL;
    rm_fill(task, frame->report, 0, rm_buffer_size(frame->report), 0);
    return RM_LAUNCH(task, "tracking_unpack", rm_fusion_items(count), RM_BUFFER(image->words),
                     RM_BUFFER(image->colors), RM_INT(count), RM_FLOAT(rm_depth_step(settings)),
                     RM_BUFFER(frame->metres), RM_BUFFER(frame->colors));
}
