/* Each voxel's occupancy, for callers who keep a volume of their own. */
#include "api/formats/registry.h"
#include "api/heightmap/region.h"
#include "compute/heightmap/estimate.h"

#define MAX_VOXELS ((size_t)1 << 28)
#define LARGEST_LOG_ODDS 1e6

/* In the order of enum rm_occupancy_output. */
static const struct api_output outputs[] = {
    {"log_odds", true, "float32 [N, h, w], top layer first: the prior plus the message"},
    {"message", true, "float32 [N, h, w]: what the observations add to the log-odds"},
    {"pre", false, "float32 [N, h, w]: log-weight of a surface above the voxel; -1e30 on top"},
    {"visibility", false, "float32 [N, h, w]: log-probability that all above is free"},
    {"post", false, "float32 [N, h, w]: log-weight of what lies below, if the voxel is free"},
    {"evidence", false, "float32 [N, h, w]: the observations' total, in nats"},
    {0},
};

static bool read_prior(struct api_job *job, struct rm_array *prior) {
    struct rm_task *task = &job->task;
    const struct api_file *file = api_file(job, "prior", 0);
    size_t listed = api_numbers(job->params, "prior", NULL, 0);
    if (!file == !listed)
        return rm_fail_param(task, "prior",
                             "give the prior once, as a file or as a list of log-odds");
    if (file) {
        struct ct_image volume;
        if (!read_volume(job, "prior", &volume))
            return false;
        if (!volume.lacks_geometry)
            api_warn(job, "the prior's own geometry is not used: its voxels were taken in their "
                          "stored order, as layers from the top, rows and columns");
        return ct_floats(task, &volume, prior);
    }
    *prior =
        (struct rm_array){RM_FLOAT64, RM_SHAPE(listed), rm_alloc(task, listed, sizeof(double))};
    return prior->data && api_numbers(job->params, "prior", prior->data, listed);
}

static bool decode_prior(struct api_job *job) {
    struct rm_array *prior = job->decoded = rm_alloc(&job->task, 1, sizeof *prior);
    const float *values =
        prior && read_prior(job, prior) ? rm_array_floats(&job->task, prior) : NULL;
    if (!values)
        return false;
    *prior = (struct rm_array){RM_FLOAT32, prior->shape, (void *)values};
    size_t count = rm_shape_count(&prior->shape);
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(values[i]) <= LARGEST_LOG_ODDS))
            return rm_fail_param(&job->task, "prior",
                                 "value %zu of the prior is %g; log-odds must be finite and within "
                                 "%g, and 30 is already certainty",
                                 i, values[i], LARGEST_LOG_ODDS);
    return true;
}

static bool fit_prior(struct rm_task *task, const struct rm_array *prior, struct rm_shape voxels,
                      struct rm_occupancy *occupancy) {
    const struct rm_shape *shape = &prior->shape;
    size_t layers = voxels.size[0], count = rm_shape_count(shape);
    occupancy->prior = prior->data;
    occupancy->prior_by_voxel =
        shape->rank == 3 && !memcmp(shape->size, voxels.size, 3 * sizeof(size_t));
    if (occupancy->prior_by_voxel || (count == layers && shape->size[0] == layers))
        return true;
    if (count != 1)
        return rm_fail_param(task, "prior",
                             "the prior has the shape %s; it should be %s, [%zu] or one number",
                             rm_shape_text(task, shape), rm_shape_text(task, &voxels), layers);
    float *repeated = rm_alloc(task, layers, sizeof *repeated);
    for (size_t i = 0; repeated && i < layers; i++)
        repeated[i] = *(const float *)prior->data;
    return (occupancy->prior = repeated) != NULL;
}

static bool run(struct api_job *job) {
    struct rm_task *task = &job->task;
    const struct rm_heightmap *map = &((const struct heightmap_state *)job->state)->map;
    struct rm_occupancy occupancy = {0};
    if (!heightmap_report_region(job, &occupancy.cells) ||
        !heightmap_report(job, json_pack("{si sf sf}", "layers", map->grid.layers, "z_max",
                                         map->grid.z_top, "dz", map->grid.dz)))
        return false;
    struct rm_shape shape = RM_SHAPE((size_t)map->grid.layers, (size_t)occupancy.cells.height,
                                     (size_t)occupancy.cells.width);
    if (job->output_count && rm_shape_count(&shape) > MAX_VOXELS)
        return rm_fail(
            task, RM_TOO_LARGE,
            "%s voxels are past the limit of %zu in one answer; ask for less with bounds",
            rm_shape_text(task, &shape), MAX_VOXELS);
    if (job->decoded && !fit_prior(task, job->decoded, shape, &occupancy))
        return false;
    for (size_t i = 0; i < job->output_count; i++)
        for (int j = 0; j < RM_OCCUPANCY_OUTPUTS; j++)
            if (!strcmp(job->outputs[i], outputs[j].name))
                occupancy.outputs[j] = api_add_image(job, outputs[j].name, shape);
    return !job->output_count ||
           (rm_ok(task) && rm_heightmap_occupancy(task, map, &occupancy) && rm_finish(task));
}

/* A request over MAX_VOXELS costs 0 here, so that `run` refuses it with its own, clearer message.
 */
static struct api_cost cost(const struct api_job *job) {
    const struct heightmap_state *state = job->state;
    double voxels =
        state ? (double)rm_rect_area(heightmap_region(job)) * state->map.grid.layers : 0;
    double bytes = voxels > MAX_VOXELS ? 0 : voxels * sizeof(float) * (double)job->output_count;
    return (struct api_cost){.device_bytes = bytes, .result_bytes = bytes};
}

const struct api_operation heightmap_occupancy = {
    .id = "read_occupancy",
    .method = "GET",
    .path = "/v1/heightmaps/{name}/occupancy",
    .help = "Computes the occupancy of each voxel, under a prior that makes every height equally "
            "likely.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params = heightmap_region_params,
    .outputs = outputs,
    .formats = API_ARRAY_FORMATS,
    .cost = cost,
    .run = run,
};

const struct api_operation heightmap_occupancy_with_prior = {
    .id = "read_occupancy_with_prior",
    .method = "POST",
    .path = "/v1/heightmaps/{name}/occupancy",
    .help = "Computes the occupancy of each voxel under your own prior. The map does not change.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.type = API_INCLUDE, .fields = heightmap_region_params},
            {.name = "prior",
             .type = API_NUMBERS,
             .min_count = 1,
             .max_count = RM_HEIGHTMAP_MAX_LAYERS,
             .help = "The prior log-odds of occupancy: one number for each layer from the top, or "
                     "one for all layers."},
            {0},
        },
    .inputs =
        (const struct api_input[]){
            {.name = "prior",
             .kind = FILE_VOLUME,
             .help = "The prior log-odds as a file: a volume [N, h, w] that covers bounds, or an "
                     "array [N]."},
            {0},
        },
    .outputs = outputs,
    .formats = API_ARRAY_FORMATS,
    .decode = decode_prior,
    .cost = cost,
    .run = run,
};
