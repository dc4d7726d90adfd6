/* A point cloud in host memory, as records that a kernel can take as they are. */
#ifndef RM_CLOUD_H
#define RM_CLOUD_H

#include "compute/geometry/matrix.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RM_NO_FIELD UINT32_MAX
#define RM_MAX_POINTS 500000000

/* Where a record's float32 values are, counted in floats. */
struct rm_record {
    uint32_t stride, x, y, z;
    uint32_t intensity; /* or RM_NO_FIELD */
};

struct rm_cloud {
    const void *records; /* count * record.stride floats, of any alignment; NaN may be among them */
    size_t count;
    size_t rows; /* of an organised cloud, else 1 */
    struct rm_record record;
    struct rm_vec3 origin; /* a point is origin + (x, y, z), in metres; 0 for float32 files */
    const float *times;    /* seconds since first_time, or NULL */
    double first_time, last_time;
};

static inline size_t rm_cloud_bytes(const struct rm_cloud *cloud) {
    return cloud->count * cloud->record.stride * sizeof(float);
}

static inline float rm_cloud_value(const struct rm_cloud *cloud, size_t index, uint32_t field) {
    float value = 0;
    if (field != RM_NO_FIELD)
        memcpy(&value,
               (const char *)cloud->records + (index * cloud->record.stride + field) * sizeof value,
               sizeof value);
    return value;
}

/* With the origin added. */
static inline struct rm_vec3 rm_cloud_point(const struct rm_cloud *cloud, size_t index) {
    struct rm_vec3 stored = {rm_cloud_value(cloud, index, cloud->record.x),
                             rm_cloud_value(cloud, index, cloud->record.y),
                             rm_cloud_value(cloud, index, cloud->record.z)};
    return rm_vec3_add(cloud->origin, stored);
}

#endif
