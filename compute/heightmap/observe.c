#include "compute/heightmap/observe.h"

#include "compute/heightmap/tiles.h"

#define PIECE_BYTES (64 * RM_MIB) /* of a raster's samples on the device at once */
#define FARTHEST_PIXEL 1e9        /* that fixed point can hold */

/* For kernels that share out their elements. */
static struct rm_grid shared_grid(const struct rm_task *task, size_t count, size_t on_gpu) {
    return rm_task_device(task)->gpu_shaped ? rm_grid1(RM_MIN(count, on_gpu), 128)
                                            : rm_grid1(RM_MIN(rm_divide_up(count, 4096), 64), 1);
}

/* What a raster's values become on the device: (value - base) * factor. */
struct units {
    double base, factor;
};

static struct units depth_units(const struct rm_heightmap_grid *grid, double offset) {
    return (struct units){grid->z_top - offset, -1 / grid->dz};
}

static struct units variance_units(const struct rm_heightmap_grid *grid) {
    return (struct units){0, 1 / (grid->dz * grid->dz)};
}

static struct hm_decoding decoding_of(const struct rm_raster *raster, struct units units) {
    enum rm_dtype dtype = raster->samples.dtype;
    double base = (units.base - raster->offset) / raster->scale;
    return (struct hm_decoding){
        .nodata = raster->nodata,
        .has_nodata = raster->has_nodata,
        .base_high = (float)base,
        .base_low = (float)(base - (float)base),
        .scale = (float)(raster->scale * units.factor),
        .bytes = (int)rm_dtype_size(dtype),
        .is_float = dtype == RM_FLOAT32 || dtype == RM_FLOAT64,
        .is_signed =
            dtype == RM_INT8 || dtype == RM_INT16 || dtype == RM_INT32 || dtype == RM_INT64,
    };
}

/* Fills `values` from the raster's samples, from the first-th on. */
static bool decode(struct rm_task *task, const struct rm_raster *raster, struct units units,
                   size_t first, struct rm_buffer *values) {
    struct hm_decoding decoding = decoding_of(raster, units);
    size_t size = (size_t)decoding.bytes, count = rm_buffer_size(values) / sizeof(float);
    size_t piece = RM_MIN(count, PIECE_BYTES / size);
    struct rm_buffer *samples = rm_scratch(task, piece, size);
    for (size_t done = 0; done < count; done += piece) {
        size_t length = RM_MIN(piece, count - done);
        if (done && !rm_checkpoint(task, (double)done / (double)count))
            return false;
        rm_write(task, samples, 0, (const char *)raster->samples.data + (first + done) * size,
                 length * size);
        RM_LAUNCH(task, "heightmap_decode", shared_grid(task, length, 1 << 19), RM_BUFFER(samples),
                  RM_UINT(length), RM_VALUE(decoding), RM_BUFFER(values), RM_ULONG(done));
    }
    return rm_ok(task);
}

/* Cells are counted from the map's corner as it is now. */
static struct rm_mat4 cells_from_world(const struct rm_heightmap_grid *grid, double offset) {
    double corner[2];
    rm_heightmap_corner(grid, grid->cells.x, grid->cells.y, corner);
    const double *size = grid->cell_size;
    return (struct rm_mat4){{{1 / size[0], 0, 0, -corner[0] / size[0]},
                             {0, -1 / size[1], 0, corner[1] / size[1]},
                             {0, 0, -1 / grid->dz, (grid->z_top - offset) / grid->dz},
                             {0, 0, 0, 1}}};
}

static struct rm_mat4 cells_from_pixels(const struct rm_heightmap_grid *grid,
                                        const struct rm_raster *raster) {
    struct rm_mat4 from_world = cells_from_world(grid, 0);
    return raster->placed ? rm_mat4_multiply(&from_world, &raster->world_from_pixel)
                          : rm_mat4_identity();
}

static struct hm_rect pixels_of(const struct rm_raster *raster) {
    return (struct hm_rect){0, 0, (int)raster->samples.shape.size[1],
                            (int)raster->samples.shape.size[0]};
}

static void transform_bounds(const struct rm_mat4 *transform, struct hm_rect rect,
                             double bounds[4]) {
    bounds[0] = bounds[1] = INFINITY;
    bounds[2] = bounds[3] = -INFINITY;
    for (int i = 0; i < 4; i++) {
        struct rm_vec3 corner = {rect.x + (i & 1) * rect.width, rect.y + (i >> 1) * rect.height, 0};
        struct rm_vec3 point = rm_mat4_point(transform, corner);
        bounds[0] = fmin(bounds[0], point.x);
        bounds[1] = fmin(bounds[1], point.y);
        bounds[2] = fmax(bounds[2], point.x);
        bounds[3] = fmax(bounds[3], point.y);
    }
}

void rm_raster_bounds(const struct rm_raster *raster, double bounds[4]) {
    transform_bounds(&raster->world_from_pixel, pixels_of(raster), bounds);
}

static int clamp_to(double value, int most) {
    return (int)fmin(fmax(value, 0), most);
}

/* The cells of `to`, which starts at (0, 0), whose centres are within `margin` of the bounds. */
static struct hm_rect cells_in_bounds(const double bounds[4], double margin, struct hm_rect to) {
    int x = clamp_to(ceil(bounds[0] - margin - 0.5), to.width);
    int y = clamp_to(ceil(bounds[1] - margin - 0.5), to.height);
    return (struct hm_rect){x, y, clamp_to(ceil(bounds[2] + margin - 0.5), to.width) - x,
                            clamp_to(ceil(bounds[3] + margin - 0.5), to.height) - y};
}

/* How many centres of the cells of `from` land in `to`. Both start at (0, 0). */
static size_t centres_within(const struct rm_mat4 *transform, struct hm_rect from,
                             struct hm_rect to) {
    size_t count = 0;
    for (int row = 0; row < from.height; row++) {
        double first = 0, last = from.width;
        for (int axis = 0; axis < 2; axis++) {
            const double *line = transform->m[axis];
            double start = line[1] * (row + 0.5) + line[3], end = axis ? to.height : to.width;
            if (line[0] != 0) {
                first = fmax(first, fmin(-start / line[0], (end - start) / line[0]));
                last = fmin(last, fmax(-start / line[0], (end - start) / line[0]));
            } else if (start < 0 || start >= end) {
                last = 0;
            }
        }
        count += first < last ? (size_t)(ceil(last - 0.5) - ceil(first - 0.5)) : 0;
    }
    return count;
}

static int64_t fixed(double pixels) {
    return llround(ldexp(pixels, HM_FIXED_BITS));
}

/* Fills `values`, an image of `cells`. Only the raster's rows that they need go to the device. */
static bool resample(struct rm_task *task, const struct rm_heightmap_grid *grid,
                     const struct rm_raster *raster, struct units units, struct hm_rect cells,
                     struct rm_buffer *values) {
    struct rm_mat4 forward = cells_from_pixels(grid, raster), back;
    struct hm_rect pixels = pixels_of(raster);
    double bounds[4] = {NAN};
    if (rm_mat4_invert(&forward, &back))
        transform_bounds(&back, cells, bounds);
    if (!(fabs(bounds[0]) + fabs(bounds[1]) + fabs(bounds[2]) + fabs(bounds[3]) < FARTHEST_PIXEL))
        return rm_fail(task, RM_INVALID,
                       "the raster's pixels are out of all proportion to the map's cells; check "
                       "that both use the same units");
    struct hm_rect needed = cells_in_bounds(bounds, 1, pixels);
    struct rm_vec3 first = rm_mat4_point(&back, (struct rm_vec3){cells.x + 0.5, cells.y + 0.5, 0});
    struct hm_resampling map = {.first = {fixed(first.x - 0.5), fixed(first.y - 0.5 - needed.y)},
                                .by_column = {fixed(back.m[0][0]), fixed(back.m[1][0])},
                                .by_row = {fixed(back.m[0][1]), fixed(back.m[1][1])},
                                .source_width = pixels.width,
                                .source_height = needed.height};
    struct rm_buffer *source =
        rm_scratch(task, (size_t)pixels.width * (size_t)needed.height, sizeof(float));
    return decode(task, raster, units, (size_t)needed.y * (size_t)pixels.width, source) &&
           RM_LAUNCH(task, "heightmap_resample", rm_cell_grid(task, cells), RM_BUFFER(source),
                     RM_VALUE(map), RM_INT(cells.width), RM_INT(cells.height), RM_BUFFER(values));
}

/* Whether the raster's pixels are those cells, as closely as resampling can tell. */
static bool coincides(const struct rm_heightmap_grid *grid, const struct rm_raster *raster,
                      struct hm_rect cells) {
    struct rm_mat4 forward = cells_from_pixels(grid, raster);
    struct hm_rect pixels = pixels_of(raster);
    double x = fabs(forward.m[0][0] - 1) + fabs(forward.m[1][0]);
    double y = fabs(forward.m[1][1] - 1) + fabs(forward.m[0][1]);
    return pixels.width == cells.width && pixels.height == cells.height &&
           x * pixels.width + y * pixels.height + fabs(forward.m[0][3] - cells.x) +
                   fabs(forward.m[1][3] - cells.y) <
               1e-6;
}

static bool onto_cells(struct rm_task *task, const struct rm_heightmap_grid *grid,
                       const struct rm_raster *raster, struct units units, struct hm_rect cells,
                       struct rm_buffer **values) {
    *values = rm_buffer_new(task, rm_rect_area(cells), sizeof(float));
    const struct rm_buffer *mark = task->scratch;
    bool done = coincides(grid, raster, cells)
                    ? decode(task, raster, units, 0, *values)
                    : resample(task, grid, raster, units, cells, *values);
    if (rm_buffer_size(*values) > PIECE_BYTES)
        rm_scratch_release(task, mark);
    return done;
}

static bool observe_raster(struct rm_task *task, const struct rm_heightmap_grid *grid,
                           const struct rm_source *source, struct rm_observation *observation,
                           struct rm_coverage *coverage, size_t *covered) {
    struct rm_mat4 forward = cells_from_pixels(grid, source->height), back;
    struct hm_rect pixels = pixels_of(source->height);
    struct hm_rect map = {0, 0, grid->cells.width, grid->cells.height};
    double bounds[4];
    transform_bounds(&forward, pixels, bounds);
    struct hm_rect cells = observation->cells = cells_in_bounds(bounds, 0, map);
    *covered = rm_mat4_invert(&forward, &back) ? centres_within(&back, map, pixels) : 0;
    if (!*covered || !rm_rect_area(cells)) {
        rm_raster_bounds(source->height, bounds);
        return rm_fail(
            task, RM_INVALID,
            "the raster misses the map: it covers x %.10g to %.10g and y %.10g to %.10g, "
            "outside the map's %s, so they do not overlap; check its CRS and the origin",
            bounds[0], bounds[2], bounds[1], bounds[3], rm_heightmap_extent_text(task, grid));
    }
    coverage->outside = rm_rect_area(pixels) - centres_within(&forward, pixels, map);
    return onto_cells(task, grid, source->height, depth_units(grid, source->offset), cells,
                      &observation->depths) &&
           (!source->variance || onto_cells(task, grid, source->variance, variance_units(grid),
                                            cells, &observation->variances));
}

struct points {
    struct hm_points layout;
    struct rm_buffer *xs, *ys, *zs, *variances;
};

/* A round position near the cloud: nothing for a scan about its sensor. */
static struct rm_vec3 pivot_of(const struct rm_cloud *cloud) {
    const struct rm_record *record = &cloud->record;
    for (size_t i = 0; i < cloud->count; i++) {
        struct rm_vec3 point = {rm_cloud_value(cloud, i, record->x),
                                rm_cloud_value(cloud, i, record->y),
                                rm_cloud_value(cloud, i, record->z)};
        double length = rm_vec3_length(point);
        if (length > 0 && length < 1e8)
            return (struct rm_vec3){1024 * trunc(point.x / 1024), 1024 * trunc(point.y / 1024),
                                    1024 * trunc(point.z / 1024)};
    }
    return (struct rm_vec3){0};
}

static struct points upload_cloud(struct rm_task *task, const struct rm_heightmap_grid *grid,
                                  const struct rm_source *source) {
    const struct rm_cloud *cloud = source->cloud;
    struct rm_vec3 pivot = pivot_of(cloud);
    struct rm_mat4 from_world = cells_from_world(grid, source->offset);
    struct rm_mat4 from_sensor = rm_mat4_multiply(&from_world, &source->world_from_sensor);
    struct rm_mat4 shift = rm_mat4_translation(rm_vec3_add(cloud->origin, pivot));
    struct rm_mat4 from_point = rm_mat4_multiply(&from_sensor, &shift);
    struct rm_buffer *records = rm_upload(task, cloud->records, rm_cloud_bytes(cloud), 1);
    struct points points = {
        .layout = {.pivot = {(float)pivot.x, (float)pivot.y, (float)pivot.z},
                   .count = (uint32_t)cloud->count,
                   .stride = cloud->record.stride,
                   .offset = {cloud->record.x, cloud->record.y, cloud->record.z}},
        .xs = records,
        .ys = records,
        .zs = records};
    rm_mat4_to_floats(&from_point, points.layout.cells_from_point);
    return points;
}

static struct rm_buffer *decoded(struct rm_task *task, const struct rm_raster *raster,
                                 struct units units) {
    struct rm_buffer *values =
        raster ? rm_scratch(task, rm_shape_count(&raster->samples.shape), sizeof(float)) : NULL;
    return values && decode(task, raster, units, 0, values) ? values : NULL;
}

static struct points upload_pixels(struct rm_task *task, const struct rm_heightmap_grid *grid,
                                   const struct rm_source *source) {
    double corner[2];
    rm_heightmap_corner(grid, grid->cells.x, grid->cells.y, corner);
    struct points points = {
        .layout = {.cells_from_point = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0},
                   .count = (uint32_t)rm_shape_count(&source->height->samples.shape),
                   .stride = 1}};
    points.xs = decoded(task, source->x, (struct units){corner[0], 1 / grid->cell_size[0]});
    points.ys = decoded(task, source->y, (struct units){corner[1], -1 / grid->cell_size[1]});
    points.zs = decoded(task, source->height, depth_units(grid, source->offset));
    points.variances = decoded(task, source->variance, variance_units(grid));
    return points;
}

static struct rm_buffer *empty_image(struct rm_task *task, struct hm_rect cells) {
    struct rm_buffer *image = rm_buffer_new(task, rm_rect_area(cells), sizeof(float));
    rm_fill(task, image, 0, rm_buffer_size(image), UINT32_MAX);
    return image;
}

static bool bin(struct rm_task *task, const struct points *points,
                const struct rm_observation *observation) {
    return RM_LAUNCH(task, "heightmap_bin", shared_grid(task, points->layout.count, 1 << 19),
                     RM_BUFFER(points->xs), RM_BUFFER(points->ys), RM_BUFFER(points->zs),
                     RM_BUFFER(points->variances), RM_VALUE(points->layout),
                     RM_VALUE(observation->cells), RM_BUFFER(observation->depths),
                     RM_BUFFER(observation->variances));
}

static bool observe_points(struct rm_task *task, const struct rm_heightmap_grid *grid,
                           const struct rm_source *source, struct rm_observation *observation,
                           struct rm_coverage *coverage) {
    struct points points = (source->cloud ? upload_cloud : upload_pixels)(task, grid, source);
    points.layout.map_width = grid->cells.width;
    points.layout.map_height = grid->cells.height;
    struct hm_point_tally *tally = rm_alloc(task, 1, sizeof *tally);
    if (!tally)
        return false;
    *tally = (struct hm_point_tally){
        .least_x = INT32_MAX, .least_y = INT32_MAX, .most_x = -1, .most_y = -1};
    struct rm_buffer *counted = rm_upload(task, tally, 1, sizeof *tally);
    RM_LAUNCH(task, "heightmap_survey", shared_grid(task, points.layout.count, 1 << 14),
              RM_BUFFER(points.xs), RM_BUFFER(points.ys), RM_BUFFER(points.zs),
              RM_BUFFER(points.variances), RM_VALUE(points.layout), RM_BUFFER(counted));
    if (!rm_read(task, counted, 0, tally, sizeof *tally) || !rm_finish(task))
        return false;
    *coverage = (struct rm_coverage){
        .nodata = tally->nodata, .outside = tally->outside, .out_of_range = tally->above};
    if (tally->most_x < 0)
        return tally->above || !tally->outside ||
               rm_fail(task, RM_INVALID,
                       "the observation misses the map: all its points are outside %s; check %s "
                       "and the map's origin",
                       rm_heightmap_extent_text(task, grid),
                       source->cloud ? "world_from_sensor" : "x, y");
    observation->cells =
        (struct hm_rect){tally->least_x, tally->least_y, tally->most_x + 1 - tally->least_x,
                         tally->most_y + 1 - tally->least_y};
    observation->depths = empty_image(task, observation->cells);
    if (!bin(task, &points, observation) || !points.variances)
        return rm_ok(task);
    observation->variances = empty_image(task, observation->cells);
    return bin(task, &points, observation);
}

/* Counts the cells into `coverage`, and finds the largest variance. */
static bool tally_cells(struct rm_task *task, const struct rm_heightmap_grid *grid,
                        struct rm_observation *observation, struct rm_coverage *coverage) {
    size_t cells = rm_rect_area(observation->cells);
    struct hm_cell_tally *tally = rm_alloc(task, 1, sizeof *tally);
    struct rm_buffer *counted = rm_scratch(task, 1, sizeof *tally);
    rm_fill(task, counted, 0, sizeof *tally, 0);
    RM_LAUNCH(task, "heightmap_tally", shared_grid(task, cells, 1 << 16),
              RM_BUFFER(observation->depths), RM_BUFFER(observation->variances), RM_ULONG(cells),
              RM_INT(grid->layers), RM_BUFFER(counted));
    if (!rm_read(task, counted, 0, tally, sizeof *tally) || !rm_finish(task) || !tally)
        return false;
    if (tally->negative_variances)
        return rm_fail_param(task, "variance",
                             "the variance is negative in %u cells; mark nodata with NaN",
                             tally->negative_variances);
    observation->largest_variance = observation->variances
                                        ? rm_dtype_load(RM_FLOAT32, &tally->largest_variance)
                                        : pow(observation->sigma / grid->dz, 2);
    coverage->used = tally->in_range;
    coverage->out_of_range += tally->out_of_range;
    coverage->known = (size_t)tally->in_range + tally->out_of_range;
    return true;
}

bool rm_heightmap_observe(struct rm_task *task, const struct rm_heightmap_grid *grid,
                          const struct rm_source *source, struct rm_observation *observation,
                          struct rm_coverage *coverage) {
    *observation =
        (struct rm_observation){.sigma = source->sigma, .outlier_rate = source->outlier_rate};
    *coverage = (struct rm_coverage){0};
    size_t covered = 0;
    bool placed = source->cloud || source->x
                      ? observe_points(task, grid, source, observation, coverage)
                      : observe_raster(task, grid, source, observation, coverage, &covered);
    if (!placed || !tally_cells(task, grid, observation, coverage))
        return false;
    coverage->nodata += covered - RM_MIN(covered, coverage->known);
    observation->cells.x += grid->cells.x;
    observation->cells.y += grid->cells.y;
    return true;
}

bool rm_heightmap_restore(struct rm_task *task, const struct rm_heightmap_grid *grid,
                          const float *depths, const float *variances,
                          struct rm_observation *observation) {
    size_t bytes = rm_rect_area(observation->cells) * sizeof(float);
    observation->depths = rm_buffer_new(task, bytes, 1);
    rm_write(task, observation->depths, 0, depths, bytes);
    if (variances) {
        observation->variances = rm_buffer_new(task, bytes, 1);
        rm_write(task, observation->variances, 0, variances, bytes);
    }
    return tally_cells(task, grid, observation, &(struct rm_coverage){0});
}
