/* A matrix of parameters may come as the string "matrix:COLUMNS:HEX", where HEX is its rows as
 * little-endian float64. Python takes an eighth as long to print a pose as a GPU takes to render
 * it. */
#ifndef API_JSON_MATRICES_H
#define API_JSON_MATRICES_H

#include <jansson.h>

/* Replaces each such string within `container` by its lists of numbers, if it has 3 or 4 rows and
 * columns. Any other stays a string. A value that is not finite becomes one, for a check to refuse.
 */
void json_expand_matrices(json_t *container);

#endif
