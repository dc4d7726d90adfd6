/* Turns a source's columns into float32 records: the file's own if they will do, else a copy. */
#include "api/formats/cloud/cloud_source.h"

#include "compute/geometry/origin.h"

static inline double value_at(const struct cloud_source *source, enum cloud_role role,
                              size_t index) {
    const struct cloud_column *column = &source->columns[role];
    const uint8_t *at = source->data + column->offset + index * column->stride;
    uint8_t reversed[8];
    if (source->big_endian) {
        size_t size = rm_dtype_size(column->dtype);
        for (size_t i = 0; i < size; i++)
            reversed[i] = at[size - 1 - i];
        at = reversed;
    }
    /* The usual types of coordinates stay out of rm_dtype_load, which would cost more than all
     * else. */
    double value;
    int32_t whole;
    if (column->dtype == RM_FLOAT64) {
        memcpy(&value, at, sizeof value);
    } else if (column->dtype == RM_INT32) {
        memcpy(&whole, at, sizeof whole);
        value = whole;
    } else {
        value = rm_dtype_load(column->dtype, at);
    }
    return value * column->scale + column->shift;
}

static bool is_plain_float(const struct cloud_source *source, enum cloud_role role) {
    const struct cloud_column *column = &source->columns[role];
    return column->dtype == RM_FLOAT32 && !source->big_endian;
}

static bool can_view(const struct cloud_source *source) {
    for (enum cloud_role role = CLOUD_X; role <= CLOUD_INTENSITY; role++) {
        const struct cloud_column *column = &source->columns[role];
        if (column->rank && (!is_plain_float(source, role) || column->offset % sizeof(float) ||
                             column->stride != source->stride))
            return false;
    }
    return source->stride % sizeof(float) == 0;
}

static void view(const struct cloud_source *source, struct rm_cloud *cloud) {
    uint32_t at[CLOUD_TIME];
    for (int role = 0; role < CLOUD_TIME; role++)
        at[role] =
            source->columns[role].rank ? source->columns[role].offset / sizeof(float) : RM_NO_FIELD;
    cloud->records = source->data;
    cloud->record = (struct rm_record){source->stride / sizeof(float), at[CLOUD_X], at[CLOUD_Y],
                                       at[CLOUD_Z], at[CLOUD_INTENSITY]};
}

/* Float32 columns stay as they are: an origin would not bring back what they have lost. */
static struct rm_vec3 choose_origin(const struct cloud_source *source) {
    bool kept[] = {is_plain_float(source, CLOUD_X), is_plain_float(source, CLOUD_Y),
                   is_plain_float(source, CLOUD_Z)};
    if (kept[0] && kept[1] && kept[2])
        return (struct rm_vec3){0};
    struct rm_point_sample sample = {0};
    for (size_t i = 0; i < source->count; i++)
        rm_point_sample_add(&sample, (struct rm_vec3){value_at(source, CLOUD_X, i),
                                                      value_at(source, CLOUD_Y, i),
                                                      value_at(source, CLOUD_Z, i)});
    struct rm_vec3 origin = rm_origin_near(rm_point_sample_centre(&sample));
    return (struct rm_vec3){kept[0] ? 0 : origin.x, kept[1] ? 0 : origin.y, kept[2] ? 0 : origin.z};
}

static void convert_column(const struct cloud_source *source, enum cloud_role role, double origin,
                           float *to, size_t stride) {
    const struct cloud_column *column = &source->columns[role];
    if (is_plain_float(source, role))
        for (size_t i = 0; i < source->count; i++)
            memcpy(&to[i * stride], source->data + column->offset + i * column->stride, sizeof *to);
    else
        for (size_t i = 0; i < source->count; i++)
            to[i * stride] = (float)(value_at(source, role, i) - origin);
}

static bool convert(const struct cloud_source *source, struct rm_cloud *cloud) {
    bool has_intensity = source->columns[CLOUD_INTENSITY].rank;
    uint32_t stride = 3 + has_intensity;
    float *records = rm_alloc(source->task, source->count, stride * sizeof *records);
    if (!records)
        return false;
    cloud->origin = choose_origin(source);
    const double origin[] = {cloud->origin.x, cloud->origin.y, cloud->origin.z, 0};
    for (enum cloud_role role = CLOUD_X; role < stride; role++)
        convert_column(source, role, origin[role], records + role, stride);
    cloud->records = records;
    cloud->record = (struct rm_record){stride, 0, 1, 2, has_intensity ? 3 : RM_NO_FIELD};
    return true;
}

static bool convert_times(const struct cloud_source *source, double scale, struct rm_cloud *cloud) {
    float *times = rm_alloc(source->task, source->count, sizeof *times);
    if (!times)
        return false;
    double first = INFINITY, last = -INFINITY;
    for (size_t i = 0; i < source->count; i++) {
        double time = value_at(source, CLOUD_TIME, i);
        if (isfinite(time)) {
            first = fmin(first, time);
            last = fmax(last, time);
        }
    }
    if (first > last)
        first = last = 0;
    for (size_t i = 0; i < source->count; i++)
        times[i] = (float)((value_at(source, CLOUD_TIME, i) - first) * scale);
    cloud->times = times;
    cloud->first_time = first * scale;
    cloud->last_time = last * scale;
    return true;
}

static bool has_needed_fields(const struct cloud_source *source) {
    const char *needed[] = {"x", "y", "z", source->intensity_field, source->time_field};
    const char *params[] = {NULL, NULL, NULL, "intensity_field", "time_field"};
    for (int role = 0; role < CLOUD_ROLES; role++)
        if (needed[role] && !source->columns[role].rank)
            return rm_fail_param(source->task, params[role],
                                 "the cloud has no field called '%.60s'; it has: %s", needed[role],
                                 source->names);
    return true;
}

static bool complete_columns(struct cloud_source *source) {
    if (!has_needed_fields(source))
        return false;
    if (source->count > RM_MAX_POINTS)
        return rm_fail(source->task, RM_TOO_LARGE, "the cloud has %zu points; the limit is %d",
                       source->count, RM_MAX_POINTS);
    for (size_t role = 0; role < CLOUD_ROLES + source->kept_count; role++) {
        struct cloud_column *column = &source->columns[role];
        column->stride = column->stride ? column->stride : source->stride;
        column->scale = column->scale != 0 ? column->scale : 1;
    }
    return true;
}

bool cloud_finish(struct cloud_source *source, double time_scale, struct rm_cloud *cloud) {
    if (!complete_columns(source))
        return false;
    *cloud = (struct rm_cloud){.count = source->count, .rows = RM_MAX(source->rows, 1)};
    if (can_view(source))
        view(source, cloud);
    else if (!convert(source, cloud))
        return false;
    return !source->time_field || convert_times(source, time_scale, cloud);
}

static void copy_field(const struct cloud_source *source, const struct cloud_column *column,
                       const struct rm_array *field) {
    size_t size = rm_dtype_size(field->dtype);
    for (size_t i = 0; i < source->count; i++) {
        const uint8_t *from = source->data + column->offset + i * column->stride;
        uint8_t *to = (uint8_t *)field->data + i * size;
        if (column->dtype != field->dtype)
            rm_dtype_store(field->dtype, rm_dtype_load(column->dtype, from), to);
        else
            for (size_t byte = 0; byte < size; byte++)
                to[byte] = from[source->big_endian ? size - 1 - byte : byte];
    }
}

bool cloud_finish_fields(const struct cloud_source *source, struct cloud_fields *fields) {
    fields->count = source->kept_count;
    for (size_t i = 0; i < fields->count; i++) {
        /* No file that is written has half floats. */
        enum rm_dtype declared = source->kept[i].dtype;
        enum rm_dtype dtype = declared == RM_FLOAT16 ? RM_FLOAT32 : declared;
        void *data = rm_alloc(source->task, source->count, rm_dtype_size(dtype));
        if (!data)
            return false;
        memcpy(fields->names[i], source->kept[i].name, CLOUD_NAME_SIZE);
        fields->values[i] = (struct rm_array){dtype, RM_SHAPE(source->count), data};
        copy_field(source, &source->columns[CLOUD_ROLES + i], &fields->values[i]);
    }
    return true;
}

/* Whether the file's own bytes are an aligned array [n, 3] of that type. */
static bool is_vector_array(const struct cloud_source *source, enum rm_dtype dtype) {
    size_t size = rm_dtype_size(dtype);
    for (size_t axis = 0; axis < 3; axis++) {
        const struct cloud_column *column = &source->columns[axis];
        if (column->dtype != dtype || column->offset != axis * size || column->stride != 3 * size ||
            column->scale != 1 || column->shift != 0)
            return false;
    }
    return !source->big_endian && (uintptr_t)source->data % size == 0;
}

bool cloud_finish_vectors(struct cloud_source *source, struct rm_array *vectors) {
    if (!complete_columns(source))
        return false;
    enum rm_dtype dtype = is_vector_array(source, RM_FLOAT32) ? RM_FLOAT32 : RM_FLOAT64;
    *vectors = (struct rm_array){dtype, RM_SHAPE(source->count, 3), (void *)source->data};
    if (is_vector_array(source, dtype))
        return true;
    double *values = vectors->data = rm_alloc(source->task, source->count, 3 * sizeof *values);
    for (size_t i = 0; values && i < source->count; i++)
        for (enum cloud_role axis = CLOUD_X; axis <= CLOUD_Z; axis++)
            values[3 * i + axis] = value_at(source, axis, i);
    return rm_ok(source->task);
}

struct rm_vec3 *survey_points(struct rm_task *task, const struct survey *survey) {
    const struct cloud_source *source = survey->source;
    double plane = survey->plane_unit > 0 ? survey->plane_unit : 1;
    double height = survey->height_unit > 0 ? survey->height_unit : plane;
    struct rm_vec3 *points = rm_alloc(task, source->count, sizeof *points);
    for (size_t i = 0; points && i < source->count; i++)
        points[i] = (struct rm_vec3){value_at(source, CLOUD_X, i) / plane,
                                     value_at(source, CLOUD_Y, i) / plane,
                                     value_at(source, CLOUD_Z, i) / height};
    return points;
}
