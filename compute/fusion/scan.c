#include "compute/fusion/scan.h"

/* The points that are looked at to find the elevations. Their step is no divisor of a lidar's
 * number of beams, so that they are from every beam. */
#define SAMPLE_STEP 7
#define SMALLEST_SAMPLED 10000
/* Holds the points that the sample missed, or that the lidar's motion shifts. */
#define MARGIN_DEGREES 1

struct rm_mat4 rm_scan_camera_from_lidar(void) {
    return rm_lidar_sphere_camera(&(struct rm_lidar_sphere){1, 1, 0, 1}).camera_from_lidar;
}

static struct rm_lidar_sphere sphere_around(const struct rm_cloud *cloud, int width,
                                            double min_range) {
    double low = INFINITY, high = -INFINITY; /* sines */
    for (size_t i = 0; i < cloud->count; i += cloud->count < SMALLEST_SAMPLED ? 1 : SAMPLE_STEP) {
        struct rm_vec3 point = rm_cloud_point(cloud, i);
        double range = rm_vec3_length(point);
        if (range > min_range && range < INFINITY) {
            low = RM_MIN(low, point.z / range);
            high = RM_MAX(high, point.z / range);
        }
    }
    if (low > high)
        low = high = 0;
    /* Rows keep their elevations from scan to scan. */
    double row = 2 * M_PI / width, margin = rm_radians(MARGIN_DEGREES), pole = floor(width / 4.0);
    double bottom = fmin(fmax(floor((asin(low) - margin) / row), -pole), pole - 1);
    double top = fmax(fmin(ceil((asin(high) + margin) / row), pole), bottom + 1);
    return (struct rm_lidar_sphere){width, (int)(top - bottom), bottom * row, top * row};
}

static struct rm_buffer *filled(struct rm_task *task, const struct rm_buffer *ranges,
                                const struct rm_sensor *sensor, int max_gap, bool across) {
    struct rm_buffer *result = rm_scratch(task, rm_pixel_count(sensor), sizeof(float));
    RM_LAUNCH(task, "fusion_fill_scan", rm_fusion_pixels(sensor), RM_BUFFER(ranges),
              RM_INT(sensor->width), RM_INT(sensor->height), RM_INT(across), RM_INT(max_gap),
              RM_FLOAT(1 / sensor->fx), RM_BUFFER(result));
    return result;
}

struct rm_buffer *rm_scan_ranges(struct rm_task *task, const struct rm_depth_settings *settings,
                                 const struct rm_lidar_sweep *scan, struct rm_sensor *sensor) {
    struct rm_lidar_sphere sphere =
        sphere_around(&scan->cloud, settings->lidar.width, settings->min_depth);
    *sensor = rm_lidar_sphere_camera(&sphere).camera;
    sensor->noise.floor = settings->camera.noise.floor;
    struct rm_lidar_points points;
    struct rm_lidar_zbuffer zbuffer;
    if (!rm_lidar_upload(task, scan, 1, &points) ||
        !rm_lidar_range(task, &points, &sphere,
                        (struct rm_depth_range){settings->min_depth, INFINITY}, &zbuffer))
        return NULL;
    int max_gap = (int)lround(settings->lidar.max_gap * sensor->fx);
    struct rm_buffer *columns =
        filled(task, rm_lidar_depth_buffer(task, &zbuffer), sensor, max_gap, false);
    return filled(task, columns, sensor, max_gap, true);
}
