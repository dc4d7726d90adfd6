/* What the files of the drive binding share. */
#ifndef API_DRIVE_INTERNAL_H
#define API_DRIVE_INTERNAL_H

#include "api/drive/drive.h"

extern const struct api_operation drive_create, drive_add_sweeps, drive_list_sweeps,
    drive_add_photos, drive_list_photos;

/* state.c: logs the sweeps and photos of `added`, whose blobs are kept, and appends them. */
bool drive_append(struct api_job *job, const struct drive *added);

/* stored.c: a sweep's blob. `points` is float32 [n, 3 or 4], and `times` is NULL or has each one's
 * seconds from the sweep's time. */
bool drive_pack_sweep(struct rm_task *task, struct rm_array points, const float *times,
                      const struct cloud_fields *fields, struct rm_bytes *blob);

#endif
