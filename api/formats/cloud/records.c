/* Bare records: a cloud with no header, laid out as the request says. */
#include "api/formats/cloud/cloud_source.h"
#include "api/formats/registry.h"

#include <ctype.h>

#define KITTI_STEP 16
#define NUSCENES_STEP 20
#define SAMPLE 64

enum { RUNS = 8, RUN = 24, MOST_FLOATS = 7 };

static bool is_text(struct rm_bytes bytes) {
    size_t size = RM_MIN(bytes.size, 512), printable = 0, breaks = 0;
    for (size_t i = 0; i < size; i++) {
        printable += isprint(bytes.data[i]) || isspace(bytes.data[i]);
        breaks += isspace(bytes.data[i]) || bytes.data[i] == ',';
    }
    return breaks >= 2 && printable >= size - size / 32;
}

/* What the bytes are if they are plainly not records, else NULL. The formats in the registry have
 * been ruled out already. */
static const char *other_content(struct rm_bytes bytes) {
    static const struct {
        char magic[5];
        const char *what;
    } kinds[] = {
        {"#ROS", "a ROS bag"},
        {"\x89MCA", "an MCAP recording"},
        {"SQLi", "an SQLite file, as a ROS 2 bag is"},
        {"ASTM", "an E57 file"},
    };
    for (size_t i = 0; i < RM_COUNT(kinds); i++)
        if (bytes_start_with(bytes, kinds[i].magic, 4))
            return kinds[i].what;
    if (bytes.size >= 8 && bytes_start_with(bytes, "\xff\xfe", 2) &&
        !(bytes.data[3] | bytes.data[5] | bytes.data[7]))
        return "UTF-16 text (save it as UTF-8)";
    return is_text(bytes) ? "text with no PCD or PLY header, and no lines of x, y and z" : NULL;
}

/* In a nuScenes file every fifth float is a ring: a small whole number, and not always 0. */
static bool has_ring_column(struct rm_bytes bytes) {
    size_t count = bytes.size / NUSCENES_STEP;
    if (bytes.size % NUSCENES_STEP || count < SAMPLE)
        return false;
    double sum = 0;
    for (size_t i = 0; i < SAMPLE; i++) {
        double ring = rm_dtype_load(RM_FLOAT32, bytes.data + i * NUSCENES_STEP + KITTI_STEP);
        if (!(ring >= 0 && ring < 256) || ring != floor(ring))
            return false;
        sum += ring;
    }
    return sum > 0;
}

/* The names of `layout` and of their float32 fields. */
static const struct named_layout {
    const char *name;
    size_t floats;
    const char *fields[7];
} named_layouts[] = {{"kitti", 4, {"x", "y", "z", "intensity"}},
                     {"nuscenes", 5, {"x", "y", "z", "intensity", "ring"}},
                     {"waymo", 6, {"x", "y", "z", "intensity", "elongation", "time"}},
                     {"xyz", 3, {"x", "y", "z"}}};

static bool offer_floats(struct cloud_source *source, const char *name) {
    const struct named_layout *layout = named_layouts;
    while (name && strcmp(layout->name, name) != 0)
        layout++;
    for (size_t i = 0; layout->fields[i]; i++)
        cloud_offer_named(source, layout->fields[i],
                          (struct cloud_column){.offset = i * sizeof(float)});
    source->stride = layout->floats * sizeof(float);
    return rm_ok(source->task);
}

static float float_at(struct rm_bytes bytes, size_t index) {
    float value;
    memcpy(&value, bytes.data + index * sizeof value, sizeof value);
    return value;
}

/* The mean difference between floats that lie `lag` apart, in a few runs across the file. Each
 * counts for at most 1, so that no scale or stray value decides. */
static float roughness(struct rm_bytes bytes, size_t lag) {
    size_t count = bytes.size / sizeof(float) - MOST_FLOATS - RUN;
    float sum = 0;
    for (size_t run = 0; run < RUNS; run++)
        for (size_t i = run * (count / RUNS), end = i + RUN; i < end; i++) {
            float a = float_at(bytes, i), b = float_at(bytes, i + lag);
            float share = fabsf(a - b) / (fabsf(a) + fabsf(b));
            sum += a == b ? 0 : share < 1 ? share : 1;
        }
    return sum / (RUNS * RUN);
}

/* Neighbouring points are alike, so floats are most alike a whole record apart. Gives that many if
 * they are far more alike so than four apart, and else 0. */
static size_t likelier_floats(struct rm_bytes bytes) {
    static const size_t others[] = {3, 5, 6, MOST_FLOATS};
    if (bytes.size < (size_t)SAMPLE * KITTI_STEP)
        return 0;
    float least = roughness(bytes, 4) * 0.6F;
    size_t best = 0;
    for (size_t i = 0; least > 0.1F && i < RM_COUNT(others); i++) {
        float found = bytes.size % (others[i] * sizeof(float)) ? 1 : roughness(bytes, others[i]);
        if (found < least) {
            best = others[i];
            least = found * 0.6F;
        }
    }
    return best;
}

/* Here x and z would be the low halves of doubles. Still larger values may mark missing points. */
static bool has_absurd_points(struct rm_bytes bytes) {
    size_t count = RM_MIN(bytes.size / KITTI_STEP, SAMPLE), absurd = 0;
    for (size_t i = 0; i < count; i++) {
        float size = fmaxf(fabsf(float_at(bytes, 4 * i)), fabsf(float_at(bytes, 4 * i + 2)));
        absurd += size > 1e12F && size < 1e29F;
    }
    return absurd >= SAMPLE / 16;
}

/* What the bytes look like if it is not four floats a point, with the cure; or NULL. */
static const char *likely_layout(struct rm_task *task, struct rm_bytes bytes) {
    if (has_ring_column(bytes))
        return "every fifth float looks like a ring number, as in a nuScenes scan: set "
               "layout=nuscenes";
    if (has_absurd_points(bytes))
        return "its values are absurd, as if they were float64 or no cloud: give its "
               "layout";
    size_t floats = likelier_floats(bytes);
    for (size_t i = 0; i < RM_COUNT(named_layouts); i++)
        if (named_layouts[i].floats == floats)
            return rm_format(task, "it looks like %zu floats a point: set layout=%s", floats,
                             named_layouts[i].name);
    return floats ? rm_format(task,
                              "it looks like %zu floats a point: give a layout whose "
                              "point_step is %zu",
                              floats, floats * sizeof(float))
                  : NULL;
}

static const char *type_of(const json_t *field) {
    static const char *const datatypes[] = {"int8",  "uint8",  "int16",   "uint16",
                                            "int32", "uint32", "float32", "float64"};
    return api_has(field, "datatype") ? datatypes[api_integer(field, "datatype") - 1]
                                      : api_string(field, "type");
}

static bool offer_field(struct cloud_source *source, const char *name, size_t offset,
                        const char *type) {
    enum rm_dtype dtype = RM_FLOAT32;
    while (strcmp(rm_dtype_name(dtype), type) != 0)
        dtype++;
    if (offset + rm_dtype_size(dtype) > source->stride)
        return rm_fail_param(source->task, "layout",
                             "the field %s, a %s at offset %zu, does not fit a point_step of %zu",
                             name, type, offset, source->stride);
    return cloud_offer_named(source, name, (struct cloud_column){.offset = offset, .dtype = dtype});
}

static bool offer_layout(struct cloud_source *source, const json_t *layout) {
    source->stride = (size_t)api_integer(layout, "point_step");
    source->rows = (size_t)api_integer(layout, "height");
    source->big_endian = api_boolean(layout, "is_bigendian");
    const char *name;
    json_t *field;
    json_object_foreach(json_object_get(layout, "fields"), name, field) {
        if (!offer_field(source, name, (size_t)api_integer(field, "offset"), type_of(field)))
            return false;
    }
    static const char *const axes[] = {"x", "y", "z"};
    for (size_t axis = 0; axis < 3; axis++)
        if (!source->columns[axis].rank &&
            !offer_field(source, axes[axis], axis * sizeof(float), "float32"))
            return false;
    return true;
}

static bool fits_layout(const struct cloud_source *source, struct rm_bytes bytes) {
    size_t over = bytes.size % source->stride;
    const char *likely =
        over && source->stride == KITTI_STEP ? likely_layout(source->task, bytes) : NULL;
    if (over)
        return rm_fail_param(
            source->task, "layout",
            "the cloud's %zu bytes are not a whole number of %zu-byte points (%zu are left "
            "over): %s",
            bytes.size, source->stride, over,
            likely ? likely : "it is cut short, or needs another layout");
    return source->count % source->rows == 0 ||
           rm_fail_param(source->task, "layout",
                         "the cloud's %zu points do not make %zu rows of one length; check height",
                         source->count, source->rows);
}

static bool fits_width(const struct cloud_source *source, const json_t *layout) {
    size_t width = (size_t)api_integer(layout, "width");
    return !api_has(layout, "width") || source->count / source->rows == width ||
           rm_fail_param(source->task, "layout",
                         "the cloud has %zu points, but its layout has width %zu times height %zu",
                         source->count, width, source->rows);
}

static bool drop_row_padding(struct cloud_source *source, struct rm_bytes *bytes) {
    size_t step = (size_t)api_integer(source->layout, "row_step");
    size_t width = (size_t)api_integer(source->layout, "width"), used = width * source->stride;
    /* Many drivers leave row_step unset, or wrong. */
    if (!width || step <= used || bytes->size % step || bytes->size / step != source->rows)
        return true;
    uint8_t *packed = rm_alloc(source->task, source->rows, used);
    for (size_t row = 0; packed && row < source->rows; row++)
        memcpy(packed + row * used, bytes->data + row * step, used);
    *bytes = (struct rm_bytes){packed, source->rows * used};
    return packed;
}

static bool read_records(struct cloud_source *source, struct rm_bytes bytes) {
    const json_t *layout = source->layout;
    const char *other = layout ? NULL : other_content(bytes);
    if (other)
        return rm_fail(source->task, RM_UNKNOWN_FORMAT, "%s is %s; send %s", source->what, other,
                       format_list(FILE_CLOUD).text);
    if (json_is_object(layout) ? !offer_layout(source, layout) || !drop_row_padding(source, &bytes)
                               : !offer_floats(source, json_string_value(layout)))
        return false;
    source->data = bytes.data;
    source->count = bytes.size / source->stride;
    bool is_unsure = source->stride == KITTI_STEP && !json_is_object(layout);
    const char *likely = is_unsure ? likely_layout(source->task, bytes) : NULL;
    if (likely)
        source->warning =
            rm_format(source->task, "the cloud was read as four floats a point, but %s", likely);
    return fits_layout(source, bytes) && fits_width(source, layout);
}

const struct file_format bare_records_format = {"bare records", .read_cloud = read_records};
