#include "tests/reference/drr/realism.h"

#include <stdlib.h>

struct hit {
    double depth;
    size_t mesh;
    int winding;
};

/* Möller and Trumbore's test. */
static bool meets(struct rm_vec3 source, struct rm_vec3 direction, const struct rm_vec3 corners[3],
                  struct hit *hit) {
    struct rm_vec3 b = rm_vec3_subtract(corners[1], corners[0]);
    struct rm_vec3 c = rm_vec3_subtract(corners[2], corners[0]);
    struct rm_vec3 arm = rm_vec3_subtract(source, corners[0]);
    struct rm_vec3 p = rm_vec3_cross(direction, c), q = rm_vec3_cross(arm, b);
    double volume = rm_vec3_dot(b, p);
    double along_b = rm_vec3_dot(arm, p) / volume, along_c = rm_vec3_dot(direction, q) / volume;
    hit->depth = rm_vec3_dot(c, q) / volume;
    hit->winding = volume > 0 ? 1 : -1;
    return along_b >= 0 && along_c >= 0 && along_b + along_c <= 1;
}

static int by_depth(const void *a, const void *b) {
    const struct hit *one = a, *other = b;
    return (one->depth > other->depth) - (one->depth < other->depth);
}

size_t reference_segments(const struct rm_triangles *meshes, size_t count,
                          const struct rm_view *view, double u, double v,
                          struct reference_segment segments[REFERENCE_MAX_SEGMENTS]) {
    struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
    struct rm_vec3 source = rm_mat4_column(&world_from_image, 3);
    struct rm_vec3 direction = rm_mat4_direction(&world_from_image, (struct rm_vec3){u, v, 1});
    struct hit hits[REFERENCE_MAX_SEGMENTS];
    size_t found = 0;
    for (size_t mesh = 0; mesh < count; mesh++)
        for (size_t i = 0; i < meshes[mesh].count && found + 1 < REFERENCE_MAX_SEGMENTS; i++) {
            hits[found].mesh = mesh;
            found += meets(source, direction, meshes[mesh].corners[i], &hits[found]);
        }
    qsort(hits, found, sizeof *hits, by_depth);
    hits[found] = (struct hit){.depth = view->sid};
    int windings[REALISM_MAX_MESHES] = {0};
    for (size_t i = 0; i <= found; i++) {
        double from = i ? segments[i - 1].to : 0, to = fmin(fmax(hits[i].depth, 0), view->sid);
        int last = (int)count - 1;
        while (last >= 0 && !windings[last])
            last--;
        segments[i] =
            (struct reference_segment){from, to, (to - from) * rm_vec3_length(direction), last};
        windings[hits[i].mesh] += hits[i].winding;
    }
    return found + 1;
}

static double bell(double distance, double sigma) {
    return exp(-pow(distance / sigma, 2) / 2) / (sigma * sqrt(2 * M_PI));
}

double reference_blurred(const float *integrals, int width, int height, double sigma, int u,
                         int v) {
    int reach = (int)ceil(8 * sigma);
    double sum = 0, total = 0;
    for (int y = v - reach; y <= v + reach; y++)
        for (int x = u - reach; x <= u + reach; x++) {
            double weight = bell(x - u, sigma) * bell(y - v, sigma);
            int row = RM_MIN(RM_MAX(y, 0), height - 1), column = RM_MIN(RM_MAX(x, 0), width - 1);
            sum += weight * exp(-(double)integrals[row * width + column]);
            total += weight;
        }
    return sum / total;
}

double reference_scattered(const float *integrals, int width, int height, double strength,
                           const double sigma[2], int u, int v) {
    double sum = 0;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            double integral = integrals[y * width + x];
            sum += bell(x - u, sigma[0]) * bell(y - v, sigma[1]) * integral * exp(-integral);
        }
    return exp(-(double)integrals[v * width + u]) + strength * sum;
}
