#include "tests/reference/calibration.h"

static struct twin_edge_map new_map(struct rm_task *task, int width, int height) {
    width = RM_MAX(width, 2);
    height = RM_MAX(height, 2);
    return (struct twin_edge_map){
        width, height, rm_alloc_zeroed(task, (size_t)width * height, 4 * sizeof(double))};
}

/* The nearest pixel that the map has. */
static double *pixel(const struct twin_edge_map *map, int x, int y) {
    x = RM_MAX(0, RM_MIN(x, map->width - 1));
    y = RM_MAX(0, RM_MIN(y, map->height - 1));
    return map->values + 4 * ((size_t)y * map->width + x);
}

static double sample(const struct twin_edge_map *map, double u, double v, int channel) {
    int x = (int)floor(u), y = (int)floor(v);
    double sum = 0;
    for (int j = y; j <= y + 1; j++)
        for (int i = x; i <= x + 1; i++)
            sum += (1 - fabs(u - i)) * (1 - fabs(v - j)) * pixel(map, i, j)[channel];
    return sum;
}

static double enlarged(const struct twin_edge_map *map, int factor, int x, int y, int channel) {
    return sample(map, (x + 0.5) / factor - 0.5, (y + 0.5) / factor - 0.5, channel);
}

static void halve(struct rm_task *task, struct twin_edge_map *pyramid, int times) {
    static const double taps[] = {0.125, 0.375, 0.375, 0.125};
    for (struct twin_edge_map *map = pyramid + 1; map <= pyramid + times; map++) {
        *map = new_map(task, map[-1].width / 2, map[-1].height / 2);
        for (int at = 0; at < map->width * map->height * 4; at++) {
            int x = at / 4 % map->width, y = at / 4 / map->width;
            for (int tap = 0; tap < 16; tap++)
                map->values[at] += taps[tap % 4] * taps[tap / 4] *
                                   pixel(map - 1, 2 * x - 1 + tap % 4, 2 * y - 1 + tap / 4)[at % 4];
        }
    }
}

static double brightness(const uint8_t *photo, int width, int bin, int x, int y) {
    double mean = 0;
    for (int i = 0; i < bin * bin; i++) {
        const uint8_t *rgb = photo + 3 * ((size_t)(y * bin + i / bin) * width + x * bin + i % bin);
        mean += (rgb[0] + 2.0 * rgb[1] + rgb[2]) / (4 * bin * bin);
    }
    return log(mean + 10);
}

static struct twin_edge_map slopes_of(struct rm_task *task, const uint8_t *photo, int width,
                                      int height, int bin) {
    struct twin_edge_map map = new_map(task, width / bin, height / bin);
    for (int y = 1; y < map.height - 1; y++)
        for (int x = 1; x < map.width - 1; x++) {
            double *slope = pixel(&map, x, y);
            for (int j = -1; j <= 1; j++)
                for (int i = -1; i <= 1; i++) {
                    double value = brightness(photo, width, bin, x + i, y + j) / 8;
                    slope[0] += i * (j ? 1 : 2) * value;
                    slope[1] += j * (i ? 1 : 2) * value;
                }
            slope[2] = hypot(slope[0], slope[1]);
        }
    return map;
}

void twin_edge_maps(struct rm_task *task, const uint8_t *photo, int width, int height, int bin,
                    int first, struct twin_edge_map levels[RM_EDGE_LEVELS]) {
    struct twin_edge_map pyramid[RM_EDGE_LEVELS + 3] = {slopes_of(task, photo, width, height, bin)};
    halve(task, pyramid, 3);
    for (int y = 0; y < pyramid->height; y++)
        for (int x = 0; x < pyramid->width; x++) {
            double *edge = pixel(pyramid, x, y), angle = atan2(edge[1], edge[0]);
            double size = edge[2] / (enlarged(&pyramid[3], 8, x, y, 2) + 0.027 + edge[2] / 3);
            edge[0] = size * cos(angle);
            edge[1] = size * sin(angle);
            edge[2] = size * cos(2 * angle);
            edge[3] = size * sin(2 * angle);
        }
    halve(task, pyramid, RM_EDGE_LEVELS + 2);
    for (int level = 0; level < RM_EDGE_LEVELS; level++) {
        struct twin_edge_map map = levels[level] = pyramid[first + level];
        for (int at = 0; at < map.width * map.height * 4; at++)
            map.values[at] -= enlarged(&pyramid[first + level + 2], 4, at / 4 % map.width,
                                       at / 4 / map.width, at % 4);
    }
}

double twin_patch_score(const struct calibration_patch *patch, size_t edges,
                        const struct rm_correction *correction, const struct rm_sensor *camera,
                        const struct twin_edge_map *map) {
    struct rm_mat4 turn = rm_mat4_rotation(correction->turn);
    double sum = 0, fold_limit = rm_sensor_fold_limit(camera);
    struct rm_sensor zoomed = *camera;
    zoomed.fx *= 1 + correction->zoom;
    zoomed.fy *= 1 + correction->zoom;
    for (size_t i = 0; i < edges; i++) {
        struct rm_vec3 point = rm_vec3_add(
            rm_mat4_point(&turn, (struct rm_vec3){patch->x[i], patch->y[i], patch->z[i]}),
            rm_vec3_add(correction->shift, rm_vec3_scale(correction->skew, patch->azimuth[i])));
        point = rm_vec3_add(point, rm_vec3_scale(correction->slip, patch->lever[i]));
        struct rm_projection at;
        if (rm_sensor_project(&zoomed, fold_limit, point, &at) && at.u >= 0 && at.v >= 0 &&
            at.u < map->width - 1 && at.v < map->height - 1)
            for (int channel = 0; channel < 4; channel++)
                sum += patch->pattern[i][channel] * sample(map, at.u, at.v, channel);
    }
    return sum;
}
