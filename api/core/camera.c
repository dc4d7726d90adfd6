/* The camera object that fusion and lidar share. */
#include "api/core/params.h"

#include <stdio.h>

static const char *const model_names[] = {"plumb_bob", "rational_polynomial", "equidistant",
                                          "spherical", "orthographic",        "omnidirectional",
                                          "fov",       "equirectangular",     NULL};

/* In the order of model_names. A pinhole is a plumb_bob with no coefficients, and an
 * equirectangular camera is a spherical one that needs no K. */
static const struct {
    enum sensor_model model;
    size_t fewest, most;
    const char *order;
} models[] = {{SENSOR_POLYNOMIAL, 4, 5, "k1 k2 p1 p2 [k3]"},
              {SENSOR_RATIONAL, 8, 14, "k1 k2 p1 p2 k3 k4 k5 k6 [s1 s2 s3 s4 [tx ty]]"},
              {SENSOR_FISHEYE, 4, 4, "k1 k2 k3 k4"},
              {SENSOR_SPHERICAL, 0, 0, "none"},
              {SENSOR_ORTHOGRAPHIC, 0, 0, "none"},
              {SENSOR_OMNIDIRECTIONAL, 4, 4, "k1 k2 p1 p2"},
              {SENSOR_FOV, 1, 1, "w"},
              {SENSOR_SPHERICAL, 0, 0, "none"}};

const struct api_param api_camera_fields[] = {
    {"width", API_INTEGER, "pixels", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "The width of the image."},
    {"height", API_INTEGER, "pixels", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "The height of the image."},
    {"K", API_NUMBERS, "pixels", .min = -1e9, .max = 1e9, .min_count = 9, .max_count = 9,
     .help = "The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]."},
    {"model", API_STRING, .choices = model_names,
     .help = "The lens model. The default is plumb_bob, or rational_polynomial if there are more "
             "than five distortion coefficients."},
    {"distortion", API_NUMBERS, .min = -1e9, .max = 1e9, .max_count = 14,
     .help =
         "The model's distortion coefficients, in OpenCV's order. The default is no distortion."},
    {"depth_measure", API_STRING, .choices = API_CHOICES("z", "range"),
     .help = "What a depth value measures: z, the distance along the optical axis, which is the "
             "default, or range, the distance from the camera. A field of view over 180 degrees "
             "needs range."},
    {"xi", API_NUMBER, .min = -1, .above_min = true, .max = 1000,
     .help = "For the omnidirectional model: xi of the unified or double sphere model. The default "
             "is 0."},
    {"alpha", API_NUMBER, .min = 0, .max = 1,
     .help = "For the omnidirectional model: alpha of the double sphere or extended unified model. "
             "The default is 0."},
    {"beta", API_NUMBER, .min = 0, .above_min = true, .max = 1000,
     .help =
         "For the omnidirectional model: beta of the extended unified model. The default is 1."},
    {0},
};

static const char *field(struct rm_task *task, const char *param, const char *name) {
    const char *path = rm_format(task, "%s.%s", param, name);
    return path ? path : name;
}

static bool read_omni(struct rm_task *task, const json_t *object, const char *param,
                      struct rm_sensor *camera) {
    if (camera->model != SENSOR_OMNIDIRECTIONAL) {
        for (const char *const *name = API_CHOICES("xi", "alpha", "beta"); *name; name++)
            if (api_has(object, *name))
                return rm_fail_param(task, field(task, param, *name),
                                     "%s of '%s' needs the model omnidirectional", *name, param);
        return true;
    }
    camera->xi = api_number(object, "xi");
    camera->alpha = api_number(object, "alpha");
    camera->beta = api_number_or(object, "beta", 1);
    /* A calibration file's values have not been through the table's ranges. */
    if (!(camera->xi > -1 && camera->xi <= 1000 && camera->alpha >= 0 && camera->alpha <= 1 &&
          camera->beta > 0 && camera->beta <= 1000))
        return rm_fail_param(task, param,
                             "'%s' has xi %g, alpha %g and beta %g; they must be above -1, from 0 "
                             "to 1, and above 0",
                             param, camera->xi, camera->alpha, camera->beta);
    return api_has(object, "xi") || api_has(object, "alpha") ||
           rm_fail_param(task, field(task, param, "xi"),
                         "'%s' is omnidirectional, so it needs xi, or alpha", param);
}

static bool check_angles(struct rm_task *task, const char *param, const struct rm_sensor *camera) {
    const double *k = camera->distortion;
    if (camera->model == SENSOR_FOV && fabs(k[0]) >= M_PI)
        return rm_fail_param(task, field(task, param, "distortion"),
                             "w of '%s' is %g; it is in radians, and under pi", param, k[0]);
    return fmax(fabs(k[12]), fabs(k[13])) < 1.5 ||
           rm_fail_param(task, field(task, param, "distortion"),
                         "the tilt of '%s' is %g and %g; it is in radians, and under 1.5", param,
                         k[12], k[13]);
}

static bool read_lens(struct rm_task *task, const json_t *object, const char *param,
                      struct rm_sensor *camera) {
    /* Without a model, more coefficients than plumb_bob's mean OpenCV's rational one. */
    size_t row = 0;
    for (size_t i = 5; i < json_array_size(json_object_get(object, "distortion")); i++)
        row |= json_number_value(json_array_get(json_object_get(object, "distortion"), i)) != 0;
    for (size_t i = 0; model_names[i]; i++)
        if (api_is(object, "model", model_names[i]))
            row = i;
    camera->model = models[row].model;
    camera->measures_range = api_is(object, "depth_measure", "range");
    if (api_has(object, "depth_measure") &&
        camera->measures_range != rm_sensor_measures_range(camera))
        return rm_fail_param(task, field(task, param, "depth_measure"),
                             "the model %s of '%s' cannot measure %s; leave depth_measure out",
                             model_names[row], param, camera->measures_range ? "range" : "z");
    double values[RM_SENSOR_COEFFICIENTS] = {0};
    size_t count = api_numbers(object, "distortion", values, RM_COUNT(values));
    size_t most = models[row].most;
    /* Calibration tools pad the list with zeros. */
    while (count > most && count <= RM_COUNT(values) && values[count - 1] == 0)
        count--;
    if (count > most || (count && count < models[row].fewest))
        return rm_fail_param(task, field(task, param, "distortion"),
                             "'%s' has %zu distortion coefficients, but the model %s takes %s; "
                             "check 'model'",
                             param, count, model_names[row], models[row].order);
    for (size_t i = 0; i < count; i++)
        camera->distortion[i] = values[i];
    return check_angles(task, param, camera) && read_omni(task, object, param, camera);
}

bool api_camera(struct rm_task *task, const json_t *object, const char *param,
                struct rm_sensor *camera) {
    static const char *const needed[] = {"K", "width", "height"};
    for (size_t i = api_is(object, "model", "equirectangular"); i < RM_COUNT(needed); i++)
        if (!api_has(object, needed[i]))
            return rm_fail_param(task, field(task, param, needed[i]),
                                 "'%s' lacks '%s': a camera needs width, height and K", param,
                                 needed[i]);
    int64_t width = api_integer(object, "width"), height = api_integer(object, "height");
    if (RM_MIN(width, height) < 1 || RM_MAX(width, height) > API_MAX_IMAGE_SIDE)
        return rm_fail_param(task, param, "the width and height of '%s' must be 1 to %d pixels",
                             param, API_MAX_IMAGE_SIDE);
    double across = (double)width, down = (double)height;
    double k[9] = {
        across / (2 * M_PI), 0, (across - 1) / 2, 0, down / M_PI, (down - 1) / 2, 0, 0, 1};
    api_numbers(object, "K", k, 9);
    if (k[3] != 0 || k[6] != 0 || k[7] != 0 || fabs(k[8] - 1) > 1e-6)
        return rm_fail_param(task, field(task, param, "K"),
                             "K of '%s' must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]]; is it "
                             "transposed?",
                             param);
    if (fabs(k[0]) < 1e-6 || fabs(k[4]) < 1e-6)
        return rm_fail_param(task, field(task, param, "K"),
                             "K of '%s' is singular: a focal length is zero", param);
    *camera = (struct rm_sensor){.width = (int)width,
                                 .height = (int)height,
                                 .fx = k[0],
                                 .skew = k[1],
                                 .cx = k[2],
                                 .fy = k[4],
                                 .cy = k[5]};
    return read_lens(task, object, param, camera);
}

json_t *api_json_camera(const struct rm_sensor *camera) {
    size_t row = 0;
    for (size_t i = RM_COUNT(models); i--;)
        if (models[i].model == camera->model)
            row = i;
    /* A rational lens shows its prism and tilt only if it has them. */
    size_t count = camera->model == SENSOR_RATIONAL ? models[row].fewest : models[row].most;
    for (size_t i = count; i < models[row].most; i++)
        count = camera->distortion[i] != 0 ? models[row].most : count;
    json_t *json =
        json_pack("{s:i, s:i, s:[[fff][fff][fff]], s:s, s:o, s:s*}", "width", camera->width,
                  "height", camera->height, "K", camera->fx, camera->skew, camera->cx, 0.0,
                  camera->fy, camera->cy, 0.0, 0.0, 1.0, "model", model_names[row], "distortion",
                  api_json_numbers(camera->distortion, count), "depth_measure",
                  rm_sensor_measures_range(camera) ? "range" : NULL);
    if (camera->model != SENSOR_OMNIDIRECTIONAL ||
        !json_object_update_new(json, json_pack("{s:f, s:f, s:f}", "xi", camera->xi, "alpha",
                                                camera->alpha, "beta", camera->beta)))
        return json;
    json_decref(json);
    return NULL;
}
