#include "tests/unit/fusion/fixture.h"

#include "compute/tracking/places.h"
#include "tests/reference/fusion/twin_tracking.h"

static struct rm_scene_settings settings;

static struct rm_frame painted_frame(const struct rm_mat4 *pose) {
    struct rm_frame frame = room_frame(&settings.depth, pose);
    uint8_t *color = rm_alloc(test_task(), rm_pixel_count(&settings.depth.camera), 3);
    assert_ok(test_task(), color);
    room_paint(&settings.depth.camera, pose, frame.depth.data, settings.depth.depth_scale, color);
    frame.color = color;
    return frame;
}

/* The task frees the image's buffers. */
static struct rm_rgbd for_the_test(struct rm_rgbd image) {
    struct rm_rgbd copy = image;
    rm_rgbd_drop(test_task(), &copy);
    return image;
}

static struct rm_rgbd image_of(struct rm_frame frame, int reduction) {
    struct rm_task *task = test_task();
    struct rm_depth_frame prepared;
    struct rm_rgbd image;
    assert_ok(task, rm_frame_prepare(task, &settings.depth, &frame, &prepared));
    assert_ok(task, rm_rgbd_from_frame(task, &prepared, reduction, &image) && rm_finish(task));
    return for_the_test(image);
}

static const void *read_back(const struct rm_buffer *buffer) {
    struct rm_array array;
    rm_fetch(test_task(), buffer, RM_UINT8, RM_SHAPE(rm_buffer_size(buffer)), &array);
    assert_ok(test_task(), rm_finish(test_task()));
    return array.data;
}

/* The depths of words, or the greys of colours. */
static struct twin_image unpacked(struct rm_sensor camera, const uint32_t *words, bool are_greys) {
    struct twin_image image = {camera,
                               rm_alloc(test_task(), rm_pixel_count(&camera), sizeof(double))};
    assert_ok(test_task(), image.depth);
    for (size_t i = 0; i < rm_pixel_count(&camera); i++)
        image.depth[i] =
            are_greys ? words[i] >> 24 : (words[i] & 0xffff) * rm_depth_step(&settings.depth);
    return image;
}

static struct twin_image depths_of(const struct rm_rgbd *image) {
    return unpacked(image->camera, read_back(image->words), false);
}

static struct twin_image greys_of(const struct rm_rgbd *image) {
    return unpacked(image->camera, read_back(image->colors), true);
}

static double share_apart(const struct twin_image *a, const struct twin_image *b,
                          double tolerance) {
    size_t apart = 0, count = rm_pixel_count(&a->camera);
    for (size_t i = 0; i < count; i++)
        apart += !(fabs(a->depth[i] - b->depth[i]) <= tolerance);
    return (double)apart / (double)count;
}

static struct rm_pyramid pyramid_of(const struct rm_rgbd *image, int levels) {
    return rm_pyramid_of(test_task(), image, settings.depth.camera.noise, levels);
}

START_TEST(a_reduced_frame_matches_its_twin_and_unpacks) {
    struct rm_task *task = test_task();
    settings = room_settings();
    struct rm_mat4 pose = room_pose(2);
    struct rm_frame frame = painted_frame(&pose);
    struct rm_rgbd image = image_of(frame, 2);
    struct twin_image whole = twin_convert(task, &settings.depth, frame.depth.data);
    struct twin_image twin = twin_reduce(task, &whole, 2, settings.depth.pyramid_range);
    struct twin_image found = depths_of(&image), greys = greys_of(&image);
    ck_assert_double_lt(share_apart(&found, &twin, 1e-4), 0.002);
    struct rm_depth_frame back;
    assert_ok(task, rm_rgbd_to_frame(task, &settings.depth, &image, &back));
    const float *metres = read_back(back.metres);
    const uint8_t *colors = read_back(back.colors);
    for (int i = 0, width = image.camera.width; i < width * image.camera.height; i++) {
        double means[3] = {0};
        int corner = 2 * (i / width * whole.camera.width + i % width);
        for (int k = 0; k < 12; k++) {
            int channel = frame.color[3 * (corner + k / 6 * whole.camera.width) + k % 6];
            means[k % 3] += channel / 4.0;
        }
        for (int k = 0; k < 3; k++)
            ck_assert_double_eq_tol(colors[4 * i + k], means[k], 0.51);
        ck_assert_double_eq_tol(greys.depth[i],
                                0.299 * means[0] + 0.587 * means[1] + 0.114 * means[2], 0.51);
        ck_assert_double_eq_tol(metres[i], found.depth[i], 1e-6);
    }
}

static void check_normals(const struct twin_image *image, int level, const float (*surfels)[4]) {
    int width = image->camera.width, count = width * image->camera.height, wrong = 0;
    for (int i = 0; i < count; i++) {
        struct rm_vec3 normal, found = vector_at(surfels[i], 0);
        wrong += twin_fitted_normal(&settings.depth, image, level, i % width, i / width, &normal)
                     ? !(rm_vec3_length(rm_vec3_subtract(found, normal)) < 1e-3)
                     : !isnan(found.x);
        ck_assert_double_eq_tol(surfels[i][3], image->depth[i], 1e-6);
    }
    ck_assert_int_le(wrong, 1 + count / 500);
}

/* The two images differ in size, and the loop's second turn has noise that widens the windows. */
START_TEST(two_pyramids_match_their_twins) {
    struct rm_task *task = test_task();
    settings = room_settings();
    settings.depth.camera.noise.floor *= 1 + 20 * _i;
    struct rm_mat4 pose = rm_mat4_identity();
    const struct rm_rgbd images[2] = {image_of(painted_frame(&pose), 1),
                                      image_of(painted_frame(&pose), 2)};
    struct rm_pyramid pyramids[2] = {pyramid_of(&images[0], 5), pyramid_of(&images[1], 5)};
    assert_ok(task, rm_pyramids_fill(task, &settings.depth, &pyramids[0], &pyramids[1]));
    for (int i = 0; i < 2; i++) {
        const float(*surfels)[4] = read_back(pyramids[i].surfels);
        const uint32_t *coarse = pyramids[i].count > 1 ? read_back(pyramids[i].coarse) : NULL;
        struct twin_image depths = depths_of(&images[i]), greys = greys_of(&images[i]);
        int far_wall = depths.camera.height / 4 * depths.camera.width + depths.camera.width / 3;
        ck_assert(test_small() || surfels[far_wall][2] < -0.9999);
        check_normals(&depths, 0, surfels);
        for (int level = 1; level < pyramids[i].count && coarse; level++) {
            surfels += rm_pixel_count(&depths.camera);
            struct twin_image twin = twin_reduce(task, &depths, 2, settings.depth.pyramid_range),
                              finer = greys;
            int width = twin.camera.width, count = width * twin.camera.height;
            depths = unpacked(twin.camera, coarse, false);
            greys = unpacked(twin.camera, coarse + count, true);
            ck_assert_double_lt(share_apart(&depths, &twin, 1e-4), 0.01);
            for (int k = 0; k < count; k++) {
                const double *top = finer.depth + 2 * (k / width * finer.camera.width + k % width),
                             *low = top + finer.camera.width;
                ck_assert_double_eq_tol(greys.depth[k], (top[0] + top[1] + low[0] + low[1]) / 4,
                                        0.51);
            }
            check_normals(&depths, level, surfels);
            coarse += 2 * count;
        }
    }
}

static struct rm_rgbd_fit aligned(const struct rm_rgbd images[2], int levels,
                                  struct rm_align_guess guess) {
    struct rm_task *task = test_task();
    struct rm_pyramid source = pyramid_of(&images[0], levels),
                      target = pyramid_of(&images[1], levels);
    struct rm_rgbd_fit fit;
    rm_pyramids_fill(task, &settings.depth, &source, &target);
    assert_ok(task, rm_align(task, &settings.icp, rm_lever(&settings.depth), &source, &target,
                             &guess, &fit));
    return fit;
}

START_TEST(an_iteration_matches_its_twin) {
    settings = room_settings();
    settings.icp.iterations[0] = 1;
    struct rm_mat4 poses[2] = {room_pose(1.5), rm_mat4_identity()};
    struct rm_rgbd images[2] = {image_of(painted_frame(&poses[0]), 1),
                                image_of(painted_frame(&poses[1]), 1)};
    struct twin_image source = depths_of(&images[0]), target = depths_of(&images[1]);
    struct rm_align_guess guess = {.target_from_source = room_pose(1.3)};
    struct rm_rgbd_fit fit = aligned(images, 1, guess);
    struct twin_alignment twin = twin_align(&settings, &source, &target, &guess.target_from_source);
    ck_assert_double_eq_tol(fit.matched, twin.matched, 1.5 + twin.matched / 1000);
    ck_assert_double_eq_tol(fit.rmse, twin.rmse, 0.01 * twin.rmse);
    ck_assert_double_lt(matrix_gap(&fit.target_from_source, &twin.next),
                        0.01 * matrix_gap(&guess.target_from_source, &twin.next));
    for (int i = 0; i < 6; i++)
        for (int k = 0; k < 6; k++)
            ck_assert_double_eq_tol(fit.information[i][k], twin.information[i][k],
                                    0.01 * sqrt(twin.information[i][i] * twin.information[k][k]));

    /* The twin hides nothing behind nearer things. */
    settings.icp.max_distance = 10;
    guess.color_noise = guess.color_offset[0] = guess.color_offset[1] = 1;
    struct twin_image greys[2] = {greys_of(&images[0]), greys_of(&images[1])};
    ck_assert_double_eq_tol(
        aligned(images, 1, guess).correlation,
        twin_correlation(&source, &greys[0], &greys[1], &guess.target_from_source), 1e-3);
}

START_TEST(colour_finds_a_slide_along_a_wall_in_other_light) {
    settings = room_settings();
    const struct rm_sensor *camera = &settings.depth.camera;
    struct rm_mat4 poses[2] = {rm_mat4_translation((struct rm_vec3){0.012, -0.007, 0}),
                               rm_mat4_identity()};
    struct rm_rgbd images[2];
    for (int i = 0; i < 2; i++) {
        struct rm_frame frame = painted_frame(&poses[i]);
        uint8_t *color = (uint8_t *)frame.color;
        for (size_t k = 0; k < rm_pixel_count(camera); k++)
            ((uint16_t *)frame.depth.data)[k] = 9000;
        room_paint(camera, &poses[i], frame.depth.data, settings.depth.depth_scale, color);
        for (size_t k = 0; k < 3 * rm_pixel_count(camera) && i; k++)
            color[k] = (uint8_t)(20 + color[k] * 2 / 3);
        images[i] = image_of(frame, 1);
    }
    struct rm_rgbd_fit fit = aligned(images, 3,
                                     (struct rm_align_guess){.target_from_source = poses[1],
                                                             .color_noise = 2,
                                                             .color_offset = {0.002, 0.002}});
    ck_assert_double_lt(matrix_gap(&fit.target_from_source, &poses[0]), 3e-4);
    ck_assert_double_lt(rm_rgbd_fit_structure(&fit), 1e-4);
}

static struct rm_rgbd merged(const struct rm_rgbd *keyframe, struct rm_frame frame,
                             struct rm_mat4 pose) {
    struct rm_rgbd image = image_of(frame, 1), next;
    assert_ok(test_task(),
              rm_rgbd_merge(
                  test_task(), &settings.depth, keyframe,
                  &(struct rm_rgbd_sighting){.frame = &image, .keyframe_from_frame = pose}, &next));
    return for_the_test(next);
}

START_TEST(a_keyframe_is_the_mean_of_its_frames) {
    settings = room_settings();
    struct rm_mat4 same = rm_mat4_identity(), moved = room_pose(2);
    struct rm_rgbd keyframe = image_of(painted_frame(&same), 1);
    struct twin_image exact = depths_of(&keyframe), mean = depths_of(&keyframe);
    struct rm_rgbd from_aside = merged(&keyframe, painted_frame(&moved), moved);
    struct twin_image found = depths_of(&from_aside);
    ck_assert_double_lt(share_apart(&found, &exact, test_small() ? 0.02 : 1e-3),
                        test_small() ? 0.15 : 0.05);
    struct random random = random_seeded(3);
    for (int count = 2; count <= 3; count++) {
        struct rm_frame frame = painted_frame(&same);
        for (size_t i = 0; i < rm_pixel_count(&mean.camera); i++) {
            uint16_t *reading = (uint16_t *)frame.depth.data + i;
            *reading = (uint16_t)(*reading + lround(15 * random_normal(&random)));
            mean.depth[i] += (*reading / settings.depth.depth_scale - mean.depth[i]) / count;
        }
        keyframe = merged(&keyframe, frame, same);
    }
    found = depths_of(&keyframe);
    ck_assert_double_lt(share_apart(&found, &mean, 2e-4), 0.002);
}

/* A board at 0.6 m, between two shares of the image's width. */
static struct rm_frame with_board(double left, double right) {
    struct rm_mat4 same = rm_mat4_identity();
    struct rm_frame frame = painted_frame(&same);
    size_t width = settings.depth.camera.width;
    for (size_t i = 0; i < rm_pixel_count(&settings.depth.camera); i++)
        if ((double)(i % width) >= left * (double)width &&
            (double)(i % width) < right * (double)width)
            ((uint16_t *)frame.depth.data)[i] = 6000;
    return frame;
}

START_TEST(what_moves_is_found_and_then_replaced) {
    struct rm_task *task = test_task();
    settings = room_settings();
    struct rm_rgbd keyframe = image_of(with_board(0.2, 0.6), 1),
                   last = image_of(with_board(0.35, 0.75), 1);
    for (int frames = 0; frames < 8; frames++) {
        struct rm_pyramid pyramid = pyramid_of(&keyframe, 2), other = pyramid_of(&last, 1);
        if (frames < 2) {
            assert_ok(task, rm_pyramids_fill(task, &settings.depth, &pyramid, &other));
            const float *band = read_back(pyramid.moving);
            ck_assert(frames ? band[0] < 0.6 && band[1] > 0.6 && band[1] < 0.9 : band[1] == 0);
        }
        keyframe = merged(&keyframe, with_board(0.35, 0.75), rm_mat4_identity());
    }
    struct twin_image found = depths_of(&keyframe), wanted = depths_of(&last);
    ck_assert_double_eq(share_apart(&found, &wanted, 2e-4), 0);
}

START_TEST(a_keyframe_begins_with_its_shutter_undone) {
    struct rm_task *task = test_task();
    settings = room_settings();
    struct rm_mat4 same = rm_mat4_identity();
    const struct rm_vec3 sweep[2] = {{0.02, 0, 0.03}, {0, 0.03, 0}};
    struct rm_frame frame = painted_frame(&same);
    struct rm_rgbd still = image_of(frame, 1), begun;
    room_photograph(&settings.depth.camera, &same, sweep, settings.depth.depth_scale,
                    frame.depth.data);
    struct rm_rgbd bent = image_of(frame, 1);
    struct rm_rgbd_sighting sighting = {&bent, same,
                                        rm_kernel_twist((struct rm_twist){sweep[0], sweep[1]})};
    assert_ok(task, rm_rgbd_begin(task, &settings.depth, &still, &sighting, &begun));
    for_the_test(begun);
    struct twin_image wanted = depths_of(&still), before = depths_of(&bent),
                      after = depths_of(&begun);
    ck_assert_double_gt(share_apart(&before, &wanted, 0.002), 0.5);
    ck_assert_double_lt(share_apart(&after, &wanted, 0.002), test_small() ? 0.5 : 0.1);
}

static struct rm_place place_of(const struct rm_rgbd *image) {
    struct rm_pyramid pyramid = pyramid_of(image, 2);
    struct rm_place place;
    rm_pyramids_fill(test_task(), &settings.depth, NULL, &pyramid);
    assert_ok(test_task(),
              rm_place_describe(test_task(), &settings.depth, image, &pyramid, &place));
    return place;
}

START_TEST(corners_match_their_twin_and_lie_on_the_surface) {
    struct rm_task *task = test_task();
    settings = room_settings();
    struct rm_mat4 same = rm_mat4_identity();
    struct rm_rgbd image = image_of(painted_frame(&same), 1);
    const struct rm_sensor *camera = &image.camera;
    struct rm_buffer *buffer = rm_scratch(task, rm_pixel_count(camera), sizeof(float));
    RM_LAUNCH(task, "tracking_corners", rm_fusion_lanes(task, camera), RM_BUFFER(image.colors),
              RM_INT(camera->width), RM_INT(camera->height), RM_BUFFER(buffer));
    const float *scores = read_back(buffer);
    struct twin_image greys = greys_of(&image);
    for (int i = 0; i < camera->width * camera->height; i++)
        ck_assert_double_eq_tol(scores[i],
                                twin_corner(&greys, i % camera->width, i / camera->width), 1);
    struct rm_place place = place_of(&image);
    size_t on_surface = 0;
    for (size_t i = 0; i < TRACKING_FEATURES; i++) {
        struct rm_vec3 point = vector_at(place.host->points, i);
        if (point.z <= 0)
            continue;
        int x = (int)lround(point.x / point.z * camera->fx + camera->cx),
            y = (int)lround(point.y / point.z * camera->fy + camera->cy);
        for (int k = 0; k < 9; k++)
            ck_assert_double_le(twin_corner(&greys, x + k % 3 - 1, y + k / 3 - 1),
                                twin_corner(&greys, x, y) + 1);
        on_surface += fabs(room_distance(point)) < 1e-3;
    }
    ck_assert_uint_gt(on_surface, place.feature_count / 2);
}

/* The second view is rolled by 30 degrees. */
START_TEST(places_are_compared_as_the_twin_does_and_give_the_pose) {
    struct rm_task *task = test_task();
    settings = room_settings();
    struct rm_mat4 poses[2] = {rm_mat4_identity(),
                               rm_pose_exp((struct rm_twist){{0.05, 0, 0.1}, {0, 0.1, 0.52}})};
    struct rm_rgbd images[2] = {image_of(painted_frame(&poses[0]), 1),
                                image_of(painted_frame(&poses[1]), 1)};
    struct rm_place stored = place_of(&images[0]), query = place_of(&images[1]);
    const uint32_t first = 0;
    const size_t shifts = (size_t)TRACKING_SHIFTS * TRACKING_SHIFTS;
    struct rm_buffer *slots = rm_upload(task, &first, 1, sizeof first);
    struct rm_buffer *matches = rm_scratch(task, TRACKING_FEATURES, 2),
                     *differences = rm_scratch(task, shifts, 4);
    RM_LAUNCH(task, "tracking_match", rm_grid2(TRACKING_FEATURES, 1, 36, 1),
              RM_BUFFER(query.buffer), RM_BUFFER(stored.buffer), RM_BUFFER(slots), RM_INT(1),
              RM_BUFFER(matches));
    RM_LAUNCH(task, "tracking_compare", rm_grid2(shifts, 1, 64, 1), RM_BUFFER(query.buffer),
              RM_BUFFER(stored.buffer), RM_BUFFER(slots), RM_FLOAT(0.3), RM_BUFFER(differences));
    const uint16_t *partners = read_back(matches);
    const float *unlikeness = read_back(differences);
    for (int i = 0; i < TRACKING_FEATURES; i++)
        ck_assert_int_eq(partners[i], twin_match_feature(query.host, i, stored.host));
    for (int i = 0; i < (int)shifts; i++)
        ck_assert_double_eq_tol(unlikeness[i],
                                twin_unlikeness(query.host, stored.host,
                                                2 * (i % TRACKING_SHIFTS) - 6,
                                                2 * (i / TRACKING_SHIFTS) - 6, 0.3),
                                1e-5);
    if (test_small())
        return;
    struct rm_history history = {.keyframes = &(struct rm_keyframe){.slot = 0},
                                 .places = stored.buffer};
    struct rm_suggestion suggestion;
    ck_assert_uint_eq(rm_places_by_corners(task, &history, &query, &first, 1, 1, &suggestion), 1);
    ck_assert_double_lt(matrix_gap(&suggestion.keyframe_from_camera, &poses[1]), 0.03);
}

TEST_CASE(tracking) {
    tcase_add_test(tests, a_reduced_frame_matches_its_twin_and_unpacks);
    tcase_add_loop_test(tests, two_pyramids_match_their_twins, 0, test_small() ? 1 : 2);
    tcase_add_test(tests, an_iteration_matches_its_twin);
    tcase_add_test(tests, a_keyframe_is_the_mean_of_its_frames);
    tcase_add_test(tests, what_moves_is_found_and_then_replaced);
    tcase_add_test(tests, a_keyframe_begins_with_its_shutter_undone);
    tcase_add_test(tests, corners_match_their_twin_and_lie_on_the_surface);
    tcase_add_test(tests, places_are_compared_as_the_twin_does_and_give_the_pose);
    if (!test_small())
        tcase_add_test(tests, colour_finds_a_slide_along_a_wall_in_other_light);
}
