/* A polychromatic beam through two materials, water and cortical bone. */
#ifndef RM_DRR_SPECTRUM_H
#define RM_DRR_SPECTRUM_H

#include "compute/runtime/task.h"
#include "kernels/drr/types.h"

#define RM_SPECTRUM_MIN_KEV 1
#define RM_SPECTRUM_MAX_KEV 1000

struct rm_spectrum {
    const struct drr_energy *energies; /* in the task's memory, and padded */
    const double *kev;
    size_t count;
};

/* Weights are not negative, and are normalised here. */
bool rm_spectrum_make(struct rm_task *task, const double *kev, const double *weights, size_t count,
                      struct rm_spectrum *spectrum);
/* No millimetre of a voxel attenuates more than this times its density relative to water. */
double rm_spectrum_highest_mu(const struct rm_spectrum *spectrum);
/* Bone's attenuation over water's at 70 keV, the effective energy assumed of the CT scanner. */
double rm_bone_density(void);
/* The energy at which water has that mu per millimetre. False if it is beyond the tables. */
bool rm_energy_of_water(double mu, double *kev);

#endif
