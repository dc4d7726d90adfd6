/* Twins of the kernels that prepare a frame's colour and a lidar's scan. */
#ifndef TESTS_FUSION_TWIN_FRAME_H
#define TESTS_FUSION_TWIN_FRAME_H

#include "compute/fusion/frame.h"

/* The photo's mean colour over a box of that many pixels about a point of the depth camera's frame.
 * False if the photo does not show the point. Nothing hides it. */
bool twin_photo_color(const struct rm_photo *photo, struct rm_vec3 point, double box_width,
                      double box_height, double color[3]);

/* Fills the gaps of one line of a range image, whose pixels are `step` apart and `angle` wide. */
void twin_fill_line(const double *ranges, int length, int step, bool wraps, int max_gap,
                    double angle, double *filled);

#endif
