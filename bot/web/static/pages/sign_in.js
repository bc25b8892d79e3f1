// The sign-in page and the missing-permission notices.

import { getLatestToken, postJson, setToken } from "../api.js";
import { setChildren, h } from "../dom.js";
import { renderButton, renderEmptyState } from "../widgets.js";

/** The link is redeemed on click, not on load, so that a link preview cannot consume it. */
export function renderSignInPage({ routeParameter: code = "" }) {
  const page = renderEmptyState(
    "lock",
    "Welcome to Deskcrew",
    "This link works once, and signs in this browser.",
  );
  const signIn = async () => {
    try {
      const { token } = await postJson("/api/session", { code, earlier: getLatestToken() });
      history.replaceState(null, "", "#/");
      setToken(token);
    } catch (error) {
      if (error.status !== 410) throw error;
      setChildren(
        page.parentElement,
        renderEmptyState(
          "lock",
          "This link no longer works",
          error.message,
          " ",
          renderNewLinkHint(),
        ),
      );
    }
  };
  page.append(renderButton("Sign in", signIn, "primary"));
  return page;
}

export function renderAccessDeniedPage(session, scope) {
  if (!session?.signed_in) return renderSignInPrompt("Sign in to see this");
  const title = { chat: "Chat is closed to you", review: "For reviewers", admin: "For admins" }[
    scope
  ];
  const reason = session.lacks[scope] ?? `Your invitation lacks the ${scope} scope. Ask an admin.`;
  return renderEmptyState("lock", title, reason);
}

export function renderSignInPrompt(title) {
  const hint = ["Open the one-time link that ", h("code", "deskcrew serve"), " printed. "];
  return renderEmptyState("lock", title, hint, renderNewLinkHint());
}

export function renderMissingPermissionsBanner(session) {
  const reasons = Object.values(session.lacks);
  const summary = h(
    "summary",
    "You are signed in, but the settings do not give you every right yet",
  );
  return (
    reasons.length > 0 &&
    h(
      "details.notice.banner",
      summary,
      reasons.map((text) => h("p", text)),
    )
  );
}

function renderNewLinkHint() {
  return ["For a new one, ask an admin or run ", h("code", "deskcrew invite owner"), "."];
}
