/* How bindings read files: read_image, read_cloud, read_volume, read_mesh and read_camera. A
 * binding asks for a kind of file, and the table in registry.c finds the format from the file's
 * content. */
#ifndef API_FORMATS_REGISTRY_H
#define API_FORMATS_REGISTRY_H

#include "api/formats/calibration/camera.h"
#include "api/formats/cloud/cloud.h"
#include "api/formats/format.h"
#include "api/formats/image/image.h"
#include "api/formats/mesh/mesh.h"
#include "api/formats/volume/volume.h"

/* The index-th format of that kind, or NULL after the last. */
const struct file_format *format_at(enum file_kind kind, size_t index);
/* The format of that kind whose signature the bytes have, or NULL. */
const struct file_format *format_detect(enum file_kind kind, struct rm_bytes bytes);
/* The same, or else the kind's format without a signature. It fails, and gives NULL, if there is
 * none or the bytes are a file of another kind. `what` names the file in the message. */
const struct file_format *format_find(struct rm_task *task, enum file_kind kind,
                                      struct rm_bytes bytes, const char *what);
/* The format of that kind that has no signature, or NULL. */
const struct file_format *format_fallback(enum file_kind kind);
/* The format that joins several parts into one volume. */
const struct file_format *format_of_volume_parts(void);

const char *format_kind_name(enum file_kind kind); /* "image" */

struct format_list {
    char text[256];
};
/* For messages: "JPEG, npy, PNG or TIFF". */
struct format_list format_list(enum file_kind kind);

#endif
