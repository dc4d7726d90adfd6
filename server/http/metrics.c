#include "server/http/metrics.h"

#include "server/base/options.h"
#include "server/http/connections.h"
#include "server/http/loans.h"
#include "server/queue/scheduler.h"
#include "server/state/catalog.h"
#include "server/state/eviction.h"
#include "server/state/quota.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

static const double bucket_seconds[] = {2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025,   0.05,
                                        0.1,    0.25, 1,    5,      30,   300,  INFINITY};

static struct series {
    const char *operation;
    struct {
        int status;
        uint64_t count;
    } answers[24];
    uint64_t buckets[RM_COUNT(bucket_seconds)], bytes_in, bytes_out;
    double seconds;
} all_series[160];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void metrics_count(const char *operation, int status, double seconds, size_t bytes_in,
                   size_t bytes_out) {
    size_t bucket = 0, answer = 0;
    while (seconds > bucket_seconds[bucket])
        bucket++;
    pthread_mutex_lock(&lock);
    struct series *series = all_series;
    while (series->operation && series->operation != operation &&
           series + 2 < all_series + RM_COUNT(all_series))
        series++;
    while (series->answers[answer].status && series->answers[answer].status != status &&
           answer + 2 < RM_COUNT(series->answers))
        answer++;
    series->operation = operation;
    series->answers[answer].status = status;
    series->answers[answer].count++;
    series->buckets[bucket]++;
    series->seconds += seconds;
    series->bytes_in += bytes_in;
    series->bytes_out += bytes_out;
    pthread_mutex_unlock(&lock);
}

static void heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP raymill_%s %s\n# TYPE raymill_%s %s\n", name, help, name, type);
}

static void write_durations(FILE *out, const struct series *series) {
    uint64_t count = 0;
    for (size_t i = 0; i < RM_COUNT(bucket_seconds); i++) {
        char bound[16] = "+Inf";
        if (isfinite(bucket_seconds[i]))
            snprintf(bound, sizeof bound, "%g", bucket_seconds[i]);
        count += series->buckets[i];
        fprintf(out, "raymill_request_seconds_bucket{operation=\"%s\",le=\"%s\"} %" PRIu64 "\n",
                series->operation, bound, count);
    }
    fprintf(out, "raymill_request_seconds_sum{operation=\"%s\"} %.6f\n", series->operation,
            series->seconds);
    fprintf(out, "raymill_request_seconds_count{operation=\"%s\"} %" PRIu64 "\n", series->operation,
            count);
}

static void write_requests(FILE *out, const struct series *first) {
    heading(out, "requests_total", "counter", "Requests answered.");
    for (const struct series *series = first; series->operation; series++)
        for (size_t i = 0; series->answers[i].status; i++)
            fprintf(out, "raymill_requests_total{operation=\"%s\",status=\"%d\"} %" PRIu64 "\n",
                    series->operation, series->answers[i].status, series->answers[i].count);
    heading(out, "request_seconds", "histogram", "From a request's headers to its answer's end.");
    for (const struct series *series = first; series->operation; series++)
        write_durations(out, series);
    heading(out, "body_bytes_total", "counter", "Bodies received, and sent before compression.");
    for (const struct series *series = first; series->operation; series++)
        fprintf(out,
                "raymill_body_bytes_total{operation=\"%s\",direction=\"in\"} %" PRIu64 "\n"
                "raymill_body_bytes_total{operation=\"%s\",direction=\"out\"} %" PRIu64 "\n",
                series->operation, series->bytes_in, series->operation, series->bytes_out);
}

static bool count_copies(struct resource *resource, const char *key, void *context) {
    (void)key;
    for (size_t i = 0; i < device_count(); i++)
        ((uint64_t *)context)[i] += resource->copies[i].on_device;
    return false;
}

static void write_devices(FILE *out) {
    static const char *const rows[][3] = {
        {"jobs_running", "gauge", "Jobs that hold a worker."},
        {"jobs_waiting", "gauge", "Jobs that wait for a worker."},
        {"device_turns_total", "counter", "Times a worker was lent to a job."},
        {"device_memory_bytes", "gauge", "Device memory of resources and running jobs."},
        {"device_memory_budget_bytes", "gauge", "The most that the device may hold."},
        {"device_resources", "gauge", "Resources that are on the device now."},
        {"device_evictions_total", "counter", "Resources that left the device to make room."}};
    uint64_t copies[RM_MAX_DEVICES] = {0};
    catalog_choose(count_copies, copies);
    for (size_t row = 0; row < RM_COUNT(rows); row++) {
        heading(out, rows[row][0], rows[row][1], rows[row][2]);
        for (size_t i = 0; i < device_count(); i++) {
            struct device_load load = device_load(i);
            uint64_t values[] = {load.running,
                                 load.waiting,
                                 load.served,
                                 rm_device_usage(device_at(i), false).used_bytes,
                                 rm_device_info(device_at(i))->budget_bytes,
                                 copies[i],
                                 device_copy_evictions(i)};
            fprintf(out, "raymill_%s{device=\"%zu\"} %" PRIu64 "\n", rows[row][0], i, values[row]);
        }
    }
}

static void write_gauge(FILE *out, const char *name, const char *help, size_t value) {
    heading(out, name, "gauge", help);
    fprintf(out, "raymill_%s %zu\n", name, value);
}

static void write_counter(FILE *out, const char *name, const char *help, double value) {
    heading(out, name, "counter", help);
    fprintf(out, "raymill_%s %.15g\n", name, value);
}

static void write_store(FILE *out) {
    struct store_counts counts = store_counts();
    write_gauge(out, "store_up", "1 while the store answers.", store_answers());
    write_counter(out, "store_calls_total", "Calls to the store.", (double)counts.calls);
    write_counter(out, "store_seconds_total", "Time spent in those calls.", counts.seconds);
    write_counter(out, "store_errors_total", "Calls that failed.", (double)counts.errors);
    write_counter(out, "store_damaged_total", "Reads that found damage.", (double)counts.damaged);
    struct statvfs disk;
    if (statvfs(options.data, &disk))
        return;
    write_gauge(out, "disk_size_bytes", "The file system of the data folder.",
                disk.f_blocks * disk.f_frsize);
    write_gauge(out, "disk_free_bytes", "What the server may still use of it.",
                disk.f_bavail * disk.f_frsize);
}

/* A tenant's name and figures are not for other tenants to see. */
static bool may_see(const struct job *reply, const struct tenant *tenant) {
    return tenant == reply->tenant || reply->role == ROLE_ADMIN || reply->role == ROLE_METRICS_ONLY;
}

static void write_tenants(FILE *out, const struct job *reply) {
    static const struct {
        const char *name, *type, *help;
        bool needs_count;
    } rows[] = {{"requests_total", "counter", "Requests answered.", false},
                {"resources", "gauge", "Resources that it keeps.", true},
                {"stored_bytes", "gauge", "Bytes that count towards its quota.", true},
                {"quota_resources", "gauge", "Resources that it may keep.", false},
                {"quota_bytes", "gauge", "Bytes that it may keep.", false}};
    for (size_t row = 0; row < RM_COUNT(rows); row++) {
        char name[64];
        snprintf(name, sizeof name, "tenant_%s", rows[row].name);
        heading(out, name, rows[row].type, rows[row].help);
        for (struct tenant *tenant = tenant_newest(); tenant; tenant = tenant->next) {
            struct amount stored = {0};
            if (!may_see(reply, tenant) || (rows[row].needs_count && !quota_usage(tenant, &stored)))
                continue;
            size_t values[] = {tenant->requests, stored.resources, stored.bytes,
                               tenant->quota_resources, tenant->quota_bytes};
            fprintf(out, "raymill_%s{tenant=\"%s\"} %zu\n", name, tenant->name, values[row]);
        }
    }
}

static void write_tenants_by_device(FILE *out, const struct job *reply, const char *name,
                                    const char *help,
                                    size_t (*value)(const struct tenant *tenant, size_t device)) {
    heading(out, name, "gauge", help);
    for (const struct tenant *tenant = tenant_newest(); tenant; tenant = tenant->next)
        for (size_t i = 0; tenant->has_share && may_see(reply, tenant) && i < device_count(); i++)
            fprintf(out, "raymill_%s{tenant=\"%s\",device=\"%zu\"} %zu\n", name, tenant->name, i,
                    value(tenant, i));
}

bool metrics_answer(struct job *reply) {
    struct rm_task *task = &reply->api.task;
    size_t host_bytes = rm_host_bytes_in_use(), size = 0;
    struct series *copy = rm_alloc(task, 1, sizeof all_series);
    char *text = NULL;
    FILE *out = copy ? open_memstream(&text, &size) : NULL;
    if (!out)
        return rm_fail(task, RM_FULL, "the server is out of memory for the metrics");
    pthread_mutex_lock(&lock);
    memcpy(copy, all_series, sizeof all_series);
    pthread_mutex_unlock(&lock);
    write_requests(out, copy);
    write_devices(out);
    write_store(out);
    write_tenants(out, reply);
    write_tenants_by_device(out, reply, "tenant_device_bytes", "Device memory of its resources.",
                            tenant_device_bytes);
    write_tenants_by_device(out, reply, "tenant_device_share_bytes", "Its share of device memory.",
                            tenant_device_share);
    write_gauge(out, "jobs_admitted", "Jobs that have a place in the queue.", queue_admitted());
    write_gauge(out, "connections", "Open connections.", connection_count());
    write_gauge(out, "job_memory_bytes", "Host memory and spool files that jobs hold.", host_bytes);
    write_gauge(out, "shared_memory_bytes", "What local callers have lent.", loans_bytes());
    write_counter(out, "log_lines_dropped_total", "Lines that standard error did not take.",
                  (double)log_lines_dropped());
    const char *kept = fclose(out) == 0 ? rm_format(task, "%s", text) : NULL;
    free(text);
    reply->api.media_type = "text/plain; version=0.0.4; charset=utf-8";
    return kept ? api_pieces_add(task, &reply->api.body, kept, size)
                : rm_fail(task, RM_FULL, "the server is out of memory for the metrics");
}
