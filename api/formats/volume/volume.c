#include "api/core/limits.h"
#include "api/formats/bytes/inflate.h"
#include "api/formats/registry.h"

#include <string.h>

const struct api_param volume_params[] = {
    {"series", API_INTEGER, .min = INT32_MIN, .max = INT32_MAX,
     .help = "For DICOM files of several series: the SeriesNumber of the one to read."},
    {"series_uid", API_STRING,
     .help = "For DICOM files of several series: the SeriesInstanceUID of the one to read."},
    {"phase", API_INTEGER, .min = 1, .max = 65536,
     .help = "For a DICOM series with several phases, such as a cardiac or 4D CT: the phase to "
             "read, counted from 1."},
    {0},
};

static bool is_compressed(const struct api_file *file) {
    return gzip_detect(file->bytes) || zstd_detect(file->bytes);
}

/* The size of the voxels that a compressed file's header declares. One that declares too much is
 * refused here; any other fault waits for the whole file. */
static size_t useful_bytes(struct rm_task *task, const struct api_file *file) {
    struct rm_task trial = {0};
    struct rm_bytes head = {0};
    struct ct_image image = ct_image_blank();
    inflate_head(&trial, file->bytes, file->name, &head);
    const struct file_format *format = format_detect(FILE_VOLUME, head);
    if (format && format->header_gives_size)
        format->read_volume(&trial, head, &image);
    rm_task_release(&trial);
    if (trial.error.cause == RM_TOO_LARGE || trial.error.cause == RM_FULL)
        task->error = trial.error;
    return format && !format->header_gives_size ? SIZE_MAX : rm_array_bytes(&image.voxels.values);
}

static bool unpack(struct rm_task *task, const struct api_file *file, size_t useful,
                   struct rm_bytes *bytes) {
    *bytes = file->bytes;
    return !is_compressed(file) ||
           inflate_file(task, file->bytes, file->name, API_MAX_DECODED_BYTES, useful, bytes);
}

bool volume_unpack_part(struct rm_task *task, const struct api_file *file, struct rm_bytes *bytes) {
    return unpack(task, file, SIZE_MAX, bytes);
}

/* The format of the header, if the parts are a header and its data file, in either order. The
 * name that the header gives that file is never used. */
static const struct file_format *find_pair(const struct api_job *job, const char *part,
                                           struct rm_bytes *header, struct rm_bytes *data) {
    for (size_t i = 0; i < 2 && api_file_count(job, part) == 2; i++) {
        *header = api_file(job, part, i)->bytes;
        *data = api_file(job, part, 1 - i)->bytes;
        const struct file_format *format = format_detect(FILE_VOLUME, *header);
        if (format && format->read_volume_pair)
            return format;
    }
    return NULL;
}

static bool read_any(struct api_job *job, const char *part, struct ct_image *image) {
    struct rm_task *task = &job->task;
    struct rm_bytes header, data;
    const struct file_format *paired = find_pair(job, part, &header, &data);
    if (paired)
        return paired->read_volume_pair(task, header, data, image);
    const struct api_file *file = api_file(job, part, 0);
    const char *what = rm_format(task, "the %s file", part);
    struct rm_bytes bytes;
    if (!what || !unpack(task, file, is_compressed(file) ? useful_bytes(task, file) : 0, &bytes))
        return false;
    const struct file_format *format = api_file_count(job, part) > 1
                                           ? format_of_volume_parts()
                                           : format_find(task, FILE_VOLUME, bytes, what);
    *image = ct_image_blank();
    return format && (format->read_volume ? format->read_volume(task, bytes, image)
                                          : format->read_volume_parts(job, part, bytes, image));
}

bool read_volume(struct api_job *job, const char *part, struct ct_image *image) {
    return read_any(job, part, image) &&
           (!image->is_layered || !strcmp(part, "labels") ||
            rm_fail_param(&job->task, part,
                          "the %s file has dimension 4, which only labels may have, as the layers "
                          "of a segmentation: send one 3D volume",
                          part));
}
