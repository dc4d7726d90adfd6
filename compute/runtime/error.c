#include "compute/runtime/error.h"

#include <stdarg.h>
#include <stdio.h>

void rm_error_set(struct rm_error *error, enum rm_cause cause, const char *param,
                  const char *format, ...) {
    if (error->cause != RM_OK)
        return;
    error->cause = cause;
    snprintf(error->param, sizeof error->param, "%s", param ? param : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
}
