/* All that decides what code a device runs, as one number. */
#include "compute/runtime/embedded.h"
#include "compute/runtime/host.h"
#include "compute/runtime/internal.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static uint64_t with_text(uint64_t hash, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

/* A sum, since their order means nothing. */
static uint64_t hash_of_driver_settings(void) {
    static const char *const prefixes[] = {"POCL_",    "RUSTICL_", "LP_",      "CL_CONFIG_", "IGC_",
                                           "AMD_OCL_", "OCLGRIND", "OCL_ICD_", "LD_PRELOAD="};
    uint64_t sum = 0;
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < RM_COUNT(prefixes); i++)
            if (!strncmp(*variable, prefixes[i], strlen(prefixes[i])))
                sum += with_text(0, *variable);
    return sum;
}

uint64_t rm_driver_fingerprint(const struct rm_device *device) {
    const struct rm_device_info *info = &device->info;
    const char *const texts[] = {info->name, info->uuid, info->driver, device->platform_version,
                                 device->build_options};
    uint64_t hash = hash_of_driver_settings() + info->number;
    for (size_t i = 0; i < RM_COUNT(texts); i++)
        hash = with_text(hash, texts[i]);
    struct stat linker;
    if (info->needs_linker && rm_find_linker(&linker))
        hash = XXH3_64bits_withSeed((int64_t[]){linker.st_size, linker.st_mtime},
                                    2 * sizeof(int64_t), hash);
    return hash;
}

uint64_t rm_device_fingerprint(const struct rm_device *device) {
    uint64_t hash = with_text(rm_driver_fingerprint(device), RAYMILL_VERSION);
    for (const struct rm_embedded *source = rm_kernel_sources; source->name; source++)
        hash = XXH3_64bits_withSeed(source->text, source->size, hash);
    return hash;
}
