#include "compute/fusion/icp_system.h"

#include "compute/solve/modes.h"
#include "kernels/fusion/types.h"

#include <math.h>

struct rm_system rm_system_from_sums(const float *sums, size_t count) {
    double total[FUSION_SUMS] = {0};
    for (size_t i = 0; i < count * FUSION_SUMS; i++)
        total[i % FUSION_SUMS] += sums[i];
    struct rm_system system = {
        .squares = total[FUSION_SUM_SQUARES], .matched = total[FUSION_SUM_MATCHED], .structure = 1};
    for (int i = 0, at = FUSION_SUM_JTJ; i < 6; i++) {
        for (int j = i; j < 6; j++)
            system.JtJ[i][j] = system.JtJ[j][i] = total[at++];
        system.Jtr[i] = total[FUSION_SUM_JTR + i];
    }
    return system;
}

double rm_system_rmse(const struct rm_system *system) {
    double rmse = sqrt(system->squares / system->matched);
    return isfinite(rmse) ? rmse : 0;
}

double rm_system_conditioning(const struct rm_system *system) {
    double storage[RM_MODES_STORAGE(6)];
    struct rm_modes modes = rm_modes_of((const double *)system->JtJ, 6, 3, storage);
    return rm_modes_conditioning(&modes);
}
