/* What things are made of, and how much each attenuates X-rays of one energy. */
#ifndef RM_DRR_MATERIAL_H
#define RM_DRR_MATERIAL_H

#include "compute/runtime/task.h"

/* A coefficient in cm²/g. An absorption edge is two points of one energy. */
struct rm_curve {
    const struct rm_curve_point { double kev, value; } * points;
    size_t count;
};

#define RM_CURVE(...)                                                                              \
    {                                                                                              \
        (const struct rm_curve_point[]){__VA_ARGS__},                                              \
            RM_COUNT(((const struct rm_curve_point[]){__VA_ARGS__}))                               \
    }

/* Log-log interpolation. Below the curve, where a millimetre stops the beam, its line goes on. */
double rm_curve_at(const struct rm_curve *curve, double kev);

/* What has a table of its own: water, bone and the elements. */
struct rm_substance {
    const char *name, *symbol;
    double density; /* g/cm³ */
    struct rm_curve attenuation;
};

enum { RM_WATER, RM_BONE, RM_SUBSTANCES = 42 };
extern const struct rm_substance rm_substances[RM_SUBSTANCES];

struct rm_material {
    double shares[RM_SUBSTANCES]; /* by mass */
    double density;               /* g/cm³ */
};

/* The materials of a scene, and then NULL. */
extern const char *const rm_material_names[];

/* By one of those names, or an element's name or symbol, in any letter case. */
bool rm_material_find(const char *name, struct rm_material *material);
/* Shares are by mass, on any scale, and not all 0. The parts are taken to keep their volumes. */
struct rm_material rm_material_mix(const struct rm_material *parts, const double *shares,
                                   size_t count);

/* Both are per millimetre. */
double rm_substance_mu(size_t substance, double kev);
double rm_material_mu(const struct rm_material *material, double kev);

#endif
