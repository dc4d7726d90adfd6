/* The phantom is boxes of whole voxels, so a ray's integral is a sum of chords. */
#include "api/known_answers/known_answer.h"
#include "api/drr/realism/realism.h"

#include <string.h>

enum { SIDE = 24, VOXELS = SIDE * SIDE * SIDE };
enum { WIDTH = 45, HEIGHT = 38, PIXELS = WIDTH * HEIGHT, VIEWS = 2 };
#define SIZE "'width': 45, 'height': 38"
#define VOXEL_MM 4.0
#define FOCAL 150.0
#define CENTRE_U 22.3 /* so that no ray lies in a face */
#define CENTRE_V 18.6
#define SOURCE_MM 400.0
#define MU_WATER 0.02

/* In voxels. Each adds its HU to the air, and to the boxes that it overlaps. */
static const struct box {
    double low[3], high[3], hu;
} boxes[] = {{{2, 3, 1}, {21, 20, 22}, 1000},
             {{4, 5, 3}, {9, 12, 14}, 1500},
             {{13, 11, 12}, {19, 16, 20}, 2000},
             {{12, 4, 4}, {18, 9, 8}, -700}};

static double hu_above_air(int voxel) {
    const int at[3] = {voxel % SIDE, voxel / SIDE % SIDE, voxel / SIDE / SIDE};
    double hu = 0;
    for (const struct box *box = boxes; box < boxes + RM_COUNT(boxes); box++) {
        bool inside = true;
        for (int axis = 0; axis < 3; axis++)
            inside = inside && at[axis] >= box->low[axis] && at[axis] < box->high[axis];
        hu += inside ? box->hu : 0;
    }
    return hu;
}

static bool put_phantom(struct api_caller *caller) {
    int16_t *hu = rm_alloc(caller->task, VOXELS, sizeof *hu);
    for (int i = 0; hu && i < VOXELS; i++)
        hu[i] = (int16_t)(hu_above_air(i) - 1000);
    return api_call(caller, "PUT", "/v1/volumes/test",
                    "{'spacing': [4, 4, 4], 'origin': [2, 2, 2]}",
                    API_PARTS({"volume", {RM_INT16, RM_SHAPE(SIDE, SIDE, SIDE), hu}}));
}

/* The first view is level, for which a CPU has a walk of its own. */
static struct rm_mat4 world_from_camera(int view) {
    struct rm_mat4 level = rm_mat4_rotation((struct rm_vec3){-M_PI / 2, 0, 0});
    struct rm_mat4 turn =
        rm_mat4_rotation(view ? (struct rm_vec3){0.3, 0.2, -1.2} : (struct rm_vec3){0, 0, 0.3});
    struct rm_mat4 pose = rm_mat4_multiply(&turn, &level);
    for (int axis = 0; axis < 3; axis++)
        pose.m[axis][3] = SIDE * VOXEL_MM / 2 - SOURCE_MM * pose.m[axis][2];
    return pose;
}

static const char *with_views(struct rm_task *task, const char *params) {
    const char *views[VIEWS];
    for (int view = 0; view < VIEWS; view++) {
        struct rm_mat4 pose = world_from_camera(view);
        views[view] = rm_format(
            task, "{'K': [%g, 0, %g, 0, %g, %g, 0, 0, 1], 'sid': %g, 'world_from_camera': %s}",
            FOCAL, CENTRE_U, FOCAL, CENTRE_V, 2 * SOURCE_MM, api_pose_text(task, &pose));
    }
    return rm_ok(task) ? rm_format(task,
                                   "{'views': [%s, %s], 'quantity': 'attenuation', 'mu_air': 0, "
                                   "'mu_water': %g, %s}",
                                   views[0], views[1], MU_WATER, params)
                       : NULL;
}

static void add_shadow(const struct box *box, struct rm_vec3 shift_mm, float *pixels) {
    for (int i = 0; pixels && i < VIEWS * PIXELS; i++) {
        struct rm_mat4 pose = world_from_camera(i / PIXELS);
        int u = i % WIDTH, v = i / WIDTH % HEIGHT;
        struct rm_vec3 ray = rm_vec3_unit(
            rm_mat4_direction(&pose, (struct rm_vec3){u - CENTRE_U, v - CENTRE_V, FOCAL}));
        struct rm_vec3 source =
            rm_vec3_scale(rm_vec3_subtract(rm_mat4_column(&pose, 3), shift_mm), 1 / VOXEL_MM);
        struct api_crossing chord = api_cross_box(source, ray, box->low, box->high);
        pixels[i] +=
            (float)(fmax(chord.leave - chord.enter, 0) * VOXEL_MM * MU_WATER * box->hu / 1000);
    }
}

/* Of the phantom when it is shifted so. */
static float *true_xrays(struct rm_task *task, struct rm_vec3 shift_mm) {
    float *pixels = rm_alloc_zeroed(task, (size_t)VIEWS * PIXELS, sizeof *pixels);
    for (size_t i = 0; i < RM_COUNT(boxes); i++)
        add_shadow(&boxes[i], shift_mm, pixels);
    return pixels;
}

static bool expect_image(struct api_caller *caller, const float *right) {
    const float *image = api_answered(caller, "image", (size_t)VIEWS * PIXELS);
    for (int i = 0; i < VIEWS * PIXELS && rm_ok(caller->task); i++)
        api_expect(caller->task, "a pixel's attenuation", image[i], right[i], 1e-3);
    return rm_ok(caller->task);
}

static bool check_render(struct api_caller *caller) {
    const float *right = true_xrays(caller->task, (struct rm_vec3){0});
    return put_phantom(caller) &&
           api_call(caller, "POST", "/v1/volumes/test/drr", with_views(caller->task, SIZE), NULL) &&
           expect_image(caller, right);
}

const struct api_known_answer drr_known_answer = {"drr", .check = check_render};

static bool check_registration(struct api_caller *caller) {
    struct rm_task *task = caller->task;
    const struct rm_vec3 shift = {7, -9, 8};
    struct rm_array xrays = {RM_FLOAT32, RM_SHAPE(VIEWS, HEIGHT, WIDTH), true_xrays(task, shift)};
    put_phantom(caller);
    if (!api_call(caller, "POST", "/v1/volumes/test/register",
                  with_views(task, "'search': 12, 'auto_mask': false"),
                  API_PARTS({"image", xrays})))
        return false;
    const json_t *found = caller->answer.summary;
    struct rm_mat4 pose = api_matrix(json_object_get(found, "world_from_volume"));
    for (size_t i = 0; i < RM_COUNT(boxes); i++) {
        const double *low = boxes[i].low;
        struct rm_vec3 corner = rm_vec3_scale((struct rm_vec3){low[0], low[1], low[2]}, VOXEL_MM);
        struct rm_vec3 motion = rm_vec3_subtract(rm_mat4_point(&pose, corner), corner);
        api_expect(task, "the pose's error in millimetres",
                   rm_vec3_length(rm_vec3_subtract(motion, shift)), 0, 1.5);
    }
    return api_expect(task, "the pose's score", api_number(found, "score"), 1, 0.05);
}

const struct api_known_answer registration_known_answer = {"registration",
                                                           .check = check_registration};

/* It lies in the phantom's water, and is three times as dense. */
static const struct box implant = {{3.5, 13.2, 2.7}, {10.1, 18.6, 9.4}, 2000};

static struct rm_array implant_as_stl(struct rm_task *task) {
    /* Bits 0, 1 and 2 of a corner choose its side along x, y and z. */
    static const char corners[] = "021123456576015054263673042246135375";
    char *text = rm_format(task, "solid\n");
    for (int i = 0; text && corners[i]; i++) {
        double at[3];
        for (int axis = 0; axis < 3; axis++)
            at[axis] =
                VOXEL_MM * ((corners[i] - '0') >> axis & 1 ? implant.high : implant.low)[axis];
        text =
            rm_format(task, "%s%svertex %g %g %g\n%s%s", text,
                      i % 3 == 0 ? "facet normal 0 0 0\nouter loop\n" : "", at[0], at[1], at[2],
                      i % 3 == 2 ? "endloop\nendfacet\n" : "", corners[i + 1] ? "" : "endsolid\n");
    }
    return (struct rm_array){RM_UINT8, RM_SHAPE(text ? strlen(text) : 0), text};
}

static bool check_realism(struct api_caller *caller) {
    struct rm_task *task = caller->task;
    float *right = true_xrays(task, (struct rm_vec3){0});
    add_shadow(&implant, (struct rm_vec3){0}, right);
    const char *params =
        with_views(task, SIZE ", 'meshes': [{'material': {'name': 'water', 'density': 3}}]");
    return put_phantom(caller) &&
           api_call(caller, "POST", "/v1/volumes/test/drr", params,
                    API_PARTS({"mesh", implant_as_stl(task)})) &&
           expect_image(caller, right);
}

static bool asks_for_realism(const struct api_job *job) {
    for (const struct api_param *param = drr_realism_params; param->name; param++)
        if (api_has(job->params, param->name))
            return true;
    return false;
}

const struct api_known_answer realism_known_answer = {"realism", .check = check_realism,
                                                      .is_needed = asks_for_realism};

static double weighted_sum(struct rm_task *task, const float *weights, struct rm_vec3 shift_mm) {
    const float *pixels = true_xrays(task, shift_mm);
    double sum = 0;
    for (int i = 0; weights && pixels && i < VIEWS * PIXELS; i++)
        sum += (double)weights[i] * pixels[i];
    return sum;
}

/* The loss is a weighted sum of the pixels. Its gradient by the voxels, times them, is the loss. */
static bool check_gradient(struct api_caller *caller) {
    struct rm_task *task = caller->task;
    float *weights = rm_alloc(task, (size_t)VIEWS * PIXELS, sizeof *weights);
    for (int i = 0; weights && i < VIEWS * PIXELS; i++)
        weights[i] = (float)(i % WIDTH + 2 * (i / WIDTH % HEIGHT)) / PIXELS;
    const struct api_array *parts =
        API_PARTS({"image", {RM_FLOAT32, RM_SHAPE(VIEWS, HEIGHT, WIDTH), weights}});
    const char *params = with_views(task, SIZE);
    put_phantom(caller);
    api_call(caller, "POST", "/v1/volumes/test/backproject", params, parts);
    const float *spread = api_answered(caller, "volume", VOXELS);
    double loss = 0;
    for (int i = 0; spread && i < VOXELS; i++)
        loss += spread[i] * MU_WATER * hu_above_air(i) / 1000;
    api_expect(task, "a back-projection's product with the volume", loss,
               weighted_sum(task, weights, (struct rm_vec3){0}), 1e-2);
    api_call(caller, "POST", "/v1/volumes/test/gradient", params, parts);
    const float *by_pose = api_answered(caller, "pose", (size_t)VIEWS * 6);
    for (int axis = 0; axis < 3 && rm_ok(task); axis++) {
        struct rm_vec3 step =
            rm_vec3_scale((struct rm_vec3){axis == 0, axis == 1, axis == 2}, 1e-3);
        double rise = weighted_sum(task, weights, step) -
                      weighted_sum(task, weights, rm_vec3_scale(step, -1));
        api_expect(task, "the gradient by a shift", by_pose[axis] + by_pose[6 + axis], rise / 2e-3,
                   1e-2);
    }
    return rm_ok(task);
}

static bool asks_for_gradients(const struct api_job *job) {
    return job->operation != &drr_render || api_wants(job, "jacobian") ||
           api_wants(job, "image_and_jacobian");
}

const struct api_known_answer gradient_known_answer = {"gradients", .check = check_gradient,
                                                       .is_needed = asks_for_gradients};
