/* A camera looks into the corner of a room. Three walls fix every motion, and give each point its
 * distance and normal. Points near two walls are not checked, since voxels round a crease.
 * Before that it slides along one wall, where only the paint shows the motion. */
#include "api/known_answers/known_answer.h"
#include "api/fusion/binding.h"

#include <string.h>

enum { WIDTH = 128, HEIGHT = 96, PIXELS = WIDTH * HEIGHT, CELLS = 7 };
#define FOCAL 140.0
#define VOXEL 0.02
#define CREASE (5 * VOXEL)

static const double room_low[3] = {-9, -9, -9}, room_high[3] = {0.813, 0.727, 0.905};

static struct rm_mat4 pose_at(struct rm_vec3 turn, double x, double y) {
    struct rm_mat4 rotation = rm_mat4_rotation(turn);
    struct rm_mat4 step = rm_mat4_translation((struct rm_vec3){x, y, 0});
    return rm_mat4_multiply(&step, &rotation);
}

/* A grey level, from waves that do not repeat within a view. */
static double paint_at(struct rm_vec3 point) {
    return 128 + 50 * sin(31 * point.x + 17 * point.z) * cos(23 * point.y - 11 * point.z) +
           40 * sin(13 * point.x - 19 * point.y);
}

struct nearest_wall {
    int axis;
    double distance;
    bool is_alone;
};

static struct nearest_wall nearest_wall(const float point[3]) {
    struct nearest_wall wall = {.distance = INFINITY, .is_alone = true};
    for (int axis = 0; axis < 3; axis++)
        if (!(room_high[axis] - point[axis] >= wall.distance)) {
            wall.axis = axis;
            wall.distance = room_high[axis] - point[axis];
        }
    for (int axis = 0; axis < 3; axis++)
        wall.is_alone &= axis == wall.axis || !(room_high[axis] - point[axis] < CREASE);
    return wall;
}

static bool add_frame(struct api_caller *caller, const struct rm_mat4 *pose, const char *params) {
    uint16_t *depths = rm_alloc(caller->task, PIXELS, sizeof *depths);
    uint8_t(*colors)[3] = rm_alloc(caller->task, PIXELS, sizeof *colors);
    struct rm_vec3 eye = rm_mat4_column(pose, 3);
    for (int i = 0; depths && colors && i < PIXELS; i++) {
        int u = i % WIDTH, v = i / WIDTH;
        struct rm_vec3 ray = rm_mat4_direction(
            pose, (struct rm_vec3){(u - WIDTH / 2.0) / FOCAL, (v - HEIGHT / 2.0) / FOCAL, 1});
        double depth = api_cross_box(eye, ray, room_low, room_high).leave;
        depths[i] = (uint16_t)lround(10000 * depth);
        memset(colors[i], (int)lround(paint_at(rm_vec3_add(eye, rm_vec3_scale(ray, depth)))), 3);
    }
    return api_call(caller, "POST", "/v1/scenes/test/frames", params,
                    API_PARTS({"depth", {RM_UINT16, RM_SHAPE(HEIGHT, WIDTH), depths}},
                              {"color", {RM_UINT8, RM_SHAPE(HEIGHT, WIDTH, 3), colors}}));
}

/* The first pose is given, and the second must be found. */
static bool check_tracking(struct api_caller *caller, const char *what, struct rm_mat4 first,
                           struct rm_mat4 right) {
    struct rm_task *task = caller->task;
    add_frame(caller, &first,
              rm_format(task, "{'world_from_camera': %s}", api_pose_text(task, &first)));
    if (!add_frame(caller, &right, "{}"))
        return false;
    const json_t *frame = json_array_get(json_object_get(caller->answer.summary, "frames"), 0);
    struct rm_mat4 pose = api_matrix(json_object_get(frame, "world_from_camera"));
    for (int i = 0; i < 12; i++)
        api_expect(task, what, pose.m[i / 4][i % 4], right.m[i / 4][i % 4], 0.003);
    return rm_ok(task);
}

static bool check_paths(struct api_caller *caller) {
    const struct rm_vec3 ahead = {0}, corner = {-0.6, 0.66, 0.2}, turned = {-0.59, 0.66, 0.2};
    return check_tracking(caller, "an entry of a pose tracked by colour", pose_at(ahead, 0, 0),
                          pose_at(ahead, 0.015, -0.01)) &&
           check_tracking(caller, "an entry of a tracked pose", pose_at(corner, 0, 0),
                          pose_at(turned, 0.015, -0.01));
}

static bool check_colors(struct api_caller *caller) {
    const float *points = api_answered(caller, "vertex", (size_t)3 * PIXELS);
    const float *colors = api_answered(caller, "color", (size_t)3 * PIXELS);
    if (!points || !colors)
        return false;
    double seen = 0, error = 0;
    for (int i = 0; i < 3 * PIXELS; i++) {
        const float *point = points + i - i % 3;
        if (isnan(point[0]))
            continue;
        seen++;
        error += fabs(colors[i] - paint_at((struct rm_vec3){point[0], point[1], point[2]}));
    }
    return api_expect(caller->task, "the mean error of a view's colours", error / seen, 0, 8);
}

/* A few may be off at the rim of what was seen. */
static bool check_surface(struct api_caller *caller, const char *points_name,
                          const char *normals_name, size_t fewest) {
    const float *points = api_answered(caller, points_name, 0);
    size_t values =
        points ? rm_shape_count(&api_bundle_find(&caller->answer, points_name)->shape) : 0;
    const float *normals = api_answered(caller, normals_name, values);
    if (!points || !normals)
        return false;
    size_t seen = 0, placed = 0, facing = 0;
    for (size_t i = 0; i < values; i += 3) {
        struct nearest_wall wall = nearest_wall(points + i);
        if (isnan(points[i]) || !wall.is_alone)
            continue;
        seen++;
        placed += fabs(wall.distance) < VOXEL / 5;
        facing += normals[i + (size_t)wall.axis] < -0.98;
    }
    double all = (double)RM_MAX(seen, fewest);
    return api_expect(caller->task, "the share of the surface that is in its place",
                      (double)placed / all, 1, 0.02) &&
           api_expect(caller->task, "the share of normals that are right", (double)facing / all, 1,
                      0.1);
}

static bool check_esdf(struct api_caller *caller) {
    api_call(caller, "POST", "/v1/scenes/test/esdf",
             "{'bounds': [0.52, 0.44, 0.6, 0.8, 0.72, 0.88], 'voxel_size': 0.04}", NULL);
    const float *distances = api_answered(caller, "distance", (size_t)CELLS * CELLS * CELLS);
    for (int i = 0; i < CELLS * CELLS * CELLS && rm_ok(caller->task); i++) {
        int x = i % CELLS, y = i / CELLS % CELLS, z = i / CELLS / CELLS;
        const float centre[3] = {0.54F + 0.04F * (float)x, 0.46F + 0.04F * (float)y,
                                 0.62F + 0.04F * (float)z};
        api_expect(caller->task, "a cell's distance from the surface", distances[i],
                   nearest_wall(centre).distance, VOXEL);
    }
    return rm_ok(caller->task);
}

static bool check(struct api_caller *caller) {
    const char *scene = rm_format(caller->task,
                                  "{'camera': {'width': %d, 'height': %d, 'K': [%g, 0, %g, 0, %g, "
                                  "%g, 0, 0, 1]}, 'depth_scale': 10000, 'voxel_size': %g}",
                                  WIDTH, HEIGHT, FOCAL, WIDTH / 2.0, FOCAL, HEIGHT / 2.0, VOXEL);
    return api_call(caller, "PUT", "/v1/scenes/test", scene, NULL) && check_paths(caller) &&
           api_call(caller, "GET", "/v1/scenes/test/mesh", "{'outputs': ['vertices', 'normals']}",
                    NULL) &&
           check_surface(caller, "vertices", "normals", 1500) &&
           api_call(caller, "POST", "/v1/scenes/test/render",
                    "{'outputs': ['vertex', 'normal', 'color']}", NULL) &&
           check_surface(caller, "vertex", "normal", PIXELS / 2) && check_colors(caller) &&
           check_esdf(caller);
}

const struct api_known_answer fusion_known_answer = {
    "fusion", API_CHOICES("cl_khr_int64_base_atomics"), .check = check};
