// Shows a document at the cited passage, highlighting the text that supports each claim.

import { getJson } from "./api.js";
import { openDialog } from "./dialogs.js";
import { setChildren, h, renderExternalLink } from "./dom.js";
import { renderBadge } from "./widgets.js";

export async function openCitation(citation, claims) {
  const citingClaims = claims.filter((claim) => claim.cites.includes(citation.number));
  const highlighted = highlightSupport(
    citation.text,
    citingClaims.map((claim) => claim.support),
  );
  const cited = h(
    "section.passage.cited",
    h("h3", citation.location),
    h("p", { dir: "auto" }, highlighted),
  );
  const text = h("div.document", { tabindex: 0 }, cited);
  const list = citingClaims.length > 0 && h("ul.claims", citingClaims.map(renderClaim));
  const title = citation.title || citation.source;
  openDialog(title, [renderOrigin(citation.source, citation.url), list, text], "drawer");
  if (!citation.collection) return;

  const passages = await fetchDocument(citation.collection, citation.source).then(
    (result) => result.passages,
    (error) => (error.status === 404 ? [] : Promise.reject(error)),
  );
  const overlapsCitation = ({ text }) =>
    citation.text.includes(text) || text.includes(citation.text);
  const exactIndex = passages.findIndex(
    (passage) => overlapsCitation(passage) && passage.location === citation.location,
  );
  const firstIndex = exactIndex < 0 ? passages.findIndex(overlapsCitation) : exactIndex;
  if (firstIndex < 0) {
    text.prepend(h("p.notice", "The document no longer has this passage. This is what was cited."));
    return;
  }
  const remaining = passages.slice(firstIndex + 1);
  while (remaining.length && citation.text.includes(remaining[0].text)) remaining.shift();
  setChildren(
    text,
    renderPassages(passages.slice(0, firstIndex)),
    cited,
    renderPassages(remaining),
  );
  (cited.querySelector("mark") ?? cited).scrollIntoView({ block: "center" });
}

export async function openDocument(collection, name) {
  const { title, url, passages } = await fetchDocument(collection, name);
  const text = h("div.document", { tabindex: 0 }, renderPassages(passages));
  openDialog(title || name, [renderOrigin(name, url), text], "drawer");
}

const fetchDocument = (collection, name) =>
  getJson(`/api/collections/${collection}/document`, { name });

function renderOrigin(name, url) {
  return h("p.muted", name, url && [" · ", renderExternalLink(url, "Open the original")]);
}

function renderClaim({ text, supported, problem }) {
  const verdict = supported
    ? renderBadge("Supported", "good")
    : renderBadge("Not confirmed", "warn");
  return h(
    "li",
    verdict,
    h("span", { dir: "auto" }, text, problem && h("span.muted", ` (${problem})`)),
  );
}

function renderPassages(passages) {
  return passages.map(({ location, text }, index) => {
    const heading = location !== passages[index - 1]?.location && h("h3", location);
    return h("section.passage", heading, h("p", { dir: "auto" }, text));
  });
}

/** Each of `supports` may consist of sentences that are not contiguous in `text`. */
function highlightSupport(text, supports) {
  const segmenter = new Intl.Segmenter(undefined, { granularity: "sentence" });
  const fragments = supports.flatMap((support) =>
    text.includes(support)
      ? [support]
      : [...segmenter.segment(support)].map((sentence) => sentence.segment.trim()),
  );
  const ranges = fragments
    .filter((fragment) => fragment && text.includes(fragment))
    .map((fragment) => [text.indexOf(fragment), text.indexOf(fragment) + fragment.length])
    .sort(([a], [b]) => a - b);
  const parts = [];
  let position = 0;
  for (const [start, end] of ranges) {
    if (end <= position) continue;
    parts.push(text.slice(position, start), h("mark", text.slice(Math.max(start, position), end)));
    position = end;
  }
  return [...parts, text.slice(position)];
}
