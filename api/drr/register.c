/* Registration of each body of a request, in each of its frames. */
#include "api/drr/drr.h"

#include "api/drr/findings.h"
#include "api/drr/landmarks.h"
#include "api/drr/overlay.h"

#define MAX_BODIES 64
#define MAX_REGISTRATIONS 4096

struct plan {
    struct drr_study study;
    size_t bodies;
    struct rm_overlay_body *placed;  /* [frames, bodies]: first each one's start, then its pose */
    struct rm_registration *results; /* [frames, bodies] */
    json_t *given;                   /* for each of `bodies`, what its request adds to its answer */
};

static bool decode(struct api_job *job) {
    struct plan *plan = job->decoded = rm_alloc_zeroed(&job->task, 1, sizeof *plan);
    if (!plan || !drr_read_study(job, &plan->study))
        return false;
    if (api_has(job->params, "bodies") && api_has(job->params, "labels"))
        return rm_fail_param(&job->task, "labels",
                             "give labels for one body, or bodies with labels each, but not both");
    plan->bodies = RM_MAX(json_array_size(json_object_get(job->params, "bodies")), 1);
    return plan->bodies * plan->study.given.frames <= MAX_REGISTRATIONS ||
           rm_fail_param(
               &job->task, "bodies",
               "%zu bodies in %zu frames are past the limit of %d poses: split the request",
               plan->bodies, plan->study.given.frames, MAX_REGISTRATIONS);
}

/* X-rays and masks, raw and as compared, and a slice of renders with their edges. */
static struct api_cost cost(const struct api_job *job) {
    const struct drr_xrays *xrays = &((const struct plan *)job->decoded)->study.given;
    double pixels = (double)xrays->pixels;
    struct api_cost total = drr_overlay_cost(job, xrays);
    total.device_bytes += 4 * (12 * pixels + fmin(100 * pixels, 8 * RM_DRR_MAX_SLICE_RAYS));
    return total;
}

static struct rm_search_range read_range(const json_t *params) {
    double both = api_is(params, "search", "default") ? 40 : api_number(params, "search");
    struct rm_search_range range = {both, both, (uint64_t)api_integer(params, "seed")};
    if (api_is(params, "search", "wide")) {
        range.mm = 60;
        range.degrees = 180;
    }
    if (api_has(params, "search_mm"))
        range.mm = api_number(params, "search_mm");
    if (api_has(params, "search_degrees"))
        range.degrees = api_number(params, "search_degrees");
    return range;
}

static struct rm_registration_problem problem_of(const struct api_job *job,
                                                 const struct drr_study *study) {
    struct rm_registration_problem problem = {.volume = job->state,
                                              .comparison = study->comparison,
                                              .frames = study->given.frames,
                                              .masks_itself = api_boolean(job->params, "auto_mask"),
                                              .range = read_range(job->params)};
    for (size_t i = 0; i < study->given.views; i++) {
        enum drr_polarity polarity = study->given.polarity[i];
        problem.shows_attenuation |= (uint32_t)(polarity == DRR_POLARITY_ATTENUATION) << i;
        problem.polarity_is_open |= (uint32_t)(polarity == DRR_POLARITY_UNKNOWN) << i;
    }
    return problem;
}

static bool read_bodies(struct api_job *job, struct plan *plan) {
    const struct drr_xrays *xrays = &plan->study.given;
    const json_t *bodies = json_object_get(job->params, "bodies"), *body;
    struct rm_overlay_body whole = {drr_read_pose(job, json_object_get(job->params, "initial")),
                                    drr_read_labels(job, json_object_get(job->params, "labels"))};
    if (!drr_start_from_landmarks(job, job->params, xrays, &whole.world_from_volume, NULL))
        return false;
    plan->placed[0] = whole;
    size_t index;
    json_array_foreach(bodies, index, body) {
        struct rm_overlay_body *placed = &plan->placed[index];
        json_t *labels = json_object_get(body, "labels");
        *placed = (struct rm_overlay_body){whole.world_from_volume, drr_read_labels(job, labels)};
        if (api_has(body, "initial"))
            placed->world_from_volume = drr_read_pose(job, json_object_get(body, "initial"));
        if (json_array_append_new(plan->given, json_pack("{sO}", "labels", labels)))
            return rm_fail(&job->task, RM_FULL, "out of memory");
        if (!drr_start_from_landmarks(job, body, xrays, &placed->world_from_volume,
                                      json_array_get(plan->given, index)))
            return false;
    }
    return rm_ok(&job->task);
}

static bool register_body(struct api_job *job, const struct plan *plan, size_t index) {
    struct rm_registration_problem problem = problem_of(job, &plan->study);
    problem.start = plan->placed[index].world_from_volume;
    problem.comparison.label_set = plan->placed[index].label_set;
    problem.progress_from = (double)index / (double)plan->bodies;
    problem.progress_to = (double)(index + 1) / (double)plan->bodies;
    if (!rm_register(&job->task, &problem, plan->results + index, plan->bodies))
        return false;
    for (size_t i = index; i < problem.frames * plan->bodies; i += plan->bodies)
        plan->placed[i] =
            (struct rm_overlay_body){plan->results[i].found.pose, problem.comparison.label_set};
    return true;
}

/* The verdict on several poses is the worst of theirs, with the reasons of those that are not good.
 */
static json_t *gathered(const char *key, const char *noun, json_t *parts) {
    enum rm_pose_verdict worst = RM_POSE_GOOD;
    json_t *reasons = json_array(), *part, *reason;
    size_t index, i;
    json_array_foreach(parts, index, part) {
        if (api_boolean(part, "converged"))
            continue;
        worst =
            RM_MIN(worst, api_is(part, "verdict", "failed") ? RM_POSE_FAILED : RM_POSE_DOUBTFUL);
        json_array_foreach(json_object_get(part, "reasons"), i, reason) json_array_append_new(
            reasons, json_sprintf("%s %zu: %s", noun, index, json_string_value(reason)));
    }
    return json_pack("{ss so sb so}", "verdict", rm_verdict_name(worst), "reasons", reasons,
                     "converged", worst == RM_POSE_GOOD, key, parts);
}

static json_t *describe_frame(struct api_job *job, const struct plan *plan, size_t frame) {
    const struct rm_registration *results = plan->results + frame * plan->bodies;
    if (!api_has(job->params, "bodies"))
        return drr_describe_registration(job, &plan->study.given, results);
    json_t *bodies = json_array();
    for (size_t i = 0; i < plan->bodies; i++) {
        json_t *body = drr_describe_registration(job, &plan->study.given, &results[i]);
        json_object_update(body, json_array_get(plan->given, i));
        json_array_append_new(bodies, body);
    }
    return gathered("bodies", "body", bodies);
}

static bool report(struct api_job *job, const struct plan *plan) {
    json_t *frames = json_array(), *value;
    for (size_t frame = 0; frame < plan->study.given.frames; frame++)
        json_array_append_new(frames, describe_frame(job, plan, frame));
    json_t *answer = plan->study.given.frames > 1 ? gathered("frames", "frame", json_incref(frames))
                                                  : json_incref(json_array_get(frames, 0));
    const char *key;
    json_object_foreach(answer, key, value) api_report(job, key, json_incref(value));
    /* For a caller who reads only the warnings. */
    const char *reason = json_string_value(json_array_get(json_object_get(answer, "reasons"), 0));
    if (reason && !api_boolean(answer, "converged")) {
        api_warn(job, "%s", reason);
        drr_warn_of_fitted_pixels(job, &plan->study.given);
    }
    bool is_whole = answer && json_array_size(frames) == plan->study.given.frames;
    json_decref(answer);
    json_decref(frames);
    return is_whole ? rm_ok(&job->task) : rm_fail(&job->task, RM_FULL, "out of memory");
}

static bool run(struct api_job *job) {
    struct plan *plan = job->decoded;
    size_t poses = plan->study.given.frames * plan->bodies;
    plan->placed = rm_alloc(&job->task, poses, sizeof *plan->placed);
    plan->results = rm_alloc(&job->task, poses, sizeof *plan->results);
    plan->given = json_array();
    bool is_done = plan->results && drr_place_study(job, &plan->study) && read_bodies(job, plan);
    for (size_t i = 0; is_done && i < plan->bodies; i++)
        is_done = register_body(job, plan, i);
    is_done = is_done && report(job, plan);
    json_decref(plan->given);
    return is_done &&
           drr_add_overlay(job, &plan->study.given, &plan->study.comparison.settings.attenuation,
                           plan->placed, plan->bodies);
}

static const struct api_param body_item = {
    .type = API_OBJECT,
    .fields = (const struct api_param[]){
        {"labels", API_LIST, .required = true, .item = &drr_label_item, .min_count = 1,
         .max_count = UINT16_MAX + 1,
         .help = "The labels of the voxels that make up this rigid body."},
        {"initial", API_POSE, "mm",
         .help =
             "This body's starting pose. The default is the starting pose of the whole request."},
        {.type = API_INCLUDE, .fields = drr_landmark_params},
        {0},
    }};

static const struct api_param params[] = {
    {"initial", API_POSE, "mm",
     .help = "The starting pose, as a `world_from_volume`. The default is the identity, which "
             "leaves the volume where its file puts it."},
    {.type = API_INCLUDE, .fields = drr_landmark_params},
    {"search", API_NUMBER, .fallback = "\"default\"", .min = 0, .max = 1e4,
     .choices = API_CHOICES("off", "default", "wide"),
     .help = "How far from the starting pose to search, on each axis. `default` is 40 mm and 40 "
             "degrees. `wide` is 60 mm and any orientation. A number is that many millimetres and "
             "degrees. `off` only refines the starting pose."},
    {"search_mm", API_NUMBER, "mm", .min = 0, .max = 1e4,
     .help = "How far to search along each axis. It overrides that part of `search`."},
    {"search_degrees", API_NUMBER, "degrees", .min = 0, .max = 180,
     .help = "How far to search about each axis. It overrides that part of `search`."},
    {"seed", API_INTEGER, .fallback = "0", .min = 0, .max = 9007199254740991.0,
     .help = "Chooses which rotations the search tries. The same request on the same device gives "
             "the same answer."},
    {"auto_mask", API_BOOLEAN, .fallback = "true",
     .help = "Whether to ignore burnt-in text, and whatever lies outside a collimator, a round "
             "field or a shutter."},
    {"bodies", API_LIST, .item = &body_item, .min_count = 1, .max_count = MAX_BODIES,
     .help = "Parts of the volume, such as bones, that each get a pose of their own. Give this or "
             "`labels`, but not both."},
    {.type = API_INCLUDE, .fields = drr_study_params},
    {0},
};

const struct api_operation drr_register = {
    .id = "register_volume",
    .method = "POST",
    .path = "/v1/volumes/{name}/register",
    .help = "Find the rigid pose of a volume that matches one or more X-rays.",
    .access = API_READ,
    .kind = &drr_volume_kind,
    .params = params,
    .inputs = drr_xray_inputs,
    .outputs = drr_overlay_outputs,
    .formats = DRR_OVERLAY_FORMATS,
    .prefers_json = true,
    .decode = decode,
    .cost = cost,
    .run = run,
    .known_answers = API_KNOWN_ANSWERS(&registration_known_answer),
};
