/* The occlusion filter. Each winner stands for a patch of its surface, which reaches a little past
 * halfway to the surface's next points; whatever lies well behind a patch is hidden. The spacing is
 * measured at every point, so the filter needs to know nothing of the lidar. */
#include "kernels/lidar/board.h"

#define PATCH_SHARE 0.667f /* of the spacing */
#define WIDEST_STEP 2.5f   /* a gap more than this times the one opposite is the surface's edge */
#define SAME_SURFACE 0.1f  /* of the depth */

/* Whether a point no farther than `limit` lies `distance` steps away, within a narrow wedge. */
static inline bool meets_point(global const ulong *board, const struct lidar_view *view, int2 from,
                               int2 step, int distance, uint limit) {
    int2 centre = from + step * distance, side = (int2)(step.y != 0, step.x != 0);
    int2 low = max(centre - side * (distance / 2), 0);
    int2 high = min(centre + side * (distance / 2), (int2)(view->width, view->height) - 1);
    for (int row = low.y; row <= high.y; row++)
        for (int column = low.x; column <= high.x; column++)
            if (board[row * view->width + column] >> 32 >= limit)
                return true;
    return false;
}

/* How far the patch reaches against `step` and along it. -1 with no neighbour within `reach`. */
static inline int2 measure_patch(global const ulong *board, const struct lidar_view *view,
                                 int2 from, int2 step, int reach, uint limit) {
    int back = 0, ahead = 0, nearer = 0;
    for (int distance = 1; distance <= reach && !(back && ahead); distance++) {
        if (!back && meets_point(board, view, from, -step, distance, limit))
            back = distance;
        if (!ahead && meets_point(board, view, from, step, distance, limit))
            ahead = distance;
        if (!nearer && (back || ahead)) {
            nearer = distance;
            reach = min(reach, (int)(WIDEST_STEP * distance));
        }
    }
    if (!nearer)
        return -1;
    int own = (int)(PATCH_SHARE * nearer);
    return (int2)(max(own, back / 2), max(own, ahead / 2));
}

/* `cover` starts as zeros, and gets the nearness of the nearest patch over each pixel. */
kernel void lidar_cover(struct lidar_view view, global const ulong *board, int first_row, int reach,
                        global uint *cover) {
    int2 at = (int2)(get_global_id(0), first_row + get_global_id(1));
    if (at.x >= view.width || at.y >= view.height)
        return;
    ulong key = board[at.y * view.width + at.x];
    if (!key)
        return;
    uint limit = nearness_of(key_depth(key) * (1 + SAME_SURFACE));
    int2 across = measure_patch(board, &view, at, (int2)(1, 0), reach, limit);
    int2 down = measure_patch(board, &view, at, (int2)(0, 1), reach, limit);
    /* A pole's neighbour across is likely another object: no lidar is much coarser that way. */
    across = clamp(across, 0, max(max(down.x, down.y), 1));
    down = max(down, 0);
    for (int row = max(at.y - down.x, 0); row <= min(at.y + down.y, view.height - 1); row++)
        for (int column = max(at.x - across.x, 0); column <= min(at.x + across.y, view.width - 1);
             column++)
            atomic_max(&cover[row * view.width + column], (uint)(key >> 32));
}

kernel void lidar_occlude(struct lidar_view view, global ulong *board, global const uint *cover,
                          float margin) {
    int pixel = get_global_id(0);
    if (pixel >= view.width * view.height || !board[pixel] ||
        !hides(depth_of(cover[pixel]), key_depth(board[pixel]), margin))
        return;
    board[pixel] = 0;
    atomic_dec(&row_counts(board, &view)[pixel / view.width]);
    atomic_inc(&fate_counts(board, &view)[LIDAR_OCCLUDED]);
}
