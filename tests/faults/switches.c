/* Linked into a raymilld for tests, with ld's --wrap. The test sets these switches in a file that
 * both map, named by FAULT_SWITCHES. The shipped program has none of this. */
#include "server/queue/test_child.h"

#include <CL/cl.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* What is counted: the runtime's seam and the OpenCL calls beside it; or every malloc and calloc of
 * our own and of jansson; or the store's writes, of which the chosen one never begins; or the waits
 * for the device, or the savings of a scene, of which the chosen one is held until the switch is
 * changed. */
enum steps { NO_STEPS, SEAM_STEPS, HEAP_STEPS, STALLED_WRITES, HELD_WAITS, HELD_SAVINGS };

static struct { atomic_int counted, steps_left, lasting, device_lost; } * switches;

__attribute__((constructor)) static void map_switches(int argc, char **argv) {
    /* A child that tests the device has switches of its own, which stay off. */
    if (argc > 1 && !strcmp(argv[1], TEST_CHILD_ARGUMENT)) {
        static __typeof__(*switches) unset;
        switches = &unset;
        return;
    }
    const char *path = getenv("FAULT_SWITCHES");
    int file = path ? open(path, O_RDWR) : -1;
    switches = mmap(NULL, sizeof *switches, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (switches == MAP_FAILED)
        abort();
    close(file);
}

static bool fails(enum steps kind) {
    if (switches->counted != (int)kind)
        return false;
    int left = atomic_fetch_sub(&switches->steps_left, 1) - 1;
    return left == 0 || (left < 0 && switches->lasting);
}

static void hold_if_chosen(enum steps kind) {
    for (bool chosen = fails(kind); chosen && switches->counted == (int)kind;)
        usleep(1000);
}

#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

WRAP(bool, rm_fault, void) {
    return fails(SEAM_STEPS);
}

WRAP(void *, database_write, void *task, void *database) {
    if (fails(STALLED_WRITES))
        for (;;)
            pause();
    return real_database_write(task, database);
}

WRAP(void *, database_delete, void *task, void *database) {
    if (fails(STALLED_WRITES))
        for (;;)
            pause();
    return real_database_delete(task, database);
}

WRAP(bool, fusion_save_history, void *task, const void *scene, void *contents) {
    hold_if_chosen(HELD_SAVINGS);
    return real_fusion_save_history(task, scene, contents);
}

WRAP(void *, malloc, size_t size) {
    return fails(HEAP_STEPS) ? NULL : real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return fails(HEAP_STEPS) ? NULL : real_calloc(count, size);
}

WRAP(cl_mem, clCreateBuffer, cl_context context, cl_mem_flags flags, size_t size, void *host,
     cl_int *status) {
    if (!status || !fails(SEAM_STEPS))
        return real_clCreateBuffer(context, flags, size, host, status);
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}

WRAP(cl_kernel, clCreateKernel, cl_program program, const char *name, cl_int *status) {
    if (!fails(SEAM_STEPS))
        return real_clCreateKernel(program, name, status);
    *status = CL_OUT_OF_HOST_MEMORY;
    return NULL;
}

/* A kernel's arguments all fail alike, so only its first is counted. */
WRAP(cl_int, clSetKernelArg, cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return index == 0 && fails(SEAM_STEPS) ? CL_OUT_OF_RESOURCES
                                           : real_clSetKernelArg(kernel, index, size, value);
}

WRAP(cl_int, clFinish, cl_command_queue queue) {
    hold_if_chosen(HELD_WAITS);
    cl_int status = real_clFinish(queue);
    return switches->device_lost ? CL_INVALID_COMMAND_QUEUE : status;
}
