/* A scene's map alone: fusing frames at their true poses, a cost map, and the mesh of the blocks
 * that the last frame changed. */
#include "bench/fusion.h"

#include "compute/fusion/frame.h"
#include "compute/fusion/map/costmap.h"
#include "compute/fusion/mesh.h"

#include <string.h>

#define PIXELS ((size_t)WIDTH * HEIGHT)
#define GREY 90

struct mapping {
    const struct recording *recording;
    const struct rm_scene_settings *settings;
    bool has_color;
    int copies; /* of the whole recording that are fused elsewhere first */
    struct rm_map map;
    struct rm_frame staged; /* the next frame, in memory such as a request's body has */
    struct rm_mesh mesh;
    struct rm_costmap costmap;
};

static bool stage(struct rm_task *task, struct mapping *run, size_t frame) {
    struct rm_array depth = run->recording->depth[frame];
    void *readings = rm_alloc(task, PIXELS, sizeof(uint16_t));
    void *color = run->has_color ? rm_alloc(task, PIXELS, 3) : NULL;
    if (!rm_ok(task))
        return false;
    depth.data = memcpy(readings, depth.data, rm_array_bytes(&depth));
    run->staged =
        (struct rm_frame){.depth = depth, .color = color ? memset(color, GREY, 3 * PIXELS) : NULL};
    return true;
}

static bool fuse_staged(struct rm_task *task, struct mapping *run, size_t frame, double shift) {
    struct rm_depth_frame prepared;
    struct rm_integration integration = {.frame = &prepared,
                                         .world_from_camera = run->recording->poses[frame],
                                         .max_weight = run->settings->max_weight,
                                         .frame_number = frame,
                                         .frames = 1};
    integration.world_from_camera.m[0][3] += shift;
    return rm_frame_prepare(task, &run->settings->depth, &run->staged, &prepared) &&
           rm_map_fuse(task, &run->map, &integration);
}

static bool fuse_at(struct rm_task *task, struct mapping *run, size_t frame, double shift) {
    struct rm_mark mark = rm_mark_of(task);
    return stage(task, run, frame) && fuse_staged(task, run, frame, shift) &&
           rm_release_since(task, mark);
}

/* A new map, of the first so many frames. */
static bool start_map(struct rm_task *task, struct mapping *run, size_t frames) {
    rm_map_close(&run->map);
    rm_map_open(task, &run->map, run->settings);
    for (int copy = 1; copy <= run->copies; copy++)
        for (size_t frame = 0; frame < FRAMES && rm_ok(task); frame += 8)
            fuse_at(task, run, frame, 10.0 * copy);
    for (size_t frame = 0; frame < frames && rm_ok(task); frame++)
        fuse_at(task, run, frame, 0);
    return rm_ok(task);
}

static bool stage_frame(struct rm_task *task, size_t index, void *run) {
    return (index > 0 || start_map(task, run, 1)) && stage(task, run, index + 1);
}

static bool fuse_frame(struct rm_task *task, size_t index, void *run) {
    return fuse_staged(task, run, index + 1, 0);
}

static bool check_map(struct rm_task *task, void *context) {
    const struct mapping *run = context;
    struct rm_mesh mesh;
    struct rm_array colors;
    if (!rm_mesh_extract(task, &run->map, &(struct rm_mesh_request){.wanted[RM_COLORS] = true},
                         &mesh) ||
        !rm_mesh_fetch(task, &mesh, RM_COLORS, &colors) || !rm_finish(task))
        return false;
    size_t painted = 0;
    for (size_t i = 0; i < mesh.vertex_count; i++)
        painted += ((const uint8_t *)colors.data)[3 * i] == GREY;
    return (mesh.vertex_count > 10000 && (2 * painted > mesh.vertex_count) == run->has_color) ||
           rm_fail(task, RM_INTERNAL, "the mesh has %zu vertices, and %zu have the frames' colour",
                   mesh.vertex_count, painted);
}

static bool time_frames(struct bench *bench, struct mapping run, const char *name) {
    struct bench_row row = {name, .calls = FRAMES - 1, .context = &run};
    bool timed =
        bench_engine(bench, &(struct bench_engine){row, stage_frame, fuse_frame, check_map});
    rm_map_close(&run.map);
    return timed;
}

static bool make_costmap(struct rm_task *task, size_t index, void *context) {
    (void)index;
    struct mapping *run = context;
    struct rm_costmap_request request = {.world_from_plan =
                                             rm_plan_frame((struct rm_vec3){0, -1, 0}),
                                         .corner = {-5, -5},
                                         .cell_size = 0.05,
                                         .size = {200, 200},
                                         .min_height = -0.3,
                                         .max_height = 0.3,
                                         .min_seen = 0.25,
                                         .inflation_radius = 0.5,
                                         .max_distance = 2};
    return rm_costmap_compute(task, &run->map, &request, &run->costmap);
}

static bool check_costmap(struct rm_task *task, void *context) {
    const struct rm_array *cells = &((const struct mapping *)context)->costmap.occupancy;
    return (memchr(cells->data, FUSION_FREE, rm_array_bytes(cells)) &&
            memchr(cells->data, FUSION_OCCUPIED, rm_array_bytes(cells))) ||
           rm_fail(task, RM_INTERNAL, "the cost map lacks free or occupied cells");
}

static bool make_patch(struct rm_task *task, size_t index, void *context) {
    (void)index;
    struct mapping *run = context;
    uint32_t since = run->map.history.version - 1;
    struct rm_array part;
    rm_mesh_extract(task, &run->map,
                    &(struct rm_mesh_request){.since = &since, .wanted = {true, true, true}},
                    &run->mesh);
    for (int i = 0; i < RM_COLORS && rm_ok(task); i++)
        rm_mesh_fetch(task, &run->mesh, i, &part);
    return rm_ok(task);
}

static bool check_patch(struct rm_task *task, void *context) {
    const struct mapping *run = context;
    return (run->mesh.triangle_count > 10000 && run->mesh.block_count < run->map.surface.count) ||
           rm_fail(task, RM_INTERNAL, "the patch has %zu triangles, in %zu of %zu blocks",
                   run->mesh.triangle_count, run->mesh.block_count, run->map.surface.count);
}

static bool time_reading(struct bench *bench, struct mapping run, struct bench_engine engine) {
    if (!bench_wants(bench, engine.row.name))
        return true;
    engine.row.context = &run;
    bool timed = start_map(bench_task(bench), &run, FRAMES) && bench_engine(bench, &engine);
    rm_map_close(&run.map);
    return timed;
}

bool bench_fusion_map(struct bench *bench, const struct recording *recording,
                      const struct rm_scene_settings *settings) {
    struct mapping plain = {.recording = recording, .settings = settings};
    struct mapping colored = plain, crowded = plain;
    colored.has_color = true;
    crowded.copies = 10;
    struct bench_engine costmap = {{.name = "fusion/costmap"}, NULL, make_costmap, check_costmap};
    struct bench_engine patch = {{.name = "fusion/patch"}, NULL, make_patch, check_patch};
    struct bench_engine crowded_patch = {
        {"fusion/patch-map-x10", .base = "fusion/patch"}, NULL, make_patch, check_patch};
    return time_frames(bench, plain, "fusion/map-frame") &&
           time_frames(bench, colored, "fusion/map-frame-color") &&
           time_reading(bench, plain, costmap) && time_reading(bench, plain, patch) &&
           time_reading(bench, crowded, crowded_patch);
}
