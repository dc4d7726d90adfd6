#include "tests/reference/drr/siddon.h"

#include <stdlib.h>

/* In voxel indices: origin + direction * t, between `enter` and `leave`. */
struct line {
    double origin[3], direction[3];
    double enter, leave, mm_per_t;
    int size[3];
};

static struct line line_of(const struct rm_voxels *hu, const struct rm_view *view, double u,
                           double v) {
    struct rm_mat4 world_from_image, voxel_from_world;
    rm_mat4_invert(&view->image_from_world, &world_from_image);
    rm_mat4_invert(&hu->world_from_voxel, &voxel_from_world);
    struct rm_vec3 start = view->parallel ? (struct rm_vec3){u, v, 0} : (struct rm_vec3){0, 0, 0};
    struct rm_vec3 step = view->parallel ? (struct rm_vec3){0, 0, 1} : (struct rm_vec3){u, v, 1};
    struct rm_vec3 world_step = rm_mat4_direction(&world_from_image, step);
    struct rm_vec3 o = rm_mat4_point(&voxel_from_world, rm_mat4_point(&world_from_image, start));
    struct rm_vec3 d = rm_mat4_direction(&voxel_from_world, world_step);
    struct line line = {.origin = {o.x, o.y, o.z},
                        .direction = {d.x, d.y, d.z},
                        .enter = view->parallel ? -INFINITY : 0,
                        .leave = view->sid,
                        .mm_per_t = rm_vec3_length(world_step)};
    for (int i = 0; i < 3; i++) {
        line.size[i] = (int)hu->values.shape.size[2 - i];
        double low = (-0.5 - line.origin[i]) / line.direction[i];
        double high = (line.size[i] - 0.5 - line.origin[i]) / line.direction[i];
        line.enter = fmax(line.enter, fmin(low, high));
        line.leave = fmin(line.leave, fmax(low, high));
    }
    return line;
}

static double hu_near(const struct rm_voxels *hu, const struct line *line, const double at[3]) {
    size_t index = 0;
    for (int i = 2; i >= 0; i--)
        index = index * (size_t)line->size[i] +
                (size_t)fmin(fmax(floor(at[i] + 0.5), 0), line->size[i] - 1);
    return rm_dtype_load(hu->values.dtype,
                         (const char *)hu->values.data + index * rm_dtype_size(hu->values.dtype));
}

static double mu_of(const struct rm_attenuation *a, double hu) {
    return hu < a->threshold_hu ? 0 : fmax(0, a->mu_water + hu * (a->mu_water - a->mu_air) / 1000);
}

static void point_at(const struct line *line, double t, double at[3]) {
    for (int i = 0; i < 3; i++)
        at[i] = line->origin[i] + line->direction[i] * t;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct reference_ray reference_siddon(const struct rm_voxels *hu,
                                      const struct rm_attenuation *attenuation,
                                      const struct rm_view *view, double u, double v) {
    struct line line = line_of(hu, view, u, v);
    struct reference_ray ray = {0, -INFINITY, 0};
    if (!(line.enter < line.leave))
        return ray;
    double *cuts = calloc((size_t)line.size[0] + line.size[1] + line.size[2] + 2, sizeof *cuts);
    if (!cuts)
        abort();
    size_t count = 0;
    cuts[count++] = line.enter;
    cuts[count++] = line.leave;
    for (int i = 0; i < 3; i++)
        for (int plane = 1; plane < line.size[i]; plane++) {
            double t = (plane - 0.5 - line.origin[i]) / line.direction[i];
            if (t > line.enter && t < line.leave)
                cuts[count++] = t;
        }
    qsort(cuts, count, sizeof *cuts, ascending);
    for (size_t i = 1; i < count; i++) {
        double middle[3], length_mm = (cuts[i] - cuts[i - 1]) * line.mm_per_t;
        point_at(&line, (cuts[i] + cuts[i - 1]) / 2, middle);
        double value = hu_near(hu, &line, middle);
        ray.integral += mu_of(attenuation, value) * length_mm;
        ray.length_mm += length_mm;
        if (length_mm > 1e-9)
            ray.peak_hu = fmax(ray.peak_hu, value);
    }
    free(cuts);
    return ray;
}

static double trilinear_mu(const struct rm_voxels *hu, const struct rm_attenuation *attenuation,
                           const struct line *line, double t) {
    double at[3], mu = 0;
    point_at(line, t, at);
    for (int corner = 0; corner < 8; corner++) {
        double neighbour[3], weight = 1;
        for (int i = 0; i < 3; i++) {
            neighbour[i] = floor(at[i]) + (corner >> i & 1);
            weight *= 1 - fabs(neighbour[i] - at[i]);
        }
        mu += weight * mu_of(attenuation, hu_near(hu, line, neighbour));
    }
    return mu;
}

static double sum_of_samples(const struct rm_voxels *hu, const struct rm_attenuation *attenuation,
                             const struct line *line, int axis) {
    double reach = 0.25 / fabs(line->direction[axis]), sum = 0;
    for (int half = -1; half < 2 * line->size[axis]; half++) {
        double t = (half / 2.0 - line->origin[axis]) / line->direction[axis];
        double length = fmin(t + reach, line->leave) - fmax(t - reach, line->enter);
        if (length > 0)
            sum += trilinear_mu(hu, attenuation, line, t) * length;
    }
    return sum * line->mm_per_t;
}

double reference_linear(const struct rm_voxels *hu, const struct rm_attenuation *attenuation,
                        const struct rm_view *view, double u, double v) {
    struct line line = line_of(hu, view, u, v);
    const double *direction = line.direction;
    double fastest = fmax(fabs(direction[0]), fmax(fabs(direction[1]), fabs(direction[2])));
    double sum = 0, weights = 0;
    for (int axis = 0; axis < 3; axis++) {
        double weight = fmax(32 * fabs(direction[axis]) / fastest - 31, 0);
        sum += weight > 0 ? weight * sum_of_samples(hu, attenuation, &line, axis) : 0;
        weights += weight;
    }
    return sum / weights;
}

double reference_integral(const struct rm_voxels *hu, const struct rm_drr_settings *settings,
                          const struct rm_view *view, double u, double v) {
    return settings->method == DRR_LINEAR
               ? reference_linear(hu, &settings->attenuation, view, u, v)
               : reference_siddon(hu, &settings->attenuation, view, u, v).integral;
}

double reference_trilinear(const struct rm_voxels *hu, const struct rm_attenuation *attenuation,
                           const struct rm_view *view, double u, double v) {
    struct line line = line_of(hu, view, u, v);
    if (!(line.enter < line.leave))
        return 0;
    int samples = 4 * (line.size[0] + line.size[1] + line.size[2]);
    double step = (line.leave - line.enter) / samples, sum = 0;
    for (int sample = 0; sample < samples; sample++)
        sum += trilinear_mu(hu, attenuation, &line, line.enter + (sample + 0.5) * step);
    return sum * step * line.mm_per_t;
}

/* Of the values for an `offset` of 0, else of central differences over that many elements. */
static double correlation(const float *a, const float *b, const float *mask, int width, int height,
                          int offset) {
    double n = 0, sum_a = 0, sum_b = 0, aa = 0, bb = 0, ab = 0;
    int edge_u = offset == 1, edge_v = offset > 1;
    for (int v = edge_v; v < height - edge_v; v++)
        for (int u = edge_u; u < width - edge_u; u++) {
            int i = v * width + u;
            if (mask && !(mask[i] && mask[i - offset] && mask[i + offset]))
                continue;
            double x = offset ? (double)a[i + offset] - a[i - offset] : a[i];
            double y = offset ? (double)b[i + offset] - b[i - offset] : b[i];
            n++;
            sum_a += x;
            sum_b += y;
            aa += x * x;
            bb += y * y;
            ab += x * y;
        }
    return (ab - sum_a * sum_b / n) / sqrt((aa - sum_a * sum_a / n) * (bb - sum_b * sum_b / n));
}

double reference_similarity(const float *a, const float *b, const float *mask, int width,
                            int height) {
    return correlation(a, b, mask, width, height, 0) / 2 +
           correlation(a, b, mask, width, height, 1) / 4 +
           correlation(a, b, mask, width, height, width) / 4;
}
