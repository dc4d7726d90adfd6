#include "api/core/job.h"

#include "api/core/limits.h"
#include "api/core/text.h"
#include "compute/runtime/lent.h"
#include "compute/runtime/slice.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ROOM_ALIGNMENT 256 /* as CUDA's own allocations have, and its libraries count on */

const struct api_file *api_file(const struct api_job *job, const char *name, size_t index) {
    for (size_t i = 0; i < job->file_count; i++)
        if (!strcmp(job->files[i].name, name) && index-- == 0)
            return &job->files[i];
    return NULL;
}

size_t api_file_count(const struct api_job *job, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < job->file_count; i++)
        count += !strcmp(job->files[i].name, name);
    return count;
}

bool api_wants(const struct api_job *job, const char *output) {
    for (size_t i = 0; i < job->output_count; i++)
        if (!strcmp(job->outputs[i], output))
            return true;
    return false;
}

void *api_add_array(struct api_job *job, const char *name, enum rm_dtype dtype,
                    struct rm_shape shape) {
    return api_bundle_add(&job->task, &job->result, name, dtype, shape);
}

void *api_take_room(struct api_room *room, size_t size) {
    size_t start = rm_divide_up(room->used, ROOM_ALIGNMENT) * ROOM_ALIGNMENT;
    if (!size || start > room->size || size > room->size - start ||
        room->pieces == API_MAX_ROOM_PIECES)
        return NULL;
    room->used = start + size;
    room->pieces++;
    return room->address + start;
}

void *api_add_device_array(struct api_job *job, const char *name, enum rm_dtype dtype,
                           struct rm_shape shape) {
    struct api_room *room = &job->room;
    struct rm_array array = {dtype, shape, NULL};
    size_t size = rm_array_bytes(&array);
    if (!job->fills_room || job->format != API_SAFETENSORS ||
        api_is(job->params, "pack", "delta") || !size || size > API_MAX_RESULT_BYTES ||
        room->pieces == API_MAX_ROOM_PIECES)
        return api_add_array(job, name, dtype, shape);
    if ((array.data = api_take_room(room, size)))
        return api_bundle_attach(&job->task, &job->result, name, array) ? array.data : NULL;
    if (!rm_is_on_device(room->address))
        return api_add_array(job, name, dtype, shape);
    /* Trying again costs less than a trip through the host, as the work is still to be done. */
    room->needed = room->used + ROOM_ALIGNMENT + size;
    rm_fail(&job->task, RM_TOO_LARGE,
            "the result needs at least %zu bytes of the caller's GPU memory, and %zu are lent",
            room->needed, room->size);
    return NULL;
}

struct rm_image_sink *api_add_image(struct api_job *job, const char *name, struct rm_shape shape) {
    enum rm_dtype dtype = api_is(job->params, "dtype", "float16")  ? RM_FLOAT16
                          : api_is(job->params, "dtype", "uint16") ? RM_UINT16
                                                                   : RM_FLOAT32;
    void *data = api_add_device_array(job, name, dtype, shape);
    struct api_image *image = rm_alloc(&job->task, 1, sizeof *image);
    if (!image)
        return NULL;
    *image = (struct api_image){.sink = {.data = data, .dtype = dtype},
                                .name = job->result.arrays[job->result.count - 1].name,
                                .next = job->images};
    job->images = image;
    return &image->sink;
}

bool api_report(struct api_job *job, const char *key, json_t *value) {
    return api_bundle_set(&job->task, &job->result, key, value);
}

void api_warn(struct api_job *job, const char *format, ...) {
    char text[sizeof job->task.error.detail];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!api_has(job->result.summary, "warnings") && !api_report(job, "warnings", json_array()))
        return;
    if (json_array_append_new(json_object_get(job->result.summary, "warnings"),
                              api_json_text(text)))
        rm_fail(&job->task, RM_FULL, "the server is out of memory for a warning");
}

bool api_describe(struct api_job *job, const void *state) {
    json_t *description = job->operation->kind->describe(state);
    bool merged = api_report(job, "name", json_string(job->name)) &&
                  json_object_update_missing(job->result.summary, description) == 0;
    json_decref(description);
    return merged ? api_report(job, "durable", json_boolean(!job->transient))
                  : rm_fail(&job->task, RM_FULL, "the server is out of memory for a description");
}

bool api_run_slices(struct api_job *job, size_t total, size_t slice, api_slice *work,
                    void *context) {
    if (job->spread && total > slice)
        return job->spread(job, total, slice, work, context);
    struct rm_task *task = &job->task;
    const struct rm_buffer *mark = task->scratch;
    for (struct rm_slice items = rm_slices(total, slice, rm_whole_job(0));
         rm_next_slice(task, &items);) {
        bool done = work(task, job->state, items.first, items.count, context);
        rm_scratch_release(task, mark);
        if (!done)
            return false;
    }
    return rm_ok(task);
}

void api_job_release(struct api_job *job) {
    json_decref(job->params);
    job->params = NULL;
    api_bundle_release(&job->entry);
    api_bundle_release(&job->result);
    rm_task_release(&job->task);
}
