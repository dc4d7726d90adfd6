/* jansson's calls accept NULL and release what they were given, so running out of memory here
 * leaves parts out and nothing worse. */
#include "api/core/registry.h"
#include "api/core/schema.h"
#include "api/formats/registry.h"

#include <ctype.h>
#include <string.h>

static json_t *load_asset(const char *name) {
    const struct rm_embedded *asset = api_assets;
    while (asset->name && strcmp(asset->name, name) != 0)
        asset++;
    return asset->name ? json_loadb(asset->text, asset->size, 0, NULL) : NULL;
}

static json_t *component(const char *section, const char *name) {
    return json_pack("{s:s++}", "$ref", "#/components/", section, name);
}

static json_t *binary(const char *help) {
    return json_pack("{s:s, s:s, s:s*}", "type", "string", "format", "binary", "description", help);
}

static bool has_body(const struct api_operation *operation) {
    return strcmp(operation->method, "GET") != 0 && strcmp(operation->method, "DELETE") != 0;
}

static bool has_inputs(const struct api_operation *operation) {
    return operation->inputs && operation->inputs->name;
}

static bool takes_raw_body(const struct api_operation *operation) {
    return has_inputs(operation) && !operation->inputs->part_only;
}

static bool is_listed(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!strcmp(json_string_value(json_array_get(names, i)), name))
            return true;
    return false;
}

/* What is no scalar is described as text, since generators leave out a parameter with `content`. */
static json_t *query_parameter(const char *name, json_t *schema, bool required) {
    const json_t *form = json_array_get(json_object_get(schema, "anyOf"), 0);
    const char *type = api_string(form ? form : schema, "type");
    const char *help = api_string(schema, "description");
    bool is_scalar = type && strcmp(type, "array") != 0 && strcmp(type, "object") != 0;
    json_t *own = is_scalar ? json_copy(schema) : json_pack("{s:s}", "type", "string");
    json_object_del(own, "description");
    return json_pack("{s:s, s:s, s:b, s:s+, s:o}", "name", name, "in", "query", "required",
                     required, "description", help,
                     is_scalar ? "" : " Written as JSON, or a list as a,b.", "schema", own);
}

static bool is_in_path(const struct api_operation *operation, const char *name) {
    size_t length = strlen(name);
    for (const char *at = operation->path; (at = strchr(at, '{')); at++)
        if (!strncmp(at + 1, name, length) && at[length + 1] == '}')
            return true;
    return false;
}

static json_t *parameters_of(const struct api_operation *operation, const json_t *params) {
    json_t *list = json_array();
    if (strstr(operation->path, "{name}"))
        json_array_append_new(list, component("parameters/", "name"));
    if (strstr(operation->path, "{id}"))
        json_array_append_new(list, component("parameters/", "id"));
    json_array_append_new(list, component("parameters/", "Prefer"));
    json_array_append_new(list, component("parameters/", "Idempotency-Key"));
    if (strstr(operation->path, "{name}")) {
        json_array_append_new(list, component("parameters/", "If-Match"));
        json_array_append_new(list, component("parameters/", "If-None-Match"));
    }
    if (has_body(operation) && !takes_raw_body(operation))
        return list;
    const json_t *required = has_body(operation) ? NULL : json_object_get(params, "required");
    const char *name;
    json_t *schema;
    json_object_foreach(json_object_get(params, "properties"), name, schema) {
        json_t *parameter = query_parameter(name, schema, is_listed(required, name));
        /* A generated client sends every default, which would then be given twice. */
        if (has_body(operation))
            json_object_del(json_object_get(parameter, "schema"), "default");
        if (is_in_path(operation, name))
            json_object_set_new(parameter, "in", json_string("path"));
        json_array_append_new(list, parameter);
    }
    return list;
}

static json_t *file_of(const struct api_input *input) {
    json_t *file = binary(input->help);
    if (!input->kind)
        return file;
    json_t *names = json_array();
    const struct file_format *format;
    for (size_t i = 0; (format = format_at(input->kind, i)); i++)
        json_array_append_new(names, json_string(format->name));
    json_object_update_new(file,
                           json_pack("{s:s+++, s:s, s:o}", "description", input->help,
                                     " Formats: ", format_list(input->kind).text, ".", "x-kind",
                                     format_kind_name(input->kind), "x-formats", names));
    return file;
}

static json_t *form_of(const struct api_operation *operation) {
    json_t *parts = json_pack("{s:o}", "params", api_schema_reference(operation->id));
    json_t *required = json_array();
    for (const struct api_input *input = operation->inputs; input->name; input++) {
        json_t *file = file_of(input);
        json_object_set_new(parts, input->name,
                            input->repeated ? json_pack("{s:[o{s:s, s:o}]}", "anyOf", file, "type",
                                                        "array", "items", binary(NULL))
                                            : file);
        if (input->required && !input->suffixed)
            json_array_append_new(required, json_string(input->name));
    }
    return json_pack("{s:{s:s, s:o, s:o}, s:{s:{s:s}}}", "schema", "type", "object", "properties",
                     parts, "required", required, "encoding", "params", "contentType",
                     "application/json");
}

static json_t *body_of(const struct api_operation *operation) {
    json_t *content = json_object();
    bool needs_file = false;
    for (const struct api_input *input = operation->inputs; input && input->name; input++)
        needs_file |= input->required;
    if (!needs_file)
        json_object_set_new(content, "application/json",
                            json_pack("{s:o}", "schema", api_schema_reference(operation->id)));
    if (takes_raw_body(operation))
        json_object_set_new(content, "application/octet-stream",
                            json_pack("{s:o}", "schema", file_of(operation->inputs)));
    if (has_inputs(operation))
        json_object_set_new(content, "multipart/form-data", form_of(operation));
    return json_pack("{s:b, s:o}", "required", needs_file, "content", content);
}

static json_t *outputs_text(const struct api_operation *operation) {
    json_t *text = json_string("The result.\n");
    for (const struct api_output *output = operation->outputs; output && output->name; output++) {
        json_t *longer = text
                             ? json_sprintf("%s\n- `%s`%s: %s", json_string_value(text),
                                            output->name, output->by_default ? " (by default)" : "",
                                            output->help ? output->help : "")
                             : NULL;
        json_decref(text);
        text = longer;
    }
    return text;
}

/* The schema of api/summaries.json that names the operation. */
static const char *summary_name(json_t *schemas, const struct api_operation *operation) {
    const char *name;
    const json_t *schema;
    json_object_foreach(schemas, name, schema) {
        if (is_listed(json_object_get(schema, "x-operations"), operation->id))
            return name;
    }
    return "Summary";
}

/* A generated client reads every answer as the first media type that it knows, and knows none of
 * the containers' own. So where one of those is the default, plain bytes come first. */
static json_t *result_of(const struct api_operation *operation, const char *summary) {
    unsigned formats = operation->formats ? operation->formats : API_JSON;
    json_t *content = json_object();
    if ((formats & API_SAFETENSORS && !operation->prefers_json) || !(formats & API_JSON))
        json_object_set_new(content, "application/octet-stream",
                            json_pack("{s:o}", "schema", binary("Any of the other containers.")));
    for (const struct api_format_info *info = api_formats; info->name; info++)
        if (formats & info->format)
            json_object_set_new(
                content, info->media_type,
                json_pack("{s:o}", "schema",
                          info->format == API_JSON ? api_schema_reference(summary) : binary(NULL)));
    return json_pack("{s:o, s:o}", "description", outputs_text(operation), "content", content);
}

static json_t *responses_of(const struct api_operation *operation, const char *summary) {
    json_t *responses =
        json_pack("{s:o, s:o, s:o}", "202", component("responses/", "Accepted"), "4XX",
                  component("responses/", "Problem"), "5XX", component("responses/", "Problem"));
    json_object_set_new(responses, "414", component("responses/", "HeadTooLarge"));
    json_object_set_new(responses, "431", component("responses/", "HeadTooLarge"));
    if (operation->access != API_REMOVE)
        json_object_set_new(responses, "200", result_of(operation, summary));
    if (!strcmp(operation->method, "GET") && strstr(operation->path, "{name}"))
        json_object_set_new(responses, "304", component("responses/", "NotModified"));
    if (!strcmp(operation->method, "PUT"))
        json_object_set_new(responses, "201", result_of(operation, summary));
    if (!strcmp(operation->method, "DELETE"))
        json_object_set_new(responses, "204", json_pack("{s:s}", "description", "Removed."));
    return responses;
}

/* The word after /v1/. */
static json_t *tag_of(const struct api_operation *operation) {
    const char *word = operation->path + strlen("/v1/");
    return json_stringn(word, strcspn(word, "/"));
}

static void add_operation(json_t *paths, json_t *schemas, const struct api_operation *operation) {
    json_t *params = api_object_schema(schemas, operation->id, api_param_tables(operation));
    json_t *entry = json_pack("{s:s, s:s*, s:[o], s:o, s:o*, s:o}", "operationId", operation->id,
                              "summary", operation->help, "tags", tag_of(operation), "parameters",
                              parameters_of(operation, params), "requestBody",
                              has_body(operation) ? body_of(operation) : NULL, "responses",
                              responses_of(operation, summary_name(schemas, operation)));
    /* Beside a file, a required parameter may be in the query instead. */
    if (takes_raw_body(operation) && json_array_size(json_object_get(params, "required")))
        json_object_set(params, "x-required", json_object_get(params, "required"));
    if (takes_raw_body(operation))
        json_object_del(params, "required");
    json_object_set_new(schemas, operation->id, params);

    if (!json_object_get(paths, operation->path))
        json_object_set_new(paths, operation->path, json_object());
    char method[8] = "";
    for (size_t i = 0; operation->method[i] && i + 1 < sizeof method; i++)
        method[i] = (char)tolower(operation->method[i]);
    json_object_set_new(json_object_get(paths, operation->path), method, entry);
}

json_t *api_openapi(void) {
    json_t *document = load_asset("openapi.json");
    json_t *schemas = json_object_get(json_object_get(document, "components"), "schemas");
    json_object_update_new(schemas, load_asset("summaries.json"));
    json_object_set_new(json_object_get(document, "info"), "version", json_string(RAYMILL_VERSION));
    for (const struct api_operation *const *each = api_operations(); document && *each; each++)
        add_operation(json_object_get(document, "paths"), schemas, *each);
    return document;
}
