/* Back-projection: the transpose of the linear map from a volume's mu to its images' integrals. */
#ifndef RM_GRADIENT_BACKPROJECT_H
#define RM_GRADIENT_BACKPROJECT_H

#include "compute/gradient/tiling.h"

#define RM_BACKPROJECT_PASS_PIXELS (1 << 25) /* on the device at once, unless one view has more */

struct rm_backprojection {
    const struct rm_view *views;
    size_t count;
    const float *images; /* [count, height, width]; only uploaded */
    uint32_t *hits;      /* each view's rays that met the volume, once the queue is drained */
};

/* Uses the volume's grid, and the settings' size and method. Gives scratch: float32 [z, y, x], in
 * millimetres times the images' unit. The same request gives the same bits. */
struct rm_buffer *rm_backproject(struct rm_task *task, const struct rm_volume *volume,
                                 const struct rm_drr_settings *settings,
                                 const struct rm_backprojection *request);

/* How many int32 copies of the volume's layout that takes: on a CPU, one a core if they fit. */
size_t rm_backproject_copies(const struct rm_device_info *device, const struct rm_volume *volume);

#endif
