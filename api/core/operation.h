/* What a binding exports: constant descriptors of its operations and of its kind of resource.
 *
 * A job's path is decode (on the host, side by side with other jobs), cost and run (on a device
 * worker), then encode (on the host). Each returns false with the job's task failed. */
#ifndef API_OPERATION_H
#define API_OPERATION_H

#include "api/core/bundle.h"
#include "api/core/params.h"
#include "api/formats/format.h"

struct api_job;
struct api_known_answer;

enum api_format {
    API_SAFETENSORS = 1 << 0,
    API_JSON = 1 << 1, /* the summary alone, without arrays */
    API_NPY = 1 << 2,
    API_PNG = 1 << 3,
    API_TIFF = 1 << 4,
    API_PLY = 1 << 5,
    API_TUM = 1 << 6,
    API_PCD = 1 << 7,
    API_LAS = 1 << 8,
    API_CALIBRATION = 1 << 9, /* a camera, as a calibration file */
    API_GLB = 1 << 10,
};
#define API_CLOUD_FORMATS (API_PLY | API_PCD | API_LAS)
#define API_ARRAY_FORMATS (API_SAFETENSORS | API_JSON | API_NPY)
#define API_IMAGE_FORMATS (API_ARRAY_FORMATS | API_PNG | API_TIFF)

enum api_access {
    API_STATELESS,
    /* `run` gets job->state, one fixed version, which other reads may be using at the same time. */
    API_READ,
    /* `run` has job->state to itself. It sets job->dirty before it first alters the state, and
     * fills job->entry with what the kind's `apply` needs to do the same again. An empty entry
     * means that nothing changed. If it fails while dirty, the state is dropped and rebuilt from
     * the log. Its answer is the summary alone. */
    API_CHANGE,
    /* `decode` fills job->entry, and the kind's `load` makes the state of it; there is no `run`.
     * `replace`, repeats and imports are handled for it. The answer is the description, with
     * whatever `decode` put in the summary. */
    API_CREATE,
    /* Every kind gets these without declaring them. */
    API_REMOVE,
    API_ENUMERATE,
    API_EXPORT,
};

struct api_input {
    const char *name;
    bool required;
    bool repeated;
    bool suffixed;       /* parts called "name.SUFFIX" are taken too */
    bool part_only;      /* the body never stands for it, even if it is the first input */
    enum file_kind kind; /* its formats are listed in the OpenAPI document and in errors */
    const char *help;
};

struct api_output {
    const char *name;
    bool by_default;
    const char *help; /* type, shape, unit and meaning */
};

/* Bytes, as doubles so that no product of a request's sizes overflows. */
struct api_cost {
    double device_bytes; /* scratch and growth, at the peak */
    double result_bytes;
};

/* A kind of resource. Its state is a cache of its log, on one device. */
struct api_kind {
    const char *collection; /* "volumes" */
    const char *noun;       /* "volume" */
    /* Makes the state of a creation entry or a snapshot. Imports come this way too, so it checks
     * the bundle as it would any upload. The bundle's memory goes when the task ends. */
    void *(*load)(struct rm_task *task, const struct api_bundle *saved);
    /* Repeats a logged change. NULL for a kind whose durable resources never change. */
    bool (*apply)(struct rm_task *task, void *state, const struct api_bundle *entry);
    /* Writes what `load` takes, for a kind with `apply` or with resources that are not durable. It
     * is a read, and the bundle must not point into the state. */
    bool (*save)(struct rm_task *task, const void *state, struct api_bundle *saved);
    /* Optional. A copy that can be changed while the original is being read, so that a long read
     * holds up no change. If it fails with RM_FULL, the change waits for the readers instead. */
    void *(*clone)(struct rm_task *task, const void *state);
    /* Optional. Whether the {id} of a path exists, for If-Match and If-None-Match. */
    bool (*has_item)(const void *state, const char *id);
    /* Optional, for a kind with `save`. Gives the number of its blobs (api/core/blobs.h). */
    size_t (*blobs)(const void *state, const struct api_blob **list);
    size_t (*size)(const void *state);      /* bytes it holds, on the device and the host */
    json_t *(*describe)(const void *state); /* a new object; "name" is added to it */
    void (*destroy)(void *state);
};

#define API_MAX_REFERENCES 4

/* A further resource that a string parameter names, such as a rig for a scene. `run` finds it in
 * job->referenced, on the job's device. Its kind must be one that never changes. A change must put
 * what it used of it in its entry, since it may be gone when the log is replayed. */
struct api_reference {
    const char *param;
    const struct api_kind *kind;
};

#define API_KNOWN_ANSWERS(...) ((const struct api_known_answer *const[]){__VA_ARGS__, NULL})

struct api_operation {
    const char *id; /* "render_drr", for OpenAPI and metrics */
    const char *method;
    /* "/v1/heightmaps/{name}/observations/{id}". Any other {word} is one of `params`. */
    const char *path;
    const char *help;
    enum api_access access;
    const struct api_kind *kind;            /* NULL if stateless */
    const struct api_reference *references; /* optional, and not for a creation; ends with {0} */
    const struct api_param *params;         /* `format`, `outputs`, `dtype` and `pack` are added */
    const struct api_input *inputs; /* the first is the one a raw body stands for; ends with {0} */
    /* Optional: an input whose values are only uploaded, once, and may so be left in a caller's
     * memory. Its files may have `lent` bytes. Not for a write that is logged. */
    const char *in_place;
    const struct api_output *outputs; /* ends with {0}; NULL for a route that answers JSON */
    unsigned formats;                 /* of enum api_format; 0 for JSON alone */
    /* The summary is the main answer. It comes as JSON unless an output or another format is asked
     * for, and a PNG holds all of it. */
    bool prefers_json;
    /* Optional: tests besides its module's, of kernels that not every operation runs. */
    const struct api_known_answer *const *known_answers; /* from API_KNOWN_ANSWERS */

    bool (*decode)(struct api_job *job);                /* optional; has no worker and no state */
    struct api_cost (*cost)(const struct api_job *job); /* optional when it is small and fixed */
    bool (*run)(struct api_job *job);
    /* Optional, for a container of its own; the state is no longer held. If it leaves job->body
     * empty, the usual encoding follows. */
    bool (*encode)(struct api_job *job);
};

/* api/NAME/module.c exports one, as api_NAME_module; the build finds it. */
struct api_module {
    const struct api_kind *kind;                   /* or NULL */
    const struct api_operation *const *operations; /* ends with NULL */
    /* What a device must pass before it runs any of them: api/known_answers/known_answer.h. */
    const struct api_known_answer *known_answer;
};

#endif
