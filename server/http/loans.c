#include "server/http/loans.h"

#include "api/core/limits.h"
#include "api/formats/bytes/reader.h"
#include "server/base/options.h"
#include "server/http/exchange.h"
#include "server/queue/scheduler.h"

#include <poll.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

/* What a loan counts for at least, and one on a GPU always. This bounds their number. */
#define SMALLEST_CHARGE (2 * RM_MIB)

static atomic_size_t lent_bytes;

const struct api_param loan_params[] = {
    {"size", API_INTEGER, "bytes", .required = true, .min = 1, .max = (double)API_MAX_RESULT_BYTES,
     .help = "The size of the shared memory."},
    {"device", API_STRING, .help = "For GPU memory: the GPU's UUID, as /v1/info lists it."},
    {0},
};

size_t loans_bytes(void) {
    return lent_bytes;
}

void loan_close(struct loan *loan) {
    rm_lent_close(loan->memory);
    if (loan->tenant)
        loan->tenant->lent_bytes -= loan->charged;
    lent_bytes -= loan->charged;
    *loan = (struct loan){0};
}

static struct loan *named_loan(struct exchange *exchange) {
    struct api_job *api = &exchange->job->api;
    struct loan *loans = connection_loans(exchange->connection);
    size_t number;
    if (!loans)
        rm_fail(&api->task, RM_FORBIDDEN,
                "memory is lent only over a Unix socket; see --listen unix:PATH");
    else if (!text_count((struct rm_bytes){(const uint8_t *)api->id, strlen(api->id)}, &number) ||
             number >= MAX_LOANS)
        rm_fail(&api->task, RM_NOT_FOUND, "a connection's memory is numbered from 0 to %d",
                MAX_LOANS - 1);
    else
        return &loans[number];
    return NULL;
}

/* As in the queue, a tenant under its share gets in whatever others hold. */
static bool charge(struct job *job, struct loan *loan, size_t bytes) {
    loan->tenant = job->tenant;
    loan->charged = bytes;
    size_t total = atomic_fetch_add(&lent_bytes, bytes) + bytes;
    size_t own = atomic_fetch_add(&job->tenant->lent_bytes, bytes) + bytes;
    return total <= options.shared_memory || own <= options.shared_memory / tenant_count() ||
           rm_fail(&job->api.task, RM_FULL,
                   "callers may share %zu MiB of memory with the server, and this would make %zu; "
                   "raise --shared-memory",
                   options.shared_memory / RM_MIB, total / RM_MIB);
}

static bool find_device(struct rm_task *task, const char *uuid, size_t *index) {
    for (*index = 0; *index < device_count(); ++*index)
        if (*uuid && !strcasecmp(rm_device_info(device_at(*index))->uuid, uuid))
            return true;
    return rm_fail_param(task, "device",
                         "the caller's GPU, %.40s, is not one that the server runs on: its first "
                         "device is %s. Give both the same GPU, or use host arrays",
                         uuid, rm_device_info(device_at(0))->name);
}

/* libmicrohttpd reads with recv, which drops descriptors. So the caller holds its own back until it
 * is asked, and the byte that carries it is read here, while the library waits for the answer. */
static int receive_descriptor(struct rm_task *task, int socket) {
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } control = {0};
    char byte;
    /* With room for exactly one, the kernel closes any others. */
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    int fd = -1;
    if (send(socket, go_on, strlen(go_on), MSG_DONTWAIT) == (ssize_t)strlen(go_on) &&
        poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)(1000 * options.client_timeout)) > 0 &&
        recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1 &&
        control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    else
        rm_fail(task, RM_MALFORMED,
                "no descriptor came; after '100 Continue', send one byte with SCM_RIGHTS");
    return fd;
}

static bool borrow(struct job *job, struct loan *loan) {
    struct rm_task *task = &job->api.task;
    size_t size = (size_t)api_integer(job->api.params, "size"), device = 0;
    const char *uuid = api_string(job->api.params, "device");
    if ((uuid && !find_device(task, uuid, &device)) ||
        !charge(job, loan, RM_MAX(uuid ? 0 : size, SMALLEST_CHARGE)))
        return false;
    int fd = receive_descriptor(task, job->client);
    if (fd < 0)
        return false;
    loan->devices = uuid ? 1U << device : 0;
    loan->memory =
        uuid ? rm_borrow_device(task, device_at(device), fd, size) : rm_borrow_host(task, fd, size);
    close(fd);
    return loan->memory;
}

bool loan_give_back(struct exchange *exchange) {
    struct loan *loan = named_loan(exchange);
    if (!loan)
        return false;
    loan_close(loan);
    exchange->job->api.status = 204;
    return true;
}

bool loan_take(struct exchange *exchange) {
    if (!loan_give_back(exchange))
        return false;
    struct loan *loan = named_loan(exchange);
    if (!borrow(exchange->job, loan))
        loan_close(loan);
    return loan->memory;
}
