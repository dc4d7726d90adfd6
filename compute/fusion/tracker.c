#include "compute/fusion/tracker.h"

#include "compute/fusion/keyframes.h"
#include "compute/fusion/view.h"

/* A wrong pose can pass ICP's limits. So a frame's fit is also compared with the last tracked
 * frame's, which shows what this sensor can reach in this scene. Below CONVINCING_FIT of that,
 * other starting poses are tried; a pose found by such a try, or after a loss, must reach it. Below
 * TOLERABLE_FIT the frame is lost. FIRST_FIT stands in until a frame has been tracked. */
#define CONVINCING_FIT 0.8
#define TOLERABLE_FIT 0.4
#define FIRST_FIT 0.7
/* The share of its valid pixels that a recovered frame must have on the model, since a small
 * overlap fits in many places. */
#define RECOVERY_SHARE 0.4
/* The shutter's estimate is a running least-squares fit. Its information decays by SHUTTER_MEMORY
 * each frame. SHUTTER_INERTIA, in squared deviations a pixel, damps it while the camera is still.
 */
#define SHUTTER_MEMORY 0.9
#define SHUTTER_INERTIA 0.1
/* A larger motion between frames, in radians or in levers, is a jump and will not repeat. */
#define STEADY_MOTION 0.25
/* For how many lost frames the last motion is carried on. */
#define LONGEST_COAST 8

bool rm_is_usable(const struct rm_depth_frame *frame) {
    return frame->valid_pixels >= RM_MAX(16, rm_pixel_count(&frame->camera) / 200);
}

/* The motion from a frame to a pose just after it. False after a loss, and for a jump. */
static bool steady_motion(const struct rm_scene *scene, const struct rm_frame_record *from,
                          const struct rm_mat4 *to, double pose[7]) {
    struct rm_mat4 motion = rm_pose_between(&from->world_from_camera, to);
    rm_mat4_to_pose7(&motion, pose);
    double furthest = STEADY_MOTION * rm_lever(&scene->settings.depth);
    return from->status != RM_LOST && rm_vec3_length(rm_mat4_column(&motion, 3)) <= furthest &&
           pose[6] >= cos(STEADY_MOTION / 2);
}

static struct kernel_twist twist_of(const double pose[7], double share) {
    return (struct kernel_twist){{share * pose[0], share * pose[1], share * pose[2]},
                                 {2 * share * pose[3], 2 * share * pose[4], 2 * share * pose[5]}};
}

static const struct rm_frame_record *last_record(const struct rm_scene *scene) {
    return &scene->records[scene->frame_count - 1];
}

/* Carries the last motion on, across a few lost frames too. */
static struct rm_mat4 predicted_pose(const struct rm_scene *scene) {
    const struct rm_frame_record *last = last_record(scene);
    int frames = 1;
    for (; last > scene->records && last->status == RM_LOST && frames < LONGEST_COAST; last--)
        frames++;
    struct rm_mat4 predicted = last->world_from_camera;
    double pose[7];
    if (last == scene->records || last->status == RM_LOST ||
        !steady_motion(scene, last - 1, &predicted, pose))
        return predicted;
    for (int i = 0; i < 6; i++)
        pose[i] *= scene->settings.momentum;
    struct rm_mat4 motion = rm_mat4_from_pose7(pose);
    while (frames-- > 0)
        predicted = rm_mat4_multiply(&predicted, &motion);
    return predicted;
}

/* Pixels much finer than the voxels add rays and no detail, so a large frame's model is cast at
 * half its size. Each of the frame's own pixels still meets the plane of the nearest. */
static bool cast_model(struct rm_task *task, const struct rm_scene *scene,
                       const struct rm_depth_frame *frame, const struct rm_mat4 *pose, bool guided,
                       struct rm_surfels *model) {
    double pixel_size = scene->settings.depth.typical_depth / fabs(frame->camera.fx);
    bool halves = frame->camera.width >= 320 && 2 * pixel_size <= scene->settings.voxel_size;
    struct rm_map_view view = {.camera = rm_sensor_binned(&frame->camera, halves ? 2 : 1),
                               .world_from_camera = *pose,
                               .min_depth = scene->settings.depth.min_depth,
                               .max_depth = scene->settings.depth.max_depth,
                               .guide = guided ? frame->report : NULL,
                               .guide_margin = scene->settings.icp.max_distance};
    bool cast = rm_map_view_cast(task, &scene->map, &view);
    *model = (struct rm_surfels){view.camera, view.surfels};
    return cast;
}

struct attempt {
    struct rm_mat4 world_from_camera;
    struct rm_system system;
    enum rm_loss loss;
    double fit;
    bool is_steady; /* the motion was no jump, so the rolling shutter was corrected */
};

static struct attempt attempt_from(struct rm_task *task, const struct rm_scene *scene,
                                   struct rm_depth_frame *frame, const struct rm_mat4 *start,
                                   bool guided) {
    const struct rm_buffer *mark = task->scratch;
    struct attempt attempt = {.loss = RM_NO_DEPTH};
    struct rm_icp_guess guess = {.target_from_source = rm_mat4_identity()};
    double motion[7];
    bool is_steady = steady_motion(scene, last_record(scene), start, motion);
    if (is_steady) {
        guess.motion = twist_of(motion, 1);
        guess.shutter = last_record(scene)->tracker.shutter;
    }
    struct rm_surfels model;
    struct rm_alignment found;
    if (cast_model(task, scene, frame, start, guided, &model) &&
        rm_icp(task, &scene->settings.icp, frame, &model, &guess, &found) && rm_is_usable(frame)) {
        struct rm_mat4 pose = rm_mat4_multiply(start, &found.target_from_source);
        attempt = (struct attempt){
            .world_from_camera = rm_pose_orthonormalized(&pose),
            .system = found.system,
            .is_steady = is_steady,
            .loss = rm_icp_verdict(&scene->settings.icp, &found.system, frame->valid_pixels),
            .fit = found.system.agreeing / fmax(found.system.overlap, 1)};
    }
    rm_scratch_release(task, mark);
    return attempt;
}

/* The best convincing attempt from those poses. Each runs twice if it shows promise, since one
 * pass from far away may end short of the pose. */
static struct attempt best_attempt(struct rm_task *task, const struct rm_scene *scene,
                                   struct rm_depth_frame *frame, const struct rm_mat4 *starts,
                                   size_t count, double usual_fit) {
    struct attempt best = {.loss = RM_POOR_FIT};
    for (size_t i = 0; i < count && rm_ok(task); i++) {
        struct attempt attempt = attempt_from(task, scene, frame, &starts[i], false);
        if (attempt.loss == RM_NOT_LOST || attempt.loss == RM_HIGH_RESIDUAL)
            attempt = attempt_from(task, scene, frame, &attempt.world_from_camera, false);
        if (attempt.loss == RM_NOT_LOST && attempt.fit >= CONVINCING_FIT * usual_fit &&
            attempt.system.overlap >= RECOVERY_SHARE * frame->valid_pixels &&
            attempt.system.agreeing > best.system.agreeing)
            best = attempt;
    }
    return best;
}

static struct attempt find_pose(struct rm_task *task, const struct rm_scene *scene,
                                struct rm_depth_frame *frame, const struct rm_mat4 *guess) {
    const struct rm_frame_record *last = last_record(scene);
    double usual_fit = last->tracker.fit > 0 ? last->tracker.fit : FIRST_FIT;
    bool was_lost = last->status == RM_LOST && !guess;
    struct rm_mat4 starts[RM_MAX_RECOVERY_TRIES + 2] = {guess ? *guess : predicted_pose(scene)};
    struct attempt first = attempt_from(task, scene, frame, &starts[0], true);
    bool holds = first.loss == RM_NOT_LOST;
    if (first.loss == RM_NO_DEPTH ||
        (holds && first.fit >= CONVINCING_FIT * usual_fit && !was_lost))
        return first;

    size_t count = 0;
    if (first.system.matched > 0)
        starts[count++] = first.world_from_camera;
    starts[count++] = last->world_from_camera;
    count += rm_keyframes_suggest(scene, frame->reported->thumbnail, starts + count);
    struct attempt other = best_attempt(task, scene, frame, starts, count, usual_fit);
    if (other.loss == RM_NOT_LOST)
        return other;
    if (holds && last->tracker.fit > 0 &&
        first.fit < (was_lost ? CONVINCING_FIT : TOLERABLE_FIT) * usual_fit)
        first.loss = RM_POOR_FIT;
    return first;
}

/* A rolling shutter bends a moving camera's frames in a way that no pose explains. Each frame's
 * evidence moves the estimate by its share of the recent frames' information. */
static void account_for_shutter(const struct rm_scene *scene, const struct attempt *found,
                                struct rm_frame_record *record) {
    struct rm_tracker_state *learnt = &record->tracker;
    double motion[7], pull, information;
    if (!found->is_steady ||
        !steady_motion(scene, last_record(scene), &found->world_from_camera, motion))
        return;
    record->sweep = twist_of(motion, learnt->shutter);
    rm_system_shutter(&found->system, &pull, &information);
    if (!isnan(scene->settings.shutter) || !(information > 0))
        return;
    double pixels = found->system.matched;
    learnt->shutter_information =
        SHUTTER_MEMORY * learnt->shutter_information + information / pixels;
    double change = pull / pixels / (learnt->shutter_information + SHUTTER_INERTIA);
    learnt->shutter = fmin(fmax(learnt->shutter + change, 0), 1);
}

bool rm_track(struct rm_task *task, const struct rm_scene *scene, struct rm_depth_frame *frame,
              const struct rm_mat4 *guess, struct rm_frame_record *record) {
    rm_depth_make_thumbnail(task, frame);
    struct attempt found = {.fit = record->tracker.fit};
    bool has_model = scene->keyframes.count > 0;
    if (has_model && rm_depth_build_pyramid(task, frame)) {
        found = find_pose(task, scene, frame, guess);
    } else if (rm_depth_read_report(task, frame)) {
        found.world_from_camera = guess ? *guess : record->world_from_camera;
        found.loss = rm_is_usable(frame) ? RM_NOT_LOST : RM_NO_DEPTH;
    }
    record->loss = found.loss;
    record->status = found.loss ? RM_LOST : guess && !has_model ? RM_GIVEN : RM_TRACKED;
    record->inliers = (uint32_t)found.system.matched;
    record->rmse = rm_system_rmse(&found.system);
    if (!found.loss) {
        record->world_from_camera = found.world_from_camera;
        record->tracker.fit = found.fit;
        account_for_shutter(scene, &found, record);
    }
    return rm_ok(task);
}

bool rm_tracking_picture(struct rm_task *task, const struct rm_scene *scene,
                         struct rm_array *picture) {
    struct rm_sensor camera = rm_depth_camera(&scene->settings.depth);
    size_t count = rm_pixel_count(&camera);
    struct rm_buffer *tints = rm_scratch(task, rm_divide_up(3 * count, 4), 4);
    struct rm_mat4 pose = rm_scene_pose(scene), identity = rm_mat4_identity();
    struct rm_depth_frame frame;
    struct rm_surfels model;
    struct rm_rows rows;
    if (!scene->last_frame)
        rm_fill(task, tints, 0, rm_buffer_size(tints), 0);
    else if (rm_depth_convert(task, &scene->settings.depth, scene->last_frame, scene->last_dtype,
                              &frame) &&
             rm_depth_build_pyramid(task, &frame) &&
             cast_model(task, scene, &frame, &pose, false, &model) &&
             rm_rows_of_pixels(task, &scene->settings.icp, &frame.levels[0], &model, &identity,
                               false, &rows))
        RM_LAUNCH(task, "fusion_match_picture", rm_fusion_items(count), RM_BUFFER(rows.statuses),
                  RM_INT(count), RM_BUFFER(tints));
    return rm_fetch(task, tints, RM_UINT8, RM_SHAPE(camera.height, camera.width, 3), picture);
}
