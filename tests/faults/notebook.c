/* A kind of resource for the test server alone, which uses the parts of api/core/operation.h that
 * no shipped kind does yet: each page is a blob, and an operation may name a rig and a volume. */
#include "api/core/job.h"
#include "api/core/registry.h"

#include <stdlib.h>
#include <string.h>

extern const struct api_kind lidar_rig_kind, drr_volume_kind;

enum { MAX_PAGES = 256 };

struct notebook {
    size_t count;
    struct api_blob pages[MAX_PAGES];
};

/* Every entry lists all the pages. */
static bool apply(struct rm_task *task, void *state, const struct api_bundle *entry) {
    struct notebook *notebook = state;
    notebook->count = (size_t)api_integer(entry->summary, "count") % MAX_PAGES;
    const void *pages = api_bundle_expect(task, entry, "pages", RM_UINT64, 2 * notebook->count);
    return pages && memcpy(notebook->pages, pages, notebook->count * sizeof *notebook->pages);
}

static void *load(struct rm_task *task, const struct api_bundle *saved) {
    struct notebook *notebook = rm_alloc_lasting(task, 1, sizeof *notebook);
    if (notebook && apply(task, notebook, saved))
        return notebook;
    free(notebook);
    return NULL;
}

static bool save(struct rm_task *task, const void *state, struct api_bundle *saved) {
    const struct notebook *notebook = state;
    void *pages = api_bundle_add(task, saved, "pages", RM_UINT64, RM_SHAPE(notebook->count, 2));
    return pages && memcpy(pages, notebook->pages, notebook->count * sizeof *notebook->pages) &&
           api_bundle_set(task, saved, "count", json_integer((json_int_t)notebook->count));
}

static size_t list_blobs(const void *state, const struct api_blob **list) {
    *list = ((const struct notebook *)state)->pages;
    return ((const struct notebook *)state)->count;
}

static size_t size(const void *state) {
    (void)state;
    return sizeof(struct notebook);
}

static json_t *describe(const void *state) {
    return json_pack("{s:I}", "pages", (json_int_t)((const struct notebook *)state)->count);
}

static const struct api_kind kind = {.collection = "notebooks",
                                     .noun = "notebook",
                                     .load = load,
                                     .apply = apply,
                                     .save = save,
                                     .blobs = list_blobs,
                                     .size = size,
                                     .describe = describe,
                                     .destroy = free};

static bool decode_creation(struct api_job *job) {
    return save(&job->task, &(struct notebook){0}, &job->entry);
}

static const struct api_reference references[] = {
    {"rig", &lidar_rig_kind}, {"volume", &drr_volume_kind}, {0}};
static const struct api_param reference_params[] = {
    {"rig", API_STRING, .help = "A rig."}, {"volume", API_STRING, .help = "A volume."}, {0}};

static bool report_references(struct api_job *job) {
    for (size_t i = 0; references[i].param; i++)
        if (job->referenced[i])
            api_report(job, references[i].param, references[i].kind->describe(job->referenced[i]));
    return rm_ok(&job->task);
}

static bool add_page(struct api_job *job) {
    struct notebook *notebook = job->state;
    if (!api_keep_blob(job, job->files->bytes, &notebook->pages[notebook->count]))
        return false;
    job->dirty = true;
    notebook->count++;
    return save(&job->task, notebook, &job->entry) && report_references(job);
}

static bool drop_last_page(struct api_job *job) {
    struct notebook *notebook = job->state;
    job->dirty = true;
    notebook->count -= notebook->count > 0;
    return save(&job->task, notebook, &job->entry);
}

static bool read_pages(struct api_job *job) {
    const struct notebook *notebook = job->state;
    json_t *pages = json_array();
    struct rm_bytes page;
    for (size_t i = 0;
         i < notebook->count && api_read_blob(&job->task, job->blobs, notebook->pages[i], &page);
         i++)
        json_array_append_new(pages, json_stringn((const char *)page.data, page.size));
    return api_report(job, "pages", pages) && report_references(job);
}

#define PAGES "/v1/notebooks/{name}/pages"

static const struct api_operation operations[] = {
    {"create_notebook", "PUT", "/v1/notebooks/{name}", "Creates one.", API_CREATE, &kind,
     .decode = decode_creation},
    {"add_page", "POST", PAGES, "Adds a page.", API_CHANGE, &kind, references, reference_params,
     (const struct api_input[]){{"page", true, .help = "Text."}, {0}}, .run = add_page},
    {"drop_page", "DELETE", PAGES, "Drops the last page.", API_CHANGE, &kind,
     .run = drop_last_page},
    {"read_pages", "GET", PAGES, "Gives the pages.", API_READ, &kind, references, reference_params,
     .run = read_pages},
};

static const struct api_module notebook_module = {
    .kind = &kind,
    .operations = (const struct api_operation *const[]){&operations[0], &operations[1],
                                                        &operations[2], &operations[3], NULL}};

#define MODULE(name) extern const struct api_module api_##name##_module;
#include "modules.inc"
MODULE(careless)
#undef MODULE

#define MODULE(name) &api_##name##_module,
const struct api_module *const api_modules[] = {
#include "modules.inc"
    &notebook_module, &api_careless_module, NULL};
