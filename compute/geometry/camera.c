#include "compute/geometry/camera.h"

enum { MAX_DEGREE = 6 };

/* In the squared radius or angle, lowest power first. */
struct polynomial {
    double c[MAX_DEGREE + 1];
};

static double evaluate(const struct polynomial *p, double at) {
    double value = 0;
    for (int power = MAX_DEGREE; power >= 0; power--)
        value = value * at + p->c[power];
    return value;
}

static double bisect(const struct polynomial *p, double low, double high) {
    bool starts_positive = evaluate(p, low) > 0;
    for (;;) {
        double middle = (low + high) / 2;
        if (middle <= low || middle >= high)
            return high;
        if ((evaluate(p, middle) > 0) == starts_positive)
            low = middle;
        else
            high = middle;
    }
}

/* The roots in (0, end], rising. A polynomial is monotonic between its derivative's roots, so no
 * dip is stepped over, however narrow. */
static int find_roots(const struct polynomial *p, double end, double roots[MAX_DEGREE]) {
    struct polynomial derivative = {0};
    bool constant = true;
    for (int power = 1; power <= MAX_DEGREE; power++) {
        derivative.c[power - 1] = power * p->c[power];
        constant = constant && p->c[power] == 0;
    }
    if (constant)
        return 0;
    double turns[MAX_DEGREE] = {0};
    int turn_count = find_roots(&derivative, end, turns), count = 0;
    for (int i = 0; i <= turn_count; i++) {
        double low = i ? turns[i - 1] : 0, high = i < turn_count ? turns[i] : end;
        double before = evaluate(p, low), after = evaluate(p, high);
        if ((before > 0 && after <= 0) || (before < 0 && after >= 0))
            roots[count++] = bisect(p, low, high);
    }
    return count;
}

static double first_root(const struct polynomial *p, double end) {
    double roots[MAX_DEGREE];
    return find_roots(p, end, roots) ? roots[0] : INFINITY;
}

/* Every lens maps a radius or angle r to r * above(r^2) / below(r^2). */
static void radial_factor(const struct rm_camera *camera, struct polynomial *above,
                          struct polynomial *below) {
    const double *k = camera->distortion;
    if (camera->lens == RM_EQUIDISTANT) {
        *above = (struct polynomial){{1, k[0], k[1], k[2], k[3]}};
        *below = (struct polynomial){{1}};
    } else {
        *above = (struct polynomial){{1, k[0], k[1], k[4]}};
        *below = (struct polynomial){{1, k[5], k[6], k[7]}};
    }
}

bool rm_camera_is_pinhole(const struct rm_camera *camera) {
    for (int i = 0; i < 8; i++)
        if (camera->distortion[i] != 0)
            return false;
    return camera->lens != RM_EQUIDISTANT;
}

double rm_camera_fold_limit(const struct rm_camera *camera) {
    struct polynomial above, below, growth = {0};
    radial_factor(camera, &above, &below);
    /* The numerator of the derivative by r. */
    for (int i = 0; i <= 4; i++)
        for (int j = 0; j <= 3 && i + j <= MAX_DEGREE; j++)
            growth.c[i + j] += (1 + 2 * i - 2 * j) * above.c[i] * below.c[j];
    /* A radius of 1e6 is within a microradian of the image plane. */
    double end = camera->lens == RM_EQUIDISTANT ? M_PI * M_PI : 1e12;
    return sqrt(fmin(first_root(&growth, end), first_root(&below, end)));
}

bool rm_camera_project(const struct rm_camera *camera, double fold_limit, struct rm_vec3 point,
                       double *u, double *v) {
    if (!(point.z > 0))
        return false;
    double x = point.x / point.z, y = point.y / point.z, radius = hypot(x, y);
    double spread = camera->lens == RM_EQUIDISTANT ? atan(radius) : radius;
    if (!(spread <= fold_limit))
        return false;
    struct polynomial above, below;
    radial_factor(camera, &above, &below);
    double squared = spread * spread;
    double factor = evaluate(&above, squared) / evaluate(&below, squared);
    factor *= radius > 0 ? spread / radius : 1;
    double bent_x = x * factor, bent_y = y * factor;
    if (camera->lens != RM_EQUIDISTANT) {
        double p1 = camera->distortion[2], p2 = camera->distortion[3];
        bent_x += 2 * p1 * x * y + p2 * (squared + 2 * x * x);
        bent_y += 2 * p2 * x * y + p1 * (squared + 2 * y * y);
    }
    *u = camera->fx * bent_x + camera->skew * bent_y + camera->cx;
    *v = camera->fy * bent_y + camera->cy;
    return true;
}
