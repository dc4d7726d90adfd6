/* A scene: a map, the frames that made it, and keyframes for finding a lost camera.
 *
 * What happens to a frame depends only on the voxels, the records and the keyframes. So a scene
 * restored from those, or replayed from its frames and their records, treats later frames bit for
 * bit alike. */
#ifndef RM_FUSION_SCENE_H
#define RM_FUSION_SCENE_H

#include "compute/fusion/frame.h"
#include "compute/fusion/icp.h"
#include "compute/fusion/map.h"

/* Stored in logs: append only. */
enum rm_frame_status { RM_GIVEN, RM_TRACKED, RM_LOST, RM_STATUS_COUNT };

/* What tracking has learnt of the sensor. Lost and given frames pass it on unchanged. */
struct rm_tracker_state {
    double fit;     /* of the pixels that met the model, the share within the noise */
    double shutter; /* the share of the frame interval from the top row's time to the bottom's */
    double shutter_information;
};

struct rm_frame_record {
    struct rm_mat4 world_from_camera; /* of a lost frame, the last that was known */
    enum rm_frame_status status;
    enum rm_loss loss;
    uint32_t inliers, valid_pixels, out_of_range_pixels;
    double rmse;
    struct kernel_twist sweep; /* the rolling shutter's motion, first row to last */
    struct rm_tracker_state tracker;
    double timestamp;
    uint64_t digest; /* the caller's hash, to recognise a frame that is sent again */
};

struct rm_keyframes {
    size_t count, capacity;
    uint32_t *frames;
    uint16_t *thumbnails; /* FUSION_THUMBNAIL_TILES each */
};

struct rm_scene {
    struct rm_scene_settings settings;
    struct rm_map map;
    struct rm_frame_record *records;
    size_t frame_count, record_capacity, lost_count;
    struct rm_keyframes keyframes;
    struct rm_buffer *last_frame; /* the sensor's pixels, for the picture of its tracking */
    enum rm_dtype last_dtype;
};

/* A scene in host memory, but for its map. {0} is an empty one. */
struct rm_scene_contents {
    const struct rm_frame_record *records;
    size_t frame_count;
    struct rm_keyframes keyframes;
    struct rm_array last_frame; /* if it came from the scene's own camera */
};

struct rm_scene *rm_scene_new(struct rm_task *task, const struct rm_scene_settings *settings,
                              const struct rm_scene_contents *contents);
struct rm_scene *rm_scene_clone(struct rm_task *task, const struct rm_scene *original);
void rm_scene_free(struct rm_scene *scene);
size_t rm_scene_bytes(const struct rm_scene *scene);
/* Records and keyframes are the scene's own; the rest is the task's. */
bool rm_scene_save(struct rm_task *task, const struct rm_scene *scene,
                   struct rm_scene_contents *contents);

/* The last known pose; the identity before any. */
struct rm_mat4 rm_scene_pose(const struct rm_scene *scene);
struct rm_tracker_state rm_scene_tracker_state(const struct rm_scene *scene);
/* Refuses poses so far from the scene's first that block keys cannot address them. */
bool rm_scene_check_poses(struct rm_task *task, const struct rm_scene *scene,
                          const struct rm_mat4 *poses, size_t count);

/* Tracks and fuses a frame, and appends its record. With `known`, the record that the frame got
 * before, it tracks nothing. A failure leaves the scene as it was, unless `map.damaged` is set. */
bool rm_scene_add(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *frame,
                  const struct rm_frame_record *known);

#endif
