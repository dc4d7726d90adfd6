/* A request's digest and stored form. Neither depends on how it was sent: as JSON, a query or
 * parts. */
#include "api/core/request.h"

#include "api/core/export.h"
#include "api/core/hash.h"
#include "api/core/text.h"
#include "api/formats/array/safetensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

static void hash_bytes(XXH3_state_t *state, const void *data, size_t size) {
    XXH3_128bits_update(state, &(uint64_t){size}, sizeof(uint64_t));
    api_hash_update(state, data, size);
}

static void hash_text(XXH3_state_t *state, const char *text) {
    hash_bytes(state, text, text ? strlen(text) : 0);
}

static int hash_json_piece(const char *piece, size_t size, void *state) {
    return XXH3_128bits_update(state, piece, size) != XXH_OK;
}

/* Digests are stored, so they leave out the keys that checking adds, which have a space. */
static json_t *as_given(json_t *value) {
    if (!json_is_object(value))
        return json_incref(value);
    json_t *copy = json_object(), *member;
    const char *key;
    json_object_foreach(value, key, member) {
        if (!strchr(key, ' ') && json_object_set_new(copy, key, as_given(member))) {
            json_decref(copy);
            return NULL;
        }
    }
    return copy;
}

bool api_digest(struct api_job *job, char digest[API_DIGEST_SIZE]) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    hash_text(&state, job->operation->id);
    hash_text(&state, job->name);
    hash_text(&state, job->id);
    hash_bytes(&state, &job->format, sizeof job->format);
    json_t *params = as_given(job->params);
    json_object_del(params, "replace");
    json_object_del(params, "format");
    /* The hash is stored, and by default newer releases of Jansson write fewer digits. */
    size_t flags = JSON_SORT_KEYS | JSON_COMPACT | JSON_REAL_PRECISION(17);
    int failed = json_dump_callback(params, hash_json_piece, &state, flags);
    json_decref(params);
    for (size_t i = 0; i < job->file_count; i++) {
        hash_text(&state, job->files[i].name);
        hash_bytes(&state, job->files[i].bytes.data, job->files[i].bytes.size);
    }
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    snprintf(digest, API_DIGEST_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return !failed || rm_fail(&job->task, RM_FULL, "the server is out of memory for a digest");
}

bool api_save_request(struct api_job *job, const char *path, struct api_pieces *out) {
    struct rm_task *task = &job->task;
    json_t *files = json_array();
    struct api_bundle saved = {.summary = json_pack("{s:s, s:s, s:O, s:i, s:b, s:o}", "method",
                                                    job->operation->method, "path", path, "params",
                                                    job->params, "format", (int)job->format,
                                                    "importing", job->importing, "files", files)};
    bool whole = saved.summary;
    for (size_t i = 0; whole && i < job->file_count; i++) {
        const struct api_file *file = &job->files[i];
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        whole = !json_array_append_new(
                    files, json_pack("[so]", file->name, api_json_text(file->filename))) &&
                api_bundle_attach(task, &saved, number,
                                  (struct rm_array){RM_UINT8, RM_SHAPE(file->bytes.size),
                                                    (void *)file->bytes.data});
    }
    bool written = whole ? api_write_stored(task, &saved, NULL, out)
                         : rm_fail(task, RM_FULL, "the server is out of memory for the request");
    api_bundle_release(&saved);
    return written;
}

static bool restore_file(struct rm_task *task, const struct api_bundle *saved, size_t index,
                         struct api_file *file) {
    char number[24];
    snprintf(number, sizeof number, "%zu", index);
    const struct rm_array *content = api_bundle_find(saved, number);
    const char *name, *filename;
    if (!content || json_unpack(json_array_get(json_object_get(saved->summary, "files"), index),
                                "[ss]", &name, &filename))
        return rm_fail(task, RM_INTERNAL, "the stored request is damaged");
    *file = (struct api_file){rm_format(task, "%s", name), rm_format(task, "%s", filename),
                              .bytes = {content->data, rm_array_bytes(content)}};
    return api_align(task, &file->bytes);
}

bool api_restore_request(struct api_job *job, struct rm_bytes bytes) {
    struct rm_task *task = &job->task;
    struct api_bundle saved = {0};
    const char *method, *path;
    char allowed[64] = "";
    int format = 0, importing = 0;
    if (safetensors_read(task, bytes, &saved, NULL) &&
        json_unpack(saved.summary, "{s:s, s:s, s:O, s:i, s:b}", "method", &method, "path", &path,
                    "params", &job->params, "format", &format, "importing", &importing) == 0 &&
        api_route(job, method, path, allowed)) {
        job->format = (enum api_format)format;
        job->importing = importing;
        api_choose_outputs(job);
        job->files = rm_alloc(task, saved.count, sizeof *job->files);
        while (job->files && job->file_count < saved.count &&
               restore_file(task, &saved, job->file_count, &job->files[job->file_count]))
            job->file_count++;
    } else {
        rm_fail(task, RM_INTERNAL, "the stored request is damaged");
    }
    api_bundle_release(&saved);
    return rm_ok(task);
}
