/* Plain double-precision twins of the lidar kernels. */
#ifndef TESTS_REFERENCE_LIDAR_H
#define TESTS_REFERENCE_LIDAR_H

#include "compute/lidar/lidar.h"

struct twin_projection {
    enum lidar_status status;
    double u, v, depth;
    size_t pixel; /* if it has in_image */
};

struct twin_projection twin_project_point(const struct rm_lidar_camera *camera, double fold_limit,
                                          struct rm_depth_range depths, struct rm_vec3 point);

/* The winner of each pixel, or -1, and its depth, or 0. */
void twin_project(const struct rm_cloud *cloud, const struct rm_lidar_camera *camera,
                  struct rm_depth_range depths, int32_t *index, double *depth,
                  size_t status_counts[LIDAR_STATUSES]);

/* Column and row: as the camera sees a point, and as it would from the lidar. */
struct twin_place {
    double seen[2], from_lidar[2];
};

/* Depth in metres, 0 where empty. */
struct twin_image {
    int width, height;
    const double *depth;
    const struct twin_place *places; /* of the filled pixels' points; only twin_cover reads them */
};

/* The depth of the nearest patch over each filled pixel. */
void twin_cover(const struct twin_image *image, int reach, double *cover);
/* `ground_rows` is the focal length times the camera's least height. */
double twin_dense_depth(const struct twin_image *image, double ground_rows, int reach, int column,
                        int row);
/* The least depth within `radius` of a pixel, or INFINITY. */
double twin_nearest_in_disc(const struct twin_image *image, int radius, int column, int row);

/* A sweep as the see-through rule draws it: the least range in each cell, or 0. */
struct twin_witness {
    double ranges[LIDAR_WITNESS_ROWS][LIDAR_WITNESS_COLUMNS];
    int row_cells[LIDAR_WITNESS_ROWS], column_cells[LIDAR_WITNESS_COLUMNS];
};

/* `witness` starts as zeros. Points are in its lidar's frame. */
void twin_draw_witness(const struct rm_cloud *cloud, struct twin_witness *witness);
bool twin_sees_through(const struct twin_witness *witness, struct rm_vec3 point, int reach,
                       double margin);

#endif
