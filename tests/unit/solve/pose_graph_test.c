#include "compute/solve/pose_graph.h"
#include "tests/unit/support.h"

enum { NODES = 60 };

static struct rm_pose_link link_of(uint32_t from, uint32_t to, struct rm_mat4 motion,
                                   double firmness) {
    struct rm_pose_link link = {from, to, motion, {{0}}};
    for (int i = 0; i < 6; i++)
        link.information[i][i] = firmness;
    return link;
}

static void *workspace_for(const struct rm_pose_graph *graph) {
    void *workspace = rm_alloc(test_host_task(),
                               rm_pose_graph_workspace(graph->node_count, graph->link_count), 1);
    assert_ok(test_host_task(), workspace);
    return workspace;
}

static void settle(struct rm_pose_graph *graph) {
    void *workspace = workspace_for(graph);
    for (int steps = 0; rm_pose_graph_step(graph, 1, workspace) > 1e-9; steps++)
        ck_assert_int_lt(steps, 30);
}

static struct rm_twist random_twist(struct random *random, double size) {
    double v[6];
    for (int i = 0; i < 6; i++)
        v[i] = size * random_normal(random);
    return (struct rm_twist){{v[0], v[1], v[2]}, {v[3], v[4], v[5]}};
}

static double twist_size(struct rm_twist twist) {
    return hypot(rm_vec3_length(twist.linear), rm_vec3_length(twist.angular));
}

/* Springs in a row stretch in inverse proportion to their firmness. */
START_TEST(a_loop_shares_out_its_misclosure) {
    struct rm_pose_node nodes[NODES];
    struct rm_pose_link links[NODES];
    double slack = 0, before = 0;
    for (int i = 0; i < NODES; i++) {
        double length = i + 1 < NODES ? 1 : 1.5 - NODES;
        nodes[i] = (struct rm_pose_node){rm_mat4_translation((struct rm_vec3){i, 0, 0}), i == 0};
        links[i] = link_of(i, (i + 1) % NODES, rm_mat4_translation((struct rm_vec3){length, 0, 0}),
                           1 + i % 7);
        slack += 1.0 / (1 + i % 7);
    }
    struct rm_pose_graph graph = {NODES, NODES, nodes, links};
    settle(&graph);
    for (int i = 0; i < NODES; i++) {
        ck_assert_double_eq_tol(nodes[i].pose.m[0][3], i - 0.5 * before / slack, 1e-7);
        before += 1.0 / (1 + i % 7);
    }
    struct rm_graph_route routes[NODES];
    rm_pose_graph_routes(&graph, 2, workspace_for(&graph), routes);
    ck_assert_uint_eq(routes[12].hops, 10);
    ck_assert_uint_eq(routes[NODES - 1].hops, 3);
    ck_assert_double_eq_tol(routes[NODES - 1].length, NODES + 0.5, 1e-9);
}

/* The poses are at UTM coordinates, and the second half is a piece without a fixed node. */
START_TEST(exact_links_give_back_the_poses) {
    struct random random = random_seeded(5);
    struct rm_mat4 truth[NODES], pose = rm_mat4_translation((struct rm_vec3){5e5, 4e6, 0});
    struct rm_pose_node nodes[NODES];
    struct rm_pose_link links[2 * NODES];
    struct rm_pose_graph graph = {NODES, 0, nodes, links};
    for (int i = 0; i < NODES; i++) {
        int place = i % (NODES / 2);
        struct rm_mat4 step = rm_pose_exp(random_twist(&random, 0.4)),
                       error = rm_pose_exp(random_twist(&random, place ? 0.05 : 0));
        pose = truth[i] = rm_mat4_multiply(&pose, &step);
        nodes[i] = (struct rm_pose_node){rm_mat4_multiply(&pose, &error), i == 0};
        for (int back = 1; back <= RM_MIN(place, 8); back += 7)
            links[graph.link_count++] =
                link_of(i - back, i, rm_pose_between(&truth[i - back], &pose), 1e4);
    }
    void *workspace = workspace_for(&graph);
    for (int steps = 0; steps < 12; steps++)
        rm_pose_graph_step(&graph, 1, workspace);
    for (int i = 0; i < NODES; i++)
        ck_assert_double_lt(twist_size(rm_twist_between(&truth[i], &nodes[i].pose)), 1e-6);
}

/* A link that stands for two, one of them reversed, yields to a third as those two do. */
START_TEST(a_chained_link_is_as_firm_as_its_chain) {
    struct random random = random_seeded(9);
    struct rm_pose_link first = link_of(0, 2, rm_pose_exp(random_twist(&random, 0.7)), 2);
    struct rm_pose_link second = link_of(1, 2, rm_pose_exp(random_twist(&random, 0.7)), 5);
    struct rm_pose_link back = rm_pose_link_reversed(&second),
                        chain = rm_pose_link_chained(&first, &back);
    struct rm_mat4 error = rm_pose_exp(random_twist(&random, 1e-3));
    struct rm_pose_link rival = link_of(0, 1, rm_mat4_multiply(&chain.from_from_to, &error), 1);
    struct rm_pose_node whole[3] = {
        {rm_mat4_identity(), true}, {chain.from_from_to, false}, {first.from_from_to, false}};
    struct rm_pose_node short_cut[2] = {whole[0], whole[1]};
    settle(&(struct rm_pose_graph){3, 3, whole, (struct rm_pose_link[]){first, second, rival}});
    settle(&(struct rm_pose_graph){2, 2, short_cut, (struct rm_pose_link[]){chain, rival}});
    ck_assert_double_gt(twist_size(rm_twist_between(&chain.from_from_to, &whole[1].pose)), 5e-4);
    ck_assert_double_lt(twist_size(rm_twist_between(&short_cut[1].pose, &whole[1].pose)), 5e-6);
}

TEST_CASE(pose_graph) {
    tcase_add_test(tests, a_loop_shares_out_its_misclosure);
    tcase_add_test(tests, exact_links_give_back_the_poses);
    tcase_add_test(tests, a_chained_link_is_as_firm_as_its_chain);
}
