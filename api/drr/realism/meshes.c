#include "api/drr/realism/realism.h"
#include "api/formats/registry.h"

#include <string.h>

#define SMALLEST_MM 0.5 /* across a mesh that is likely in millimetres */

static const struct api_param mesh_fields[] = {
    {"material", DRR_MATERIAL, .required = true,
     .help = "The material that fills the mesh: a name such as `titanium`, or an object with a "
             "mixture or a density."},
    {"world_from_mesh", API_POSES, "mm", .inverse = "mesh_from_world", .min_count = 1,
     .max_count = DRR_MAX_VIEWS,
     .help = "The mesh's rigid pose in the request's `frame`, or a list with a pose for each view. "
             "By default, the file's coordinates are world coordinates."},
    {"scale", API_NUMBER, "mm", "1", .min = 1e-6, .max = 1e6,
     .help = "The length of one unit of the file: 1000 for metres, or 25.4 for inches. It applies "
             "before the pose."},
    {0},
};

const struct api_param drr_mesh_item = {.type = API_OBJECT, .fields = mesh_fields};

static bool read_solid(struct api_job *job, size_t index, struct rm_solid *solid) {
    struct rm_task *task = &job->task;
    const struct api_file *part = api_file(job, "mesh", index);
    const char *what = *part->filename ? rm_format(task, "mesh %zu (%.80s)", index, part->filename)
                                       : rm_format(task, "mesh %zu", index);
    struct mesh_file file;
    if (!what || !read_mesh(task, part->bytes, what, &file) ||
        !rm_solid_make(task, file.triangles, what, solid))
        return false;
    rm_free(task, file.triangles.corners);
    if (!solid->is_oriented)
        api_warn(job,
                 "the triangles of %s disagree on which side is out, so where its own surfaces "
                 "overlap it is taken as hollow: reorient its faces",
                 what);
    if (file.space && strcmp(file.space, drr_frame_name(job->params)) != 0)
        api_warn(job,
                 "%s says that it is in %s, and was taken to be in the request's frame, %s: set "
                 "frame, unless world_from_mesh converts it",
                 what, file.space, drr_frame_name(job->params));
    return rm_may_go_on(task);
}

static bool read_poses(struct api_job *job, const json_t *item, size_t view_count,
                       struct rm_placed_mesh *mesh) {
    const json_t *given = json_object_get(item, "world_from_mesh");
    mesh->pose_count = RM_MAX(json_array_size(given), 1);
    if (mesh->pose_count != 1 && mesh->pose_count != view_count)
        return rm_fail_param(&job->task, "meshes",
                             "a mesh has %zu poses for %zu views: give one, or one for each view",
                             mesh->pose_count, view_count);
    struct rm_mat4 *poses = rm_alloc(&job->task, mesh->pose_count, sizeof *poses);
    for (size_t i = 0; poses && i < mesh->pose_count; i++) {
        struct rm_mat4 pose = api_matrix(json_array_get(given, i));
        poses[i] = drr_frame_to_world(job->params, &pose);
    }
    mesh->world_from_mesh = poses;
    return poses;
}

bool drr_read_meshes(struct api_job *job, size_t view_count, struct rm_matter *matter) {
    struct rm_task *task = &job->task;
    const json_t *items = json_object_get(job->params, "meshes");
    size_t count = json_array_size(items), parts = api_file_count(job, "mesh");
    if (parts != count && !(parts == 1 && count))
        return rm_fail_param(
            task, "meshes",
            "there are %zu 'mesh' parts and %zu items of 'meshes': each file needs "
            "an item, such as {\"material\": \"titanium\"}, and each item a file",
            parts, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(items, i);
        struct rm_placed_mesh *mesh = &matter->meshes[matter->mesh_count++];
        *mesh = (struct rm_placed_mesh){parts > 1 ? i : 0, .scale = api_number(item, "scale")};
        if (!drr_add_material(task, json_object_get(item, "material"),
                              rm_format(task, "meshes[%zu].material", i), matter,
                              &mesh->material) ||
            !read_poses(job, item, view_count, mesh))
            return false;
    }
    size_t triangles = 0;
    for (; matter->solid_count < parts; matter->solid_count++) {
        struct rm_solid *solid = &matter->solids[matter->solid_count];
        if (!read_solid(job, matter->solid_count, solid))
            return false;
        if ((triangles += solid->triangle_count) > RM_SOLID_MAX_TRIANGLES)
            return rm_fail(task, RM_TOO_LARGE,
                           "the meshes have more triangles than the limit of %zu: decimate them",
                           RM_SOLID_MAX_TRIANGLES);
    }
    return true;
}

/* False if the mesh's box lies wholly beyond one side of the view's beam. */
static bool may_show(const struct rm_matter *matter, size_t mesh, const struct rm_view *views,
                     size_t index, const struct rm_drr_settings *settings) {
    const struct rm_view *view = &views[index];
    const struct realism_node *box = matter->solids[matter->meshes[mesh].solid].nodes;
    struct rm_mat4 world_from_solid = rm_world_from_solid(matter, mesh, index);
    struct rm_mat4 image_from_solid = rm_mat4_multiply(&view->image_from_world, &world_from_solid);
    unsigned beyond = ~0U;
    for (int corner = 0; corner < 8; corner++) {
        struct rm_vec3 at = rm_mat4_point(&image_from_solid,
                                          (struct rm_vec3){(corner & 1 ? box->high : box->low)[0],
                                                           (corner & 2 ? box->high : box->low)[1],
                                                           (corner & 4 ? box->high : box->low)[2]});
        double w = view->parallel ? 1 : at.z;
        const bool is_past[] = {at.x<0, at.y<0, at.x> w *(double)(settings->width - 1), at.y> w *
                                    (double)(settings->height - 1),
                                w<0, at.z> view->sid};
        for (size_t side = 0; side < RM_COUNT(is_past); side++)
            beyond &= ~((unsigned)!is_past[side] << side);
    }
    return !(beyond & 0x3F);
}

void drr_explain_meshes(struct api_job *job, const struct rm_matter *matter,
                        const struct rm_drr_settings *settings, const struct rm_view *views,
                        size_t view_count) {
    for (size_t mesh = 0; mesh < matter->mesh_count; mesh++) {
        const struct rm_placed_mesh *placed = &matter->meshes[mesh];
        double across = 2 * matter->solids[placed->solid].radius * placed->scale;
        if (across < SMALLEST_MM)
            api_warn(job,
                     "mesh %zu is only %.2g mm across: if it is in metres, give it a scale of 1000",
                     mesh, across);
        size_t view = 0;
        while (view < view_count && !may_show(matter, mesh, views, view, settings))
            view++;
        struct rm_mat4 world_from_solid = rm_world_from_solid(matter, mesh, 0);
        struct rm_vec3 center = drr_frame_point(job->params, rm_mat4_column(&world_from_solid, 3));
        if (view == view_count)
            api_warn(
                job,
                "no view shows mesh %zu, whose centre is at (%.1f, %.1f, %.1f) mm in %s: check "
                "world_from_mesh, scale and frame",
                mesh, center.x, center.y, center.z, drr_frame_name(job->params));
    }
}
