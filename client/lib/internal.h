/* What the library's files share. Only names that start with raymill_ are exported. */
#ifndef CLIENT_INTERNAL_H
#define CLIENT_INTERNAL_H

#include "client/include/raymill.h"

#include <curl/curl.h>
#include <jansson.h>
#include <stdint.h>
#include <sys/param.h>

struct conditions {
    const char *if_match, *if_none_match;
};

enum { LOCAL_BLOCKS = 10 };

/* local.c's. */
struct local {
    bool is_wanted;
    int new_socket; /* a TCP socket that has carried nothing yet, or -1 */
    int socket;     /* of libcurl's connection, if that is a Unix socket; else -1 */
    struct block *blocks[LOCAL_BLOCKS];
    size_t largest;     /* that is worth offering */
    size_t answer_size; /* of the last large one */
    /* Of the attempt under way. */
    char splices[16 << 10], offer[48]; /* header lines, or empty */
    struct block *answer;
    bool is_named; /* its headers name blocks */
    bool is_stale; /* and their connection has ended */
};

struct raymill_client {
    struct raymill_options options; /* its strings are owned */
    const char *base;               /* of every URL */
    const char *socket_path;        /* of unix:PATH, or NULL */
    CURL *curl;
    struct local local;
    bool loopback, compress;
    enum raymill_status status;
    char error[1024];
    char timing[256]; /* the last answer's Server-Timing */
    char etag[256], request_id[129];
    struct conditions conditions; /* for the next call */
};

/* Resets the handle to what every request has. It keeps its connection. */
void client_configure(struct raymill_client *client, const char *method, const char *url);
/* Starts a call that may have conditions, and takes them. */
struct conditions client_begin(struct raymill_client *client);

/* Keeps a call's first failure, on one line, and gives false. */
bool client_fail(struct raymill_client *client, enum raymill_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool client_out_of_memory(struct raymill_client *client);
/* False, with the call failed, if the user cancels. */
bool client_report(struct raymill_client *client, enum raymill_stage stage, double fraction);

struct exchange {
    const struct raymill_request *request;
    struct conditions conditions;
    bool background; /* asks for 202 */
    bool silent;     /* no progress, and no cancelling: the library's own small requests */
};

/* One request with its retries. It fills all of the result but its arrays. */
bool exchange_run(struct raymill_client *client, struct exchange exchange,
                  struct raymill_result *result);

enum { NPY_HEADER_ROOM = 256 };
/* Returns its length. */
size_t npy_header(const struct raymill_array *array, char header[NPY_HEADER_ROOM]);
/* Fills the result's arrays and summary from its safetensors body, which it unpacks in place. */
bool read_arrays(struct raymill_client *client, struct raymill_result *result);
/* Undoes pack=delta on `count` values of `width` bytes. False when memory runs out. */
bool unpack_delta(void *values, size_t count, size_t width, size_t stride);

#endif
