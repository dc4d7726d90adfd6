#include "api/heightmap/state.h"

const struct api_module api_heightmap_module = {
    .kind = &heightmap_kind,
    .operations =
        (const struct api_operation *const[]){&heightmap_create, &heightmap_move, &heightmap_add,
                                              &heightmap_subtract, &heightmap_show, &heightmap_list,
                                              &heightmap_estimate, &heightmap_occupancy,
                                              &heightmap_occupancy_with_prior, &heightmap_change,
                                              &heightmap_change_to_file, &heightmap_web_tile, NULL},
    .known_answer = &heightmap_known_answer,
};
