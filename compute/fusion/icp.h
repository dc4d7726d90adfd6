/* Point-to-plane residuals of a frame against surfels, and aligning ready-made pairs. */
#ifndef RM_FUSION_ICP_H
#define RM_FUSION_ICP_H

#include "compute/fusion/depth.h"
#include "compute/fusion/icp_system.h"

/* Stored in logs: append only. */
enum rm_loss {
    RM_NOT_LOST,
    RM_NO_DEPTH,
    RM_FEW_MATCHES,
    RM_HIGH_RESIDUAL,
    RM_DEGENERATE,
    RM_POOR_FIT,
    RM_NEW_PART,
    RM_LOSS_COUNT
};

struct rm_alignment {
    struct rm_mat4 target_from_source;
    struct rm_system system; /* at that pose */
};

/* Why a system over `valid` pixels or pairs is not to be trusted. */
enum rm_loss rm_icp_verdict(const struct rm_icp_settings *settings, const struct rm_system *system,
                            size_t valid);

/* For each pixel or pair: six floats, a float and an enum fusion_match in a byte. Unmatched ones
 * hold zeros. */
struct rm_rows {
    size_t count;
    struct rm_buffer *jacobians, *residuals, *statuses;
};

bool rm_rows_of_pixels(struct rm_task *task, const struct rm_icp_settings *settings,
                       const struct rm_surfels *source, const struct rm_surfels *target,
                       const struct rm_mat4 *target_from_source, bool jacobian_at_target,
                       struct rm_rows *rows);
/* Their unweighted system. */
bool rm_rows_sum(struct rm_task *task, const struct rm_rows *rows, struct rm_system *system);

/* Each set of points counts from its centre, which keeps far points precise. The alignment turns
 * about that centre, so its conditioning does not depend on where the points lie. */
struct rm_pairs {
    size_t count;
    struct rm_device_cloud source, target, normals;
};

/* All three are [n, 3]. */
bool rm_pairs_upload(struct rm_task *task, const struct rm_array *source_points,
                     const struct rm_array *target_points, const struct rm_array *target_normals,
                     struct rm_pairs *pairs);
bool rm_rows_of_pairs(struct rm_task *task, const struct rm_pairs *pairs,
                      const struct rm_mat4 *target_from_source, bool jacobian_at_target,
                      struct rm_rows *rows);
/* Plain least squares, with the finest level's iterations. */
bool rm_pairs_align(struct rm_task *task, const struct rm_icp_settings *settings,
                    const struct rm_pairs *pairs, const struct rm_mat4 *guess,
                    struct rm_alignment *alignment);

#endif
