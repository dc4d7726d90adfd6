#include "api/core/registry.h"

#include "api/core/job.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

const struct api_format_info api_formats[] = {
    {API_SAFETENSORS, "safetensors", "application/x-safetensors"},
    {API_JSON, "json", "application/json"},
    {API_NPY, "npy", "application/x-npy"},
    {API_PNG, "png", "image/png"},
    {API_TIFF, "tiff", "image/tiff"},
    {API_PLY, "ply", "application/x-ply"},
    {API_PCD, "pcd", "application/x-pcd"},
    {API_LAS, "las", "application/vnd.las"},
    {API_GLB, "glb", "model/gltf-binary"},
    {API_TUM, "tum", "text/plain"},
    {API_CALIBRATION, "calibration", "application/x-raymill-calibration"},
    {0},
};

const struct api_param api_replace_params[] = {
    {"replace", API_BOOLEAN, .fallback = "false",
     .help = "If something different is stored under this name, replace it. Otherwise the request "
             "gets 409."},
    {0},
};

const struct api_param api_page_params[] = {
    {"limit", API_INTEGER, .fallback = "100", .min = 1, .max = 1000,
     .help = "The most items to list in one answer."},
    {"after", API_STRING,
     .help = "Continue a list after this item. Pass the `next` of the previous answer."},
    {0},
};

static const struct api_param array_params[] = {
    {"dtype", API_STRING, .choices = API_CHOICES("float32", "float16", "uint16"),
     .help = "The number type of floating-point images. The default is float32. With uint16, the "
             "summary gives the scale and offset that restore the values."},
    {"pack", API_STRING, .choices = API_CHOICES("none", "delta"),
     .help = "Set to delta to rearrange the arrays, without loss, so that they compress better. "
             "Needs the safetensors format."},
    {0},
};

enum { MAX_OPERATIONS = 128 };

/* An operation, with the parameter rows that are derived from its descriptor. */
static struct entry {
    const char *format_names[RM_COUNT(api_formats)], *output_names[API_MAX_OUTPUTS + 1];
    struct api_param output_item, result_params[3];
    const struct api_param *tables[5];
    struct api_operation shared; /* for the routes that every kind has */
    char id[64], path[64], help[128];
} entries[MAX_OPERATIONS];
static const struct api_operation *operations[MAX_OPERATIONS + 1];
static size_t count;

static void add(const struct api_operation *operation) {
    if (count == MAX_OPERATIONS)
        return;
    struct entry *entry = &entries[count];
    operations[count++] = operation;
    unsigned formats = operation->formats ? operation->formats : API_JSON;
    for (size_t i = 0, used = 0; api_formats[i].name; i++)
        if (formats & api_formats[i].format)
            entry->format_names[used++] = api_formats[i].name;
    entry->result_params[0] = (struct api_param){
        "format", API_STRING, .choices = entry->format_names,
        .help = "The file format of the answer. If it is not given, the Accept header decides."};
    const struct api_param **table = entry->tables;
    if (operation->params)
        *table++ = operation->params;
    *table++ = entry->result_params;
    if (operation->access == API_CREATE && !api_find_param(operation->params, "replace"))
        *table++ = api_replace_params;
    if (!operation->outputs)
        return;
    for (size_t i = 0; i < API_MAX_OUTPUTS && operation->outputs[i].name; i++)
        entry->output_names[i] = operation->outputs[i].name;
    entry->output_item = (struct api_param){.type = API_STRING, .choices = entry->output_names};
    entry->result_params[1] =
        (struct api_param){"outputs",
                           API_LIST,
                           .min_count = 1,
                           .max_count = API_MAX_OUTPUTS,
                           .item = &entry->output_item,
                           .help = "The names of the arrays to return. Only these are computed."};
    *table = array_params;
}

static bool describe(struct api_job *job) {
    return api_describe(job, job->state);
}

static void add_shared(const struct api_kind *kind, const char *verb, const char *help,
                       struct api_operation operation) {
    if (count == MAX_OPERATIONS)
        return;
    struct entry *entry = &entries[count];
    const char *subject = operation.access == API_ENUMERATE ? kind->collection : kind->noun;
    snprintf(entry->id, sizeof entry->id, "%s_%s", verb, subject);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(operations[i]->id, entry->id))
            return; /* the module has its own */
    snprintf(entry->path, sizeof entry->path, "/v1/%s%s", kind->collection, operation.path);
    snprintf(entry->help, sizeof entry->help, "%s %s.", help, subject);
    entry->shared = operation;
    entry->shared.id = entry->id;
    entry->shared.path = entry->path;
    entry->shared.help = entry->help;
    entry->shared.kind = kind;
    add(&entry->shared);
}

static void add_kind(const struct api_kind *kind) {
    add_shared(
        kind, "list", "Lists the stored",
        (struct api_operation){
            .method = "GET", .path = "", .access = API_ENUMERATE, .params = api_page_params});
    add_shared(kind, "describe", "Describes a",
               (struct api_operation){
                   .method = "GET", .path = "/{name}", .access = API_READ, .run = describe});
    add_shared(kind, "delete", "Deletes a",
               (struct api_operation){.method = "DELETE", .path = "/{name}", .access = API_REMOVE});
    add_shared(kind, "export", "Exports, as one file that a PUT can import, a whole",
               (struct api_operation){.method = "GET",
                                      .path = "/{name}/export",
                                      .access = API_EXPORT,
                                      .formats = API_SAFETENSORS});
}

static void add_all(void) {
    for (const struct api_module *const *module = api_modules; *module; module++) {
        for (size_t i = 0; (*module)->operations[i]; i++)
            add((*module)->operations[i]);
        if ((*module)->kind)
            add_kind((*module)->kind);
    }
}

const struct api_operation *const *api_operations(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_all);
    return operations;
}

const struct api_param *const *api_param_tables(const struct api_operation *operation) {
    const struct api_operation *const *all = api_operations();
    size_t index = 0;
    while (all[index + 1] && all[index] != operation)
        index++;
    return entries[index].tables;
}
