#ifndef BENCH_SCAN_H
#define BENCH_SCAN_H

#include "bench/bench.h"
#include "compute/lidar/lidar.h"

#define BENCH_SCAN_POINTS 120268

/* KITTI's camera 2. The pose is tx ty tz qx qy qz qw. */
#define KITTI_WIDTH 1242
#define KITTI_HEIGHT 375
#define KITTI_POSE 0.05705, -0.07547, -0.26939, 0.49477, -0.49997, 0.49991, 0.50528
#define KITTI_FOCAL 721.5377
#define KITTI_CENTRE_U 609.5593
#define KITTI_CENTRE_V 172.854

struct rm_lidar_camera bench_kitti_camera(void);

/* Fills in x, y, z and intensity for each point: KITTI's scan where the real data is at hand, and
 * else a generated one. */
void bench_scan(struct bench *bench, float *records);

#endif
