/* The photos' edges, at several blurs. A pixel has four values. The first two are the slope of the
 * brightness, over the usual slope around it. The others are that vector at twice its angle, which
 * tells an edge's direction but not which side is brighter. A wider mean is taken from all four, so
 * that a place chosen at random scores 0, however textured it is. */
#ifndef RM_CALIBRATION_EDGE_MAPS_H
#define RM_CALIBRATION_EDGE_MAPS_H

#include "compute/geometry/sensor.h"
#include "compute/runtime/buffer.h"

#define RM_EDGE_LEVELS 3

/* Each level is half the size of the one before. */
struct rm_edge_maps {
    struct rm_sensor cameras[RM_EDGE_LEVELS];
    struct rm_buffer *levels[RM_EDGE_LEVELS]; /* float4 [frames, height, width] */
};

/* The angle of a pixel in the middle of the picture, in radians. */
double rm_pixel_angle(const struct rm_sensor *camera);
/* The side of the squares of pixels that count as one when slopes are taken. */
int rm_edge_map_bin(const struct rm_sensor *camera);

/* Each photo is uint8 [height, width, 3]. */
bool rm_make_edge_maps(struct rm_task *task, const struct rm_sensor *camera,
                       const uint8_t *const *photos, size_t frames, struct rm_edge_maps *maps);

#endif
