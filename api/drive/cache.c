/* The sweeps used last, on the device. Reads run side by side on one state, so the cache has a
 * lock, which is never held over a device call. A reader shares a sweep's buffers, and so may go on
 * using one that the cache has dropped. A sweep enters only once its upload has ended, since each
 * reader has a queue of its own. */
#include "api/drive/internal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define MOST_SWEEPS 32
#define MOST_BYTES (256 * RM_MIB)
#define BUDGET_SHARE 8 /* and at most one part in so many of the device's memory */

struct entry {
    uint64_t blob_id;
    struct rm_lidar_sweep sweep; /* with no pointer to host memory */
};

struct drive_cache {
    atomic_size_t owners;
    struct rm_buffer_group *group;
    pthread_mutex_t lock;
    size_t count;
    struct entry entries[MOST_SWEEPS]; /* the one used last comes first */
};

struct drive_cache *drive_cache_new(struct rm_task *task) {
    struct drive_cache *cache = rm_alloc_lasting(task, 1, sizeof *cache);
    if (cache) {
        cache->owners = 1;
        cache->group = task->group;
        pthread_mutex_init(&cache->lock, NULL);
    }
    return cache;
}

struct drive_cache *drive_cache_share(struct drive_cache *cache) {
    cache->owners++;
    return cache;
}

void drive_return_sweep(const struct rm_lidar_sweep *sweep) {
    rm_buffer_free(sweep->resident_records);
    rm_buffer_free(sweep->resident_times);
}

void drive_cache_release(struct drive_cache *cache) {
    if (!cache || atomic_fetch_sub(&cache->owners, 1) > 1)
        return;
    for (size_t i = 0; i < cache->count; i++)
        drive_return_sweep(&cache->entries[i].sweep);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static struct rm_lidar_sweep shared(const struct rm_lidar_sweep *sweep) {
    rm_buffer_share(sweep->resident_records);
    rm_buffer_share(sweep->resident_times);
    return *sweep;
}

/* With the lock held. Moves that blob's entry to the front, if there is one. */
static bool bring_forward(struct drive_cache *cache, uint64_t blob_id) {
    size_t i = 0;
    while (i < cache->count && cache->entries[i].blob_id != blob_id)
        i++;
    if (i == cache->count)
        return false;
    struct entry found = cache->entries[i];
    memmove(cache->entries + 1, cache->entries, i * sizeof found);
    cache->entries[0] = found;
    return true;
}

static bool find(struct drive_cache *cache, uint64_t blob_id, struct rm_lidar_sweep *sweep) {
    pthread_mutex_lock(&cache->lock);
    bool found = bring_forward(cache, blob_id);
    if (found)
        *sweep = shared(&cache->entries[0].sweep);
    pthread_mutex_unlock(&cache->lock);
    return found;
}

static size_t bytes_of(const struct rm_lidar_sweep *sweep) {
    return rm_buffer_size(sweep->resident_records) + rm_buffer_size(sweep->resident_times);
}

static void keep(struct drive_cache *cache, uint64_t blob_id, const struct rm_lidar_sweep *sweep,
                 size_t most_bytes) {
    struct entry dropped[MOST_SWEEPS];
    size_t drop_count = 0, bytes = bytes_of(sweep), kept = 0;
    pthread_mutex_lock(&cache->lock);
    if (bytes <= most_bytes && !bring_forward(cache, blob_id)) {
        while (kept < RM_MIN(cache->count, MOST_SWEEPS - 1) &&
               (bytes += bytes_of(&cache->entries[kept].sweep)) <= most_bytes)
            kept++;
        drop_count = cache->count - kept;
        memcpy(dropped, cache->entries + kept, drop_count * sizeof *dropped);
        memmove(cache->entries + 1, cache->entries, kept * sizeof *dropped);
        cache->entries[0] = (struct entry){blob_id, shared(sweep)};
        cache->count = kept + 1;
    }
    pthread_mutex_unlock(&cache->lock);
    for (size_t i = 0; i < drop_count; i++)
        drive_return_sweep(&dropped[i].sweep);
}

static struct rm_buffer *resident_copy(struct rm_task *task, struct rm_buffer_group *group,
                                       const void *data, size_t bytes) {
    struct rm_buffer_group *own_group = task->group;
    task->group = group;
    struct rm_buffer *buffer = rm_buffer_new(task, bytes, 1);
    task->group = own_group;
    /* A blob is a mapped file, and a write from that would wait for all that is queued. */
    void *pinned = rm_alloc(task, bytes, 1);
    if (pinned)
        rm_write(task, buffer, 0, memcpy(pinned, data, bytes), bytes);
    return buffer;
}

static bool upload(struct api_job *job, size_t index, struct rm_lidar_sweep *sweep) {
    struct rm_task *task = &job->task;
    struct rm_buffer_group *group = ((const struct drive *)job->state)->cache->group;
    struct rm_mark mark = rm_mark_of(task);
    if (!drive_read_sweep(job, index, sweep, NULL))
        return false;
    struct rm_cloud *cloud = &sweep->cloud;
    sweep->resident_records = resident_copy(task, group, cloud->records, rm_cloud_bytes(cloud));
    if (cloud->times)
        sweep->resident_times =
            resident_copy(task, group, cloud->times, cloud->count * sizeof *cloud->times);
    cloud->records = cloud->times = NULL;
    if (rm_release_since(task, mark))
        return true;
    drive_return_sweep(sweep);
    return false;
}

bool drive_borrow_sweep(struct api_job *job, size_t index, struct rm_lidar_sweep *sweep) {
    const struct drive *drive = job->state;
    uint64_t blob_id = drive->sweeps[index].blob.id;
    if (!find(drive->cache, blob_id, sweep)) {
        if (!upload(job, index, sweep))
            return false;
        keep(drive->cache, blob_id, sweep,
             RM_MIN(MOST_BYTES, rm_task_device(&job->task)->budget_bytes / BUDGET_SHARE));
    }
    /* The last sweep's motion changes when another is added. */
    if (sweep->resident_times)
        sweep->twist = drive_motion(drive, sweep->cloud.first_time, sweep->cloud.last_time);
    return true;
}
