// The sidebar: navigation, saved conversations and the current account.

import { getJson, deleteResource, setToken } from "./api.js";
import { setChildren, h, reconcileChildren } from "./dom.js";
import { renderIcon } from "./icons.js";
import { refreshOnChange } from "./live_updates.js";
import { renderButton } from "./widgets.js";

const INITIAL_CONVERSATION_COUNT = 30;
const sidebar = document.getElementById("sidebar");

export function renderSidebar(session, pages, signal) {
  const toggle = h(
    "button.quiet.square.toggle",
    { "aria-label": "Menu", "aria-expanded": "false" },
    renderIcon("menu"),
  );
  toggle.addEventListener(
    "click",
    () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true")),
  );
  const skipButton = renderButton(
    "Skip to the page",
    () => document.getElementById("page").focus(),
    "skip",
  );
  const brand = h("a.brand", { href: "#/" }, "Deskcrew");
  const links = pages.map(({ name, title }) =>
    h("a", { href: `#/${name}` }, renderIcon(name), title),
  );
  const menu = h(
    "div.menu",
    h("nav", { "aria-label": "Pages" }, links),
    session?.may.includes("chat") && renderConversationList(signal),
    session && renderAccount(session),
  );
  menu.addEventListener(
    "click",
    ({ target }) => target.closest("a") && (toggle.ariaExpanded = "false"),
  );
  setChildren(sidebar, skipButton, h("div.top", brand, toggle), menu);
}

export function markCurrentLink() {
  const currentPath = `${location.hash}/`;
  for (const link of sidebar.querySelectorAll("nav a")) {
    link.ariaCurrent = currentPath.startsWith(`${link.hash}/`) ? "page" : null;
  }
}

function renderConversationList(signal) {
  const list = h("div");
  const showAllButton = renderButton(
    "Show all",
    () => ((visibleCount = Infinity), refreshView()),
    "quiet",
  );
  const nav = h(
    "nav.conversation-list",
    { "aria-label": "Conversations", hidden: true },
    h("h2", "Conversations"),
    list,
    showAllButton,
  );
  let visibleCount = INITIAL_CONVERSATION_COUNT;
  const refreshView = refreshOnChange(async () => {
    const conversations = (await getJson("/api/conversations")).map(({ id, title }) => ({
      id,
      title,
    }));
    nav.hidden = conversations.length === 0;
    showAllButton.hidden = conversations.length <= visibleCount;
    reconcileChildren(list, conversations.slice(0, visibleCount), ({ id, title }) =>
      h("a", { href: `#/chat/${id}`, title }, h("span", { dir: "auto" }, title || "Untitled")),
    );
    markCurrentLink();
  }, signal);
  return nav;
}

function renderAccount(session) {
  const signOut = async () => {
    await deleteResource("/api/session");
    setToken(null);
  };
  const displayName = session.signed_in ? session.person : "Not signed in";
  const collectionsLabel = session.demo
    ? "Demo"
    : session.collections.join(", ") || "No collections";
  return h(
    "div.account",
    h(
      "div",
      h("strong", displayName),
      h("span.muted", { title: collectionsLabel }, collectionsLabel),
    ),
    session.signed_in && renderButton("Sign out", signOut, "quiet"),
  );
}
