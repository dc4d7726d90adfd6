/* Scores poses: the sum, over the scans' edges, of how well the photo's edge map fits each. */
#ifndef RM_CALIBRATION_MATCH_H
#define RM_CALIBRATION_MATCH_H

#include "compute/calibration/edge_maps.h"
#include "kernels/calibration/types.h"

#define RM_MATCH_BATCH 2048

/* A change to the extrinsic, in the camera's frame: it turns the points about the camera, and then
 * shifts them. */
struct rm_correction {
    struct rm_vec3 turn, shift; /* radians and metres */
    struct rm_vec3 skew;        /* a further shift for each radian of azimuth */
    struct rm_vec3 slip;        /* a further shift of markings, for each metre of range */
    double zoom;                /* the share by which the focal length grows */
};

struct rm_mat4 rm_correction_matrix(const struct rm_correction *correction);

struct rm_match {
    struct rm_edge_maps maps;
    size_t patch_count;
    const struct calibration_patch *host_patches; /* the caller's */
    struct rm_buffer *patches, *poses, *scores, *totals;
    struct kernel_sensor cameras[RM_EDGE_LEVELS];
    struct calibration_pose *batch;
};

/* The patches that are in one of these frames and one of these regions, with a bit for each. */
struct rm_patch_set {
    uint64_t frames;
    uint32_t regions;
};

/* What counts in a score. */
struct rm_match_scope {
    int level;
    size_t edges; /* about this many of the strongest; 0 for all */
    /* The corrections come in this many runs of one length, each scored on its own set. With none,
     * all patches count. */
    size_t set_count;
    const struct rm_patch_set *sets;
};

bool rm_make_match(struct rm_task *task, const struct rm_edge_maps *maps,
                   const struct calibration_patch *patches, size_t count, struct rm_match *match);

/* Both wait for the device. The second takes up to RM_MATCH_BATCH, and gives [patches, count]. */
bool rm_match_totals(struct rm_task *task, const struct rm_match *match,
                     struct rm_match_scope scope, const struct rm_correction *corrections,
                     size_t count, float *totals);
bool rm_match_patches(struct rm_task *task, const struct rm_match *match,
                      struct rm_match_scope scope, const struct rm_correction *corrections,
                      size_t count, float *scores);

#endif
