/* Depth frames of a drive, each from eleven sweeps of 120,000 points, in KITTI's image size. The
 * street is generated, and a car drives 7 m ahead. Over HTTP the frames come in order from a drive
 * longer than the device's cache, so each reads one new sweep from the store. */
#include "bench/bench.h"
#include "compute/lidar/accumulate.h"
#include "tests/reference/street.h"

#include <stdio.h>

enum { WIDTH = 1242, HEIGHT = 375, FOCAL = 720, CENTRE_U = 610, CENTRE_V = 173 };
enum { LASERS = 64, BEARINGS = 1875, POINTS = LASERS * BEARINGS };
enum { NEIGHBOURS = 5, WINDOW = 2 * NEIGHBOURS + 1, SWEEPS = 58, BATCH = 16, CAR_AHEAD = 7 };
#define CAMERA_POSE 0.0, -0.08, -0.27, 0.5, -0.5, 0.5, 0.5 /* tx ty tz qx qy qz qw */
#define TARGET_MS 2

struct scene {
    const float *scans; /* a metre apart, for one period of the street */
    struct rm_lidar_camera camera;
    struct rm_lidar_sweep window[WINDOW];
    struct rm_mat4 poses[WINDOW];
    struct rm_image_sink depth;
    /* Of the requests. */
    const char *dtype;
    size_t sweeps, frames, last_frame;
    char params[512];
};

static const float *scan_at(const struct scene *scene, size_t sweep) {
    return scene->scans + sweep % STREET_PERIOD * 4 * POINTS;
}

static bool make_scene(struct rm_task *task, struct scene *scene) {
    float *scans = rm_alloc(task, STREET_PERIOD * POINTS, 4 * sizeof *scans);
    *scene =
        (struct scene){scans,
                       {{WIDTH, HEIGHT, .fx = FOCAL, .fy = FOCAL, .cx = CENTRE_U, .cy = CENTRE_V},
                        rm_mat4_from_pose7((const double[]){CAMERA_POSE})},
                       .depth.data = rm_alloc(task, WIDTH * HEIGHT, sizeof(float))};
    for (size_t i = 0; rm_ok(task) && i < STREET_PERIOD; i++)
        street_scan(&(struct street_lidar){LASERS, BEARINGS, 2 * M_PI}, (double)i,
                    (double)i + CAR_AHEAD, scans + i * 4 * POINTS);
    for (size_t i = 0; rm_ok(task) && i < WINDOW; i++) {
        scene->poses[i] = rm_mat4_translation((struct rm_vec3){(double)i - NEIGHBOURS, 0, 0});
        scene->window[i] = (struct rm_lidar_sweep){
            {NULL, POINTS, 1, .record = {4, 0, 1, 2, 3}},
            .lidar_from_sweep = &scene->poses[i],
            .resident_records = rm_upload(task, scan_at(scene, i), POINTS, 4 * sizeof(float))};
    }
    return rm_finish(task);
}

/* Against the street itself. A pixel on an edge or on the distant road spans many depths. */
static bool check_frame(struct rm_task *task, const struct scene *scene, size_t sweep,
                        const struct rm_array *image, size_t first) {
    struct rm_mat4 lidar_from_camera = rm_mat4_inverse(&scene->camera.camera_from_lidar);
    struct rm_vec3 origin = rm_vec3_add(rm_mat4_column(&lidar_from_camera, 3),
                                        (struct rm_vec3){(double)sweep, 0, STREET_LIDAR_HEIGHT});
    size_t filled = 0, wrong = 0;
    for (int i = 0; i < WIDTH * HEIGHT; i++) {
        double depth = image->dtype == RM_UINT16
                           ? ((const uint16_t *)image->data)[first + i] / 256.0
                           : ((const float *)image->data)[first + i];
        if (depth == 0)
            continue;
        int column = i % WIDTH, row = i / WIDTH;
        struct rm_vec3 ray = {(double)(column - CENTRE_U) / FOCAL, (double)(row - CENTRE_V) / FOCAL,
                              1};
        double truth = street_hit(origin, rm_mat4_direction(&lidar_from_camera, ray),
                                  (double)sweep + CAR_AHEAD);
        filled++;
        wrong += !(fabs(depth - truth) < 0.05 * depth);
    }
    return (filled > 0.15 * WIDTH * HEIGHT && wrong < filled / 50) ||
           rm_fail(task, RM_INTERNAL, "of %zu filled pixels, %zu are wrong", filled, wrong);
}

static bool draw(struct rm_task *task, size_t index, void *context) {
    (void)index;
    struct scene *scene = context;
    struct rm_lidar_points points;
    struct rm_lidar_accumulation accumulation;
    struct rm_lidar_zbuffer zbuffer;
    struct rm_lidar_result result;
    return rm_lidar_upload(task, scene->window, WINDOW, &points) &&
           rm_lidar_accumulate(task, &points, scene->window, WINDOW, NEIGHBOURS,
                               (struct rm_lidar_filters){rm_radians(3), 0.03, 0.01, true},
                               &accumulation) &&
           rm_lidar_project_accumulated(task, &accumulation, &scene->camera,
                                        (struct rm_depth_range){0.1, INFINITY}, 0, &zbuffer) &&
           rm_lidar_images(task, &zbuffer, &scene->depth, NULL, NULL) &&
           rm_lidar_collect(task, &zbuffer, &result);
}

static bool check_drawn(struct rm_task *task, void *context) {
    const struct scene *scene = context;
    return check_frame(task, scene, NEIGHBOURS,
                       &(struct rm_array){RM_FLOAT32, .data = scene->depth.data}, 0);
}

/* Makes the drive that long, which costs nothing for the sweeps that it has. */
static bool extend_drive(struct bench *bench, struct scene *scene, size_t sweeps) {
    bool sent = scene->sweeps ||
                bench_send(bench, (struct bench_request){"PUT", .path = "/v1/drives/street"}, NULL);
    for (; sent && scene->sweeps < sweeps; scene->sweeps++) {
        snprintf(scene->params, sizeof scene->params, "{\"world_from_lidar\":[%zu,0,0,0,0,0,1]}",
                 scene->sweeps);
        struct rm_bytes scan = {(const uint8_t *)scan_at(scene, scene->sweeps),
                                POINTS * sizeof(float[4])};
        sent = bench_send(bench,
                          (struct bench_request){
                              "POST", "/v1/drives/street/sweeps", scene->params, {{.file = scan}}},
                          NULL);
    }
    return sent;
}

static struct bench_request request(size_t index, void *context) {
    struct scene *scene = context;
    int used =
        snprintf(scene->params, sizeof scene->params,
                 "{\"camera_from_lidar\":[%g,%g,%g,%g,%g,%g,%g],\"camera\":{\"width\":%d,"
                 "\"height\":%d,\"K\":[%d,0,%d,0,%d,%d,0,0,1]},\"dtype\":\"%s\",\"sweeps\":[",
                 CAMERA_POSE, WIDTH, HEIGHT, FOCAL, CENTRE_U, FOCAL, CENTRE_V, scene->dtype);
    for (size_t i = 0; i < scene->frames; i++) {
        scene->last_frame =
            NEIGHBOURS + (index * scene->frames + i) % (scene->sweeps - 2 * NEIGHBOURS);
        used += snprintf(scene->params + used, sizeof scene->params - (size_t)used, "%zu%s",
                         scene->last_frame, i + 1 < scene->frames ? "," : "]}");
    }
    return (struct bench_request){"POST", "/v1/drives/street/depth", .params = scene->params};
}

static bool check_answer(struct rm_task *task, const struct api_bundle *answer, void *context) {
    const struct scene *scene = context;
    const struct rm_array *depth = api_bundle_find(answer, "depth");
    if (!depth || rm_shape_count(&depth->shape) != scene->frames * WIDTH * HEIGHT)
        return rm_fail(task, RM_INTERNAL, "the answer lacks its frames");
    return check_frame(task, scene, scene->last_frame, depth, (scene->frames - 1) * WIDTH * HEIGHT);
}

static bool time_frames(struct bench *bench, struct scene *scene, struct bench_row row,
                        size_t sweeps, const char *dtype) {
    row.context = scene;
    scene->frames = row.items;
    scene->dtype = dtype;
    return !bench_wants(bench, row.name) ||
           (extend_drive(bench, scene, sweeps) &&
            bench_http(bench, &(struct bench_http){row, .call = request, .check = check_answer}));
}

BENCH_JOB(drive) {
    struct scene scene;
    struct bench_row frame = {"drive/frame", TARGET_MS, .items = 1, .context = &scene};
    struct bench_row batch = {"drive/batch-uint16", TARGET_MS, .items = BATCH};
    struct bench_row longer = {"drive/length-x10", TARGET_MS, .items = 1, .base = frame.name};
    return make_scene(bench_task(bench), &scene) &&
           bench_engine(bench, &(struct bench_engine){frame, .call = draw, .check = check_drawn}) &&
           time_frames(bench, &scene, frame, SWEEPS, "float32") &&
           time_frames(bench, &scene, batch, SWEEPS, "uint16") &&
           time_frames(bench, &scene, longer, 10 * SWEEPS, "float32");
}
