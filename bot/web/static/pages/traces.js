// The list of traces, and the timeline of one.

import { getJson } from "../api.js";
import { renderLegend, renderRowChart } from "../charts.js";
import { setChildren, h } from "../dom.js";
import {
  DECISIONS,
  formatCount,
  formatDollars,
  formatDuration,
  formatTimestamp,
} from "../format.js";
import { refreshOnChange } from "../live_updates.js";
import { renderTimeline } from "../timeline.js";
import {
  renderBadge,
  renderEmptyState,
  renderDefinitionList,
  renderMetrics,
  renderPagination,
  renderSearchBox,
  renderPageLayout,
  renderTable,
} from "../widgets.js";

const PAGE_SIZE = 50;
const EVENT_LABELS = {
  message: "A message",
  command: "A command",
  button: "A click",
  action_finished: "A next step",
};
const TOKEN_SERIES = [
  { label: "Read from the cache", tone: "plain" },
  { label: "New input", tone: "info" },
  { label: "Output", tone: "warn" },
];

const getTraceTitle = ({ question, event }) => question || EVENT_LABELS[event];
const renderOutcome = ({ decision }) =>
  decision && renderBadge(DECISIONS[decision].label, DECISIONS[decision].tone);

const COLUMNS = [
  {
    title: "Request",
    kind: "wide",
    renderCell: (trace) => [
      h("a", { href: `#/traces/${trace.id}`, dir: "auto" }, getTraceTitle(trace)),
      h("p.footer", `${trace.person} · ${formatTimestamp(trace.started_at)}`),
    ],
  },
  { title: "Outcome", renderCell: renderOutcome },
  { title: "Time", kind: "number optional", renderCell: ({ seconds }) => formatDuration(seconds) },
  {
    title: "Tokens",
    kind: "number optional",
    renderCell: (trace) => formatCount(trace.input_tokens + trace.output_tokens),
  },
  { title: "Cost", kind: "number optional", renderCell: (trace) => formatDollars(trace.dollars) },
];

export async function renderTracesPage({ routeParameter, signal }) {
  if (routeParameter) return renderTrace(await getJson(`/api/traces/${routeParameter}`));
  let query = { q: "", decision: "", offset: 0 };
  let renderedKey = null;
  const list = h("div.stack");

  async function loadTraces() {
    const { total, traces } = await getJson("/api/traces", { ...query, limit: PAGE_SIZE });
    const key = JSON.stringify([query, total, traces]);
    if (key === renderedKey) return;
    renderedKey = key;
    const rows = [
      renderTable(COLUMNS, traces),
      renderPagination(query.offset, PAGE_SIZE, total, (offset) => updateQuery({ offset })),
    ];
    setChildren(list, total ? rows : renderNoTraces(query.q || query.decision));
  }

  const refreshView = refreshOnChange(loadTraces, signal);
  const updateQuery = (changes) => ((query = { ...query, offset: 0, ...changes }), refreshView());
  await refreshView();
  const options = Object.entries(DECISIONS).map(([value, { label }]) =>
    h("option", { value }, label),
  );
  const select = h("select", { "aria-label": "Outcome" }, new Option("Every outcome", ""), options);
  select.addEventListener("change", () => updateQuery({ decision: select.value }));
  const controls = [
    renderSearchBox("Question, person or reference", (q) => updateQuery({ q })),
    select,
  ];
  return renderPageLayout(
    "Traces",
    "Why the bot said what it said. Personal data is masked.",
    controls,
    list,
  );
}

function renderNoTraces(isFiltered) {
  if (isFiltered)
    return renderEmptyState(
      "traces",
      "No trace matches",
      "Try fewer words. Old traces are erased.",
    );
  return renderEmptyState(
    "traces",
    "No traces yet",
    "Ask something in the chat, and each step will show here.",
  );
}

function renderTrace({ summary, spans }) {
  const request = spans.find((span) => span.name === "request").attributes;
  const texts = [
    ["Question", request["deskcrew.text.question"]],
    ["Reply", request["deskcrew.text.reply"]],
  ];
  const details = [...texts, ["Asked by", summary.person], ["Reference", summary.id]];
  const renderPanel = (title, ...content) => h("section.panel.chart", h("h2", title), content);
  return renderPageLayout(
    "Trace",
    formatTimestamp(summary.started_at),
    h("a.button.plain", { href: "#/traces" }, "All traces"),
    renderMetrics([
      ["Outcome", DECISIONS[summary.decision]?.label ?? EVENT_LABELS[summary.event]],
      ["Time", formatDuration(summary.seconds)],
      ["Input tokens", formatCount(summary.input_tokens)],
      ["Output tokens", formatCount(summary.output_tokens)],
      ["Cost", formatDollars(summary.dollars)],
    ]),
    h("section.panel", renderDefinitionList(details.filter(([, value]) => value))),
    renderPanel("Timeline", renderTimeline(spans)),
    renderPanel("Context use", renderTokenUsage(spans)),
  );
}

function renderTokenUsage(spans) {
  const calls = spans.filter(({ attributes }) => "gen_ai.usage.input_tokens" in attributes);
  const rows = calls.map(({ attributes }, index) => {
    const getTokenCount = (kind) => attributes[`gen_ai.usage.${kind}_tokens`] ?? 0;
    const amounts = [
      getTokenCount("cache_read.input"),
      getTokenCount("input") - getTokenCount("cache_read.input"),
      getTokenCount("output"),
    ];
    return {
      label: `Model call ${index + 1}`,
      parts: amounts.map((amount, seriesIndex) => [amount, TOKEN_SERIES[seriesIndex].tone]),
      note: `${formatCount(getTokenCount("input"))} in, ${formatCount(getTokenCount("output"))} out`,
    };
  });
  return rows.length
    ? [renderLegend(TOKEN_SERIES), renderRowChart(rows)]
    : h("p.muted", "No model was called.");
}
