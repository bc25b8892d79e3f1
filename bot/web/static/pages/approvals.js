// The approvals page: approval requests from every platform.

import { parseJson } from "../api.js";
import { openFormDialog, renderField } from "../dialogs.js";
import { h } from "../dom.js";
import { renderMessageBody } from "../message.js";
import { renderButton, renderBadge, renderEmptyState, showToast } from "../widgets.js";
import { renderCasesPage } from "./cases.js";

const TONES = {
  pending: "warn",
  approved: "info",
  running: "info",
  done: "good",
  failed: "bad",
  unknown: "bad",
};

export function renderApprovalsPage({ signal }) {
  const hint = "When someone asks for a risky action, its exact arguments appear here.";
  return renderCasesPage({
    title: "Approvals",
    subtitle: "Nothing risky runs until a reviewer approves it.",
    path: "/api/approvals",
    renderItem: renderApproval,
    renderEmpty: (openOnly) =>
      renderEmptyState("approvals", openOnly ? "Nothing is waiting" : "No requests yet", hint),
    signal,
  });
}

function renderApproval(approval, postAction) {
  const { card, state } = approval;
  const [stateLine, ...remainingRuns] = card.runs;
  const heading = h("div.heading", h("h2", card.title), renderBadge(stateLine.text, TONES[state]));
  const notice =
    remainingRuns.length > 0 && h("p.notice", "Check whether it took effect, then say so.");
  const withdrawButton =
    approval.may_cancel && renderButton("Withdraw", () => postAction("cancel"), "quiet");
  const buttons = h(
    "div.row.buttons",
    approval.may_decide && renderDecisionButtons(approval, postAction),
    withdrawButton,
  );
  return h(
    "article.panel.card",
    heading,
    notice,
    renderMessageBody({ ...card, title: "", runs: [] }),
    buttons,
  );
}

function renderDecisionButtons({ id, state, version, arguments: currentArguments }, postAction) {
  if (state === "unknown") {
    const createSettleHandler = (happened) => () => postAction("settle", { version, happened });
    return [
      renderButton("It took effect", createSettleHandler(true)),
      renderButton("It had no effect", createSettleHandler(false)),
    ];
  }
  const approveRequest = () =>
    postAction("approve", { version }).then(() => showToast(`You approved ${id}.`));
  const openRejectDialog = () =>
    openFormDialog(
      `Reject ${id}`,
      renderField({ name: "reason", label: "Why? The asker is told." }),
      "Reject",
      (data) => postAction("reject", { version, reason: data.get("reason") }),
    );
  const openEditDialog = () => {
    const fields = Object.entries(currentArguments).map(([name, value]) =>
      renderArgumentField(name, value),
    );
    openFormDialog(`Edit ${id}`, fields, "Save", (data) =>
      postAction("edit", { version, arguments: parseArguments(currentArguments, data) }),
    );
  };
  const buttons = [
    renderButton("Approve", approveRequest, "primary"),
    renderButton("Reject", openRejectDialog, "danger"),
    renderButton("Edit", openEditDialog),
  ];
  return state === "pending" && buttons;
}

function renderArgumentField(name, value) {
  const isText = typeof value === "string";
  const initial = isText ? value : JSON.stringify(value);
  return renderField({ name, label: isText ? name : `${name} (JSON)`, initial, required: !isText });
}

function parseArguments(currentArguments, data) {
  const parseArgument = (name) => {
    if (typeof currentArguments[name] === "string") return data.get(name);
    try {
      return parseJson(data.get(name));
    } catch {
      throw new Error(`${name} is not valid JSON.`);
    }
  };
  return Object.fromEntries(
    Object.keys(currentArguments).map((name) => [name, parseArgument(name)]),
  );
}
