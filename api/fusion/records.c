/* Each frame's pose and tracking result, as answers have them. */
#include "api/fusion/binding.h"

#include "compute/solve/verdict.h"

/* Given poses are doubted where a smaller share of the pixels agree, in most frames of a request.
 */
#define POOR_GIVEN_FIT 0.3

static const struct {
    const char *name, *advice;
} losses[RM_LOSS_COUNT] = {
    [RM_NO_DEPTH] = {"no_depth", "the frame has almost no readings within min_depth and max_depth"},
    [RM_FEW_MATCHES] = {"few_matches", "too little of the frame matches a keyframe; move the "
                                       "camera more slowly, or return to a place that it has seen"},
    [RM_HIGH_RESIDUAL] = {"high_residual", "the frame lies too far from its keyframe's surface; "
                                           "check the camera's K and depth_scale"},
    [RM_DEGENERATE] = {"degenerate", "the view leaves a motion free, as a bare wall does; send "
                                     "colour, or poses with track=true"},
    [RM_POOR_FIT] =
        {"poor_fit",
         "nothing bears out the pose that was found; return to a place that the camera has seen"},
    [RM_NEW_PART] = {"new_part", "the frame is placed in a part of the map that is not yet joined "
                                 "to the world; return to a place that the camera has seen"},
};

const char *fusion_loss_name(enum rm_loss loss) {
    return losses[loss].name;
}

struct fusion_frame_answer *fusion_frame_answers(struct rm_task *task,
                                                 const struct rm_history *history, size_t first,
                                                 size_t count, bool corrected) {
    struct fusion_frame_answer *answers = rm_alloc(task, count, sizeof *answers);
    for (size_t i = 0; answers && i < count; i++) {
        const struct rm_frame_record *record = &history->records[first + i];
        answers[i] = (struct fusion_frame_answer){
            .record = corrected ? rm_history_corrected(history, first + i) : *record};
        if (record->status == RM_LOST && record->keyframe != RM_NO_NODE) {
            answers[i].part = history->keyframes[record->keyframe].part;
            answers[i].part_from_camera = rm_history_part_pose(history, record);
        }
    }
    return answers;
}

static json_t *uncertainty_json(const float deviations[6]) {
    double numbers[6];
    for (int i = 0; i < 6; i++)
        numbers[i] = i < 3 ? deviations[i] : deviations[i] / rm_radians(1);
    return json_pack("{s:o, s:o}", "translation", api_json_numbers(numbers, 3), "rotation",
                     api_json_numbers(numbers + 3, 3));
}

static json_t *frame_json(const struct fusion_frame_answer *answer, size_t index) {
    static const char *const statuses[RM_STATUS_COUNT] = {"given", "tracked", "lost"};
    const struct rm_frame_record *record = &answer->record;
    json_t *frame = json_pack("{s:I, s:s, s:o, s:I, s:f, s:I, s:f, s:s*}", "index",
                              (json_int_t)index, "status", statuses[record->status],
                              "world_from_camera", api_json_matrix(&record->world_from_camera, 4),
                              "inliers", (json_int_t)record->inliers, "rmse", record->rmse,
                              "valid_pixels", (json_int_t)record->valid_pixels, "timestamp",
                              record->timestamp, "reason", fusion_loss_name(record->loss));
    bool failed = record->fit >= 0 && json_object_set_new(frame, "fit", json_real(record->fit));
    if (record->status != RM_GIVEN) {
        enum rm_pose_verdict verdict = !record->loss                 ? RM_POSE_GOOD
                                       : record->loss == RM_NEW_PART ? RM_POSE_DOUBTFUL
                                                                     : RM_POSE_FAILED;
        failed |= json_object_set_new(frame, "verdict", json_string(rm_verdict_name(verdict)));
        failed |=
            json_object_set_new(frame, "reasons", json_pack("[s*]", losses[record->loss].advice));
        failed |= record->deviations[0] > 0 &&
                  json_object_set_new(frame, "uncertainty", uncertainty_json(record->deviations));
    }
    if (record->status == RM_LOST && record->keyframe != RM_NO_NODE) {
        failed |= json_object_set_new(frame, "part", json_integer(answer->part));
        failed |= json_object_set_new(frame, "part_from_camera",
                                      api_json_matrix(&answer->part_from_camera, 4));
    }
    if (failed)
        json_decref(frame);
    return failed ? NULL : frame;
}

bool fusion_report_frames(struct api_job *job, const struct fusion_frame_answer *answers,
                          size_t first_index, size_t count) {
    json_t *frames = json_array();
    for (size_t i = 0; i < count && rm_ok(&job->task); i++)
        if (json_array_append_new(frames, frame_json(&answers[i], first_index + i)))
            rm_fail(&job->task, RM_FULL, "the server is out of memory for the list of frames");
    return api_report(job, "frames", frames);
}

void fusion_warn_of_poses(struct api_job *job, size_t first, size_t count) {
    const struct rm_frame_record *records = fusion_scene(job)->history.records;
    size_t measured = 0, poor = 0, first_poor = 0;
    for (size_t i = first; i < first + count; i++) {
        if (records[i].status != RM_GIVEN)
            continue;
        if (records[i].is_inverted) {
            api_warn(job,
                     "the given poses look inverted: frame %zu fits the frames before it far "
                     "better if they are camera_from_world; send them under that name",
                     i);
            return;
        }
        measured += records[i].fit >= 0;
        if (records[i].fit >= 0 && records[i].fit < POOR_GIVEN_FIT && !poor++)
            first_poor = i;
    }
    if (2 * poor > measured)
        api_warn(job,
                 "the given poses fit badly: only %.0f%% of frame %zu agrees with the frames "
                 "before it, where they overlap. Unless the scene has changed, check that the "
                 "poses are world_from_camera with z forward and y down, and check depth_scale; or "
                 "send them with track=true",
                 100 * records[first_poor].fit, first_poor);
}
