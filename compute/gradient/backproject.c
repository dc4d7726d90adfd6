/* Voxels are summed as 32-bit whole numbers, whose unit must leave room for every ray that may
 * cross one voxel. So views are taken in passes of few enough such rays, and the passes are added
 * as floats, in order. The passes follow from the request alone. */
#include "compute/gradient/backproject.h"

#include "compute/runtime/range.h"

/* This leaves a ray's piece 20 bits. A view that alone has more gets a second pass, for the
 * rounding errors of the first. */
#define MOST_RAYS_A_VOXEL 1024.0
#define LARGEST_SUM 0x1p30
#define MOST_COPY_BYTES (512 * RM_MIB) /* of sums that a CPU's cores have to themselves */
#define RAY_COST 3                     /* in a render's rays */

/* A bound on the rays of a view that reach one voxel, from how many pixels it can span. */
static double rays_a_voxel(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                           const struct rm_view *view) {
    struct rm_mat4 lps = rm_view_projection(view);
    struct rm_mat4 P = rm_mat4_multiply(&lps, &volume->world_from_voxel);
    double nearest = INFINITY, rays = 1,
           sides[2] = {(double)settings->width, (double)settings->height};
    for (int corner = 0; corner < 8; corner++)
        nearest = fmin(nearest, rm_view_pixel(view, rm_volume_corner(volume, corner)).z);
    for (int row = 0; row < 2; row++) {
        double span = 0;
        for (int axis = 0; axis < 3; axis++)
            span += fmax(fabs(P.m[row][axis]), fabs(P.m[row][axis] - sides[row] * P.m[2][axis]));
        span *= settings->method == DRR_LINEAR ? 2 : 1;
        rays *= nearest > 0 ? fmin(floor(span / nearest) + 2, sides[row]) : sides[row];
    }
    return rays;
}

/* A bound on what one ray gives one voxel: its length in a slab. */
static double longest_piece_mm(const struct rm_volume *volume) {
    double sum = 0;
    for (int axis = 0; axis < 3; axis++)
        sum += rm_vec3_length(rm_mat4_column(&volume->world_from_voxel, axis));
    return sum;
}

struct pass {
    size_t first, count;
    double rays_a_voxel;
};

static struct pass pass_from(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                             const struct rm_backprojection *request, size_t first) {
    size_t most = RM_BACKPROJECT_PASS_PIXELS / (settings->width * settings->height);
    struct pass pass = {first, 1, rays_a_voxel(volume, settings, &request->views[first])};
    for (; first + pass.count < request->count && pass.count < most; pass.count++) {
        double more = rays_a_voxel(volume, settings, &request->views[first + pass.count]);
        if (pass.rays_a_voxel + more > MOST_RAYS_A_VOXEL)
            break;
        pass.rays_a_voxel += more;
    }
    return pass;
}

struct accumulator {
    struct gradient_copies copies;
    struct rm_buffer *sums, *taken; /* the second is NULL if all groups share one copy */
    struct rm_buffer *volume;
    bool has_values;
};

/* Two floats whose product is 2^exponent. */
struct power {
    float factors[2];
};

static struct power power_of_two(int exponent) {
    return (struct power){{ldexpf(1, exponent / 2), ldexpf(1, exponent - exponent / 2)}};
}

static void collect(struct rm_task *task, const struct drr_layout *layout, int exponent,
                    struct accumulator *total) {
    struct power unit = power_of_two(-exponent);
    const int32_t *size = layout->size;
    RM_LAUNCH(task, "gradient_collect",
              rm_grid3((size_t)size[0], (size_t)size[2], (size_t)size[1], 16, 16),
              RM_BUFFER(total->sums), RM_VALUE(total->copies), RM_VALUE(*layout), RM_VALUE(unit),
              RM_INT(total->has_values), RM_BUFFER(total->volume));
    total->has_values = true;
}

static bool add_pass(struct rm_task *task, const struct rm_volume *volume,
                     const struct rm_drr_settings *settings,
                     const struct rm_backprojection *request, struct pass pass,
                     struct accumulator *total) {
    size_t pixels = settings->width * settings->height;
    struct rm_buffer *images =
        rm_upload(task, request->images + pass.first * pixels, pass.count * pixels, sizeof(float));
    struct rm_tiled_views tiled;
    struct rm_range range;
    if (!rm_tile_views(task, volume, settings, request->views + pass.first, pass.count, &tiled) ||
        !rm_find_range(task, images, pass.count * pixels, &range))
        return false;
    if (!range.is_finite)
        return rm_fail_param(task, "image", "the image holds NaN or infinite values");
    double largest = fmax(fmax(range.highest, -range.lowest), 0x1p-149);
    int exponent = ilogb(LARGEST_SUM / (largest * longest_piece_mm(volume) * pass.rays_a_voxel));
    /* A ray gives a voxel up to 16 pieces, as a linear one in a face may, each off by up to 1/2. */
    int residual_bits = ilogb(LARGEST_SUM / (8 * pass.rays_a_voxel));
    struct power scale = power_of_two(exponent);
    struct rm_work work = rm_tile_work(rm_task_device(task), volume, settings, RAY_COST);
    work.progress_from = (double)pass.first / (double)request->count;
    work.progress_to = (double)(pass.first + pass.count) / (double)request->count;
    int rounds = pass.rays_a_voxel > MOST_RAYS_A_VOXEL ? 2 : 1;
    for (int residual = 0; residual < rounds; residual++) {
        rm_fill(task, total->sums, 0, rm_buffer_size(total->sums), 0);
        RM_LAUNCH_SLICED(task,
                         settings->method == DRR_LINEAR ? "gradient_backproject_linear"
                                                        : "gradient_backproject_exact",
                         tiled.grid, work, RM_BUFFER(images), RM_VALUE(scale),
                         RM_FLOAT(ldexp(residual, residual_bits)), RM_VALUE(volume->layout),
                         RM_BUFFER(tiled.rays), RM_VALUE(tiled.tiling), RM_BUFFER(total->sums),
                         RM_VALUE(total->copies), RM_BUFFER(total->taken),
                         RM_BUFFER(residual ? NULL : tiled.hits));
        collect(task, &volume->layout, exponent + residual * residual_bits, total);
        work.progress_from = work.progress_to;
    }
    return rm_read(task, tiled.hits, 0, request->hits + pass.first, rm_buffer_size(tiled.hits));
}

size_t rm_backproject_copies(const struct rm_device_info *device, const struct rm_volume *volume) {
    size_t room =
        RM_MIN(MOST_COPY_BYTES, RM_MIN(device->max_buffer_bytes, device->budget_bytes / 8));
    size_t cores = device->compute_units, bytes = rm_volume_elements(volume) * sizeof(int32_t);
    return !device->gpu_shaped && cores * bytes <= room ? cores : 1;
}

struct rm_buffer *rm_backproject(struct rm_task *task, const struct rm_volume *volume,
                                 const struct rm_drr_settings *settings,
                                 const struct rm_backprojection *request) {
    struct rm_shape shape = rm_volume_shape(volume);
    const struct rm_device_info *device = rm_task_device(task);
    size_t elements = rm_volume_elements(volume), copies = rm_backproject_copies(device, volume);
    struct accumulator total = {.copies = {(int32_t)copies, (int32_t)elements},
                                .sums = rm_scratch(task, copies * elements, sizeof(int32_t)),
                                .volume = rm_scratch(task, rm_shape_count(&shape), sizeof(float))};
    if (!device->gpu_shaped && copies == device->compute_units) {
        total.taken = rm_scratch(task, copies, sizeof(int32_t));
        rm_fill(task, total.taken, 0, copies * sizeof(int32_t), 0);
    }
    struct rm_mark mark = rm_mark_of(task);
    for (size_t first = 0; first < request->count && rm_ok(task);) {
        struct pass pass = pass_from(volume, settings, request, first);
        add_pass(task, volume, settings, request, pass, &total);
        first += pass.count;
        if (first < request->count && rm_release_since(task, mark))
            rm_checkpoint(task, (double)first / (double)request->count);
    }
    return rm_ok(task) ? total.volume : NULL;
}
