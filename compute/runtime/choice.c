#include "compute/runtime/choice.h"

#include <stdlib.h>
#include <string.h>

/* Of two drivers of one device, the lower is used. The CPU's kernels are tuned on PoCL, and a GPU's
 * on its maker's driver. */
static int driver_rank(const struct rm_listed_device *device) {
    if (strstr(device->platform_name, RM_POCL_PLATFORM))
        return device->is_gpu ? 2 : 0;
    bool is_last_resort =
        strstr(device->platform_name, "rusticl") || strstr(device->platform_name, "Emulation");
    return is_last_resort ? 3 : 1;
}

/* Without both addresses, two drivers of one maker's GPUs are taken to show the same ones. */
static bool is_same_hardware(const struct rm_listed_device *a, const struct rm_listed_device *b) {
    if (a->platform == b->platform || a->is_gpu != b->is_gpu)
        return false;
    if (a->pci_address && b->pci_address)
        return a->pci_address == b->pci_address;
    return !a->is_gpu || a->vendor_id == b->vendor_id;
}

static bool has_better_driver(const struct rm_listed_device *listed, size_t total,
                              const struct rm_listed_device *device) {
    for (const struct rm_listed_device *other = listed; other < listed + total; other++) {
        int lead = driver_rank(device) - driver_rank(other);
        if (other->is_usable && is_same_hardware(device, other) &&
            (lead > 0 || (lead == 0 && other < device)))
            return true;
    }
    return false;
}

enum kind { DISCRETE = 1, INTEGRATED = 2, CPU = 4 };

static size_t choose_by_kind(const struct rm_listed_device *listed, size_t total, unsigned kinds,
                             size_t *chosen) {
    size_t count = 0;
    for (size_t i = 0; i < total && count < RM_MAX_DEVICES; i++) {
        enum kind kind = !listed[i].is_gpu ? CPU : listed[i].is_integrated ? INTEGRATED : DISCRETE;
        if (kind & kinds && listed[i].is_usable && !has_better_driver(listed, total, &listed[i]))
            chosen[count++] = i;
    }
    return count;
}

static size_t choose_by_number(struct rm_task *task, size_t total, const char *list,
                               size_t *chosen) {
    size_t count = 0;
    uint64_t taken = 0;
    for (const char *at = list; count < RM_MAX_DEVICES;) {
        char *end;
        unsigned long number = strtoul(at, &end, 10);
        if (end == at || (*end && *end != ',') || number >= total || (taken >> number & 1))
            break;
        taken |= (uint64_t)1 << number;
        chosen[count++] = number;
        if (!*end)
            return count;
        at = end + 1;
    }
    rm_fail(task, RM_INVALID,
            "device '%s' is not auto, gpu, cpu or a list of distinct numbers from 0 to %zu", list,
            total - 1);
    return 0;
}

size_t rm_devices_choose(struct rm_task *task, const char *choice,
                         const struct rm_listed_device *listed, size_t total,
                         size_t chosen[RM_MAX_DEVICES]) {
    bool gpu = !strcmp(choice, "gpu"), cpu = !strcmp(choice, "cpu");
    size_t count = 0;
    if (gpu || cpu)
        count = choose_by_kind(listed, total, gpu ? DISCRETE | INTEGRATED : CPU, chosen);
    else if (total && strcmp(choice, "auto") != 0)
        return choose_by_number(task, total, choice, chosen);
    else /* Jobs go to the idlest device, so a slow one beside a quick one would hold them up. */
        for (unsigned kind = DISCRETE; !count && kind <= CPU; kind <<= 1)
            count = choose_by_kind(listed, total, kind, chosen);
    if (!count)
        rm_fail(task, RM_UNAVAILABLE, "%s",
                gpu ? "no OpenCL GPU was found; install its driver and register it in "
                      "/etc/OpenCL/vendors, or choose the device cpu"
                    : "no such OpenCL device was found; install a GPU's driver, or for the CPU "
                      "run: sudo apt install pocl-opencl-icd");
    return count;
}
