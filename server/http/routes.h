/* The server's own routes: health, information, metrics, jobs and the console. */
#ifndef SERVER_ROUTES_H
#define SERVER_ROUTES_H

#include "server/queue/job.h"

struct exchange;

struct route {
    const char *label, *method, *path;
    bool (*answer)(struct job *reply);
    bool open;       /* needs no token, and is answered under any load */
    bool admin;      /* needs an admin token */
    bool metrics;    /* a metrics-only token will do */
    bool takes_body; /* of any size that a result can have, as the one file of the reply */
    const struct api_param *params;                       /* NULL ignores the query */
    bool (*answer_connection)(struct exchange *exchange); /* instead of `answer` */
};

/* Sets reply->api.id. NULL if there is none; `allowed` then lists the path's other methods. */
const struct route *route_find(struct job *reply, const char *method, const char *path,
                               char allowed[64]);

void routes_set_ready(bool ready);

#endif
