#include "compute/fusion/scan.h"
#include "tests/reference/fusion/twin_frame.h"
#include "tests/unit/fusion/fixture.h"

#include <string.h>

struct prepared {
    struct rm_sensor grid;
    const float *metres;
    const uint8_t (*colors)[4]; /* not of a scan */
};

static struct prepared prepare(const struct rm_depth_settings *settings,
                               const struct rm_frame *frame) {
    struct rm_task *task = test_task();
    struct rm_depth_frame depth;
    struct rm_array metres, colors;
    assert_ok(task, rm_frame_prepare(task, settings, frame, &depth));
    size_t count = rm_pixel_count(&depth.camera);
    rm_fetch(task, depth.metres, RM_FLOAT32, RM_SHAPE(count), &metres);
    rm_fetch(task, frame->scan ? depth.metres : depth.colors, RM_UINT8, RM_SHAPE(count, 4),
             &colors);
    assert_ok(task, rm_finish(task));
    return (struct prepared){depth.camera, metres.data, colors.data};
}

static struct rm_frame wall_frame(const struct rm_sensor *camera, float depth) {
    float *metres = rm_alloc(test_task(), rm_pixel_count(camera), sizeof *metres);
    for (size_t i = 0; i < rm_pixel_count(camera); i++)
        metres[i] = depth;
    return (struct rm_frame){
        .depth = {RM_FLOAT32, RM_SHAPE(camera->height, camera->width), metres}};
}

static const uint8_t *speckles(const struct rm_sensor *camera) {
    uint8_t *pixels = rm_alloc(test_task(), rm_pixel_count(camera), 3);
    for (uint32_t i = 0; i < 3 * rm_pixel_count(camera); i++)
        pixels[i] = (uint64_t)i * i * 2654435761U >> 13;
    return pixels;
}

/* A photo that is larger, or smaller, from a lens beside the depth camera's. */
START_TEST(registered_color_matches_its_twin) {
    struct rm_depth_settings settings = room_settings().depth;
    const struct rm_sensor *camera = &settings.camera;
    double scale = _i ? 0.7 : 2.6;
    struct rm_photo photo = {
        .camera =
            rm_sensor_resized(camera, (int)(scale * camera->width), (int)(scale * camera->height)),
        .color_from_depth = rm_pose_exp((struct rm_twist){{0.05, -0.01, 0.02}, {0.02, 0.1, 0.05}})};
    photo.camera.model = SENSOR_POLYNOMIAL;
    photo.camera.distortion[0] = 0.1;
    photo.pixels = speckles(&photo.camera);
    struct rm_frame frame = wall_frame(camera, 1.5F);
    frame.photos = &photo;
    frame.photo_count = 1;
    ((float *)frame.depth.data)[5 * camera->width + 7] = 0;
    struct prepared found = prepare(&settings, &frame);
    int count = (int)rm_pixel_count(camera), wrong = 0, known = 0;
    for (int i = 0; i < count; i++) {
        double color[3], depth = found.metres[i] > 0 ? 1.5 : settings.typical_depth;
        struct rm_vec3 ray = room_ray(camera, i % camera->width, i / camera->width);
        bool seen = twin_photo_color(&photo, rm_vec3_scale(ray, depth),
                                     fmax(photo.camera.fx / camera->fx, 1),
                                     fmax(photo.camera.fy / camera->fy, 1), color);
        known += seen;
        wrong += found.colors[i][3] != 255 * seen;
        for (int channel = 0; seen && channel < 3; channel++)
            wrong += fabs(found.colors[i][channel] - color[channel]) > 0.55;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert(known > count / 2 && known < count);
}

/* A post at 0.5 m hides a band of the wall at 2 m from a camera 10 cm to its right, even if the
 * post is masked. A floor at a slant hides nothing of itself. */
START_TEST(what_the_photo_cannot_see_gets_no_color) {
    struct rm_depth_settings settings = room_settings().depth;
    const struct rm_sensor *camera = &settings.camera;
    int width = camera->width, left = width * 6 / 10, right = width * 8 / 10;
    int horizon = camera->height * 6 / 10;
    struct rm_photo photo = {speckles(camera), *camera,
                             rm_mat4_translation((struct rm_vec3){-0.1, 0, 0})};
    struct rm_frame frame = wall_frame(camera, 2);
    uint8_t *mask = rm_alloc(test_task(), rm_pixel_count(camera), 1);
    for (int i = 0; i < width * camera->height; i++) {
        int x = i % width, y = i / width;
        bool is_post = x >= left && x < right && y < horizon - 3;
        float *depth = (float *)frame.depth.data + i;
        *depth = is_post ? 0.5F : y > horizon ? fmin(2, 0.3 / room_ray(camera, x, y).y) : 2;
        mask[i] = !is_post;
    }
    frame.photos = &photo;
    frame.photo_count = 1;
    frame.mask = _i ? mask : NULL;
    struct prepared found = prepare(&settings, &frame);
    double band = 0.1 * camera->fx * (1 / 0.5 - 1 / 2.0);
    for (int x = width / 4; x < width; x++) {
        bool is_post = x >= left && x < right;
        if (fabs(x - (left - band)) > 1.5)
            ck_assert_int_eq(!found.colors[2 * width + x][3],
                             is_post ? _i : x < left && x > left - band);
        ck_assert_float_eq(found.metres[2 * width + x], !is_post ? 2 : _i ? 0 : 0.5);
        for (int y = horizon; y < camera->height; y++)
            ck_assert_int_eq(found.colors[y * width + x][3], 255);
    }
}

START_TEST(a_registered_picture_keeps_its_bytes) {
    struct rm_depth_settings settings = room_settings().depth;
    struct rm_frame frame = wall_frame(&settings.camera, 1);
    memcpy(frame.depth.data, (float[]){0, 0.1F, 9}, 3 * sizeof(float));
    frame.color = speckles(&settings.camera);
    struct prepared found = prepare(&settings, &frame);
    ck_assert(found.metres[0] == 0 && found.metres[1] == 0 && found.metres[2] == -1);
    size_t same = 0;
    for (size_t i = 0; i < rm_pixel_count(&found.grid); i++)
        same += !memcmp(found.colors[i], frame.color + 3 * i, 3) && found.colors[i][3] == 255;
    ck_assert_uint_eq(same, rm_pixel_count(&found.grid));
}

/* Level ground 2 m below, a round wall at 30 m on the left, and a round post at 6 m before it. */
static double street_range(double bearing, double elevation) {
    double reach = fabs(bearing - 1) < 0.2 ? 6 : bearing > 0 ? 30 : INFINITY;
    return fmin(reach / cos(elevation), elevation < 0 ? -2 / sin(elevation) : INFINITY);
}

static struct rm_vec3 beam(double bearing, double elevation) {
    return (struct rm_vec3){cos(elevation) * cos(bearing), cos(elevation) * sin(bearing),
                            sin(elevation)};
}

/* Returns at the centres of every third row and every second column. */
START_TEST(a_scan_is_filled_between_its_beams) {
    struct rm_task *task = test_task();
    struct rm_depth_settings settings = room_settings().depth;
    int width = settings.lidar.width = test_small() ? 64 : 720, beams = test_small() ? 4 : 16;
    double angle = 2 * M_PI / width;
    settings.max_depth = 1000;
    settings.lidar.max_gap = 6 * angle;
    float *points = rm_alloc(task, (size_t)beams * width / 2, 3 * sizeof *points);
    size_t count = 0;
    for (int i = 0; i < beams * width / 2; i++) {
        int column = i / beams * 2;
        double bearing = M_PI - (column + 0.5) * angle, elevation = (3.5 - i % beams * 3) * angle;
        struct rm_vec3 point =
            rm_vec3_scale(beam(bearing, elevation), street_range(bearing, elevation));
        memcpy(points + 3 * count++, (float[]){point.x, point.y, point.z}, 3 * sizeof *points);
    }
    struct rm_lidar_sweep scan = {
        .cloud = {points, count, 1, {3, 0, 1, 2, RM_NO_FIELD}, .times = NULL}};
    struct prepared found = prepare(&settings, &(struct rm_frame){.scan = &scan});
    int height = found.grid.height, pixels = width * height, top = (int)lround(found.grid.cy - 3.5);
    double *ranges = rm_alloc_zeroed(task, pixels, sizeof *ranges);
    double *columns = rm_alloc(task, pixels, sizeof *columns);
    for (int i = 0; i < (int)count; i++) {
        double range = rm_vec3_length(vector_at(points, i));
        ranges[(top + i % beams * 3) * width + i / beams * 2] = isfinite(range) ? range : 0;
    }
    for (int x = 0; x < width; x++)
        twin_fill_line(ranges + x, height, width, false, 6, angle, columns + x);
    for (int at = 0; at < pixels; at += width)
        twin_fill_line(columns + at, width, 1, true, 6, angle, ranges + at);
    int unlike = 0, filled = 0, astray = 0;
    for (int i = 0; i < pixels; i++) {
        int row = i / width;
        double range = found.metres[i];
        double exact =
            street_range((found.grid.cx - i % width) * angle, (found.grid.cy - row) * angle);
        unlike += fabs(range - ranges[i]) > 1e-5 * ranges[i];
        filled += range > 0;
        astray += range > 0 && fabs(range / exact - 1) > 0.1;
    }
    ck_assert_int_eq(unlike, 0);
    ck_assert_int_gt(filled, (int)count * (test_small() ? 2 : 4));
    ck_assert(test_small() || astray == 0);
}

TEST_CASE(frame) {
    tcase_add_loop_test(tests, registered_color_matches_its_twin, 0, 2);
    tcase_add_loop_test(tests, what_the_photo_cannot_see_gets_no_color, 0, 2);
    tcase_add_test(tests, a_registered_picture_keeps_its_bytes);
    tcase_add_test(tests, a_scan_is_filled_between_its_beams);
}
