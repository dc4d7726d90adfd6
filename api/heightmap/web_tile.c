/* Web Mercator tiles of the fused surface, numbered as XYZ tiles are. */
#include "api/formats/geo/transform.h"
#include "api/heightmap/region.h"
#include "compute/heightmap/surface.h"

#define SIDE 256
#define SPAN 16 /* pixels between the points that PROJ transforms */
#define KNOTS (SIDE / SPAN + 1)
#define WORLD (2 * M_PI * 6378137) /* the side of Web Mercator's square, in its metres */
#define MOST_CELLS_ACROSS 1024
#define MARGIN 2 /* cells: one to interpolate, and one for slopes */

struct tile {
    double knots[KNOTS][KNOTS][2]; /* columns and rows of the map; NaN where it has no place */
    int stride;                    /* the map's cells in one that is read */
    struct hm_rect cells;          /* that are read, in such units */
    const float *heights;          /* one of these two, or neither in an empty tile */
    const uint8_t *shades;
};

/* The tile's knots and then the map's middle, in the map's CRS; a pixel's side there too. */
static bool place_knots(struct api_job *job, struct tile *tile, double *pixel_metres) {
    struct rm_task *task = &job->task;
    const struct heightmap_state *state = job->state;
    const struct rm_heightmap_grid *grid = &state->map.grid;
    const struct crs mercator = crs_of_code(CRS_WEB_MERCATOR, false);
    double side = ldexp(WORLD, -(int)api_integer(job->params, "z")), middle[2];
    double left = (double)api_integer(job->params, "x") * side - WORLD / 2;
    double top = WORLD / 2 - (double)api_integer(job->params, "y") * side;
    rm_heightmap_corner(grid, grid->cells.x + grid->cells.width / 2,
                        grid->cells.y + grid->cells.height / 2, middle);
    struct rm_vec3 points[KNOTS][KNOTS], centre = {middle[0], middle[1], 0};
    for (int y = 0; y < KNOTS; y++)
        for (int x = 0; x < KNOTS; x++)
            points[y][x] =
                (struct rm_vec3){left + side * x * SPAN / SIDE, top - side * y * SPAN / SIDE, 0};
    if (!crs_transform(task, &mercator, &state->crs, points[0], (size_t)KNOTS * KNOTS) ||
        !crs_transform(task, &state->crs, &mercator, &centre, 1))
        return false;
    *pixel_metres = side / SIDE / (isfinite(centre.y) ? cosh(2 * M_PI * centre.y / WORLD) : 1);
    for (int y = 0; y < KNOTS; y++) {
        for (int x = 0; x < KNOTS; x++) {
            tile->knots[y][x][0] = (points[y][x].x - grid->anchor[0]) / grid->cell_size[0];
            tile->knots[y][x][1] = (grid->anchor[1] - points[y][x].y) / grid->cell_size[1];
        }
    }
    /* A map in degrees may run past the antimeridian. */
    double turns = crs_is_geographic(&state->crs)
                       ? round((middle[0] - points[KNOTS / 2][KNOTS / 2].x) / 360)
                       : 0;
    for (int i = 0; isfinite(turns) && i < KNOTS * KNOTS; i++)
        tile->knots[i / KNOTS][i % KNOTS][0] += turns * 360 / grid->cell_size[0];
    return true;
}

/* The map's cells under the knots. */
static struct hm_rect cells_under(const struct tile *tile, struct hm_rect map) {
    const double first[2] = {map.x, map.y}, end[2] = {map.x + map.width, map.y + map.height};
    int least[2], most[2];
    for (int axis = 0; axis < 2; axis++) {
        double low = INFINITY, high = -INFINITY, margin = MARGIN * tile->stride;
        for (int i = 0; i < KNOTS * KNOTS; i++) {
            low = fmin(low, tile->knots[i / KNOTS][i % KNOTS][axis]);
            high = fmax(high, tile->knots[i / KNOTS][i % KNOTS][axis]);
        }
        least[axis] = (int)fmin(fmax(floor(low - margin), first[axis]), end[axis]);
        most[axis] = (int)fmin(fmax(ceil(high + margin), least[axis]), end[axis]);
    }
    return (struct hm_rect){least[0], least[1], most[0] - least[0], most[1] - least[1]};
}

/* A tile costs about as much at any zoom, since no more cells are read than it can show. */
static bool read_cells(struct api_job *job, double pixel_metres, struct tile *tile) {
    struct rm_task *task = &job->task;
    const struct heightmap_state *state = job->state;
    struct rm_heightmap map = state->map;
    double sides[2], unit = crs_height_unit(task, &state->crs);
    heightmap_measure_cell(job, sides);
    double cells_in_pixel = pixel_metres / (fmax(sides[0], sides[1]) * unit);
    tile->stride = (int)fmin(fmax(round(cells_in_pixel), 1), RM_HEIGHTMAP_MAX_SIDE);
    struct hm_rect under = cells_under(tile, map.grid.cells);
    tile->stride =
        map.robot.now ? 1
                      : RM_MAX(tile->stride, RM_MAX(under.width, under.height) / MOST_CELLS_ACROSS);
    tile->cells = rm_coarse_cells(under, tile->stride);
    if (!rm_rect_area(tile->cells) ||
        (tile->stride > 1 && !rm_coarsen(task, &state->map, tile->stride, tile->cells, &map)))
        return rm_ok(task);
    sides[0] *= tile->stride;
    sides[1] *= tile->stride;
    if (api_is(job->params, "layer", "hillshade"))
        tile->shades = rm_read_hillshade(task, &map, tile->cells, sides);
    else
        tile->heights = rm_read_surface(task, &map, tile->cells);
    return rm_ok(task);
}

static double value_at(const struct tile *tile, double column, double row) {
    if (!(column >= 0 && column < tile->cells.width && row >= 0 && row < tile->cells.height))
        return NAN;
    size_t at = (size_t)row * (size_t)tile->cells.width + (size_t)column;
    if (tile->heights)
        return tile->heights[at];
    return tile->shades && tile->shades[at] ? (double)tile->shades[at] : NAN;
}

/* Bilinear over the cells that have a value. A pixel has one if the cell under its centre does. */
static double sample_pixel(const struct tile *tile, int x, int y) {
    const double right = (x % SPAN + 0.5) / SPAN, down = (y % SPAN + 0.5) / SPAN;
    const int first[2] = {tile->cells.x, tile->cells.y}, middle = tile->stride / 2;
    const double(*above)[2] = &tile->knots[y / SPAN][x / SPAN];
    const double(*below)[2] = &tile->knots[y / SPAN + 1][x / SPAN];
    double place[2], sum = 0, weights = 0;
    for (int axis = 0; axis < 2; axis++) {
        double cell = (1 - down) * ((1 - right) * above[0][axis] + right * above[1][axis]) +
                      down * ((1 - right) * below[0][axis] + right * below[1][axis]);
        place[axis] = (cell - middle - 0.5) / tile->stride - first[axis];
    }
    if (isnan(value_at(tile, place[0] + 0.5, place[1] + 0.5)))
        return NAN;
    const double left = floor(place[0]), top = floor(place[1]);
    for (int row = 0; row < 2; row++) {
        for (int column = 0; column < 2; column++) {
            double value = value_at(tile, left + column, top + row);
            double weight = (1 - fabs(place[0] - left - column)) * (1 - fabs(place[1] - top - row));
            sum += isnan(value) ? 0 : weight * value;
            weights += isnan(value) ? 0 : weight;
        }
    }
    return sum / weights;
}

static void paint(struct api_job *job, const struct tile *tile, uint8_t *pixel) {
    const struct heightmap_state *state = job->state;
    bool shaded = api_is(job->params, "layer", "hillshade");
    bool terrarium = api_is(job->params, "layer", "terrarium");
    const double lowest = terrarium ? -32768 : -10000, steps = terrarium ? 256 : 10;
    const double unit = crs_height_unit(&job->task, &state->crs);
    bool opaque = !shaded && api_has(job->params, "nodata_height");
    double missing = api_number(job->params, "nodata_height");
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++, pixel += 4) {
            double value = sample_pixel(tile, x, y);
            double metres = isnan(value) ? missing : value * unit;
            uint32_t colour =
                !shaded        ? (uint32_t)fmin(fmax(round((metres - lowest) * steps), 0), 0xFFFFFF)
                : isnan(value) ? 0
                               : (uint32_t)lround(value) * 0x010101;
            pixel[0] = (uint8_t)(colour >> 16);
            pixel[1] = (uint8_t)(colour >> 8);
            pixel[2] = (uint8_t)colour;
            pixel[3] = opaque || !isnan(value) ? 255 : 0;
        }
    }
}

static bool decode(struct api_job *job) {
    int64_t zoom = api_integer(job->params, "z"), across = (int64_t)1 << zoom;
    const char *beyond = api_integer(job->params, "x") >= across   ? "x"
                         : api_integer(job->params, "y") >= across ? "y"
                                                                   : NULL;
    return !beyond || rm_fail_param(&job->task, beyond, "at zoom %d, %s is at most %d", (int)zoom,
                                    beyond, (int)(across - 1));
}

static bool run(struct api_job *job) {
    const struct heightmap_state *state = job->state;
    const struct crs mercator = crs_of_code(CRS_WEB_MERCATOR, false);
    struct crs_relation relation;
    if (!crs_relate(&job->task, &mercator, &state->crs, &relation))
        return false;
    if (!state->crs.name[0] || relation.planes == CRS_UNRELATED)
        return rm_fail(&job->task, RM_INVALID,
                       "tiles need a map whose place on the Earth is known; create it from a "
                       "GeoTIFF, or with a crs such as EPSG:32631");
    struct tile *tile = rm_alloc_zeroed(&job->task, 1, sizeof *tile);
    uint8_t *pixels = api_add_array(job, "tile", RM_UINT8, RM_SHAPE(SIDE, SIDE, 4));
    double pixel_metres;
    if (!tile || !pixels || !place_knots(job, tile, &pixel_metres) ||
        !read_cells(job, pixel_metres, tile))
        return false;
    paint(job, tile, pixels);
    return rm_ok(&job->task);
}

const struct api_operation heightmap_web_tile = {
    .id = "get_tile",
    .method = "GET",
    .path = "/v1/heightmaps/{name}/tiles/{layer}/{z}/{x}/{y}.png",
    .help = "Draws a Web Mercator tile of the fused surface, for QGIS and web maps.",
    .access = API_READ,
    .kind = &heightmap_kind,
    .params =
        (const struct api_param[]){
            {.name = "layer",
             .type = API_STRING,
             .required = true,
             .choices = API_CHOICES("hillshade", "terrarium", "terrain-rgb"),
             .help = "What to draw: shaded relief, or heights in one of two encodings."},
            {.name = "z",
             .type = API_INTEGER,
             .required = true,
             .max = 30,
             .help = "The zoom level."},
            {.name = "x",
             .type = API_INTEGER,
             .required = true,
             .max = 1 << 30,
             .help = "The tile's column, counted from the west."},
            {.name = "y",
             .type = API_INTEGER,
             .required = true,
             .max = 1 << 30,
             .help = "The tile's row, counted from the north."},
            {.name = "nodata_height",
             .type = API_NUMBER,
             .unit = "m",
             .min = -10000,
             .max = 10000,
             .help = "The height to encode where the map has none. By default such pixels are "
                     "transparent. The hillshade layer ignores it."},
            {0},
        },
    .outputs = (const struct api_output[]){{"tile", true, "uint8 [256, 256, 4], RGBA"}, {0}},
    .formats = API_PNG,
    .decode = decode,
    .run = run,
};
