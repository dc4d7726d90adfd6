/* How well a volume explains some X-rays at given poses, for a caller's own optimiser. */
#include "api/drr/drr.h"

#include "api/drr/study.h"

#include <string.h>

#define MAX_POSES 100000

struct scoring {
    struct drr_study study;
    struct rm_mat4 *poses;
    float *scores;
};

static bool wants_scores(const struct api_job *job) {
    return api_wants(job, "scores") || !api_wants(job, "xrays");
}

static bool decode(struct api_job *job) {
    struct scoring *scoring = job->decoded = rm_alloc_zeroed(&job->task, 1, sizeof *scoring);
    if (!scoring)
        return false;
    scoring->study.is_linear = wants_scores(job);
    if (!drr_read_study(job, &scoring->study))
        return false;
    return scoring->study.given.frames == 1 ||
           rm_fail_param(&job->task, "image",
                         "the images are a stack of %zu frames: send one picture for each view",
                         scoring->study.given.frames);
}

/* X-rays and masks, raw and as compared, a render of each, and a slice of further renders. */
static struct api_cost cost(const struct api_job *job) {
    const struct drr_xrays *given = &((const struct scoring *)job->decoded)->study.given;
    double poses = (double)json_array_size(json_object_get(job->params, "poses"));
    double pixels = (double)given->pixels;
    return (struct api_cost){
        .device_bytes = 4 * (5 * pixels + fmin(poses * pixels, 2 * RM_DRR_MAX_SLICE_RAYS)),
        .result_bytes = 4 * poses * (double)given->views + 4 * pixels * api_wants(job, "xrays")};
}

static bool score_slice(struct rm_task *task, const void *state, size_t first, size_t count,
                        void *context) {
    const struct scoring *scoring = context;
    return rm_score(task, state, &scoring->study.comparison, scoring->poses + first, count,
                    scoring->scores + first * scoring->study.comparison.count);
}

/* JSON has no arrays of its own, and an optimiser's few scores are easiest to read there. */
static bool report_scores(struct api_job *job, const struct scoring *scoring, size_t poses) {
    size_t views = scoring->study.comparison.count;
    json_t *rows = json_array();
    for (size_t pose = 0; pose < poses; pose++) {
        double row[RM_REGISTER_MAX_VIEWS];
        for (size_t view = 0; view < views; view++)
            row[view] = scoring->scores[pose * views + view];
        json_array_append_new(rows, api_json_numbers(row, views));
    }
    return api_report(job, "scores", rows);
}

/* For a viewer, which then needs no reader of its own for DICOM's pixels and geometry. */
static bool add_xrays(struct api_job *job, const struct drr_xrays *given) {
    json_t *views = json_array();
    if (!api_report(job, "views", views))
        return false;
    for (size_t i = 0; i < given->views; i++) {
        const struct rm_xray *xray = &given->xrays[i];
        const char *name = rm_format(&job->task, "xrays/%zu", i);
        float *pixels =
            name ? api_add_array(job, name, RM_FLOAT32, RM_SHAPE(xray->height, xray->width)) : NULL;
        if (!pixels)
            return false;
        memcpy(pixels, xray->pixels, xray->height * xray->width * sizeof *pixels);
        json_t *sid = isfinite(xray->view.sid) ? json_real(xray->view.sid) : NULL;
        if (json_array_append_new(views, json_pack("{so so*}", "P",
                                                   drr_json_projection(job->params, &xray->view),
                                                   "sid", sid)))
            return rm_fail(&job->task, RM_FULL, "the server is out of memory for the summary");
    }
    drr_warn_of_fitted_pixels(job, given);
    return rm_ok(&job->task);
}

static bool score_poses(struct api_job *job) {
    struct scoring *scoring = job->decoded;
    const json_t *poses = json_object_get(job->params, "poses");
    size_t count = json_array_size(poses);
    scoring->poses = rm_alloc(&job->task, count, sizeof *scoring->poses);
    scoring->scores =
        api_add_array(job, "scores", RM_FLOAT32, RM_SHAPE(count, scoring->study.comparison.count));
    scoring->study.comparison.label_set =
        drr_read_labels(job, json_object_get(job->params, "labels"));
    if (!rm_ok(&job->task))
        return false;
    for (size_t i = 0; i < count; i++)
        scoring->poses[i] = drr_read_pose(job, json_array_get(poses, i));
    size_t slice = rm_drr_batch_size(rm_task_device(&job->task), job->state,
                                     &scoring->study.comparison.settings,
                                     scoring->study.given.pixels, RM_DRR_MAX_SLICE_RAYS);
    return api_run_slices(job, count, slice, score_slice, scoring) &&
           (job->format != API_JSON || report_scores(job, scoring, count));
}

static bool run_score(struct api_job *job) {
    struct drr_study *study = &((struct scoring *)job->decoded)->study;
    return drr_place_study(job, study) && (!wants_scores(job) || score_poses(job)) &&
           (!api_wants(job, "xrays") || add_xrays(job, &study->given));
}

const struct api_operation drr_score = {
    .id = "score_poses",
    .method = "POST",
    .path = "/v1/volumes/{name}/score",
    .help = "Score how well a volume matches some X-rays, at each of many poses.",
    .access = API_READ,
    .kind = &drr_volume_kind,
    .params =
        (const struct api_param[]){
            {"poses", API_POSES, "mm", .required = true, .min_count = 1, .max_count = MAX_POSES,
             .help = "The poses to score. Each is a `world_from_volume`."},
            {.type = API_INCLUDE, .fields = drr_study_params},
            {0},
        },
    .inputs = drr_xray_inputs,
    .outputs =
        (const struct api_output[]){
            {"scores", true, "float32 [poses, views]: from -1 to 1, a perfect match."},
            {"xrays", false,
             "float32 [height, width] for each view, named xrays/0, xrays/1 and so on: the X-rays "
             "as the server read them. The summary then has each view's P."},
            {0},
        },
    .formats = API_ARRAY_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run_score,
    .known_answers = API_KNOWN_ANSWERS(&registration_known_answer),
};
