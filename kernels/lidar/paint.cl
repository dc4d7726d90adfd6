/* What joins points and photos: each point's place and colour, and the overlay. */
#include "kernels/common/color_map.h"
#include "kernels/lidar/zbuffer.h"

/* A place's pixel along one side of an array that shows the image at another size. */
INLINE int rescaled(int pixel, float place, int side, int array_side) {
    return array_side == side ? pixel
                              : clamp((int)((place + 0.5f) * array_side / side), 0, array_side - 1);
}

/* Any output may be null. `cover` and `moved` are the z-buffer's, or null. A point takes its colour
 * from the camera that faces it most directly: `best_facing` holds 2 plus the cosine of its angle
 * from that camera's axis, or 0 while no camera has seen it. Paint is chosen in the same way. */
kernel void lidar_locate(global const float *records, struct kernel_records layout,
                         struct lidar_view view, global const ulong *zbuffer,
                         global const uint *cover, global const uchar *moved, float margin,
                         global float2 *uv, global uchar *visible, global const uchar *photo,
                         global float *best_facing, global uchar *colors,
                         struct lidar_paint_array paint,
                         global struct lidar_paint_source *sources) {
    uint i = get_global_id(0);
    if (i >= layout.count)
        return;
    struct vectors point = load_points(records, &layout, i, false);
    struct projections at;
    project_points(&view, point, &at);
    int pixel = LANE(int, at.pixel, 0);
    float depth = LANE(float, at.depth, 0);
    bool seen = LANE(int, at.status, 0) == LIDAR_IN_IMAGE && !(moved && moved[i]) &&
                !hides(cover ? depth_of(cover[pixel]) : key_depth(zbuffer[pixel]), depth, margin);
    if (uv)
        uv[i] = (float2)(LANE(float, at.u, 0), LANE(float, at.v, 0));
    if (visible)
        visible[i] = seen;
    if ((!photo && !paint.id) || !seen)
        return;
    struct vectors p = in_view_frame(&view, point);
    floats facings = 2 + p.z / range_of(p);
    float facing = LANE(float, facings, 0);
    if (photo && facing > best_facing[i]) {
        best_facing[i] = facing;
        vstore3(vload3(pixel, photo), i, colors);
    }
    if (paint.id && facing > sources[i].facing) {
        int width = view.sensor.width;
        int column = rescaled(pixel % width, LANE(float, at.u, 0), width, paint.width);
        int row = rescaled(pixel / width, LANE(float, at.v, 0), view.sensor.height, paint.height);
        sources[i] = (struct lidar_paint_source){paint.id, row * paint.width + column, facing};
    }
}

/* Draws each pixel's point as a disc on the picture, nearer over farther. Colour follows log depth.
 */
kernel void lidar_overlay(struct lidar_view view, global const ulong *zbuffer, int radius,
                          float near, float far, global uchar *picture) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (at.x >= view.sensor.width || at.y >= view.sensor.height)
        return;
    ulong nearest = 0;
    for (int row = max(at.y - radius, 0); row <= min(at.y + radius, view.sensor.height - 1); row++)
        for (int column = max(at.x - radius, 0);
             column <= min(at.x + radius, view.sensor.width - 1); column++)
            if ((row - at.y) * (row - at.y) + (column - at.x) * (column - at.x) <= radius * radius)
                nearest = max(nearest, zbuffer[row * view.sensor.width + column]);
    if (nearest)
        vstore3(
            convert_uchar3_sat_rte(rainbow_map(log(key_depth(nearest) / near) / log(far / near))),
            at.y * view.sensor.width + at.x, picture);
}
