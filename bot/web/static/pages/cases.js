// An auto-refreshing list of approval requests or tickets.

import { getJson, postJson } from "../api.js";
import { h, reconcileChildren } from "../dom.js";
import { refreshOnChange } from "../live_updates.js";
import {
  renderButton,
  renderToggleGroup,
  renderPageLayout,
  blockClicksAfterMutation,
} from "../widgets.js";

const PAGE_SIZE = 50;
// Cases from other platforms produce no change notification.
const POLL_MS = 3000;

/** Calls `renderItem(item, postAction)`; `postAction(verb, body)` posts to `path/id/verb`. */
export async function renderCasesPage({ title, subtitle, path, renderItem, renderEmpty, signal }) {
  let openOnly = true;
  let pageCount = 1;
  const list = blockClicksAfterMutation(h("div.cards"));
  const showMoreButton = renderButton("Show more", () => (pageCount++, refreshView()));
  const createActionPoster = (id) => (verb, body) =>
    postJson(`${path}/${id}/${verb}`, body).finally(refreshView);

  async function loadCases() {
    const fetchPage = (_, page) =>
      getJson(path, { open_only: openOnly, limit: PAGE_SIZE, offset: page * PAGE_SIZE });
    const items = (await Promise.all(Array.from({ length: pageCount }, fetchPage))).flat();
    showMoreButton.hidden = items.length < pageCount * PAGE_SIZE;
    reconcileChildren(list, items.length ? items : [{ id: "none", openOnly }], (item) =>
      items.length ? renderItem(item, createActionPoster(item.id)) : renderEmpty(openOnly),
    );
  }

  const refreshView = refreshOnChange(loadCases, signal, { intervalMs: POLL_MS });
  await refreshView();
  const filter = renderToggleGroup(
    "Show",
    [
      [true, "Open"],
      [false, "All"],
    ],
    (value) => ((openOnly = value), refreshView()),
  );
  return renderPageLayout(title, subtitle, filter, list, showMoreButton);
}
