/* The files of a request that adds an observation. */
#ifndef API_HEIGHTMAP_UPLOAD_H
#define API_HEIGHTMAP_UPLOAD_H

#include "api/heightmap/state.h"

enum upload_image { UPLOAD_HEIGHT, UPLOAD_VARIANCE, UPLOAD_X, UPLOAD_Y, UPLOAD_IMAGES };

struct upload {
    struct rm_raster images[UPLOAD_IMAGES]; /* those not sent have no data */
    struct crs systems[UPLOAD_IMAGES];
    bool has_cloud; /* with heights too, for a narrow npy array that could be either */
    struct rm_cloud cloud;
    const char *warning;
    char digest[33]; /* of all that decides the observation, to recognise a repeat */
};

/* Leaves a struct upload in job->decoded. */
bool heightmap_decode_upload(struct api_job *job);
/* Checks it against the map. The source points into the upload. */
bool heightmap_source(struct api_job *job, struct rm_source *source);

#endif
