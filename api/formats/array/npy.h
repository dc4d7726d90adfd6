#ifndef API_NPY_H
#define API_NPY_H

#include "api/core/bundle.h"

bool npy_detect(struct rm_bytes bytes);
/* A view of the file where it can be; big-endian and Fortran-ordered arrays are copied. */
bool npy_read(struct rm_task *task, struct rm_bytes bytes, struct rm_array *array);
/* The array that `values` hold as they are, by a header that lies apart from them. False, with the
 * task unharmed, if anything is amiss or they would have to be copied. It reads no value. */
bool npy_view(struct rm_bytes header, struct rm_bytes values, struct rm_array *array);

#define NPY_MAX_FIELDS 64

/* A structured array. `fields` has those that hold one number. */
struct npy_records {
    struct rm_shape shape;
    const uint8_t *data; /* in the file */
    size_t stride, count;
    bool big_endian;
    struct npy_field {
        struct rm_bytes name;
        size_t offset;
        enum rm_dtype dtype;
    } fields[NPY_MAX_FIELDS];
};
bool npy_has_fields(struct rm_bytes bytes);
bool npy_read_records(struct rm_task *task, struct rm_bytes bytes, struct npy_records *records);

bool npy_write(struct rm_task *task, const struct rm_array *array, struct api_pieces *out);

#endif
