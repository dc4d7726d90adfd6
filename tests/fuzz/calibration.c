/* Every camera format, through read_camera, on to the cameras that they make. */
#include "api/lidar/lidar.h"

#define BREAK "\nNEXT FILE\n"

enum { MOST_FILES = 5 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t split(struct rm_bytes rest, struct api_file files[MOST_FILES]) {
    size_t count = 0;
    for (const uint8_t *end;
         count + 1 < MOST_FILES && (end = memmem(rest.data, rest.size, BREAK, strlen(BREAK)));) {
        size_t size = (size_t)(end - rest.data);
        files[count++] = (struct api_file){"calibration", "", .bytes = {rest.data, size}};
        rest = (struct rm_bytes){end + strlen(BREAK), rest.size - size - strlen(BREAK)};
    }
    files[count] = (struct api_file){"calibration", "", .bytes = rest};
    return count + 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const requests[] = {
        "{}",
        "{\"width\": 8, \"height\": 6, \"rectified\": true}",
        "{\"width\": 8, \"height\": 6, \"rectified\": false, \"nearest_rigid\": true}",
        "{\"select\": \"cam1\", \"source_frame\": \"cam0\"}",
        "{\"select\": \"image_02\"}",
        "{\"width\": 8, \"height\": 6, \"source_frame\": \"up_lidar\"}",
        "{\"camera_from_lidar\": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]}"};
    struct api_file files[MOST_FILES];
    size_t count = split((struct rm_bytes){data, size}, files);
    for (size_t i = 0; i < RM_COUNT(requests); i++) {
        struct api_job job = {.task.host_limit = 256 * RM_MIB, .files = files, .file_count = count};
        job.params = json_loads(requests[i], 0, NULL);
        const struct lidar_rig *rig = lidar_make_rig(&job.task, job.params, &job);
        if (rig)
            rm_kernel_sensor(&rig->cameras[0].mounted.camera);
        api_job_release(&job);
    }
    return 0;
}
