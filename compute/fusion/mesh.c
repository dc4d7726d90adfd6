#include "compute/fusion/mesh.h"

#include "compute/fusion/cubes.h"
#include "compute/runtime/slice.h"

#define SLAB_STEPS 1024

enum pass { CLASSIFY, COUNT, EMIT, PASSES };

/* A mesh on a given grid is only the start of another job, so it reports no progress. */
static struct rm_work work_of(const struct rm_mesh_request *request, enum pass pass) {
    double share = request->on_grid ? 0 : 1.0 / PASSES;
    return (struct rm_work){
        .steps = SLAB_STEPS, .progress_from = pass * share, .progress_to = (pass + 1) * share};
}

static struct fusion_box box_on_grid(const struct rm_map_place *place, const double *bounds) {
    struct fusion_box box;
    for (int axis = 0; axis < 3; axis++) {
        const double *row = place->grid_from_world.m[axis];
        box.low[axis] = bounds ? bounds[axis] * row[axis] + row[3] : -INFINITY;
        box.high[axis] = bounds ? bounds[3 + axis] * row[axis] + row[3] : INFINITY;
    }
    return box;
}

/* For each block, on the device and the host, the last version that its triangles depend on, and
 * the last that those of its vertices' cubes may; 0 if that is no change. All are NULL for a whole
 * mesh. */
struct changes {
    struct rm_buffer *of_triangles, *of_vertices;
    struct rm_array triangles, vertices;
};

static void find_changes(struct rm_task *task, const struct rm_map *map, uint32_t since,
                         struct changes *changes) {
    struct rm_shape shape = RM_SHAPE(map->surface.count);
    changes->of_triangles = rm_map_spread(task, map, map->surface.pools[RM_POOL_STAMPS], since);
    changes->of_vertices = rm_map_spread(task, map, changes->of_triangles, since);
    rm_fetch(task, changes->of_triangles, RM_UINT32, shape, &changes->triangles);
    rm_fetch(task, changes->of_vertices, RM_UINT32, shape, &changes->vertices);
}

static bool meets_box(uint64_t key, const struct fusion_grid *grid, const struct fusion_box *box) {
    for (int axis = 0; axis < 3; axis++) {
        double first = 8.0 * (rm_key_block(key, axis) - grid->anchor[axis]);
        if (first + 8 < box->low[axis] || first > box->high[axis])
            return false;
    }
    return true;
}

/* Leaves in the list, in order, the blocks that may hold one of the mesh's vertices or triangles.
 * Gives scratch with each of the map's blocks' place in it. */
static struct rm_buffer *choose_blocks(struct rm_task *task, const struct changes *changes,
                                       const struct fusion_grid *grid, const struct fusion_box *box,
                                       struct rm_block_list *list) {
    const uint32_t *versions = changes->vertices.data;
    size_t all = list->count;
    list->count = 0;
    for (size_t i = 0; i < all; i++)
        if ((!versions || versions[i]) && meets_box(list->keys[i], grid, box)) {
            list->keys[list->count] = list->keys[i];
            list->blocks[list->count++] = list->blocks[i];
        }
    int32_t *places = rm_alloc(task, all, sizeof *places);
    if (!rm_sort_blocks(task, list))
        return NULL;
    for (size_t i = 0; i < all; i++)
        places[i] = -1;
    for (size_t i = 0; i < list->count; i++)
        places[list->blocks[i]] = (int32_t)i;
    return rm_upload(task, places, all, sizeof *places);
}

/* Turns each slab's counts into where its vertices and triangles start, and lists the blocks. */
static bool number_slabs(struct rm_task *task, const struct rm_block_list *list,
                         const struct changes *changes, struct rm_buffer *slabs,
                         struct rm_mesh *mesh) {
    struct fusion_slab *counts = rm_alloc(task, rm_buffer_size(slabs), 1);
    mesh->keys = rm_alloc(task, list->count, sizeof *mesh->keys);
    mesh->block_triangles = rm_alloc(task, list->count, sizeof *mesh->block_triangles);
    rm_read(task, slabs, 0, counts, rm_buffer_size(slabs));
    if (!rm_finish(task))
        return false;
    const uint32_t *versions = changes->triangles.data;
    for (size_t i = 0; i < list->count; i++) {
        size_t first = mesh->triangle_count;
        for (size_t at = i * FUSION_BLOCK_SLABS; at < (i + 1) * FUSION_BLOCK_SLABS; at++) {
            struct fusion_slab own = counts[at];
            counts[at] = (struct fusion_slab){mesh->vertex_count, mesh->triangle_count};
            mesh->vertex_count += own.vertices;
            mesh->triangle_count += own.triangles;
        }
        if (versions && !versions[list->blocks[i]])
            continue;
        mesh->keys[mesh->block_count] = list->keys[i];
        mesh->block_triangles[mesh->block_count++] = (uint32_t)(mesh->triangle_count - first);
    }
    if (RM_MAX(mesh->vertex_count, mesh->triangle_count) > INT32_MAX / 2)
        return rm_fail(task, RM_TOO_LARGE,
                       "the mesh has %zu triangles; take it in parts, by bounds",
                       mesh->triangle_count);
    return rm_write(task, slabs, 0, counts, rm_buffer_size(slabs));
}

static struct rm_array part_form(const struct rm_mesh *mesh, enum rm_mesh_part part) {
    static const enum rm_dtype dtypes[RM_MESH_PARTS] = {RM_FLOAT32, RM_INT32, RM_FLOAT32, RM_UINT8};
    size_t count = part == RM_TRIANGLES ? mesh->triangle_count : mesh->vertex_count;
    return (struct rm_array){.dtype = dtypes[part], .shape = RM_SHAPE(count, 3)};
}

static struct kernel_affine placement_of(const struct rm_mesh_request *request,
                                         const struct rm_map_place *place, struct rm_vec3 origin) {
    struct rm_mat4 shift = rm_mat4_translation(origin);
    struct rm_mat4 grid_from_mesh = rm_mat4_multiply(&place->grid_from_world, &shift);
    struct rm_mat4 placement =
        request->on_grid ? rm_mat4_identity() : rm_mat4_inverse(&grid_from_mesh);
    return rm_kernel_affine(&placement);
}

/* Patches must round alike as the map grows, so theirs is a point that stays. */
static struct rm_vec3 origin_of(const struct rm_map *map, const struct rm_mesh_request *request,
                                const struct rm_block_list *list) {
    struct rm_vec3 low = rm_map_corner(map, list->low, 0), high = rm_map_corner(map, list->high, 0);
    if (!map->surface.count || !(rm_is_far(low) || rm_is_far(high)))
        return (struct rm_vec3){0};
    return request->since ? rm_map_corner(map, (int32_t[3]){1, 1, 1}, 0)
                          : rm_vec3_scale(rm_vec3_add(low, high), 0.5);
}

bool rm_mesh_extract(struct rm_task *task, const struct rm_map *map,
                     const struct rm_mesh_request *request, struct rm_mesh *mesh) {
    const uint32_t *since = request->since;
    *mesh =
        (struct rm_mesh){.is_whole = !since || !*since || *since < map->history.oldest_version ||
                                     *since > map->history.version};
    struct changes changes = {0};
    if (since && !mesh->is_whole)
        find_changes(task, map, *since, &changes);
    struct rm_block_list list;
    if (!rm_table_list(task, &map->surface, &list))
        return false;
    mesh->origin = origin_of(map, request, &list);
    struct rm_map_place place =
        request->on_grid ? *request->on_grid : rm_map_place(map, mesh->origin);
    struct fusion_box box = box_on_grid(&place, request->bounds);
    struct rm_buffer *places = choose_blocks(task, &changes, &place.grid, &box, &list);
    struct rm_buffer *blocks = rm_upload(task, list.blocks, list.count, sizeof *list.blocks);

    size_t slab_count = list.count * FUSION_BLOCK_SLABS;
    const struct rm_buffer *keys = map->surface.pools[RM_POOL_KEYS];
    struct rm_buffer *cubes =
        rm_upload(task, rm_cubes(), RM_CUBE_CASES, sizeof(struct fusion_cube));
    struct rm_buffer *cases = rm_scratch(task, slab_count, FUSION_SLAB_VOXELS);
    struct rm_buffer *marks = rm_scratch(task, slab_count, FUSION_SLAB_VOXELS * sizeof(uint16_t));
    struct rm_buffer *slabs = rm_scratch(task, slab_count, sizeof(struct fusion_slab));
    RM_LAUNCH_SLICED(task, "fusion_classify", rm_fusion_items(slab_count),
                     work_of(request, CLASSIFY), RM_MAP_ARGUMENTS(map, &place), RM_BUFFER(keys),
                     RM_BUFFER(blocks), RM_INT(slab_count), RM_BUFFER(changes.of_triangles),
                     RM_VALUE(box), RM_FLOAT(request->min_weight * FUSION_WEIGHT_STEPS),
                     RM_BUFFER(cases));
    RM_LAUNCH_SLICED(task, "fusion_count", rm_fusion_items(slab_count), work_of(request, COUNT),
                     RM_MAP_ARGUMENTS(map, &place), RM_BUFFER(keys), RM_BUFFER(blocks),
                     RM_INT(slab_count), RM_BUFFER(places), RM_BUFFER(cases), RM_BUFFER(cubes),
                     RM_BUFFER(marks), RM_BUFFER(slabs));
    if (!number_slabs(task, &list, &changes, slabs, mesh))
        return false;

    for (int part = 0; part < RM_MESH_PARTS; part++) {
        struct rm_array form = part_form(mesh, part);
        if (request->wanted[part])
            mesh->parts[part] = rm_scratch(task, rm_array_bytes(&form), 1);
    }
    struct kernel_affine placement = placement_of(request, &place, mesh->origin);
    RM_LAUNCH_SLICED(task, "fusion_emit", rm_fusion_items(slab_count), work_of(request, EMIT),
                     RM_MAP_ARGUMENTS(map, &place), RM_BUFFER(keys), RM_BUFFER(blocks),
                     RM_INT(slab_count), RM_BUFFER(places), RM_BUFFER(cases), RM_BUFFER(cubes),
                     RM_BUFFER(marks), RM_BUFFER(slabs), RM_BUFFER(rm_map_colors(map)),
                     RM_VALUE(placement), RM_BUFFER(mesh->parts[RM_VERTICES]),
                     RM_BUFFER(mesh->parts[RM_NORMALS]), RM_BUFFER(mesh->parts[RM_COLORS]),
                     RM_BUFFER(mesh->parts[RM_TRIANGLES]));
    return rm_ok(task);
}

bool rm_mesh_fetch(struct rm_task *task, const struct rm_mesh *mesh, enum rm_mesh_part part,
                   struct rm_array *array) {
    struct rm_array form = part_form(mesh, part);
    bool widens = part == RM_VERTICES && rm_vec3_length(mesh->origin) > 0;
    return rm_fetch(task, mesh->parts[part], form.dtype, form.shape, array) &&
           (!widens || rm_points_widen(task, array, mesh->origin));
}
