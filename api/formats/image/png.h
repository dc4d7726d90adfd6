/* Writes PNG. It is read through read_image. */
#ifndef API_PNG_H
#define API_PNG_H

#include "api/core/bundle.h"

#define PNG_SIGNATURE "\x89PNG\r\n\x1A\n"

/* uint8 or uint16; [h, w] or [h, w, 3 or 4]. `summary`, unless it is NULL, goes in a text chunk
 * "Raymill-Summary". */
bool png_write(struct rm_task *task, const struct rm_array *image, const char *summary,
               struct api_pieces *out);

#endif
