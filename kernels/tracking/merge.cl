/* A keyframe's image: begun from one frame, and improved by those that follow. */
#include "kernels/tracking/pixel.h"

/* Another image, and where it was taken from. */
struct other_view {
    global const int *words;
    struct kernel_sensor camera;
    struct kernel_affine from_own;
    struct kernel_twist sweep; /* its camera's motion from the first row to the last */
    float depth_step;
};

struct sighting {
    struct pixels pixel;
    ints at, word; /* of the nearest pixel; the word is 0 outside the image */
    floats depth;  /* of that pixel's surface, in steps, along the ray that asked; 0 for none */
};

/* The next pixel towards `offset`, within a side of that size. */
INLINE ints neighbour(ints pixel, floats offset, int size) {
    return clamp(pixel + to_ints(copysign((floats)1, offset)), (ints)0, (ints)(size - 1));
}

/* The nearest pixel's depth would turn a slope into stairs, so it is carried on towards the next.
 */
INLINE floats rise_towards(global const int *words, ints at, floats own, floats share) {
    floats rise = to_floats(depth_code(gather_ints(words, at))) - own;
    return fabs(rise) < SAME_SURFACE * own ? rise * fabs(share) : (floats)0;
}

/* What the other view has where it would see the points `depth` steps along rays of this one. */
INLINE struct sighting look_up(const struct other_view *view, struct vectors rays, floats depth) {
    const struct kernel_sensor *camera = &view->camera;
    const float *m = view->from_own.m;
    struct vectors direction = wide_turned(&view->from_own, rays);
    floats metres = depth * view->depth_step;
    struct vectors point = {m[3] + direction.x * metres, m[7] + direction.y * metres,
                            m[11] + direction.z * metres};
    floats time = row_time(camera, point.y / point.z * camera->fy + camera->cy);
    point = wide_swept(&view->sweep, fabs(time) < 1 ? -time : (floats)0, point);
    struct sighting seen = {.pixel = pinhole_nearest_pixels(camera, point)};
    const struct pixels *pixel = &seen.pixel;
    seen.at = pixel->y * camera->width + pixel->x;
    seen.word = pixel->inside ? gather_ints(view->words, seen.at) : (ints)0;
    ints across = neighbour(pixel->x, pixel->off_x, camera->width) - pixel->x;
    ints down = neighbour(pixel->y, pixel->off_y, camera->height) - pixel->y;
    floats own = to_floats(depth_code(seen.word));
    floats surface = own + rise_towards(view->words, seen.at + across, own, pixel->off_x) +
                     rise_towards(view->words, seen.at + down * camera->width, own, pixel->off_y);
    floats along = depth + (surface - point.z * (1 / view->depth_step)) / direction.z;
    seen.depth = have_depth(seen.word) && direction.z > 0 && along > 0 ? along : (floats)0;
    return seen;
}

/* How far two depths of one surface may differ, in steps. */
INLINE floats tolerance(const struct kernel_sensor *camera, floats depth, float depth_step) {
    floats metres = depth * depth_step, pixel_size = metres * (1 / camera->fx);
    return sqrt(sensor_variance(camera, metres) + 0.1f * pixel_size * pixel_size) *
           (4 / depth_step);
}

/* The other view's surface on the rays, found by following its depths from a first guess. */
INLINE struct sighting find_surface(const struct other_view *view, struct vectors rays,
                                    floats guess) {
    struct sighting seen;
    for (int i = 0; i < 2; i++) {
        seen = look_up(view, rays, guess);
        floats asked = guess;
        guess = seen.depth;
        seen.depth =
            asked > 0 && fabs(guess - asked) < 0.005f * asked && guess <= TRACKING_DEPTH_STEPS
                ? guess
                : (floats)0;
    }
    return seen;
}

/* Doubt rises by CONTRADICTED and falls by 1. At REPLACED the pixel takes the frame's reading, and
 * must be confirmed for some frames before it is tracked on again. */
#define CONTRADICTED 3
#define REPLACED 18
#define PROBATION 12
#define MAX_READINGS 32

/* A keyframe's next image: each depth is averaged with the frame's, holes are filled, and what
 * frames keep contradicting is replaced. */
kernel void tracking_merge(global const int *words, global const int *colors,
                           struct kernel_sensor camera, global const int *frame_words,
                           global const int *frame_colors, struct kernel_sensor frame_camera,
                           struct kernel_affine frame_from_keyframe, struct kernel_twist sweep,
                           float depth_step, float usual_depth, global int *new_words,
                           global int *new_colors) {
    int x = get_global_id(0) * LANES, y = get_global_id(1), width = camera.width;
    if (x >= width || y >= camera.height)
        return;
    struct other_view frame = {frame_words, frame_camera, frame_from_keyframe, sweep, depth_step};
    struct vectors rays = pinhole_points(&camera, x + LANE_NUMBERS, (ints)y, 1);
    ints old = load_words(words + y * width, x, 0, width), count = reading_count(old),
         doubt = doubt_of(old);
    ints color = new_colors ? load_words(colors + y * width, x, 0, width) : (ints)0;
    floats depth = to_floats(depth_code(old));
    struct sighting seen =
        look_up(&frame, rays, old != 0 ? depth : (floats)(usual_depth / depth_step));
    ints is_far = depth_code(seen.word) == TRACKING_FAR;
    ints agrees = have_depth(old) && seen.depth > 0 &&
                  fabs(seen.depth - depth) < tolerance(&frame_camera, depth, depth_step);
    ints word =
        select(old,
               depth_words(depth + (seen.depth - depth) / to_floats(count + 1),
                           count < MAX_READINGS ? count + 1 : count, doubt > 0 ? doubt - 1 : doubt),
               agrees);
    word |= doubt > 1 ? old & MOVER_BIT : (ints)0;
    word = select(word, (ints)TRACKING_FAR, select(is_far, (ints)0, have_depth(old)));
    ints differs = select(select(seen.depth > 0, have_depth(old), is_far), (ints)0, agrees);
    if (any_lane(differs)) {
        struct sighting found = find_surface(&frame, rays, seen.depth);
        ints is_found = found.depth > 0;
        /* A nearer reading that is on another ray only hides the pixel. */
        ints contradicts = select(is_found && found.depth<depth, differs, seen.depth> depth);
        contradicts = differs && old != 0 && select(contradicts, differs, is_far);
        ints is_replaced = contradicts && doubt + CONTRADICTED >= REPLACED;
        ints fresh = depth_words(found.depth, 1, old != 0 ? (ints)PROBATION : (ints)0);
        fresh |= old != 0 && found.depth < depth ? (ints)MOVER_BIT : (ints)0;
        ints has_left = select(seen.depth > (1 - SAME_SURFACE) * depth, is_far, is_far);
        word = select(word, (old + (CONTRADICTED << 24)) | (has_left ? (ints)MOVER_BIT : (ints)0),
                      contradicts);
        word = select(word, is_far ? (ints)TRACKING_FAR : (ints)0, is_replaced);
        word = select(word, fresh, is_found && select(is_replaced, differs, old == 0));
        ints paint = frame_colors ? gather_ints(frame_colors, found.at) : (ints)0;
        paint = paint != 0 ? (paint & 0xffffff) | TRACKING_PAINT_ONLY << 24 : paint;
        color = select(color, paint, is_replaced && is_found);
    }
    store_words(word, new_words + y * width, x, width);
    if (new_colors)
        store_words(color, new_colors + y * width, x, width);
}

INLINE ints colors_between(global const int *colors, const struct kernel_sensor *camera,
                           const struct pixels *pixel) {
    struct color_sum sum = {0, 0, 0, 0};
    for (int i = 0; i < 4; i++) {
        ints x = i & 1 ? neighbour(pixel->x, pixel->off_x, camera->width) : pixel->x;
        ints y = i >> 1 ? neighbour(pixel->y, pixel->off_y, camera->height) : pixel->y;
        ints at = y * camera->width + x;
        add_color(&sum, gather_ints(colors, at),
                  (i & 1 ? fabs(pixel->off_x) : 1 - fabs(pixel->off_x)) *
                      (i >> 1 ? fabs(pixel->off_y) : 1 - fabs(pixel->off_y)));
    }
    return pixel->inside ? mean_color(&sum, 0.5f) : (ints)0;
}

/* A keyframe's first image: the frame's, with its rolling shutter undone. Unless `old_words` is
 * null, what moves in the keyframe before, or stands where that saw through, starts in doubt. */
kernel void tracking_begin(global const int *frame_words, global const int *frame_colors,
                           struct kernel_sensor camera, struct kernel_twist sweep,
                           global const int *old_words, struct kernel_sensor old_camera,
                           struct kernel_affine old_from_frame, float depth_step, float usual_depth,
                           global int *words, global int *colors) {
    int x = get_global_id(0) * LANES, y = get_global_id(1), width = camera.width;
    if (x >= width || y >= camera.height)
        return;
    struct other_view frame = {
        frame_words, camera, {{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0}}, sweep, depth_step};
    struct vectors rays = pinhole_points(&camera, x + LANE_NUMBERS, (ints)y, 1);
    ints own = load_words(frame_words + y * width, x, 0, width), doubt = 0;
    struct sighting seen =
        look_up(&frame, rays,
                have_depth(own) ? to_floats(depth_code(own)) : (floats)(usual_depth / depth_step));
    if (colors)
        store_words(colors_between(frame_colors, &camera, &seen.pixel), colors + y * width, x,
                    width);
    if (old_words) {
        struct other_view old = {old_words, old_camera, old_from_frame, {{0}}, depth_step};
        struct sighting before = look_up(&old, rays, seen.depth);
        floats beyond = (before.depth - seen.depth) / tolerance(&camera, seen.depth, depth_step);
        doubt =
            beyond > 2 ? (ints)(TRACKING_MOVING + 2) : min(doubt_of(before.word), (ints)PROBATION);
        doubt |= beyond > 2 ? (ints)0x80 : before.word >> 24 & 0x80;
        doubt = before.depth > 0 && beyond > -2 ? doubt : (ints)0;
    }
    ints none = depth_code(seen.word) == TRACKING_FAR ? seen.word : (ints)0;
    store_words(seen.depth > 0 ? depth_words(seen.depth, 1, doubt) : none, words + y * width, x,
                width);
}
