#include "bench/scan.h"

#include "compute/geometry/matrix.h"

#include <string.h>

struct rm_lidar_camera bench_kitti_camera(void) {
    return (struct rm_lidar_camera){{KITTI_WIDTH, KITTI_HEIGHT, .fx = KITTI_FOCAL,
                                     .fy = KITTI_FOCAL, .cx = KITTI_CENTRE_U, .cy = KITTI_CENTRE_V},
                                    rm_mat4_from_pose7((const double[]){KITTI_POSE})};
}

/* 64 lasers, 1.73 m above a road between two walls. */
static void generate_scan(float *records) {
    for (size_t i = 0; i < BENCH_SCAN_POINTS; i++) {
        double turns = 64.0 * (double)i / BENCH_SCAN_POINTS;
        double azimuth = 2 * M_PI * turns, elevation = rm_radians(2 - 0.42 * floor(turns));
        double reach = fmin(9 / fabs(sin(azimuth)), 70);
        if (elevation < 0)
            reach = fmin(reach, -1.73 / tan(elevation));
        const float point[] = {reach * cos(azimuth), reach * sin(azimuth), reach * tan(elevation),
                               (float)(i % 100) / 100};
        memcpy(records + 4 * i, point, sizeof point);
    }
}

void bench_scan(struct bench *bench, float *records) {
    struct rm_bytes scan;
    if (bench_read_data(bench, "lidar/kitti/000001.bin", &scan) &&
        scan.size == 4 * BENCH_SCAN_POINTS * sizeof *records)
        memcpy(records, scan.data, scan.size);
    else
        generate_scan(records);
}
