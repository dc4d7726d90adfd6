/* Every cloud format, as records, as vectors and as a survey, and every mesh format. */
#include "api/formats/registry.h"
#include "compute/heightmap/cloud_grid.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_records(struct rm_bytes bytes, json_t *params) {
    struct rm_task task = {.host_limit = 256 * RM_MIB};
    struct rm_cloud cloud;
    const char *warning;
    volatile double sink = 0;
    if (read_cloud(&task, bytes, params, &cloud, &warning))
        for (size_t i = 0; i < cloud.count; i++)
            sink = rm_vec3_length(rm_cloud_point(&cloud, i)) +
                   rm_cloud_value(&cloud, i, cloud.record.intensity);
    (void)sink;
    rm_task_release(&task);
    json_decref(params);
}

static void read_vectors(struct rm_bytes bytes, enum cloud_vectors wanted) {
    struct rm_task task = {.host_limit = 256 * RM_MIB};
    struct rm_array vectors;
    const char *warning;
    if (read_cloud_vectors(&task, bytes, "the cloud", NULL, wanted, &vectors, &warning))
        rm_array_floats(&task, &vectors);
    rm_task_release(&task);
}

static void read_as_survey(struct rm_bytes bytes) {
    struct rm_task task = {.host_limit = 256 * RM_MIB};
    struct survey survey;
    const struct rm_vec3 *points = read_survey(&task, bytes, "the cloud", NULL, &survey)
                                       ? survey_points(&task, &survey)
                                       : NULL;
    if (points)
        rm_points_as_raster(&task, points, survey.cloud.count, &(struct rm_raster){0});
    rm_task_release(&task);
}

static void read_as_solid(struct rm_bytes bytes) {
    struct rm_task task = {.host_limit = 256 * RM_MIB};
    struct mesh_file file;
    struct rm_solid solid;
    if (read_mesh(&task, bytes, "the mesh", &file))
        rm_solid_make(&task, file.triangles, file.what, &solid);
    rm_task_release(&task);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct rm_bytes bytes = {data, size};
    read_records(bytes, NULL);
    read_as_survey(bytes);
    read_as_solid(bytes);
    read_records(bytes, json_pack("{s:s}", "time_field", size % 2 ? "time" : "gps_time"));
    read_vectors(bytes, size % 2 ? CLOUD_POSITIONS : CLOUD_NORMALS);
    return 0;
}
