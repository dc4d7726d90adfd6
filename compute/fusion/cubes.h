#ifndef RM_FUSION_CUBES_H
#define RM_FUSION_CUBES_H

#include "kernels/fusion/map_types.h"

#define RM_CUBE_CASES 256

/* The triangles of marching cubes, by case: a bit for each corner behind the surface. Seen from the
 * front they wind anticlockwise. */
const struct fusion_cube *rm_cubes(void);

#endif
