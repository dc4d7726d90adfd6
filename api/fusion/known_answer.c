/* A camera looks into the corner of a room. Three walls fix every motion, and give each point its
 * distance and normal. Points near two walls are not checked, since voxels round a crease. */
#include "api/known_answers/known_answer.h"
#include "api/fusion/binding.h"

enum { WIDTH = 128, HEIGHT = 96, PIXELS = WIDTH * HEIGHT, CELLS = 7 };
#define FOCAL 140.0
#define VOXEL 0.02
#define CREASE (5 * VOXEL)

static const double room_low[3] = {-9, -9, -9}, room_high[3] = {0.813, 0.727, 0.905};

static struct rm_mat4 world_from_camera(int frame) {
    struct rm_mat4 turn = rm_mat4_rotation((struct rm_vec3){-0.6 + 0.01 * frame, 0.66, 0.2});
    struct rm_mat4 step = rm_mat4_translation((struct rm_vec3){0.015 * frame, -0.01 * frame, 0});
    return rm_mat4_multiply(&step, &turn);
}

static double true_depth(const struct rm_mat4 *pose, int pixel) {
    int u = pixel % WIDTH, v = pixel / WIDTH;
    struct rm_vec3 ray = {(u - WIDTH / 2.0) / FOCAL, (v - HEIGHT / 2.0) / FOCAL, 1};
    return api_cross_box(rm_mat4_column(pose, 3), rm_mat4_direction(pose, ray), room_low, room_high)
        .leave;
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

static bool add_frame(struct api_caller *caller, int frame, const char *params) {
    struct rm_mat4 pose = world_from_camera(frame);
    uint16_t *depth = rm_alloc(caller->task, PIXELS, sizeof *depth);
    for (int i = 0; depth && i < PIXELS; i++)
        depth[i] = (uint16_t)lround(10000 * true_depth(&pose, i));
    return api_call(caller, "POST", "/v1/scenes/test/frames", params,
                    API_PARTS({"depth", {RM_UINT16, RM_SHAPE(HEIGHT, WIDTH), depth}}));
}

static bool check_tracking(struct api_caller *caller) {
    struct rm_task *task = caller->task;
    struct rm_mat4 first = world_from_camera(0), right = world_from_camera(1);
    add_frame(caller, 0, rm_format(task, "{'world_from_camera': %s}", api_pose_text(task, &first)));
    if (!add_frame(caller, 1, "{}"))
        return false;
    const json_t *frame = json_array_get(json_object_get(caller->answer.summary, "frames"), 0);
    struct rm_mat4 pose = api_matrix(json_object_get(frame, "world_from_camera"));
    for (int i = 0; i < 12; i++)
        api_expect(task, "an entry of a tracked pose", pose.m[i / 4][i % 4], right.m[i / 4][i % 4],
                   0.003);
    return rm_ok(task);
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
    return api_call(caller, "PUT", "/v1/scenes/test", scene, NULL) && check_tracking(caller) &&
           api_call(caller, "GET", "/v1/scenes/test/mesh", "{'outputs': ['vertices', 'normals']}",
                    NULL) &&
           check_surface(caller, "vertices", "normals", 1500) &&
           api_call(caller, "POST", "/v1/scenes/test/render", "{'outputs': ['vertex', 'normal']}",
                    NULL) &&
           check_surface(caller, "vertex", "normal", PIXELS / 2) && check_esdf(caller);
}

const struct api_known_answer fusion_known_answer = {
    "fusion", API_CHOICES("cl_khr_int64_base_atomics"), .check = check};
