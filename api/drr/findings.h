/* A registration's result, in JSON and in words. */
#ifndef API_DRR_FINDINGS_H
#define API_DRR_FINDINGS_H

#include "api/drr/study.h"

/* A new object with the pose, the corrected views, the verdict, its reasons and the evidence. */
json_t *drr_describe_registration(struct api_job *job, const struct drr_xrays *xrays,
                                  const struct rm_registration *result);

#endif
