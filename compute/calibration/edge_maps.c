#include "compute/calibration/edge_maps.h"

#include "compute/runtime/slice.h"

/* Slopes are taken at about half the step of a dense lidar, since finer pixels show only texture
 * that no scan has. A scan places an edge to about one step, so a map that is finer than the second
 * angle is halved once more. */
#define SLOPE_PIXEL_DEGREES 0.075
#define FINEST_PIXEL_DEGREES 0.115
#define DARK_GREY 10
#define FAINT_SLOPE 0.027 /* of the logarithm: about the noise of a photo */
#define SLOPE_MEAN_HALVINGS 3
#define EDGE_MEAN_HALVINGS 2
#define PYRAMID (1 + RM_EDGE_LEVELS + EDGE_MEAN_HALVINGS)

struct size {
    int32_t width, height;
};

struct pyramid {
    size_t frames;
    struct size sizes[PYRAMID];
    struct rm_buffer *maps[PYRAMID];
};

double rm_pixel_angle(const struct rm_sensor *camera) {
    return 1 / sqrt(fabs(camera->fx * camera->fy));
}

int rm_edge_map_bin(const struct rm_sensor *camera) {
    double bin = round(rm_radians(SLOPE_PIXEL_DEGREES) / rm_pixel_angle(camera));
    return (int)fmax(1, fmin(bin, floor(RM_MIN(camera->width, camera->height) / 2.0)));
}

static struct rm_grid grid_of(const struct pyramid *pyramid, int level) {
    struct size size = pyramid->sizes[level];
    return rm_grid3((size_t)size.width, (size_t)size.height, pyramid->frames, 32, 4);
}

static void halve(struct rm_task *task, const struct pyramid *pyramid, int times) {
    for (int i = 1; i <= times; i++)
        RM_LAUNCH_SLICED(task, "calibration_halve", grid_of(pyramid, i), rm_at_worst(4),
                         RM_BUFFER(pyramid->maps[i - 1]), RM_VALUE(pyramid->sizes[i - 1]),
                         RM_VALUE(pyramid->sizes[i]), RM_BUFFER(pyramid->maps[i]));
}

static void find_slopes(struct rm_task *task, const struct rm_sensor *camera,
                        const uint8_t *const *photos, const struct pyramid *pyramid) {
    struct size photo_size = {camera->width, camera->height}, size = pyramid->sizes[0];
    int bin = rm_edge_map_bin(camera);
    size_t bytes = 3 * rm_pixel_count(camera);
    struct rm_buffer *rgb = rm_scratch(task, pyramid->frames, bytes);
    for (size_t i = 0; i < pyramid->frames; i++)
        rm_write(task, rgb, i * bytes, photos[i], bytes);
    struct rm_buffer *brightness =
        rm_scratch(task, pyramid->frames * (size_t)size.width * (size_t)size.height, sizeof(float));
    RM_LAUNCH_SLICED(task, "calibration_brightness", grid_of(pyramid, 0),
                     rm_at_worst(2.0 + bin * bin), RM_BUFFER(rgb), RM_VALUE(photo_size),
                     RM_INT(bin), RM_FLOAT(DARK_GREY), RM_VALUE(size), RM_BUFFER(brightness));
    RM_LAUNCH_SLICED(task, "calibration_slopes", grid_of(pyramid, 0), rm_at_worst(2),
                     RM_BUFFER(brightness), RM_VALUE(size), RM_BUFFER(pyramid->maps[0]));
}

bool rm_make_edge_maps(struct rm_task *task, const struct rm_sensor *camera,
                       const uint8_t *const *photos, size_t frames, struct rm_edge_maps *maps) {
    struct pyramid pyramid = {.frames = frames};
    int bin = rm_edge_map_bin(camera);
    int first = bin * rm_pixel_angle(camera) < rm_radians(FINEST_PIXEL_DEGREES);
    for (int i = 0; i < PYRAMID; i++) {
        struct rm_sensor binned = rm_sensor_binned(camera, bin << i);
        binned.width = RM_MAX(binned.width, 2);
        binned.height = RM_MAX(binned.height, 2);
        pyramid.sizes[i] = (struct size){binned.width, binned.height};
        pyramid.maps[i] = rm_scratch(task, frames * rm_pixel_count(&binned), 4 * sizeof(float));
        if (i >= first && i < first + RM_EDGE_LEVELS) {
            maps->cameras[i - first] = binned;
            maps->levels[i - first] = pyramid.maps[i];
        }
    }
    find_slopes(task, camera, photos, &pyramid);
    halve(task, &pyramid, SLOPE_MEAN_HALVINGS);
    RM_LAUNCH_SLICED(task, "calibration_normalize", grid_of(&pyramid, 0), rm_at_worst(3),
                     RM_BUFFER(pyramid.maps[0]), RM_VALUE(pyramid.sizes[0]),
                     RM_BUFFER(pyramid.maps[SLOPE_MEAN_HALVINGS]),
                     RM_VALUE(pyramid.sizes[SLOPE_MEAN_HALVINGS]),
                     RM_FLOAT(1 << SLOPE_MEAN_HALVINGS), RM_FLOAT(FAINT_SLOPE));
    halve(task, &pyramid, PYRAMID - 1);
    for (int i = first; i < first + RM_EDGE_LEVELS; i++)
        RM_LAUNCH_SLICED(task, "calibration_subtract", grid_of(&pyramid, i), rm_at_worst(2),
                         RM_BUFFER(pyramid.maps[i]), RM_VALUE(pyramid.sizes[i]),
                         RM_BUFFER(pyramid.maps[i + EDGE_MEAN_HALVINGS]),
                         RM_VALUE(pyramid.sizes[i + EDGE_MEAN_HALVINGS]),
                         RM_FLOAT(1 << EDGE_MEAN_HALVINGS));
    return rm_ok(task);
}
