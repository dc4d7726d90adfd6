/* Memory that a local caller lends to its connection; docs/local.md has the protocol. Only that
 * connection's requests can name it, they come one at a time, and no job that outlasts its request
 * touches it. So it needs no lock, and it goes when the connection does. */
#ifndef SERVER_LOANS_H
#define SERVER_LOANS_H

#include "compute/runtime/lent.h"
#include "server/queue/job.h"

enum { MAX_LOANS = 32 };

struct loan {
    struct rm_lent *memory; /* NULL for a free number */
    unsigned devices;       /* the bit of the one that it is on; 0 on the host */
    struct tenant *tenant;
    size_t charged;
};

struct exchange;

extern const struct api_param loan_params[];
/* The routes. */
bool loan_take(struct exchange *exchange);
bool loan_give_back(struct exchange *exchange);

/* Accepts one that is free. */
void loan_close(struct loan *loan);
/* What all loans count towards --shared-memory. */
size_t loans_bytes(void);

#endif
