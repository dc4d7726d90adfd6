/* What a frame says of points in its camera's frame. A depth camera's image is its `metres`. A
 * scan's is a plane for each pixel, from fusion_scan_planes. */
#include "kernels/fusion/listing.h"

/* What judge_tile finds of a tile: four floats. */
enum {
    TILE_CLEAR,     /* the least depth within the pose's slack of it, at most max_depth */
    TILE_IS_NEW,    /* 1 if its nearest surface stands in space that the map knows as free */
    TILE_QUALITY,   /* of its colours, 0 to 1 */
    TILE_IS_SMOOTH, /* 1 if it and the tiles around have no edge and no hole */
};

/* A reading this many truncations from a voxel's mean may show a change. */
#define CONTRADICTION 0.4f

/* Three deviations of a reading. */
INLINE floats noise_at(const struct kernel_sensor *camera, floats depth) {
    return 3 * (camera->noise_floor + camera->noise_growth * depth * depth);
}

/* How far from a static surface a reading at that depth may lie. */
INLINE floats depth_slack(const struct fusion_sight *sight, floats depth) {
    return noise_at(&sight->camera, depth) + sight->pose_slack * depth;
}

/* The point of a pixel at some depth, in the camera's frame at the middle row's time. */
INLINE float3 pixel_point(const struct fusion_sight *sight, int x, int y, float depth,
                          bool is_scan) {
    const struct kernel_sensor *camera = &sight->camera;
    float3 origin;
    float3 point =
        (is_scan ? sensor_ray(camera, x, y, &origin) : pinhole_ray(camera, x, y)) * depth;
    return point + row_time(camera, y) * (vload3(0, sight->sweep.linear) +
                                          cross(vload3(0, sight->sweep.angular), point));
}

/* Where the camera is on the grid, shifted so that floored() gives a point's nearest voxel. */
INLINE float3 eye_of(const struct fusion_sight *sight) {
    return affine_translation(&sight->grid_from_camera) + 0.5f;
}

INLINE struct vectors run_of_points(float3 first, float3 step) {
    floats lane = to_floats(LANE_NUMBERS);
    return (struct vectors){first.x + lane * step.x, first.y + lane * step.y,
                            first.z + lane * step.z};
}

struct sighting {
    ints x, y;       /* the nearest pixel */
    floats own;      /* the point's depth */
    floats depth;    /* of the reading there: 0 for none, and negative beyond max_depth */
    floats distance; /* from the point to that reading's surface; negative behind it */
};

/* Neighbouring pixels are on one surface if their depths differ by less than this share. */
#define SAME_SURFACE 0.03f

/* The nearest pixel's depth would turn a slope into stairs, so it is carried on towards the next
 * pixel each way, where that one lies on the same surface. */
INLINE floats depth_between(global const float *metres, const struct kernel_sensor *camera,
                            const struct pixels *pixel, float truncation) {
    ints x = clamp(pixel->x + (pixel->off_x < 0 ? (ints)-1 : (ints)1), (ints)0,
                   (ints)(camera->width - 1));
    ints y = clamp(pixel->y + (pixel->off_y < 0 ? (ints)-1 : (ints)1), (ints)0,
                   (ints)(camera->height - 1));
    ints at = pixel->y * camera->width + pixel->x;
    ints beside = pixel->y * camera->width + x, below = y * camera->width + pixel->x;
    floats depth = gather(metres, at), across = gather(metres, beside),
           along = gather(metres, below);
    floats edge = depth * SAME_SURFACE > truncation ? depth * SAME_SURFACE : (floats)truncation;
    across = across > 0 && fabs(across - depth) < edge ? fabs(pixel->off_x) * (across - depth)
                                                       : (floats)0;
    along =
        along > 0 && fabs(along - depth) < edge ? fabs(pixel->off_y) * (along - depth) : (floats)0;
    return depth > 0 ? depth + across + along : depth;
}

/* The distance is along the ray. */
INLINE void look_through_pinhole(global const float *metres, const struct fusion_sight *sight,
                                 struct vectors point, float truncation, struct sighting *seen) {
    const struct kernel_sensor *camera = &sight->camera;
    floats time = row_time(camera, point.y / point.z * camera->fy + camera->cy);
    point = wide_swept(&sight->sweep, fabs(time) < 1 ? -time : (floats)0, point);
    struct pixels pixel = pinhole_nearest_pixels(camera, point);
    floats depth = pixel.inside ? depth_between(metres, camera, &pixel, truncation) : (floats)0;
    *seen = (struct sighting){pixel.x, pixel.y, point.z, depth,
                              (depth - point.z) * (1 / point.z) * sqrt(wide_inner(point, point))};
}

/* The plane of the pixel nearest to a place in a scan, carried on to that place. */
struct scan_sample {
    ints x, y;
    floats inverse; /* 1 over the range; as the reading where that is 0 or negative */
    floats by_x, by_y, cosine;
};

INLINE void sample_scan(global const float *planes, const struct kernel_sensor *camera,
                        struct planar place, struct scan_sample *sample) {
    floats u = place.x + 0.5f, v = place.y + 0.5f;
    ints inside = u >= 0 && u < (float)camera->width && v >= 0 && v < (float)camera->height;
    ints x = to_ints(inside ? u : (floats)0), y = to_ints(inside ? v : (floats)0);
    struct surfels plane = gather_surfels((global const float4 *)planes, y * camera->width + x);
    floats centre = inside ? plane.depth : (floats)0;
    floats inverse = centre + plane.normal.x * (place.x - to_floats(x)) +
                     plane.normal.y * (place.y - to_floats(y));
    *sample = (struct scan_sample){x,
                                   y,
                                   centre > 0 ? greater(inverse, centre / 2) : centre,
                                   plane.normal.x,
                                   plane.normal.y,
                                   plane.normal.z};
}

/* A lidar meets the ground at a few degrees, where the truncation along the ray is less than a
 * voxel in height. So the distance is to the pixel's plane. Further along the ray than the
 * truncation, the scan must also show that plane above the point, or each roof would go on into the
 * air. */
INLINE void look_through_scan(global const float *planes, const struct fusion_sight *sight,
                              struct vectors point, float truncation, struct sighting *seen) {
    struct kernel_sensor camera = sight->camera;
    camera.model = SENSOR_SPHERICAL; /* so that no other model is compiled in */
    ints unfolded;
    struct planar place = sensor_project(&camera, point, &unfolded);
    struct scan_sample here, foot;
    sample_scan(planes, &camera, place, &here);
    floats own = range_of(point), range = here.inverse > 0 ? 1 / here.inverse : here.inverse;
    floats distance = (range - own) * here.cosine;
    ints is_guess = range > 0 && range - own < -truncation && distance >= -truncation;
    if (any_lane(is_guess)) {
        floats x = here.by_x * (camera.fx * camera.fx), y = here.by_y * (camera.fy * camera.fy);
        floats way = (1 / own - here.inverse) / (x * here.by_x + y * here.by_y);
        sample_scan(planes, &camera, (struct planar){place.x + way * x, place.y + way * y}, &foot);
        ints is_shown =
            foot.inverse > 0 && fabs(1 / foot.inverse - own) * foot.cosine < truncation / 4;
        range = is_guess && !is_shown ? (floats)0 : range;
    }
    *seen = (struct sighting){here.x, here.y, own, range, distance};
}

INLINE void look(global const float *image, const struct fusion_sight *sight, struct vectors point,
                 float truncation, bool is_scan, struct sighting *seen) {
    if (is_scan)
        look_through_scan(image, sight, point, truncation, seen);
    else
        look_through_pinhole(image, sight, point, truncation, seen);
}

/* One of the survey's findings, for the tiles of those pixels. */
INLINE floats finding(global const float *findings, const struct fusion_sight *sight,
                      const struct sighting *seen, int which) {
    ints x = to_ints((to_floats(seen->x) + 0.5f) * (1.0f / sight->tile[0]));
    ints y = to_ints((to_floats(seen->y) + 0.5f) * (1.0f / sight->tile[1]));
    ints at = 4 * (y * sight->tiles[0] + x) + which;
    return gather(findings, at);
}

/* Something new is taken to be this thick, as a share of the typical depth. */
#define NEW_THICKNESS 0.25f

INLINE ints is_just_behind(const struct fusion_sight *sight, const struct sighting *seen) {
    return seen->depth > 0 && seen->distance < 0 &&
           seen->own - seen->depth < NEW_THICKNESS * sight->typical_depth;
}

/* Sets the lives of the lanes that are chosen. */
INLINE void set_lives(global uchar *lives, ints chosen, ints life) {
    store_lanes(WIDE(convert_uchar)(chosen ? life : to_ints(load_lanes(lives))), lives);
}
