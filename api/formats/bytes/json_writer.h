/* The same text as jansson's compact dump, several times sooner. A batch's summary has a matrix for
 * each image, and jansson takes longer to print one than a GPU takes to render a small image. */
#ifndef API_JSON_WRITER_H
#define API_JSON_WRITER_H

#include <jansson.h>

/* The caller frees the text. NULL for no value, or for want of memory. `value` has no cycle. */
char *json_compact_text(const json_t *value, size_t *size);

#endif
