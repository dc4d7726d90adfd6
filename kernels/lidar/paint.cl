/* What joins points and photos: each point's place and colour, and the overlay. */
#include "kernels/common/color_map.h"
#include "kernels/lidar/zbuffer.h"

/* Any output may be null. `cover` and `moved` are the z-buffer's, or null. A point takes its colour
 * from the camera that faces it most directly: `best_facing` holds 2 plus the cosine of its angle
 * from that camera's axis, or 0 while no camera has seen it. */
kernel void lidar_locate(global const float *records, struct kernel_records layout,
                         struct lidar_view view, global const ulong *zbuffer,
                         global const uint *cover, global const uchar *moved, float margin,
                         global float2 *uv, global uchar *visible, global const uchar *photo,
                         global float *best_facing, global uchar *colors) {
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
    if (!photo || !seen)
        return;
    struct vectors p = in_view_frame(&view, point);
    floats facing = 2 + p.z / range_of(p);
    if (LANE(float, facing, 0) > best_facing[i]) {
        best_facing[i] = LANE(float, facing, 0);
        vstore3(vload3(pixel, photo), i, colors);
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
