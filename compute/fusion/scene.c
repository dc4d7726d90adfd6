#include "compute/fusion/scene.h"

#include "compute/fusion/keyframes.h"
#include "compute/fusion/tracker.h"

#include <stdlib.h>
#include <string.h>

#define THUMBNAIL_BYTES (FUSION_THUMBNAIL_TILES * sizeof(uint16_t))

/* A lasting copy of `count` items with room for `capacity`, or NULL. */
static void *copied(struct rm_task *task, const void *items, size_t count, size_t capacity,
                    size_t size) {
    void *copy = rm_alloc_lasting(task, capacity, size);
    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

static void *enlarged(struct rm_task *task, void *items, size_t count, size_t size) {
    void *copy = copied(task, items, count, 2 * count + 8, size);
    if (copy)
        free(items);
    return copy ? copy : items;
}

/* Grows the records and keyframes. It runs before the map changes, since nothing may fail after
 * that. */
static bool make_room(struct rm_task *task, struct rm_scene *scene) {
    if (scene->frame_count == scene->record_capacity) {
        scene->records = enlarged(task, scene->records, scene->frame_count, sizeof *scene->records);
        if (rm_ok(task))
            scene->record_capacity = 2 * scene->frame_count + 8;
    }
    struct rm_keyframes *keyframes = &scene->keyframes;
    if (keyframes->count == keyframes->capacity) {
        keyframes->frames = enlarged(task, keyframes->frames, keyframes->count, sizeof(uint32_t));
        keyframes->thumbnails =
            enlarged(task, keyframes->thumbnails, keyframes->count, THUMBNAIL_BYTES);
        if (rm_ok(task))
            keyframes->capacity = 2 * keyframes->count + 8;
    }
    return rm_ok(task);
}

static struct rm_buffer *resident_copy(struct rm_task *task, const struct rm_array *image) {
    struct rm_buffer *buffer = rm_buffer_new(task, rm_array_bytes(image), 1);
    rm_write(task, buffer, 0, image->data, rm_array_bytes(image));
    return buffer;
}

static void copy_history(struct rm_task *task, struct rm_scene *scene,
                         const struct rm_frame_record *records, size_t frames,
                         const struct rm_keyframes *keyframes) {
    scene->frame_count = scene->record_capacity = frames;
    scene->records = copied(task, records, frames, frames, sizeof *records);
    size_t count = scene->keyframes.count = scene->keyframes.capacity = keyframes->count;
    scene->keyframes.frames = copied(task, keyframes->frames, count, count, sizeof(uint32_t));
    scene->keyframes.thumbnails =
        copied(task, keyframes->thumbnails, count, count, THUMBNAIL_BYTES);
}

struct rm_scene *rm_scene_new(struct rm_task *task, const struct rm_scene_settings *settings,
                              const struct rm_scene_contents *contents) {
    struct rm_scene *scene = rm_alloc_lasting(task, 1, sizeof *scene);
    if (!scene)
        return NULL;
    scene->settings = *settings;
    size_t frames = contents->frame_count;
    copy_history(task, scene, contents->records, frames, &contents->keyframes);
    for (size_t i = 0; i < frames; i++)
        scene->lost_count += contents->records[i].status == RM_LOST;
    if (contents->last_frame.data) {
        scene->last_frame = resident_copy(task, &contents->last_frame);
        scene->last_dtype = contents->last_frame.dtype;
    }
    if (rm_map_open(task, &scene->map, settings))
        return scene;
    rm_scene_free(scene);
    return NULL;
}

struct rm_scene *rm_scene_clone(struct rm_task *task, const struct rm_scene *original) {
    struct rm_scene *scene = rm_alloc_lasting(task, 1, sizeof *scene);
    if (!scene)
        return NULL;
    *scene = *original;
    copy_history(task, scene, original->records, original->frame_count, &original->keyframes);
    scene->last_frame = rm_buffer_share(original->last_frame);
    if (rm_map_clone(task, &scene->map, &original->map))
        return scene;
    rm_scene_free(scene);
    return NULL;
}

void rm_scene_free(struct rm_scene *scene) {
    if (!scene)
        return;
    rm_map_close(&scene->map);
    rm_buffer_free(scene->last_frame);
    free(scene->records);
    free(scene->keyframes.frames);
    free(scene->keyframes.thumbnails);
    free(scene);
}

size_t rm_scene_bytes(const struct rm_scene *scene) {
    return rm_map_bytes(&scene->map) + rm_buffer_size(scene->last_frame) +
           scene->record_capacity * sizeof *scene->records +
           scene->keyframes.capacity * THUMBNAIL_BYTES;
}

bool rm_scene_save(struct rm_task *task, const struct rm_scene *scene,
                   struct rm_scene_contents *contents) {
    *contents = (struct rm_scene_contents){.records = scene->records,
                                           .frame_count = scene->frame_count,
                                           .keyframes = scene->keyframes};
    const struct rm_sensor *sensor = &scene->settings.depth.camera;
    if (scene->last_frame)
        rm_fetch(task, scene->last_frame, scene->last_dtype,
                 RM_SHAPE(sensor->height, sensor->width), &contents->last_frame);
    return rm_finish(task);
}

struct rm_mat4 rm_scene_pose(const struct rm_scene *scene) {
    return scene->frame_count ? scene->records[scene->frame_count - 1].world_from_camera
                              : rm_mat4_identity();
}

struct rm_tracker_state rm_scene_tracker_state(const struct rm_scene *scene) {
    if (scene->frame_count)
        return scene->records[scene->frame_count - 1].tracker;
    return (struct rm_tracker_state){
        .shutter = isnan(scene->settings.shutter) ? 0 : scene->settings.shutter};
}

bool rm_scene_check_poses(struct rm_task *task, const struct rm_scene *scene,
                          const struct rm_mat4 *poses, size_t count) {
    struct rm_map map = scene->map;
    if (count && scene->frame_count == scene->lost_count)
        rm_map_centre(&map, rm_mat4_column(&poses[0], 3));
    for (size_t i = 0; i < count; i++) {
        struct rm_vec3 eye = rm_mat4_column(&poses[i], 3);
        if (!(rm_vec3_length(eye) < 1e12 * map.voxel_size) || !rm_map_reaches(&map, eye))
            return rm_fail_param(task, "world_from_camera",
                                 "a camera at (%g, %g, %g) is out of this scene's reach, which is "
                                 "%.0f m around its first pose; check that poses are in metres",
                                 eye.x, eye.y, eye.z, rm_map_reach(&map));
    }
    return rm_ok(task);
}

static bool fuse(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *frame,
                 struct rm_depth_frame *depth, const struct rm_frame_record *record,
                 bool has_thumbnail) {
    const struct rm_mat4 *pose = &record->world_from_camera;
    if (!rm_scene_check_poses(task, scene, pose, 1))
        return false;
    if (scene->frame_count == scene->lost_count)
        rm_map_centre(&scene->map, rm_mat4_column(pose, 3));
    bool is_new_view = rm_keyframes_lack(scene, pose);
    if (is_new_view && !has_thumbnail)
        rm_depth_make_thumbnail(task, depth);
    struct rm_integration integration = {.frame = depth,
                                         .world_from_camera = *pose,
                                         .sweep = record->sweep,
                                         .frames = 1,
                                         .averages_only = frame->averages_only,
                                         .time = record->timestamp,
                                         .max_weight = scene->settings.max_weight,
                                         .frame_number = scene->frame_count - scene->lost_count};
    if (!rm_map_fuse(task, &scene->map, &integration))
        return false;
    struct rm_keyframes *keyframes = &scene->keyframes;
    if (is_new_view && rm_is_usable(depth)) {
        memcpy(keyframes->thumbnails + keyframes->count * FUSION_THUMBNAIL_TILES,
               depth->reported->thumbnail, THUMBNAIL_BYTES);
        keyframes->frames[keyframes->count++] = scene->frame_count;
    }
    return true;
}

static bool place_and_fuse(struct rm_task *task, struct rm_scene *scene,
                           const struct rm_frame *frame, struct rm_depth_frame *depth,
                           const struct rm_frame_record *known, struct rm_frame_record *record) {
    *record = (struct rm_frame_record){.world_from_camera = rm_scene_pose(scene),
                                       .status = RM_GIVEN,
                                       .tracker = rm_scene_tracker_state(scene),
                                       .timestamp = frame->timestamp,
                                       .digest = frame->digest};
    bool tracks = !known && (frame->track || !frame->world_from_camera);
    if (known)
        *record = *known;
    else if (!tracks)
        record->world_from_camera = *frame->world_from_camera;
    else if (!rm_track(task, scene, depth, frame->world_from_camera, record))
        return false;
    if (record->status == RM_LOST ? !rm_finish(task)
                                  : !fuse(task, scene, frame, depth, record, tracks))
        return false;
    if (!known) {
        record->valid_pixels = depth->valid_pixels;
        record->out_of_range_pixels = depth->out_of_range_pixels;
    }
    return true;
}

bool rm_scene_add(struct rm_task *task, struct rm_scene *scene, const struct rm_frame *frame,
                  const struct rm_frame_record *known) {
    const struct rm_buffer *mark = task->scratch;
    struct rm_buffer *raw =
        frame->camera || frame->scan ? NULL : resident_copy(task, &frame->depth);
    struct rm_depth_frame depth = {0};
    bool added =
        make_room(task, scene) && rm_frame_prepare(task, &scene->settings.depth, frame, &depth) &&
        place_and_fuse(task, scene, frame, &depth, known, &scene->records[scene->frame_count]);
    rm_buffer_retire(task, added ? scene->last_frame : raw);
    if (added) {
        scene->last_frame = raw;
        scene->last_dtype = frame->depth.dtype;
        scene->lost_count += scene->records[scene->frame_count++].status == RM_LOST;
    }
    rm_scratch_release(task, mark);
    rm_free(task, depth.reported);
    return added;
}
