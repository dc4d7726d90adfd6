/* A pose graph: poses, and measured motions between pairs of them.
 *
 * Its normal equations are solved by conjugate gradients, with the exact solution on a spanning
 * tree as the preconditioner. A step's time is then in proportion to the links, however they cross,
 * where normal.h's grows as the cube of the poses once most places have been visited twice. Nothing
 * here allocates or fails. */
#ifndef RM_SOLVE_POSE_GRAPH_H
#define RM_SOLVE_POSE_GRAPH_H

#include "compute/geometry/pose.h"

#include <stddef.h>
#include <stdint.h>

#define RM_NO_NODE UINT32_MAX

struct rm_pose_node {
    struct rm_mat4 pose;
    bool is_fixed;
};

struct rm_pose_link {
    uint32_t from, to;
    struct rm_mat4 from_from_to;
    double information[6][6]; /* of a twist in `to`'s frame: translation, then rotation */
};

struct rm_pose_graph {
    size_t node_count, link_count;
    struct rm_pose_node *nodes;
    struct rm_pose_link *links;
};

/* The bytes of workspace that both functions below need. */
size_t rm_pose_graph_workspace(size_t nodes, size_t links);

/* One Gauss-Newton step. Fixed nodes stay, as does the first of any piece that has none. Gives the
 * largest move in radians, of which a shift of `lever` is one. */
double rm_pose_graph_step(struct rm_pose_graph *graph, double lever, void *workspace);

/* The way with the fewest links from one node to each. `hops` is RM_NO_NODE if there is none. */
struct rm_graph_route {
    uint32_t hops;
    double length;
};

void rm_pose_graph_routes(const struct rm_pose_graph *graph, uint32_t start, void *workspace,
                          struct rm_graph_route *routes);

/* The same link, measured the other way round. */
struct rm_pose_link rm_pose_link_reversed(const struct rm_pose_link *link);
/* The link from `first`'s start to `second`'s end, where the one ends and the other starts. */
struct rm_pose_link rm_pose_link_chained(const struct rm_pose_link *first,
                                         const struct rm_pose_link *second);

#endif
