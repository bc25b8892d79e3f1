// Modal dialogs. The browser keeps focus inside them and closes them on Escape.

import { setChildren, h } from "./dom.js";
import { renderIconButton } from "./widgets.js";

export function openDialog(title, content, className = "") {
  const heading = h(
    "div.heading",
    h("h2", title),
    renderIconButton("close", "Close", () => dialog.close()),
  );
  const dialog = h("dialog", { class: className, "aria-label": title }, heading, content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** The dialog keeps its input until `onSubmit(formData)` succeeds or the user cancels. */
export function openFormDialog(title, fields, submitLabel, onSubmit, style = "primary") {
  const errorMessage = h("p.error-message", { role: "alert" });
  const submitButton = h("button", { class: style }, submitLabel);
  const cancelButton = h(
    "button.plain",
    { type: "button", onclick: () => dialog.close() },
    "Cancel",
  );
  const form = h("form.stack", fields, errorMessage, h("div.row.end", cancelButton, submitButton));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submitButton.disabled = true;
    try {
      await onSubmit(new FormData(form));
      dialog.close();
    } catch (error) {
      setChildren(errorMessage, error.message);
    }
    submitButton.disabled = false;
  });
  const dialog = openDialog(title, form);
  (form.querySelector("input, textarea") ?? cancelButton).focus();
}

export function renderField({ name, label, initial = "", required = true, multiline = true }) {
  const input = h(multiline ? "textarea" : "input", { name, required, dir: "auto" });
  input.value = initial;
  return h("label.field", h("span", label), input);
}

export function openConfirmDialog(title, explanation, submitLabel, onConfirm) {
  openFormDialog(title, h("p", explanation), submitLabel, onConfirm, "danger");
}
