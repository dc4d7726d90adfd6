#include "api/heightmap/region.h"

#include "api/formats/geo/transform.h"
#include "compute/runtime/slice.h"

#define SLICE_CELLS ((size_t)1 << 22)
#define ALIKE_ROWS 1e-3   /* the change in a cell's size over a map that slopes can ignore */
#define MEASURED_ROWS 128 /* at most; those between are interpolated */

const struct api_param heightmap_region_params[] = {
    {.name = "bounds",
     .type = API_NUMBERS,
     .unit = "m",
     .min_count = 4,
     .max_count = 4,
     .help = "Limits the result to the cells that this rectangle touches: the smallest x and y, "
             "then the largest. By default, the whole map."},
    {0},
};

/* The run of cells from `from` to `to`, which count from the first of `size`. */
static void cells_touched(double from, double to, int size, int *first, int *count) {
    const double slack = 1e-6; /* so that bounds on a cell's edge do not take in its neighbour */
    *first = (int)fmin(fmax(floor(from + slack), 0), size);
    *count = from < to ? (int)fmin(fmax(ceil(to - slack), *first), size) - *first : 0;
}

struct hm_rect heightmap_region(const struct api_job *job) {
    const struct heightmap_state *state = job->state;
    const struct rm_heightmap_grid *grid = &state->map.grid;
    const double *size = grid->cell_size;
    double bounds[4], corner[2];
    if (!api_numbers(job->params, "bounds", bounds, 4))
        return grid->cells;
    struct hm_rect cells;
    rm_heightmap_corner(grid, grid->cells.x, grid->cells.y, corner);
    cells_touched((bounds[0] - corner[0]) / size[0], (bounds[2] - corner[0]) / size[0],
                  grid->cells.width, &cells.x, &cells.width);
    cells_touched((corner[1] - bounds[3]) / size[1], (corner[1] - bounds[1]) / size[1],
                  grid->cells.height, &cells.y, &cells.height);
    cells.x += grid->cells.x;
    cells.y += grid->cells.y;
    return cells;
}

static void explain_emptiness(struct api_job *job, struct hm_rect cells) {
    const struct heightmap_state *state = job->state;
    bool reached = false, out_of_range = false;
    for (size_t i = 0; i < state->map.count; i++) {
        const json_t *record = json_array_get(state->records, i);
        struct hm_rect covered = state->map.observations[i].cells;
        if (covered.width && !rm_rect_overlap(covered, cells).width)
            continue;
        if (api_integer(record, "used"))
            return;
        reached = true;
        out_of_range |= api_integer(record, "out_of_range") > 0;
    }
    api_warn(job, "the map is empty here: %s",
             !state->map.count ? "it has no observations"
             : !reached        ? "none of its observations reaches this part"
             : out_of_range    ? "its observations are out of range, not between z_min and z_max"
                               : "its observations are all nodata");
}

bool heightmap_report_region(struct api_job *job, struct hm_rect *cells) {
    const struct heightmap_state *state = job->state;
    *cells = heightmap_region(job);
    if (!rm_rect_area(*cells))
        return rm_fail_param(&job->task, "bounds",
                             "bounds, the least x and y and then the greatest, hold no cell of the "
                             "map, which covers %s",
                             rm_heightmap_extent_text(&job->task, &state->map.grid));
    if (!state->map.robot.past)
        explain_emptiness(job, *cells);
    double unit = crs_height_unit(&job->task, &state->crs);
    if (unit != 1)
        api_report(job, "height_unit", json_real(unit));
    return heightmap_report(job, heightmap_describe_cells(state, *cells)) &&
           api_report(job, "observations", json_integer((json_int_t)state->map.count));
}

/* `row` counts from the map's top edge. False if the sides are only nominal. */
static bool measure_at(struct api_job *job, double row, double sides[2]) {
    const struct heightmap_state *state = job->state;
    const struct rm_heightmap_grid *grid = &state->map.grid;
    double point[2], unit = crs_height_unit(&job->task, &state->crs);
    rm_heightmap_corner(grid, grid->cells.x + grid->cells.width / 2, grid->cells.y, point);
    point[1] -= row * grid->cell_size[1];
    bool is_true = crs_measure(&job->task, &state->crs, point, grid->cell_size, sides);
    sides[0] /= unit;
    sides[1] /= unit;
    return is_true;
}

void heightmap_measure_cell(struct api_job *job, double sides[2]) {
    const struct heightmap_state *state = job->state;
    if (!measure_at(job, state->map.grid.cells.height / 2.0, sides) && api_wants(job, "slope"))
        api_warn(job, "the server lacks PROJ's database, so slopes take the cells' sizes for true "
                      "lengths in metres or degrees");
}

/* The rows that are measured are the map's own, so that a part of it has the whole's slopes. */
const float *heightmap_measure_rows(struct api_job *job, struct hm_rect cells) {
    struct hm_rect map = ((const struct heightmap_state *)job->state)->map.grid.cells;
    double above[2], below[2], middle[2], change = 0;
    measure_at(job, 0.5, above);
    measure_at(job, map.height / 2.0, middle);
    measure_at(job, map.height - 0.5, below);
    for (int axis = 0; axis < 2; axis++)
        change += fabs(above[axis] / middle[axis] - 1) + fabs(below[axis] / middle[axis] - 1);
    float *sides =
        change > ALIKE_ROWS ? rm_alloc(&job->task, (size_t)cells.height, 2 * sizeof *sides) : NULL;
    int step = map.height / MEASURED_ROWS + 1, first = 0, last = 0;
    for (int i = 0; sides && i < cells.height; i++) {
        int row = cells.y - map.y + i;
        if (i == 0 || row % step == 0) {
            first = row - row % step;
            last = RM_MIN(first + step, map.height - 1);
            measure_at(job, first + 0.5, above);
            measure_at(job, last + 0.5, below);
        }
        double share = (double)(row - first) / RM_MAX(last - first, 1);
        for (int axis = 0; axis < 2; axis++)
            sides[2 * i + axis] = (float)(above[axis] + share * (below[axis] - above[axis]));
    }
    return sides;
}

/* Through the device, which is what narrows an image to the request's dtype. */
bool heightmap_add_image(struct api_job *job, const char *name, size_t width, size_t height,
                         const float *values) {
    struct rm_task *task = &job->task;
    size_t cells = width * height;
    struct rm_image_sink *sink = api_add_image(job, name, RM_SHAPE(height, width));
    if (!sink)
        return false;
    float least = INFINITY, most = -INFINITY;
    for (size_t i = 0; sink->dtype == RM_UINT16 && i < cells; i++) {
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
    }
    if (least <= most)
        rm_image_sink_set_range(sink, least, most);
    struct rm_buffer *image = rm_scratch(task, RM_MIN(cells, SLICE_CELLS), sizeof *values);
    for (struct rm_slice slice = rm_slices(cells, SLICE_CELLS, (struct rm_work){0});
         rm_next_slice(task, &slice);) {
        rm_write(task, image, 0, values + slice.first, slice.count * sizeof *values);
        rm_read_image(task, image, slice.count, sink, slice.first);
    }
    return rm_finish(task);
}
