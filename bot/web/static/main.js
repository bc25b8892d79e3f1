// Entry point: loads the session and renders the page named by the URL fragment.

import { getJson } from "./api.js";
import { setChildren, h } from "./dom.js";
import { subscribeToChanges } from "./live_updates.js";
import { renderApprovalsPage } from "./pages/approvals.js";
import { renderChatPage } from "./pages/chat.js";
import { renderDashboardPage } from "./pages/dashboard.js";
import { renderDocumentsPage } from "./pages/documents.js";
import {
  renderSignInPage,
  renderMissingPermissionsBanner,
  renderAccessDeniedPage,
} from "./pages/sign_in.js";
import { renderGapsPage } from "./pages/gaps.js";
import { renderPeoplePage } from "./pages/people.js";
import { renderApiReferencePage } from "./pages/api_reference.js";
import { renderTicketsPage } from "./pages/tickets.js";
import { renderTracesPage } from "./pages/traces.js";
import { renderSidebar, markCurrentLink } from "./sidebar.js";
import { renderButton, renderEmptyState } from "./widgets.js";

const PAGES = [
  { name: "chat", title: "Chat", requiredScope: "chat", render: renderChatPage },
  { name: "approvals", title: "Approvals", requiredScope: "review", render: renderApprovalsPage },
  { name: "tickets", title: "Tickets", requiredScope: "review", render: renderTicketsPage },
  { name: "documents", title: "Documents", requiredScope: "admin", render: renderDocumentsPage },
  { name: "gaps", title: "Gaps", requiredScope: "admin", render: renderGapsPage },
  { name: "dashboard", title: "Dashboard", requiredScope: "admin", render: renderDashboardPage },
  { name: "traces", title: "Traces", requiredScope: "admin", render: renderTracesPage },
  { name: "people", title: "People", requiredScope: "admin", render: renderPeoplePage },
  { name: "api", title: "API", render: renderApiReferencePage },
];

const main = document.getElementById("page");
let session = null;
let sessionController = new AbortController();
let pageController = new AbortController();

const canOpenPage = ({ requiredScope }) => !requiredScope || session?.may.includes(requiredScope);

async function loadSession() {
  sessionController.abort();
  const { signal } = (sessionController = new AbortController());
  try {
    const loadedSession = await getJson("/api/session").catch((error) =>
      error.status === 401 ? null : Promise.reject(error),
    );
    if (signal.aborted) return;
    session = loadedSession;
  } catch (error) {
    setChildren(main, renderError(error, loadSession));
    return;
  }
  // List locked pages if signing in or changing a setting would unlock them.
  const showLockedPages = session?.demo || Object.keys(session?.lacks ?? {}).length > 0;
  renderSidebar(
    session,
    PAGES.filter((page) => showLockedPages || canOpenPage(page)),
    signal,
  );
  if (session?.may.some((scope) => scope !== "admin")) subscribeToChanges(signal);
  await renderRoute();
}

async function renderRoute() {
  pageController.abort();
  const { signal } = (pageController = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const [, name, routeParameter] = location.hash.split("/");
  const page = PAGES.find((candidate) => candidate.name === name);
  if (!page && name !== "join") {
    const home =
      PAGES.find((candidate) => candidate.requiredScope && canOpenPage(candidate)) ?? PAGES[0];
    location.replace(`#/${home.name}`);
    return;
  }
  document.title = `${page?.title ?? "Sign in"} · Deskcrew`;
  markCurrentLink();
  // A page that initializes the knowledge base is slow on its first request.
  const loadingTimer = setTimeout(
    () => signal.aborted || setChildren(main, h("p.empty.muted", "Loading…")),
    300,
  );
  const content = await renderPage(page, { session, routeParameter, signal }).catch((error) =>
    renderError(error, renderRoute),
  );
  clearTimeout(loadingTimer);
  if (signal.aborted) return;
  setChildren(main, content).scrollTop = 0;
  const hasKeyboard = matchMedia("(pointer: fine)").matches;
  ((hasKeyboard && main.querySelector("textarea")) || main).focus();
}

async function renderPage(page, context) {
  if (!page) return renderSignInPage(context);
  if (!canOpenPage(page)) return renderAccessDeniedPage(session, page.requiredScope);
  return [
    page.name === "chat" && renderMissingPermissionsBanner(session),
    await page.render(context),
  ];
}

function renderError(error, onRetry) {
  const notice = renderEmptyState("gaps", "This could not be shown", error.message);
  notice.append(renderButton("Try again", onRetry));
  return notice;
}

addEventListener("hashchange", renderRoute);
addEventListener("sessionchange", loadSession);
loadSession();
