/* The same value as jansson reads, several times sooner. A batch's request has matrices for each
 * image, and jansson takes a quarter as long to read them as a GPU takes to render the image. */
#ifndef API_JSON_READER_H
#define API_JSON_READER_H

#include <jansson.h>

/* As json_loadb for a value of any type, with integers as reals and repeated keys refused. Text
 * that is not plain ASCII without escapes, and any fault, are left to that. `error` may be NULL. */
json_t *json_read(const char *text, size_t size, json_error_t *error);

#endif
