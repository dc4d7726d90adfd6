#include "compute/fusion/model_view.h"

#include "compute/fusion/view.h"
#include "compute/tracking/keyframes.h"
#include "compute/tracking/step.h"

#include <string.h>

/* What a keyframe that was cast from the map counts for. */
#define CAST_FRAMES 8

static struct rm_map_view view_from(const struct rm_scene *scene, const struct rm_sensor *camera,
                                    const struct rm_mat4 *pose) {
    return (struct rm_map_view){.camera = *camera,
                                .world_from_camera = *pose,
                                .min_depth = scene->settings.depth.min_depth,
                                .max_depth = scene->settings.depth.max_depth};
}

static bool tint_last_image(struct rm_task *task, const struct rm_scene *scene,
                            const struct rm_map *map, struct rm_array *tints) {
    const struct rm_sensor *camera = &scene->last_image.camera;
    size_t count = rm_pixel_count(camera);
    struct rm_mat4 same = rm_mat4_identity();
    struct rm_mat4 pose =
        rm_history_corrected(&scene->history, scene->history.frame_count - 1).world_from_camera;
    struct rm_map_view view = view_from(scene, camera, &pose);
    struct rm_buffer *buffer = rm_scratch(task, rm_divide_up(3 * count, 4), 4);
    struct rm_depth_frame frame;
    struct rm_rows rows;
    return rm_rgbd_to_frame(task, &scene->settings.depth, &scene->last_image, &frame) &&
           rm_depth_build_pyramid(task, &frame) && rm_map_view_cast(task, map, &view) &&
           rm_rows_of_pixels(task, &scene->settings.icp, frame.levels,
                             &(struct rm_surfels){*camera, view.surfels}, &same, false, &rows) &&
           RM_LAUNCH(task, "fusion_match_picture", rm_fusion_items(count), RM_BUFFER(rows.statuses),
                     RM_INT(count), RM_BUFFER(buffer)) &&
           rm_fetch(task, buffer, RM_UINT8, RM_SHAPE(camera->height, camera->width, 3), tints) &&
           rm_finish(task);
}

bool rm_tracking_picture(struct rm_task *task, const struct rm_scene *scene,
                         const struct rm_map *map, struct rm_array *picture) {
    const struct rm_sensor *small = &scene->last_image.camera;
    bool is_tracked = scene->last_image.words && !rm_sensor_measures_range(small);
    struct rm_sensor grid = rm_depth_camera(&scene->settings.depth);
    size_t width = is_tracked ? scene->last_width : grid.width,
           height = is_tracked ? scene->last_height : grid.height;
    uint8_t *pixels = rm_alloc_zeroed(task, width * height, 3);
    *picture = (struct rm_array){RM_UINT8, RM_SHAPE(height, width, 3), pixels};
    struct rm_array tints;
    if (!is_tracked || !tint_last_image(task, scene, map, &tints))
        return rm_ok(task);
    for (size_t at = 0; at < width * height; at++) {
        size_t x = at % width * small->width / width, y = at / width * small->height / height;
        memcpy(pixels + 3 * at, (const uint8_t *)tints.data + 3 * (y * small->width + x), 3);
    }
    return true;
}

static bool cast_frame(struct rm_task *task, const struct rm_scene *scene,
                       const struct rm_mat4 *pose, struct rm_depth_frame *frame) {
    struct rm_sensor grid = rm_depth_camera(&scene->settings.depth);
    grid = rm_sensor_binned(&grid, rm_rgbd_reduction(&grid, &scene->settings));
    struct rm_map_view view = view_from(scene, &grid, pose);
    if (!rm_depth_frame_new(task, &scene->settings.depth, &grid, frame) ||
        !rm_map_view_cast(task, &scene->map, &view))
        return false;
    frame->metres = rm_map_view_layer(task, &scene->map, &view, FUSION_DEPTH);
    if (!rm_map_colors(&scene->map))
        return rm_ok(task);
    size_t count = rm_pixel_count(&grid);
    frame->colors = rm_scratch(task, count, 4);
    return RM_LAUNCH(task, "fusion_copy_color", rm_fusion_items(count),
                     RM_BUFFER(rm_map_view_layer(task, &scene->map, &view, FUSION_COLOR)),
                     RM_INT(count), RM_BUFFER(frame->colors));
}

bool rm_scene_cast_keyframe(struct rm_task *task, struct rm_scene *scene, uint32_t frame) {
    struct rm_history *history = &scene->history;
    struct rm_mark mark = rm_mark_of(task);
    struct rm_mat4 pose = history->records[frame].world_from_camera;
    struct rm_depth_frame cast;
    struct rm_tracking tracking = {0};
    struct rm_step_parts parts = {0};
    if (cast_frame(task, scene, &pose, &cast) &&
        rm_tracking_start(task, history, &scene->settings, &cast, &tracking)) {
        struct rm_step step = rm_step_blank(&tracking);
        rm_step_begins(task, &tracking, &step, RM_WORLD, &pose, RM_NO_NODE);
        step.node.is_fixed = true;
        if (rm_step_prepare(task, history, &tracking, &step, &parts) && rm_finish(task)) {
            rm_history_add_keyframe(history, &step, frame, &parts.image, parts.slot);
            history->keyframes[step.record.keyframe].frames = CAST_FRAMES;
            history->keyframes[step.record.keyframe].is_fused = true;
        }
    }
    rm_rgbd_drop(task, &tracking.image);
    rm_rgbd_drop(task, &parts.image);
    return rm_release_since(task, mark);
}
