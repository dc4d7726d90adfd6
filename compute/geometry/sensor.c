#include "compute/geometry/sensor.h"

enum { MAX_DEGREE = 6 };

/* A root cancels a pole within 1% of it. The pair's ring is where it moves points by over 3% of
 * their radius, and reaches at most 10% from the pole. */
#define CANCELLING_GAP 0.01
#define RING_SHIFT 0.03
#define WIDEST_RING 0.1

/* In the squared radius on the plane, lowest power first. */
struct polynomial {
    double c[MAX_DEGREE + 1];
};

static double evaluate(const struct polynomial *p, double at) {
    double value = 0;
    for (int power = MAX_DEGREE; power >= 0; power--)
        value = value * at + p->c[power];
    return value;
}

static struct polynomial derivative_of(const struct polynomial *p) {
    struct polynomial derivative = {0};
    for (int power = 1; power <= MAX_DEGREE; power++)
        derivative.c[power - 1] = power * p->c[power];
    return derivative;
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
    bool constant = true;
    for (int power = 1; power <= MAX_DEGREE; power++)
        constant = constant && p->c[power] == 0;
    if (constant)
        return 0;
    struct polynomial derivative = derivative_of(p);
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

/* Every lens scales a point of the plane by numerator(r^2) / denominator(r^2), and then adds the
 * tangential and prism terms. Last, it projects the plane onto a tilted one. */
struct lens {
    struct polynomial numerator, denominator;
    double p1, p2;
    double prism[4], tilt[2];
};

static struct lens lens_of(const struct rm_sensor *sensor) {
    const double *k = sensor->distortion;
    switch (sensor->model) {
    case SENSOR_POLYNOMIAL:
    case SENSOR_RATIONAL:
    case SENSOR_OMNIDIRECTIONAL:
        return (struct lens){{{1, k[0], k[1], k[4]}},    {{1, k[5], k[6], k[7]}}, k[2], k[3],
                             {k[8], k[9], k[10], k[11]}, {k[12], k[13]}};
    case SENSOR_FISHEYE:
        return (struct lens){.numerator = {{1, k[0], k[1], k[2], k[3]}}, .denominator = {{1}}};
    default:
        return (struct lens){.numerator = {{1}}, .denominator = {{1}}};
    }
}

/* Calibration tools often fit a pole and a root side by side. All three are squared radii. */
struct ring {
    double pole, root, reach; /* all 0 if there is none */
};

static struct ring ring_of(const struct lens *lens) {
    double poles[MAX_DEGREE], roots[MAX_DEGREE];
    if (!find_roots(&lens->denominator, 1e12, poles))
        return (struct ring){0};
    for (int i = find_roots(&lens->numerator, 2 * poles[0], roots); i--;) {
        double gap = fabs(roots[i] / poles[0] - 1);
        /* Float32 cannot evaluate the lens much nearer to a pole than 0.1%. */
        double reach = fmin(fmax(gap / RING_SHIFT, 1e-3), WIDEST_RING);
        if (gap <= CANCELLING_GAP)
            return (struct ring){poles[0], roots[i], reach * poles[0]};
    }
    return (struct ring){0};
}

static bool is_in_ring(const struct lens *lens, double squared_radius) {
    /* A step of Newton's method tells quickly that there is no pole near. */
    struct polynomial fall = derivative_of(&lens->denominator);
    if (fabs(evaluate(&lens->denominator, squared_radius)) >=
        3 * WIDEST_RING * squared_radius * fabs(evaluate(&fall, squared_radius)))
        return false;
    struct ring ring = ring_of(lens);
    return fabs(squared_radius - ring.pole) < ring.reach;
}

/* p / (1 - s / root) */
static struct polynomial without_root(const struct polynomial *p, double root) {
    struct polynomial rest = {0};
    for (int power = MAX_DEGREE; power > 0; power--)
        rest.c[power - 1] = root * (rest.c[power] - p->c[power]);
    return rest;
}

static bool has_coefficients_from(const struct rm_sensor *sensor, int first) {
    for (int i = first; i < RM_SENSOR_COEFFICIENTS; i++)
        if (sensor->distortion[i] != 0)
            return true;
    return false;
}

/* A polynomial or rational lens with no coefficients is a pinhole, which kernels do faster. */
static enum sensor_model simplest_model(const struct rm_sensor *sensor) {
    bool may_be_plain = sensor->model == SENSOR_POLYNOMIAL || sensor->model == SENSOR_RATIONAL ||
                        sensor->model == SENSOR_FOV;
    return may_be_plain && !has_coefficients_from(sensor, 0) ? SENSOR_PINHOLE : sensor->model;
}

static bool is_wide_lens(enum sensor_model model) {
    return model == SENSOR_FISHEYE || model == SENSOR_OMNIDIRECTIONAL || model == SENSOR_FOV;
}

static double fov_stretch(const struct rm_sensor *sensor) {
    return 2 * tan(sensor->distortion[0] / 2);
}

/* How far a point moves on the plane for each radian, at the axis. */
static double axis_gain(const struct rm_sensor *sensor) {
    enum sensor_model model = simplest_model(sensor);
    return model == SENSOR_OMNIDIRECTIONAL ? 1 / (1 + sensor->xi)
           : model == SENSOR_FOV           ? fov_stretch(sensor) / sensor->distortion[0]
                                           : 1;
}

bool rm_sensor_measures_range(const struct rm_sensor *sensor) {
    return sensor->model == SENSOR_SPHERICAL ||
           (sensor->measures_range && sensor->model != SENSOR_ORTHOGRAPHIC);
}

bool rm_sensor_is_ideal(const struct rm_sensor *sensor) {
    return simplest_model(sensor) == SENSOR_PINHOLE && sensor->skew == 0 && !sensor->measures_range;
}

struct rm_sensor rm_sensor_ideal(const struct rm_sensor *sensor) {
    double gain = axis_gain(sensor);
    return (struct rm_sensor){sensor->width,         sensor->height, gain * sensor->fx,
                              gain * sensor->fy,     sensor->cx,     sensor->cy,
                              .noise = sensor->noise};
}

static struct rm_sensor scaled(const struct rm_sensor *sensor, double across, double down) {
    struct rm_sensor result = *sensor;
    result.fx *= across;
    result.skew *= across;
    result.fy *= down;
    result.cx = (sensor->cx + 0.5) * across - 0.5;
    result.cy = (sensor->cy + 0.5) * down - 0.5;
    return result;
}

struct rm_sensor rm_sensor_binned(const struct rm_sensor *sensor, int factor) {
    struct rm_sensor binned = factor > 1 ? scaled(sensor, 1.0 / factor, 1.0 / factor) : *sensor;
    binned.width /= factor;
    binned.height /= factor;
    return binned;
}

struct rm_sensor rm_sensor_resized(const struct rm_sensor *sensor, int width, int height) {
    struct rm_sensor resized =
        scaled(sensor, (double)width / sensor->width, (double)height / sensor->height);
    resized.width = width;
    resized.height = height;
    return resized;
}

double rm_sensor_fold_limit(const struct rm_sensor *sensor) {
    struct lens lens = lens_of(sensor);
    struct ring ring = ring_of(&lens);
    if (ring.reach > 0) {
        lens.numerator = without_root(&lens.numerator, ring.root);
        lens.denominator = without_root(&lens.denominator, ring.pole);
    }
    struct polynomial growth = {0};
    /* The numerator of the distorted radius's derivative by r. */
    for (int i = 0; i <= 4; i++)
        for (int j = 0; j <= 3 && i + j <= MAX_DEGREE; j++)
            growth.c[i + j] += (1 + 2 * i - 2 * j) * lens.numerator.c[i] * lens.denominator.c[j];
    /* A radius of 1e6 is within a microradian of the image plane. */
    double end = sensor->model == SENSOR_FISHEYE ? M_PI * M_PI : 1e12;
    return sqrt(fmin(first_root(&growth, end), first_root(&lens.denominator, end)));
}

/* A place on the plane, and the gradients of its coordinates by whatever it was mapped from. */
struct planar {
    double x, y;
    struct rm_vec3 dx, dy;
};

static struct planar fisheye_plane(struct rm_vec3 p) {
    double radius = hypot(p.x, p.y), squared = rm_vec3_dot(p, p);
    double scale = radius > 0 ? atan2(radius, p.z) / radius : p.z > 0 ? 1 / p.z : NAN;
    double bend = radius > 0 ? (p.z / squared - scale) / (radius * radius) : 0;
    return (struct planar){p.x * scale,
                           p.y * scale,
                           {scale + bend * p.x * p.x, bend * p.x * p.y, -p.x / squared},
                           {bend * p.x * p.y, scale + bend * p.y * p.y, -p.y / squared}};
}

static struct planar spherical_plane(struct rm_vec3 p) {
    double level = hypot(p.x, p.z), squared = rm_vec3_dot(p, p), tilt = -p.y / (level * squared);
    /* Straight behind is at -pi, whatever the sign of a zero x. */
    return (struct planar){-atan2(p.x == 0 ? 0 : -p.x, p.z),
                           atan2(p.y, level),
                           {p.z / (level * level), 0, -p.x / (level * level)},
                           {tilt * p.x, level / squared, tilt * p.z}};
}

static struct rm_vec3 combine(double a, struct rm_vec3 first, double b, struct rm_vec3 second) {
    return rm_vec3_add(rm_vec3_scale(first, a), rm_vec3_scale(second, b));
}

static struct planar fov_plane(const struct rm_sensor *sensor, struct rm_vec3 p) {
    double stretch = fov_stretch(sensor), w = sensor->distortion[0], gain = stretch / w;
    struct planar at = fisheye_plane((struct rm_vec3){stretch * p.x, stretch * p.y, p.z});
    return (struct planar){at.x / w,
                           at.y / w,
                           {gain * at.dx.x, gain * at.dx.y, at.dx.z / w},
                           {gain * at.dy.x, gain * at.dy.y, at.dy.z / w}};
}

/* NaN on the far side of either sphere, which would show through the near side. */
static struct planar omni_plane(const struct rm_sensor *sensor, struct rm_vec3 p) {
    double xi = sensor->xi, alpha = sensor->alpha, beta = sensor->beta;
    double range = rm_vec3_length(p), k = p.z + xi * range;
    double d = sqrt(beta * (p.x * p.x + p.y * p.y) + k * k), below = alpha * d + (1 - alpha) * k;
    bool is_seen = below > 0 && range + xi * p.z > 0 && alpha * k + (1 - alpha) * d > 0;
    double scale = is_seen ? 1 / below : NAN, x = p.x * scale, y = p.y * scale;
    struct rm_vec3 of_k = combine(xi / range, p, 1, (struct rm_vec3){0, 0, 1});
    struct rm_vec3 of_below =
        combine(alpha * beta / d, (struct rm_vec3){p.x, p.y, 0}, alpha * k / d + 1 - alpha, of_k);
    return (struct planar){x, y, combine(scale, (struct rm_vec3){1, 0, 0}, -x * scale, of_below),
                           combine(scale, (struct rm_vec3){0, 1, 0}, -y * scale, of_below)};
}

/* NaN where no ray leads. */
static struct rm_vec3 omni_sight(const struct rm_sensor *sensor, double x, double y) {
    double xi = sensor->xi, alpha = sensor->alpha, s = x * x + y * y, wide = sensor->beta * s;
    double k = (1 - alpha * alpha * wide) / (alpha * sqrt(1 - (2 * alpha - 1) * wide) + 1 - alpha);
    double reach = (k * xi + sqrt(k * k + (1 - xi * xi) * s)) / (k * k + s);
    return (struct rm_vec3){reach * x, reach * y, reach > 0 ? reach * k - xi : NAN};
}

static struct planar to_plane(const struct rm_sensor *sensor, struct rm_vec3 p) {
    switch (simplest_model(sensor)) {
    case SENSOR_OMNIDIRECTIONAL:
        return omni_plane(sensor, p);
    case SENSOR_FOV:
        return fov_plane(sensor, p);
    case SENSOR_FISHEYE:
        return fisheye_plane(p);
    case SENSOR_SPHERICAL:
        return spherical_plane(p);
    case SENSOR_ORTHOGRAPHIC:
        return (struct planar){p.x, p.y, {1, 0, 0}, {0, 1, 0}};
    default:
        return (struct planar){p.x / p.z,
                               p.y / p.z,
                               {1 / p.z, 0, -p.x / (p.z * p.z)},
                               {0, 1 / p.z, -p.y / (p.z * p.z)}};
    }
}

static struct planar tilted(const double tilt[2], struct planar at) {
    if (tilt[0] == 0 && tilt[1] == 0)
        return at;
    double sx = sin(tilt[0]), cx = cos(tilt[0]), sy = sin(tilt[1]), cy = cos(tilt[1]);
    double scale = 1 / (sy * at.x - cy * sx * at.y + cy * cx);
    double x = cx * at.x * scale, y = (cy * at.y - sx * sy * at.x) * scale;
    return (struct planar){
        x, y, combine((cx - x * sy) * scale, at.dx, x * cy * sx * scale, at.dy),
        combine(-sy * (sx + y) * scale, at.dx, cy * (1 + y * sx) * scale, at.dy)};
}

static struct planar distort(const struct lens *lens, struct planar at) {
    double x = at.x, y = at.y, s = x * x + y * y, p1 = lens->p1, p2 = lens->p2;
    struct polynomial rise = derivative_of(&lens->numerator);
    struct polynomial fall = derivative_of(&lens->denominator);
    double below = evaluate(&lens->denominator, s), factor = evaluate(&lens->numerator, s) / below;
    double slope = 2 * (evaluate(&rise, s) - factor * evaluate(&fall, s)) / below;
    double xx = factor + slope * x * x + 2 * p1 * y + 6 * p2 * x;
    double yy = factor + slope * y * y + 2 * p2 * x + 6 * p1 * y;
    double xy = slope * x * y + 2 * (p1 * x + p2 * y);
    const double *prism = lens->prism;
    double across = 2 * prism[0] + 4 * prism[1] * s, down = 2 * prism[2] + 4 * prism[3] * s;
    struct planar bent = {
        x * factor + 2 * p1 * x * y + p2 * (s + 2 * x * x) + s * (prism[0] + prism[1] * s),
        y * factor + 2 * p2 * x * y + p1 * (s + 2 * y * y) + s * (prism[2] + prism[3] * s),
        combine(xx + across * x, at.dx, xy + across * y, at.dy),
        combine(xy + down * x, at.dx, yy + down * y, at.dy)};
    return tilted(lens->tilt, bent);
}

bool rm_sensor_project(const struct rm_sensor *sensor, double fold_limit, struct rm_vec3 point,
                       struct rm_projection *projection) {
    bool has_range = rm_sensor_measures_range(sensor);
    bool sees_behind = is_wide_lens(simplest_model(sensor)) || sensor->model == SENSOR_SPHERICAL;
    double depth = has_range && (sees_behind || point.z > 0) ? rm_vec3_length(point) : point.z;
    struct planar at = to_plane(sensor, point);
    if (!(depth > 0 || sensor->model == SENSOR_ORTHOGRAPHIC) || !(hypot(at.x, at.y) <= fold_limit))
        return false;
    struct lens lens = lens_of(sensor);
    if (is_in_ring(&lens, at.x * at.x + at.y * at.y))
        return false;
    at = distort(&lens, at);
    *projection = (struct rm_projection){.u = sensor->fx * at.x + sensor->skew * at.y + sensor->cx,
                                         .v = sensor->fy * at.y + sensor->cy,
                                         .depth = depth,
                                         .du = combine(sensor->fx, at.dx, sensor->skew, at.dy),
                                         .dv = rm_vec3_scale(at.dy, sensor->fy)};
    return true;
}

bool rm_sensor_contains(const struct rm_sensor *sensor, double u, double v) {
    return u >= -0.5 && u < sensor->width - 0.5 && v >= -0.5 && v < sensor->height - 0.5;
}

/* Newton's method from the centre outwards. A step that would cross the fold is halved. */
static bool undistort(const struct lens *lens, double fold_limit, double *x, double *y) {
    struct planar at = {0, 0, {1, 0, 0}, {0, 1, 0}};
    for (int i = 0, halvings = 0; i < 200; i++) {
        struct planar shown = distort(lens, at);
        double miss_x = *x - shown.x, miss_y = *y - shown.y;
        if (hypot(miss_x, miss_y) <= 1e-13 * (1 + hypot(*x, *y))) {
            *x = at.x;
            *y = at.y;
            return true;
        }
        double reach = ldexp(1, -halvings) / (shown.dx.x * shown.dy.y - shown.dx.y * shown.dy.x);
        double next_x = at.x + reach * (shown.dy.y * miss_x - shown.dx.y * miss_y);
        double next_y = at.y + reach * (shown.dx.x * miss_y - shown.dy.x * miss_x);
        halvings = hypot(next_x, next_y) <= fold_limit ? 0 : halvings + 1;
        at.x = halvings ? at.x : next_x;
        at.y = halvings ? at.y : next_y;
    }
    return false;
}

/* The z of a fisheye's ray whose x and y are its place on the plane. */
static double fisheye_height(double angle) {
    return angle >= M_PI ? NAN : angle > 0 ? angle / tan(angle) : 1;
}

bool rm_sensor_unproject(const struct rm_sensor *sensor, double fold_limit, double u, double v,
                         struct rm_ray *ray) {
    double y = (v - sensor->cy) / sensor->fy, x = (u - sensor->cx - sensor->skew * y) / sensor->fx;
    struct lens lens = lens_of(sensor);
    if (!undistort(&lens, fold_limit, &x, &y))
        return false;
    struct rm_vec3 direction = {x, y, 1};
    double angle = hypot(x, y);
    switch (simplest_model(sensor)) {
    case SENSOR_ORTHOGRAPHIC:
        *ray = (struct rm_ray){{x, y, 0}, {0, 0, 1}};
        return true;
    case SENSOR_SPHERICAL:
        *ray = (struct rm_ray){.direction = {sin(x) * cos(y), sin(y), cos(x) * cos(y)}};
        return fabs(x) <= M_PI && fabs(y) <= M_PI / 2;
    case SENSOR_FISHEYE:
        direction.z = fisheye_height(angle);
        break;
    case SENSOR_FOV:
        direction.z = axis_gain(sensor) * fisheye_height(angle * fabs(sensor->distortion[0]));
        break;
    case SENSOR_OMNIDIRECTIONAL:
        direction = omni_sight(sensor, x, y);
        break;
    default:
        break;
    }
    double depth = sensor->measures_range ? rm_vec3_length(direction) : direction.z;
    *ray = (struct rm_ray){.direction = rm_vec3_scale(direction, 1 / depth)};
    return depth > 0;
}

bool rm_sensor_is_wider_than_180(const struct rm_sensor *sensor) {
    if (!is_wide_lens(sensor->model))
        return false;
    struct rm_sensor ranging = *sensor;
    ranging.measures_range = true;
    double fold_limit = rm_sensor_fold_limit(sensor);
    static const struct rm_vec3 sideways[] = {{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}};
    struct rm_projection at;
    for (int i = 0; i < 4; i++)
        if (rm_sensor_project(&ranging, fold_limit, sideways[i], &at) &&
            rm_sensor_contains(sensor, at.u, at.v))
            return true;
    return false;
}

struct rm_mat4 rm_sensor_matrix(const struct rm_sensor *sensor) {
    struct rm_mat4 matrix = {
        {{sensor->fx, sensor->skew}, {0, sensor->fy}, {0, 0, 1}, {0, 0, 0, 1}}};
    int centre = sensor->model == SENSOR_ORTHOGRAPHIC ? 3 : 2;
    matrix.m[0][centre] = sensor->cx;
    matrix.m[1][centre] = sensor->cy;
    return matrix;
}

double rm_sensor_deviation(const struct rm_sensor *sensor, double depth) {
    return hypot(sensor->noise.floor, sensor->noise.growth * depth * depth);
}

static void set_terms(const struct rm_sensor *sensor, const struct lens *lens,
                      struct kernel_sensor *narrow) {
    float *terms = narrow->terms;
    struct ring ring = ring_of(lens);
    if (narrow->model == SENSOR_OMNIDIRECTIONAL) {
        terms[OMNI_XI] = (float)sensor->xi;
        terms[OMNI_ALPHA] = (float)sensor->alpha;
        terms[OMNI_BETA] = (float)sensor->beta;
    } else if (narrow->model == SENSOR_FOV) {
        terms[FOV_STRETCH] = (float)fabs(fov_stretch(sensor));
    } else if (ring.reach > 0 || has_coefficients_from(sensor, 8)) {
        narrow->model = SENSOR_FULL_RATIONAL;
        for (int i = 0; i < 4; i++)
            terms[PRISM_S1 + i] = (float)lens->prism[i];
        terms[TILT_SINE_X] = (float)sin(lens->tilt[0]);
        terms[TILT_SINE_Y] = (float)sin(lens->tilt[1]);
        terms[RING_POLE] = (float)ring.pole;
        terms[RING_REACH] = (float)ring.reach;
    }
}

struct kernel_sensor rm_kernel_sensor(const struct rm_sensor *sensor) {
    struct lens lens = lens_of(sensor);
    double *above = lens.numerator.c, *below = lens.denominator.c, gain = axis_gain(sensor);
    enum sensor_model model = simplest_model(sensor);
    for (int power = 1; power <= 4; power++)
        above[power] *= pow(gain, 2 * power);
    struct kernel_sensor narrow = {
        sensor->width,
        sensor->height,
        gain * sensor->fx,
        gain * sensor->fy,
        sensor->cx,
        sensor->cy,
        gain * sensor->skew,
        .model = model,
        .measures_range = rm_sensor_measures_range(sensor),
        .numerator = {above[1], above[2], above[3], above[4]},
        .denominator = {below[1], below[2], below[3]},
        .tangential = {gain * lens.p1, gain * lens.p2},
        .fold_limit_squared =
            model == SENSOR_PINHOLE ? INFINITY : pow(rm_sensor_fold_limit(sensor) / gain, 2),
        .noise_floor = sensor->noise.floor,
        .noise_growth = sensor->noise.growth};
    set_terms(sensor, &lens, &narrow);
    return narrow;
}
