/* Puts meshes and labels' materials into a render of the CT. The quick kernels have summed all of
 * the tissue; here a ray walks only where something replaces it, and takes that much off. */
#include "kernels/realism/crossings.h"

#include "kernels/drr/detector.h"
#include "kernels/drr/exact.h"
#include "kernels/drr/linear.h"
#include "kernels/drr/medium.h"

/* One ray's account. */
struct swap {
    const struct medium *medium;
    global const uchar *material_of_label; /* from 1; 0 for a label that keeps its HU */
    int channel;                           /* negative for the whole image */
    struct tally displaced;                /* in millimetres */
    float *mm;                             /* in each material */
    bool met_material;
};

INLINE void add_material(struct swap *swap, int material, float mm) {
    swap->mm[material] += mm;
    swap->met_material = true;
}

INLINE void swap_piece(struct swap *swap, struct piece piece, float mm_a_slab, bool is_in_mesh) {
    const struct medium *medium = swap->medium;
    int label = medium->labels ? medium->labels[piece.element] : 0;
    int material = is_in_mesh ? 0 : swap->material_of_label[label];
    if (!(is_in_mesh || material) ||
        (swap->channel >= 0 && !(medium->channels_of_label[label] >> swap->channel & 1)))
        return;
    float mm = piece.length * mm_a_slab;
    absorb(medium, &swap->displaced, voxel_at(medium, piece.element), mm * sum_unit(medium));
    if (material && mm > 0)
        add_material(swap, material - 1, mm);
}

INLINE void swap_sample(struct swap *swap, struct sample sample, float mm_a_slab, bool is_in_mesh) {
    for (int corner = 0; corner < sample.corners; corner++)
        swap_piece(swap, sample_corner(&sample, swap->medium->first, corner, sample.length),
                   mm_a_slab, is_in_mesh);
}

INLINE void swap_run(struct swap *swap, struct ray ray, struct slab_run run, bool is_linear,
                     float mm_a_slab, bool is_in_mesh) {
    if (is_linear) {
        for (struct sampler sampler = start_sampling(ray, run, 1); has_samples(&sampler);) {
            swap_sample(swap, face_sample(&sampler), mm_a_slab, is_in_mesh);
            swap_sample(swap, middle_sample(&sampler), mm_a_slab, is_in_mesh);
        }
        return;
    }
    struct walk walk = start_run(&run, ray, swap->medium->first);
    struct slab slab = first_slab(&walk, &run);
    for (run.left -= 1;; slab = closing_slab(&walk, &run)) {
#pragma unroll
        for (int i = 0; i < 3; i++)
            swap_piece(swap, slab.pieces[i], mm_a_slab, is_in_mesh);
        if (run.left <= 0)
            return;
    }
}

/* In a mesh, all tissue goes. Elsewhere, that of the labels that have a material does. */
INLINE void swap_stretch(struct swap *swap, struct ray ray, struct stretch stretch, bool is_linear,
                         bool is_in_mesh) {
    struct sides sides = sides_of(ray);
    for (int side = 0; side < sides.count; side++) {
        move_to_side(&ray, sides, side);
        struct stretch within = overlap(stretch_of(ray, true), stretch);
        for (int axis = 0; axis < (is_linear ? 3 : 1); axis++) {
            struct lead lead = is_linear ? lead_of(ray, axis) : (struct lead){ray, 1};
            struct slab_run run = slab_run_of(lead.ray, within, 0, 1);
            if (run.hits && lead.share > 0)
                swap_run(swap, lead.ray, run, is_linear,
                         lead.share * slab_mm(lead.ray) / sides.count, is_in_mesh);
        }
    }
}

/* `tissue` is the quick kernels' render: DRR_TISSUE with a spectrum, and else DRR_ATTENUATION.
 * `mu` is other_matter's, or one for each material without a spectrum. */
kernel void realism_matter(
    global const void *voxels, global const ushort *labels, global const uchar *channels_of_label,
    global const uchar *material_of_label, struct drr_hull replaced, struct drr_layout layout,
    struct drr_exposure exposure, struct realism_counts counts,
    global const struct realism_view *views, global const struct realism_mesh *placed,
    global const struct realism_node *nodes, global const struct realism_triangle *triangles,
    global const struct drr_energy *spectrum, global const float *mu, global const float *tissue,
    global float *integrals, volatile global uint *past_limit) {
    int u = get_global_id(0), row = get_global_id(1), plane = get_global_id(2);
    if (u >= exposure.width || row >= exposure.rows || (past_limit && *past_limit))
        return;
    int v = exposure.first_row + row, view_index = plane / exposure.channels;
    global const struct realism_view *view = &views[view_index];
    struct drr_rays rays = view->rays;
    struct meshes meshes = {counts.meshes, placed + view_index * counts.meshes, nodes, triangles};
    struct medium medium = {.voxels = voxels,
                            .labels = labels,
                            .channels_of_label = channels_of_label,
                            .is_float = layout.is_float,
                            .wants_bone = spectrum != 0,
                            .first = layout.first,
                            .cutoff_hu = exposure.cutoff_hu,
                            .offset_hu = exposure.offset_hu,
                            .bone_density = exposure.bone_density};
    float mm[REALISM_MAX_MATERIALS];
    for (int i = 0; i < counts.materials; i++)
        mm[i] = 0;
    struct swap swap = {&medium, material_of_label,
                        channels_of_label ? plane % exposure.channels : -1, empty_tally(), mm};
    struct stretch labelled = {0, 0, false};
    if (material_of_label)
        labelled = stretch_in_hull(&replaced, &rays, u, v);

    float2 pixel = (float2)(u, v);
    short windings[REALISM_MAX_MESHES];
    for (int i = 0; i < counts.meshes; i++)
        windings[i] = 0;
    ulong inside = 0; /* a bit for each mesh; where they overlap, the last one counts */
    struct crossings crossings;
    start_crossings(&crossings);
    for (float from = view->source, to;; from = to) {
        ulong crossing = next_crossing(&crossings, &meshes, pixel);
        to = crossing ? clamp(depth_of(crossing), view->source, view->detector) : view->detector;
        struct stretch stretch = {from * view->share_a_depth, to * view->share_a_depth, to > from};
        if (inside && stretch.hits && swap.channel < 0)
            add_material(&swap, meshes.placed[63 - clz(inside)].material,
                         (to - from) * length(times_pixel(view->direction, pixel)));
        stretch = inside ? stretch : overlap(labelled, stretch);
        if (stretch.hits)
            swap_stretch(&swap, ray_of(&rays, &layout, u, v), stretch,
                         exposure.method == DRR_LINEAR, inside);
        if (!crossing)
            break;
        int mesh = mesh_of(crossing);
        windings[mesh] += winding_of(crossing);
        inside &= ~(1UL << mesh);
        inside |= (ulong)((windings[mesh] & meshes.placed[mesh].inside_bits) != 0) << mesh;
    }
    if (crossings.left)
        atomic_or(past_limit, 1);

    size_t at = ((size_t)plane * exposure.rows + row) * exposure.width + u;
    struct other_matter other = {swap.met_material ? counts.materials : 0, mm, mu};
    if (spectrum) {
        float all = max(tissue[2 * at] - swap.displaced.all, 0.0f);
        float bone = clamp(tissue[2 * at + 1] - swap.displaced.bone, 0.0f, all);
        integrals[at] = spectral_integral(all, bone, other, &exposure, spectrum);
    } else {
        float integral = max(tissue[at] - swap.displaced.all * exposure.mu_per_hu, 0.0f);
        for (int i = 0; i < other.count; i++)
            integral += mu[i] * mm[i];
        integrals[at] = integral;
    }
}
