#include "compute/tracking/loops.h"

#include "compute/tracking/consensus.h"
#include "compute/tracking/keyframes.h"

/* Every verified pose has this share of the frame on the keyframe. */
#define LEAST_OVERLAP 0.25
/* Witnesses. Corners must still agree after the alignment. Without corners, the pictures' slopes
 * must correlate. Without colour, there must be things besides large planes, which fit at any
 * corner of any room, and those things must agree. */
#define CORNERS_AGREEING 0.7
#define WITNESS_CORRELATION 0.7
#define LEAST_DETAIL 0.04
/* Rooms have many things of about one shape. So a point of them that disagrees cancels this many
 * that agree, and hardly any of the keyframe may be seen through. */
#define DISAGREEING_WEIGHT 4
#define MOST_SEEN_THROUGH_BY_SHAPE 0.01
/* Radians. An alignment that ends this near to its prediction is borne out by that. */
#define AS_PREDICTED 0.04
/* Views further apart than this share too little, by rm_view_gap. */
#define NEIGHBOUR_GAP 0.5
/* Keyframes that are more links apart than this close a loop. */
#define LOOP_HOPS 6
/* The most that tracking is believed to drift, in radians: a fixed part, and a part for each link.
 */
#define DRIFT 0.1
#define DRIFT_A_LINK 0.01
/* Radians that the camera may move in a frame whose view leaves the motion free. */
#define UNSEEN_MOTION 0.1

static size_t thumbnail_points(const struct rm_place *place, struct rm_vec3 *points) {
    const struct rm_sensor *camera = &place->camera;
    size_t count = 0;
    for (int tile = 0; tile < TRACKING_TILES; tile++) {
        double depth = place->host->thumbnail[tile];
        int x = (2 * (tile % TRACKING_THUMBNAIL_WIDTH) + 1) * camera->width /
                (2 * TRACKING_THUMBNAIL_WIDTH);
        int y = (2 * (tile / TRACKING_THUMBNAIL_WIDTH) + 1) * camera->height /
                (2 * TRACKING_THUMBNAIL_HEIGHT);
        if (depth > 0)
            points[count++] = rm_vec3_scale(
                (struct rm_vec3){(x - camera->cx) / camera->fx, (y - camera->cy) / camera->fy, 1},
                depth);
    }
    return count;
}

static bool detail_agrees(struct rm_task *task, struct rm_tracking *tracking,
                          const struct rm_placing *attempt) {
    if (attempt->match.seen_through > MOST_SEEN_THROUGH_BY_SHAPE * attempt->match.overlap)
        return false;
    const struct rm_rgbd *image = &tracking->history->keyframes[attempt->link.from].image;
    const struct rm_place *place = rm_tracking_place(task, tracking);
    struct rm_array words;
    rm_fetch(task, image->words, RM_UINT32, RM_SHAPE(rm_pixel_count(&image->camera)), &words);
    if (!rm_finish(task))
        return false;
    struct rm_vec3 points[TRACKING_TILES];
    size_t count = thumbnail_points(place, points), agreeing = 0, met = 0;
    for (size_t i = rm_remove_planes(&place->camera, points, count); i-- > 0;) {
        struct rm_projection seen;
        if (!rm_sensor_project(&image->camera, INFINITY,
                               rm_mat4_point(&attempt->link.from_from_to, points[i]), &seen) ||
            !rm_sensor_contains(&image->camera, seen.u, seen.v))
            continue;
        size_t at = (size_t)floor(seen.v + 0.5) * image->camera.width + (size_t)floor(seen.u + 0.5);
        double depth = (((const uint32_t *)words.data)[at] & 0xffff) *
                       rm_depth_step(&tracking->settings->depth);
        met += depth > 0;
        agreeing += fabs(depth - seen.depth) <
                    4 * rm_sensor_deviation(&place->camera, depth) + 0.015 * depth;
    }
    rm_free(task, words.data);
    return (double)agreeing - DISAGREEING_WEIGHT * (double)(met - agreeing) >=
           fmax(LEAST_DETAIL * (double)count, 12);
}

static bool is_convincing(const struct rm_tracking *tracking, const struct rm_placing *attempt) {
    return attempt->loss == RM_NOT_LOST && attempt->fit >= 0 && attempt->overlap >= LEAST_OVERLAP &&
           attempt->match.seen_through <= RM_MOST_SEEN_THROUGH * attempt->match.overlap &&
           rm_placing_is_usual(tracking, attempt, RM_CONVINCING);
}

bool rm_is_verified(struct rm_task *task, struct rm_tracking *tracking,
                    const struct rm_placing *attempt, const struct rm_suggestion *suggestion) {
    if (!is_convincing(tracking, attempt))
        return false;
    if (suggestion && suggestion->pair_count)
        return rm_pairs_agreeing(&tracking->image.camera, suggestion->pairs, suggestion->pair_count,
                                 &attempt->link.from_from_to) >=
               fmax(RM_LEAST_CONSENSUS, CORNERS_AGREEING * (double)suggestion->pair_count);
    return (attempt->has_color && attempt->match.correlation >= WITNESS_CORRELATION) ||
           detail_agrees(task, tracking, attempt);
}

/* One pass from far away may end short of the pose, so a promising one is run again. */
static struct rm_placing attempt_twice(struct rm_task *task, struct rm_tracking *tracking,
                                       uint32_t keyframe, const struct rm_mat4 *start) {
    struct rm_placing attempt = rm_place_on(task, tracking, keyframe, start);
    double moved = rm_motion_size(start, &attempt.link.from_from_to,
                                  tracking->history->keyframes[keyframe].depth);
    if (moved < AS_PREDICTED || attempt.loss == RM_FEW_MATCHES)
        return attempt;
    return rm_place_on(task, tracking, keyframe, &attempt.link.from_from_to);
}

bool rm_revisit(struct rm_task *task, struct rm_tracking *tracking, uint32_t keyframe,
                const struct rm_mat4 *part_from_camera, struct rm_placing *found) {
    struct rm_mat4 start =
        rm_pose_between(&tracking->history->graph.nodes[keyframe].pose, part_from_camera);
    *found = attempt_twice(task, tracking, keyframe, &start);
    double moved = rm_motion_size(&start, &found->link.from_from_to,
                                  tracking->history->keyframes[keyframe].depth);
    return moved < AS_PREDICTED ? is_convincing(tracking, found)
                                : rm_is_verified(task, tracking, found, NULL);
}

/* Where the frame is thought to be, if anywhere, and how far the graph leads from there. */
struct belief {
    uint32_t part;
    struct rm_mat4 pose;
    const struct rm_graph_route *routes;
};

/* Whether drift could explain that the frame is at `pose` instead, give or take `slack` radians. */
static bool is_plausible(const struct rm_history *history, const struct belief *belief,
                         uint32_t keyframe, const struct rm_mat4 *pose, double slack) {
    if (!belief || history->keyframes[keyframe].part != belief->part)
        return true;
    struct rm_graph_route route = belief->routes[keyframe];
    /* Given poses tie keyframes together without links. */
    double turn = route.hops == RM_NO_NODE ? 2 * DRIFT : DRIFT + DRIFT_A_LINK * route.hops;
    double depth = history->keyframes[keyframe].depth;
    struct rm_mat4 change = rm_pose_between(&belief->pose, pose);
    return rm_vec3_length(rm_pose_log(&change).angular) <= turn + slack &&
           rm_vec3_length(rm_mat4_column(&change, 3)) <=
               (2 * DRIFT + slack) * depth + DRIFT * route.length;
}

/* A part that began for want of structure has gone on in the coordinates of the one before. Unless
 * the camera has been lost in another way since that keyframe, those still say roughly where it is.
 */
static bool is_within_reach(const struct rm_history *history, const struct belief *belief,
                            uint32_t keyframe, const struct rm_mat4 *pose) {
    if (!belief || history->keyframes[keyframe].part == belief->part)
        return true;
    double slack = DRIFT, length = 0;
    for (size_t i = history->keyframes[keyframe].frame; i < history->frame_count; i++) {
        enum rm_loss loss = history->records[i].loss;
        if (loss != RM_NOT_LOST && loss != RM_NEW_PART && loss != RM_DEGENERATE)
            return true;
        slack += loss == RM_DEGENERATE ? UNSEEN_MOTION : 0;
    }
    const struct rm_pose_node *nodes = history->graph.nodes;
    for (size_t i = keyframe + 1; i < rm_keyframe_count(history); i++)
        length += rm_vec3_length(rm_vec3_subtract(rm_mat4_column(&nodes[i].pose, 3),
                                                  rm_mat4_column(&nodes[i - 1].pose, 3)));
    struct rm_mat4 change = rm_pose_between(&belief->pose, pose);
    return rm_vec3_length(rm_pose_log(&change).angular) <=
               slack + DRIFT_A_LINK * length / history->keyframes[keyframe].depth &&
           rm_vec3_length(rm_mat4_column(&change, 3)) <=
               2 * slack * history->keyframes[keyframe].depth + DRIFT * length;
}

static bool try_suggestion(struct rm_task *task, struct rm_tracking *tracking,
                           const struct belief *belief, const struct rm_suggestion *suggestion,
                           struct rm_placing *found) {
    const struct rm_history *history = tracking->history;
    struct rm_mat4 pose = rm_mat4_multiply(&history->graph.nodes[suggestion->keyframe].pose,
                                           &suggestion->keyframe_from_camera);
    if (!is_plausible(history, belief, suggestion->keyframe, &pose, AS_PREDICTED * 4))
        return false;
    *found = attempt_twice(task, tracking, suggestion->keyframe, &suggestion->keyframe_from_camera);
    pose = rm_history_link_pose(history, &found->link);
    return is_plausible(history, belief, suggestion->keyframe, &pose, 0) &&
           (suggestion->pair_count ||
            is_within_reach(history, belief, suggestion->keyframe, &pose)) &&
           rm_is_verified(task, tracking, found, suggestion);
}

/* Two poses in one part that are both verified, and differ, show a place that repeats. */
static bool are_rivals(const struct rm_history *history, const struct rm_placing *a,
                       const struct rm_placing *b) {
    struct rm_mat4 first = rm_history_link_pose(history, &a->link),
                   second = rm_history_link_pose(history, &b->link);
    const struct rm_keyframe *keyframe = &history->keyframes[a->link.from];
    return keyframe->part == history->keyframes[b->link.from].part &&
           rm_motion_size(&first, &second, keyframe->depth) > 2 * DRIFT;
}

/* The best verified pose that the frame's looks suggest among those keyframes, unless it has a
 * rival. Of two parts, the older wins. */
static bool recognize(struct rm_task *task, struct rm_tracking *tracking,
                      const struct belief *belief, const uint32_t *keyframes, size_t count,
                      struct rm_placing *found) {
    const struct rm_history *history = tracking->history;
    const struct rm_place *place = count ? rm_tracking_place(task, tracking) : NULL;
    if (!place)
        return false;
    struct rm_suggestion suggestions[RM_MAX_RECOVERY_TRIES];
    size_t tries = tracking->settings->recovery_tries;
    size_t suggested =
        tracking->settings->tracks_color
            ? rm_places_by_corners(task, history, place, keyframes, count, tries, suggestions)
            : 0;
    if (!suggested)
        suggested = rm_places_by_shape(task, history, place, keyframes, count,
                                       belief && place->feature_count ? RM_MIN(tries, 1) : tries,
                                       suggestions);
    bool is_found = false;
    for (size_t i = 0; i < suggested && rm_ok(task); i++) {
        const struct rm_suggestion *next = &suggestions[i];
        struct rm_placing other = {
            .link = {.from = next->keyframe, .from_from_to = next->keyframe_from_camera}};
        bool is_older = is_found && history->keyframes[next->keyframe].part <
                                        history->keyframes[found->link.from].part;
        if ((is_found && !is_older && !are_rivals(history, found, &other)) ||
            !try_suggestion(task, tracking, belief, next, &other))
            continue;
        if (is_found && are_rivals(history, found, &other))
            return false;
        if (!is_found || is_older)
            *found = other;
        is_found = true;
    }
    return is_found;
}

static bool can_be_tracked_on(const struct rm_keyframe *keyframe) {
    return !rm_sensor_measures_range(&keyframe->image.camera);
}

bool rm_relocalize(struct rm_task *task, struct rm_tracking *tracking, struct rm_placing *found) {
    const struct rm_history *history = tracking->history;
    uint32_t *keyframes = rm_alloc(task, rm_keyframe_count(history), sizeof *keyframes);
    size_t count = 0;
    for (uint32_t i = 0; keyframes && i < rm_keyframe_count(history); i++)
        if (can_be_tracked_on(&history->keyframes[i]))
            keyframes[count++] = i;
    return recognize(task, tracking, NULL, keyframes, count, found);
}

/* The keyframe of the belief's part whose view is nearest, of those that are that many links away.
 */
static uint32_t neighbour(const struct rm_history *history, const struct belief *belief,
                          uint32_t least_hops, uint32_t most_hops) {
    uint32_t nearest = RM_NO_NODE;
    double least = NEIGHBOUR_GAP;
    for (uint32_t i = 0; i < rm_keyframe_count(history); i++) {
        uint32_t hops = belief->routes[i].hops;
        if (hops < least_hops || hops > most_hops || history->keyframes[i].part != belief->part ||
            !can_be_tracked_on(&history->keyframes[i]))
            continue;
        double gap = rm_view_gap(history, i, &belief->pose);
        if (gap < least) {
            least = gap;
            nearest = i;
        }
    }
    return nearest;
}

/* A part's coordinates start where the camera was guessed to be, which may have been about right.
 */
static bool meets_part(struct rm_task *task, struct rm_tracking *tracking,
                       const struct belief *belief, struct rm_placing *found) {
    const struct rm_history *history = tracking->history;
    uint32_t near = belief->part == RM_WORLD
                        ? RM_NO_NODE
                        : rm_keyframe_for(tracking, RM_WORLD, &belief->pose, RM_NO_NODE);
    if (near == RM_NO_NODE)
        return false;
    struct rm_mat4 start = rm_pose_between(&history->graph.nodes[near].pose, &belief->pose);
    *found = attempt_twice(task, tracking, near, &start);
    return rm_is_verified(task, tracking, found, NULL);
}

size_t rm_find_links(struct rm_task *task, struct rm_tracking *tracking,
                     const struct rm_pose_link *placed, bool only_parts, size_t wanted,
                     struct rm_pose_link *links, uint32_t *loops) {
    const struct rm_history *history = tracking->history;
    size_t total = rm_keyframe_count(history), found = 0, count = 0;
    struct rm_graph_route *routes = rm_alloc(task, total, sizeof *routes);
    uint32_t *keyframes = rm_alloc(task, total, sizeof *keyframes);
    void *workspace = rm_history_workspace(task, history);
    if (!rm_ok(task))
        return 0;
    rm_pose_graph_routes(&history->graph, placed->from, workspace, routes);
    struct belief belief = {history->keyframes[placed->from].part,
                            rm_history_link_pose(history, placed), routes};
    struct rm_placing attempt;
    const uint32_t near[2] = {neighbour(history, &belief, 1, 2),
                              neighbour(history, &belief, 3, RM_NO_NODE)};
    for (size_t i = 0; i < RM_COUNT(near) && found < wanted && !only_parts; i++) {
        if (near[i] == RM_NO_NODE || !rm_revisit(task, tracking, near[i], &belief.pose, &attempt))
            continue;
        struct rm_mat4 pose = rm_history_link_pose(history, &attempt.link);
        if (!is_plausible(history, &belief, near[i], &pose, 0))
            continue;
        links[found++] = attempt.link;
        *loops += routes[near[i]].hops > LOOP_HOPS && routes[near[i]].hops != RM_NO_NODE;
    }
    only_parts |= *loops > 0;
    for (uint32_t i = 0; i < total; i++) {
        const struct rm_keyframe *keyframe = &history->keyframes[i];
        bool is_far = !only_parts && routes[i].hops > LOOP_HOPS &&
                      is_plausible(history, &belief, i, &history->graph.nodes[i].pose, 1);
        if (can_be_tracked_on(keyframe) && (keyframe->part != belief.part || is_far))
            keyframes[count++] = i;
    }
    if (found < wanted && (meets_part(task, tracking, &belief, &attempt) ||
                           recognize(task, tracking, &belief, keyframes, count, &attempt))) {
        links[found++] = attempt.link;
        ++*loops;
    }
    return found;
}

uint32_t (*rm_closed_loops(struct rm_task *task, const struct rm_history *history,
                           size_t *count))[2] {
    struct rm_pose_graph earlier = history->graph;
    uint32_t(*loops)[2] = rm_alloc(task, earlier.link_count + 1, sizeof *loops);
    struct rm_graph_route *routes = rm_alloc(task, earlier.node_count + 1, sizeof *routes);
    void *workspace = rm_history_workspace(task, history);
    bool *is_linked = rm_alloc_zeroed(task, earlier.node_count + 1, sizeof *is_linked);
    *count = 0;
    for (size_t i = 0; i < history->graph.link_count && rm_may_go_on(task); i++) {
        const struct rm_pose_link *link = &history->graph.links[i];
        /* Neighbours in time close no loop, though an eviction can put their link last. */
        uint32_t newer = RM_MAX(link->from, link->to);
        bool is_on_path = !is_linked[newer] || newer - RM_MIN(link->from, link->to) <= 2;
        is_linked[link->from] = is_linked[link->to] = true;
        if (is_on_path)
            continue;
        earlier.link_count = i;
        rm_pose_graph_routes(&earlier, link->from, workspace, routes);
        /* A new keyframe is one hop beyond the one from which rm_find_links counted. */
        if (routes[link->to].hops <= LOOP_HOPS + 1)
            continue;
        uint32_t from = history->keyframes[link->from].frame,
                 to = history->keyframes[link->to].frame;
        loops[*count][0] = RM_MIN(from, to);
        loops[(*count)++][1] = RM_MAX(from, to);
    }
    return rm_ok(task) ? loops : NULL;
}
