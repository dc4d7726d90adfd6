#include "api/drr/gradient/gradient.h"
#include "api/drr/realism/realism.h"
#include "compute/picture/tone.h"

#include "api/formats/registry.h"
#include "compute/runtime/launch.h"

#define MAX_CHANNELS 256
#define LABELLED_RAY_COST 3 /* in plain rays, for up to DRR_CHANNELS channels */
#define REALISM_RAY_COST 2  /* times the same ray without it */
#define STRIPED_PIXELS 8    /* across a voxel, from which its faces show in a picture */

struct plan {
    struct rm_drr_settings settings;
    struct rm_realism *realism; /* NULL for the CT alone */
    size_t view_count, channel_count;
    struct rm_view *views;
    uint32_t (*label_sets)[DRR_LABEL_WORDS];
    /* A job's items are bands of rows, view by view. Only a very large view has several. */
    size_t bands, band_rows;
    size_t *hits;                           /* of each item */
    struct rm_image_sink *image, *channels; /* NULL if not wanted */
    struct rm_image_sink png_values;        /* floats, before the tone curve */
};

static bool decode_channels(struct api_job *job, struct plan *plan) {
    const json_t *lists = json_object_get(job->params, "labels");
    if (!api_wants(job, "channels"))
        return true;
    if (!lists)
        return !job->outputs_given ||
               rm_fail_param(&job->task, "labels",
                             "the output 'channels' needs labels, such as [[1, 2], [3]]");
    plan->channel_count = json_array_size(lists);
    plan->label_sets = rm_alloc_zeroed(&job->task, plan->channel_count, sizeof *plan->label_sets);
    for (size_t channel = 0; plan->label_sets && channel < plan->channel_count; channel++)
        drr_add_labels(json_array_get(lists, channel), plan->label_sets[channel]);
    return rm_ok(&job->task);
}

static bool check_request(struct api_job *job, const struct plan *plan) {
    const json_t *params = job->params;
    if (!drr_check_views(job) || !drr_check_jacobians(job))
        return false;
    if (plan->settings.quantity == DRR_MIP &&
        (api_has(params, "photons") || api_has(params, "spectrum")))
        return rm_fail_param(&job->task, "quantity",
                             "mip is the largest HU, so it takes no photons or spectrum");
    size_t images = plan->view_count * RM_MAX(plan->channel_count, 1);
    if ((job->format == API_PNG || job->format == API_TIFF) && images > 1)
        return rm_fail_param(&job->task, "format",
                             "a PNG or TIFF holds one view, and this is %zu images; ask for one, "
                             "or use safetensors or npy",
                             images);
    return true;
}

static size_t side_of(const json_t *params, const char *name) {
    return api_has(params, name) ? (size_t)api_integer(params, name) : 512;
}

static bool decode(struct api_job *job) {
    const json_t *params = job->params;
    struct plan *plan = job->decoded = rm_alloc_zeroed(&job->task, 1, sizeof *plan);
    if (!plan || !drr_apply_calibration(job))
        return false;
    bool is_integral = api_is(params, "quantity", "attenuation") || job->format == API_PNG;
    plan->settings =
        (struct rm_drr_settings){.width = side_of(params, "width"),
                                 .height = side_of(params, "height"),
                                 .quantity = api_is(params, "quantity", "mip") ? DRR_MIP
                                             : is_integral                     ? DRR_ATTENUATION
                                                                               : DRR_TRANSMISSION,
                                 .photons = api_number(params, "photons"),
                                 .seed = (uint64_t)api_integer(params, "seed")};
    plan->view_count = drr_view_count(params);
    return decode_channels(job, plan) && check_request(job, plan) &&
           drr_read_beam(job, &plan->settings) &&
           drr_read_realism(job, &plan->settings, plan->view_count, &plan->realism);
}

static struct api_cost cost(const struct api_job *job) {
    const struct plan *plan = job->decoded;
    double pixels = (double)plan->settings.width * (double)plan->settings.height;
    double images =
        (double)plan->view_count * (double)(api_wants(job, "image") + plan->channel_count);
    double bytes =
        api_is(job->params, "dtype", "float16") || api_is(job->params, "dtype", "uint16") ? 2 : 4;
    /* A slice with channels has a quarter of the rays, for nine planes and a copy of eight. */
    double slice_rays = (double)rm_drr_most_slice_rays(rm_task_device(&job->task));
    double slice_values = slice_rays * (plan->channel_count ? 4 : 1);
    double slice_bytes = 6 * fmin(pixels * images, slice_values);
    struct api_cost jacobians = drr_jacobians_cost(job, &plan->settings);
    return (struct api_cost){
        .device_bytes =
            slice_bytes + jacobians.device_bytes +
            drr_realism_bytes(plan->realism, slice_bytes,
                              pixels * (double)(1 + RM_MIN(plan->channel_count, DRR_CHANNELS))),
        .result_bytes = bytes * pixels * images + jacobians.result_bytes};
}

static bool render(struct rm_task *task, const struct rm_volume *volume, const struct plan *plan,
                   const struct rm_drr_batch *batch, struct rm_drr_images *images) {
    return plan->realism
               ? rm_realism_render(task, volume, &plan->settings, plan->realism, batch, images)
               : rm_drr_render(task, volume, &plan->settings, batch, images);
}

/* Rendered planes lie as the output's do, unless they are bands, or some of several views'
 * channels. */
static void read_channels(struct rm_task *task, const struct plan *plan,
                          const struct rm_drr_batch *batch, const struct rm_buffer *values) {
    size_t width = plan->settings.width, height = plan->settings.height;
    size_t planes = batch->count * batch->channels, pixels = batch->rows * width;
    size_t run = batch->rows < height                    ? 1
                 : batch->channels < plan->channel_count ? batch->channels
                                                         : planes;
    struct rm_buffer *part = run < planes ? rm_scratch(task, run * pixels, sizeof(float)) : NULL;
    for (size_t plane = 0; plane < planes; plane += run) {
        size_t view = batch->first_view + plane / batch->channels;
        size_t channel = batch->first_channel + plane % batch->channels;
        if (part)
            rm_copy(task, values, plane * pixels * sizeof(float), part, 0, rm_buffer_size(part));
        rm_read_image(task, part ? part : values, run * pixels, plan->channels,
                      ((view * plan->channel_count + channel) * height + batch->first_row) * width);
    }
}

static bool render_channels(struct rm_task *task, const struct rm_volume *volume,
                            const struct plan *plan, struct rm_drr_batch batch) {
    batch.count_hits = false;
    for (; batch.first_channel < plan->channel_count; batch.first_channel += DRR_CHANNELS) {
        struct rm_mark mark = rm_mark_of(task);
        struct rm_drr_images images = {0};
        batch.label_set = plan->label_sets[batch.first_channel];
        batch.channels = RM_MIN(plan->channel_count - batch.first_channel, DRR_CHANNELS);
        if (render(task, volume, plan, &batch, &images))
            read_channels(task, plan, &batch, images.values);
        rm_release_since(task, mark);
    }
    return rm_ok(task);
}

static bool render_slice(struct rm_task *task, const void *state, size_t first, size_t count,
                         void *context) {
    const struct plan *plan = context;
    size_t width = plan->settings.width, height = plan->settings.height;
    size_t view = first / plan->bands, first_row = first % plan->bands * plan->band_rows;
    struct rm_drr_batch batch = {.views = plan->views + view,
                                 .count = count,
                                 .first_view = view,
                                 .first_row = first_row,
                                 .rows = RM_MIN(plan->band_rows, height - first_row),
                                 .count_hits = true};
    struct rm_drr_images images = {0};
    struct rm_mark mark = rm_mark_of(task);
    render(task, state, plan, &batch, &images);
    if (plan->image)
        rm_read_image(task, images.values, count * batch.rows * width, plan->image,
                      (view * height + first_row) * width);
    if (!rm_finish(task))
        return false;
    for (size_t i = 0; i < count; i++)
        plan->hits[first + i] = rm_drr_hits(&images, i);
    rm_release_since(task, mark);
    return !plan->channels || render_channels(task, state, plan, batch);
}

/* Gives the number of items in a slice. */
static size_t cut_into_slices(struct api_job *job, struct plan *plan) {
    size_t width = plan->settings.width, height = plan->settings.height;
    const struct rm_device_info *device = rm_task_device(&job->task);
    size_t rays_a_pixel = 1 + LABELLED_RAY_COST * rm_divide_up(plan->channel_count, DRR_CHANNELS);
    rays_a_pixel *= plan->realism ? REALISM_RAY_COST : 1;
    plan->band_rows = plan->realism && rm_spreads(&plan->realism->spread)
                          ? height
                          : rm_drr_band_rows(device, job->state, &plan->settings, rays_a_pixel);
    plan->bands = rm_divide_up(height, plan->band_rows);
    if (plan->bands > 1)
        return 1;
    return rm_drr_batch_size(device, job->state, &plan->settings, width * height * rays_a_pixel,
                             rm_drr_most_slice_rays(device));
}

/* A uint16 output takes its range from the pixels if they come in one read, and else from bounds.
 */
static struct rm_image_sink *add_output(struct api_job *job, struct plan *plan, const char *name,
                                        struct rm_shape shape, bool is_one_read) {
    if (job->format == API_PNG) {
        plan->png_values.data = rm_alloc(&job->task, rm_shape_count(&shape), sizeof(float));
        return &plan->png_values;
    }
    struct rm_image_sink *sink = api_add_image(job, name, shape);
    if (sink && sink->dtype == RM_UINT16 && !is_one_read) {
        double range[2];
        rm_drr_value_range(job->state, &plan->settings, range);
        if (plan->realism)
            rm_realism_widen_range(job->state, &plan->settings, plan->realism, range);
        rm_image_sink_set_range(sink, range[0], range[1]);
    }
    return sink;
}

static void explain_blanks(struct api_job *job, const struct plan *plan, size_t blank,
                           size_t first_blank) {
    const struct rm_volume *volume = job->state;
    struct rm_vec3 center = rm_volume_center(volume), shown = drr_frame_point(job->params, center);
    const struct rm_view *view = &plan->views[first_blank];
    double depth = rm_mat4_point(&view->image_from_world, center).z;
    if (blank)
        api_warn(
            job,
            "no ray meets the volume in %zu of %zu views. In view %zu its centre, (%.1f, %.1f, "
            "%.1f) mm in %s, is %s",
            blank, plan->view_count, first_blank, shown.x, shown.y, shown.z,
            drr_frame_name(job->params),
            !view->parallel && depth < 0
                ? "behind the source: check z_sign, frame and the direction of the pose"
            : depth > view->sid ? "beyond the detector: check that sid is in millimetres"
                                : "out of view: check frame, and that lengths are millimetres");
    const struct rm_attenuation *attenuation = &plan->settings.attenuation;
    /* A reconstruction starts from an empty volume that is not durable. */
    if (!job->transient && plan->settings.quantity != DRR_MIP &&
        !rm_drr_attenuates(volume, attenuation) &&
        !(plan->realism && plan->realism->matter.material_count))
        api_warn(job, "nothing attenuates: the densest voxel is %g HU, and the threshold is %g",
                 volume->highest_hu, attenuation->threshold_hu);
    for (size_t channel = 0; channel < plan->channel_count; channel++)
        if (!drr_has_any_label(volume, plan->label_sets[channel]))
            api_warn(job, "channel %zu is empty: the volume has none of its labels", channel);
}

/* Which end of the ray through the image's middle lies in the volume, or NULL. */
static const char *end_inside(const struct rm_volume *volume, const struct rm_view *view,
                              const struct rm_drr_settings *settings) {
    struct rm_mat4 world_from_image;
    if (view->parallel || !rm_mat4_invert(&view->image_from_world, &world_from_image))
        return NULL;
    if (rm_volume_contains(volume, rm_mat4_column(&world_from_image, 3)))
        return "source";
    struct rm_vec3 middle = {((double)settings->width - 1) / 2, ((double)settings->height - 1) / 2,
                             1};
    struct rm_vec3 end = rm_mat4_point(&world_from_image, rm_vec3_scale(middle, view->sid));
    return rm_volume_contains(volume, end) ? "detector" : NULL;
}

static void explain_cut_rays(struct api_job *job, const struct plan *plan) {
    for (size_t i = 0; i < plan->view_count; i++) {
        const char *end = end_inside(job->state, &plan->views[i], &plan->settings);
        if (end) {
            api_warn(job,
                     "in view %zu the %s is inside the volume, so only part of the patient is "
                     "seen: check sid and sod, which are millimetres from the source to the "
                     "detector and to the volume's centre",
                     i, end);
            return;
        }
    }
}

static void explain_stripes(struct api_job *job, const struct plan *plan) {
    const struct rm_volume *volume = job->state;
    double across =
        rm_volume_voxel_mm(volume) / rm_view_pixel_mm(plan->views, rm_volume_center(volume));
    if (job->format == API_PNG && plan->settings.method == DRR_EXACT && across > STRIPED_PIXELS)
        api_warn(
            job,
            "a voxel is %.0f pixels wide, so its faces show as stripes: method=linear is smooth",
            across);
}

static bool summarise(struct api_job *job, const struct plan *plan) {
    static const char *const quantities[] = {
        [DRR_TRANSMISSION] = "transmission", [DRR_ATTENUATION] = "attenuation", [DRR_MIP] = "mip"};
    json_t *views = json_array();
    if (!api_report(job, "views", views))
        return false;
    size_t blank = 0, first_blank = 0;
    for (size_t i = 0; i < plan->view_count; i++) {
        size_t hits = 0;
        for (size_t band = 0; band < plan->bands; band++)
            hits += plan->hits[i * plan->bands + band];
        if (!hits && !blank++)
            first_blank = i;
        double share = (double)hits / (double)(plan->settings.width * plan->settings.height);
        json_t *view =
            json_pack("{s:o, s:f}", "P", drr_json_projection(job->params, &plan->views[i]),
                      "hit_fraction", share);
        if (json_array_append_new(views, view))
            return rm_fail(&job->task, RM_FULL, "the server is out of memory for the summary");
    }
    explain_blanks(job, plan, blank, first_blank);
    explain_cut_rays(job, plan);
    explain_stripes(job, plan);
    return drr_report_tube(job) &&
           drr_report_realism(job, plan->realism, &plan->settings, plan->views, plan->view_count) &&
           api_report(job, "frame", json_string(drr_frame_name(job->params))) &&
           api_report(job, "method", json_string(api_string(job->params, "method"))) &&
           api_report(job, "quantity", json_string(quantities[plan->settings.quantity]));
}

static bool run(struct api_job *job) {
    struct plan *plan = job->decoded;
    const struct rm_volume *volume = job->state;
    size_t width = plan->settings.width, height = plan->settings.height, count = plan->view_count;
    if ((api_has(job->params, "labels") && !drr_check_labelled(job)) ||
        !drr_prepare_realism(job, plan->realism))
        return false;
    for (size_t channel = 0; channel < plan->channel_count; channel++)
        rm_volume_add_overlaps(volume, plan->label_sets[channel]);
    size_t slice = cut_into_slices(job, plan), items = count * plan->bands;
    plan->views = rm_alloc(&job->task, count, sizeof *plan->views);
    plan->hits = rm_alloc_zeroed(&job->task, items, sizeof *plan->hits);
    for (size_t i = 0; i < count; i++)
        if (!plan->hits || !drr_read_view(job, i, width, height, &plan->views[i]))
            return false;
    if (api_wants(job, "image"))
        plan->image =
            add_output(job, plan, "image", RM_SHAPE(count, height, width), items <= slice);
    if (plan->channel_count)
        plan->channels = add_output(job, plan, "channels",
                                    RM_SHAPE(count, plan->channel_count, height, width), false);
    const uint32_t *hits = drr_add_jacobians(job, &plan->settings, plan->views);
    if (!hits || plan->image || plan->channels)
        return rm_ok(&job->task) && api_run_slices(job, items, slice, render_slice, plan) &&
               summarise(job, plan);
    for (size_t i = 0; i < count; i++)
        plan->hits[i * plan->bands] = hits[i];
    return summarise(job, plan);
}

static bool encode(struct api_job *job) {
    const struct plan *plan = job->decoded;
    if (job->format != API_PNG)
        return true;
    struct rm_array picture = {api_is(job->params, "dtype", "uint16") ? RM_UINT16 : RM_UINT8,
                               RM_SHAPE(plan->settings.height, plan->settings.width), NULL};
    picture.data = api_add_array(job, job->outputs[0], picture.dtype, picture.shape);
    if (!picture.data)
        return false;
    const float *values = plan->png_values.data;
    size_t count = rm_shape_count(&picture.shape);
    rm_tone_apply(plan->settings.quantity == DRR_MIP ? rm_tone_mip(values, count)
                                                     : rm_tone_radiograph(values, count),
                  values, &picture);
    return true;
}

const struct api_param drr_label_item = {.type = API_INTEGER, .min = 0, .max = UINT16_MAX};
static const struct api_param label_list = {
    .type = API_LIST, .item = &drr_label_item, .min_count = 1, .max_count = UINT16_MAX + 1};

static const struct api_param params[] = {
    {"width", API_INTEGER, "pixels", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "The image's width. The default is that of the `calibration` file, or else 512."},
    {"height", API_INTEGER, "pixels", .min = 1, .max = API_MAX_IMAGE_SIDE,
     .help = "The image's height. The default is that of the `calibration` file, or else 512."},
    {.type = API_INCLUDE, .fields = drr_views_params},
    {"quantity", API_STRING, .fallback = "\"transmission\"",
     .choices = API_CHOICES("transmission", "attenuation", "mip"),
     .help = "What a pixel holds. `attenuation` is the line integral of mu, `transmission` is "
             "exp(-integral), and `mip` is the largest HU on the ray."},
    {"labels", API_LIST, .item = &label_list, .min_count = 1, .max_count = MAX_CHANNELS,
     .help = "Lists of label values, such as [[1, 2], [3]]. Each list gives one image in the "
             "output `channels`, which shows only the voxels with those labels."},
    {"photons", API_NUMBER, .min = 1, .max = 1e15,
     .help = "Adds Poisson noise. This is the mean number of photons that reach a pixel with "
             "nothing in the way."},
    {"seed", API_INTEGER, .fallback = "0", .min = 0, .max = 9007199254740991.0,
     .help = "The seed of the noise. The same seed gives the same noise."},
    {.type = API_INCLUDE, .fields = drr_beam_params},
    {.type = API_INCLUDE, .fields = drr_realism_params},
    {.type = API_INCLUDE, .fields = drr_frame_params},
    {.type = API_INCLUDE, .fields = calibration_params},
    {0},
};

const struct api_operation drr_render = {
    .id = "render_drr",
    .method = "POST",
    .path = "/v1/volumes/{name}/drr",
    .help = "Render X-ray images of a volume.",
    .access = API_READ,
    .kind = &drr_volume_kind,
    .params = params,
    .inputs = (const struct api_input[]){API_CALIBRATION_INPUT, DRR_MESH_INPUT, {0}},
    .outputs =
        (const struct api_output[]){
            {"image", true, "float32 [views, height, width]: the quantity."},
            {"channels", true,
             "float32 [views, lists, height, width]: the same for each list of labels, if given."},
            {"jacobian", false,
             "float32 [views, 6, height, width]: the image's derivative for a motion of the "
             "volume, by millimetres along the world's x, y and z, and then by degrees about those "
             "axes through its centre."},
            {"image_and_jacobian", false,
             "float32 [views, 7, height, width]: both from one walk along the rays, which is "
             "quicker. The image is rounded differently."},
            {0},
        },
    .formats = API_IMAGE_FORMATS,
    .decode = decode,
    .cost = cost,
    .run = run,
    .encode = encode,
    .known_answers = API_KNOWN_ANSWERS(&realism_known_answer, &gradient_known_answer),
};
