// The OpenAPI document as routes, each with sections of fields.
// A field is {name, link, values, fallback, required, meaning, fields}.

// A bound past these only guards against nonsense.
const LARGEST_BOUND = 1e5;
const SMALLEST_BOUND = 1e-4;
const NOUNS = { boolean: "true or false", string: "text" };
const OUTPUT = /^- `(.+?)`( \(by default\))?: (.*)$/gm;

export class Reference {
  constructor(openapi) {
    this.openapi = openapi;
    this.routes = Object.entries(openapi.paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, operation]) => this.#route(method, path, operation)),
    );
    const { parameters, schemas } = openapi.components;
    const headers = Object.values(parameters).filter((parameter) => parameter.in === "header");
    const error = ({ status, code, cause }) => ({
      name: code,
      link: `/errors/${code}`,
      values: `status ${status}`,
      meaning: cause,
    });
    this.common = [
      { title: "Headers", link: "/headers", fields: headers.map((it) => this.#parameter(it, "/")) },
      {
        title: "Errors",
        link: "/errors",
        note: "An error is application/problem+json (RFC 9457), with one of these as its `code`.",
        fields: schemas.Problem["x-errors"].map(error),
      },
      { title: "The body of an error", fields: this.#fields(schemas.Problem, "/error/") },
    ];
  }

  #resolved(item) {
    if (!item?.$ref) return item;
    const [section, name] = item.$ref.split("/").slice(-2);
    return { title: name, ...this.openapi.components[section][name] };
  }

  /** A schema lists its main form first. The others are shorthands, such as "1,2" for [1, 2]. */
  #mainForm(schema) {
    const form = this.#resolved(schema);
    return form.anyOf && form.title !== "Pose" ? this.#mainForm(form.anyOf[0]) : form;
  }

  /** The object or the pose that a value is, or that its entries are, in any of its forms. */
  #innerObject(schema) {
    const form = this.#resolved(schema);
    if (!form || form.properties || form.title === "Pose") return form;
    const inner = form.anyOf ?? [form.items ?? form.additionalProperties];
    return inner.map((it) => this.#innerObject(it)).find(Boolean);
  }

  #values(form) {
    const type = [form.type ?? "object"].flat()[0];
    if (form.title === "Pose") return "pose";
    if (form.title === "Name") return "up to 64 letters, digits and . _ -";
    if (form.additionalProperties) return "object, with an entry for each name";
    if (form.format === "binary") return "file";
    if (form.enum) return form.enum.filter((choice) => choice !== null).join(" | ");
    if (type === "array") return form.items ? this.#listValues(form) : "list";
    const [low, high] = [form.minimum, form.maximum];
    if (!(high < LARGEST_BOUND)) return NOUNS[type] ?? type;
    const hasLow = low !== undefined && !(low > 0 && low < SMALLEST_BOUND);
    return `${type}, ${hasLow ? low : "up"} to ${high}`;
  }

  #listValues({ items, minItems, maxItems }) {
    const item = this.#mainForm(items);
    if (item.enum) return `any of ${item.enum.join(", ")}`;
    const type = item.title === "Pose" ? "pose" : [item.type ?? "object"].flat()[0];
    const plural = { array: "lists", string: "texts" }[type] ?? `${type}s`;
    if (maxItems && minItems === maxItems) return `${maxItems} ${plural}`;
    return maxItems <= 16 ? `${minItems || 1} to ${maxItems} ${plural}` : `list of ${plural}`;
  }

  #field(name, schema, prefix, required) {
    const form = this.#mainForm(schema);
    const inner = this.#innerObject(schema);
    const help = schema.description ?? form.description ?? "";
    const [, meaning, unit] = /^(.*?)(?: \(([^()]*)\))?$/s.exec(help);
    const fallback = schema.default ?? undefined;
    const fallbackText = typeof fallback === "string" ? fallback : JSON.stringify(fallback);
    return {
      name,
      link: prefix + name,
      values: this.#values(form) + (unit ? ` (${unit})` : ""),
      fallback: fallbackText === "{}" ? undefined : fallbackText,
      required,
      meaning: [...new Set([meaning, inner?.title === "Pose" ? inner.description : ""])].join(" "),
      fields: this.#fields(inner, `${prefix}${name}.`),
    };
  }

  #fields(schema, prefix) {
    const { properties = {}, required = [] } = this.#resolved(schema) ?? {};
    return Object.entries(properties).map(([name, inner]) =>
      this.#field(name, inner, prefix, required.includes(name)),
    );
  }

  #parameter({ name, schema, description, required }, prefix) {
    return this.#field(name, { ...schema, description }, prefix, required);
  }

  /** The route's table has the nested types, which its query parameters give only as text. */
  #parameterSections({ operationId: id, parameters = [], requestBody }) {
    const listed = parameters.map((parameter) => this.#resolved(parameter));
    const from = (place) =>
      listed.filter((it) => it.in === place).map((it) => this.#parameter(it, `${id}/`));
    const inPath = from("path");
    const table = this.openapi.components.schemas[id];
    const others = table ? this.#fields(table, `${id}/`) : from("query");
    const content = requestBody?.content ?? {};
    const places = [
      "in the query string",
      content["application/json"] && "as a JSON body",
      content["multipart/form-data"] && "as JSON in a form's part `params`",
    ];
    const parts = this.#fields(content["multipart/form-data"]?.schema, `${id}/file/`);
    const files = parts.filter(({ name }) => name !== "params");
    const asBody = content["application/octet-stream"] ? " The first may be the body instead." : "";
    return [
      { title: "Path", fields: inPath },
      { title: "Files", note: `Send each as a part of a multipart form.${asBody}`, fields: files },
      {
        title: "Parameters",
        note: `Send them ${places.filter(Boolean).join(", or ")}.`,
        fields: others.filter(({ name }) => !inPath.some((field) => field.name === name)),
      },
    ];
  }

  #answerSections({ operationId: id, responses }) {
    const answers = Object.entries(responses).map(([status, it]) => [status, this.#resolved(it)]);
    const success = answers.find(([status]) => status[0] === "2")[1];
    const output = ([, name, usual, meaning]) => {
      return { name, link: `${id}/output/${name}`, values: usual ? "by default" : "", meaning };
    };
    const answer = ([status, { description, content = {} }]) => ({
      name: status,
      link: `${id}/status/${status}`,
      values: Object.keys(content).join(", "),
      meaning: description.split("\n")[0],
    });
    return [
      {
        title: "Outputs",
        note: "The arrays that `outputs` can ask for.",
        fields: [...success.description.matchAll(OUTPUT)].map(output),
      },
      {
        title: "Summary",
        note: "The main fields of the JSON that describes the result. There may be more.",
        fields: this.#fields(success.content?.["application/json"]?.schema, `${id}/summary/`),
      },
      { title: "Statuses", unsearched: true, fields: answers.map(answer) },
    ];
  }

  #route(method, path, operation) {
    const sections = [...this.#parameterSections(operation), ...this.#answerSections(operation)];
    return {
      id: operation.operationId,
      method: method.toUpperCase(),
      path,
      group: operation.tags[0],
      summary: operation.summary,
      sections: sections.filter(({ fields }) => fields.length),
    };
  }
}
