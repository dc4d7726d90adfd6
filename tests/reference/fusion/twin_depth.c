#include "compute/geometry/pose.h"
#include "tests/reference/fusion/room.h"
#include "tests/reference/fusion/twin.h"

static struct twin_image blank(struct rm_task *task, struct rm_sensor camera) {
    return (struct twin_image){
        camera, rm_alloc_zeroed(task, (size_t)camera.width * camera.height, sizeof(double))};
}

static double depth_at(const struct twin_image *image, int x, int y) {
    bool inside = x >= 0 && y >= 0 && x < image->camera.width && y < image->camera.height;
    return inside ? image->depth[y * image->camera.width + x] : 0;
}

struct twin_image twin_convert(struct rm_task *task, const struct rm_depth_settings *settings,
                               const uint16_t *raw) {
    struct twin_image image = blank(task, settings->camera);
    for (int i = 0; i < image.camera.width * image.camera.height; i++) {
        double metres = raw[i] / settings->depth_scale;
        if (raw[i] != UINT16_MAX && metres >= settings->min_depth && metres <= settings->max_depth)
            image.depth[i] = metres;
    }
    return image;
}

static double smooth_pixel(const struct rm_depth_settings *settings, const struct twin_image *image,
                           int x, int y) {
    double centre = depth_at(image, x, y), sum = 0, total = 0;
    for (int dy = -settings->radius; dy <= settings->radius; dy++)
        for (int dx = -settings->radius; dx <= settings->radius; dx++) {
            double other = depth_at(image, x + dx, y + dy);
            double weight = exp(-(dx * dx + dy * dy) / (2 * pow(settings->sigma_space, 2)) -
                                pow(other - centre, 2) / (2 * pow(settings->sigma_range, 2)));
            sum += weight * other;
            total += other > 0 ? weight : 0;
        }
    return centre > 0 ? sum / total : 0;
}

struct twin_image twin_bilateral(struct rm_task *task, const struct rm_depth_settings *settings,
                                 const struct twin_image *image) {
    struct twin_image smooth = blank(task, image->camera);
    for (int i = 0, width = image->camera.width; i < width * image->camera.height; i++)
        smooth.depth[i] = smooth_pixel(settings, image, i % width, i / width);
    return smooth;
}

struct twin_image twin_halve(struct rm_task *task, const struct twin_image *image, double range) {
    const struct rm_sensor *whole = &image->camera;
    struct twin_image half = blank(task, (struct rm_sensor){.width = whole->width / 2,
                                                            .height = whole->height / 2,
                                                            .fx = whole->fx / 2,
                                                            .fy = whole->fy / 2,
                                                            .cx = (whole->cx - 0.5) / 2,
                                                            .cy = (whole->cy - 0.5) / 2});
    for (int i = 0, width = half.camera.width; i < width * half.camera.height; i++) {
        int x = i % width * 2, y = i / width * 2, count = 0;
        double first = depth_at(image, x, y), sum = 0;
        for (int k = 0; k < 4 && first > 0; k++) {
            double other = depth_at(image, x + k % 2, y + k / 2);
            if (other > 0 && fabs(other - first) < range) {
                sum += other;
                count++;
            }
        }
        half.depth[i] = count ? sum / count : 0;
    }
    return half;
}

static struct rm_vec3 vertex_at(const struct twin_image *image, int x, int y) {
    return rm_vec3_scale(room_ray(&image->camera, x, y), depth_at(image, x, y));
}

bool twin_normal(const struct twin_image *image, int x, int y, struct rm_vec3 *normal) {
    struct rm_vec3 centre = vertex_at(image, x, y);
    struct rm_vec3 left = vertex_at(image, x - 1, y), right = vertex_at(image, x + 1, y);
    struct rm_vec3 up = vertex_at(image, x, y - 1), down = vertex_at(image, x, y + 1);
    *normal =
        rm_vec3_unit(rm_vec3_cross(rm_vec3_subtract(right, left), rm_vec3_subtract(down, up)));
    if (rm_vec3_dot(*normal, centre) > 0)
        *normal = rm_vec3_scale(*normal, -1);
    return centre.z * left.z * right.z * up.z * down.z > 0;
}

static bool nearest_pixel(const struct rm_sensor *camera, struct rm_vec3 point, int *x, int *y) {
    double u, v;
    if (!twin_sensor_project(camera, INFINITY, point, &u, &v) || u < -0.5 || v < -0.5 ||
        u >= camera->width - 0.5 || v >= camera->height - 0.5)
        return false;
    *x = (int)floor(u + 0.5);
    *y = (int)floor(v + 0.5);
    return true;
}

enum fusion_match twin_match(const struct rm_icp_settings *settings,
                             const struct twin_image *source, const struct twin_image *target,
                             const struct rm_mat4 *pose, int x, int y, double row[7]) {
    struct rm_vec3 own, normal, point = rm_mat4_point(pose, vertex_at(source, x, y));
    if (!twin_normal(source, x, y, &own))
        return FUSION_NO_INPUT;
    if (!nearest_pixel(&target->camera, point, &x, &y))
        return FUSION_OUTSIDE;
    if (!twin_normal(target, x, y, &normal))
        return FUSION_NO_MODEL;
    struct rm_vec3 gap = rm_vec3_subtract(vertex_at(target, x, y), point);
    if (rm_vec3_length(gap) > settings->max_distance)
        return FUSION_TOO_FAR;
    if (rm_vec3_dot(rm_mat4_direction(pose, own), normal) < settings->min_normal_dot)
        return FUSION_WRONG_NORMAL;
    struct rm_vec3 moment = rm_vec3_cross(point, normal);
    const double values[7] = {
        normal.x, normal.y, normal.z, moment.x, moment.y, moment.z, rm_vec3_dot(normal, gap)};
    for (int i = 0; i < 7; i++)
        row[i] = values[i];
    return FUSION_MATCHED;
}

int twin_fuse(const struct rm_scene_settings *settings, const struct twin_image *image,
              struct rm_vec3 point, struct twin_voxel *voxel) {
    int x, y;
    if (!nearest_pixel(&image->camera, point, &x, &y) || depth_at(image, x, y) == 0)
        return -1;
    double u, v, nearest = depth_at(image, x, y), depth = nearest,
                 truncation = settings->truncation;
    twin_sensor_project(&image->camera, INFINITY, point, &u, &v);
    const double others[2] = {depth_at(image, x + (u < x ? -1 : 1), y),
                              depth_at(image, x, y + (v < y ? -1 : 1))};
    for (int axis = 0; axis < 2; axis++)
        if (others[axis] > 0 && fabs(others[axis] - nearest) < fmax(truncation, 0.03 * nearest))
            depth += (others[axis] - nearest) * fabs(axis ? v - y : u - x);
    double distance = fmin((depth - point.z) * rm_vec3_length(point) / point.z, truncation);
    if (distance >= -truncation) {
        double share = fmin(1, pow(settings->depth.typical_depth / depth, 4)) *
                       pow(fmin(1, (1 + distance / truncation) / 0.625), 3);
        double weight = (1 + round(63 * share)) / 64;
        voxel->distance += (distance - voxel->distance) * weight / (voxel->weight + weight);
        voxel->weight = fmin(voxel->weight + weight, settings->max_weight);
    }
    return y * image->camera.width + x;
}
