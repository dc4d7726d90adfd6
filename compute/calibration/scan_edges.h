/* The edges of a scan that a photo should show too: the outlines of things that stand before
 * others, and the borders of paint, plates and signs. */
#ifndef RM_CALIBRATION_SCAN_EDGES_H
#define RM_CALIBRATION_SCAN_EDGES_H

#include "compute/calibration/scan.h"

struct rm_scan_edge {
    struct rm_polar place;
    uint32_t point; /* of the cloud, beside the edge */
    /* Of unit length in azimuth and elevation: out of an outline, or towards the brighter side. */
    float normal[2];
    float weight;
    bool is_outline;
};

struct rm_scan_edges {
    struct rm_scan_edge *items;
    size_t count;
};

bool rm_find_scan_edges(struct rm_task *task, const struct rm_polar_scan *scan,
                        const struct rm_cloud *cloud, struct rm_scan_edges *edges);

#endif
