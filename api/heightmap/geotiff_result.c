#include "api/heightmap/geotiff_result.h"

#include "compute/runtime/cores.h"

#include <stdatomic.h>

#define RUN_CELLS ((size_t)1 << 18)

const struct api_param heightmap_geotiff_params[] = {
    {.name = "compression",
     .type = API_STRING,
     .fallback = "\"deflate\"",
     .choices = API_CHOICES("deflate", "zstd", "none"),
     .help = "The lossless compression of a GeoTIFF. zstd is smaller than deflate, but fewer "
             "programs read it. none gives plain strips without overviews."},
    {0},
};

bool heightmap_note_layout(struct api_job *job, struct hm_rect cells) {
    if (job->format != API_TIFF)
        return true;
    const struct heightmap_state *state = job->state;
    const struct rm_heightmap_grid *grid = &state->map.grid;
    struct geotiff_layout *layout = job->decoded = rm_alloc(&job->task, 1, sizeof *layout);
    if (!layout)
        return false;
    *layout = (struct geotiff_layout){.cell_size = {grid->cell_size[0], grid->cell_size[1]},
                                      .crs = state->crs};
    layout->has_nodata = heightmap_nodata(state->settings, &layout->nodata);
    rm_heightmap_corner(grid, cells.x, cells.y, layout->origin);
    return true;
}

struct holes {
    float *values, nodata;
    size_t count;
    atomic_bool found;
};

static bool mark_run(void *context, size_t run, void *scratch) {
    (void)scratch;
    struct holes *holes = context;
    float *values = holes->values + run * RUN_CELLS;
    size_t count = RM_MIN(RUN_CELLS, holes->count - run * RUN_CELLS), found = 0;
    for (size_t i = 0; i < count; i++)
        if (isnan(values[i])) {
            values[i] = holes->nodata;
            found++;
        }
    if (found)
        holes->found = true;
    rm_release_pages(values, count * sizeof *values);
    return true;
}

/* Gives a float band's holes the map's nodata value, and declares that if there are any. */
static void mark_holes(struct rm_task *task, struct rm_array *band, struct geotiff_layout *layout) {
    struct holes holes = {(float *)rm_array_floats(task, band), (float)layout->nodata,
                          .count = rm_shape_count(&band->shape)};
    *band = (struct rm_array){RM_FLOAT32, band->shape, holes.values};
    if (!holes.values || (layout->has_nodata && isnan(layout->nodata)))
        return;
    if (!rm_share_items((holes.count + RUN_CELLS - 1) / RUN_CELLS, 0, mark_run, &holes))
        rm_fail(task, RM_FULL, "the server is out of memory for a GeoTIFF");
    layout->has_nodata |= holes.found;
}

bool heightmap_encode_geotiff(struct api_job *job) {
    if (job->format != API_TIFF)
        return true;
    struct geotiff_layout layout = *(const struct geotiff_layout *)job->decoded;
    struct api_array *bands = job->result.arrays;
    double scaling[API_MAX_OUTPUTS][2];
    bool narrowed = job->images && job->images->sink.dtype == RM_UINT16;
    for (size_t i = 0; i < job->result.count; i++) {
        enum rm_dtype dtype = bands[i].values.dtype;
        if (dtype == RM_FLOAT32 || dtype == RM_FLOAT16)
            mark_holes(&job->task, &bands[i].values, &layout);
        scaling[i][0] = 1;
        scaling[i][1] = 0;
        for (const struct api_image *image = job->images; image; image = image->next) {
            if (!strcmp(image->name, bands[i].name)) {
                scaling[i][0] = image->sink.scale;
                scaling[i][1] = image->sink.offset;
            }
        }
    }
    if (narrowed || !job->images) { /* counts and shades are 0 in holes */
        layout.has_nodata = true;
        layout.nodata = narrowed ? RM_UINT16_NODATA : 0;
    }
    layout.is_plain = api_is(job->params, "compression", "none");
    layout.compression = api_is(job->params, "compression", "zstd") ? COG_ZSTD : COG_DEFLATE;
    job->compressed = !layout.is_plain;
    return geotiff_write(&job->task, bands, job->result.count, &layout,
                         narrowed ? (const double(*)[2])scaling : NULL, &job->body);
}
