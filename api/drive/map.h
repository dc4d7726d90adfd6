/* The arrays of a drive's map, gathered a sweep at a time. */
#ifndef API_DRIVE_MAP_H
#define API_DRIVE_MAP_H

#include "api/core/growing.h"
#include "api/drive/internal.h"

/* The points of one sweep that go in the map. */
struct map_sweep {
    size_t index, count;
    uint32_t *kept;           /* their numbers in the sweep */
    struct rm_vec3 *vertices; /* theirs, in the world's frame */
    const uint8_t *colors;    /* of all the sweep's points, or NULL */
};

enum map_source { MAP_VERTICES, MAP_COLORS, MAP_FIELD, MAP_SWEEP, MAP_TIME };

struct map_array {
    enum map_source source;
    char field[CLOUD_NAME_SIZE];
    enum rm_dtype dtype;
    struct api_growing bytes;
};

struct map_arrays {
    size_t count; /* of points */
    size_t array_count;
    struct map_array arrays[CLOUD_MAX_FIELDS + 5];
    bool warned;
};

/* Sets up those that the job wants, with the fields of sweep `first`. `arrays` starts as zeros. */
bool map_arrays_start(struct api_job *job, struct map_arrays *arrays, size_t first,
                      enum rm_dtype vertex_dtype, bool has_colors);
/* What it allocates may be given back afterwards. */
bool map_arrays_add(struct api_job *job, struct map_arrays *arrays, const struct map_sweep *sweep);
/* Adds them to the job's result. It must be called after a failure too. */
bool map_arrays_finish(struct api_job *job, struct map_arrays *arrays);

#endif
