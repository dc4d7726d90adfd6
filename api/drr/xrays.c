#include "api/drr/xrays.h"

#include "api/drr/drr.h"
#include "api/drr/tagged_views.h"
#include "api/formats/image/radiograph.h"
#include "api/formats/registry.h"

#define STILL_DEGREES 0.2 /* the angles of a C-arm at rest jitter by less */
#define THINNED_VIEWS 8

const struct api_param drr_xray_params[] = {
    {"views", API_LIST, .item = &drr_view_item, .min_count = 1, .max_count = RM_REGISTER_MAX_VIEWS,
     .help = "The view from which each X-ray was taken. A DICOM X-ray needs none. If you give it a "
             "`carm`, each setting in that overrides the file's."},
    {"frames", API_INTEGER, .min = 1, .max = DRR_MAX_FRAMES,
     .help = "The number of frames, for a sequence that is sent as separate files. Send all the "
             "frames of the first view, then all those of the second, and so on."},
    {"quantity", API_STRING, .choices = API_CHOICES("transmission", "attenuation"),
     .help = "The X-rays' polarity: `transmission` if bone is dark, or `attenuation` if it is "
             "white. The grey levels may have any scale."},
    {"width", API_INTEGER, "pixels", .min = 1, .max = DRR_MAX_XRAY_SIDE,
     .help = "If you give it, the images must have this width."},
    {"height", API_INTEGER, "pixels", .min = 1, .max = DRR_MAX_XRAY_SIDE,
     .help = "If you give it, the images must have this height."},
    {.type = API_INCLUDE, .fields = calibration_params},
    {0},
};

const struct api_input drr_xray_inputs[] = {
    {"image", .required = true, .repeated = true, .kind = FILE_IMAGE,
     .help = "The X-rays: a file for each view, in order, or one array of [views, height, width]."},
    {"mask", .repeated = true, .kind = FILE_IMAGE,
     .help = "An image that is nonzero where the X-ray's pixels should count. Send one for all the "
             "X-rays, or one for each."},
    API_CALIBRATION_INPUT,
    {0},
};

/* The files of the parts of one name. */
struct pictures {
    struct image *files;
    size_t count;
    size_t per_view; /* over 1 if each frame of a sequence is a file */
};

static bool read_headers(struct api_job *job, const char *part, const char *what,
                         struct pictures *pictures) {
    pictures->files = rm_alloc_zeroed(&job->task, RM_MAX(pictures->count, 1), sizeof(struct image));
    if (!pictures->files)
        return false;
    for (size_t i = 0; i < pictures->count; i++) {
        struct image *image = &pictures->files[i];
        if (!read_image_header(&job->task, api_file(job, part, i)->bytes, what, IMAGE_GREY, image))
            return false;
        if (RM_MIN(image->height, image->width) < RM_REGISTER_MIN_SIDE ||
            RM_MAX(image->height, image->width) > DRR_MAX_XRAY_SIDE)
            return rm_fail_param(&job->task, part,
                                 "each %s part is one picture [height, width], %d to %d pixels a "
                                 "side, not [%zu, %zu]",
                                 part, RM_REGISTER_MIN_SIDE, DRR_MAX_XRAY_SIDE, image->height,
                                 image->width);
    }
    return true;
}

static bool read_pixels(struct api_job *job, struct pictures *pictures) {
    for (size_t i = 0; i < pictures->count; i++)
        if (read_image_pixels(&job->task, &pictures->files[i]) && pictures->files[i].warning)
            api_warn(job, "%s", pictures->files[i].warning);
    return rm_ok(&job->task);
}

static bool refuse_image_count(struct api_job *job, size_t views) {
    return rm_fail_param(
        &job->task, api_has(job->params, "views") ? "image" : "views",
        "there are %zu views and %zu image parts: send one for each view, or one "
        "array [views, height, width]; for a sequence in separate files, give frames",
        views, api_file_count(job, "image"));
}

/* What the request says of a view. A lone one may serve all, if their files tell them apart. */
static const json_t *given_view(const struct api_job *job, size_t view) {
    const json_t *views = json_object_get(job->params, "views");
    return json_array_get(views, json_array_size(views) > 1 ? view : 0);
}

/* Whether a file's tags may complete it. Any other kind of view stands by itself. */
static bool is_carm(const json_t *view) {
    return json_object_size(view) == api_has(view, "carm");
}

static bool has_turned(const struct radiograph *first, const struct radiograph *later) {
    return fabs(later->primary_degrees - first->primary_degrees) > STILL_DEGREES ||
           fabs(later->secondary_degrees - first->secondary_degrees) > STILL_DEGREES;
}

static bool is_rotational(const struct image *image) {
    const struct radiograph *shots = image->radiographs;
    for (size_t i = 1; shots && i < image->count; i++)
        if (has_turned(shots, &shots[i]))
            return true;
    return false;
}

static void add_view(const struct pictures *images, size_t file, size_t frame,
                     struct drr_xrays *xrays) {
    const struct radiograph *shots = images->files[file].radiographs;
    xrays->sources[xrays->views++] = (struct drr_source){file, frame, shots ? &shots[frame] : NULL};
}

/* Each frame of a rotational run is a view. A long run is thinned evenly. */
static void add_run(struct api_job *job, const struct pictures *images, size_t file,
                    struct drr_xrays *xrays) {
    size_t frames = images->files[file].count, room = RM_REGISTER_MAX_VIEWS / images->count;
    size_t taken = frames <= room ? frames : RM_MIN(room, THINNED_VIEWS);
    for (size_t i = 0; i < taken; i++)
        add_view(images, file, (2 * i + 1) * frames / (2 * taken), xrays);
    if (taken < frames)
        api_warn(job,
                 "image %zu is a rotational run of %zu frames, of which %zu were taken as views, "
                 "evenly spread",
                 file, frames, taken);
}

/* A view's first file speaks for all its frames, so the others must be like it. */
static bool check_frame_files(struct rm_task *task, const struct pictures *images) {
    for (size_t file = 0; file < images->count; file++) {
        size_t head = file - file % images->per_view;
        const struct image *image = &images->files[file], *first = &images->files[head];
        if (!image_check_single(task, image))
            return false;
        if (image->width != first->width || image->height != first->height ||
            !image->radiographs != !first->radiographs ||
            (image->radiographs && has_turned(first->radiographs, image->radiographs)))
            return rm_fail_param(task, "frames",
                                 "images %zu and %zu are frames of one view, but differ in size, "
                                 "kind or angle: send each view's %zu frames in a row",
                                 head, file, images->per_view);
    }
    return true;
}

/* A part is a view, and its pictures are that view's frames. But the pictures of a lone stack are
 * views if the request lists as many, and so are those of a rotational run. */
static bool find_views(struct api_job *job, const struct pictures *images,
                       struct drr_xrays *xrays) {
    size_t listed = drr_view_count(job->params), stacked = images->files[0].count;
    const json_t *lone = given_view(job, 0);
    bool is_left_to_tags =
        listed == 1 && is_carm(lone) && !api_has(json_object_get(lone, "carm"), "primary");
    for (size_t file = 0; file < images->count; file++)
        is_left_to_tags &= images->files[file].radiographs != NULL;
    if (images->per_view > 1) {
        size_t views = is_left_to_tags ? RM_MAX(images->count / images->per_view, 1) : listed;
        if (views * images->per_view != images->count)
            return rm_fail_param(&job->task, "frames",
                                 "%zu views of %zu frames need %zu image parts, and there are %zu",
                                 views, images->per_view, views * images->per_view, images->count);
        for (size_t view = 0; view < views; view++)
            add_view(images, view * images->per_view, 0, xrays);
        xrays->frames = images->per_view;
        return check_frame_files(&job->task, images);
    }
    bool is_split = images->count == 1 && listed > 1;
    if (!is_left_to_tags && listed != (is_split ? stacked : images->count))
        return refuse_image_count(job, listed);
    for (size_t file = 0; file < images->count; file++) {
        const struct image *image = &images->files[file];
        bool is_run = !is_split && is_rotational(image);
        if (is_run && !is_left_to_tags)
            return rm_fail_param(&job->task, "views",
                                 "image %zu is a rotational run of %zu frames: leave its angles to "
                                 "the file, or list a view for each frame",
                                 file, image->count);
        size_t frames = is_split || is_run ? 1 : image->count;
        if (file && frames != xrays->frames)
            return rm_fail_param(
                &job->task, "image",
                "image 0 is a stack of %zu, and image %zu of %zu: send one picture "
                "from each view, or as many frames from each",
                xrays->frames, file, frames);
        xrays->frames = frames;
        if (is_run)
            add_run(job, images, file, xrays);
        for (size_t i = 0; !is_run && i < (is_split ? listed : 1); i++)
            add_view(images, file, i, xrays);
    }
    return xrays->frames <= DRR_MAX_FRAMES ||
           rm_fail_param(&job->task, "image", "the sequence has %zu frames, past the limit of %d",
                         xrays->frames, DRR_MAX_FRAMES);
}

/* A lone mask serves every view. */
static const struct image *mask_of(const struct pictures *masks, size_t view) {
    return masks->count ? &masks->files[masks->count > 1 ? view : 0] : NULL;
}

static bool check_sizes(struct api_job *job, const struct pictures *images,
                        const struct pictures *masks, const struct drr_xrays *xrays, size_t view) {
    struct rm_task *task = &job->task;
    const struct image *image = &images->files[xrays->sources[view].file],
                       *mask = mask_of(masks, view);
    if (mask && !(masks->count == 1 && mask->count == xrays->views) &&
        !image_check_single(task, mask))
        return false;
    if (mask && (mask->height != image->height || mask->width != image->width))
        return rm_fail_param(task, "mask", "the mask is [%zu, %zu], and image %zu is [%zu, %zu]",
                             mask->height, mask->width, view, image->height, image->width);
    const size_t sides[2] = {image->height, image->width};
    for (int axis = 0; axis < 2; axis++) {
        const char *side = axis ? "width" : "height";
        if (api_has(job->params, side) && (size_t)api_integer(job->params, side) != sides[axis])
            return rm_fail_param(task, side, "image %zu has a %s of %zu, not %lld", view, side,
                                 sides[axis], (long long)api_integer(job->params, side));
    }
    return true;
}

/* One image of a stack, as an image of its own. */
static struct image picture_at(const struct image *stack, size_t index) {
    struct image one = *stack;
    one.pixels = image_at(stack, index).data;
    one.count = 1;
    return one;
}

/* The file's word counts unless the request gives a `quantity`, which describes the image as a
 * viewer shows it. `is_reversed` says that the values must first be turned end for end. */
static enum drr_polarity polarity_of(const json_t *params, const struct radiograph *shot,
                                     bool *is_reversed) {
    if (shot && shot->sign && !api_has(params, "quantity")) {
        *is_reversed = shot->sign != (shot->is_linear ? 1 : -1);
        return shot->is_linear ? DRR_POLARITY_TRANSMISSION : DRR_POLARITY_ATTENUATION;
    }
    *is_reversed = shot && shot->is_negative;
    return !api_has(params, "quantity")                 ? DRR_POLARITY_UNKNOWN
           : api_is(params, "quantity", "transmission") ? DRR_POLARITY_TRANSMISSION
                                                        : DRR_POLARITY_ATTENUATION;
}

static void take_view(struct api_job *job, const struct pictures *images,
                      const struct pictures *masks, size_t view, struct drr_xrays *xrays) {
    struct drr_source source = xrays->sources[view];
    bool is_reversed;
    xrays->polarity[view] = polarity_of(job->params, source.shot, &is_reversed);
    for (size_t frame = 0; frame < xrays->frames && rm_may_go_on(&job->task); frame++) {
        struct image image = images->per_view > 1
                                 ? images->files[source.file + frame]
                                 : picture_at(&images->files[source.file], source.frame + frame);
        float *values = image.pixels; /* a file with tags was decoded, so they are the task's */
        for (size_t i = 0; source.shot && is_reversed && i < image.height * image.width; i++)
            values[i] = (float)(source.shot->value_sum - values[i]);
        xrays->xrays[frame * xrays->views + view] = (struct rm_xray){
            .width = image.width,
            .height = image.height,
            .pixels = values,
            .mask = image_valid_pixels(&job->task, &image, mask_of(masks, view), view)};
    }
    xrays->pixels += images->files[source.file].width * images->files[source.file].height;
}

bool drr_read_xrays(struct api_job *job, struct drr_xrays *xrays) {
    struct rm_task *task = &job->task;
    struct pictures images = {.count = api_file_count(job, "image"),
                              .per_view = RM_MAX((size_t)api_integer(job->params, "frames"), 1)};
    struct pictures masks = {.count = api_file_count(job, "mask")};
    *xrays = (struct drr_xrays){0};
    if (images.count > RM_REGISTER_MAX_VIEWS * images.per_view)
        return rm_fail_param(task, "image",
                             "there are %zu image parts, past the limit of %d views; send the "
                             "frames of a sequence as one stack, or give frames",
                             images.count, RM_REGISTER_MAX_VIEWS);
    if (!drr_apply_calibration(job) || !read_headers(job, "image", "the image part", &images) ||
        !find_views(job, &images, xrays))
        return false;
    if (masks.count > 1 && masks.count != xrays->views)
        return rm_fail_param(task, "mask",
                             "there are %zu views and %zu masks: send one for all, or one for each",
                             xrays->views, masks.count);
    if (!read_headers(job, "mask", "the mask part", &masks))
        return false;
    for (size_t view = 0; view < xrays->views; view++)
        if (!check_sizes(job, &images, &masks, xrays, view))
            return false;
    xrays->xrays = rm_alloc(task, xrays->frames * xrays->views, sizeof *xrays->xrays);
    if (!read_pixels(job, &images) || !read_pixels(job, &masks))
        return false;
    for (size_t view = 0; view < xrays->views; view++)
        take_view(job, &images, &masks, view, xrays);
    return rm_ok(task);
}

/* A matrix states all of a view. A C-arm without `pixel` is sized to fit the volume, which suits a
 * render, and is right for an X-ray only if that is such a render. */
static bool lacks_pixel_size(const json_t *view) {
    const json_t *carm = json_object_get(view, api_has(view, "parallel") ? "parallel" : "carm");
    return !api_has(view, "K") && !api_has(view, "P") && !api_has(carm, "pixel");
}

static bool place_view(struct api_job *job, size_t view, struct drr_xrays *xrays) {
    struct rm_xray *xray = &xrays->xrays[view];
    const json_t *given = given_view(job, view);
    if (xrays->sources[view].shot && is_carm(given))
        return drr_place_tagged(job, view, json_object_get(given, "carm"), xrays->sources[view],
                                xray, &xrays->is_assumed[view]);
    xrays->is_assumed[view] = lacks_pixel_size(given);
    return drr_read_view(job, view, xray->width, xray->height, &xray->view);
}

bool drr_place_xrays(struct api_job *job, struct drr_xrays *xrays) {
    for (size_t view = 0; view < xrays->views; view++) {
        if (!place_view(job, view, xrays))
            return false;
        for (size_t frame = 1; frame < xrays->frames; frame++)
            xrays->xrays[frame * xrays->views + view].view = xrays->xrays[view].view;
    }
    return true;
}

void drr_warn_of_fitted_pixels(struct api_job *job, const struct drr_xrays *xrays) {
    for (size_t view = 0; view < xrays->views; view++)
        if (xrays->is_assumed[view] &&
            !(xrays->sources[view].shot && is_carm(given_view(job, view))))
            api_warn(job,
                     "the geometry of view %zu is assumed: its pixels were sized to fit the whole "
                     "volume, so the depth found means little; give pixel, sid and sod",
                     view);
}
