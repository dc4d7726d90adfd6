#include "tests/reference/lidar.h"

struct cell {
    int column, row;
};

/* The kernel's bearing is this curve in each eighth of the circle. */
static struct cell cell_of(struct rm_vec3 point) {
    double exact = atan2(point.y, point.x), axis = round(exact / M_PI_2) * M_PI_2;
    double ratio = tan(exact - axis);
    double turns = axis / (2 * M_PI) + ratio * (0.125 + 0.0435 * (1 - fabs(ratio)));
    int row = (int)((point.z / rm_vec3_length(point) + 1) / 2 * LIDAR_WITNESS_ROWS);
    return (struct cell){(int)((turns + 0.5) * LIDAR_WITNESS_COLUMNS) % LIDAR_WITNESS_COLUMNS,
                         RM_MIN(row, LIDAR_WITNESS_ROWS - 1)};
}

void twin_draw_witness(const struct rm_cloud *cloud, struct twin_witness *witness) {
    for (size_t i = 0; i < cloud->count; i++) {
        struct rm_vec3 point = rm_cloud_point(cloud, i);
        double range = rm_vec3_length(point);
        if (!(range > 0))
            continue;
        struct cell at = cell_of(point);
        double *held = &witness->ranges[at.row][at.column];
        witness->row_cells[at.row] += *held == 0;
        witness->column_cells[at.column] += *held == 0;
        *held = *held == 0 ? range : fmin(*held, range);
    }
}

static int wrapped(int column) {
    return (column + LIDAR_WITNESS_COLUMNS) % LIDAR_WITNESS_COLUMNS;
}

static bool is_row(int row) {
    return row >= 0 && row < LIDAR_WITNESS_ROWS;
}

/* The least range in a square of a quadrant, from `first` cells off its axes to `last`. */
static double least_range(const struct twin_witness *witness, struct cell at, struct cell side,
                          int first, int last) {
    double least = INFINITY;
    for (int up = first; up <= last; up++)
        for (int across = first; across <= last && is_row(at.row + up * side.row); across++) {
            double range =
                witness->ranges[at.row + up * side.row][wrapped(at.column + across * side.column)];
            least = range > 0 ? fmin(least, range) : least;
        }
    return least;
}

static bool is_sky(const struct twin_witness *witness, struct cell at, struct cell side,
                   int reach) {
    int rows = 0, columns = 0;
    for (int step = 2; step <= reach; step++) {
        int row = at.row + step * side.row;
        rows += is_row(row) && witness->row_cells[row] >= 32;
        columns += witness->column_cells[wrapped(at.column + step * side.column)] > 0;
    }
    return rows && columns && at.row >= LIDAR_WITNESS_ROWS / 2 - reach;
}

bool twin_sees_through(const struct twin_witness *witness, struct rm_vec3 point, int reach,
                       double margin) {
    if (!(rm_vec3_length(point) > 0))
        return false;
    struct cell at = cell_of(point);
    double least = INFINITY;
    int known_sides = 0, smallest = reach + 1, rim = RM_MIN(3, reach);
    for (int quadrant = 0; quadrant < 4; quadrant++) {
        struct cell side = {quadrant % 2 ? 1 : -1, quadrant / 2 ? 1 : -1};
        int size = 1, most = known_sides == quadrant ? reach : rim;
        while (size <= most && isinf(least_range(witness, at, side, 1, size)))
            size++;
        least = fmin(least, least_range(witness, at, side, 0, RM_MIN(size, most)));
        known_sides += size <= reach || is_sky(witness, at, side, reach);
        smallest = RM_MIN(smallest, size);
    }
    double beyond = least / rm_vec3_length(point) - 1;
    return known_sides == 4 ? beyond > margin : smallest <= rim && beyond > margin + 0.05;
}
