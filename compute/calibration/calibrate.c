#include "compute/calibration/calibrate.h"

#include "compute/calibration/evidence.h"

double rm_calibration_device_bytes(const struct rm_sensor *camera, size_t frames) {
    double pixels = (double)rm_pixel_count(camera), bin = rm_edge_map_bin(camera);
    double patch = sizeof(struct calibration_patch) + RM_MATCH_BATCH * sizeof(float);
    /* A photo, its brightness, and a pyramid of 16 bytes a pixel. */
    return (double)frames *
           (3 * pixels + 26 * pixels / (bin * bin) + RM_MOST_FRAME_PATCHES * patch);
}

bool rm_calibrate(struct rm_task *task, const struct rm_calibration_request *request,
                  struct rm_calibration *result) {
    const struct rm_lidar_camera *start = &request->mounted;
    *result = (struct rm_calibration){.camera_from_lidar = start->camera_from_lidar,
                                      .turn_deviations = {INFINITY, INFINITY, INFINITY},
                                      .shift_deviations = {INFINITY, INFINITY, INFINITY}};
    struct rm_mark mark = rm_mark_of(task);
    struct rm_scan_view view = rm_scan_view_of(start, request->lidar_position);
    struct rm_patches patches;
    if (!rm_make_patches(task, request, &view, &patches) || !patches.count)
        return rm_ok(task);
    memcpy(result->edges, patches.edges, sizeof patches.edges);

    struct rm_edge_maps maps;
    struct rm_match match;
    const struct rm_mat4 *mount = &start->camera_from_lidar;
    /* Kerbs and paint run along the road, so an error in where the lidar sees their borders is the
     * same in every frame. It would shift the pose, unless a slip takes it up. */
    struct rm_search_ways ways = {.slip = rm_vec3_unit(rm_mat4_direction(mount, view.left))};
    /* Travel across the view would stretch the picture, too much like a shift along it. */
    if (request->estimates_skew)
        ways.skew = rm_vec3_unit(rm_mat4_direction(mount, view.ahead));
    if (!rm_make_edge_maps(task, &start->camera, request->photos, request->frames, &maps) ||
        !rm_make_match(task, &maps, patches.items, patches.count, &match) ||
        !rm_checkpoint(task, 0.2) ||
        !rm_search_correction(task, &match, request->limits, ways, &result->found) ||
        !rm_checkpoint(task, 0.8) || !rm_poll_patches(task, &match, &patches, result) ||
        !rm_compare_halves(task, &match, request->limits, result))
        return false;
    struct rm_mat4 correction = rm_correction_matrix(&result->found.correction);
    result->camera_from_lidar = rm_mat4_multiply(&correction, &start->camera_from_lidar);
    rm_allow_for_shared_errors(&view, &patches, result);
    return rm_check_focal_length(task, &match, request->limits, result) &&
           rm_release_since(task, mark);
}

struct rm_vec3 rm_calibration_skew(const struct rm_calibration *result) {
    struct rm_mat4 lidar_from_camera = rm_mat4_inverse(&result->camera_from_lidar);
    return rm_mat4_direction(&lidar_from_camera, result->found.correction.skew);
}
