#include "server/jobs/pipeline.h"

#include "api/core/encode.h"
#include "api/core/text.h"
#include "server/queue/scheduler.h"
#include "server/queue/steps.h"
#include "server/state/references.h"
#include "server/state/resource.h"

#include <string.h>

static bool run_stateless(struct job *job) {
    if (!job_decode(job))
        return false;
    size_t device = device_for(job, job->preferred_devices);
    if (references_open(job, device) && worker_acquire(job, device))
        job_run(job);
    worker_release(job);
    references_close(job);
    return rm_ok(&job->api.task);
}

bool pipeline_answer_json(struct job *job) {
    struct rm_task *task = &job->api.task;
    struct rm_bytes text = api_json_bytes(task, job->api.result.summary);
    job->api.media_type = "application/json";
    if (text.data)
        ((uint8_t *)text.data)[text.size] = '\n';
    return api_pieces_add(task, &job->api.body, text.data, text.size + 1);
}

struct header_text {
    char bytes[4000]; /* proxies refuse headers over 8 kB */
    size_t size;
};

static int add_to_header(const char *piece, size_t size, void *context) {
    struct header_text *text = context;
    if (size > sizeof text->bytes - text->size)
        return -1;
    memcpy(text->bytes + text->size, piece, size);
    text->size += size;
    return 0;
}

/* It stops at the first piece that does not fit, so a vast summary costs no more than a short one.
 */
static bool fits_header(const json_t *summary, struct header_text *text) {
    text->size = 0;
    return !json_dump_callback(summary, add_to_header, text, JSON_COMPACT | JSON_ENSURE_ASCII);
}

/* A long summary keeps only what its picture cannot do without. */
static void make_summary_header(struct job *job) {
    static const char *const essential[] = {"scale",       "offset",    "nodata",
                                            "verdict",     "converged", "world_from_volume",
                                            "uncertainty", "warnings"};
    struct header_text text;
    const json_t *summary = job->api.result.summary;
    bool fits = fits_header(summary, &text);
    if (summary && !fits) {
        json_t *brief = json_pack("{s:b}", "abridged", true);
        for (size_t i = 0; i < RM_COUNT(essential); i++)
            json_object_set_new(brief, essential[i],
                                json_deep_copy(json_object_get(summary, essential[i])));
        json_t *warnings = json_object_get(brief, "warnings");
        while (!(fits = fits_header(brief, &text)) &&
               json_array_remove(warnings, json_array_size(warnings) - 1) == 0)
            continue;
        json_decref(brief);
    }
    if (fits)
        job->summary_header = rm_format(&job->api.task, "%.*s", (int)text.size, text.bytes);
}

/* For a write that is done but could not be encoded: an error would tell the client that nothing
 * has changed. This takes no memory. */
static void answer_briefly(struct api_job *api) {
    static const char text[] =
        "{\"warnings\":[\"this is done, but the server had no memory for its usual answer\"]}\n";
    static struct rm_bytes piece = {(const uint8_t *)text, sizeof text - 1};
    rm_take_error(&api->task);
    api->body = (struct api_pieces){.items = &piece, .count = 1, .size = piece.size};
    api->media_type = "application/json";
}

bool pipeline_execute(struct job *job) {
    static bool (*const verbs[])(struct job * job) = {
        [API_STATELESS] = run_stateless, [API_READ] = resource_read,
        [API_CHANGE] = resource_change,  [API_CREATE] = resource_create,
        [API_REMOVE] = resource_remove,  [API_ENUMERATE] = resource_list,
        [API_EXPORT] = resource_export};
    enum api_access access = job->api.operation->access;
    if (job->state != JOB_DONE_BEFORE && !verbs[access](job))
        return false;
    /* If the server crashes before a tracked write's end is stored, only the mark that it left on
     * the resource shows that it happened. A later write could erase the mark, so the name stays
     * locked until then. */
    if (!job_is_tracked(job) || !job_writes(job))
        resource_leave(job);
    double start = rm_now_seconds();
    if (access == API_ENUMERATE)
        pipeline_answer_json(job);
    else if (job->api.status != 204 && job->api.status != 304 && !job->api.body.count)
        job_step(job, api_encode);
    if (job->api.format != API_SAFETENSORS && job->api.format != API_JSON)
        make_summary_header(job);
    if (!rm_ok(&job->api.task) && job_writes(job))
        answer_briefly(&job->api);
    job->seconds[PHASE_ENCODE] += rm_now_seconds() - start;
    return rm_ok(&job->api.task);
}

void pipeline_timing(const struct job *job, char text[160]) {
    const double *seconds = job->seconds;
    if (job->stored_timing) {
        snprintf(text, 160, "%s", job->stored_timing);
        return;
    }
    snprintf(text, 160,
             "decode;dur=%.3f, queue;dur=%.3f, run;dur=%.3f, store;dur=%.3f, encode;dur=%.3f",
             1e3 * seconds[PHASE_DECODE], 1e3 * seconds[PHASE_QUEUE], 1e3 * seconds[PHASE_RUN],
             1e3 * seconds[PHASE_STORE], 1e3 * seconds[PHASE_ENCODE]);
}
