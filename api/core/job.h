/* One request as a binding sees it. Everything it points to lasts until the answer is sent. */
#ifndef API_JOB_H
#define API_JOB_H

#include "api/core/blobs.h"
#include "api/core/operation.h"
#include "compute/runtime/narrow.h"

#define API_MAX_OUTPUTS 32
#define API_MAX_PATH_PARAMS 4
#define API_MAX_ROOM_PIECES 256

struct api_file {
    const char *name;      /* the part's, or the first input's for a raw body */
    const char *filename;  /* the client's, for messages; may be empty */
    struct rm_bytes bytes; /* 16-byte aligned */
    /* Of an `in_place` input, the rest of the file, in memory that the caller can rewrite or that
     * is on its GPU (compute/runtime/lent.h). Otherwise empty. */
    struct rm_bytes lent;
};

/* Memory that the caller has lent for the answer. */
struct api_room {
    uint8_t *address; /* NULL if there is none */
    size_t size, used;
    size_t pieces;
    size_t needed; /* set as a job fails for want of room on the caller's GPU */
};

struct api_field {
    const char *key, *value; /* the value is NULL for a key without '=' */
};

struct api_image {
    struct rm_image_sink sink;
    const char *name;
    struct api_image *next;
};

/* Does items first to first + count - 1 of a read, with that device's copy of the state. */
typedef bool api_slice(struct rm_task *task, const void *state, size_t first, size_t count,
                       void *context);

struct api_job {
    struct rm_task task;
    const struct api_operation *operation;
    const char *name, *id; /* from the path, or NULL */
    struct api_field
        path_params[API_MAX_PATH_PARAMS]; /* its other {words}, until they are in `params` */
    size_t path_param_count;
    json_t *params; /* checked */
    struct api_file *files;
    size_t file_count;
    bool importing; /* the one file is an export, and `decode` is not called */
    enum api_format format;
    /* The outputs to compute, in the order asked: only the first for npy and png, none for json. */
    const char *outputs[API_MAX_OUTPUTS];
    size_t output_count;
    bool outputs_given; /* by the request rather than by default */

    void *decoded; /* the binding's own, from decode to run and encode */
    void *state;
    /* The states of the operation's `references`, in their order; NULL where one is not named. */
    const void *referenced[API_MAX_REFERENCES];
    struct api_blob_source blobs;         /* the resource's */
    const struct api_new_blob *new_blobs; /* from api_keep_blob, newest first */
    bool dirty;
    bool transient; /* keeps no log: set by a creation's decode, and for a change's run */
    struct api_bundle entry;

    struct api_room room;
    bool fills_room; /* arrays may be made in the room, since the answer is not stored */
    struct api_bundle result;
    struct api_image *images; /* from api_add_image, newest first */
    int status;               /* 0 for 200 */
    struct api_pieces body;
    const char *media_type; /* of the body; set from the format unless `encode` does */
    bool compressed;        /* the body is, so a content coding would only take time */

    /* Set by a server with several devices; see api_run_slices. */
    bool (*spread)(struct api_job *job, size_t total, size_t slice, api_slice *work, void *context);
};

/* The index-th part of that name, in the order sent, or NULL. */
const struct api_file *api_file(const struct api_job *job, const char *name, size_t index);
size_t api_file_count(const struct api_job *job, const char *name);

bool api_wants(const struct api_job *job, const char *output);

/* Adds an array to the result and returns its memory. Name it after its output, or
 * "GROUP/output" when an output has several. PNG takes uint8 or uint16 as they are ([h, w] or
 * [h, w, 3 or 4], after any leading 1) and stretches other types to grey. */
void *api_add_array(struct api_job *job, const char *name, enum rm_dtype dtype,
                    struct rm_shape shape);
/* The same for an array that only rm_read fills. In a safetensors answer it may lie in the caller's
 * memory, on a GPU too, so the host must not touch it. */
void *api_add_device_array(struct api_job *job, const char *name, enum rm_dtype dtype,
                           struct rm_shape shape);
/* Such an array for a float image that obeys `dtype`. Fill it with rm_read_image: its scale and
 * offset reach the summary by themselves. */
struct rm_image_sink *api_add_image(struct api_job *job, const char *name, struct rm_shape shape);
/* That many bytes of the room, or NULL. */
void *api_take_room(struct api_room *room, size_t size);

/* Sets a key of the summary, and takes the reference. */
bool api_report(struct api_job *job, const char *key, json_t *value);
/* Adds to the summary's `warnings`. */
void api_warn(struct api_job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds the name and the description of a state to the summary. */
bool api_describe(struct api_job *job, const void *state);

/* Runs a long read `slice` items at a time, with a checkpoint after each and the slice's scratch
 * given back. With several devices, slices run at once on other threads, each with its own task, so
 * `work` writes only to its items' part of `context` and uses no buffer from outside. */
bool api_run_slices(struct api_job *job, size_t total, size_t slice, api_slice *work,
                    void *context);

void api_job_release(struct api_job *job);

#endif
