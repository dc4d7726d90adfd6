/* X-ray images of a volume. A pixel's value never depends on what is rendered with it. */
#ifndef RM_DRR_RENDER_H
#define RM_DRR_RENDER_H

#include "compute/drr/spectrum.h"
#include "compute/drr/view.h"

/* mu = max(0, mu_water + HU * (mu_water - mu_air) / 1000), and 0 below the threshold. */
struct rm_attenuation {
    double mu_water, mu_air; /* per millimetre; air's is not above water's */
    double threshold_hu;
};

struct rm_drr_settings {
    size_t width, height;
    enum drr_method method;
    enum drr_quantity quantity;
    struct rm_attenuation attenuation;
    struct rm_spectrum spectrum; /* of no energies for a single one */
    double photons;              /* a pixel, unattenuated; 0 for no noise */
    uint64_t seed;
};

struct rm_drr_batch {
    const struct rm_view *views;
    size_t count;
    size_t first_view;         /* the number of views[0] in its job, which keys the noise */
    size_t first_row, rows;    /* 0 rows for all */
    const uint32_t *label_set; /* DRR_LABEL_WORDS of bits, or NULL for every voxel */
    /* Up to DRR_CHANNELS label sets may follow each other, for an image each; 0 counts as 1. The
     * number of the first in its job keys the noise. */
    size_t channels, first_channel;
    bool count_hits;
};

struct rm_drr_images {
    struct rm_buffer *values; /* scratch: float32 [count, channels, rows, width] */
    struct drr_rays *rays;
    uint8_t *channels_of_label;
    uint32_t *tile_hits;
    size_t tiles;
    /* What the kernel was given, for others that carry on from its values. */
    struct drr_exposure exposure;
    struct rm_buffer *energies, *channels;
};

#define RM_DRR_MAX_BATCH 4096
#define RM_DRR_MAX_SLICE_RAYS (1 << 21) /* bounds the memory of a slice's images */

/* The settings as kernels take them. */
struct drr_exposure rm_drr_exposure(const struct rm_device_info *device,
                                    const struct rm_volume *volume,
                                    const struct rm_drr_settings *settings,
                                    const struct rm_drr_batch *batch);

/* Queues the work, for up to RM_DRR_MAX_BATCH views. */
bool rm_drr_render(struct rm_task *task, const struct rm_volume *volume,
                   const struct rm_drr_settings *settings, const struct rm_drr_batch *batch,
                   struct rm_drr_images *images);
/* The rays of one view that met the volume, once the queue is drained. */
size_t rm_drr_hits(const struct rm_drr_images *images, size_t view);
/* Gives back the host memory early, so that a long job stays flat. The queue must be drained. */
void rm_drr_images_free(struct rm_task *task, const struct rm_drr_images *images);

/* What a ray costs, in the steps of compute/runtime/slice.h. */
double rm_drr_ray_steps(const struct rm_volume *volume, const struct rm_drr_settings *settings);
/* A GPU idles between a render's slices, so one with memory to spare takes larger ones. */
size_t rm_drr_most_slice_rays(const struct rm_device_info *device);
/* How many views or poses, of that many rays each, make a slice of a long job: at least 1. */
size_t rm_drr_batch_size(const struct rm_device_info *device, const struct rm_volume *volume,
                         const struct rm_drr_settings *settings, size_t rays_each,
                         size_t most_rays);
/* How many rows of one view make a slice: all of them, unless the view is large. */
size_t rm_drr_band_rows(const struct rm_device_info *device, const struct rm_volume *volume,
                        const struct rm_drr_settings *settings, size_t rays_a_pixel);

/* False if every voxel is transparent. */
bool rm_drr_attenuates(const struct rm_volume *volume, const struct rm_attenuation *attenuation);
/* Bounds on any pixel of any view. */
void rm_drr_value_range(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                        double range[2]);

#endif
