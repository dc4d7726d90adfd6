#include "compute/realism/steps.h"

#define SLAB_MM 200
#define BLUR_REACH 4 /* standard deviations */

/* Behind a wide slab, scatter over primary is this times the slab's integral. */
static double scatter_strength(const struct rm_drr_settings *settings,
                               const struct rm_spread *spread) {
    const struct rm_spectrum *spectrum = &settings->spectrum;
    if (!spectrum->count)
        return spread->scatter_ratio / (settings->attenuation.mu_water * SLAB_MM);
    double through = 1e-300;
    for (size_t i = 0; i < spectrum->count; i++)
        through += exp(spectrum->energies[i].log_weight -
                       (double)spectrum->energies[i].water_mu * SLAB_MM);
    return spread->scatter_ratio / -log(through);
}

double rm_scatter_bound(const struct rm_drr_settings *settings, const struct rm_spread *spread) {
    return scatter_strength(settings, spread) / M_E;
}

/* For each view and axis, the share of a Gaussian that falls in a cell at each distance. */
static struct rm_buffer *upload_scatter_weights(struct rm_task *task,
                                                const struct rm_rendered *rendered, double width_mm,
                                                int cell_pixels) {
    const struct rm_drr_batch *batch = rendered->batch;
    float(*weights)[REALISM_SCATTER_CELLS] = rm_alloc(task, 2 * batch->count, sizeof *weights);
    struct rm_vec3 center = rm_volume_center(rendered->volume);
    for (size_t i = 0; weights && i < 2 * batch->count; i++) {
        const struct rm_view *view = &batch->views[i / 2];
        struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
        double pixel_mm = fabs(rm_view_pixel(view, center).z) *
                          rm_vec3_length(rm_mat4_column(&world_from_image, (int)(i % 2)));
        double step = cell_pixels * pixel_mm / (width_mm * M_SQRT2);
        for (int cell = 0; cell < REALISM_SCATTER_CELLS; cell++)
            weights[i][cell] = (float)((erfc((cell - 0.5) * step) - erfc((cell + 0.5) * step)) / 2);
    }
    return rm_upload(task, weights, 2 * batch->count, sizeof *weights);
}

static struct realism_cells cells_of(const struct rm_drr_settings *settings) {
    size_t pixels = rm_divide_up(RM_MAX(settings->width, settings->height), REALISM_SCATTER_CELLS);
    return (struct realism_cells){(int32_t)pixels, (int32_t)rm_divide_up(settings->width, pixels),
                                  (int32_t)rm_divide_up(settings->height, pixels)};
}

/* The scattered transmission in each plane's cells. */
static struct rm_buffer *scatter_of(struct rm_task *task, const struct rm_rendered *rendered,
                                    const struct rm_spread *spread, struct realism_cells cells) {
    const struct rm_drr_settings *settings = rendered->settings;
    struct rm_grid grid =
        rm_grid_of_planes((size_t)cells.columns, (size_t)cells.rows, rendered->planes);
    struct rm_buffer *weights =
        upload_scatter_weights(task, rendered, spread->scatter_width_mm, cells.pixels);
    struct rm_buffer *scatter[2] = {rm_floats_of_grid(task, grid), rm_floats_of_grid(task, grid)};
    RM_LAUNCH(task, "realism_scatter_sources", grid, RM_BUFFER(rendered->images->values),
              RM_INT(settings->width), RM_INT(settings->height), RM_VALUE(cells),
              RM_FLOAT(scatter_strength(settings, spread)), RM_BUFFER(scatter[0]));
    for (int axis = 0; axis < 2; axis++)
        RM_LAUNCH(task, "realism_spread_scatter", grid, RM_BUFFER(scatter[axis]),
                  RM_INT(rendered->images->exposure.channels), RM_VALUE(cells), RM_INT(axis),
                  RM_BUFFER(weights), RM_BUFFER(scatter[!axis]));
    return scatter[0];
}

static void blur(struct rm_task *task, const struct rm_rendered *rendered, double sigma) {
    struct rm_grid grid = rm_grid_of_pixels(rendered);
    size_t radius = (size_t)lround(BLUR_REACH * sigma);
    float *weights = rm_alloc(task, radius + 1, sizeof *weights);
    for (size_t i = 0; weights && i <= radius; i++)
        weights[i] = (float)exp(-pow((double)i / sigma, 2) / 2);
    struct rm_buffer *uploaded = rm_upload(task, weights, radius + 1, sizeof *weights);
    struct rm_buffer *values[2] = {rendered->images->values, rm_floats_of_grid(task, grid)};
    for (int axis = 0; axis < 2; axis++)
        RM_LAUNCH_SLICED(task, "realism_blur", grid, rm_at_worst(4.0 * (double)radius),
                         RM_BUFFER(values[axis]), RM_VALUE(rendered->images->exposure),
                         RM_INT(axis), RM_INT(radius), RM_BUFFER(uploaded),
                         RM_BUFFER(values[!axis]));
}

bool rm_detect(struct rm_task *task, const struct rm_rendered *rendered,
               const struct rm_spread *spread) {
    struct realism_cells cells = cells_of(rendered->settings);
    struct rm_buffer *scatter =
        spread->scatter_ratio > 0 ? scatter_of(task, rendered, spread, cells) : NULL;
    RM_LAUNCH(task, "realism_detect", rm_grid_of_pixels(rendered),
              RM_BUFFER(rendered->images->values), RM_VALUE(rendered->images->exposure),
              RM_INT(rendered->batch->label_set != NULL), RM_BUFFER(scatter), RM_VALUE(cells),
              RM_INT(spread->blur_pixels > 0));
    if (spread->blur_pixels > 0)
        blur(task, rendered, spread->blur_pixels);
    return rm_ok(task);
}
