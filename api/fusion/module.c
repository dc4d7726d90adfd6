#include "api/fusion/binding.h"

const struct api_module api_fusion_module = {
    .kind = &fusion_scene_kind,
    .operations =
        (const struct api_operation *const[]){
            &fusion_create_scene, &fusion_add_frames, &fusion_get_trajectory, &fusion_replace_poses,
            &fusion_get_mesh, &fusion_render, &fusion_query, &fusion_esdf, &fusion_costmap,
            &fusion_filter, &fusion_align, NULL},
    .known_answer = &fusion_known_answer,
};
