#include "compute/calibration/angle_grid.h"

#include <math.h>

static int cell_along(float offset, float cell, int count) {
    int index = (int)(offset / cell);
    return RM_MAX(0, RM_MIN(index, count - 1));
}

struct rm_cell_block rm_cells_around(const struct rm_angle_grid *grid, struct rm_polar place,
                                     float reach) {
    float x = place.azimuth - grid->least.azimuth, y = place.elevation - grid->least.elevation;
    return (struct rm_cell_block){cell_along(x - reach, grid->cell, grid->columns),
                                  cell_along(x + reach, grid->cell, grid->columns),
                                  cell_along(y - reach, grid->cell, grid->rows),
                                  cell_along(y + reach, grid->cell, grid->rows)};
}

static int cell_of(const struct rm_angle_grid *grid, struct rm_polar place) {
    struct rm_cell_block block = rm_cells_around(grid, place, 0);
    return block.bottom * grid->columns + block.left;
}

bool rm_make_angle_grid(struct rm_task *task, const struct rm_polar *places, size_t count,
                        float cell, struct rm_angle_grid *grid) {
    *grid = (struct rm_angle_grid){.cell = cell};
    if (count)
        grid->least = grid->most = places[0];
    for (size_t i = 0; i < count; i++) {
        grid->least.azimuth = RM_MIN(grid->least.azimuth, places[i].azimuth);
        grid->least.elevation = RM_MIN(grid->least.elevation, places[i].elevation);
        grid->most.azimuth = RM_MAX(grid->most.azimuth, places[i].azimuth);
        grid->most.elevation = RM_MAX(grid->most.elevation, places[i].elevation);
    }
    grid->columns = (int)((grid->most.azimuth - grid->least.azimuth) / cell) + 1;
    grid->rows = (int)((grid->most.elevation - grid->least.elevation) / cell) + 1;
    size_t cells = (size_t)grid->columns * (size_t)grid->rows;
    grid->starts = rm_alloc_zeroed(task, cells + 1, sizeof *grid->starts);
    grid->order = rm_alloc(task, count, sizeof *grid->order);
    if (!rm_ok(task))
        return false;
    for (size_t i = 0; i < count; i++)
        grid->starts[cell_of(grid, places[i])]++;
    for (size_t i = 0; i < cells; i++)
        grid->starts[i + 1] += grid->starts[i];
    for (size_t i = count; i-- > 0;)
        grid->order[--grid->starts[cell_of(grid, places[i])]] = (uint32_t)i;
    return true;
}
