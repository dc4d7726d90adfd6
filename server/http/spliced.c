#include "server/http/spliced.h"

#include "api/formats/bytes/reader.h"
#include "compute/runtime/cores.h"
#include "server/http/loans.h"

#include <string.h>

#define SPLICES "Raymill-Splices"
#define ANSWER_MEMORY "Raymill-Answer-Memory"
enum { MAX_SPLICES = 256, SPLICE_TEXT = 64 };
/* Smaller pieces of an answer are quicker through the socket. */
#define SMALLEST_MOVED (16 << 10)
#define COPY_RUN_BYTES RM_MIB

static struct rm_bytes header_text(const struct exchange *exchange, const char *name) {
    const char *text = exchange_header(exchange, name);
    return (struct rm_bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

static const struct loan *find_loan(struct exchange *exchange, const char *header, size_t number) {
    struct job *job = exchange->job;
    const struct loan *loans = connection_loans(exchange->connection);
    if (loans && number < MAX_LOANS && loans[number].memory) {
        job->preferred_devices |= loans[number].devices;
        return &loans[number];
    }
    rm_fail_param(&job->api.task, header, "no memory %zu has been lent on this connection", number);
    return NULL;
}

/* `least` is the position of the splice before. */
static bool read_splice(struct exchange *exchange, struct rm_bytes text, size_t least, size_t most,
                        struct api_splice *splice) {
    struct rm_task *task = &exchange->job->api.task;
    size_t number, offset, size, *fields[] = {&splice->position, &number, &offset, &size};
    struct rm_bytes word;
    for (size_t i = 0; i < RM_COUNT(fields); i++)
        if (!text_word(&text, ":", &word) || !text_count(word, fields[i]) ||
            (i + 1 == RM_COUNT(fields) && text.size))
            return rm_fail_param(task, SPLICES, "a splice is POSITION:MEMORY:OFFSET:LENGTH");
    const struct loan *loan = find_loan(exchange, SPLICES, number);
    if (!loan)
        return false;
    if (offset > loan->memory->size || size > loan->memory->size - offset)
        return rm_fail_param(task, SPLICES, "%zu bytes at %zu overrun memory %zu, which has %zu",
                             size, offset, number, loan->memory->size);
    splice->bytes = (struct rm_bytes){loan->memory->address + offset, size};
    return (splice->position >= least && splice->position <= most) ||
           rm_fail_param(task, SPLICES, "positions must not fall, nor pass the body's %zu bytes",
                         most);
}

static bool read_splices(struct exchange *exchange, struct api_request *request) {
    struct rm_task *task = &exchange->job->api.task;
    struct rm_bytes rest = header_text(exchange, SPLICES), text;
    struct api_splice *items = NULL;
    size_t count = 0, capacity = 0;
    for (; text_word(&rest, ", ", &text); count++) {
        if (count == MAX_SPLICES)
            return rm_fail_param(task, SPLICES, "a request takes at most %d splices", MAX_SPLICES);
        if (!(items = api_with_room(task, items, count, &capacity, sizeof *items)) ||
            !read_splice(exchange, text, count ? items[count - 1].position : 0, request->body.size,
                         &items[count]))
            return false;
        exchange->received += items[count].bytes.size;
    }
    request->splices = (struct api_splices){items, count};
    return true;
}

static bool read_room(struct exchange *exchange) {
    struct api_job *api = &exchange->job->api;
    struct rm_bytes text = header_text(exchange, ANSWER_MEMORY);
    if (!text.data || exchange_header(exchange, "Range") || !strcmp(exchange->method, "HEAD"))
        return true;
    if (!text_count(text, &exchange->answer_memory))
        return rm_fail_param(&api->task, ANSWER_MEMORY, ANSWER_MEMORY " must be a memory's number");
    const struct loan *loan = find_loan(exchange, ANSWER_MEMORY, exchange->answer_memory);
    if (loan)
        api->room = (struct api_room){loan->memory->address, .size = loan->memory->size};
    return loan;
}

bool spliced_read_request(struct exchange *exchange, struct api_request *request) {
    /* The routes that lend and take back memory must not have any in use. */
    bool lends = exchange->route && exchange->route->answer_connection;
    return lends || (read_splices(exchange, request) && read_room(exchange));
}

void spliced_check_job(struct exchange *exchange) {
    const struct loan *loans = connection_loans(exchange->connection);
    for (size_t i = 0; loans && i < MAX_LOANS; i++)
        rm_lent_check(&exchange->job->api.task, loans[i].memory);
}

/* A header stays, so that a client can put it before the rest. A GPU takes only the arrays of a
 * result, which follow their header as a piece each. */
static bool is_worth_moving(const struct api_job *api, size_t piece) {
    if (!rm_is_on_device(api->room.address))
        return (piece > 0 || api->body.count == 1) && api->body.items[piece].size >= SMALLEST_MOVED;
    return piece > 0 && api->format == API_SAFETENSORS && api->result.count &&
           !api_is(api->params, "pack", "delta");
}

struct joining {
    const struct api_pieces *pieces;
    uint8_t *whole;
};

static bool join_run(void *context, size_t run, void *scratch) {
    (void)scratch;
    const struct joining *joining = context;
    size_t first = run * COPY_RUN_BYTES,
           end = RM_MIN(first + COPY_RUN_BYTES, joining->pieces->size);
    const struct rm_bytes *piece = joining->pieces->items;
    for (size_t start = 0; start < end; start += piece++->size) {
        size_t from = RM_MAX(start, first), to = RM_MIN(start + piece->size, end);
        if (from < to)
            memcpy(joining->whole + from, piece->data + (from - start), to - from);
    }
    return true;
}

/* A file such as a GeoTIFF has hundreds of pieces, and its caller needs them as one. */
static struct api_pieces joined_in_room(struct api_job *api, struct rm_bytes *whole) {
    struct joining joining = {&api->body, NULL};
    size_t size = api->body.size;
    if (api->format == API_SAFETENSORS || rm_is_on_device(api->room.address) ||
        size < SMALLEST_MOVED || !(joining.whole = api_take_room(&api->room, size)) ||
        !rm_share_items((size + COPY_RUN_BYTES - 1) / COPY_RUN_BYTES, 0, join_run, &joining))
        return api->body;
    *whole = (struct rm_bytes){joining.whole, size};
    return (struct api_pieces){.items = whole, .count = 1, .size = size};
}

bool spliced_write_answer(struct exchange *exchange, struct api_pieces *rest, const char **header) {
    struct api_job *api = &exchange->job->api;
    struct rm_task *task = &api->task;
    struct api_room *room = &api->room;
    struct api_pieces body = joined_in_room(api, &(struct rm_bytes){0});
    size_t most = RM_MIN(body.count, API_MAX_ROOM_PIECES);
    char *text = rm_alloc(task, most + 1, SPLICE_TEXT), *end = text;
    for (size_t i = 0; rm_ok(task) && i < body.count; i++) {
        struct rm_bytes piece = body.items[i];
        size_t offset = (uintptr_t)piece.data - (uintptr_t)room->address;
        uint8_t *place;
        if (offset >= room->size && is_worth_moving(api, i) &&
            (place = api_take_room(room, piece.size)) &&
            rm_move(task, place, piece.data, piece.size))
            offset = (size_t)(place - room->address);
        if (offset < room->size)
            end += snprintf(end, SPLICE_TEXT, "%s%zu:%zu:%zu:%zu", end > text ? "," : "",
                            rest->size, exchange->answer_memory, offset, piece.size);
        else
            api_pieces_add(task, rest, piece.data, piece.size);
    }
    *header = end > text ? text : NULL;
    return rm_ok(task);
}
