/* From the parts and parameters of a request to frames. A log entry holds both, so its replay takes
 * the same way. */
#ifndef API_FUSION_BATCH_H
#define API_FUSION_BATCH_H

#include "api/fusion/binding.h"

enum part_kind { PART_DEPTH, PART_COLOR, PART_MASK, PART_POINTS, PART_KINDS };

/* One image of a file, which may hold a stack of them. */
struct part_item {
    struct image *file;
    size_t index;
};

/* The parts of one name, such as "depth" or "color.left". */
struct part_series {
    const char *name;
    const char *camera; /* the name's suffix, or "" */
    enum part_kind kind;
    size_t file_count, count; /* of files, and of the images or clouds in them */
    struct image *files;      /* of clouds, only `bytes` is set */
    struct part_item *items;
    struct rm_cloud *clouds;
    const char *warning; /* of a cloud, or NULL */
};

struct upload {
    size_t count;
    struct part_series *series; /* in the order in which their names first came */
};

/* parts.c. Both readers leave undecoded the images that are doubtfully large for their files. */
bool fusion_read_parts(struct api_job *job, struct upload *upload);
bool fusion_read_logged_parts(struct rm_task *task, const struct api_bundle *entry,
                              const json_t *params, struct upload *upload);
/* Decodes the rest, for a caller that has checked their sizes. */
bool fusion_decode_parts(struct rm_task *task, const struct upload *upload);
bool fusion_log_parts(struct rm_task *task, const struct upload *upload, struct api_bundle *entry);
/* NULL if there is none. A `camera` of NULL is any. */
const struct part_series *fusion_find_parts(const struct upload *upload, enum part_kind kind,
                                            const char *camera);

/* A rig's cameras give a frame each at one instant. Otherwise an instant has one frame. */
struct batch {
    size_t count, instants;
    struct rm_frame *frames; /* by instant, and then by camera; their depth as it was sent */
    /* Of each of an instant's frames: from the frame that a rig's extrinsics start in. */
    struct rm_mat4 *camera_from_lidar;
    double *times;     /* of the instants; NULL if they are unknown */
    double least_kept; /* of any mask, the share of its pixels that count */
    bool is_skewed;    /* its scans' points have times, but the lidar's motion is unknown */
};

/* batch.c */
extern const struct api_param fusion_frame_camera_params[];
/* A new object: the request's parameters, with the cameras that it uses of its rig, or NULL. */
json_t *fusion_batch_params(struct api_job *job, const struct upload *upload);
/* Makes all of the frames but their poses, timestamps and digests. `params` are those of
 * fusion_batch_params, or NULL for plain frames. */
bool fusion_make_batch(struct rm_task *task, const struct upload *upload, const json_t *params,
                       const struct rm_scene_settings *settings, struct batch *batch);

/* scans.c */
extern const struct api_param fusion_scan_params[];
/* Gives each frame of the batch its scan. */
bool fusion_make_scans(struct rm_task *task, const struct part_series *parts, const json_t *params,
                       const struct rm_lidar_settings *lidar, struct batch *batch);

#endif
