/* The exact walk, a slab at a time. In a slab, a ray crosses at most one face of each other axis,
 * so it meets at most three voxels. Unlike Siddon's voxel-by-voxel walk, this has no branch, and
 * neighbouring rays stay in step, reading the same cache lines. Whole slabs need less arithmetic,
 * so they have a loop of their own:
 *
 *   struct slab_run run = slab_run_of(ray, stretch, 0, 1);
 *   if (!any_lane(run.hits))
 *       return;
 *   struct walk walk = start_run(&run, ray, layout.first);
 *   use(first_slab(&walk, &run));
 *   for (int i = 0, count = take_whole_slabs(&run); i < count; i++)
 *       use(whole_slab(&walk));
 *   while (any_lane(run.left > 0))
 *       use(closing_slab(&walk, &run));
 */
#include "kernels/drr/ray.h"

/* Lengths are in slabs. */
struct crossing {
    floats next; /* from the start of the current slab to the next face */
    floats leap; /* what `next` grows by in a slab that has a face: the gap between faces, less 1 */
    ints stride;
};

struct walk {
    struct crossing y, z;
    ints element, stride;
};

struct slab {
    struct piece pieces[3];
    bool has_third; /* else the last piece is empty in every lane */
};

/* `run` is how far the ray has come along x. Adds this axis's share to `element`. */
INLINE struct crossing crossing_after(struct axis axis, floats x_span, floats run, ints hits,
                                      ints *element) {
    floats slope = greater(axis.span / x_span, 1e-25f);
    floats gap = greater(inverse(slope), 1.0f);
    floats voxel = floor(axis.start + slope * run);
    *element += element_of(axis, voxel, hits);
    return (struct crossing){greater((voxel + 1 - axis.start) * gap - run, 0.0f), gap - 1,
                             axis.stride};
}

INLINE struct walk walk_from(int first_element, struct ray ray, floats slab, ints hits) {
    struct walk walk = {.element = first_element + element_of(ray.x, slab, hits),
                        .stride = ray.x.stride};
    walk.y = crossing_after(ray.y, ray.x.span, slab - ray.x.start, hits, &walk.element);
    walk.z = crossing_after(ray.z, ray.x.span, slab - ray.x.start, hits, &walk.element);
    return walk;
}

/* A ray that is done waits for the other lanes in the volume's margin. */
INLINE void park_unless(struct walk *walk, ints goes_on) {
    walk->element = goes_on ? walk->element : 0;
    walk->stride = goes_on ? walk->stride : 0;
    walk->y.stride = goes_on ? walk->y.stride : 0;
    walk->z.stride = goes_on ? walk->z.stride : 0;
}

INLINE void pass_faces(struct crossing *crossing, ints *element) {
    ints crosses = crossing->next < 1;
    crossing->next += crosses ? crossing->leap : -1;
    *element += crosses ? crossing->stride : 0;
}

/* Gives the part `from` to `to` of the current slab, and moves to the next. */
INLINE struct slab cross_slab(struct walk *walk, bool is_whole, floats from, floats to) {
    floats y = lesser(is_whole ? walk->y.next : greater(walk->y.next, from), to);
    floats z = lesser(is_whole ? walk->z.next : greater(walk->z.next, from), to);
    ints y_first = walk->y.next < walk->z.next;
    floats first = lesser(y, z), second = greater(y, z);
    struct slab slab = {
        {{walk->element, first - from},
         {walk->element + (y_first ? walk->y.stride : walk->z.stride), second - first},
         {walk->element + walk->y.stride + walk->z.stride, to - second}},
        /* Few slabs have both faces, and on a CPU a read costs more than a branch. */
        RM_GPU || any_lane(second < to)};
    pass_faces(&walk->y, &walk->element);
    pass_faces(&walk->z, &walk->element);
    walk->element += walk->stride;
    return slab;
}

INLINE struct slab whole_slab(struct walk *walk) {
    return cross_slab(walk, true, 0, 1);
}

INLINE struct walk start_run(struct slab_run *run, struct ray ray, int first_element) {
    run->left = run->hits ? run->leave - floor(run->enter) : 0;
    struct walk walk = walk_from(first_element, ray, floor(run->enter), run->hits);
    park_unless(&walk, run->hits);
    return walk;
}

INLINE struct slab first_slab(struct walk *walk, const struct slab_run *run) {
    return cross_slab(walk, false, run->enter - floor(run->enter), lesser(run->left, 1.0f));
}

/* How many slabs after the first are whole in every lane. Takes them all off the run. */
INLINE int take_whole_slabs(struct slab_run *run) {
    int count = max(least_lane(run->hits ? to_ints(run->left) : INT_MAX) - 1, 0);
    run->left -= count + 1;
    return count;
}

/* One of the slabs in which some lanes end. */
INLINE struct slab closing_slab(struct walk *walk, struct slab_run *run) {
    park_unless(walk, run->left > 0);
    floats to = lesser(greater(run->left, 0.0f), 1.0f);
    run->left -= 1;
    return cross_slab(walk, false, 0, to);
}
