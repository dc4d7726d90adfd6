#include "compute/tracking/places.h"

#include "compute/solve/robust.h"
#include "compute/tracking/consensus.h"

#include <string.h>

/* All keyframes are ranked on every fourth corner, and this many are then matched on all. */
#define RANKING_STRIDE 4
#define SHORTLIST 6
/* Of the view's median depth. A larger difference between two tiles counts no more than this. */
#define UNLIKE_SHARE 0.15
/* Thumbnails that differ by more than this are of different places. */
#define MOST_UNLIKE 0.55
#define SHIFT_COUNT (TRACKING_SHIFTS * TRACKING_SHIFTS)

bool rm_place_describe(struct rm_task *task, const struct rm_depth_settings *settings,
                       const struct rm_rgbd *image, const struct rm_pyramid *pyramid,
                       struct rm_place *place) {
    const struct rm_sensor *camera = &image->camera;
    struct rm_buffer *scores = NULL;
    if (pyramid->count > 1 && pyramid->colors) {
        scores = rm_scratch(task, rm_pixel_count(camera), sizeof(float));
        RM_LAUNCH(task, "tracking_corners", rm_fusion_lanes(task, camera), RM_BUFFER(image->colors),
                  RM_INT(camera->width), RM_INT(camera->height), RM_BUFFER(scores));
    }
    struct tracking_place *host = rm_alloc(task, 1, sizeof *host);
    *place = (struct rm_place){*camera, rm_scratch(task, 1, sizeof *host), host, 0, 0};
    struct kernel_sensor sensor = rm_kernel_sensor(camera);
    RM_LAUNCH(task, "tracking_describe", rm_grid1(TRACKING_FEATURES + TRACKING_TILES, 16),
              RM_BUFFER(image->words), RM_BUFFER(scores), RM_BUFFER(pyramid->coarse),
              RM_VALUE(sensor), RM_FLOAT(rm_depth_step(settings)), RM_FLOAT(rm_lever(settings)),
              RM_BUFFER(place->buffer));
    rm_read(task, place->buffer, 0, host, sizeof *host);
    if (!rm_finish(task))
        return false;
    for (size_t i = 0; i < TRACKING_FEATURES; i++)
        place->feature_count += host->points[i][2] > 0;
    float depths[TRACKING_TILES];
    size_t count = 0;
    for (size_t i = 0; i < TRACKING_TILES; i++)
        if (host->thumbnail[i] > 0)
            depths[count++] = host->thumbnail[i];
    place->depth = count ? rm_median(depths, &count) : rm_lever(settings);
    return true;
}

static struct rm_buffer *upload_slots(struct rm_task *task, const struct rm_history *history,
                                      const uint32_t *keyframes, size_t count) {
    uint32_t *slots = rm_alloc(task, count, sizeof *slots);
    for (size_t i = 0; slots && i < count; i++)
        slots[i] = history->keyframes[keyframes[i]].slot;
    return rm_upload(task, slots, count, sizeof *slots);
}

/* Queues a read of [count, features / stride] matches. */
static const uint16_t *match_corners(struct rm_task *task, const struct rm_history *history,
                                     const struct rm_place *place, const uint32_t *keyframes,
                                     size_t count, int stride) {
    size_t features = TRACKING_FEATURES / stride;
    struct rm_buffer *matches = rm_scratch(task, count * features, sizeof(uint16_t));
    RM_LAUNCH(task, "tracking_match", rm_grid2(features, count, 36, 1), RM_BUFFER(place->buffer),
              RM_BUFFER(history->places), RM_BUFFER(upload_slots(task, history, keyframes, count)),
              RM_INT(stride), RM_BUFFER(matches));
    struct rm_array array;
    rm_fetch(task, matches, RM_UINT16, RM_SHAPE(count, features), &array);
    return array.data;
}

/* The places of the `wanted` highest scores, best first, and of equal ones the earliest. */
static size_t rank(const double *scores, size_t count, size_t wanted, size_t *best) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        size_t place = found;
        for (; place > 0 && scores[i] > scores[best[place - 1]]; place--)
            if (place < wanted)
                best[place] = best[place - 1];
        if (place < wanted)
            best[place] = i;
        found = RM_MIN(found + 1, wanted);
    }
    return found;
}

static size_t shortlist(struct rm_task *task, const struct rm_history *history,
                        const struct rm_place *place, const uint32_t *keyframes, size_t count,
                        uint32_t chosen[SHORTLIST]) {
    if (count <= SHORTLIST) {
        memcpy(chosen, keyframes, count * sizeof *keyframes);
        return count;
    }
    const size_t features = TRACKING_FEATURES / RANKING_STRIDE;
    const uint16_t *matches = match_corners(task, history, place, keyframes, count, RANKING_STRIDE);
    double *scores = rm_alloc_zeroed(task, count, sizeof *scores);
    if (!rm_finish(task))
        return 0;
    for (size_t i = 0; i < count * features; i++)
        scores[i / features] += matches[i] != TRACKING_NO_MATCH;
    size_t best[SHORTLIST], found = rank(scores, count, SHORTLIST, best);
    for (size_t i = 0; i < found; i++)
        chosen[i] = keyframes[best[i]];
    return found;
}

static struct rm_vec3 point_of(const float point[3]) {
    return (struct rm_vec3){point[0], point[1], point[2]};
}

/* A corner that several match is kept only for the first. */
static size_t pair_corners(const struct tracking_place *own, const float (*points)[3],
                           const uint16_t *matches, struct rm_point_pair *pairs) {
    bool taken[TRACKING_FEATURES] = {0};
    size_t count = 0;
    for (size_t i = 0; i < TRACKING_FEATURES; i++)
        if (matches[i] != TRACKING_NO_MATCH && !taken[matches[i]]) {
            taken[matches[i]] = true;
            pairs[count++] =
                (struct rm_point_pair){point_of(own->points[i]), point_of(points[matches[i]])};
        }
    return count;
}

size_t rm_places_by_corners(struct rm_task *task, const struct rm_history *history,
                            const struct rm_place *place, const uint32_t *keyframes, size_t count,
                            size_t wanted, struct rm_suggestion *suggestions) {
    if (place->feature_count < RM_LEAST_CONSENSUS || !count || !wanted)
        return 0;
    uint32_t chosen[SHORTLIST] = {0};
    count = shortlist(task, history, place, keyframes, count, chosen);
    const uint16_t *matches = match_corners(task, history, place, chosen, count, 1);
    float(*points)[TRACKING_FEATURES][3] = rm_alloc(task, count, sizeof *points);
    struct rm_point_pair *pairs = rm_alloc(task, count * TRACKING_FEATURES, sizeof *pairs);
    if (!points)
        return 0;
    for (size_t i = 0; i < count; i++)
        rm_read(task, history->places,
                history->keyframes[chosen[i]].slot * sizeof(struct tracking_place) +
                    offsetof(struct tracking_place, points),
                points[i], sizeof *points);
    if (!rm_finish(task))
        return 0;
    struct rm_suggestion all[SHORTLIST];
    double scores[SHORTLIST];
    for (size_t i = 0; i < count; i++) {
        struct rm_point_pair *own = pairs + i * TRACKING_FEATURES;
        size_t paired = pair_corners(place->host, points[i], matches + i * TRACKING_FEATURES, own);
        all[i] = (struct rm_suggestion){.keyframe = chosen[i], .pairs = own};
        all[i].pair_count = rm_consensus(&place->camera, own, paired, &all[i].keyframe_from_camera);
        scores[i] = (double)all[i].pair_count;
    }
    size_t best[SHORTLIST], ranked = rank(scores, count, RM_MIN(wanted, SHORTLIST), best),
                            found = 0;
    for (; found < ranked && all[best[found]].pair_count >= RM_LEAST_CONSENSUS; found++)
        suggestions[found] = all[best[found]];
    return found;
}

size_t rm_places_by_shape(struct rm_task *task, const struct rm_history *history,
                          const struct rm_place *place, const uint32_t *keyframes, size_t count,
                          size_t wanted, struct rm_suggestion *suggestions) {
    if (!count || !wanted)
        return 0;
    struct rm_buffer *buffer = rm_scratch(task, count * SHIFT_COUNT, sizeof(float));
    RM_LAUNCH(task, "tracking_compare", rm_grid2(SHIFT_COUNT, count, 64, 1),
              RM_BUFFER(place->buffer), RM_BUFFER(history->places),
              RM_BUFFER(upload_slots(task, history, keyframes, count)),
              RM_FLOAT(UNLIKE_SHARE * place->depth), RM_BUFFER(buffer));
    struct rm_array array;
    rm_fetch(task, buffer, RM_FLOAT32, RM_SHAPE(count, SHIFT_COUNT), &array);
    double *scores = rm_alloc(task, count, sizeof *scores);
    int *shifts = rm_alloc_zeroed(task, count, sizeof *shifts);
    if (!rm_finish(task))
        return 0;
    for (size_t i = 0; i < count; i++) {
        const float *differences = (const float *)array.data + i * SHIFT_COUNT;
        for (int shift = 1; shift < SHIFT_COUNT; shift++)
            shifts[i] = differences[shift] < differences[shifts[i]] ? shift : shifts[i];
        scores[i] = -differences[shifts[i]];
    }
    struct rm_sensor tiles =
        rm_sensor_resized(&place->camera, TRACKING_THUMBNAIL_WIDTH, TRACKING_THUMBNAIL_HEIGHT);
    size_t best[RM_MAX_RECOVERY_TRIES], ranked = rank(scores, count, wanted, best), found = 0;
    for (; found < ranked && -scores[best[found]] <= MOST_UNLIKE; found++) {
        int dx = 2 * (shifts[best[found]] % TRACKING_SHIFTS - TRACKING_SHIFTS / 2);
        int dy = 2 * (shifts[best[found]] / TRACKING_SHIFTS - TRACKING_SHIFTS / 2);
        suggestions[found] = (struct rm_suggestion){
            .keyframe = keyframes[best[found]],
            .keyframe_from_camera =
                rm_mat4_rotation((struct rm_vec3){-atan(dy / tiles.fy), atan(dx / tiles.fx), 0})};
    }
    return found;
}
