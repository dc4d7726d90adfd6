/* The steps of rm_realism_render. Each works on a batch that has been rendered, and leaves its
 * result in images->values. */
#ifndef RM_REALISM_STEPS_H
#define RM_REALISM_STEPS_H

#include "compute/realism/realism.h"
#include "compute/runtime/slice.h"

struct rm_rendered {
    const struct rm_volume *volume;
    const struct rm_drr_settings *settings;
    const struct rm_drr_batch *batch;
    struct rm_drr_images *images;
    size_t planes; /* one for each view and channel */
};

static inline struct rm_grid rm_grid_of_planes(size_t width, size_t rows, size_t planes) {
    return rm_grid3(width, rows, planes, 8, 8);
}

static inline struct rm_grid rm_grid_of_pixels(const struct rm_rendered *rendered) {
    return rm_grid_of_planes(rendered->settings->width, (size_t)rendered->images->exposure.rows,
                             rendered->planes);
}

/* Scratch with a float for each item. */
static inline struct rm_buffer *rm_floats_of_grid(struct rm_task *task, struct rm_grid grid) {
    return rm_scratch(task, grid.items[0] * grid.items[1] * grid.items[2], sizeof(float));
}

/* matter.c: from the tissue's sums to integrals. */
bool rm_add_matter(struct rm_task *task, const struct rm_rendered *rendered,
                   const struct rm_matter *matter);
/* No ray gains more than this from the matter. */
double rm_matter_bound(const struct rm_volume *volume, const struct rm_spectrum *spectrum,
                       const struct rm_matter *matter);

/* detector.c: from integrals to the settings' quantity. */
bool rm_detect(struct rm_task *task, const struct rm_rendered *rendered,
               const struct rm_spread *spread);
/* No pixel gains more transmission than this from scatter. */
double rm_scatter_bound(const struct rm_drr_settings *settings, const struct rm_spread *spread);

#endif
