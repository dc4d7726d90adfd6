#include "server/http/routes.h"

#include "api/core/limits.h"
#include "api/core/registry.h"
#include "server/backup/backup.h"
#include "server/base/options.h"
#include "server/http/job_routes.h"
#include "server/http/loans.h"
#include "server/http/metrics.h"
#include "server/jobs/pipeline.h"
#include "server/queue/device_tests.h"
#include "server/queue/scheduler.h"

#include <string.h>

static atomic_bool warm;

void routes_set_ready(bool ready) {
    warm = ready;
}

static bool answer_with(struct job *reply, json_t *document) {
    reply->api.result.summary = document;
    return pipeline_answer_json(reply);
}

static bool answer_health(struct job *reply) {
    return answer_with(reply, json_pack("{s:s}", "status", "ok"));
}

static const struct api_param readiness_params[] = {
    {"store", API_BOOLEAN, .fallback = "true", .help = "Whether the store must answer too."},
    {"store_grace", API_NUMBER, "seconds", "0", .min = 0, .max = 86400,
     .help = "How long the store may be silent."},
    {0},
};

static const char *why_unready(const json_t *params) {
    if (device_is_lost())
        return "a device is lost, and the server is about to exit";
    if (queue_is_closed())
        return "the server is draining";
    if (!warm)
        return "the server is starting: kernels are being compiled and tested";
    if (device_tests_all_failed())
        return "every job is turned off; /v1/info says why";
    if (api_boolean(params, "store") && store_silent_seconds() > api_number(params, "store_grace"))
        return "the store is out of reach; only jobs that need no store are served";
    return NULL;
}

static bool answer_readiness(struct job *reply) {
    const char *reason = why_unready(reply->api.params);
    return reason ? rm_fail(&reply->api.task, RM_UNAVAILABLE, "%s", reason)
                  : answer_with(reply, json_pack("{s:s}", "status", "ready"));
}

#define WHOLE(name, value) name, (json_int_t)(value)

static json_t *describe_device(size_t index) {
    const struct rm_device_info *info = rm_device_info(device_at(index));
    struct rm_device_usage usage = rm_device_usage(device_at(index), false);
    struct device_load load = device_load(index);
    return json_pack("{s:s, s:s, s:s, s:s, s:s*, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "name",
                     info->name, "type", info->is_gpu ? "gpu" : "cpu", "vendor", info->vendor,
                     "driver", info->driver, "uuid", *info->uuid ? info->uuid : NULL,
                     WHOLE("compute_units", info->compute_units),
                     WHOLE("memory_used", usage.used_bytes), WHOLE("memory_peak", usage.peak_bytes),
                     WHOLE("memory_budget", info->budget_bytes), WHOLE("workers", load.workers),
                     WHOLE("running", load.running), WHOLE("waiting", load.waiting), "jobs",
                     device_tests_describe(index));
}

static json_t *describe_limits(const struct tenant *tenant) {
    return json_pack(
        "{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:f, s:f, s:f}",
        WHOLE("max_body", options.max_body), WHOLE("max_decoded_bytes", API_MAX_DECODED_BYTES),
        WHOLE("max_result_bytes", API_MAX_RESULT_BYTES),
        WHOLE("max_json_bytes", API_MAX_JSON_BYTES), WHOLE("max_json_depth", API_MAX_JSON_DEPTH),
        WHOLE("max_parts", API_MAX_PARTS), WHOLE("max_list_items", API_MAX_LIST_ITEMS),
        WHOLE("max_image_side", API_MAX_IMAGE_SIDE), WHOLE("shared_memory", options.shared_memory),
        WHOLE("max_connections", options.max_connections), WHOLE("queue", options.queue),
        WHOLE("quota_resources", tenant->quota_resources),
        WHOLE("quota_bytes", tenant->quota_bytes), WHOLE("device_memory", tenant->device_memory),
        "client_timeout", options.client_timeout, "job_timeout", options.job_timeout, "result_ttl",
        options.result_ttl);
}

static bool answer_info(struct job *reply) {
    json_t *devices = json_array();
    for (size_t i = 0; i < device_count(); i++)
        json_array_append_new(devices, describe_device(i));
    return answer_with(reply, json_pack("{s:s, s:s, s:s, s:s, s:o, s:o, s:o}", "version",
                                        RAYMILL_VERSION, "store", server_store->name, "tenant",
                                        reply->tenant->name, "role", role_names[reply->role],
                                        "devices", devices, "jobs", device_tests_describe_best(),
                                        "limits", describe_limits(reply->tenant)));
}

static bool answer_openapi(struct job *reply) {
    return answer_with(reply, api_openapi());
}

static bool answer_file(struct job *reply, const char *name) {
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".md", "text/markdown; charset=utf-8"},
                                           {".svg", "image/svg+xml"},
                                           {".tar", "application/x-tar"}};
    const char *ending = strrchr(name, '.');
    for (const struct rm_embedded *asset = api_assets; ending && asset->name; asset++)
        for (size_t i = 0; i < RM_COUNT(types); i++)
            if (!strcmp(asset->name, name) && !strcmp(ending, types[i][0])) {
                reply->api.media_type = types[i][1];
                return api_pieces_add(&reply->api.task, &reply->api.body, asset->text, asset->size);
            }
    return rm_fail(&reply->api.task, RM_NOT_FOUND, "the console has no file %s", name);
}

static bool answer_console(struct job *reply) {
    return answer_file(reply, reply->api.id ? reply->api.id : "index.html");
}

static bool answer_reference(struct job *reply) {
    return answer_file(reply, "reference.html");
}

static const struct api_param no_params[] = {{0}};

static const struct route routes[] = {
    {"health", "GET", "/healthz", answer_health, .open = true},
    {"readiness", "GET", "/readyz", answer_readiness, .open = true, .params = readiness_params},
    {"openapi", "GET", "/openapi.json", answer_openapi, .open = true},
    {"console", "GET", "/", answer_console, .open = true},
    {"console", "GET", "/console/{id}", answer_console, .open = true},
    {"console", "GET", "/docs", answer_reference, .open = true},
    {"metrics", "GET", "/metrics", metrics_answer, .metrics = true},
    {"info", "GET", "/v1/info", answer_info, .params = no_params},
    {"list_jobs", "GET", "/v1/jobs", jobs_list, .params = api_page_params},
    {"get_job", "GET", "/v1/jobs/{id}", jobs_get, .params = job_wait_params},
    {"delete_job", "DELETE", "/v1/jobs/{id}", jobs_delete, .params = no_params},
    {"get_job_result", "GET", "/v1/jobs/{id}/result", jobs_get_result, .params = job_wait_params},
    {"lend_memory", "PUT", "/v1/memory/{id}", .params = loan_params,
     .answer_connection = loan_take},
    {"take_back_memory", "DELETE", "/v1/memory/{id}", .params = no_params,
     .answer_connection = loan_give_back},
    {"begin_backup", "POST", "/v1/backups", backup_begin, .admin = true, .params = no_params},
    {"get_backup_item", "GET", "/v1/backups/{id}/item", backup_give_item, .admin = true,
     .params = backup_item_params},
    {"end_backup", "DELETE", "/v1/backups/{id}", backup_end, .admin = true, .params = no_params},
    {"restore_item", "POST", "/v1/restore", backup_restore_item, .admin = true, .takes_body = true,
     .params = api_replace_params},
};

const struct route *route_find(struct job *reply, const char *method, const char *path,
                               char allowed[64]) {
    for (const struct route *route = routes; route < routes + RM_COUNT(routes); route++)
        if (api_match(&reply->api, route->method, route->path, method, path, allowed))
            return route;
    return NULL;
}
