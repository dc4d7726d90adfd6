/* What the file of a format exports, for its row in registry.c. */
#ifndef API_FORMAT_H
#define API_FORMAT_H

#include "compute/runtime/task.h"

struct api_job;
struct cloud_source;
struct ct_image;
struct entries;
struct image;
struct mesh_file;

enum file_kind {
    FILE_UNTYPED,
    FILE_IMAGE,
    FILE_CLOUD,
    FILE_VOLUME,
    FILE_CAMERA,
    FILE_MESH,
    FILE_KINDS
};

/* A format is of each kind that it has a reader for. The bytes are a user's, so a reader checks
 * every size, and fails the task with a message that names the fault. They last as long as the
 * task, so a result may point into them. */
struct file_format {
    const char *name; /* as users know it, for messages and the OpenAPI document */
    /* Whether the bytes start as this format does. It sees every upload of other formats too, so it
     * is quick. NULL for a format without a signature, which gets what no other format claims. */
    bool (*detect)(struct rm_bytes bytes);

    /* Sets the image's size and, if `with_pixels`, its pixels: see image/image.h. */
    bool (*read_image)(struct rm_task *task, struct rm_bytes bytes, bool with_pixels,
                       struct image *image);
    /* For a raster whose place is in the file's name. False, with the task unharmed, if it is not.
     */
    bool (*place_by_name)(const char *name, struct image *image);
    /* Offers the file's fields and points to the source: see cloud/cloud_source.h. */
    bool (*read_cloud)(struct cloud_source *source, struct rm_bytes bytes);
    /* Sets the voxels and their geometry: see volume/ct.h. */
    bool (*read_volume)(struct rm_task *task, struct rm_bytes bytes, struct ct_image *image);
    /* Instead, for a volume that may come as many files: reads all the parts of that name. `first`
     * is the first of them, decompressed. */
    bool (*read_volume_parts)(struct api_job *job, const char *part, struct rm_bytes first,
                              struct ct_image *image);
    /* Optional, beside read_volume: for a header whose voxels come in a second part. */
    bool (*read_volume_pair)(struct rm_task *task, struct rm_bytes header, struct rm_bytes data,
                             struct ct_image *image);
    /* Adds the file's keys and values, without regard to their meaning: see
     * calibration/entries.h. */
    bool (*read_camera)(struct entries *entries, struct rm_bytes bytes);
    /* Sets the triangles: see mesh/mesh.h. */
    bool (*read_mesh)(struct rm_task *task, struct rm_bytes bytes, struct mesh_file *mesh);

    /* read_volume sets the shape and type from a file's first bytes alone, even as it fails for
     * lack of the rest. A compressed file is then unpacked no further than they need. */
    bool header_gives_size;
    /* `detect` goes by a look that files of other kinds can have too, not by a signature. */
    bool is_vague;
};

#endif
