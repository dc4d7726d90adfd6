/* Known-answer tests. A driver can compile a kernel wrongly and report nothing, so a job is served
 * from a device only after it has given the right answer there, for a small scene whose answer
 * follows from its geometry. A test's time goes to compiling, and the first request waits for it:
 * it covers the job's usual kernels, and those that some driver is known to get wrong. */
#ifndef API_KNOWN_ANSWER_H
#define API_KNOWN_ANSWER_H

#include "api/core/job.h"

#define API_MAX_KNOWN_ANSWERS 16

/* Calls operations as a server would, on one resource and with no store. */
struct api_caller {
    struct rm_task *task;
    const struct api_kind *kind;
    void *state;
    struct api_bundle answer; /* of the last call */
};

struct api_known_answer {
    const char *job;
    const char *const *extensions; /* that its kernels need, from API_CHOICES; may be NULL */
    bool (*check)(struct api_caller *caller);
    /* Optional, for kernels that only some of an operation's requests run. */
    bool (*is_needed)(const struct api_job *job);
};

/* Those of every module and operation. Ends with NULL. */
const struct api_known_answer *const *api_known_answers(void);
/* A bit for each of those that must pass before the job runs. */
unsigned api_known_answers_for(const struct api_job *job);

/* Both fail the task with the reason. The first runs no kernel. */
bool api_check_extensions(struct rm_task *task, const struct rm_device *device,
                          const struct api_known_answer *test);
bool api_check_known_answer(struct rm_task *task, const struct api_known_answer *test);

/* For the tests themselves. */

#define API_PARTS(...) ((const struct api_array[]){__VA_ARGS__, {0}})
/* `params` is a JSON object with ' for ", and `parts` may be NULL; each is sent as npy, but a
 * row of uint8 as the file that it holds. */
bool api_call(struct api_caller *caller, const char *method, const char *path, const char *params,
              const struct api_array *parts);
/* An array of the last answer, which must have that many values, or any number for 0. */
const float *api_answered(struct api_caller *caller, const char *name, size_t count);
/* Fails, naming `what`, unless the value is within the tolerance. NaN never is. */
bool api_expect(struct rm_task *task, const char *what, double value, double right,
                double tolerance);

/* A pose as JSON, in the task's memory; empty if the task has failed. */
const char *api_pose_text(struct rm_task *task, const struct rm_mat4 *pose);

/* Where a ray enters and leaves a box, in lengths of `direction`. It misses if they cross. */
struct api_crossing {
    double enter, leave;
};
struct api_crossing api_cross_box(struct rm_vec3 start, struct rm_vec3 direction,
                                  const double low[3], const double high[3]);

#endif
