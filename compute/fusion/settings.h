/* Lengths are metres and angles radians. */
#ifndef RM_FUSION_SETTINGS_H
#define RM_FUSION_SETTINGS_H

#include "compute/geometry/sensor.h"

#define RM_MAX_LEVELS 5

struct rm_lidar_settings {
    int width;             /* of a scan's range image */
    double max_gap;        /* the widest that is filled between two returns */
    int spin;              /* 1 counterclockwise, -1 clockwise, 0 unknown */
    double sweep_duration; /* seconds */
};

struct rm_depth_settings {
    struct rm_sensor camera;
    bool lacks_camera; /* the scene is a lidar's, and `camera` serves only to look at it */
    struct rm_lidar_settings lidar;
    double depth_scale; /* units a metre, of integer frames */
    double min_depth, max_depth;
    /* The scene's scale. Every length that is no setting of its own is a share of this one. */
    double typical_depth;
    int downsample;
    int radius, levels;
    double sigma_space; /* pixels */
    double sigma_range, pyramid_range;
};

/* The length that counts as much as a radian, where a motion's two parts are weighed together. */
static inline double rm_lever(const struct rm_depth_settings *settings) {
    return settings->typical_depth / 2;
}

struct rm_icp_settings {
    int iterations[RM_MAX_LEVELS]; /* by level: the finest is 0 */
    double max_distance, min_normal_dot, min_step;
    double robust_width, prior;
    double max_rmse, min_inlier_share, min_conditioning, min_structure;
};

struct rm_scene_settings {
    struct rm_depth_settings depth;
    struct rm_icp_settings icp;
    double voxel_size, truncation, max_weight;
    double decay;    /* seconds; 0 for none */
    double momentum; /* the share of the last motion that the next is expected to repeat */
    double shutter;  /* as in struct rm_tracker_state; NaN to learn it */
    double keyframe_distance, keyframe_angle;
    int recovery_tries, max_keyframes;
    bool tracks_color, closes_loops;
};

#endif
