// The review pane: the cards in the reviewers' channels, newest first.

import { getJson } from "../api.js";
import { h, reconcileChildren } from "../dom.js";
import { refreshOnChange } from "../live_updates.js";
import { renderMessageBody, renderMessageButtons } from "../message.js";
import { renderEmptyState, blockClicksAfterMutation } from "../widgets.js";
import { renderSignInPrompt } from "./sign_in.js";

export async function renderReviewPane({ channels }, signal, onPendingCount) {
  const cards = blockClicksAfterMutation(h("div.cards", { role: "log", "aria-label": "Cards" }));
  const scroller = h(
    "div.scroller",
    channels.length ? cards : renderSignInPrompt("Sign in to review"),
  );

  async function loadCards() {
    const fetchMessages = async (chat) => {
      const { messages } = await getJson(`/api/conversations/${encodeURIComponent(chat)}`);
      return messages.reverse().map((message) => ({ ...message, chat }));
    };
    const messages = (await Promise.all(channels.map(fetchMessages))).flat();
    const newestId = cards.firstElementChild?.dataset.id;
    reconcileChildren(cards, messages.length ? messages : [{ id: "none" }], (message) =>
      message.body ? renderCard(message) : renderNoCards(),
    );
    // Scroll to a new private reply, such as an error after a click.
    if (messages[0]?.only_for && messages[0].id !== newestId) scroller.scrollTop = 0;
    onPendingCount(messages.filter(isPending).length);
  }

  await refreshOnChange(loadCards, signal, { isRelevant: (chat) => channels.includes(chat) })();
  const heading = h("div.bar-heading", h("h2", "Reviewers"));
  return h("section.pane.review", { "aria-label": "Reviewers" }, heading, scroller);
}

const isPending = ({ body }) => body.buttons.some(({ style }) => style === "primary");

function renderCard(message) {
  const privateNotice = message.only_for && h("p.footer", "Only you can see this");
  const attributes = { "data-id": message.id, "data-waiting": isPending(message) };
  return h(
    "article.panel.card",
    attributes,
    privateNotice,
    renderMessageBody(message.body),
    renderMessageButtons(message.chat, message),
  );
}

function renderNoCards() {
  const hint = "Risky actions wait here for your approval, as do questions that need a person.";
  return renderEmptyState("approvals", "Nothing to review", hint);
}
