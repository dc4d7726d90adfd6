#include "compute/drr/view.h"

#include <float.h>
#include <stdlib.h>

/* How far from the volume a ray may start or end, in voxels. Within it, float32 keeps a ray inside
 * the volume's margin, and fixed point does not overflow. */
#define REACH_VOXELS 500000.0

static struct rm_vec3 row_of(const struct rm_mat4 *matrix, int row) {
    return (struct rm_vec3){matrix->m[row][0], matrix->m[row][1], matrix->m[row][2]};
}

static void set_row(struct rm_mat4 *matrix, int row, struct rm_vec3 direction, double offset) {
    matrix->m[row][0] = direction.x;
    matrix->m[row][1] = direction.y;
    matrix->m[row][2] = direction.z;
    matrix->m[row][3] = offset;
}

static const char *singular_fault(const struct rm_view *view) {
    /* Rows of unit length make the test blind to the focal length. */
    struct rm_mat4 rows = rm_mat4_identity(), inverse;
    for (int row = 0; row < 3; row++)
        set_row(&rows, row, rm_vec3_unit(row_of(&view->image_from_world, row)), 0);
    return fabs(rm_mat4_determinant(&rows)) > 1e-10 &&
                   rm_mat4_invert(&view->image_from_world, &inverse)
               ? NULL
               : "is singular, so it gives no ray for a pixel";
}

struct rm_view rm_view_of_sensor(const struct rm_sensor *sensor,
                                 const struct rm_mat4 *camera_from_world, double sid) {
    struct rm_mat4 image_from_camera = rm_sensor_matrix(sensor);
    bool parallel = sensor->model == SENSOR_ORTHOGRAPHIC;
    return (struct rm_view){rm_mat4_multiply(&image_from_camera, camera_from_world), parallel,
                            parallel ? INFINITY : sid};
}

const char *rm_view_of_intrinsics(const double K[9], const struct rm_mat4 *camera_from_world,
                                  double sid, struct rm_view *view) {
    if (K[6] != 0 || K[7] != 0)
        return "must have 0 0 1 as its last row (is it transposed?)";
    struct rm_mat4 image_from_camera = {
        {{K[0], K[1], K[2]}, {K[3], K[4], K[5]}, {0, 0, K[8]}, {0, 0, 0, 1}}};
    *view = (struct rm_view){rm_mat4_multiply(&image_from_camera, camera_from_world), false, sid};
    return singular_fault(view);
}

const char *rm_view_of_projection(const double P[12], struct rm_vec3 in_front,
                                  struct rm_view *view) {
    *view = (struct rm_view){rm_mat4_identity(), false, INFINITY};
    struct rm_mat4 *matrix = &view->image_from_world;
    /* Brought near 1 first, or the squares of a very small P would underflow. */
    double largest = DBL_MIN;
    for (int i = 0; i < 12; i++)
        largest = fmax(largest, fabs(P[i]));
    for (int i = 0; i < 12; i++)
        matrix->m[i / 4][i % 4] = ldexp(P[i], -ilogb(largest));
    struct rm_vec3 axis = row_of(matrix, 2);
    double w = rm_vec3_dot(axis, in_front) + matrix->m[2][3];
    /* A source more than 1e12 mm away is a parallel beam with rounding in its last row. */
    view->parallel = rm_vec3_length(axis) <= 1e-12 * fabs(w);
    double scale = view->parallel ? 1 / w : (w < 0 ? -1 : 1) / rm_vec3_length(axis);
    for (int i = 0; i < 12; i++)
        matrix->m[i / 4][i % 4] *= scale;
    if (view->parallel)
        set_row(matrix, 2, rm_vec3_unit(rm_vec3_cross(row_of(matrix, 1), row_of(matrix, 0))), 0);
    return singular_fault(view);
}

/* The pixel size that shows the upright cylinder about the isocentre that holds the volume. */
static double fitting_pixel_mm(const struct rm_carm *carm, const struct rm_volume *volume,
                               size_t width, size_t height) {
    double radius = 0, half_height = 0;
    for (int corner = 0; corner < 8; corner++) {
        struct rm_vec3 arm = rm_vec3_subtract(rm_volume_corner(volume, corner), carm->isocenter);
        radius = fmax(radius, hypot(arm.x, arm.y));
        half_height = fmax(half_height, fabs(arm.z));
    }
    double sine = fabs(sin(rm_radians(carm->secondary_degrees)));
    double cosine = fabs(cos(rm_radians(carm->secondary_degrees)));
    double across = radius, up = half_height * cosine + radius * sine;
    if (!carm->parallel) {
        /* A volume that reaches the source has no whole view: stop at a quarter of the way. */
        double closest = carm->sod_mm / 4, end = carm->sod_mm - half_height * sine;
        double level = radius * cosine;
        across *= carm->sid_mm / sqrt(fmax(end * fabs(end) - level * level, closest * closest));
        up *= carm->sid_mm / fmax(carm->sod_mm - fabs(level - half_height * sine), closest);
        up = fmax(up, fabs(half_height * cosine - radius * sine) * carm->sid_mm /
                          fmax(end - level, closest));
    }
    return 2 * fmax(across / (double)width, up / (double)height);
}

struct rm_view rm_view_of_carm(const struct rm_carm *carm, const struct rm_volume *volume,
                               size_t width, size_t height) {
    double primary = rm_radians(carm->primary_degrees);
    double secondary = rm_radians(carm->secondary_degrees);
    struct rm_vec3 beam = {sin(primary) * cos(secondary), -cos(primary) * cos(secondary),
                           sin(secondary)};
    struct rm_vec3 right = {cos(primary), sin(primary), 0};
    struct rm_vec3 source = rm_vec3_subtract(carm->isocenter, rm_vec3_scale(beam, carm->sod_mm));
    const struct rm_vec3 axes[3] = {rm_vec3_scale(right, -1), rm_vec3_cross(right, beam), beam};
    struct rm_mat4 camera_from_world = rm_mat4_identity();
    for (int i = 0; i < 3; i++)
        set_row(&camera_from_world, i, axes[i], -rm_vec3_dot(axes[i], source));

    double fitting_mm = carm->pixel_mm[0] ? 0 : fitting_pixel_mm(carm, volume, width, height);
    double focal_mm = carm->parallel ? 1 : carm->sid_mm;
    /* The image is seen from the detector's side, which mirrors what the source sees. */
    struct rm_sensor detector = {(int)width,
                                 (int)height,
                                 .fx = -focal_mm / (fitting_mm ? fitting_mm : carm->pixel_mm[0]),
                                 .fy = focal_mm / (fitting_mm ? fitting_mm : carm->pixel_mm[1]),
                                 .cx = ((double)width - 1) / 2,
                                 .cy = ((double)height - 1) / 2,
                                 .model = carm->parallel ? SENSOR_ORTHOGRAPHIC : SENSOR_PINHOLE};
    return rm_view_of_sensor(&detector, &camera_from_world, carm->sid_mm);
}

/* Tries the image's corners at two depths, 100 and 1,000 mm. */
bool rm_views_agree(const struct rm_view *view, const struct rm_view *other, size_t width,
                    size_t height) {
    struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
    for (int corner = 0; corner < 8; corner++) {
        double u = corner & 1 ? (double)width : 0, v = corner & 2 ? (double)height : 0;
        double w = corner & 4 ? 1e3 : 1e2;
        struct rm_vec3 point = rm_mat4_point(&world_from_image, (struct rm_vec3){u * w, v * w, w});
        struct rm_vec3 seen = rm_mat4_point(&other->image_from_world, point);
        if (!(hypot(seen.x / seen.z - u, seen.y / seen.z - v) < 0.1))
            return false;
    }
    return true;
}

struct rm_mat4 rm_view_projection(const struct rm_view *view) {
    struct rm_mat4 P = view->image_from_world;
    if (view->parallel)
        set_row(&P, 2, (struct rm_vec3){0, 0, 0}, 1);
    return P;
}

struct rm_view rm_view_moved(const struct rm_view *view, const struct rm_mat4 *world_from_volume) {
    struct rm_view moved = *view;
    moved.image_from_world = rm_mat4_multiply(&view->image_from_world, world_from_volume);
    return moved;
}

/* The view's own image is the camera's frame of a sensor with a focal length of 1. */
static struct rm_sensor unit_sensor(const struct rm_view *view) {
    return (struct rm_sensor){
        .fx = 1, .fy = 1, .model = view->parallel ? SENSOR_ORTHOGRAPHIC : SENSOR_PINHOLE};
}

struct rm_view rm_view_binned(const struct rm_view *view, double bin) {
    struct rm_sensor binned = unit_sensor(view);
    binned.fx = binned.fy = 1 / bin;
    binned.cx = binned.cy = (1 / bin - 1) / 2;
    return rm_view_of_sensor(&binned, &view->image_from_world, view->sid);
}

struct rm_view rm_view_cropped(const struct rm_view *view, double u, double v) {
    struct rm_sensor cropped = unit_sensor(view);
    cropped.cx = -u;
    cropped.cy = -v;
    return rm_view_of_sensor(&cropped, &view->image_from_world, view->sid);
}

struct rm_view rm_view_mirrored(const struct rm_view *view, size_t width) {
    struct rm_sensor mirrored = unit_sensor(view);
    mirrored.fx = -1;
    mirrored.cx = (double)width - 1;
    return rm_view_of_sensor(&mirrored, &view->image_from_world, view->sid);
}

struct rm_vec3 rm_view_pixel(const struct rm_view *view, struct rm_vec3 point) {
    struct rm_vec3 seen = rm_mat4_point(&view->image_from_world, point);
    double w = view->parallel ? 1 : seen.z;
    return (struct rm_vec3){seen.x / w, seen.y / w, w};
}

struct rm_vec3 rm_view_ray(const struct rm_view *view, struct rm_vec3 point) {
    struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
    return rm_vec3_unit(view->parallel
                            ? rm_mat4_column(&world_from_image, 2)
                            : rm_vec3_subtract(point, rm_mat4_column(&world_from_image, 3)));
}

double rm_view_pixel_mm(const struct rm_view *view, struct rm_vec3 point) {
    struct rm_mat4 world_from_image;
    rm_mat4_invert(&view->image_from_world, &world_from_image);
    double w = view->parallel ? 1 : fabs(rm_mat4_point(&view->image_from_world, point).z);
    return w * sqrt(rm_vec3_length(rm_vec3_cross(rm_mat4_column(&world_from_image, 0),
                                                 rm_mat4_column(&world_from_image, 1))));
}

/* Where the rays are at depth `w`: for each axis, the factors of (u, v, 1). */
static void plane_at(const struct rm_mat4 *voxel_from_image, bool parallel, double w,
                     double plane[3][3]) {
    for (int axis = 0; axis < 3; axis++) {
        const double *row = voxel_from_image->m[axis];
        plane[axis][0] = row[0] * (parallel ? 1 : w);
        plane[axis][1] = row[1] * (parallel ? 1 : w);
        plane[axis][2] = row[2] * w + row[3] + 0.5;
    }
}

/* The stretch of w that holds the volume, with room for rounding. */
static void depth_range(const struct rm_view *view, const struct rm_volume *volume,
                        double depth[2]) {
    double near = INFINITY, far = -INFINITY;
    for (int corner = 0; corner < 8; corner++) {
        double w = rm_mat4_point(&view->image_from_world, rm_volume_corner(volume, corner)).z;
        near = fmin(near, w);
        far = fmax(far, w);
    }
    double room = (far - near) / 1024;
    depth[0] = fmax(near - room, view->parallel ? -INFINITY : 0);
    depth[1] = fmin(far + room, view->sid);
}

static bool is_upright(const struct drr_rays *rays, const struct drr_layout *layout) {
    int along = rays->lines_along_u ? 0 : 1;
    for (int axis = 0; axis < 3; axis++) {
        int64_t most =
            layout->stride[axis] == 1 ? (int64_t)DRR_UPRIGHT_LAYERS << DRR_FRACTION_BITS : 0;
        int64_t at_start = rays->start[axis][along], at_end = at_start + rays->span[axis][along];
        if (llabs(at_start) > most || llabs(at_end) > most)
            return false;
    }
    return true;
}

bool rm_view_rays(struct rm_task *task, const struct rm_view *view, const struct rm_volume *volume,
                  size_t width, size_t height, struct drr_rays *rays) {
    *rays = (struct drr_rays){0}; /* rays of no length */
    struct rm_mat4 world_from_image;
    if (!rm_mat4_invert(&view->image_from_world, &world_from_image))
        return rm_fail_param(task, "views", "a view's matrix is singular");
    struct rm_mat4 voxel_from_image =
        rm_mat4_multiply(&volume->voxel_from_world, &world_from_image);
    double depth[2], ends[2][3][3], farthest = 0;
    depth_range(view, volume, depth);
    if (!(depth[0] < depth[1]))
        return true;
    for (int end = 0; end < 2; end++)
        plane_at(&voxel_from_image, view->parallel, depth[end], ends[end]);
    for (int axis = 0; axis < 3; axis++) {
        double low = INFINITY, high = -INFINITY;
        for (int corner = 0; corner < 8; corner++) {
            const double *row = ends[corner >> 2][axis];
            double at = row[0] * (double)(corner & 1 ? width : 0) +
                        row[1] * (double)(corner & 2 ? height : 0) + row[2];
            low = fmin(low, at);
            high = fmax(high, at);
        }
        if (high < -1 || low > volume->layout.size[axis] + 1)
            return true;
        farthest = fmax(farthest, fmax(-low, high));
    }
    if (!(farthest < REACH_VOXELS))
        return rm_fail_param(task, "views",
                             "a view spans %.3g voxels, past the limit of %.0f: check that the "
                             "focal length is in pixels and lengths are in millimetres",
                             farthest, REACH_VOXELS);
    for (int axis = 0; axis < 3; axis++)
        for (int i = 0; i < 3; i++) {
            rays->start[axis][i] = llrint(ldexp(ends[0][axis][i], DRR_FRACTION_BITS));
            rays->span[axis][i] =
                llrint(ldexp(ends[1][axis][i] - ends[0][axis][i], DRR_FRACTION_BITS));
        }
    for (int axis = 0; axis < 3; axis++)
        if (volume->layout.stride[axis] == 1)
            rays->lines_along_u = fabs(ends[1][axis][0]) > fabs(ends[1][axis][1]);
    rays->is_upright = is_upright(rays, &volume->layout);
    return true;
}
