/* A request as libcurl sends it: a query, and at most one kind of body. */
#ifndef CLIENT_MESSAGE_H
#define CLIENT_MESSAGE_H

#include "client/lib/body.h"

struct message {
    char *query;
    struct curl_slist *headers;
    struct curl_slist passing[3]; /* go before those, for one attempt */
    char *json;
    struct body body;
    bool changes;        /* applying it twice may differ from applying it once */
    char request_id[32]; /* for a change, so that the log can tell what became of it */
};

bool message_build(struct raymill_client *client, const struct exchange *exchange,
                   struct message *message);
/* Gives the message to the client's handle, from its start. */
void message_attach(struct raymill_client *client, struct message *message);
void message_free(struct message *message);

#endif
