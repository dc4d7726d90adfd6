/* From the parts of an HTTP request to a job that a binding can decode. */
#ifndef API_REQUEST_H
#define API_REQUEST_H

#include "api/core/job.h"
#include "api/formats/bytes/splices.h"

#define API_DIGEST_SIZE 33

struct api_request {
    const struct api_field *query;
    size_t query_count;
    const char *content_type, *accept; /* may be NULL */
    struct rm_bytes body;              /* in the job's memory, with no content coding left */
    struct api_splices splices;        /* the rest of the body */
};

/* Whether the request is for this route; if so, it sets the job's name and id. If only the method
 * differs, the route's own is added to `allowed`, which starts empty. */
bool api_match(struct api_job *job, const char *own_method, const char *pattern, const char *method,
               const char *path, char allowed[64]);
/* Sets the job's operation, name and id. */
bool api_route(struct api_job *job, const char *method, const char *path, char allowed[64]);

/* Sets the job's params, files, format and outputs. */
bool api_read_request(struct api_job *job, const struct api_request *request);
/* Checks a query alone against a table. A new object, or NULL. */
json_t *api_read_query(struct rm_task *task, const struct api_request *request,
                       const struct api_param *table);
/* Sets the job's outputs from its params and format. */
void api_choose_outputs(struct api_job *job);

/* Copies the bytes if they are not 16-byte aligned. */
bool api_align(struct rm_task *task, struct rm_bytes *bytes);

/* Tells requests apart by what they say, whichever form they came in. `replace` is left out. */
bool api_digest(struct api_job *job, char digest[API_DIGEST_SIZE]);

/* A read request as bytes, and back, for jobs that must outlast the process. */
bool api_save_request(struct api_job *job, const char *path, struct api_pieces *out);
bool api_restore_request(struct api_job *job, struct rm_bytes saved);

#endif
