#include "api/heightmap/terrain.h"

#include "api/formats/geo/transform.h"

#define USUAL_STEP 0.2      /* m */
#define USUAL_ROUGHNESS 0.1 /* m */

const struct api_param heightmap_terrain_params[] = {
    {.name = "footprint",
     .type = API_NUMBER,
     .unit = "m",
     .max = 1e9,
     .help = "The side of the square in which step, roughness and traversability are measured. The "
             "default is three cells, which is also the smallest."},
    {.name = "max_slope",
     .type = API_NUMBER,
     .unit = "degrees",
     .fallback = "30",
     .min = 0.01,
     .max = 89,
     .help = "The steepest slope that the robot can climb. Traversability is 0 from there on."},
    {.name = "max_step",
     .type = API_NUMBER,
     .unit = "m",
     .min = 1e-6,
     .max = 1e6,
     .help = "The highest step that the robot can climb. The default is 0.2 m."},
    {.name = "max_roughness",
     .type = API_NUMBER,
     .unit = "m",
     .min = 1e-6,
     .max = 1e6,
     .help = "The roughest ground that the robot can cross. The default is 0.1 m."},
    {0},
};

void heightmap_add_terrain(struct api_job *job, const char *name, struct rm_shape shape,
                           struct rm_terrain *terrain) {
    const char *names[RM_TERRAIN_OUTPUTS] = {"step", "roughness", "traversability"};
    for (int i = 0; i < RM_TERRAIN_OUTPUTS; i++)
        if (!strcmp(name, names[i]))
            terrain->outputs[i] = api_add_image(job, name, shape);
}

bool heightmap_judge_terrain(struct api_job *job, const struct rm_estimate *surface,
                             struct rm_terrain *terrain) {
    struct rm_image_sink **wanted = terrain->outputs;
    if (!wanted[RM_STEP] && !wanted[RM_ROUGHNESS] && !wanted[RM_TRAVERSABILITY])
        return true;
    terrain->footprint = api_number(job->params, "footprint");
    terrain->max_slope = api_number(job->params, "max_slope");
    const struct heightmap_state *state = job->state;
    double unit = crs_height_unit(&job->task, &state->crs);
    terrain->max_step = api_number_or(job->params, "max_step", USUAL_STEP / unit);
    terrain->max_roughness = api_number_or(job->params, "max_roughness", USUAL_ROUGHNESS / unit);
    return rm_heightmap_terrain(&job->task, &state->map, surface, terrain);
}
