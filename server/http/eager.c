#include "server/http/eager.h"

#include "server/queue/scheduler.h"

#include <poll.h>
#include <sched.h>

/* A watching thread and its caller take two cores, and should leave half. */
enum { CORES_A_WATCHER = 4 };

static int most_watchers;
static atomic_int watchers;

static void count_cores(void) {
    cpu_set_t cores;
    if (rm_device_info(device_at(0))->is_gpu && sched_getaffinity(0, sizeof cores, &cores) == 0)
        most_watchers = CPU_COUNT(&cores) / CORES_A_WATCHER;
}

bool eager_pays(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    return most_watchers > 0;
}

void eager_wait(int socket) {
    if (!eager_pays())
        return;
    double end = rm_now_seconds() + EAGER_SECONDS;
    if (++watchers <= most_watchers)
        while (poll(&(struct pollfd){socket, POLLIN, 0}, 1, 0) == 0 && rm_now_seconds() < end)
            continue;
    watchers--;
}
