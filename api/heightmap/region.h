/* The part of a map that a read's `bounds` picks. */
#ifndef API_HEIGHTMAP_REGION_H
#define API_HEIGHTMAP_REGION_H

#include "api/heightmap/state.h"

extern const struct api_param heightmap_region_params[];

/* Every cell that the bounds touch; none if they miss the map. */
struct hm_rect heightmap_region(const struct api_job *job);
/* The same, but fails if there is none. It describes them in the summary, and says why they are
 * empty if they will be. */
bool heightmap_report_region(struct api_job *job, struct hm_rect *cells);

/* A cell's sides on the ground at the map's middle, in the map's unit of height. */
void heightmap_measure_cell(struct api_job *job, double sides[2]);
/* The same for each row of some cells, or NULL if the map's rows are all alike. */
const float *heightmap_measure_rows(struct api_job *job, struct hm_rect cells);

/* Adds an output whose values are on the host. */
bool heightmap_add_image(struct api_job *job, const char *name, size_t width, size_t height,
                         const float *values);

#endif
