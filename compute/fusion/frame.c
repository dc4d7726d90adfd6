#include "compute/fusion/frame.h"

#include "compute/fusion/scan.h"

/* Bounds the z-buffer of a photo whose lens is far wider than the depth camera's. */
#define MAX_OCCLUDER_SIDE 2048
/* Bounds the work for one pixel of the grid. */
#define MAX_FOOTPRINT 32

static double baseline(const struct rm_photo *photo) {
    return rm_vec3_length(rm_mat4_column(&photo->color_from_depth, 3));
}

/* How many of the photo's pixels one of the grid's spans, and at least 1. */
static double footprint(double photo_focal, double grid_focal) {
    return fmin(fmax(fabs(photo_focal / grid_focal), 1), MAX_FOOTPRINT);
}

static int occluder_cells(int pixels, double photo_focal, double grid_focal) {
    return (int)fmin(ceil(pixels * fabs(grid_focal / photo_focal)), MAX_OCCLUDER_SIDE);
}

static struct fusion_photo kernel_photo(const struct rm_depth_frame *frame,
                                        const struct rm_photo *photo) {
    const struct rm_sensor *grid = &frame->camera;
    struct rm_sensor ideal = rm_sensor_ideal(&photo->camera);
    struct fusion_photo result = {
        .camera = rm_kernel_sensor(&photo->camera),
        .color_from_depth = rm_kernel_affine(&photo->color_from_depth),
        .footprint = {footprint(ideal.fx, grid->fx), footprint(ideal.fy, grid->fy)},
        .typical_depth = frame->settings->typical_depth,
        .max_depth = frame->settings->max_depth,
        .cells = {occluder_cells(ideal.width, ideal.fx, grid->fx),
                  occluder_cells(ideal.height, ideal.fy, grid->fy)}};
    if (baseline(photo) > 0)
        result.hiding_step = 1 / (baseline(photo) * fmin(fabs(grid->fx), fabs(grid->fy)));
    return result;
}

/* `metres` has the masked readings too, since what is masked still hides things from the photo. */
static void add_photo(struct rm_task *task, const struct rm_depth_frame *frame,
                      const struct rm_buffer *metres, const struct rm_photo *photo, bool is_first) {
    struct fusion_photo view = kernel_photo(frame, photo);
    struct kernel_sensor grid = rm_kernel_sensor(&frame->camera);
    struct rm_grid lanes = rm_fusion_lanes(task, &frame->camera);
    struct rm_buffer *occluders = NULL;
    if (baseline(photo) > 0) {
        occluders = rm_scratch(task, (size_t)view.cells[0] * view.cells[1], sizeof(float));
        rm_fill(task, occluders, 0, rm_buffer_size(occluders), 0);
        RM_LAUNCH(task, "fusion_occluders", lanes, RM_BUFFER(metres), RM_VALUE(grid),
                  RM_VALUE(view), RM_BUFFER(occluders));
    }
    struct rm_buffer *pixels = rm_upload(task, photo->pixels, rm_pixel_count(&photo->camera), 3);
    RM_LAUNCH(task, "fusion_register_color", lanes, RM_BUFFER(metres), RM_VALUE(grid),
              RM_VALUE(view), RM_BUFFER(pixels), RM_BUFFER(occluders), RM_INT(is_first),
              RM_BUFFER(frame->colors));
}

static void add_photos(struct rm_task *task, const struct rm_readings *readings,
                       const struct rm_photo *photos, size_t count, struct rm_depth_frame *frame) {
    struct rm_depth_frame unmasked = *frame;
    bool has_parallax = false;
    for (size_t i = 0; i < count; i++)
        has_parallax |= baseline(&photos[i]) > 0;
    if (readings->mask && has_parallax) {
        struct rm_readings all = {readings->sensor, readings->raw, readings->dtype, NULL};
        rm_depth_convert_readings(task, frame->settings, &all, &unmasked);
        rm_free(task, unmasked.reported);
    }
    for (size_t i = 0; i < count; i++)
        add_photo(task, frame, unmasked.metres, &photos[i], i == 0);
}

static bool add_colors(struct rm_task *task, const struct rm_readings *readings,
                       const struct rm_frame *given, struct rm_depth_frame *frame) {
    const struct rm_sensor *sensor = readings->sensor;
    size_t count = rm_pixel_count(&frame->camera);
    frame->colors = rm_scratch(task, count, 4);
    if (given->photo_count)
        add_photos(task, readings, given->photos, given->photo_count, frame);
    else if (rm_depth_is_resampled(frame->settings, sensor))
        add_photos(task, readings, &(struct rm_photo){given->color, *sensor, rm_mat4_identity()}, 1,
                   frame);
    else
        RM_LAUNCH(task, "fusion_copy_color", rm_fusion_items(count),
                  RM_BUFFER(rm_upload(task, given->color, count, 3)), RM_INT(count),
                  RM_BUFFER(frame->colors));
    if (!readings->mask)
        return rm_ok(task);
    struct kernel_sensor lens = rm_kernel_sensor(sensor), grid = rm_kernel_sensor(&frame->camera);
    return RM_LAUNCH(task, "fusion_mask_color", rm_fusion_pixels(&frame->camera),
                     RM_BUFFER(readings->mask), RM_VALUE(lens), RM_VALUE(grid),
                     RM_BUFFER(frame->colors));
}

bool rm_frame_prepare(struct rm_task *task, const struct rm_depth_settings *settings,
                      const struct rm_frame *frame, struct rm_depth_frame *prepared) {
    struct rm_sensor sensor = frame->camera ? *frame->camera : settings->camera;
    sensor.noise = settings->camera.noise;
    struct rm_readings readings = {&sensor, .dtype = frame->scan ? RM_FLOAT32 : frame->depth.dtype};
    readings.raw = frame->scan
                       ? rm_scan_ranges(task, settings, frame->scan, &sensor)
                       : rm_upload(task, frame->depth.data, rm_array_bytes(&frame->depth), 1);
    if (frame->mask)
        readings.mask = rm_upload(task, frame->mask, rm_pixel_count(&sensor), 1);
    if (!rm_depth_convert_readings(task, settings, &readings, prepared))
        return false;
    return !(frame->color || frame->photo_count) || add_colors(task, &readings, frame, prepared);
}
