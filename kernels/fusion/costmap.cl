/* A cost map. Its cells and those of a margin get a state from the voxels over them and from the
 * mesh; then an exact distance transform, first along columns and then along rows, gives the rest.
 */
#include "kernels/fusion/map.h"

kernel void fusion_plan_columns(MAP_ARGUMENTS, SPACE_ARGUMENTS, struct fusion_plan plan,
                                global char *states) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= plan.size[0] || y >= plan.size[1])
        return;
    struct cursor map = NEW_CURSOR;
    struct space_cursor free_space = NEW_SPACE_CURSOR;
    int free_layers = 0;
    bool is_inside = false;
    for (int layer = 0; layer < plan.layers && !is_inside; layer++) {
        float3 cell = (float3)(x + 0.5f, y + 0.5f, (layer + 0.5f) / plan.layers);
        int3 at = floored(affine_point(&plan.grid_from_cells, cell) + 0.5f);
        int voxel = voxel_at(&map, find_voxel(&map, at));
        free_layers += is_seen(voxel) ? (short)voxel >= 0 : is_in_free_cell(&free_space, at);
        /* The nearest voxel may be inside where the point is not, as just above a floor. */
        is_inside = is_seen(voxel) && distance_of(&map, voxel) < -1 &&
                    ((uint)voxel >> 16) >= plan.min_weight;
    }
    bool is_free = free_layers > 0 && free_layers >= plan.min_seen * plan.layers;
    states[y * plan.size[0] + x] = is_inside ? FUSION_OCCUPIED
                                   : is_free ? FUSION_FREE
                                             : FUSION_UNKNOWN;
}

/* Marks the cells under each triangle that reaches into the band, however thin a thing it is of. */
kernel void fusion_plan_surfaces(global const float *vertices, global const int *triangles,
                                 int count, struct fusion_plan plan, global char *states) {
    int triangle = get_global_id(0);
    if (triangle >= count)
        return;
    float3 low = INFINITY, high = -INFINITY;
    for (size_t i = 3 * (size_t)triangle; i < 3 * (size_t)triangle + 3; i++) {
        float3 corner = affine_point(&plan.cells_from_grid, vload3(triangles[i], vertices));
        low = min(low, corner);
        high = max(high, corner);
    }
    if (high.z < 0 || low.z > 1)
        return;
    int2 first = max(floored(low).xy, 0), last = min(floored(high).xy, vload2(0, plan.size) - 1);
    for (int y = first.y; y <= last.y; y++)
        for (int x = first.x; x <= last.x; x++)
            states[y * plan.size[0] + x] = FUSION_OCCUPIED;
}

/* The rows from each cell to the nearest obstacle of its column, up to the margin. */
kernel void fusion_plan_gaps(global const char *states, struct fusion_plan plan, global int *gaps) {
    int x = get_global_id(0), width = plan.size[0], end = plan.size[1] * width;
    if (x >= width)
        return;
    int gap = plan.margin;
    for (int at = x; at < end; at += width)
        gaps[at] = gap = states[at] == FUSION_OCCUPIED ? 0 : min(gap + 1, plan.margin);
    for (int at = end - width + x; at >= 0; at -= width)
        gaps[at] = gap = min(gap + 1, gaps[at]);
}

INLINE int cost_of(const struct fusion_plan *plan, int state, float clearance) {
    if (state == FUSION_OCCUPIED)
        return state;
    /* A cell at exactly the radius is within it, however that rounds. */
    if (clearance <= plan->robot_radius * 1.00001f)
        return FUSION_TOUCHING;
    if (state == FUSION_UNKNOWN || clearance * 1.00001f >= plan->inflation_radius)
        return state;
    float nearness =
        (plan->inflation_radius - clearance) / (plan->inflation_radius - plan->robot_radius);
    return 1 + (int)((FUSION_TOUCHING - 1) * nearness * nearness);
}

kernel void fusion_plan_costs(global const char *states, global const int *gaps,
                              struct fusion_plan plan, global char *occupancy,
                              global float *clearances, global char *costs) {
    int x = get_global_id(0), y = get_global_id(1), width = plan.size[0] - 2 * plan.margin;
    if (x >= width || y >= plan.size[1] - 2 * plan.margin)
        return;
    int at = (y + plan.margin) * plan.size[0] + x + plan.margin, least = gaps[at] * gaps[at];
    for (int off = 1; off * off < least; off++) {
        int gap = min(gaps[at - off], gaps[at + off]);
        least = min(least, off * off + gap * gap);
    }
    float clearance = sqrt((float)least) * plan.cell_size;
    int state = occupancy[y * width + x] = states[at];
    clearances[y * width + x] = state == FUSION_UNKNOWN ? NAN : min(clearance, plan.max_distance);
    costs[y * width + x] = cost_of(&plan, state, clearance);
}
