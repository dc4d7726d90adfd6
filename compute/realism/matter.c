#include "compute/realism/steps.h"

#define FARTHEST 1e20 /* stands for a ray's end at infinity */
#define TEST_STEPS 4  /* for a ray and a triangle, with its share of the boxes */

struct rm_mat4 rm_world_from_solid(const struct rm_matter *matter, size_t mesh, size_t view) {
    const struct rm_placed_mesh *placed = &matter->meshes[mesh];
    const struct rm_solid *solid = &matter->solids[placed->solid];
    struct rm_mat4 mm_from_solid = rm_mat4_translation(rm_vec3_scale(solid->center, placed->scale));
    for (int axis = 0; axis < 3; axis++)
        mm_from_solid.m[axis][axis] = solid->radius * placed->scale;
    return rm_mat4_multiply(&placed->world_from_mesh[placed->pose_count > 1 ? view : 0],
                            &mm_from_solid);
}

/* The factors of (u, v, 1) that give a ray's point at depth w, and its direction. */
static void set_points(const struct rm_mat4 *any_from_image, bool parallel, double w,
                       float points[3][3]) {
    for (int axis = 0; axis < 3; axis++) {
        const double *row = any_from_image->m[axis];
        for (int i = 0; i < 3; i++)
            points[axis][i] = (float)(i == 2 ? row[2] * w + row[3] : row[i] * (parallel ? 1 : w));
    }
}

static void set_directions(const struct rm_mat4 *any_from_image, bool parallel,
                           float directions[3][3]) {
    for (int axis = 0; axis < 3; axis++)
        for (int i = 0; i < 3; i++)
            directions[axis][i] = parallel && i < 2 ? 0 : (float)any_from_image->m[axis][i];
}

static struct rm_vec3 at_first_pixel(const int64_t fixed[3][3]) {
    struct rm_vec3 whole = {(double)fixed[0][2], (double)fixed[1][2], (double)fixed[2][2]};
    return rm_vec3_scale(whole, ldexp(1, -DRR_FRACTION_BITS));
}

/* Gives the w from which the view's depths count. */
static double set_view(const struct rm_volume *volume, const struct rm_view *view,
                       const struct drr_rays *rays, struct realism_view *out) {
    struct rm_mat4 image_from_voxel =
        rm_mat4_multiply(&view->image_from_world, &volume->world_from_voxel);
    struct rm_vec3 start =
        rm_vec3_subtract(at_first_pixel(rays->start), (struct rm_vec3){0.5, 0.5, 0.5});
    double first = rm_mat4_point(&image_from_voxel, start).z;
    double span = rm_mat4_direction(&image_from_voxel, at_first_pixel(rays->span)).z;
    *out = (struct realism_view){*rays, span > 0 ? (float)(1 / span) : 0,
                                 .source = (float)(view->parallel ? -FARTHEST : -first),
                                 .detector = (float)fmin(view->sid - first, FARTHEST)};
    struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
    set_directions(&world_from_image, view->parallel, out->direction);
    return first;
}

static void place_in_view(const struct rm_mat4 *world_from_solid, const struct rm_view *view,
                          double first_w, struct realism_mesh *mesh) {
    struct rm_mat4 world_from_image = rm_mat4_inverse(&view->image_from_world);
    struct rm_mat4 solid_from_world = rm_mat4_inverse(world_from_solid);
    struct rm_mat4 solid_from_image = rm_mat4_multiply(&solid_from_world, &world_from_image);
    double w = rm_mat4_point(&view->image_from_world, rm_mat4_column(world_from_solid, 3)).z;
    set_points(&solid_from_image, view->parallel, w, mesh->point);
    set_directions(&solid_from_image, view->parallel, mesh->direction);
    mesh->depth = (float)(w - first_w);
}

/* What the kernel reads of the scene. Those that it has no need of are NULL. */
struct uploads {
    struct rm_buffer *nodes, *triangles, *views, *placed, *material_of_label, *mu;
    struct realism_mesh solids[REALISM_MAX_MESHES]; /* what no view or placing changes */
    struct drr_hull replaced;
};

static void upload_solids(struct rm_task *task, const struct rm_matter *matter,
                          struct uploads *uploads) {
    size_t nodes = 0, triangles = 0;
    for (size_t i = 0; i < matter->solid_count; i++) {
        const struct rm_solid *solid = &matter->solids[i];
        uploads->solids[i] = (struct realism_mesh){.first_node = (uint32_t)nodes,
                                                   .first_triangle = (uint32_t)triangles,
                                                   .inside_bits = solid->is_oriented ? ~0 : 1};
        nodes += solid->node_count;
        triangles += solid->triangle_count;
    }
    uploads->nodes = rm_scratch(task, nodes, sizeof(struct realism_node));
    uploads->triangles = rm_scratch(task, triangles, sizeof(struct realism_triangle));
    for (size_t i = 0; i < matter->solid_count; i++) {
        const struct rm_solid *solid = &matter->solids[i];
        rm_write(task, uploads->nodes, uploads->solids[i].first_node * sizeof *solid->nodes,
                 solid->nodes, solid->node_count * sizeof *solid->nodes);
        rm_write(task, uploads->triangles,
                 uploads->solids[i].first_triangle * sizeof *solid->triangles, solid->triangles,
                 solid->triangle_count * sizeof *solid->triangles);
    }
}

static void upload_views(struct rm_task *task, const struct rm_rendered *rendered,
                         const struct rm_matter *matter, struct uploads *uploads) {
    const struct rm_drr_batch *batch = rendered->batch;
    struct realism_view *views = rm_alloc(task, batch->count, sizeof *views);
    struct realism_mesh *placed = rm_alloc(task, batch->count * matter->mesh_count, sizeof *placed);
    for (size_t i = 0; rm_ok(task) && i < batch->count; i++) {
        const struct rm_view *view = &batch->views[i];
        double first_w = set_view(rendered->volume, view, &rendered->images->rays[i], &views[i]);
        for (size_t m = 0; m < matter->mesh_count; m++) {
            struct realism_mesh *mesh = &placed[i * matter->mesh_count + m];
            struct rm_mat4 world_from_solid = rm_world_from_solid(matter, m, batch->first_view + i);
            *mesh = uploads->solids[matter->meshes[m].solid];
            mesh->material = (uint32_t)matter->meshes[m].material;
            place_in_view(&world_from_solid, view, first_w, mesh);
        }
    }
    uploads->views = rm_upload(task, views, batch->count, sizeof *views);
    if (matter->mesh_count)
        uploads->placed =
            rm_upload(task, placed, batch->count * matter->mesh_count, sizeof *placed);
}

static void upload_labels(struct rm_task *task, const struct rm_volume *volume,
                          const uint8_t *material_of_label, struct uploads *uploads) {
    for (size_t label = 0; label < volume->label_end; label++)
        if (material_of_label[label])
            rm_hull_add(&uploads->replaced, &volume->label_hulls[label]);
    uploads->material_of_label = rm_upload(task, material_of_label, volume->label_end, 1);
}

static struct rm_buffer *upload_mu(struct rm_task *task, const struct rm_spectrum *spectrum,
                                   const struct rm_matter *matter) {
    const double *kev = spectrum->count ? spectrum->kev : &matter->kev;
    size_t row = spectrum->count ? DRR_PADDED_ENERGIES(spectrum->count) : 1;
    float *mu = rm_alloc_zeroed(task, matter->material_count * row, sizeof *mu);
    for (size_t material = 0; mu && material < matter->material_count; material++)
        for (size_t i = 0; i < RM_MAX(spectrum->count, 1); i++)
            mu[material * row + i] = (float)rm_material_mu(&matter->materials[material], kev[i]);
    return rm_upload(task, mu, matter->material_count * row, sizeof *mu);
}

/* Most rays miss the meshes and the labels, so only the worst case is known. */
static struct rm_work work_of(const struct rm_rendered *rendered, const struct rm_matter *matter) {
    const int32_t *size = rendered->volume->layout.size;
    double steps = RM_MAX(size[0], RM_MAX(size[1], size[2])) +
                   (double)(rendered->settings->spectrum.count * matter->material_count);
    for (size_t i = 0; i < matter->mesh_count; i++)
        steps += TEST_STEPS * matter->solids[matter->meshes[i].solid].tests_a_ray;
    return rm_at_worst(steps);
}

static bool check_limits(struct rm_task *task, const struct rm_buffer *past_limit) {
    uint32_t *flag = rm_alloc(task, 1, sizeof *flag);
    return rm_read(task, past_limit, 0, flag, sizeof *flag) && rm_finish(task) &&
           (!*flag ||
            rm_fail_param(task, "meshes",
                          "a ray is past the limit of %d crossings of the meshes' surfaces, or of "
                          "%d triangles near it: remove repeated surfaces, or decimate them",
                          REALISM_MAX_CROSSINGS, REALISM_MAX_TESTS));
}

bool rm_add_matter(struct rm_task *task, const struct rm_rendered *rendered,
                   const struct rm_matter *matter) {
    const struct rm_volume *volume = rendered->volume;
    struct rm_drr_images *images = rendered->images;
    struct rm_grid grid = rm_grid_of_pixels(rendered);
    struct rm_buffer *tissue = images->values, *past_limit = NULL;
    images->values = rm_floats_of_grid(task, grid);
    struct uploads uploads = {.replaced = rm_hull_empty(),
                              .mu = upload_mu(task, &rendered->settings->spectrum, matter)};
    if (matter->mesh_count) {
        upload_solids(task, matter, &uploads);
        past_limit = rm_scratch(task, 1, sizeof(uint32_t));
        rm_fill(task, past_limit, 0, sizeof(uint32_t), 0);
    }
    if (matter->material_of_label)
        upload_labels(task, volume, matter->material_of_label, &uploads);
    upload_views(task, rendered, matter, &uploads);
    struct realism_counts counts = {(int32_t)matter->mesh_count, (int32_t)matter->material_count};
    RM_LAUNCH_SLICED(
        task, "realism_matter", grid, work_of(rendered, matter), RM_BUFFER(volume->voxels),
        RM_BUFFER(volume->labels), RM_BUFFER(images->channels),
        RM_BUFFER(uploads.material_of_label), RM_VALUE(uploads.replaced), RM_VALUE(volume->layout),
        RM_VALUE(images->exposure), RM_VALUE(counts), RM_BUFFER(uploads.views),
        RM_BUFFER(uploads.placed), RM_BUFFER(uploads.nodes), RM_BUFFER(uploads.triangles),
        RM_BUFFER(images->energies), RM_BUFFER(uploads.mu), RM_BUFFER(tissue),
        RM_BUFFER(images->values), RM_BUFFER(past_limit));
    return past_limit ? check_limits(task, past_limit) : rm_ok(task);
}

/* Hardening only lowers attenuation, so the first millimetre's bounds every other's. */
static double highest_mu(const struct rm_spectrum *spectrum, const struct rm_matter *matter,
                         size_t index) {
    const struct rm_material *material = &matter->materials[index];
    double mu = spectrum->count ? 0 : rm_material_mu(material, matter->kev);
    for (size_t i = 0; i < spectrum->count; i++)
        mu += expf(spectrum->energies[i].log_weight) * rm_material_mu(material, spectrum->kev[i]);
    return mu;
}

double rm_matter_bound(const struct rm_volume *volume, const struct rm_spectrum *spectrum,
                       const struct rm_matter *matter) {
    double mu[REALISM_MAX_MATERIALS] = {0}, labels_mu = 0, bound = 0;
    for (size_t i = 0; i < matter->material_count; i++)
        mu[i] = highest_mu(spectrum, matter, i);
    for (size_t label = 0; matter->material_of_label && label < volume->label_end; label++)
        if (matter->material_of_label[label])
            labels_mu = fmax(labels_mu, mu[matter->material_of_label[label] - 1]);
    for (size_t i = 0; i < matter->mesh_count; i++) {
        const struct rm_placed_mesh *mesh = &matter->meshes[i];
        bound += mu[mesh->material] * 2 * matter->solids[mesh->solid].radius * mesh->scale;
    }
    return bound + labels_mu * 2 * rm_volume_radius_mm(volume);
}
