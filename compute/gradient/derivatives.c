#include "compute/gradient/derivatives.h"

/* For int16 voxels, and for float32. */
static const char *const kernel_names[][2] = {
    [DRR_EXACT] = {"gradient_exact_int16", "gradient_exact_float"},
    [DRR_LINEAR] = {"gradient_linear_int16", "gradient_linear_float"}};

/* The kernels' fields are in voxels from the volume's centre. */
static struct rm_mat4 world_from_centred(const struct rm_volume *volume) {
    const struct rm_mat4 *grid = &volume->world_from_voxel;
    return rm_mat4_from_columns(rm_mat4_column(grid, 0), rm_mat4_column(grid, 1),
                                rm_mat4_column(grid, 2), rm_volume_center(volume));
}

/* On points that are measured from the volume's centre. Rays move against the volume. */
static struct rm_mat4 field_of(struct rm_twist twist) {
    struct rm_vec3 turn = twist.angular, shift = twist.linear;
    return (struct rm_mat4){{{0, turn.z, -turn.y, -shift.x},
                             {-turn.z, 0, turn.x, -shift.y},
                             {turn.y, -turn.x, 0, -shift.z}}};
}

static struct rm_mat4 product_of(const struct rm_mat4 *a, const struct rm_mat4 *b,
                                 const struct rm_mat4 *c) {
    struct rm_mat4 right = rm_mat4_multiply(b, c);
    return rm_mat4_multiply(a, &right);
}

static struct rm_mat4 transposed(const struct rm_mat4 *matrix) {
    struct rm_mat4 result;
    for (int i = 0; i < 16; i++)
        result.m[i / 4][i % 4] = matrix->m[i % 4][i / 4];
    return result;
}

/* One of `fields` and `weights` is NULL. */
struct request {
    const struct rm_buffer *fields, *weights;
    enum gradient_planes form;
    struct rm_buffer *out;
};

static bool launch(struct rm_task *task, const struct rm_volume *volume,
                   const struct rm_drr_settings *settings, const struct rm_derivative_batch *batch,
                   const struct rm_tiled_views *tiled, struct request request) {
    const struct rm_device_info *device = rm_task_device(task);
    struct drr_exposure exposure =
        rm_drr_exposure(device, volume, settings, &(struct rm_drr_batch){0});
    RM_LAUNCH_SLICED(task, kernel_names[settings->method][volume->layout.is_float], tiled->grid,
                     rm_tile_work(device, volume, settings, RM_DERIVATIVE_RAY_COST),
                     RM_BUFFER(volume->voxels), RM_VALUE(volume->layout), RM_BUFFER(tiled->rays),
                     RM_VALUE(exposure), RM_VALUE(tiled->tiling), RM_BUFFER(request.fields),
                     RM_INT(request.form), RM_BUFFER(request.weights), RM_BUFFER(request.out),
                     RM_BUFFER(tiled->hits));
    return batch->hits ? rm_read(task, tiled->hits, 0, batch->hits, rm_buffer_size(tiled->hits))
                       : rm_ok(task);
}

struct rm_buffer *rm_drr_jacobian(struct rm_task *task, const struct rm_volume *volume,
                                  const struct rm_drr_settings *settings,
                                  const struct rm_derivative_batch *batch,
                                  const struct rm_twist *twists, enum gradient_planes form) {
    struct rm_tiled_views tiled;
    struct gradient_fields *fields = rm_alloc(task, batch->count, sizeof *fields);
    if (!fields || !rm_tile_views(task, volume, settings, batch->views, batch->count, &tiled))
        return NULL;
    struct rm_mat4 mm_from_voxel = volume->world_from_voxel;
    for (int axis = 0; axis < 3; axis++)
        mm_from_voxel.m[axis][3] = 0;
    for (size_t i = 0; i < batch->count * GRADIENT_MOTIONS; i++) {
        struct rm_mat4 in_mm = field_of(twists[i]);
        struct rm_mat4 field = product_of(&volume->voxel_from_world, &in_mm, &mm_from_voxel);
        rm_mat4_to_floats(&field, fields[i / GRADIENT_MOTIONS].of[i % GRADIENT_MOTIONS]);
    }
    size_t planes = batch->count * GRADIENT_PLANE_COUNT(form);
    struct request request = {
        .fields = rm_upload(task, fields, batch->count, sizeof *fields),
        .form = form,
        .out = rm_scratch(task, planes * settings->height * settings->width, sizeof(float))};
    return launch(task, volume, settings, batch, &tiled, request) ? request.out : NULL;
}

bool rm_drr_view_gradients(struct rm_task *task, const struct rm_volume *volume,
                           const struct rm_drr_settings *settings,
                           const struct rm_derivative_batch *batch, const float *weights,
                           struct rm_view_gradient *gradients) {
    struct rm_tiled_views tiled;
    if (!rm_tile_views(task, volume, settings, batch->views, batch->count, &tiled))
        return false;
    size_t tiles = (size_t)tiled.tiling.across * (size_t)tiled.tiling.bands;
    struct request request = {
        .weights = rm_upload(task, weights, batch->count * settings->height * settings->width,
                             sizeof *weights),
        .out = rm_scratch(task, batch->count * tiles * GRADIENT_FIELD, sizeof(float))};
    float *sums = rm_alloc(task, rm_buffer_size(request.out), 1);
    launch(task, volume, settings, batch, &tiled, request);
    rm_read(task, request.out, 0, sums, rm_buffer_size(request.out));
    if (!rm_finish(task))
        return false;
    struct rm_mat4 placed = world_from_centred(volume), centred = rm_mat4_inverse(&placed);
    struct rm_mat4 left = transposed(&centred), right = transposed(&placed);
    for (size_t view = 0; view < batch->count; view++) {
        struct rm_mat4 total = {0};
        for (size_t tile = 0; tile < tiles; tile++)
            for (int row = 0; row < 3; row++)
                for (int column = 0; column < 4; column++)
                    total.m[row][column] += *sums++;
        gradients[view].by_field = product_of(&left, &total, &right);
    }
    return true;
}

static double change_by(const struct rm_view_gradient *gradient, const struct rm_mat4 *field) {
    double sum = 0;
    for (int i = 0; i < GRADIENT_FIELD; i++)
        sum += gradient->by_field.m[i / 4][i % 4] * field->m[i / 4][i % 4];
    return sum;
}

double rm_gradient_by_twist(const struct rm_view_gradient *gradient, const struct rm_volume *volume,
                            struct rm_twist twist) {
    struct rm_mat4 centred = rm_mat4_translation(rm_vec3_scale(rm_volume_center(volume), -1));
    struct rm_mat4 about_centre = field_of(twist),
                   field = rm_mat4_multiply(&about_centre, &centred);
    return change_by(gradient, &field);
}

/* A ray's points are those that the view takes to its pixel, so they move against the change. */
double rm_gradient_by_view(const struct rm_view_gradient *gradient, const struct rm_view *view,
                           const struct rm_mat4 *change) {
    struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
    struct rm_mat4 field = rm_mat4_multiply(&world_from_image, change);
    return -change_by(gradient, &field);
}
