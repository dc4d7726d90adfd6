/* A work group renders a tile of one view. Its lanes run along the image axis whose rays read
 * neighbouring voxels. On a GPU, small images share each ray among several work items. */
#include "kernels/drr/detector.h"
#include "kernels/drr/exact.h"
#include "kernels/drr/linear.h"

#define GROUP (RM_GPU ? DRR_GPU_GROUP : DRR_CPU_GROUP)
#define LANES (RM_GPU ? DRR_GPU_LANES : DRR_CPU_LANES)

INLINE struct tally join(struct tally a, struct tally b, float weight) {
    return (struct tally){a.all + b.all * weight, a.bone + b.bone * weight,
                          fmax(a.peak_hu, b.peak_hu)};
}

/* A ray that lies in a face, or along an edge, is the mean of those just beside it. */
INLINE bool trace(const struct medium *medium, int first, struct ray ray, bool linear, int part,
                  int parts, struct tally *tally) {
    int y_sides = 1 + lies_in_face(ray.y), z_sides = 1 + lies_in_face(ray.z);
    int thickness = (ray.x.high - ray.x.low + parts - 1) / parts;
    int2 slabs = min(ray.x.low + thickness * (int2)(part, part + 1), ray.x.high);
    bool hit = false;
#pragma unroll 1
    for (int side = 0; side < y_sides * z_sides; side++) {
        if (y_sides == 2)
            ray.y.start = side & 1 ? 1e-6f : -1e-6f;
        if (z_sides == 2)
            ray.z.start = side >= y_sides ? 1e-6f : -1e-6f;
        float2 t = clip_ray(ray);
        if (!(t.x < t.y && ray.x.span > IN_FACE))
            continue;
        hit = true;
        *tally = join(*tally,
                      linear ? trace_linear(medium, first, ray, t, part, parts)
                             : trace_exact(medium, first, ray, t, slabs),
                      1.0f / (y_sides * z_sides));
    }
    return hit;
}

struct workspace {
    struct tally tallies[RM_GPU ? GROUP : 1];
    uint hits;
};

INLINE void render(struct medium medium, bool linear, const struct drr_layout *layout,
                   const struct drr_rays *rays, const struct drr_exposure *exposure,
                   global const struct drr_energy *spectrum, global float *images,
                   global uint *hits, local struct workspace *shared) {
    int item = get_local_id(0), view = get_group_id(1), parts = RM_GPU ? exposure->parts : 1;
    int pixels = GROUP / parts, part = item / pixels, lines = pixels / LANES;
    int2 size = (int2)(exposure->width, exposure->rows);
    int across = ((rays->lanes_along_u ? size.x : size.y) + LANES - 1) / LANES;
    int tile = get_group_id(0);
    int2 place =
        (int2)(tile % across * LANES + item % LANES, tile / across * lines + item % pixels / LANES);
    place = rays->lanes_along_u ? place : place.yx;
    bool inside = place.x < size.x && place.y < size.y;
    int u = place.x, v = place.y + exposure->first_row;

    if (item == 0)
        shared->hits = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    medium.cutoff_hu = exposure->cutoff_hu;
    medium.offset_hu = exposure->offset_hu;
    medium.bone_density = exposure->bone_density;
    struct tally tally = {0, 0, DRR_VOID_HU};
    if (inside &&
        trace(&medium, layout->first, along_x(ray_of(rays, layout, u, v)), linear, part, parts,
              &tally) &&
        part == 0)
        atomic_inc(&shared->hits);
    if (parts > 1)
        shared->tallies[item] = tally;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item == 0 && hits)
        hits[view * get_num_groups(0) + tile] = shared->hits;
    if (!inside || part > 0)
        return;
    for (int other = 1; other < parts; other++)
        tally = join(tally, shared->tallies[item + other * pixels], 1);
    images[((size_t)view * size.y + place.y) * size.x + u] =
        detect(tally, exposure, spectrum, view, u, v);
}

/* A single view comes as an argument, which saves a transfer. With `is_plain`, the compiler drops
 * all but the exact integral of every voxel. */
#define RENDER_KERNEL(name, is_plain, has_floats)                                                  \
    kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void name(                           \
        global const void *restrict voxels, global const ushort *labels,                           \
        global const uint *label_set, struct drr_layout layout, struct drr_rays only_view,         \
        global const struct drr_rays *views, struct drr_exposure exposure,                         \
        global const struct drr_energy *spectrum, global float *restrict images,                   \
        global uint *restrict hits) {                                                              \
        local struct workspace shared;                                                             \
        struct drr_rays rays = only_view;                                                          \
        if (views)                                                                                 \
            rays = views[get_group_id(1)];                                                         \
        struct medium medium = {                                                                   \
            voxels,     is_plain ? 0 : labels,      label_set,                                     \
            has_floats, !is_plain && spectrum != 0, !is_plain && exposure.quantity == DRR_MIP};    \
        render(medium, !is_plain && exposure.method == DRR_LINEAR, &layout, &rays, &exposure,      \
               spectrum, images, hits, &shared);                                                   \
    }

RENDER_KERNEL(drr_render_int16, true, false)
RENDER_KERNEL(drr_render_float, true, true)
RENDER_KERNEL(drr_render_any, false, layout.is_float)
