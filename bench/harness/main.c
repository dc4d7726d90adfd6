/* raymill-bench's command line, and the run of each registered job. */
#include "bench/harness/harness.h"
#include "client/include/raymill.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "usage: raymill-bench [OPTION...] [ROW...]\n"
    "Times and checks the rows whose names start with a ROW, such as drr or drr/512; or all.\n"
    "\n"
    "  --device CHOICE     auto, gpu, cpu or a device's number (auto)\n"
    "  --seconds S         time for each row (1)\n"
    "  --only engine|http  one kind of row\n"
    "  --data FOLDER       real recordings (RAYMILL_TEST_DATA, else ../shared/data)\n"
    "  --json              write the figures as JSON instead of a table\n";

static struct job {
    const char *name;
    bool (*run)(struct bench *bench);
} jobs[32];
static size_t job_count;

void bench_register(const char *name, bool (*job)(struct bench *bench)) {
    if (job_count == RM_COUNT(jobs))
        abort();
    jobs[job_count++] = (struct job){name, job};
}

struct rm_task *bench_task(struct bench *bench) {
    return &bench->task;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool matches(const struct bench *bench, const char *row, bool or_longer_rows) {
    for (char **filter = bench->options.filters; *filter; filter++)
        if (starts_with(row, *filter) || (or_longer_rows && starts_with(*filter, row)))
            return true;
    return !bench->options.filters[0];
}

bool bench_wants(const struct bench *bench, const char *row) {
    return matches(bench, row, true);
}

bool bench_selects(const struct bench *bench, const char *row, const char *mode) {
    const char *only = bench->options.only;
    return matches(bench, row, false) && (!only || strcmp(only, mode) == 0);
}

bool bench_read_data(struct bench *bench, const char *path, struct rm_bytes *bytes) {
    const char *whole = rm_format(&bench->task, "%s/%s", bench->options.data, path);
    int fd = whole ? open(whole, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) {
        fprintf(stderr, "raymill-bench: no %s under %s (see --data)\n", path, bench->options.data);
        return false;
    }
    struct stat status;
    bytes->size = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    bytes->data = rm_map_file(&bench->task, fd, bytes->size);
    close(fd);
    return bytes->data != NULL;
}

static void refuse(const char *reason) {
    fprintf(stderr, "raymill-bench: %s\n", reason);
    exit(2);
}

static struct bench_options parse_options(int argc, char **argv) {
    static const struct option known[] = {{"device", required_argument, NULL, 'd'},
                                          {"seconds", required_argument, NULL, 's'},
                                          {"only", required_argument, NULL, 'o'},
                                          {"data", required_argument, NULL, 'f'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    const char *data = getenv("RAYMILL_TEST_DATA");
    struct bench_options options = {
        .device = "auto", .data = data ? data : "../shared/data", .seconds = 1};
    for (int letter; (letter = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        char *end;
        switch (letter) {
        case 'd':
            options.device = optarg;
            break;
        case 's':
            options.seconds = strtod(optarg, &end);
            if (*end || !(options.seconds > 0))
                refuse("--seconds takes a number above 0");
            break;
        case 'o':
            options.only = optarg;
            if (strcmp(optarg, "engine") != 0 && strcmp(optarg, "http") != 0)
                refuse("--only takes engine or http");
            break;
        case 'f':
            options.data = optarg;
            break;
        case 'j':
            options.json = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        default:
            refuse("--help lists the options");
        }
    }
    options.filters = argv + optind;
    return options;
}

static bool open_device(struct bench *bench) {
    struct rm_device *devices[RM_MAX_DEVICES];
    size_t count = rm_devices_open(&bench->task, bench->options.device, 0, devices);
    if (!count)
        return false;
    while (count > 1)
        rm_device_close(devices[--count]);
    bench->device = devices[0];
    bench->worker = rm_worker_open(&bench->task, bench->device, false);
    bench->profiled_worker = rm_worker_open(&bench->task, bench->device, true);
    return rm_ok(&bench->task);
}

static void run_job(struct bench *bench, const struct job *job) {
    bench->task = (struct rm_task){.worker = bench->worker};
    if (!job->run(bench) || !rm_ok(&bench->task)) {
        bench->failed = true;
        fprintf(stderr, "raymill-bench: %s stopped: %s\n", job->name,
                rm_ok(&bench->task) ? "a row failed" : bench->task.error.detail);
    }
    /* A server for each job, so that its memory is not charged with another's resources. */
    raymill_close(bench->client);
    bench->client = NULL;
    daemon_stop(&bench->daemon);
    rm_task_release(&bench->task);
    rm_device_trim(bench->device);
}

int main(int argc, char **argv) {
    struct bench bench = {.options = parse_options(argc, argv)};
    signal(SIGPIPE, SIG_IGN);
    /* By TCP, as the bare transport is. bench/peers times the local path. */
    setenv("RAYMILL_LOCAL", "0", 0);
    if (!open_device(&bench))
        refuse(bench.task.error.detail);

    const struct rm_device_info *info = rm_device_info(bench.device);
    bench.rows = json_array();
    json_t *report =
        json_pack("{ss ss ss ss si so}", "version", RAYMILL_VERSION, "device", info->name, "type",
                  info->is_gpu ? "gpu" : "cpu", "driver", info->driver, "host_cores",
                  (int)sysconf(_SC_NPROCESSORS_ONLN), "rows", bench.rows);
    if (!bench.options.json)
        print_heading(report);
    for (size_t i = 0; i < job_count; i++)
        if (bench_wants(&bench, jobs[i].name))
            run_job(&bench, &jobs[i]);
    if (bench.options.json) {
        json_dumpf(report, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    bool measured = json_array_size(bench.rows) > 0;
    json_decref(report);
    rm_worker_close(bench.profiled_worker);
    rm_worker_close(bench.worker);
    rm_device_close(bench.device);
    if (!measured && !bench.failed)
        refuse("no row was selected; a row's name starts with its job's, as in drr/512");
    return bench.failed;
}
