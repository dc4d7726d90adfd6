#include "compute/lidar/accumulate.h"

#include "compute/lidar/internal.h"
#include "compute/runtime/slice.h"

#define WITNESS_STEPS 8
#define MAX_REACH_CELLS 32

static struct lidar_span span_of(const struct rm_lidar_sweep *sweeps, size_t index) {
    struct lidar_span span = {0, sweeps[index].cloud.count};
    for (size_t i = 0; i < index; i++)
        span.first += sweeps[i].cloud.count;
    return span;
}

bool rm_lidar_accumulate(struct rm_task *task, const struct rm_lidar_points *points,
                         const struct rm_lidar_sweep *sweeps, size_t count, size_t own,
                         struct rm_lidar_filters filters,
                         struct rm_lidar_accumulation *accumulation) {
    double reach = ceil(filters.max_gap * LIDAR_WITNESS_ROWS / 2);
    *accumulation =
        (struct rm_lidar_accumulation){points, filters, span_of(sweeps, own),
                                       .witnesses = {.reach = (int)fmin(reach, MAX_REACH_CELLS),
                                                     .margin = (float)filters.motion_margin}};
    struct lidar_witnesses *witnesses = &accumulation->witnesses;
    const size_t chosen[LIDAR_MAX_WITNESSES] = {own, 0, count - 1, own / 2, (own + count) / 2};
    size_t most_points = 0;
    for (size_t i = 0; i < RM_COUNT(chosen); i++) {
        bool is_new = true;
        for (size_t j = 0; j < i; j++)
            is_new &= chosen[j] != chosen[i];
        if (!is_new)
            continue;
        struct rm_mat4 inverse = rm_mat4_inverse(sweeps[chosen[i]].lidar_from_sweep);
        inverse = rm_pose_rebased(&inverse, points->origin, (struct rm_vec3){0});
        witnesses->witness_from_points[witnesses->count] = rm_kernel_affine(&inverse);
        witnesses->spans[witnesses->count++] = span_of(sweeps, chosen[i]);
        most_points = RM_MAX(most_points, sweeps[chosen[i]].cloud.count);
    }
    accumulation->drawn = lidar_zeros(task, (size_t)witnesses->count * LIDAR_WITNESS_WORDS);
    return RM_LAUNCH_SLICED(
        task, "lidar_witness", rm_grid2(most_points, witnesses->count, LIDAR_GROUP, 1),
        (struct rm_work){.steps = WITNESS_STEPS}, RM_BUFFER(points->records),
        RM_VALUE(points->layout), RM_VALUE(*witnesses), RM_BUFFER(accumulation->drawn));
}

static bool add_others(struct rm_task *task, const struct rm_lidar_accumulation *accumulation,
                       struct rm_lidar_zbuffer *zbuffer) {
    const struct rm_lidar_points *points = zbuffer->points;
    zbuffer->moved = lidar_zeros(task, rm_divide_up(points->layout.count, sizeof(uint32_t)));
    for (struct rm_slice slice = lidar_point_slices(task, points->layout.count, WITNESS_STEPS);
         rm_next_slice(task, &slice);)
        RM_LAUNCH(task, "lidar_rasterize_others", lidar_point_groups(task, slice.count),
                  RM_BUFFER(points->records), RM_VALUE(points->layout), RM_UINT(slice.first),
                  RM_VALUE(zbuffer->view), RM_BUFFER(zbuffer->keys), RM_VALUE(accumulation->own),
                  RM_VALUE(accumulation->witnesses), RM_BUFFER(accumulation->drawn),
                  RM_BUFFER(zbuffer->cover), RM_FLOAT(accumulation->filters.occlusion_margin),
                  RM_BUFFER(zbuffer->moved));
    return rm_ok(task);
}

/* Patches are measured on the own sweep first, since its gaps are regular and those between the
 * scan lines of many sweeps are not. The second pass is for what only the others saw. */
bool rm_lidar_project_accumulated(struct rm_task *task,
                                  const struct rm_lidar_accumulation *accumulation,
                                  const struct rm_lidar_camera *camera,
                                  struct rm_depth_range depths, unsigned lists,
                                  struct rm_lidar_zbuffer *zbuffer) {
    const struct rm_lidar_filters *filters = &accumulation->filters;
    *zbuffer = lidar_new_zbuffer(accumulation->points, camera, depths);
    zbuffer->lists = lists;
    struct lidar_span spared = filters->spares_own ? accumulation->own : (struct lidar_span){0};
    return lidar_rasterize_span(task, zbuffer, accumulation->own) &&
           lidar_occlude(task, zbuffer, filters->max_gap, filters->occlusion_margin,
                         (struct lidar_cover_rule){spared, .covers_empty_pixels = true}) &&
           add_others(task, accumulation, zbuffer) &&
           lidar_occlude(task, zbuffer, filters->max_gap, filters->occlusion_margin,
                         (struct lidar_cover_rule){.spared = accumulation->own});
}

bool rm_lidar_find_moved(struct rm_task *task, const struct rm_lidar_accumulation *accumulation,
                         uint8_t *moved) {
    const struct rm_lidar_points *points = accumulation->points;
    size_t count = accumulation->own.count;
    struct rm_buffer *marks = rm_scratch(task, count, 1);
    return RM_LAUNCH_SLICED(task, "lidar_find_moved", rm_grid1(count, LIDAR_GROUP),
                            (struct rm_work){.steps = WITNESS_STEPS * LIDAR_MAX_WITNESSES},
                            RM_BUFFER(points->records), RM_VALUE(points->layout),
                            RM_VALUE(accumulation->own), RM_VALUE(accumulation->witnesses),
                            RM_BUFFER(accumulation->drawn), RM_BUFFER(marks)) &&
           rm_read(task, marks, 0, moved, count);
}
