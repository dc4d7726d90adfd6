#include "compute/drr/render.h"

#include "compute/runtime/slice.h"

#define SLAB_STEPS 0.1
#define RAYS_TO_FILL_A_UNIT 4000
#define SETUP_SLABS 32 /* what a ray costs before its first slab */

static double missed_hu(const struct rm_volume *volume) {
    return fmin(volume->lowest_hu, -1000);
}

/* Kernels factor this out of their sums, so it stops short of 0, by less than float32 can tell. */
static double mu_per_hu(const struct rm_attenuation *attenuation) {
    return fmax(attenuation->mu_water - attenuation->mu_air, 1e-10 * attenuation->mu_water) / 1000;
}

/* Few rays cannot fill a GPU, so each is split. The split follows the image's size alone, since
 * it changes the order of the sum. */
static int log_parts_of_ray(const struct rm_device_info *device, size_t pixels) {
    if (!device->gpu_shaped)
        return 0;
    return pixels <= 320 * 320 ? 2 : 0;
}

/* Each view chooses which way the lines of its tiles run, so this is enough for either. */
static size_t tile_count(size_t width, size_t rows, size_t line_pixels, size_t lines) {
    return RM_MAX(rm_divide_up(width, line_pixels) * rm_divide_up(rows, lines),
                  rm_divide_up(rows, line_pixels) * rm_divide_up(width, lines));
}

struct drr_exposure rm_drr_exposure(const struct rm_device_info *device,
                                    const struct rm_volume *volume,
                                    const struct rm_drr_settings *settings,
                                    const struct rm_drr_batch *batch) {
    const struct rm_attenuation *attenuation = &settings->attenuation;
    double offset_hu = attenuation->mu_water / mu_per_hu(attenuation);
    double cutoff_hu = fmax(fmax(attenuation->threshold_hu, -offset_hu), DRR_VOID_HU + 1);
    /* Rounded up, so that a float32 voxel is kept exactly when its value reaches the cutoff. */
    float cutoff = (float)cutoff_hu;
    cutoff = cutoff < cutoff_hu ? nextafterf(cutoff, INFINITY) : cutoff;
    /* The densest voxel of a ray may be below the cutoff. */
    bool skips_air = volume->peaks && settings->quantity != DRR_MIP;
    return (struct drr_exposure){
        .seed = settings->seed,
        .matter = skips_air ? rm_hull_of_matter(volume->peaks, cutoff) : rm_hull_whole(),
        .labelled = rm_hull_whole(),
        .channels = (int32_t)RM_MAX(batch->channels, 1),
        .first_channel = (int32_t)batch->first_channel,
        .width = (int32_t)settings->width,
        .first_row = (int32_t)batch->first_row,
        .rows = (int32_t)(batch->rows ? batch->rows : settings->height),
        .first_view = (int32_t)batch->first_view,
        .log_parts = log_parts_of_ray(device, settings->width * settings->height),
        .method = settings->method,
        .quantity = settings->quantity,
        .energies = (int32_t)settings->spectrum.count,
        .cutoff_hu = cutoff,
        .offset_hu = (float)offset_hu,
        .mu_per_hu = (float)mu_per_hu(attenuation),
        .bone_density = settings->spectrum.count ? (float)rm_bone_density() : 0,
        .photons = (float)settings->photons,
        .missed_hu = (float)missed_hu(volume),
    };
}

/* Gives for each label a bit for each channel that sees it, and sets the hull round those labels.
 */
static uint8_t *choose_labels(struct rm_task *task, const struct rm_volume *volume,
                              const uint32_t *label_sets, struct drr_exposure *exposure) {
    uint8_t *channels = rm_alloc_zeroed(task, volume->label_end, 1);
    struct drr_hull hull = rm_hull_empty();
    for (size_t label = 0; channels && label < volume->label_end; label++) {
        for (size_t channel = 0; channel < (size_t)exposure->channels; channel++)
            channels[label] |=
                (uint8_t)(rm_has_label(label_sets + channel * DRR_LABEL_WORDS, label) << channel);
        if (channels[label])
            rm_hull_add(&hull, &volume->label_hulls[label]);
    }
    /* A linear projection of the densest voxel takes other labels as air, so they count. */
    if (exposure->quantity != DRR_MIP || exposure->method != DRR_LINEAR)
        exposure->labelled = hull;
    return channels;
}

enum kernel { PLAIN, IN_TURN, CHANNELS, LINEAR, SPECTRUM, ANY, ANY_CHANNELS };

/* For int16 voxels, and for float32. */
static const char *const kernel_names[][2] = {
    [PLAIN] = {"drr_render_int16", "drr_render_float"},
    [IN_TURN] = {"drr_render_in_turn_int16", "drr_render_in_turn_float"},
    [CHANNELS] = {"drr_render_channels_int16", "drr_render_channels_float"},
    [LINEAR] = {"drr_render_linear_int16", "drr_render_linear_float"},
    [SPECTRUM] = {"drr_render_spectrum_int16", "drr_render_spectrum_float"},
    [ANY] = {"drr_render_any", "drr_render_any"},
    [ANY_CHANNELS] = {"drr_render_any_channels", "drr_render_any_channels"}};

static enum kernel kernel_for(const struct drr_exposure *exposure, bool has_labels,
                              bool fills_device) {
    bool is_linear = exposure->method == DRR_LINEAR, has_spectrum = exposure->energies;
    if (exposure->quantity == DRR_MIP || has_labels + is_linear + has_spectrum > 1)
        return has_labels ? ANY_CHANNELS : ANY;
    if (has_labels || is_linear || has_spectrum)
        return has_labels ? CHANNELS : is_linear ? LINEAR : SPECTRUM;
    return exposure->log_parts && fills_device ? IN_TURN : PLAIN;
}

bool rm_drr_render(struct rm_task *task, const struct rm_volume *volume,
                   const struct rm_drr_settings *settings, const struct rm_drr_batch *batch,
                   struct rm_drr_images *images) {
    const struct rm_device_info *device = rm_task_device(task);
    struct drr_rays *rays = rm_alloc(task, batch->count, sizeof *rays);
    if (!rays)
        return false;
    for (size_t i = 0; i < batch->count; i++)
        if (!rm_view_rays(task, &batch->views[i], volume, settings->width, settings->height,
                          &rays[i]))
            return false;
    struct drr_exposure exposure = rm_drr_exposure(device, volume, settings, batch);
    size_t rows = (size_t)exposure.rows;
    /* With rays enough, it is quicker for one work item to take the parts in turn. */
    bool fills_device = batch->count * rows * settings->width >=
                        (size_t)RAYS_TO_FILL_A_UNIT * device->compute_units;
    enum kernel kernel = kernel_for(&exposure, batch->label_set, fills_device);
    exposure.log_items = kernel == IN_TURN ? 0 : exposure.log_parts;
    size_t group = device->gpu_shaped ? DRR_GPU_GROUP : 1;
    size_t line_pixels = device->gpu_shaped ? DRR_GPU_LINE_PIXELS : DRR_CPU_LINE_PIXELS;
    size_t lines = device->gpu_shaped ? group / line_pixels >> exposure.log_items : DRR_CPU_LINES;
    size_t tiles = tile_count(settings->width, rows, line_pixels, lines);

    *images = (struct rm_drr_images){
        .values =
            rm_scratch(task, batch->count * (size_t)exposure.channels * rows * settings->width,
                       (settings->quantity == DRR_TISSUE ? 2 : 1) * sizeof(float)),
        .rays = rays,
        .tiles = tiles};
    const struct rm_spectrum *spectrum = &settings->spectrum;
    struct rm_buffer *views = NULL, *hits = NULL;
    if (batch->count > 1)
        views = rm_upload(task, rays, batch->count, sizeof *rays);
    if (spectrum->count)
        images->energies = rm_upload(task, spectrum->energies, DRR_PADDED_ENERGIES(spectrum->count),
                                     sizeof(struct drr_energy));
    if (batch->label_set) {
        images->channels_of_label = choose_labels(task, volume, batch->label_set, &exposure);
        images->channels = rm_upload(task, images->channels_of_label, volume->label_end, 1);
    }
    images->exposure = exposure;
    if (batch->count_hits)
        hits = rm_scratch(task, batch->count * tiles, sizeof(uint32_t));
    RM_LAUNCH(task, kernel_names[kernel][volume->layout.is_float],
              rm_grid2(tiles * group, batch->count, group, 1), RM_BUFFER(volume->voxels),
              RM_BUFFER(volume->labels), RM_BUFFER(images->channels), RM_VALUE(volume->layout),
              RM_VALUE(rays[0]), RM_BUFFER(views), RM_VALUE(exposure), RM_BUFFER(images->energies),
              RM_BUFFER(images->values), RM_BUFFER(hits));
    if (hits) {
        images->tile_hits = rm_alloc(task, rm_buffer_size(hits), 1);
        rm_read(task, hits, 0, images->tile_hits, rm_buffer_size(hits));
    }
    return rm_ok(task);
}

size_t rm_drr_hits(const struct rm_drr_images *images, size_t view) {
    size_t hits = 0;
    for (size_t tile = 0; tile < images->tiles; tile++)
        hits += images->tile_hits[view * images->tiles + tile];
    return hits;
}

void rm_drr_images_free(struct rm_task *task, const struct rm_drr_images *images) {
    rm_free(task, images->tile_hits);
    rm_free(task, images->channels_of_label);
    rm_free(task, images->rays);
}

double rm_drr_ray_steps(const struct rm_volume *volume, const struct rm_drr_settings *settings) {
    const int32_t *size = volume->layout.size;
    double slabs =
        RM_MAX(size[0], RM_MAX(size[1], size[2])) + (double)settings->spectrum.count + SETUP_SLABS;
    slabs *= settings->method == DRR_LINEAR                              ? 5
             : settings->quantity == DRR_MIP || settings->spectrum.count ? 1.5
                                                                         : 1;
    return slabs * SLAB_STEPS;
}

static size_t rays_a_slice(const struct rm_device_info *device, const struct rm_volume *volume,
                           const struct rm_drr_settings *settings) {
    return rm_slice_items(device, rm_whole_job(rm_drr_ray_steps(volume, settings)));
}

size_t rm_drr_most_slice_rays(const struct rm_device_info *device) {
    return RM_MAX(RM_DRR_MAX_SLICE_RAYS, device->profile.workspace_bytes / 128);
}

size_t rm_drr_batch_size(const struct rm_device_info *device, const struct rm_volume *volume,
                         const struct rm_drr_settings *settings, size_t rays_each,
                         size_t most_rays) {
    size_t count = RM_MIN(rays_a_slice(device, volume, settings), most_rays) / rays_each;
    return RM_MIN(RM_MAX(count, 1), RM_DRR_MAX_BATCH);
}

size_t rm_drr_band_rows(const struct rm_device_info *device, const struct rm_volume *volume,
                        const struct rm_drr_settings *settings, size_t rays_a_pixel) {
    size_t rays = RM_MIN(rays_a_slice(device, volume, settings), RM_DRR_MAX_SLICE_RAYS);
    size_t rows = rays / rays_a_pixel / settings->width;
    /* Tiles may run down the image, and a band should hold whole ones. */
    if (rows < settings->height)
        rows = RM_MAX(rows / DRR_CPU_LINE_PIXELS, 1) * DRR_CPU_LINE_PIXELS;
    return RM_MIN(rows, settings->height);
}

bool rm_drr_attenuates(const struct rm_volume *volume, const struct rm_attenuation *attenuation) {
    double densest_mu = attenuation->mu_water +
                        volume->highest_hu * (attenuation->mu_water - attenuation->mu_air) / 1000;
    return volume->highest_hu >= attenuation->threshold_hu && densest_mu > 0;
}

void rm_drr_value_range(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                        double range[2]) {
    double photons = settings->photons;
    double brightest = photons ? 1 + 6 / sqrt(photons) + 6 / photons : 1;
    if (settings->quantity == DRR_MIP) {
        range[0] = missed_hu(volume);
        range[1] = volume->highest_hu;
    } else if (settings->quantity == DRR_TRANSMISSION) {
        range[0] = 0;
        range[1] = brightest;
    } else {
        const struct rm_attenuation *attenuation = &settings->attenuation;
        double density = 1 + volume->highest_hu * mu_per_hu(attenuation) / attenuation->mu_water;
        double mu = settings->spectrum.count ? rm_spectrum_highest_mu(&settings->spectrum)
                                             : attenuation->mu_water;
        range[0] = -log(brightest);
        range[1] =
            photons ? log(2 * photons) : fmax(density, 0) * mu * 2 * rm_volume_radius_mm(volume);
    }
}
