#include "tests/reference/lidar.h"

#include <stdlib.h>

struct twin_landing twin_land(const struct rm_lidar_camera *mounted, double fold_limit,
                              struct rm_depth_range depths, struct rm_vec3 point) {
    const struct rm_camera *camera = &mounted->camera;
    struct rm_vec3 p = rm_mat4_point(&mounted->camera_from_lidar, point);
    struct twin_landing at = {.u = NAN, .v = NAN, .depth = p.z};
    if (!isfinite(point.x + point.y + point.z)) {
        at.fate = LIDAR_NOT_FINITE;
    } else if (p.z <= depths.min || p.z > depths.max) {
        at.fate = p.z <= depths.min ? LIDAR_TOO_NEAR : LIDAR_TOO_FAR;
    } else {
        double u, v;
        rm_camera_project(camera, INFINITY, p, &u, &v);
        double column = floor(u + 0.5), row = floor(v + 0.5);
        bool inside = column >= 0 && column < camera->width && row >= 0 && row < camera->height;
        bool unfolded = rm_camera_project(camera, fold_limit, p, &at.u, &at.v);
        at.fate = !inside ? LIDAR_OUTSIDE : unfolded ? LIDAR_LANDED : LIDAR_FOLDED;
        at.pixel = inside ? (size_t)(row * camera->width + column) : 0;
    }
    return at;
}

void twin_project(const struct rm_cloud *cloud, const struct rm_lidar_camera *camera,
                  struct rm_depth_range depths, int32_t *index, double *depth,
                  size_t fates[LIDAR_FATES]) {
    for (int pixel = 0; pixel < camera->camera.width * camera->camera.height; pixel++) {
        index[pixel] = -1;
        depth[pixel] = 0;
    }
    memset(fates, 0, LIDAR_FATES * sizeof *fates);
    double fold_limit = rm_camera_fold_limit(&camera->camera);
    for (size_t i = 0; i < cloud->count; i++) {
        struct twin_landing at = twin_land(camera, fold_limit, depths, rm_cloud_point(cloud, i));
        fates[at.fate]++;
        if (at.fate != LIDAR_LANDED)
            continue;
        int32_t holder = index[at.pixel];
        if (holder < 0 || at.depth < depth[at.pixel] ||
            (at.depth == depth[at.pixel] &&
             rm_cloud_value(cloud, i, cloud->record.intensity) >
                 rm_cloud_value(cloud, holder, cloud->record.intensity))) {
            index[at.pixel] = (int32_t)i;
            depth[at.pixel] = at.depth;
        }
    }
}

static double depth_at(const struct twin_image *image, int column, int row) {
    bool inside = column >= 0 && column < image->width && row >= 0 && row < image->height;
    return inside ? image->depth[row * image->width + column] : 0;
}

/* Steps in the direction (dx, dy) to the next point of the same surface; reach + 1 for none. */
static int gap(const struct twin_image *image, int column, int row, int dx, int dy, int reach) {
    for (int ahead = 1; ahead <= reach; ahead++)
        for (int aside = -(ahead / 2); aside <= ahead / 2; aside++) {
            double depth =
                depth_at(image, column + ahead * dx + aside * dy, row + ahead * dy + aside * dx);
            if (depth > 0 && depth <= 1.1 * depth_at(image, column, row))
                return ahead;
        }
    return reach + 1;
}

static void patch(const struct twin_image *image, int column, int row, int dx, int dy, int reach,
                  int extents[2]) {
    int gaps[2] = {gap(image, column, row, -dx, -dy, reach),
                   gap(image, column, row, dx, dy, reach)};
    int spacing = RM_MIN(gaps[0], gaps[1]);
    for (int side = 0; side < 2; side++) {
        extents[side] = spacing <= reach ? spacing * 2 / 3 : 0;
        if (gaps[side] <= reach && gaps[side] <= 2.5 * spacing)
            extents[side] = RM_MAX(extents[side], gaps[side] / 2);
    }
}

static void cover_with(const struct twin_image *image, int column, int row, int reach,
                       double *cover) {
    int across[2], down[2];
    patch(image, column, row, 1, 0, reach, across);
    patch(image, column, row, 0, 1, reach, down);
    int widest = RM_MAX(RM_MAX(down[0], down[1]), 1);
    for (int y = row - down[0]; y <= row + down[1]; y++)
        for (int x = column - RM_MIN(across[0], widest); x <= column + RM_MIN(across[1], widest);
             x++)
            if (x >= 0 && x < image->width && y >= 0 && y < image->height)
                cover[y * image->width + x] =
                    fmin(cover[y * image->width + x], depth_at(image, column, row));
}

void twin_cover(const struct twin_image *image, int reach, double *cover) {
    for (int pixel = 0; pixel < image->width * image->height; pixel++)
        cover[pixel] = INFINITY;
    for (int pixel = 0; pixel < image->width * image->height; pixel++)
        if (image->depth[pixel] > 0)
            cover_with(image, pixel % image->width, pixel / image->width, reach, cover);
}

struct vote {
    double weight, inverse_depth;
    int row;
};

/* The first two quadrants hold the pixel's own row, and the even ones its own column. */
static struct vote nearest_in_quadrant(const struct twin_image *image, int quadrant, int reach,
                                       int column, int row) {
    int right = quadrant % 2, below = quadrant / 2;
    struct vote vote = {0};
    for (int dy = below; dy <= reach; dy++)
        for (int dx = right; dx * dx + dy * dy <= reach * reach; dx++) {
            int y = below ? row + dy : row - dy;
            double depth = depth_at(image, right ? column + dx : column - dx, y);
            if (depth > 0 && 1.0 / (dx * dx + dy * dy) > vote.weight)
                vote = (struct vote){1.0 / (dx * dx + dy * dy), 1 / depth, y};
        }
    return vote;
}

static bool agree(struct vote a, struct vote b, double fy) {
    struct vote upper = a.row <= b.row ? a : b, lower = a.row <= b.row ? b : a;
    double step = lower.inverse_depth - upper.inverse_depth;
    double slack = 0.1 * fmax(a.inverse_depth, b.inverse_depth);
    return step >= -slack && step <= slack + (lower.row - upper.row) / fabs(fy);
}

double twin_dense_depth(const struct twin_image *image, double fy, int reach, int column, int row) {
    double depth = depth_at(image, column, row), best = 0;
    if (depth > 0)
        return depth;
    struct vote votes[4];
    for (int i = 0; i < 4; i++)
        votes[i] = nearest_in_quadrant(image, i, reach, column, row);
    for (int i = 0; i < 4; i++) {
        double weight = 0, sum = 0;
        for (int j = 0; j < 4; j++)
            if (agree(votes[i], votes[j], fy)) {
                weight += votes[j].weight;
                sum += votes[j].weight * votes[j].inverse_depth;
            }
        if (votes[i].weight > 0 && weight > best) {
            best = weight;
            depth = weight / sum;
        }
    }
    return depth;
}

double twin_nearest_in_disc(const struct twin_image *image, int radius, int column, int row) {
    double nearest = INFINITY;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            if (hypot(dx, dy) <= radius && depth_at(image, column + dx, row + dy) > 0)
                nearest = fmin(nearest, depth_at(image, column + dx, row + dy));
    return nearest;
}
