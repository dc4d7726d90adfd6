/* A request's body as a row of pieces: the library's own text, the caller's memory, and files. */
#ifndef CLIENT_BODY_H
#define CLIENT_BODY_H

#include "client/lib/internal.h"

struct piece {
    size_t size;
    char *text;         /* owned; or else */
    const void *memory; /* or else */
    const char *path;
    bool is_lent; /* it travels through shared memory instead */
};

/* {client} is an empty one. */
struct body {
    struct raymill_client *client;
    struct piece *pieces;
    size_t count, capacity;
    size_t index, position; /* of the next byte to send */
    bool was_read;          /* to its end, since body_attach; rewinding leaves this set */
    FILE *file;             /* open only while it is being sent: a series has thousands */
};

bool body_add_input(struct body *body, const struct raymill_input *input);
/* Makes it a multipart form of the parameters and the inputs. */
bool body_add_form(struct body *body, const char *boundary, const char *params,
                   const struct raymill_input *inputs, size_t count);
/* Gives it to the client's handle, from its start, and returns how much is to be sent. */
size_t body_attach(struct body *body);
void body_free(struct body *body);

#endif
