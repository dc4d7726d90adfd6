#include "client/command/common/options.h"

#include <string.h>

static bool run_project(struct session *session) {
    const char *rig = option(session, "rig");
    const char *owner = rig ? resource_path(session, "rigs", rig) : "/v1/lidar";
    if (!owner)
        return false;
    struct call call = {"POST", format(session, "%s/project", owner), .main_input = true};
    for (size_t i = 0; i < session->argument_count; i++)
        if (!add_file(session, &call.inputs, "points", session->arguments[i]))
            return false;
    if (!add_option_files(session, &call.inputs, "calibration") ||
        !add_option_files(session, &call.inputs, "photo") ||
        !add_option_files(session, &call.inputs, "paint") ||
        !prepare_result(session, "png, npy, tiff, ply, pcd, las, safetensors, json"))
        return false;
    if (has_suffix(session->arguments[0], ".pcd.bin"))
        set_default(session->params, "layout", json_string("nuscenes"));
    if (session->output && option(session, "photo") && !strcmp(output_format(session), "png"))
        set_default(session->params, "outputs", json_string("overlay"));
    if (session->output && !strcmp(output_format(session), "ply"))
        set_default(session->params, "outputs",
                    json_string(option(session, "photo") ? "colors,fields" : "fields"));
    progress_step(session, "projecting", 0, 0);
    return fetch_result(session, call, option(session, "paint") ? "painted" : "depth", NULL);
}

const struct command project_command = {
    "project",
    "SCAN... --calibration FILE [--photo FILE] -o FILE",
    "Project a lidar scan into a camera's image",
    "SCAN is PCD, PLY, LAS, npy, Feather, text or bare records (*.pcd.bin is read as nuScenes).\n"
    "With a photo, a PNG is the overlay; otherwise the result is the depth image. A .ply, .pcd\n"
    "or .las file is the cloud, with its intensity and the photo's colours. For several\n"
    "cameras, write --calibration CAMERA=FILE and --photo CAMERA=FILE.\n\n"
    "  raymill project scan.pcd --calibration c.yaml --photo p.jpg -o overlay.png\n"
    "  raymill project 000001.bin --calibration 000001.txt --photo 000001.png -o depth.npy\n",
    TABLES(
        result_options,
        (const struct option_row[]){
            {"calibration", "FILE", .help = "as KITTI, ROS, OpenCV, Kalibr and others write it"},
            {"photo", "FILE", .help = "the camera's picture"},
            {"paint", "FILE", .help = "labels or scores, to give each point its own"},
            {"rig", "NAME", .help = "instead of a calibration, a rig on the server"},
            {"camera-from-lidar", "POSE", "12 or 16 numbers, or tx,ty,tz,qx,qy,qz,qw", TO_PARAMS,
             .key = "camera_from_lidar"},
            {"lidar-from-camera", "POSE", "or its inverse", TO_PARAMS, .key = "lidar_from_camera"},
            {"select", "NAME", "the calibration's camera, such as P3 or cam1", TO_PARAMS,
             .key = "select"},
            {"source-frame", "NAME", "its sensor that the points are from", TO_PARAMS,
             .key = "source_frame"},
            {"layout", "NAME", "of bare records: kitti, nuscenes, waymo or xyz", TO_PARAMS,
             .key = "layout"},
            {"min-depth", "METRES", "drop nearer points (0.1)", TO_PARAMS, .key = "min_depth"},
            {"max-depth", "METRES", "drop farther points", TO_PARAMS, .key = "max_depth"},
            {"outputs", "A,B", "such as depth, intensity, overlay or dense_depth", TO_PARAMS,
             .key = "outputs"},
            {0}}),
    1,
    ANY_NUMBER,
    true,
    run_project,
};
