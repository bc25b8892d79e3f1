// UI components shared by the pages.

import { setChildren, h } from "./dom.js";
import { renderIcon } from "./icons.js";

const TOAST_DURATION_MS = 8000;
const SEARCH_DEBOUNCE_MS = 200;
const CLICK_BLOCK_MS = 600;

export function showToast(text) {
  const element = h("p.toast", text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_DURATION_MS);
}

/** Returns a button that ignores clicks while `onClick` runs, and shows its error in a toast. */
export function renderButton(label, onClick, style = "plain", attributes = {}) {
  const button = h("button", { type: "button", class: style, ...attributes }, label);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    try {
      await onClick();
    } catch (error) {
      showToast(error.message);
    } finally {
      button.ariaDisabled = null;
    }
  });
  return button;
}

export function renderIconButton(name, label, onClick) {
  return renderButton(renderIcon(name), onClick, "quiet square", {
    "aria-label": label,
    title: label,
  });
}

/** Blocks clicks for CLICK_BLOCK_MS after cards move, so a click cannot hit the wrong card. */
export function blockClicksAfterMutation(list) {
  let timer;
  new MutationObserver(() => {
    list.style.pointerEvents = "none";
    clearTimeout(timer);
    timer = setTimeout(() => (list.style.pointerEvents = ""), CLICK_BLOCK_MS);
  }).observe(list, { childList: true });
  return list;
}

export const renderBadge = (label, tone = "plain") => h(`span.badge.${tone}`, label);

export function renderEmptyState(iconName, title, ...hint) {
  return h("div.empty", renderIcon(iconName), h("h2", title), h("p", hint));
}

export function renderPageLayout(title, subtitle, controls, ...content) {
  const heading = h("div", h("h1", title), subtitle && h("p.muted", subtitle));
  return h("div.page-layout", h("div.heading", heading, h("div.row", controls)), content);
}

/** Renders exclusive `[value, label]` options. The first is initially selected. */
export function renderToggleGroup(label, options, onSelect) {
  const buttons = options.map(([value, text], index) => {
    const selectOption = () => {
      buttons.forEach(
        (button, buttonIndex) => (button.ariaPressed = String(buttonIndex === index)),
      );
      return onSelect(value);
    };
    return renderButton(text, selectOption, "quiet", { "aria-pressed": String(index === 0) });
  });
  return h("div.toggle-group", { role: "group", "aria-label": label }, buttons);
}

export function renderSearchBox(label, onSearch) {
  let timer;
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    maxlength: 200,
  });
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(
      () => onSearch(input.value).catch((error) => showToast(error.message)),
      SEARCH_DEBOUNCE_MS,
    );
  });
  return input;
}

/**
 * A column is `{ title, renderCell, kind }`. `kind` is "number", "wide" or "optional" (hidden on
 * narrow screens).
 */
export function renderTable(columns, rows) {
  const head = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const renderRow = (row) =>
    h(
      "tr",
      columns.map(({ renderCell, kind }) => h("td", { class: kind }, renderCell(row))),
    );
  return h("div.table", h("table", h("thead", h("tr", head)), h("tbody", rows.map(renderRow))));
}

export function renderPagination(offset, pageSize, total, onPageChange) {
  if (total <= pageSize && !offset) return null;
  const renderPageButton = (label, targetOffset) =>
    renderButton(label, () => onPageChange(targetOffset), "plain", {
      disabled: targetOffset < 0 || targetOffset >= total,
    });
  const range = `${offset + 1}–${Math.min(offset + pageSize, total)} of ${total}`;
  return h(
    "div.row.pager",
    h("span.muted", range),
    renderPageButton("Previous", offset - pageSize),
    renderPageButton("Next", offset + pageSize),
  );
}

export function renderMetrics(entries) {
  const renderMetric = ([label, value]) => h("div", h("dt", label), h("dd", value));
  return h("dl.metrics", entries.map(renderMetric));
}

export function renderDefinitionList(entries) {
  const renderEntry = ([label, value]) => h("div", h("dt", label), h("dd", { dir: "auto" }, value));
  return entries.length > 0 && h("dl.facts", entries.map(renderEntry));
}

/** Returns a `<details>` that calls `loadContent` each time it is opened. */
export function renderDisclosure(label, loadContent) {
  const content = h("div");
  const details = h("details", h("summary", label), content);
  details.addEventListener("toggle", async () => {
    if (details.open)
      setChildren(content, await loadContent().catch((error) => h("p.muted", error.message)));
  });
  return details;
}
