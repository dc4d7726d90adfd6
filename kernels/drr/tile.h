/* A work group renders a tile of one view. The tile's lines run along the image axis whose rays
 * read neighbouring voxels. */
#include "kernels/drr/detector.h"
#include "kernels/drr/trace.h"

/* The first pixel of the group's tile, as (along its lines, across them). */
INLINE int2 tile_corner(const struct shot *shot, int line_pixels, int lines) {
    int length = shot->rays->lines_along_u ? shot->exposure->width : shot->exposure->rows;
    uint tiles = (length + line_pixels - 1) / line_pixels, tile = get_group_id(0);
    return (int2)(tile % tiles * line_pixels, tile / tiles * lines);
}

INLINE int channel_count(const struct shot *shot) {
    return shot->medium.is_labelled ? shot->exposure->channels : 1;
}

INLINE void store(const struct shot *shot, int channel, int u, int row, float all, float bone,
                  float peak_hu) {
    const struct drr_exposure *exposure = shot->exposure;
    int view = get_group_id(1), plane = view * channel_count(shot) + channel;
    if (u >= exposure->width || row >= exposure->rows)
        return;
    size_t pixel = ((size_t)plane * exposure->rows + row) * exposure->width + u;
    if (shot->spectrum && exposure->quantity == DRR_TISSUE)
        vstore2((float2)(all, bone), pixel, shot->images);
    else
        shot->images[pixel] = detect(all, bone, peak_hu, exposure, shot->spectrum,
                                     seed_of(exposure, shot->medium.is_labelled, channel), view, u,
                                     row + exposure->first_row);
}

/* Takes off the first channel's tally. An index would move them all from registers to memory. */
INLINE struct tally take_tally(const struct medium *medium, struct tally *tallies) {
    struct tally first = *tallies;
    FOR_CHANNELS(medium, c) {
        if (c > 0)
            tallies[c - 1] = tallies[c];
    }
    return first;
}
