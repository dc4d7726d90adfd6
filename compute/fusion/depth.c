#include "compute/fusion/depth.h"

static struct rm_sensor grid_of(const struct rm_depth_settings *settings,
                                const struct rm_sensor *sensor) {
    if (sensor->model == SENSOR_SPHERICAL)
        return *sensor;
    struct rm_sensor whole = rm_sensor_ideal(sensor);
    return rm_sensor_binned(&whole, settings->downsample);
}

struct rm_sensor rm_depth_camera(const struct rm_depth_settings *settings) {
    return grid_of(settings, &settings->camera);
}

bool rm_depth_is_resampled(const struct rm_depth_settings *settings,
                           const struct rm_sensor *sensor) {
    return sensor->model != SENSOR_SPHERICAL &&
           (!rm_sensor_is_ideal(sensor) || settings->downsample > 1);
}

bool rm_depth_convert(struct rm_task *task, const struct rm_depth_settings *settings,
                      const struct rm_buffer *raw, enum rm_dtype dtype,
                      struct rm_depth_frame *frame) {
    struct rm_readings readings = {&settings->camera, raw, dtype, NULL};
    return rm_depth_convert_readings(task, settings, &readings, frame);
}

bool rm_depth_frame_new(struct rm_task *task, const struct rm_depth_settings *settings,
                        const struct rm_sensor *grid, struct rm_depth_frame *frame) {
    *frame = (struct rm_depth_frame){.settings = settings, .camera = *grid};
    size_t report_size =
        sizeof(struct fusion_report) + frame->camera.height * sizeof(struct fusion_row_counts);
    frame->metres = rm_scratch(task, rm_pixel_count(&frame->camera), sizeof(float));
    frame->report = rm_scratch(task, report_size, 1);
    frame->reported = rm_alloc(task, report_size, 1);
    return rm_ok(task);
}

bool rm_depth_convert_readings(struct rm_task *task, const struct rm_depth_settings *settings,
                               const struct rm_readings *readings, struct rm_depth_frame *frame) {
    struct rm_sensor grid = grid_of(settings, readings->sensor);
    rm_depth_frame_new(task, settings, &grid, frame);
    struct kernel_sensor sensor = rm_kernel_sensor(readings->sensor);
    struct kernel_sensor camera = rm_kernel_sensor(&frame->camera);
    struct fusion_readings rules = {
        .is_float = readings->dtype == RM_FLOAT32,
        .resampled = rm_depth_is_resampled(settings, readings->sensor),
        .units_per_metre = readings->dtype == RM_FLOAT32 ? 1 : settings->depth_scale,
        /* A GPU's division is not exact, and a reading at a limit is within it. */
        .min_depth = settings->min_depth * (1 - 1e-6),
        .max_depth = settings->max_depth * (1 + 1e-6)};
    return RM_LAUNCH(task, "fusion_convert", rm_fusion_groups(task, frame->camera.height),
                     RM_BUFFER(readings->raw), RM_BUFFER(readings->mask), RM_VALUE(rules),
                     RM_VALUE(sensor), RM_VALUE(camera), RM_BUFFER(frame->metres),
                     RM_BUFFER(frame->report));
}

static struct rm_buffer *smoothed(struct rm_task *task, const struct rm_depth_frame *frame) {
    const struct rm_depth_settings *settings = frame->settings;
    struct rm_buffer *smooth = rm_scratch(task, rm_pixel_count(&frame->camera), sizeof(float));
    RM_LAUNCH(task, "fusion_bilateral", rm_fusion_lanes(task, &frame->camera),
              RM_BUFFER(frame->metres), RM_INT(frame->camera.width), RM_INT(frame->camera.height),
              RM_INT(settings->radius), RM_FLOAT(0.5 / pow(settings->sigma_space, 2)),
              RM_FLOAT(0.5 / pow(settings->sigma_range, 2)), RM_BUFFER(smooth));
    return smooth;
}

bool rm_depth_build_pyramid(struct rm_task *task, struct rm_depth_frame *frame) {
    struct rm_buffer *depth = smoothed(task, frame);
    for (int i = 0; i < frame->settings->levels; i++) {
        struct rm_surfels *level = &frame->levels[i];
        level->camera = rm_sensor_binned(&frame->camera, 1 << i);
        size_t count = rm_pixel_count(&level->camera);
        level->pixels = rm_scratch(task, count, 4 * sizeof(float));
        struct rm_buffer *halved =
            i + 1 < frame->settings->levels ? rm_scratch(task, count / 4, sizeof(float)) : NULL;
        struct kernel_sensor camera = rm_kernel_sensor(&level->camera);
        RM_LAUNCH(task, "fusion_level", rm_fusion_lanes(task, &level->camera), RM_BUFFER(depth),
                  RM_VALUE(camera), RM_FLOAT(frame->settings->pyramid_range),
                  RM_BUFFER(level->pixels), RM_BUFFER(halved));
        depth = halved;
    }
    return rm_ok(task);
}

bool rm_depth_filter(struct rm_task *task, const struct rm_depth_settings *settings,
                     const struct rm_array *image, struct rm_depth_frame *frame) {
    struct rm_buffer *raw = rm_upload(task, image->data, rm_array_bytes(image), 1);
    return rm_depth_convert(task, settings, raw, image->dtype, frame) &&
           rm_depth_build_pyramid(task, frame);
}

bool rm_depth_ask_report(struct rm_task *task, struct rm_depth_frame *frame) {
    return rm_read(task, frame->report, 0, frame->reported, rm_buffer_size(frame->report));
}

bool rm_depth_read_report(struct rm_task *task, struct rm_depth_frame *frame) {
    rm_depth_ask_report(task, frame);
    if (rm_finish(task))
        rm_depth_count_readings(frame);
    return rm_ok(task);
}

void rm_depth_count_readings(struct rm_depth_frame *frame) {
    const struct fusion_row_counts *rows = (const void *)(frame->reported + 1);
    frame->valid_pixels = frame->out_of_range_pixels = 0;
    for (int y = 0; y < frame->camera.height; y++) {
        frame->valid_pixels += rows[y].valid;
        frame->out_of_range_pixels += rows[y].out_of_range;
    }
}
