/* Fusing a frame. Its kernels are queued together, with one wait at the end: those that change the
 * map do nothing if those that list blocks ran out of room. Then the table grows, and all run
 * again.
 */
#include "compute/fusion/map.h"

#define TILES_PER_RADIAN 64
#define MAX_TILE_SIDE 16
#define FREE_REACH_CELLS 256
#define RAY_GROUP_SIDE 8
/* For pose_slack. Angles are radians. */
#define LEAST_POSE_SLACK 0.025
#define SLACK_TURNS 3
#define MAX_TURN 0.05
#define POOR_FIT 0.2

struct fusing {
    struct rm_map *map;
    const struct rm_integration *integration;
    struct rm_depth_frame *frame;
    bool is_scan;
    struct rm_map_place place;
    struct fusion_sight sight;
    const struct rm_buffer *image; /* as kernels/fusion/sight.h describes it */
    struct rm_buffer *extents, *findings;
};

/* Rays two voxels apart at the greatest depth cross every block that holds much of the surface. */
static int pixel_stride(const struct rm_map *map, const struct rm_depth_frame *frame) {
    double focal = fmin(fabs(frame->camera.fx), fabs(frame->camera.fy));
    return (int)fmin(fmax(2 * map->voxel_size * focal / frame->settings->max_depth, 1), 8);
}

/* How far a column of the pose has moved since the last frame. */
static double change_of(const struct fusing *fusing, int column) {
    return rm_vec3_length(
        rm_vec3_subtract(rm_mat4_column(&fusing->integration->world_from_camera, column),
                         rm_mat4_column(&fusing->map->history.last_pose, column)));
}

/* A pose that is late, or a rolling shutter, misplaces readings by a few times the camera's turn
 * between frames. That counts as far as the last frame's fit shows it. */
static double pose_slack(const struct rm_map *map, double turn) {
    return LEAST_POSE_SLACK +
           SLACK_TURNS * fmin(turn, MAX_TURN) * fmin(map->history.misfit / POOR_FIT, 1);
}

static void describe_sight(struct fusing *fusing) {
    const struct rm_integration *integration = fusing->integration;
    const struct rm_depth_frame *frame = fusing->frame;
    const struct rm_map *map = fusing->map;
    struct rm_mat4 forward =
        rm_mat4_multiply(&fusing->place.grid_from_world, &integration->world_from_camera);
    struct rm_mat4 backward = rm_mat4_inverse(&forward);
    double turn = fmax(change_of(fusing, 0), change_of(fusing, 2));
    struct fusion_sight *sight = &fusing->sight;
    *sight = (struct fusion_sight){.camera = rm_kernel_sensor(&frame->camera),
                                   .grid_from_camera = rm_kernel_affine(&forward),
                                   .camera_from_grid = rm_kernel_affine(&backward),
                                   .max_depth = frame->settings->max_depth,
                                   .typical_depth = frame->settings->typical_depth,
                                   .free_reach =
                                       ldexp(FREE_REACH_CELLS * map->voxel_size, map->cell_shift),
                                   .turn = turn,
                                   .pose_slack = pose_slack(map, turn),
                                   .travel = fmin(change_of(fusing, 3), frame->settings->max_depth),
                                   .pixel_stride = fusing->is_scan ? 1 : pixel_stride(map, frame),
                                   .phase = integration->frame_number * 11,
                                   .averages_only = integration->averages_only};
    /* A lidar has no rolling shutter, and its noise does not grow with the range. */
    if (fusing->is_scan)
        sight->camera.noise_growth = 0;
    else
        sight->sweep = integration->sweep;
    for (int axis = 0; axis < 2; axis++) {
        double focal = fabs(axis ? frame->camera.fy : frame->camera.fx);
        sight->tile[axis] = (int)fmin(fmax(round(focal / TILES_PER_RADIAN), 1), MAX_TILE_SIDE);
        sight->tiles[axis] =
            (int)rm_divide_up(axis ? frame->camera.height : frame->camera.width, sight->tile[axis]);
    }
}

static void make_scratch(struct rm_task *task, struct fusing *fusing) {
    const struct rm_depth_frame *frame = fusing->frame;
    size_t tiles = (size_t)fusing->sight.tiles[0] * fusing->sight.tiles[1];
    fusing->extents = rm_scratch(task, tiles, 4 * sizeof(float));
    fusing->findings = rm_scratch(task, tiles, 4 * sizeof(float));
    fusing->image = frame->metres;
    if (!fusing->is_scan)
        return;
    fusing->image = rm_scratch(task, rm_pixel_count(&frame->camera), 4 * sizeof(float));
    RM_LAUNCH(task, "fusion_scan_planes", rm_fusion_pixels(&frame->camera),
              RM_BUFFER(frame->metres), RM_VALUE(fusing->sight.camera), RM_BUFFER(fusing->image));
}

#define LISTING_ARGUMENTS(fusing, table)                                                           \
    RM_VALUE(((struct fusion_visit){(fusing)->map->visits, (table)->count, (table)->capacity})),   \
        RM_BUFFER((table)->slots), RM_BUFFER((table)->pools[RM_POOL_KEYS]),                        \
        RM_BUFFER((table)->listed_slots)
#define LISTED_ARGUMENTS(fusing, table)                                                            \
    RM_BUFFER((table)->slots), RM_BUFFER((table)->listed_slots), RM_BUFFER((fusing)->frame->report)

static void list_blocks(struct rm_task *task, const struct fusing *fusing) {
    const struct rm_map *map = fusing->map;
    const struct fusion_sight *sight = &fusing->sight;
    size_t tiles = (size_t)sight->tiles[0] * sight->tiles[1];
    size_t group = rm_task_device(task)->gpu_shaped ? FUSION_SURVEY_GROUP : 1;
    RM_LAUNCH(task, "fusion_survey", rm_grid1(tiles * group, group),
              RM_BUFFER(fusing->frame->metres), RM_MAP_ARGUMENTS(map, &fusing->place),
              RM_SPACE_ARGUMENTS(map, &fusing->place), RM_VALUE(*sight), RM_BUFFER(fusing->extents),
              RM_BUFFER(fusing->frame->report));
    size_t columns =
        RM_MAX(rm_divide_up(sight->camera.width, sight->pixel_stride), (size_t)sight->tiles[0]);
    size_t rows = fusing->integration->space_only
                      ? 0
                      : rm_divide_up(sight->camera.height, sight->pixel_stride);
    size_t tile_rows =
        RAY_GROUP_SIDE * rm_divide_up((FUSION_RAY_PARTS + 1) * tiles, RAY_GROUP_SIDE * columns);
    RM_LAUNCH(
        task, "fusion_list", rm_grid2(columns, tile_rows + rows, RAY_GROUP_SIDE, RAY_GROUP_SIDE),
        RM_BUFFER(fusing->image), RM_VALUE(*sight), RM_INT(tile_rows), RM_BUFFER(fusing->extents),
        RM_BUFFER(fusing->findings), RM_BUFFER(fusing->frame->report), RM_VALUE(fusing->place.grid),
        LISTING_ARGUMENTS(fusing, &map->surface), RM_VALUE(fusing->place.space),
        LISTING_ARGUMENTS(fusing, &map->space));
}

static double tick_of(const struct fusing *fusing) {
    const struct rm_map *map = fusing->map;
    if (map->decay == 0)
        return map->history.tick;
    return fmax(floor(fusing->integration->time / map->decay * FUSION_DECAY_TICKS),
                map->history.tick);
}

static void decay(struct rm_task *task, const struct fusing *fusing,
                  const struct rm_block_table *table) {
    const struct rm_map_history *history = &fusing->map->history;
    if (!(tick_of(fusing) > history->tick))
        return;
    size_t slabs = table->count * FUSION_BLOCK_SLABS;
    RM_LAUNCH(task, "fusion_decay", rm_fusion_items(slabs), RM_BUFFER(fusing->frame->report),
              RM_INT(slabs), RM_INT(fmin(tick_of(fusing) - history->tick, FUSION_WHOLE_LIFE)),
              RM_UINT(history->version + 1), RM_BUFFER(table->pools[RM_POOL_LIVES]),
              RM_BUFFER(table->pools[RM_POOL_VOXELS]), RM_BUFFER(table->pools[RM_POOL_COLORS]),
              RM_BUFFER(table->pools[RM_POOL_STAMPS]));
}

static void update_blocks(struct rm_task *task, const struct fusing *fusing) {
    const struct rm_integration *integration = fusing->integration;
    const struct rm_block_table *table = &fusing->map->surface, *space = &fusing->map->space;
    size_t units = rm_task_device(task)->compute_units, space_groups = 2 * units,
           groups = 8 * units;
    struct rm_buffer *const *pools = table->pools;
    const struct rm_buffer *colors = fusing->frame->colors;
    struct fusion_vote vote = {integration->frames, integration->max_weight,
                               fusing->map->history.version + 1};
    RM_LAUNCH(task, fusing->is_scan ? "fusion_integrate_scan" : "fusion_integrate",
              rm_fusion_groups(task, space_groups + groups), RM_BUFFER(fusing->image),
              RM_BUFFER(fusing->findings), RM_BUFFER(colors), RM_VALUE(fusing->sight),
              RM_VALUE(vote), RM_VALUE(fusing->place.grid), LISTED_ARGUMENTS(fusing, table),
              RM_BUFFER(pools[RM_POOL_VOXELS]),
              RM_BUFFER(integration->averages_only ? NULL : pools[RM_POOL_COLORS]),
              RM_BUFFER(pools[RM_POOL_DOUBTS]), RM_BUFFER(pools[RM_POOL_LIVES]),
              RM_BUFFER(pools[RM_POOL_STAMPS]), RM_VALUE(fusing->place.space),
              RM_BUFFER(space->slots), RM_BUFFER(space->listed_slots),
              RM_BUFFER(space->pools[RM_POOL_LIVES]), RM_INT(space_groups));
    if (integration->averages_only && colors)
        RM_LAUNCH(task, "fusion_paint_evenly", rm_fusion_groups(task, groups),
                  RM_BUFFER(fusing->frame->metres), RM_BUFFER(colors), RM_VALUE(fusing->sight),
                  RM_UINT(vote.version), RM_VALUE(fusing->place.grid),
                  LISTED_ARGUMENTS(fusing, table), RM_BUFFER(pools[RM_POOL_COLORS]),
                  RM_BUFFER(pools[RM_POOL_STAMPS]));
}

static bool try_to_fuse(struct rm_task *task, const struct fusing *fusing) {
    struct rm_map *map = fusing->map;
    list_blocks(task, fusing);
    map->visits++;
    if (!fusing->integration->space_only) {
        decay(task, fusing, &map->surface);
        decay(task, fusing, &map->space);
    }
    update_blocks(task, fusing);
    return rm_depth_read_report(task, fusing->frame);
}

static bool fuse_and_grow(struct rm_task *task, struct fusing *fusing) {
    struct rm_map *map = fusing->map;
    const struct fusion_report *report = fusing->frame->reported;
    while (rm_ok(task)) {
        map->damaged = true;
        if (!try_to_fuse(task, fusing))
            return false;
        bool overflowed = report->surface.overflowed || report->space.overflowed;
        if (overflowed &&
            !(rm_table_index(task, &map->surface) && rm_table_index(task, &map->space)))
            return false;
        map->damaged = false;
        if (!overflowed) {
            map->surface.count += report->surface.added;
            map->space.count += report->space.added;
            return true;
        }
        rm_table_grow(task, report->surface.overflowed ? &map->surface : &map->space);
        fusing->place =
            rm_map_place(map, rm_mat4_column(&fusing->integration->world_from_camera, 3));
    }
    return false;
}

static void remember(const struct fusing *fusing, struct rm_map_history *history) {
    const struct fusion_report *report = fusing->frame->reported;
    double near = report->tiles_near_surfaces;
    history->misfit = near / fmax(near + report->tiles_on_surfaces, 1);
    history->tick = tick_of(fusing);
    history->last_pose = fusing->integration->world_from_camera;
    history->version++;
}

bool rm_map_fuse(struct rm_task *task, struct rm_map *map,
                 const struct rm_integration *integration) {
    if (!integration->averages_only && !rm_map_prune(task, map))
        return false;
    struct fusing fusing = {
        .map = map,
        .integration = integration,
        .frame = integration->frame,
        .is_scan = integration->frame->camera.model == SENSOR_SPHERICAL,
        .place = rm_map_place(map, rm_mat4_column(&integration->world_from_camera, 3))};
    describe_sight(&fusing);
    make_scratch(task, &fusing);
    bool first_colors = integration->frame->colors && !rm_map_colors(map);
    if (first_colors)
        rm_table_add_pool(task, &map->surface, RM_POOL_COLORS);
    if (!fuse_and_grow(task, &fusing)) {
        if (first_colors) {
            rm_buffer_retire(task, map->surface.pools[RM_POOL_COLORS]);
            map->surface.pools[RM_POOL_COLORS] = NULL;
        }
        return false;
    }
    if (integration->space_only)
        return true;
    remember(&fusing, &map->history);
    /* Earlier meshes had no colours. */
    if (first_colors)
        map->history.oldest_version = map->history.version;
    return true;
}
