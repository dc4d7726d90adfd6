/* The scene's distances: truncated at single points, and Euclidean over a grid. */
#include "api/fusion/binding.h"

#include "compute/fusion/esdf.h"
#include "compute/fusion/view.h"

#define MAX_ESDF_CELLS (1 << 30)

static bool decode_query(struct api_job *job) {
    job->decoded = rm_alloc(&job->task, 1, sizeof(struct rm_array));
    return job->decoded && fusion_decode_points(job, "points", CLOUD_POSITIONS, job->decoded);
}

static struct api_cost query_cost(const struct api_job *job) {
    double count = (double)((const struct rm_array *)job->decoded)->shape.size[0];
    return (struct api_cost){.device_bytes = 32 * count, .result_bytes = 20 * count};
}

static bool run_query(struct api_job *job) {
    struct rm_samples samples;
    const struct rm_map *map = fusion_map(job);
    if (!map || !rm_map_query(&job->task, map, job->decoded, &samples))
        return false;
    const struct rm_array arrays[] = {samples.distance, samples.gradient, samples.weight};
    for (size_t i = 0; i < job->output_count; i++)
        api_bundle_attach(&job->task, &job->result, job->outputs[i],
                          arrays[fusion_output_number(job, i)]);
    size_t count = samples.weight.shape.size[0], seen = 0;
    for (size_t i = 0; i < count; i++)
        seen += ((const float *)samples.weight.data)[i] > 0;
    api_report(job, "points", json_integer((json_int_t)count));
    api_report(job, "observed_points", json_integer((json_int_t)seen));
    if (count && !seen)
        api_warn(job, "no point is within the truncation of a surface that was seen; esdf gives "
                      "distances further out");
    return rm_ok(&job->task);
}

const struct api_operation fusion_query = {
    .id = "query_scene",
    .method = "POST",
    .path = "/v1/scenes/{name}/query",
    .help = "Samples the truncated signed distance field at points in the world.",
    .access = API_READ,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"points", API_NUMBERS, "m",
             .help = "The points in the world's frame, as numbers [n, 3] in place of a file."},
            {.type = API_INCLUDE, .fields = cloud_layout_params},
            {0}},
    .inputs =
        (const struct api_input[]){
            {"points", .kind = FILE_CLOUD,
             .help = "The points in the world's frame, as a cloud or as a mesh's vertices."},
            {0}},
    .outputs =
        (const struct api_output[]){
            {"distance", true, "float32 [n], in metres, negative behind a surface; NaN if unseen."},
            {"gradient", true, "float32 [n, 3], of the distance; NaN if unseen."},
            {"weight", true, "float32 [n], in frames; 0 if unseen."},
            {0}},
    .formats = API_ARRAY_FORMATS,
    .decode = decode_query,
    .cost = query_cost,
    .run = run_query,
};

static bool lay_out_grid(struct api_job *job, const struct rm_map *map, struct rm_esdf *esdf) {
    double bounds[6], sides[3];
    if (!fusion_read_bounds(job, bounds))
        return false;
    double spacing = api_has(job->params, "voxel_size") ? api_number(job->params, "voxel_size")
                                                        : map->voxel_size;
    for (int axis = 0; axis < 3; axis++)
        sides[axis] = fmax(1, ceil((bounds[3 + axis] - bounds[axis]) / spacing - 1e-6));
    if (sides[0] * sides[1] * sides[2] > MAX_ESDF_CELLS)
        return rm_fail(&job->task, RM_TOO_LARGE,
                       "the bounds hold %g x %g x %g cells, past the limit of %d in all; use "
                       "smaller bounds or a larger voxel_size",
                       sides[0], sides[1], sides[2], MAX_ESDF_CELLS);
    *esdf = (struct rm_esdf){
        .first = {bounds[0] + spacing / 2, bounds[1] + spacing / 2, bounds[2] + spacing / 2},
        .spacing = spacing,
        .max_distance = api_number(job->params, "max_distance"),
        .size = {(size_t)sides[0], (size_t)sides[1], (size_t)sides[2]}};
    struct rm_vec3 last = {bounds[3] + spacing, bounds[4] + spacing, bounds[5] + spacing};
    if ((map->surface.count || map->space.count) &&
        !(rm_map_reaches(map, esdf->first) && rm_map_reaches(map, last)))
        return rm_fail_param(&job->task, "bounds",
                             "the bounds are out of this scene's reach, which is %.0f m around its "
                             "first pose",
                             rm_map_reach(map));
    return true;
}

static bool report_grid(struct api_job *job, const struct rm_esdf *esdf, size_t seen) {
    struct rm_mat4 world_from_voxel = rm_mat4_translation(esdf->first);
    for (int axis = 0; axis < 3; axis++)
        world_from_voxel.m[axis][axis] = esdf->spacing;
    api_report(job, "shape",
               json_pack("[III]", (json_int_t)esdf->size[2], (json_int_t)esdf->size[1],
                         (json_int_t)esdf->size[0]));
    api_report(job, "axes", json_string("zyx"));
    api_report(job, "voxel_size", json_real(esdf->spacing));
    api_report(job, "world_from_voxel", api_json_matrix(&world_from_voxel, 4));
    api_report(job, "max_distance", json_real(esdf->max_distance));
    api_report(job, "observed_cells", json_integer((json_int_t)seen));
    if (!seen)
        api_warn(job, "nothing within the bounds has been seen");
    return rm_ok(&job->task);
}

static bool run_esdf(struct api_job *job) {
    struct rm_esdf esdf;
    const struct rm_map *map = fusion_map(job);
    if (!map || !lay_out_grid(job, map, &esdf))
        return false;
    struct rm_shape shape = RM_SHAPE(esdf.size[2], esdf.size[1], esdf.size[0]);
    for (size_t i = 0; i < job->output_count; i++)
        if (fusion_output_number(job, i) == 0)
            esdf.distance = api_add_image(job, "distance", shape);
        else
            esdf.observed = api_add_array(job, "observed", RM_BOOL, shape);
    size_t cells = rm_shape_count(&shape), seen = 0;
    if (!esdf.observed)
        esdf.observed = rm_alloc(&job->task, cells, 1);
    if (!rm_ok(&job->task) || !rm_esdf_compute(&job->task, map, &esdf))
        return false;
    for (size_t i = 0; i < cells; i++)
        seen += esdf.observed[i];
    return report_grid(job, &esdf, seen);
}

const struct api_operation fusion_esdf = {
    .id = "scene_esdf",
    .method = "POST",
    .path = "/v1/scenes/{name}/esdf",
    .help = "Computes the Euclidean signed distance to the surface on a regular grid.",
    .access = API_READ,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"bounds", API_NUMBERS, "m", .required = true, .min_count = 6, .max_count = 6,
             .help = "The box that the grid fills: least x, y and z, then greatest x, y and z. "
                     "Surfaces outside it count too."},
            {"voxel_size", API_NUMBER, "m", .min = 1e-5, .max = 100,
             .help = "The side of a grid cell. The default is the scene's voxel_size."},
            {"max_distance", API_NUMBER, "m", "10", .min = 1e-5, .max = 1000,
             .help = "Distances are capped at this value."},
            {0}},
    .outputs =
        (const struct api_output[]){
            {"distance", true, "float32 [z, y, x], in metres, negative inside; NaN where unseen."},
            {"observed", true, "bool [z, y, x], false where unseen."},
            {0}},
    .formats = API_ARRAY_FORMATS,
    .run = run_esdf,
};
