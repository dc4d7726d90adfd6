#include "compute/drr/material.h"

#include <math.h>
#include <strings.h>

// clang-format off
const char *const rm_material_names[] = {
    "air", "water", "fat", "muscle", "blood", "lung", "bone", "contrast", "barium_sulfate",
    "titanium", "ti6al4v", "steel", "cobalt_chrome", "nitinol", "alumina", "zirconia",
    "pmma", "peek", "polyethylene", "ptfe",
    "aluminium", "aluminum", "barium", "calcium", "copper", "gadolinium", "gold", "iodine", "iron",
    "lead", "platinum", "silver", "tantalum", "tin", "tungsten", NULL};

/* Per cent by mass. Tissues are ICRU Report 44's; alloys have their nominal composition. */
static const struct compound {
    const char *name;
    double density;
    struct {
        const char *symbol;
        double share;
    } parts[10];
} compounds[] = {
    {"air", 0.001205, {{"C", 0.0124}, {"N", 75.5267}, {"O", 23.1781}, {"Ar", 1.2827}}},
    {"fat", 0.95, {{"H", 11.4}, {"C", 59.8}, {"N", 0.7}, {"O", 27.8}, {"Na", 0.1}, {"S", 0.1},
                   {"Cl", 0.1}}},
    {"muscle", 1.05, {{"H", 10.2}, {"C", 14.3}, {"N", 3.4}, {"O", 71}, {"Na", 0.1}, {"P", 0.2},
                      {"S", 0.3}, {"Cl", 0.1}, {"K", 0.4}}},
    {"blood", 1.06, {{"H", 10.2}, {"C", 11}, {"N", 3.3}, {"O", 74.5}, {"Na", 0.1}, {"P", 0.1},
                     {"S", 0.2}, {"Cl", 0.3}, {"K", 0.2}, {"Fe", 0.1}}},
    {"lung", 0.26, {{"H", 10.3}, {"C", 10.5}, {"N", 3.1}, {"O", 74.9}, {"Na", 0.2}, {"P", 0.2},
                    {"S", 0.3}, {"Cl", 0.3}, {"K", 0.2}}},
    {"contrast", 1.35, {{"I", 22.22}, {"H2O", 77.78}}}, /* 300 mg of iodine a millilitre */
    {"barium_sulfate", 4.5, {{"O", 27.4212}, {"S", 13.7368}, {"Ba", 58.842}}},
    {"ti6al4v", 4.43, {{"Ti", 90}, {"Al", 6}, {"V", 4}}},
    {"steel", 8, {{"Fe", 66.8}, {"Cr", 17}, {"Ni", 12}, {"Mo", 2.5}, {"Mn", 1}, {"Si", 0.7}}},
    {"cobalt_chrome", 8.3, {{"Co", 66}, {"Cr", 28}, {"Mo", 6}}},
    {"nitinol", 6.45, {{"Ni", 55.8}, {"Ti", 44.2}}},
    {"alumina", 3.97, {{"O", 47.0749}, {"Al", 52.9251}}},
    {"zirconia", 6.05, {{"O", 25.97}, {"Zr", 74.03}}},
    {"pmma", 1.19, {{"H", 8.0538}, {"C", 59.9848}, {"O", 31.9614}}},
    {"peek", 1.3, {{"H", 4.2}, {"C", 79.15}, {"O", 16.65}}},
    {"polyethylene", 0.94, {{"H", 14.3711}, {"C", 85.6289}}},
    {"ptfe", 2.2, {{"C", 24.0183}, {"F", 75.9817}}},
    {"aluminum", 2.6989, {{"Al", 100}}},
};
// clang-format on

double rm_curve_at(const struct rm_curve *curve, double kev) {
    size_t index = 1;
    while (index + 1 < curve->count && curve->points[index].kev < kev)
        index++;
    struct rm_curve_point below = curve->points[index - 1], above = curve->points[index];
    double share = log(kev / below.kev) / log(above.kev / below.kev);
    return below.value * pow(above.value / below.value, share);
}

/* RM_SUBSTANCES if there is none. */
static size_t substance_named(const char *name) {
    size_t index = 0;
    for (; index < RM_SUBSTANCES; index++) {
        const struct rm_substance *substance = &rm_substances[index];
        if (!strcasecmp(name, substance->name) ||
            (substance->symbol && !strcasecmp(name, substance->symbol)))
            break;
    }
    return index;
}

static struct rm_material material_of(const struct compound *compound) {
    struct rm_material material = {.density = compound->density};
    for (size_t i = 0; i < RM_COUNT(compound->parts) && compound->parts[i].symbol; i++)
        material.shares[substance_named(compound->parts[i].symbol)] =
            compound->parts[i].share / 100;
    return material;
}

bool rm_material_find(const char *name, struct rm_material *material) {
    for (size_t i = 0; i < RM_COUNT(compounds); i++)
        if (!strcasecmp(name, compounds[i].name)) {
            *material = material_of(&compounds[i]);
            return true;
        }
    size_t index = substance_named(name);
    if (index == RM_SUBSTANCES)
        return false;
    *material = (struct rm_material){.density = rm_substances[index].density};
    material->shares[index] = 1;
    return true;
}

struct rm_material rm_material_mix(const struct rm_material *parts, const double *shares,
                                   size_t count) {
    double mass = 0, volume = 0;
    for (size_t i = 0; i < count; i++)
        mass += shares[i];
    struct rm_material mixture = {0};
    for (size_t i = 0; i < count; i++) {
        volume += shares[i] / mass / parts[i].density;
        for (size_t substance = 0; substance < RM_SUBSTANCES; substance++)
            mixture.shares[substance] += shares[i] / mass * parts[i].shares[substance];
    }
    mixture.density = 1 / volume;
    return mixture;
}

double rm_substance_mu(size_t substance, double kev) {
    return rm_curve_at(&rm_substances[substance].attenuation, kev) *
           rm_substances[substance].density / 10;
}

double rm_material_mu(const struct rm_material *material, double kev) {
    double sum = 0;
    for (size_t i = 0; i < RM_SUBSTANCES; i++)
        if (material->shares[i] > 0)
            sum += material->shares[i] * rm_curve_at(&rm_substances[i].attenuation, kev);
    return sum * material->density / 10;
}
