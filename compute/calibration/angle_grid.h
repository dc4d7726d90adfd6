/* Finds the things that lie near a direction from the lidar. */
#ifndef RM_CALIBRATION_ANGLE_GRID_H
#define RM_CALIBRATION_ANGLE_GRID_H

#include "compute/runtime/task.h"

/* Radians, and metres from the lidar. */
struct rm_polar {
    float azimuth, elevation, range;
};

struct rm_angle_grid {
    struct rm_polar least, most;
    float cell; /* radians */
    int columns, rows;
    uint32_t *starts; /* of each cell in `order`, row by row, and then the count */
    uint32_t *order;  /* the places' indices, cell by cell */
};

bool rm_make_angle_grid(struct rm_task *task, const struct rm_polar *places, size_t count,
                        float cell, struct rm_angle_grid *grid);

/* A block of cells, with its last column and row. */
struct rm_cell_block {
    int left, right, bottom, top;
};

/* The cells that hold all places within `reach` of a direction, in azimuth and in elevation. */
struct rm_cell_block rm_cells_around(const struct rm_angle_grid *grid, struct rm_polar place,
                                     float reach);

/* The places of a block's row are order[first] to order[end - 1]. */
static inline void rm_cell_row(const struct rm_angle_grid *grid, struct rm_cell_block block,
                               int row, uint32_t *first, uint32_t *end) {
    *first = grid->starts[row * grid->columns + block.left];
    *end = grid->starts[row * grid->columns + block.right + 1];
}

#endif
