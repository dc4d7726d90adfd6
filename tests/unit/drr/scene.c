#include "tests/unit/drr/scene.h"

static struct rm_volume *uploaded;

struct rm_voxels uniform_voxels(size_t x, size_t y, size_t z, int16_t hu) {
    int16_t *values = rm_alloc(test_task(), x * y * z, sizeof *values);
    for (size_t i = 0; i < x * y * z; i++)
        values[i] = hu;
    struct rm_vec3 origin = {(1 - (double)x) / 2, (1 - (double)y) / 2, (1 - (double)z) / 2};
    return (struct rm_voxels){{RM_INT16, RM_SHAPE(z, y, x), values}, rm_mat4_translation(origin)};
}

struct rm_vec3 random_vector(struct random *random, double reach) {
    double x = random_between(random, -reach, reach), y = random_between(random, -reach, reach);
    return (struct rm_vec3){x, y, random_between(random, -reach, reach)};
}

struct rm_voxels random_voxels(struct random *random, enum rm_dtype dtype, size_t side) {
    struct rm_voxels voxels = {.values = {dtype, RM_SHAPE(side - 2, side + 3, side), NULL}};
    size_t count = rm_shape_count(&voxels.values.shape);
    void *values = voxels.values.data = rm_alloc(test_task(), count, rm_dtype_size(dtype));
    for (size_t i = 0; i < count; i++) {
        double hu = random_between(random, -1500, 3000);
        if (dtype == RM_INT16)
            ((int16_t *)values)[i] = (int16_t)hu;
        else
            ((float *)values)[i] = (float)hu;
    }
    struct rm_mat4 turn = rm_mat4_rotation(random_vector(random, 2));
    struct rm_mat4 grid =
        rm_mat4_from_columns((struct rm_vec3){-0.7, 0, 0}, (struct rm_vec3){0, 0.9, 0},
                             (struct rm_vec3){0, 0.6, 2.5}, random_vector(random, 1e6));
    voxels.world_from_voxel = rm_mat4_multiply(&turn, &grid);
    return voxels;
}

void drop_upload(void) {
    rm_volume_destroy(uploaded);
    uploaded = NULL;
}

const struct rm_volume *upload(const struct rm_voxels *hu, const struct rm_voxels *labels) {
    drop_upload();
    uploaded = rm_volume_create(test_task(), hu, labels);
    assert_ok(test_task(), uploaded);
    return uploaded;
}

struct rm_drr_settings unit_settings(size_t width, size_t height) {
    return (struct rm_drr_settings){.width = width,
                                    .height = height,
                                    .quantity = DRR_ATTENUATION,
                                    .attenuation = {.mu_water = 1, .threshold_hu = -1000}};
}

float *render_batch(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                    struct rm_drr_batch batch, size_t *first_hits) {
    struct rm_task *task = test_task();
    struct rm_drr_images images;
    batch.count_hits = first_hits;
    assert_ok(task, rm_drr_render(task, volume, settings, &batch, &images));
    float *pixels = rm_alloc(task, rm_buffer_size(images.values), 1);
    rm_read(task, images.values, 0, pixels, rm_buffer_size(images.values));
    assert_ok(task, rm_finish(task));
    if (first_hits)
        *first_hits = rm_drr_hits(&images, 0);
    return pixels;
}

float *render(const struct rm_volume *volume, const struct rm_drr_settings *settings,
              struct rm_view view) {
    return render_batch(volume, settings, (struct rm_drr_batch){.views = &view, .count = 1}, NULL);
}

struct rm_view random_view(struct random *random, const struct rm_volume *volume, int kind,
                           const struct rm_drr_settings *settings) {
    double radius = rm_volume_radius_mm(volume);
    const double sod[] = {4 * radius, radius / 10, 1e6, 3 * radius, 0};
    const double sid[] = {7 * radius, 3 * radius, 2e6, 3 * radius, 0};
    struct rm_carm carm = {
        .primary_degrees = random_between(random, -180, 180),
        .secondary_degrees = random_between(random, -90, 90),
        .sid_mm = sid[kind],
        .sod_mm = sod[kind],
        .isocenter = rm_vec3_add(rm_volume_center(volume), random_vector(random, radius / 10)),
        .parallel = kind == 4};
    return rm_view_of_carm(&carm, volume, settings->width, settings->height);
}

double error_from_twin(const struct rm_voxels *hu, const struct rm_volume *volume,
                       const struct rm_drr_settings *settings, struct rm_view view) {
    size_t hits = 0, expected_hits = 0;
    const float *image =
        render_batch(volume, settings, (struct rm_drr_batch){.views = &view, .count = 1}, &hits);
    double largest = 0, worst = 0;
    for (size_t v = 0; v < settings->height; v++)
        for (size_t u = 0; u < settings->width; u++) {
            struct reference_ray ray =
                reference_siddon(hu, &settings->attenuation, &view, (double)u, (double)v);
            if (settings->method == DRR_LINEAR)
                ray.integral =
                    reference_linear(hu, &settings->attenuation, &view, (double)u, (double)v);
            double difference = fabs(image[v * settings->width + u] - ray.integral);
            expected_hits += ray.length_mm > 0;
            largest = fmax(largest, ray.integral);
            worst = difference <= worst ? worst : isnan(difference) ? INFINITY : difference;
        }
    ck_assert_double_eq_tol((double)hits, (double)expected_hits, 1.5);
    return worst / largest;
}

struct rm_voxels lumpy_voxels(struct random *random, size_t side) {
    struct rm_voxels hu = uniform_voxels(side, side, side, -1000);
    for (int i = 0; i < 12; i++)
        hu.world_from_voxel.m[i / 4][i % 4] *= 64 / (double)side;
    for (int lump = 0; lump < 12; lump++) {
        struct rm_vec3 center = random_vector(random, 20);
        int16_t *value = hu.values.data;
        for (size_t i = 0; i < side * side * side; i++) {
            size_t x = i % side, y = i / side % side, z = i / side / side;
            struct rm_vec3 at = rm_mat4_point(&hu.world_from_voxel,
                                              (struct rm_vec3){(double)x, (double)y, (double)z});
            double distance = rm_vec3_length(rm_vec3_subtract(at, center));
            value[i] = (int16_t)(value[i] + 1500 * exp(-distance * distance / 50));
        }
    }
    return hu;
}

struct rm_xray xray_of(const struct rm_volume *volume, struct rm_drr_settings settings,
                       double primary, const struct rm_mat4 *world_from_volume) {
    struct rm_carm carm = {.primary_degrees = primary, .sid_mm = 600, .sod_mm = 400};
    struct rm_xray xray = {.view = rm_view_of_carm(&carm, volume, settings.width, settings.height),
                           .width = settings.width,
                           .height = settings.height};
    xray.pixels = render(volume, &settings, rm_view_moved(&xray.view, world_from_volume));
    assert_ok(test_task(),
              rm_xray_measure(test_task(), &xray, settings.quantity == DRR_TRANSMISSION));
    return xray;
}
