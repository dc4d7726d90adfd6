#include "tests/unit/fusion/fixture.h"

#include "api/fusion/binding.h"

struct rm_scene_settings room_settings(void) {
    int width = test_small() ? 29 : 141, height = test_small() ? 23 : 103;
    json_t *given = json_pack(
        "{s:{s:i, s:i, s:[fififfiii]}, s:f, s:f, s:i}", "camera", "width", width, "height", height,
        "K", 0.75 * width, 0, 0.49 * width, 0, 0.76 * width, 0.52 * height, 0, 0, 1, "voxel_size",
        test_small() ? 0.12 : 0.025, "truncation", test_small() ? 0.3 : 0.1, "depth_scale", 10000);
    struct rm_scene_settings settings;
    json_t *checked = fusion_read_scene_settings(test_task(), given, &settings);
    assert_ok(test_task(), checked);
    json_decref(checked);
    json_decref(given);
    return settings;
}

struct rm_frame room_frame(const struct rm_depth_settings *settings, const struct rm_mat4 *pose) {
    struct rm_array depth = {RM_UINT16, RM_SHAPE(settings->camera.height, settings->camera.width),
                             NULL};
    depth.data = rm_alloc(test_task(), rm_array_bytes(&depth), 1);
    assert_ok(test_task(), depth.data);
    room_photograph(&settings->camera, pose, NULL, settings->depth_scale, depth.data);
    return (struct rm_frame){.depth = depth};
}

struct rm_scene *empty_scene(const struct rm_scene_settings *settings) {
    struct rm_scene *scene = rm_scene_new(test_task(), settings);
    assert_ok(test_task(), scene);
    return scene;
}

double matrix_gap(const struct rm_mat4 *a, const struct rm_mat4 *b) {
    double gap = 0;
    for (int i = 0; i < 16; i++) {
        double own = fabs(a->m[i / 4][i % 4] - b->m[i / 4][i % 4]);
        gap = own > gap || isnan(own) ? own : gap;
    }
    return gap;
}

struct rm_vec3 vector_at(const void *floats, size_t index) {
    const float *at = (const float *)floats + 3 * index;
    return (struct rm_vec3){at[0], at[1], at[2]};
}
