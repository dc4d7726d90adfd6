#include "compute/tracking/history.h"

#include <stdlib.h>
#include <string.h>

/* The graph takes at most this many steps after a change, and ends at a move this small. */
#define MAX_GRAPH_STEPS 12
#define SETTLED_MOVE 1e-4
/* One frame takes steps over about this many links, which is a few milliseconds. */
#define LINKS_A_FRAME 400

/* Gives a lasting array room for `wanted` items, of which it holds `count`. */
static void *enlarged(struct rm_task *task, void *items, size_t count, size_t wanted, size_t size) {
    void *copy = rm_alloc_lasting(task, wanted, size);
    if (!copy)
        return items;
    if (count)
        memcpy(copy, items, count * size);
    free(items);
    return copy;
}

static size_t roomy(size_t count, size_t more) {
    return count + more + count / 2;
}

static void reserve_keyframes(struct rm_task *task, struct rm_history *history, size_t wanted) {
    size_t count = rm_keyframe_count(history);
    history->keyframes =
        enlarged(task, history->keyframes, count, wanted, sizeof(struct rm_keyframe));
    history->graph.nodes =
        enlarged(task, history->graph.nodes, count, wanted, sizeof(struct rm_pose_node));
    struct rm_buffer *places = rm_buffer_new(task, wanted, sizeof(struct tracking_place));
    if (history->places)
        rm_copy(task, history->places, 0, places, 0, rm_buffer_size(history->places));
    bool grown = rm_finish(task);
    rm_buffer_free(grown ? history->places : places);
    if (grown) {
        history->places = places;
        history->keyframe_capacity = wanted;
    }
}

bool rm_history_reserve(struct rm_task *task, struct rm_history *history, size_t records,
                        size_t keyframes, size_t links) {
    struct rm_pose_graph *graph = &history->graph;
    if (history->frame_count + records > history->record_capacity) {
        size_t wanted = roomy(history->frame_count, records);
        history->records = enlarged(task, history->records, history->frame_count, wanted,
                                    sizeof *history->records);
        history->record_capacity = rm_ok(task) ? wanted : history->record_capacity;
    }
    if (graph->link_count + links > history->link_capacity) {
        size_t wanted = roomy(graph->link_count, links);
        graph->links =
            enlarged(task, graph->links, graph->link_count, wanted, sizeof *graph->links);
        history->link_capacity = rm_ok(task) ? wanted : history->link_capacity;
    }
    if (graph->node_count + keyframes > history->keyframe_capacity)
        reserve_keyframes(task, history, roomy(graph->node_count, keyframes));
    return rm_ok(task);
}

static void *copied(struct rm_task *task, const void *items, size_t count, size_t capacity,
                    size_t size) {
    void *copy = rm_alloc_lasting(task, capacity, size);
    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

bool rm_history_clone(struct rm_task *task, struct rm_history *history,
                      const struct rm_history *original) {
    const struct rm_pose_graph *graph = &original->graph;
    *history = *original;
    history->records = copied(task, original->records, original->frame_count,
                              original->record_capacity, sizeof *original->records);
    history->graph.links = copied(task, graph->links, graph->link_count, original->link_capacity,
                                  sizeof *graph->links);
    history->graph.nodes = copied(task, graph->nodes, graph->node_count,
                                  original->keyframe_capacity, sizeof *graph->nodes);
    history->keyframes = copied(task, original->keyframes, graph->node_count,
                                original->keyframe_capacity, sizeof *original->keyframes);
    if (!history->keyframes)
        history->graph.node_count = 0;
    for (size_t i = 0; i < rm_keyframe_count(history); i++)
        history->keyframes[i].image = rm_rgbd_share(&original->keyframes[i].image);
    history->places = rm_buffer_clone(task, original->places, rm_buffer_size(original->places));
    return rm_finish(task);
}

void rm_history_close(struct rm_history *history) {
    for (size_t i = 0; i < rm_keyframe_count(history); i++)
        rm_rgbd_drop(NULL, &history->keyframes[i].image);
    rm_buffer_free(history->places);
    free(history->records);
    free(history->keyframes);
    free(history->graph.nodes);
    free(history->graph.links);
}

size_t rm_history_bytes(const struct rm_history *history) {
    size_t bytes = rm_buffer_size(history->places) +
                   history->record_capacity * sizeof *history->records +
                   history->link_capacity * sizeof *history->graph.links;
    for (size_t i = 0; i < rm_keyframe_count(history); i++)
        bytes += rm_rgbd_bytes(&history->keyframes[i].image);
    return bytes;
}

struct rm_mat4 rm_history_part_pose(const struct rm_history *history,
                                    const struct rm_frame_record *record) {
    return rm_mat4_multiply(&history->graph.nodes[record->keyframe].pose,
                            &record->keyframe_from_camera);
}

struct rm_mat4 rm_history_link_pose(const struct rm_history *history,
                                    const struct rm_pose_link *link) {
    return rm_mat4_multiply(&history->graph.nodes[link->from].pose, &link->from_from_to);
}

struct rm_frame_record rm_history_corrected(const struct rm_history *history, size_t frame) {
    struct rm_frame_record record = history->records[frame];
    if (record.status != RM_GIVEN && record.keyframe != RM_NO_NODE &&
        history->keyframes[record.keyframe].part == RM_WORLD) {
        record.world_from_camera = rm_history_part_pose(history, &record);
        record.status = RM_TRACKED;
        record.loss = RM_NOT_LOST;
    }
    return record;
}

void rm_history_count_lost(struct rm_history *history) {
    history->lost_count = 0;
    for (size_t i = 0; i < history->frame_count; i++)
        history->lost_count += rm_history_corrected(history, i).status == RM_LOST;
}

struct rm_mat4 rm_history_pose(const struct rm_history *history) {
    size_t frame = history->frame_count;
    while (frame > 1 && history->records[frame - 1].follows)
        frame--;
    return frame ? rm_history_corrected(history, frame - 1).world_from_camera : rm_mat4_identity();
}

double rm_view_gap(const struct rm_history *history, uint32_t keyframe,
                   const struct rm_mat4 *pose) {
    const struct rm_mat4 *own = &history->graph.nodes[keyframe].pose;
    double depth = history->keyframes[keyframe].depth;
    struct rm_vec3 shift =
        rm_vec3_scale(rm_vec3_subtract(rm_mat4_column(pose, 3), rm_mat4_column(own, 3)), 1 / depth);
    if (rm_sensor_measures_range(&history->keyframes[keyframe].image.camera))
        return rm_vec3_length(shift);
    struct rm_vec3 turn = rm_vec3_subtract(rm_mat4_column(pose, 2), rm_mat4_column(own, 2));
    struct rm_vec3 roll = rm_vec3_subtract(rm_mat4_column(pose, 0), rm_mat4_column(own, 0));
    /* How far the middle of the view moves counts most, and the side from which it is seen less. */
    struct rm_vec3 middle = rm_vec3_add(shift, turn);
    return sqrt(rm_vec3_dot(middle, middle) + 0.3 * rm_vec3_dot(shift, shift) +
                0.1 * rm_vec3_dot(roll, roll));
}

uint32_t rm_history_heir(const struct rm_history *history, uint32_t keyframe, double *gap) {
    const struct rm_keyframe *own = &history->keyframes[keyframe];
    uint32_t heir = RM_NO_NODE;
    *gap = INFINITY;
    for (uint32_t i = 0; i < rm_keyframe_count(history); i++) {
        const struct rm_keyframe *other = &history->keyframes[i];
        if (i == keyframe || other->part != own->part)
            continue;
        double found = rm_view_gap(history, i, &history->graph.nodes[keyframe].pose);
        /* A camera does not stand in for a lidar, or the other way round. */
        found += rm_sensor_measures_range(&other->image.camera) !=
                 rm_sensor_measures_range(&own->image.camera);
        if (found < *gap) {
            *gap = found;
            heir = i;
        }
    }
    return heir;
}

uint32_t rm_history_free_slot(struct rm_task *task, const struct rm_history *history) {
    bool *taken = rm_alloc_zeroed(task, history->keyframe_capacity + 1, sizeof *taken);
    uint32_t slot = 0;
    for (size_t i = 0; taken && i < rm_keyframe_count(history); i++)
        taken[history->keyframes[i].slot] = true;
    while (taken && taken[slot])
        slot++;
    rm_free(task, taken);
    return slot;
}

void *rm_history_workspace(struct rm_task *task, const struct rm_history *history) {
    return rm_alloc(task,
                    rm_pose_graph_workspace(history->graph.node_count + 1,
                                            history->graph.link_count + RM_STEP_LINKS),
                    1);
}

/* Moves the newer of a link's two parts into the older one's coordinates. */
static void join_parts(struct rm_history *history, struct rm_pose_link link) {
    if (history->keyframes[link.from].part > history->keyframes[link.to].part)
        link = rm_pose_link_reversed(&link);
    uint32_t older = history->keyframes[link.from].part, newer = history->keyframes[link.to].part;
    struct rm_pose_node *nodes = history->graph.nodes;
    struct rm_mat4 wanted = rm_history_link_pose(history, &link);
    struct rm_mat4 back = rm_mat4_inverse(&nodes[link.to].pose),
                   change = rm_mat4_multiply(&wanted, &back);
    for (size_t i = 0; i < history->frame_count && older == RM_WORLD; i++) {
        const struct rm_frame_record *record = &history->records[i];
        history->lost_count -= record->status == RM_LOST && record->keyframe != RM_NO_NODE &&
                               history->keyframes[record->keyframe].part == newer;
    }
    for (size_t i = 0; i < rm_keyframe_count(history); i++)
        if (history->keyframes[i].part == newer) {
            history->keyframes[i].part = older;
            nodes[i].pose = rm_mat4_multiply(&change, &nodes[i].pose);
        }
}

static bool joins(const struct rm_pose_link *link, uint32_t a, uint32_t b) {
    return (link->from == a && link->to == b) || (link->from == b && link->to == a);
}

/* One link between two keyframes is enough, and keeps their number bounded. */
static bool add_link(struct rm_pose_graph *graph, const struct rm_pose_link *link) {
    for (size_t i = 0; i < graph->link_count; i++)
        if (joins(&graph->links[i], link->from, link->to))
            return false;
    graph->links[graph->link_count++] = *link;
    return true;
}

/* Its links go to its heir, as measured from there. */
static void pass_links_on(struct rm_pose_graph *graph, uint32_t keyframe, uint32_t heir) {
    size_t kept = 0, count = graph->link_count;
    for (size_t i = 0; i < count; i++)
        if (graph->links[i].from != keyframe && graph->links[i].to != keyframe) {
            struct rm_pose_link link = graph->links[i];
            graph->links[i] = graph->links[kept];
            graph->links[kept++] = link;
        }
    graph->link_count = kept;
    for (size_t i = kept; i < count && heir != RM_NO_NODE; i++) {
        struct rm_pose_link link = graph->links[i];
        link = link.from == keyframe ? link : rm_pose_link_reversed(&link);
        struct rm_mat4 offset =
            rm_pose_between(&graph->nodes[heir].pose, &graph->nodes[keyframe].pose);
        link.from = heir;
        link.from_from_to = rm_mat4_multiply(&offset, &link.from_from_to);
        if (link.to != heir)
            add_link(graph, &link);
    }
}

/* Its frames go to its heir, which may so have frames from before it began. Alone in its part, it
 * has none, and they lose their poses. */
static void evict(struct rm_task *task, struct rm_history *history, uint32_t keyframe) {
    struct rm_pose_graph *graph = &history->graph;
    double gap;
    uint32_t heir = rm_history_heir(history, keyframe, &gap);
    struct rm_mat4 offset = rm_mat4_identity();
    if (heir != RM_NO_NODE) {
        offset = rm_pose_between(&graph->nodes[heir].pose, &graph->nodes[keyframe].pose);
        graph->nodes[heir].is_fixed |= graph->nodes[keyframe].is_fixed;
    }
    for (struct rm_frame_record *record = history->records;
         record < history->records + history->frame_count; record++) {
        if (record->keyframe == keyframe) {
            record->keyframe = heir;
            record->keyframe_from_camera = rm_mat4_multiply(&offset, &record->keyframe_from_camera);
        }
        record->keyframe -= record->keyframe != RM_NO_NODE && record->keyframe > keyframe;
    }
    pass_links_on(graph, keyframe, heir);
    for (struct rm_pose_link *link = graph->links; link < graph->links + graph->link_count;
         link++) {
        link->from -= link->from > keyframe;
        link->to -= link->to > keyframe;
    }
    rm_rgbd_drop(task, &history->keyframes[keyframe].image);
    size_t later = --graph->node_count - keyframe;
    memmove(history->keyframes + keyframe, history->keyframes + keyframe + 1,
            later * sizeof *history->keyframes);
    memmove(graph->nodes + keyframe, graph->nodes + keyframe + 1, later * sizeof *graph->nodes);
}

static void relax(struct rm_history *history, size_t steps, double lever, void *workspace) {
    for (; steps > 0 && history->unsettled_steps > 0; steps--)
        history->unsettled_steps =
            rm_pose_graph_step(&history->graph, lever, workspace) < SETTLED_MOVE
                ? 0
                : history->unsettled_steps - 1;
}

void rm_history_add_keyframe(struct rm_history *history, const struct rm_step *step, uint32_t frame,
                             struct rm_rgbd *image, uint32_t slot) {
    history->keyframes[history->graph.node_count] =
        (struct rm_keyframe){.image = *image,
                             .part = step->part,
                             .frame = frame,
                             .last_frame = frame,
                             .frames = 1,
                             .slot = slot,
                             .depth = step->depth,
                             .fused_at = step->node.pose};
    history->graph.nodes[history->graph.node_count++] = step->node;
    history->last_part = RM_MAX(history->last_part, step->part);
    *image = (struct rm_rgbd){0};
}

static void renew_image(struct rm_task *task, struct rm_keyframe *keyframe, uint32_t frame,
                        struct rm_rgbd *image) {
    rm_rgbd_drop(task, &keyframe->image);
    keyframe->image = *image;
    keyframe->last_frame = frame;
    keyframe->frames++;
    *image = (struct rm_rgbd){0};
}

void rm_history_commit(struct rm_task *task, struct rm_history *history, const struct rm_step *step,
                       struct rm_rgbd *image, uint32_t slot, double lever, void *workspace) {
    if (step->use == RM_IMAGE_BEGINS)
        rm_history_add_keyframe(history, step, history->frame_count, image, slot);
    else if (step->use == RM_IMAGE_MERGED)
        renew_image(task, &history->keyframes[step->record.keyframe], history->frame_count, image);
    struct rm_frame_record *record = &history->records[history->frame_count++];
    *record = step->record;
    history->lost_count += record->status == RM_LOST;
    history->loops += step->loops;
    bool was_unsettled = history->unsettled_steps > 0;
    for (size_t i = 0; i < step->link_count; i++) {
        const struct rm_pose_link *link = &step->links[i];
        bool is_bridge = history->keyframes[link->from].part != history->keyframes[link->to].part;
        if (is_bridge)
            join_parts(history, *link);
        /* A new keyframe's first link has nothing to disagree with. */
        if (add_link(&history->graph, link) && !is_bridge &&
            (i > 0 || step->use != RM_IMAGE_BEGINS))
            history->unsettled_steps = MAX_GRAPH_STEPS;
    }
    /* Finding links takes a frame long enough, so the graph waits for the next, unless for a loop.
     */
    if (was_unsettled || step->loops)
        relax(history, 1 + LINKS_A_FRAME / (history->graph.link_count + 1), lever, workspace);
    *record = rm_history_corrected(history, history->frame_count - 1);
    if (step->evicted != RM_NO_NODE)
        evict(task, history, step->evicted);
}

/* Radians. How well version 1's tracker is taken to have placed one keyframe on the last. */
#define OLD_LINK_DEVIATION 0.002

/* Records of version 1 name no keyframe, and its keyframes have no links. They get both only now,
 * so that until then their poses stay as they were to the bit. There must be room for the links. */
static void tie_old_frames(struct rm_history *history, double lever) {
    const struct rm_pose_node *nodes = history->graph.nodes;
    uint32_t latest = RM_NO_NODE, next = 0;
    for (size_t i = 0; i < history->frame_count; i++) {
        struct rm_frame_record *record = &history->records[i];
        bool is_loose = record->keyframe == RM_NO_NODE && record->status != RM_LOST;
        for (; next < rm_keyframe_count(history) && history->keyframes[next].frame <= i; next++) {
            if (history->keyframes[next].part != RM_WORLD)
                continue;
            if (is_loose && record->status == RM_TRACKED && latest != RM_NO_NODE) {
                struct rm_pose_link link = {
                    latest, next, rm_pose_between(&nodes[latest].pose, &nodes[next].pose), {{0}}};
                for (int axis = 0; axis < 6; axis++)
                    link.information[axis][axis] =
                        pow(OLD_LINK_DEVIATION * (axis < 3 ? lever : 1), -2);
                add_link(&history->graph, &link);
            }
            latest = next;
        }
        if (is_loose && latest != RM_NO_NODE) {
            record->keyframe = latest;
            record->keyframe_from_camera =
                rm_pose_between(&nodes[latest].pose, &record->world_from_camera);
        }
    }
}

/* Of the frames that get a pose, the one that says best where each keyframe is: the nearest in time
 * to the frame that began it. */
static void choose_anchors(const struct rm_history *history, const uint32_t *frames, size_t count,
                           size_t *anchors) {
    for (size_t i = 0; i < rm_keyframe_count(history); i++)
        anchors[i] = count;
    for (size_t i = 0; i < count; i++) {
        uint32_t keyframe = history->records[frames[i]].keyframe;
        if (keyframe == RM_NO_NODE)
            continue;
        long first = history->keyframes[keyframe].frame;
        size_t *anchor = &anchors[keyframe];
        if (*anchor == count || labs((long)frames[i] - first) < labs((long)frames[*anchor] - first))
            *anchor = i;
    }
}

/* Moves each part rigidly with its first anchored keyframe, so that the graph starts near its
 * answer however far the caller's world is from the scene's. Fixed keyframes stay. */
static void carry_parts(struct rm_history *history, const size_t *anchors, size_t count,
                        const struct rm_mat4 *anchored, bool *is_carried) {
    struct rm_pose_node *nodes = history->graph.nodes;
    for (size_t i = 0; i < rm_keyframe_count(history); i++) {
        if (anchors[i] == count || is_carried[i])
            continue;
        uint32_t part = history->keyframes[i].part;
        struct rm_mat4 back = rm_mat4_inverse(&nodes[i].pose),
                       change = rm_mat4_multiply(&anchored[i], &back);
        for (size_t k = 0; k < rm_keyframe_count(history); k++) {
            if (is_carried[k] || history->keyframes[k].part != part)
                continue;
            is_carried[k] = true;
            /* The first keyframe of a tracked world is fixed only for want of anything better. */
            nodes[k].is_fixed &= history->records[history->keyframes[k].frame].status == RM_GIVEN;
            if (!nodes[k].is_fixed)
                nodes[k].pose = rm_mat4_multiply(&change, &nodes[k].pose);
        }
    }
}

bool rm_history_replace_poses(struct rm_task *task, struct rm_history *history,
                              const uint32_t *frames, const struct rm_mat4 *poses, size_t count,
                              double lever) {
    size_t keyframes = rm_keyframe_count(history);
    if (!rm_history_reserve(task, history, 0, 0, keyframes))
        return false;
    tie_old_frames(history, lever);
    size_t *anchors = rm_alloc(task, keyframes, sizeof *anchors);
    struct rm_mat4 *anchored = rm_alloc(task, keyframes, sizeof *anchored);
    bool *is_carried = rm_alloc_zeroed(task, keyframes, sizeof *is_carried);
    void *workspace = rm_history_workspace(task, history);
    if (!rm_ok(task))
        return false;
    choose_anchors(history, frames, count, anchors);
    for (size_t i = 0; i < keyframes; i++)
        if (anchors[i] < count) {
            struct rm_mat4 back =
                rm_mat4_inverse(&history->records[frames[anchors[i]]].keyframe_from_camera);
            anchored[i] = rm_mat4_multiply(&poses[anchors[i]], &back);
        }
    carry_parts(history, anchors, count, anchored, is_carried);
    for (size_t i = 0; i < keyframes; i++) {
        if (is_carried[i])
            history->keyframes[i].part = RM_WORLD;
        if (anchors[i] < count)
            history->graph.nodes[i] = (struct rm_pose_node){anchored[i], true};
    }
    history->unsettled_steps = MAX_GRAPH_STEPS;
    relax(history, MAX_GRAPH_STEPS, lever, workspace);
    for (size_t i = 0; i < count; i++) {
        struct rm_frame_record *record = &history->records[frames[i]];
        record->world_from_camera = poses[i];
        record->status = RM_GIVEN;
        record->loss = RM_NOT_LOST;
        if (record->keyframe != RM_NO_NODE)
            record->keyframe_from_camera =
                rm_pose_between(&history->graph.nodes[record->keyframe].pose, &poses[i]);
    }
    rm_history_count_lost(history);
    return true;
}
