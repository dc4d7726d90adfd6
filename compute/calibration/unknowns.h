/* The coordinates that a population searches in. A shift looks much like a turn, and a zoom like a
 * shift, so in their own units the peak is a thin ridge that a search is slow to follow. In these,
 * a step of 1 in any direction moves the edges about equally far. */
#ifndef RM_CALIBRATION_UNKNOWNS_H
#define RM_CALIBRATION_UNKNOWNS_H

#include "compute/calibration/match.h"

#define RM_MOST_UNKNOWNS 9

/* What a search may change beside the pose. Directions are in the camera's frame, and are of unit
 * length, or 0 for none. */
struct rm_search_ways {
    struct rm_vec3 skew, slip;
    bool zooms;
};

struct rm_unknowns {
    size_t count;
    struct rm_correction reaches[RM_MOST_UNKNOWNS]; /* each unknown alone, as large as it may be */
    /* For each coordinate, a unit vector of shares of those reaches, and the length of its step. */
    double axes[RM_MOST_UNKNOWNS * RM_MOST_UNKNOWNS], steps[RM_MOST_UNKNOWNS];
};

/* A turn and a shift may reach that far along each axis. A step of 1 moves the edges by `step`
 * radians, or by less where that would take over half of an unknown's reach. */
struct rm_unknowns rm_choose_unknowns(const struct rm_match *match, struct rm_search_ways ways,
                                      double turn, double shift, double step);

/* A point that is out of reach gives the nearest correction that is not. */
struct rm_correction rm_correction_at(const struct rm_unknowns *unknowns, const double *point);
void rm_point_of(const struct rm_unknowns *unknowns, const struct rm_correction *correction,
                 double *point);

#endif
