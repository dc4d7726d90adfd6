/* What the files of the fusion binding share. */
#ifndef API_FUSION_BINDING_H
#define API_FUSION_BINDING_H

#include "api/core/job.h"
#include "api/formats/registry.h"
#include "compute/fusion/correction.h"
#include "compute/fusion/view.h"

/* settings.c. Each reader takes an object that was checked against its table. */
extern const struct api_param fusion_depth_params[], fusion_icp_params[], fusion_scene_params[];
/* Completes the parameter `camera` from the job's calibration parts, if it has any. */
bool fusion_apply_calibration(struct api_job *job);
/* `sides` (height, width), if not NULL, gives a camera the size that it leaves out. */
bool fusion_read_camera(struct rm_task *task, const json_t *given, const size_t *sides,
                        struct rm_sensor *camera);
/* The same for an object that is there, which `param` names in errors. */
bool fusion_read_named_camera(struct rm_task *task, const json_t *given, const char *param,
                              const size_t *sides, struct rm_sensor *camera);
/* Refuses a camera that cannot take depth frames. */
bool fusion_check_depth_camera(struct rm_task *task, const struct rm_sensor *camera,
                               const struct rm_depth_settings *settings);
bool fusion_read_depth_settings(struct rm_task *task, const json_t *params, const size_t *sides,
                                struct rm_depth_settings *settings);
void fusion_read_icp_settings(const json_t *tracker, int levels, struct rm_icp_settings *settings);
/* Checks any object of a scene's settings. Returns a new one with every default filled in. */
json_t *fusion_read_scene_settings(struct rm_task *task, const json_t *given,
                                   struct rm_scene_settings *settings);
/* Refuses a camera whose rays are too slanted or too long to follow. */
bool fusion_check_sight(struct rm_task *task, const struct rm_sensor *camera, double max_depth,
                        double voxel_size);
/* `bounds` of a request, which must have them. */
bool fusion_read_bounds(struct api_job *job, double bounds[6]);

/* images.c */
bool fusion_check_image_size(struct rm_task *task, const struct image *image,
                             const struct rm_sensor *camera);
/* Refuses a picture of depth that was sent as depth. */
bool fusion_check_depth_steps(struct rm_task *task, const struct image *image,
                              const struct rm_depth_settings *settings);
/* Checks an image's size against the camera, and then decodes it if that is still to do. */
bool fusion_finish_image(struct rm_task *task, struct image *image,
                         const struct rm_depth_settings *settings);
/* Warns, and returns true, if the file is a doubtful source of depth or colour. */
bool fusion_warn_of_image(struct api_job *job, const struct image *image,
                          const struct rm_depth_settings *settings);
/* One frame as uint16 or as float32 metres. */
bool fusion_take_frame(struct rm_task *task, const struct rm_array *sent,
                       const struct rm_depth_settings *settings, struct rm_array *frame);
struct fusion_lone_frame {
    struct rm_depth_settings settings;
    struct rm_array image;
};
/* The frame in the part of that name, and the request's settings for it. */
bool fusion_decode_lone_frame(struct api_job *job, const char *name,
                              struct fusion_lone_frame *frame);
/* Warns, and returns true, if most readings were out of range or there were none. */
bool fusion_warn_of_readings(struct api_job *job, const struct rm_depth_settings *settings,
                             const char *what, uint32_t valid, uint32_t out_of_range);
/* An array [n, 3] from the cloud in the part of that name, or else the parameter's numbers. */
bool fusion_decode_points(struct api_job *job, const char *name, enum cloud_vectors wanted,
                          struct rm_array *points);

/* mesh.c */
extern const struct api_param fusion_weight_params[];

/* outputs.c */
/* The place in the operation's table of the index-th output asked for. */
size_t fusion_output_number(const struct api_job *job, size_t index);
bool fusion_add_depth_image(struct api_job *job, const char *name, const struct rm_map_view *view);

/* records.c */
const char *fusion_loss_name(enum rm_loss loss);
/* A frame as an answer has it. `part_from_camera` counts if `part` is not RM_WORLD. */
struct fusion_frame_answer {
    struct rm_frame_record record;
    uint32_t part;
    struct rm_mat4 part_from_camera;
};
/* Those frames as they were answered, or with their corrected poses. */
struct fusion_frame_answer *fusion_frame_answers(struct rm_task *task,
                                                 const struct rm_history *history, size_t first,
                                                 size_t count, bool corrected);
/* Sets the summary's `frames`. */
bool fusion_report_frames(struct api_job *job, const struct fusion_frame_answer *answers,
                          size_t first_index, size_t count);
/* Warns of given poses among those frames that do not fit. */
void fusion_warn_of_poses(struct api_job *job, size_t first, size_t count);

/* saved_history.c. The loaders check what they read, and take either version. */
bool fusion_save_steps(struct rm_task *task, const struct rm_step *steps, size_t count,
                       struct api_bundle *entry);
/* An entry of version 1 gives steps that have only their records. */
struct rm_step *fusion_load_steps(struct rm_task *task, const struct api_bundle *entry,
                                  size_t *count);
/* All of a scene but its settings and its map. Loading needs the map. */
bool fusion_save_history(struct rm_task *task, const struct rm_scene *scene,
                         struct api_bundle *saved);
bool fusion_load_history(struct rm_task *task, const struct api_bundle *saved,
                         struct rm_scene *scene);

/* trajectory.c */
bool fusion_replay_poses(struct rm_task *task, struct rm_scene *scene,
                         const struct api_bundle *entry);

/* saved_map.c */
/* Fills a map that is open and empty. A bundle without arrays leaves it so. */
bool fusion_load_map(struct rm_task *task, const struct api_bundle *saved,
                     const struct rm_scene_settings *settings, struct rm_map *map);
bool fusion_save_map(struct rm_task *task, const struct rm_map *map, struct api_bundle *saved);
/* Adds the map's keys to a scene's description. False if memory runs out. */
bool fusion_describe_map(const struct rm_map *map, json_t *description);

/* state.c */
/* Of snapshots, exports and log entries. Version 1 had no keyframes' images, parts or steps. */
#define FUSION_SAVED_VERSION 2
struct fusion_state {
    struct rm_scene *scene;
    char *settings; /* JSON text, which unlike an object any number of threads can read */
};
extern const struct api_kind fusion_scene_kind;

static inline struct rm_scene *fusion_scene(const struct api_job *job) {
    return ((struct fusion_state *)job->state)->scene;
}

/* The map that a read answers from; NULL if the task failed. A read asks once. */
static inline const struct rm_map *fusion_map(struct api_job *job) {
    return rm_scene_whole_map(&job->task, fusion_scene(job));
}

/* frames.c */
bool fusion_replay_frames(struct rm_task *task, struct rm_scene *scene,
                          const struct api_bundle *entry);

extern const struct api_operation fusion_create_scene, fusion_add_frames, fusion_get_trajectory,
    fusion_replace_poses, fusion_get_mesh, fusion_render, fusion_query, fusion_esdf, fusion_costmap,
    fusion_filter, fusion_align;
extern const struct api_known_answer fusion_known_answer;

#endif
