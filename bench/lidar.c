/* A scan from host memory to its filled pixels in host memory. The scan is KITTI's where the real
 * data is at hand, and else a generated one of the same size. */
#include "tests/reference/lidar.h"
#include "bench/scan.h"
#include "tests/reference/random.h"

#define SPARSE (1 << LIDAR_PIXELS | 1 << LIDAR_DEPTHS | 1 << LIDAR_INTENSITIES)

struct scene {
    struct rm_lidar_sweep sweep;
    struct rm_lidar_camera camera;
    const char *params;
    double *expected; /* depth, from the twin */
    struct rm_lidar_result result;
    struct rm_image_sink depth;
};

static const struct rm_depth_range depths = {0.1, INFINITY};

/* Further copies are scattered by a few centimetres, as accumulated sweeps would be. */
static bool make_scene(struct bench *bench, size_t copies, struct scene *scene) {
    struct rm_task *task = bench_task(bench);
    size_t floats = 4 * BENCH_SCAN_POINTS, pixels = KITTI_WIDTH * KITTI_HEIGHT,
           status_counts[LIDAR_STATUSES];
    float *records = rm_alloc(task, copies * floats, sizeof *records);
    int32_t *index = rm_alloc(task, pixels, sizeof *index);
    *scene = (struct scene){
        .sweep.cloud = {records, copies * BENCH_SCAN_POINTS, 1, .record = {4, 0, 1, 2, 3}},
        .camera = bench_kitti_camera(),
        .expected = rm_alloc(task, pixels, sizeof(double)),
        .depth.data = rm_alloc(task, pixels, sizeof(float)),
        .params = rm_format(
            task,
            "{\"layout\":\"kitti\",\"outputs\":[\"pixels\",\"pixel_depth\",\"pixel_intensity\"],"
            "\"camera_from_lidar\":[%g,%g,%g,%g,%g,%g,%g],\"camera\":{\"width\":%d,"
            "\"height\":%d,\"K\":[%.4f,0,%.4f,0,%.4f,%.4f,0,0,1]}}",
            KITTI_POSE, KITTI_WIDTH, KITTI_HEIGHT, KITTI_FOCAL, KITTI_CENTRE_U, KITTI_FOCAL,
            KITTI_CENTRE_V)};
    if (!rm_ok(task))
        return false;
    bench_scan(bench, records);
    struct random random = random_seeded(1);
    for (size_t i = floats; i < copies * floats; i++)
        records[i] = records[i % floats] + (float)random_between(&random, -0.05, 0.05);
    twin_project(&scene->sweep.cloud, &scene->camera, depths, index, scene->expected,
                 status_counts);
    return rm_ok(task);
}

static bool project(struct rm_task *task, struct scene *scene, unsigned lists,
                    struct rm_image_sink *depth) {
    struct rm_lidar_points points;
    struct rm_lidar_zbuffer zbuffer;
    return rm_lidar_upload(task, &scene->sweep, 1, &points) &&
           rm_lidar_project(task, &points, &scene->camera, depths, lists, &zbuffer) &&
           rm_lidar_images(task, &zbuffer, depth, NULL, NULL) &&
           rm_lidar_collect(task, &zbuffer, &scene->result);
}

static bool project_sparse(struct rm_task *task, size_t index, void *scene) {
    (void)index;
    return project(task, scene, SPARSE, NULL);
}

static bool project_dense(struct rm_task *task, size_t index, void *scene) {
    (void)index;
    return project(task, scene, 0, &((struct scene *)scene)->depth);
}

/* `pixels` is NULL for a whole image. Float32 moves a few points that are on a pixel's edge. */
static bool check_depths(struct rm_task *task, const struct scene *scene, const int32_t *pixels,
                         const float *found, size_t count) {
    size_t filled = 0, right = 0, wrong = 0;
    for (size_t i = 0; i < KITTI_WIDTH * KITTI_HEIGHT; i++)
        filled += scene->expected[i] > 0;
    for (size_t i = 0; i < count; i++) {
        size_t pixel = pixels ? (size_t)pixels[i] : i;
        bool agrees =
            pixel < KITTI_WIDTH * KITTI_HEIGHT && fabs(found[i] - scene->expected[pixel]) < 1e-4;
        right += agrees && found[i] > 0;
        wrong += !agrees;
    }
    return (wrong <= filled / 1000 && right >= filled - filled / 1000) ||
           rm_fail(task, RM_INTERNAL, "of %zu filled pixels, %zu are right and %zu wrong", filled,
                   right, wrong);
}

static bool check_sparse(struct rm_task *task, void *context) {
    const struct rm_lidar_result *result = &((struct scene *)context)->result;
    return check_depths(task, context, result->lists[LIDAR_PIXELS], result->lists[LIDAR_DEPTHS],
                        result->filled_pixels);
}

static bool check_dense(struct rm_task *task, void *context) {
    return check_depths(task, context, NULL, ((struct scene *)context)->depth.data,
                        KITTI_WIDTH * KITTI_HEIGHT);
}

static struct bench_request request(size_t index, void *context) {
    (void)index;
    const struct scene *scene = context;
    const struct rm_cloud *cloud = &scene->sweep.cloud;
    return (struct bench_request){"POST",
                                  "/v1/lidar/project",
                                  scene->params,
                                  {{.file = {cloud->records, rm_cloud_bytes(cloud)}}}};
}

static bool check_answer(struct rm_task *task, const struct api_bundle *answer, void *scene) {
    size_t count = (size_t)json_integer_value(json_object_get(answer->summary, "filled_pixels"));
    const int32_t *pixels = api_bundle_expect(task, answer, "pixels", RM_INT32, count);
    const float *found = api_bundle_expect(task, answer, "pixel_depth", RM_FLOAT32, count);
    return pixels && found && check_depths(task, scene, pixels, found, count);
}

static bool time_larger(struct bench *bench, const char *name, size_t copies, const char *base) {
    struct scene scene;
    return !bench_wants(bench, name) ||
           (make_scene(bench, copies, &scene) &&
            bench_engine(bench, &(struct bench_engine){{name, .base = base, .context = &scene},
                                                       .call = project_sparse,
                                                       .check = check_sparse}));
}

static struct bench_request one_point(size_t index, void *context) {
    (void)index;
    (void)context;
    static const float point[] = {2, 4, 2, 1};
    return (struct bench_request){
        "POST",
        "/v1/lidar/project",
        "{\"layout\":\"kitti\",\"outputs\":[\"pixels\"],\"camera_from_lidar\":[0,0,0,0,0,0,1],"
        "\"camera\":{\"width\":4,\"height\":4,\"K\":[1,0,0,0,1,0,0,0,1]}}",
        {{.file = {(const uint8_t *)point, sizeof point}}}};
}

static bool check_one_point(struct rm_task *task, const struct api_bundle *answer, void *context) {
    (void)context;
    const int32_t *pixel = api_bundle_expect(task, answer, "pixels", RM_INT32, 1);
    return pixel &&
           (*pixel == 2 * 4 + 1 || rm_fail(task, RM_INTERNAL, "it fell on pixel %d", *pixel));
}

static bool time_trivial_job(struct bench *bench) {
    return bench_http(bench, &(struct bench_http){{"lidar/trivial", .target_ms = 0.2},
                                                  .call = one_point,
                                                  .check = check_one_point,
                                                  .clients = 8,
                                                  .target_per_second = 25000});
}

BENCH_JOB(lidar) {
    struct scene scene;
    if (!make_scene(bench, 1, &scene))
        return false;
    struct bench_engine sparse = {
        {"lidar/scan", 0.15, .context = &scene}, .call = project_sparse, .check = check_sparse};
    struct bench_engine dense = {
        {"lidar/depth-image", .context = &scene}, .call = project_dense, .check = check_dense};
    struct bench_http http = {{"lidar/scan", 1.0, .context = &scene},
                              .call = request,
                              .check = check_answer,
                              .also_zstd = true,
                              .clients = 8,
                              .target_per_second = 5000};
    return bench_engine(bench, &sparse) && bench_http(bench, &http) &&
           bench_engine(bench, &dense) && time_larger(bench, "lidar/scan-x10", 10, "lidar/scan") &&
           time_trivial_job(bench);
}
