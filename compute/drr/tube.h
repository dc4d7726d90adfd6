/* The spectrum of an X-ray tube with a tungsten anode, at a constant potential. */
#ifndef RM_DRR_TUBE_H
#define RM_DRR_TUBE_H

#include "compute/drr/material.h"

#define RM_TUBE_MIN_KVP 30
#define RM_TUBE_MAX_KVP 150

/* Bins of 1 keV. The last ends at the tube's voltage. */
struct rm_tube_spectrum {
    double kev[RM_TUBE_MAX_KVP], photons[RM_TUBE_MAX_KVP];
    size_t count;
};

/* As it leaves the anode, on the central ray. */
struct rm_tube_spectrum rm_tube_spectrum(double kvp, double anode_degrees);
void rm_tube_filter(struct rm_tube_spectrum *spectrum, const struct rm_material *filter, double mm);
/* Makes the photons sum to 1, and drops the soft bins that hold next to none. False if the filters
 * let nothing through. */
bool rm_tube_normalise(struct rm_tube_spectrum *spectrum);

/* The millimetres of aluminium that halve the beam's air kerma. */
double rm_tube_half_value_layer(const struct rm_tube_spectrum *spectrum);

#endif
