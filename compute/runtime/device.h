/* Devices and their workers. A worker is a command queue with its own kernel objects; a task holds
 * one while it is on the device. Everything here is safe to call from any thread. */
#ifndef RM_DEVICE_H
#define RM_DEVICE_H

#include "compute/runtime/task.h"

#define RM_MAX_DEVICES 16
#define RM_POCL_PLATFORM "Portable Computing Language"

struct rm_device;
struct rm_worker;

/* The sizes of work that suit a device. Steps are as in slice.h. */
struct rm_device_profile {
    double slice_steps;         /* a few milliseconds on a GPU, and a few tens on a CPU */
    double longest_slice_steps; /* if every item takes its worst */
    size_t workspace_bytes;     /* that a job works through at once */
    size_t pool_bytes;          /* of free buffers, kept for reuse */
};

struct rm_device_info {
    size_t number; /* among all of the host's devices */
    char name[256], vendor[128], driver[128];
    char uuid[37]; /* as 8-4-4-4-12 hexadecimal digits; empty if the driver gives none */
    bool is_gpu;
    bool needs_linker;   /* its driver is PoCL, which runs `ld` */
    bool imports_memory; /* rm_borrow_device can work */
    /* Selects the kernels and launch shapes made for GPUs; kernels see it as RM_GPU (0 or 1).
     * RAYMILL_KERNELS=gpu sets it on a CPU too, so that tests reach those kernels anywhere. */
    bool gpu_shaped;
    unsigned compute_units;
    size_t max_group_size, local_bytes, max_buffer_bytes;
    size_t budget_bytes; /* all that this process may allocate there */
    struct rm_device_profile profile;
};

struct rm_device_profile rm_device_profile_of(const struct rm_device_info *info);

struct rm_device_usage {
    size_t used_bytes;   /* resident state and running jobs */
    size_t pooled_bytes; /* free, kept for reuse */
    size_t peak_bytes;   /* of used_bytes, since the last reset */
};

/* `choice` is auto, gpu, cpu or a list of indices such as "0,2". A budget of 0 is most of each
 * device's memory. Returns how many were opened; 0 with the task failed. */
size_t rm_devices_open(struct rm_task *task, const char *choice, size_t budget_bytes,
                       struct rm_device *devices[RM_MAX_DEVICES]);
void rm_device_close(struct rm_device *device);
/* How this program's users raise the budget, to end an error's "send less, or ...". Set it before
 * any task runs. The string must last. */
void rm_set_budget_advice(const char *advice);

const struct rm_device_info *rm_device_info(const struct rm_device *device);
/* Of the device that the task is on. */
const struct rm_device_info *rm_task_device(const struct rm_task *task);
bool rm_device_has_extension(const struct rm_device *device, const char *name);
/* A hash of the device, its driver with its settings and linker, the build options, and every
 * kernel's source. */
uint64_t rm_device_fingerprint(const struct rm_device *device);

struct rm_device_usage rm_device_usage(struct rm_device *device, bool reset_peak);
/* Frees the pooled buffers and staging memory that nobody holds. */
void rm_device_trim(struct rm_device *device);
/* Asked to free resident buffers when the budget is short for that task; false if it has none. */
typedef bool rm_reclaim(struct rm_task *task, void *context);
void rm_device_set_reclaim(struct rm_device *device, rm_reclaim *reclaim, void *context);

/* A profiled worker waits for each launch and transfer, and keeps its device time. */
struct rm_worker *rm_worker_open(struct rm_task *task, struct rm_device *device, bool profiled);
void rm_worker_close(struct rm_worker *worker);

struct rm_timing {
    const char *name; /* a kernel, or "(write)", "(read)", "(fill)", "(copy)" */
    size_t calls;
    double seconds;
};
/* Copies out and clears a profiled worker's timings. Returns their number. */
size_t rm_worker_take_timings(struct rm_worker *worker, struct rm_timing *timings, size_t capacity);

/* Whether the driver runs a kernel that it has not compiled under this set-up before. Those that it
 * has may come from its cache, long after its compiler broke. */
bool rm_compiler_works(struct rm_task *task);
/* Whether the task's device still does what it is asked: false means it is lost. */
bool rm_device_answers(struct rm_task *task);

#endif
