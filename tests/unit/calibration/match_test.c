#include "tests/reference/calibration.h"
#include "tests/unit/support.h"

enum { FRAMES = 2, PATCHES = 3, POSES = 38 };

static const struct rm_sensor cameras[] = {
    {45, 27, .fx = 700, .fy = 710, .cx = 21, .cy = 14},
    {91, 53, .fx = 1500, .fy = 1500, .cx = 44, .cy = 25, .model = SENSOR_POLYNOMIAL,
     .distortion = {-9, 2, 0.1, 0.05}},
    {45, 27, .fx = 30, .fy = 30, .cx = 22, .cy = 13, .model = SENSOR_FISHEYE,
     .distortion = {-0.02}},
};

struct photos {
    struct rm_edge_maps maps;
    struct twin_edge_map twins[FRAMES][RM_EDGE_LEVELS];
};

static struct photos random_photos(const struct rm_sensor *camera, struct random *random) {
    struct rm_task *task = test_task();
    struct photos made;
    const uint8_t *photos[FRAMES];
    for (int frame = 0; frame < FRAMES; frame++) {
        uint8_t *photo = rm_alloc(task, rm_pixel_count(camera), 3);
        for (size_t i = 0; i < 3 * rm_pixel_count(camera); i++)
            photo[i] = (uint8_t)random_between(random, 0, i % 100 < 50 ? 256 : 20);
        photos[frame] = photo;
        twin_edge_maps(task, photo, camera->width, camera->height, camera->fx > 1000 ? 2 : 1,
                       camera->fx > 100, made.twins[frame]);
    }
    assert_ok(task, rm_make_edge_maps(task, camera, photos, FRAMES, &made.maps));
    return made;
}

static const float *read_level(const struct rm_edge_maps *maps, int level) {
    struct rm_task *task = test_task();
    size_t bytes = rm_buffer_size(maps->levels[level]);
    float *values = rm_alloc(task, bytes, 1);
    assert_ok(task, rm_read(task, maps->levels[level], 0, values, bytes) && rm_finish(task));
    return values;
}

START_TEST(edge_maps_match_the_twin) {
    struct random random = random_seeded(1);
    struct photos photos = random_photos(&cameras[_i], &random);
    for (int level = 0; level < RM_EDGE_LEVELS; level++) {
        const float *values = read_level(&photos.maps, level);
        size_t count = 4 * rm_pixel_count(&photos.maps.cameras[level]);
        for (size_t i = 0; i < FRAMES * count; i++)
            ck_assert_double_eq_tol(values[i], photos.twins[i / count][level].values[i % count],
                                    1e-4);
    }
}
END_TEST

/* A photo that gets brighter to the right of column 19.5. */
START_TEST(a_step_shows_where_it_is_and_which_way_it_faces) {
    struct rm_task *task = test_task();
    const struct rm_sensor *camera = &cameras[2];
    uint8_t *photo = rm_alloc(task, rm_pixel_count(camera), 3);
    for (size_t i = 0; i < 3 * rm_pixel_count(camera); i++)
        photo[i] = i / 3 % camera->width < 20 ? 40 : 200;
    struct rm_edge_maps maps;
    assert_ok(task, rm_make_edge_maps(task, camera, (const uint8_t *[]){photo}, 1, &maps));
    const float(*row)[4] = (const float(*)[4])read_level(&maps, 0) + (size_t)13 * camera->width;
    ck_assert_float_gt(row[19][0], 1);
    ck_assert_float_eq_tol(row[19][0], row[20][0], 1e-4F);
    ck_assert_float_eq_tol(row[19][2], row[19][0], 1e-4F);
    ck_assert_float_eq_tol(fabsf(row[19][1]) + fabsf(row[19][3]), 0, 1e-4F);
    double sum = 0;
    for (int x = 0; x < camera->width; x++)
        sum += row[x][0];
    ck_assert_double_eq_tol(sum, 0, 0.02);
}
END_TEST

static struct rm_vec3 random_vector(struct random *random, double size) {
    return (struct rm_vec3){random_between(random, -size, size),
                            random_between(random, -size, size),
                            random_between(random, -size, size)};
}

/* Some edges miss the picture, and some are behind the camera. */
static struct calibration_patch *random_patches(double half_view, struct random *random) {
    struct calibration_patch *patches = rm_alloc_zeroed(test_task(), PATCHES, sizeof *patches);
    for (uint32_t i = 0; i < PATCHES; i++) {
        patches[i].frame = i % FRAMES;
        patches[i].region = i;
        for (int edge = 0; edge < CALIBRATION_PATCH_EDGES; edge++) {
            struct rm_vec3 way = random_vector(random, half_view);
            double depth = random_between(random, 5, 20) * (edge % 9 ? 1 : -1);
            patches[i].x[edge] = (float)(way.x * depth);
            patches[i].y[edge] = (float)(way.y * depth);
            patches[i].z[edge] = (float)depth;
            patches[i].azimuth[edge] = (float)random_between(random, -1, 1);
            patches[i].lever[edge] = (float)(edge % 2 * fabs(depth));
            for (int channel = 0; channel < 4; channel++)
                patches[i].pattern[edge][channel] = (float)random_between(random, -1, 1);
        }
    }
    return patches;
}

START_TEST(scores_match_the_twin) {
    struct rm_task *task = test_task();
    struct random random = random_seeded(2);
    struct photos photos = random_photos(&cameras[_i], &random);
    double half_view = cameras[_i].cx / cameras[_i].fx;
    const struct calibration_patch *patches = random_patches(half_view, &random);
    size_t count = test_small() ? 2 : POSES;
    struct rm_correction tried[POSES];
    for (size_t i = 0; i < POSES; i++)
        tried[i] = (struct rm_correction){
            random_vector(&random, half_view / 5), random_vector(&random, half_view),
            random_vector(&random, half_view), random_vector(&random, half_view / 20),
            random_between(&random, -0.1, 0.1)};
    float *scores = rm_alloc(task, (size_t)PATCHES * POSES, sizeof *scores);
    float *totals = rm_alloc(task, POSES, sizeof *totals);
    struct rm_match match;
    const struct rm_patch_set sets[] = {{0x1, 0x6},
                                        {0x3, 0x2}}; /* the last patch, and the second */
    struct rm_match_scope all = {.level = 0}, some = {1, (size_t)PATCHES * 40, 2, sets};
    assert_ok(task, rm_make_match(task, &photos.maps, patches, PATCHES, &match) &&
                        rm_match_patches(task, &match, all, tried, count, scores) &&
                        rm_match_totals(task, &match, some, tried, count, totals));
    for (size_t pose = 0; pose < count; pose++) {
        double total = 0;
        for (size_t i = 0; i < PATCHES; i++) {
            const struct twin_edge_map *twins = photos.twins[patches[i].frame];
            double score = twin_patch_score(&patches[i], CALIBRATION_PATCH_EDGES, &tried[pose],
                                            &photos.maps.cameras[0], &twins[0]);
            ck_assert_double_ne(score, 0);
            ck_assert_double_eq_tol(scores[i * count + pose], score, 2e-3);
            if (i == (pose < count / 2 ? 2 : 1))
                total += twin_patch_score(&patches[i], 40, &tried[pose], &photos.maps.cameras[1],
                                          &twins[1]);
        }
        ck_assert_double_eq_tol(totals[pose], total, 2e-3);
    }
}
END_TEST

TEST_CASE(match) {
    tcase_add_loop_test(tests, edge_maps_match_the_twin, 0, RM_COUNT(cameras));
    tcase_add_test(tests, a_step_shows_where_it_is_and_which_way_it_faces);
    tcase_add_loop_test(tests, scores_match_the_twin, 0, RM_COUNT(cameras));
}
