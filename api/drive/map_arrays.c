#include "api/drive/map.h"

#include "api/formats/cloud/write/write.h"

#include <stdio.h>

static size_t values_a_point(const struct map_array *array) {
    return array->source <= MAP_COLORS ? 3 : 1;
}

static void declare(struct map_arrays *arrays, enum map_source source, const char *field,
                    enum rm_dtype dtype) {
    for (size_t i = 0; field[0] && i < arrays->array_count; i++)
        if (!strcmp(arrays->arrays[i].field, field))
            return;
    struct map_array *array = &arrays->arrays[arrays->array_count++];
    *array = (struct map_array){source, .dtype = dtype};
    snprintf(array->field, sizeof array->field, "%s", field);
}

/* Where a field's values are. `data` is NULL if the sweep has no such field. */
struct field_values {
    const uint8_t *data;
    enum rm_dtype dtype;
    size_t stride;
};

static struct field_values find_field(const struct rm_cloud *cloud,
                                      const struct cloud_fields *fields, const char *name) {
    for (size_t i = 0; i < fields->count; i++)
        if (!strcmp(fields->names[i], name))
            return (struct field_values){fields->values[i].data, fields->values[i].dtype,
                                         rm_dtype_size(fields->values[i].dtype)};
    if (strcmp(name, "intensity") != 0 || cloud->record.intensity == RM_NO_FIELD)
        return (struct field_values){0};
    return (struct field_values){(const uint8_t *)cloud->records +
                                     cloud->record.intensity * sizeof(float),
                                 RM_FLOAT32, cloud->record.stride * sizeof(float)};
}

static bool declare_fields(struct api_job *job, struct map_arrays *arrays, size_t first) {
    struct rm_lidar_sweep sweep;
    struct cloud_fields fields;
    if (!drive_read_sweep(job, first, &sweep, &fields))
        return false;
    struct field_values intensity = find_field(&sweep.cloud, &fields, "intensity");
    if (intensity.data)
        declare(arrays, MAP_FIELD, "intensity", intensity.dtype);
    for (size_t i = 0; i < fields.count; i++)
        declare(arrays, MAP_FIELD, fields.names[i], fields.values[i].dtype);
    declare(arrays, MAP_SWEEP, "sweep", RM_UINT32);
    declare(arrays, MAP_TIME, "gps_time", RM_FLOAT64);
    return true;
}

bool map_arrays_start(struct api_job *job, struct map_arrays *arrays, size_t first,
                      enum rm_dtype vertex_dtype, bool has_colors) {
    if (api_wants(job, "vertices") || job->format & API_CLOUD_FORMATS)
        declare(arrays, MAP_VERTICES, "", vertex_dtype);
    if (api_wants(job, "colors") && has_colors)
        declare(arrays, MAP_COLORS, "", RM_UINT8);
    bool has_sweeps = ((const struct drive *)job->state)->sweep_count;
    if (api_wants(job, "fields") && has_sweeps && !declare_fields(job, arrays, first))
        return false;
    for (size_t i = 0; i < arrays->array_count; i++)
        api_growing_spool(&job->task, &arrays->arrays[i].bytes);
    return rm_ok(&job->task);
}

static void gather_field(struct field_values from, const struct map_sweep *sweep,
                         enum rm_dtype dtype, size_t size, uint8_t *to) {
    for (size_t i = 0; i < sweep->count; i++, to += size) {
        const uint8_t *value = from.data ? from.data + sweep->kept[i] * from.stride : NULL;
        if (!value)
            memset(to, 0, size);
        else if (from.dtype == dtype)
            memcpy(to, value, size);
        else
            rm_dtype_store(dtype, rm_dtype_load(from.dtype, value), to);
    }
}

static void gather_vertices(const struct map_sweep *sweep, enum rm_dtype dtype, void *to) {
    if (dtype == RM_FLOAT64)
        memcpy(to, sweep->vertices, sweep->count * sizeof *sweep->vertices);
    for (size_t i = 0; dtype == RM_FLOAT32 && i < sweep->count; i++) {
        struct rm_vec3 vertex = sweep->vertices[i];
        memcpy((float *)to + 3 * i, (float[]){(float)vertex.x, (float)vertex.y, (float)vertex.z},
               3 * sizeof(float));
    }
}

static void gather_times(const struct rm_lidar_sweep *stored, const struct map_sweep *sweep,
                         double *to) {
    const struct rm_cloud *cloud = &stored->cloud;
    for (size_t i = 0; i < sweep->count; i++)
        to[i] = cloud->times ? cloud->first_time + cloud->times[sweep->kept[i]] : stored->time;
}

bool map_arrays_add(struct api_job *job, struct map_arrays *arrays, const struct map_sweep *sweep) {
    struct rm_lidar_sweep stored = {0};
    struct cloud_fields fields = {0};
    uint32_t index = (uint32_t)sweep->index;
    void *values = rm_alloc(&job->task, sweep->count, sizeof *sweep->vertices);
    if (!values || (api_wants(job, "fields") && !drive_read_sweep(job, index, &stored, &fields)))
        return false;
    for (struct map_array *array = arrays->arrays; array < arrays->arrays + arrays->array_count;
         array++) {
        size_t size = values_a_point(array) * rm_dtype_size(array->dtype);
        struct field_values from =
            array->source == MAP_COLORS  ? (struct field_values){sweep->colors, RM_UINT8, 3}
            : array->source == MAP_SWEEP ? (struct field_values){(uint8_t *)&index, RM_UINT32, 0}
                                         : find_field(&stored.cloud, &fields, array->field);
        if (array->source == MAP_VERTICES)
            gather_vertices(sweep, array->dtype, values);
        else if (array->source == MAP_TIME)
            gather_times(&stored, sweep, values);
        else
            gather_field(from, sweep, array->dtype, size, values);
        if (array->source == MAP_FIELD && !from.data && sweep->count && !arrays->warned) {
            api_warn(job, "sweep %zu has no field %s, so its points have 0 there", sweep->index,
                     array->field);
            arrays->warned = true;
        }
        api_growing_append(&job->task, &array->bytes, values, sweep->count * size);
    }
    arrays->count += sweep->count;
    return rm_ok(&job->task);
}

bool map_arrays_finish(struct api_job *job, struct map_arrays *arrays) {
    struct rm_task *task = &job->task;
    for (struct map_array *array = arrays->arrays; array < arrays->arrays + arrays->array_count;
         array++) {
        struct rm_bytes bytes = api_growing_finish(task, &array->bytes);
        const char *name = array->source == MAP_VERTICES ? "vertices"
                           : array->source == MAP_COLORS
                               ? "colors"
                               : rm_format(task, CLOUD_FIELD_PREFIX "%s", array->field);
        struct rm_shape shape =
            values_a_point(array) > 1 ? RM_SHAPE(arrays->count, 3) : RM_SHAPE(arrays->count);
        if (rm_ok(task))
            api_bundle_attach(task, &job->result, name,
                              (struct rm_array){array->dtype, shape, (void *)bytes.data});
    }
    return rm_ok(task);
}
