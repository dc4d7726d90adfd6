/* An operation for the test server alone, which breaks the rule of compute/runtime/lent.h. */
#include "api/core/job.h"
#include "api/core/registry.h"

static bool copy_last_byte(struct api_job *job) {
    struct rm_bytes file = job->files->lent.size ? job->files->lent : job->files->bytes;
    uint8_t *last = api_add_device_array(job, "last", RM_UINT8, RM_SHAPE(1));
    if (last && file.size)
        *last = file.data[file.size - 1];
    return last;
}

static const struct api_operation operation = {
    .id = "copy_last_byte",
    .method = "POST",
    .path = "/v1/careless",
    .help = "Reads its input and writes its output on the host, wherever they are.",
    .inputs = (const struct api_input[]){{"file", true, .help = "Any."}, {0}},
    .in_place = "file",
    .outputs = (const struct api_output[]){{"last", true, "uint8 [1]."}, {0}},
    .formats = API_SAFETENSORS,
    .run = copy_last_byte,
};

const struct api_module api_careless_module = {
    .operations = (const struct api_operation *const[]){&operation, NULL}};
