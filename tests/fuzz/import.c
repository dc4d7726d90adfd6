/* An export of any kind of resource, loaded onto the device, described and saved again. */
#include "api/core/export.h"
#include "api/core/registry.h"
#include "api/core/request.h"
#include "tests/fuzz/support/device.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void import_as(const struct api_kind *kind, struct rm_bytes bytes) {
    struct api_file file = {"export", "", .bytes = bytes};
    struct api_job job = {.task = {.worker = fuzz_worker(), .host_limit = 256 * RM_MIB},
                          .operation = &(struct api_operation){.kind = kind},
                          .name = "imported",
                          .files = &file,
                          .file_count = 1};
    struct rm_task *task = &job.task;
    void *state = NULL;
    if (api_align(task, &file.bytes) && api_read_export(&job))
        state = kind->load(task, &job.entry);
    if (state && api_describe(&job, state) && kind->save)
        kind->save(task, state, &job.result);
    rm_finish(task);
    if (state)
        kind->destroy(state);
    api_job_release(&job);
    /* Bad input is never the server's fault, and leaves nothing on the device. */
    if (task->error.cause >= RM_DEVICE_FAULT || (!state && rm_ok(task)) || !fuzz_device_is_empty())
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct rm_bytes bytes = {data, size};
    for (size_t i = 0; api_modules[i] && api_is_export(bytes); i++)
        if (api_modules[i]->kind)
            import_as(api_modules[i]->kind, bytes);
    return 0;
}
