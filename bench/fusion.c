/* VGA frames from host memory into a scene, until each is fused and has its pose. The frames are
 * TUM's fr1_xyz where the real data is at hand, and else a generated room's. */
#include "bench/fusion.h"

#include "api/formats/registry.h"
#include "api/fusion/binding.h"
#include "compute/fusion/mesh.h"
#include "tests/reference/fusion/room.h"

#include <stdlib.h>
#include <string.h>

#define TUM "depth/tum_fr1_xyz/"
#define SETTINGS                                                                                   \
    "{\"camera\":{\"width\":640,\"height\":480,\"K\":[517.3,0,318.6,0,516.5,255.3,0,0,1]},"        \
    "\"depth_scale\":5000"
/* From the true last pose, with no alignment but of the first. */
#define MAX_DRIFT_METRES 0.04

struct run {
    const struct recording *recording;
    struct rm_scene_settings settings;
    bool poses_known, has_color;
    int copies; /* of the whole recording that are fused elsewhere first */
    const char *creation;
    struct rm_scene *scene;
    struct rm_frame staged; /* the next frame, in memory such as a request's body has */
    struct rm_mesh mesh;
};

/* The lines of a text file of the recording, less comments. NULL if it is not there. */
static char *read_rows(struct bench *bench, const char *path) {
    struct rm_bytes file;
    if (!bench_read_data(bench, path, &file))
        return NULL;
    char *text = rm_format(bench_task(bench), "%.*s", (int)file.size, (const char *)file.data);
    while (text && *text == '#')
        text = strchr(text, '\n') + 1;
    return text;
}

static bool read_tum(struct bench *bench, struct recording *recording) {
    struct rm_task *task = bench_task(bench);
    char *list = read_rows(bench, TUM "depth.txt"),
         *truth = read_rows(bench, TUM "groundtruth.txt");
    double row[8] = {0};
    struct rm_mat4 first_from_world;
    for (int i = 0; i < FRAMES; i++) {
        if (!list || !truth)
            return false;
        double time = strtod(list, &list);
        struct rm_bytes file;
        struct image image;
        const char *path = rm_format(task, TUM "%s", strsep(&list, "\n") + 1);
        if (!path || !bench_read_data(bench, path, &file) ||
            !read_image(task, file, path, IMAGE_DEPTH, &image))
            return false;
        recording->depth[i] = image_at(&image, 0);
        while (row[0] < time && *truth)
            for (int k = 0; k < 8; k++)
                row[k] = strtod(truth, &truth);
        struct rm_mat4 pose = rm_mat4_from_pose7(row + 1);
        if (i == 0)
            first_from_world = rm_mat4_inverse(&pose);
        recording->poses[i] = rm_mat4_multiply(&first_from_world, &pose);
    }
    return true;
}

static void generate(struct rm_task *task, const struct rm_depth_settings *settings,
                     struct recording *recording) {
    for (int i = 0; i < FRAMES; i++) {
        recording->poses[i] = room_pose(i);
        recording->depth[i] = (struct rm_array){RM_UINT16, RM_SHAPE(HEIGHT, WIDTH),
                                                rm_alloc(task, WIDTH * HEIGHT, sizeof(uint16_t))};
        if (rm_ok(task))
            room_photograph(&settings->camera, &recording->poses[i], NULL, settings->depth_scale,
                            recording->depth[i].data);
    }
}

/* All go in one block, so that they take none of the pinned memory that the timed calls need. */
static bool gather_frames(struct rm_task *task, struct recording *recording) {
    uint16_t(*block)[WIDTH * HEIGHT] = rm_alloc(task, FRAMES, sizeof *block);
    for (int i = 0; i < FRAMES && block; i++) {
        memcpy(block[i], recording->depth[i].data, sizeof *block);
        rm_free(task, recording->depth[i].data);
        recording->depth[i].data = block[i];
    }
    return rm_ok(task);
}

/* The recording has no photos, so they are painted on its depths. */
static bool stage(struct rm_task *task, struct run *run, size_t frame) {
    const struct rm_depth_settings *settings = &run->settings.depth;
    struct rm_array depth = run->recording->depth[frame];
    void *readings = rm_alloc(task, WIDTH * HEIGHT, sizeof(uint16_t));
    uint8_t *color = run->has_color ? rm_alloc(task, WIDTH * HEIGHT, 3) : NULL;
    if (!rm_ok(task))
        return false;
    if (color)
        room_paint(&settings->camera, &run->recording->poses[frame], depth.data,
                   settings->depth_scale, color);
    depth.data = memcpy(readings, depth.data, rm_array_bytes(&depth));
    run->staged = (struct rm_frame){.depth = depth, .color = color};
    return true;
}

static bool fuse_at(struct rm_task *task, struct run *run, size_t frame, double shift) {
    struct rm_mark mark = rm_mark_of(task);
    struct rm_mat4 pose = run->recording->poses[frame];
    pose.m[0][3] += shift;
    if (!stage(task, run, frame))
        return false;
    struct rm_frame staged = run->staged;
    staged.world_from_camera = &pose;
    return rm_scene_add(task, run->scene, &staged, NULL) && rm_release_since(task, mark);
}

/* Starting with a tracked frame in a scene of its own compiles the kernels. */
static bool start_scene(struct rm_task *task, struct run *run) {
    for (int pass = 0; pass < 2 && rm_ok(task); pass++) {
        rm_scene_free(run->scene);
        run->scene = rm_scene_new(task, &run->settings);
        for (int i = 0; i < 2 && !pass && rm_ok(task); i++)
            rm_scene_add(task, run->scene, &(struct rm_frame){.depth = run->recording->depth[i]},
                         NULL);
    }
    for (int copy = 1; copy <= run->copies; copy++)
        for (size_t frame = 0; frame < FRAMES && rm_ok(task); frame += 8)
            fuse_at(task, run, frame, 10.0 * copy);
    return rm_ok(task) && fuse_at(task, run, 0, 0);
}

static bool stage_frame(struct rm_task *task, size_t index, void *context) {
    struct run *run = context;
    if (index == 0 && !start_scene(task, run))
        return false;
    return stage(task, run, index + 1);
}

static bool add_frame(struct rm_task *task, size_t index, void *context) {
    const struct run *run = context;
    struct rm_frame frame = run->staged;
    frame.world_from_camera = run->poses_known ? &run->recording->poses[index + 1] : NULL;
    return rm_scene_add(task, run->scene, &frame, NULL);
}

static bool check_pose(struct rm_task *task, const struct run *run, const struct rm_mat4 *found) {
    double drift = rm_vec3_length(rm_vec3_subtract(
        rm_mat4_column(found, 3), rm_mat4_column(&run->recording->poses[FRAMES - 1], 3)));
    return drift < MAX_DRIFT_METRES ||
           rm_fail(task, RM_INTERNAL, "the last pose is %.3f m from the true one", drift);
}

/* The model, seen from the last pose, must show the last frame. */
static bool check_scene(struct rm_task *task, void *context) {
    const struct run *run = context;
    struct rm_map_view view = {run->settings.depth.camera, rm_scene_pose(run->scene),
                               .min_depth = 0.2, .max_depth = 4};
    struct rm_array model;
    if (!check_pose(task, run, &view.world_from_camera) ||
        !rm_map_view_cast(task, &run->scene->map, &view) ||
        !rm_map_view_fetch(task, NULL, &view, FUSION_DEPTH, &model) || !rm_finish(task))
        return false;
    const uint16_t *frame = run->recording->depth[FRAMES - 1].data;
    size_t alike = 0;
    for (size_t i = 0; i < WIDTH * HEIGHT; i++)
        alike += frame[i] && fabs(frame[i] / run->settings.depth.depth_scale -
                                  ((const float *)model.data)[i]) < 2 * run->settings.voxel_size;
    return (alike > WIDTH * HEIGHT / 2 && !run->scene->history.lost_count) ||
           rm_fail(task, RM_INTERNAL,
                   "%zu frames were lost, and the model shows %zu pixels of the last",
                   run->scene->history.lost_count, alike);
}

static bool extract_mesh(struct rm_task *task, size_t index, void *context) {
    (void)index;
    struct run *run = context;
    struct rm_array part;
    rm_mesh_extract(task, &run->scene->map, &(struct rm_mesh_request){.wanted = {true, true, true}},
                    &run->mesh);
    for (int i = 0; i < RM_COLORS && rm_ok(task); i++)
        rm_mesh_fetch(task, &run->mesh, i, &part);
    return rm_ok(task);
}

/* A sheet of triangles has about two for each vertex. */
static bool check_mesh(struct rm_task *task, void *context) {
    const struct rm_mesh *mesh = &((const struct run *)context)->mesh;
    return (mesh->vertex_count > 10000 && 2 * mesh->triangle_count > 3 * mesh->vertex_count) ||
           rm_fail(task, RM_INTERNAL, "the mesh has %zu vertices and %zu triangles",
                   mesh->vertex_count, mesh->triangle_count);
}

static bool time_frames(struct bench *bench, struct run run, struct bench_row row) {
    row.calls = FRAMES - 1;
    row.context = &run;
    bool timed =
        bench_engine(bench, &(struct bench_engine){row, stage_frame, add_frame, check_scene});
    rm_scene_free(run.scene);
    return timed;
}

static bool time_mesh(struct bench *bench, struct run run) {
    struct rm_task *task = bench_task(bench);
    if (!bench_wants(bench, "fusion/mesh"))
        return true;
    start_scene(task, &run);
    for (size_t frame = 1; frame < FRAMES && rm_ok(task); frame++)
        fuse_at(task, &run, frame, 0);
    bool timed =
        rm_ok(task) && bench_engine(bench, &(struct bench_engine){{"fusion/mesh", .context = &run},
                                                                  .call = extract_mesh,
                                                                  .check = check_mesh});
    rm_scene_free(run.scene);
    return timed;
}

static struct bench_request frame_request(size_t index, void *context) {
    const struct run *run = context;
    return (struct bench_request){"POST", "/v1/scenes/bench/frames",
                                  .inputs = {{.array = run->recording->depth[index + 1]}}};
}

static bool create_over_http(struct bench *bench, size_t index, void *context) {
    const struct run *run = context;
    struct bench_request creation = {"PUT", "/v1/scenes/bench", .params = run->creation};
    struct bench_request first = {"POST", "/v1/scenes/bench/frames",
                                  .inputs = {{.array = run->recording->depth[0]}}};
    return index > 0 || (bench_send(bench, creation, NULL) && bench_send(bench, first, NULL));
}

static bool check_answer(struct rm_task *task, const struct api_bundle *answer, void *run) {
    const json_t *frame = json_array_get(json_object_get(answer->summary, "frames"), 0);
    struct rm_mat4 pose = api_matrix(json_object_get(frame, "world_from_camera"));
    return (api_is(frame, "status", "tracked") ||
            rm_fail(task, RM_INTERNAL, "the last frame was not tracked")) &&
           check_pose(task, run, &pose);
}

static bool time_http(struct bench *bench, struct run run, const char *name, double target_ms,
                      const char *creation) {
    run.creation = creation;
    return bench_http(bench,
                      &(struct bench_http){{name, target_ms, .calls = FRAMES - 1, .context = &run},
                                           .prepare = create_over_http,
                                           .call = frame_request,
                                           .check = check_answer});
}

static bool read_settings(struct rm_task *task, const char *text,
                          struct rm_scene_settings *settings) {
    json_t *given = json_loads(text, 0, NULL);
    json_decref(fusion_read_scene_settings(task, given, settings));
    json_decref(given);
    return rm_ok(task);
}

BENCH_JOB(fusion) {
    struct rm_task *task = bench_task(bench);
    struct recording *recording = rm_alloc(task, 1, sizeof *recording);
    struct run tracked = {.recording = recording},
               known = {.recording = recording, .poses_known = true};
    if (!read_settings(task, SETTINGS "}", &tracked.settings) ||
        !read_settings(task, SETTINGS ",\"voxel_size\":0.05}", &known.settings))
        return false;
    if (!read_tum(bench, recording))
        generate(task, &tracked.settings.depth, recording);
    struct run crowded = tracked, colored = tracked;
    colored.has_color = true;
    crowded.copies = 10;
    return gather_frames(task, recording) &&
           time_frames(bench, tracked, (struct bench_row){"fusion/tracked", .target_ms = 0.4}) &&
           time_frames(bench, colored,
                       (struct bench_row){"fusion/tracked-color", .target_ms = 0.7}) &&
           time_http(bench, tracked, "fusion/tracked", 1.3,
                     SETTINGS ",\"replace\":true,\"durable\":false}") &&
           time_http(bench, tracked, "fusion/tracked-durable", 0, SETTINGS ",\"replace\":true}") &&
           time_frames(bench, crowded,
                       (struct bench_row){"fusion/tracked-map-x10", .base = "fusion/tracked"}) &&
           time_frames(bench, known, (struct bench_row){"fusion/known-poses", .target_ms = 0.1}) &&
           time_mesh(bench, tracked) && bench_fusion_map(bench, recording, &tracked.settings);
}
