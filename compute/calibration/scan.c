#include "compute/calibration/scan.h"

#include "compute/calibration/edge_maps.h"
#include "compute/solve/robust.h"

/* Angles are in radians. */
#define CELL 0.005F
#define CELL_PARTS 5     /* along a side; returns in one part share a direction */
#define WIDEST_GAP 0.05F /* a 16-beam lidar's is 0.035 */
#define SIDEWAYS_SLOPE 0.6F
#define STEP_SAMPLES 2048
/* Ranges on one surface differ by a share for noise, and by a multiple of the gap for its slant. */
#define SURFACE_NOISE 0.02F
#define SURFACE_SLANT 4
/* Nearer than this many times the distance between the sensors, the two see different outlines. */
#define LEAST_RANGE_IN_BASELINES 2

struct rm_scan_view rm_scan_view_of(const struct rm_lidar_camera *mounted,
                                    struct rm_vec3 position) {
    const double(*m)[4] = mounted->camera_from_lidar.m;
    struct rm_vec3 axis = {m[2][0], m[2][1], m[2][2]}, up = {0, 0, 1};
    if (fabs(axis.z) > 0.9)
        up = fabs(m[1][0]) > fabs(m[1][1]) ? (struct rm_vec3){1, 0, 0} : (struct rm_vec3){0, 1, 0};
    struct rm_vec3 left = rm_vec3_unit(rm_vec3_cross(up, axis));
    return (struct rm_scan_view){*mounted, rm_sensor_fold_limit(&mounted->camera),
                                 position, rm_vec3_cross(left, up),
                                 left,     up};
}

struct rm_polar rm_scan_place(const struct rm_scan_view *view, struct rm_vec3 point) {
    struct rm_vec3 ray = rm_vec3_subtract(point, view->position);
    double ahead = rm_vec3_dot(ray, view->ahead), left = rm_vec3_dot(ray, view->left);
    return (struct rm_polar){
        atan2f((float)left, (float)ahead),
        atan2f((float)rm_vec3_dot(ray, view->up), (float)sqrt(ahead * ahead + left * left)),
        (float)rm_vec3_length(ray)};
}

struct rm_vec3 rm_scan_point(const struct rm_scan_view *view, struct rm_polar place) {
    double azimuth = place.azimuth, elevation = place.elevation;
    struct rm_vec3 level = rm_vec3_add(rm_vec3_scale(view->ahead, cos(azimuth)),
                                       rm_vec3_scale(view->left, sin(azimuth)));
    struct rm_vec3 ray =
        rm_vec3_add(rm_vec3_scale(level, cos(elevation)), rm_vec3_scale(view->up, sin(elevation)));
    return rm_vec3_add(view->position, rm_vec3_scale(ray, place.range));
}

bool rm_scan_project(const struct rm_scan_view *view, struct rm_vec3 point, double margin,
                     struct rm_projection *projection) {
    const struct rm_sensor *camera = &view->mounted.camera;
    double pixels = margin / rm_pixel_angle(camera);
    return rm_sensor_project(camera, view->fold_limit,
                             rm_mat4_point(&view->mounted.camera_from_lidar, point), projection) &&
           projection->u > -pixels && projection->u < camera->width + pixels &&
           projection->v > -pixels && projection->v < camera->height + pixels;
}

static size_t gather(struct rm_task *task, const struct rm_scan_view *view,
                     const struct rm_cloud *cloud, double margin, struct rm_polar *places,
                     uint32_t *points) {
    double baseline =
        rm_vec3_length(rm_mat4_point(&view->mounted.camera_from_lidar, view->position));
    size_t count = 0;
    for (size_t i = 0; i < cloud->count && rm_ok(task); i++) {
        struct rm_vec3 point = rm_cloud_point(cloud, i);
        float range = (float)rm_vec3_length(rm_vec3_subtract(point, view->position));
        struct rm_projection projection;
        if (!isfinite(range) || range <= LEAST_RANGE_IN_BASELINES * baseline ||
            !rm_scan_project(view, point, margin, &projection))
            continue;
        places[count] = rm_scan_place(view, point);
        points[count++] = (uint32_t)i;
    }
    return count;
}

static int part_along(float offset) {
    float cells = offset / CELL;
    return RM_MIN((int)((cells - floorf(cells)) * CELL_PARTS), CELL_PARTS - 1);
}

/* Copies the nearest return of each part of each cell to the scan, and renumbers the grid for it.
 * That bounds the work for a dense cloud, and leaves an order that the cloud's does not affect. */
static void thin(struct rm_angle_grid *grid, const struct rm_polar *places, const uint32_t *points,
                 struct rm_polar_scan *scan) {
    size_t cells = (size_t)grid->columns * (size_t)grid->rows;
    for (size_t cell = 0; cell < cells; cell++) {
        uint32_t nearest[CELL_PARTS * CELL_PARTS], filled = 0;
        for (uint32_t at = grid->starts[cell]; at < grid->starts[cell + 1]; at++) {
            uint32_t i = grid->order[at];
            int part = part_along(places[i].elevation - grid->least.elevation) * CELL_PARTS +
                       part_along(places[i].azimuth - grid->least.azimuth);
            if (!(filled >> part & 1) || places[i].range < places[nearest[part]].range)
                nearest[part] = i;
            filled |= 1U << part;
        }
        grid->starts[cell] = (uint32_t)scan->count;
        for (; filled; filled &= filled - 1, scan->count++) {
            uint32_t i = nearest[__builtin_ctz(filled)];
            scan->places[scan->count] = places[i];
            scan->returns[scan->count].point = points[i];
        }
    }
    grid->starts[cells] = (uint32_t)scan->count;
}

static void look_around(const struct rm_polar_scan *scan, const struct rm_angle_grid *grid,
                        size_t index, float reach) {
    struct rm_polar place = scan->places[index];
    struct rm_return *found = &scan->returns[index];
    struct rm_cell_block block = rm_cells_around(grid, place, reach);
    for (int side = 0; side < RM_SIDES; side++)
        found->nearest[side] = found->on_surface[side] =
            (struct rm_neighbour){RM_NO_RETURN, INFINITY};
    for (int row = block.bottom; row <= block.top; row++) {
        uint32_t i, end;
        for (rm_cell_row(grid, block, row, &i, &end); i < end; i++) {
            struct rm_polar other = scan->places[i];
            float left = other.azimuth - place.azimuth, up = other.elevation - place.elevation;
            bool is_beside = fabsf(up) < SIDEWAYS_SLOPE * fabsf(left);
            int side = is_beside ? RM_RIGHT + (left > 0) : RM_BELOW + (up > 0);
            float gap = sqrtf(left * left + up * up);
            if (gap >= found->on_surface[side].gap || gap > reach ||
                !(is_beside || fabsf(left) < fabsf(up)))
                continue;
            if (gap < found->nearest[side].gap)
                found->nearest[side] = (struct rm_neighbour){i, gap};
            if (fabsf(other.range - place.range) <
                place.range * (SURFACE_NOISE + SURFACE_SLANT * gap))
                found->on_surface[side] = (struct rm_neighbour){i, gap};
        }
    }
}

static void find_steps(struct rm_polar_scan *scan, const struct rm_angle_grid *grid) {
    float gaps[2][STEP_SAMPLES];
    size_t samples = RM_MIN(scan->count, STEP_SAMPLES);
    for (size_t i = 0; i < samples; i++) {
        size_t index = i * scan->count / samples;
        look_around(scan, grid, index, WIDEST_GAP);
        gaps[0][i] = scan->returns[index].nearest[RM_LEFT].gap;
        gaps[1][i] = scan->returns[index].nearest[RM_ABOVE].gap;
    }
    for (int axis = 0; axis < 2; axis++)
        scan->steps[axis] = fminf((float)rm_median(gaps[axis], &(size_t){samples}), WIDEST_GAP);
}

bool rm_make_scan(struct rm_task *task, const struct rm_scan_view *view,
                  const struct rm_cloud *cloud, double margin, struct rm_polar_scan *scan) {
    struct rm_polar *places = rm_alloc(task, cloud->count, sizeof *places);
    uint32_t *points = rm_alloc(task, cloud->count, sizeof *points);
    size_t count = gather(task, view, cloud, margin, places, points);
    struct rm_angle_grid grid;
    *scan = (struct rm_polar_scan){0};
    scan->places = rm_alloc(task, count, sizeof *scan->places);
    scan->returns = rm_alloc(task, count, sizeof *scan->returns);
    if (!rm_ok(task) || !rm_make_angle_grid(task, places, count, CELL, &grid))
        return false;
    thin(&grid, places, points, scan);
    scan->azimuth_span[0] = grid.least.azimuth;
    scan->azimuth_span[1] = grid.most.azimuth;
    find_steps(scan, &grid);
    float reach = fminf(fmaxf(4 * scan->steps[0], 2.5F * scan->steps[1]), WIDEST_GAP);
    for (size_t i = 0; i < scan->count; i++)
        look_around(scan, &grid, i, reach);
    return true;
}
