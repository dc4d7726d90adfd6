#include "api/fusion/binding.h"

#include "compute/fusion/map/costmap.h"

#include <string.h>

#define MAX_CELLS (1 << 27) /* with the margin */

enum { OCCUPANCY, CLEARANCE, COST, PICTURE, MAP_IMAGE };

static const struct api_output outputs[] = {
    {"occupancy", true, "int8 [y, x]: -1 unknown, 0 free, 100 occupied."},
    {"clearance", true,
     "float32 [y, x], in metres, to the nearest occupied cell; NaN where unknown."},
    {"cost", true,
     "int8 [y, x]: 100 occupied, 99 within robot_radius of that, else -1 unknown, or from 98 down "
     "to "
     "0 at inflation_radius."},
    {"picture", false,
     "The cost, with y upwards: black, red, grey, and orange to white. The default for a PNG."},
    {"map_image", false,
     "The occupancy as ROS's map_server reads it: 205, 254 and 0, with y upwards."},
    {0}};

static bool read_up(struct api_job *job, struct rm_vec3 *up) {
    const char *word = api_string(job->params, "up");
    double numbers[3] = {0};
    if (word)
        numbers[word[strlen(word) - 1] - 'x'] = word[0] == '-' ? -1 : 1;
    else
        api_numbers(job->params, "up", numbers, 3);
    *up = (struct rm_vec3){numbers[0], numbers[1], numbers[2]};
    return rm_vec3_length(*up) > 1e-9 ||
           rm_fail_param(&job->task, "up", "up must be a direction, not zero");
}

static bool decode(struct api_job *job) {
    const json_t *params = job->params;
    if (job->format == API_PNG && !job->outputs_given)
        job->outputs[0] = outputs[PICTURE].name;
    struct rm_costmap_request *request = job->decoded = rm_alloc(&job->task, 1, sizeof *request);
    struct rm_vec3 up;
    if (!request || !read_up(job, &up))
        return false;
    *request =
        (struct rm_costmap_request){.world_from_plan = rm_plan_frame(up),
                                    .min_height = api_number(params, "min_height"),
                                    .max_height = api_number(params, "max_height"),
                                    .min_weight = api_number(params, "min_weight"),
                                    .min_seen = api_number(params, "min_seen"),
                                    .robot_radius = api_number(params, "robot_radius"),
                                    .inflation_radius = api_number(params, "inflation_radius"),
                                    .max_distance = api_number(params, "max_distance")};
    return request->max_height - request->min_height > 1e-6 ||
           rm_fail_param(&job->task, "min_height",
                         "min_height (%g m) must be under max_height (%g m); both count along up",
                         request->min_height, request->max_height);
}

static bool read_bounds(struct api_job *job, const struct rm_map *map,
                        const struct rm_costmap_request *request, double bounds[4]) {
    if (api_numbers(job->params, "bounds", bounds, 4))
        return (bounds[0] < bounds[2] && bounds[1] < bounds[3]) ||
               rm_fail_param(&job->task, "bounds",
                             "bounds must be x and y minima, then greater maxima");
    if (!rm_plan_extent(&job->task, map, &request->world_from_plan, bounds))
        return false;
    /* Cells then stay in place as the map grows. */
    for (int axis = 0; axis < 2; axis++)
        bounds[axis] = floor(bounds[axis] / request->cell_size + 1e-6) * request->cell_size;
    return true;
}

static bool check_reach(struct api_job *job, const struct rm_map *map,
                        const struct rm_costmap_request *request, const double bounds[4]) {
    for (int i = 0; i < 8 && (map->surface.count || map->space.count); i++) {
        struct rm_vec3 corner = {bounds[i & 2], bounds[1 + (i >> 1 & 2)],
                                 i & 1 ? request->max_height : request->min_height};
        if (!rm_map_reaches(map, rm_mat4_point(&request->world_from_plan, corner)))
            return rm_fail_param(
                &job->task, "bounds",
                "the bounds or heights are out of this scene's reach, which is %.0f "
                "m around its first pose",
                rm_map_reach(map));
    }
    return true;
}

static bool lay_out_grid(struct api_job *job, const struct rm_map *map,
                         struct rm_costmap_request *request) {
    request->cell_size =
        api_number_or(job->params, "cell_size", ldexp(map->voxel_size, map->cell_shift));
    double bounds[4], sides[2], margin = rm_costmap_margin(request);
    if (!read_bounds(job, map, request, bounds) || !check_reach(job, map, request, bounds))
        return false;
    for (int axis = 0; axis < 2; axis++)
        sides[axis] = fmax(1, ceil((bounds[2 + axis] - bounds[axis]) / request->cell_size - 1e-6));
    if ((sides[0] + 2 * margin) * (sides[1] + 2 * margin) > MAX_CELLS)
        return rm_fail(
            &job->task, RM_TOO_LARGE,
            "the bounds hold %g x %g cells, and obstacles are sought %g cells around them, "
            "past the limit of %d in all; use smaller bounds, a larger cell_size or a "
            "smaller max_distance",
            sides[0], sides[1], margin, MAX_CELLS);
    for (int axis = 0; axis < 2; axis++) {
        request->corner[axis] = bounds[axis];
        request->size[axis] = (size_t)sides[axis];
    }
    return true;
}

static void tint_cost(int cost, uint8_t rgb[3]) {
    const uint8_t ramp[3] = {255, 255 - cost, 255 - 5 * cost / 2};
    const uint8_t black[3] = {0}, red[3] = {215, 50, 40}, grey[3] = {160, 160, 160};
    memcpy(rgb,
           cost == FUSION_OCCUPIED   ? black
           : cost == FUSION_TOUCHING ? red
           : cost == FUSION_UNKNOWN  ? grey
                                     : ramp,
           3);
}

static void add_picture(struct api_job *job, const struct rm_costmap *costmap, size_t output) {
    size_t rows = costmap->cost.shape.size[0], columns = costmap->cost.shape.size[1];
    const int8_t *cells = (output == PICTURE ? costmap->cost : costmap->occupancy).data;
    uint8_t *pixels =
        api_add_array(job, outputs[output].name, RM_UINT8,
                      output == PICTURE ? RM_SHAPE(rows, columns, 3) : RM_SHAPE(rows, columns));
    for (size_t i = 0; pixels && i < rows * columns; i++) {
        int cell = (int)cells[(rows - 1 - i / columns) * columns + i % columns];
        if (output == PICTURE)
            tint_cost(cell, pixels + 3 * i);
        else
            pixels[i] = cell == FUSION_UNKNOWN ? 205 : cell == FUSION_FREE ? 254 : 0;
    }
}

static bool report_grid(struct api_job *job, const struct rm_costmap_request *request,
                        const struct rm_array *occupancy) {
    size_t free_cells = 0, occupied = 0, cells = rm_shape_count(&occupancy->shape);
    for (const int8_t *cell = occupancy->data, *end = cell + cells; cell < end; cell++) {
        free_cells += *cell == FUSION_FREE;
        occupied += *cell == FUSION_OCCUPIED;
    }
    struct rm_mat4 shift = rm_mat4_translation(
        (struct rm_vec3){request->corner[0], request->corner[1], request->min_height});
    struct rm_mat4 world_from_grid = rm_mat4_multiply(&request->world_from_plan, &shift);
    api_report(job, "shape",
               json_pack("[II]", (json_int_t)request->size[1], (json_int_t)request->size[0]));
    api_report(job, "cell_size", json_real(request->cell_size));
    api_report(job, "origin", api_json_numbers(request->corner, 2));
    api_report(job, "world_from_grid", api_json_matrix(&world_from_grid, 4));
    api_report(job, "free_cells", json_integer((json_int_t)free_cells));
    api_report(job, "occupied_cells", json_integer((json_int_t)occupied));
    if (!free_cells)
        api_warn(job, "%s; check up, and that the heights count from the world's origin along it",
                 occupied ? "no cell is free"
                          : "nothing within the bounds and heights has been seen");
    if (free_cells && !occupied && request->min_weight > 0)
        api_warn(job, "no cell is occupied, but surface that is weaker than min_weight counts as "
                      "free; check with a lower one");
    return rm_ok(&job->task);
}

static bool run(struct api_job *job) {
    const struct rm_map *map = fusion_map(job);
    struct rm_costmap_request *request = job->decoded;
    struct rm_costmap costmap;
    if (!map || !lay_out_grid(job, map, request) ||
        !rm_costmap_compute(&job->task, map, request, &costmap))
        return false;
    const struct rm_array arrays[] = {costmap.occupancy, costmap.clearance, costmap.cost};
    for (size_t i = 0; i < job->output_count; i++) {
        size_t output = fusion_output_number(job, i);
        if (output < PICTURE)
            api_bundle_attach(&job->task, &job->result, job->outputs[i], arrays[output]);
        else
            add_picture(job, &costmap, output);
    }
    return report_grid(job, request, &costmap.occupancy);
}

const struct api_operation fusion_costmap = {
    .id = "scene_costmap",
    .method = "POST",
    .path = "/v1/scenes/{name}/costmap",
    .help =
        "Makes a 2D map of free, occupied and unknown cells, with costs, for a band of heights.",
    .access = API_READ,
    .kind = &fusion_scene_kind,
    .params =
        (const struct api_param[]){
            {"up", API_NUMBERS, .required = true, .min_count = 3, .max_count = 3,
             .choices = API_CHOICES("x", "y", "z", "-x", "-y", "-z"),
             .help = "Which way is up in the world, as an axis such as z or -y, or as a vector. It "
                     "is -y if a level camera was tracked from the identity."},
            {"min_height", API_NUMBER, "m", .required = true, .min = -1e9, .max = 1e9,
             .help = "The bottom of the band, measured along up from the world's origin. Keep it "
                     "above the floor and its noise."},
            {"max_height", API_NUMBER, "m", .required = true, .min = -1e9, .max = 1e9,
             .help = "The top of the band, measured in the same way."},
            {"bounds", API_NUMBERS, "m", .min_count = 4, .max_count = 4,
             .help = "The area to cover: least x, least y, greatest x, greatest y, in the grid's "
                     "axes. The default is the whole map."},
            {"cell_size", API_NUMBER, "m", .min = 1e-5, .max = 1000,
             .help = "The side of a cell. The default is the scene's free_cell_size."},
            {"robot_radius", API_NUMBER, "m", "0", .min = 0, .max = 1000,
             .help = "Cells within this distance of an obstacle cost 99."},
            {"inflation_radius", API_NUMBER, "m", "0.5", .min = 0, .max = 1000,
             .help = "The cost falls to 0 at this distance from the nearest obstacle."},
            {"max_distance", API_NUMBER, "m", "2", .min = 1e-5, .max = 1000,
             .help = "Clearances are capped at this distance."},
            {"min_seen", API_NUMBER, NULL, "0.25", .min = 0, .max = 1,
             .help = "A cell is free only if at least this share of the band above it was seen to "
                     "be free."},
            {.type = API_INCLUDE, .fields = fusion_weight_params},
            {0}},
    .outputs = outputs,
    .formats = API_ARRAY_FORMATS | API_PNG,
    .decode = decode,
    .run = run,
};
