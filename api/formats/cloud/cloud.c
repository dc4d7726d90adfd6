#include "api/core/job.h"
#include "api/core/limits.h"
#include "api/formats/array/npy.h"
#include "api/formats/bytes/inflate.h"
#include "api/formats/bytes/splices.h"
#include "api/formats/cloud/cloud_source.h"
#include "api/formats/registry.h"
#include "compute/runtime/lent.h"

static const struct api_param field_params[] = {
    {"offset", API_INTEGER, "bytes", .required = true, .max = 65535,
     .help = "Where the field starts, from the start of the point's record."},
    {"name", API_STRING, .help = "The field's name. It is needed when `fields` is a list."},
    {"datatype", API_INTEGER, .min = 1, .max = 8,
     .help = "In place of `type`: the code of ROS's PointField, such as 7 for float32."},
    {"count", API_INTEGER, .min = 0, .max = 65535,
     .help = "The number of values in the field. Only the first is read."},
    {"type", API_STRING, .fallback = "\"float32\"",
     .choices = API_CHOICES("float32", "float64", "int8", "uint8", "int16", "uint16", "int32",
                            "uint32", "int64", "uint64"),
     .help = "The type of number that is stored."},
    {0},
};

static const struct api_param layout_params[] = {
    {"point_step", API_INTEGER, "bytes", .required = true, .min = 3, .max = 65536,
     .help = "The size of one point's record."},
    {"fields", API_MAP, .max_count = 64, .listed_by = "name",
     .item = &(const struct api_param){.type = API_OBJECT, .fields = field_params},
     .help = "The fields of a record, as an object keyed by name or as PointCloud2's list. Unless "
             "you list them, x, y and z are float32 at offsets 0, 4 and 8."},
    {"height", API_INTEGER, .fallback = "1", .min = 1, .max = RM_MAX_POINTS,
     .help = "The number of rows in an organised cloud."},
    {"width", API_INTEGER, .max = RM_MAX_POINTS,
     .help = "The number of points in a row. If you give it, the cloud's length is checked against "
             "it."},
    {"row_step", API_INTEGER, "bytes", .max = 1e12,
     .help = "The size of one row, including any padding after its records."},
    {"is_dense", API_BOOLEAN,
     .help = "Has no effect. Points that are not finite are always dropped."},
    {"is_bigendian", API_BOOLEAN, .fallback = "false",
     .help = "Whether the values are big-endian."},
    {0},
};

const struct api_param cloud_layout_params[] = {
    {"layout", API_OBJECT, .choices = API_CHOICES("kitti", "nuscenes", "waymo", "xyz"),
     .fields = layout_params,
     .help = "How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and "
             "intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has "
             "no intensity. An object describes the records as ROS's PointCloud2 does."},
    {0},
};

const struct api_param cloud_params[] = {
    {.type = API_INCLUDE, .fields = cloud_layout_params},
    {"intensity_field", API_STRING,
     .help = "The name of the field to read as intensity. By default it is the field with a usual "
             "name, such as `intensity` or `reflectance`."},
    {0},
};

/* One bare scan in 65,536 starts with gzip's two-byte signature, so the header's method, flags and
 * level are checked too. */
static bool has_gzip_header(struct rm_bytes bytes) {
    return bytes.size > 8 && bytes_start_with(bytes, "\x1f\x8b\x08", 3) && bytes.data[3] < 32 &&
           bytes.data[8] <= 4;
}

static bool is_compressed(struct rm_bytes bytes) {
    return zstd_detect(bytes) || has_gzip_header(bytes);
}

bool unpack_file(struct rm_task *task, const char *what, struct rm_bytes *bytes) {
    return !is_compressed(*bytes) ||
           inflate_file(task, *bytes, what, API_MAX_DECODED_BYTES, SIZE_MAX, bytes);
}

bool is_only_a_cloud(struct rm_bytes bytes) {
    const struct file_format *format = format_detect(FILE_CLOUD, bytes);
    return format ? !format->read_image : is_compressed(bytes);
}

static struct cloud_source source_for(struct rm_task *task, const char *what,
                                      const json_t *params) {
    return (struct cloud_source){.task = task,
                                 .what = what,
                                 .layout = json_object_get(params, "layout"),
                                 .intensity_field = api_string(params, "intensity_field"),
                                 .time_field = api_string(params, "time_field"),
                                 .rows = 1};
}

static bool read_source(struct cloud_source *source, struct rm_bytes bytes) {
    if (!unpack_file(source->task, source->what, &bytes))
        return false;
    /* With a layout, the caller says that these are records, whatever else they look like. */
    const struct file_format *format =
        source->layout && !format_detect(FILE_CLOUD, bytes)
            ? format_fallback(FILE_CLOUD)
            : format_find(source->task, FILE_CLOUD, bytes, source->what);
    return format && format->read_cloud(source, bytes);
}

/* Judged by a copy of their start, which has any format's signature. Text has no zero byte. */
static bool are_bare_records(struct rm_bytes lent) {
    uint8_t copy[4096];
    struct rm_bytes start = {copy, RM_MIN(lent.size, sizeof copy)};
    memcpy(copy, lent.data, start.size);
    return memchr(copy, 0, start.size) && !is_compressed(start) &&
           !format_detect(FILE_CLOUD, start) && !format_detect(FILE_IMAGE, start) &&
           !format_detect(FILE_VOLUME, start);
}

/* Lent bytes stay where they are if they are only numbers, and on a GPU if the host need not
 * convert them. */
static bool read_file(struct cloud_source *source, const struct api_file *file) {
    struct rm_bytes bytes = file->bytes, lent = file->lent;
    if (!lent.size)
        return read_source(source, bytes);
    bool on_host = !rm_is_on_device(lent.data);
    struct rm_array array;
    if (npy_view(bytes, lent, &array) &&
        (on_host || (array.dtype == RM_FLOAT32 && !source->time_field)))
        return cloud_offer_array(source, array);
    if (on_host && !bytes.size && (uintptr_t)lent.data % 16 == 0 && are_bare_records(lent))
        return format_fallback(FILE_CLOUD)->read_cloud(source, lent);
    struct api_splices rest = {&(struct api_splice){bytes.size, lent}, 1};
    return api_splice_in(source->task, rest, 0, &bytes) && read_source(source, bytes);
}

static bool read_points(struct rm_task *task, const struct api_file *file, const json_t *params,
                        struct rm_cloud *cloud, struct cloud_fields *fields, const char **warning) {
    struct cloud_source source = source_for(task, "the cloud", params);
    source.keeps_fields = fields != NULL;
    double time_scale = api_has(params, "time_scale") ? api_number(params, "time_scale") : 1;
    bool read = read_file(&source, file) && cloud_finish(&source, time_scale, cloud) &&
                (!fields || cloud_finish_fields(&source, fields));
    *warning = source.warning;
    return read;
}

bool read_cloud(struct rm_task *task, struct rm_bytes bytes, const json_t *params,
                struct rm_cloud *cloud, const char **warning) {
    return read_cloud_fields(task, bytes, params, cloud, NULL, warning);
}

bool read_cloud_fields(struct rm_task *task, struct rm_bytes bytes, const json_t *params,
                       struct rm_cloud *cloud, struct cloud_fields *fields, const char **warning) {
    return read_points(task, &(struct api_file){.bytes = bytes}, params, cloud, fields, warning);
}

bool read_cloud_in_place(struct rm_task *task, const struct api_file *file, const json_t *params,
                         struct rm_cloud *cloud, const char **warning) {
    return read_points(task, file, params, cloud, NULL, warning);
}

bool read_survey(struct rm_task *task, struct rm_bytes bytes, const char *what,
                 const json_t *params, struct survey *survey) {
    struct cloud_source *source = rm_alloc(task, 1, sizeof *source);
    if (!source)
        return false;
    *survey = (struct survey){.source = source};
    *source = source_for(task, what, params);
    source->survey = survey;
    source->classes = json_object_get(params, "classes");
    if (!read_source(source, bytes) || !cloud_finish(source, 1, &survey->cloud))
        return false;
    survey->warning = source->warning;
    return true;
}

bool read_cloud_vectors(struct rm_task *task, struct rm_bytes bytes, const char *what,
                        const json_t *params, enum cloud_vectors wanted, struct rm_array *vectors,
                        const char **warning) {
    struct cloud_source source = source_for(task, what, params);
    source.wants_normals = wanted == CLOUD_NORMALS;
    bool read = read_source(&source, bytes) && cloud_finish_vectors(&source, vectors);
    *warning = source.warning;
    return read;
}
