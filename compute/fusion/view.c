#include "compute/fusion/view.h"

#include "compute/runtime/slice.h"

#define RAY_STEPS 128
#define TILE 8 /* a group's side, in pixels */

static struct kernel_affine grid_from_camera(const struct rm_map *map,
                                             const struct rm_map_view *view,
                                             struct rm_map_place *place) {
    *place = rm_map_place(map, rm_mat4_column(&view->world_from_camera, 3));
    struct rm_mat4 product = rm_mat4_multiply(&place->grid_from_world, &view->world_from_camera);
    return rm_kernel_affine(&product);
}

bool rm_map_view_cast(struct rm_task *task, const struct rm_map *map, struct rm_map_view *view) {
    const struct rm_sensor *camera = &view->camera;
    struct rm_map_place place;
    struct kernel_affine pose = grid_from_camera(map, view, &place);
    struct kernel_sensor sensor = rm_kernel_sensor(camera);
    const char *kernel = rm_sensor_is_ideal(camera) ? "fusion_raycast" : "fusion_raycast_lens";
    bool sees =
        map->surface.count && rm_map_reaches(map, rm_mat4_column(&view->world_from_camera, 3));
    view->surfels = rm_scratch(task, rm_pixel_count(camera), 4 * sizeof(float));
    struct rm_work work = {0};
    if (view->sliced) {
        work = rm_whole_job(RAY_STEPS);
        /* A ray through empty space stops at each wall of a block, about every 4 voxels. */
        work.worst_steps =
            (view->max_depth - view->min_depth) * rm_longest_ray(camera) / map->voxel_size / 4;
    }
    return RM_LAUNCH_SLICED(task, kernel, rm_grid2(camera->width, camera->height, TILE, TILE), work,
                            RM_MAP_ARGUMENTS(map, &place), RM_VALUE(sensor), RM_VALUE(pose),
                            RM_FLOAT(sees ? view->min_depth : INFINITY), RM_FLOAT(view->max_depth),

                            RM_INT(view->smooth), RM_BUFFER(view->surfels));
}

static struct rm_array layer_form(const struct rm_map_view *view, enum fusion_layer layer) {
    struct rm_shape shape = RM_SHAPE(view->camera.height, view->camera.width, 3);
    shape.rank -= layer == FUSION_DEPTH;
    return (struct rm_array){.dtype = layer <= FUSION_NORMAL ? RM_FLOAT32 : RM_UINT8,
                             .shape = shape};
}

struct rm_buffer *rm_map_view_layer(struct rm_task *task, const struct rm_map *map,
                                    const struct rm_map_view *view, enum fusion_layer layer) {
    static const struct rm_map no_map;
    struct rm_map_place place = {0};
    struct kernel_affine on_grid =
        map ? grid_from_camera(map, view, &place) : (struct kernel_affine){0};
    struct kernel_affine in_world = rm_kernel_affine(&view->world_from_camera);
    if (rm_is_far(rm_mat4_column(&view->world_from_camera, 3)))
        in_world.m[3] = in_world.m[7] = in_world.m[11] = 0;
    struct kernel_sensor sensor = rm_kernel_sensor(&view->camera);
    map = map ? map : &no_map;
    struct rm_array form = layer_form(view, layer);
    struct rm_buffer *image = rm_scratch(task, rm_array_bytes(&form), 1);
    RM_LAUNCH(task, "fusion_layer", rm_fusion_pixels(&view->camera), RM_MAP_ARGUMENTS(map, &place),
              RM_BUFFER(rm_map_colors(map)), RM_BUFFER(view->surfels), RM_VALUE(sensor),
              RM_VALUE(on_grid), RM_VALUE(in_world), RM_FLOAT(view->min_depth),
              RM_FLOAT(view->max_depth), RM_INT(layer), RM_BUFFER(image));
    return image;
}

bool rm_map_view_fetch(struct rm_task *task, const struct rm_map *map,
                       const struct rm_map_view *view, enum fusion_layer layer,
                       struct rm_array *image) {
    struct rm_array form = layer_form(view, layer);
    struct rm_vec3 eye = rm_mat4_column(&view->world_from_camera, 3);
    return rm_fetch(task, rm_map_view_layer(task, map, view, layer), form.dtype, form.shape,
                    image) &&
           (layer != FUSION_VERTEX || !rm_is_far(eye) || rm_points_widen(task, image, eye));
}

bool rm_map_view_count_hits(struct rm_task *task, const struct rm_map_view *view, size_t *hits) {
    const struct rm_sensor *camera = &view->camera;
    struct rm_buffer *counts = rm_scratch(task, camera->width, sizeof(uint32_t));
    RM_LAUNCH(task, "fusion_count_hits", rm_fusion_items(camera->width), RM_BUFFER(view->surfels),
              RM_INT(camera->width), RM_INT(camera->height), RM_BUFFER(counts));
    struct rm_array columns;
    rm_fetch(task, counts, RM_UINT32, RM_SHAPE(camera->width), &columns);
    if (!rm_finish(task))
        return false;
    *hits = 0;
    for (int x = 0; x < camera->width; x++)
        *hits += ((const uint32_t *)columns.data)[x];
    return true;
}

bool rm_map_query(struct rm_task *task, const struct rm_map *map, const struct rm_array *points,
                  struct rm_samples *samples) {
    size_t count = rm_shape_count(&points->shape) / 3;
    /* Only points near the map have an answer, so they count from the map's origin, not their own.
     */
    struct rm_vec3 origin = rm_origin_near(rm_vec3_scale(
        (struct rm_vec3){map->origin[0], map->origin[1], map->origin[2]}, 8 * map->voxel_size));
    struct rm_map_place place = rm_map_place(map, origin);
    struct rm_mat4 shift = rm_mat4_translation(origin);
    struct rm_mat4 product = rm_mat4_multiply(&place.grid_from_world, &shift);
    struct kernel_affine grid_from_points = rm_kernel_affine(&product);
    struct rm_buffer *offsets = rm_points_upload(task, points, origin).records;
    struct rm_buffer *distances = rm_scratch(task, count, sizeof(float));
    struct rm_buffer *gradients = rm_scratch(task, count, 3 * sizeof(float));
    struct rm_buffer *weights = rm_scratch(task, count, sizeof(float));
    RM_LAUNCH(task, "fusion_query", rm_fusion_items(count), RM_MAP_ARGUMENTS(map, &place),
              RM_BUFFER(offsets), RM_INT(count), RM_VALUE(grid_from_points), RM_BUFFER(distances),
              RM_BUFFER(gradients), RM_BUFFER(weights));
    rm_fetch(task, distances, RM_FLOAT32, RM_SHAPE(count), &samples->distance);
    rm_fetch(task, gradients, RM_FLOAT32, RM_SHAPE(count, 3), &samples->gradient);
    rm_fetch(task, weights, RM_FLOAT32, RM_SHAPE(count), &samples->weight);
    return rm_finish(task);
}
