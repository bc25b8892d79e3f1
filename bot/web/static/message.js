// Renders a bot message or card.

import { postJson } from "./api.js";
import { openFormDialog, renderField } from "./dialogs.js";
import { h, renderExternalLink } from "./dom.js";
import { renderButton, renderDefinitionList } from "./widgets.js";

const STYLE_TAGS = { code: "code", bold: "strong", italic: "em", strike: "s" };
const BLOCK_TAGS = { text: "p", quote: "blockquote", code: "pre" };
const ARIA_LABELS = { "👍": "Helpful", "👎": "Not helpful" };

/** `getCitationHandler(number)` returns the citation's click handler, if it has one. */
export function renderMessageBody(body, getCitationHandler = () => null) {
  return [
    body.title && h("h3", body.title),
    body.runs.length > 0 &&
      h(
        "div.prose",
        groupRunsByBlock(body.runs).map((runs) => renderBlock(runs, getCitationHandler)),
      ),
    renderDefinitionList(body.facts.map(({ label, value }) => [label, value])),
    body.sources.length > 0 &&
      h(
        "ul.sources",
        body.sources.map((source) => renderSource(source, getCitationHandler)),
      ),
    body.footer && h("p.footer", body.footer),
  ];
}

export function renderMessageButtons(chat, message) {
  const buttons = message.body.buttons.map((button) => {
    const pressButton = (values) =>
      postJson(`/api/conversations/${encodeURIComponent(chat)}/presses`, {
        message: message.id,
        action: button.action,
        values,
      });
    const openForm = ({ title, inputs }) =>
      openFormDialog(title, inputs.map(renderField), "Submit", (data) =>
        pressButton(Object.fromEntries(data)),
      );
    const onClick = () => (button.form ? openForm(button.form) : pressButton({}));
    return renderButton(button.label, onClick, button.style, {
      "aria-label": ARIA_LABELS[button.label],
    });
  });
  return buttons.length > 0 && h("div.row.buttons", buttons);
}

function groupRunsByBlock(runs) {
  const groups = [];
  for (const run of runs) {
    if (groups.at(-1)?.[0].block === run.block) groups.at(-1).push(run);
    else groups.push([run]);
  }
  // CSS margins replace the line breaks between blocks.
  return groups.map((group) =>
    group[0].block === "text"
      ? group.map((run, index) => {
          const text = index === 0 ? run.text.replace(/^\n+/, "") : run.text;
          return { ...run, text: index === group.length - 1 ? text.trimEnd() : text };
        })
      : group,
  );
}

function renderBlock(runs, getCitationHandler) {
  const rendered = runs.filter((run) => run.text).map((run) => renderRun(run, getCitationHandler));
  return rendered.length > 0 && h(BLOCK_TAGS[runs[0].block], { dir: "auto" }, rendered);
}

function renderRun(run, getCitationHandler) {
  const isLiteral = run.code || run.link || run.block === "code";
  let content = isLiteral
    ? run.text
    : run.text.split(/(\[\d+\])/).map((part) => renderCitationMarker(part, getCitationHandler));
  for (const [style, tag] of Object.entries(STYLE_TAGS)) if (run[style]) content = h(tag, content);
  return run.link ? renderExternalLink(run.link, content) : content;
}

function renderCitationMarker(part, getCitationHandler) {
  const number = part.match(/^\[(\d+)\]$/)?.[1];
  const onOpen = number && getCitationHandler(Number(number));
  return onOpen
    ? renderButton(number, onOpen, "citation", { "aria-label": `Open source ${number}` })
    : part;
}

function renderSource({ number, title, url }, getCitationHandler) {
  const onOpen = getCitationHandler(number);
  const label = [h("span.number", String(number)), h("span", title)];
  return h(
    "li",
    onOpen ? renderButton(label, onOpen, "source") : url ? renderExternalLink(url, label) : label,
  );
}
