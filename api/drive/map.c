/* A drive's map: its sweeps in the world's frame, without moving things, coloured from its photos.
 * One sweep is worked on at a time, and the arrays grow in spool files. */
#include "api/drive/map.h"

#include "compute/geometry/origin.h"
#include "compute/lidar/thinning.h"

/* Wider than a depth image's, which has other sweeps' points to spare and must be right to a few
 * centimetres. */
#define MOTION_MARGIN 0.03
#define MOST_USUALLY_MOVED 0.15 /* of the points; heavy traffic gives 0.11 */

struct mapping {
    struct api_job *job;
    const struct lidar_rig *rig; /* NULL for a map without colours */
    size_t first, count, every;
    struct rm_thinning *thinning; /* or NULL */
    struct drive_window window;
    struct map_arrays arrays;
    size_t candidates; /* points that the parameters let in, before any is thinned out */
    size_t colored, moved, photos_used;
};

/* What the device finds out about a sweep's points. */
struct findings {
    struct rm_array vertices; /* in the lidar's frame at the sweep's time */
    uint8_t *moved, *colors;  /* the colours are NULL without a rig */
    float *facing;            /* 0 where no camera saw the point */
};

static bool decode(struct api_job *job) {
    if (!api_has(job->params, "motion_margin") &&
        json_object_set_new(job->params, "motion_margin", json_real(MOTION_MARGIN)))
        return rm_fail(&job->task, RM_FULL, "the server is out of memory");
    job->decoded = (void *)drive_decode_cameras(job);
    bool has_cameras = job->decoded || api_has(job->params, "rig");
    bool needs_cameras = api_boolean(job->params, "colored_only") ||
                         (job->outputs_given && api_wants(job, "colors"));
    if (needs_cameras && !has_cameras)
        return rm_fail_param(&job->task, "camera",
                             "colours need the photos' camera: give camera or cameras, send a "
                             "calibration part, or name a stored rig");
    return rm_ok(&job->task);
}

static struct api_cost cost(const struct api_job *job) {
    return (struct api_cost){.device_bytes = drive_window_bytes(job)};
}

static bool paint_from(struct mapping *map, size_t camera, const struct rm_lidar_points *points,
                       const struct rm_lidar_colors *colors) {
    struct api_job *job = map->job;
    struct rm_task *task = &job->task;
    const struct drive *drive = job->state;
    size_t own = map->window.own;
    const struct drive_photo *photo = drive_nearest_photo(
        drive, map->rig, camera, drive->times[own], api_number(job->params, "max_photo_gap"));
    if (!photo)
        return true;
    struct rm_mat4 pose = drive_photo_pose(drive, photo);
    struct rm_lidar_camera mounted = lidar_seeing_behind(&map->rig->cameras[camera]);
    struct rm_lidar_camera placed = drive_camera_on(drive, own, &mounted, &pose);
    struct rm_lidar_filters filters = lidar_filters(job->params);
    struct rm_mark mark = rm_mark_of(task);
    struct rm_lidar_zbuffer zbuffer;
    struct image image;
    map->photos_used++;
    return drive_read_photo(job, photo, &placed.camera, IMAGE_PHOTO, &image) &&
           rm_lidar_project(task, points, &placed, (struct rm_depth_range){0, INFINITY}, 0,
                            &zbuffer) &&
           rm_lidar_occlude(task, &zbuffer, filters.max_gap, filters.occlusion_margin) &&
           rm_lidar_locate(task, &zbuffer, filters.occlusion_margin,
                           (struct rm_point_outputs){.colors = colors, .photo = image.pixels}) &&
           rm_release_since(task, mark);
}

static bool examine(struct mapping *map, struct findings *found) {
    struct rm_task *task = &map->job->task;
    const struct drive_window *window = &map->window;
    const struct rm_lidar_sweep *own = &window->sweeps[window->own - window->first];
    size_t count = own->cloud.count;
    struct rm_lidar_points points;
    struct rm_lidar_colors colors;
    *found = (struct findings){.moved = rm_alloc(task, count, 1)};
    if (!rm_lidar_find_moved(task, &window->accumulation, found->moved) ||
        !rm_lidar_upload(task, own, 1, &points))
        return false;
    if (map->rig && count && rm_lidar_colors_start(task, &points, &colors)) {
        for (size_t camera = 0; camera < map->rig->count && rm_ok(task); camera++)
            paint_from(map, camera, &points, &colors);
        found->colors = rm_alloc(task, count, 3);
        found->facing = rm_alloc(task, count, sizeof *found->facing);
        rm_read(task, colors.colors, 0, found->colors, 3 * count);
        rm_read(task, colors.best_facing, 0, found->facing, count * sizeof *found->facing);
    }
    return rm_lidar_vertices(task, &points, &found->vertices);
}

/* Fills in which points of the sweep go in the map, and where. */
static void select_points(struct mapping *map, const struct findings *found,
                          struct map_sweep *sweep) {
    const json_t *params = map->job->params;
    const struct rm_mat4 *pose = &((const struct drive *)map->job->state)->poses[sweep->index];
    double nearest = api_number(params, "min_range");
    double farthest = api_number_or(params, "max_range", INFINITY);
    bool colored_only = api_boolean(params, "colored_only");
    const float *vertices = found->vertices.data;
    for (size_t i = 0; i < found->vertices.shape.size[0]; i++) {
        struct rm_vec3 point = {vertices[3 * i], vertices[3 * i + 1], vertices[3 * i + 2]};
        double range = rm_vec3_length(point);
        bool colored = found->facing && found->facing[i] > 0;
        if (!(range >= nearest && range <= farthest) || (colored_only && !colored))
            continue;
        map->candidates++;
        map->moved += found->moved[i];
        point = rm_mat4_point(pose, point);
        if (found->moved[i] ||
            (map->thinning && !rm_thinning_admits(map->thinning, point, colored)))
            continue;
        map->colored += colored;
        sweep->vertices[sweep->count] = point;
        sweep->kept[sweep->count++] = (uint32_t)i;
    }
}

static bool add_sweep(struct mapping *map, size_t index) {
    struct api_job *job = map->job;
    size_t points = ((const struct drive *)job->state)->sweeps[index].points;
    struct map_sweep sweep = {index, .kept = rm_alloc(&job->task, points, sizeof *sweep.kept),
                              .vertices = rm_alloc(&job->task, points, sizeof *sweep.vertices)};
    struct findings found;
    bool examined = drive_window_open(job, index, &map->window) && examine(map, &found);
    drive_window_close(job, &map->window);
    if (!examined)
        return false;
    select_points(map, &found, &sweep);
    sweep.colors = found.colors;
    return map_arrays_add(job, &map->arrays, &sweep);
}

static bool choose_sweeps(struct mapping *map) {
    struct api_job *job = map->job;
    size_t held = ((const struct drive *)job->state)->sweep_count;
    if (!held) {
        api_warn(job, "the map is empty, since the drive has no sweeps");
        return true;
    }
    size_t last = (size_t)api_number_or(job->params, "last_sweep", (double)held - 1);
    map->first = (size_t)api_integer(job->params, "first_sweep");
    map->every = (size_t)api_integer(job->params, "every");
    if (map->first > last || last >= held)
        return rm_fail_param(&job->task, last >= held ? "last_sweep" : "first_sweep",
                             "there are no sweeps %zu to %zu: the drive's are 0 to %zu", map->first,
                             last, held - 1);
    map->count = (last - map->first) / map->every + 1;
    return true;
}

static bool is_far(const struct mapping *map) {
    const struct rm_mat4 *poses = ((const struct drive *)map->job->state)->poses;
    for (size_t i = 0; i < map->count; i++)
        if (rm_is_far(rm_mat4_column(&poses[map->first + i * map->every], 3)))
            return true;
    return false;
}

static bool report(const struct mapping *map) {
    struct api_job *job = map->job;
    size_t photos = ((const struct drive *)job->state)->photo_count;
    if ((double)map->moved > MOST_USUALLY_MOVED * (double)map->candidates)
        api_warn(job, "%.0f%% of the points were dropped as moved. " DRIVE_POSES_ARE_OFF,
                 100 * (double)map->moved / (double)map->candidates);
    for (size_t i = 0; map->rig && i < map->rig->count; i++)
        lidar_doubt_inverse(job, &map->rig->cameras[i]);
    if (map->rig && !map->photos_used)
        api_warn(job,
                 "no point has a colour: none of the drive's %zu photos is of these cameras, by "
                 "name, and within max_photo_gap of a sweep",
                 photos);
    else if (map->rig && !map->colored)
        api_warn(job,
                 "no point has a colour: the cameras see none; check the extrinsic's direction");
    else if (!map->rig && photos && api_wants(job, "colors"))
        api_warn(job, "the map has no colours; give the photos' camera, or name its rig");
    return api_report(job, "sweeps", json_integer((json_int_t)map->count)) &&
           api_report(job, "points", json_integer((json_int_t)map->arrays.count)) &&
           api_report(job, "colored", json_integer((json_int_t)map->colored)) &&
           api_report(job, "moved", json_integer((json_int_t)map->moved));
}

static bool run(struct api_job *job) {
    struct rm_task *task = &job->task;
    struct mapping *map = rm_alloc_zeroed(task, 1, sizeof *map);
    if (!map)
        return false;
    map->job = job;
    map->rig = drive_rig(job, job->decoded);
    if (!choose_sweeps(map) || (map->rig && !drive_check_cameras(job, map->rig)))
        return false;
    if (map->count && api_has(job->params, "voxel_size")) {
        size_t points = ((const struct drive *)job->state)->sweeps[map->first].points;
        map->thinning =
            rm_thinning_new(task, api_number(job->params, "voxel_size"), points * map->count);
    }
    map_arrays_start(job, &map->arrays, map->first, is_far(map) ? RM_FLOAT64 : RM_FLOAT32,
                     map->rig != NULL);
    struct rm_mark mark = rm_mark_of(task);
    for (size_t i = 0; i < map->count && rm_checkpoint(task, (double)i / (double)map->count); i++)
        if (add_sweep(map, map->first + i * map->every))
            rm_release_since(task, mark);
    return map_arrays_finish(job, &map->arrays) && report(map);
}

const struct api_operation drive_map = {
    .id = "map_drive",
    .method = "POST",
    .path = "/v1/drives/{name}/map",
    .help = "Joins the sweeps into one cloud, leaves out moving things, and colours it from the "
            "photos.",
    .access = API_READ,
    .kind = &drive_kind,
    .references = drive_rig_references,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = drive_camera_params},
            {"first_sweep", API_INTEGER, .fallback = "0", .min = 0, .max = DRIVE_MAX_ITEMS,
             .help = "The first sweep to use, counted from 0."},
            {"last_sweep", API_INTEGER, .min = 0, .max = DRIVE_MAX_ITEMS,
             .help = "The last sweep to use. The default is the drive's last."},
            {"every", API_INTEGER, .fallback = "1", .min = 1, .max = DRIVE_MAX_ITEMS,
             .help = "Use every nth sweep: 5 takes one in five."},
            {"min_range", API_NUMBER, "m", .fallback = "0", .min = 0, .max = 1e9,
             .help =
                 "Leave out points nearer than this to the lidar, such as those on the vehicle."},
            {"max_range", API_NUMBER, "m", .above_min = true, .max = 1e9,
             .help = "Leave out points farther than this from the lidar."},
            {"voxel_size", API_NUMBER, "m", .min = 1e-6, .max = 1e6,
             .help = "Thin the map: in each cube of this size, keep only the first point and the "
                     "first coloured point."},
            {"colored_only", API_BOOLEAN, .fallback = "false",
             .help = "Leave out the points that no photo shows. Otherwise they are black."},
            {"max_photo_gap", API_NUMBER, "s", .fallback = "0.25", .min = 0, .max = 1e9,
             .help = "The longest time between a sweep and a photo that colours it."},
            {.type = API_INCLUDE, .fields = drive_window_params},
            {0}},
    .inputs = drive_camera_inputs,
    .outputs =
        (const struct api_output[]){
            {"vertices", true, "float32 [points, 3] in the world's frame, or float64 far from 0."},
            {"colors", true, "uint8 [points, 3], if there is a camera."},
            {"fields", true,
             "fields/NAME, each [points]: those of the first sweep's file, then sweep and "
             "gps_time."},
            {0}},
    .formats = API_ARRAY_FORMATS | API_CLOUD_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run,
};
