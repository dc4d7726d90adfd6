/* A wall has a point in every pixel. A plate before it has one in every second pixel each way, so
 * the wall shows between them until the occlusion filter removes it. */
#include "api/known_answers/known_answer.h"
#include "api/lidar/lidar.h"

enum { WIDTH = 43, HEIGHT = 35, PIXELS = WIDTH * HEIGHT, PLATE_FIRST = 10, PLATE_LAST = 24 };
#define FOCAL 200.0F
#define WALL_DEPTH 12.0F
#define PLATE_DEPTH 4.0F

const char *const lidar_extensions[] = {"cl_khr_int64_base_atomics",
                                        "cl_khr_int64_extended_atomics", NULL};

/* In pixels; negative outside the plate. */
static int distance_inside_plate(int pixel) {
    int u = pixel % WIDTH, v = pixel / WIDTH;
    return RM_MIN(RM_MIN(u, v) - PLATE_FIRST, PLATE_LAST - RM_MAX(u, v));
}

static bool has_plate_point(int pixel) {
    return distance_inside_plate(pixel) >= 0 && pixel % WIDTH % 2 == 0 && pixel / WIDTH % 2 == 0;
}

/* The lidar's x is ahead, y to the left and z up. The intensity is the pixel's number. */
static void place(float point[4], int pixel, float depth) {
    int u = pixel % WIDTH, v = pixel / WIDTH;
    point[0] = depth;
    point[1] = (float)(20 - u) / FOCAL * depth;
    point[2] = (float)(17 - v) / FOCAL * depth;
    point[3] = (float)pixel;
}

static bool check_projection(struct api_caller *caller, struct rm_array cloud, bool occlusion) {
    struct rm_task *task = caller->task;
    const char *params =
        rm_format(task,
                  "{'camera': {'width': %d, 'height': %d, 'K': [%g, 0, 20, 0, %g, 17, 0, 0, 1]}, "
                  "'camera_from_lidar': [0, -1, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0], 'occlusion': %s}",
                  WIDTH, HEIGHT, FOCAL, FOCAL, occlusion ? "true" : "false");
    api_call(caller, "POST", "/v1/lidar/project", params, API_PARTS({"points", cloud}));
    const float *depths = api_answered(caller, "depth", PIXELS);
    const float *intensities = api_answered(caller, "intensity", PIXELS);
    for (int i = 0; i < PIXELS && rm_ok(task); i++) {
        bool is_hidden = occlusion && distance_inside_plate(i) >= 0 && !has_plate_point(i);
        double right = has_plate_point(i) ? PLATE_DEPTH : is_hidden ? 0 : WALL_DEPTH;
        bool is_on_rim = distance_inside_plate(i) == -1 || distance_inside_plate(i) == 0;
        if (occlusion && is_on_rim && !has_plate_point(i))
            continue;
        api_expect(task, "a pixel's depth", depths[i], right, 1e-4);
        api_expect(task, "a pixel's intensity", intensities[i], is_hidden ? 0 : i, 0);
    }
    return rm_ok(task);
}

static bool check(struct api_caller *caller) {
    float(*points)[4] = rm_alloc(caller->task, (size_t)2 * PIXELS, sizeof *points);
    size_t count = 0;
    for (int i = 0; points && i < PIXELS; i++) {
        place(points[count++], i, WALL_DEPTH);
        if (has_plate_point(i))
            place(points[count++], i, PLATE_DEPTH);
    }
    struct rm_array cloud = {RM_FLOAT32, RM_SHAPE(count, 4), points};
    return check_projection(caller, cloud, false) && check_projection(caller, cloud, true);
}

const struct api_known_answer lidar_known_answer = {"lidar", lidar_extensions, .check = check};
