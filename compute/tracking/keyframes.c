#include "compute/tracking/keyframes.h"

/* A keyframe stands for a frame that has this share of its pixels in view, and whose own readings
 * agree with it to this share. */
#define LEAST_IN_VIEW 0.65
#define LEAST_EXPLAINED 0.5
/* Of the usual correlation. Exposure and blur change a picture, until the keyframe's no longer
 * helps. */
#define STALE_CORRELATION 0.6
/* By rm_view_gap: views that still overlap, and views of which one can stand in for the other. */
#define OVERLAPPING_GAP 0.8
#define REDUNDANT_GAP 0.35
/* So many keyframes are weighed for each that goes. */
#define EVICTION_CHOICES 24

bool rm_is_usable(const struct rm_depth_frame *frame) {
    return frame->valid_pixels >= RM_MAX(16, rm_pixel_count(&frame->camera) / 200);
}

static bool is_within_limits(const struct rm_scene_settings *settings, const struct rm_mat4 *a,
                             const struct rm_mat4 *b) {
    struct rm_vec3 gap = rm_vec3_subtract(rm_mat4_column(a, 3), rm_mat4_column(b, 3));
    if (rm_vec3_length(gap) > settings->keyframe_distance)
        return false;
    double trace = 0;
    for (int axis = 0; axis < 3; axis++)
        trace += rm_vec3_dot(rm_mat4_column(a, axis), rm_mat4_column(b, axis));
    return trace >= 1 + 2 * cos(settings->keyframe_angle);
}

static bool is_alike(const struct rm_tracking *tracking, uint32_t keyframe, uint32_t part) {
    const struct rm_keyframe *other = &tracking->history->keyframes[keyframe];
    return other->part == part && rm_sensor_measures_range(&other->image.camera) ==
                                      rm_sensor_measures_range(&tracking->image.camera);
}

/* Of views that are as near, the newest is taken, since the scene may have changed. */
uint32_t rm_near_keyframe(const struct rm_tracking *tracking, uint32_t part,
                          const struct rm_mat4 *pose, uint32_t but) {
    const struct rm_history *history = tracking->history;
    uint32_t nearest = RM_NO_NODE;
    double least = INFINITY;
    for (uint32_t i = rm_keyframe_count(history); i-- > 0;) {
        if (i == but || !is_alike(tracking, i, part) ||
            !is_within_limits(tracking->settings, &history->graph.nodes[i].pose, pose))
            continue;
        double gap = rm_view_gap(history, i, pose);
        if (gap < least - 0.02) {
            least = gap;
            nearest = i;
        }
    }
    return nearest;
}

uint32_t rm_keyframe_for(const struct rm_tracking *tracking, uint32_t part,
                         const struct rm_mat4 *pose, uint32_t last) {
    const struct rm_history *history = tracking->history;
    uint32_t nearest = RM_NO_NODE;
    double least = OVERLAPPING_GAP;
    for (uint32_t i = 0; i < rm_keyframe_count(history); i++) {
        double gap = is_alike(tracking, i, part) ? rm_view_gap(history, i, pose) : INFINITY;
        if (i == last && gap < REDUNDANT_GAP)
            return i;
        if (gap < least) {
            least = gap;
            nearest = i;
        }
    }
    return nearest;
}

bool rm_stays_on_keyframe(const struct rm_tracking *tracking, const struct rm_placing *attempt) {
    const struct rm_keyframe *keyframe = &tracking->history->keyframes[attempt->link.from];
    const struct rm_rgbd_fit *match = &attempt->match;
    struct rm_mat4 same = rm_mat4_identity();
    bool is_explained = attempt->overlap * attempt->fit >= LEAST_EXPLAINED;
    /* A frame with far fewer readings than the keyframe has in view would make a poor one. */
    bool is_sparse = match->overlap / fmax(attempt->overlap, 1e-9) < 0.5 * match->in_view;
    double usual = tracking->learnt.correlation;
    bool is_stale = attempt->has_color && usual >= RM_USELESS_CORRELATION &&
                    match->correlation < STALE_CORRELATION * usual;
    return !rm_is_usable(tracking->frame) ||
           (is_within_limits(tracking->settings, &same, &attempt->link.from_from_to) &&
            match->in_view >= LEAST_IN_VIEW * match->valid && (is_explained || is_sparse) &&
            !is_stale && !attempt->is_coasting &&
            (keyframe->image.colors || !tracking->image.colors));
}

void rm_step_merges(struct rm_step *step, const struct rm_pose_link *link) {
    step->use = RM_IMAGE_MERGED;
    step->record.keyframe = link->from;
    step->record.keyframe_from_camera = link->from_from_to;
}

/* Of some keyframes, the one that another stands in for best. Those of parts that were left
 * unjoined go first. The choice moves through the keyframes from frame to frame. */
static uint32_t choose_evicted(const struct rm_history *history, uint32_t part, uint32_t parent) {
    size_t count = rm_keyframe_count(history);
    uint32_t chosen = RM_NO_NODE;
    double least = REDUNDANT_GAP;
    for (size_t i = 0; i < RM_MIN(EVICTION_CHOICES, count); i++) {
        uint32_t keyframe =
            (history->frame_count * 7919 + i * count / RM_MIN(EVICTION_CHOICES, count)) % count;
        uint32_t own_part = history->keyframes[keyframe].part;
        double gap;
        uint32_t heir = rm_history_heir(history, keyframe, &gap);
        if (own_part != RM_WORLD && own_part != part)
            gap = 0;
        /* The newer of two shows the scene as it is now. */
        else if (heir != RM_NO_NODE &&
                 history->keyframes[heir].last_frame < history->keyframes[keyframe].last_frame)
            gap = 1.5 * gap + 0.02;
        if (gap < least && keyframe != parent) {
            least = gap;
            chosen = keyframe;
        }
    }
    return chosen;
}

void rm_step_begins(struct rm_task *task, struct rm_tracking *tracking, struct rm_step *step,
                    uint32_t part, const struct rm_mat4 *pose, uint32_t parent) {
    const struct rm_history *history = tracking->history;
    const struct rm_place *place = rm_tracking_place(task, tracking);
    step->use = RM_IMAGE_BEGINS;
    step->node = (struct rm_pose_node){*pose, false};
    step->part = part;
    step->parent = parent;
    step->depth = place ? place->depth : 1;
    step->record.keyframe = rm_keyframe_count(history);
    step->record.keyframe_from_camera = rm_mat4_identity();
    if (rm_keyframe_count(history) >= (size_t)tracking->settings->max_keyframes)
        step->evicted = choose_evicted(history, part, parent);
}
