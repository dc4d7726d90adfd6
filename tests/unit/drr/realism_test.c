#include "tests/reference/drr/realism.h"
#include "tests/unit/drr/scene.h"

#include <string.h>

static struct rm_triangles room_for(size_t count) {
    return (struct rm_triangles){rm_alloc(test_task(), count, sizeof(struct rm_vec3[3])), 0};
}

static void add_quad(struct rm_triangles *mesh, const struct rm_vec3 at[4]) {
    memcpy(mesh->corners[mesh->count++], at, sizeof *mesh->corners);
    memcpy(mesh->corners[mesh->count++], (struct rm_vec3[]){at[0], at[2], at[3]},
           sizeof *mesh->corners);
}

static struct rm_triangles torus(double radius, size_t sides) {
    struct rm_triangles mesh = room_for(2 * sides * sides);
    for (size_t i = 0; i < sides * sides; i++) {
        struct rm_vec3 at[4];
        for (size_t k = 0; k < 4; k++) {
            size_t ring = (i / sides + k / 2) % sides, side = (i + (k + 1) / 2 % 2) % sides;
            double round = 2 * M_PI * (double)ring / (double)sides;
            double tube = 2 * M_PI * (double)side / (double)sides, out = 1 + cos(tube) / 2;
            at[k] = rm_vec3_scale(
                (struct rm_vec3){out * cos(round), out * sin(round), sin(tube) / 2}, radius);
        }
        add_quad(&mesh, at);
    }
    return mesh;
}

/* Adds a box whose sides are each cut into `cuts` by `cuts` squares. */
static void add_box(struct rm_triangles *mesh, struct rm_vec3 center, struct rm_vec3 half,
                    size_t cuts) {
    for (size_t i = 0; i < 6 * cuts * cuts; i++) {
        size_t axis = i % 3, row = i / 6 / cuts, column = i / 6 % cuts;
        double sign = i % 6 < 3 ? 1 : -1;
        struct rm_vec3 at[4];
        for (size_t k = 0; k < 4; k++) {
            size_t along = row + k / 2, across = column + (k + 1) / 2 % 2;
            double unit[3];
            unit[axis] = sign;
            unit[(axis + 1) % 3] = sign * (2 * (double)along / (double)cuts - 1);
            unit[(axis + 2) % 3] = 2 * (double)across / (double)cuts - 1;
            at[k] = rm_vec3_add(
                center, (struct rm_vec3){unit[0] * half.x, unit[1] * half.y, unit[2] * half.z});
        }
        add_quad(mesh, at);
    }
}

static struct rm_realism *empty_scene(void) {
    struct rm_realism *scene = rm_alloc_zeroed(test_task(), 1, sizeof *scene);
    scene->matter.kev = 60;
    return scene;
}

/* Gives the material's index. */
static size_t add_material(struct rm_matter *matter, double mu) {
    struct rm_material *material = &matter->materials[matter->material_count];
    rm_material_find("water", material);
    material->density = mu / rm_material_mu(material, matter->kev);
    return matter->material_count++;
}

/* Leaves the triangles in the world. */
static void add_mesh(struct rm_matter *matter, struct rm_triangles mesh, struct rm_mat4 pose,
                     double mu) {
    struct rm_task *task = test_task();
    struct rm_mat4 *kept = rm_alloc(task, 1, sizeof *kept);
    *kept = pose;
    assert_ok(task, rm_solid_make(task, mesh, "the mesh", &matter->solids[matter->solid_count]));
    ck_assert(matter->solids[matter->solid_count].is_oriented);
    matter->meshes[matter->mesh_count++] =
        (struct rm_placed_mesh){matter->solid_count++, add_material(matter, mu), 1, kept, 1};
    for (size_t i = 0; i < 3 * mesh.count; i++)
        mesh.corners[i / 3][i % 3] = rm_mat4_point(&pose, mesh.corners[i / 3][i % 3]);
}

static float *render_scene(const struct rm_volume *volume, const struct rm_drr_settings *settings,
                           const struct rm_realism *scene, struct rm_view view) {
    struct rm_task *task = test_task();
    struct rm_drr_images images;
    struct rm_drr_batch batch = {.views = &view, .count = 1};
    assert_ok(task, rm_realism_render(task, volume, settings, scene, &batch, &images));
    float *pixels = rm_alloc(task, rm_buffer_size(images.values), 1);
    assert_ok(task, rm_read(task, images.values, 0, pixels, rm_buffer_size(images.values)) &&
                        rm_finish(task));
    return pixels;
}

/* Labels a third of the voxels 1 and a third 2, and gives those the HU of `mu` in `filled`. */
static struct rm_voxels label_at_random(struct random *random, const struct rm_voxels *hu,
                                        const double mu[2], struct rm_voxels *filled) {
    size_t count = rm_shape_count(&hu->values.shape);
    uint16_t *labels = rm_alloc(test_task(), count, sizeof *labels);
    float *values = rm_alloc(test_task(), count, sizeof *values);
    rm_to_floats(hu->values.dtype, hu->values.data, count, values);
    for (size_t i = 0; i < count; i++)
        if ((labels[i] = (uint16_t)random_below(random, 3)))
            values[i] = (float)(1000 * (mu[labels[i] - 1] - 1));
    *filled = (struct rm_voxels){{RM_FLOAT32, hu->values.shape, values}, hu->world_from_voxel};
    return (struct rm_voxels){{RM_UINT16, hu->values.shape, labels}, hu->world_from_voxel};
}

static double tissue_up_to(const struct rm_voxels *hu, const struct rm_drr_settings *settings,
                           struct rm_view view, double depth, double u, double v) {
    view.sid = depth;
    return settings->method == DRR_LINEAR
               ? reference_linear(hu, &settings->attenuation, &view, u, v)
               : reference_siddon(hu, &settings->attenuation, &view, u, v).integral;
}

/* Two tori that cut through each other and stick out of a volume with two labelled materials. Some
 * views start or end within them. */
START_TEST(meshes_and_labels_replace_what_is_there) {
    static const double labels_mu[] = {0.25, 6}, meshes_mu[] = {9, 0.5};
    struct random random = random_seeded(20 + (uint32_t)_i);
    struct rm_voxels hu = random_voxels(&random, _i ? RM_FLOAT32 : RM_INT16, test_small() ? 5 : 17);
    struct rm_voxels filled, labels = label_at_random(&random, &hu, labels_mu, &filled);
    const struct rm_volume *volume = upload(&hu, &labels);
    struct rm_realism *scene = empty_scene();
    struct rm_matter *matter = &scene->matter;
    matter->material_of_label = rm_alloc_zeroed(test_task(), 3, 1);
    struct rm_triangles meshes[2];
    for (size_t i = 0; i < 2; i++) {
        matter->material_of_label[i + 1] = (uint8_t)(add_material(matter, labels_mu[i]) + 1);
        double radius = rm_volume_radius_mm(volume) / 2;
        struct rm_mat4 turn = rm_mat4_rotation(random_vector(&random, 2));
        struct rm_mat4 shift = rm_mat4_translation(
            rm_vec3_add(rm_volume_center(volume), random_vector(&random, radius)));
        meshes[i] = torus(radius, test_small() ? 4 : 13);
        add_mesh(matter, meshes[i], rm_mat4_multiply(&shift, &turn), meshes_mu[i]);
    }
    struct rm_drr_settings settings = test_small() ? unit_settings(4, 3) : unit_settings(27, 22);
    settings.method = _i;
    static const int kinds[] = {0, 1, 3, 0, 1, 3, 0, 1, 3};
    size_t segments_in[2] = {0};
    for (size_t i = 0; i < (test_small() ? 2 : RM_COUNT(kinds)); i++) {
        struct rm_view view = random_view(&random, volume, kinds[i], &settings);
        const float *pixel = render_scene(volume, &settings, scene, view);
        for (size_t at = 0; at < settings.width * settings.height; at++) {
            size_t row = at / settings.width;
            double u = (double)(at % settings.width), v = (double)row, integral = 0;
            struct reference_segment parts[REFERENCE_MAX_SEGMENTS];
            for (size_t k = reference_segments(meshes, 2, &view, u, v, parts); k--;)
                if (parts[k].mesh < 0) {
                    integral += tissue_up_to(&filled, &settings, view, parts[k].to, u, v) -
                                tissue_up_to(&filled, &settings, view, parts[k].from, u, v);
                } else {
                    integral += meshes_mu[parts[k].mesh] * parts[k].mm;
                    segments_in[parts[k].mesh]++;
                }
            /* Of integrals up to 300. A ray that grazes a triangle is the worst. */
            ck_assert_double_eq_tol(pixel[at], integral, 5e-3);
        }
    }
    ck_assert(test_small() || (segments_in[0] > 200 && segments_in[1] > 200));
}

static const struct rm_volume *air(void) {
    struct rm_voxels hu = uniform_voxels(2, 2, 2, -1000);
    return upload(&hu, NULL);
}

/* Every ray runs through a corner or along an edge, or misses one only by rounding. */
START_TEST(no_ray_slips_between_triangles) {
    const struct rm_volume *volume = air();
    size_t cuts = test_small() ? 2 : 12, side = 4 * cuts - 1;
    struct rm_drr_settings settings = unit_settings(side, side);
    struct rm_triangles cube = room_for(12 * cuts * cuts);
    add_box(&cube, (struct rm_vec3){0}, (struct rm_vec3){7, 7, 7}, cuts);
    struct rm_realism *scene = empty_scene();
    add_mesh(&scene->matter, cube, rm_mat4_identity(), 1);
    double step = 3.5 / (double)cuts;
    for (int turn = 0; turn < (test_small() ? 2 : 8); turn++) {
        struct rm_carm carm = {45 * turn, .pixel_mm = {turn % 2 ? step * M_SQRT2 : step, step},
                               .parallel = true};
        const float *image =
            render_scene(volume, &settings, scene, rm_view_of_carm(&carm, volume, side, side));
        for (size_t at = 0; at < side * side; at++) {
            double off = fabs((double)(at % side) - (double)(2 * cuts - 1)) * carm.pixel_mm[0];
            ck_assert_double_eq_tol(image[at], turn % 2 ? 14 * M_SQRT2 - 2 * off : 14, 1e-4);
        }
    }
}

/* Each plate shares its faces with the next, and one mesh is inside out. */
START_TEST(a_ray_may_cross_many_surfaces) {
    const struct rm_volume *volume = air();
    size_t plates = test_small() ? 5 : 100;
    struct rm_realism *scene = empty_scene();
    for (int odd = 0; odd < 2; odd++) {
        struct rm_triangles comb = room_for(12 * plates);
        for (size_t i = 0; i < plates; i++)
            add_box(&comb, (struct rm_vec3){0, 2 * (double)i + odd, 0},
                    (struct rm_vec3){odd ? -9 : 9, 0.5, 9}, 1);
        add_mesh(&scene->matter, comb, rm_mat4_identity(), 1 + odd);
    }
    struct rm_drr_settings settings = unit_settings(1, 1);
    struct rm_carm carm = {.pixel_mm = {1, 1}, .parallel = true};
    ck_assert_double_eq_tol(
        *render_scene(volume, &settings, scene, rm_view_of_carm(&carm, volume, 1, 1)),
        3 * (double)plates, 5e-3);
}

START_TEST(scatter_and_blur_match_their_twins) {
    struct random random = random_seeded(9);
    struct rm_voxels hu = lumpy_voxels(&random, test_small() ? 4 : 16);
    const struct rm_volume *volume = upload(&hu, NULL);
    int width = test_small() ? 9 : 131, height = test_small() ? 6 : 70;
    struct rm_drr_settings settings = unit_settings((size_t)width, (size_t)height);
    settings.attenuation.mu_water = 0.05;
    struct rm_carm carm = {20, 10, 400, 200, .pixel_mm = {200.0 / width, 160.0 / height}};
    struct rm_view view = rm_view_of_carm(&carm, volume, settings.width, settings.height);
    const float *integrals = render(volume, &settings, view);
    settings.quantity = DRR_TRANSMISSION;
    struct rm_realism *scene = empty_scene();
    scene->spread = (struct rm_spread){.blur_pixels = 1.3};
    const float *blurred = render_scene(volume, &settings, scene, view);
    scene->spread = (struct rm_spread){.scatter_ratio = 5, .scatter_width_mm = 30};
    const float *scattered = render_scene(volume, &settings, scene, view);
    const double sigma[2] = {60 / carm.pixel_mm[0], 60 / carm.pixel_mm[1]};
    for (int at = 0; at < width * height; at += 37) {
        int u = at % width, v = at / width;
        ck_assert_double_eq_tol(blurred[at], reference_blurred(integrals, width, height, 1.3, u, v),
                                1e-4);
        /* The kernels spread cells of 3 by 3 pixels. */
        double twin = reference_scattered(integrals, width, height, 0.5, sigma, u, v);
        ck_assert_double_eq_tol(scattered[at], twin, 0.02 * (twin - expf(-integrals[at])));
    }
}

START_TEST(every_named_material_has_its_whole_mass) {
    for (const char *const *name = rm_material_names; *name; name++) {
        struct rm_material material;
        ck_assert_msg(rm_material_find(*name, &material), "%s", *name);
        double total = 0;
        for (size_t i = 0; i < RM_SUBSTANCES; i++)
            total += material.shares[i];
        ck_assert_double_eq_tol(total, 1, 1e-6);
    }
}

/* NIST lists compounds apart from their elements, so this checks both. */
START_TEST(elements_add_up_to_nists_compounds) {
    static const struct {
        const char *name;
        double kev, cm2_a_gram;
    } listed[] = {{"air", 30, 0.3538},  {"fat", 60, 0.1974},          {"muscle", 40, 0.2685},
                  {"pmma", 50, 0.2074}, {"polyethylene", 80, 0.1823}, {"ptfe", 100, 0.15}};
    for (size_t i = 0; i < RM_COUNT(listed); i++) {
        struct rm_material material;
        rm_material_find(listed[i].name, &material);
        ck_assert_double_eq_tol(10 * rm_material_mu(&material, listed[i].kev) / material.density,
                                listed[i].cm2_a_gram, 2e-4);
    }
}

START_TEST(attenuation_falls_with_energy_except_at_edges) {
    for (size_t i = 0; i < RM_SUBSTANCES; i++) {
        const struct rm_curve *curve = &rm_substances[i].attenuation;
        ck_assert(curve->points[0].kev == 5 && curve->points[curve->count - 1].kev == 1000);
        for (const struct rm_curve_point *at = curve->points + 1; at < curve->points + curve->count;
             at++)
            ck_assert(at->kev == at[-1].kev ? at->value > at[-1].value
                                            : at->kev > at[-1].kev && at->value < at[-1].value);
    }
}

TEST_CASE(realism) {
    tcase_add_loop_test(tests, meshes_and_labels_replace_what_is_there, 0, 2);
    tcase_add_test(tests, no_ray_slips_between_triangles);
    tcase_add_test(tests, a_ray_may_cross_many_surfaces);
    tcase_add_test(tests, scatter_and_blur_match_their_twins);
    tcase_add_test(tests, every_named_material_has_its_whole_mass);
    tcase_add_test(tests, elements_add_up_to_nists_compounds);
    tcase_add_test(tests, attenuation_falls_with_energy_except_at_edges);
}
