#include "compute/fusion/esdf.h"

#include "compute/fusion/mesh.h"
#include "compute/runtime/slice.h"

#define CELL_STEPS 256
#define SEARCH_STEPS 100.0 /* for a cell's nearest vertex */

struct surface {
    struct rm_mesh mesh;
    struct rm_buffer *boxes;
    size_t leaf_count;
};

/* All that can be nearest to a cell: the mesh within `max_distance` of the grid. */
static bool find_surface(struct rm_task *task, const struct rm_map *map, const struct rm_esdf *esdf,
                         const struct rm_map_place *place, struct surface *surface) {
    const double first[3] = {esdf->first.x, esdf->first.y, esdf->first.z};
    double margin = esdf->max_distance + 2 * map->voxel_size, bounds[6];
    for (int axis = 0; axis < 3; axis++) {
        bounds[axis] = first[axis] - margin;
        bounds[3 + axis] = first[axis] + esdf->spacing * (double)esdf->size[axis] + margin;
    }
    struct rm_mesh_request request = {
        .bounds = bounds, .wanted = {[RM_VERTICES] = true, [RM_NORMALS] = true}, .on_grid = place};
    if (!rm_mesh_extract(task, map, &request, &surface->mesh))
        return false;
    surface->leaf_count = 1;
    while (surface->leaf_count * FUSION_LEAF_POINTS < surface->mesh.vertex_count)
        surface->leaf_count *= 2;
    surface->boxes = rm_scratch(task, 2 * surface->leaf_count, 8 * sizeof(float));
    for (size_t level = surface->leaf_count; level >= 2; level /= 2)
        RM_LAUNCH(task, "fusion_boxes", rm_fusion_items(level),
                  RM_BUFFER(surface->mesh.parts[RM_VERTICES]), RM_INT(surface->mesh.vertex_count),
                  RM_INT(surface->leaf_count), RM_INT(level), RM_BUFFER(surface->boxes));
    return rm_ok(task);
}

bool rm_esdf_compute(struct rm_task *task, const struct rm_map *map, const struct rm_esdf *esdf) {
    struct rm_vec3 half = rm_vec3_scale(
        (struct rm_vec3){esdf->size[0], esdf->size[1], esdf->size[2]}, esdf->spacing / 2);
    struct rm_vec3 centre = rm_vec3_add(esdf->first, half);
    struct rm_map_place place = rm_map_place(map, centre);
    struct surface surface;
    if (!find_surface(task, map, esdf, &place, &surface))
        return false;

    struct rm_vec3 first = rm_mat4_point(&place.grid_from_world, esdf->first);
    struct fusion_field field = {.size = {esdf->size[0], esdf->size[1], esdf->size[2]},
                                 .first = {first.x, first.y, first.z},
                                 .spacing = esdf->spacing / map->voxel_size,
                                 .max_distance = esdf->max_distance / map->voxel_size};
    size_t width = esdf->size[0], rows = esdf->size[1] * esdf->size[2];
    struct rm_work work = rm_whole_job(CELL_STEPS);
    work.worst_steps = SEARCH_STEPS;
    size_t band = RM_MIN(rm_divide_up(rm_slice_items(rm_task_device(task), work), width), rows);
    struct rm_buffer *distances = rm_scratch(task, band * width, sizeof(float));
    struct rm_buffer *observed = rm_scratch(task, band * width, 1);
    const struct rm_buffer *mark = task->scratch;
    if (esdf->distance)
        rm_image_sink_set_range(esdf->distance, -map->truncation - map->voxel_size,
                                esdf->max_distance);
    rm_checkpoint(task, 0); /* meshing the surface was a slice of its own */
    for (struct rm_slice slice = rm_slices(rows, band, work); rm_next_slice(task, &slice);) {
        size_t row = slice.first, count = slice.count;
        RM_LAUNCH(
            task, "fusion_esdf", rm_fusion_items(count * rm_divide_up(width, FUSION_ESDF_RUN)),
            RM_MAP_ARGUMENTS(map, &place), RM_SPACE_ARGUMENTS(map, &place),
            RM_BUFFER(surface.mesh.parts[RM_VERTICES]), RM_BUFFER(surface.mesh.parts[RM_NORMALS]),
            RM_INT(surface.mesh.vertex_count), RM_BUFFER(surface.boxes), RM_INT(surface.leaf_count),
            RM_VALUE(field), RM_INT(row), RM_INT(count), RM_BUFFER(distances), RM_BUFFER(observed));
        if (esdf->distance)
            rm_read_image(task, distances, count * width, esdf->distance, row * width);
        rm_read(task, observed, 0, esdf->observed + row * width, count * width);
        rm_scratch_release(task, mark);
    }
    return rm_ok(task);
}
