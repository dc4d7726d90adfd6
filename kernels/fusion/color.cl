/* Brings a frame's colour onto its depth grid. A colour's fourth byte is 255 if it is known. */
#include "kernels/fusion/camera.h"

kernel void fusion_copy_color(global const uchar *pixels, int count, global uchar4 *colors) {
    int at = get_global_id(0);
    if (at < count)
        colors[at] = (uchar4)(pixels[3 * at], pixels[3 * at + 1], pixels[3 * at + 2], 255);
}

kernel void fusion_mask_color(global const uchar *mask, struct kernel_sensor sensor,
                              struct kernel_sensor grid, global uchar4 *colors) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= grid.width || y >= grid.height)
        return;
    int at = pixel_index(&sensor, sensor_pixel(&sensor, pinhole_ray(&grid, x, y)));
    if (at >= 0 && !mask[at])
        colors[y * grid.width + x] = 0;
}

/* Where a photo shows LANES pixels of the grid. */
struct sightings {
    floats x, y;     /* NaN outside the photo */
    floats nearness; /* 1 over the distance from its camera; 0 for a pixel without a reading */
};

INLINE struct vectors grid_rays(const struct kernel_sensor *grid, ints x, int y) {
    if (grid->model != SENSOR_SPHERICAL)
        return pinhole_points(grid, x, (ints)y, (floats)1);
    floats longitude = (to_floats(x) - grid->cx) / grid->fx;
    float latitude = (y - grid->cy) / grid->fy;
    return (struct vectors){sin(longitude) * cos(latitude), (floats)sin(latitude),
                            cos(longitude) * cos(latitude)};
}

INLINE void find_in_photo(global const float *metres, const struct kernel_sensor *grid,
                          const struct fusion_photo *photo, int first, int y,
                          struct sightings *found) {
    ints x = min(first + LANE_NUMBERS, (ints)(grid->width - 1));
    floats reading = gather(metres + y * grid->width, x);
    floats guess = reading < 0 ? (floats)photo->max_depth : (floats)photo->typical_depth;
    floats depth = reading > 0 ? reading : guess;
    struct vectors ray = wide_turned(&photo->color_from_depth, grid_rays(grid, x, y));
    float3 eye = affine_translation(&photo->color_from_depth);
    struct vectors point = {eye.x + depth * ray.x, eye.y + depth * ray.y, eye.z + depth * ray.z};
    const struct kernel_sensor *camera = &photo->camera;
    ints unfolded;
    struct planar at = sensor_project(camera, point, &unfolded);
    ints seen = unfolded && (sees_behind(camera) ? range_of(point) : point.z) > 0 &&
                at.x >= -0.5f && at.x < camera->width - 0.5f && at.y >= -0.5f &&
                at.y < camera->height - 0.5f;
    found->x = seen ? at.x : (floats)NAN;
    found->y = at.y;
    found->nearness = reading > 0 ? 1 / range_of(point) : (floats)0;
}

/* A place in the photo, in cells of its z-buffer, whose corners are on whole numbers. */
INLINE float2 occluder_place(const struct fusion_photo *photo, float x, float y) {
    return (float2)((x + 0.5f) * photo->cells[0] / photo->camera.width,
                    (y + 0.5f) * photo->cells[1] / photo->camera.height);
}

INLINE int occluder_cell(const struct fusion_photo *photo, float2 place) {
    return clamp((int)place.y, 0, photo->cells[1] - 1) * photo->cells[0] +
           clamp((int)place.x, 0, photo->cells[0] - 1);
}

/* The greatest nearness in each cell. A reading covers the four cells around it, so that a surface
 * which the photo sees stretched has no gaps. Positive floats are ordered as their bits are. */
kernel void fusion_occluders(global const float *metres, struct kernel_sensor grid,
                             struct fusion_photo photo, global uint *occluders) {
    int first = get_global_id(0) * LANES, y = get_global_id(1);
    if (first >= grid.width || y >= grid.height)
        return;
    struct sightings found;
    find_in_photo(metres, &grid, &photo, first, y, &found);
    for (int lane = 0; lane < LANES; lane++) {
        float nearness = LANE(float, found.nearness, lane), x = LANE(float, found.x, lane);
        if (!(nearness > 0) || x != x)
            continue;
        float2 place = occluder_place(&photo, x, LANE(float, found.y, lane));
        for (int i = 0; i < 4; i++)
            atomic_max(occluders + occluder_cell(&photo, place + (float2)(i & 1, i >> 1) - 0.5f),
                       as_uint(nearness));
    }
}

/* The mean over a box, with each pixel weighed by its area inside. A box of one pixel interpolates
 * bilinearly. */
INLINE uchar4 box_mean(global const uchar *pixels, const struct fusion_photo *photo, float x,
                       float y) {
    int width = photo->camera.width;
    float left = x + 0.5f - photo->footprint[0] / 2, top = y + 0.5f - photo->footprint[1] / 2;
    float right = min(left + photo->footprint[0], (float)width);
    float bottom = min(top + photo->footprint[1], (float)photo->camera.height);
    left = max(left, 0.0f);
    top = max(top, 0.0f);
    float4 sum = 0;
    for (int row = top; row < bottom; row++) {
        float height = min(bottom, row + 1.0f) - max(top, (float)row);
        for (int column = left; column < right; column++) {
            global const uchar *pixel = pixels + 3 * (row * width + column);
            sum += height * (min(right, column + 1.0f) - max(left, (float)column)) *
                   (float4)(pixel[0], pixel[1], pixel[2], 1);
        }
    }
    sum = sum * (1 / sum.w) + 0.5f;
    return (uchar4)((int)sum.x, (int)sum.y, (int)sum.z, 255);
}

/* `occluders` is null for a photo from the depth camera's own place. A frame's first photo sets
 * every pixel, and a later one only those still unknown. */
kernel void fusion_register_color(global const float *metres, struct kernel_sensor grid,
                                  struct fusion_photo photo, global const uchar *pixels,
                                  global const float *occluders, int is_first,
                                  global uchar4 *colors) {
    int first = get_global_id(0) * LANES, row = get_global_id(1);
    if (first >= grid.width || row >= grid.height)
        return;
    struct sightings found;
    find_in_photo(metres, &grid, &photo, first, row, &found);
    for (int lane = 0; lane < min(LANES, grid.width - first); lane++) {
        global uchar4 *color = colors + row * grid.width + first + lane;
        float x = LANE(float, found.x, lane), y = LANE(float, found.y, lane);
        float nearness = LANE(float, found.nearness, lane);
        bool seen = x == x;
        if (seen && occluders && nearness > 0)
            seen = occluders[occluder_cell(&photo, occluder_place(&photo, x, y))] <=
                   nearness + photo.hiding_step;
        if (is_first || !color->w)
            *color = seen ? box_mean(pixels, &photo, x, y) : (uchar4)0;
    }
}
