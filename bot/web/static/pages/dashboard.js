// Volume, outcomes, latency, tokens and cost, and the health of each part.

import { getJson } from "../api.js";
import { renderBarChart, renderRowChart } from "../charts.js";
import { setChildren, h } from "../dom.js";
import {
  DECISIONS,
  capitalizeText,
  formatCompact,
  formatCount,
  formatDollars,
  formatDuration,
  formatPlural,
} from "../format.js";
import {
  renderBadge,
  renderToggleGroup,
  renderEmptyState,
  renderMetrics,
  renderPageLayout,
} from "../widgets.js";

const PERIODS = [
  [1, "24 hours"],
  [7, "7 days"],
  [30, "30 days"],
];

export async function renderDashboardPage() {
  const content = h("div.stack");
  const loadPeriod = async (days) => {
    const [counts, health] = await Promise.all([
      getJson("/api/dashboard", { days }),
      getJson("/api/health"),
    ]);
    const hint = "Volume, outcomes, latency, tokens and cost appear once people have asked.";
    const emptyState = renderEmptyState("dashboard", "No questions in this period", hint);
    const hasQuestions = counts.total.questions > 0;
    const chartGrid = hasQuestions && h("div.grid", renderCharts(counts), renderHealth(health));
    setChildren(
      content,
      hasQuestions ? [renderTotals(counts.total), chartGrid] : [emptyState, renderHealth(health)],
    );
  };
  await loadPeriod(1);
  return renderPageLayout(
    "Dashboard",
    "Questions from every platform.",
    renderToggleGroup("Period", PERIODS, loadPeriod),
    content,
  );
}

const formatPercent = (part, total) => `${Math.round((100 * part) / total)}%`;

function renderTotals(total) {
  return renderMetrics([
    ["Questions", formatCount(total.questions)],
    ["Answered", formatPercent(total.decisions.answer ?? 0, total.questions)],
    ["Median time", formatDuration(total.median_seconds)],
    ["Tokens", formatCompact(total.input_tokens + total.output_tokens)],
    ["Cost", formatDollars(total.dollars)],
  ]);
}

function renderCharts({ total, periods, period_seconds: periodSeconds }) {
  const hourly = { hour: "numeric", minute: "2-digit" };
  const dateOptions =
    periodSeconds === 3600 ? hourly : { month: "short", day: "numeric", timeZone: "UTC" };
  const formatPeriod = (period) =>
    new Date(period.started_at * 1000).toLocaleString(undefined, dateOptions);
  const createSeries = (label, tone, name) => ({ label, tone, getValue: (period) => period[name] });
  const renderChart = (title, formatValue, createSeries, overlaid) =>
    renderBarChart({ title, periods, series: createSeries, formatValue, formatPeriod, overlaid });
  const outcomes = Object.entries(DECISIONS).map(([name, { label, tone }]) => {
    const number = total.decisions[name] ?? 0;
    return {
      label,
      parts: [[number, tone]],
      note: `${formatCount(number)} · ${formatPercent(number, total.questions)}`,
    };
  });
  const latency = [
    createSeries("Median", "good", "median_seconds"),
    createSeries("95th percentile", "plain", "p95_seconds"),
  ];
  return [
    renderChart("Volume", formatCount, [createSeries("Questions", "good", "questions")]),
    h("section.panel.chart", h("h2", "Outcomes"), renderRowChart(outcomes)),
    renderChart("Latency", formatDuration, latency, true),
    renderChart("Tokens", formatCompact, [
      createSeries("Input", "info", "input_tokens"),
      createSeries("Output", "warn", "output_tokens"),
    ]),
    renderChart("Cost", formatDollars, [createSeries("Dollars", "info", "dollars")]),
  ];
}

function renderHealth({ problems, waiting: inboxSize }) {
  const renderComponent = ([name, problem]) =>
    h(
      "li",
      h("span", capitalizeText(name)),
      renderBadge(problem ? "Down" : "Ready", problem ? "bad" : "good"),
      problem && h("p.error-message", problem),
    );
  const backlog = h("p.footer", `${formatPlural(inboxSize, "message")} in the inbox`);
  return h(
    "section.panel.chart",
    h("h2", "Health"),
    h("ul.health", Object.entries(problems).map(renderComponent)),
    backlog,
  );
}
