#include "tests/unit/fusion/fixture.h"

#include "compute/runtime/fault.h"
#include "compute/tracking/tracker.h"

#include <string.h>

static struct rm_vec3 twist_part(const double pose[7], int part, double share) {
    return rm_vec3_scale((struct rm_vec3){pose[3 * part], pose[3 * part + 1], pose[3 * part + 2]},
                         share * (1 + part));
}

/* The later poses' worst error, for frames whose rows take that share of the time between frames.
 */
static double track_room(struct rm_scene *scene, double shutter) {
    struct rm_task *task = test_task();
    const struct rm_depth_settings *settings = &scene->settings.depth;
    double worst = 0;
    for (int i = 0; i < 40; i++) {
        struct rm_mat4 pose = room_pose(i), start = room_pose(i - 0.5), end = room_pose(i + 0.5);
        struct rm_mat4 back = rm_mat4_inverse(&start), motion = rm_mat4_multiply(&back, &end);
        double step[7], share = i ? shutter : 0;
        rm_mat4_to_pose7(&motion, step);
        struct rm_frame frame = room_frame(settings, &pose);
        room_photograph(&settings->camera, &pose,
                        (struct rm_vec3[]){twist_part(step, 0, share), twist_part(step, 1, share)},
                        settings->depth_scale, frame.depth.data);
        assert_ok(task, rm_scene_add(task, scene, &frame, NULL));
        worst = i < 20
                    ? 0
                    : fmax(worst, matrix_gap(&pose, &scene->history.records[i].world_from_camera));
    }
    ck_assert_uint_eq(scene->history.lost_count, 0);
    return worst;
}

START_TEST(the_shutter_is_learnt) {
    struct rm_scene_settings settings = room_settings();
    struct rm_scene *scene = empty_scene(&settings);
    double shutter = 0.8 * _i, error = track_room(scene, shutter);
    ck_assert_double_eq_tol(rm_tracker_state(&scene->history, &settings).shutter, shutter, 0.12);
    /* What the first frames drift, before the shutter is known, stays. */
    ck_assert_double_lt(error, _i ? 0.006 : 0.003);
    rm_scene_free(scene);
    if (shutter > 0) {
        settings.shutter = 0;
        scene = empty_scene(&settings);
        ck_assert_double_gt(track_room(scene, shutter), 1.5 * error);
        rm_scene_free(scene);
    }
}

static void assert_same_table(const struct rm_blocks *found, const struct rm_blocks *wanted) {
    ck_assert_uint_eq(found->count, wanted->count);
    for (int pool = 0; pool < RM_BLOCK_POOLS; pool++)
        ck_assert(!wanted->pools[pool] || !memcmp(found->pools[pool], wanted->pools[pool],
                                                  found->count * rm_pool_bytes(pool)));
}

static void assert_same_blocks(const struct rm_scene *scene, const struct rm_map_contents *wanted) {
    struct rm_map_contents found;
    assert_ok(test_task(), rm_map_save(test_task(), &scene->map, &found));
    assert_same_table(&found.surface, &wanted->surface);
    assert_same_table(&found.space, &wanted->space);
}

/* The second frame outgrows the first pool. Each step of adding it fails in turn. */
START_TEST(a_failed_frame_changes_nothing_or_says_so) {
    struct rm_task *task = test_task();
    struct rm_scene_settings settings = room_settings();
    struct rm_mat4 pose = rm_mat4_identity(), far = rm_mat4_translation((struct rm_vec3){9, 0, 0});
    struct rm_frame first = room_frame(&settings.depth, &pose), second = first;
    second.world_from_camera = &far;
    struct rm_scene *whole = empty_scene(&settings);
    struct rm_map_contents before, after;
    rm_scene_add(task, whole, &first, NULL);
    rm_map_save(task, &whole->map, &before);
    struct rm_scene *base = rm_scene_clone(task, whole);
    assert_ok(task, base);
    rm_scene_add(task, whole, &second, NULL);
    assert_ok(task, rm_map_save(task, &whole->map, &after));
    ck_assert_uint_gt(whole->map.surface.capacity, base->map.surface.capacity);
    int survived = 0;
    bool failed = true;
    for (long nth = 1; failed; nth++) {
        struct rm_scene *scene = rm_scene_clone(task, base);
        rm_fault_arm(nth, false);
        bool added = rm_scene_add(task, scene, &second, NULL);
        failed = rm_fault_arm(0, false);
        ck_assert(added == !failed);
        task->error = (struct rm_error){0};
        if (failed && !scene->map.damaged) {
            assert_same_blocks(scene, &before);
            assert_ok(task, rm_scene_add(task, scene, &second, NULL));
            survived++;
        }
        if (!scene->map.damaged)
            assert_same_blocks(scene, &after);
        rm_scene_free(scene);
    }
    ck_assert_int_gt(survived, 10);
    rm_scene_free(base);
    rm_scene_free(whole);
}

TEST_CASE(scene) {
    if (test_small())
        return;
    tcase_add_loop_test(tests, the_shutter_is_learnt, 0, 2);
    tcase_add_test(tests, a_failed_frame_changes_nothing_or_says_so);
}
