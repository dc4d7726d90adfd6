#include "api/core/request.h"

#include "api/core/export.h"
#include "api/core/limits.h"
#include "api/core/registry.h"
#include "api/core/text.h"
#include "api/formats/bytes/json_matrices.h"
#include "api/formats/bytes/json_reader.h"
#include "api/formats/bytes/multipart.h"
#include "api/formats/bytes/reader.h"
#include "api/formats/registry.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Less is quicker to copy, and may be looked at on the host. */
#define SMALLEST_IN_PLACE (64 << 10)

static bool set_param(struct rm_task *task, json_t *given, const char *key, json_t *value) {
    if (json_object_get(given, key)) {
        json_decref(value);
        return rm_fail_param(task, key, "'%.80s' is given twice; give it once", key);
    }
    return json_object_set_new(given, key, value) == 0 ||
           rm_fail(task, RM_MALFORMED, "the parameter '%.80s' is not UTF-8 text", key);
}

/* What parses as JSON is JSON, and anything else is a string. */
static bool set_param_from_text(struct rm_task *task, json_t *given, const char *key,
                                struct rm_bytes text) {
    if (!api_check_json_limits(task, text))
        return false;
    const char *characters = (const char *)text.data;
    json_error_t error;
    json_t *value = json_read(characters, text.size, &error);
    if (!value && text.size && (*characters == '{' || *characters == '['))
        return rm_fail_param(task, key, "'%.80s' is not valid JSON: %s", key, error.text);
    return set_param(task, given, key, value ? value : json_stringn(characters, text.size));
}

static const struct api_param *find_param(const struct api_param *const *tables, const char *name) {
    const struct api_param *row = NULL;
    for (; !row && *tables; tables++)
        row = api_find_param(*tables, name);
    return row;
}

/* Where a string is due, a name such as 1.10 or true must stay as it was typed. */
static bool stays_text(const struct api_param *row, const char *value) {
    return row && row->type == API_STRING && api_is_name(value) && strcmp(value, "null") != 0;
}

static bool set_params_from_query(struct rm_task *task, json_t *given,
                                  const struct api_request *request,
                                  const struct api_param *const *tables) {
    for (size_t i = 0; rm_ok(task) && i < request->query_count; i++) {
        const char *key = request->query[i].key, *value = request->query[i].value;
        if (value && stays_text(find_param(tables, key), value))
            set_param(task, given, key, json_string(value));
        else if (value)
            set_param_from_text(task, given, key,
                                (struct rm_bytes){(const uint8_t *)value, strlen(value)});
        else if (*key)
            set_param(task, given, key, json_true());
    }
    return rm_ok(task);
}

static struct rm_bytes without_leading_blanks(struct rm_bytes text) {
    size_t start = bytes_start_with(text, "\xEF\xBB\xBF", 3) ? 3 : 0;
    while (start < text.size && text.data[start] && strchr(" \t\r\n", text.data[start]))
        start++;
    return (struct rm_bytes){text.data + start, text.size - start};
}

static bool set_params_from_json(struct rm_task *task, json_t *given, struct rm_bytes text,
                                 const char *what) {
    size_t mark = bytes_start_with(text, "\xEF\xBB\xBF", 3) ? 3 : 0;
    if (!api_check_json_limits(task, text))
        return false;
    json_error_t error;
    json_t *object = json_read((const char *)text.data + mark, text.size - mark, &error);
    if (!object && json_error_code(&error) == json_error_duplicate_key)
        return rm_fail(task, RM_INVALID, "a parameter is given twice in %s: %s", what, error.text);
    if (!object)
        return rm_fail(task, RM_MALFORMED, "%s is not valid JSON: %s, at line %d, column %d", what,
                       error.text, error.line, error.column);
    if (!json_is_object(object))
        rm_fail(task, RM_MALFORMED, "%s must be a JSON object of parameters", what);
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        set_param(task, given, key, json_incref(value));
    }
    json_decref(object);
    return rm_ok(task);
}

static bool has_control_bytes(struct rm_bytes text) {
    for (size_t i = 0; i < RM_MIN(text.size, API_MAX_JSON_BYTES); i++)
        if (text.data[i] < ' ' && text.data[i] != '\t' && text.data[i] != '\n' &&
            text.data[i] != '\r')
            return true;
    return false;
}

static bool opens_an_object(struct rm_bytes body) {
    struct rm_bytes text = without_leading_blanks(body);
    if (!bytes_start_with(text, "{", 1))
        return false;
    text = without_leading_blanks((struct rm_bytes){text.data + 1, text.size - 1});
    return bytes_start_with(text, "\"", 1) || bytes_start_with(text, "}", 1);
}

static bool has_type(const struct api_request *request, const char *type) {
    return request->content_type && !strncasecmp(request->content_type, type, strlen(type));
}

/* A binary file may start with a brace, or be sent with a JSON media type, so control bytes rule
 * JSON out. Any other such body is parsed as JSON, and gets the parser's message if it is not
 * valid. */
static bool is_meant_as_json(const struct api_request *request, struct rm_bytes body) {
    return (has_type(request, "application/json") || opens_an_object(body)) &&
           !has_control_bytes(body);
}

static bool keep_file(struct api_job *job, struct api_file file) {
    job->files = rm_alloc(&job->task, 1, sizeof *job->files);
    if (!job->files)
        return false;
    job->files[job->file_count++] = file;
    return true;
}

/* Gives a file, which is at `start` in the body, the bytes that were lent for it. */
static bool complete_file(struct api_job *job, struct api_splices splices, size_t start,
                          struct api_file *file) {
    const char *in_place = job->operation->in_place;
    if (!in_place || strcmp(file->name, in_place) != 0 || splices.count != 1 ||
        splices.items->position != start + file->bytes.size ||
        splices.items->bytes.size < SMALLEST_IN_PLACE)
        return api_splice_in(&job->task, splices, start, &file->bytes);
    file->lent = splices.items->bytes;
    return true;
}

static bool read_plain_body(struct api_job *job, const struct api_request *request, json_t *given) {
    const struct api_input *input = job->operation->inputs;
    bool may_be_file = input && input->name && !input->part_only;
    bool is_file = may_be_file && (json_object_get(given, "layout") ||
                                   has_type(request, "application/octet-stream"));
    struct api_file body = {is_file ? input->name : "", "", .bytes = request->body};
    if (!complete_file(job, request->splices, 0, &body))
        return false;
    job->importing = job->operation->access == API_CREATE && api_is_export(body.bytes);
    if (!job->importing && !is_file && (!may_be_file || is_meant_as_json(request, body.bytes)))
        return set_params_from_json(&job->task, given, body.bytes, "the body");
    body.name = job->importing ? "export" : input->name;
    return keep_file(job, body);
}

static const struct api_input *input_for(const struct api_operation *operation, const char *part) {
    for (const struct api_input *input = operation->inputs; input && input->name; input++) {
        size_t length = strlen(input->name);
        if (!strncmp(part, input->name, length) &&
            (!part[length] ||
             (input->suffixed && part[length] == '.' && api_is_name(part + length + 1))))
            return input;
    }
    return NULL;
}

bool api_align(struct rm_task *task, struct rm_bytes *bytes) {
    if ((uintptr_t)bytes->data % 16 == 0)
        return rm_ok(task);
    uint8_t *copy = rm_alloc(task, bytes->size, 1);
    if (!copy)
        return false;
    for (size_t done = 0; done < bytes->size; done += 8 * RM_MIB) {
        size_t length = RM_MIN(8 * RM_MIB, bytes->size - done);
        memcpy(copy + done, bytes->data + done, length);
        rm_release_pages(copy + done, length);
        rm_release_pages(bytes->data + done, length);
    }
    bytes->data = copy;
    return true;
}

static bool is_parameter(const struct api_job *job, const struct api_file *part) {
    return find_param(api_param_tables(job->operation), part->name) ||
           !strcmp(part->name, "params");
}

/* A part that is no input may be one parameter, as curl -F width=512 sends it. */
static bool take_part(struct api_job *job, json_t *given, const struct api_file *part) {
    if (!strcmp(part->name, "params"))
        return set_params_from_json(&job->task, given, part->bytes, "the part 'params'");
    if (is_parameter(job, part))
        return set_param_from_text(&job->task, given, part->name,
                                   without_leading_blanks(part->bytes));
    if (!*part->filename && part->bytes.size < 256)
        return set_param_from_text(&job->task, given, part->name, part->bytes);
    struct api_suggestion suggestion = {.word = part->name};
    api_suggest(&suggestion, "params");
    for (const struct api_input *input = job->operation->inputs; input && input->name; input++)
        api_suggest(&suggestion, input->name);
    return rm_fail_param(&job->task, part->name, "'%.80s' is an unknown part; did you mean '%s'?",
                         part->name, suggestion.best);
}

static bool read_parts(struct api_job *job, const struct api_request *request, json_t *given) {
    struct rm_task *task = &job->task;
    size_t count = 0, text_bytes = 0;
    multipart_read(task, request->content_type, request->body, &job->files, &count);
    struct api_splices rest = request->splices;
    for (size_t i = 0; rm_ok(task) && i < count; i++) {
        struct api_file part = job->files[i];
        size_t start = (size_t)(part.bytes.data - request->body.data);
        if (!complete_file(job, api_splices_within(&rest, start, part.bytes.size), start, &part))
            return false;
        const struct api_input *input = input_for(job->operation, part.name);
        text_bytes += input || !is_parameter(job, &part) ? 0 : part.bytes.size;
        if (!input && text_bytes > API_MAX_JSON_BYTES)
            api_refuse_long_json(task);
        else if (!input)
            take_part(job, given, &part);
        else if (!input->repeated && api_file(job, part.name, 0))
            rm_fail_param(task, part.name, "the part '%s' is given twice; give it once", part.name);
        else if (api_align(task, &part.bytes))
            job->files[job->file_count++] = part;
    }
    if (rest.count)
        return rm_fail(task, RM_MALFORMED, "the splice at %zu is not within a part's content",
                       rest.items->position);
    job->importing = job->operation->access == API_CREATE && job->file_count == 1 &&
                     api_is_export(job->files[0].bytes);
    return rm_ok(task);
}

static bool check_inputs(struct api_job *job) {
    const struct api_input *inputs = job->operation->inputs;
    for (const struct api_input *input = inputs; input && input->name; input++) {
        bool found = false;
        for (size_t i = 0; input->required && !found && i < job->file_count; i++)
            found = input_for(job->operation, job->files[i].name) == input;
        if (input->required && !found)
            return rm_fail_param(&job->task, input->name,
                                 "'%s' is missing; send it as %sa part of that name. %s%s%s",
                                 input->name, input == inputs ? "the body, or as " : "",
                                 input->help ? input->help : "", input->kind ? " Formats: " : "",
                                 format_list(input->kind).text);
    }
    return true;
}

/* Media types for these containers are not registered, so any that ends in the name will do. */
static bool type_names(struct rm_bytes type, const struct api_format_info *format) {
    struct rm_bytes rest = type, last = type;
    while (text_word(&rest, "/-.", &last))
        continue;
    return text_is(type, format->media_type) || text_is(last, format->name);
}

static enum api_format choose_format(const struct api_job *job, const char *accept) {
    unsigned offered = job->operation->formats;
    bool is_plain = job->operation->prefers_json && !api_has(job->params, "outputs");
    enum api_format best = offered & API_SAFETENSORS && !is_plain ? API_SAFETENSORS : API_JSON;
    if (offered == API_PNG)
        best = API_PNG;
    for (const struct api_format_info *format = api_formats; format->name; format++)
        if (api_is(job->params, "format", format->name))
            return format->format;
    struct rm_bytes rest = {(const uint8_t *)accept, accept ? strlen(accept) : 0}, type;
    double best_weight = 0;
    for (double weight; api_next_weighted(&rest, &type, &weight);)
        for (const struct api_format_info *format = api_formats; format->name; format++)
            if ((offered & format->format) && weight > best_weight && type_names(type, format)) {
                best = format->format;
                best_weight = weight;
            }
    return best;
}

void api_choose_outputs(struct api_job *job) {
    const json_t *asked = json_object_get(job->params, "outputs");
    job->outputs_given = asked != NULL;
    job->output_count = 0;
    for (size_t i = 0; i < RM_MIN(json_array_size(asked), API_MAX_OUTPUTS); i++) {
        const char *output = json_string_value(json_array_get(asked, i));
        if (output && !api_wants(job, output))
            job->outputs[job->output_count++] = output;
    }
    for (const struct api_output *output = job->operation->outputs;
         !asked && output && output->name; output++)
        if (output->by_default)
            job->outputs[job->output_count++] = output->name;
    if (job->format == API_JSON || job->format == API_CALIBRATION)
        job->output_count = 0;
    else if (job->format == API_NPY || job->format == API_PNG)
        job->output_count = RM_MIN(job->output_count, 1);
}

static json_t *gather_query(struct rm_task *task, const struct api_request *request,
                            const struct api_param *const *tables) {
    json_t *given = json_object();
    if (given)
        set_params_from_query(task, given, request, tables);
    else
        rm_fail(task, RM_FULL, "the server is out of memory for the parameters");
    return given;
}

json_t *api_read_query(struct rm_task *task, const struct api_request *request,
                       const struct api_param *table) {
    const struct api_param *const tables[] = {table, NULL};
    json_t *given = gather_query(task, request, tables);
    json_t *checked = api_check_params(task, tables, given);
    json_decref(given);
    return checked;
}

bool api_read_request(struct api_job *job, const struct api_request *request) {
    struct rm_task *task = &job->task;
    json_t *given = gather_query(task, request, api_param_tables(job->operation));
    const struct api_request path = {job->path_params, .query_count = job->path_param_count};
    set_params_from_query(task, given, &path, api_param_tables(job->operation));
    if (rm_ok(task) && multipart_detect(request->content_type))
        read_parts(job, request, given);
    else if (rm_ok(task) && (request->body.size || request->splices.count))
        read_plain_body(job, request, given);
    json_expand_matrices(given);
    const struct api_param *const import_tables[] = {api_replace_params, NULL};
    job->params = api_check_params(
        task, job->importing ? import_tables : api_param_tables(job->operation), given);
    json_decref(given);
    if (!job->params || (!job->importing && !check_inputs(job)))
        return false;
    job->format = choose_format(job, request->accept);
    api_choose_outputs(job);
    return true;
}
