/* Which of a host's OpenCL devices to use. */
#ifndef RM_CHOICE_H
#define RM_CHOICE_H

#include "compute/runtime/device.h"

#define RM_MAX_LISTED 64

struct rm_listed_device {
    char name[256], platform_name[128];
    unsigned platform; /* the devices of one driver share it */
    uint32_t vendor_id;
    uint32_t pci_address; /* 0 if the driver does not say */
    bool is_gpu;
    bool is_integrated; /* a GPU in the host's memory */
    bool is_usable;     /* it has OpenCL 1.2 and a compiler */
};

/* Every driver's devices, in the order that gives them their numbers. */
size_t rm_devices_list(struct rm_listed_device listed[RM_MAX_LISTED]);

/* `choice` is as for rm_devices_open. Gives how many numbers were chosen; 0 with the task failed.
 */
size_t rm_devices_choose(struct rm_task *task, const char *choice,
                         const struct rm_listed_device *listed, size_t total,
                         size_t chosen[RM_MAX_DEVICES]);

#endif
