#include "compute/registration/sweep.h"

#include "compute/geometry/pose.h"
#include "compute/registration/shifts.h"
#include "compute/runtime/slice.h"

#include <stdlib.h>

/* Neighbouring rotations move the body's points this far. */
#define ROTATION_STEP_PIXELS 2.0
#define FINEST_STEP_DEGREES 5
#define COARSEST_STEP_DEGREES 25
#define MOST_ROTATIONS 40000
/* From here on, a cube of rotation vectors is larger than all rotations. */
#define ANY_ORIENTATION_DEGREES 120
#define MOST_SHIFT_PIXELS 96
#define PEAKS_A_ROTATION 3
#define PEAKS_APART_PIXELS 3
/* Bounds the memory of a slice's maps. */
#define MOST_MAP_CELLS (1 << 22)

int rm_sweep_reach(const struct rm_search_range *range, double pixel_mm) {
    /* An oblique view sees a cube's diagonal, though few poses lie in its corners. */
    return (int)fmin(floor(1.2 * range->mm / pixel_mm) + 1, MOST_SHIFT_PIXELS);
}

static size_t rotation_count(const struct rm_level *level, const struct rm_search_range *range) {
    const struct rm_body_extent *extent = &level->extent;
    double variances[3], total = 0;
    for (int axis = 0; axis < 3; axis++) {
        struct rm_vec3 side = rm_vec3_subtract(extent->points[1 << axis], extent->points[0]);
        variances[axis] = rm_vec3_dot(side, side) / 4;
        total += variances[axis];
    }
    double count = range->degrees < ANY_ORIENTATION_DEGREES ? pow(2 * rm_radians(range->degrees), 3)
                                                            : 8 * M_PI * M_PI;
    for (int axis = 0; axis < 3; axis++)
        count /= fmin(ROTATION_STEP_PIXELS * level->pixel_mm / sqrt(total - variances[axis]),
                      rm_radians(COARSEST_STEP_DEGREES));
    count = fmin(count, pow(2 * range->degrees / FINEST_STEP_DEGREES, 3));
    return 1 + (size_t)fmin(count, MOST_ROTATIONS);
}

/* Number 0 is no rotation. The others follow an additive recurrence, which fills a cube more evenly
 * than random points do: its steps are the inverse powers of the root of x^4 = x + 1. */
static struct rm_mat4 rotation_at(const struct rm_search_range *range, size_t index) {
    if (index == 0)
        return rm_mat4_identity();
    uint64_t scrambled = (range->seed + 1) * 0x9E3779B97F4A7C15;
    double at[3];
    for (int axis = 0; axis < 3; axis++) {
        double offset = ldexp((double)(scrambled >> (20 * axis) & 0xFFFFF), -20);
        at[axis] = fmod(offset + (double)index * pow(1.2207440846057595, -1 - axis), 1);
    }
    if (range->degrees < ANY_ORIENTATION_DEGREES)
        return rm_mat4_rotation(
            rm_vec3_scale((struct rm_vec3){at[0] - 0.5, at[1] - 0.5, at[2] - 0.5},
                          2 * rm_radians(range->degrees)));
    /* Shoemake's map from the cube to unit quaternions keeps the density even. */
    double one = sqrt(1 - at[0]), two = sqrt(at[0]);
    return rm_mat4_from_pose7(
        (const double[7]){0, 0, 0, one * sin(2 * M_PI * at[1]), one * cos(2 * M_PI * at[1]),
                          two * sin(2 * M_PI * at[2]), two * cos(2 * M_PI * at[2])});
}

static void to_floats(struct rm_vec3 vector, float floats[3]) {
    floats[0] = (float)vector.x;
    floats[1] = (float)vector.y;
    floats[2] = (float)vector.z;
}

static struct registration_sight sight_of(const struct rm_view *view, struct rm_vec3 center) {
    struct rm_mat4 P = rm_view_projection(view);
    struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
    struct rm_vec3 pixel = rm_view_pixel(view, center);
    struct registration_sight sight = {.shift_from_translation[2][3] = (float)pixel.z};
    for (int i = 0; i < 3; i++) {
        sight.shift_from_translation[0][i] = (float)(P.m[0][i] - pixel.x * P.m[2][i]);
        sight.shift_from_translation[1][i] = (float)(P.m[1][i] - pixel.y * P.m[2][i]);
        sight.shift_from_translation[2][i] = (float)P.m[2][i];
    }
    for (int axis = 0; axis < 2; axis++)
        to_floats(rm_vec3_scale(rm_mat4_column(&world_from_image, axis), pixel.z),
                  sight.across[axis]);
    to_floats(rm_view_ray(view, center), sight.along);
    struct rm_vec3 source = rm_mat4_column(&world_from_image, 3);
    sight.divergence =
        view->parallel ? 0 : (float)(1 / rm_vec3_length(rm_vec3_subtract(center, source)));
    return sight;
}

static struct rm_vec3 translation_of(const struct registration_peak *peak) {
    return (struct rm_vec3){peak->translation[0], peak->translation[1], peak->translation[2]};
}

/* Takes a rotation's best few peaks that lie apart, and gives how many. Spoils the scores. */
static size_t take_peaks(const struct rm_mat4 *turned, struct registration_peak *peaks,
                         size_t count, double apart_mm, struct rm_candidate *candidates) {
    for (size_t taken = 0; taken < PEAKS_A_ROTATION; taken++) {
        const struct registration_peak *best = peaks;
        for (size_t i = 1; i < count; i++)
            best = peaks[i].score > best->score ? &peaks[i] : best;
        if (!(best->score > 0))
            return taken;
        struct rm_vec3 translation = translation_of(best);
        struct rm_mat4 shift = rm_mat4_translation(translation);
        candidates[taken] = (struct rm_candidate){rm_mat4_multiply(&shift, turned), best->score};
        for (size_t i = 0; i < count; i++)
            if (rm_vec3_length(rm_vec3_subtract(translation_of(&peaks[i]), translation)) < apart_mm)
                peaks[i].score = 0;
    }
    return PEAKS_A_ROTATION;
}

struct sweep {
    struct rm_level *level;
    const struct rm_buffer *sights;
    int reach;
    double reach_mm;
    struct rm_candidate *candidates;
    size_t count;
};

static bool sweep_poses(struct rm_task *task, struct sweep *sweep, const struct rm_mat4 *poses,
                        size_t count) {
    struct rm_level *level = sweep->level;
    struct rm_shift_maps maps;
    rm_shift_maps_make(task, count, level->count, sweep->reach, &maps);
    struct rm_level_batch batch = {poses, count, 1, sweep->reach, REGISTRATION_TILE, NULL};
    for (size_t view = 0; view < level->count; view++) {
        struct rm_edge_stack renders;
        if (!rm_level_render(task, level, view, &batch, &renders))
            return false;
        rm_shift_scores(task, &renders, &level->views[view].xray, 0, 1 / level->side, &maps, view);
    }
    size_t rows = 2 * (size_t)sweep->reach + 1, each = level->count * rows;
    struct registration_peak *peaks = rm_alloc(task, count * each, sizeof *peaks);
    struct rm_buffer *found = rm_scratch(task, count * each, sizeof *peaks);
    RM_LAUNCH(task, "registration_peaks", rm_grid3(rows, level->count, count, 16, 1),
              RM_BUFFER(maps.scores), RM_VALUE(maps.map), RM_BUFFER(sweep->sights),
              RM_FLOAT(sweep->reach_mm), RM_FLOAT(level->pixel_mm * 0.7), RM_BUFFER(found));
    if (!rm_read(task, found, 0, peaks, rm_buffer_size(found)) || !rm_finish(task))
        return false;
    for (size_t i = 0; i < count; i++)
        sweep->count +=
            take_peaks(&poses[i], peaks + i * each, each, PEAKS_APART_PIXELS * level->pixel_mm,
                       sweep->candidates + sweep->count);
    return true;
}

bool rm_sweep(struct rm_task *task, struct rm_level *level, const struct rm_mat4 *start,
              struct rm_vec3 pivot, const struct rm_search_range *range,
              struct rm_candidate **candidates, size_t *count) {
    size_t rotations = rotation_count(level, range);
    struct registration_sight *sights = rm_alloc(task, level->count, sizeof *sights);
    struct sweep sweep = {.level = level,
                          .reach = rm_sweep_reach(range, level->pixel_mm),
                          .candidates = rm_alloc(task, 1 + rotations * PEAKS_A_ROTATION,
                                                 sizeof(struct rm_candidate))};
    if (!sweep.candidates)
        return false;
    sweep.reach_mm = fmin(range->mm, sweep.reach * level->pixel_mm) + level->pixel_mm / 2;
    pivot = rm_mat4_point(start, pivot);
    for (size_t i = 0; i < level->count; i++)
        sights[i] = sight_of(&level->views[i].view, pivot);
    sweep.sights = rm_upload(task, sights, level->count, sizeof *sights);
    size_t map_cells = level->count * (size_t)pow(2 * sweep.reach + 1, 2);
    size_t size = RM_MIN(rm_level_slice(task, level), rm_divide_up(MOST_MAP_CELLS, map_cells));
    struct rm_work work = {.progress_from = level->progress, .progress_to = level->progress};
    for (struct rm_slice slice = rm_slices(rotations, size, work); rm_next_slice(task, &slice);) {
        struct rm_mark mark = rm_mark_of(task);
        struct rm_mat4 *poses = rm_alloc(task, slice.count, sizeof *poses);
        for (size_t i = 0; poses && i < slice.count; i++) {
            struct rm_mat4 rotation = rotation_at(range, slice.first + i);
            poses[i] = rm_pose_turned(start, &rotation, pivot);
        }
        if (poses)
            sweep_poses(task, &sweep, poses, slice.count);
        rm_release_since(task, mark);
    }
    *candidates = sweep.candidates;
    *count = sweep.count;
    return rm_ok(task);
}
