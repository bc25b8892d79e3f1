// The gaps page: questions that the documents did not answer.

import { getJson } from "../api.js";
import { setChildren, h } from "../dom.js";
import { formatCount, formatPlural } from "../format.js";
import { renderToggleGroup, renderEmptyState, renderPageLayout, renderTable } from "../widgets.js";

const COLUMNS = [
  { title: "Topic", kind: "wide", renderCell: renderTopic },
  { title: "Unanswered", kind: "number", renderCell: ({ unanswered }) => formatCount(unanswered) },
  { title: "Unhelpful", kind: "number", renderCell: ({ unhelpful }) => formatCount(unhelpful) },
];

export async function renderGapsPage() {
  const list = h("div");
  const loadGaps = async (days) => {
    const topics = await getJson("/api/gaps", { days });
    const hint = "Questions that go unanswered or are thumbed down are grouped here by topic.";
    setChildren(
      list,
      topics.length
        ? renderTable(COLUMNS, topics)
        : renderEmptyState("gaps", "No gaps found", hint),
    );
  };
  await loadGaps(7);
  const periodToggle = renderToggleGroup(
    "Period",
    [7, 30, 90].map((days) => [days, `${days} days`]),
    loadGaps,
  );
  return renderPageLayout("Gaps", "What to write next, the most asked first.", periodToggle, list);
}

function renderTopic({ questions: [representative, ...others] }) {
  const summary = h("summary", formatPlural(others.length, "other wording"));
  const variants = others.map((question) => h("p.muted", { dir: "auto" }, question));
  return [
    h("p", { dir: "auto" }, representative),
    others.length > 0 && h("details", summary, variants),
  ];
}
