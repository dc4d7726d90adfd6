/* Each calls the system's own function where there is one, and else comes as near as it can. */
#include "deploy/wheel/old_glibc.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define NANOSECONDS INT64_C(1000000000)

#if !__GLIBC_PREREQ(2, 30)
static __typeof__(pthread_cond_clockwait) *system_clockwait;

__attribute__((constructor)) static void find_clockwait(void) {
    system_clockwait = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
}

/* Setting the time of day lengthens or shortens a wait that is under way. */
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *until) {
    if (system_clockwait)
        return system_clockwait(condition, lock, clock, until);
    struct timespec now, day;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &day);
    int64_t part = NANOSECONDS + day.tv_nsec + until->tv_nsec - now.tv_nsec;
    struct timespec end = {day.tv_sec + until->tv_sec - now.tv_sec - 1 + part / NANOSECONDS,
                           part % NANOSECONDS};
    return pthread_cond_timedwait(condition, lock, &end);
}
#endif

#if !__GLIBC_PREREQ(2, 34)
/* A descriptor that another thread opens before the spawn, without O_CLOEXEC, may stay open. */
int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t *actions, int first) {
    __typeof__(posix_spawn_file_actions_addclosefrom_np) *own = dlsym(RTLD_NEXT, __func__);
    if (own)
        return own(actions, first);
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return errno;
    int error = 0;
    for (const struct dirent *entry; !error && (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor >= first)
            error = posix_spawn_file_actions_addclose(actions, descriptor);
    }
    closedir(descriptors);
    return error;
}
#endif
