#include "compute/tracking/tracker.h"

#include "compute/tracking/keyframes.h"
#include "compute/tracking/loops.h"

/* A wrong pose can pass the settings' limits, so a frame is also compared with how well frames
 * usually agree. Below RM_CONVINCING of that, other starts are tried. Below TOLERABLE it is lost.
 */
#define TOLERABLE 0.4
#define NO_CORRELATION 0.15
/* A larger motion between frames, in radians or in levers, is a jump and will not repeat. */
#define STEADY_MOTION 0.25
/* For how many lost frames the last motion is carried on. */
#define LONGEST_COAST 8
/* Radians. A view that leaves a motion free is bridged by the camera's steady motion, which is
 * taken to be off by SURPRISE and half of itself each frame, up to RM_MOST_COASTED in all. */
#define SURPRISE 0.01
/* While the world is out of sight, every so many frames look for it. */
#define SEARCH_INTERVAL 4

/* The camera as it was last placed. */
struct track {
    uint32_t keyframe, part; /* the keyframe is RM_NO_NODE if there is none to go on from */
    struct rm_mat4 pose;     /* in that part */
    struct rm_twist motion;  /* from the frame before, or 0 */
    int missed;              /* frames since */
};

/* The place of the last record before `end` that is not a rig's further camera, or `end`. */
static size_t leader_before(const struct rm_history *history, size_t end) {
    for (size_t i = end; i-- > 0;)
        if (!history->records[i].follows)
            return i;
    return end;
}

/* False for a frame without a pose. */
static bool pose_of(const struct rm_history *history, size_t frame, struct track *track) {
    const struct rm_frame_record *record = &history->records[frame];
    bool is_relative = record->keyframe != RM_NO_NODE;
    track->keyframe = record->keyframe;
    track->part = is_relative ? history->keyframes[record->keyframe].part : RM_WORLD;
    track->pose = is_relative ? rm_history_part_pose(history, record) : record->world_from_camera;
    return is_relative || record->status != RM_LOST;
}

static bool is_steady(const struct rm_tracking *tracking, const struct rm_mat4 *from,
                      const struct rm_mat4 *to) {
    return rm_motion_size(from, to, rm_lever(&tracking->settings->depth)) <= STEADY_MOTION;
}

static struct track last_track(const struct rm_tracking *tracking) {
    const struct rm_history *history = tracking->history;
    struct track track = {.keyframe = RM_NO_NODE, .missed = -1}, earlier;
    size_t frame = history->frame_count, before = leader_before(history, frame);
    for (bool found = false; !found; before = leader_before(history, frame)) {
        if (before == frame || ++track.missed > 16 * LONGEST_COAST)
            return (struct track){RM_NO_NODE, RM_WORLD,
                                  history->records[history->frame_count - 1].world_from_camera,
                                  .missed = 1};
        frame = before;
        found = pose_of(history, frame, &track);
    }
    if (before != frame && pose_of(history, before, &earlier) && earlier.part == track.part &&
        is_steady(tracking, &earlier.pose, &track.pose))
        track.motion = rm_twist_between(&earlier.pose, &track.pose);
    return track;
}

static struct rm_mat4 predicted_pose(const struct rm_tracking *tracking,
                                     const struct track *track) {
    double frames = track->missed < LONGEST_COAST ? track->missed + 1 : 0;
    struct rm_mat4 motion =
        rm_pose_exp(rm_twist_scale(track->motion, frames * tracking->settings->momentum));
    return rm_mat4_multiply(&track->pose, &motion);
}

/* The motion since the frame before bends the frame's rows, if it was a steady one. */
static void assume_pose(struct rm_tracking *tracking, const struct track *track, uint32_t part,
                        const struct rm_mat4 *pose) {
    bool follows_on =
        !track->missed && part == track->part && is_steady(tracking, &track->pose, pose);
    tracking->motion = follows_on ? rm_twist_between(&track->pose, pose) : (struct rm_twist){0};
}

static struct rm_placing attempt_from(struct rm_task *task, struct rm_tracking *tracking,
                                      const struct track *track, uint32_t keyframe,
                                      const struct rm_mat4 *pose) {
    struct rm_mat4 start = rm_pose_between(&tracking->history->graph.nodes[keyframe].pose, pose);
    assume_pose(tracking, track, tracking->history->keyframes[keyframe].part, pose);
    return rm_place_on(task, tracking, keyframe, &start);
}

static bool holds(const struct rm_tracking *tracking, const struct rm_placing *attempt,
                  double share) {
    return attempt->loss == RM_NOT_LOST && rm_placing_is_usual(tracking, attempt, share);
}

/* Whether a pose that a steady motion led to is to be believed. Depth, colour and the prediction
 * each have a say, and `surprise` is how far it is from the prediction, in what was to be expected.
 * What comes before the camera hides the keyframe, and is no sign of a wrong pose. */
static bool is_believable(const struct rm_tracking *tracking, const struct rm_placing *attempt,
                          double surprise) {
    const struct rm_rgbd_fit *match = &attempt->match;
    const struct rm_tracker_state *usual = &tracking->learnt;
    double fit = attempt->fit < 0
                     ? 1
                     : match->agreeing / fmax(usual->fit * (match->overlap - match->hidden), 1);
    bool sees_through = match->seen_through > RM_MOST_SEEN_THROUGH * match->overlap;
    bool color_confirms = attempt->has_color && match->correlation >= RM_SURE_CORRELATION;
    bool color_objects = attempt->has_color && usual->correlation >= RM_SURE_CORRELATION &&
                         match->correlation < NO_CORRELATION;
    if (fit >= RM_CONVINCING && !sees_through)
        return !color_objects || surprise <= 1;
    return fit >= TOLERABLE &&
           (color_confirms || (!color_objects && surprise <= (sees_through ? 0.3 : 1)));
}

static double merit(const struct rm_placing *attempt) {
    const struct rm_rgbd_fit *match = &attempt->match;
    double color = attempt->has_color ? match->correlation * match->color_pixels : 0;
    return attempt->loss == RM_NOT_LOST || attempt->loss == RM_DEGENERATE ? match->agreeing + color
                                                                          : -1;
}

static double prediction_error(const struct rm_tracking *tracking, const struct track *track) {
    return SURPRISE + rm_twist_size(track->motion, rm_lever(&tracking->settings->depth)) / 2;
}

static double coasting_error(const struct rm_tracking *tracking, const struct track *track,
                             const struct rm_placing *attempt) {
    return fmin(attempt->looseness, prediction_error(tracking, track));
}

static void coast(const struct rm_tracking *tracking, const struct track *track,
                  struct rm_placing *attempt) {
    if (track->missed ||
        tracking->learnt.coasted + coasting_error(tracking, track, attempt) > RM_MOST_COASTED)
        return;
    struct rm_mat4 motion = rm_pose_exp(track->motion),
                   pose = rm_mat4_multiply(&track->pose, &motion);
    struct rm_mat4 guess =
        rm_pose_between(&tracking->history->graph.nodes[attempt->link.from].pose, &pose);
    rm_placing_keep_guess(tracking, attempt, &guess);
    attempt->is_coasting = true;
}

/* Aligns to the keyframe that the last frame was on, and tries other starts if that fits badly. */
static struct rm_placing follow(struct rm_task *task, struct rm_tracking *tracking,
                                const struct track *track, uint32_t keyframe) {
    struct rm_mat4 predicted = predicted_pose(tracking, track);
    struct rm_placing best = attempt_from(task, tracking, track, keyframe, &predicted);
    if (!rm_is_usable(tracking->frame))
        return best;
    struct rm_mat4 found = rm_history_link_pose(tracking->history, &best.link);
    const struct rm_mat4 *starts[] = {&found, &track->pose};
    bool moves =
        rm_motion_size(&predicted, &track->pose, rm_lever(&tracking->settings->depth)) > 0.01;
    for (int i = 0;
         i < 1 + moves && !(holds(tracking, &best, RM_CONVINCING) && best.match.last_step < 0.002);
         i++) {
        struct rm_placing other = attempt_from(task, tracking, track, keyframe, starts[i]);
        best = merit(&other) > merit(&best) ? other : best;
    }
    if (best.loss == RM_DEGENERATE)
        coast(tracking, track, &best);
    if (best.loss != RM_NOT_LOST)
        return best;
    found = rm_history_link_pose(tracking->history, &best.link);
    bool is_expected = !track->missed && is_steady(tracking, &predicted, &found);
    double surprise = rm_motion_size(&predicted, &found, rm_lever(&tracking->settings->depth)) /
                      (2 * prediction_error(tracking, track));
    /* Where the view holds the pose, it must bear out the motion that is to stand for the rest. */
    if (best.is_coasting &&
        !(is_expected && surprise <= 1 && holds(tracking, &best, RM_CONVINCING)))
        best.loss = RM_DEGENERATE;
    else if (!(is_expected && is_believable(tracking, &best, surprise)) &&
             !rm_is_verified(task, tracking, &best, NULL))
        best.loss = RM_POOR_FIT;
    return best;
}

/* Aligns from the caller's guess, which stands wherever the view says nothing. */
static struct rm_placing follow_guess(struct rm_task *task, struct rm_tracking *tracking,
                                      const struct track *track, uint32_t keyframe,
                                      const struct rm_mat4 *guess) {
    struct rm_placing attempt = attempt_from(task, tracking, track, keyframe, guess);
    struct rm_mat4 found = rm_history_link_pose(tracking->history, &attempt.link);
    struct rm_mat4 start = rm_pose_between(&tracking->history->graph.nodes[keyframe].pose, guess);
    if (merit(&attempt) > 0 && !rm_placing_is_usual(tracking, &attempt, RM_CONVINCING))
        attempt = attempt_from(task, tracking, track, keyframe, &found);
    rm_placing_keep_guess(tracking, &attempt, &start);
    if (attempt.loss == RM_NOT_LOST &&
        !is_believable(tracking, &attempt,
                       rm_motion_size(&start, &attempt.link.from_from_to,
                                      rm_lever(&tracking->settings->depth)) /
                           (2 * SURPRISE)))
        attempt.loss = RM_POOR_FIT;
    return attempt;
}

static void note_fit(const struct rm_tracking *tracking, const struct rm_placing *attempt,
                     struct rm_frame_record *record) {
    const struct rm_keyframe *keyframe = &tracking->history->keyframes[attempt->link.from];
    double scale = (double)rm_pixel_count(&tracking->frame->camera) /
                   (double)rm_pixel_count(&keyframe->image.camera);
    record->inliers = (uint32_t)fmin(attempt->match.matched * scale, tracking->frame->valid_pixels);
    record->rmse = attempt->match.rmse;
    record->fit = attempt->fit;
}

static void add_link(struct rm_step *step, struct rm_pose_link link, uint32_t to) {
    link.to = to;
    step->links[step->link_count++] = link;
}

/* A link between two keyframes, through the frame that is on both. */
static void link_through_frame(struct rm_step *step, const struct rm_pose_link *own,
                               const struct rm_pose_link *other) {
    struct rm_pose_link back = rm_pose_link_reversed(other);
    add_link(step, rm_pose_link_chained(own, &back), other->from);
}

/* A frame that has left its keyframe goes on to another that is near, or else begins one. */
static void choose_keyframe(struct rm_task *task, struct rm_tracking *tracking,
                            const struct rm_placing *placed, struct rm_step *step) {
    const struct rm_history *history = tracking->history;
    uint32_t part = history->keyframes[placed->link.from].part;
    struct rm_mat4 pose = rm_history_link_pose(history, &placed->link);
    struct rm_pose_link links[RM_STEP_LINKS - 1];
    if (rm_stays_on_keyframe(tracking, placed)) {
        rm_step_merges(step, &placed->link);
        if (part != RM_WORLD && history->frame_count % SEARCH_INTERVAL == 0 &&
            rm_find_links(task, tracking, &placed->link, true, 1, links, &step->loops))
            link_through_frame(step, &placed->link, &links[0]);
        return;
    }
    uint32_t near = rm_near_keyframe(tracking, part, &pose, placed->link.from);
    struct rm_placing other;
    if (near != RM_NO_NODE && rm_revisit(task, tracking, near, &pose, &other) &&
        rm_stays_on_keyframe(tracking, &other)) {
        struct rm_mat4 found = rm_history_link_pose(history, &other.link);
        if (rm_motion_size(&pose, &found, history->keyframes[near].depth) <
            (tracking->settings->closes_loops ? STEADY_MOTION : SURPRISE)) {
            rm_step_merges(step, &other.link);
            link_through_frame(step, &placed->link, &other.link);
            return;
        }
    }
    size_t count =
        tracking->settings->closes_loops || part != RM_WORLD
            ? rm_find_links(task, tracking, &placed->link, !tracking->settings->closes_loops,
                            RM_COUNT(links), links, &step->loops)
            : 0;
    rm_step_begins(task, tracking, step, part, &pose, placed->link.from);
    add_link(step, placed->link, step->record.keyframe);
    for (size_t i = 0; i < count; i++)
        add_link(step, links[i], step->record.keyframe);
}

static void place(struct rm_task *task, struct rm_tracking *tracking, const struct track *track,
                  const struct rm_placing *placed, struct rm_step *step) {
    struct rm_frame_record *record = &step->record;
    uint32_t part = tracking->history->keyframes[placed->link.from].part;
    struct rm_mat4 pose = rm_history_link_pose(tracking->history, &placed->link);
    assume_pose(tracking, track, part, &pose);
    record->sweep = rm_kernel_twist(rm_twist_scale(tracking->motion, tracking->learnt.shutter));
    rm_tracker_learn(tracking->settings, placed,
                     tracking->history->keyframes[placed->link.from].depth,
                     rm_vec3_length(tracking->motion.angular) > 0, &record->tracker);
    record->tracker.coasted =
        placed->is_coasting ? tracking->learnt.coasted + coasting_error(tracking, track, placed)
                            : tracking->learnt.coasted / 2;
    note_fit(tracking, placed, record);
    for (int i = 0; i < 6; i++)
        record->deviations[i] = placed->deviations[i];
    record->status = part == RM_WORLD ? RM_TRACKED : RM_LOST;
    record->loss = part == RM_WORLD ? RM_NOT_LOST : RM_NEW_PART;
    if (part == RM_WORLD)
        record->world_from_camera = pose;
    choose_keyframe(task, tracking, placed, step);
}

/* Its coordinates start where the camera is guessed to be. A part that no second frame was placed
 * in gives way to it. */
static void begin_part(struct rm_task *task, struct rm_tracking *tracking,
                       const struct track *track, struct rm_step *step) {
    const struct rm_history *history = tracking->history;
    struct rm_mat4 pose = predicted_pose(tracking, track);
    uint32_t newest = rm_keyframe_count(history) - 1;
    const struct rm_keyframe *last = &history->keyframes[newest];
    double gap;
    bool is_dead_end = last->part != RM_WORLD && last->frames == 1 &&
                       rm_history_heir(history, newest, &gap) == RM_NO_NODE;
    rm_step_begins(task, tracking, step, history->last_part + 1, &pose, RM_NO_NODE);
    if (is_dead_end)
        step->evicted = newest;
}

static bool has_camera_keyframes(const struct rm_history *history) {
    for (size_t i = 0; i < rm_keyframe_count(history); i++)
        if (!rm_sensor_measures_range(&history->keyframes[i].image.camera))
            return true;
    return false;
}

static bool lose(struct rm_step *step, enum rm_loss loss) {
    step->record.status = RM_LOST;
    step->record.loss = loss;
    return true;
}

/* For a frame with nothing to be compared with: the scene's first, or one guessed to be in new
 * space. */
static bool start(struct rm_task *task, struct rm_tracking *tracking, const struct rm_mat4 *guess,
                  struct rm_step *step) {
    if (!rm_depth_read_report(task, tracking->frame))
        return false;
    if (!rm_is_usable(tracking->frame))
        return lose(step, RM_NO_DEPTH);
    step->record.status = guess ? RM_GIVEN : RM_TRACKED;
    step->record.world_from_camera = guess ? *guess : step->record.world_from_camera;
    rm_step_begins(task, tracking, step, RM_WORLD, &step->record.world_from_camera, RM_NO_NODE);
    step->node.is_fixed = true;
    return rm_ok(task);
}

bool rm_track(struct rm_task *task, struct rm_tracking *tracking, const struct rm_mat4 *guess,
              struct rm_step *step) {
    const struct rm_history *history = tracking->history;
    if (!has_camera_keyframes(history))
        return start(task, tracking, guess, step);
    struct track track = last_track(tracking);
    struct rm_placing found = {.loss = RM_FEW_MATCHES}, other;
    if (guess) {
        uint32_t keyframe = rm_keyframe_for(tracking, RM_WORLD, guess, track.keyframe);
        if (keyframe == RM_NO_NODE)
            return start(task, tracking, guess, step);
        found = follow_guess(task, tracking, &track, keyframe, guess);
    }
    uint32_t keyframe = track.keyframe;
    if (keyframe == RM_NO_NODE ||
        rm_sensor_measures_range(&history->keyframes[keyframe].image.camera))
        keyframe = rm_keyframe_for(tracking, track.part, &track.pose, RM_NO_NODE);
    if (found.loss && keyframe != RM_NO_NODE) {
        other = follow(task, tracking, &track, keyframe);
        found = guess && other.loss ? found : other;
    }
    if (!tracking->frame->valid_pixels && !rm_depth_read_report(task, tracking->frame))
        return false;
    if (!rm_is_usable(tracking->frame))
        return lose(step, RM_NO_DEPTH) && rm_ok(task);
    if (found.loss) {
        tracking->motion = (struct rm_twist){0};
        if (rm_relocalize(task, tracking, &other))
            found = other;
    }
    if (found.loss == RM_NOT_LOST) {
        place(task, tracking, &track, &found, step);
    } else {
        if (found.match.valid > 0)
            note_fit(tracking, &found, &step->record);
        step->record.tracker.coasted = RM_MOST_COASTED;
        lose(step, found.loss);
        begin_part(task, tracking, &track, step);
    }
    return rm_ok(task);
}

/* For a frame whose pose in a part is known. `last` is the keyframe to try first. */
static void attach(struct rm_task *task, struct rm_tracking *tracking, uint32_t part,
                   const struct rm_mat4 *pose, uint32_t last, bool measures_fit,
                   struct rm_step *step) {
    const struct rm_history *history = tracking->history;
    bool is_lidar = rm_sensor_measures_range(&tracking->image.camera);
    uint32_t near = rm_near_keyframe(tracking, part, pose, RM_NO_NODE);
    uint32_t keyframe =
        near != RM_NO_NODE || is_lidar ? near : rm_keyframe_for(tracking, part, pose, last);
    struct rm_placing attempt = {.link = {.from = keyframe}, .fit = -1};
    if (keyframe != RM_NO_NODE)
        attempt.link.from_from_to = rm_pose_between(&history->graph.nodes[keyframe].pose, pose);
    bool stays = near != RM_NO_NODE;
    if (keyframe != RM_NO_NODE && measures_fit && !is_lidar) {
        struct rm_pose_link link = attempt.link;
        attempt = rm_measure_on(task, tracking, keyframe, &link.from_from_to);
        attempt.link = link;
        note_fit(tracking, &attempt, &step->record);
        stays &= rm_stays_on_keyframe(tracking, &attempt);
    } else if (!rm_depth_read_report(task, tracking->frame)) {
        return;
    }
    if (stays) {
        rm_step_merges(step, &attempt.link);
        step->use = is_lidar ? RM_IMAGE_UNUSED : step->use;
    } else if (rm_is_usable(tracking->frame)) {
        rm_step_begins(task, tracking, step, part, pose, RM_NO_NODE);
    }
}

/* Callers often send camera_from_world by mistake. That shows once the camera has moved. */
static bool is_inverted(struct rm_task *task, struct rm_tracking *tracking,
                        const struct rm_frame_record *record) {
    const struct rm_history *history = tracking->history;
    const struct rm_frame_record *last =
        history->frame_count ? &history->records[history->frame_count - 1] : NULL;
    if (record->fit >= RM_CONVINCING || !last || last->status != RM_GIVEN ||
        last->keyframe == RM_NO_NODE || rm_sensor_measures_range(&tracking->image.camera) ||
        rm_sensor_measures_range(&history->keyframes[last->keyframe].image.camera))
        return false;
    struct rm_mat4 back = rm_mat4_inverse(&record->world_from_camera);
    struct rm_mat4 motion = rm_mat4_multiply(&history->graph.nodes[last->keyframe].pose, &back);
    struct rm_placing attempt = rm_measure_on(task, tracking, last->keyframe, &motion);
    return attempt.overlap > 0.5 && attempt.fit > fmax(record->fit, 0.45) + 0.25;
}

bool rm_take_pose(struct rm_task *task, struct rm_tracking *tracking,
                  const struct rm_mat4 *world_from_camera, bool measures_fit,
                  struct rm_step *step) {
    step->record.status = RM_GIVEN;
    step->record.world_from_camera = *world_from_camera;
    attach(task, tracking, RM_WORLD, world_from_camera, RM_NO_NODE, measures_fit, step);
    step->node.is_fixed = true;
    step->record.is_inverted = measures_fit && is_inverted(task, tracking, &step->record);
    return rm_ok(task);
}

/* Radians. How well a rig's extrinsics are taken to be known. */
#define RIG_DEVIATION 1e-4

bool rm_follow_rig(struct rm_task *task, struct rm_tracking *tracking,
                   const struct rm_mat4 *first_from_camera, struct rm_step *step) {
    const struct rm_history *history = tracking->history;
    size_t frame = leader_before(history, history->frame_count);
    struct track first;
    step->record.follows = true;
    if (frame == history->frame_count || !pose_of(history, frame, &first))
        return lose(step,
                    frame < history->frame_count ? history->records[frame].loss : RM_NO_DEPTH) &&
               rm_depth_read_report(task, tracking->frame);
    const struct rm_frame_record *leader = &history->records[frame];
    struct rm_mat4 pose = rm_mat4_multiply(&first.pose, first_from_camera);
    step->record.status = leader->status;
    step->record.loss = leader->loss;
    if (first.part == RM_WORLD)
        step->record.world_from_camera = pose;
    if (first.keyframe == RM_NO_NODE || leader->status == RM_GIVEN)
        return rm_take_pose(task, tracking, &pose, true, step);
    /* A part that may give way to the next keeps to its one keyframe. */
    if (leader->status != RM_LOST || leader->loss == RM_NEW_PART)
        attach(task, tracking, first.part, &pose, RM_NO_NODE, true, step);
    else
        rm_depth_read_report(task, tracking->frame);
    struct rm_pose_link link = {
        .from = first.keyframe,
        .from_from_to = rm_mat4_multiply(&leader->keyframe_from_camera, first_from_camera)};
    for (int i = 0; i < 6; i++)
        link.information[i][i] =
            pow(RIG_DEVIATION * (i < 3 ? rm_lever(&tracking->settings->depth) : 1), -2);
    if (step->use == RM_IMAGE_BEGINS) {
        add_link(step, link, step->record.keyframe);
    } else if (step->use == RM_IMAGE_UNUSED) {
        step->record.keyframe = link.from;
        step->record.keyframe_from_camera = link.from_from_to;
    }
    return rm_ok(task);
}
