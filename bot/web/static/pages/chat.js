// The chat page: a conversation, and the review pane for users who can review.

import { readServerEvents, getJson, deleteResource, sendRequest } from "../api.js";
import { openConfirmDialog } from "../dialogs.js";
import { setChildren, h, reconcileChildren } from "../dom.js";
import { renderIcon } from "../icons.js";
import { refreshOnChange } from "../live_updates.js";
import { renderMessageBody, renderMessageButtons } from "../message.js";
import { markCurrentLink } from "../sidebar.js";
import { openCitation } from "../document_viewer.js";
import { renderTimeline } from "../timeline.js";
import {
  renderButton,
  renderToggleGroup,
  renderDisclosure,
  renderEmptyState,
  renderIconButton,
} from "../widgets.js";
import { renderComposer } from "./composer.js";
import { renderReviewPane } from "./review_pane.js";

const AUTO_SCROLL_THRESHOLD_PIXELS = 120;
const TRACE_RETRY_MS = 400;
const SAMPLE_QUESTIONS = [
  ["How much is a weekly parking pass?"],
  ["When can I visit a patient?"],
  [
    "Request an email, which needs approval",
    'do send_email to=visitor@example.com subject="Your refund" body="Your refund request has arrived."',
  ],
];

export async function renderChatPage({ session, routeParameter, signal }) {
  const panes = h(
    "div.panes",
    { "data-showing": "chat" },
    await renderConversation(session, routeParameter, signal),
  );
  if (!session.demo && session.channels.length === 0) return panes;
  const pendingBadge = h("span.count");
  const paneOptions = [
    ["chat", "Chat"],
    ["review", ["Reviewers", pendingBadge]],
  ];
  panes.prepend(
    h(
      "div.pane-switcher",
      renderToggleGroup("Side", paneOptions, (pane) => (panes.dataset.showing = pane)),
    ),
  );
  panes.append(
    await renderReviewPane(session, signal, (number) =>
      setChildren(pendingBadge, number && String(number)),
    ),
  );
  return panes;
}

async function renderConversation(session, chat, signal) {
  const log = h("div.log", { role: "log", "aria-label": "Messages" });
  const scroller = h("div.scroller", log);
  const scrollToEnd = () => (scroller.scrollTop = scroller.scrollHeight);
  const deleteButton = renderIconButton("trash", "Delete this conversation", () =>
    openConfirmDialog(
      "Delete this conversation?",
      "Its messages and files are erased.",
      "Delete",
      async () => {
        await deleteResource(`/api/conversations/${chat}`);
        location.hash = "#/chat";
      },
    ),
  );

  async function loadMessages() {
    deleteButton.hidden = !chat;
    const items = chat ? buildLogItems(await getJson(`/api/conversations/${chat}`)) : [];
    const isAtEnd =
      scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight <
      AUTO_SCROLL_THRESHOLD_PIXELS;
    reconcileChildren(log, items.length ? items : [{ id: "welcome" }], (item) =>
      item.body ? renderMessage(session, chat, item) : renderWelcome(session, sendQuestion),
    );
    if (isAtEnd) scrollToEnd();
  }
  const refreshView = refreshOnChange(loadMessages, signal, {
    isRelevant: (changedChat) => changedChat === chat,
  });

  async function sendQuestion(question, uploads = []) {
    const body = { question, uploads, conversation: chat };
    // Read only the first event. Progress and replies arrive as change notifications.
    for await (const accepted of readServerEvents(
      await sendRequest("POST", "/api/chat/stream", { body }),
    )) {
      chat = accepted.conversation;
      break;
    }
    if (signal.aborted) return;
    history.replaceState(null, "", `#/chat/${chat}`);
    markCurrentLink();
    await refreshView().catch(() => {});
    scrollToEnd();
  }

  await refreshView();
  requestAnimationFrame(scrollToEnd);
  const newChatLink = h("a.button.plain", { href: "#/chat" }, renderIcon("plus"), "New");
  const heading = h("div.bar-heading", h("h1", "Chat"), h("div.row", deleteButton, newChatLink));
  return h(
    "section.pane.conversation",
    { "aria-label": "Chat" },
    heading,
    scroller,
    renderComposer(sendQuestion),
  );
}

/** Attaches answer metadata to each question's first reply, and appends a progress item. */
function buildLogItems({ messages, grounds: metadataByQuestion, working }) {
  const answered = new Set();
  const items = messages.map((message) => {
    const isFirstReply = !answered.has(message.in_reply_to);
    answered.add(message.in_reply_to);
    return {
      ...message,
      grounds: isFirstReply ? metadataByQuestion[message.in_reply_to] : undefined,
    };
  });
  if (working && messages.at(-1)?.author === "person") {
    items.push({ id: "working", author: "bot", body: { footer: "Working on it…" } });
  }
  return items;
}

function renderMessage(session, chat, message) {
  const { body, grounds: answerMetadata } = message;
  if (message.author === "person") {
    const files = body.files.map((name) => h("span.chip", renderIcon("attach"), name));
    return h(
      "article.asked",
      { "aria-label": "You" },
      body.text && h("p", { dir: "auto" }, body.text),
      files,
    );
  }
  if (!(body.title || body.text || body.facts?.length || body.buttons?.length)) {
    return h("p.progress", body.footer);
  }
  const getCitationHandler = (number) => {
    const citation = answerMetadata?.citations.find((candidate) => candidate.number === number);
    return citation && (() => openCitation(citation, answerMetadata.claims));
  };
  const showTrace = answerMetadata && session.may.includes("admin");
  const parts = [
    renderMessageBody(body, getCitationHandler),
    renderMessageButtons(chat, message),
    showTrace && renderTraceDisclosure(answerMetadata.trace),
  ];
  return h("article.reply", { "aria-label": "Deskcrew" }, parts);
}

function renderTraceDisclosure(id) {
  return renderDisclosure("Trace", async () => {
    const { spans } = await fetchTrace(id);
    return [renderTimeline(spans), h("a", { href: `#/traces/${id}` }, "Open the whole trace")];
  });
}

/** Retries on HTTP 404, because spans are stored shortly after the reply. */
async function fetchTrace(id, remainingAttempts = 8) {
  try {
    return await getJson(`/api/traces/${id}`);
  } catch (error) {
    if (error.status !== 404 || remainingAttempts === 1) throw error;
    await new Promise((resolve) => setTimeout(resolve, TRACE_RETRY_MS));
    return fetchTrace(id, remainingAttempts - 1);
  }
}

function renderWelcome(session, sendQuestion) {
  const sourceLabel = session.sample
    ? "a sample handbook of a fictional hospital"
    : "your documents";
  const hint = [
    `Answers come from ${sourceLabel}, with their sources. Type `,
    h("code", "help"),
    " for commands.",
  ];
  const page = renderEmptyState("chat", "What would you like to know?", hint);
  const suggestions = SAMPLE_QUESTIONS.map(([label, text = label]) =>
    renderButton(label, () => sendQuestion(text)),
  );
  if (session.sample) page.append(h("div.suggestions", suggestions));
  return page;
}
