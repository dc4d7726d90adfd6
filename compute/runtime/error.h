#ifndef RM_ERROR_H
#define RM_ERROR_H

#include <stdbool.h>

enum rm_cause {
    RM_OK,
    RM_MALFORMED,      /* the input cannot be parsed */
    RM_UNAUTHORIZED,   /* the caller is not known */
    RM_FORBIDDEN,      /* the caller is known, and may not do this */
    RM_NOT_FOUND,      /* no such name */
    RM_WRONG_METHOD,   /* the name exists, but not for this use */
    RM_CONFLICT,       /* at odds with what is stored */
    RM_TOO_LARGE,      /* past a size limit */
    RM_UNKNOWN_FORMAT, /* not a kind of file that is read here */
    RM_INVALID,        /* a wrong value or a damaged file */
    RM_BUSY,           /* too much other work */
    RM_UNAVAILABLE,    /* something needed is out of reach, and nothing was changed */
    RM_FULL,           /* out of host memory, device memory or disk */
    RM_CANCELLED,
    RM_TIMED_OUT,
    RM_DEVICE_FAULT,
    RM_TURNED_OFF,      /* the device is known not to do this job right */
    RM_DAMAGED,         /* stored data is not as it was written */
    RM_OUTCOME_UNKNOWN, /* a write may or may not have been stored */
    RM_UNMET_CONDITION, /* a resource is not at the version that the caller named */
    RM_STALE,           /* a resource moved on during the work, which can be done again */
    RM_INTERNAL,
};

struct rm_error {
    enum rm_cause cause;
    char param[128];  /* the parameter at fault, or empty */
    char detail[768]; /* the cause and the cure, for the user */
};

/* Keeps the first failure: later ones are its consequences. `param` may be NULL. */
void rm_error_set(struct rm_error *error, enum rm_cause cause, const char *param,
                  const char *format, ...) __attribute__((format(printf, 4, 5)));

#endif
