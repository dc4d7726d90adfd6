/* The sensor model on the device; compute/geometry/sensor.h describes it. The sensor_ functions
 * take any model, and the pinhole_ ones are the ideal pinhole's, for inner loops.
 *
 * Projection spells out its fused multiply-adds. Where FP_CONTRACT is off, every kernel therefore
 * puts a point on the very same pixel. */
#include "kernels/common/geometry.h"
#include "kernels/common/lanes.h"

/* A place on the model's plane, or in the image. */
struct planar {
    floats x, y;
};

/* fma, for any mix of scalars and lanes. */
INLINE floats multiply_add(floats a, floats b, floats c) {
    return fma(a, b, c);
}

INLINE floats sum_of_squares(floats a, floats b) {
    return multiply_add(a, a, b * b);
}

INLINE floats range_of(struct vectors p) {
    return sqrt(multiply_add(p.y, p.y, sum_of_squares(p.z, p.x)));
}

/* a + b s + c s^2 + d s^3 */
INLINE floats cubic(floats s, float a, float b, float c, float d) {
    return multiply_add(s, multiply_add(s, multiply_add(s, d, c), b), a);
}

INLINE bool has_lens(const struct kernel_sensor *sensor) {
    return sensor->model != SENSOR_PINHOLE && sensor->model != SENSOR_SPHERICAL &&
           sensor->model != SENSOR_ORTHOGRAPHIC;
}

INLINE bool sees_behind(const struct kernel_sensor *sensor) {
    return sensor->model == SENSOR_FISHEYE || sensor->model == SENSOR_SPHERICAL ||
           sensor->model == SENSOR_OMNIDIRECTIONAL || sensor->model == SENSOR_FOV;
}

/* z or range. Only an orthographic sensor sees a point whose depth is not positive. */
INLINE floats sensor_depth(const struct kernel_sensor *sensor, struct vectors p) {
    if (!sensor->measures_range)
        return p.z;
    if (sees_behind(sensor))
        return range_of(p);
    return p.z > 0 ? range_of(p) : p.z;
}

/* The angle from the axis over the distance from it. Straight behind has no one place. */
INLINE floats fisheye_scale(struct vectors p) {
    floats radius = sqrt(sum_of_squares(p.x, p.y)), on_axis = p.z > 0 ? 1 / p.z : (floats)NAN;
    return radius > 0 ? atan2(radius, p.z) / radius : on_axis;
}

/* The fov model is a fisheye for points that are stretched across the axis. */
INLINE float fov_stretch(const struct kernel_sensor *sensor) {
    return sensor->model == SENSOR_FOV ? sensor->terms[FOV_STRETCH] : 1;
}

/* Named as in compute/geometry/sensor.h. `inverse` is 1 / (alpha d + (1 - alpha) k), or NaN on the
 * far side of either sphere. */
struct omni_lengths {
    floats range, k, d, inverse;
};

INLINE void measure_omni(const struct kernel_sensor *sensor, struct vectors p,
                         struct omni_lengths *to) {
    float xi = sensor->terms[OMNI_XI], alpha = sensor->terms[OMNI_ALPHA];
    floats range = range_of(p), k = multiply_add(xi, range, p.z);
    floats d = sqrt(multiply_add(sensor->terms[OMNI_BETA], sum_of_squares(p.x, p.y), k * k));
    floats below = multiply_add(alpha, d, (1 - alpha) * k);
    ints is_seen = below > 0 && multiply_add(xi, p.z, range) > 0 &&
                   multiply_add(alpha, k, (1 - alpha) * d) > 0;
    *to = (struct omni_lengths){range, k, d, is_seen ? 1 / below : (floats)NAN};
}

INLINE struct planar to_plane(const struct kernel_sensor *sensor, struct vectors p) {
    switch (sensor->model) {
    case SENSOR_FISHEYE:
    case SENSOR_FOV: {
        float stretch = fov_stretch(sensor);
        floats scale = fisheye_scale((struct vectors){stretch * p.x, stretch * p.y, p.z});
        return (struct planar){p.x * scale, p.y * scale};
    }
    case SENSOR_OMNIDIRECTIONAL: {
        struct omni_lengths omni;
        measure_omni(sensor, p, &omni);
        floats scale = (1 + sensor->terms[OMNI_XI]) * omni.inverse;
        return (struct planar){p.x * scale, p.y * scale};
    }
    case SENSOR_SPHERICAL: /* straight behind is at -pi, whatever the sign of a zero x */
        return (struct planar){-atan2(p.x == 0 ? (floats)0 : -p.x, p.z),
                               atan2(p.y, sqrt(sum_of_squares(p.z, p.x)))};
    case SENSOR_ORTHOGRAPHIC:
        return (struct planar){p.x, p.y};
    default:
        return (struct planar){p.x / p.z, p.y / p.z};
    }
}

INLINE floats radial_denominator(const struct kernel_sensor *sensor, floats s) {
    const float *d = sensor->denominator;
    return cubic(s, 1, d[0], d[1], d[2]);
}

INLINE floats radial_factor(const struct kernel_sensor *sensor, floats s) {
    const float *n = sensor->numerator;
    return multiply_add(s, cubic(s, n[0], n[1], n[2], n[3]), 1) / radial_denominator(sensor, s);
}

/* The radial and tangential terms. */
INLINE struct planar bend(const struct kernel_sensor *sensor, struct planar at) {
    const float *p = sensor->tangential;
    floats x = at.x, y = at.y, s = sum_of_squares(x, y), cross = 2 * x * y;
    floats factor = radial_factor(sensor, s);
    return (struct planar){x * factor + (p[0] * cross + p[1] * multiply_add(2 * x, x, s)),
                           y * factor + (p[1] * cross + p[0] * multiply_add(2 * y, y, s))};
}

INLINE struct planar with_prism(const struct kernel_sensor *sensor, struct planar bent, floats s) {
    const float *t = sensor->terms;
    return (struct planar){multiply_add(s, multiply_add(s, t[PRISM_S2], t[PRISM_S1]), bent.x),
                           multiply_add(s, multiply_add(s, t[PRISM_S4], t[PRISM_S3]), bent.y)};
}

/* The sines and cosines of the tilt about x and y. */
struct tilt {
    float sx, cx, sy, cy;
};

INLINE void find_tilt(const struct kernel_sensor *sensor, struct tilt *tilt) {
    float sx = sensor->terms[TILT_SINE_X], sy = sensor->terms[TILT_SINE_Y];
    *tilt = (struct tilt){sx, sqrt(fma(sx, -sx, 1)), sy, sqrt(fma(sy, -sy, 1))};
}

INLINE floats tilt_scale(const struct tilt *t, struct planar at) {
    return 1 / multiply_add(t->sy, at.x, t->cy * multiply_add(-t->sx, at.y, t->cx));
}

INLINE struct planar tilted(const struct tilt *t, struct planar at) {
    floats scale = tilt_scale(t, at);
    return (struct planar){t->cx * at.x * scale,
                           multiply_add(t->cy, at.y, -t->sx * t->sy * at.x) * scale};
}

INLINE struct planar distort(const struct kernel_sensor *sensor, struct planar at) {
    struct planar bent = bend(sensor, at);
    if (sensor->model != SENSOR_FULL_RATIONAL)
        return bent;
    struct tilt tilt;
    find_tilt(sensor, &tilt);
    return tilted(&tilt, with_prism(sensor, bent, sum_of_squares(at.x, at.y)));
}

/* The Jacobian of distort: xy is the slope of x by y. */
struct stretch {
    floats xx, xy, yx, yy;
};

INLINE void stretch_by_prism_and_tilt(const struct kernel_sensor *sensor, struct planar at,
                                      struct stretch *lens) {
    const float *terms = sensor->terms;
    floats s = sum_of_squares(at.x, at.y);
    floats across = 2 * terms[PRISM_S1] + 4 * terms[PRISM_S2] * s;
    floats down = 2 * terms[PRISM_S3] + 4 * terms[PRISM_S4] * s;
    floats xx = lens->xx + across * at.x, xy = lens->xy + across * at.y;
    floats yx = lens->yx + down * at.x, yy = lens->yy + down * at.y;
    struct tilt t;
    find_tilt(sensor, &t);
    struct planar flat = with_prism(sensor, bend(sensor, at), s), shown = tilted(&t, flat);
    floats scale = tilt_scale(&t, flat);
    floats a = (t.cx - shown.x * t.sy) * scale, b = shown.x * t.cy * t.sx * scale;
    floats c = -t.sy * (t.sx + shown.y) * scale, d = t.cy * (1 + shown.y * t.sx) * scale;
    *lens = (struct stretch){a * xx + b * yx, a * xy + b * yy, c * xx + d * yx, c * xy + d * yy};
}

INLINE void stretch_at(const struct kernel_sensor *sensor, struct planar at, struct stretch *lens) {
    const float *n = sensor->numerator, *d = sensor->denominator, *p = sensor->tangential;
    floats x = at.x, y = at.y, s = sum_of_squares(x, y), factor = radial_factor(sensor, s);
    floats rise = cubic(s, n[0], 2 * n[1], 3 * n[2], 4 * n[3]);
    floats fall = cubic(s, d[0], 2 * d[1], 3 * d[2], 0);
    floats slope = 2 * (rise - factor * fall) / radial_denominator(sensor, s);
    floats shear = slope * x * y + 2 * (p[0] * x + p[1] * y);
    *lens = (struct stretch){factor + slope * x * x + 2 * p[0] * y + 6 * p[1] * x, shear, shear,
                             factor + slope * y * y + 2 * p[1] * x + 6 * p[0] * y};
    if (sensor->model == SENSOR_FULL_RATIONAL)
        stretch_by_prism_and_tilt(sensor, at, lens);
}

/* The column and row of points whose depth the sensor sees. `unfolded` is false past the fold,
 * where they are a ghost's. */
INLINE struct planar sensor_project(const struct kernel_sensor *sensor, struct vectors p,
                                    ints *unfolded) {
    struct planar at = to_plane(sensor, p);
    *unfolded = -1;
    if (has_lens(sensor)) {
        floats s = sum_of_squares(at.x, at.y);
        *unfolded = s <= sensor->fold_limit_squared;
        if (sensor->model == SENSOR_FULL_RATIONAL)
            *unfolded &= fabs(s - sensor->terms[RING_POLE]) >= sensor->terms[RING_REACH];
        at = distort(sensor, at);
    }
    return (struct planar){
        multiply_add(sensor->fx, at.x, multiply_add(sensor->skew, at.y, sensor->cx)),
        multiply_add(sensor->fy, at.y, sensor->cy)};
}

/* The gradients of two coordinates by a point. */
struct gradients {
    struct vectors x, y;
};

INLINE struct vectors combine(floats a, struct vectors first, floats b, struct vectors second) {
    return (struct vectors){a * first.x + b * second.x, a * first.y + b * second.y,
                            a * first.z + b * second.z};
}

INLINE void omni_gradients(const struct kernel_sensor *sensor, struct vectors p,
                           struct gradients *of) {
    float xi = sensor->terms[OMNI_XI], alpha = sensor->terms[OMNI_ALPHA];
    struct omni_lengths omni;
    measure_omni(sensor, p, &omni);
    floats by_k = alpha * omni.k / omni.d + (1 - alpha), outward = by_k * xi / omni.range;
    floats across = outward + alpha * sensor->terms[OMNI_BETA] / omni.d;
    struct vectors of_below = {across * p.x, across * p.y, outward * p.z + by_k};
    floats scale = (1 + xi) * omni.inverse, fall = -scale * omni.inverse;
    of->x = combine(scale, (struct vectors){1.0f, 0.0f, 0.0f}, fall * p.x, of_below);
    of->y = combine(scale, (struct vectors){0.0f, 1.0f, 0.0f}, fall * p.y, of_below);
}

INLINE void plane_gradients(const struct kernel_sensor *sensor, struct vectors p,
                            struct gradients *of) {
    struct vectors wide = {fov_stretch(sensor) * p.x, fov_stretch(sensor) * p.y, p.z};
    floats inverse = 1 / wide_inner(wide, wide);
    if (sensor->model == SENSOR_FISHEYE || sensor->model == SENSOR_FOV) {
        floats scale = fisheye_scale(wide), squared = sum_of_squares(p.x, p.y);
        floats curve = squared > 0 ? (p.z * inverse - scale) / squared : (floats)0;
        of->x = (struct vectors){scale + curve * p.x * p.x, curve * p.x * p.y, -p.x * inverse};
        of->y = (struct vectors){curve * p.x * p.y, scale + curve * p.y * p.y, -p.y * inverse};
    } else if (sensor->model == SENSOR_OMNIDIRECTIONAL) {
        omni_gradients(sensor, p, of);
    } else if (sensor->model == SENSOR_SPHERICAL) {
        floats squared = sum_of_squares(p.z, p.x), level = sqrt(squared);
        floats tilt = -p.y * inverse / level;
        of->x = (struct vectors){p.z / squared, 0.0f, -p.x / squared};
        of->y = (struct vectors){tilt * p.x, level * inverse, tilt * p.z};
    } else if (sensor->model == SENSOR_ORTHOGRAPHIC) {
        of->x = (struct vectors){1.0f, 0.0f, 0.0f};
        of->y = (struct vectors){0.0f, 1.0f, 0.0f};
    } else {
        of->x = (struct vectors){1 / p.z, 0.0f, -p.x / (p.z * p.z)};
        of->y = (struct vectors){0.0f, 1 / p.z, -p.y / (p.z * p.z)};
    }
}

/* The Jacobian of sensor_project. */
INLINE void sensor_jacobian(const struct kernel_sensor *sensor, struct vectors p,
                            struct gradients *of) {
    struct gradients plane;
    plane_gradients(sensor, p, &plane);
    struct stretch lens;
    stretch_at(sensor, to_plane(sensor, p), &lens);
    of->x = combine(sensor->fx * lens.xx + sensor->skew * lens.yx, plane.x,
                    sensor->fx * lens.xy + sensor->skew * lens.yy, plane.y);
    of->y = combine(sensor->fy * lens.yx, plane.x, sensor->fy * lens.yy, plane.y);
}

/* Newton's method from the centre outwards, to 0.005 pixel; NaN if it finds nothing. A step that
 * would cross the fold is halved. */
INLINE struct planar undistort(const struct kernel_sensor *sensor, struct planar wanted) {
    floats x = 0, y = 0, reach = 1;
    ints found = 0;
    for (int i = 0; i < 32; i++) {
        struct planar at = {x, y}, shown = distort(sensor, at);
        floats miss_x = wanted.x - shown.x, miss_y = wanted.y - shown.y;
        found = fabs(miss_x * sensor->fx) + fabs(miss_y * sensor->fy) < 5e-3f;
        if (!any_lane(!found))
            break;
        struct stretch lens;
        stretch_at(sensor, at, &lens);
        floats scale = reach / (lens.xx * lens.yy - lens.xy * lens.yx);
        floats next_x = x + scale * (lens.yy * miss_x - lens.xy * miss_y);
        floats next_y = y + scale * (lens.xx * miss_y - lens.yx * miss_x);
        ints moves = !found && sum_of_squares(next_x, next_y) <= sensor->fold_limit_squared;
        reach = moves ? (floats)1 : reach / 2;
        x = moves ? next_x : x;
        y = moves ? next_y : y;
    }
    return (struct planar){found ? x : (floats)NAN, found ? y : (floats)NAN};
}

/* A pixel's point at some depth is origin + depth * direction. */
struct rays {
    struct vectors origin, direction;
};

/* The z of the ray whose x and y are its place on the plane; NaN where there is none. */
INLINE floats omni_height(const struct kernel_sensor *sensor, struct planar at) {
    float xi = sensor->terms[OMNI_XI], alpha = sensor->terms[OMNI_ALPHA], gain = 1 / (1 + xi);
    floats s = gain * gain * sum_of_squares(at.x, at.y), wide = sensor->terms[OMNI_BETA] * s;
    floats k = (1 - alpha * alpha * wide) / (alpha * sqrt(1 - (2 * alpha - 1) * wide) + 1 - alpha);
    floats reach = (k * xi + sqrt(k * k + (1 - xi * xi) * s)) / (k * k + s);
    return reach > 0 ? (k - xi / reach) / gain : (floats)NAN;
}

/* The direction is NaN where no ray leads to the pixel. */
INLINE void sensor_unproject(const struct kernel_sensor *sensor, struct planar pixel,
                             struct rays *rays) {
    floats down = (pixel.y - sensor->cy) * (1 / sensor->fy);
    struct planar at = {(pixel.x - sensor->cx - sensor->skew * down) * (1 / sensor->fx), down};
    if (has_lens(sensor))
        at = undistort(sensor, at);
    struct vectors sight = {at.x, at.y, 1.0f};
    rays->origin = (struct vectors){0.0f, 0.0f, 0.0f};
    if (sensor->model == SENSOR_ORTHOGRAPHIC) {
        rays->origin = (struct vectors){at.x, at.y, 0.0f};
        sight = (struct vectors){0.0f, 0.0f, 1.0f};
    } else if (sensor->model == SENSOR_SPHERICAL) {
        floats level = fabs(at.x) <= M_PI_F && fabs(at.y) <= M_PI_2_F ? cos(at.y) : (floats)NAN;
        sight = (struct vectors){sin(at.x) * level, sin(at.y), cos(at.x) * level};
    } else if (sensor->model == SENSOR_OMNIDIRECTIONAL) {
        sight.z = omni_height(sensor, at);
    } else if (sensor->model == SENSOR_FISHEYE || sensor->model == SENSOR_FOV) {
        floats angle = fov_stretch(sensor) * sqrt(sum_of_squares(at.x, at.y));
        sight.z = angle > 0 ? angle / tan(angle) : (floats)1;
        sight.z = angle < M_PI_F ? sight.z : (floats)NAN;
    }
    floats depth = sensor_depth(sensor, sight);
    floats scale = depth > 0 && at.x == at.x ? 1 / depth : (floats)NAN;
    rays->direction = (struct vectors){sight.x * scale, sight.y * scale, sight.z * scale};
}

/* Of a reading at that depth. */
INLINE floats sensor_variance(const struct kernel_sensor *sensor, floats depth) {
    floats spread = sensor->noise_growth * depth * depth;
    return sensor->noise_floor * sensor->noise_floor + spread * spread;
}

/* sensor_project for one point; NaN past the fold. */
INLINE float2 sensor_pixel(const struct kernel_sensor *sensor, float3 point) {
    ints unfolded;
    struct planar at =
        sensor_project(sensor, (struct vectors){point.x, point.y, point.z}, &unfolded);
    return LANE(int, unfolded, 0) ? (float2)(LANE(float, at.x, 0), LANE(float, at.y, 0))
                                  : (float2)(NAN);
}

INLINE float3 first_vector(struct vectors v) {
    return (float3)(LANE(float, v.x, 0), LANE(float, v.y, 0), LANE(float, v.z, 0));
}

/* sensor_unproject for one pixel. Returns the direction. */
INLINE float3 sensor_ray(const struct kernel_sensor *sensor, int x, int y, float3 *origin) {
    struct rays rays;
    sensor_unproject(sensor, (struct planar){(float)x, (float)y}, &rays);
    *origin = first_vector(rays.origin);
    return first_vector(rays.direction);
}

/* The index of the nearest pixel, or -1 outside the image and for NaN. */
INLINE int pixel_index(const struct kernel_sensor *sensor, float2 at) {
    at += 0.5f;
    bool inside = at.x >= 0 && at.x < sensor->width && at.y >= 0 && at.y < sensor->height;
    return inside ? (int)at.y * sensor->width + (int)at.x : -1;
}

/* The point at depth 1. */
INLINE float3 pinhole_ray(const struct kernel_sensor *camera, int x, int y) {
    return (float3)((x - camera->cx) * (1 / camera->fx), (y - camera->cy) * (1 / camera->fy), 1);
}

INLINE float2 pinhole_pixel(const struct kernel_sensor *camera, float3 point) {
    return point.xy * (1 / point.z) * (float2)(camera->fx, camera->fy) +
           (float2)(camera->cx, camera->cy);
}

INLINE struct vectors pinhole_points(const struct kernel_sensor *camera, ints x, ints y,
                                     floats depth) {
    return (struct vectors){(to_floats(x) - camera->cx) * (1 / camera->fx) * depth,
                            (to_floats(y) - camera->cy) * (1 / camera->fy) * depth, depth};
}

/* Points outside the image or behind the camera get the pixel (0, 0). */
struct pixels {
    ints inside, x, y;
    floats off_x, off_y; /* from that pixel's centre */
};

INLINE struct pixels pinhole_nearest_pixels(const struct kernel_sensor *camera,
                                            struct vectors point) {
    floats inverse = 1 / point.z;
    floats u = point.x * inverse * camera->fx + (camera->cx + 0.5f);
    floats v = point.y * inverse * camera->fy + (camera->cy + 0.5f);
    ints inside =
        point.z > 0 && u >= 0 && u < (float)camera->width && v >= 0 && v < (float)camera->height;
    ints x = to_ints(inside ? u : (floats)0), y = to_ints(inside ? v : (floats)0);
    return (struct pixels){inside, x, y, u - 0.5f - to_floats(x), v - 0.5f - to_floats(y)};
}
