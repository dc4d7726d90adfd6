#include "client/lib/local.h"

#include <stdlib.h>
#include <string.h>

enum { UPLOAD = 0, FIRST_ANSWER = 1, COPIED_ANSWER = LOCAL_BLOCKS - 1 }; /* the blocks' numbers */
enum { MOST_SPLICES = 256, ALIGNMENT = 256 };
/* Bytes. Less is quicker through the socket. */
#define SMALLEST_SHARED (32 << 10)
/* Less of an answer is copied out of its block, which is then free again. */
#define SMALLEST_HELD (256 << 10)
/* More is seldom sent twice, so its block would only be in the way. */
#define LARGEST_UPLOAD (256 << 20)
#define LARGEST_BLOCK (1 << 30)

void local_forget(struct local *local) {
    for (size_t i = 0; i < LOCAL_BLOCKS; i++) {
        block_take_back(local->blocks[i]);
        local->blocks[i] = NULL;
    }
    local->socket = local->new_socket = -1;
    local->largest = LARGEST_BLOCK;
    local->is_stale = local->is_named;
}

struct loan {
    const struct local *local;
    int descriptor;
    bool is_asked;
};

/* The descriptor goes at the end of the interim answer. */
static size_t on_header(char *line, size_t one, size_t count, void *user) {
    static const char go_on[] = "HTTP/1.1 100";
    struct loan *loan = user;
    size_t size = one * count;
    if (size >= strlen(go_on) && !memcmp(line, go_on, strlen(go_on)))
        loan->is_asked = true;
    if (!loan->is_asked || size > strlen("\r\n"))
        return size;
    loan->is_asked = false;
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } control = {.room = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &loan->descriptor, sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(loan->local->socket, &message, MSG_NOSIGNAL) == 1 ? size : 0;
}

static size_t discard(char *data, size_t one, size_t count, void *user) {
    (void)data, (void)user;
    return one * count;
}

static bool is_accepted(struct raymill_client *client, size_t number, const struct block *block) {
    CURL *curl = client->curl;
    struct loan loan = {&client->local, .descriptor = block->descriptor};
    char url[512], authorization[1024];
    snprintf(url, sizeof url, "%s/v1/memory/%zu?size=%zu", client->base, number, block->size);
    snprintf(authorization, sizeof authorization, "Authorization: Bearer %s",
             client->options.token);
    struct curl_slist headers = {authorization, NULL};
    client_configure(client, "PUT", url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, *client->options.token ? &headers : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &loan);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    long status = 0;
    if (curl_easy_perform(curl) == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status == 204 && client->local.socket >= 0;
}

/* Replaces the block of that number. */
static struct block *lend(struct raymill_client *client, size_t number, size_t size) {
    struct local *local = &client->local;
    if (local->socket < 0 || size > local->largest)
        return NULL;
    block_take_back(local->blocks[number]);
    local->blocks[number] = NULL;
    struct block *block = block_new(size);
    if (block && is_accepted(client, number, block))
        return local->blocks[number] = block;
    block_take_back(block);
    local->largest = size / 2;
    return NULL;
}

/* Gives the number of the block that `local->answer` then holds, if any. */
static size_t hold_for_answer(struct raymill_client *client) {
    struct local *local = &client->local;
    size_t size = local->answer_size, spare = 0;
    for (size_t number = FIRST_ANSWER; number < LOCAL_BLOCKS; number++) {
        struct block *block = local->blocks[number];
        if (block && block->size >= size && block->size / 8 <= MAX(size, SMALLEST_HELD) &&
            block_hold(block)) {
            local->answer = block;
            return number;
        }
        if (!spare && !(block && block_is_held(block)))
            spare = number;
    }
    struct block *block = spare ? lend(client, spare, size) : NULL;
    local->answer = block && block_hold(block) ? block : NULL;
    return spare;
}

static size_t aligned(size_t size) {
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* Marks the pieces to lend, as far as `room` goes, and gives their size. */
static size_t choose_pieces(struct body *body, size_t room) {
    size_t size = 0, count = 0;
    for (struct piece *piece = body->pieces; piece < body->pieces + body->count; piece++) {
        piece->is_lent = piece->memory && piece->size >= SMALLEST_SHARED &&
                         piece->size <= room - size && count < MOST_SPLICES;
        size += piece->is_lent ? aligned(piece->size) : 0;
        count += piece->is_lent;
    }
    return size;
}

static void splice_out(const struct body *body, const struct block *block, char *header) {
    const char *joint = "Raymill-Splices: ";
    size_t position = 0, offset = 0;
    for (const struct piece *piece = body->pieces; piece < body->pieces + body->count; piece++) {
        if (!piece->is_lent) {
            position += piece->size;
            continue;
        }
        memcpy(block->address + offset, piece->memory, piece->size);
        header += sprintf(header, "%s%zu:%d:%zu:%zu", joint, position, UPLOAD, offset, piece->size);
        offset += aligned(piece->size);
        joint = ",";
    }
}

void local_prepare(struct raymill_client *client, struct message *message, bool for_answer) {
    struct local *local = &client->local;
    _Static_assert(sizeof local->splices >= 64 * MOST_SPLICES, "there is room for every splice");
    local->is_named = local->is_stale = false;
    local->splices[0] = local->offer[0] = 0;
    size_t size = choose_pieces(&message->body, LARGEST_UPLOAD);
    if (size && (!local->blocks[UPLOAD] || local->blocks[UPLOAD]->size < size))
        lend(client, UPLOAD, size);
    /* This may find the connection gone, and the upload's block with it. */
    size_t number = for_answer && local->answer_size ? hold_for_answer(client) : 0;
    if (local->answer)
        snprintf(local->offer, sizeof local->offer, "Raymill-Answer-Memory: %zu", number);
    const struct block *upload = local->blocks[UPLOAD];
    if (choose_pieces(&message->body, upload ? upload->size : 0) && upload)
        splice_out(&message->body, upload, local->splices);
    local->is_named = local->splices[0] || local->offer[0];
}

struct splice {
    size_t position, offset, size;
};

/* Gives their number, or 0 if the header is wrong. */
static size_t read_splices(const char *text, size_t body_size, size_t block_size,
                           struct splice splices[MOST_SPLICES]) {
    for (size_t count = 0, least = 0; count < MOST_SPLICES; count++) {
        size_t fields[4];
        char *end;
        for (size_t i = 0; i < 4; i++, text = end + 1) {
            fields[i] = strtoull(text, &end, 10);
            if (end == text || (i < 3 && *end != ':'))
                return 0;
        }
        struct splice splice = splices[count] = (struct splice){fields[0], fields[2], fields[3]};
        if (splice.position < least || splice.position > body_size || splice.offset > block_size ||
            splice.size > block_size - splice.offset)
            return 0;
        least = splice.position;
        if (*end != ',')
            return *end ? 0 : count + 1;
    }
    return 0;
}

static char *copy_whole(const struct raymill_result *result, const struct block *block,
                        const struct splice *splices, size_t count, size_t size) {
    char *whole = malloc(size + 1), *end = whole;
    const char *rest = result->body ? result->body : "";
    size_t taken = 0;
    for (size_t i = 0; whole && i < count; taken = splices[i++].position) {
        end = mempcpy(end, rest + taken, splices[i].position - taken);
        end = mempcpy(end, block->address + splices[i].offset, splices[i].size);
    }
    if (whole)
        memcpy(end, rest + taken, result->size - taken);
    return whole;
}

/* If the block holds the body's end in order from its own start, the rest is put before it. */
static bool splice_in(struct raymill_client *client, const char *header,
                      struct raymill_result *result) {
    struct local *local = &client->local;
    const struct block *block = local->answer;
    struct splice splices[MOST_SPLICES];
    size_t count = block ? read_splices(header, result->size, block->size, splices) : 0, lent = 0;
    if (!count)
        return client_fail(client, RAYMILL_SERVER_FAULT, "the answer's splices are not valid");
    bool in_place = block != local->blocks[COPIED_ANSWER] && result->size <= BLOCK_MARGIN;
    local->answer_size = 0;
    for (size_t i = 0; i < count; lent += splices[i++].size) {
        in_place &= splices[i].position == result->size && splices[i].offset == lent;
        local->answer_size = MAX(local->answer_size, splices[i].offset + splices[i].size);
    }
    in_place &= lent >= SMALLEST_HELD;
    size_t size = result->size + lent;
    char *whole =
        in_place ? block->address - result->size : copy_whole(result, block, splices, count, size);
    if (!whole)
        return client_out_of_memory(client);
    if (in_place && result->size)
        memcpy(whole, result->body, result->size);
    if (in_place)
        local->answer = NULL; /* the result holds it now */
    free(result->body);
    whole[size] = 0;
    result->body = whole;
    result->size = size;
    result->wire_size += lent;
    return true;
}

bool local_finish(struct raymill_client *client, const char *splices,
                  struct raymill_result *result) {
    struct local *local = &client->local;
    size_t unspliced = result->size;
    bool done = !splices || splice_in(client, splices, result);
    /* What came through the socket would fit the next time. */
    if (result->body && unspliced >= SMALLEST_SHARED)
        local->answer_size = result->size + (splices ? MOST_SPLICES * ALIGNMENT : 0);
    if (local->answer)
        block_release(local->answer->address);
    local->answer = NULL;
    return done;
}
