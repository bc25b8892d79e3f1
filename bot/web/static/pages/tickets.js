// The tickets page: escalated conversations from every platform.

import { openFormDialog, renderField } from "../dialogs.js";
import { h } from "../dom.js";
import { capitalizeText, formatTimestamp } from "../format.js";
import { renderButton, renderBadge, renderEmptyState, renderDefinitionList } from "../widgets.js";
import { renderCasesPage } from "./cases.js";

const TONES = { open: "warn", claimed: "info", resolved: "good" };

export function renderTicketsPage({ signal }) {
  const hint = "What the bot must not answer, and whoever asks for a person, comes here.";
  return renderCasesPage({
    title: "Tickets",
    subtitle: "Your replies reach the asker wherever they asked.",
    path: "/api/tickets",
    renderItem: renderTicket,
    renderEmpty: (openOnly) =>
      renderEmptyState("tickets", openOnly ? "No open tickets" : "No tickets yet", hint),
    signal,
  });
}

function renderTicket(ticket, postAction) {
  const { id, state, reviewer } = ticket;
  const badges = [
    ticket.urgent && renderBadge("Urgent", "bad"),
    renderBadge(capitalizeText(state), TONES[state]),
  ];
  const details = [
    ["Question", ticket.question],
    ["Asked by", `${ticket.asker}, in ${ticket.where}`],
    ["Why", ticket.reason],
    ["Summary", ticket.summary !== ticket.question && ticket.summary],
    [`${capitalizeText(state)} by`, reviewer],
  ];
  return h(
    "article.panel.card",
    h("div.heading", h("h2", `Ticket ${id}`), h("div.row", badges)),
    renderDefinitionList(details.filter(([, value]) => value)),
    ticket.messages.length > 0 && h("ol.thread", ticket.messages.map(renderTicketMessage)),
    h("p.footer", `Opened ${formatTimestamp(ticket.created_at)}`),
    ticket.may_work &&
      state !== "resolved" &&
      h("div.row.buttons", renderTicketButtons(ticket, postAction)),
  );
}

function renderTicketMessage({ author, at, text, from_reviewer: fromReviewer, undelivered }) {
  const failure = undelivered && renderBadge("Not delivered", "bad");
  const byline = h("p.footer", `${author} · ${formatTimestamp(at)} `, failure);
  return h("li", { class: fromReviewer && "from-reviewer" }, byline, h("p", { dir: "auto" }, text));
}

function renderTicketButtons({ id, state }, postAction) {
  const openReplyDialog = () =>
    openFormDialog(
      `Reply to ${id}`,
      renderField({ name: "text", label: "Your reply" }),
      "Send",
      (data) => postAction("reply", { text: data.get("text") }),
    );
  return [
    state === "open" && renderButton("Claim", () => postAction("claim"), "primary"),
    renderButton("Reply", openReplyDialog, state === "open" ? "plain" : "primary"),
    renderButton("Resolve", () => postAction("resolve")),
    state === "claimed" && renderButton("Release", () => postAction("release"), "quiet"),
  ];
}
