#include "api/fusion/binding.h"

#define WARM_SIDE 16

/* Two frames of a slope: the second runs every kernel of the tracked path. */
static bool warm(struct rm_task *task) {
    json_t *given = json_pack("{s:{s:i, s:i, s:[iiiiiiiii]}}", "camera", "width", WARM_SIDE,
                              "height", WARM_SIDE, "K", 100, 0, 8, 0, 100, 8, 0, 0, 1);
    struct rm_scene_settings settings;
    json_decref(fusion_read_scene_settings(task, given, &settings));
    json_decref(given);
    uint16_t *pixels = rm_alloc(task, (size_t)WARM_SIDE * WARM_SIDE, sizeof *pixels);
    if (!pixels)
        return false;
    for (int i = 0; i < WARM_SIDE * WARM_SIDE; i++)
        pixels[i] = 1000 + i / WARM_SIDE;
    struct rm_scene *scene = rm_scene_new(task, &settings, &(struct rm_scene_contents){0});
    struct rm_frame frame = {.depth = {RM_UINT16, RM_SHAPE(WARM_SIDE, WARM_SIDE), pixels}};
    for (int i = 0; i < 2 && rm_ok(task); i++)
        rm_scene_add(task, scene, &frame, NULL);
    rm_scene_free(scene);
    return rm_ok(task);
}

const struct api_module api_fusion_module = {
    .kind = &fusion_scene_kind,
    .operations = (const struct api_operation *const[]){&fusion_create_scene, &fusion_add_frames,
                                                        &fusion_get_trajectory, &fusion_get_mesh,
                                                        &fusion_render, &fusion_query, &fusion_esdf,
                                                        &fusion_filter, &fusion_align, NULL},
    .warm = warm,
};
