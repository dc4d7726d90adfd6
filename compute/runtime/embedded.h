#ifndef RM_EMBEDDED_H
#define RM_EMBEDDED_H

#include <stddef.h>

/* A file built into the binary. Its text ends with a NUL; a table ends with a NULL name. */
struct rm_embedded {
    const char *name;
    const char *text;
    size_t size;
};

extern const struct rm_embedded rm_kernel_sources[]; /* a program for each folder of kernels/ */

#endif
