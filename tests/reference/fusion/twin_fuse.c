#include "tests/reference/fusion/twin_fuse.h"

static double reading(const struct twin_image *image, int x, int y) {
    const struct rm_sensor *camera = &image->camera;
    bool inside = x >= 0 && x < camera->width && y >= 0 && y < camera->height;
    return inside ? image->depth[y * camera->width + x] : 0;
}

/* From the 3 x 3 tiles around the pixel. */
static double color_quality(const struct rm_depth_settings *settings,
                            const struct twin_image *image, int x, int y, bool *is_smooth) {
    const struct rm_sensor *camera = &image->camera;
    int wide = (int)fmax(round(camera->fx / 64), 1), tall = (int)fmax(round(camera->fy / 64), 1);
    double least = settings->max_depth, greatest = 0, holes = 0;
    for (int row = (y / tall - 1) * tall; row < (y / tall + 2) * tall; row++)
        for (int column = (x / wide - 1) * wide; column < (x / wide + 2) * wide; column++) {
            double depth = reading(image, column, row);
            least = depth > 0 ? fmin(least, depth) : least;
            greatest = fmax(greatest, depth);
            /* A tile that the picture's edge cuts is whole all the same. */
            bool is_cut = (column >= camera->width || row >= camera->height) && column >= 0 &&
                          row >= 0 && column / wide * wide < camera->width &&
                          row / tall * tall < camera->height;
            holes += depth == 0 && !is_cut;
        }
    double noise = settings->camera.noise.floor + settings->camera.noise.growth * least * least;
    double slope = fmax(greatest - least - noise, 0) / (3 * tall / camera->fy * least);
    double facing = 1 / (1 + slope * slope);
    *is_smooth = facing > 0.15 && holes == 0;
    return (facing * facing + 1e-4) / (1 + holes / (wide * tall));
}

void twin_paint(const struct rm_scene_settings *settings, const struct twin_image *image,
                const uint8_t *rgb, double turn, double travel, struct rm_vec3 point, int pixel,
                struct twin_color *color) {
    const struct rm_sensor *camera = &image->camera;
    int x = pixel % camera->width, y = pixel / camera->width;
    bool is_smooth;
    double depth = image->depth[pixel], green = 0;
    double smear = fmin((depth * turn + travel) / settings->voxel_size, 4);
    double weight = color_quality(&settings->depth, image, x, y, &is_smooth) *
                    pow(settings->depth.typical_depth / (4 * depth * (1 + smear * smear)), 2);
    int off = is_smooth ? (int)(settings->voxel_size / 4 * camera->fx / point.z + 0.25) : 0;
    for (int i = 0; i < 4; i++) {
        int column = x + (i & 1 ? off : -off), row = y + (i & 2 ? off : -off);
        int at = rm_sensor_contains(camera, column, row) ? row * camera->width + column : pixel;
        green += rgb[3 * at + 1] / 4.0;
    }
    color->weight += weight;
    color->green += (green - color->green) * weight / color->weight;
    color->weight = fmax(color->weight, 0x1.8p-24); /* the least that its byte holds */
}

static bool are_alike(double a, double b) {
    return a / b > 0.25 && a / b < 4;
}

/* Of 1 over the range, at a pixel, along x or y. */
static double inverse_step(const struct twin_image *scan, int x, int y, int axis) {
    double inverse[5], steps[4], best = INFINITY;
    for (int i = 0; i < 5; i++) {
        double range = reading(scan, x + (axis ? 0 : i - 2), y + (axis ? i - 2 : 0));
        inverse[i] = range > 0 ? 1 / range : NAN;
    }
    for (int i = 0; i < 4; i++)
        steps[i] = inverse[i + 1] - inverse[i];
    double unit = inverse[2] / (axis ? scan->camera.fy : scan->camera.fx);
    if (are_alike(steps[1], steps[2]) && fmax(fabs(steps[1]), fabs(steps[2])) < 33 * unit)
        return (steps[1] + steps[2]) / 2;
    for (int i = 1; i < 3; i++) {
        bool goes_on = are_alike(steps[i], steps[i == 1 ? 0 : 3]);
        if (fabs(steps[i]) < (goes_on ? 33 : 3) * unit && fabs(steps[i]) <= fabs(best))
            best = steps[i];
    }
    return isfinite(best) ? best : 0;
}

struct plane {
    double range;    /* NaN without a reading */
    double slope[2]; /* of 1 over the range, by the radian */
    double cosine;
};

static struct plane plane_at(const struct twin_image *scan, double u, double v) {
    int x = (int)floor(u + 0.5), y = (int)floor(v + 0.5);
    double range = reading(scan, x, y);
    if (range <= 0)
        return (struct plane){.range = NAN};
    double by_x = inverse_step(scan, x, y, 0), by_y = inverse_step(scan, x, y, 1);
    struct plane plane = {1 / fmax(1 / range + by_x * (u - x) + by_y * (v - y), 0.5 / range),
                          .slope = {by_x * scan->camera.fx, by_y * scan->camera.fy}};
    plane.cosine = cos(atan(range * hypot(plane.slope[0], plane.slope[1])));
    return plane;
}

double twin_scan_distance(const struct twin_image *scan, double truncation, struct rm_vec3 point) {
    double u, v, own = rm_vec3_length(point);
    twin_sensor_project(&scan->camera, INFINITY, point, &u, &v);
    struct plane here = plane_at(scan, u, v);
    double distance = (here.range - own) * here.cosine;
    if (!(here.range - own < -truncation))
        return distance;
    double way = (1 / own - 1 / here.range) / pow(hypot(here.slope[0], here.slope[1]), 2);
    if (!isfinite(way) || distance < -truncation)
        return NAN;
    struct plane foot = plane_at(scan, u + way * here.slope[0] * scan->camera.fx,
                                 v + way * here.slope[1] * scan->camera.fy);
    return fabs(foot.range - own) * foot.cosine < truncation / 4 ? distance : NAN;
}
