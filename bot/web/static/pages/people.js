// The people page: invitations, sessions and tokens.

import { getJson, postJson, deleteResource, sendRequest } from "../api.js";
import { openFormDialog, openConfirmDialog, renderField, openDialog } from "../dialogs.js";
import { setChildren, h } from "../dom.js";
import { formatTimestamp } from "../format.js";
import { renderButton, renderBadge, renderPageLayout, renderTable } from "../widgets.js";

const KINDS = {
  link: ["Invited", "warn"],
  session: ["Signed in", "good"],
  token: ["Token", "info"],
};
const SCOPES = {
  chat: "Ask questions",
  review: "Review requests and tickets",
  admin: "Administer",
};

export async function renderPeoplePage({ session }) {
  const list = h("div");
  const loadCredentials = async () =>
    setChildren(list, renderTable(buildColumns(loadCredentials), await getJson("/api/passes")));
  await loadCredentials();
  const controls = [
    renderButton("Download the audit log", downloadAuditLog),
    renderButton("Invite", () => openInviteDialog(session, loadCredentials), "primary"),
  ];
  const subtitle = [
    "People get a one-time link. Programs get a token from ",
    h("code", "deskcrew token"),
    ".",
  ];
  return renderPageLayout("People", subtitle, controls, list);
}

function buildColumns(reloadList) {
  const revokeCredential = ({ id, person, kind }) =>
    openConfirmDialog(`Revoke this ${kind}?`, `${person} can no longer use it.`, "Revoke", () =>
      deleteResource(`/api/passes/${id}`).then(reloadList),
    );
  const revokePerson = ({ person }) =>
    openConfirmDialog(
      `Revoke ${person}?`,
      "All their links, sessions, tokens, votes and claims end. Their open requests are flagged.",
      "Revoke",
      () => deleteResource(`/api/people/${encodeURIComponent(person)}`).then(reloadList),
    );
  const renderOwnerCell = ({ person, scopes, collections }) => [
    person,
    h("p.footer", `${scopes.join(", ")} · ${collections?.join(", ") ?? "every collection"}`),
  ];
  return [
    { title: "Who", kind: "wide", renderCell: renderOwnerCell },
    { title: "State", renderCell: ({ kind }) => renderBadge(...KINDS[kind]) },
    { title: "Issued by", kind: "optional", renderCell: (credential) => credential.issued_by },
    {
      title: "Expires",
      kind: "optional",
      renderCell: (credential) => formatTimestamp(credential.expires_at),
    },
    {
      title: "Access",
      renderCell: (credential) => renderButton("Revoke", () => revokeCredential(credential)),
    },
    {
      title: "Person",
      renderCell: (credential) => renderButton("Remove all", () => revokePerson(credential)),
    },
  ];
}

function openInviteDialog(session, reloadList) {
  const renderCheckbox = (name, value, label, checked) =>
    h("label.check", h("input", { type: "checkbox", name, value, checked }), label);
  const scopes = Object.entries(SCOPES).filter(([scope]) => session.may.includes(scope));
  const isChecked = (name) => name === "default" || session.collections.length === 1;
  const fields = [
    renderField({ name: "name", label: "Name, such as ada", multiline: false }),
    h(
      "fieldset",
      h("legend", "They may"),
      scopes.map(([scope, label]) => renderCheckbox("scopes", scope, label, scope === "chat")),
    ),
    h(
      "fieldset",
      h("legend", "Collections"),
      session.collections.map((name) => renderCheckbox("collections", name, name, isChecked(name))),
    ),
  ];
  openFormDialog("Invite someone", fields, "Make a link", async (data) => {
    const body = {
      name: data.get("name").trim(),
      scopes: data.getAll("scopes"),
      collections: data.getAll("collections"),
    };
    if (!body.scopes.length || !body.collections.length)
      throw new Error("Tick at least one box in each list.");
    const invitation = await postJson("/api/invitations", body);
    await reloadList();
    // Defer until the form dialog has closed and restored focus.
    setTimeout(() => showLink(body.name, invitation));
  });
}

function showLink(name, { link, expires_at: expiresAt, caution, lacks }) {
  const input = h("input", { value: link, readonly: true, "aria-label": "Link" });
  const copyButton = renderButton(
    "Copy",
    () => navigator.clipboard.writeText(link).then(() => setChildren(copyButton, "Copied")),
    "primary",
  );
  const hint = h(
    "p.muted",
    `It works once, until ${formatTimestamp(expiresAt)}, and is not shown again.`,
  );
  const notices = [caution, ...Object.values(lacks)].map(
    (notice) => notice && h("p.notice", notice),
  );
  // Browsers offer the clipboard only over HTTPS and on loopback.
  openDialog(
    `Link for ${name}`,
    h("div.stack", h("div.row.link-row", input, navigator.clipboard && copyButton), hint, notices),
  );
  input.select();
}

async function downloadAuditLog() {
  const file = await (await sendRequest("GET", "/api/audit", { query: { format: "csv" } })).blob();
  const href = URL.createObjectURL(file);
  h("a", { href, download: "deskcrew-audit.csv" }).click();
  URL.revokeObjectURL(href);
}
