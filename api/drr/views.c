/* The four ways to name a view, and orbits. */
#include "api/drr/drr.h"

#include "api/formats/registry.h"

#include <string.h>

/* These have no `fallback`, since an X-ray's own file may give what the request leaves out. */
static const struct api_param primary_field[] = {
    {"primary", API_NUMBER, "degrees", .min = -1e6, .max = 1e6,
     .help = "DICOM's primary angle. At 0, the default, the detector is in front of the patient. A "
             "positive angle moves it to the patient's left (LAO)."},
    {0},
};

static const struct api_param aim_fields[] = {
    {"secondary", API_NUMBER, "degrees", .min = -1e6, .max = 1e6,
     .help = "DICOM's secondary angle. A positive angle moves the detector towards the head "
             "(cranial). The default is 0."},
    {"pixel", API_NUMBERS, "mm", .min = 1e-6, .max = 1e6, .min_count = 1, .max_count = 2,
     .help = "The size of a pixel at the detector: one number, or its width and height. By default "
             "it is chosen so that the whole volume fits at any primary angle."},
    {"isocenter", API_NUMBERS, "mm", .min = -1e12, .max = 1e12, .min_count = 3, .max_count = 3,
     .help = "The world point that the beam turns about, which appears at the middle of the image. "
             "The default is the volume's centre."},
    {0},
};

static const struct api_param distance_fields[] = {
    {"sid", API_NUMBER, "mm", .min = 1e-3, .max = 1e9,
     .help = "The distance from the source to the detector. The default is 1200."},
    {"sod", API_NUMBER, "mm", .min = 0, .max = 1e9, .above_min = true,
     .help = "The distance from the source to the isocentre. The default is 800."},
    {0},
};

static const struct api_param parallel_fields[] = {
    {.type = API_INCLUDE, .fields = primary_field},
    {.type = API_INCLUDE, .fields = aim_fields},
    {0},
};

static const struct api_param carm_fields[] = {
    {.type = API_INCLUDE, .fields = primary_field},
    {.type = API_INCLUDE, .fields = aim_fields},
    {.type = API_INCLUDE, .fields = distance_fields},
    {0},
};

const struct api_param drr_orbit_fields[] = {
    {"from", API_NUMBER, "degrees", "0", .min = -1e6, .max = 1e6,
     .help = "The primary angle of the first view."},
    {"to", API_NUMBER, "degrees", "360", .min = -1e6, .max = 1e6,
     .help = "The primary angle at which the orbit ends. That angle itself is not rendered."},
    {"count", API_INTEGER, .required = true, .min = 1, .max = DRR_MAX_VIEWS,
     .help = "The number of views. They are evenly spaced."},
    {.type = API_INCLUDE, .fields = aim_fields},
    {.type = API_INCLUDE, .fields = distance_fields},
    {0},
};

static const struct api_param view_fields[] = {
    {"carm", API_OBJECT, .fields = carm_fields,
     .help = "A C-arm, placed by its angles and distances. An empty object gives a frontal view of "
             "the whole volume."},
    {"parallel", API_OBJECT, .fields = parallel_fields,
     .help = "A parallel beam, aimed by the same angles as a C-arm."},
    {"P", API_NUMBERS, .min_count = 12, .max_count = 12,
     .help = "A 3x4 projection matrix from world points to pixels, of any scale and sign. An "
             "affine matrix gives a parallel beam."},
    {"K", API_NUMBERS, "pixels", .min_count = 9, .max_count = 9,
     .help = "A pinhole camera's 3x3 intrinsic matrix. Its focal lengths may be negative."},
    {"camera_from_world", API_POSE, "mm", .inverse = "world_from_camera",
     .help = "The extrinsic matrix that goes with `K`. The camera's centre is the X-ray source."},
    {"sid", API_NUMBER, "mm", .min = 0, .max = 1e12, .above_min = true,
     .help = "With `K` or `P`: the distance from the source to the detector's plane, where rays "
             "stop. Without it, they do not stop."},
    {"z_sign", API_INTEGER, .min = -1, .max = 1,
     .help = "With `K`: 1, the default, if the camera looks along +z, or -1 if it looks along -z."},
    {"swap_axes", API_BOOLEAN,
     .help = "With `K`: true if `K` was made for pixels in the order (row, column), and not "
             "(column, row)."},
    {"hit_fraction", API_NUMBER,
     .help =
         "Has no effect. It is accepted so that you can send an answer's views back unchanged."},
    {0},
};

const struct api_param drr_view_item = {
    .type = API_OBJECT,
    .fields = view_fields,
    .help = "A view. Give one of `carm`, `parallel`, `P`, or `K` with `camera_from_world`."};

const struct api_param drr_views_params[] = {
    {"views", API_LIST, .item = &drr_view_item, .min_count = 1, .max_count = DRR_MAX_VIEWS,
     .help = "The views, one for each image. With neither `views` nor `orbit`, there is one "
             "frontal view."},
    {"orbit", API_OBJECT, .fields = drr_orbit_fields,
     .help = "In place of `views`: evenly spaced views from a C-arm that turns about the patient."},
    {0},
};

bool drr_check_views(struct api_job *job) {
    return !api_has(job->params, "views") || !api_has(job->params, "orbit") ||
           rm_fail_param(&job->task, "orbit", "give views or an orbit, but not both");
}

size_t drr_view_count(const json_t *params) {
    if (api_has(params, "orbit"))
        return (size_t)api_integer(json_object_get(params, "orbit"), "count");
    return RM_MAX(json_array_size(json_object_get(params, "views")), 1);
}

static bool has_distortion(const json_t *camera) {
    const json_t *coefficients = json_object_get(camera, "distortion");
    for (size_t i = 0; i < json_array_size(coefficients); i++)
        if (json_number_value(json_array_get(coefficients, i)) != 0)
            return true;
    return api_has(camera, "model") && !api_is(camera, "model", "plumb_bob") &&
           !api_is(camera, "model", "rational_polynomial");
}

static bool complete_views(struct api_job *job, json_t *camera) {
    static const char *const sides[] = {"width", "height"};
    if (!api_has(camera, "K"))
        return rm_fail_param(&job->task, "calibration", "the calibration has no intrinsic matrix");
    size_t index, completed = 0;
    int failed = 0;
    json_t *view;
    json_array_foreach(json_object_get(job->params, "views"), index, view) {
        if (api_has(view, "camera_from_world") && !api_has(view, "K")) {
            failed |= json_object_set(view, "K", json_object_get(camera, "K"));
            completed++;
        }
    }
    if (!completed)
        return rm_fail_param(&job->task, "calibration",
                             "no view uses the calibration: it gives K to views that have "
                             "camera_from_world and no K of their own");
    for (size_t i = 0; i < RM_COUNT(sides); i++)
        if (api_has(camera, sides[i]) && !api_has(job->params, sides[i]))
            failed |= json_object_set(job->params, sides[i], json_object_get(camera, sides[i]));
    if (has_distortion(camera))
        api_warn(job, "the calibration's lens distortion is not applied: views are pinholes, so "
                      "X-rays must be undistorted to match them");
    return !failed || rm_fail(&job->task, RM_FULL, "the server is out of memory for a camera");
}

bool drr_apply_calibration(struct api_job *job) {
    if (!api_file(job, "calibration", 0))
        return true;
    json_t *camera = json_object();
    bool done = read_camera(job, (struct camera_request){.options = job->params}, camera) &&
                complete_views(job, camera);
    json_decref(camera);
    return done;
}

/* One view that is being read. */
struct reading {
    struct api_job *job;
    const json_t *given;
    size_t index, width, height;
};

static bool refuse(const struct reading *reading, const char *field, const char *fault) {
    struct rm_task *task = &reading->job->task;
    const char *param =
        api_has(reading->job->params, "orbit")
            ? "orbit"
            : rm_format(task, "views[%zu]%s%s", reading->index, *field ? "." : "", field);
    return param && rm_fail_param(task, param, "%s %s", param, fault);
}

static bool read_carm(const struct reading *reading, const json_t *given, const char *kind,
                      double primary, struct rm_view *view) {
    const struct rm_volume *volume = reading->job->state;
    struct rm_carm carm = {.primary_degrees = primary,
                           .secondary_degrees = api_number(given, "secondary"),
                           .sid_mm = api_has(given, "sid") ? api_number(given, "sid") : 1200,
                           .sod_mm = api_has(given, "sod") ? api_number(given, "sod") : 800,
                           .isocenter = rm_volume_center(volume),
                           .parallel = !strcmp(kind, "parallel")};
    if (carm.sod_mm > carm.sid_mm)
        return refuse(reading, kind,
                      "has its isocentre behind the detector: sod (800 by default) must not exceed "
                      "sid (1200 by default)");
    if (api_numbers(given, "pixel", carm.pixel_mm, 2) == 1)
        carm.pixel_mm[1] = carm.pixel_mm[0];
    double at[3];
    if (api_numbers(given, "isocenter", at, 3))
        carm.isocenter =
            drr_frame_point(reading->job->params, (struct rm_vec3){at[0], at[1], at[2]});
    *view = rm_view_of_carm(&carm, volume, reading->width, reading->height);
    return true;
}

static bool read_projection(const struct reading *reading, struct rm_vec3 in_front,
                            struct rm_view *view) {
    struct rm_mat4 given = api_matrix(json_object_get(reading->given, "P"));
    struct rm_mat4 lps = drr_frame_from_world(reading->job->params, &given);
    double P[12];
    memcpy(P, lps.m, sizeof P);
    const char *fault = rm_view_of_projection(P, in_front, view);
    if (fault)
        return refuse(reading, "P", fault);
    if (api_has(reading->given, "sid")) {
        if (view->parallel)
            return refuse(reading, "sid", "has no meaning for a parallel beam, which this P is");
        view->sid = api_number(reading->given, "sid");
    }
    return true;
}

/* Registration answers with both forms, so both are taken if they say the same. */
static bool check_agreement(const struct reading *reading, const struct rm_view *view) {
    struct rm_mat4 world_from_image;
    rm_mat4_invert(&view->image_from_world, &world_from_image);
    struct rm_view other = {0};
    if (!read_projection(reading, rm_mat4_point(&world_from_image, (struct rm_vec3){0, 0, 1e3}),
                         &other))
        return false;
    return rm_views_agree(view, &other, reading->width, reading->height) ||
           refuse(reading, "", "has both K and P, and they disagree: give one of them");
}

static struct rm_mat4 extrinsics_of(const json_t *params, const json_t *given) {
    struct rm_mat4 as_given = api_matrix(json_object_get(given, "camera_from_world"));
    return drr_frame_from_world(params, &as_given);
}

static double z_sign_of(const json_t *given) {
    return api_has(given, "z_sign") ? (double)api_integer(given, "z_sign") : 1;
}

/* Where an entry of the given K is in the matrix that gives (u, v, 1), and the reverse. */
static int entry_in_use(const json_t *given, int entry) {
    return api_boolean(given, "swap_axes") && entry < 6 ? (entry + 3) % 6 : entry;
}

struct rm_mat4 drr_view_by_K(const json_t *params, const json_t *given, int entry) {
    struct rm_mat4 camera_from_world = extrinsics_of(params, given), unit = {0};
    unit.m[entry_in_use(given, entry) / 3][entry % 3] = z_sign_of(given);
    return rm_mat4_multiply(&unit, &camera_from_world);
}

static bool read_pinhole(const struct reading *reading, struct rm_view *view) {
    const json_t *given = reading->given;
    if (!api_has(given, "K") || !api_has(given, "camera_from_world"))
        return refuse(reading, "",
                      "needs both K and camera_from_world; a calibration part can give K");
    struct rm_mat4 camera_from_world = extrinsics_of(reading->job->params, given);
    double z_sign = z_sign_of(given);
    if (z_sign == 0)
        return refuse(reading, "z_sign", "must be 1 or -1");
    double numbers[9], K[9];
    api_numbers(given, "K", numbers, RM_COUNT(numbers));
    for (int i = 0; i < 9; i++)
        K[i] = z_sign * numbers[entry_in_use(given, i)];
    double sid = api_has(given, "sid") ? api_number(given, "sid") : INFINITY;
    const char *fault = rm_view_of_intrinsics(K, &camera_from_world, sid, view);
    if (fault)
        return refuse(reading, "K", fault);
    return !api_has(given, "P") || check_agreement(reading, view);
}

bool drr_read_view(struct api_job *job, size_t index, size_t width, size_t height,
                   struct rm_view *view) {
    const json_t *given = json_array_get(json_object_get(job->params, "views"), index);
    const json_t *orbit = json_object_get(job->params, "orbit");
    struct reading reading = {job, given, index, width, height};
    if (orbit) {
        double from = api_number(orbit, "from"), sweep = api_number(orbit, "to") - from;
        double primary = from + sweep * (double)index / (double)api_integer(orbit, "count");
        return read_carm(&reading, orbit, "carm", primary, view);
    }
    const char *kind = api_has(given, "parallel") ? "parallel" : "carm";
    if (api_has(given, kind) || !json_object_size(given)) {
        if (json_object_size(given) > 1)
            return refuse(&reading, kind, "stands alone in its view: its settings go inside it");
        const json_t *carm = json_object_get(given, kind);
        return read_carm(&reading, carm, kind, api_number(carm, "primary"), view);
    }
    if (api_has(given, "K") || api_has(given, "camera_from_world"))
        return read_pinhole(&reading, view);
    if (!api_has(given, "P"))
        return refuse(&reading, "", "needs carm, parallel, P, or K with camera_from_world");
    if (api_has(given, "z_sign") || api_has(given, "swap_axes"))
        return refuse(&reading, "P", "takes no z_sign or swap_axes, which go with K");
    return read_projection(&reading, rm_volume_center(job->state), view);
}

json_t *drr_json_projection(const json_t *params, const struct rm_view *view) {
    struct rm_mat4 lps = rm_view_projection(view), P = drr_frame_from_world(params, &lps);
    return api_json_matrix(&P, 3);
}
