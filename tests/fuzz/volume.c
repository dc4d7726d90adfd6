/* Every volume format but DICOM, whose child program has targets of its own. */
#include "api/formats/registry.h"
#include "api/formats/volume/dicom.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct api_file file = {"volume", "", .bytes = {data, size}};
    struct api_job job = {.task.host_limit = 256 * RM_MIB, .files = &file, .file_count = 1};
    struct ct_image image;
    struct rm_voxels voxels;
    if (!dicom_detect(file.bytes) && read_volume(&job, "volume", &image) &&
        ct_floats(&job.task, &image, &voxels.values) &&
        rm_voxels_check(&job.task, &image.voxels, "the volume") &&
        ct_hounsfield(&job.task, &image, &voxels))
        ct_labels(&job.task, &image, &voxels);
    api_job_release(&job);
    return 0;
}
