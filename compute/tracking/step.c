#include "compute/tracking/step.h"

#include "compute/tracking/learning.h"

bool rm_tracking_start(struct rm_task *task, const struct rm_history *history,
                       const struct rm_scene_settings *settings, struct rm_depth_frame *frame,
                       struct rm_tracking *tracking) {
    *tracking = (struct rm_tracking){.history = history,
                                     .settings = settings,
                                     .learnt = rm_tracker_state(history, settings),
                                     .frame = frame};
    rm_rgbd_from_frame(task, frame, rm_rgbd_reduction(&frame->camera, settings), &tracking->image);
    tracking->image.camera.noise = tracking->learnt.noise;
    return rm_ok(task);
}

struct rm_step rm_step_blank(const struct rm_tracking *tracking) {
    struct rm_mat4 same = rm_mat4_identity();
    return (struct rm_step){.record = {.world_from_camera = rm_history_pose(tracking->history),
                                       .status = RM_LOST,
                                       .fit = -1,
                                       .tracker = tracking->learnt,
                                       .keyframe = RM_NO_NODE,
                                       .keyframe_from_camera = same},
                            .node = {.pose = same},
                            .parent = RM_NO_NODE,
                            .evicted = RM_NO_NODE};
}

bool rm_step_is_sound(const struct rm_history *history, const struct rm_step *step) {
    size_t before = rm_keyframe_count(history), after = before + (step->use == RM_IMAGE_BEGINS);
    uint32_t own = step->record.keyframe;
    bool is_sound = (step->use == RM_IMAGE_BEGINS
                         ? own == before && step->depth > 0
                         : own < before || (own == RM_NO_NODE && step->use == RM_IMAGE_UNUSED)) &&
                    (step->parent < before || step->parent == RM_NO_NODE) &&
                    (step->evicted < before || step->evicted == RM_NO_NODE);
    for (size_t i = 0; i < step->link_count; i++)
        is_sound &= step->links[i].from < after && step->links[i].to < after &&
                    step->links[i].from != step->links[i].to;
    return is_sound;
}

bool rm_step_prepare(struct rm_task *task, struct rm_history *history, struct rm_tracking *tracking,
                     const struct rm_step *step, struct rm_step_parts *parts) {
    const struct rm_depth_settings *settings = &tracking->settings->depth;
    const struct rm_frame_record *record = &step->record;
    *parts = (struct rm_step_parts){0};
    if (!rm_history_reserve(task, history, 1, step->use == RM_IMAGE_BEGINS, step->link_count))
        return false;
    if (step->link_count || history->unsettled_steps)
        parts->workspace = rm_history_workspace(task, history);
    struct rm_rgbd_sighting sighting = {&tracking->image, record->keyframe_from_camera,
                                        record->sweep};
    if (step->use == RM_IMAGE_MERGED)
        return rm_rgbd_merge(task, settings, &history->keyframes[record->keyframe].image, &sighting,
                             &parts->image);
    if (step->use == RM_IMAGE_UNUSED)
        return rm_ok(task);
    const struct rm_place *place = rm_tracking_place(task, tracking);
    parts->slot = rm_history_free_slot(task, history);
    if (place)
        rm_copy(task, place->buffer, 0, history->places, parts->slot * sizeof *place->host,
                sizeof *place->host);
    bool has_parent = step->parent != RM_NO_NODE;
    if (has_parent)
        sighting.keyframe_from_frame =
            rm_pose_between(&history->graph.nodes[step->parent].pose, &step->node.pose);
    return rm_rgbd_begin(task, settings,
                         has_parent ? &history->keyframes[step->parent].image : NULL, &sighting,
                         &parts->image);
}
