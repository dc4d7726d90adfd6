/* A closed mesh, ready for rays: checked, in units of its own size, and in a tree of boxes. */
#ifndef RM_REALISM_SOLID_H
#define RM_REALISM_SOLID_H

#include "compute/geometry/matrix.h"
#include "compute/runtime/task.h"
#include "kernels/realism/types.h"

#define RM_SOLID_MAX_TRIANGLES ((size_t)1 << REALISM_TRIANGLE_BITS)
#define RM_SOLID_MAX_TESTS 10000

/* Triangles that share a corner each have a copy of it. */
struct rm_triangles {
    struct rm_vec3 (*corners)[3];
    size_t count;
};

struct rm_solid {
    struct realism_triangle *triangles;
    struct realism_node *nodes;
    size_t triangle_count, node_count;
    struct rm_vec3 center; /* the origin of its units, in the file's */
    double radius;         /* its unit, in the file's */
    /* Whether neighbouring triangles agree on which side is out. If not, each crossing of the
     * surface counts as going in or out by turns. */
    bool is_oriented;
    double tests_a_ray; /* of triangles, on average over the rays that meet its box */
};

/* Fails for a mesh that is open. `what` names it in errors. The memory is the task's. */
bool rm_solid_make(struct rm_task *task, struct rm_triangles given, const char *what,
                   struct rm_solid *solid);

#endif
