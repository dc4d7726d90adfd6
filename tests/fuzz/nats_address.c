#include "server/store/nats/address.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct rm_task task = {.host_limit = 256 * RM_MIB};
    struct nats_address address;
    const char *url = rm_format(&task, "%.*s", (int)size, size ? (const char *)data : "");
    if (url && nats_address_parse(&task, url, &address))
        for (int i = 0; i < address.server_count; i++)
            if (strchr(address.servers[i], '@'))
                abort(); /* credentials would reach libnats's messages */
    rm_task_release(&task);
    return 0;
}
