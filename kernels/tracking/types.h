/* What the host and the tracking kernels share. */
#ifndef KERNELS_TRACKING_TYPES_H
#define KERNELS_TRACKING_TYPES_H

#include "kernels/fusion/types.h"

/* A pixel of an RGB-D image is two words. The first holds, from its lowest bit:
 *
 *   16 bits   the depth in steps of max_depth / TRACKING_DEPTH_STEPS; 0 for none, or TRACKING_FAR
 *    8 bits   how many readings that is the mean of
 *    7 bits   doubt, which rises when a frame contradicts the depth and falls when one confirms it
 *    1 bit    the doubt is because this surface left or arrived, and not because one hides it
 *
 * The second holds red, green, blue and grey. A grey of 0 is no colour, and one of
 * TRACKING_PAINT_ONLY a colour that is not to be tracked on. Scenes store both words. */
#define TRACKING_DEPTH_STEPS 65534
#define TRACKING_FAR 65535
#define TRACKING_PAINT_ONLY 1
/* A pixel with this much doubt is taken to be moving, and is left out of tracking. */
#define TRACKING_MOVING 4

/* How normals are fitted, and how an image is halved. */
struct tracking_filter {
    rm_i32 radius;
    float sigma_space;                /* pixels */
    float sigma_range, pyramid_range; /* metres */
    float depth_step, typical_depth;
};

/* A pyramid's count of levels, and the pinhole camera of its first. */
struct tracking_pyramid {
    rm_i32 levels, width, height;
    float fx, fy, cx, cy, noise_floor, noise_growth;
};

/* The sums of one linearisation, for depth or for colour. J is the source's Jacobian and T the
 * target's. Matrices are upper triangles, by rows. */
enum tracking_sum {
    TRACKING_JTJ = 0,
    TRACKING_JTR = 21,
    TRACKING_JTT = 27, /* J'T + T'J, halved */
    TRACKING_MATCHED = 48,
    TRACKING_WEIGHT,
    TRACKING_OWN,

    /* Depth. */
    TRACKING_SQUARES = TRACKING_OWN, /* of the residuals, unweighted */
    TRACKING_VALID,                  /* source pixels with a depth that is not in doubt */
    TRACKING_IN_VIEW,                /* of those, inside the target's image */
    TRACKING_OVERLAP,                /* of those, with a reading there */
    TRACKING_AGREEING,               /* of those, matched within the noise */
    TRACKING_SEEN_THROUGH,           /* of the overlap, with a reading well beyond them */
    TRACKING_HIDDEN,                 /* and with one well before them */
    /* For the noise's floor and then its growth: its share of the variance, and that times how
     * large the residual is, from 0 to 1. */
    TRACKING_NOISE,
    /* With s, the Jacobian's column for the shutter: s'J, s'r and s's. */
    TRACKING_SHUTTER = TRACKING_NOISE + 4,
    TRACKING_SUMS = TRACKING_SHUTTER + 8,

    /* Colour. For the source's grey a and the target's b, weighted: a, b, aa and bb. */
    TRACKING_GREYS = TRACKING_OWN,
    /* The same images' slopes, multiplied: aa, bb and ab. */
    TRACKING_SLOPES = TRACKING_GREYS + 4,
    TRACKING_COLOR_NOISE = TRACKING_SLOPES + 3, /* as TRACKING_NOISE */
};

enum tracking_term { TRACKING_DEPTH, TRACKING_COLOR, TRACKING_TERMS };

struct tracking_rules {
    float max_distance, min_normal_dot;
    float robust_width; /* deviations */
    float prior, min_step;
    float lever;       /* the length that counts as much as a radian */
    float color_noise; /* grey levels */
    /* A level ends at a step under min_step, or under this share of its pixel. */
    float settled_share;
    float wariness;       /* of near pixels at the finest level, from 0 to 1 */
    rm_u32 iterations[2]; /* a byte for each level, the finest lowest */
    rm_i32 finest_color;  /* the level that colour stays at */
    /* One over the variance of how far the colour's pose lies from the depth's: in metres, and in
     * radians. */
    float color_stiffness[2];
    /* The target's rows take `shutter` of a frame's time, in which its camera moves by `motion`
     * less what the iterations add. */
    struct kernel_twist motion;
    float shutter;
    rm_i32 terms, groups; /* groups for each term */
};

struct tracking_state {
    struct kernel_affine target_from_source;
    float travelled[6];    /* the sum of the steps */
    float color_offset[6]; /* the colour's pose less the depth's */
    float gain, bias;      /* from the source's greys to the target's; a gain of 0 if unknown */
    float moving_share;    /* as find_moving gave it */
    float last_step;       /* radians */
    /* Of the pose, from depth alone and from both. */
    float depth_information[36], information[36];
    float weight;      /* what a direction that all matched pixels faced would have of that */
    rm_i32 level;      /* whose partial sums wait to be solved, or -1 at the end */
    rm_i32 steps_left; /* at that level */
    float sums[TRACKING_TERMS][TRACKING_SUMS];
};

/* A place is what a view is recognised by: a corner from each cell of its picture, and a thumbnail
 * of its depth. Scenes store places. */
#define TRACKING_CELL_COLUMNS 24
#define TRACKING_CELL_ROWS 18
#define TRACKING_FEATURES (TRACKING_CELL_COLUMNS * TRACKING_CELL_ROWS)
#define TRACKING_THUMBNAIL_WIDTH 32
#define TRACKING_THUMBNAIL_HEIGHT 24
#define TRACKING_TILES (TRACKING_THUMBNAIL_WIDTH * TRACKING_THUMBNAIL_HEIGHT)

struct tracking_place {
    rm_u32 descriptors[TRACKING_FEATURES][8];
    float points[TRACKING_FEATURES][3]; /* in the camera's frame; z is 0 for an empty cell */
    float thumbnail[TRACKING_TILES];    /* metres, or 0 */
};

#define TRACKING_NO_MATCH 0xffff
/* Thumbnails are compared at this many shifts each way, two tiles apart. */
#define TRACKING_SHIFTS 7

#endif
