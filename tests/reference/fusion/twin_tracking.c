#include "tests/reference/fusion/twin_tracking.h"

#include "compute/geometry/pose.h"
#include "tests/reference/fusion/room.h"

#include <stdlib.h>
#include <string.h>

static double at(const struct twin_image *image, int x, int y) {
    bool is_inside = x >= 0 && y >= 0 && x < image->camera.width && y < image->camera.height;
    return is_inside ? image->depth[y * image->camera.width + x] : 0;
}

static struct rm_vec3 point_at(const struct twin_image *image, int x, int y) {
    return rm_vec3_scale(room_ray(&image->camera, x, y), at(image, x, y));
}

struct twin_image twin_reduce(struct rm_task *task, const struct twin_image *image, int side,
                              double range) {
    struct twin_image reduced = {rm_sensor_binned(&image->camera, side), NULL};
    int width = reduced.camera.width, count = width * reduced.camera.height;
    reduced.depth = rm_alloc(task, count, sizeof(double));
    for (int pixel = 0; pixel < count && reduced.depth; pixel++) {
        double nearest = INFINITY, sum = 0, alike = 0;
        for (int i = 0; i < 2 * side * side; i++) {
            double depth =
                at(image, pixel % width * side + i % side, pixel / width * side + i / side % side);
            if (depth > 0 && i < side * side) {
                nearest = fmin(nearest, depth);
            } else if (depth > 0 && depth <= nearest + fmin(0.05 * nearest, range)) {
                sum += depth;
                alike++;
            }
        }
        reduced.depth[pixel] = sum / fmax(alike, 1);
    }
    return reduced;
}

/* Gauss-Jordan on a positive definite matrix of that size, whose rows go on for `columns`. */
static void eliminate(double (*rows)[13], int size, int columns) {
    for (int pivot = 0; pivot < size; pivot++) {
        for (int k = columns; k-- > pivot;)
            rows[pivot][k] /= rows[pivot][pivot];
        for (int row = 0; row < size; row++)
            for (int k = columns; row != pivot && k-- > pivot;)
                rows[row][k] -= rows[row][pivot] * rows[pivot][k];
    }
}

bool twin_fitted_normal(const struct rm_depth_settings *settings, const struct twin_image *image,
                        int level, int x, int y, struct rm_vec3 *normal) {
    const struct rm_sensor *camera = &image->camera;
    double centre = at(image, x, y), typical = settings->typical_depth, sums[3][13] = {0};
    int stride = rm_sensor_deviation(camera, typical) > typical / camera->fx / 2 ? 2 : 1;
    int reach = settings->radius * stride;
    for (int v = -reach; v <= reach; v += stride)
        for (int u = -reach; u <= reach; u += stride) {
            double other = at(image, x + u, y + v), terms[4] = {1, u, v, other - centre};
            double limit = 4 * rm_sensor_deviation(camera, centre) +
                           3 * fmax(abs(u), abs(v)) * centre / camera->fx;
            if (other <= 0 ||
                fabs(other - centre) >= fmin(limit, 3 * ldexp(settings->sigma_range, level)))
                continue;
            for (int i = 0; i < 12; i++)
                sums[i / 4][i % 4] += terms[i / 4] * terms[i % 4] /
                                      (1 + (u * u + v * v) / (2 * pow(settings->sigma_space, 2)));
        }
    double spread[2][2];
    for (int i = 0; i < 4; i++)
        spread[i / 2][i % 2] =
            sums[1 + i / 2][1 + i % 2] - sums[0][1 + i / 2] * sums[0][1 + i % 2] / sums[0][0];
    if (!(centre > 0 && spread[0][0] * spread[1][1] - spread[0][1] * spread[1][0] >
                            pow(0.5 * settings->radius * reach * reach, 2)))
        return false;
    eliminate(sums, 3, 4);
    struct rm_vec3 ray = room_ray(camera, x, y);
    struct rm_vec3 across =
        rm_vec3_add(rm_vec3_scale(ray, sums[1][3]), (struct rm_vec3){centre / camera->fx, 0, 0});
    struct rm_vec3 down =
        rm_vec3_add(rm_vec3_scale(ray, sums[2][3]), (struct rm_vec3){0, centre / camera->fy, 0});
    *normal = rm_vec3_unit(rm_vec3_cross(down, across));
    return true;
}

static void jacobian_row(struct rm_vec3 point, struct rm_vec3 normal, double row[6]) {
    struct rm_vec3 moment = rm_vec3_cross(point, normal);
    memcpy(row, (double[]){normal.x, normal.y, normal.z, moment.x, moment.y, moment.z},
           6 * sizeof *row);
}

/* Adds a source pixel to J'J, to the symmetric part of J'T and to J'r, and gives its weight. */
static double add_pixel(const struct rm_scene_settings *settings, const struct twin_image *source,
                        const struct twin_image *target, int x, int y, double sums[6][13],
                        struct twin_alignment *found) {
    const struct rm_sensor *camera = &target->camera;
    struct rm_vec3 point = rm_mat4_point(&found->next, point_at(source, x, y)), own, other;
    int u = (int)floor(point.x / point.z * camera->fx + camera->cx + 0.5);
    int v = (int)floor(point.y / point.z * camera->fy + camera->cy + 0.5);
    if (!twin_fitted_normal(&settings->depth, source, 0, x, y, &own) ||
        !twin_fitted_normal(&settings->depth, target, 0, u, v, &other))
        return 0;
    own = rm_mat4_direction(&found->next, own);
    struct rm_vec3 gap = rm_vec3_subtract(point_at(target, u, v), point);
    double deviation = rm_sensor_deviation(camera, at(target, u, v)),
           residual = rm_vec3_dot(own, gap);
    if (rm_vec3_dot(own, other) < settings->icp.min_normal_dot ||
        rm_vec3_length(gap) > hypot(settings->icp.max_distance, 3 * deviation))
        return 0;
    double weight =
        pow(deviation * (1 + pow(residual / (3 * settings->icp.robust_width * deviation), 2)), -2);
    double J[6], T[6];
    jacobian_row(point, own, J);
    jacobian_row(point, other, T);
    for (int i = 0; i < 6; i++) {
        for (int k = 0; k < 6; k++) {
            sums[i][k] += weight * J[i] * J[k];
            sums[i][6 + k] += weight * (J[i] * T[k] + T[i] * J[k]) / 2;
        }
        sums[i][12] += weight * J[i] * residual;
    }
    found->matched++;
    found->rmse += pow(fmin(fabs(residual), 6 * deviation), 2);
    return weight;
}

struct twin_alignment twin_align(const struct rm_scene_settings *settings,
                                 const struct twin_image *source, const struct twin_image *target,
                                 const struct rm_mat4 *target_from_source) {
    struct twin_alignment found = {.next = *target_from_source};
    int width = source->camera.width, count = width * source->camera.height;
    double sums[6][13] = {0}, solved[6][13], step[6][13] = {0}, weight = 0,
           share = fmin(300.0 / count, 1);
    for (int i = 0; i < count; i++)
        weight += add_pixel(settings, source, target, i % width, i / width, sums, &found);
    found.rmse = sqrt(found.rmse / found.matched);
    memcpy(solved, sums, sizeof sums);
    eliminate(solved, 6, 13);
    double lever = rm_lever(&settings->depth),
           pull = 1 + settings->icp.prior * share * weight * lever * lever;
    for (int row = 0; row < 6; row++) {
        for (int column = 0; column < 6; column++) {
            for (int k = 0; k < 6; k++)
                step[row][column] += share * sums[row][6 + k] * solved[k][6 + column];
            found.information[row][column] = step[row][column];
            step[row][6] += step[row][column] * solved[column][12];
        }
        step[row][row] += row < 3 ? pull / (lever * lever) : pull;
    }
    eliminate(step, 6, 7);
    struct rm_mat4 motion = rm_pose_exp((struct rm_twist){{step[0][6], step[1][6], step[2][6]},
                                                          {step[3][6], step[4][6], step[5][6]}});
    found.next = rm_mat4_multiply(&motion, target_from_source);
    return found;
}

/* The gradient by the point of a grey that has these slopes along x and y. */
static struct rm_vec3 spatial_slope(const struct rm_sensor *camera, struct rm_vec3 point,
                                    double per_x, double per_y) {
    double x = per_x * camera->fx / point.z, y = per_y * camera->fy / point.z;
    return (struct rm_vec3){x, y, -(x * point.x + y * point.y) / point.z};
}

double twin_correlation(const struct twin_image *depth, const struct twin_image *source,
                        const struct twin_image *target, const struct rm_mat4 *target_from_source) {
    const struct rm_sensor *camera = &depth->camera;
    double products[3] = {0};
    for (int y = 1; y < camera->height - 1; y++)
        for (int x = 1; x < camera->width - 1; x++) {
            struct rm_vec3 own = point_at(depth, x, y),
                           point = rm_mat4_point(target_from_source, own);
            double u = point.x / point.z * camera->fx + camera->cx,
                   v = point.y / point.z * camera->fy + camera->cy;
            int left = (int)floor(u), top = (int)floor(v);
            double a = at(target, left, top), b = at(target, left + 1, top);
            double c = at(target, left, top + 1), d = at(target, left + 1, top + 1);
            if (own.z <= 0 || a * b * c * d <= 0)
                continue;
            struct rm_vec3 first = rm_mat4_direction(
                target_from_source,
                spatial_slope(camera, own, (at(source, x + 1, y) - at(source, x - 1, y)) / 2,
                              (at(source, x, y + 1) - at(source, x, y - 1)) / 2));
            struct rm_vec3 second =
                spatial_slope(camera, point, b - a + (v - top) * (d - c - b + a),
                              c - a + (u - left) * (d - c - b + a));
            products[0] += point.z * point.z * rm_vec3_dot(first, first);
            products[1] += point.z * point.z * rm_vec3_dot(second, second);
            products[2] += point.z * point.z * rm_vec3_dot(first, second);
        }
    return products[2] / sqrt(products[0] * products[1]);
}

double twin_corner(const struct twin_image *picture, int x, int y) {
    double xx = 0, xy = 0, yy = 0;
    for (int v = y - 2; v <= y + 2; v++)
        for (int u = x - 2; u <= x + 2; u++) {
            double left = at(picture, u - 1, v), right = at(picture, u + 1, v);
            double up = at(picture, u, v - 1), down = at(picture, u, v + 1);
            if (left * right * up * down <= 0)
                return 0;
            xx += (right - left) * (right - left);
            xy += (right - left) * (down - up);
            yy += (down - up) * (down - up);
        }
    return xx + yy - hypot(xx - yy, 2 * xy);
}

int twin_match_feature(const struct tracking_place *query, int feature,
                       const struct tracking_place *other) {
    int best = TRACKING_NO_MATCH, least = 256, next = 256;
    for (int i = 0; i < TRACKING_FEATURES && query->points[feature][2] > 0; i++) {
        int distance = other->points[i][2] > 0 ? 0 : 256;
        for (int bit = 0; bit < 256; bit++)
            distance +=
                (int)((query->descriptors[feature][bit / 32] ^ other->descriptors[i][bit / 32]) >>
                          bit % 32 &
                      1);
        if (distance < least) {
            next = least;
            least = distance;
            best = i;
        } else if (distance < next) {
            next = distance;
        }
    }
    return least <= 60 && 5 * least < 4 * next ? best : TRACKING_NO_MATCH;
}

double twin_unlikeness(const struct tracking_place *query, const struct tracking_place *other,
                       int dx, int dy, double unlike) {
    double sum = 0, count = 0;
    for (int y = 1; y < TRACKING_THUMBNAIL_HEIGHT; y += 2)
        for (int x = 1; x < TRACKING_THUMBNAIL_WIDTH; x += 2) {
            int u = x + dx, v = y + dy;
            bool is_inside =
                u >= 0 && v >= 0 && u < TRACKING_THUMBNAIL_WIDTH && v < TRACKING_THUMBNAIL_HEIGHT;
            double own = query->thumbnail[y * TRACKING_THUMBNAIL_WIDTH + x];
            double seen = is_inside ? other->thumbnail[v * TRACKING_THUMBNAIL_WIDTH + u] : 0;
            if (own > 0) {
                sum += seen > 0 ? fmin(fabs(own - seen) / unlike, 1) : 0.5;
                count++;
            }
        }
    return count > 0 ? sum / count : 1;
}
