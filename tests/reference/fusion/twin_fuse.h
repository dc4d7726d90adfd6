/* What a frame gives a voxel beyond twin_fuse: its colour, and a scan's distance. Points are in the
 * sensor's frame. */
#ifndef TESTS_FUSION_TWIN_FUSE_H
#define TESTS_FUSION_TWIN_FUSE_H

#include "tests/reference/fusion/twin.h"

struct twin_color {
    double green, weight;
};

/* Blends in the view of the point, whose nearest pixel is `pixel`. `turn` and `travel` are the
 * camera's since the frame before. No reading may lie beyond max_depth. */
void twin_paint(const struct rm_scene_settings *settings, const struct twin_image *image,
                const uint8_t *rgb, double turn, double travel, struct rm_vec3 point, int pixel,
                struct twin_color *color);

/* The signed distance that a spherical image of ranges shows, or NaN. */
double twin_scan_distance(const struct twin_image *scan, double truncation, struct rm_vec3 point);

#endif
