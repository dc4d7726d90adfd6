#include "api/formats/registry.h"

#include <stdio.h>
#include <string.h>

/* A row for each format, naming the descriptor that its file exports. Of the formats of a kind, the
 * first that detects a file reads it. */
// clang-format off
#define FORMATS(ROW)                 \
    ROW(nifti_format)                \
    ROW(nrrd_format)                 \
    ROW(dicom_image_format)          \
    ROW(jpeg_format)                 \
    ROW(npy_format)                  \
    ROW(png_format)                  \
    ROW(tiff_format)                 \
    ROW(ascii_grid_format)           \
    ROW(hgt_format)                  \
    ROW(dicom_format)                \
    ROW(metaimage_format)            \
    ROW(feather_format)              \
    ROW(las_format)                  \
    ROW(ply_format)                  \
    ROW(pcd_format)                  \
    ROW(xyz_format)                  \
    ROW(bare_records_format)         \
    ROW(stl_format)                  \
    ROW(calibration_xml_format)      \
    ROW(calibration_text_format)     \
    ROW(calibration_matrix_format)   \
    ROW(calibration_json_format)     \
    ROW(calibration_yaml_format)
// clang-format on

#define DECLARE(format) extern const struct file_format format;
#define ADDRESS(format) &(format),
FORMATS(DECLARE)
static const struct file_format *const formats[] = {FORMATS(ADDRESS) NULL};

static bool is_of(const struct file_format *format, enum file_kind kind) {
    return (kind == FILE_IMAGE && format->read_image) ||
           (kind == FILE_CLOUD && format->read_cloud) ||
           (kind == FILE_VOLUME && (format->read_volume || format->read_volume_parts)) ||
           (kind == FILE_CAMERA && format->read_camera) || (kind == FILE_MESH && format->read_mesh);
}

const struct file_format *format_at(enum file_kind kind, size_t index) {
    const struct file_format *const *row = formats;
    while (*row && !(is_of(*row, kind) && index-- == 0))
        row++;
    return *row;
}

const struct file_format *format_detect(enum file_kind kind, struct rm_bytes bytes) {
    const struct file_format *const *row = formats;
    while (*row && !(is_of(*row, kind) && (*row)->detect && (*row)->detect(bytes)))
        row++;
    return *row;
}

const struct file_format *format_fallback(enum file_kind kind) {
    const struct file_format *const *row = formats;
    while (*row && !(is_of(*row, kind) && !(*row)->detect))
        row++;
    return *row;
}

const struct file_format *format_of_volume_parts(void) {
    const struct file_format *const *row = formats;
    while (*row && !(*row)->read_volume_parts)
        row++;
    return *row;
}

const char *format_kind_name(enum file_kind kind) {
    static const char *const names[FILE_KINDS] = {[FILE_IMAGE] = "image",
                                                  [FILE_CLOUD] = "cloud",
                                                  [FILE_VOLUME] = "volume",
                                                  [FILE_CAMERA] = "camera",
                                                  [FILE_MESH] = "mesh"};
    return names[kind];
}

struct format_list format_list(enum file_kind kind) {
    struct format_list list = {""};
    const struct file_format *format;
    for (size_t i = 0; (format = format_at(kind, i)); i++) {
        size_t used = strlen(list.text);
        const char *joint = i == 0 ? "" : format_at(kind, i + 1) ? ", " : " or ";
        snprintf(list.text + used, sizeof list.text - used, "%s%s", joint, format->name);
    }
    return list;
}

const struct file_format *format_find(struct rm_task *task, enum file_kind kind,
                                      struct rm_bytes bytes, const char *what) {
    const struct file_format *format = format_detect(kind, bytes);
    if (format)
        return format;
    /* Camera files are left out: they have no signature, and are known only by reading them. */
    static const enum file_kind others[] = {FILE_IMAGE, FILE_CLOUD, FILE_VOLUME};
    for (size_t i = 0; i < RM_COUNT(others); i++)
        if (others[i] != kind && (format = format_detect(others[i], bytes)) && !format->is_vague) {
            rm_fail(task, RM_UNKNOWN_FORMAT, "%s looks like a %s %s, and is not %s", what,
                    format->name, format_kind_name(others[i]), format_list(kind).text);
            return NULL;
        }
    if (!(format = format_fallback(kind)))
        rm_fail(task, RM_UNKNOWN_FORMAT, "%s is not %s", what, format_list(kind).text);
    return format;
}
