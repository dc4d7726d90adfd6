/* A heightmap as a resource, and its stored form.
 *
 * A creation or a snapshot has "version", "map", "crs" and "observations" in its summary. The
 * arrays "depths" and "variances" hold the images of those observations, one after another, already
 * on the map's grid: replay never resamples. A change has "observations" and their arrays to add,
 * "remove" with an id, or "moved". */
#ifndef API_HEIGHTMAP_STATE_H
#define API_HEIGHTMAP_STATE_H

#include "api/core/job.h"
#include "api/formats/geo/geotiff.h"

#define HEIGHTMAP_ABSENT SIZE_MAX

struct heightmap_state {
    struct rm_heightmap map;
    json_t *settings; /* checked against heightmap_grid_params */
    struct crs crs;
    json_t *records; /* one for each of the map's observations, in the same order */
    json_t *serials; /* by id, a number that rises in that order */
    json_int_t next_serial;
};

extern const struct api_kind heightmap_kind;
extern const struct api_param heightmap_grid_params[];
extern const struct api_operation heightmap_create, heightmap_move;
extern const struct api_operation heightmap_add, heightmap_subtract, heightmap_list, heightmap_show;
extern const struct api_operation heightmap_estimate, heightmap_occupancy,
    heightmap_occupancy_with_prior;
extern const struct api_operation heightmap_change, heightmap_change_to_file, heightmap_web_tile;
extern const struct api_known_answer heightmap_known_answer;

/* Checks that the settings make a whole grid. */
bool heightmap_grid(struct rm_task *task, const json_t *settings, struct rm_heightmap_grid *grid);
/* Along x and y; 1 unless the settings give it. */
void heightmap_cell_size(const json_t *settings, double size[2]);
/* The value that marks holes in a GeoTIFF: NaN and false if the settings name none. */
bool heightmap_nodata(const json_t *settings, double *nodata);
/* origin, width, height, cell_size, bounds and crs of some cells, in a new object. */
json_t *heightmap_describe_cells(const struct heightmap_state *state, struct hm_rect cells);
json_t *heightmap_bounds(const struct rm_heightmap_grid *grid, struct hm_rect cells);
/* Adds every key of `values` to the job's summary, and takes the reference. */
bool heightmap_report(struct api_job *job, json_t *values);

size_t heightmap_find(const struct heightmap_state *state, const char *id);
/* Makes it the newest, in place of any with its id; the oldest may fall out of the window. */
bool heightmap_insert(struct rm_task *task, struct heightmap_state *state, const json_t *record,
                      struct rm_observation *observation);
void heightmap_erase(struct rm_task *task, struct heightmap_state *state, size_t index);
/* Puts the observations from the first-th on into a bundle. */
bool heightmap_save_observations(struct rm_task *task, const struct heightmap_state *state,
                                 size_t first, struct api_bundle *saved);

#endif
