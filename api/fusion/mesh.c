#include "api/fusion/binding.h"

#include "compute/fusion/mesh.h"

/* In the order of enum rm_mesh_part. */
static const struct api_output outputs[] = {
    {"vertices", true, "float32 [n, 3], in metres; float64 if the scene reaches past 1 km."},
    {"triangles", true, "int32 [m, 3], anticlockwise as seen from free space."},
    {"normals", true, "float32 [n, 3], towards free space."},
    {"colors", true, "uint8 [n, 3]; left out by default if no frame had a picture."},
    {0}};

static bool run(struct api_job *job) {
    const struct rm_scene *scene = fusion_scene(job);
    const struct rm_map *map = fusion_map(job);
    double bounds[6];
    struct rm_mesh_request request = {.bounds = api_has(job->params, "bounds") ? bounds : NULL};
    if (!map || (request.bounds && !fusion_read_bounds(job, bounds)))
        return false;
    for (int part = 0; part < RM_MESH_PARTS; part++)
        request.wanted[part] = api_wants(job, outputs[part].name);
    request.wanted[RM_COLORS] &= rm_map_colors(map) || job->outputs_given;
    struct rm_mesh mesh;
    if (!rm_mesh_extract(&job->task, map, &request, &mesh))
        return false;
    for (size_t i = 0; i < job->output_count; i++) {
        int part = (int)fusion_output_number(job, i);
        struct rm_array array;
        if (request.wanted[part] && rm_mesh_fetch(&job->task, &mesh, part, &array))
            api_bundle_attach(&job->task, &job->result, outputs[part].name, array);
    }
    api_report(job, "frames", json_integer((json_int_t)scene->frame_count));
    api_report(job, "vertices", json_integer((json_int_t)mesh.vertex_count));
    api_report(job, "triangles", json_integer((json_int_t)mesh.triangle_count));
    if (!mesh.triangle_count)
        api_warn(job, "the mesh is empty: %s",
                 !map->surface.count ? "no depth has been fused"
                 : request.bounds    ? "no surface was seen within the bounds"
                                     : "no surface was seen over a whole voxel");
    if (request.wanted[RM_COLORS] && !rm_map_colors(map))
        api_warn(job, "the colors are grey: no frame came with a color part");
    return rm_finish(&job->task);
}

const struct api_operation fusion_get_mesh = {
    .id = "get_mesh",
    .method = "GET",
    .path = "/v1/scenes/{name}/mesh",
    .help = "The scene's surface, by marching cubes, with shared vertices.",
    .access = API_READ,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){{"bounds", API_NUMBERS, "m", .min_count = 6, .max_count = 6,
                                    .help = "Only the surface within this box."},
                                   {0}},
    .outputs = outputs,
    .formats = API_ARRAY_FORMATS | API_PLY,
    .run = run,
};
