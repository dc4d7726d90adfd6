#include "compute/fusion/map/costmap.h"

#include "compute/fusion/mesh.h"
#include "compute/runtime/slice.h"

/* A taller band is sampled more coarsely than by voxels. The mesh still marks all its obstacles. */
#define MAX_LAYERS 1024

struct rm_mat4 rm_plan_frame(struct rm_vec3 up) {
    struct rm_vec3 z = rm_vec3_unit(up);
    struct rm_vec3 ahead = fabs(z.x) < 0.9 ? (struct rm_vec3){1, 0, 0} : (struct rm_vec3){0, 1, 0};
    struct rm_vec3 y = rm_vec3_unit(rm_vec3_cross(z, ahead)), x = rm_vec3_cross(y, z);
    return (struct rm_mat4){
        {{x.x, y.x, z.x, 0}, {x.y, y.y, z.y, 0}, {x.z, y.z, z.z, 0}, {0, 0, 0, 1}}};
}

#define NO_BOX                                                                                     \
    { INFINITY, INFINITY, INFINITY, -INFINITY, -INFINITY, -INFINITY }

/* Widens a box, of minima and then maxima, to hold another that is moved. */
static void hold_box(const struct rm_mat4 *motion, struct rm_vec3 low, struct rm_vec3 high,
                     double box[6]) {
    for (int i = 0; i < 8; i++) {
        struct rm_vec3 corner =
            rm_mat4_point(motion, (struct rm_vec3){i & 1 ? high.x : low.x, i & 2 ? high.y : low.y,
                                                   i & 4 ? high.z : low.z});
        const double at[3] = {corner.x, corner.y, corner.z};
        for (int axis = 0; axis < 3; axis++) {
            box[axis] = fmin(box[axis], at[axis]);
            box[3 + axis] = fmax(box[3 + axis], at[axis]);
        }
    }
}

bool rm_plan_extent(struct rm_task *task, const struct rm_map *map,
                    const struct rm_mat4 *world_from_plan, double bounds[4]) {
    struct rm_mat4 plan_from_world = rm_mat4_inverse(world_from_plan);
    double box[6] = NO_BOX;
    for (int is_space = 0; is_space < 2; is_space++) {
        struct rm_block_list list;
        int shift = is_space ? map->cell_shift : 0;
        if (!rm_table_list(task, is_space ? &map->space : &map->surface, &list))
            return false;
        if (list.count)
            hold_box(&plan_from_world, rm_map_corner(map, list.low, shift),
                     rm_map_corner(map, list.high, shift), box);
    }
    for (int i = 0; i < 4; i++)
        bounds[i] = isfinite(box[0]) ? box[i + i / 2] : 0;
    return true;
}

double rm_costmap_margin(const struct rm_costmap_request *request) {
    double reach =
        fmax(request->max_distance, fmax(request->inflation_radius, request->robot_radius));
    return ceil(reach / request->cell_size) + 1;
}

/* Takes a cell's column and row, from the corner of the margin, and a share of the band. */
static struct rm_mat4 world_from_cells(const struct rm_costmap_request *request) {
    double margin = rm_costmap_margin(request) * request->cell_size;
    struct rm_mat4 plan_from_cells = rm_mat4_translation((struct rm_vec3){
        request->corner[0] - margin, request->corner[1] - margin, request->min_height});
    plan_from_cells.m[0][0] = plan_from_cells.m[1][1] = request->cell_size;
    plan_from_cells.m[2][2] = request->max_height - request->min_height;
    return rm_mat4_multiply(&request->world_from_plan, &plan_from_cells);
}

static struct fusion_plan kernel_plan(const struct rm_map *map,
                                      const struct rm_costmap_request *request,
                                      const struct rm_map_place *place) {
    struct rm_mat4 in_world = world_from_cells(request);
    struct rm_mat4 forward = rm_mat4_multiply(&place->grid_from_world, &in_world);
    struct rm_mat4 backward = rm_mat4_inverse(&forward);
    int margin = (int)rm_costmap_margin(request);
    double layers = ceil((request->max_height - request->min_height) / map->voxel_size);
    return (struct fusion_plan){
        .grid_from_cells = rm_kernel_affine(&forward),
        .cells_from_grid = rm_kernel_affine(&backward),
        .size = {request->size[0] + 2 * margin, request->size[1] + 2 * margin},
        .margin = margin,
        .layers = (int)fmin(layers, MAX_LAYERS),
        .min_weight = request->min_weight * FUSION_WEIGHT_STEPS,
        .min_seen = request->min_seen,
        .cell_size = request->cell_size,
        .robot_radius = request->robot_radius,
        .inflation_radius = request->inflation_radius,
        .max_distance = request->max_distance};
}

static bool mark_surfaces(struct rm_task *task, const struct rm_map *map,
                          const struct rm_costmap_request *request,
                          const struct rm_map_place *place, const struct fusion_plan *plan,
                          struct rm_buffer *states) {
    struct rm_mat4 in_world = world_from_cells(request);
    double bounds[6] = NO_BOX;
    hold_box(&in_world, (struct rm_vec3){0}, (struct rm_vec3){plan->size[0], plan->size[1], 1},
             bounds);
    for (int i = 0; i < 6; i++)
        bounds[i] += (i < 3 ? -2 : 2) * map->voxel_size;
    struct rm_mesh_request within = {.bounds = bounds,
                                     .min_weight = request->min_weight,
                                     .wanted = {[RM_VERTICES] = true, [RM_TRIANGLES] = true},
                                     .on_grid = place};
    struct rm_mesh mesh;
    double cells = 1 + map->voxel_size / request->cell_size;
    return rm_mesh_extract(task, map, &within, &mesh) &&
           RM_LAUNCH_SLICED(task, "fusion_plan_surfaces", rm_fusion_items(mesh.triangle_count),
                            rm_at_worst(cells * cells), RM_BUFFER(mesh.parts[RM_VERTICES]),
                            RM_BUFFER(mesh.parts[RM_TRIANGLES]), RM_INT(mesh.triangle_count),
                            RM_VALUE(*plan), RM_BUFFER(states));
}

bool rm_costmap_compute(struct rm_task *task, const struct rm_map *map,
                        const struct rm_costmap_request *request, struct rm_costmap *costmap) {
    struct rm_vec3 middle = {request->corner[0] + request->cell_size * (double)request->size[0] / 2,
                             request->corner[1] + request->cell_size * (double)request->size[1] / 2,
                             (request->min_height + request->max_height) / 2};
    struct rm_map_place place = rm_map_place(map, rm_mat4_point(&request->world_from_plan, middle));
    struct fusion_plan plan = kernel_plan(map, request, &place);
    size_t searched = (size_t)plan.size[0] * plan.size[1];
    struct rm_buffer *states = rm_scratch(task, searched, 1);
    RM_LAUNCH_SLICED(task, "fusion_plan_columns", rm_grid2(plan.size[0], plan.size[1], 32, 4),
                     (struct rm_work){.steps = plan.layers}, RM_MAP_ARGUMENTS(map, &place),
                     RM_SPACE_ARGUMENTS(map, &place), RM_VALUE(plan), RM_BUFFER(states));
    mark_surfaces(task, map, request, &place, &plan, states);
    struct rm_buffer *gaps = rm_scratch(task, searched, sizeof(int32_t));
    RM_LAUNCH_SLICED(task, "fusion_plan_gaps", rm_fusion_items(plan.size[0]),
                     (struct rm_work){.steps = plan.size[1]}, RM_BUFFER(states), RM_VALUE(plan),
                     RM_BUFFER(gaps));
    struct rm_shape shape = RM_SHAPE(request->size[1], request->size[0]);
    size_t cells = rm_shape_count(&shape);
    struct rm_buffer *occupancy = rm_scratch(task, cells, 1), *cost = rm_scratch(task, cells, 1);
    struct rm_buffer *clearance = rm_scratch(task, cells, sizeof(float));
    RM_LAUNCH_SLICED(task, "fusion_plan_costs", rm_grid2(request->size[0], request->size[1], 32, 4),
                     rm_whole_job(plan.margin / 4.0), RM_BUFFER(states), RM_BUFFER(gaps),
                     RM_VALUE(plan), RM_BUFFER(occupancy), RM_BUFFER(clearance), RM_BUFFER(cost));
    rm_fetch(task, occupancy, RM_INT8, shape, &costmap->occupancy);
    rm_fetch(task, clearance, RM_FLOAT32, shape, &costmap->clearance);
    rm_fetch(task, cost, RM_INT8, shape, &costmap->cost);
    return rm_finish(task);
}
