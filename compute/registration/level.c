#include "compute/registration/level.h"

#include "compute/runtime/launch.h"

/* A reduced volume's voxels, in pixels: smaller ones would alias, and larger ones show steps. */
#define VOXEL_PIXELS 0.8
/* A window's room for a body's edges, and for its probes. */
#define WINDOW_ROOM (REGISTRATION_SPILL + 1)

size_t rm_registration_lanes(const struct rm_task *task) {
    return rm_task_device(task)->gpu_shaped ? 1 : RM_CPU_LANES;
}

static int round_up(int value, int multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static struct registration_planes planes_of(int width, int height) {
    int pitch = width + 2 * REGISTRATION_RIM;
    return (struct registration_planes){.width = width,
                                        .height = height,
                                        .pitch = pitch,
                                        .first = REGISTRATION_RIM * (pitch + 1),
                                        .plane = pitch * (height + 2 * REGISTRATION_RIM)};
}

struct edge_source {
    const struct rm_buffer *images, *mask;
    int32_t size[2];
    int inset;
    bool is_xray;
    const struct rm_edge_stack *counted_by; /* an X-ray's, or NULL */
};

static bool find_edges(struct rm_task *task, const struct edge_source *source,
                       struct rm_edge_stack *edges) {
    struct registration_planes planes = edges->planes;
    struct rm_edge_stack xray =
        source->counted_by ? *source->counted_by : (struct rm_edge_stack){0};
    size_t lanes = rm_registration_lanes(task), floats = edges->count * 3 * (size_t)planes.plane;
    size_t group = lanes == 1 ? REGISTRATION_GPU_IMAGE_GROUP : 1;
    edges->slopes = rm_scratch(task, floats, sizeof(float));
    edges->edges = rm_scratch(task, floats, sizeof(float));
    struct rm_buffer *typical = rm_scratch(task, edges->count, sizeof(float));
    RM_LAUNCH(
        task, "registration_slopes",
        rm_grid3((size_t)planes.pitch, (size_t)(planes.plane / planes.pitch), edges->count, 8, 8),
        RM_BUFFER(source->images), RM_VALUE(source->size), RM_INT(source->inset),
        RM_INT(source->is_xray), RM_BUFFER(source->mask), RM_BUFFER(xray.slopes),
        RM_VALUE(xray.planes), RM_BUFFER(edges->anchors), RM_VALUE(planes),
        RM_BUFFER(edges->slopes));
    RM_LAUNCH(task, "registration_typical_slope", rm_grid1(edges->count * group, group),
              RM_BUFFER(edges->slopes), RM_VALUE(planes), RM_BUFFER(typical));
    return RM_LAUNCH(task, "registration_edges",
                     rm_grid3((size_t)planes.width / lanes, (size_t)planes.height, edges->count,
                              REGISTRATION_TILE / lanes, REGISTRATION_TILE),
                     RM_BUFFER(edges->slopes), RM_VALUE(planes), RM_BUFFER(typical),
                     RM_FLOAT(source->is_xray ? RM_FAINT_XRAY_SLOPE : RM_FAINT_RENDER_SLOPE),
                     RM_INT(source->is_xray), RM_BUFFER(xray.edges), RM_VALUE(xray.planes),
                     RM_BUFFER(edges->anchors), RM_BUFFER(edges->edges));
}

static const struct rm_buffer *shrunk(struct rm_task *task, const struct rm_buffer *image,
                                      const struct rm_xray *xray, double bin,
                                      const struct rm_level_view *view) {
    if (!image || bin == 1)
        return image;
    int32_t from[2] = {(int32_t)xray->width, (int32_t)xray->height};
    int32_t to[2] = {view->width, view->height};
    struct rm_buffer *smaller = rm_scratch(task, (size_t)to[0] * (size_t)to[1], sizeof(float));
    RM_LAUNCH(task, "registration_shrink", rm_grid2((size_t)to[0], (size_t)to[1], 16, 4),
              RM_BUFFER(image), RM_VALUE(from), RM_FLOAT(bin), RM_VALUE(to), RM_BUFFER(smaller));
    return smaller;
}

static bool make_view(struct rm_task *task, const struct rm_xray *xray,
                      const struct rm_target *target, double bin, int shift_reach,
                      struct rm_level_view *view) {
    /* A window reaches past the X-ray by the shift, is rounded up, and is then shifted, a vector of
     * shifts at a time. No kernel then needs a check of its bounds. */
    int margin = 2 * shift_reach + WINDOW_ROOM + 2 * REGISTRATION_TILE + RM_CPU_LANES;
    int width = (int)((double)xray->width / bin), height = (int)((double)xray->height / bin);
    *view = (struct rm_level_view){
        .view = rm_view_binned(&xray->view, bin),
        .width = width,
        .height = height,
        .margin = margin,
        .xray = {.planes = planes_of(round_up(width + 2 * margin, REGISTRATION_TILE),
                                     round_up(height + 2 * margin, REGISTRATION_TILE)),
                 .count = 1}};
    struct edge_source source = {.images = shrunk(task, target->pixels, xray, bin, view),
                                 .mask = shrunk(task, target->mask, xray, bin, view),
                                 .size = {width, height},
                                 .inset = margin,
                                 .is_xray = true};
    return find_edges(task, &source, &view->xray);
}

bool rm_level_make(struct rm_task *task, const struct rm_body *body, const struct rm_xray_set *set,
                   const struct rm_level_plan *plan, struct rm_level *level) {
    level->count = set->count;
    level->pixel_mm = plan->pixel_mm;
    level->side = plan->side;
    for (size_t i = 0; i < set->count; i++)
        make_view(task, &set->xrays[i], &set->targets[i], plan->bins[i], plan->shift_reach,
                  &level->views[i]);
    return rm_body_model(task, body, VOXEL_PIXELS * plan->pixel_mm, &level->model);
}

/* The pixels that hold the body, as first and end along each axis, within `beyond` of the X-ray. */
static void body_window(const struct rm_level *level, const struct rm_level_view *view,
                        const struct rm_mat4 *pose, int beyond, int window[2][2]) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (int corner = 0; corner < 8; corner++) {
        struct rm_vec3 pixel =
            rm_view_pixel(&view->view, rm_mat4_point(pose, level->model.corners[corner]));
        for (int axis = 0; axis < 2; axis++) {
            double at = axis ? pixel.y : pixel.x;
            low[axis] = pixel.z > 0 ? fmin(low[axis], at) : -INFINITY;
            high[axis] = pixel.z > 0 ? fmax(high[axis], at) : INFINITY;
        }
    }
    for (int axis = 0; axis < 2; axis++) {
        double last = (axis ? view->height : view->width) + beyond;
        window[axis][0] = (int)fmin(fmax(ceil(low[axis]) - REGISTRATION_SPILL, -beyond), last);
        window[axis][1] = (int)fmin(fmax(ceil(high[axis]) + REGISTRATION_SPILL, -beyond), last);
    }
}

static const struct rm_buffer *render(struct rm_task *task, const struct rm_body_model *model,
                                      const struct rm_drr_settings *settings,
                                      const struct rm_view *views,
                                      const struct rm_level_batch *batch) {
    if (batch->twists)
        return rm_drr_jacobian(task, &model->volume, settings,
                               &(struct rm_derivative_batch){.views = views, .count = batch->count},
                               batch->twists, GRADIENT_EXTRAPOLATED);
    struct rm_drr_images images = {0};
    rm_drr_render(task, &model->volume, settings,
                  &(struct rm_drr_batch){
                      .views = views, .count = batch->count, .label_set = model->label_set},
                  &images);
    return images.values;
}

bool rm_level_render(struct rm_task *task, struct rm_level *level, size_t index,
                     const struct rm_level_batch *batch, struct rm_edge_stack *edges) {
    const struct rm_level_view *view = &level->views[index];
    size_t count = batch->count, each = batch->twists ? 1 + GRADIENT_MOTIONS : 1;
    struct rm_view *views = rm_alloc(task, count, sizeof *views);
    int32_t *anchors = rm_alloc(task, count * each, sizeof *anchors);
    int(*windows)[2][2] = rm_alloc(task, count, sizeof *windows);
    if (!windows)
        return false;
    int beyond = batch->shift_reach ? batch->shift_reach + WINDOW_ROOM : 0, size[2] = {1, 1};
    for (size_t i = 0; i < count; i += batch->sharing) {
        body_window(level, view, &batch->poses[i], beyond, windows[i]);
        for (int axis = 0; axis < 2; axis++)
            size[axis] = RM_MAX(size[axis], windows[i][axis][1] - windows[i][axis][0]);
    }
    for (int axis = 0; axis < 2; axis++)
        size[axis] = round_up(size[axis], batch->multiple);
    const struct registration_planes *xray = &view->xray.planes;
    for (size_t i = 0; i < count; i++) {
        int(*window)[2] = windows[i - i % batch->sharing];
        int u = RM_MAX(RM_MIN(window[0][0], view->width + beyond - size[0]), -beyond);
        int v = RM_MAX(RM_MIN(window[1][0], view->height + beyond - size[1]), -beyond);
        struct rm_view cropped = rm_view_cropped(&view->view, u, v);
        views[i] = rm_view_moved(&cropped, &batch->poses[i]);
        for (size_t image = i * each; image < (i + 1) * each; image++)
            anchors[image] = xray->first + (v + view->margin) * xray->pitch + u + view->margin;
    }
    struct rm_drr_settings settings = level->model.settings;
    /* The exact Jacobian is rough: steps by it reach less far, and end less near. */
    settings.method = batch->twists ? DRR_LINEAR : settings.method;
    settings.width = (size_t)size[0];
    settings.height = (size_t)size[1];
    *edges =
        (struct rm_edge_stack){.planes = planes_of(size[0], size[1]),
                               .anchors = rm_upload(task, anchors, count * each, sizeof *anchors),
                               .count = count * each};
    level->renders += count;
    return find_edges(
        task,
        &(struct edge_source){.images = render(task, &level->model, &settings, views, batch),
                              .size = {size[0], size[1]},
                              .counted_by = batch->shift_reach ? NULL : &view->xray},
        edges);
}

size_t rm_level_slice(const struct rm_task *task, const struct rm_level *level) {
    double window = 1.5 * level->side + 2 * WINDOW_ROOM;
    return rm_drr_batch_size(rm_task_device(task), &level->model.volume, &level->model.settings,
                             level->count * (size_t)(window * window), RM_DRR_MAX_SLICE_RAYS);
}

double rm_level_distance(const struct rm_level *level, const struct rm_mat4 *pose,
                         const struct rm_mat4 *other) {
    double squares = 0;
    for (int point = 0; point < RM_EXTENT_POINTS; point++) {
        struct rm_vec3 one = rm_mat4_point(pose, level->extent.points[point]);
        struct rm_vec3 two = rm_mat4_point(other, level->extent.points[point]);
        for (size_t i = 0; i < level->count; i++) {
            struct rm_vec3 apart = rm_vec3_subtract(rm_view_pixel(&level->views[i].view, one),
                                                    rm_view_pixel(&level->views[i].view, two));
            squares += apart.x * apart.x + apart.y * apart.y;
        }
    }
    return sqrt(squares / (RM_EXTENT_POINTS * (double)level->count));
}
