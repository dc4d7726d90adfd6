#include "tests/reference/fusion/twin_frame.h"

#include "tests/reference/sensor.h"

static double overlap(int pixel, double centre, double size) {
    return fmax(fmin(pixel + 0.5, centre + size / 2) - fmax(pixel - 0.5, centre - size / 2), 0);
}

bool twin_photo_color(const struct rm_photo *photo, struct rm_vec3 point, double box_width,
                      double box_height, double color[3]) {
    const struct rm_sensor *camera = &photo->camera;
    double u, v, sums[3] = {0}, area = 0;
    if (!twin_sensor_project(camera, INFINITY, rm_mat4_point(&photo->color_from_depth, point), &u,
                             &v) ||
        !rm_sensor_contains(camera, u, v))
        return false;
    for (int y = 0; y < camera->height; y++)
        for (int x = 0; overlap(y, v, box_height) > 0 && x < camera->width; x++) {
            double weight = overlap(x, u, box_width) * overlap(y, v, box_height);
            area += weight;
            for (int channel = 0; channel < 3; channel++)
                sums[channel] += weight * photo->pixels[3 * (y * camera->width + x) + channel];
        }
    for (int channel = 0; channel < 3; channel++)
        color[channel] = sums[channel] / area;
    return true;
}

struct line {
    const double *ranges;
    int length, step, max_gap;
    bool wraps;
};

static double nearness(const struct line *line, int place) {
    int at = line->wraps ? (place + line->length) % line->length : place;
    double range = at >= 0 && at < line->length ? line->ranges[(ptrdiff_t)at * line->step] : 0;
    return range > 0 ? 1 / range : 0;
}

/* `from` itself if there is none. */
static int next_return(const struct line *line, int from, int direction) {
    for (int distance = 1; distance <= line->max_gap; distance++)
        if (nearness(line, from + direction * distance) > 0)
            return from + direction * distance;
    return from;
}

static double slope(const struct line *line, int from, int to) {
    return from == to ? NAN : (nearness(line, to) - nearness(line, from)) / (to - from);
}

void twin_fill_line(const double *ranges, int length, int step, bool wraps, int max_gap,
                    double angle, double *filled) {
    struct line line = {ranges, length, step, max_gap, wraps};
    for (int own = 0; own < length; own++) {
        double *range = &filled[(ptrdiff_t)own * step];
        *range = ranges[(ptrdiff_t)own * step];
        int a = next_return(&line, own, -1), b = next_return(&line, own, 1);
        int before = next_return(&line, a, -1), after = next_return(&line, b, 1);
        if (*range > 0 || a == own || b == own || b - a > max_gap ||
            b - a > 2 * RM_MAX(a - before, after - b) + 2)
            continue;
        double across = slope(&line, a, b);
        double slant = fabs(across) / (angle * fmin(nearness(&line, a), nearness(&line, b)));
        bool by_a = across < 0 ? before != a : after == b;
        double ratio = across / (by_a ? slope(&line, before, a) : slope(&line, b, after));
        if (slant < 5.7 || (slant < 33 && ratio > 0.4 && ratio < 2.5))
            *range = 1 / (nearness(&line, a) + across * (own - a));
    }
}
