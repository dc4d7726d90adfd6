#include "api/export.h"

#include "api/formats/reader.h"
#include "api/formats/safetensors.h"
#include "api/limits.h"
#include "api/registry.h"

#include <string.h>

#define MARK "raymill_export"
#define VERSION "1"

bool api_is_export(struct rm_bytes bytes) {
    struct reader reader = reader_of(bytes);
    size_t header_size = reader_unsigned(&reader, 8);
    const uint8_t *header = reader_take(&reader, 1, header_size);
    return header && memmem(header, header_size, "\"" MARK "\"", sizeof MARK + 1);
}

bool api_write_stored(struct rm_task *task, const struct api_bundle *bundle, const json_t *marks,
                      struct api_pieces *out) {
    if (!safetensors_write(task, bundle, marks, out))
        return false;
    struct reader header = reader_of(out->items[0]);
    return reader_unsigned(&header, 8) <= API_MAX_JSON_BYTES ||
           rm_fail(task, RM_TOO_LARGE,
                   "storing this takes over %zu MiB of JSON, which is the limit; split it",
                   API_MAX_JSON_BYTES / RM_MIB);
}

bool api_write_export(struct api_job *job, const struct api_bundle *saved) {
    json_t *marks = json_pack("{s:s, s:s}", MARK, VERSION, "kind", job->operation->kind->noun);
    bool written = marks ? api_write_stored(&job->task, saved, marks, &job->body)
                         : rm_fail(&job->task, RM_FULL, "the server is out of memory");
    json_decref(marks);
    job->media_type = api_formats[0].media_type;
    return written;
}

bool api_read_export(struct api_job *job) {
    struct rm_task *task = &job->task;
    const char *noun = job->operation->kind->noun;
    json_t *marks = NULL;
    if (!safetensors_read_upload(task, job->files[0].bytes, &job->entry, &marks))
        return false;
    const char *kind = api_string(marks, "kind");
    if (!api_is(marks, MARK, VERSION))
        rm_fail(task, RM_INVALID, "the export is not of format " VERSION "; upgrade this server");
    else if (!kind || strcmp(kind, noun) != 0)
        rm_fail(task, RM_INVALID, "the file is an export of a %.20s, not of a %s",
                kind ? kind : "nameless kind", noun);
    json_decref(marks);
    return rm_ok(task);
}
