/* A scene's history in snapshots, exports and log entries.
 *
 *   records, digests, placings   a row for each frame. Version 1 has the first two
 *   steps, links                 in an entry: the rest of each frame's step, and all their links
 *   progress                     one row
 *   nodes, views, places         a row for each keyframe
 *   links                        the pose graph's
 *   cameras, words, photos       each keyframe's image, and then the last frame's; `photos` holds
 *                                the colour words of those that have them
 *
 * In place of the last four lines, version 1 has the numbers of its `keyframes` and its
 * `last_frame`. */
#include "api/fusion/binding.h"

#include "api/fusion/rows.h"
#include "compute/fusion/model_view.h"
#include "compute/tracking/step.h"

#include <string.h>

#define HUGE_NUMBER 1e30
#define DOUBLES(type, member, count, low, high)                                                    \
    { offsetof(struct type, member), count, COLUMN_DOUBLE, low, high }
#define FLOATS(type, member, count)                                                                \
    { offsetof(struct type, member), count, COLUMN_FLOAT, -HUGE_NUMBER, HUGE_NUMBER }
#define WORD(type, member, low, high)                                                              \
    { offsetof(struct type, member), 1, COLUMN_WORD, low, high }
#define COUNT(type, member) WORD(type, member, 0, UINT32_MAX)
#define FLAG(type, member)                                                                         \
    { offsetof(struct type, member), 1, COLUMN_BOOL, 0, 1 }
#define POSE(type, member)                                                                         \
    { offsetof(struct type, member), 12, COLUMN_POSE, -HUGE_NUMBER, HUGE_NUMBER }
#define LAYOUT(name, type, ...)                                                                    \
    { name, (const struct columns[]){__VA_ARGS__, {0}}, sizeof(struct type) }

static const struct row_layout record_rows =
    LAYOUT("records", rm_frame_record, POSE(rm_frame_record, world_from_camera),
           WORD(rm_frame_record, status, 0, RM_STATUS_COUNT - 1),
           WORD(rm_frame_record, loss, 0, RM_LOSS_COUNT - 1), COUNT(rm_frame_record, inliers),
           COUNT(rm_frame_record, valid_pixels), COUNT(rm_frame_record, out_of_range_pixels),
           DOUBLES(rm_frame_record, rmse, 1, 0, HUGE_NUMBER),
           DOUBLES(rm_frame_record, tracker.fit, 1, 0, 1),
           DOUBLES(rm_frame_record, tracker.shutter, 1, -1, 1),
           DOUBLES(rm_frame_record, tracker.shutter_information, 1, 0, HUGE_NUMBER),
           DOUBLES(rm_frame_record, timestamp, 1, -HUGE_NUMBER, HUGE_NUMBER),
           FLOATS(rm_frame_record, sweep, 6));

static const struct row_layout placing_rows =
    LAYOUT("placings", rm_frame_record, COUNT(rm_frame_record, keyframe),
           POSE(rm_frame_record, keyframe_from_camera), FLAG(rm_frame_record, follows),
           FLAG(rm_frame_record, is_inverted), DOUBLES(rm_frame_record, fit, 1, -1, 1),
           FLOATS(rm_frame_record, deviations, 6),
           DOUBLES(rm_frame_record, tracker.noise, 2, 0, HUGE_NUMBER),
           DOUBLES(rm_frame_record, tracker.color_noise, 1, 0, 255),
           DOUBLES(rm_frame_record, tracker.color_offset, 2, 0, HUGE_NUMBER),
           DOUBLES(rm_frame_record, tracker.shifts, 2, -HUGE_NUMBER, HUGE_NUMBER),
           DOUBLES(rm_frame_record, tracker.coasted, 1, 0, 1),
           DOUBLES(rm_frame_record, tracker.correlation, 1, 0, 2));

static const struct row_layout step_rows =
    LAYOUT("steps", rm_step, WORD(rm_step, use, 0, RM_IMAGE_USES - 1), POSE(rm_step, node.pose),
           FLAG(rm_step, node.is_fixed), WORD(rm_step, part, 0, INT32_MAX), COUNT(rm_step, parent),
           DOUBLES(rm_step, depth, 1, 0, HUGE_NUMBER), COUNT(rm_step, evicted),
           COUNT(rm_step, loops), WORD(rm_step, link_count, 0, RM_STEP_LINKS));

static const struct row_layout link_rows =
    LAYOUT("links", rm_pose_link, COUNT(rm_pose_link, from), COUNT(rm_pose_link, to),
           POSE(rm_pose_link, from_from_to),
           DOUBLES(rm_pose_link, information, 36, -HUGE_NUMBER, HUGE_NUMBER));

static const struct row_layout node_rows =
    LAYOUT("nodes", rm_pose_node, POSE(rm_pose_node, pose), FLAG(rm_pose_node, is_fixed));

static const struct row_layout view_rows =
    LAYOUT("views", rm_keyframe, COUNT(rm_keyframe, part), COUNT(rm_keyframe, frame),
           COUNT(rm_keyframe, last_frame), WORD(rm_keyframe, frames, 1, UINT32_MAX),
           DOUBLES(rm_keyframe, depth, 1, 1e-12, HUGE_NUMBER), FLAG(rm_keyframe, is_fused),
           POSE(rm_keyframe, fused_at));

#define MAX_SIDE 65535

static const struct row_layout progress_rows =
    LAYOUT("progress", rm_scene, WORD(rm_scene, history.last_part, 0, INT32_MAX),
           WORD(rm_scene, history.unsettled_steps, 0, 100), COUNT(rm_scene, history.loops),
           FLAG(rm_scene, map_is_outdated), WORD(rm_scene, last_width, 0, MAX_SIDE),
           WORD(rm_scene, last_height, 0, MAX_SIDE));

struct saved_camera {
    struct rm_sensor sensor;
    bool has_colors;
};

static const struct row_layout camera_rows = LAYOUT(
    "cameras", saved_camera, WORD(saved_camera, sensor.width, 1, MAX_SIDE),
    WORD(saved_camera, sensor.height, 1, MAX_SIDE), DOUBLES(saved_camera, sensor.fx, 1, -1e7, 1e7),
    DOUBLES(saved_camera, sensor.fy, 1, -1e7, 1e7), DOUBLES(saved_camera, sensor.cx, 1, -1e9, 1e9),
    DOUBLES(saved_camera, sensor.cy, 1, -1e9, 1e9),
    WORD(saved_camera, sensor.model, 0, SENSOR_SPHERICAL), FLAG(saved_camera, has_colors));

static bool damaged(struct rm_task *task, const char *what) {
    return rm_fail(task, RM_INVALID, "the saved scene is damaged, in its %s", what);
}

static bool is_first_version(const struct api_bundle *bundle) {
    return api_integer(bundle->summary, "version") == 1;
}

/* Records are `stride` bytes apart, so that those inside steps can be reached. */
static bool save_records(struct rm_task *task, const void *records, size_t stride, size_t count,
                         struct api_bundle *bundle) {
    rows_save(task, &(struct row_layout){record_rows.name, record_rows.columns, stride}, records,
              count, bundle);
    rows_save(task, &(struct row_layout){placing_rows.name, placing_rows.columns, stride}, records,
              count, bundle);
    uint64_t *digests = api_bundle_add(task, bundle, "digests", RM_UINT64, RM_SHAPE(count));
    for (size_t i = 0; digests && i < count; i++)
        digests[i] = ((const struct rm_frame_record *)((const char *)records + i * stride))->digest;
    return rm_ok(task);
}

static bool load_records(struct rm_task *task, const struct api_bundle *bundle, void *records,
                         size_t stride, size_t count) {
    const uint64_t *digests =
        count ? api_bundle_expect(task, bundle, "digests", RM_UINT64, count) : NULL;
    for (size_t i = 0; digests && i < count; i++)
        *(struct rm_frame_record *)((char *)records + i * stride) =
            (struct rm_frame_record){.digest = digests[i],
                                     .fit = -1,
                                     .keyframe = RM_NO_NODE,
                                     .keyframe_from_camera = rm_mat4_identity()};
    return rm_ok(task) &&
           rows_load(task, &(struct row_layout){record_rows.name, record_rows.columns, stride},
                     bundle, records, count) &&
           (is_first_version(bundle) ||
            rows_load(task, &(struct row_layout){placing_rows.name, placing_rows.columns, stride},
                      bundle, records, count));
}

bool fusion_save_steps(struct rm_task *task, const struct rm_step *steps, size_t count,
                       struct api_bundle *entry) {
    struct rm_pose_link *links = rm_alloc(task, count * RM_STEP_LINKS, sizeof *links);
    size_t link_count = 0;
    for (size_t i = 0; links && i < count; link_count += steps[i++].link_count)
        memcpy(links + link_count, steps[i].links, steps[i].link_count * sizeof *links);
    return links && save_records(task, &steps->record, sizeof *steps, count, entry) &&
           rows_save(task, &step_rows, steps, count, entry) &&
           rows_save(task, &link_rows, links, link_count, entry);
}

struct rm_step *fusion_load_steps(struct rm_task *task, const struct api_bundle *entry,
                                  size_t *count) {
    *count = rows_count(&record_rows, entry);
    size_t link_count = rows_count(&link_rows, entry), used = 0;
    struct rm_step *steps = rm_alloc_zeroed(task, *count, sizeof *steps);
    struct rm_pose_link *links = rm_alloc(task, link_count, sizeof *links);
    if (!links || !load_records(task, entry, &steps->record, sizeof *steps, *count) ||
        (!is_first_version(entry) && !rows_load(task, &step_rows, entry, steps, *count)) ||
        !rows_load(task, &link_rows, entry, links, link_count))
        return NULL;
    for (size_t i = 0;
         i < *count && (used + steps[i].link_count <= link_count || damaged(task, "links"));
         used += steps[i++].link_count)
        memcpy(steps[i].links, links + used, steps[i].link_count * sizeof *links);
    return rm_ok(task) ? steps : NULL;
}

static const struct rm_rgbd *image_at_place(const struct rm_scene *scene, size_t index) {
    return index < rm_keyframe_count(&scene->history) ? &scene->history.keyframes[index].image
                                                      : &scene->last_image;
}

static bool save_images(struct rm_task *task, const struct rm_scene *scene,
                        struct api_bundle *saved) {
    size_t count = rm_keyframe_count(&scene->history) + (scene->last_image.words != NULL),
           bytes[2] = {0};
    struct saved_camera *cameras = rm_alloc(task, count, sizeof *cameras);
    for (size_t i = 0; cameras && i < count; i++) {
        const struct rm_rgbd *image = image_at_place(scene, i);
        cameras[i] = (struct saved_camera){image->camera, image->colors != NULL};
        bytes[0] += rm_buffer_size(image->words);
        bytes[1] += rm_buffer_size(image->colors);
    }
    if (!cameras || !rows_save(task, &camera_rows, cameras, count, saved))
        return false;
    for (int kind = 0; kind < 2; kind++) {
        char *next = api_bundle_add(task, saved, kind ? "photos" : "words", RM_UINT32,
                                    RM_SHAPE(bytes[kind] / 4));
        for (size_t i = 0; next && i < count; i++) {
            const struct rm_buffer *buffer =
                kind ? image_at_place(scene, i)->colors : image_at_place(scene, i)->words;
            if (buffer)
                rm_read(task, buffer, 0, next, rm_buffer_size(buffer));
            next += rm_buffer_size(buffer);
        }
    }
    return rm_ok(task);
}

#define PLACE_WORDS (sizeof(struct tracking_place) / 4)

bool fusion_save_history(struct rm_task *task, const struct rm_scene *scene,
                         struct api_bundle *saved) {
    const struct rm_history *history = &scene->history;
    size_t count = rm_keyframe_count(history);
    save_records(task, history->records, sizeof *history->records, history->frame_count, saved);
    rows_save(task, &progress_rows, scene, 1, saved);
    rows_save(task, &node_rows, history->graph.nodes, count, saved);
    rows_save(task, &view_rows, history->keyframes, count, saved);
    rows_save(task, &link_rows, history->graph.links, history->graph.link_count, saved);
    struct tracking_place *places =
        api_bundle_add(task, saved, "places", RM_UINT32, RM_SHAPE(count, PLACE_WORDS));
    for (size_t i = 0; places && i < count; i++)
        rm_read(task, history->places, history->keyframes[i].slot * sizeof *places, &places[i],
                sizeof *places);
    save_images(task, scene, saved);
    return rm_finish(task);
}

static struct rm_buffer *take_words(struct rm_task *task, const uint32_t **next, size_t count) {
    struct rm_buffer *buffer = rm_buffer_new(task, count, sizeof **next);
    rm_write(task, buffer, 0, *next, count * sizeof **next);
    *next += count;
    return buffer;
}

static bool load_images(struct rm_task *task, const struct api_bundle *saved,
                        struct rm_scene *scene) {
    size_t keyframes = rm_keyframe_count(&scene->history), count = rows_count(&camera_rows, saved),
           pixels[2] = {0};
    struct saved_camera *cameras = rm_alloc_zeroed(task, count, sizeof *cameras);
    if (count < keyframes || count > keyframes + 1)
        return damaged(task, "cameras");
    if (!cameras || !rows_load(task, &camera_rows, saved, cameras, count))
        return false;
    const struct rm_scene_settings *settings = &scene->settings;
    for (size_t i = 0; i < count; i++) {
        const struct rm_sensor *sensor = &cameras[i].sensor;
        if ((sensor->model != SENSOR_PINHOLE && sensor->model != SENSOR_SPHERICAL) ||
            !(fabs(sensor->fx * sensor->fy) > 0) ||
            (i == keyframes &&
             (scene->last_width > 32 * sensor->width || scene->last_height > 32 * sensor->height)))
            return damaged(task, "cameras");
        fusion_check_sight(task, sensor, settings->depth.max_depth, settings->voxel_size);
        pixels[0] += rm_pixel_count(sensor);
        pixels[1] += cameras[i].has_colors ? rm_pixel_count(sensor) : 0;
    }
    const uint32_t *words = api_bundle_expect(task, saved, "words", RM_UINT32, pixels[0]);
    const uint32_t *colors = api_bundle_expect(task, saved, "photos", RM_UINT32, pixels[1]);
    for (size_t i = 0; i < count && rm_ok(task); i++) {
        struct rm_rgbd *image =
            i < keyframes ? &scene->history.keyframes[i].image : &scene->last_image;
        image->camera = cameras[i].sensor;
        image->words = take_words(task, &words, rm_pixel_count(&image->camera));
        image->colors = cameras[i].has_colors
                            ? take_words(task, &colors, rm_pixel_count(&image->camera))
                            : NULL;
    }
    return rm_finish(task);
}

static bool refers_soundly(const struct rm_history *history) {
    size_t count = rm_keyframe_count(history);
    bool is_sound = true;
    for (size_t i = 0; i < history->frame_count; i++)
        is_sound &=
            history->records[i].keyframe < count || history->records[i].keyframe == RM_NO_NODE;
    for (const struct rm_keyframe *keyframe = history->keyframes;
         keyframe < history->keyframes + count; keyframe++)
        is_sound &= keyframe->frame <= keyframe->last_frame &&
                    keyframe->last_frame < history->frame_count &&
                    keyframe->part <= history->last_part;
    for (size_t i = 0; i < history->graph.link_count; i++) {
        const struct rm_pose_link *link = &history->graph.links[i];
        is_sound &= link->from < count && link->to < count && link->from != link->to;
    }
    return is_sound;
}

static bool load_keyframes(struct rm_task *task, const struct api_bundle *saved,
                           struct rm_scene *scene) {
    struct rm_history *history = &scene->history;
    size_t count = rows_count(&node_rows, saved), link_count = rows_count(&link_rows, saved);
    const void *places = api_bundle_expect(task, saved, "places", RM_UINT32, count * PLACE_WORDS);
    if (!rm_history_reserve(task, history, 0, count, link_count) ||
        !rows_load(task, &progress_rows, saved, scene, 1) ||
        !rows_load(task, &node_rows, saved, history->graph.nodes, count) ||
        !rows_load(task, &view_rows, saved, history->keyframes, count) ||
        !rows_load(task, &link_rows, saved, history->graph.links, link_count))
        return false;
    history->graph.node_count = count;
    history->graph.link_count = link_count;
    for (size_t i = 0; i < count; i++)
        history->keyframes[i].slot = i;
    if (count)
        rm_write(task, history->places, 0, places, count * sizeof(struct tracking_place));
    return (refers_soundly(history) || damaged(task, "keyframes")) &&
           load_images(task, saved, scene);
}

static bool upgrade_last_frame(struct rm_task *task, const struct api_bundle *saved,
                               struct rm_scene *scene) {
    const struct rm_depth_settings *settings = &scene->settings.depth;
    const struct rm_array *last = api_bundle_find(saved, "last_frame");
    struct rm_frame frame = {.depth = {last && last->dtype == RM_FLOAT32 ? RM_FLOAT32 : RM_UINT16,
                                       RM_SHAPE(settings->camera.height, settings->camera.width),
                                       NULL}};
    frame.depth.data = (void *)api_bundle_expect(task, saved, "last_frame", frame.depth.dtype,
                                                 rm_pixel_count(&settings->camera));
    struct rm_depth_frame depth;
    if (!rm_ok(task) || !rm_frame_prepare(task, settings, &frame, &depth))
        return false;
    scene->last_width = depth.camera.width;
    scene->last_height = depth.camera.height;
    rm_rgbd_from_frame(task, &depth, rm_rgbd_reduction(&depth.camera, &scene->settings),
                       &scene->last_image);
    return rm_finish(task);
}

static bool upgrade_keyframes(struct rm_task *task, const struct api_bundle *saved,
                              struct rm_scene *scene) {
    const struct rm_array *array = api_bundle_find(saved, "keyframes");
    size_t count = array ? rm_shape_count(&array->shape) : 0;
    const uint32_t *frames = api_bundle_expect(task, saved, "keyframes", RM_UINT32, count);
    for (size_t i = 0; i < count && rm_ok(task); i++)
        if (frames[i] < scene->history.frame_count && (i == 0 || frames[i] > frames[i - 1]))
            rm_scene_cast_keyframe(task, scene, frames[i]);
        else
            damaged(task, "keyframes");
    return upgrade_last_frame(task, saved, scene);
}

bool fusion_load_history(struct rm_task *task, const struct api_bundle *saved,
                         struct rm_scene *scene) {
    struct rm_history *history = &scene->history;
    size_t count = rows_count(&record_rows, saved);
    if (!saved->count || !rm_history_reserve(task, history, count, 0, 0) ||
        !load_records(task, saved, history->records, sizeof *history->records, count))
        return rm_ok(task);
    history->frame_count = count;
    if (!(is_first_version(saved) ? upgrade_keyframes : load_keyframes)(task, saved, scene))
        return false;
    rm_history_count_lost(history);
    return true;
}
