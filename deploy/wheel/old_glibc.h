/* Included before every file of the wheel's build: what raymill calls and glibc 2.28 lacks. */
#ifndef WHEEL_OLD_GLIBC_H
#define WHEEL_OLD_GLIBC_H

#include <pthread.h>
#include <spawn.h>

#if !__GLIBC_PREREQ(2, 35)
#define MADV_POPULATE_READ 22
#endif
#if !__GLIBC_PREREQ(2, 30)
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *until);
#endif
#if !__GLIBC_PREREQ(2, 34)
int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t *actions, int first);
#endif

#endif
