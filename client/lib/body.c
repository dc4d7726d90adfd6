#include "client/lib/body.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool add(struct body *body, struct piece piece) {
    if (body->count == body->capacity) {
        size_t capacity = 2 * body->count + 8;
        struct piece *longer = reallocarray(body->pieces, capacity, sizeof *longer);
        if (!longer) {
            free(piece.text);
            return client_out_of_memory(body->client);
        }
        body->pieces = longer;
        body->capacity = capacity;
    }
    body->pieces[body->count++] = piece;
    return true;
}

__attribute__((format(printf, 2, 3))) static bool add_text(struct body *body, const char *format,
                                                           ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return size < 0 ? client_out_of_memory(body->client)
                    : add(body, (struct piece){(size_t)size, .text = text});
}

static bool cannot_read(struct body *body, const char *path, const char *cause) {
    return client_fail(body->client, RAYMILL_LOCAL_FAULT, "cannot read %s: %s", path, cause);
}

static bool add_file(struct body *body, const char *path) {
    struct stat status;
    if (stat(path, &status) || access(path, R_OK))
        return cannot_read(body, path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return cannot_read(body, path,
                           S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a plain file");
    return add(body, (struct piece){(size_t)status.st_size, .path = path});
}

static bool add_array(struct body *body, const struct raymill_array *array) {
    char *header = malloc(NPY_HEADER_ROOM);
    if (!header)
        return client_out_of_memory(body->client);
    return add(body, (struct piece){npy_header(array, header), .text = header}) &&
           add(body, (struct piece){raymill_array_bytes(array), .memory = array->data});
}

bool body_add_input(struct body *body, const struct raymill_input *input) {
    if (input->array)
        return add_array(body, input->array);
    if (input->path)
        return add_file(body, input->path);
    return input->bytes ? add(body, (struct piece){input->size, .memory = input->bytes})
                        : client_fail(body->client, RAYMILL_LOCAL_FAULT, "an input has no content");
}

enum { NAME_ROOM = 1024 };

/* As browsers do, so that a name cannot end its quotes or its line. */
static const char *escaped(const char *name, char room[NAME_ROOM]) {
    char *end = room;
    for (*end = 0; *name && end + 4 < room + NAME_ROOM; name++)
        end += sprintf(end, strchr("\"\r\n", *name) ? "%%%02X" : "%c", *name);
    return room;
}

#define PART "--%s\r\nContent-Disposition: form-data; name="

bool body_add_form(struct body *body, const char *boundary, const char *params,
                   const struct raymill_input *inputs, size_t count) {
    if (!add_text(body, PART "\"params\"\r\n\r\n%s", boundary, params))
        return false;
    for (const struct raymill_input *input = inputs; input < inputs + count; input++) {
        char name[NAME_ROOM], filename[NAME_ROOM];
        if (!input->name)
            return client_fail(body->client, RAYMILL_LOCAL_FAULT,
                               "with several inputs, each needs the name of its part");
        if (!add_text(body, "\r\n" PART "\"%s\"; filename=\"%s\"\r\n\r\n", boundary,
                      escaped(input->name, name),
                      escaped(input->path ? basename(input->path) : input->name, filename)) ||
            !body_add_input(body, input))
            return false;
    }
    return add_text(body, "\r\n--%s--\r\n", boundary);
}

static void go_to_piece(struct body *body, size_t index) {
    if (body->file)
        fclose(body->file);
    body->file = NULL;
    body->position = 0;
    while (index < body->count && (body->pieces[index].is_lent || !body->pieces[index].size))
        index++;
    body->index = index;
    body->was_read |= index == body->count;
}

/* libcurl only ever rewinds. */
static int rewind_body(void *body, curl_off_t offset, int origin) {
    if (origin != SEEK_SET || offset != 0)
        return CURL_SEEKFUNC_CANTSEEK;
    go_to_piece(body, 0);
    return CURL_SEEKFUNC_OK;
}

static bool read_file(struct body *body, const char *path, char *to, size_t size) {
    if (!body->file && !(body->file = fopen(path, "rbe")))
        return cannot_read(body, path, strerror(errno));
    return fread(to, 1, size, body->file) == size ||
           cannot_read(body, path, ferror(body->file) ? strerror(errno) : "it shrank meanwhile");
}

static size_t read_body(char *to, size_t one, size_t room, void *user) {
    struct body *body = user;
    size_t filled = 0;
    while (filled < one * room && body->index < body->count) {
        const struct piece *piece = &body->pieces[body->index];
        size_t size = MIN(one * room - filled, piece->size - body->position);
        const char *from = piece->text ? piece->text : piece->memory;
        if (from)
            memcpy(to + filled, from + body->position, size);
        else if (!read_file(body, piece->path, to + filled, size))
            return CURL_READFUNC_ABORT;
        filled += size;
        if ((body->position += size) == piece->size)
            go_to_piece(body, body->index + 1);
    }
    return filled;
}

size_t body_attach(struct body *body) {
    CURL *curl = body->client->curl;
    size_t size = 0;
    for (size_t i = 0; i < body->count; i++)
        size += body->pieces[i].is_lent ? 0 : body->pieces[i].size;
    body->was_read = false;
    go_to_piece(body, 0);
    if (!body->count)
        return 0;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, body);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, body);
    return size;
}

void body_free(struct body *body) {
    go_to_piece(body, body->count);
    for (size_t i = 0; i < body->count; i++)
        free(body->pieces[i].text);
    free(body->pieces);
}
