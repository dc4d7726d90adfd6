#include "compute/registration/probes.h"

#include "compute/geometry/pose.h"
#include "compute/runtime/launch.h"
#include "compute/solve/modes.h"

#define FREEDOMS REGISTRATION_FREEDOMS
#define OPERANDS REGISTRATION_OPERANDS
/* Short enough for edges to change in proportion, and long enough to keep a float's digits. */
#define EXTRAPOLATED_PIXELS 0.02
#define PROBE_PIXELS 0.4 /* each way, where renders stand in for the Jacobian */
/* A motion that no view sees counts as moving the pixels by this share of its length. */
#define UNSEEN_SHARE 0.1
/* A poor match would ask for an endless step. */
#define LEAST_CORRELATION 0.15

static struct rm_mat4 moved_by(const struct rm_level *level, const struct rm_mat4 *pose,
                               const double motion[FREEDOMS]) {
    struct rm_mat4 turn = rm_mat4_rotation((struct rm_vec3){motion[3], motion[4], motion[5]});
    struct rm_mat4 turned = rm_pose_turned(pose, &turn, rm_mat4_point(pose, level->extent.center));
    for (int axis = 0; axis < 3; axis++)
        turned.m[axis][3] += motion[axis];
    return turned;
}

/* Adds the squares of a point's motion along `direction`, which gives it in pixels. */
static void add_direction(double metric[FREEDOMS][FREEDOMS], struct rm_vec3 arm,
                          struct rm_vec3 direction, double weight) {
    struct rm_vec3 torque = rm_vec3_cross(arm, direction);
    double row[FREEDOMS] = {direction.x, direction.y, direction.z, torque.x, torque.y, torque.z};
    for (int i = 0; i < FREEDOMS; i++)
        for (int j = 0; j < FREEDOMS; j++)
            metric[i][j] += weight * row[i] * row[j];
}

struct rm_basis rm_basis_at(const struct rm_level *level, const struct rm_mat4 *pose) {
    double metric[FREEDOMS][FREEDOMS] = {{0}};
    struct rm_vec3 center = rm_mat4_point(pose, level->extent.center);
    struct rm_mat4 identity = rm_mat4_identity();
    for (int point = 0; point < RM_EXTENT_POINTS; point++) {
        struct rm_vec3 place = rm_mat4_point(pose, level->extent.points[point]);
        struct rm_vec3 arm = rm_vec3_subtract(place, center);
        for (int axis = 0; axis < 3; axis++)
            add_direction(metric, arm, rm_mat4_column(&identity, axis),
                          pow(UNSEEN_SHARE / level->pixel_mm, 2) / RM_EXTENT_POINTS);
        for (size_t i = 0; i < level->count; i++) {
            struct rm_mat4 P = rm_view_projection(&level->views[i].view);
            struct rm_vec3 pixel = rm_view_pixel(&level->views[i].view, place);
            if (!level->views[i].view.parallel && !(pixel.z > level->pixel_mm))
                continue;
            for (int axis = 0; axis < 2; axis++) {
                double at = axis ? pixel.y : pixel.x, *row = P.m[axis], *depth = P.m[2];
                struct rm_vec3 slope = {row[0] - at * depth[0], row[1] - at * depth[1],
                                        row[2] - at * depth[2]};
                add_direction(metric, arm, rm_vec3_scale(slope, 1 / pixel.z),
                              1 / (RM_EXTENT_POINTS * (double)level->count));
            }
        }
    }
    struct rm_basis basis;
    rm_diagonalize(&metric[0][0], FREEDOMS, &basis.motions[0][0]);
    for (int i = 0; i < FREEDOMS; i++)
        for (int j = 0; j < FREEDOMS; j++)
            basis.motions[i][j] /= sqrt(metric[i][i]);
    return basis;
}

struct rm_mat4 rm_basis_step(const struct rm_level *level, const struct rm_mat4 *pose,
                             const struct rm_basis *basis, const double *step) {
    double motion[FREEDOMS] = {0};
    for (int i = 0; i < FREEDOMS; i++)
        for (int j = 0; j < FREEDOMS; j++)
            motion[j] += step[i] * basis->motions[i][j];
    return moved_by(level, pose, motion);
}

/* The Jacobian is that of a whole volume at one energy. */
static bool is_analytic(const struct rm_level *level) {
    return !level->renders_probes && !level->model.label_set &&
           !level->model.settings.spectrum.count;
}

/* The pixels of motion between the images whose edges' difference is a derivative. */
static double span_of(const struct rm_level *level) {
    return is_analytic(level) ? EXTRAPOLATED_PIXELS : 2 * PROBE_PIXELS;
}

/* The basis, as twists of the model's volume at that pose. */
static void place_twists(const struct rm_level *level, const struct rm_mat4 *pose,
                         struct rm_twist *twists) {
    struct rm_basis basis = rm_basis_at(level, pose);
    struct rm_mat4 back = rm_mat4_inverse(pose);
    struct rm_vec3 arm =
        rm_vec3_subtract(rm_volume_center(&level->model.volume), level->extent.center);
    for (int i = 0; i < FREEDOMS; i++) {
        const double *motion = basis.motions[i];
        struct rm_vec3 shift =
            rm_mat4_direction(&back, (struct rm_vec3){motion[0], motion[1], motion[2]});
        struct rm_vec3 turn =
            rm_mat4_direction(&back, (struct rm_vec3){motion[3], motion[4], motion[5]});
        twists[i] =
            rm_twist_scale((struct rm_twist){rm_vec3_add(shift, rm_vec3_cross(turn, arm)), turn},
                           EXTRAPOLATED_PIXELS);
    }
}

/* The pose itself, and then two for each freedom. */
static void place_probes(const struct rm_level *level, const struct rm_mat4 *pose,
                         struct rm_mat4 *probes) {
    struct rm_basis basis = rm_basis_at(level, pose);
    *probes++ = *pose;
    for (int freedom = 0; freedom < FREEDOMS; freedom++)
        for (int side = 0; side < 2; side++) {
            double step[FREEDOMS] = {0};
            step[freedom] = side ? -PROBE_PIXELS : PROBE_PIXELS;
            *probes++ = rm_basis_step(level, pose, &basis, step);
        }
}

size_t rm_images_a_pose(const struct rm_level *level) {
    return 1 + FREEDOMS * (is_analytic(level) ? 1 : 2);
}

bool rm_plan_probes(struct rm_task *task, const struct rm_level *level, const struct rm_mat4 *poses,
                    size_t count, struct rm_level_batch *batch) {
    if (is_analytic(level)) {
        struct rm_twist *twists = rm_alloc(task, count * FREEDOMS, sizeof *twists);
        for (size_t i = 0; twists && i < count; i++)
            place_twists(level, &poses[i], twists + i * FREEDOMS);
        *batch = (struct rm_level_batch){poses, count, 1, 0, REGISTRATION_TILE, twists};
        return twists;
    }
    size_t each = rm_images_a_pose(level);
    struct rm_mat4 *probes = rm_alloc(task, count * each, sizeof *probes);
    for (size_t i = 0; probes && i < count; i++)
        place_probes(level, &poses[i], probes + i * each);
    *batch = (struct rm_level_batch){probes, count * each, each, 0, REGISTRATION_TILE, NULL};
    return probes;
}

bool rm_probe(struct rm_task *task, struct rm_level *level, const struct rm_mat4 *poses,
              size_t count, struct rm_products *products) {
    struct rm_level_batch batch;
    if (!rm_plan_probes(task, level, poses, count, &batch))
        return false;
    size_t group = rm_registration_lanes(task) == 1 ? REGISTRATION_GPU_GROUP : 1;
    for (size_t view = 0; view < level->count; view++) {
        const struct rm_edge_stack *xray = &level->views[view].xray;
        struct rm_edge_stack renders;
        if (!rm_level_render(task, level, view, &batch, &renders))
            return false;
        size_t across = (size_t)renders.planes.width / REGISTRATION_TILE;
        size_t tiles = across * (size_t)renders.planes.height / REGISTRATION_TILE;
        struct rm_buffer *sums =
            rm_scratch(task, count * tiles * REGISTRATION_PRODUCTS, sizeof(float));
        float *read = rm_alloc(task, rm_buffer_size(sums), 1);
        RM_LAUNCH(task, "registration_products", rm_grid2(tiles * group, count, group, 1),
                  RM_BUFFER(renders.edges), RM_VALUE(renders.planes), RM_BUFFER(xray->edges),
                  RM_VALUE(xray->planes), RM_BUFFER(renders.anchors), RM_INT(!is_analytic(level)),
                  RM_BUFFER(sums));
        rm_read(task, sums, 0, read, rm_buffer_size(sums));
        products[view] = (struct rm_products){read, tiles, across};
    }
    return rm_finish(task);
}

void rm_gram_add(struct rm_gram *gram, const float *sums, size_t tiles) {
    double totals[REGISTRATION_PRODUCTS] = {0};
    for (size_t tile = 0; tile < tiles; tile++)
        for (size_t i = 0; i < REGISTRATION_PRODUCTS; i++)
            totals[i] += sums[tile * REGISTRATION_PRODUCTS + i];
    for (int a = 0, product = 0; a < OPERANDS; a++)
        for (int b = a; b < OPERANDS; b++)
            gram->of[b][a] = gram->of[a][b] += totals[product++];
}

void rm_score_slope(const struct rm_level *level, const struct rm_gram *whole,
                    const struct rm_gram *part, double *slope) {
    double energy = whole->of[1][1] + 1, span = span_of(level);
    for (int i = 0; i < FREEDOMS; i++)
        slope[i] = (part->of[2 + i][0] - part->of[2 + i][1] * whole->of[0][1] / energy) /
                   (sqrt(energy) * level->side * span);
}

/* Only the part of a derivative that is across the render changes its direction. */
void rm_add_view_score(const struct rm_level *level, const struct rm_gram *gram,
                       struct rm_normal_equations *equations) {
    double energy = gram->of[1][1] + 1, span = span_of(level);
    double scale = 1 / (sqrt(energy) * level->side);
    double stiffness = fmax(gram->of[0][1] / energy, LEAST_CORRELATION) * scale / (span * span);
    double curvature[FREEDOMS][FREEDOMS], slope[FREEDOMS];
    rm_score_slope(level, gram, gram, slope);
    for (int i = 0; i < FREEDOMS; i++)
        for (int j = 0; j < FREEDOMS; j++)
            curvature[i][j] = stiffness * (gram->of[2 + i][2 + j] -
                                           gram->of[2 + i][1] * gram->of[1][2 + j] / energy);
    rm_normal_add_sums(equations, &curvature[0][0], slope);
    equations->cost -= scale * gram->of[0][1];
}
