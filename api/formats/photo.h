#ifndef API_PHOTO_H
#define API_PHOTO_H

#include "api/bundle.h"

/* A JPEG, PNG or uint8 npy picture as uint8 [h, w, 3]. Without `with_pixels` only the shape is
 * read. `what` names the file in errors. */
bool photo_read(struct rm_task *task, struct rm_bytes bytes, const char *what, bool with_pixels,
                struct rm_array *rgb);

#endif
