#ifndef API_TIFF_H
#define API_TIFF_H

#include "api/bundle.h"

bool tiff_detect(struct rm_bytes bytes);
/* The first band of the first image, [h, w], in the file's own sample type. */
bool tiff_read(struct rm_task *task, struct rm_bytes bytes, struct rm_array *image);
/* A band for each array, all [h, w] of one size. Bands of differing types become float32. */
bool tiff_write(struct rm_task *task, const struct api_array *bands, size_t count,
                struct api_pieces *out);

#endif
