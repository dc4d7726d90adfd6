/* Rows that call compute/ directly: a timed pass, its check, then a pass on a profiled worker. */
#include "bench/harness/harness.h"
#include "compute/runtime/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_KERNELS = 64, PROFILED_CALLS = 20 };

struct profile {
    struct rm_timing kernels[MOST_KERNELS];
    size_t count;
};

/* Leaves the task holding the call's results. Returns the call's seconds. */
static double call_once(struct rm_task *task, const struct bench_engine *engine, size_t index) {
    rm_task_release(task);
    if (engine->prepare && !engine->prepare(task, index, engine->row.context))
        return rm_fail(task, RM_INTERNAL, "preparing call %zu failed", index);
    rm_finish(task);
    rm_worker_take_timings(task->worker, NULL, 0);
    double start = rm_now_seconds();
    if (!engine->call(task, index, engine->row.context) || !rm_finish(task))
        return rm_fail(task, RM_INTERNAL, "call %zu failed", index);
    return rm_now_seconds() - start;
}

static void gather(struct profile *profile, struct rm_worker *worker) {
    struct rm_timing taken[MOST_KERNELS];
    size_t count = rm_worker_take_timings(worker, taken, MOST_KERNELS);
    for (size_t i = 0; i < count; i++) {
        size_t at = 0;
        while (at < profile->count && strcmp(profile->kernels[at].name, taken[i].name) != 0)
            at++;
        if (at == MOST_KERNELS)
            continue;
        profile->count = RM_MAX(profile->count, at + 1);
        profile->kernels[at].name = taken[i].name;
        profile->kernels[at].calls += taken[i].calls;
        profile->kernels[at].seconds += taken[i].seconds;
    }
}

static int slowest_first(const void *a, const void *b) {
    const struct rm_timing *left = a, *right = b;
    return (left->seconds < right->seconds) - (left->seconds > right->seconds);
}

/* Each kernel's mean device time for an item, and its launches in a call. */
static json_t *profile_kernels(struct rm_task *task, const struct bench_engine *engine,
                               const struct pass *timed) {
    struct profile profile = {0};
    size_t first = timed->exact ? 0 : timed->index;
    size_t calls = timed->exact ? timed->exact : RM_MIN(timed->count / 4 + 1, PROFILED_CALLS);
    for (size_t i = 0; i < calls && rm_ok(task); i++) {
        call_once(task, engine, first + i);
        gather(&profile, task->worker);
    }
    qsort(profile.kernels, profile.count, sizeof profile.kernels[0], slowest_first);
    double items = (double)(calls * RM_MAX(engine->row.items, 1));
    json_t *kernels = json_array();
    for (const struct rm_timing *at = profile.kernels; at < profile.kernels + profile.count; at++)
        json_array_append_new(kernels, json_pack("{ss sf sf}", "name", at->name, "ms",
                                                 1e3 * at->seconds / items, "launches",
                                                 (double)at->calls / (double)calls));
    return kernels;
}

bool bench_engine(struct bench *bench, const struct bench_engine *engine) {
    if (!bench_selects(bench, engine->row.name, "engine"))
        return true;
    struct pass pass = pass_begin(bench, &engine->row, NULL);
    if (!rm_finish(&bench->task))
        return false;
    struct rm_task task = {.worker = bench->worker};
    rm_device_trim(bench->device);
    for (bool more = true, was_warm = false; more;) {
        /* After the warm-up, so that the compiler's memory is not counted. */
        if (pass.warm && !was_warm) {
            resident_peak_reset(getpid());
            rm_device_usage(bench->device, true);
            was_warm = true;
        }
        double seconds = call_once(&task, engine, pass.index);
        more = rm_ok(&task) && pass_record(&pass, seconds);
    }
    json_t *row = row_new(&engine->row, "engine", &pass);
    row_set(row, "host_bytes", resident_peak_bytes(getpid()));
    row_set(row, "device_bytes", (double)rm_device_usage(bench->device, false).peak_bytes);
    if (rm_ok(&task) && !(engine->check && engine->check(&task, engine->row.context)))
        (void)rm_fail(&task, RM_INTERNAL, "the result did not pass its check");
    rm_task_release(&task);

    task.worker = bench->profiled_worker;
    if (rm_ok(&task))
        json_object_set_new(row, "kernels", profile_kernels(&task, engine, &pass));
    rm_task_release(&task);
    return row_finish(bench, row, &task);
}
