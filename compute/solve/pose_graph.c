#include "compute/solve/pose_graph.h"

#include <string.h>

/* A step's iterations pass over about this many links in all, within these limits. */
#define LINK_PASSES 20000
#define LEAST_ITERATIONS 10
#define MOST_ITERATIONS 40
/* Of the preconditioned residual's square, as a share of its first. */
#define SOLVED 1e-5

struct matrix {
    double m[6][6];
};

struct vector {
    double v[6];
};

static inline struct vector product(const struct matrix *a, const struct vector *x) {
    struct vector y;
    const double *v = x->v;
    for (int row = 0; row < 6; row++) {
        const double *m = a->m[row];
        y.v[row] =
            m[0] * v[0] + m[1] * v[1] + m[2] * v[2] + (m[3] * v[3] + m[4] * v[4] + m[5] * v[5]);
    }
    return y;
}

static void add_scaled(struct vector *to, double factor, const struct vector *x) {
    for (int i = 0; i < 6; i++)
        to->v[i] += factor * x->v[i];
}

/* Of a positive definite matrix. A direction without information gets a trace of it. */
static struct matrix inverted(struct matrix a) {
    for (int i = 0; i < 6; i++)
        a.m[i][i] += 1e-9 * a.m[i][i] + 1e-12;
    for (int pivot = 0; pivot < 6; pivot++) {
        double scale = a.m[pivot][pivot] > 0 ? 1 / a.m[pivot][pivot] : 0;
        a.m[pivot][pivot] = 1;
        for (int k = 0; k < 6; k++)
            a.m[pivot][k] *= scale;
        for (int row = 0; row < 6; row++) {
            double factor = a.m[row][pivot];
            if (row == pivot)
                continue;
            a.m[row][pivot] = 0;
            for (int k = 0; k < 6; k++)
                a.m[row][k] -= factor * a.m[pivot][k];
        }
    }
    return a;
}

/* Takes a twist in b's frame to the same twist in a's. */
static struct matrix adjoint(const struct rm_mat4 *a_from_b) {
    struct matrix result = {0};
    for (int column = 0; column < 3; column++) {
        struct rm_vec3 axis = rm_mat4_column(a_from_b, column);
        struct rm_vec3 moment = rm_vec3_cross(rm_mat4_column(a_from_b, 3), axis);
        const double moments[3] = {moment.x, moment.y, moment.z};
        for (int row = 0; row < 3; row++) {
            result.m[row][column] = result.m[3 + row][3 + column] = a_from_b->m[row][column];
            result.m[row][3 + column] = moments[row];
        }
    }
    return result;
}

/* Takes the information of a twist in a's frame to that of one in b's. */
static struct matrix information_in(const double information[6][6],
                                    const struct rm_mat4 *a_from_b) {
    struct matrix map = adjoint(a_from_b), half = {0}, whole = {0};
    for (int row = 0; row < 6; row++)
        for (int k = 0; k < 6; k++)
            for (int column = 0; column < 6; column++)
                half.m[row][column] += information[row][k] * map.m[k][column];
    for (int k = 0; k < 6; k++)
        for (int row = 0; row < 6; row++)
            for (int column = 0; column < 6; column++)
                whole.m[row][column] += map.m[k][row] * half.m[k][column];
    return whole;
}

struct rm_pose_link rm_pose_link_reversed(const struct rm_pose_link *link) {
    struct rm_pose_link back = {link->to, link->from, rm_mat4_inverse(&link->from_from_to), {{0}}};
    memcpy(back.information, information_in(link->information, &back.from_from_to).m,
           sizeof back.information);
    return back;
}

struct rm_pose_link rm_pose_link_chained(const struct rm_pose_link *first,
                                         const struct rm_pose_link *second) {
    struct matrix sum = inverted(information_in(first->information, &second->from_from_to)), own;
    memcpy(own.m, second->information, sizeof own.m);
    own = inverted(own);
    for (int i = 0; i < 36; i++)
        sum.m[i / 6][i % 6] += own.m[i / 6][i % 6];
    struct rm_pose_link chain = {first->from,
                                 second->to,
                                 rm_mat4_multiply(&first->from_from_to, &second->from_from_to),
                                 {{0}}};
    memcpy(chain.information, inverted(sum).m, sizeof chain.information);
    return chain;
}

struct node_work {
    struct vector step, residual, direction, scratch;
    struct matrix compliance; /* of the link to its parent in the tree */
    uint32_t first_end;       /* of its links' ends, each 2 * link + side */
    uint32_t parent, link;    /* a root is its own parent */
    uint32_t visited;         /* the node that was reached at this place in the order */
};

struct link_work {
    struct matrix stiffness;
    uint32_t next_ends[2];
};

struct work {
    const struct rm_pose_graph *graph;
    struct node_work *nodes;
    struct link_work *links;
    size_t reached, searched;
};

size_t rm_pose_graph_workspace(size_t nodes, size_t links) {
    return nodes * sizeof(struct node_work) + links * sizeof(struct link_work);
}

static struct work start_work(const struct rm_pose_graph *graph, void *workspace) {
    struct work work = {graph, workspace, NULL, 0, 0};
    work.links = (struct link_work *)(work.nodes + graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++)
        work.nodes[i] = (struct node_work){.first_end = RM_NO_NODE, .parent = RM_NO_NODE};
    for (size_t end = 2 * graph->link_count; end-- > 0;) {
        const struct rm_pose_link *link = &graph->links[end / 2];
        struct node_work *node = &work.nodes[end % 2 ? link->to : link->from];
        work.links[end / 2].next_ends[end % 2] = node->first_end;
        node->first_end = end;
    }
    return work;
}

static void reach(struct work *work, uint32_t node, uint32_t parent, uint32_t link) {
    if (work->nodes[node].parent != RM_NO_NODE)
        return;
    work->nodes[node].parent = parent;
    work->nodes[node].link = link;
    work->nodes[work->reached++].visited = node;
}

/* Breadth first, from the nodes that have been reached. */
static void grow_tree(struct work *work) {
    for (; work->searched < work->reached; work->searched++) {
        uint32_t node = work->nodes[work->searched].visited;
        for (uint32_t end = work->nodes[node].first_end; end != RM_NO_NODE;
             end = work->links[end / 2].next_ends[end % 2]) {
            const struct rm_pose_link *link = &work->graph->links[end / 2];
            reach(work, end % 2 ? link->from : link->to, node, end / 2);
        }
    }
}

void rm_pose_graph_routes(const struct rm_pose_graph *graph, uint32_t start, void *workspace,
                          struct rm_graph_route *routes) {
    struct work work = start_work(graph, workspace);
    reach(&work, start, start, 0);
    grow_tree(&work);
    for (size_t i = 0; i < graph->node_count; i++)
        routes[i] = (struct rm_graph_route){i == start ? 0 : RM_NO_NODE, 0};
    for (size_t i = 1; i < work.reached; i++) {
        uint32_t node = work.nodes[i].visited;
        struct rm_graph_route before = routes[work.nodes[node].parent];
        const struct rm_mat4 *motion = &graph->links[work.nodes[node].link].from_from_to;
        routes[node] = (struct rm_graph_route){
            before.hops + 1, before.length + rm_vec3_length(rm_mat4_column(motion, 3))};
    }
}

/* Each node's unknown is a twist about `centre`, along the world's axes. A link then acts on the
 * difference of two unknowns, as a spring does. */
static void linearize(struct work *work, struct rm_vec3 centre) {
    const struct rm_pose_graph *graph = work->graph;
    struct rm_mat4 to_centre = rm_mat4_translation(rm_vec3_scale(centre, -1));
    for (size_t i = 0; i < graph->link_count; i++) {
        const struct rm_pose_link *link = &graph->links[i];
        struct rm_mat4 from = rm_mat4_multiply(&to_centre, &graph->nodes[link->from].pose);
        struct rm_mat4 to = rm_mat4_multiply(&to_centre, &graph->nodes[link->to].pose);
        struct rm_mat4 back = rm_mat4_inverse(&to),
                       wanted = rm_mat4_multiply(&from, &link->from_from_to);
        struct rm_mat4 change = rm_mat4_multiply(&wanted, &back);
        struct rm_twist twist = rm_pose_log(&change);
        struct vector stretch = {{twist.linear.x, twist.linear.y, twist.linear.z, twist.angular.x,
                                  twist.angular.y, twist.angular.z}};
        work->links[i].stiffness = information_in(link->information, &back);
        struct vector force = product(&work->links[i].stiffness, &stretch);
        add_scaled(&work->nodes[link->to].residual, 1, &force);
        add_scaled(&work->nodes[link->from].residual, -1, &force);
    }
    for (size_t i = 0; i < graph->node_count; i++)
        if (work->nodes[i].parent != i)
            work->nodes[i].compliance = inverted(work->links[work->nodes[i].link].stiffness);
}

static double inner(const struct vector *a, const struct vector *b) {
    double sum = 0;
    for (int i = 0; i < 6; i++)
        sum += a->v[i] * b->v[i];
    return sum;
}

/* Leaves in `scratch` how the tree alone would give way to the residual forces, and gives the
 * product of the two. */
static double bend_tree(struct work *work) {
    struct node_work *nodes = work->nodes;
    size_t count = work->graph->node_count;
    for (size_t i = 0; i < count; i++)
        nodes[i].scratch = nodes[i].residual;
    for (size_t i = count; i-- > 0;) {
        const struct node_work *node = &nodes[nodes[i].visited];
        add_scaled(&nodes[node->parent].scratch, 1, &node->scratch);
    }
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        struct node_work *node = &nodes[nodes[i].visited];
        node->scratch = product(&node->compliance, &node->scratch);
        add_scaled(&node->scratch, 1, &nodes[node->parent].scratch);
        sum += inner(&node->scratch, &node->residual);
    }
    return sum;
}

/* Leaves in `scratch` the forces that a move along `direction` makes, and gives their work. */
static double stretch_links(struct work *work) {
    for (size_t i = 0; i < work->graph->node_count; i++)
        work->nodes[i].scratch = (struct vector){0};
    double sum = 0;
    for (size_t i = 0; i < work->graph->link_count; i++) {
        struct node_work *from = &work->nodes[work->graph->links[i].from];
        struct node_work *to = &work->nodes[work->graph->links[i].to];
        struct vector stretch = to->direction;
        add_scaled(&stretch, -1, &from->direction);
        struct vector force = product(&work->links[i].stiffness, &stretch);
        add_scaled(&to->scratch, 1, &force);
        add_scaled(&from->scratch, -1, &force);
        sum += inner(&stretch, &force);
    }
    return sum;
}

static void solve(struct work *work) {
    size_t count = work->graph->node_count;
    double first = bend_tree(work), size = first, carried = 0;
    size_t iterations = LINK_PASSES / work->graph->link_count;
    iterations = iterations < LEAST_ITERATIONS  ? LEAST_ITERATIONS
                 : iterations > MOST_ITERATIONS ? MOST_ITERATIONS
                                                : iterations;
    for (size_t iteration = 0; iteration < iterations && size > SOLVED * first; iteration++) {
        for (struct node_work *node = work->nodes; node < work->nodes + count; node++) {
            add_scaled(&node->scratch, carried, &node->direction);
            node->direction = node->scratch;
        }
        double length = size / stretch_links(work);
        if (!isfinite(length))
            return;
        for (struct node_work *node = work->nodes; node < work->nodes + count; node++) {
            add_scaled(&node->step, length, &node->direction);
            add_scaled(&node->residual, -length, &node->scratch);
        }
        double next = bend_tree(work);
        carried = next / size;
        size = next;
    }
}

double rm_pose_graph_step(struct rm_pose_graph *graph, double lever, void *workspace) {
    if (!graph->link_count)
        return 0;
    struct work work = start_work(graph, workspace);
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].is_fixed)
            reach(&work, i, i, 0);
    for (uint32_t i = 0; i < graph->node_count; i++) {
        grow_tree(&work);
        reach(&work, i, i, 0);
    }
    struct rm_vec3 centre = rm_mat4_column(&graph->nodes[graph->links[0].from].pose, 3);
    linearize(&work, centre);
    solve(&work);
    double largest = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        const double *step = work.nodes[i].step.v;
        if (work.nodes[i].parent == i || !isfinite(inner(&work.nodes[i].step, &work.nodes[i].step)))
            continue;
        struct rm_mat4 *pose = &graph->nodes[i].pose;
        struct rm_vec3 turn = {step[3], step[4], step[5]};
        struct rm_vec3 arm = rm_vec3_subtract(rm_mat4_column(pose, 3), centre);
        struct rm_vec3 shift =
            rm_vec3_add((struct rm_vec3){step[0], step[1], step[2]}, rm_vec3_cross(turn, arm));
        struct rm_mat4 rotation = rm_mat4_rotation(turn), translation = rm_mat4_translation(shift);
        struct rm_mat4 turned = rm_pose_turned(pose, &rotation, rm_mat4_column(pose, 3));
        *pose = rm_mat4_multiply(&translation, &turned);
        largest = fmax(largest, hypot(rm_vec3_length(shift) / lever, rm_vec3_length(turn)));
    }
    return largest;
}
