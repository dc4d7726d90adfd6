/* Projects a cloud through the installed library, as test_local.py asks on standard input:
 *   call N    with the points' depths moved by N; prints a checksum of the whole body
 *   form N    the same as a multipart form
 *   hold N    the same, and keeps the result
 *   fork      a child, which prints the held results' checksums once the parent has ended
 *   close     closes the client
 *   held      prints the held results' checksums, and frees them */
#include <raymill.h>

#include <string.h>
#include <unistd.h>

enum { POINTS = 20000, MOST_HELD = 32 };

static struct raymill_result held[MOST_HELD];
static size_t held_count;

static void print_checksum(const struct raymill_result *result) {
    unsigned sum = 0;
    for (size_t i = 0; i <= result->size; i++)
        sum = 31 * sum + ((const unsigned char *)result->body)[i];
    printf("%u ", sum);
}

static void project(struct raymill_client *client, const char *part, int shift,
                    struct raymill_result *result) {
    static float points[POINTS][4];
    for (int i = 0; i < POINTS; i++) {
        int row = i / 200;
        float point[] = {(float)(i % 200) / 50 - 2, (float)row / 30 - 1, (float)(3 + shift), 1};
        memcpy(points[i], point, sizeof point);
    }
    struct raymill_array cloud = {NULL, RAYMILL_FLOAT32, 2, {POINTS, 4}, points};
    struct raymill_input input = {part, .array = &cloud};
    struct raymill_request request = {
        "POST", "/v1/rigs/rig/project", part ? "{\"outputs\": \"visible,depth,uv\"}" : NULL, &input,
        1,      .arrays = true};
    if (raymill_call(client, &request, result) == RAYMILL_OK && raymill_find(result, "depth"))
        print_checksum(result);
    else
        printf("%s", raymill_error(client));
}

static void give_up_held(void) {
    for (size_t i = 0; i < held_count; i++) {
        print_checksum(&held[i]);
        raymill_result_free(&held[i]);
    }
    held_count = 0;
}

static void fork_a_witness(void) {
    int parent_lives[2];
    if (pipe(parent_lives) || fork())
        return;
    close(parent_lives[1]);
    if (read(parent_lives[0], &(char){0}, 1) == 0)
        give_up_held();
    fflush(stdout);
    _exit(0);
}

int main(void) {
    struct raymill_client *client = raymill_open(NULL);
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        struct raymill_result result = {0};
        int shift = line[strlen(line) - 2] - '0';
        if (!strncmp(line, "call", 4) || !strncmp(line, "form", 4))
            project(client, *line == 'f' ? "points" : NULL, shift, &result);
        else if (!strncmp(line, "hold", 4))
            project(client, NULL, shift, &held[held_count++]);
        else if (!strcmp(line, "fork\n"))
            fork_a_witness();
        else if (!strcmp(line, "held\n"))
            give_up_held();
        else if (!strcmp(line, "close\n")) {
            raymill_close(client);
            client = NULL;
        }
        raymill_result_free(&result);
        puts("");
        fflush(stdout);
    }
    raymill_close(client);
    return 0;
}
