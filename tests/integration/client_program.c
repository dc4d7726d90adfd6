/* Uses the installed library as a program would, and prints what test_client_library.py checks. */
#include <raymill.h>

#include <stdint.h>

enum { SIDE = 10 };

static const struct raymill_request render = {
    .method = "POST",
    .path = "/v1/volumes/c-cube/drr",
    .params = "{\"width\": 3, \"height\": 3, \"views\": [{\"parallel\": {\"pixel\": 1}}], "
              "\"quantity\": \"attenuation\", \"mu_water\": 0.5}",
    .arrays = true,
};

static void report(const char *step, const struct raymill_client *client,
                   enum raymill_status status, struct raymill_result *result) {
    const struct raymill_array *image = raymill_find(result, "image");
    printf("%s|%d|%ld|", step, (int)status, result->http_status);
    if (image && image->dtype == RAYMILL_FLOAT32 && raymill_array_bytes(image) == 36)
        printf("%.4f\n", ((const float *)image->data)[4]);
    else
        puts(raymill_error(client));
    raymill_result_free(result);
}

static void call(const char *step, struct raymill_client *client, struct raymill_request request) {
    struct raymill_result result;
    report(step, client, raymill_call(client, &request, &result), &result);
}

int main(void) {
    struct raymill_client *client =
        raymill_open(&(struct raymill_options){.compression = RAYMILL_COMPRESS});
    if (!client)
        return 1;
    static const int16_t water[SIDE][SIDE][SIDE];
    struct raymill_array cube = {NULL, RAYMILL_INT16, 3, {SIDE, SIDE, SIDE}, water};
    struct raymill_request put = {"PUT", "/v1/volumes/c-cube", "{\"spacing\": [2, 2, 2]}",
                                  &(struct raymill_input){.array = &cube}, .input_count = 1};
    call("raw", client, put);
    put.inputs = &(struct raymill_input){"volume", .array = &cube};
    call("form", client, put);
    put.inputs = &(struct raymill_input){.path = "missing.nii"};
    call("missing", client, put);
    call("direct", client, render);

    char job[RAYMILL_JOB_ID_SIZE];
    struct raymill_result result;
    raymill_submit(client, &render, job);
    report("queued", client, raymill_wait(client, job, &render, &result), &result);
    raymill_cancel(client, job);
    report("dropped", client, raymill_wait(client, job, &render, &result), &result);

    call("typo", client, (struct raymill_request){"POST", render.path, .params = "{\"widht\": 3}"});
    call("header", client,
         (struct raymill_request){"GET", "/v1/info", .idempotency_key = "a\r\nb"});
    call("delete", client, (struct raymill_request){"DELETE", .path = put.path});
    raymill_close(client);
    return 0;
}
