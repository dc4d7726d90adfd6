#include "api/fusion/binding.h"

#include "compute/fusion/map/pieces.h"

enum { BLOCKS = RM_MESH_PARTS, BLOCK_TRIANGLES, REMOVED_BLOCKS, OUTPUTS };

/* In the order of enum rm_mesh_part, and then of the above. */
static const struct api_output outputs[] = {
    {"vertices", true, "float32 [n, 3], in metres; float64 if the scene reaches past 1 km."},
    {"triangles", true, "int32 [m, 3], anticlockwise as seen from free space."},
    {"normals", true, "float32 [n, 3], towards free space."},
    {"colors", true, "uint8 [n, 3]; left out by default if no frame had a picture."},
    {"blocks", true,
     "With since: int64 [k, 3], the x, y and z of the blocks that have the triangles."},
    {"block_triangles", true,
     "With since: int32 [k], how many of the triangles each has, in turn."},
    {"removed_blocks", true, "With since: int64 [r, 3], blocks that changed and now have none."},
    {0}};

static bool decode(struct api_job *job) {
    bool is_patch = api_has(job->params, "since");
    if (is_patch && api_number(job->params, "min_area") > 0)
        return rm_fail_param(
            &job->task, "min_area",
            "min_area needs whole pieces, which since cuts; use min_weight with it");
    if (is_patch && job->format & (API_PLY | API_GLB))
        return rm_fail_param(
            &job->task, "format",
            "a mesh file cannot say which blocks changed; with since, use safetensors");
    for (int output = BLOCKS; output < OUTPUTS && job->outputs_given && !is_patch; output++)
        if (api_wants(job, outputs[output].name))
            return rm_fail_param(&job->task, "outputs", "%s needs since; 0 gives all blocks",
                                 outputs[output].name);
    return true;
}

static bool list_blocks(struct rm_task *task, const struct rm_map *map, const struct rm_mesh *mesh,
                        struct rm_array arrays[OUTPUTS]) {
    int64_t(*blocks)[3] = rm_alloc(task, mesh->block_count, sizeof *blocks);
    int64_t(*removed)[3] = rm_alloc(task, mesh->block_count, sizeof *removed);
    int32_t *triangles = rm_alloc(task, mesh->block_count, sizeof *triangles);
    size_t count = 0, removed_count = 0;
    for (size_t i = 0; i < mesh->block_count && rm_ok(task); i++) {
        if (!mesh->block_triangles[i] && mesh->is_whole)
            continue;
        triangles[count] = (int32_t)mesh->block_triangles[i];
        int64_t *block = mesh->block_triangles[i] ? blocks[count++] : removed[removed_count++];
        for (int axis = 0; axis < 3; axis++)
            block[axis] = (int64_t)map->origin[axis] + rm_key_block(mesh->keys[i], axis);
    }
    arrays[BLOCKS] = (struct rm_array){RM_INT64, RM_SHAPE(count, 3), blocks};
    arrays[BLOCK_TRIANGLES] = (struct rm_array){RM_INT32, RM_SHAPE(count), triangles};
    arrays[REMOVED_BLOCKS] = (struct rm_array){RM_INT64, RM_SHAPE(removed_count, 3), removed};
    return rm_ok(task);
}

static bool drop_pieces(struct api_job *job, struct rm_array *parts, struct rm_mesh *mesh) {
    struct rm_pieces pieces;
    if (!rm_drop_small_pieces(&job->task, api_number(job->params, "min_area"), parts, &pieces))
        return false;
    mesh->vertex_count = parts[RM_VERTICES].shape.size[0];
    mesh->triangle_count = parts[RM_TRIANGLES].shape.size[0];
    api_report(job, "pieces", json_integer((json_int_t)pieces.kept));
    return api_report(job, "dropped_pieces", json_integer((json_int_t)pieces.dropped));
}

static const char *why_empty(const struct api_job *job, const struct rm_map *map) {
    if (!map->surface.count)
        return "no depth has been fused";
    if (api_number(job->params, "min_weight") > 0 || api_number(job->params, "min_area") > 0)
        return "no surface reaches min_weight and min_area";
    return api_has(job->params, "bounds") ? "no surface was seen within the bounds"
                                          : "no surface was seen over a whole voxel";
}

static bool report(struct api_job *job, const struct rm_map *map, const struct rm_mesh *mesh) {
    api_report(job, "frames", json_integer((json_int_t)fusion_scene(job)->history.frame_count));
    api_report(job, "version", json_integer(map->history.version));
    api_report(job, "vertices", json_integer((json_int_t)mesh->vertex_count));
    api_report(job, "triangles", json_integer((json_int_t)mesh->triangle_count));
    if (api_has(job->params, "since")) {
        api_report(job, "whole", json_boolean(mesh->is_whole));
        api_report(job, "block_size", json_real(8 * map->voxel_size));
    }
    if (!mesh->triangle_count && mesh->is_whole)
        api_warn(job, "the mesh is empty: %s", why_empty(job, map));
    if (job->outputs_given && api_wants(job, "colors") && !rm_map_colors(map))
        api_warn(job, "the colors are grey: no frame came with a color part");
    return rm_ok(&job->task);
}

static bool run(struct api_job *job) {
    struct rm_task *task = &job->task;
    const struct rm_map *map = fusion_map(job);
    double bounds[6];
    uint32_t since = (uint32_t)api_integer(job->params, "since");
    struct rm_mesh_request request = {.bounds = api_has(job->params, "bounds") ? bounds : NULL,
                                      .min_weight = api_number(job->params, "min_weight"),
                                      .since = api_has(job->params, "since") ? &since : NULL};
    if (!map || (request.bounds && !fusion_read_bounds(job, bounds)))
        return false;
    bool drops = api_number(job->params, "min_area") > 0;
    for (int part = 0; part < RM_MESH_PARTS; part++)
        request.wanted[part] =
            api_wants(job, outputs[part].name) || (drops && part <= RM_TRIANGLES);
    request.wanted[RM_COLORS] &= rm_map_colors(map) || job->outputs_given;
    struct rm_mesh mesh;
    if (!rm_mesh_extract(task, map, &request, &mesh))
        return false;
    struct rm_array arrays[OUTPUTS] = {0};
    for (int part = 0; part < RM_MESH_PARTS; part++)
        if (request.wanted[part])
            rm_mesh_fetch(task, &mesh, part, &arrays[part]);
    if (!rm_finish(task) || (drops && !drop_pieces(job, arrays, &mesh)) ||
        (request.since && !list_blocks(task, map, &mesh, arrays)))
        return false;
    for (size_t i = 0; i < job->output_count; i++) {
        const struct rm_array *array = &arrays[fusion_output_number(job, i)];
        if (array->shape.rank)
            api_bundle_attach(task, &job->result, job->outputs[i], *array);
    }
    return report(job, map, &mesh);
}

const struct api_param fusion_weight_params[] = {
    {"min_weight", API_NUMBER, "frames", "0", .min = 0, .max = 1000,
     .help = "Leave out surface whose weight is below this. A near reading adds 1 to the weight, "
             "and a far one less."},
    {0}};

const struct api_operation fusion_get_mesh = {
    .id = "get_mesh",
    .method = "GET",
    .path = "/v1/scenes/{name}/mesh",
    .help = "Extracts the scene's surface as a triangle mesh, by marching cubes.",
    .access = API_READ,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"bounds", API_NUMBERS, "m", .min_count = 6, .max_count = 6,
             .help =
                 "Keep only the surface in this box: least x, y and z, then greatest x, y and z."},
            {.type = API_INCLUDE, .fields = fusion_weight_params},
            {"min_area", API_NUMBER, "m^2", "0", .min = 0, .max = 1e12,
             .help = "Leave out connected pieces with a smaller area than this."},
            {"since", API_INTEGER, .min = 0, .max = UINT32_MAX,
             .help = "The version of an earlier mesh, or 0. Only the blocks that changed since "
                     "then are returned, unless the summary says whole."},
            {0}},
    .outputs = outputs,
    .formats = API_ARRAY_FORMATS | API_PLY | API_GLB,
    .decode = decode,
    .run = run,
};
