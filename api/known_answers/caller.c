#include "api/known_answers/known_answer.h"

#include "api/core/encode.h"
#include "api/core/registry.h"
#include "api/core/request.h"
#include "api/formats/array/npy.h"

#include <string.h>

#define MOST_PARTS 8

static bool add_part(struct api_job *job, const struct api_array *part) {
    struct api_pieces pieces = {0};
    if (part->values.dtype == RM_UINT8 && part->values.shape.rank == 1)
        api_pieces_add(&job->task, &pieces, part->values.data, part->values.shape.size[0]);
    else
        npy_write(&job->task, &part->values, &pieces);
    uint8_t *file = rm_alloc(&job->task, pieces.size, 1);
    if (!file)
        return false;
    for (size_t i = 0, used = 0; i < pieces.count; used += pieces.items[i++].size)
        memcpy(file + used, pieces.items[i].data, pieces.items[i].size);
    job->files[job->file_count++] = (struct api_file){part->name, "", .bytes = {file, pieces.size}};
    return true;
}

static bool set_params(struct api_job *job, const char *params) {
    char *text = rm_format(&job->task, "%s", params);
    if (!text)
        return false;
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_error_t error;
    json_t *given = json_loads(text, 0, &error);
    if (!given)
        return rm_fail(&job->task, RM_INTERNAL, "a test's parameters: %s", error.text);
    job->params = api_check_params(&job->task, api_param_tables(job->operation), given);
    json_decref(given);
    return job->params != NULL;
}

static bool execute(struct api_caller *caller, struct api_job *job) {
    const struct api_operation *operation = job->operation;
    job->format = operation->formats & API_SAFETENSORS ? API_SAFETENSORS : API_JSON;
    job->state = caller->state;
    api_choose_outputs(job);
    if (operation->decode && !operation->decode(job))
        return false;
    if (operation->access != API_CREATE)
        return operation->run(job) && rm_finish(&job->task) && api_encode(job);
    caller->kind = operation->kind;
    caller->state = operation->kind->load(&job->task, &job->entry);
    return caller->state && rm_finish(&job->task);
}

bool api_call(struct api_caller *caller, const char *method, const char *path, const char *params,
              const struct api_array *parts) {
    struct api_file files[MOST_PARTS];
    struct api_job job = {.task = {.worker = caller->task->worker}, .files = files};
    char allowed[64] = "";
    if (!rm_ok(caller->task))
        return false;
    for (size_t i = 0; parts && parts[i].name && i < MOST_PARTS; i++)
        add_part(&job, &parts[i]);
    if (!api_route(&job, method, path, allowed) || !set_params(&job, params) ||
        !execute(caller, &job))
        rm_fail(&job.task, RM_INTERNAL, "%s failed without a reason", path);
    rm_scratch_release(&job.task, NULL);
    rm_task_join(caller->task, &job.task);
    api_bundle_release(&caller->answer);
    caller->answer = job.result;
    job.result = (struct api_bundle){0};
    api_job_release(&job);
    return rm_ok(caller->task);
}

const float *api_answered(struct api_caller *caller, const char *name, size_t count) {
    const struct rm_array *array = api_bundle_find(&caller->answer, name);
    size_t found = array ? rm_shape_count(&array->shape) : 0;
    if (!found || (count && found != count))
        rm_fail(caller->task, RM_TURNED_OFF, "the answer's %s has %zu values", name, found);
    return rm_ok(caller->task) ? rm_array_floats(caller->task, array) : NULL;
}

const char *api_pose_text(struct rm_task *task, const struct rm_mat4 *pose) {
    double p[7];
    rm_mat4_to_pose7(pose, p);
    const char *text = rm_format(task, "[%.12f, %.12f, %.12f, %.12f, %.12f, %.12f, %.12f]", p[0],
                                 p[1], p[2], p[3], p[4], p[5], p[6]);
    return text ? text : "";
}
