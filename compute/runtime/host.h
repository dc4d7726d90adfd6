/* What the host allows this process, and what it has for a driver. */
#ifndef RM_HOST_H
#define RM_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* The lowest memory limit of the process's cgroup and those above it, or SIZE_MAX. */
size_t rm_memory_limit(void);
/* The same, from a file like /proc/self/cgroup and a folder like /sys/fs/cgroup. */
size_t rm_cgroup_memory_limit(const char *membership, const char *root);

/* Whether `ld` is on the PATH. PoCL runs it for each kernel that is not in its cache. */
bool rm_find_linker(struct stat *file);

#endif
