// Renders a trace's spans as a waterfall chart. Each row expands to the span's attributes.

import { h } from "./dom.js";
import { formatCount, formatDollars, formatDuration } from "./format.js";
import { renderDefinitionList } from "./widgets.js";

const TONES = {
  chat: "info",
  search: "good",
  verify: "good",
  gate: "warn",
  route: "warn",
  execute_tool: "bad",
};

export function renderTimeline(spans) {
  // Omit typing-indicator spans, which do not affect the answer.
  const visibleSpans = spans.filter((span) => span.name !== "working");
  const start = Math.min(...visibleSpans.map((span) => span.started_at));
  const totalSeconds =
    Math.max(...visibleSpans.map((span) => span.started_at + span.seconds)) - start;
  const formatPercent = (seconds) => `${(100 * seconds) / totalSeconds}%`;
  const rows = sortDepthFirst(visibleSpans).map(([span, depth]) => {
    const style = {
      left: formatPercent(span.started_at - start),
      width: formatPercent(span.seconds),
    };
    const tone = span.failed ? "bad" : (TONES[span.name.split(" ")[0]] ?? "plain");
    const name = h("span.name", { style: { paddingLeft: `${depth * 0.75}rem` } }, span.name);
    name.append(h("span.muted", ` ${summarizeSpan(span)}`));
    const track = h("span.track", h(`span.bar.${tone}`, { style }));
    const summary = h("summary", name, track, h("span.number", formatDuration(span.seconds)));
    return h(
      "li",
      h(
        "details",
        summary,
        renderDefinitionList([["Process", span.role], ...formatAttributes(span)]),
      ),
    );
  });
  return h("ol.timeline", rows);
}

function sortDepthFirst(spans) {
  const ids = new Set(spans.map((span) => span.id));
  const listDescendants = (parent, depth) =>
    spans
      .filter((span) => (parent ? span.parent === parent : !ids.has(span.parent)))
      .flatMap((span) => [[span, depth], ...listDescendants(span.id, depth + 1)]);
  return listDescendants(null, 0);
}

function summarizeSpan({ attributes: spanAttributes, failed }) {
  if (failed) return "failed";
  if ("deskcrew.passed" in spanAttributes)
    return spanAttributes["deskcrew.passed"] ? "passed" : "rejected";
  if ("deskcrew.passages" in spanAttributes)
    return `${spanAttributes["deskcrew.passages"]} passages`;
  return spanAttributes["deskcrew.verdict"] ?? spanAttributes["deskcrew.route"] ?? "";
}

function formatAttributes(span) {
  return Object.entries(span.attributes).map(([name, value]) => {
    const label = name
      .replace(/^(deskcrew\.(text\.)?|gen_ai\.(usage\.)?)/, "")
      .replace(/[._]/g, " ");
    const formatted =
      typeof value === "number"
        ? (label === "dollars" ? formatDollars : formatCount)(value)
        : value;
    return [label[0].toUpperCase() + label.slice(1), String(formatted)];
  });
}
