#include "server/base/problem.h"

#include "api/core/params.h"
#include "api/core/text.h"

#include <microhttpd.h>

/* The codes are stored with failed jobs, and clients may match on them. */
static const struct {
    int status;
    const char *code;
} problems[] = {
    [RM_OK] = {200, "ok"},
    [RM_MALFORMED] = {400, "malformed"},
    [RM_UNAUTHORIZED] = {401, "unauthorized"},
    [RM_FORBIDDEN] = {403, "forbidden"},
    [RM_NOT_FOUND] = {404, "not_found"},
    [RM_WRONG_METHOD] = {405, "wrong_method"},
    [RM_CONFLICT] = {409, "conflict"},
    [RM_TOO_LARGE] = {413, "too_large"},
    [RM_UNKNOWN_FORMAT] = {415, "unknown_format"},
    [RM_INVALID] = {422, "invalid"},
    [RM_BUSY] = {429, "busy"},
    [RM_UNAVAILABLE] = {503, "unavailable"},
    [RM_FULL] = {507, "full"},
    [RM_CANCELLED] = {409, "cancelled"},
    [RM_TIMED_OUT] = {504, "timed_out"},
    [RM_DEVICE_FAULT] = {503, "device_fault"},
    /* Not 503, since it lasts until a restart. */
    [RM_TURNED_OFF] = {501, "turned_off"},
    [RM_DAMAGED] = {500, "damaged"},
    /* Not 503, which clients repeat by themselves. */
    [RM_OUTCOME_UNKNOWN] = {502, "outcome_unknown"},
    [RM_UNMET_CONDITION] = {412, "precondition_failed"},
    [RM_STALE] = {503, "unavailable"},
    [RM_INTERNAL] = {500, "internal"},
};

int problem_status(enum rm_cause cause) {
    return problems[cause].status;
}

static json_t *describe(const struct rm_error *error, int status, const char *code) {
    return json_pack("{s:s, s:s, s:i, s:s, s:o, s:o*}", "type", "about:blank", "title",
                     MHD_get_reason_phrase_for((unsigned)status), "status", status, "code", code,
                     "detail", api_json_text(error->detail), "param",
                     error->param[0] ? api_json_text(error->param) : NULL);
}

json_t *problem_of(const struct rm_error *error) {
    return describe(error, problems[error->cause].status, problems[error->cause].code);
}

json_t *problem_of_range(const struct rm_error *error) {
    return describe(error, 416, "range_not_satisfiable");
}

void problem_restore(const json_t *problem, struct rm_error *error) {
    enum rm_cause cause = RM_MALFORMED;
    while (cause < RM_INTERNAL && !api_is(problem, "code", problems[cause].code))
        cause++;
    const char *detail = api_string(problem, "detail");
    rm_error_set(error, cause, api_string(problem, "param"), "%s", detail ? detail : "");
}
