#ifndef API_NPY_H
#define API_NPY_H

#include "api/core/bundle.h"

bool npy_detect(struct rm_bytes bytes);
/* A view of the file where it can be; big-endian and Fortran-ordered arrays are copied. */
bool npy_read(struct rm_task *task, struct rm_bytes bytes, struct rm_array *array);
/* The array that `values` hold as they are, by a header that lies apart from them. False, with the
 * task unharmed, if anything is amiss or they would have to be copied. It reads no value. */
bool npy_view(struct rm_bytes header, struct rm_bytes values, struct rm_array *array);
bool npy_write(struct rm_task *task, const struct rm_array *array, struct api_pieces *out);

#endif
