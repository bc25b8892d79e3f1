// Stacked bar charts, each with a data table.

import { h } from "./dom.js";
import { renderDisclosure, renderTable } from "./widgets.js";

/**
 * A series is `{ label, tone, getValue(period) }`. With `overlaid`, each series is measured from
 * the axis, and must not be smaller than the previous series.
 */
export function renderBarChart({
  title,
  periods,
  series,
  formatValue,
  formatPeriod,
  overlaid = false,
}) {
  const getHeights = (period) => {
    const values = series.map(({ getValue }) => getValue(period) ?? 0);
    return overlaid ? values.map((value, index) => value - (values[index - 1] ?? 0)) : values;
  };
  const axisMax = roundUpToLeadingDigit(
    Math.max(...periods.map((period) => getHeights(period).reduce((a, b) => a + b))),
  );
  const renderColumn = (period) => {
    const lines = series.map(({ label, getValue }) => `${label}: ${formatValue(getValue(period))}`);
    const parts = getHeights(period).map(
      (height, index) =>
        height > 0 &&
        h(`span.bar.${series[index].tone}`, { style: { height: `${(100 * height) / axisMax}%` } }),
    );
    return h("div.column", { title: [formatPeriod(period), ...lines].join("\n") }, parts);
  };
  const ticks = [periods[0], periods[Math.floor(periods.length / 2)], periods.at(-1)];
  const columns = series.map(({ label, getValue }) => ({
    title: label,
    kind: "number",
    renderCell: (period) => formatValue(getValue(period)),
  }));
  return h(
    "figure.panel.chart",
    h("figcaption", h("h2", title), series.length > 1 && renderLegend(series)),
    h(
      "div.plot",
      { role: "img", "aria-label": `${title}, as a bar chart. The figures follow.` },
      h("div.scale", h("span", axisMax ? formatValue(axisMax) : " "), h("span", "0")),
      h("div.columns", periods.map(renderColumn)),
      h(
        "div.ticks",
        ticks.map((period) => h("span", formatPeriod(period))),
      ),
    ),
    renderDisclosure("Figures", async () =>
      renderTable([{ title: "When", renderCell: formatPeriod }, ...columns], periods),
    ),
  );
}

/** One horizontal bar for each `{ label, parts: [[amount, tone]], note }`. */
export function renderRowChart(rows) {
  const axisMax = Math.max(
    ...rows.map(({ parts }) => parts.reduce((sum, [amount]) => sum + amount, 0)),
  );
  const renderBar = ([amount, tone]) =>
    amount > 0 && h(`span.bar.${tone}`, { style: { width: `${(100 * amount) / axisMax}%` } });
  const renderRow = ({ label, parts, note }) =>
    h("li", h("span", label), h("span.track", parts.map(renderBar)), h("span.number", note));
  return h("ul.rows", rows.map(renderRow));
}

export function renderLegend(series) {
  return h(
    "ul.legend",
    series.map(({ label, tone }) => h("li", h(`span.bar.${tone}`), label)),
  );
}

function roundUpToLeadingDigit(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return value > 0 ? Math.ceil(value / unit) * unit : 0;
}
