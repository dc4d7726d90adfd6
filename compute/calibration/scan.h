/* A sweep as the lidar saw it: directions and ranges, and which returns lie next to which. All of
 * it follows from the points' positions, so their order and the scan's pattern do not matter. */
#ifndef RM_CALIBRATION_SCAN_H
#define RM_CALIBRATION_SCAN_H

#include "compute/calibration/angle_grid.h"
#include "compute/lidar/lidar.h"

/* The lidar's own axes in the cloud's coordinates, and the camera whose view is wanted. */
struct rm_scan_view {
    struct rm_lidar_camera mounted;
    double fold_limit;
    struct rm_vec3 position;
    struct rm_vec3 ahead, left, up; /* the camera's axis is in the plane of `ahead` and `up` */
};

/* The lidar is taken to turn about its z, or about x or y if the camera looks along z. */
struct rm_scan_view rm_scan_view_of(const struct rm_lidar_camera *mounted, struct rm_vec3 position);
struct rm_polar rm_scan_place(const struct rm_scan_view *view, struct rm_vec3 point);
struct rm_vec3 rm_scan_point(const struct rm_scan_view *view, struct rm_polar place);
/* False unless the point is in the picture, or at most `margin` radians outside it. */
bool rm_scan_project(const struct rm_scan_view *view, struct rm_vec3 point, double margin,
                     struct rm_projection *projection);

/* A side's opposite is side ^ 1. */
enum rm_side { RM_RIGHT, RM_LEFT, RM_BELOW, RM_ABOVE, RM_SIDES };

#define RM_NO_RETURN UINT32_MAX

struct rm_neighbour {
    uint32_t index; /* or RM_NO_RETURN */
    float gap;      /* radians; INFINITY if there is none */
};

struct rm_return {
    uint32_t point; /* in the cloud */
    struct rm_neighbour nearest[RM_SIDES];
    struct rm_neighbour on_surface[RM_SIDES]; /* the nearest that has about the same range */
};

struct rm_polar_scan {
    size_t count;
    struct rm_polar *places;
    struct rm_return *returns;
    float steps[2];        /* the usual gap between returns: sideways, and upwards */
    float azimuth_span[2]; /* of all returns */
};

/* Takes the points within `margin` radians of the picture. Of those that share a direction, such as
 * a beam's several echoes, it keeps the nearest. */
bool rm_make_scan(struct rm_task *task, const struct rm_scan_view *view,
                  const struct rm_cloud *cloud, double margin, struct rm_polar_scan *scan);

#endif
