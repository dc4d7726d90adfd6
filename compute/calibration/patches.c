#include "compute/calibration/patches.h"

#include "compute/calibration/scan_edges.h"
#include "compute/runtime/cores.h"
#include "compute/runtime/launch.h"

#include <stdlib.h>

/* Edges this far outside the picture may come into it. Their neighbours reach farther still. */
#define EDGE_MARGIN_DEGREES 2
#define SCAN_MARGIN_DEGREES 4
/* Paint that reflects a laser well is usually brighter in the photo too, but not always. */
#define MARKING_OF_EITHER_SIGN 0.3F

struct placed_edge {
    struct rm_vec3 position;
    float pixel[2], azimuth, lever, pattern[4], weight;
};

struct patch_work {
    const struct rm_calibration_request *request;
    const struct rm_scan_view *view;
    struct rm_patches *patches;
    struct rm_task *tasks; /* one for each frame */
};

/* Where a point of the sweep was when the photo was taken. */
static struct rm_vec3 at_photo_time(const struct patch_work *work,
                                    const struct rm_lidar_sweep *sweep,
                                    const struct rm_scan_edge *edge, struct rm_vec3 point) {
    const struct rm_cloud *cloud = &sweep->cloud;
    double later = cloud->times ? cloud->first_time - sweep->time + cloud->times[edge->point]
                                : edge->place.azimuth * work->request->seconds_a_radian;
    struct rm_mat4 motion = rm_pose_exp(rm_twist_scale(sweep->twist, later));
    point = rm_mat4_point(&motion, point);
    return sweep->lidar_from_sweep ? rm_mat4_point(sweep->lidar_from_sweep, point) : point;
}

/* False for an edge outside the picture. */
static bool place_edge(const struct patch_work *work, const struct rm_lidar_sweep *sweep,
                       const struct rm_scan_edge *edge, struct placed_edge *placed) {
    const struct rm_scan_view *view = work->view;
    const struct rm_mat4 *camera_from_lidar = &view->mounted.camera_from_lidar;
    struct rm_vec3 seen = rm_scan_point(view, edge->place);
    struct rm_vec3 point = at_photo_time(work, sweep, edge, seen);
    struct rm_projection at;
    if (!rm_scan_project(view, point, rm_radians(EDGE_MARGIN_DEGREES), &at))
        return false;
    /* The steps that the picture takes along the edge, and across it. */
    double steps[2][2];
    for (int across = 0; across < 2; across++) {
        struct rm_polar near = edge->place;
        near.azimuth += 1e-3F * (across ? edge->normal[0] : -edge->normal[1]);
        near.elevation += 1e-3F * (across ? edge->normal[1] : edge->normal[0]);
        struct rm_vec3 step =
            rm_mat4_direction(camera_from_lidar, rm_vec3_subtract(rm_scan_point(view, near), seen));
        steps[across][0] = rm_vec3_dot(at.du, step);
        steps[across][1] = rm_vec3_dot(at.dv, step);
    }
    double length = copysign(hypot(steps[0][0], steps[0][1]),
                             steps[0][0] * steps[1][1] - steps[0][1] * steps[1][0]);
    float x = (float)(-steps[0][1] / length), y = (float)(steps[0][0] / length);
    float with_sign = edge->is_outline ? 0 : edge->weight;
    float without = edge->weight * (edge->is_outline ? 1 : MARKING_OF_EITHER_SIGN);
    *placed = (struct placed_edge){
        rm_mat4_point(camera_from_lidar, point),
        {(float)at.u, (float)at.v},
        edge->place.azimuth,
        edge->is_outline ? 0 : edge->place.range,
        {with_sign * x, with_sign * y, without * (x * x - y * y), without * 2 * x * y},
        edge->weight};
    return isfinite(x + y);
}

static int compare(float first, float second) {
    return (first > second) - (first < second);
}

static int by_weight(const void *a, const void *b) {
    return compare(((const struct placed_edge *)b)->weight,
                   ((const struct placed_edge *)a)->weight);
}

static int by_column(const void *a, const void *b) {
    return compare(((const struct placed_edge *)a)->pixel[0],
                   ((const struct placed_edge *)b)->pixel[0]);
}

static int by_row(const void *a, const void *b) {
    return compare(((const struct placed_edge *)a)->pixel[1],
                   ((const struct placed_edge *)b)->pixel[1]);
}

static void fill_patch(struct placed_edge *edges, size_t count, struct calibration_patch *patch) {
    qsort(edges, count, sizeof *edges, by_weight);
    memset(patch, 0, sizeof *patch);
    for (size_t i = 0; i < count; i++) {
        patch->x[i] = (float)edges[i].position.x;
        patch->y[i] = (float)edges[i].position.y;
        patch->z[i] = (float)edges[i].position.z;
        patch->azimuth[i] = edges[i].azimuth;
        patch->lever[i] = edges[i].lever;
        memcpy(patch->pattern[i], edges[i].pattern, sizeof edges[i].pattern);
    }
}

/* Cuts the edges across their longer side, until each part is a patch. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is the logarithm of RM_MOST_FRAME_PATCHES. */
static void split(struct placed_edge *edges, size_t count, struct calibration_patch *patches,
                  size_t parts) {
    if (parts == 1) {
        fill_patch(edges, count, patches);
        return;
    }
    float least[2] = {INFINITY, INFINITY}, most[2] = {-INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < 2; axis++) {
            least[axis] = RM_MIN(least[axis], edges[i].pixel[axis]);
            most[axis] = RM_MAX(most[axis], edges[i].pixel[axis]);
        }
    qsort(edges, count, sizeof *edges,
          most[0] - least[0] > most[1] - least[1] ? by_column : by_row);
    size_t first_parts = parts / 2, first_count = count * first_parts / parts;
    split(edges, first_count, patches, first_parts);
    split(edges + first_count, count - first_count, patches + first_parts, parts - first_parts);
}

static bool make_frame(struct rm_task *task, const struct patch_work *work, size_t frame) {
    const struct rm_lidar_sweep *sweep = &work->request->sweeps[frame];
    struct rm_polar_scan scan;
    struct rm_scan_edges edges;
    if (!rm_make_scan(task, work->view, &sweep->cloud, rm_radians(SCAN_MARGIN_DEGREES), &scan) ||
        !rm_find_scan_edges(task, &scan, &sweep->cloud, &edges))
        return false;
    struct placed_edge *placed = rm_alloc(task, edges.count, sizeof *placed);
    if (!placed)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < edges.count; i++)
        count += place_edge(work, sweep, &edges.items[i], &placed[count]);
    qsort(placed, count, sizeof *placed, by_weight);
    count = RM_MIN(count, (size_t)RM_MOST_FRAME_PATCHES * CALIBRATION_PATCH_EDGES);
    work->patches->edges[frame] = count;
    memcpy(work->patches->steps[frame], scan.steps, sizeof scan.steps);
    if (count)
        split(placed, count, work->patches->items + frame * RM_MOST_FRAME_PATCHES,
              rm_divide_up(count, CALIBRATION_PATCH_EDGES));
    return true;
}

static bool make_frame_on_core(void *context, size_t frame, void *scratch) {
    (void)scratch;
    const struct patch_work *work = context;
    bool done = make_frame(&work->tasks[frame], work, frame);
    rm_task_release(&work->tasks[frame]);
    return done;
}

bool rm_make_patches(struct rm_task *task, const struct rm_calibration_request *request,
                     const struct rm_scan_view *view, struct rm_patches *patches) {
    *patches = (struct rm_patches){
        .items = rm_alloc(task, request->frames * RM_MOST_FRAME_PATCHES, sizeof *patches->items)};
    struct patch_work work = {request, view, patches,
                              rm_alloc(task, request->frames, sizeof *work.tasks)};
    if (!rm_ok(task))
        return false;
    for (size_t frame = 0; frame < request->frames; frame++)
        work.tasks[frame] = rm_task_fork(task);
    rm_share_items(request->frames, 0, make_frame_on_core, &work);
    for (size_t frame = 0; frame < request->frames; frame++) {
        rm_task_join(task, &work.tasks[frame]);
        size_t parts = rm_divide_up(patches->edges[frame], CALIBRATION_PATCH_EDGES);
        for (size_t i = 0; i < parts; i++) {
            struct calibration_patch *patch = &patches->items[patches->count++];
            memmove(patch, &patches->items[frame * RM_MOST_FRAME_PATCHES + i], sizeof *patch);
            patch->frame = (uint32_t)frame;
            patch->region = (uint32_t)(i * CALIBRATION_REGIONS / parts);
        }
    }
    return rm_may_go_on(task);
}
