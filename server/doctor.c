#include "server/doctor.h"

#include "api/core/text.h"
#include "api/formats/bytes/child.h"
#include "api/formats/geo/proj_session.h"
#include "compute/runtime/choice.h"
#include "compute/runtime/host.h"
#include "server/base/files.h"
#include "server/base/options.h"
#include "server/queue/device_tests.h"
#include "server/queue/scheduler.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((format(printf, 4, 5))) static void
report(const char *topic, const char *status, const char *cure, const char *format, ...) {
    char found[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(found, sizeof found, format, arguments);
    va_end(arguments);
    json_t *finding = json_pack("{s:s, s:s, s:o, s:s*}", "topic", topic, "status", status, "found",
                                api_json_text(found), "cure", cure);
    json_dumpf(finding, stdout, 0);
    putchar('\n');
    fflush(stdout);
    json_decref(finding);
}

static char *first_line(struct rm_task *task, const char *path) {
    char *text = path ? (char *)file_read(task, path).data : NULL;
    if (rm_take_error(task).cause != RM_OK || !text)
        return "";
    text[strcspn(text, "\r\n")] = 0;
    return text;
}

/* The loader passes over a driver that it cannot load, and says nothing. */
static void examine_drivers(struct rm_task *task) {
    const char *folder = getenv("OCL_ICD_VENDORS");
    const char *pattern = rm_format(task, "%s/*.icd", folder ? folder : "/etc/OpenCL/vendors");
    glob_t files;
    if (!pattern || glob(pattern, 0, NULL, &files) != 0)
        return;
    for (char **file = files.gl_pathv; *file; file++) {
        const char *library = first_line(task, *file);
        if (*library && dlopen(library, RTLD_LAZY))
            report("driver", "ok", NULL, "%s", *file);
        else
            report("driver", "note", "reinstall it, or add its folder to LD_LIBRARY_PATH",
                   "%s does not load: %s", *file, *library ? dlerror() : "it names no library");
    }
    globfree(&files);
}

static void examine_cards(struct rm_task *task, const struct rm_listed_device *listed,
                          size_t total) {
    static const struct maker {
        uint32_t id;
        const char *name, *cure;
    } makers[] = {
        {0x10DE, "NVIDIA",
         "install its driver with OpenCL (Debian: nvidia-opencl-icd); in a container, pass the GPU "
         "and write libnvidia-opencl.so.1 to /etc/OpenCL/vendors/nvidia.icd"},
        {0x1002, "AMD", "install ROCm's OpenCL runtime, and join the group render"},
        {0x8086, "Intel", "install intel-opencl-icd, and join the group render"}};
    glob_t cards;
    if (glob("/sys/bus/pci/devices/*", 0, NULL, &cards) != 0)
        return;
    for (const struct maker *maker = makers; maker < makers + RM_COUNT(makers); maker++) {
        bool is_present = false, is_listed = false;
        for (char **card = cards.gl_pathv; *card; card++)
            is_present |=
                !strncmp(first_line(task, rm_format(task, "%s/class", *card)), "0x03", 4) &&
                strtoul(first_line(task, rm_format(task, "%s/vendor", *card)), NULL, 16) ==
                    maker->id;
        for (size_t i = 0; i < total; i++)
            is_listed |=
                listed[i].is_gpu && listed[i].is_usable && listed[i].vendor_id == maker->id;
        if (is_present && !is_listed)
            report("gpu", "note", maker->cure, "no OpenCL driver offers this host's %s GPU",
                   maker->name);
    }
    globfree(&cards);
}

static void examine_device(const struct rm_listed_device *listed, size_t number) {
    const char *kind = !listed->is_gpu ? "CPU" : listed->is_integrated ? "integrated GPU" : "GPU";
    for (size_t i = 0; i < device_count(); i++) {
        const struct rm_device_info *info = rm_device_info(device_at(i));
        if (info->number == number) {
            report("device", "ok", NULL, "%zu: %s (%s), under %s %s, with a budget of %zu MiB",
                   number, listed->name, kind, listed->platform_name, info->driver,
                   info->budget_bytes / RM_MIB);
            return;
        }
    }
    report("device", "note", listed->is_usable ? "choose it by its number in RAYMILL_DEVICE" : NULL,
           "%zu: %s (%s), under %s, %s", number, listed->name, kind, listed->platform_name,
           listed->is_usable ? "is not used" : "lacks OpenCL 1.2 or a compiler");
}

static void examine_jobs(size_t device) {
    const struct rm_device_info *info = rm_device_info(device_at(device));
    json_t *jobs = device_tests_describe(device), *test;
    const char *job;
    struct stat linker;
    bool lacks_linker = info->needs_linker && !rm_find_linker(&linker);
    json_object_foreach(jobs, job, test) {
        if (api_is(test, "status", "on"))
            report(job, "ok", NULL, "gives its known answer on device %zu", info->number);
        else
            report(job, "problem",
                   lacks_linker ? "sudo apt install binutils"
                                : "update the driver, or choose another device in RAYMILL_DEVICE",
                   "is turned off on device %zu: %s", info->number,
                   api_has(test, "reason") ? api_string(test, "reason") : "no memory for its test");
    }
    json_decref(jobs);
}

static void examine_reader(struct rm_task *task, const char *topic, const char *program,
                           const char *cure) {
    const char *path = child_path(task, program);
    if (path && access(path, X_OK) == 0)
        report(topic, "ok", NULL, "%s", path);
    else
        report(topic, "note", cure, "%s is not beside raymilld, so such files are refused",
               program);
}

static void examine_coordinates(struct rm_task *task) {
    struct proj_session *session = proj_session_borrow(task);
    if (!session)
        return;
    if (proj_session_has_database(session))
        report("proj", "ok", NULL, "%s", proj_context_get_database_path(session->context));
    else
        report("proj", "note", "sudo apt install proj-data",
               "there is no proj.db, so coordinate systems cannot be converted");
    proj_session_return(session);
}

void doctor_examine(void) {
    struct rm_task task = {0}, opening = {0};
    report("server", "ok", NULL, "raymilld " RAYMILL_VERSION);
    examine_reader(&task, "dicom", "raymill-dicom", "install raymill again");
    examine_reader(&task, "laz", "raymill-laz", "install the wheel, or build with LASzip");
    examine_coordinates(&task);
    if (rm_memory_limit() != SIZE_MAX)
        report("memory", "ok", NULL, "the cgroup allows %zu MiB", rm_memory_limit() / RM_MIB);
    struct rm_listed_device listed[RM_MAX_LISTED];
    size_t total = rm_devices_list(listed);
    examine_drivers(&task);
    examine_cards(&task, listed, total);
    if (!scheduler_open(&opening))
        report("device", "problem", NULL, "%s", opening.error.detail);
    for (size_t i = 0; i < total; i++)
        examine_device(&listed[i], i);
    device_tests_open(false);
    device_tests_run_all(false);
    for (size_t i = 0; i < device_count(); i++)
        examine_jobs(i);
    scheduler_close();
    rm_task_release(&task);
}
