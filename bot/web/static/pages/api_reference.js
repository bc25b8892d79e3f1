// The API reference, rendered from the OpenAPI description.

import { getJson } from "../api.js";
import { h } from "../dom.js";
import { renderBadge, renderPageLayout } from "../widgets.js";

const TONES = { get: "good", post: "info", delete: "bad" };

export async function renderApiReferencePage() {
  const { info, paths, components } = await getJson("/openapi.json");
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
  );
  const groups = [...Map.groupBy(operations, ({ tags }) => tags[0])].map(
    ([tag, taggedOperations]) =>
      h(
        "section.stack",
        h("h2", tag),
        h(
          "div.panel.operations",
          taggedOperations.map((item) => renderOperation(item, components)),
        ),
      ),
  );
  const download = h("a.button.plain", { href: "/openapi.json" }, "openapi.json");
  return renderPageLayout(
    "API",
    null,
    download,
    h("p.muted", renderDescription(info.description)),
    groups,
  );
}

/** The descriptions' only markup is backticks. */
function renderDescription(text = "") {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

function renderOperation(
  { path, method, description, parameters = [], requestBody, responses },
  components,
) {
  const [status, success] = Object.entries(responses)[0];
  const renderContent = (message) =>
    Object.entries(message.content ?? {}).map(([type, { schema }]) => [
      h("p.footer", type, schema?.type === "array" && ", a list"),
      renderFields(schema ?? {}, components),
    ]);
  const query = parameters.filter((item) => item.in === "query");
  const queryFields = query.map(({ name, schema, required }) =>
    renderSchemaField(name, schema, required, components),
  );
  return h(
    "details",
    h(
      "summary",
      renderBadge(method.toUpperCase(), TONES[method]),
      h("code", path),
      h("span.muted", renderDescription(description)),
    ),
    h(
      "div.stack",
      query.length > 0 && [h("h3", "Query"), h("ul.fields", queryFields)],
      requestBody && [h("h3", "Body"), renderContent(requestBody)],
      h("h3", `Response ${status}`),
      h("p.muted", renderDescription(success.description)),
      renderContent(success),
    ),
  );
}

function resolveReference(schema, components) {
  return schema.$ref ? components.schemas[schema.$ref.split("/").at(-1)] : schema;
}

function renderFields(schema, components) {
  const inner = schema.items ?? schema.anyOf?.[0];
  if (inner) return renderFields(inner, components);
  const { properties, required = [] } = resolveReference(schema, components);
  const renderProperty = ([name, item]) =>
    renderSchemaField(name, item, required.includes(name), components);
  return properties && h("ul.fields", Object.entries(properties).map(renderProperty));
}

function renderSchemaField(name, schema, required, components) {
  const typeLabel = h(
    "span.muted",
    ` ${formatType(schema, components)}${required ? "" : ", optional"}. `,
  );
  return h(
    "li",
    h("code", name),
    typeLabel,
    renderDescription(schema.description),
    renderFields(schema, components),
  );
}

function formatType(schema, components) {
  const { anyOf, enum: values, items, type } = resolveReference(schema, components);
  if (anyOf) return anyOf.map((item) => formatType(item, components)).join(" or ");
  return items
    ? `list of ${formatType(items, components)}`
    : (values?.join(" | ") ?? type ?? "any");
}
