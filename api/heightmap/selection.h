/* Reads that take only some of a map's observations, or only every so many cells. */
#ifndef API_HEIGHTMAP_SELECTION_H
#define API_HEIGHTMAP_SELECTION_H

#include "api/heightmap/state.h"

extern const struct api_param heightmap_selection_params[];

/* One flag for each observation: whether the parameter lists its id. NULL on failure. */
bool *heightmap_listed(struct api_job *job, const char *param);

/* A view of the map under `without` and `stride`, in the task's memory. `cells` become the view's.
 */
bool heightmap_select(struct api_job *job, struct hm_rect *cells, struct rm_heightmap *view);

/* The heights of the one that `observation` names, under `stride`, for some of the map's cells. */
float *heightmap_observed(struct api_job *job, struct hm_rect cells);

#endif
