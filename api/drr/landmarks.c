#include "api/drr/landmarks.h"

#include "api/drr/drr.h"
#include "compute/drr/landmarks.h"

#define MAX_LANDMARKS 256
/* How far a careful click may be from the truth. */
#define TOLERANCE_PIXELS 2
#define TOLERANCE_OF_SIDE 0.015

static const struct api_param landmark_fields[] = {
    {"point", API_NUMBERS, "mm", .required = true, .min = -1e9, .max = 1e9, .min_count = 3,
     .max_count = 3,
     .help = "A point in the CT, in the coordinates of the request's `frame`, as a CT viewer shows "
             "them."},
    {"pixel", API_NUMBERS, "pixels", .required = true, .min = -1e6, .max = 1e6, .min_count = 2,
     .max_count = 2 * (size_t)RM_REGISTER_MAX_VIEWS,
     .help = "Where the X-rays show that point: a [column, row] pair for each view, or one pair "
             "for the view that `view` names."},
    {"view", API_INTEGER, .min = 0, .max = RM_REGISTER_MAX_VIEWS - 1,
     .help = "The view that a single `pixel` pair belongs to, counted from 0. It is needed if "
             "there are several views."},
    {0},
};

static const struct api_param landmark = {.type = API_OBJECT, .fields = landmark_fields};

const struct api_param drr_landmark_params[] = {
    {"landmarks", API_LIST, .item = &landmark, .min_count = 1, .max_count = MAX_LANDMARKS,
     .help = "Points in the CT, with the pixels where the X-rays show them. They give the starting "
             "pose. In a sequence, mark them in the first frame."},
    {0},
};

struct marks {
    struct rm_sighting *sightings;
    struct {
        size_t landmark, view;
    } * origins;
    size_t count;
};

static bool add_landmark(struct api_job *job, const struct drr_xrays *xrays, const json_t *given,
                         size_t index, struct marks *marks) {
    double point[3], pixels[2 * RM_REGISTER_MAX_VIEWS];
    api_numbers(given, "point", point, 3);
    size_t numbers = api_numbers(given, "pixel", pixels, RM_COUNT(pixels));
    size_t first = (size_t)api_integer(given, "view");
    if (numbers != (api_has(given, "view") ? 2 : 2 * xrays->views) || first >= xrays->views)
        return rm_fail_param(
            &job->task, "landmarks",
            "landmarks[%zu] needs a pixel [column, row] for each of the %zu views, or "
            "one pixel and its view, from 0 to %zu",
            index, xrays->views, xrays->views - 1);
    struct rm_vec3 at =
        drr_frame_point(job->params, (struct rm_vec3){point[0], point[1], point[2]});
    for (size_t i = 0; i < numbers / 2; i++) {
        const struct rm_xray *xray = &xrays->xrays[first + i];
        double tolerance =
            fmax(TOLERANCE_PIXELS, TOLERANCE_OF_SIDE * (double)RM_MAX(xray->width, xray->height));
        marks->origins[marks->count].landmark = index;
        marks->origins[marks->count].view = first + i;
        marks->sightings[marks->count++] =
            (struct rm_sighting){at, &xray->view, {pixels[2 * i], pixels[2 * i + 1]}, tolerance, 0};
    }
    return true;
}

static void explain(struct api_job *job, const struct marks *marks,
                    const struct rm_landmark_fit *fit) {
    size_t worst = 0, misses = 0, outside = 0;
    for (size_t i = 0; i < marks->count; i++) {
        const struct rm_sighting *sighting = &marks->sightings[i];
        misses += sighting->miss > sighting->tolerance;
        worst = sighting->miss > marks->sightings[worst].miss ? i : worst;
        outside += !rm_volume_contains(job->state, sighting->point);
    }
    if (2 * outside > marks->count)
        api_warn(job,
                 "most landmarks lie outside the volume: a point is millimetres in %s, not a "
                 "voxel's index",
                 drr_frame_name(job->params));
    if (misses)
        api_warn(job,
                 "the landmarks disagree: %zu of their %zu pixels miss, the worst by %.1f pixels "
                 "(landmark %zu in view %zu). Check their order, that a pixel is [column, row], "
                 "and frame",
                 misses, marks->count, marks->sightings[worst].miss, marks->origins[worst].landmark,
                 marks->origins[worst].view);
    if (fit->free_directions)
        api_warn(job,
                 "the landmarks leave %zu of the pose's 6 directions free, so those come from the "
                 "initial pose: give 3 points in two views or 4 in one, not on a line",
                 fit->free_directions);
    else if (fit->rival_degrees)
        api_warn(
            job,
            "the landmarks fit another pose about as well, turned by %.0f degrees: add a point "
            "off their plane, or a second view",
            fit->rival_degrees);
}

static json_t *describe(const struct api_job *job, const struct marks *marks,
                        const struct rm_landmark_fit *fit) {
    json_t *misses = json_array();
    double squares = 0;
    for (size_t i = 0; i < marks->count; i++) {
        squares += pow(marks->sightings[i].miss, 2);
        json_array_append_new(misses, api_json_number(marks->sightings[i].miss));
    }
    struct rm_mat4 pose = drr_frame_motion(job->params, &fit->world_from_volume);
    return json_pack("{s:o, s:o, s:o}", "world_from_volume", api_json_matrix(&pose, 4), "residual",
                     api_json_number(sqrt(squares / (double)marks->count)), "residuals", misses);
}

bool drr_start_from_landmarks(struct api_job *job, const json_t *holder,
                              const struct drr_xrays *xrays, struct rm_mat4 *pose, json_t *answer) {
    struct rm_task *task = &job->task;
    const json_t *list = json_object_get(holder, "landmarks");
    if (!list)
        return rm_ok(task);
    size_t most = json_array_size(list) * xrays->views;
    struct marks marks = {rm_alloc(task, most, sizeof *marks.sightings),
                          rm_alloc(task, most, sizeof *marks.origins), 0};
    for (size_t i = 0; i < json_array_size(list) && rm_ok(task); i++)
        add_landmark(job, xrays, json_array_get(list, i), i, &marks);
    struct rm_landmark_fit fit;
    if (!rm_ok(task) || !rm_landmarks_fit(task, marks.sightings, marks.count, pose, &fit))
        return false;
    *pose = fit.world_from_volume;
    explain(job, &marks, &fit);
    if (!answer)
        return api_report(job, "landmarks", describe(job, &marks, &fit));
    return !json_object_set_new(answer, "landmarks", describe(job, &marks, &fit)) ||
           rm_fail(task, RM_FULL, "the server is out of memory for the landmarks");
}
