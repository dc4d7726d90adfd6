/* Point clouds of any format, plain or under gzip or zstd. */
#ifndef API_CLOUD_H
#define API_CLOUD_H

#include "api/core/params.h"
#include "api/formats/geo/crs.h"
#include "compute/geometry/cloud.h"
#include "compute/runtime/array.h"

/* For API_INCLUDE rows: `layout`, and that with `intensity_field`. */
extern const struct api_param cloud_layout_params[], cloud_params[];

/* Views the bytes where they hold float32 records already, and converts them where not. `params`
 * are a request's checked ones, or NULL; with `time_field` and `time_scale` among them, times are
 * read too. `warning` gets a sentence for the user, or NULL. */
bool read_cloud(struct rm_task *task, struct rm_bytes bytes, const json_t *params,
                struct rm_cloud *cloud, const char **warning);
/* The same for a file of an `in_place` input. The cloud's records may then be in the caller's
 * memory, on its GPU too: upload them, or call rm_cloud_to_host first. */
struct api_file;
bool read_cloud_in_place(struct rm_task *task, const struct api_file *file, const json_t *params,
                         struct rm_cloud *cloud, const char **warning);

#define CLOUD_MAX_FIELDS 32
#define CLOUD_NAME_SIZE 32

/* A cloud's fields besides x, y and z, each [count] in the type that its file gives it. Their names
 * have only letters, digits and underscores. */
struct cloud_fields {
    size_t count;
    char names[CLOUD_MAX_FIELDS][CLOUD_NAME_SIZE];
    struct rm_array values[CLOUD_MAX_FIELDS];
};

void cloud_plain_name(struct rm_bytes name, char plain[CLOUD_NAME_SIZE]);

/* As read_cloud, with the first CLOUD_MAX_FIELDS of those too, unless `fields` is NULL. */
bool read_cloud_fields(struct rm_task *task, struct rm_bytes bytes, const json_t *params,
                       struct rm_cloud *cloud, struct cloud_fields *fields, const char **warning);

/* A cloud of the ground, with what its file says of its place. */
struct survey {
    struct rm_cloud cloud; /* as read_cloud gives it, or else in degrees */
    struct crs crs;
    double plane_unit, height_unit; /* the file's own, in metres; 0 where it does not say */
    bool in_degrees;
    bool has_classes;
    bool may_be_grid; /* rasters are saved in its format too, a point for each pixel */
    size_t excluded;  /* by their class or flags */
    const char *warning;
    const struct cloud_source *source;
};

/* Leaves out withheld points, and the classes that the parameter `classes` does not list; without
 * it, those of noise. */
bool read_survey(struct rm_task *task, struct rm_bytes bytes, const char *what,
                 const json_t *params, struct survey *survey);
/* Its points in the file's own units and precision, in new memory. */
struct rm_vec3 *survey_points(struct rm_task *task, const struct survey *survey);

/* CLOUD_NORMALS are the fields nx, ny and nz, or else x, y and z. */
enum cloud_vectors { CLOUD_POSITIONS, CLOUD_NORMALS };

/* The same as a float32 or float64 array [n, 3], with all the precision that the file has. */
bool read_cloud_vectors(struct rm_task *task, struct rm_bytes bytes, const char *what,
                        const json_t *params, enum cloud_vectors wanted, struct rm_array *vectors,
                        const char **warning);

/* Undoes gzip or zstd, if the file has either. */
bool unpack_file(struct rm_task *task, const char *what, struct rm_bytes *bytes);
/* For an input that takes an image or a cloud: whether the bytes can only be meant as a cloud. */
bool is_only_a_cloud(struct rm_bytes bytes);

#endif
