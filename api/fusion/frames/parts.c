/* A request's files, sorted by the names of their parts. A log entry holds them as they were sent,
 * as "NAME/N", and lists the names in `parts`. One without that list has "depth" and "color". */
#include "api/fusion/frames/batch.h"

#include "api/lidar/lidar.h"

#define MAX_SERIES (PART_KINDS * LIDAR_MAX_CAMERAS)

static const struct {
    const char *name, *lone;
    enum image_use use;
} kinds[PART_KINDS] = {{"depth", "the depth frame", IMAGE_DEPTH},
                       {"color", "the color frame", IMAGE_PHOTO},
                       {"mask", "the mask", IMAGE_GREY},
                       {.name = "points"}};

static struct part_series named(const char *name) {
    size_t length = strcspn(name, ".");
    struct part_series series = {name, name + length + (name[length] == '.'), .kind = PART_DEPTH};
    for (enum part_kind kind = PART_DEPTH; kind < PART_KINDS; kind++)
        if (!strncmp(name, kinds[kind].name, length))
            series.kind = kind;
    return series;
}

const struct part_series *fusion_find_parts(const struct upload *upload, enum part_kind kind,
                                            const char *camera) {
    for (size_t i = 0; i < upload->count; i++)
        if (upload->series[i].kind == kind &&
            (!camera || !strcmp(upload->series[i].camera, camera)))
            return &upload->series[i];
    return NULL;
}

static bool read_clouds(struct rm_task *task, const json_t *params, struct part_series *series) {
    series->count = series->file_count;
    series->clouds = rm_alloc(task, series->count, sizeof *series->clouds);
    for (size_t i = 0; i < series->count && rm_may_go_on(task); i++) {
        const char *warning;
        if (read_cloud(task, series->files[i].bytes, params, &series->clouds[i], &warning) &&
            warning)
            series->warning = warning;
    }
    return rm_ok(task);
}

static bool read_headers(struct rm_task *task, struct part_series *series) {
    for (size_t i = 0; i < series->file_count && rm_ok(task); i++) {
        struct image *file = &series->files[i];
        const char *what = series->file_count > 1 || *series->camera
                               ? rm_format(task, "%s part %zu", series->name, i + 1)
                               : kinds[series->kind].lone;
        if (what && (i == 0 || rm_may_go_on(task)) &&
            read_image_header(task, file->bytes, what, kinds[series->kind].use, file))
            series->count += file->count;
    }
    return rm_ok(task);
}

/* With `all`, their sizes were checked. */
static bool decode_images(struct rm_task *task, const struct upload *upload, bool all) {
    size_t files = 0, count = 0, unusual_pixels[PART_KINDS] = {0};
    for (size_t i = 0; i < upload->count; i++)
        files += upload->series[i].file_count;
    struct image **chosen = rm_alloc(task, files, sizeof(struct image *));
    for (const struct part_series *series = upload->series;
         chosen && series < upload->series + upload->count; series++)
        for (size_t i = 0; i < series->file_count && series->kind != PART_POINTS; i++) {
            struct image *file = &series->files[i];
            if (!file->is_read &&
                (all || image_may_decode_unchecked(file, &unusual_pixels[series->kind])))
                chosen[count++] = file;
        }
    return read_images_pixels(task, chosen, count);
}

bool fusion_decode_parts(struct rm_task *task, const struct upload *upload) {
    return decode_images(task, upload, true);
}

static bool list_items(struct rm_task *task, struct part_series *series) {
    series->items = rm_alloc(task, series->count, sizeof *series->items);
    for (size_t i = 0, item = 0; series->items && i < series->file_count; i++)
        for (size_t k = 0; k < series->files[i].count; k++)
            series->items[item++] = (struct part_item){&series->files[i], k};
    return rm_ok(task);
}

/* On entry, only the `bytes` of each file are set. */
static bool read_files(struct rm_task *task, const json_t *params, const struct upload *upload) {
    for (size_t i = 0; i < upload->count && rm_ok(task); i++) {
        struct part_series *series = &upload->series[i];
        if (series->kind == PART_POINTS)
            read_clouds(task, params, series);
        else if (read_headers(task, series))
            list_items(task, series);
    }
    return rm_ok(task) && decode_images(task, upload, false);
}

bool fusion_read_parts(struct api_job *job, struct upload *upload) {
    struct rm_task *task = &job->task;
    upload->count = 0;
    if (!(upload->series =
              rm_alloc(task, RM_MIN(job->file_count, MAX_SERIES), sizeof *upload->series)))
        return false;
    for (size_t i = 0; i < job->file_count && rm_ok(task); i++) {
        struct part_series first = named(job->files[i].name);
        if (fusion_find_parts(upload, first.kind, first.camera))
            continue;
        if (upload->count == MAX_SERIES)
            return rm_fail(task, RM_TOO_LARGE, "the parts name more cameras than a rig's %d",
                           LIDAR_MAX_CAMERAS);
        first.files = rm_alloc(task, api_file_count(job, first.name), sizeof *first.files);
        if (!first.files)
            return false;
        for (size_t k = i; k < job->file_count; k++)
            if (!strcmp(job->files[k].name, first.name))
                first.files[first.file_count++].bytes = job->files[k].bytes;
        upload->series[upload->count++] = first;
    }
    return rm_ok(task) && read_files(task, job->params, upload);
}

static void add_logged_series(struct rm_task *task, const struct api_bundle *entry,
                              const char *name, struct upload *upload) {
    struct part_series series = named(name);
    series.files = rm_alloc(task, entry->count, sizeof *series.files);
    while (series.files && rm_ok(task)) {
        const char *key = rm_format(task, "%s/%zu", series.name, series.file_count);
        const struct rm_array *file = key ? api_bundle_find(entry, key) : NULL;
        if (!file)
            break;
        series.files[series.file_count++].bytes =
            (struct rm_bytes){file->data, rm_array_bytes(file)};
    }
    if (series.file_count)
        upload->series[upload->count++] = series;
}

bool fusion_read_logged_parts(struct rm_task *task, const struct api_bundle *entry,
                              const json_t *params, struct upload *upload) {
    const json_t *names = json_object_get(entry->summary, "parts");
    size_t count = json_array_size(names);
    upload->count = 0;
    if (!(upload->series = rm_alloc(task, count + 2, sizeof *upload->series)))
        return false;
    if (!names) {
        add_logged_series(task, entry, "depth", upload);
        add_logged_series(task, entry, "color", upload);
    }
    for (size_t i = 0; i < count && rm_ok(task); i++)
        if (json_is_string(json_array_get(names, i)))
            add_logged_series(task, entry, json_string_value(json_array_get(names, i)), upload);
    return rm_ok(task) && read_files(task, params, upload);
}

bool fusion_log_parts(struct rm_task *task, const struct upload *upload, struct api_bundle *entry) {
    json_t *names = json_array();
    for (const struct part_series *series = upload->series; series < upload->series + upload->count;
         series++) {
        if (json_array_append_new(names, json_string(series->name)))
            rm_fail(task, RM_FULL, "the server is out of memory for the names of the parts");
        for (size_t i = 0; i < series->file_count && rm_ok(task); i++) {
            struct rm_bytes bytes = series->files[i].bytes;
            api_bundle_attach(
                task, entry, rm_format(task, "%s/%zu", series->name, i),
                (struct rm_array){RM_UINT8, RM_SHAPE(bytes.size), (void *)bytes.data});
        }
    }
    return api_bundle_set(task, entry, "parts", names);
}
