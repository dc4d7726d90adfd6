/* The X-rays and a body at one resolution, and the edges of the body's renders there. */
#ifndef RM_REGISTRATION_LEVEL_H
#define RM_REGISTRATION_LEVEL_H

#include "compute/gradient/derivatives.h"
#include "compute/registration/body.h"
#include "kernels/registration/types.h"

#define RM_REGISTER_MAX_VIEWS 16

/* Slopes under this share of an image's typical one are taken for noise, or for a voxel's steps. */
#define RM_FAINT_XRAY_SLOPE 0.2
#define RM_FAINT_RENDER_SLOPE 0.5

/* X-rays on the device, as integrals. */
struct rm_xray_set {
    size_t count;
    struct rm_xray xrays[RM_REGISTER_MAX_VIEWS];
    struct rm_target targets[RM_REGISTER_MAX_VIEWS];
    double counted_pixels[RM_REGISTER_MAX_VIEWS];
};

/* A stack of images' edges, in scratch. */
struct rm_edge_stack {
    struct registration_planes planes;
    struct rm_buffer *slopes, *edges;
    struct rm_buffer *anchors; /* where each lies in its X-ray's planes */
    size_t count;
};

struct rm_level_view {
    struct rm_view view;
    int width, height;
    int margin; /* the X-ray's first pixel is (margin, margin) of its planes */
    struct rm_edge_stack xray;
};

struct rm_level {
    struct rm_body_model model;
    bool renders_probes;          /* even if the model has a Jacobian (probes.h) */
    struct rm_body_extent extent; /* of the part in view */
    size_t count;
    struct rm_level_view views[RM_REGISTER_MAX_VIEWS];
    double pixel_mm; /* at the body, as a mean over the views */
    double side;     /* the root of the number of pixels in which the body shows */
    double progress;
    size_t renders, iterations;
};

struct rm_level_plan {
    double bins[RM_REGISTER_MAX_VIEWS];
    double pixel_mm, side;
    int shift_reach; /* the farthest that a render will be shifted, in pixels */
};

/* The level is scratch. */
bool rm_level_make(struct rm_task *task, const struct rm_body *body, const struct rm_xray_set *set,
                   const struct rm_level_plan *plan, struct rm_level *level);

/* Renders are cut to windows round the body, all of one size. */
struct rm_level_batch {
    const struct rm_mat4 *poses;
    size_t count;
    size_t sharing; /* this many poses in a row share the first one's window */
    /* With 0, edges count only where the X-ray's do. Else they count everywhere, and the windows
     * reach that many pixels beyond the X-ray. */
    int shift_reach;
    int multiple; /* of the windows' sides: one tile or two */
    /* Optional: GRADIENT_MOTIONS twists of the model's volume for each pose, which then shares no
     * window. Its image is followed by one for each twist, extrapolated by its derivative. */
    const struct rm_twist *twists;
};

bool rm_level_render(struct rm_task *task, struct rm_level *level, size_t view,
                     const struct rm_level_batch *batch, struct rm_edge_stack *edges);

/* How many poses, seen in every view, make a slice of the job. */
size_t rm_level_slice(const struct rm_task *task, const struct rm_level *level);

/* The root mean square, over the body and the views, of how far apart two poses put its pixels. */
double rm_level_distance(const struct rm_level *level, const struct rm_mat4 *pose,
                         const struct rm_mat4 *other);

/* The values that a work item of these kernels handles at once. */
size_t rm_registration_lanes(const struct rm_task *task);

#endif
