// Each collection's documents, with their state and errors.

import { getJson, postJson } from "../api.js";
import { setChildren, h, reconcileChildren } from "../dom.js";
import { formatCount, formatTimestamp, formatPlural } from "../format.js";
import { refreshOnChange } from "../live_updates.js";
import { openDocument } from "../document_viewer.js";
import {
  renderButton,
  renderBadge,
  renderEmptyState,
  renderPagination,
  renderSearchBox,
  renderPageLayout,
  renderTable,
  showToast,
} from "../widgets.js";

const PAGE_SIZE = 50;
const POLL_MS = 2000;

export async function renderDocumentsPage({ session, signal }) {
  if (session.collections.length === 0) {
    return renderEmptyState(
      "documents",
      "No collections",
      "Your invitation names none that still exists.",
    );
  }
  let [collection] = session.collections;
  let query = { q: "", offset: 0 };
  let renderedKey = null;
  const [status, list] = [h("div"), h("div.stack")];

  async function loadDocuments() {
    const state = (await getJson("/api/collections")).find(({ name }) => name === collection);
    const key = JSON.stringify([collection, query, state.indexed_at, state.progress]);
    if (key === renderedKey) return;
    const page = await getJson(`/api/collections/${collection}/documents`, {
      ...query,
      limit: PAGE_SIZE,
    });
    const listedNames = new Set(page.documents.map(({ name }) => name));
    reconcileChildren(status, [{ id: collection, key }], () =>
      renderIndexState(state, listedNames),
    );
    const changePage = (offset) => updateQuery({ offset });
    const rows = [
      renderDocumentTable(page.documents),
      renderPagination(query.offset, PAGE_SIZE, page.total, changePage),
    ];
    setChildren(list, page.total ? rows : renderNoDocuments(query.q));
    renderedKey = key;
  }

  const refreshView = refreshOnChange(loadDocuments, signal, {
    isRelevant: () => false,
    intervalMs: POLL_MS,
  });
  const updateQuery = (changes) => ((query = { ...query, offset: 0, ...changes }), refreshView());
  await refreshView();
  const select = h(
    "select",
    { "aria-label": "Collection" },
    session.collections.map((name) => h("option", name)),
  );
  select.addEventListener("change", () => ((collection = select.value), updateQuery({})));
  const requestReindex = () =>
    postJson(`/api/collections/${collection}/reindex`).then(() =>
      showToast("Reindexing has begun."),
    );
  const controls = [
    session.collections.length > 1 && select,
    renderSearchBox("Find a document", (q) => updateQuery({ q })),
    renderButton("Reindex", requestReindex),
  ];
  return renderPageLayout("Documents", "What the bot can answer from.", controls, status, list);
}

function renderIndexState({ name, indexed_at: indexedAt, report, progress }, listedNames) {
  if (progress) {
    const bar = h("progress", {
      value: progress.done,
      max: progress.total,
      "aria-label": "Indexing",
    });
    return h(
      "p.row",
      bar,
      `Indexing ${name}: ${formatCount(progress.done)} of ${formatCount(progress.total)}`,
    );
  }
  if (!report) return h("p.muted", `The collection ${name} has not been indexed yet.`);
  const counts = ["added", "changed", "removed", "unchanged"].map(
    (kind) => `${formatCount(report[kind])} ${kind}`,
  );
  // Failures without a document row, such as a source that could not be listed.
  const unlistedFailures = report.failed.filter((failure) => !listedNames.has(failure.name));
  return h(
    "div.stack",
    h(
      "p.muted",
      `Indexed ${formatTimestamp(indexedAt)}: ${counts.join(", ")}, ${formatCount(report.failed.length)} failed.`,
    ),
    report.removals_held > 0 && renderHeldRemovals(name, report.removals_held),
    unlistedFailures.length > 0 &&
      h(
        "details.notice",
        h("summary", `${formatPlural(unlistedFailures.length, "failure")} not in the list below`),
        unlistedFailures.map(({ name, reason }) => h("p", `${name}: ${reason}`)),
      ),
  );
}

function renderHeldRemovals(collection, heldCount) {
  const confirmRemoval = async () => {
    await postJson(`/api/collections/${collection}/reindex?confirm=true`);
    showToast("Removal has begun.");
  };
  return h(
    "div.notice.stack",
    h(
      "p",
      `Gone from the source: ${formatPlural(heldCount, "document")}, marked Held below. `,
      "They still answer, because the source may be incomplete.",
    ),
    h("div.row", renderButton("Confirm removal", confirmRemoval)),
  );
}

function renderDocumentTable(documents) {
  const renderDocumentCell = ({ collection, name, title, passages, error, warnings }) => [
    passages
      ? renderButton(title || name, () => openDocument(collection, name), "link")
      : title || name,
    title && title !== name && h("p.footer", name),
    error && h("p.error-message", error),
    warnings.map((warning) => h("p.footer", warning)),
  ];
  const renderStateBadge = ({ error, held, passages, warnings }) => {
    if (held) return renderBadge("Held", "warn");
    if (error) return renderBadge(passages ? "Outdated" : "Failed", "bad");
    if (!passages) return renderBadge("Skipped");
    return warnings.length ? renderBadge("In part", "warn") : renderBadge("Indexed", "good");
  };
  const columns = [
    { title: "Document", kind: "wide", renderCell: renderDocumentCell },
    { title: "Passages", kind: "number", renderCell: ({ passages }) => formatCount(passages) },
    { title: "State", renderCell: renderStateBadge },
  ];
  return renderTable(columns, documents);
}

function renderNoDocuments(searchText) {
  if (searchText)
    return renderEmptyState("documents", "No document matches", "Names and titles are searched.");
  const hint = [
    "Name a directory with ",
    h("code", "path"),
    " in deskcrew.toml, put files in it, and reindex.",
  ];
  return renderEmptyState("documents", "No documents yet", hint);
}
