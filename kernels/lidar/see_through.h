/* The see-through rule, which finds the trails of moving things. A witness is a sweep, drawn as the
 * nearest return in each direction from its lidar. If all its returns around a point's direction
 * lie beyond the point, that place was empty when the witness was taken, and so whatever the point
 * was on has moved. The nearest returns on four sides are searched for, so the rule needs to know
 * nothing of the lidar's pattern.
 *
 * A witness's words are its cells, then the number of filled cells in each row and in each
 * column. Columns divide the bearing evenly, and rows the sine of the elevation. */
#include "kernels/common/pose.h"
#include "kernels/lidar/zbuffer.h"

#define WITNESS_CELLS (LIDAR_WITNESS_COLUMNS * LIDAR_WITNESS_ROWS)
#define SCANNED_ROW_CELLS 32 /* fewer are strays, outside the lidar's field of view */
#define RIM_CELLS 3
#define RIM_MARGIN 0.05f

struct bearing {
    int column, row;
    float range; /* not above 0 for a point that has no direction */
};

/* atan2 in turns, to a quarter of a degree. It only has to rise evenly, and a CPU's exact one would
 * take most of a frame's time. */
INLINE float rough_turns(float y, float x) {
    float across = fabs(y), along = fabs(x);
    bool steep = across > along;
    float ratio = steep ? along / across : along > 0 ? across / along : 0;
    float turns = ratio * (0.125f + 0.0435f * (1 - ratio));
    turns = steep ? 0.25f - turns : turns;
    turns = x < 0 ? 0.5f - turns : turns;
    return y < 0 ? -turns : turns;
}

INLINE struct bearing bearing_from(const struct kernel_affine *witness_from_points, float3 point) {
    float3 p = affine_point(witness_from_points, point);
    float range = sqrt(dot(p, p));
    if (!(range > 0 && range <= FLT_MAX))
        return (struct bearing){0, 0, 0};
    int column = (rough_turns(p.y, p.x) + 0.5f) * LIDAR_WITNESS_COLUMNS;
    int row = (p.z / range * 0.5f + 0.5f) * LIDAR_WITNESS_ROWS;
    return (struct bearing){column & (LIDAR_WITNESS_COLUMNS - 1),
                            clamp(row, 0, LIDAR_WITNESS_ROWS - 1), range};
}

/* A nearness, or 0 if the cell is empty. */
INLINE uint witness_cell(global const uint *witness, int column, int row) {
    int held = clamp(row, 0, LIDAR_WITNESS_ROWS - 1);
    uint cell = witness[held * LIDAR_WITNESS_COLUMNS + (column & (LIDAR_WITNESS_COLUMNS - 1))];
    return held == row ? cell : 0;
}

/* Whether the lidar's beams went to that side of a direction, though none came back from near it.
 */
static inline bool is_sky(global const uint *witness, int2 at, int2 side, int reach) {
    global const uint *rows = witness + WITNESS_CELLS, *columns = rows + LIDAR_WITNESS_ROWS;
    if (at.y + reach < LIDAR_WITNESS_ROWS / 2)
        return false;
    bool in_rows = false, in_columns = false;
    for (int step = 2; step <= reach; step++) {
        int2 cell = at + step * side;
        in_rows |= cell.y >= 0 && cell.y < LIDAR_WITNESS_ROWS && rows[cell.y] >= SCANNED_ROW_CELLS;
        in_columns |= columns[cell.x & (LIDAR_WITNESS_COLUMNS - 1)] != 0;
    }
    return in_rows && in_columns;
}

/* Grows a square from `at` into one quadrant, until it holds a return that is off both axes or one
 * as near as `limit`. Gives its size then, or reach + 1. `nearest` takes in all that it met. */
static inline int search_quadrant(global const uint *witness, int2 at, int2 side, int reach,
                                  uint limit, uint *nearest) {
    for (int size = 1; size <= reach; size++) {
        bool found = false;
        for (int along = 0; along <= size; along++) {
            uint cell = max(witness_cell(witness, at.x + side.x * size, at.y + side.y * along),
                            witness_cell(witness, at.x + side.x * along, at.y + side.y * size));
            *nearest = max(*nearest, cell);
            found |= along > 0 && cell != 0;
        }
        if (found || *nearest >= limit)
            return size;
    }
    return reach + 1;
}

/* Outside its field of view a witness knows nothing, but for a thin rim. There it must see farther
 * past a point, since the ground goes on coming nearer below its lowest beam. */
static inline bool sees_past(global const uint *witness, struct bearing to, int reach,
                             float margin) {
    int2 at = (int2)(to.column, to.row);
    uint limit = nearness_of(to.range * (1 + margin)), nearest = witness_cell(witness, at.x, at.y);
    int rim = min(RIM_CELLS, reach);
    bool surrounded = true, on_rim = false;
    for (int quadrant = 0; quadrant < 4 && nearest < limit; quadrant++) {
        int2 side = (int2)(quadrant & 1 ? 1 : -1, quadrant & 2 ? 1 : -1);
        int size = search_quadrant(witness, at, side, surrounded ? reach : rim, limit, &nearest);
        on_rim |= size <= rim;
        surrounded = surrounded && (size <= reach || is_sky(witness, at, side, reach));
    }
    return surrounded ? nearest < limit
                      : on_rim && nearest < nearness_of(to.range * (1 + margin + RIM_MARGIN));
}

/* Whether any witness but the point's own sweep sees through it. */
INLINE bool has_moved(const struct lidar_witnesses *witnesses, global const uint *drawn, uint index,
                      float3 point) {
    bool moved = false;
#pragma unroll
    for (int i = 0; i < LIDAR_MAX_WITNESSES; i++) {
        if (moved || i >= witnesses->count || span_holds(witnesses->spans[i], index))
            continue;
        struct bearing to = bearing_from(&witnesses->witness_from_points[i], point);
        moved = to.range > 0 &&
                sees_past(drawn + i * LIDAR_WITNESS_WORDS, to, witnesses->reach, witnesses->margin);
    }
    return moved;
}
