/* An optimiser's step: new values for a volume that keeps no log. */
#include "api/drr/gradient/gradient.h"

#include "api/formats/registry.h"

#include <string.h>

/* In voxels. A file that lies farther than this from the volume's grid gets a warning. */
#define SAME_GRID 0.01

static bool decode(struct api_job *job) {
    struct ct_image *image = job->decoded = rm_alloc(&job->task, 1, sizeof *image);
    if (!image)
        return false;
    image->lacks_geometry = true;
    if (drr_take_in_place(job, &image->voxels.values))
        return true;
    struct rm_array floats;
    if (!rm_ok(&job->task) || !read_volume(job, "volume", image) ||
        !rm_voxels_check(&job->task, &image->voxels, "the volume") ||
        !ct_floats(&job->task, image, &floats))
        return false;
    image->voxels.values = floats;
    if (image->warning)
        api_warn(job, "%s", image->warning);
    return true;
}

static struct api_cost cost(const struct api_job *job) {
    const struct rm_volume *volume = job->state;
    return (struct api_cost){.device_bytes = (volume->layout.is_float ? 4 : 8) *
                                             (double)rm_volume_elements(volume)};
}

static bool is_on_grid(const struct rm_volume *volume, const struct rm_mat4 *world_from_voxel) {
    struct rm_mat4 moved = rm_mat4_multiply(world_from_voxel, &volume->voxel_from_world);
    for (int i = 0; i < 8; i++) {
        struct rm_vec3 corner = rm_volume_corner(volume, i);
        if (rm_vec3_length(rm_vec3_subtract(rm_mat4_point(&moved, corner), corner)) >
            SAME_GRID * rm_volume_voxel_mm(volume))
            return false;
    }
    return true;
}

static bool run(struct api_job *job) {
    const struct ct_image *image = job->decoded;
    const struct rm_array *hu = &image->voxels.values;
    struct rm_task *task = &job->task;
    struct rm_shape shape = rm_volume_shape(job->state);
    if (!job->transient)
        return rm_fail(
            task, RM_CONFLICT,
            "the volume '%s' is durable, so its voxels never change: upload it with durable=false",
            job->name);
    if (memcmp(hu->shape.size, shape.size, 3 * sizeof *shape.size) != 0)
        return rm_fail_param(task, "volume", "the new voxels must be %s, as [z, y, x], not %s",
                             rm_shape_text(task, &shape), rm_shape_text(task, &hu->shape));
    if (!image->lacks_geometry && !is_on_grid(job->state, &image->voxels.world_from_voxel))
        api_warn(job, "the file's own geometry differs from the volume's, and is not used");
    return rm_volume_change(task, job->state, hu->data, &job->dirty) &&
           api_describe(job, job->state);
}

const struct api_operation drr_put_voxels = {
    .id = "put_voxels",
    .method = "PUT",
    .path = "/v1/volumes/{name}/voxels",
    .help = "Replace all the voxel values of a volume that was uploaded with durable=false. Its "
            "grid and labels are kept.",
    .access = API_CHANGE,
    .kind = &drr_volume_kind,
    .params = volume_params,
    .inputs =
        (const struct api_input[]){
            {"volume", .required = true, .repeated = true, .kind = FILE_VOLUME,
             .help = "The new values in Hounsfield units, in any volume format, with the volume's "
                     "shape. An array's axes are [z, y, x]."},
            {0},
        },
    .in_place = "volume",
    .decode = decode,
    .cost = cost,
    .run = run,
};
