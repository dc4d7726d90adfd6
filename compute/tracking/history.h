/* What a scene remembers of its frames: a record of each, and the keyframes that they were placed
 * on.
 *
 * Keyframes are the nodes of a pose graph. A frame's pose is kept relative to a keyframe, so it
 * follows when that is corrected. Keyframes that tracking has tied together form a part. Part 0 is
 * the world; each other has coordinates of its own, until a link joins it to an older one.
 *
 * A history changes only by steps. The tracker chooses a frame's step, and the log keeps it, so
 * replay aligns nothing and gives the same poses on any device. */
#ifndef RM_TRACKING_HISTORY_H
#define RM_TRACKING_HISTORY_H

#include "compute/solve/pose_graph.h"
#include "compute/tracking/align.h"

#define RM_WORLD 0

/* Stored in logs: append only. */
enum rm_frame_status { RM_GIVEN, RM_TRACKED, RM_LOST, RM_STATUS_COUNT };

/* What tracking has learnt of the sensor. Frames that were not aligned pass it on unchanged. */
struct rm_tracker_state {
    double fit;     /* of the pixels that met the keyframe, the usual share within the noise */
    double shutter; /* the share of the frame interval from the top row's time to the bottom's */
    double shutter_information;
    struct rm_sensor_noise noise;
    double color_noise; /* grey levels */
    /* How far the colour's pose usually is from the depth's, in metres and in radians. */
    double color_offset[2];
    /* Recent sums of the view's shift from its keyframe's: squared, and times how much further the
     * colour shifted. Their ratio shows colour from a lens with another focal length. */
    double shifts[2];
    double coasted;     /* radians: how far recent frames' poses may be off for want of evidence */
    double correlation; /* the usual one between a frame's colour and its keyframe's */
};

/* A frame as it was answered. */
struct rm_frame_record {
    struct rm_mat4 world_from_camera; /* of a lost frame, the last that was known */
    enum rm_frame_status status;
    enum rm_loss loss;
    uint32_t inliers, valid_pixels, out_of_range_pixels;
    double rmse;
    double fit;       /* as the tracker's; -1 if too little of it overlapped a keyframe to tell */
    bool is_inverted; /* its given pose fits far better the other way round */
    float deviations[6]; /* of its pose on the keyframe, in metres and radians; 0 unless aligned */
    struct kernel_twist sweep; /* the rolling shutter's motion, first row to last */
    struct rm_tracker_state tracker;
    double timestamp;
    uint64_t digest;   /* the caller's hash, to recognise a frame that is sent again */
    uint32_t keyframe; /* or RM_NO_NODE */
    bool follows;      /* it is from a rig's second or later camera */
    struct rm_mat4 keyframe_from_camera;
};

struct rm_keyframe {
    struct rm_rgbd image;
    uint32_t part;
    uint32_t frame, last_frame; /* that began it, and that was last merged into it */
    uint32_t frames;            /* how many it holds */
    uint32_t slot;              /* of its place */
    double depth;               /* the median */
    bool is_fused;              /* the map has it, */
    struct rm_mat4 fused_at;    /* at this pose */
};

struct rm_history {
    struct rm_frame_record *records;
    size_t frame_count, lost_count;
    struct rm_pose_graph graph; /* a node for each keyframe, in its part's coordinates */
    struct rm_keyframe *keyframes;
    size_t record_capacity, keyframe_capacity, link_capacity;
    struct rm_buffer *places; /* of struct tracking_place, one for each of keyframe_capacity */
    uint32_t last_part;
    uint32_t unsettled_steps; /* that the graph may still take */
    uint32_t loops;           /* links that joined parts or far ends of the graph */
};

#define RM_STEP_LINKS 4

/* Stored in logs: append only. */
enum rm_image_use { RM_IMAGE_UNUSED, RM_IMAGE_MERGED, RM_IMAGE_BEGINS, RM_IMAGE_USES };

/* Keyframes are numbered as before the step. One that it begins has the next number. */
struct rm_step {
    struct rm_frame_record record;
    enum rm_image_use use;
    /* Of a keyframe that it begins. `parent` shows what is moving, and may be RM_NO_NODE. */
    struct rm_pose_node node;
    uint32_t part, parent;
    double depth;
    uint32_t evicted; /* a keyframe that goes, or RM_NO_NODE */
    uint32_t loops;
    uint32_t link_count;
    struct rm_pose_link links[RM_STEP_LINKS];
};

static inline size_t rm_keyframe_count(const struct rm_history *history) {
    return history->graph.node_count;
}

/* Makes room for that many more of each. */
bool rm_history_reserve(struct rm_task *task, struct rm_history *history, size_t records,
                        size_t keyframes, size_t links);
/* Fills in a history with a copy of another. Close it even on failure. */
bool rm_history_clone(struct rm_task *task, struct rm_history *history,
                      const struct rm_history *original);
void rm_history_close(struct rm_history *history);
size_t rm_history_bytes(const struct rm_history *history);

/* A frame's pose in its keyframe's part, as it is now thought to be. It must have a keyframe. */
struct rm_mat4 rm_history_part_pose(const struct rm_history *history,
                                    const struct rm_frame_record *record);
/* Where a link from a keyframe ends, in that keyframe's part. */
struct rm_mat4 rm_history_link_pose(const struct rm_history *history,
                                    const struct rm_pose_link *link);
/* A frame's record with its corrected pose. One whose part has joined the world is `tracked`. */
struct rm_frame_record rm_history_corrected(const struct rm_history *history, size_t frame);

/* Sets `lost_count`, the frames that have no pose in the world even now. */
void rm_history_count_lost(struct rm_history *history);
/* The last pose in the world that a rig's first camera had; the identity before any. */
struct rm_mat4 rm_history_pose(const struct rm_history *history);

/* How unlike a view from that pose is to a keyframe's. Views up to about 0.7 apart overlap. */
double rm_view_gap(const struct rm_history *history, uint32_t keyframe, const struct rm_mat4 *pose);
/* The nearest other keyframe of the same part, or RM_NO_NODE. */
uint32_t rm_history_heir(const struct rm_history *history, uint32_t keyframe, double *gap);

/* The first slot of `places` that no keyframe has. */
uint32_t rm_history_free_slot(struct rm_task *task, const struct rm_history *history);
/* Scratch for rm_history_commit and rm_history_relax. */
void *rm_history_workspace(struct rm_task *task, const struct rm_history *history);

/* Adds the keyframe that a step begins, as that frame's, and takes the image. */
void rm_history_add_keyframe(struct rm_history *history, const struct rm_step *step, uint32_t frame,
                             struct rm_rgbd *image, uint32_t slot);

/* Appends a frame. It cannot fail once there is room. It takes the image, unless the step's use is
 * RM_IMAGE_UNUSED; the place of a new keyframe must be in `slot` already. */
void rm_history_commit(struct rm_task *task, struct rm_history *history, const struct rm_step *step,
                       struct rm_rgbd *image, uint32_t slot, double lever, void *workspace);

/* Gives frames new poses in the world, as if they had come with them. Other frames follow their
 * keyframes. `frames` must rise. */
bool rm_history_replace_poses(struct rm_task *task, struct rm_history *history,
                              const uint32_t *frames, const struct rm_mat4 *poses, size_t count,
                              double lever);

#endif
