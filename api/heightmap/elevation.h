/* A raster or cloud of heights as its files describe it, before it meets a map. */
#ifndef API_HEIGHTMAP_ELEVATION_H
#define API_HEIGHTMAP_ELEVATION_H

#include "api/core/job.h"
#include "api/formats/geo/sidecars.h"
#include "api/formats/registry.h"

#define ELEVATION_SIDECAR "sidecar"
#define ELEVATION_SIDECAR_INPUT                                                                    \
    {                                                                                              \
        .name = ELEVATION_SIDECAR, .repeated = true,                                               \
        .help = "A companion file of a raster or cloud: " SIDECAR_KINDS                            \
                ". It applies to the file with the same name, or else to the one sent before it."  \
    }

struct elevation {
    const char *what;        /* names it in messages */
    struct rm_raster raster; /* without data for a cloud */
    bool has_cloud;          /* with a raster too, for a narrow array that could be either */
    struct survey survey;
    struct image image; /* that the raster is from, if any */
    struct crs crs;
    double height_unit; /* m, where the file states it; else 0 */
};

/* How to read one: scale, nodata, crs, classes and world_from_sensor. */
extern const struct api_param elevation_params[];

/* Both obey the file's sidecars among the job's parts, and those parameters. `params` is NULL for
 * a raster of other values than heights. */
bool elevation_read_raster(struct api_job *job, const struct api_file *file, const char *what,
                           const json_t *params, struct elevation *elevation);
bool elevation_read_cloud(struct api_job *job, const struct api_file *file, const char *what,
                          const json_t *params, struct elevation *elevation);
/* Either, as the file and the parameters suggest. */
bool elevation_read(struct api_job *job, const struct api_file *file, const char *what,
                    const json_t *params, struct elevation *elevation);

/* Gives its pixels back before the task ends. */
void elevation_release(struct rm_task *task, struct elevation *elevation);

#endif
