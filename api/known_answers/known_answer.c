#include "api/known_answers/known_answer.h"

#include "api/core/registry.h"
#include "compute/runtime/device.h"

#include <pthread.h>

static const struct api_known_answer *tests[API_MAX_KNOWN_ANSWERS + 1];

static size_t place_of(const struct api_known_answer *test) {
    size_t place = 0;
    while (place < API_MAX_KNOWN_ANSWERS - 1 && tests[place] && tests[place] != test)
        place++;
    return place;
}

static void gather(void) {
    for (const struct api_module *const *module = api_modules; *module; module++)
        if ((*module)->known_answer)
            tests[place_of((*module)->known_answer)] = (*module)->known_answer;
    for (const struct api_operation *const *operation = api_operations(); *operation; operation++)
        for (size_t i = 0; (*operation)->known_answers && (*operation)->known_answers[i]; i++)
            tests[place_of((*operation)->known_answers[i])] = (*operation)->known_answers[i];
}

const struct api_known_answer *const *api_known_answers(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, gather);
    return tests;
}

static unsigned bit_of(const struct api_known_answer *test, const struct api_job *job) {
    return test && (!test->is_needed || test->is_needed(job)) ? 1U << place_of(test) : 0;
}

static bool belongs_to(const struct api_operation *operation, const struct api_module *module) {
    if (operation->kind)
        return operation->kind == module->kind;
    for (size_t i = 0; module->operations[i]; i++)
        if (module->operations[i] == operation)
            return true;
    return false;
}

unsigned api_known_answers_for(const struct api_job *job) {
    const struct api_operation *operation = job->operation;
    unsigned bits = 0;
    api_known_answers();
    for (size_t i = 0; operation->known_answers && operation->known_answers[i]; i++)
        bits |= bit_of(operation->known_answers[i], job);
    for (const struct api_module *const *module = api_modules; *module; module++)
        bits |= belongs_to(operation, *module) ? bit_of((*module)->known_answer, job) : 0;
    return bits;
}

bool api_check_extensions(struct rm_task *task, const struct rm_device *device,
                          const struct api_known_answer *test) {
    for (const char *const *name = test->extensions; name && *name; name++)
        if (!rm_device_has_extension(device, *name))
            return rm_fail(task, RM_TURNED_OFF, "the driver lacks the extension %s", *name);
    return true;
}

bool api_expect(struct rm_task *task, const char *what, double value, double right,
                double tolerance) {
    return fabs(value - right) <= tolerance
               ? rm_ok(task)
               : rm_fail(task, RM_TURNED_OFF, "%s is %.6g, and should be %.6g", what, value, right);
}

/* Every job narrows its images with the kernels of kernels/common. */
static bool check_narrowing(struct rm_task *task, enum rm_dtype dtype) {
    enum { COUNT = 700 };
    float *values = rm_alloc(task, COUNT, sizeof *values);
    uint16_t *narrowed = rm_alloc_zeroed(task, COUNT, sizeof *narrowed);
    if (!narrowed)
        return false;
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)(i * 37 % COUNT - 200) / 4;
    struct rm_image_sink sink = {narrowed, dtype, .scale = 0};
    rm_read_image(task, rm_upload(task, values, COUNT, sizeof *values), COUNT, &sink, 0);
    rm_finish(task);
    for (int i = 0; i < COUNT && rm_ok(task); i++) {
        double stored = rm_dtype_load(dtype, &narrowed[i]);
        api_expect(task, "a value in 16 bits",
                   dtype == RM_UINT16 ? stored * sink.scale + sink.offset : stored, values[i],
                   0.002);
    }
    return rm_ok(task);
}

bool api_check_known_answer(struct rm_task *task, const struct api_known_answer *test) {
    struct api_caller caller = {.task = task};
    if (check_narrowing(task, RM_FLOAT16) && check_narrowing(task, RM_UINT16))
        test->check(&caller);
    rm_finish(task);
    api_bundle_release(&caller.answer);
    if (caller.state)
        caller.kind->destroy(caller.state);
    rm_task_release(task);
    return rm_ok(task);
}

struct api_crossing api_cross_box(struct rm_vec3 start, struct rm_vec3 direction,
                                  const double low[3], const double high[3]) {
    const double from[3] = {start.x, start.y, start.z};
    const double along[3] = {direction.x, direction.y, direction.z};
    struct api_crossing crossing = {-INFINITY, INFINITY};
    for (int axis = 0; axis < 3; axis++) {
        double to_low = (low[axis] - from[axis]) / along[axis];
        double to_high = (high[axis] - from[axis]) / along[axis];
        crossing.enter = fmax(crossing.enter, fmin(to_low, to_high));
        crossing.leave = fmin(crossing.leave, fmax(to_low, to_high));
    }
    return crossing;
}
